"""The formats and the county codes of a table of populations."""

from pathlib import Path

import numpy as np
import pandas as pd

import cenpois_spatial as cp
from tests.exposure.tables import DELAWARE_DEATHS, DELAWARE_POPULATIONS, write_query_export
from tests.support.assertions import raises_code
from tests.support.plans import build_plan
from tests.support.wonder_exports import write_export


def test_populations_are_read_from_another_export(fill_ohio_export, ohio_counts):
    file = write_export(Path("all_deaths.txt"), ohio_counts.assign(deaths=50), totals=[()])
    assert fill_ohio_export(file).tolist() == ohio_counts["population"].tolist()


def test_counties_omitted_from_both_exports_are_restored_without_populations(fill_ohio_export, ohio_counts):
    options = {"query": ["States: Ohio (39)"], "show_zeros": False, "show_suppressed": False}
    file = write_export(Path("populations.txt"), ohio_counts, **options)
    expected = ohio_counts["population"].where(ohio_counts["deaths"] > 9)
    for source in (file, cp.read_wonder(file)):
        np.testing.assert_array_equal(fill_ohio_export(source), expected)


def test_census_layout_is_read_without_its_state_row(fill_ohio_export, ohio_counts):
    table = pd.DataFrame({"STATE": 39, "COUNTY": ohio_counts["fips"].str[2:].astype(int)})
    table["POPESTIMATE2019"] = ohio_counts["population"]
    table.loc[len(table)] = [39, 0, ohio_counts["population"].sum()]
    table.to_csv("census.csv", index=False)
    assert fill_ohio_export(Path("census.csv")).tolist() == ohio_counts["population"].tolist()


def test_negative_population_is_refused():
    with raises_code("invalid_exposure", -999):
        build_plan(DELAWARE_DEATHS, population_file=DELAWARE_POPULATIONS.assign(population=[-999, 5, 6]))


def test_recode_counties_keeps_every_row_and_is_idempotent():
    table = pd.DataFrame({"GEOID": [46113, 2063, 2066, 1001, 9110, 2201], "deaths": range(6)})
    recoded = cp.recode_counties(table)
    assert recoded["GEOID"].tolist() == ["46102", "02261", "02261", "01001", "09110", "02201"]
    assert recoded["source_fips"].tolist() == ["46113", "02063", "02066", "01001", "09110", "02201"]
    pd.testing.assert_frame_equal(cp.recode_counties(recoded, "GEOID"), recoded)
    assert table["GEOID"].dtype.kind == "i"


def test_restored_county_gets_the_sum_of_its_parts():
    table = pd.DataFrame({"fips": ["02020"], "deaths": 120})
    file = write_query_export(
        "States: Alaska (02)", "Year/Month: 2021", table=table, show_zeros=False, show_suppressed=False
    )
    populations = pd.DataFrame({"fips": ["02020", "02063", "02066"], "population": [290_000, 7000, 2600]})
    cells = cp.read_wonder(file, populations)
    assert cells[["fips", "population"]].to_numpy().tolist() == [["02020", 290_000], ["02261", 9600]]
