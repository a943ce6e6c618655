"""Analyses that build on the fitting functions."""
