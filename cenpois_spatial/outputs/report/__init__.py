"""The HTML report and the interactive map."""
