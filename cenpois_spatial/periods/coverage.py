"""The periods that the rows of a table cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.periods.columns import find_time_columns, join_time_columns
from cenpois_spatial.periods.grammar import parse_day, parse_month
from cenpois_spatial.periods.parser import (
    PERIOD_EXAMPLES,
    describe_ambiguous_order,
    parse_periods,
    parse_times,
)
from cenpois_spatial.periods.period import (
    DAYS_PER_YEAR,
    Period,
    compute_year_fractions,
    format_periods,
    intersect_periods,
    make_day_period,
    select_months,
)
from cenpois_spatial.schema.labels import LabelPattern, find_phrase
from cenpois_spatial.schema.roles import ColumnRole, has_role


@dataclass(frozen=True)
class Coverage:
    """The periods that each row of a table covers."""

    periods: list[list[Period]]
    """The disjoint periods of each distinct time."""
    period_index: np.ndarray
    """The index of each row in `periods`, shape (rows,)."""
    columns: list[str]
    """The columns that determine the periods. Empty if all rows have a period that was stated elsewhere."""

    @cached_property
    def _fractions_by_time(self) -> list[dict[int, float]]:
        return list(map(compute_year_fractions, self.periods))

    @cached_property
    def year_fractions(self) -> pd.DataFrame:
        """The fraction of each calendar year (columns) that each entry of `periods` (rows) covers."""
        return pd.DataFrame(self._fractions_by_time).fillna(0.0).sort_index(axis=1)

    @property
    def row_lengths(self) -> np.ndarray:
        """The length in years of each row's periods, shape (rows,)."""
        lengths = [sum(fractions.values()) for fractions in self._fractions_by_time]
        return np.array(lengths, dtype=float)[self.period_index]

    @property
    def calendar_year_counts(self) -> np.ndarray:
        """The number of calendar years that each row overlaps, shape (rows,)."""
        return np.array(list(map(len, self._fractions_by_time)), dtype=int)[self.period_index]

    @property
    def midpoints(self) -> np.ndarray:
        """The midpoint of each entry of `periods`, in years since the start of year 1."""
        bounds = [(periods[0].start.toordinal(), periods[-1].stop.toordinal()) for periods in self.periods]
        return np.mean(bounds, axis=1) / DAYS_PER_YEAR

    def split_by_year(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Return each calendar year, the indices of the rows that overlap it, and their fractions of it."""
        overlaps = []
        for year, column in self.year_fractions.items():
            fractions = column.to_numpy()
            if len(rows := np.flatnonzero((fractions > 0)[self.period_index])):
                overlaps.append((int(year), rows, fractions[self.period_index[rows]]))
        return overlaps

    def select(self, rows: np.ndarray) -> Coverage:
        """Return the coverage of `rows`, which are indices or a boolean mask."""
        return Coverage(self.periods, self.period_index[rows], self.columns)

    def __str__(self) -> str:
        return format_periods(period for i in np.unique(self.period_index) for period in self.periods[i])


class AmbiguousTimeError(DataError):
    """A time column whose `labels` have no known length.

    The code is "ambiguous_date_order" for dates that could have the day first, and else "ambiguous_period".
    """

    def __init__(self, column: str, labels: Sequence[object], has_ambiguous_date_order: bool = False) -> None:
        if has_ambiguous_date_order:
            super().__init__(*describe_ambiguous_order(labels, column), code="ambiguous_date_order")
        else:
            message = f"The length of {format_values(labels)} in {column!r} is not clear. {PERIOD_EXAMPLES}"
            super().__init__(message, code="ambiguous_period")
        self.column, self.labels = column, labels

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.column, self.labels, self.code == "ambiguous_date_order"), self.__dict__

    @property
    def is_partial(self) -> bool:
        """True if a label marks an incomplete period, as "2024 (partial)" does."""
        return any(map(_is_partial_label, self.labels))


def _is_partial_label(label: object) -> bool:
    return isinstance(label, str) and find_phrase(label, LabelPattern.PARTIAL_PERIOD) is not None


def infer_coverage(
    table: pd.DataFrame, table_periods: Sequence[Period] = (), time_column: str = ""
) -> Coverage | None:
    """Return the periods that the rows of `table` cover, or None if nothing states them.

    `whole` is the period of the entire table, if it is known. It completes labels that have no year, and
    truncates the others. `time` names the column to use if no time column is detected. Raise
    `AmbiguousTimeError` if a label has no known length.
    """
    start_column, end_column = (
        next((name for name in table.columns if has_role(name, role)), None)
        for role in (ColumnRole.PERIOD_START, ColumnRole.PERIOD_END)
    )
    if start_column and end_column:
        return _parse_bound_columns(table, start_column, end_column)
    columns = find_time_columns(table)
    if columns and "year" not in columns and len(years := compute_year_fractions(table_periods)) == 1:
        table = table.assign(year=min(years))  # Completes labels such as "Q1" and week 5.
        columns |= {"year": "year"}
    if (joined := join_time_columns(table, columns)) is not None:
        times, names = joined, [columns["year"], str(joined.name)]
    elif name := next(iter(columns.values()), time_column):
        times, names = table[name], [name]
    else:
        return (
            Coverage([list(table_periods)], np.zeros(len(table), dtype=np.intp), [])
            if table_periods
            else None
        )
    codes, labels = factorize(times.array)
    periods = _parse_label_periods(labels, times.name, table_periods, times.name == columns.get("month"))
    if unparsed := [label for label, parts in zip(labels, periods, strict=True) if not parts]:
        raise AmbiguousTimeError(str(times.name), unparsed)
    if (codes < 0).any():
        raise AmbiguousTimeError(str(times.name), ["an empty cell"])
    return Coverage(periods, codes, names)


def _parse_label_periods(
    labels: list[object], column_name: object, table_periods: Sequence[Period], is_month_column: bool
) -> list[list[Period]]:
    """Return the periods of each label, within `table_periods` if there are any, or [] where unknown."""
    if table_periods and is_month_column and all(months := list(map(parse_month, labels))):
        return [select_months(table_periods, [month]) for month in months if month]
    parsed = parse_times(labels, column_name)
    if parsed.has_ambiguous_date_order:
        raise AmbiguousTimeError(str(column_name), labels, has_ambiguous_date_order=True)
    if table_periods:
        return [intersect_periods([period], table_periods) if period else [] for period in parsed.periods]
    return [
        [period] if period and not _is_partial_label(label) else []
        for label, period in zip(labels, parsed.periods, strict=True)
    ]


def _parse_bound_columns(table: pd.DataFrame, start_column: str, end_column: str) -> Coverage:
    """Return the coverage from the day or period in `start_column` through that in `end_column`."""
    bounds = table[[start_column, end_column]].astype(object).fillna("")
    codes, label_pairs = pd.MultiIndex.from_frame(bounds).factorize()
    periods = []
    for label_pair in label_pairs:
        first, last = (
            make_day_period(day) if (day := parse_day(label)) else parse_periods([label])[0]
            for label in label_pair
        )
        if not (first and last and first.start < last.stop):
            raise AmbiguousTimeError(start_column, [" to ".join(map(str, label_pair))])
        periods.append([Period(first.start, last.stop)])
    return Coverage(periods, codes, [start_column, end_column])
