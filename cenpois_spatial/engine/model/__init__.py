"""The definition of a model on arrays: likelihoods, latent terms and priors."""
