"""The Census Bureau's estimates, as `us_population` returns them."""

import shutil

import pytest

import cenpois_spatial as cp
from tests.support.assertions import raises_code
from tests.support.simulated_census import (
    CONNECTICUT_REGIONS,
    DELAWARE,
    compute_cell_population,
    compute_group_population,
    compute_total_population,
)


def test_bundled_totals_sum_to_the_published_national_totals():
    table = cp.us_population([2010, 2019, 2020])
    assert list(table) == ["fips", "year", "population"]
    assert table.groupby("year")["population"].sum().tolist() == [309_321_666, 328_239_523, 329_484_123]
    assert table.query("year == 2020")["fips"].tolist() == sorted(cp.us_counties()["fips"])


def test_unbundled_years_are_read_from_census_files(simulated_census, monkeypatch):
    monkeypatch.setenv("CENPOIS_CENSUS", simulated_census.as_uri())
    table = cp.us_population([2003, 2022], states="Delaware")
    expected = [
        [fips, year, compute_total_population(fips, year)] for fips in DELAWARE for year in (2003, 2022)
    ]
    assert table.to_numpy().tolist() == expected


def test_areas_match_the_map_of_each_year(simulated_census):
    populations = cp.us_population([2021, 2022], states=["AK", "CT"]).set_index(["year", "fips"])[
        "population"
    ]
    assert list(populations[2022].index) == ["02063", "02066", *CONNECTICUT_REGIONS]
    assert populations[2021, "02261"] == sum(
        compute_total_population(fips, 2021) for fips in ("02063", "02066")
    )


@pytest.mark.parametrize("year", [2000, 2009, 2010, 2019, 2020, 2024])
def test_groups_are_july_estimates_in_every_file_layout(simulated_census, year):
    table = cp.us_population(year, ["age", "sex", "race", "hispanic_origin"], "DE")
    groups = table.set_index(list(table.columns[:-1]))["population"]["10003", year]
    assert len(groups) == 18 * 2 * 6 * 2 and groups.sum() == compute_group_population("10003", year)
    expected = compute_cell_population("10003", year, 1, "FEMALE", "AA", "H")
    assert groups["0-4", "Female", "Asian", "Hispanic or Latino"] == expected
    assert groups["85+", "Male", "White", "Not Hispanic or Latino"] == compute_cell_population(
        "10003", year, 18
    )
    by_sex = cp.us_population(year, "sex", "DE")
    assert by_sex["population"][0] == compute_group_population("10001", year, sexes=["FEMALE"])


@pytest.mark.parametrize(
    ("arguments", "code", "values"),
    [
        ((1999,), "invalid_argument", [2000, 2025, 1999]),
        ((2025, "age"), "invalid_argument", [2000, 2024, 2025]),
        (([],), "invalid_argument", ["empty"]),
        ((2015, "education"), "invalid_argument", ["by="]),
        ((2015, (), "PR"), "census_mismatch", ["Puerto Rico"]),
        ((2022, "age", ["OH", "PA"]), "census_files_missing", ["cc-est2024-alldata-NN.csv", "39, 42"]),
    ],
)
def test_unavailable_estimates_raise_data_error(arguments, code, values):
    with raises_code(code, *values):
        cp.us_population(*arguments)


@pytest.mark.parametrize("by", [(), "sex"])
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[: content.rindex(b"\n", 0, -40) + 1],
        lambda content: content[:-40],
        bytes.lower,
    ],
    ids=["missing_rows", "truncated_row", "lower_case"],
)
def test_corrupt_file_is_refused(census_directory, tmp_path, monkeypatch, by, corrupt):
    directory = shutil.copytree(census_directory, tmp_path / "copy")
    monkeypatch.setenv("CENPOIS_CENSUS", str(directory))
    for file in directory.glob("2020-*/*/*/*.csv"):
        file.write_bytes(corrupt(file.read_bytes()))
    with raises_code("corrupt_census_file", directory):
        cp.us_population(2022, by, "DE")


def test_published_groups_sum_to_published_totals(shared_directory, monkeypatch):
    monkeypatch.setenv("CENPOIS_CENSUS", str(shared_directory / "census/datasets"))
    for year, state in (2005, "CT"), (2015, "AZ"):
        group_sums = cp.us_population(year, ["age", "race"], state).groupby("fips")["population"].sum()
        assert group_sums.tolist() == cp.us_population(year, states=state)["population"].tolist()
    assert cp.us_population(range(2000, 2026)).groupby("year").size().between(3142, 3144).all()
