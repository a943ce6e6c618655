"""Tests of `fit_mle`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from statsmodels.tools.numdiff import approx_hess

import cenpois_spatial as cp
from tests.analyses.comparison.oracles import compute_log_likelihood
from tests.support.assertions import raises_code


def test_uncensored_fit_equals_the_glm(grouped_table, fit_glm):
    actual = cp.fit_mle(grouped_table, "y ~ group + x1", population="population")
    expected = fit_glm(grouped_table, "y ~ group + x1", exposure=grouped_table["population"])
    np.testing.assert_allclose(actual.fixed["estimate"], expected.params, atol=1e-6)
    np.testing.assert_allclose(actual.covariance, expected.cov_params(), atol=1e-7)
    np.testing.assert_allclose(actual.fixed[["lower", "upper"]], expected.conf_int(), atol=1e-6)
    assert actual.log_likelihood == pytest.approx(expected.llf)
    assert "group[T.rare]" in repr(actual)


@pytest.mark.parametrize("censoring", [(0, 9), (1, 4), (12, np.inf)])
def test_estimate_and_covariance_equal_those_of_numerical_optimisation(regression_table, censoring):
    design = np.column_stack([np.ones(len(regression_table)), regression_table[["x1", "x2", "x3"]]])
    counts = regression_table["y"].to_numpy()

    def compute_loss(beta):
        return -compute_log_likelihood(counts, np.exp(design @ beta), *censoring)

    optimum = optimize.minimize(compute_loss, [1, 2, 3, 4], method="BFGS", jac="3-point")
    fit = cp.fit_mle(regression_table, "y ~ x1 + x2 + x3", censoring=censoring)
    np.testing.assert_allclose(fit.fixed["estimate"], optimum.x, atol=1e-5)
    np.testing.assert_allclose(fit.covariance, np.linalg.inv(approx_hess(optimum.x, compute_loss)), atol=1e-6)
    assert fit.log_likelihood == pytest.approx(-optimum.fun)


@given(
    log_scale=st.floats(-9, 9),
    shift=st.floats(-1e3, 1e3),
    intercept=st.floats(1, 12),
    seed=st.integers(0, 99),
)
def test_slope_is_equivariant_under_affine_covariate_transforms(log_scale, shift, intercept, seed):
    rng, scale = np.random.default_rng(seed), 10**log_scale
    x = rng.normal(size=80)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(intercept + x))})
    censoring = (0, int(table["y"].median()))
    original = cp.fit_mle(table, "y ~ x", censoring=censoring).fixed.loc["x"]
    transformed = cp.fit_mle(table.assign(x=(x + shift) * scale), "y ~ x", censoring=censoring).fixed.loc["x"]
    np.testing.assert_allclose(transformed * scale, original, rtol=1e-6)
    assert abs(original["estimate"] - 1) < 4.5 * original["se"]


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
def test_level_whose_counts_could_all_be_zero_has_no_maximum(grouped_table):
    with raises_code("no_maximum_likelihood", "along group[T.rare], as"):
        cp.fit_mle(grouped_table, "y ~ group + x1", population="population", censoring=(0, 9))
    fit = cp.fit_mle(grouped_table, "y ~ group + x1", population="population", censoring=(1, 9))
    assert fit.fixed["se"].max() < 1


def test_separation_by_a_numeric_covariate_has_no_maximum():
    table = pd.DataFrame({"x": [0, 0, 1, 2], "y": ["12", "15", "0-9", "0-9"]})
    with raises_code("no_maximum_likelihood"):
        cp.fit_mle(table, "y ~ x")
    # Hidden counts on both sides of the exact ones bound the slope.
    fit = cp.fit_mle(table.assign(x=[0, 0, -1, 1]), "y ~ x")
    assert fit.fixed.loc["x", "estimate"] == pytest.approx(0, abs=1e-6)
