"""Alternative methods for hidden counts, and studies that compare them with the censored model."""
