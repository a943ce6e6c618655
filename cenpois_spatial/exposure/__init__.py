"""The exposure of each row: its source, and its unit."""
