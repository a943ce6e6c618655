"""Approximate Bayesian inference for a latent Gaussian model of interval-censored counts.

`fitting.fit_model` runs three steps:

1. For fixed hyperparameters, expectation propagation (EP) approximates the posterior of the latent vector by
   a Gaussian (`expectation_propagation`, `sites`, `system`).
2. The hyperparameters are integrated out, which gives a weighted set of integration nodes (`hyper`).
3. The nodes' marginals are mixed and corrected for skew (`posterior`, `marginals`).

Notation and terms
------------------
θ
    The hyperparameters, as the normal scores of their priors. Shape (hyperparameters,).
x
    The latent vector: the elements of the terms, then the coefficients. Shape (latent,).
η
    The linear predictor, η = A·x + ε, measured from its prior mean. A is the loading matrix, and ε is the row
    noise: the independent effects that only one row has. Shape (rows,).
block
    A fixed matrix Bₖ in the prior precision of x, Q(θ) = Σ wₖ(θ)·Bₖ. The wₖ are the block weights.
site
    The Gaussian factor that replaces the likelihood of one row.
link
    A rank-one Gaussian factor that couples the rows of one published total.
cavity
    The marginal of a row's η, divided by its site.
tilted distribution
    The cavity times the exact likelihood.
sweep
    One parallel EP update of all sites.
node
    The EP approximation at one θ.
slope
    The first derivative of a log density, in η or along a direction in θ.

Every cost in seconds is estimated from the size of the model and never measured, so that a fit gives the same
result on every run.
"""
