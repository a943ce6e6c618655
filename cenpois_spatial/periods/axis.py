"""A time column as positions on one axis."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import MAX_TIMES, factorize_sorted, validate_size
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values, warn
from cenpois_spatial.periods.columns import join_time_columns
from cenpois_spatial.periods.continuation import compute_typical_gap, continue_labels
from cenpois_spatial.periods.grammar import normalize_time_label
from cenpois_spatial.periods.parsed_times import UNITS_PER_YEAR, ParsedTimes, TimeScale
from cenpois_spatial.periods.parser import parse_periods, parse_times, validate_date_order
from cenpois_spatial.periods.period import Period, compute_length_in_years
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import infer_time_unit

# A gap of more than this many typical gaps separates numbers that are on different scales.
_MAX_GAP_RATIO = 200
# In years. Positions in months and in days differ by less than this, because months vary in length.
_POSITION_TOLERANCE = 0.02
# The number of labels that are parsed one by one to find those to quote in an error.
_MAX_CHECKED_LABELS = 200


@dataclass(frozen=True)
class TimeAxis:
    """The distinct labels of a time column, in any order, with their positions and periods."""

    column: str
    labels: list[Any]
    parsed_times: ParsedTimes

    @property
    def positions(self) -> np.ndarray:
        """The position of each label: in years for calendar times, and otherwise the label's number."""
        return self.parsed_times.positions

    @property
    def year_length(self) -> float | None:
        """The length of a year in the unit of `positions`, or None if it is unknown."""
        if self.parsed_times.scale == TimeScale.SERIAL and self.parsed_times.unit:
            return UNITS_PER_YEAR[self.parsed_times.unit]
        return None if self.parsed_times.scale == TimeScale.NUMBERS else 1.0

    def compute_period_lengths(self) -> tuple[str, np.ndarray] | None:
        """Return the name of the labels' unit and each label's length in years, or None unless subannual."""
        if self.parsed_times.scale == TimeScale.YEARS:
            return None
        periods, unit = list(filter(None, self.parsed_times.periods)), self.parsed_times.unit
        if len(periods) < len(self.labels):
            if unit is None or unit not in UNITS_PER_YEAR:
                return None
            return unit, np.full(len(self.labels), 1 / UNITS_PER_YEAR[unit])
        shortest = min(periods, key=lambda period: period.day_count)
        if not shortest.is_subannual:
            return None
        return shortest.unit or "part of a year", np.array([compute_length_in_years([p]) for p in periods])

    def locate_labels(self, labels: Iterable[Any]) -> np.ndarray:
        """Return the position on this axis of each of `labels`, which may include new times."""
        labels = list(labels)
        position_by_label = dict(zip(self.labels, self.positions, strict=True))
        if new_labels := [label for label in dict.fromkeys(labels) if label not in position_by_label]:
            position_by_label.update(zip(new_labels, self._locate_new_labels(new_labels), strict=True))
        return np.array([position_by_label[label] for label in labels], dtype=float)

    def _locate_new_labels(self, new_labels: list[Any]) -> np.ndarray:
        """Parse `new_labels` together with this axis's labels, and align the result at the last time.

        New labels can shift all the positions, as 00 does after 98 and 99.
        """
        label_count, all_labels = len(self.labels), [*self.labels, *new_labels]
        joint = parse_times(all_labels, self.column)
        validate_date_order(joint, all_labels, self.column)
        shifts = joint.positions[:label_count] - self.positions if joint.has_positions else None
        if shifts is None or np.ptp(shifts) >= _POSITION_TOLERANCE:
            raise DataError(
                f"The times {format_values(new_labels)} cannot be placed beside the fitted ones in "
                f"{self.column!r} ({format_values(self.labels, 3)}). Write them in the same format.",
                code="incompatible_times",
            )
        last_index = self.positions.argmax()
        return joint.positions[label_count:] - joint.positions[last_index] + self.positions[last_index]

    def generate_next_labels(self, steps: int) -> pd.Index:
        """Return the labels of the next `steps` times, at the typical spacing."""
        last_label = self.labels[self.positions.argmax()]
        # Stored positions may be offset from those that the labels have, from which dates are recovered.
        parsed = parse_times(self.labels, self.column)
        next_labels = continue_labels(
            parsed if parsed.has_positions else self.parsed_times, last_label, steps
        )
        if next_labels is None:
            raise DataError(
                f"No time follows {last_label} in {self.column!r}. A forecast needs years or dates.",
                code="no_next_time",
            )
        return pd.Index(next_labels, name=self.column)


def build_time_axis(labels: Iterable[Any], column: str) -> TimeAxis | None:
    """Return the axis of a column's distinct `labels`, or None unless all are times."""
    labels = list(labels)
    if not 0 < len(labels) <= MAX_TIMES:
        return None
    parsed = parse_times(labels, column)
    validate_date_order(parsed, labels, column)
    return TimeAxis(column, labels, parsed) if parsed.has_positions else None


@dataclass(frozen=True)
class Times:
    """The distinct times of a fit, in chronological order."""

    column: str
    labels: pd.Index
    positions: np.ndarray
    """The position of each label, in years for calendar times, shape (times,)."""

    @cached_property
    def axis(self) -> TimeAxis:
        """The axis of `labels`. It keeps `positions`, so the times of a saved fit never move."""
        labels = self.labels.tolist()
        parsed = parse_times(labels, self.column)
        if not parsed.has_positions:
            parsed = ParsedTimes.from_numbers(self.positions)
        return TimeAxis(self.column, labels, replace(parsed, positions=self.positions))


