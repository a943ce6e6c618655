"""The period of each row, from its columns, its title and `period=`, and the person-years that result."""

import io

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.dataset.person_years import convert_new_exposure
from tests.exposure.tables import (
    ANNUAL_RATE,
    DELAWARE_DEATHS,
    DELAWARE_POPULATIONS,
    MONTHS,
    RHODE_ISLAND_POPULATIONS,
    build_rhode_island_table,
    compute_crude_rate,
    cross_levels,
    parametrize_interfaces,
    prepare_rhode_island,
    resolve_file_exposure,
    sum_bundled_totals,
)
from tests.support.assertions import raises_code
from tests.support.plans import build_plan, prepare_file
from tests.support.problems import prepare_regression

US_TIMESTAMPS = pd.date_range("2018", periods=14, freq="MS").strftime("%m/%d/%Y 12:00:00 AM")
COUNTY_DATES = ["2019-01-03", "2019-03-09", "2019-03-10", "2019-07-22", "2019-11-30"]


def build_titled_file(title, table):
    return io.StringIO(f'"{title}"\n\n' + table.drop(columns="population").to_csv(index=False))


@parametrize_interfaces
@pytest.mark.parametrize(
    "table",
    [
        build_rhode_island_table(share=1 / 12, when=MONTHS),
        build_rhode_island_table(share=1 / 4, when=["2019Q1", "2019Q2"]),
        build_rhode_island_table(years=1 / 12, when=MONTHS).eval("population = population + 0.4"),
        build_rhode_island_table(years=1 / 12, when=MONTHS).assign(source="Annual population estimates"),
        build_rhode_island_table(years=1 / 2, when=["2019 H1", "2019 H2", "2020 H1"]),
        build_rhode_island_table(when=["FY19", "FY20"]),
        build_rhode_island_table(years=1 / 12, when=["2019-01-01T00:00:00.000", "2019-02-01T00:00:00.000"]),
        build_rhode_island_table(years=1 / 12, when=US_TIMESTAMPS),
        build_rhode_island_table(years=7 / 365, when=[f"1/{day}/19" for day in (5, 12, 19, 26)]),
    ],
)
def test_rates_are_annual_from_head_counts_and_from_person_years(prepare, table):
    assert compute_crude_rate(prepare(table, time="when")) == pytest.approx(ANNUAL_RATE, rel=0.04)


@parametrize_interfaces
@pytest.mark.parametrize(
    ("years", "time_columns"),
    [
        (1 / 12, {"year": [2019], "period": ["Jan", "Feb", "Mar"]}),
        (1 / 12, {"year": [2019], "period": MONTHS}),
        (1 / 12, {"when": ["2019M01", "2019M02"]}),
        (1 / 12, {"month": [43466, 43497, 43525]}),
        (1 / 12, {"month": ["19-Jan", "19-Feb"]}),
        (1 / 4, {"year": [2019], "quarter": ["Jan-Mar", "Apr-Jun"]}),
        (1 / 4, {"year": [2019], "quarter": ["I", "II"]}),
        (1, {"year": [2019], "population_estimated": ["July 2019"]}),
    ],
)
def test_periods_are_detected_without_the_time_argument(prepare, years, time_columns):
    problem = prepare(build_rhode_island_table(years=years, **time_columns))
    assert compute_crude_rate(problem) == pytest.approx(ANNUAL_RATE, rel=0.04)


@pytest.mark.parametrize(
    "columns",
    [
        {"date": COUNTY_DATES},
        {"report_date": pd.date_range("2019-03-01", periods=5)},
        {"year": 2019, "date": pd.date_range("2019-03-01", periods=5, freq="MS")},
        {"date": ["01/02/2020", "01/03/2020", "02/03/2020", "01/02/2020", "01/02/2020"]},
    ],
)
def test_one_date_per_area_states_no_period(columns):
    table = build_rhode_island_table().assign(**columns)
    regression = prepare_regression(table, "deaths ~ 1", population="population")
    for problem in prepare_file(table), prepare_rhode_island(table), regression:
        assert problem.exposure.tolist() == table["population"].tolist()


@pytest.mark.parametrize(
    ("name", "day_offsets", "period_days"),
    [
        ("dob", [0, 1, 2, 3, 4], 365),
        ("enrolled_on", [0, 1, 40, 170, 300], 365),
        ("observed_on", [0, 1, 2, 3, 9], 1),
        ("observed_on", [0, 7, 14, 21, 28], 7),
    ],
)
def test_dates_in_a_regression_are_periods_only_if_they_form_a_series(name, day_offsets, period_days):
    dates = pd.Timestamp("2019-01-05") + pd.to_timedelta(day_offsets, "D")
    table = build_rhode_island_table().drop(columns="fips").assign(**{name: dates})
    problem = prepare_regression(table, "deaths ~ 1", population="population")
    np.testing.assert_allclose(problem.exposure, table["population"] * period_days / 365)


def test_update_dates_in_a_regression_state_no_period():
    table = build_rhode_island_table().drop(columns="fips").assign(last_updated=pd.to_datetime(COUNTY_DATES))
    problem = prepare_regression(table, "deaths ~ 1", population="population")
    assert problem.exposure.tolist() == table["population"].tolist()


