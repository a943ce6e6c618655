"""The US Census Bureau's population estimates."""
