"""The updates of the Gaussian sites that replace the likelihood."""
