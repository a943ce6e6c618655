"""Columns of dates and timestamps: the order of day and month, time zones, and the step between dates."""

import calendar
import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import pandas as pd

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.periods.disambiguation import infer_unit_hint
from cenpois_spatial.periods.grammar import expand_year
from cenpois_spatial.periods.period import DAY, Period, make_day_period, make_month_period
from cenpois_spatial.schema.roles import ColumnRole, has_role

NUMERIC_DATE = re.compile(r"(\d\d?)[-/ ](\d\d?)[-/ ](\d{4}|\d\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
# The steps between dates that define periods.
_MONTH_STEPS, _DAY_STEPS = (1, 2, 3, 4, 6, 12), (1, 7, 14, 28)
_MONTHS_PER_UNIT = frozendict(month=1, quarter=3, year=12)
# UTC offsets run from -12 to +14 hours, so they wrap: 11:00 UTC is midnight at -11 and at +13.
_MAX_UTC_OFFSETS = (pd.Timedelta(hours=12), pd.Timedelta(hours=14))
_UTC_OFFSET_RESOLUTION = pd.Timedelta(minutes=15)
_DAYLIGHT_SAVING_SHIFT = pd.Timedelta(hours=1)


def split_time_of_day(label: object) -> tuple[object, str]:
    """Split a timestamp into its date and its time with any time zone. Other labels have the time ""."""
    match = re.fullmatch(r"([^:]*\d),?[ t](\d\d?:\d\d[^()]*?)(?: ?\(.*\))?", normalize_text(label))
    return (match[1], match[2]) if match and not isinstance(label, pd.Period) else (label, "")


def parse_spreadsheet_days(texts: Sequence[str], column_name: object) -> list[date] | None:
    """Return the dates of a spreadsheet's day numbers, such as 43831, if `column_name` suggests dates."""
    if infer_unit_hint(column_name) not in ("month", "week") and not has_role(
        column_name, ColumnRole.DATE_HINT
    ):
        return None
    if not all(re.fullmatch(r"[34]\d{4}", text) for text in texts):
        return None
    return [_SPREADSHEET_EPOCH + DAY * int(text) for text in texts]


def resolve_date_order(texts: list[str], unit_hint: str | None) -> tuple[list[str], bool]:
    """Rewrite dates such as "31/01/2020" with the year first. Also return whether their order is ambiguous.

    The month is first unless some date must have the day first.
    """
    matches = [NUMERIC_DATE.fullmatch(text) for text in texts]
    if not any(matches):
        return texts, False
    month_first, day_first = (
        [
            f"{expand_year(match[3])}-{match[month_group]}-{match[day_group]}" if match else text
            for text, match in zip(texts, matches, strict=True)
        ]
        for month_group, day_group in ((1, 2), (2, 1))
    )
    fields = [(int(match[1]), int(match[2]), expand_year(match[3])) for match in matches if match]
    if any(first > 12 for first, _, _ in fields):
        return day_first, False
    is_valid_day_first = all(first and 1 <= second <= 12 and year for first, second, year in fields)
    if not is_valid_day_first or all(first == second for first, second, _ in fields):
        return month_first, False
    days = {date(year, month, day) for month, day, year in fields}
    return month_first, len(days) > 1 and not _is_month_first_series(days, unit_hint)


def _is_month_first_series(days: set[date], unit_hint: str | None) -> bool:
    """Return whether `days`, parsed with the month first, form a series that the other order would not."""
    if unit_hint == "week":
        return len({day.weekday() for day in days}) == 1
    # In the other order, over 12 month starts would be the first days of several Januaries.
    return all(day.day == 1 for day in days) and (len(days) > 12 or unit_hint in ("month", "quarter"))


def parse_timestamp(text: str) -> pd.Timestamp | None:
    """Return the timestamp that pandas reads in `text`, or None."""
    try:
        is_quarter = "q" in text
        timestamp = pd.Period(text.upper()).start_time if is_quarter else pd.Timestamp(text.upper())
    except ValueError, OverflowError:
        return None
    return None if pd.isna(timestamp) else timestamp


def convert_to_utc(timestamps: Sequence[pd.Timestamp]) -> pd.DatetimeIndex:
    """Return `timestamps` as naive UTC times. One without a time zone is taken as UTC."""
    return pd.DatetimeIndex([time.tz_convert(None) if time.tzinfo else time for time in timestamps])


def find_local_dates(timestamps: Sequence[pd.Timestamp]) -> list[date] | None:
    """Return the local date of each timestamp if all are at midnight in one time zone, and otherwise None.

    Exports often convert dates to UTC, so that 1 January in New York becomes "2020-01-01 05:00:00+00".
    """
    shifted = [time for time in timestamps if time != time.normalize()]
    utc_times = convert_to_utc(shifted)
    candidates = []
    for max_offset in _MAX_UTC_OFFSETS if shifted else ():
        midnights = (utc_times + max_offset).normalize()
        offsets = midnights - utc_times
        is_one_zone = offsets.max() - offsets.min() <= _DAYLIGHT_SAVING_SHIFT
        if is_one_zone and (offsets % _UTC_OFFSET_RESOLUTION == pd.Timedelta(0)).all():
            candidates.append(midnights)
    if shifted and not candidates:
        return None
    # Of two possible time zones, prefer one in which the dates start months.
    midnights = max(candidates, key=lambda candidate: candidate.is_month_start.all(), default=utc_times)
    shifted_dates = dict(zip(shifted, midnights.date, strict=True))
    dates = [shifted_dates.get(time, time.date()) for time in timestamps]
    # Several times on one date are a sub-daily series. A naive date beside an aware one is another spelling.
    keys = {(day, time.tzinfo is None) for day, time in zip(dates, timestamps, strict=True)}
    return dates if len(keys) == len(set(timestamps)) else None


def infer_step_periods(days: Sequence[date | None], column_name: object) -> list[Period | None]:
    """Return the period that each date stands for: the unit in `column_name`, or the step between dates.

    All are None if the step is irregular.
    """
    distinct_days = sorted(set(filter(None, days)))
    unit_hint = infer_unit_hint(column_name)
    are_month_ends = all((day + DAY).day == 1 for day in distinct_days)
    if unit_hint != "week" and (are_month_ends or len({day.day for day in distinct_days}) == 1):
        gaps = [12 * (b.year - a.year) + b.month - a.month for a, b in pairwise(distinct_days)]
        step = _MONTHS_PER_UNIT[unit_hint] if unit_hint else min(gaps, default=0)
        if step not in _MONTH_STEPS:
            return [None] * len(days)
        return [_make_month_step(day, step, are_month_ends) if day else None for day in days]
    gaps = [(b - a).days for a, b in pairwise(distinct_days)]
    step = 7 if unit_hint == "week" else min(gaps, default=0)
    if not distinct_days or step not in _DAY_STEPS or any(gap % step for gap in gaps):
        return [None] * len(days)
    # An MMWR week ends on Saturday.
    is_last_day = (
        has_role(column_name, ColumnRole.END_HINT) or distinct_days[0].weekday() == calendar.SATURDAY
    )
    return [make_day_period(day, step, is_last_day=is_last_day) if day else None for day in days]


def _make_month_step(day: date, month_count: int, is_month_end: bool) -> Period:
    """Return the `month_count` months that end or start with the month of `day`."""
    if is_month_end:
        return make_month_period(day.year, day.month - month_count + 1, month_count)
    # One date in each year, such as 1 July, stands for the calendar year.
    return make_month_period(day.year, 1 if month_count == 12 else day.month, month_count)
