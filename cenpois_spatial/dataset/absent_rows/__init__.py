"""Absent cells: combinations of area, time and stratum that have no row in the table."""
