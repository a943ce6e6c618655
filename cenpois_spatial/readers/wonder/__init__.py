"""The reader of CDC WONDER exports."""
