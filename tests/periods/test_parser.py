import random
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cenpois_spatial as cp
from cenpois_spatial.periods.axis import build_time_axis
from cenpois_spatial.periods.parser import parse_periods, parse_times
from cenpois_spatial.periods.titles import find_title_periods
from tests.support.assertions import raises_code


@pytest.mark.parametrize(
    ("label", "years"),
    [
        (2019, 1),
        ("2023 (provisional)", 1),
        ("2023 (Jan-Jun)", 181 / 365),
        ("2018-2022", 5),
        ("2018–22", 5),
        ("2010-11", 2),
        ("2016; 2018; 2018", 2),
        ("2020Q1", 91 / 366),
        ("Q4 2021", 92 / 365),
        ("Feb., 2020", 29 / 366),
        ("2021-02", 28 / 365),
        ("2021-W05", 7 / 365),
        ("Mar to Aug 2022", 184 / 365),
        ("Jul 2020 to Jun 2021", 184 / 366 + 181 / 365),
        ("January, 2024 to December, 2024", 1),
        ("2020-01-01 to 2021-01-10", 1 + 10 / 365),
        (pd.Period("2019-04"), 30 / 365),
    ],
)
def test_period_length_of_single_label(label, years):
    assert cp.period_length(label) == pytest.approx(years)


@pytest.mark.parametrize(
    ("column_name", "labels", "day_counts"),
    [
        ("time", [202101, 202102], [31, 28]),
        ("week", [202101, 202102], [7, 7]),
        ("quarter", [20211, 20212], [90, 91]),
        ("time", ["2010-11", "2010-12", "2011-01"], [30, 31, 31]),
        ("season", ["2009-10", "2010-11"], [365, 365]),
        ("period", ["2009-2010", "2013-2014"], [730, 730]),
        ("date", ["2021-01-01", "2021-02-01"], [31, 28]),
        ("date", ["2021-03-31", "2021-06-30"], [90, 91]),
        ("date", ["31/01/2021", "28/02/2021"], [31, 28]),
        ("date", pd.to_datetime(["2021-01-09", "2021-01-16", "2021-01-30"]), [7, 7, 7]),
        ("date", ["2021-01-09", "2021-01-10"], [1, 1]),
        ("wk", [202101, 202102], [7, 7]),
        ("time", [202052, 202101], [7, 7]),
        ("period", ["2000-14", "2015-29"], [5479, 5479]),
        ("date", [44197, 44228], [31, 28]),
        ("month", ["01/01/2021", "02/01/2021"], [31, 28]),
        ("mmwr_year", [2020, 2021], [371, 364]),
    ],
)
def test_column_resolves_ambiguous_labels(column_name, labels, day_counts):
    assert [period.day_count for period in parse_periods(list(labels), column_name)] == day_counts


@pytest.mark.parametrize(
    "labels",
    [
        ["TTM"],
        ["2021-01-09"],
        ["2021-01-09", "2021-01-12"],
        ["2022-2018"],
        [3],
        ["2021-01-09 00:00Z", "2021-01-09 12:00Z", "2021-01-10 00:00Z"],
    ],
)
def test_label_without_known_length_raises_data_error(labels):
    with raises_code("ambiguous_period", labels[0]):
        cp.period_length(labels)


@pytest.mark.parametrize("year", ["2020", "20"])
def test_ambiguous_date_order_raises_for_lengths_and_positions(year):
    labels = [f"01/{number}/{year}" for number in ("02", "03", "04")]
    with raises_code("ambiguous_date_order", *labels):
        cp.period_length(labels)
    with raises_code("ambiguous_date_order", *labels):
        build_time_axis(labels, "date")


@pytest.mark.parametrize(
    "time_zone",
    [
        "America/New_York",
        "Europe/London",
        "Europe/Berlin",
        "Asia/Kolkata",
        "Pacific/Auckland",
        "Pacific/Honolulu",
    ],
)
@pytest.mark.parametrize(
    "convert",
    [
        lambda times: times,
        lambda times: times.tz_convert("UTC"),
        lambda times: times.tz_convert(None),
        lambda times: times.tz_convert("UTC").strftime("%Y/%m/%d %H:%M:%S+00"),
    ],
    ids=["local", "utc", "naive_utc", "utc_text"],
)
def test_local_midnights_are_parsed_as_dates(time_zone, convert):
    dates = pd.date_range("2020-01-01", periods=14, freq="MS")
    timestamps = list(convert(dates.tz_localize(time_zone)))
    axis, expected = build_time_axis(timestamps[:12], "date"), parse_times(list(dates))
    assert parse_periods(timestamps, "date") == expected.periods
    np.testing.assert_array_equal(axis.positions, expected.positions[:12])
    np.testing.assert_allclose(axis.locate_labels(axis.generate_next_labels(2)), expected.positions[12:])


