"""The formula and its design matrix."""
