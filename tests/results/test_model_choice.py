"""The comparison of fits by `compare_fits`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from tests.support.assertions import raises_code


def test_compare_fits_pairs_rows_regardless_of_order(regression_table):
    fits = {
        formula: cp.fit_regression(regression_table, formula, departures=None)
        for formula in ("y ~ 1", "y ~ x")
    }
    comparison = cp.compare_fits(fits)
    assert comparison.index.tolist() == ["y ~ x", "y ~ 1"]
    # With two coefficients and 1,500 rows, the leave-one-out scores are close to the in-sample scores.
    null_scores, full_scores = (
        stats.poisson.logpmf(regression_table["y"], np.exp(fit.predictor["mean"])) for fit in fits.values()
    )
    differences = null_scores - full_scores
    expected = [differences.sum(), np.sqrt(len(regression_table)) * differences.std()]
    actual = comparison.loc["y ~ 1", ["difference", "difference_se"]].tolist()
    assert actual == pytest.approx(expected, rel=0.02)
    shuffled_table = regression_table.sample(frac=1, random_state=0, ignore_index=True)
    fits["y ~ 1"] = cp.fit_regression(shuffled_table, "y ~ 1", departures=None)
    pd.testing.assert_frame_equal(cp.compare_fits(fits), comparison, rtol=1e-5)


def test_compare_fits_accepts_integer_ids_and_fit_without_areas(stratified_fit, stratified_table, fit_utah):
    shuffled_table = stratified_table.sample(frac=1, random_state=0, ignore_index=True).astype({"fips": int})
    comparison = cp.compare_fits(
        stratified_fit,
        fit_utah(shuffled_table, stratified_fit.formula),
        cp.fit_regression(shuffled_table, stratified_fit.formula, population="population"),
    )
    assert comparison["difference_se"].iloc[1] < 0.01
    assert comparison.index[2].startswith("3: ")
    assert comparison["difference"].iloc[2] < 0


@pytest.mark.parametrize(
    ("modify_table", "reason"),
    [
        (lambda table: table.iloc[1:], "counts differ"),
        (lambda table: table.assign(deaths_low=table["deaths_low"] - 1), "counts differ"),
        (lambda table: table.assign(fips=np.roll(table["fips"], 1)), "different values"),
    ],
)
def test_compare_fits_rejects_different_data(county_fit, county_table, fit_utah, modify_table, reason):
    modified_fit = fit_utah(modify_table(county_table), absent="missing")
    with raises_code("different_data", reason):
        cp.compare_fits([county_fit, modified_fit])
