"""The decision between people and person-years, on a map that the Census Bureau does not cover."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.dataset.person_years import convert_new_exposure
from tests.support.assertions import raises_code, warns_code
from tests.support.problems import prepare_spatial

TOWNS = pd.DataFrame({"town": list("abcdef"), "population": [48e3, 164e3, 82e3, 637e3, 126e3, 21e3]})
GRAPH = pd.DataFrame({"from": list("abcde"), "to": list("bcdef")})
MONTHS = pd.period_range("2021-01", periods=12, freq="M")


def build_table(**levels):
    """Return a row for each town and each combination of `levels`, with the town's head count."""
    table = TOWNS
    for name, labels in levels.items():
        table = table.merge(pd.DataFrame({name: labels}), how="cross")
    return table.assign(deaths=np.random.default_rng(0).poisson(1e-4 * table.population))


def prepare_towns(table, formula="deaths ~ 1", **options):
    options = {"area": "town", "population": "population", "graph": GRAPH} | options
    return prepare_spatial(TOWNS[["town"]], formula, data=table, **options)


MONTHLY = build_table(when=MONTHS)
MONTH_LENGTHS = np.tile(MONTHS.days_in_month / 365, len(TOWNS))


@pytest.mark.parametrize(
    ("levels", "time", "period"),
    [
        ({"when": MONTHS}, "when", "month"),
        ({"when": MONTHS}, None, "month"),
        ({"when": MONTHS.strftime("%b %Y")}, "when", "month"),
        ({"date": MONTHS.to_timestamp()}, None, "month"),
        ({"year": [2021], "month": range(1, 13)}, "month", "month"),
        ({"month": range(1, 13)}, "month", "month"),
        ({"year": [2021], "Quarter": ["Q1", "Q2", "Q3", "Q4"]}, None, "quarter"),
        ({"when": [f"2021Q{quarter}" for quarter in range(1, 5)]}, "when", "quarter"),
        ({"week": range(202101, 202153)}, "week", "week"),
        ({"when": pd.date_range("2021-01-02", periods=52, freq="7D")}, "when", "week"),
    ],
)
def test_person_years_over_one_year_equal_the_head_count(levels, time, period):
    problem = prepare_towns(build_table(**levels), time=time)
    assert problem.notes["period"] == period
    np.testing.assert_allclose(np.bincount(problem.area, problem.exposure), TOWNS.population, rtol=0.005)
    assert set(problem.table["population"]) == set(TOWNS.population)


@pytest.mark.parametrize(
    ("levels", "time", "new_labels"),
    [
        ({"when": MONTHS}, "when", {"when": pd.period_range("2024-02", periods=1, freq="M")}),
        ({"year": [2021], "month": range(1, 13)}, "month", {"year": [2024], "month": ["2024-02"]}),
    ],
)
def test_fitted_and_new_rows_have_the_length_of_their_own_month(levels, time, new_labels):
    problem = prepare_towns(build_table(**levels), time=time)
    np.testing.assert_allclose(problem.exposure, MONTHLY.population * MONTH_LENGTHS)
    assert convert_new_exposure(problem, pd.DataFrame(new_labels), np.array([366.0])) == pytest.approx(29)


def test_new_rows_of_another_period_length_are_refused():
    problem = prepare_towns(build_table(when=MONTHS.astype(str)), time="when")
    with raises_code("inconsistent_periods", "when"):
        convert_new_exposure(problem, pd.DataFrame({"when": ["2022Q1"]}), np.ones(1))


@pytest.mark.parametrize("name", ["population", "population_latest", "Residents", "children", "pop_est"])
@pytest.mark.parametrize(
    "scale",
    [1, 1.0001234, np.random.default_rng(0).uniform(0.8, 1.2, len(MONTHLY))],
    ids=["whole", "fractional", "unsteady"],
)
def test_head_count_name_decides_whatever_the_values(name, scale):
    head_counts = MONTHLY.population * scale
    table = MONTHLY.drop(columns="population").assign(**{name: head_counts})
    np.testing.assert_allclose(
        prepare_towns(table, population=name, time="when").exposure, head_counts * MONTH_LENGTHS
    )