@given(st.dates(date(1950, 1, 1), date(2060, 1, 1)), st.integers(1, 1501), st.data())
def test_date_range_length_is_sum_of_day_lengths(start, day_count, data):
    date_format = data.draw(st.sampled_from(["%Y-%m-%d", "%B %d, %Y", "%d %b %Y", "%m/%d/%Y"]))
    separator = data.draw(st.sampled_from([" to ", " - ", " through ", "–"]))
    days = pd.date_range(start, periods=day_count)
    label = f"{days[0]:{date_format}}{separator}{days[-1]:{date_format}}"
    assert cp.period_length(label) == pytest.approx(sum(1 / (365 + days.is_leap_year)))


DATE_FORMATS = [
    *("%Y-%m-%d", "%Y%m%d", "%Y.%m.%d", "%m/%d/%Y", "%m/%d/%y", "%B %d, %Y", "%d %b %Y", "%d-%b-%y"),
    *("%Y-%m-%dT00:00:00Z", "%Y/%m/%d 05:00:00+00", "%m/%d/%Y 12:00:00 AM"),
]
DAY_FIRST_FORMATS = ["%d/%m/%Y", "%d/%m/%y", "%d.%m.%Y"]
# The pandas frequency, the column name, and formats of a period's first day, in which %q is the quarter.
SPELLINGS = [
    ("D", "date", DATE_FORMATS + DAY_FIRST_FORMATS),
    ("W-SUN", "date", DATE_FORMATS + DAY_FIRST_FORMATS),
    ("W-SUN", "time", ["%G-W%V", "%G%V", "%G-%V", "%G wk %V", "Week %V, %G", "Week of %B %d, %Y"]),
    ("W-SUN", "week", ["%G%V", "%G.%V"]),
    ("M", "date", DATE_FORMATS),
    ("M", "time", ["%Y-%m", "%Y/%m", "%Y%m", "%YM%m", "%m/%Y", "%b %Y", "%b., %Y", "%Y %B", "%b-%y"]),
    ("M", "month", ["%Y.%m", "%y-%b"]),
    ("Q", "date", DATE_FORMATS),
    ("Q", "time", ["%YQ%q", "Q%q %Y", "%Y quarter %q", "%Y%q"]),
    ("Q", "quarter", ["%Y-%q", "%Y.%q"]),
    ("Y", "time", ["%Y", "FY%Y", "FY%y", "%Y (provisional)", "Jan %Y to Dec %Y", "%Y-01-01"]),
]


@pytest.mark.parametrize(
    ("frequency", "column_name", "label_format"),
    [(frequency, name, label_format) for frequency, name, formats in SPELLINGS for label_format in formats],
)
def test_positions_and_lengths_agree_for_consecutive_periods(frequency, column_name, label_format):
    rng = random.Random(label_format)
    for _ in range(5):
        # 25 periods are enough to show the order of day and month, and to tell weeks from months.
        start = date(rng.randint(1990, 2024), rng.randint(1, 12), rng.randint(1, 28))
        periods = pd.period_range(start, periods=25, freq=frequency)
        labels = [day.strftime(label_format.replace("%q", str(day.quarter))) for day in periods.start_time]
        axis = build_time_axis(labels, column_name)
        lengths = cp.period_length(pd.Series(labels, name=column_name)).to_numpy()
        day_counts = (periods.end_time - periods.start_time).days + 1
        np.testing.assert_allclose(365.25 * lengths, day_counts, rtol=0.003, err_msg=str(labels))
        # Months are evenly spaced on the axis, although February is 8% shorter than the mean.
        tolerance = {"M": 0.09, "Q": 0.02}.get(frequency, 0.003)
        np.testing.assert_allclose(np.diff(axis.positions), lengths[:-1], rtol=tolerance, err_msg=str(labels))
        if frequency != "Y":
            np.testing.assert_array_equal(axis.compute_period_lengths()[1], lengths)


def test_mutated_labels_give_valid_periods_or_none():
    rng, trial_count, parsed_count = random.Random(0), 3000, 0
    examples = ["2019", "2018-2022", "2020Q1", "Mar., 2020 (provisional)", "2020-W53", "Jul 2020 to Jun 2021"]
    examples += ["2020-02-29", "12/31/2021", "Week 1 ending January 9, 2021", "202012", "2010-11", "FY2020"]
    examples += ["2020/01/01 05:00:00+00"]
    fragments = [
        "",
        " ",
        "-",
        "0",
        "9",
        "99",
        "²",
        "٣",
        "(",
        ")",
        ".",
        "/",
        " to ",
        "w",
        "q",
        "feb",
        "x" * 200,
    ]

    def generate_label():
        label = rng.choice(examples)
        offset = rng.randint(0, len(label))
        if rng.random() >= 0.6:
            return label
        return label[:offset] + rng.choice(fragments) + label[offset + rng.randint(0, 1) :]

    for _ in range(trial_count):
        labels = [generate_label() for _ in range(rng.choice([1, 1, 2]))]
        periods = parse_periods(labels, rng.choice(["", "year", "month", "week", "quarter", "mmwr year"]))
        assert all(
            date(1899, 1, 1) <= start < stop <= date(2200, 1, 1) for start, stop in filter(None, periods)
        )
        parsed_count += any(periods)
        assert len(find_title_periods(labels)) <= 1
    assert parsed_count > 0.4 * trial_count
