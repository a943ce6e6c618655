"""Week calendars.

In both calendars week 1 contains 4 January. An ISO week starts on Monday and an MMWR (epidemiological) week
on Sunday, so they disagree on which years have 53 weeks: 2025 in the MMWR calendar, but 2026 in ISO's.
"""

from collections.abc import Collection, Sequence
from datetime import date
from enum import IntEnum
from typing import NamedTuple

from cenpois_spatial.periods.period import DAY, Period, make_day_period

MAX_WEEK = 53
_WEEK = 7 * DAY


class YearWeek(NamedTuple):
    """A numbered week. Week 0 is the days before week 1."""

    year: int
    week: int


class WeekCalendar(IntEnum):
    """A week numbering. Its value is the weekday on which weeks start, with Monday as 0."""

    ISO = 0
    MMWR = 6

    def get_year_start(self, year: int) -> date:
        """Return the first day of week 1 of `year`."""
        january_4 = date(year, 1, 4)
        return january_4 - DAY * ((january_4.weekday() - self) % 7)

    def count_weeks(self, year: int) -> int:
        """Return the number of weeks in `year`: 52 or 53."""
        return (self.get_year_start(year + 1) - self.get_year_start(year)) // _WEEK

    def make_week_period(self, year: int, week: int) -> Period:
        """Return the seven days of `week` of `year`."""
        return make_day_period(self.get_year_start(year) + _WEEK * (week - 1), 7)


def _infer_week_counts(weeks: Collection[YearWeek]) -> dict[int, int]:
    """Return the number of weeks in each year for which `weeks` show it.

    A year has 53 weeks if week 53 occurs, and 52 if week 52 is directly followed by the next year's first.
    """
    week_counts = {}
    for year, week in sorted(weeks):
        precedes_new_year = (year + 1, 0) in weeks or (year + 1, 1) in weeks
        if week == MAX_WEEK or (week == MAX_WEEK - 1 and precedes_new_year):
            week_counts[year] = week
    return week_counts


def infer_week_calendar(weeks: Sequence[YearWeek]) -> WeekCalendar:
    """Return the calendar that contradicts `weeks` in fewer years, or MMWR in a tie."""
    week_counts = _infer_week_counts(set(weeks))

    def count_conflicts(calendar: WeekCalendar) -> int:
        return sum(calendar.count_weeks(year) != week_count for year, week_count in week_counts.items())

    return min(WeekCalendar.MMWR, WeekCalendar.ISO, key=count_conflicts)


def compute_week_starts(weeks: Sequence[YearWeek]) -> list[date]:
    """Return a Monday for each of `weeks`, such that consecutive weeks are 7 days apart in any calendar.

    The first year follows the ISO calendar. So does the length of a year, unless `weeks` show it.
    """
    week_set = set(weeks)
    week_counts = _infer_week_counts(week_set)
    first_year, last_year = min(weeks).year, max(weeks).year
    year_starts = {first_year: WeekCalendar.ISO.get_year_start(first_year)}
    for year in range(first_year, last_year):
        week_count = week_counts.get(year, WeekCalendar.ISO.count_weeks(year))
        if (year + 1, 0) in week_set:
            week_count += 1
        year_starts[year + 1] = year_starts[year] + _WEEK * week_count
    return [year_starts[year] + _WEEK * (week - 1) for year, week in weeks]


def add_weeks(start: YearWeek, week_count: int) -> YearWeek:
    """Return the week that is `week_count` weeks after `start`, in the ISO calendar."""
    year, week = start.year, start.week + week_count
    last_week = max(start.week, WeekCalendar.ISO.count_weeks(year))
    while week > last_week:
        year, week = year + 1, week - last_week
        last_week = WeekCalendar.ISO.count_weeks(year)
    return YearWeek(year, week)
