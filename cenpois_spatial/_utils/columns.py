"""Conversion of columns of any dtype to NumPy arrays, group codes, and the limits on a table's size."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError, MessagePart, format_values

# Size limits, which are checked before the memory is allocated.
MAX_ROWS = 5_000_000
MAX_AREAS = 500_000
MAX_TIMES = 20_000
MAX_COEFFICIENTS = 300
MAX_DESIGN_ENTRIES = 250_000_000
# Codes whose range is under this multiple of their number are counted, which is faster than sorting them.
_DENSE_CODE_RATIO = 8
# The rounding error allowed in a count, such as one that was computed from a rate.
_COUNT_TOLERANCE = 1e-6
# The maximum number of column names in an error message.
_MAX_LISTED_COLUMNS = 15

# An unsigned number in normalized text, with optional thousands separators.
NUMBER_PATTERN = r"(?:\d{1,3}(?:[, ]\d{3})+|\d+)(?:\.\d*)?(?:e[+-]?\d+)?|\.\d+"
# The normalized text of a missing value in a column that was cast to `str`.
_MISSING_TEXTS = {"", "nan", "none", "<na>"}


def validate_size(size: int, limit: int, unit: str, remedy: str) -> None:
    """Raise a `DataError` if `size` exceeds `limit`. The message names `unit` and ends with `remedy`."""
    if size > limit:
        raise DataError(
            f"There would be {size:,} {unit}; the limit is {limit:,}. {remedy}", code="size_limit"
        )


def validate_table(table: object, table_name: str, limit: int | None = MAX_ROWS) -> None:
    """Raise a `DataError` unless `table` is a DataFrame with 1 to `limit` rows and unique column names."""
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{table_name} must be a pandas DataFrame, not {type(table).__name__}.", code="invalid_argument"
        )
    if len(table) == 0:
        raise DataError(f"{table_name} has no rows.", code="empty_table")
    if limit is not None:
        remedy = "Split the table, or aggregate its finest groups."
        validate_size(len(table), limit, f"rows in {table_name}", remedy)
    if not table.columns.is_unique:
        duplicates = table.columns[table.columns.duplicated()]
        raise DataError(
            f"{table_name} has several columns named {format_values(duplicates)}. "
            "Rename or drop the duplicates.",
            code="duplicate_columns",
        )


def add_index_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with a column for each named index level, as of a `groupby`. The index is kept."""
    levels = [name for name in table.index.names if isinstance(name, str) and name not in table.columns]
    return table.assign(**{name: table.index.get_level_values(name) for name in levels}) if levels else table


def has_column(table: pd.DataFrame | None, name: object) -> bool:
    """Return True if `table` has the column `name`. An unhashable `name` or no `table` gives False."""
    return table is not None and isinstance(name, Hashable) and name in table.columns


def make_missing_column_error(name: object, argument: MessagePart, *tables: pd.DataFrame | None) -> DataError:
    """Return the error for a column `name` that `argument` specifies and that none of `tables` has."""
    if not isinstance(name, str | int):
        return DataError(
            argument, f" takes the name of a column, not a {type(name).__name__}.", code="invalid_argument"
        )
    columns = [*table.columns for table in tables if table is not None]
    similar_columns = [column for column in columns if normalize_text(column) == normalize_text(name)]
    if similar_columns:
        hint = f"Did you mean {similar_columns[0]!r}?"
    else:
        hint = f"The columns are {format_values(columns, _MAX_LISTED_COLUMNS)}."
    return DataError(
        f"There is no column {name!r}, which ", argument, f" names. {hint}", code="missing_column"
    )


def normalize_text(value: object) -> str:
    """Return `value` as case-folded, stripped text with single spaces between words."""
    return " ".join(str(value).split()).casefold()


def parse_number(text: str) -> float | None:
    """Return the number in normalized `text`, which may have thousands separators, or None."""
    if re.fullmatch(rf"[+-]?(?:{NUMBER_PATTERN}|inf)", text):
        return float(text.replace(",", "").replace(" ", ""))
    return None


