"""Integration over the hyperparameters: the mode search, a surrogate of their posterior, and the nodes."""
