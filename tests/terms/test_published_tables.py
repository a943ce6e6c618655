"""Published tables on which a model without the default terms gives wrong results."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
# The boroughs with hidden counts. Juneau's count is published.
SOUTH_EAST_ALASKA = ["02100", "02105", "02130", "02195", "02198", "02220", "02230", "02275", "02282"]


def test_disconnected_component_has_its_own_level(shared_directory):
    export = cp.read_wonder(shared_directory / "data/wonder/us_poisoning_2010_2015.txt").dropna(
        subset="population"
    )
    populations = (export.groupby("fips")["population"].sum() / 6).reset_index()
    fit = cp.fit_file(
        shared_directory / "data/wonder/us_suicide_2015.txt", population_file=populations, progress=False
    )
    assert (fit.areas.set_index("fips").loc[SOUTH_EAST_ALASKA, "rr"] > 1).all()


def fit_pennsylvania(table):
    """Return the fit of a table by county and year, with a second-order walk in time."""
    options = {"area": "fips", "population": "population", "time": "year", "temporal": "rw2"}
    return cp.fit_spatial(
        cp.us_counties("PA"), "deaths ~ 1", data=table, blank="missing", progress=False, **options
    )


@pytest.fixture(scope="module")
def opioid_table(shared_directory):
    table = cp.read_wonder(shared_directory / "data/wonder/pa_opioid_county_year.txt")
    return table[["fips", "year", "population", "deaths", "deaths_low", "deaths_high"]]


@pytest.fixture(scope="module")
def opioid_fit(opioid_table):
    return fit_pennsylvania(opioid_table)


def test_empty_years_change_neither_the_fit_nor_the_forecast(opioid_table, opioid_fit):
    last_year = opioid_table[opioid_table["year"] == 2018][["fips", "population"]]
    empty_years = [last_year.assign(year=year) for year in (2019, 2020, 2021)]
    extended_fit = fit_pennsylvania(pd.concat([opioid_table, *empty_years], ignore_index=True))
    differences = extended_fit.predictor["mean"][: len(opioid_table)] - opioid_fit.predictor["mean"]
    assert (differences / opioid_fit.predictor["sd"]).abs().max() < 0.1
    forecasts = [extended_fit.rates(["fips", "year"]), *(opioid_fit.forecast(steps) for steps in (1, 2, 5))]
    allegheny_rates = [forecast.loc[("42003", 2019), "median"] for forecast in forecasts]
    assert allegheny_rates == pytest.approx([allegheny_rates[0]] * 4, rel=0.03)


def test_second_order_interaction_gives_areas_different_slopes(opioid_fit):
    slopes = opioid_fit.effects["year:icar(fips)"]
    assert (slopes["lower"] > 0).any()
    assert (slopes["upper"] < 0).any()


def test_age_effects_vary_by_area_and_time_in_minnesota(shared_directory):
    fit = cp.fit_file(shared_directory / "data/wonder/mn_county_year_age.txt", progress=False)
    washington_rate = fit.rates(["fips", "age"]).loc[("27163", "45-54 years")]
    assert washington_rate["lower"] < 212.6 < washington_rate["upper"]
    # The published state rate rose from 72.8 to 89.9. The relative standard error of that ratio is 6%.
    rate_ratio = fit.compare_rates(["age", "year"], 1999).loc[("25-34 years", 2016)]
    assert rate_ratio["lower"] > 1
    assert abs(np.log(rate_ratio["mean"] * 72.8 / 89.9)) < 2 * 0.06


def test_sex_ratio_varies_by_year_and_race_ratios_are_shrunk_in_ohio(shared_directory):
    table = pd.read_csv(shared_directory / "data/classic/ohio_lung.csv")
    table = table.assign(sex=table.pop("gender").map({1: "Male", 2: "Female"}))
    table["race"] = table["race"].map({1: "White", 2: "Black"})
    options = {"area": "NAME", "population": "n", "time": "year", "censoring": (1, 9), "progress": False}
    counties = gpd.read_file(shared_directory / "data/classic/ohio.gpkg")
    fit = cp.fit_spatial(counties, "y ~ sex + race", data=table, **options)
    sex_ratios = fit.compare_rates(["year", "sex"], "Male").xs("Female", level="sex")
    assert sex_ratios.loc[[1968, 1988], "mean"].tolist() == pytest.approx([0.21, 0.47], abs=0.015)
    race_ratios = fit.compare_rates(["NAME", "race"], "White").xs("Black", level="race")
    excludes_one = (race_ratios["lower"] > 1) | (race_ratios["upper"] < 1)
    death_counts = table.groupby(["race", "NAME"])["y"].sum()
    assert excludes_one.sum() < 15
    assert not excludes_one[death_counts["Black"] == 0].any()