def read_times(values: Any, column: str, ids: np.ndarray, years: Any = None) -> tuple[Times, np.ndarray]:
    """Return the distinct times in the array `values`, and the index of each row among them.

    `ids` identify the rows in error messages. The array `years` completes months, quarters or weeks.
    """
    codes, labels = factorize_sorted(values)
    if (codes < 0).any():
        raise DataError(
            f"The time column {column!r} is empty for {format_values(ids[codes < 0])}. Fill it in.",
            code="missing_time",
        )
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = list(map(int, labels))
    if years is not None:
        codes, labels = join_year_labels(codes, labels, column, years)
    parsed = _parse_time_column(labels, column, values.dtype)
    has_two_digits = all(len(normalize_time_label(label).lstrip("'")) <= 2 for label in labels[:3])
    if parsed.scale == TimeScale.YEARS and has_two_digits:
        labels = parsed.positions.astype(int).tolist()
    elif isinstance(labels[0], str):
        _validate_periods_disjoint(parsed.periods, labels, column)
    positions, first_indices, time_indices = np.unique(
        parsed.positions, return_index=True, return_inverse=True
    )
    if len(positions) < 2:
        raise DataError(
            f"The time column {column!r} holds one time only, {labels[0]}. ",
            ByInterface("Drop time=.", ["Pass ", Option("time", None), "."]),
            code="single_time",
        )
    labels = [labels[i] for i in first_indices]
    if parsed.scale in (TimeScale.NUMBERS, TimeScale.YEARS):
        _validate_gaps(labels, positions, column)
    return Times(column, pd.Index(labels, name=column), positions), time_indices[codes]


def _parse_time_column(labels: list[Any], column: str, dtype: object) -> ParsedTimes:
    """Return the times of `labels`, or their ranks in an ordered categorical. Otherwise raise `DataError`."""
    validate_size(len(labels), MAX_TIMES, f"times in {column!r}", "Group them into months or years.")
    parsed = parse_times(labels, column)
    validate_date_order(parsed, labels, column)
    if parsed.has_positions:
        return parsed
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        ranks = ParsedTimes.from_numbers(dtype.categories.get_indexer(labels))
        return replace(ranks, periods=parsed.periods)
    invalid_labels = [
        label for label in labels[:_MAX_CHECKED_LABELS] if not parse_times([label], column).has_positions
    ]
    raise DataError(
        f"The time column {column!r} holds {format_values(invalid_labels or labels)}, which cannot all be "
        'placed in time. Use years, dates such as 2020-01-31, periods such as "2010-2014" or "2020Q1", or ',
        ByInterface(
            "an ordered Categorical",
            ["drop those rows with ", Option("without", {column: invalid_labels[:5]})],
        ),
        ".",
        code="invalid_time_label",
    )


def join_year_labels(
    codes: np.ndarray, labels: list[Any], column: str, years: Any
) -> tuple[np.ndarray, list[Any]]:
    """Return the codes and labels of months, quarters or weeks joined to each row's entry in `years`.

    Any other `codes` and `labels` are returned unchanged.
    """
    table = pd.DataFrame({"year": years, column: pd.Categorical.from_codes(codes, pd.Index(labels))})
    joined = join_time_columns(table)
    return (codes, labels) if joined is None else factorize_sorted(joined.array)


def _validate_gaps(labels: list[Any], positions: np.ndarray, column: str) -> None:
    """Raise `DataError` if a calendar column jumps, as from 2020 to 9999 or from 2020366 to 2021001."""
    gaps = np.diff(positions)
    is_calendar_column = infer_time_unit(column) or to_snake_case(column) in ("day", "date")
    if is_calendar_column and gaps.max() > _MAX_GAP_RATIO * max(1, compute_typical_gap(positions)):
        before, after = labels[gaps.argmax() : gaps.argmax() + 2]
        raise DataError(
            f"The time column {column!r} jumps from {before} to {after}, so its numbers are not all on one "
            'scale. Write full years, dates such as 2020-01-31 or periods such as "2020Q1", and drop the '
            "rows of any code.",
            code="inconsistent_time_scale",
        )


def validate_no_overlap(labels: list[Any], column: str) -> None:
    """Raise `DataError` if the period of one label contains another's, and warn if periods overlap."""
    _validate_periods_disjoint(parse_periods(labels, column), labels, column)


def _validate_periods_disjoint(periods: Iterable[Period | None], labels: list[Any], column: str) -> None:
    label_by_period = {period: label for label, period in zip(labels, periods, strict=True) if period}
    adjacent_pairs = list(pairwise(sorted(label_by_period)))
    for first, second in adjacent_pairs:
        if first.start == second.start or second.stop <= first.stop:
            outer_label = label_by_period[second if first.start == second.start else first]
            raise DataError(
                f"Of the periods {label_by_period[first]} and {label_by_period[second]} in {column!r}, one "
                "lies within the other, so its cases would count twice. Keep one set",
                ByInterface("", [", as with ", Option("without", {column: [outer_label]})]),
                ".",
                code="nested_periods",
            )
    if any(second.start < first.stop for first, second in adjacent_pairs):
        warn(
            f"The periods in {column!r} overlap, so cases count several times and intervals are too narrow.",
            code="overlapping_periods",
        )
