"""The result of parsing a column of time labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Self

import numpy as np
import pandas as pd

from cenpois_spatial.periods.period import DAYS_PER_YEAR, Period

EPOCH = pd.Timestamp("1970-01-01")
UNITS_PER_YEAR = frozendict(month=12, quarter=4, week=DAYS_PER_YEAR / 7)


class TimeScale(StrEnum):
    """The meaning of the positions on a time axis."""

    YEARS = auto()
    """Calendar years. A longer period lies at the mean of its first and last year."""
    MONTHS = auto()
    """Years in steps of 1/12, so that a monthly series is evenly spaced."""
    DAYS = auto()
    """Years of 365.25 days."""
    SERIAL = auto()
    """Numbers of months, quarters or weeks, without a year."""
    NUMBERS = auto()
    """Numbers in an unknown unit."""


@dataclass(frozen=True)
class ParsedTimes:
    """The periods and axis positions of a column's distinct labels, in the order of the labels."""

    periods: Sequence[Period | None]
    """The days that each label covers, or None where they are unknown."""
    positions: np.ndarray
    """The position of each label on `scale`, shape (labels,). NaN if the labels do not form an axis."""
    scale: TimeScale
    unit: str | None = None
    """The unit that every label names: "day", "week", "month" or "quarter". None for dates."""
    has_ambiguous_date_order: bool = False
    """True if the labels are dates that were parsed with the month first, but could have the day first."""

    @classmethod
    def from_numbers(
        cls,
        numbers: Sequence[float] | np.ndarray,
        scale: TimeScale = TimeScale.NUMBERS,
        unit: str | None = None,
    ) -> Self:
        """Create times that have positions but no periods."""
        return cls([None] * len(numbers), np.array(numbers, dtype=float), scale, unit)

    @classmethod
    def from_dates(
        cls, dates: pd.DatetimeIndex, periods: Sequence[Period | None], unit: str | None = None
    ) -> Self:
        """Create times that lie at `dates`: in months if all are on one day of the month, or else in days."""
        dates = dates.tz_localize(None)
        known_dates = dates.dropna()
        are_midnights = (known_dates == known_dates.normalize()).all()
        if are_midnights and (known_dates.day.nunique() == 1 or known_dates.is_month_end.all()):
            positions, scale = dates.year + (dates.month - 1) / 12, TimeScale.MONTHS
        else:
            positions, scale = EPOCH.year + (dates - EPOCH) / pd.Timedelta(days=DAYS_PER_YEAR), TimeScale.DAYS
        return cls(periods, np.asarray(positions, dtype=float), scale, unit)

    @classmethod
    def from_periods(cls, periods: Sequence[Period]) -> Self:
        """Create times at the starts of `periods` or, if none is subannual, on the scale of years."""
        if any(period.is_subannual for period in periods):
            units = {period.unit for period in periods}
            starts = pd.DatetimeIndex([period.start for period in periods])
            return cls.from_dates(starts, periods, units.pop() if len(units) == 1 else None)
        bounds = np.array([[day.year + (day.month - 1) / 12 for day in period] for period in periods])
        # The year 2020 lies at 2020, half a year before its midpoint.
        return cls(periods, bounds.mean(axis=1) - 0.5, TimeScale.YEARS)

    @property
    def has_positions(self) -> bool:
        """True if every label has a position."""
        return bool(np.isfinite(self.positions).all())


def convert_to_years(dates: pd.DatetimeIndex) -> np.ndarray:
    """Return `dates` as fractional years, evenly spaced if they are a monthly or yearly series."""
    return ParsedTimes.from_dates(dates, [None] * len(dates)).positions
