"""The parser of a column of time labels. Axis positions and period lengths both come from its result."""

import re
from collections.abc import Iterable, Sequence
from copy import replace
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import MAX_TIMES, factorize, parse_number, validate_size
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, format_values
from cenpois_spatial.periods import dates, grammar
from cenpois_spatial.periods.disambiguation import (
    expand_short_years,
    infer_unit_hint,
    resolve_year_number_pairs,
)
from cenpois_spatial.periods.parsed_times import EPOCH, ParsedTimes, TimeScale
from cenpois_spatial.periods.period import (
    DAYS_PER_YEAR,
    Period,
    compute_length_in_years,
    make_month_period,
    merge_periods,
)
from cenpois_spatial.periods.serial import parse_serial_times, parse_two_digit_years
from cenpois_spatial.periods.weeks import WeekCalendar, YearWeek, compute_week_starts, infer_week_calendar
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_time_unit

PERIOD_EXAMPLES = (
    'Write periods like 2019, 2018-2022, 2020Q1, "Mar 2020", 2020-W05 or "Jul 2020 to Jun 2021".'
)
_UNITS_BY_FREQUENCY = frozendict(M="month", Q="quarter", W="week")
_INTEGER_YEARS = range(1000, 3000)
_SEASON_START_MONTH = 7


def period_length(times: object) -> float | pd.Series:
    """Return the length in years of a period, or of each period in a column.

    A head count times this length is person-years. A day is 1/365 of a year, or 1/366 in a leap year.

    Parameters
    ----------
    times : str, int, pandas.Period or list-like
        Years, spans of years, quarters, months, weeks, ranges such as "Jul 2020 to Jun 2021", or dates at
        regular steps. A single string may hold several periods, separated by semicolons. The name of a Series
        resolves ambiguous labels: 202005 is a week under the name "week", and otherwise a month.

    Returns
    -------
    float or pandas.Series
        The length of a single period. For a list-like, a Series named "years" with the index of `times`,
        which is NaN where `times` is missing.

    Raises
    ------
    DataError
        If a label has no known length, or if dates could have either the day or the month first.
    """
    if not (isinstance(times, Iterable) and pd.api.types.is_list_like(times)):
        return compute_length_in_years(parse_period_option(times))
    column = times if isinstance(times, pd.Series) else pd.Series(list(times))
    codes, labels = factorize(column.array)
    parsed = parse_times(labels, column.name or "")
    validate_date_order(parsed, labels, column.name or "times")
    if unparsed := [label for label, period in zip(labels, parsed.periods, strict=True) if period is None]:
        raise DataError(
            f"The length of {format_values(unparsed)} is not clear. {PERIOD_EXAMPLES}",
            code="ambiguous_period",
        )
    lengths = [compute_length_in_years([period]) for period in parsed.periods if period]
    return pd.Series(np.append(lengths, np.nan)[codes], column.index, name="years")


def parse_period_option(value: object) -> list[Period]:
    """Return the union of the periods in `value`, which are separated by semicolons."""
    periods = [parse_periods([part], "years")[0] for part in str(value).split(";")]
    if None in periods:
        raise DataError(
            f"The period {format_values([repr(value)])} is not clear. {PERIOD_EXAMPLES}",
            code="ambiguous_period",
        )
    return merge_periods(filter(None, periods))


def parse_periods(labels: Sequence[object], column_name: object = "") -> list[Period | None]:
    """Return the period of each of a column's distinct `labels`, or None where it is unknown.

    Dates that could have either the day or the month first are parsed with the month first.
    """
    return list(parse_times(labels, column_name).periods)


def validate_date_order(parsed: ParsedTimes, labels: Sequence[object], column_name: object) -> None:
    """Raise `DataError` if `labels` are dates that could have either the day or the month first."""
    if parsed.has_ambiguous_date_order:
        raise DataError(*describe_ambiguous_order(labels, column_name), code="ambiguous_date_order")


def describe_ambiguous_order(labels: Sequence[object], column_name: object) -> list[MessagePart]:
    """Return the message for dates that could have either the day or the month first."""
    return [
        f"The dates in {column_name!r} ({format_values(labels, 3)}) could be day first or month first. "
        "Write them as 2020-01-31",
        ByInterface(", or convert them with pd.to_datetime"),
        ".",
    ]


