"""Models with one or two unknowns against their exact posterior, computed on a grid."""

import math
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import logsumexp

import cenpois_spatial as cp
from tests.support.assertions import warns_code

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
fit_regression = partial(cp.fit_regression, departures=None)
fit_spatial = partial(cp.fit_spatial, departures=None)
COEFFICIENT_PRIOR_SD = 10
# The tolerances of a marginal's mean and quantiles, in posterior sd, and the relative tolerance of its sd.
MEAN_TOLERANCE, QUANTILE_TOLERANCE, SD_TOLERANCE = 0.03, 0.08, 0.06
# The spacing on both axes of `build_two_level_grid`.
TWO_LEVEL_STEP = 0.04


def build_table(bounds, exposure=1.0, **columns):
    """Return a table with one row for each (low, high) in `bounds`, and the exposure in column e."""
    low, high = np.array(bounds, float).T
    return pd.DataFrame(
        {"y": np.where(low == high, low, np.nan), "y_low": low, "y_high": high, "e": exposure, **columns}
    )


def build_intercept_prior(table):
    """Return the default prior of the intercept, which is centered on the crude log rate."""
    midpoints = np.where(np.isfinite(table["y_high"]), (table["y_low"] + table["y_high"]) / 2, table["y_low"])
    return stats.norm(np.log((0.5 + midpoints.sum()) / table["e"].sum()), COEFFICIENT_PRIOR_SD)


def compute_log_likelihoods(table, eta, distribution=stats.poisson):
    """Return the log probability of each row's interval, for `eta` that broadcasts to shape (..., rows)."""
    counts = distribution(table["e"].to_numpy() * np.exp(eta))
    low, high = table["y_low"].to_numpy(), table["y_high"].to_numpy()
    with np.errstate(divide="ignore"):
        return np.log(
            np.maximum(counts.cdf(high) - counts.cdf(low - 1), counts.sf(low - 1) - counts.sf(high))
        )


def assert_marginal_matches(summary, values, log_density):
    """Assert that `summary` describes the distribution of `values` on a grid with this `log_density`."""
    weights, order = np.exp(log_density - logsumexp(log_density)).ravel(), np.argsort(values.ravel())
    values, weights = values.ravel()[order], weights[order]
    distinct_values, first_indices = np.unique(values, return_index=True)
    masses = np.add.reduceat(weights, first_indices)
    sd = np.sqrt(weights @ (values - weights @ values) ** 2)
    assert summary["mean"] == pytest.approx(weights @ values, abs=MEAN_TOLERANCE * sd)
    assert summary["sd"] == pytest.approx(sd, rel=SD_TOLERANCE)
    expected = np.interp([0.025, 0.5, 0.975], np.cumsum(masses) - masses / 2, distinct_values)
    assert summary[["lower", "median", "upper"]].to_numpy() == pytest.approx(
        expected, abs=QUANTILE_TOLERANCE * sd
    )


@pytest.mark.parametrize(
    "bounds",
    [
        [(3, 3)],
        [(1, 9)],
        [(1, 9)] * 5,
        [(0, 9)] * 30 + [(10, 10)],
        [(0, 0)] * 8 + [(1, 4)],
        [(5, np.inf)] * 6 + [(2, 2)],
    ],
)
def test_intercept_only_model_matches_grid(bounds):
    table = build_table(bounds, np.linspace(1, 2, len(bounds)))
    fit, grid = fit_regression(table, "y ~ 1", expected="e"), np.linspace(-12, 8, 8001)
    log_joint = build_intercept_prior(table).logpdf(grid) + compute_log_likelihoods(table, grid[:, None]).sum(
        1
    )
    assert_marginal_matches(fit.fixed.loc["Intercept"], grid, log_joint)
    assert_marginal_matches(fit.predictor.iloc[-1], grid, log_joint)
    log_evidence = logsumexp(log_joint) + np.log(grid[1] - grid[0])
    assert fit.criteria["log_evidence"] == pytest.approx(log_evidence, abs=0.1)


def build_two_level_grid(table):
    """Return a grid of η at x = 0 and at x = 1, and the log prior density on it."""
    eta0, eta1 = np.meshgrid(np.linspace(-1, 4, 126), np.arange(-45, 5, TWO_LEVEL_STEP), indexing="ij")
    log_prior = build_intercept_prior(table).logpdf(eta0 + table["x"].mean() * (eta1 - eta0))
    return eta0, eta1, log_prior + stats.norm(0, COEFFICIENT_PRIOR_SD).logpdf(eta1 - eta0)


def test_fully_censored_level_is_bounded_above_only():
    table = build_table([(12, 12), (15, 15), (10, 10), (0, 9)] + [(0, 9)] * 12, x=[0] * 4 + [1] * 12)
    with warns_code("one_sided_level", "x"):
        fit = fit_regression(table, "y ~ x", expected="e")
    eta0, eta1, log_joint = build_two_level_grid(table)
    log_joint += compute_log_likelihoods(table[:4], eta0[:, :1, None]).sum(-1)
    log_joint += compute_log_likelihoods(table[4:], eta1[:1, :, None]).sum(-1)
    assert_marginal_matches(fit.predictor.iloc[0], eta0, log_joint)
    assert_marginal_matches(fit.predictor.iloc[-1], eta1, log_joint)
    assert_marginal_matches(fit.fixed.loc["x"], eta1 - eta0, log_joint)
    draws = fit.sample(4000, seed=0).predictor.iloc[:, -1]
    assert draws.max() < np.log(15)
    assert draws.mean() == pytest.approx(fit.predictor["mean"].iloc[-1], abs=0.3)


