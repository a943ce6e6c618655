"""Quantile residuals and Moran's I."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import cenpois_spatial as cp
from cenpois_spatial.results.residuals import compute_morans_i


def test_residuals_are_normal_only_under_correct_model(regression_table):
    correct_fit, misspecified_fit = (
        cp.fit_regression(regression_table, f"{response} ~ x", censoring=(1, 5), departures=None)
        for response in ("y", "overdispersed")
    )
    assert stats.kstest(correct_fit.residuals(), "norm").pvalue > 0.05
    assert misspecified_fit.residuals().std() > 1.8


def test_residuals_are_normal_with_published_total():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1500)})
    table["y"] = rng.poisson(np.exp(2.1 + 0.1 * table["x"]))
    fit = cp.fit_regression(table, "y ~ x", censoring=(0, 9), totals=pd.DataFrame({"y": [table["y"].sum()]}))
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.05


def test_morans_i_detects_autocorrelation_under_iid_but_not_bym2():
    gdf = cp.us_counties("IA").assign(expected=30)
    gdf["y"] = np.random.default_rng(0).poisson(30 * np.exp(0.4 * np.sin(gdf.bounds["minx"])))
    iid_result, bym2_result = (
        cp.fit_spatial(gdf, "y ~ 1", expected="expected", spatial=spatial).morans_i()
        for spatial in ("iid", "bym2")
    )
    assert iid_result.p_value < 1e-6 < 0.05 < bym2_result.p_value


def test_morans_i_moments_match_random_permutations():
    rng = np.random.default_rng(0)
    upper_triangle, values = np.triu(rng.random((30, 30)) < 0.15, 1), rng.exponential(size=30)
    adjacency = (upper_triangle | upper_triangle.T).astype(float)
    z = np.vstack([values, rng.permuted(np.tile(values, (40_000, 1)), axis=1)]) - values.mean()
    statistics = 30 / adjacency.sum() * ((z @ adjacency) * z).sum(axis=1) / (z**2).sum(axis=1)
    result = compute_morans_i(values, sparse.csr_array(adjacency))
    assert result.statistic == pytest.approx(statistics[0])
    assert result.expected == pytest.approx(statistics.mean(), abs=0.002)
    assert (result.statistic - result.expected) / result.z == pytest.approx(statistics.std(), rel=0.015)


def test_morans_i_matches_esda(county_fit, utah_counties):
    esda, libpysal_weights = pytest.importorskip("esda"), pytest.importorskip("libpysal.weights")
    weights = libpysal_weights.Queen.from_dataframe(utah_counties, use_index=False)
    expected = esda.Moran(
        county_fit.residuals(), weights, transformation="B", permutations=0, two_tailed=False
    )
    assert county_fit.morans_i()[:3] == pytest.approx((expected.I, expected.EI, expected.z_rand))
