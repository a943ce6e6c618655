"""Utilities that every subpackage shares."""
