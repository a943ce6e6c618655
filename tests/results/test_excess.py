"""Excess counts, against exact predictive distributions and known true values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from tests.results.reference import COUNT_COLUMNS
from tests.support.assertions import raises_code


def test_excess_of_published_counts_matches_negative_binomial_predictive():
    table = pd.DataFrame({"y": [400, 380, 420], "n": 1e5})
    fit = cp.fit_regression(table, "y ~ 1", population="n", departures=None)
    excess = fit.excess(pd.DataFrame({"y": [250, 250], "n": 5e4}), draws=4000).iloc[0]
    predictive_interval = np.array(stats.nbinom(1200, 3 / 4).interval(0.95))
    assert [excess["upper"], excess["lower"]] == pytest.approx(500 - predictive_interval, abs=3)
    assert excess[["observed", "expected", "percent"]].tolist() == pytest.approx([500, 400, 25], rel=0.02)


def test_imputed_later_counts_are_not_biased_towards_baseline():
    rng = np.random.default_rng(0)
    exposure = pd.DataFrame({"n": rng.uniform(1e4, 6e4, 600)})
    later_table = exposure.assign(y=rng.poisson(2.0 * 1e-4 * exposure["n"]))
    baseline_table = exposure.assign(y=rng.poisson(1e-4 * exposure["n"]))
    fit = cp.fit_regression(baseline_table, "y ~ 1", population="n", censoring=(1, 9))
    censored_excess = fit.excess(later_table).iloc[0]
    uncensored_excess = fit.excess(later_table, censoring=(0, 0)).iloc[0]
    assert later_table["y"].between(1, 9).mean() > 0.6
    assert uncensored_excess["observed"] == later_table["y"].sum()
    assert censored_excess["observed"] == pytest.approx(uncensored_excess["observed"], rel=0.03)
    assert censored_excess["sd"] > uncensored_excess["sd"]


def test_excess_rejects_exposure_in_another_unit(yearly_fit, yearly_table):
    later_table = yearly_table[yearly_table["year"] == 2019].assign(year=2020)
    with raises_code("inconsistent_exposure_unit", "12 times"):
        yearly_fit.excess(later_table.assign(population=12 * later_table["population"]))


def test_excess_masks_columns_that_disclose_small_counts(yearly_fit, yearly_table):
    later_table = yearly_table[yearly_table["year"] == 2019].assign(year=2020).set_index("fips")
    is_small, is_large = later_table["true_deaths"].between(1, 9), later_table["true_deaths"] > 9
    excess = yearly_fit.excess(later_table, "fips")
    assert excess.loc[is_small, ["observed", "expected", "percent"]].isna().all(axis=None)
    assert excess.loc[is_large, "observed"].equals(later_table["deaths"][is_large])
    assert excess["mean"].notna().all()


def test_excess_intervals_cover_zero_for_held_out_michigan_years(shared_directory):
    table = pd.read_csv(shared_directory / "data/classic/michigan_heart.csv", dtype={"fips": str})
    baseline_table, later_table = table[table["year"] < 1987], table[table["year"] >= 1987]
    fit = cp.fit_spatial(
        cp.us_counties("MI"),
        "deaths ~ age",
        data=baseline_table,
        area="fips",
        population="population",
        time="year",
    )
    excess = fit.excess(later_table, ["fips", "age", "year"])
    assert 0.90 <= ((excess["lower"] <= 0) & (excess["upper"] >= 0)).mean() <= 0.98


@pytest.mark.parametrize("columns", [COUNT_COLUMNS, ["population"]])
def test_excess_requires_count_and_exposure_columns(stratified_fit, stratified_table, columns):
    with raises_code("missing_column", repr(columns[0])):
        stratified_fit.excess(stratified_table.drop(columns=columns))
