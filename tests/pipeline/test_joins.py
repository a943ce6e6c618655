"""The second tables: populations, totals and covariates."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.geography.fips import PLANNING_REGIONS
from tests.pipeline.tables import (
    ignore_data_warnings,
    suppress_small_counts,
    write_csv,
    write_lines,
    write_wonder_file,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import prepare_file
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings


@pytest.fixture
def connecticut_counts():
    return simulate_county_counts("CT", years=[2019, 2020]).eval("deaths = deaths + 1")


def test_population_file_is_decompressed_and_joined_by_county_name():
    content = b"County,Population\nSussex,3000\nKent,1000\nNew Castle,2000\nTotal,6000\n"
    Path("populations.csv.gz").write_bytes(gzip.compress(content))
    file = write_lines("fips,cases|10001,20|10003,61|10005,25")
    assert prepare_file(file, population_file="populations.csv.gz").exposure.tolist() == [1000, 2000, 3000]


def test_id_column_of_a_second_file_is_detected_by_its_values(connecticut_counts):
    populations = connecticut_counts.drop(columns="deaths").rename(columns={"fips": "unit"})[::-1]
    file = write_csv(connecticut_counts.drop(columns="population"))
    problem = prepare_file(file, population_file=write_csv(populations, "populations.csv"))
    assert problem.table["population"].tolist() == connecticut_counts["population"].tolist()


def test_export_totals_are_used_unless_they_include_dropped_rows():
    counts = simulate_county_counts(["WY", "OH"])
    file = write_wonder_file(counts, totals=[()])
    suppressed_sum = counts["deaths"][counts["deaths"].between(1, 9)].sum()
    assert prepare_file(file).totals.low.tolist() == [suppressed_sum]
    assert prepare_file(file, no_totals=True).totals is None
    assert prepare_file(file, states="OH").totals is None


@pytest.mark.parametrize("totals_file", ["states.csv", "states.txt"])
def test_totals_are_read_from_a_coarser_table_or_export(totals_file):
    counts = simulate_county_counts(["WY", "OH", "DE"])
    state_codes = counts["fips"].str[:2].rename("state_fips")
    states = counts.groupby(state_codes)[["deaths", "population"]].sum().reset_index()
    write_csv(states.rename(columns={"state_fips": "State FIPS", "deaths": "DEATHS"}), "states.csv")
    write_wonder_file(states, "states.txt", totals=[()])
    file = write_csv(suppress_small_counts(counts[state_codes != "10"]))
    suppressed_sums = counts["deaths"].where(counts["deaths"].between(1, 9)).groupby(state_codes).sum()
    problem = prepare_file(file, censoring=(1, 9), totals=totals_file)
    assert problem.totals.low.tolist() == suppressed_sums[["39", "56"]].tolist()


def test_covariates_of_one_year_and_of_planning_regions_are_mapped_to_counties(connecticut_counts):
    poverty = np.arange(9) + 10.5
    covariates = pd.DataFrame({"fips": sorted(PLANNING_REGIONS), "year": 2022, "poverty": poverty})
    with warns_code("approximate_covariates", "planning regions"):
        problem = prepare_file(
            write_csv(connecticut_counts), covariates=write_csv(covariates, "covariates.csv")
        )
    assert problem.formula == "deaths ~ poverty" and problem.table["poverty"].notna().all()
    joined = problem.table.groupby("fips")["poverty"].first()
    assert (joined["09003"], joined["09001"]) == (poverty[0], (poverty[1] + poverty[8]) / 2)


def test_text_in_a_numeric_covariate_is_refused(connecticut_counts):
    covariates = connecticut_counts[["fips"]].drop_duplicates().assign(poverty=["(X)", *np.arange(7) + 10.5])
    with raises_code("numbers_as_text", "(X)", "09001"):
        prepare_file(write_csv(connecticut_counts), covariates=write_csv(covariates, "covariates.csv"))


def test_covariates_are_joined_across_changes_of_county_codes():
    counts = simulate_county_counts("AK")
    covariates = pd.DataFrame({"GEOID": counts["fips"], "Poverty": np.arange(len(counts), dtype=float)})
    county_parts = pd.DataFrame({"GEOID": ["02063", "02066"], "Poverty": [100.0, 200.0]})
    recoded = covariates.query("GEOID != '02261'").replace({"02158": "02270"})
    file, covariates_file = (
        write_csv(counts),
        write_csv(pd.concat([county_parts, recoded[::-1]]), "covariates.csv"),
    )
    problem = prepare_file(file, covariates=covariates_file)
    assert problem.formula == "deaths ~ Poverty"
    expected = covariates["Poverty"].mask(counts["fips"] == "02261", 150)
    assert problem.table["Poverty"].tolist() == expected.tolist()
    assert (
        "poverty" in prepare_file(file, covariates=covariates_file, formula="deaths ~ poverty").design.names
    )
