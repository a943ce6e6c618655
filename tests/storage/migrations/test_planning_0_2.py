"""The frozen planner, on cases that the stored fits lack. The expected terms are those of release 0.2.0."""

import pytest

import cenpois_spatial as cp
from cenpois_spatial.storage.migrations.planning_0_2 import Planner
from cenpois_spatial.storage.problem_record import serialize_problem
from tests.storage.stored.generate import AGES, simulate_table
from tests.support.problems import prepare_spatial

DEFAULT_OPTIONS = {"spatial": "bym2", "temporal": "rw1", "interaction": "IV", "departures": "auto"}
SPACE_TIME_TERMS = ["bym2(fips)", "rw1(year)", "icar(fips):rw1(year)"]


def list_planned_terms(levels, formula_rhs, other_hyperparameter_count=0, **options):
    """Return the names of the terms for a table by county and `levels`."""
    counties = cp.us_counties("CT")
    table = simulate_table(2e-3, fips=counties["fips"], **levels)
    time = "year" if "year" in levels else None
    problem = prepare_spatial(
        counties, f"deaths ~ {formula_rhs}", data=table, area="fips", population="population", time=time
    )
    planner = Planner(serialize_problem(problem), DEFAULT_OPTIONS | options)
    return [term.name for term in planner.plan_all_terms(False, other_hyperparameter_count)]


def test_each_cause_gets_a_spatial_field_and_area_trends():
    levels = {"year": [2016, 2017, 2018], "cause": ["asthma", "stroke"]}
    assert list_planned_terms(levels, "cause") == [
        *SPACE_TIME_TERMS,
        "iid(fips):iid(cause):iid(year)",
        "bym2(fips):contrast(cause)",
        "contrast(cause):rw1(year)",
        "iid(fips):contrast(cause):rw1(year)",
    ]


def test_field_in_the_formula_replaces_the_shorthand_field():
    assert list_planned_terms({}, "leroux(fips)") == ["leroux(fips)"]


def test_stratum_with_only_a_fixed_slope_gets_a_random_walk():
    terms = list_planned_terms({"age": [20, 40, 60, 80]}, "age")
    assert terms == ["bym2(fips)", "iid(fips):iid(age)", "rw1(age)", "iid(fips):rw1(age)"]


@pytest.mark.parametrize(("other_hyperparameter_count", "expected_count"), [(21, 3), (22, 2), (23, 1)])
def test_departures_stop_at_25_hyperparameters(other_hyperparameter_count, expected_count):
    terms = list_planned_terms({"age": AGES}, "age", other_hyperparameter_count)
    assert terms == ["bym2(fips)", "iid(fips):iid(age)", "iid(fips):rw1(age)"][:expected_count]


def test_no_departures_are_added_if_they_were_disabled():
    assert list_planned_terms({"age": AGES}, "age", departures=None) == ["bym2(fips)"]
