"""The result tables of a fit. `estimates` holds the public methods, and the other modules compute them."""
