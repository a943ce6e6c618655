"""Patterns that recognise column names, category labels and censoring markers."""
