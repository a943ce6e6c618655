from datetime import date

import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.periods.axis import Times, build_time_axis
from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import build_counts, prepare_counties


@pytest.mark.parametrize(
    ("times", "gaps"),
    [
        ([2010, 2011, 2015], [1, 4]),
        ([9.0, 10.0, 12.5], [1, 2.5]),
        (["9", "10", "12"], [1, 2]),
        (["2021", "2022", "2023 (provisional)"], [1, 1]),
        (["2000-2004", "2005–2009", "2010-2019"], [5, 7.5]),
        (["1999-00", "2000-01", "2002-03"], [1, 2]),
        (["2010-11", "2010-12", "2011-02"], [1 / 12, 2 / 12]),
        ([202011, 202012, 202102], [1 / 12, 2 / 12]),
        (["Nov 2020", "Dec 2020", "Feb 2021"], [1 / 12, 2 / 12]),
        (["Nov., 2020", "Dec., 2020", "Feb., 2021"], [1 / 12, 2 / 12]),
        (["2020Q4", "2021Q1", "2021Q3"], [0.25, 0.5]),
        (["2020-W52", "2020-W53", "2021-W01"], [7 / 365.25] * 2),
        (["12/30/2020", "12/31/2020", "1/2/2021"], [1 / 365.25, 2 / 365.25]),
        ([date(2020, 1, 31), date(2020, 2, 29), date(2020, 4, 30)], [1 / 12, 2 / 12]),
        (pd.to_datetime(["2020-03-01", "2020-03-08", "2020-03-22"], utc=True), [7 / 365.25, 14 / 365.25]),
        (pd.period_range("2020-01", periods=3, freq="M"), [1 / 12] * 2),
        ([202051, 202052, 202053, 202101], [7 / 365.25] * 3),
        (["2014-W52", "2014-W53", "2015-W01"], [7 / 365.25] * 2),  # MMWR's calendar, not ISO's
        (["2021 week 52", "2022 week 1", "2022 week 3"], [7 / 365.25, 14 / 365.25]),
        (["October", "November", "December", "January"], [1, 1, 1]),
        ([20203, 20204, 20211], [0.25] * 2),
        (["2005-09", "2010-14", "2015-20", "2021-22"], [5, 5.5, 4]),
        (["Nov-20", "Dec-20", "Jan-21"], [1 / 12] * 2),
        (["2020", "January 2021 to December 2021", "2022"], [1, 1]),
        (["Jul 2019 to Jun 2020", "Jul 2020 to Jun 2021", "Jul 2022 to Jun 2023"], [1, 2]),
        (pd.IntervalIndex.from_breaks([2000, 2005, 2010, 2020]), [5, 7.5]),
        (pd.Categorical(["pre", "during", "post"], ["pre", "during", "post"], ordered=True), [1, 1]),
    ],
)
def test_times_are_sorted_with_their_spacing(times, gaps):
    problem = prepare_counties(build_counts(time_label=times)[::-1], time="time_label", exposure_unit="other")
    assert list(problem.times.labels) == list(times) and list(problem.time) == [*range(len(times))][::-1] * 6
    np.testing.assert_allclose(np.diff(problem.times.positions), gaps)


@pytest.mark.parametrize(
    ("times", "code", "quoted_value"),
    [
        ([2020], "single_time", "2020"),
        ([2020, np.nan], "missing_time", "01001"),
        (["2019", "2020", "TTM"], "invalid_time_label", "holds TTM,"),
        (["early", "late"], "invalid_time_label", "ordered Categorical"),
        (["01/02/2020", "01/03/2020"], "ambiguous_date_order", "01/02/2020"),
        (["2010-2014", "2011-2013"], "nested_periods", "2010-2014 and 2011-2013"),
        (["2010", "2011", "2012", "2010-2012"], "nested_periods", "2010-2012"),
        (["2010", "2011", "2010-2011"], "nested_periods", "2010-2011"),
        (["2020", "2020Q1", "2020Q2"], "nested_periods", "2020Q1"),
        (["0000-W01", "0000-W02"], "invalid_time_label", "0000-W01"),
    ],
)
def test_invalid_time_column_raises_data_error(times, code, quoted_value):
    with raises_code(code, quoted_value):
        prepare_counties(build_counts(time_label=times), time="time_label")


@pytest.mark.parametrize(
    ("column", "times"),
    [("year", [2019, 2020, 9999]), ("year", [19, 20, 2021]), ("day", [2020365, 2020366, 2021001])],
)
def test_numbers_on_different_scales_raise_data_error(column, times):
    with raises_code("inconsistent_time_scale", f"{times[1]} to {times[2]}"):
        prepare_counties(build_counts(**{column: times}), time=column)


def test_nested_periods_raise_data_error_when_times_are_pooled():
    with raises_code("nested_periods", "2019-2020"):
        prepare_counties(build_counts(year=["2019", "2020", "2019-2020"]))


