"""Joining a table to a map by county names or split codes."""

import contextlib

import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.geography.area_codes import add_area_codes
from tests.support.assertions import raises_code
from tests.support.problems import prepare_spatial


@pytest.mark.parametrize(
    "columns",
    [
        {"State": ["DE", "de", "Rhode Island"], "County": ["Kent", "New Castle", "Kent County"]},
        {"Location": ["Kent, DE", "New Castle, DE", "Kent, RI"]},
        {"STATEFP": ["10", "10", "44"], "COUNTYFP": ["001", "003", "003"]},
        {"stcode": [10, 10, 44], "ctycode": [1.0, 3.0, 3.0]},
        {"state": ["DE", "DE", "RI"], "fips": [1, 3, 3]},
        {"FIPS State": [10, 10, 44], "FIPS County": [1, 3, 3], "FIPS Code": [10001, 10003, 44003]},
        {"GEO_ID": ["0500000US10001", "0500000US10003", "0500000US44003"]},
        {"st": ["DE", "DE", "RI"], "County ID": [1, 2, 2], "County": ["Kent", "New Castle", "Kent"]},
    ],
)
def test_county_codes_are_derived_from_names_split_codes_or_full_codes(columns):
    table = pd.DataFrame(columns).assign(cases=[5, 10001, 7], population=90_000)
    assert add_area_codes(table)["fips"].tolist() == ["10001", "10003", "44003"]
    for area in {"fips", table.columns[-3]}:
        problem = prepare_spatial(
            cp.us_counties(["DE", "RI"]),
            "cases ~ 1",
            data=table,
            area=area,
            population="population",
            absent="missing",
        )
        assert problem.table["fips"][problem.is_fitted].tolist() == ["10001", "10003", "44003"]


def join_county_names(gdf, names, area):
    """Return the map's name for each fitted row of a table that has `names` in the column `area`."""
    data = pd.DataFrame({area: names, "cases": 12, "population": 9000})
    with pytest.warns(cp.DataWarning) if "Unknown" in names else contextlib.nullcontext():
        problem = prepare_spatial(
            gdf, "cases ~ 1", data=data, area=area, population="population", absent="missing"
        )
    return gdf["name"].to_numpy()[problem.area[problem.is_fitted]].tolist()


@pytest.mark.parametrize("area", ["name", "County"])
def test_names_are_matched_and_errors_list_candidates(area):
    maryland = cp.us_counties("MD")
    names = ["SAINT MARYS", "Baltimore County", "Unknown"]
    assert join_county_names(maryland, names, area) == ["St. Mary's", "Baltimore"]
    with raises_code("unmatched_county_name", "Baltimore County, MD (24005)", "Baltimore city, MD (24510)"):
        join_county_names(maryland, ["Kent", "Baltimore"], area)
    with raises_code("unmatched_county_name", "'Garret'", "Garrett County"):
        join_county_names(maryland, ["Kent", "Garret"], area)
    with raises_code("overlapping_areas", "'Maryland'", "totals="):
        join_county_names(maryland, ["Kent", "Maryland"], area)


def test_names_match_map_without_code_column():
    gdf = cp.us_counties("LA")[["name", "geometry"]]
    assert join_county_names(gdf, ["Saint Tammany Parish", "DESOTO"], "name") == ["St. Tammany", "De Soto"]


@pytest.mark.parametrize("state", ["OH", "VA"])
def test_names_that_equal_map_names_remain_the_ids(state):
    gdf = cp.us_counties(state)
    data = gdf[["name"]].assign(cases=12, population=9000)
    for counties in (gdf, gdf.set_index("name")):
        problem = prepare_spatial(counties, "cases ~ 1", data=data, area="name", population="population")
        assert problem.table["name"].tolist() == data["name"].tolist() and problem.table.columns[0] == "name"
