"""The parser of a column of counts, some of them hidden, into one interval for each row."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    has_column,
    is_invalid_count,
    make_missing_column_error,
    normalize_text,
    parse_number,
    split_numbers_and_text,
)
from cenpois_spatial.dataset.exposure import MAX_MARKER_LENGTH
from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.errors import DataError, MessagePart, Option, format_values, warn
from cenpois_spatial.schema.markers import (
    MARKER_WORDS,
    MAX_COUNT,
    Interval,
    parse_range_label,
    validate_interval,
)

# The most common range of hidden counts, which errors give as their example.
_USUAL_RANGE = (1, 9)

type _Meaning = Interval | str
"""The bounds of a count, "missing", or "censored" for the range that `censoring` gives."""
type _MarkerMeanings = dict[str | float, _Meaning]


class _CensoringBounds(NamedTuple):
    """The `censoring` argument, as each row's range of hidden counts. NaN where there is none."""

    low: np.ndarray
    high: np.ndarray
    is_per_row: bool
    """Whether a bound is from a column."""


class _MarkedRows(NamedTuple):
    """Rows whose count is replaced by a marker or is empty."""

    mask: np.ndarray
    meaning: _Meaning
    description: str


def parse_count_intervals(
    table: pd.DataFrame,
    response: str,
    spec: CensoringSpec,
    *,
    row_labels: Any = None,
    numbers_are_exact: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inclusive bounds of each count in `response`: equal if it is exact, NaN if it is missing.

    `ids` identify the rows in errors, and default to the index. If `numbers_are_exact`, a number within
    `spec.censoring` is not hidden, as a published total is not.
    """
    parser = _CountParser(table, response, table.index if row_labels is None else row_labels, spec.markers)
    if f"{response}_low" in table.columns or f"{response}_high" in table.columns:
        if spec.censoring is not None:
            raise DataError(
                f"The columns {response}_low and {response}_high already give each count's range. Drop ",
                [Option("censoring"), ", or drop those columns."],
                code="conflicting_arguments",
            )
        return parser.parse_with_bound_columns()
    if response not in table.columns:
        raise make_missing_column_error(response, "the formula", table)
    return parser.parse_counts(spec.censoring, spec.blank, numbers_are_exact=numbers_are_exact)


def _parse_markers(markers: Mapping[Any, Any] | None) -> _MarkerMeanings:
    """Return the meaning of each of `markers`, by its number or else by its normalised text."""
    if markers is None:
        return {}
    if not isinstance(markers, Mapping):
        raise DataError(
            'markers= takes a mapping, such as {"SD": (1, 5), "n/a": "missing"}.', code="invalid_argument"
        )
    meanings: _MarkerMeanings = {}
    for marker, meaning in markers.items():
        text = normalize_text(marker)
        number = parse_number(text)
        meanings[text if number is None else number] = _parse_meaning(meaning, f"The marker {marker!r}")
    return meanings


def _parse_meaning(value: Any, argument: MessagePart) -> _Meaning:
    """Validate `value`, the meaning of a marker or of `blank`. `argument` names it in errors."""
    if not isinstance(value, str):
        return validate_interval((value, value) if isinstance(value, Real) else value, argument)
    word = normalize_text(value)
    if word not in ("censored", "missing", "zero"):
        raise DataError(
            argument,
            f' is {value!r}; it can be "censored", "missing" or (low, high).',
            code="invalid_argument",
        )
    return (0.0, 0.0) if word == "zero" else word


class _CountParser:
    """A single-use parser of one count column. No message quotes a count, which could be a hidden cell's."""

    def __init__(
        self, table: pd.DataFrame, response: str, row_labels: Any, markers: Mapping[Any, Any] | None
    ) -> None:
        self.table, self.response, self.row_labels = table, response, row_labels
        values = table[response].array if response in table.columns else np.full(len(table), np.nan)
        self.counts, self.text_codes, self.texts = split_numbers_and_text(values)
        self.meanings = _parse_markers(markers)
        self.numeric_markers = [marker for marker in self.meanings if isinstance(marker, float)]

    def parse_with_bound_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds in the `_low` and `_high` columns, or the count's where those are empty."""
        low_column, high_column = f"{self.response}_low", f"{self.response}_high"
        if low_column not in self.table.columns or high_column not in self.table.columns:
            raise DataError(
                f"The table has only one of {low_column} and {high_column}. Give both, or neither.",
                code="missing_column",
            )
        low, high = self._read_bounds(low_column, high_column)
        self._reject_rows(
            ((self.counts < low) | (self.counts > high)) & ~np.isin(self.counts, self.numeric_markers),
            f"{self.response!r} lies outside {low_column} to {high_column}",
            "Leave the bounds empty where the count is exact, and the count empty where it is hidden.",
            code="count_outside_bounds",
        )
        has_bounds = ~np.isnan(low)
        if has_bounds.all():
            return low.copy(), high.copy()
        self.counts[has_bounds], self.text_codes[has_bounds] = np.nan, -1
        count_low, count_high = self.parse_counts(None, "missing", has_other_zeros=bool((high == 0).any()))
        return np.where(has_bounds, low, count_low), np.where(has_bounds, high, count_high)

    def parse_counts(
        self, censoring: Any, blank: Any, *, numbers_are_exact: bool = False, has_other_zeros: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of each count under the arguments `censoring` and `blank`.

        `has_other_zeros` is whether rows that are parsed elsewhere publish zeros.
        """
        counts, bounds = self.counts, self._parse_censoring(censoring)
        is_blank = np.isnan(counts) & (self.text_codes < 0)
        marked_rows = [
            _MarkedRows(counts == marker, self.meanings[marker], f"the marker {marker:g}")
            for marker in self.numeric_markers
        ]
        for marked in marked_rows:
            counts[marked.mask] = np.nan
        is_censored = (counts >= bounds.low) & (counts <= bounds.high) & (not numbers_are_exact)
        self._reject_rows(
            (is_invalid_count(counts) | (counts > MAX_COUNT)) & ~is_censored,
            f"{self.response!r} is negative, infinite or fractional",
            "It must hold counts, not rates or averages. If a number is a code for a hidden cell, declare it "
            "with ",
            [Option("markers", {-1: _USUAL_RANGE}), " or ", Option("markers", {-1: "missing"}), "."],
            code="invalid_count",
        )
        low = np.where(is_censored, bounds.low, np.rint(counts))
        high = np.where(is_censored, bounds.high, np.rint(counts))

        marked_rows += self._classify_blank_rows(is_blank, blank, bounds)
        if self.texts:
            has_text = self.text_codes >= 0
            text_bounds, censored_rows = self._parse_texts()
            low[has_text], high[has_text] = text_bounds[self.text_codes[has_text]].T
            marked_rows.append(censored_rows)
        for marked in marked_rows:
            if marked.meaning == "censored":
                self._validate_censored_rows(marked, bounds, is_censored)
                low[marked.mask], high[marked.mask] = bounds.low[marked.mask], bounds.high[marked.mask]
            elif isinstance(marked.meaning, tuple):
                low[marked.mask], high[marked.mask] = marked.meaning

        # "<5" starts where a `censoring` of the same upper bound does, or else at 1 if zeros are published.
        if (lacks_low := np.isnan(low) & ~np.isnan(high)).any():
            default_low = np.where(
                bounds.high == high, bounds.low, float(has_other_zeros or (high == 0).any())
            )
            low[lacks_low] = np.minimum(default_low, high)[lacks_low]
        return low, high

    def _reject_rows(self, mask: np.ndarray, fault: str, *remedy: MessagePart, code: str) -> None:
        """Raise `DataError`, which states `fault` and lists the rows, if `mask` is True anywhere."""
        if mask.any():
            mask = np.broadcast_to(mask, len(self.table))
            labels = format_values(self.row_labels[mask])
            raise DataError(f"{fault} in {mask.sum():,} rows ({labels}). ", remedy, code=code)

    def _parse_censoring(self, censoring: Any) -> _CensoringBounds:
        """Validate the `censoring` argument, and return its bounds for each row."""
        if censoring is None:
            no_bound = np.broadcast_to(np.nan, len(self.table))
            return _CensoringBounds(no_bound, no_bound, is_per_row=False)
        if not isinstance(censoring, tuple | list | np.ndarray) or len(censoring) != 2:
            raise DataError(
                [Option("censoring"), " takes (low, high), each a number or a column name, as in (1, 9)."],
                code="invalid_argument",
            )
        is_per_row = not all(isinstance(bound, Real) for bound in censoring)
        return _CensoringBounds(*self._read_bounds(*censoring), is_per_row)

    def _read_bounds(self, low_bound: Any, high_bound: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's range from two numbers or column names, with NaN where it has none.

        A `low_bound` of -1 or inf means no range. A `high_bound` of -1 is inf.
        """
        row_count = len(self.table)
        length = 1 if isinstance(low_bound, Real) and isinstance(high_bound, Real) else row_count
        low, high = self._read_bound(low_bound, length), self._read_bound(high_bound, length)
        is_uncensored = (low == -1) | (low == np.inf)
        low[is_uncensored] = high[is_uncensored] = np.nan
        high[high == -1] = np.inf
        subject = f"The range ({low_bound!r}, {high_bound!r})"
        self._reject_rows(
            np.isnan(low) != np.isnan(high),
            f"{subject} lacks one bound",
            "Write 0 or inf if it is open.",
            code="invalid_bounds",
        )
        self._reject_rows(
            is_invalid_count(low) | is_invalid_count(high) | (low > high) | (low > MAX_COUNT),
            f"{subject} is not a range of counts",
            "Bounds are integers, 0 <= low <= high.",
            code="invalid_bounds",
        )
        return np.broadcast_to(np.rint(low), row_count), np.broadcast_to(np.rint(high), row_count)

    def _read_bound(self, bound: Any, length: int) -> np.ndarray:
        """Return `length` copies of `bound` if it is a number, and otherwise the column that it names."""
        if isinstance(bound, Real):
            return np.full(length, float(bound))
        if not has_column(self.table, bound):
            raise make_missing_column_error(bound, Option("censoring"), self.table)
        numbers, text_codes, _ = split_numbers_and_text(self.table[bound].array)
        self._reject_rows(
            text_codes >= 0,
            f"The bound {bound!r} is text",
            "Bounds are integers or inf.",
            code="invalid_bounds",
        )
        return numbers

    def _classify_blank_rows(
        self, is_blank: np.ndarray, blank: Any, bounds: _CensoringBounds
    ) -> list[_MarkedRows]:
        """Return the meanings of the empty counts. Those that are in none of the results are missing."""
        meaning = None if blank is None else _parse_meaning(blank, Option("blank"))
        description = "an empty count"
        if bounds.is_per_row and meaning != "missing":
            # A row's own range takes precedence over `blank`.
            has_range = ~np.isnan(bounds.low)
            marked_rows = [_MarkedRows(is_blank & has_range, "censored", description)]
            if isinstance(meaning, tuple):
                marked_rows.append(_MarkedRows(is_blank & ~has_range, meaning, description))
            return marked_rows
        if meaning is not None:
            return [_MarkedRows(is_blank, meaning, description)]
        self._reject_rows(
            is_blank,
            f"{self.response!r} is empty",
            [
                "If those counts were hidden for being small, give their range, as in ",
                Option("blank", _USUAL_RANGE),
            ],
            [". If nothing is known of them, pass ", Option("blank", "missing"), "."],
            code="ambiguous_blank",
        )
        return []

    def _parse_texts(self) -> tuple[np.ndarray, _MarkedRows]:
        """Return the bounds that each of `texts` gives, of shape (texts, 2), and the rows marked censored."""
        text_bounds = np.full((len(self.texts), 2), np.nan)
        # The last element is for the code -1, of the rows without text.
        is_censored, is_unknown = np.zeros((2, len(self.texts) + 1), dtype=bool)
        for i in np.unique(self.text_codes[self.text_codes >= 0]):
            text = normalize_text(self.texts[i])
            meaning = self.meanings.get(text) or MARKER_WORDS.get(text) or parse_range_label(text)
            is_censored[i], is_unknown[i] = meaning == "censored", meaning is None
            if isinstance(meaning, tuple):
                text_bounds[i] = meaning
        if is_unknown.any():
            # Leading digits could be a hidden count with a footnote mark.
            words = [re.sub(r"^\d+(?=\W*$)", "#", self.texts[i]) for i in np.flatnonzero(is_unknown)]
            example = words[0][:MAX_MARKER_LENGTH]
            self._reject_rows(
                is_unknown[self.text_codes],
                f"{self.response!r} holds text of unknown meaning, {format_values(map(repr, words))},",
                [
                    "Give its meaning, as in ",
                    Option("markers", {example: _USUAL_RANGE}),
                    " for a small count, or ",
                ],
                [Option("markers", {example: "missing"}), " for one that could be any size."],
                code="unknown_marker",
            )
        description = format_values(repr(self.texts[i]) for i in np.flatnonzero(is_censored))
        return text_bounds, _MarkedRows(is_censored[self.text_codes], "censored", description)

    def _validate_censored_rows(
        self, marked: _MarkedRows, bounds: _CensoringBounds, hides_number: np.ndarray
    ) -> None:
        """Raise `DataError` if `marked` rows have no range. Warn if it also hides published numbers."""
        if (lacks_range := marked.mask & np.isnan(bounds.low)).any():
            has_small_counts = ((self.counts >= _USUAL_RANGE[0]) & (self.counts <= _USUAL_RANGE[1])).any()
            remedy = Option("censoring", _USUAL_RANGE)
            self._reject_rows(
                lacks_range,
                f"{self.response!r} has no range for {marked.description}",
                "Give the publisher's range of hidden counts, as in ",
                [self._make_marker_option(marked.mask, _USUAL_RANGE) if has_small_counts else remedy, "."],
                code="missing_range",
            )
        if marked.mask.any() and hides_number.any() and not bounds.is_per_row:
            typed_range = int(bounds.low[0]), int(bounds.high[0]) if np.isfinite(bounds.high[0]) else -1
            warn(
                Option("censoring"),
                f" hides {hides_number.sum():,} published counts of {self.response!r} too. To keep them, "
                "pass ",
                [self._make_marker_option(marked.mask, typed_range), " instead."],
                code="censoring_hides_counts",
            )

    def _make_marker_option(self, mask: np.ndarray, bounds: tuple[int, int]) -> Option:
        """Return the `markers` or `blank` argument that gives `bounds` to only the rows in `mask`."""
        words = [self.texts[i] for i in np.unique(self.text_codes[mask]) if i >= 0]
        return Option("markers", dict.fromkeys(words, bounds)) if words else Option("blank", bounds)
