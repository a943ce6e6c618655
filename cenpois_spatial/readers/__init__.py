"""Readers that convert text files, workbooks and map files to tables."""
