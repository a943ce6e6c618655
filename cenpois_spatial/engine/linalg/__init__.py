"""Sparse symmetric linear algebra, and the Numba and thread settings of the engine."""
