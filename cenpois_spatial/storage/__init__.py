"""The file format of a saved fit, which docs/saving.md specifies, and migrations from earlier formats."""
