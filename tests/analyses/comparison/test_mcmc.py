"""Tests of `fit_mcmc`."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.analyses.comparison.oracles import compute_log_likelihood
from tests.support.assertions import raises_code

FORMULA = "y ~ x1 + x2 + x3"


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
@pytest.mark.parametrize("level_counts", [[11, 14, 3], [2, 5, 1]], ids=["skewed", "entirely hidden"])
def test_posterior_moments_equal_those_of_quadrature(level_counts):
    table = pd.DataFrame({"y": [12, 15, 10, 4, *level_counts], "x": [0] * 4 + [1] * 3})
    intercept, slope = np.meshgrid(np.linspace(-22, 5, 1400), np.linspace(-50, 4, 220), sparse=True)
    if max(level_counts) > 9:
        # Exact counts concentrate the posterior, which needs a finer grid.
        slope = slope / 12 + 1
    prior_mean = np.log((0.5 + table["y"].where(table["y"] > 9, 4.5).sum()) / 7)
    means = np.exp(intercept[..., None] + slope[..., None] * (table["x"].to_numpy() - 3 / 7))
    log_prior = -((intercept - prior_mean) ** 2 + slope**2) / 200
    log_density = compute_log_likelihood(table["y"].to_numpy(), means, 0, 9) + log_prior
    weights = np.exp(log_density - log_density.max()).sum(axis=1)
    expected_mean = np.average(slope[:, 0], weights=weights)
    expected_sd = np.sqrt(np.average((slope[:, 0] - expected_mean) ** 2, weights=weights))

    fit = cp.fit_mcmc(table, "y ~ x", censoring=(0, 9), draws=4000)
    assert fit.fixed.loc["x", "mean"] == pytest.approx(expected_mean, abs=0.05 * expected_sd)
    assert fit.fixed.loc["x", "sd"] == pytest.approx(expected_sd, rel=0.05)
    assert fit.fixed["r_hat"].max() < 1.01 and fit.fixed["ess"].min() > 2000
    assert fit.acceptance == pytest.approx((fit.draws["x"].diff() != 0).mean(), abs=1e-3)


def test_draws_agree_with_fit_regression_and_are_reproducible(regression_table):
    chains = cp.fit_mcmc(regression_table, FORMULA, censoring=(0, 9))
    expected = cp.fit_regression(regression_table, FORMULA, censoring=(0, 9), departures=None).fixed
    standardised_difference = (chains.fixed[expected.columns] - expected).div(expected["sd"], axis=0)
    assert standardised_difference.abs().max().max() < 0.2
    assert chains.draws.equals(cp.fit_mcmc(regression_table, FORMULA, censoring=(0, 9)).draws)


def test_coefficient_prior_equals_that_of_fit_regression(regression_table):
    options = {"censoring": (0, 9), "priors": {"fixed": 0.02}}
    actual = cp.fit_mcmc(regression_table, FORMULA, **options).fixed
    expected = cp.fit_regression(regression_table, FORMULA, departures=None, **options).fixed
    assert ((actual["mean"] - expected["mean"]).abs() < 0.1 * expected["sd"]).all()
    assert actual.loc["x1", "mean"] < 1.7


def test_short_chain_raises_convergence_error(regression_table):
    with raises_code("chains_not_mixed", "draws=", error_type=cp.ConvergenceError):
        cp.fit_mcmc(regression_table, FORMULA, censoring=(0, 9), draws=50, chains=1)
