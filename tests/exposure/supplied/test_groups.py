"""Summing the rows of a population table into the groups of the counts, with each person counted once."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.exposure.tables import (
    DELAWARE_DEATHS,
    DELAWARE_POPULATIONS,
    RHODE_ISLAND_POPULATIONS,
    build_rhode_island_table,
    cross_levels,
    resolve_export_exposure,
    resolve_file_exposure,
    write_query_export,
)
from tests.support.assertions import raises_code
from tests.support.plans import build_plan, prepare_file
from tests.support.simulated_census import compute_group_population
from tests.support.wonder_exports import simulate_county_counts


def build_total_and_halves(**levels):
    """Return the total population under the first of three labels, and half of it under each other one."""
    table = cross_levels(DELAWARE_POPULATIONS, **levels)
    return table.assign(population=table["population"] / np.resize([1, 2, 2], len(table)))


@pytest.mark.parametrize(
    "populations",
    [
        build_total_and_halves(AGEGRP=[0, 1, 2]),
        build_total_and_halves(AGEGRP=[99, 0, 1]),
        build_total_and_halves(age=["All age groups", "0-44", "45+"]),
        build_total_and_halves(age=["0+", "0-44", "45+"]),
        build_total_and_halves(SEX=[0, 1, 2]),
        build_total_and_halves(tract=["", "A", "B"]).query("tract != ''"),
    ],
)
def test_total_rows_are_not_added_to_their_parts(populations):
    exposure = resolve_file_exposure(DELAWARE_DEATHS, population_file=populations)
    np.testing.assert_allclose(exposure, DELAWARE_POPULATIONS["population"])


@pytest.mark.parametrize(("column", "labels"), [("town", ["a", "b", "County total"]), ("PLACE", [10, 20, 0])])
def test_county_total_is_not_added_to_its_towns(column, labels):
    towns = build_rhode_island_table(share=0.5, **{column: labels[:2]})
    populations = pd.concat([towns, build_rhode_island_table(**{column: labels[2:]})]).drop(columns="deaths")
    problem = prepare_file(build_rhode_island_table().drop(columns="population"), population_file=populations)
    np.testing.assert_allclose(problem.exposure, RHODE_ISLAND_POPULATIONS.population)


def test_strata_are_summed_without_subtotals_and_once_across_causes(fill_ohio_export, ohio_counts):
    share_by_sex = {"F": 0.5, "M": 0.5, "Both sexes": 1.0}
    populations = pd.concat(
        ohio_counts.assign(sex=sex, cause=cause, population=ohio_counts["population"] * share)
        for sex, share in share_by_sex.items()
        for cause in "AB"
    )
    for table in populations, populations[populations["sex"] != "Both sexes"]:
        np.testing.assert_allclose(fill_ohio_export(table), ohio_counts["population"])


@pytest.mark.parametrize(
    ("populations", "code", "value"),
    [
        (cross_levels(DELAWARE_POPULATIONS, source=["ACS", "Census"]), "duplicate_population_rows", "source"),
        (cross_levels(DELAWARE_POPULATIONS, age=["0-17", "18+", "65+"]), "overlapping_groups", "65+"),
        (pd.concat([DELAWARE_POPULATIONS] * 2), "duplicate_population_rows", "10001"),
    ],
)
def test_rows_that_cannot_be_summed_are_refused(populations, code, value):
    with raises_code(code, value):
        build_plan(DELAWARE_DEATHS, population_file=populations)


def test_hispanics_of_any_race_are_summed_only_with_non_hispanic_races():
    counts = build_rhode_island_table().drop(columns="population")
    overlapping = build_rhode_island_table(share=1 / 3, race=["White", "Black", "Hispanic (any race)"]).drop(
        columns="deaths"
    )
    with raises_code("overlapping_groups", "Hispanic (any race)"):
        prepare_file(counts, population_file=overlapping)
    disjoint = overlapping.replace({"White": "White, non-Hispanic", "Black": "Black, non-Hispanic"})
    problem = prepare_file(counts, population_file=disjoint)
    np.testing.assert_allclose(problem.exposure, RHODE_ISLAND_POPULATIONS.population, atol=2)


def test_strata_are_matched_across_spellings(fill_ohio_export):
    counts = simulate_county_counts("OH", ages=True).query("age in ['75-84 years', '85+ years']")
    counts = counts.sort_values(["fips", "age", "sex"])
    populations = counts.assign(age=counts["age"].str.replace(" years", ""), sex=counts["sex"].str[0])
    populations = populations.rename(
        columns={"fips": "GEOID", "age": "Age Group", "sex": "Gender", "population": "Pop"}
    )
    assert fill_ohio_export(populations, counts).tolist() == counts["population"].tolist()
    with raises_code("population_groups_mismatch", "sex"):
        fill_ohio_export(populations.drop(columns="Gender"), counts)


def test_finer_groups_are_summed_to_the_strata_and_the_query_filters(simulated_census):
    populations = cp.us_population(2019, ["age", "sex"], "DE")
    file = write_query_export(
        "Year/Month: 2019", "Gender: Male", table=cross_levels(age=["25-34 years", "65+"])
    )
    expected = [
        compute_group_population("10001", 2019, age_codes, ["MALE"]) for age_codes in ([6, 7], range(14, 19))
    ]
    assert resolve_export_exposure(file, populations)[:2].tolist() == expected
    with raises_code("population_groups_mismatch", "18-24"):
        build_plan(cross_levels(age=["18-24", "25-34"]), population_file=populations)
