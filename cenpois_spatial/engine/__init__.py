"""The numerical engine. It operates on arrays only."""