@pytest.mark.parametrize("name", ["person_years", "time_at_risk", "exposure", "births", "children_tested"])
def test_person_time_and_event_denominators_are_used_unchanged(name):
    problem = prepare_towns(MONTHLY.rename(columns={"population": name}), population=name, time="when")
    assert "period" not in problem.notes and list(problem.exposure) == list(MONTHLY.population)


@pytest.mark.parametrize(
    "table",
    [
        MONTHLY.assign(basis="12 month-ending"),
        build_table(when=[2019, 2020]),
        build_table(when=pd.to_datetime(["2019-07-01", "2020-07-01"])),
    ],
)
def test_head_count_of_a_whole_year_is_its_person_years(table):
    # Twelve months that include a leap day are 0.3% longer than a year.
    np.testing.assert_allclose(prepare_towns(table, time="when").exposure, table.population, rtol=0.003)


@pytest.mark.parametrize("name", ["n", "denominator"])
def test_neutral_name_beside_months_needs_exposure_unit(name):
    table, options = MONTHLY.rename(columns={"population": name}), {"population": name, "time": "when"}
    with raises_code("ambiguous_exposure_unit", name) as caught:
        prepare_towns(table, **options)
    factors = {"people": MONTH_LENGTHS, "person_years": 1, "other": 1}
    assert [option.value for option in caught.value.remedies] == list(factors)
    for unit, factor in factors.items():
        np.testing.assert_allclose(
            prepare_towns(table, exposure_unit=unit, **options).exposure, table[name] * factor
        )


def test_exposure_unit_overrides_the_name():
    assert list(prepare_towns(MONTHLY, time="when", exposure_unit="person_years").exposure) == list(
        MONTHLY.population
    )
    table = MONTHLY.rename(columns={"population": "exposure"})
    problem = prepare_towns(table, population="exposure", time="when", exposure_unit="people")
    np.testing.assert_allclose(problem.exposure, MONTHLY.population * MONTH_LENGTHS)


def test_equal_spans_assume_person_years_and_unequal_spans_are_refused():
    with warns_code("assumed_person_years", "population"):
        problem = prepare_towns(table := build_table(when=["2010-2014", "2015-2019"]), time="when")
    assert list(problem.exposure) == list(table.population)
    table = build_table(when=["2010-2014", "2015-2016"])
    with raises_code("ambiguous_exposure_unit"):
        prepare_towns(table, time="when")
    exposure = prepare_towns(table, time="when", exposure_unit="people").exposure
    np.testing.assert_allclose(exposure, table.population * np.tile([5, 2], len(TOWNS)))


def test_cumulative_counts_are_refused_unless_person_years_are_given():
    table = MONTHLY.assign(basis="year to date")
    with raises_code("cumulative_counts", "deaths"):
        prepare_towns(table, time="when")
    assert list(prepare_towns(table, time="when", exposure_unit="person_years").exposure) == list(
        table.population
    )


def test_invalid_exposure_unit_is_refused():
    with raises_code("invalid_argument", "persons"):
        prepare_towns(MONTHLY, exposure_unit="persons")
    with raises_code("conflicting_arguments"):
        prepare_towns(MONTHLY, population=None, expected="population", exposure_unit="people", time="when")


def test_regression_takes_exposure_unit():
    table = MONTHLY[MONTHLY.town == "d"].rename(columns={"population": "n"})
    fit = cp.fit_regression(table, "deaths ~ 1", population="n", exposure_unit="people", departures=None)
    assert fit.study.unit.endswith("per year")
    assert fit.rates()["mean"].item() == pytest.approx(1e5 * table.deaths.sum() / table.n.iloc[0], rel=0.01)


def test_dates_that_could_be_day_first_are_refused_where_they_give_the_length():
    table = build_table(date=["01/02/2020", "01/03/2020", "01/04/2020"])
    with raises_code("ambiguous_date_order", "date"):
        prepare_towns(table)
    assert list(prepare_towns(table, exposure_unit="person_years").exposure) == list(table.population)
