"""Checks that reject a table which would give a wrong result without an error. Every fit runs them."""
