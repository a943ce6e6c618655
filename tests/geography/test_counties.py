"""The bundled county maps and their stored adjacency."""

import numpy as np
import pandas as pd
import pytest
import shapely

import cenpois_spatial as cp
from cenpois_spatial.geography.contiguity import compute_contiguity, compute_polygon_adjacency
from cenpois_spatial.geography.counties import find_bundled_adjacency
from tests.support.assertions import raises_code


def find_neighbour_pairs(gdf):
    """Return the set of sorted pairs of FIPS codes that are neighbours in `gdf`."""
    fips = gdf["fips"].to_numpy()
    return {
        (fips[i], fips[j])
        for i, j in zip(*compute_contiguity(gdf).nonzero(), strict=True)
        if fips[i] < fips[j]
    }


def test_every_county_has_valid_polygon_and_unique_name():
    counties = cp.us_counties()
    assert list(counties) == ["fips", "name", "state", "state_fips", "geometry"]
    assert counties["fips"].nunique() == len(counties.groupby(["state", "name"])) == 3142
    assert counties.is_valid.all()
    areas_km2 = counties.set_index("fips").to_crs(6933).area / 1e6
    assert areas_km2.min() > 1
    assert areas_km2["51610"] == pytest.approx(5.3, rel=0.2)


@pytest.mark.parametrize("state", ["PA", "pa", " pennsylvania ", "42", 42, 42.0, np.int64(42), ["PA", 42]])
def test_state_is_selected_by_name_postal_code_or_fips_code(state):
    assert cp.us_counties(state)["state"].tolist() == ["Pennsylvania"] * 67


def test_several_states_are_returned_in_code_order():
    state_names = cp.us_counties(pd.Series([6, "D.C.", "new york", "WY", "MS", "ND"]))["state"].unique()
    assert list(state_names) == [
        "California",
        "District of Columbia",
        "Mississippi",
        "New York",
        "North Dakota",
        "Wyoming",
    ]


@pytest.mark.parametrize("states", ["GU", ["OH", "Ohoi"], [], 3])
def test_unknown_state_raises_data_error(states):
    with raises_code("unknown_state", "states="):
        cp.us_counties(states)


def test_mutating_returned_map_does_not_affect_cache():
    counties = cp.us_counties()
    counties.loc[0, ["name", "geometry"]] = ["changed", None]
    assert cp.us_counties().loc[0, "name"] == "Autauga"
    assert cp.us_counties().geometry.notna().all()


def test_stored_adjacency_equals_computed_adjacency():
    geometries = cp.us_counties().sample(frac=1, random_state=0).geometry.to_numpy()
    assert (find_bundled_adjacency(geometries) != compute_polygon_adjacency(geometries)).nnz == 0


def test_stored_adjacency_is_looked_up_by_geometry_not_id():
    ohio = cp.us_counties("OH").iloc[::-1].copy()
    assert (
        find_bundled_adjacency(ohio.geometry.to_numpy()) != compute_contiguity(ohio.to_crs(5070))
    ).nnz == 0
    ohio.loc[0, "geometry"] = shapely.box(0, 0, 1, 1)
    assert compute_contiguity(ohio).sum(axis=0)[-1] == 0


def test_adjacency_includes_enclaves_and_corners_and_excludes_islands():
    pairs = find_neighbour_pairs(cp.us_counties())
    assert {pair for pair in pairs if "51610" in pair} == {("51013", "51610"), ("51059", "51610")}
    assert ("04001", "08083") in pairs  # The Four Corners.
    assert not any("25019" in pair for pair in pairs)  # Nantucket.


def test_adjacency_contains_reference_edges(shared_directory):
    edges = pd.read_csv(shared_directory / "reference" / "us_poisoning" / "edges.csv", dtype=str)
    reference = {tuple(sorted(pair)) for pair in edges.to_numpy()}
    pairs = find_neighbour_pairs(cp.us_counties())
    assert reference <= pairs
    assert {pair for pair in pairs - reference if "51610" not in pair} <= {
        ("06001", "06075"),
        ("06077", "06085"),
    }


def test_2022_map_differs_only_in_connecticut_and_alaska():
    old_map, new_map = (cp.us_counties(year=year).set_index("fips") for year in (2021, 2022))
    assert len(new_map) == 3144 and new_map.is_valid.all()
    dropped, added = old_map.index.difference(new_map.index), new_map.index.difference(old_map.index)
    assert (len(dropped), len(added)) == (9, 11)
    assert old_map.loc[dropped].union_all().symmetric_difference(new_map.loc[added].union_all()).area < 1e-9
    assert new_map.loc["09110", "geometry"].contains(shapely.Point(-72.68, 41.76))  # Hartford.
    geometries = cp.us_counties(["CT", "NY", "MA", "RI", "AK", "PR"], 2023).geometry.to_numpy()
    assert (find_bundled_adjacency(geometries) != compute_polygon_adjacency(geometries)).nnz == 0


def test_puerto_rico_is_included_if_requested():
    assert len(cp.us_counties(["Puerto Rico", "DE"])) == 81


def test_two_digit_year_raises_data_error():
    with raises_code("invalid_argument", "year=", 23):
        cp.us_counties(year=23)