def parse_times(labels: Sequence[Any], column_name: object = "") -> ParsedTimes:
    """Parse the distinct `labels` of a column into periods and axis positions.

    `column_name` and the other labels resolve what one label leaves ambiguous: 202011 is a month or a week,
    "2010-11" is a month, a season or two years, and a date stands for the step to the next date.
    """
    validate_size(len(labels), MAX_TIMES, "times", "Group them into months or years.")
    if all(type(label) is int and label in _INTEGER_YEARS for label in labels):  # The common case, for speed.
        periods = _parse_named_periods(list(map(str, labels)), column_name)
        return ParsedTimes(periods, np.array(labels, dtype=float), TimeScale.YEARS)
    if all(isinstance(label, pd.Interval) for label in labels):
        midpoints = parse_times([label.mid for label in labels], column_name)
        return replace(midpoints, periods=[None] * len(labels))
    if all(isinstance(label, pd.Period) for label in labels):
        periods = [grammar.match_period(grammar.canonicalize_label(label)) for label in labels]
        starts = pd.DatetimeIndex([label.start_time for label in labels])
        return ParsedTimes.from_dates(starts, periods, _UNITS_BY_FREQUENCY.get(labels[0].freqstr[0]))
    texts, unit = list(map(grammar.normalize_time_label, labels)), infer_time_unit(column_name)
    return (
        parse_serial_times(texts, unit)
        or parse_two_digit_years(texts, unit)
        or _parse_calendar_times(labels, column_name)
    )


def _parse_calendar_times(labels: Sequence[object], column_name: object) -> ParsedTimes:
    """Parse `labels` as dates, numbered weeks or other periods, and failing that as numbers."""
    unit_hint = infer_unit_hint(column_name)
    date_labels, times_of_day = zip(*map(dates.split_time_of_day, labels), strict=True)
    texts = expand_short_years(list(map(grammar.canonicalize_label, date_labels)), unit_hint)
    if spreadsheet_days := dates.parse_spreadsheet_days(texts, column_name):
        periods = dates.infer_step_periods(spreadsheet_days, column_name)
        if infer_time_unit(column_name) in ("month", "week") and all(periods):
            return ParsedTimes.from_periods(list(filter(None, periods)))
        return _parse_positions_only(labels, periods)
    if parsed_dates := _parse_dates(labels, texts, times_of_day, column_name):
        return parsed_dates
    texts = resolve_year_number_pairs(texts, unit_hint)
    if all(map(grammar.match_week, texts)):
        return _parse_weeks(list(filter(None, map(grammar.match_week, texts))), column_name)
    periods = _parse_named_periods(texts, column_name)
    known_periods = list(filter(None, periods))
    # Spans of years lie at their mean year even if a remark shortens one, as in "2023 (Jan-Jun)".
    are_months = len(known_periods) == len(periods) and all(p.unit == "month" for p in known_periods)
    if not are_months and all(map(grammar.parse_year_span, labels)):
        spans = list(map(grammar.parse_year_span, labels))
        if len(set(spans)) == len(spans):
            return ParsedTimes(periods, np.array(spans).mean(axis=1), TimeScale.YEARS)
    if len(known_periods) == len(periods):
        return ParsedTimes.from_periods(known_periods)
    return _parse_positions_only(labels, periods)


def _parse_named_periods(texts: list[str], column_name: object) -> list[Period | None]:
    """Return the period of each unambiguous text, allowing for MMWR years and for seasons."""
    if has_role(column_name, ColumnRole.MMWR_HINT) and all(map(grammar.is_supported_year, texts)):
        get_year_start = WeekCalendar.MMWR.get_year_start
        return [Period(get_year_start(year), get_year_start(year + 1)) for year in map(int, texts)]
    periods = list(map(grammar.match_period, texts))
    # "2010-11" beside "2011-12" is a season, from July to June. Beside "2012-13" it is two years.
    distinct = sorted(set(filter(None, periods)))
    are_two_years = all(period == make_month_period(period.start.year, 1, 24) for period in distinct)
    if are_two_years and any(second.start < first.stop for first, second in pairwise(distinct)):
        return [
            period and make_month_period(period.start.year, _SEASON_START_MONTH, 12) for period in periods
        ]
    return periods