@pytest.mark.parametrize("total", [(31, 31), (26, 26), (25, 29)])
def test_model_with_total_matches_enumeration(total):
    table = build_table(
        [(1, 4), (1, 4), (12, 12), (1, 4), (1, 4), (9, 9)], [0.3, 0.6, 2, 0.4, 1, 2.5], x=[0, 0, 0, 1, 1, 1]
    )
    fit = fit_regression(table, "y ~ x", expected="e", totals=build_table([total]).drop(columns="e"))
    eta0, eta1, log_prior = (grid[:, 1080:1220] for grid in build_two_level_grid(table))
    means = table["e"].to_numpy() * np.exp(np.where(table["x"], eta1[..., None], eta0[..., None]))
    supports = [range(int(low), int(high) + 1) for low, high in table[["y_low", "y_high"]].to_numpy()]
    configurations = np.array(
        [counts for counts in product(*supports) if total[0] <= sum(counts) <= total[1]]
    )
    log_factorials = [sum(math.lgamma(y + 1) for y in counts) for counts in configurations]
    log_weights = np.log(means) @ configurations.T - log_factorials + (log_prior - means.sum(-1))[..., None]
    log_joint = logsumexp(log_weights, axis=-1)
    assert_marginal_matches(fit.fixed.loc["x"], eta1 - eta0, log_joint)
    assert_marginal_matches(fit.predictor.iloc[0], eta0, log_joint)
    assert_marginal_matches(fit.predictor.iloc[3], eta1, log_joint)
    log_evidence = logsumexp(log_joint) + 2 * np.log(TWO_LEVEL_STEP)
    assert fit.criteria["log_evidence"] == pytest.approx(log_evidence, abs=0.1)
    probabilities = np.exp(logsumexp(log_weights, axis=(0, 1)) - logsumexp(log_joint))
    imputed_means = fit.impute(3000, seed=0).mean(axis=1).to_numpy()
    assert imputed_means == pytest.approx(probabilities @ configurations, abs=0.07)


def test_iid_model_matches_grid_in_sigma_evidence_and_leave_one_out():
    table = build_table(
        [(0, 4), (0, 4), (7, 7), (19, 19), (5, 5), (0, 4), (11, 11), (26, 26)], [2, 6, 5, 9, 7, 3, 12, 11]
    )
    fit = fit_spatial(table, "y ~ 1", expected="e", spatial="iid", graph=sparse.csr_array((8, 8)))
    eta, sigma = np.linspace(-5, 4, 451), np.arange(0.01, 2.5, 0.02)
    intercept, likelihoods = eta[::3], np.exp(compute_log_likelihoods(table, eta[:, None]))
    eta_prior = stats.norm.pdf(eta[:, None] - intercept, scale=sigma[:, None, None])
    eta_prior /= eta_prior.sum(1, keepdims=True)
    # Shape (sigma, intercept, rows).
    row_log_probs = np.log(np.einsum("sem,er->smr", eta_prior, likelihoods) + 1e-300)
    log_joint = stats.expon(scale=1 / np.log(100)).logpdf(sigma)[:, None] + row_log_probs.sum(-1)
    log_joint += build_intercept_prior(table).logpdf(intercept)
    assert_marginal_matches(
        fit.hyper.loc["sigma"], np.broadcast_to(sigma[:, None], log_joint.shape), log_joint
    )
    assert_marginal_matches(
        fit.fixed.loc["Intercept"], np.broadcast_to(intercept, log_joint.shape), log_joint
    )
    assert fit.criteria["log_evidence"] == pytest.approx(logsumexp(log_joint) + np.log(0.02 * 0.06), abs=0.05)
    loo_scores = logsumexp(log_joint) - logsumexp(log_joint[..., None] - row_log_probs, axis=(0, 1))
    assert fit.criteria["elpd_loo"] == pytest.approx(loo_scores.sum(), abs=0.25)


class Geometric(cp.Likelihood):
    name = "geometric"

    @staticmethod
    def log_prob(log_mean, mean, row):
        log_ratio = -math.log1p(1 / mean)
        return row[0] * log_ratio + math.log(-math.expm1((row[1] + 1 - row[0]) * log_ratio))


def test_custom_likelihood_matches_grid_and_imputes_within_bounds():
    table = build_table(
        [(0, 4)] * 9 + [(5, 5), (8, 8), (14, 14), (6, 6), (20, np.inf)], np.linspace(1, 3, 14)
    )
    fit, grid = fit_regression(table, "y ~ 1", expected="e", family=Geometric), np.linspace(-3, 5, 4001)
    log_likelihoods = compute_log_likelihoods(
        table, grid[:, None], lambda mean: stats.geom(1 / (1 + mean), loc=-1)
    )
    log_joint = build_intercept_prior(table).logpdf(grid) + log_likelihoods.sum(1)
    assert_marginal_matches(fit.fixed.loc["Intercept"], grid, log_joint)
    edges = pd.DataFrame({"from": range(13), "to": range(1, 14)})
    counts = fit_spatial(table, "y ~ 1", expected="e", graph=edges, family=Geometric).impute(20, seed=0)
    assert counts.ge(table["y_low"], axis=0).all(axis=None)
    assert counts.le(table["y_high"], axis=0).all(axis=None)
