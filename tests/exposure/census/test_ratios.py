"""The Census Bureau's totals as evidence of the unit and the scale of a table's populations."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.exposure.tables import (
    DELAWARE_DEATHS,
    build_rhode_island_table,
    parametrize_interfaces,
    resolve_file_exposure,
    sum_bundled_totals,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import prepare_file
from tests.support.problems import prepare_regression, prepare_spatial


def test_census_ratio_determines_the_unit_beside_several_years():
    table, person_years = (
        DELAWARE_DEATHS.assign(period="2015-2019"),
        sum_bundled_totals(range(2015, 2020)).to_numpy(),
    )
    np.testing.assert_allclose(resolve_file_exposure(table.assign(population=person_years)), person_years)
    head_counts = table.assign(population=person_years // 5)
    np.testing.assert_allclose(resolve_file_exposure(head_counts), person_years, atol=5)
    regression = prepare_regression(head_counts, "deaths ~ 1", population="population")
    np.testing.assert_allclose(regression.exposure, person_years, atol=5)
    with warns_code("assumed_person_years", "population"):
        assert set(resolve_file_exposure(table.assign(population=5000))) == {5000}
    assert set(resolve_file_exposure(table.assign(population=5000), period="2015-2019")) == {25_000}


def test_child_population_is_not_mistaken_for_the_person_years_of_a_quarter():
    table = build_rhode_island_table(share=0.24, years=0.25, quarter=["2019Q1", "2019Q2"])
    problem = prepare_file(
        table.rename(columns={"population": "child_population"}), population="child_population"
    )
    np.testing.assert_allclose(problem.exposure, table.population / 4, rtol=0.02)


@parametrize_interfaces
@pytest.mark.parametrize(("name", "labels"), [("age", ["0-17", "18-64", "65+"]), ("sex", ["F", "M"])])
def test_strata_that_each_have_the_total_population_are_refused(prepare, name, labels):
    for options in ({"formula": f"deaths ~ {name}"}, {"strata": []}):
        with raises_code("total_population_in_strata", name):
            prepare(build_rhode_island_table(**{name: labels}), **options)


@pytest.mark.parametrize("options", [{"by": "sex"}, {"where": {"sex": "F"}}])
def test_total_population_in_strata_is_refused_before_one_stratum_is_selected(options):
    with raises_code("total_population_in_strata", "sex"):
        prepare_file(build_rhode_island_table(sex=["F", "M"]), **options)


def test_populations_in_thousands_are_refused_under_any_id_column_and_for_states():
    counties = build_rhode_island_table(years=0.005).eval("population = population // 1000")
    gdf, counties = (table.rename(columns={"fips": "id"}) for table in (cp.us_counties("RI"), counties))
    with raises_code("scaled_population", "population"):
        prepare_spatial(gdf, "deaths ~ 1", data=counties, area="id", population="population")
    states = {"state": ["OH", "PA", "NY"], "deaths": [120, 131, 190], "population": [11689, 12802, 19454]}
    with raises_code("scaled_population", "population"):
        prepare_file(pd.DataFrame(states))
