"""Posterior summaries that come from the marginals, and so have no Monte Carlo error."""

import numpy as np

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.results.sampler import Sampler

# The iteration limit, and the tolerance on the logit scale, for matching a mean proportion.
_MAX_ITERATIONS = 50
_LOGIT_TOLERANCE = 1e-4
# The lower bound on divisors and on arguments of logarithms.
_MIN_POSITIVE = 1e-300
# The upper bound on a proportion, which keeps its logit finite.
_MAX_PROPORTION = 1 - 1e-12
# The minimum weight of a row, which keeps every group's mean of η defined.
_MIN_ROW_WEIGHT = 1e-30
# The lower bound on the factor that narrows the marginal of a mean of proportions.
_MIN_SD_FACTOR = 0.05


def compute_log_rate_quantiles(sampler: Sampler, group_codes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the quantiles of the log of each group's rate, Σ `shares` × rate over its rows.

    The log rate is close to linear in the rows' η. So its marginal is that of a weighted mean of η, shifted
    to reproduce the known posterior mean of the rate. The result has a row for each of `group_codes`' groups.
    """
    posterior, likelihood = sampler.posterior, sampler.likelihood
    row_slopes = shares * _compute_rate_slopes(sampler, posterior.row_quantiles)
    group_slopes = np.maximum(np.bincount(group_codes, row_slopes), _MIN_POSITIVE)
    row_weights = row_slopes / group_slopes[group_codes] + _MIN_ROW_WEIGHT
    eta = posterior.compute_group_mean_quantiles(group_codes, row_weights)
    mean_rates = np.bincount(group_codes, shares * sampler.mean_rates)
    if not likelihood.has_trials:
        return eta + np.log(mean_rates / sampler.compute_mean_rates(eta))[:, None]

    target_logits = likelihood.link(mean_rates.clip(_MIN_POSITIVE, _MAX_PROPORTION))
    for _ in range(_MAX_ITERATIONS):
        proportions = sampler.compute_mean_rates(eta).clip(_MIN_POSITIVE, _MAX_PROPORTION)
        step = target_logits - likelihood.link(proportions)
        eta += step[:, None]
        if np.abs(step).max() < _LOGIT_TOLERANCE:
            break
    # A mean of unequal proportions is less sensitive to η than a single proportion of that size is.
    slope_ratios = group_slopes / np.maximum(_compute_rate_slopes(sampler, eta), _MIN_POSITIVE)
    sd_factors = slope_ratios.clip(_MIN_SD_FACTOR, 1)[:, None]
    mean_eta = quantiles.compute_mean(eta)[:, None]
    return np.log(sampler.compute_rates(mean_eta + sd_factors * (eta - mean_eta)))


def _compute_rate_slopes(sampler: Sampler, eta_quantiles: np.ndarray) -> np.ndarray:
    """Return Cov(rate, η) / Var(η) under each marginal in `eta_quantiles`."""
    points, masses = quantiles.compute_quadrature_rule(eta_quantiles)
    centred = points - (points @ masses)[:, None]
    return np.maximum((sampler.compute_rates(points) * centred) @ masses / (centred**2 @ masses), 0)


def compute_fixed_effect_counts(problem: Problem, sampler: Sampler) -> np.ndarray:
    """Return each row's mean count under the fixed effects alone, which its own count barely influences."""
    identity = np.eye(len(problem.design.names))
    coefficients = quantiles.compute_mean(sampler.posterior.compute_coefficient_quantiles(identity))
    return problem.exposure * sampler.compute_rates(problem.design.matrix @ coefficients)