def test_overlapping_periods_warn():
    with warns_code("overlapping_periods", "time_label"):
        prepare_counties(build_counts(time_label=["2010-2014", "2011-2015"]), time="time_label")


@pytest.mark.parametrize(
    "years", [[98, 99, 0, 1], ["98", "99", "00", "01"], [1998.0, 1999.0, 2000.0, 2001.0]]
)
def test_years_are_normalized_to_four_digit_integers(years):
    problem = prepare_counties(build_counts(year=years), time="year")
    assert [repr(year) for year in problem.table["year"][:4]] == ["1998", "1999", "2000", "2001"]
    assert list(problem.time[:4]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("unit", "labels", "gap"),
    [
        ("quarter", [3, 4, 1], 0.25),
        ("month", ["Nov", "Dec", "Jan"], 1 / 12),
        ("week", [51, 52, 1], 7 / 365.25),
    ],
)
def test_subannual_column_is_joined_to_year_column(unit, labels, gap):
    table = build_counts(**{unit: labels}).assign(year=[2021, 2021, 2022] * 6)
    problem = prepare_counties(table, time=unit)
    assert list(problem.time[:3]) == [0, 1, 2]
    np.testing.assert_allclose(np.diff(problem.times.positions), gap)


@pytest.mark.parametrize(
    ("column", "times", "next_labels", "step"),
    [
        ("year", [2010, 2012, 2014], [2016, 2018], 2),
        ("t", [0.5, 1.0, 1.5], [2.0, 2.5], 0.5),
        ("period", ["2000-2004", "2005-2009"], ["2010-2014", "2015-2019"], 5),
        ("time_label", [202010, 202011], [202012, 202101], 1 / 12),
        ("time_label", ["Oct 2020", "Nov 2020"], ["2020-12", "2021-01"], 1 / 12),
        ("time_label", ["2020Q2", "2020Q3"], ["2020Q4", "2021Q1"], 0.25),
        ("week", [202150, 202151], [202152, 202201], 7 / 365.25),
        ("time_label", ["2020-W51", "2020-W52"], ["2020-W53", "2021-W01"], 7 / 365.25),
        (
            "time_label",
            pd.period_range("2020-10", periods=2, freq="M"),
            pd.period_range("2020-12", periods=2, freq="M"),
            1 / 12,
        ),
        (
            "time_label",
            pd.to_datetime(["2020-11-30", "2020-12-31"]),
            pd.to_datetime(["2021-01-31", "2021-02-28"]),
            1 / 12,
        ),
        ("time_label", ["12/21/19", "12/28/19"], ["2020-01-04", "2020-01-11"], 7 / 365.25),
        ("time_label", ["2020-03-02", "2020-03-09"], ["2020-03-16", "2020-03-23"], 7 / 365.25),
    ],
)
def test_next_labels_continue_the_axis(column, times, next_labels, step):
    axis = build_time_axis(times, column)
    assert list(axis.generate_next_labels(2)) == list(next_labels)
    np.testing.assert_allclose(
        axis.locate_labels(next_labels) - axis.positions[-1], [step, 2 * step], rtol=1e-9
    )


def test_new_labels_are_located_only_in_a_compatible_format():
    assert build_time_axis(["early", "late"], "time_label") is None
    assert list(build_time_axis([98, 99], "year").locate_labels([0, 99])) == [100, 99]
    with raises_code("incompatible_times", "soon"):
        build_time_axis([2019, 2020], "year").locate_labels(["soon"])


def test_mutated_labels_give_finite_positions_or_no_axis():
    rng, axis_count = np.random.default_rng(0), 0
    formats = ["%Y", "%Y-%m", "%b %Y", "%Y%m", "%Y-%m-%d", "%G-W%V", "%d %B %Y", "%m/%Y"]
    for _ in range(300):
        labels = list(pd.date_range("2015-01-13", periods=4, freq="400D").strftime(str(rng.choice(formats))))
        if is_mutated := rng.random() < 0.4:
            offset = rng.integers(len(labels[0]))
            labels[0] = (
                labels[0][:offset] + rng.choice([*"0 9-/wq.é٣", "99999", "inf"]) + labels[0][offset + 1 :]
            )
        axis = build_time_axis(labels, rng.choice(["period", "date", "time"]))
        axis_count += axis is not None
        assert is_mutated or (np.diff(axis.positions) > 0.9).all(), labels
        assert axis is None or np.isfinite(axis.positions).all(), labels
    assert axis_count > 180


def test_axis_keeps_stored_positions():
    labels = ["2020-03-07", "2020-03-14"]
    positions = build_time_axis(labels, "date").positions - 6 / 365.25
    axis = Times("date", pd.Index(labels), positions).axis
    np.testing.assert_array_equal(axis.positions, positions)
    assert list(axis.generate_next_labels(1)) == ["2020-03-21"]
    assert axis.locate_labels(["2020-03-21"]) - positions[-1] == pytest.approx([7 / 365.25])
