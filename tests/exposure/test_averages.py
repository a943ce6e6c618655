"""Counts that are averages per year, and the person-years of their span."""

from pathlib import Path

import numpy as np
import pytest

from tests.exposure.tables import (
    ANNUAL_RATE,
    build_rhode_island_table,
    compute_crude_rate,
    parametrize_interfaces,
    resolve_file_exposure,
    sum_bundled_totals,
)
from tests.support.assertions import raises_code
from tests.support.plans import build_plan
from tests.support.simulated_census import compute_group_population


def write_cancer_profile(
    subgroup="All Races (includes Hispanic), Both Sexes, All Ages", title="Lung, 2015-2019"
):
    """Write a table in the layout of State Cancer Profiles, and return its path."""
    rows = [
        "County,FIPS,Average Annual Count",
        "Kent,10001,3 or fewer",
        "New Castle,10003,41",
        "Sussex,10005,12",
    ]
    file = Path("incidence.csv")
    file.write_text("\n".join([f'"{title}"', "", f'"{subgroup}"', "", *rows]))
    return file


def test_yearly_averages_are_multiplied_by_their_span():
    plan = build_plan(write_cancer_profile())
    assert plan.data["Average Annual Count"].tolist() == ["0-15", 205, 60]
    np.testing.assert_allclose(plan.data["population"], sum_bundled_totals(range(2015, 2020)))


def test_yearly_averages_without_a_span_are_refused():
    with raises_code("unknown_period", "Average Annual Count", "period="):
        build_plan(write_cancer_profile(title="Lung"))


def test_title_selects_sex_and_age_and_refuses_a_race(simulated_census):
    expected = sum(
        compute_group_population("10001", year, range(14, 19), ["FEMALE"]) for year in range(2015, 2020)
    )
    assert (
        resolve_file_exposure(write_cancer_profile("All Races (includes Hispanic), Female, Age 65+"))[0]
        == expected
    )
    with raises_code("no_populations", "'black'"):
        build_plan(write_cancer_profile("Black Non-Hispanic, Both Sexes, All Ages"))


@parametrize_interfaces
@pytest.mark.parametrize("exposure_unit", ["auto", "people"])
def test_yearly_average_over_a_head_count_is_an_annual_rate(prepare, exposure_unit):
    table = build_rhode_island_table(period=["2015-2019"]).rename(columns={"deaths": "average annual deaths"})
    problem = prepare(table, formula="`average annual deaths` ~ 1", exposure_unit=exposure_unit)
    assert compute_crude_rate(problem) == pytest.approx(ANNUAL_RATE)