def is_invalid_count(values: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that are negative or not integers, up to rounding error. NaN is valid."""
    rounded = np.rint(values)
    return (values < 0) | (values > rounded + _COUNT_TOLERANCE) | (values < rounded - _COUNT_TOLERANCE)


def is_numeric(values: Any) -> bool:
    """Return True if the array `values` has a boolean, integer or float dtype."""
    return values.dtype.kind in "biuf"


def to_float_array(values: Any) -> np.ndarray:
    """Return a float copy of the numeric array `values`, with NaN for missing values."""
    if isinstance(values, np.ndarray | pd.arrays.NumpyExtensionArray):
        return np.array(values, dtype=float)
    return np.array(values.to_numpy(dtype=float, na_value=np.nan))


def factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return each value's index among the unique values (-1 if it is missing), and the unique values."""
    codes, uniques = pd.factorize(unwrap_array(values))
    return codes, uniques.tolist()


def unwrap_array(values: Any) -> Any:
    """Return the NumPy array behind a `NumpyExtensionArray`, and any other array unchanged."""
    return np.asarray(values) if isinstance(values, pd.arrays.NumpyExtensionArray) else values


def split_numbers_and_text(values: Any) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Separate a column into its numbers and its other text.

    Returns
    -------
    numbers : ndarray of shape (row_count,)
        NaN where the value is text or missing.
    text_indices : ndarray of shape (row_count,)
        Each row's index in `texts`; -1 where the value is a number or missing.
    texts : list of str
        The stripped text of each unique value that is not a number.
    """
    if is_numeric(values):
        return to_float_array(values), np.full(len(values), -1), []
    codes, uniques = factorize(values)
    # The extra last element serves the code -1 of a missing value.
    numbers = np.full(len(uniques) + 1, np.nan)
    text_indices = np.full(len(uniques) + 1, -1)
    texts: list[str] = []
    for i, value in enumerate(uniques):
        text = normalize_text(value)
        if (number := parse_number(text)) is not None:
            numbers[i] = number
        elif text not in _MISSING_TEXTS:
            text_indices[i] = len(texts)
            texts.append(str(value).strip())
    return numbers[codes], text_indices[codes], texts


def factorize_sorted(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Return the result of `factorize` in sorted or categorical order, with blank text as missing."""
    if isinstance(values, pd.Categorical):
        codes, uniques = values.codes, values.categories.tolist()
        order = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=len(uniques))).tolist()
    elif is_numeric(values):
        codes, numbers = pd.factorize(unwrap_array(values), sort=True)
        return codes, numbers.tolist()
    else:
        codes, uniques = factorize(values)
        try:
            order = sorted(range(len(uniques)), key=uniques.__getitem__)
        except TypeError:  # The values are of mixed types.
            order = sorted(range(len(uniques)), key=lambda i: str(uniques[i]))
    order = [i for i in order if not isinstance(uniques[i], str) or uniques[i].strip()]
    ranks = np.full(len(uniques) + 1, -1)
    ranks[order] = np.arange(len(order))
    return ranks[codes], [uniques[i] for i in order]


def combine_codes(columns: Sequence[np.ndarray], row_count: int) -> np.ndarray:
    """Return a code for each row's combination of the codes in `columns`, consecutive from 0.

    The order is lexicographic. The code -1 of a missing value is a level like any other.
    """
    combined, code_range = np.zeros(row_count, dtype=np.intp), 1
    for codes in columns:
        radix = int(codes.max(initial=0)) + 2
        if code_range * radix > _DENSE_CODE_RATIO * row_count and code_range > row_count:
            combined, code_range = _renumber_codes(combined, code_range), row_count
        combined, code_range = combined * radix + codes + 1, code_range * radix
    return _renumber_codes(combined, code_range) if len(columns) else combined


def _renumber_codes(codes: np.ndarray, code_range: int) -> np.ndarray:
    """Return the dense ranks, from 0, of `codes` that lie in [0, `code_range`)."""
    if code_range <= _DENSE_CODE_RATIO * len(codes):
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    return pd.factorize(codes, sort=True)[0]


def find_unique_codes(codes: np.ndarray) -> np.ndarray:
    """Return the sorted unique values of the non-negative integers `codes`."""
    is_dense = codes.max(initial=0) < _DENSE_CODE_RATIO * len(codes)
    return np.flatnonzero(np.bincount(codes)) if is_dense else np.unique(codes)


def pick_row_per_group(group_codes: np.ndarray, group_count: int) -> np.ndarray:
    """Return the index of one row of each group, or -1 for a group without rows."""
    row_indices = np.full(group_count, -1)
    row_indices[group_codes] = np.arange(len(group_codes))
    return row_indices


def flag_within_group_differences(codes: np.ndarray, group_codes: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose code differs from that of one reference row of their group.

    The mask is all False if `codes` is constant within each group.
    """
    reference_rows = pick_row_per_group(group_codes, int(group_codes.max(initial=0)) + 1)
    return codes != codes[reference_rows[group_codes]]
