"""Ranges of days: their construction, set operations, lengths and formatting."""

import calendar
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

DAY = timedelta(days=1)
DAYS_PER_YEAR = 365.25
# Not taken from `calendar`, whose names depend on the locale.
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAY_COUNT_RANGES = frozendict(day=(1, 1), week=(7, 7), month=(28, 31), quarter=(89, 92))
# `format_periods` summarises more disjoint periods than this.
_MAX_LISTED_PERIODS = 3


class Period(NamedTuple):
    """The half-open range of days [`start`, `stop`)."""

    start: date
    stop: date

    @property
    def day_count(self) -> int:
        """The number of days."""
        return (self.stop - self.start).days

    @property
    def unit(self) -> str | None:
        """The unit ("day", "week", "month" or "quarter") that has this number of days, or None."""
        units = (unit for unit, (low, high) in _DAY_COUNT_RANGES.items() if low <= self.day_count <= high)
        return next(units, None)

    @property
    def is_subannual(self) -> bool:
        """True if the period is shorter than any calendar year."""
        return self.day_count < int(DAYS_PER_YEAR)


def make_month_period(year: int, month: int, month_count: int) -> Period:
    """Return the `month_count` months that start with `month` of `year`. `month` may be outside 1 to 12."""
    first_index = 12 * year + month - 1
    start, stop = (date(index // 12, index % 12 + 1, 1) for index in (first_index, first_index + month_count))
    return Period(start, stop)


def make_day_period(day: date, day_count: int = 1, *, is_last_day: bool = False) -> Period:
    """Return the `day_count` days that start on `day` or, if `is_last_day`, end on it."""
    start = day - DAY * (day_count - 1) if is_last_day else day
    return Period(start, start + DAY * day_count)


def merge_periods(periods: Iterable[Period]) -> list[Period]:
    """Return the union of `periods` as sorted periods that neither overlap nor touch."""
    merged: list[Period] = []
    for start, stop in sorted(periods):
        if merged and start <= merged[-1].stop:
            merged[-1] = Period(merged[-1].start, max(stop, merged[-1].stop))
        else:
            merged.append(Period(start, stop))
    return merged


def intersect_periods(left: Sequence[Period], right: Sequence[Period]) -> list[Period]:
    """Return the non-empty intersections of each period in `left` with each in `right`."""
    intersections = (Period(max(a.start, b.start), min(a.stop, b.stop)) for a in left for b in right)
    return [period for period in intersections if period.start < period.stop]


def select_months(periods: Sequence[Period], months: Iterable[int]) -> list[Period]:
    """Return the parts of `periods` that lie in any of the calendar `months` (1 to 12)."""
    years = compute_year_fractions(periods)
    month_periods = [make_month_period(year, month, 1) for month in months for year in years]
    return merge_periods(intersect_periods(periods, month_periods))


def compute_year_fractions(periods: Iterable[Period]) -> dict[int, float]:
    """Return the fraction of each calendar year that `periods` cover, for the years that they touch."""
    fractions: dict[int, float] = {}
    for start, stop in merge_periods(periods):
        for year in range(start.year, (stop - DAY).year + 1):
            day_count = (min(stop, date(year + 1, 1, 1)) - max(start, date(year, 1, 1))).days
            fractions[year] = fractions.get(year, 0) + day_count / (365 + calendar.isleap(year))
    return fractions


def compute_length_in_years(periods: Iterable[Period]) -> float:
    """Return the length of the union of `periods`. A day is 1/365 of a year, or 1/366 in a leap year."""
    return sum(compute_year_fractions(periods).values())


def format_periods(periods: Iterable[Period]) -> str:
    """Return the union of `periods` as text, such as "2015", "2018 to 2024" or "March to August 2022"."""
    merged = merge_periods(periods)
    if len(merged) > _MAX_LISTED_PERIODS:
        return f"parts of {_format_period(Period(merged[0].start, merged[-1].stop))}"
    return " and ".join(map(_format_period, merged))


def _format_period(period: Period) -> str:
    """Format `period` with the fewest of day, month and year that state it exactly."""
    if any(day.day != 1 for day in period):
        field_count = 3
    elif any(day.month != 1 for day in period):
        field_count = 2
    else:
        field_count = 1
    first, last = (
        [str(day.day), MONTH_NAMES[day.month - 1].title(), str(day.year)][-field_count:]
        for day in (period.start, period.stop - DAY)
    )
    if first == last:
        return " ".join(first)
    is_one_year = first[-1] == last[-1]
    return " ".join([*(first[:-1] if is_one_year else first), "to", *last])
