"""Crude and age-adjusted rates."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gamma

import cenpois_spatial as cp
from tests.results.reference import (
    AGE_LABELS,
    COUNT_COLUMNS,
    US2000_WEIGHTS,
    assert_summary_matches_draws,
    compute_rate_draws,
)
from tests.support.assertions import raises_code, warns_code


@pytest.mark.parametrize("by", [["fips"], ["sex"], ["fips", "sex"]])
def test_crude_and_adjusted_rates_match_reference(stratified_fit, stratified_table, by):
    assert_summary_matches_draws(
        stratified_fit.rates(by), compute_rate_draws(stratified_fit, stratified_table, by)
    )
    adjusted_draws = compute_rate_draws(stratified_fit, stratified_table, by, US2000_WEIGHTS)
    assert_summary_matches_draws(stratified_fit.rates(by, age="age"), adjusted_draws)


def test_intercept_only_rate_matches_gamma_posterior():
    table = pd.DataFrame({"y": [4, 9, 7], "n": [1e4, 2e4, 3e4]})
    rate = cp.fit_regression(table, "y ~ 1", population="n").rates(threshold=40).iloc[0]
    exact_posterior = gamma(20, scale=1e5 / 6e4)
    assert rate["mean"] == pytest.approx(exact_posterior.mean(), rel=0.01)
    assert [rate["lower"], rate["upper"]] == pytest.approx(exact_posterior.interval(0.95), rel=0.05)
    assert rate["p_exceed"] == pytest.approx(exact_posterior.sf(40), abs=0.04)


@pytest.mark.parametrize(("death_count", "is_reliable"), [(10, False), (25, True)])
def test_reliability_threshold_is_between_10_and_25_deaths(death_count, is_reliable):
    fit = cp.fit_regression(pd.DataFrame({"y": [death_count], "n": [1e4]}), "y ~ 1", population="n")
    assert fit.rates()["reliable"].tolist() == [is_reliable]


def test_age_band_is_standardised_over_only_its_ages(fit_utah, stratified_table):
    fit = fit_utah(
        stratified_table.assign(old=stratified_table["age"].isin(AGE_LABELS[-3:])), "deaths ~ age + sex"
    )
    expected = np.average(fit.rates("age")["mean"][-3:], weights=US2000_WEIGHTS[-3:])
    assert fit.rates("old", age="age").loc[True, "mean"] == pytest.approx(expected, rel=1e-4)


def test_adjusted_rate_over_incomplete_ages_reports_covered_ages(fit_utah, stratified_fit, stratified_table):
    assert "ages" not in stratified_fit.rates(age="age")
    included_ages = [AGE_LABELS[4], *AGE_LABELS[6:10]]
    fit = fit_utah(stratified_table[stratified_table["age"].isin(included_ages)], stratified_fit.formula)
    for table in (fit.rates(age="age"), fit.ranks("fips", age="age"), fit.table("sex", age="age")):
        assert set(table["ages"]) == {table.attrs["ages"]} == {"ages 25 to 34, 45 to 84"}
    with raises_code("incomplete_life_table", "35 to 44"):
        fit.life_expectancy()
    assert not fit.has_life_table


def test_absent_age_row_gives_same_rate_as_row_with_zero_population(fit_utah, stratified_table):
    is_absent = (stratified_table["fips"] == "49001") & (stratified_table["age"] == "85+ years")
    zero_population_table = stratified_table.assign(
        population=stratified_table["population"].mask(is_absent, 0),
        deaths=stratified_table["deaths"].mask(is_absent, 0),
    )
    zero_population_table.loc[is_absent, ["deaths_low", "deaths_high"]] = np.nan
    expected = fit_utah(zero_population_table, "deaths ~ age + sex").rates("fips", age="age")
    with warns_code("missing_age_rows", "49001"):
        rates = fit_utah(stratified_table[~is_absent], "deaths ~ age + sex").rates("fips", age="age")
    np.testing.assert_allclose(rates["mean"], expected["mean"], rtol=0.003)


def test_adjusted_rates_skip_unknown_ages_and_predict_absent_area(fit_utah, stratified_table, stratified_fit):
    unknown_age_rows = stratified_table[stratified_table["age"] == AGE_LABELS[0]].assign(
        age="Not Stated", population=np.nan
    )
    table = pd.concat([stratified_table[stratified_table["fips"] != "49001"], unknown_age_rows])
    with pytest.warns(cp.DataWarning):
        fit = fit_utah(table, stratified_fit.formula)
    rates, complete_rates = fit.rates("fips", age="age"), stratified_fit.rates("fips", age="age")
    np.testing.assert_allclose(rates["mean"][1:], complete_rates["mean"][1:], rtol=0.1)
    assert rates.loc["49001", "lower"] < complete_rates.loc["49001", "mean"] < rates.loc["49001", "upper"]
    assert rates.loc["49001", "sd"] > complete_rates.loc["49001", "sd"]


def test_rate_of_fully_hidden_age_respects_upper_bound(fit_utah, stratified_table):
    table, is_hidden_age = stratified_table.copy(), stratified_table["age"] == "5-14 years"
    table.loc[is_hidden_age, COUNT_COLUMNS] = np.nan, 0, 9
    with pytest.warns(cp.DataWarning, match="5-14"):
        fit = fit_utah(table, "deaths ~ age + sex")
    max_rate = 1e5 * 9 / table.loc[is_hidden_age, "population"].max()
    assert fit.rates("age").loc["5-14 years", ["mean", "upper"]].max() < 1.5 * max_rate
    assert fit.rates(age="age")["reliable"].all()


def test_age_column_without_age_labels_raises_data_error(stratified_fit):
    with raises_code("invalid_age_label", "Female, Male"):
        stratified_fit.rates("fips", age="sex")


@pytest.mark.parametrize(
    ("options", "code", "quoted_value"),
    [({"draws": 10**9}, "size_limit", "draws="), ({"threshold": "high"}, "invalid_argument", "threshold=")],
)
def test_invalid_rate_option_raises_data_error(stratified_fit, options, code, quoted_value):
    with raises_code(code, quoted_value):
        stratified_fit.rates("fips", **options)


def test_fit_with_expected_counts_has_rate_ratios_but_no_rates(fit_utah, county_table, county_fit):
    fit = fit_utah(county_table, population=None, expected="population")
    with raises_code("no_population", "population="):
        fit.rates("fips")
    pd.testing.assert_frame_equal(fit.compare_rates("fips"), county_fit.compare_rates("fips"), rtol=1e-4)
