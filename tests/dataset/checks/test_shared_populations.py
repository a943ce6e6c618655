import numpy as np
import pytest

from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import build_counts, build_shared_counts, prepare_counties
from tests.support.problems import prepare_regression


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("cause", ["asthma", "stroke"]),
        ("kind", [1, 2, 3]),
        ("manner", ["a", "b"]),
        ("age", ["< 1 day", "1-6 days", "7-27 days", "28-364 days"]),
        ("Age at death", ["Neonatal", "Postneonatal"]),
        ("day_of_week", ["Mon", "Tue"]),
    ],
)
def test_column_with_shared_population_is_the_outcome_if_modelled_and_raises_otherwise(name, levels):
    table = build_shared_counts(**{name: levels})
    for options in ({}, {"strata": []}):
        with raises_code("shared_population", f"differ in {name}."):
            prepare_counties(table, **options)
        problem = prepare_counties(table, f"deaths ~ C(`{name}`)", **options)
        assert (problem.outcome_column, problem.strata) == (name, [name])


def test_outcome_is_detected_with_strata_and_time_and_in_a_latent_term():
    table = build_shared_counts(year=[2019, 2020], sex=["F", "M"], kind=["a", "b"])
    table["population"] += 1000 * (table.sex == "F") + table.year
    with raises_code("shared_population", "differ in kind"):
        prepare_counties(table, "deaths ~ sex", time="year")
    problem = prepare_counties(table, "deaths ~ sex + corr(kind):icar(fips)", time="year")
    assert (problem.outcome_column, problem.strata) == ("kind", ["sex", "kind"])


def test_causes_with_distinct_expected_counts_are_detected_by_column_name():
    options = {"population": None, "expected": "population"}
    assert (
        prepare_counties(build_counts(cause=["a", "b"]), "deaths ~ cause", **options).outcome_column
        == "cause"
    )
    with raises_code("shared_population", "differ in cause"):
        prepare_counties(build_counts(cause=["a", "b"]), **options)


def test_causes_are_detected_in_a_regression():
    table = build_shared_counts(cause=["asthma", "stroke"])
    assert prepare_regression(table, "deaths ~ cause", population="population").outcome_column == "cause"
    with raises_code("shared_population", "differ in cause"):
        prepare_regression(table, "deaths ~ 1", population="population")


def test_two_outcome_columns_raise_unless_they_are_nested():
    with raises_code("crossed_outcomes", "'cause' and 'intent'"):
        prepare_counties(build_shared_counts(cause=list("abc"), intent=["x", "y"]), "deaths ~ cause + intent")
    nested = build_shared_counts(cause=list("abcd")).assign(icd_chapter=["x", "x", "y", "y"] * 6)
    assert prepare_counties(nested, "deaths ~ icd_chapter + iid(cause)").outcome_column == "cause"


@pytest.mark.parametrize(
    "table",
    [
        build_shared_counts(year=[2019, 2020]),
        build_shared_counts(period=["before", "after"]),
        build_shared_counts(span=["2010-2014", "2015-2019"]),
        build_counts(tract=["a", "b", "c"]),
        build_counts(education=["school", "college"]),
        build_counts(person=range(20)).assign(population=1, deaths=np.arange(120) % 7 == 0),
    ],
)
def test_rows_of_different_times_or_disjoint_populations_are_pooled(table):
    problem = prepare_counties(table)
    assert problem.outcome_column is None and problem.is_fitted.all()


def test_demographic_groups_with_equal_populations_warn_and_give_no_outcome():
    with warns_code("equal_group_populations", "every sex group"):
        assert (
            prepare_counties(
                build_shared_counts(sex=["F", "M"], band=["a", "b"]), "deaths ~ sex + band"
            ).outcome_column
            is None
        )


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("age_of_mother", ["15-19", "20-34"]),
        ("hispanic_origin", ["Yes", "No"]),
        ("AgeGroup", [1, 2]),
        ("grp", ["0-17", "18-64", "65+"]),
        ("who", ["Women", "Men"]),
        ("group", ["NH White", "NH Black", "Other"]),
    ],
)
def test_unmodelled_demographic_column_is_detected_by_name_or_labels(name, levels):
    table = build_counts(**{name: levels})
    with raises_code("unadjusted_strata", f"differ in {name},"):
        prepare_counties(table)
    assert prepare_counties(table, f"deaths ~ iid({name})").strata == [name]


def test_numeric_summary_of_a_demographic_variable_is_not_a_stratum():
    table = build_counts(year=[2019, 2020])
    assert prepare_counties(table.assign(median_age=30 + table.index, hispanic=table.index / 50)).strata == []
