"""Session fixtures: the map of Utah's counties, and fits of simulated deaths on it."""

import pytest

import cenpois_spatial as cp


@pytest.fixture(scope="session")
def utah_counties():
    """The map of Utah's 29 counties."""
    return cp.us_counties("UT")


@pytest.fixture(scope="session")
def fit_utah(utah_counties):
    """A function that calls `fit_spatial` on Utah's counties, with defaults for the simulated tables."""

    def fit_table(data, formula="deaths ~ poverty", **options):
        options = {"area": "fips", "population": "population"} | options
        return cp.fit_spatial(utah_counties, formula, data=data, **options)

    return fit_table


@pytest.fixture(scope="session")
def county_table():
    """Simulated deaths with one row per county."""
    return cp.simulate_counties("UT")


@pytest.fixture(scope="session")
def county_fit(fit_utah, county_table):
    """The fit of `county_table`, with poverty as a covariate."""
    return fit_utah(county_table)


@pytest.fixture(scope="session")
def stratified_fit(fit_utah, stratified_table):
    """The fit of simulated deaths by county, age and sex."""
    return fit_utah(stratified_table, "deaths ~ age + sex")


@pytest.fixture(scope="session")
def yearly_fit(fit_utah, yearly_table):
    """The fit of simulated deaths by county and year."""
    return fit_utah(yearly_table, time="year")