def _parse_weeks(weeks: list[YearWeek], column_name: object) -> ParsedTimes:
    """Return the times of numbered `weeks`, in the calendar that `column_name` or else the weeks show."""
    if has_role(column_name, ColumnRole.MMWR_HINT):
        week_calendar = WeekCalendar.MMWR
    elif has_role(column_name, ColumnRole.ISO_HINT):
        week_calendar = WeekCalendar.ISO
    else:
        week_calendar = infer_week_calendar(weeks)
    periods = [grammar.make_numbered_week_period(week, week_calendar) for week in weeks]
    days_since_epoch = np.array([(start - EPOCH.date()).days for start in compute_week_starts(weeks)])
    return ParsedTimes(periods, EPOCH.year + days_since_epoch / DAYS_PER_YEAR, TimeScale.DAYS, "week")


def _parse_dates(
    labels: Sequence[object], texts: list[str], times_of_day: Sequence[str], column_name: object
) -> ParsedTimes | None:
    """Parse dates or timestamps, split into `texts` and `times_of_day`. Return None if there are none."""
    year_first_texts, is_ambiguous = dates.resolve_date_order(texts, infer_unit_hint(column_name))
    days = list(map(grammar.match_day, year_first_texts))
    are_numeric = all(map(dates.NUMERIC_DATE.fullmatch, texts))
    if not any(days) and not are_numeric:
        return None
    if not all(days):
        periods = dates.infer_step_periods(days, column_name)
        parsed = _parse_positions_only(year_first_texts if are_numeric else labels, periods)
    elif are_numeric or not any(times_of_day):
        # The time of day in "1/5/2020 5:00 AM" does not affect its position.
        is_subdaily = len(set(zip(days, times_of_day, strict=True))) > len(set(days))
        periods = [None] * len(days) if is_subdaily else dates.infer_step_periods(days, column_name)
        parsed = ParsedTimes.from_dates(pd.DatetimeIndex(days), periods)
    else:
        parsed = _parse_timestamps(list(filter(None, days)), times_of_day, column_name)
    return replace(parsed, has_ambiguous_date_order=is_ambiguous)


def _parse_timestamps(days: list[date], times_of_day: Sequence[str], column_name: object) -> ParsedTimes:
    """Return the times of `days` at `times_of_day`. They have periods only if all are local midnights."""
    timestamps = [
        dates.parse_timestamp(f"{day} {time}") for day, time in zip(days, times_of_day, strict=True)
    ]
    valid_timestamps = [timestamp for timestamp in timestamps if timestamp is not None]
    if len(valid_timestamps) < len(days):
        return ParsedTimes.from_numbers([np.nan] * len(days))
    instants = dates.convert_to_utc(valid_timestamps)
    if (local_dates := dates.find_local_dates(valid_timestamps)) is None:
        return ParsedTimes.from_dates(instants, [None] * len(days))
    # Without a time zone the time of day may be real, so it is dropped only from a series of month starts.
    if any(timestamp.tzinfo for timestamp in valid_timestamps) or all(day.day == 1 for day in local_dates):
        instants = pd.DatetimeIndex(local_dates)
    return ParsedTimes.from_dates(instants, dates.infer_step_periods(local_dates, column_name))


def _parse_positions_only(labels: Sequence[object], periods: Sequence[Period | None]) -> ParsedTimes:
    """Return times with `periods`, positioned as numbers or as any other dates that pandas can parse."""
    texts = list(map(grammar.normalize_time_label, labels))
    numbers = list(map(parse_number, texts))
    # A column such as 20200131, 20200231 holds an invalid date, not numbers.
    are_packed_dates = all(re.fullmatch(rf"{grammar.YEAR_PATTERN}(0[1-9]|1[0-2])[0-3]\d", t) for t in texts)
    if None not in numbers and not are_packed_dates:
        return ParsedTimes(periods, np.array(numbers, dtype=float), TimeScale.NUMBERS)
    timestamps = []
    for text in texts:
        has_one_year = re.search(r"\d{4}", text) and not re.search(
            rf"\d{{4}}\D.*{grammar.YEAR_PATTERN}$", text
        )
        if not has_one_year or (timestamp := dates.parse_timestamp(text)) is None:
            return ParsedTimes(periods, np.full(len(labels), np.nan), TimeScale.NUMBERS)
        timestamps.append(timestamp)
    return ParsedTimes.from_dates(dates.convert_to_utc(timestamps), periods)
