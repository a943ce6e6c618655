"""Populations that the user supplies in a second table."""