@pytest.mark.parametrize(
    ("columns", "days"),
    [({"quarter": [1, 2]}, [90, 91]), ({"month": ["Feb", "Mar"]}, [28, 31]), ({"week": [9, 10]}, [7, 7])],
)
def test_period_lengths_apply_to_every_source_of_populations(columns, days):
    table, lengths = cross_levels(year=[2019], **columns), np.array(days) / 365
    expected = np.outer(DELAWARE_POPULATIONS["population"], lengths).ravel()
    np.testing.assert_allclose(resolve_file_exposure(table, population_file=DELAWARE_POPULATIONS), expected)
    np.testing.assert_allclose(resolve_file_exposure(table.merge(DELAWARE_POPULATIONS)), expected)
    np.testing.assert_allclose(
        resolve_file_exposure(table), np.outer(sum_bundled_totals(2019), lengths).ravel()
    )
    assert set(resolve_file_exposure(table.assign(tested=400), population="tested")) == {400}


@pytest.mark.parametrize(
    ("title", "days"),
    [
        ("Q1 2019", 90),
        ("2019 Q4", 92),
        ("second half of 2019", 184),
        ("the first six months of 2019", 181),
        ("2019 through June", 181),
        ("week ending March 9, 2019", 7),
        ("year ending June 30, 2019", 365),
        ("three months ended June 2019", 91),
    ],
)
def test_title_states_the_period(title, days):
    problem = prepare_file(build_titled_file(f"Deaths by county, {title}", build_rhode_island_table()))
    np.testing.assert_allclose(problem.exposure, RHODE_ISLAND_POPULATIONS.population * days / 365, rtol=0.01)


@pytest.mark.parametrize("title", ["through June 2019", "April 14, 2019"])
def test_title_with_only_an_end_date_states_no_period(title):
    with raises_code("unknown_period", "period="):
        build_plan(build_titled_file(f"Deaths by county, {title}", build_rhode_island_table()))


def test_table_without_times_needs_period_or_a_year_in_the_count_name():
    with raises_code("unknown_period", "period="):
        build_plan(DELAWARE_DEATHS)
    exposure = resolve_file_exposure(DELAWARE_DEATHS, period="2018-2019")
    np.testing.assert_allclose(exposure, sum_bundled_totals([2018, 2019]))
    exposure = resolve_file_exposure(DELAWARE_DEATHS.rename(columns={"deaths": "Deaths 2017"}))
    np.testing.assert_allclose(exposure, sum_bundled_totals(2017))


@pytest.mark.parametrize(("count_name", "years"), [("deaths_2015_2019", 5), ("Deaths Q1 2019", 90 / 365)])
def test_period_in_the_count_name_applies_to_new_rows(count_name, years):
    table = build_rhode_island_table(years=years).rename(columns={"deaths": count_name})
    problem = prepare_rhode_island(table, f"`{count_name}` ~ 1")
    np.testing.assert_allclose(problem.exposure, years * table["population"])
    np.testing.assert_allclose(
        convert_new_exposure(problem, table, table["population"].to_numpy()), problem.exposure
    )


def test_partial_year_needs_period():
    table = cross_levels(DELAWARE_DEATHS.merge(DELAWARE_POPULATIONS), year=["2020", "2021 (partial)"])
    with raises_code("ambiguous_period", "2021 (partial)", "period="):
        build_plan(table)
    exposure = resolve_file_exposure(table, period="Jan 2020 to Mar 2021")
    np.testing.assert_allclose(exposure[:2], [180_000, 180_000 * 90 / 365])


def test_period_overrides_a_constant_year_and_a_constant_date():
    table = DELAWARE_DEATHS.assign(year=2019, date="2019-08-15", mean_age=[38, 40, 47])
    np.testing.assert_allclose(resolve_file_exposure(table), sum_bundled_totals(2019))
    expected = (184 * sum_bundled_totals(2018) + 181 * sum_bundled_totals(2019)) / 365
    np.testing.assert_allclose(resolve_file_exposure(table, period="Jul 2018 to Jun 2019"), expected)


def test_trailing_and_cumulative_counts_do_not_get_the_length_of_their_month():
    table = cross_levels(DELAWARE_DEATHS.merge(DELAWARE_POPULATIONS), month=["2019-06", "2019-07"])
    np.testing.assert_allclose(
        resolve_file_exposure(table.assign(period="12 month-ending")), table["population"]
    )
    cumulative = table.rename(columns={"deaths": "cumulative_deaths"})
    with raises_code("cumulative_counts", "cumulative_deaths", "where="):
        build_plan(cumulative)
    exposure = resolve_file_exposure(cumulative, where={"month": "2019-06"}, period="Jan to Jun 2019")
    np.testing.assert_allclose(exposure, DELAWARE_POPULATIONS["population"] * 181 / 365)


def test_cumulative_title_is_refused_if_the_populations_are_on_the_map():
    file = build_titled_file("Cumulative deaths by county", build_rhode_island_table(month=MONTHS))
    with raises_code("cumulative_counts", "deaths"):
        build_plan(file, map=cp.us_counties("RI").merge(RHODE_ISLAND_POPULATIONS), population="population")


def test_trailing_twelve_months_take_their_period_from_a_date_range():
    table = cross_levels(Period=["2018", "TTM"])
    with raises_code("ambiguous_period", 'without={"Period": ["TTM"]}'):
        build_plan(table)
    table["Range"] = np.where(table["Period"] == "TTM", "January, 2019 to December, 2019", None)
    expected = cp.us_population([2018, 2019], states="DE")["population"]
    np.testing.assert_allclose(resolve_file_exposure(table), expected)
