"""Posterior marginals, and the transformation of draws to match them."""
