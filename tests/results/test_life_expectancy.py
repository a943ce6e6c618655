"""Life expectancy and years of life lost, against life tables computed directly."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cenpois_spatial as cp
from cenpois_spatial.demography import life_tables
from cenpois_spatial.demography.ages import AgeSpan
from tests.results.reference import AGE_LABELS, assert_summary_matches_draws, compute_rate_draws
from tests.support.assertions import raises_code

# The first year of each of `AGE_LABELS`.
START_AGES = np.array([0, 1, *range(5, 86, 10)])


def compute_chiang_life_expectancy(rates):
    """Return the life expectancy at birth in each draw, for death `rates` of shape (ages, draws)."""
    widths, fractions_lived = np.diff(START_AGES)[:, None], np.array([0.1] + [0.5] * 9)[:, None]
    death_probabilities = widths * rates[:-1] / (1 + widths * (1 - fractions_lived) * rates[:-1])
    survival = np.vstack([np.ones(rates.shape[1]), np.cumprod(1 - death_probabilities, axis=0)])
    person_years = widths * (survival[1:] + fractions_lived * survival[:-1] * death_probabilities)
    return person_years.sum(axis=0) + survival[-1] / rates[-1]


def test_life_expectancy_and_years_lost_match_reference(stratified_fit, stratified_table):
    rates = compute_rate_draws(stratified_fit, stratified_table, ["fips", "age"])
    population = stratified_table.groupby(["fips", "age"])["population"].sum()
    years_per_death = 75 - (START_AGES[:9] + START_AGES[1:10]) / 2
    life_expectancy, years_lost = {}, {}
    for fips in rates.index.levels[0]:
        county_rates = rates.loc[fips].loc[AGE_LABELS].to_numpy()
        population_under_75 = population[fips][AGE_LABELS[:9]].to_numpy()
        life_expectancy[fips] = compute_chiang_life_expectancy(county_rates / 1e5)
        years_lost[fips] = (
            (population_under_75 * years_per_death) @ county_rates[:9] / population_under_75.sum()
        )
    assert_summary_matches_draws(
        stratified_fit.life_expectancy("fips", age="age"), pd.DataFrame(life_expectancy).T
    )
    assert_summary_matches_draws(stratified_fit.years_lost("fips"), pd.DataFrame(years_lost).T)
    assert stratified_fit.has_life_table


@given(st.floats(1e-3, 0.3), st.sampled_from([1, 5]))
def test_life_expectancy_is_reciprocal_of_constant_hazard(hazard, width):
    spans = [*(AgeSpan(age, age + width) for age in range(30, 80, width)), AgeSpan(80, np.inf)]
    life_expectancy = life_tables.compute_life_expectancy(spans, np.full(len(spans), hazard))
    assert life_expectancy == pytest.approx(1 / hazard)


def test_hennepin_life_expectancy_matches_life_table_of_published_deaths(shared_directory):
    deaths = cp.read_wonder(shared_directory / "data/wonder/mn_county_year_age.txt")
    deaths = deaths[(deaths["year"] >= 2015) & deaths["population"].notna()]
    fit = cp.fit_spatial(
        cp.us_counties("MN"), "deaths ~ age", data=deaths, area="fips", population="population", time="year"
    )
    hennepin = deaths[deaths["fips"] == "27053"].groupby("age", sort=False)[["deaths", "population"]].sum()
    widths = np.array([1, 4, 5, 5, 5, 5, 10, 10, 10, 10, 10, 10])
    rates = (hennepin["deaths"] / hennepin["population"]).to_numpy()
    death_probabilities = widths * rates[:-1] / (1 + widths * rates[:-1] / 2)
    survival = np.cumprod([1, *(1 - death_probabilities)])
    expected = widths @ (survival[:-1] + survival[1:]) / 2 + survival[-1] / rates[-1]
    assert fit.life_expectancy("fips").loc["27053", "mean"] == pytest.approx(expected, abs=0.4)


def test_life_expectancy_by_age_raises_data_error(stratified_fit):
    with raises_code("ages_split_by_groups", "< 1 year"):
        stratified_fit.life_expectancy("age")


def test_years_lost_rejects_non_numeric_cutoff(stratified_fit):
    with raises_code("invalid_argument", "before=", "'old'"):
        stratified_fit.years_lost(before="old")


def test_years_lost_rejects_cutoff_inside_open_age_group(stratified_fit):
    with raises_code("invalid_age_cutoff", "before=85"):
        stratified_fit.years_lost(before=90)


def test_life_table_requires_open_last_age_group():
    with raises_code("incomplete_life_table", "85 or over"):
        life_tables.validate_life_table([AgeSpan(0, 45), AgeSpan(45, 85)], "age")
