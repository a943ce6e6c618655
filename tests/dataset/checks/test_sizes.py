import numpy as np
import pytest

from tests.support.assertions import raises_code
from tests.support.county_tables import (
    POPULATIONS,
    build_counts,
    build_map,
    build_shared_counts,
    prepare_counties,
)
from tests.support.problems import prepare_regression


@pytest.mark.parametrize(
    ("table", "options", "code"),
    [
        (build_shared_counts().assign(population=POPULATIONS // 1000), {}, "count_exceeds_population"),
        (build_shared_counts(5e-4).assign(population=POPULATIONS / 1000), {}, "count_exceeds_population"),
        (
            build_shared_counts(),
            {"formula": "population ~ 1", "population": "deaths"},
            "count_exceeds_population",
        ),
        (build_shared_counts().assign(population=[12, *POPULATIONS[1:]]), {}, "count_exceeds_population"),
        (
            build_shared_counts(1e-5).assign(pop_thousands=POPULATIONS / 1000),
            {"population": "pop_thousands"},
            "scaled_population",
        ),
    ],
)
def test_populations_in_thousands_and_swapped_columns_raise(table, options, code):
    with raises_code(code, "in thousands"):
        prepare_counties(table, **options)


@pytest.mark.parametrize(
    ("table", "formula", "options"),
    [
        (build_shared_counts(3).rename(columns={"deaths": "visits"}), "visits ~ 1", {}),
        (build_shared_counts(0.7).rename(columns={"deaths": "vaccinated"}), "vaccinated ~ 1", {}),
        (build_shared_counts(0.2), "deaths ~ 1", {}),
        (build_shared_counts(2), "deaths ~ 1", {"population": None, "expected": "population"}),
        (build_shared_counts().assign(km=POPULATIONS / 7e3), "deaths ~ 1", {"population": "km"}),
    ],
)
def test_high_but_possible_rates_are_accepted(table, formula, options):
    assert prepare_counties(table, formula, **options).is_fitted.all()


def test_sentinel_population_raises():
    with raises_code("coded_population", "9999999 for 01001"):
        prepare_counties(build_shared_counts().assign(population=[9_999_999, *POPULATIONS[1:]]))


def test_populations_that_are_a_thousandth_of_the_census_raise():
    in_thousands = build_counts().assign(deaths=[2, 9, 1, 0, 0, 12], population=[55, 205, 26, 3.3, 5.6, 295])
    with raises_code("scaled_population", "'population'", "a thousandth"):
        prepare_counties(in_thousands)
    assert prepare_counties(in_thousands.assign(population=in_thousands.population * 9)).is_fitted.all()


def test_upper_bounds_are_clipped_to_the_number_of_trials():
    table = build_counts().assign(deaths=["1-9", "1-9", "5+", "1-9", 0, 4], population=[6, 30, 12, 1, 5, 4])
    problem = prepare_counties(table, trials=True)
    assert list(problem.high) == [6, 9, 12, 1, 0, 4] and problem.is_binomial
    assert np.isnan(problem.exact_counts[:4]).all()
    with_added_row = prepare_counties(table[1:], gdf=build_map(population=3), absent=(0, 9), trials=True)
    assert with_added_row.high[-1] == 3


@pytest.mark.parametrize(
    ("columns", "options", "code", "quoted"),
    [
        ({"population": 12}, {}, "count_exceeds_trials", "'population' in 3 rows"),
        ({"population": 99.5}, {}, "fractional_trials", "'population'"),
        ({}, {"population": None, "expected": "population"}, "exposure_required", "trials"),
    ],
)
def test_invalid_trials_raise(columns, options, code, quoted):
    options = {"population": "population"} | options
    with raises_code(code, quoted):
        prepare_regression(build_counts().assign(**columns), "deaths ~ 1", trials=True, **options)
