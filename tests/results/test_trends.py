"""Trends, changes and annual percent changes."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.results.reference import assert_summary_matches_draws, compute_rate_draws
from tests.support.assertions import raises_code


def test_trend_and_change_match_reference(yearly_fit, yearly_table):
    assert_summary_matches_draws(yearly_fit.trend, compute_rate_draws(yearly_fit, yearly_table, ["year"]))
    rates = compute_rate_draws(yearly_fit, yearly_table, ["year", "fips"])
    ratios = rates.loc[2019] / rates.loc[2016]
    change = yearly_fit.change("2016")
    assert_summary_matches_draws(change, ratios)
    np.testing.assert_allclose(change["p_rose"], (ratios > 1).mean(axis=1), atol=0.002)


@pytest.mark.parametrize(("start", "years"), [(None, [2015, 2016, 2018, 2019]), (2016, [2016, 2018, 2019])])
def test_annual_change_matches_least_squares_slope_of_each_draw(yearly_fit, yearly_table, start, years):
    log_rates = np.log(compute_rate_draws(yearly_fit, yearly_table, ["fips", "year"]))
    slopes = {
        fips: np.polyfit(years, log_rates.loc[fips].loc[years], 1)[0] for fips in log_rates.index.levels[0]
    }
    percent_changes = 100 * np.expm1(pd.DataFrame(slopes).T)
    table = yearly_fit.annual_change("fips", start=start)
    assert_summary_matches_draws(table, percent_changes)
    np.testing.assert_allclose(table["p_rose"], (percent_changes > 0).mean(axis=1), atol=0.002)


def test_annual_change_of_monthly_data_is_per_year():
    months = pd.period_range("2018-01", periods=24, freq="M")
    table = pd.DataFrame({"month": months, "n": 1e7, "y": np.round(1e6 * 1.1 ** (np.arange(24) / 12))})
    fit = cp.fit_regression(table, "y ~ 1", expected="n", time="month")
    assert fit.annual_change()["mean"].item() == pytest.approx(10, abs=0.1)


def test_annual_change_requires_time_column(stratified_fit):
    with raises_code("no_time"):
        stratified_fit.annual_change()
