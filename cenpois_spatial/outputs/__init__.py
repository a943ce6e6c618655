"""Plots, the HTML report and result files."""
