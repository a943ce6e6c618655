"""The bundled map that a table's codes need, and the join to the user's own map."""

import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.pipeline.tables import (
    DELAWARE_COUNTS,
    get_fitted_counts,
    ignore_data_warnings,
    write_csv,
    write_lines,
    write_wonder_file,
)
from tests.support.assertions import warns_code
from tests.support.plans import build_plan, prepare_file, prepare_plan
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings


def build_constant_table(counties, **columns):
    return counties[["fips"]].assign(cases=20, population=50_000, **columns)


@pytest.mark.parametrize(
    ("states", "year"), [(["CT", "RI"], 2017), (["CT", "RI", "AK"], 2023), (["PR"], 2017)]
)
def test_bundled_map_matches_the_county_codes(states, year):
    table = build_constant_table(cp.us_counties(states, year))
    plan = build_plan(write_csv(table))
    assert list(plan.gdf["fips"]) == list(table["fips"]) == list(get_fitted_counts(prepare_plan(plan)))


@pytest.mark.parametrize(
    ("years", "connecticut_area_count", "dropped_areas"),
    [((2020, 2021, 2022), 8, "planning regions (2022)"), ((2021, 2022, 2023), 9, "counties (2021)")],
)
def test_rows_of_a_second_geography_are_dropped_and_reported(years, connecticut_area_count, dropped_areas):
    table = pd.concat(build_constant_table(cp.us_counties(["CT", "AK"], year), year=year) for year in years)
    with warns_code("areas_off_map"):
        plan = build_plan(write_csv(table))
        problem = prepare_plan(plan)
    assert (plan.gdf["state"] == "Connecticut").sum() == connecticut_area_count
    assert dropped_areas in plan.counts.decisions["Places"]
    is_alaska = problem.is_fitted & problem.table["fips"].str.startswith("02")
    assert problem.low[is_alaska].sum() == 20 * sum(30 if year >= 2022 else 29 for year in years)


def test_map_covers_the_states_or_counties_of_the_export():
    file = write_wonder_file(simulate_county_counts(["WY", "DE"]))
    assert len(build_plan(file).gdf) == 26
    assert len(build_plan(file, states="DE").gdf) == 3
    counts = simulate_county_counts().nlargest(2, "deaths")
    query = "States: A County, WY ({}); B County, WY ({})".format(*counts["fips"])
    assert set(build_plan(write_wonder_file(counts, query=[query])).gdf["fips"]) == set(counts["fips"])


def test_export_by_state_gets_state_outlines_and_their_adjacency():
    table = {"state_fips": ["10", "24", "56"], "deaths": [50, 5, 70], "population": 900_000}
    plan = build_plan(write_wonder_file(table))
    assert plan.gdf["name"].tolist() == ["Delaware", "Maryland", "Wyoming"]
    assert prepare_plan(plan).areas.adjacency.toarray().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 0]]


def test_user_map_is_joined_by_names_or_by_codes():
    file = write_lines("County,Cases,Pop|KENT COUNTY,20,9000|NEW CASTLE COUNTY,61,9000|SUSSEX COUNTY,25,9000")
    counties = cp.us_counties("DE")
    counties[["name", "geometry"]].rename(columns={"name": "LABEL"}).to_file("names.geojson")
    counties[["fips", "geometry"]].rename(columns={"fips": "GEOID"}).to_file("codes.geojson")
    counts_by_name = get_fitted_counts(prepare_file(file, map="names.geojson"), "LABEL")
    assert counts_by_name == {"Kent": 20, "New Castle": 61, "Sussex": 25}
    assert get_fitted_counts(prepare_file(file, map="codes.geojson"), "GEOID") == DELAWARE_COUNTS


def test_user_map_is_joined_by_three_digit_codes():
    file = write_lines("fips,Cases,Pop|001,20,9000|003,61,9000|005,25,9000")
    counties = cp.us_counties("DE")
    counties[["geometry"]].assign(FIPS=counties["fips"].str[2:]).to_file("map.geojson")
    assert get_fitted_counts(prepare_file(file, map="map.geojson"), "FIPS") == {
        "001": 20,
        "003": 61,
        "005": 25,
    }


def test_user_map_keeps_its_retired_county_codes():
    counties = cp.us_counties("SD")[["fips", "geometry"]].replace({"fips": {"46102": "46113"}})
    counties.rename(columns={"fips": "GEOID10"}).to_file("map.gpkg")
    file = write_wonder_file(simulate_county_counts("SD").replace({"fips": {"46102": "46113"}}))
    problem = prepare_file(file, map="map.gpkg")
    assert problem.is_fitted.all() and "46113" in problem.table["GEOID10"].tolist()
