"""Checks for covariates that would be misread: codes for missing values, and numbers stored as text."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    factorize_sorted,
    normalize_text,
    parse_number,
    split_numbers_and_text,
)
from cenpois_spatial.dataset.formula import quote_column
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.demography.strata import is_demographic_column
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

DROP_COVARIATE_REMEDY: MessagePart = [
    "Fill in those values, or drop the covariate or those rows",
    ByInterface("", [" with ", Option("without")]),
    ".",
]

# The codes for a missing value in surveys and Census Bureau files: -999, 9999, 999.9, -666666666, -1, -9.
_SENTINEL_PATTERN = re.compile(r"-[1789]|-?(9{2,}[78]?|8{3,}|7{3,})(\.9+)?|-(88|77)|-([2356])\4{5,}")
# The magnitude of the smallest sentinel that has several digits. The others could be temperatures or scores.
_MIN_LONG_SENTINEL = 77
# A sentinel is isolated if its distance from the other values is over this multiple of their range or, for
# a one-digit sentinel, of their median spacing. That spacing needs this number of distinct values.
_GAP_MULTIPLE = 3
_MIN_SPACED_VALUES = 4

_FORMATTED_NUMBER = re.compile(r"[$€£]? ?[+-]?[\d.,]*\d ?%?")
# A text column holds numbers if at least this number, and this fraction, of its levels are numbers.
_MIN_NUMERIC_LEVELS = 3
_MIN_NUMERIC_FRACTION = 0.6
# Up to this number of distinct integers, with no other text, are class codes even if they seldom repeat.
_MAX_TEXT_CODES = 10
# The number of non-numeric levels whose rows an error lists.
_MAX_LISTED_LEVELS = 50

# The most covariates that enter a default formula.
_MAX_DEFAULT_COVARIATES = 6
# Up to this number of distinct integers that repeat could be class codes.
_MAX_CLASS_CODES = 12
# Above this R² on the other covariates, a covariate's coefficient is not interpretable.
_MAX_R_SQUARED = 0.9
# R² is computed only with over this many complete rows for each covariate.
_MIN_ROWS_PER_COVARIATE = 3
# Added to the diagonal of the correlation matrix, so that it can be inverted even if it is singular.
_RIDGE = 1e-9


def validate_no_sentinels(rows: Rows, name: str, numbers: np.ndarray) -> None:
    """Raise `DataError` if the covariate `name` has a code such as -999, far from its other `numbers`."""
    finite_numbers = numbers[np.isfinite(numbers)]
    if not len(finite_numbers) or not (
        _is_sentinel(finite_numbers.min()) or _is_sentinel(finite_numbers.max())
    ):
        return
    values = np.unique(finite_numbers)
    start, stop = 0, len(values)
    while start < stop and values[start] < 0 and _is_sentinel(values[start]):
        start += 1
    while start < stop and values[stop - 1] > 0 and _is_sentinel(values[stop - 1]):
        stop -= 1
    regular_values = values[start:stop]
    if len(regular_values) < 2:
        return
    for sentinel in [*values[:start], *values[stop:]]:
        if _is_isolated(sentinel, regular_values, is_repeated=(finite_numbers == sentinel).sum() > 1):
            raise DataError(
                f"The covariate {name!r} is {sentinel:.10g} for "
                f"{format_values(rows.get_row_labels(numbers == sentinel))}, far from its other values "
                f"({regular_values[0]:.4g} to {regular_values[-1]:.4g}), so it looks like a code for a "
                "missing value. ",
                DROP_COVARIATE_REMEDY,
                code="coded_covariate",
            )


def _is_sentinel(number: float) -> bool:
    return _SENTINEL_PATTERN.fullmatch(f"{number:.10g}") is not None


def _is_isolated(sentinel: float, values: np.ndarray, is_repeated: bool) -> bool:
    """Return whether `sentinel` is too far from the sorted, distinct `values` to be one of them."""
    gap, is_nonnegative = max(values[0] - sentinel, sentinel - values[-1]), values[0] >= 0
    if sentinel <= -_MIN_LONG_SENTINEL and is_nonnegative:
        return True
    if abs(sentinel) >= _MIN_LONG_SENTINEL:
        return bool(gap > _GAP_MULTIPLE * (values[-1] - values[0]))
    if not is_nonnegative or len(values) < _MIN_SPACED_VALUES or not (is_repeated or (values % 1 != 0).any()):
        return False
    interquartile_range = np.ptp(np.quantile(values, [0.25, 0.75]))
    return bool(gap > max(interquartile_range / 2, _GAP_MULTIPLE * np.median(np.diff(values))))


def validate_text_levels(rows: Rows, name: str, levels: list[Any], is_declared_categorical: bool) -> None:
    """Raise `DataError` if the text `levels` of the covariate `name` are misspelled, or are numbers.

    Numbers are allowed if `is_declared_categorical`, as by C(name) in the formula.
    """
    texts = [normalize_text(level) for level in levels]
    if len(set(texts)) < len(texts):
        duplicate_indices = np.flatnonzero(pd.Index(texts).duplicated(keep=False))
        raise DataError(
            f"The levels {format_values(repr(levels[i]) for i in duplicate_indices)} of {name!r} differ only "
            "in letter case, spaces or type. Spell each level one way",
            ByInterface(", or make the column a pd.Categorical"),
            ".",
            code="inconsistent_levels",
        )
    numeric_texts = [text for text in texts if _FORMATTED_NUMBER.fullmatch(text)]
    is_mostly_numeric = len(numeric_texts) >= max(_MIN_NUMERIC_LEVELS, _MIN_NUMERIC_FRACTION * len(texts))
    if is_declared_categorical or not is_mostly_numeric or is_demographic_column(name, levels):
        return
    unparsed_levels = [level for level, text in zip(levels, texts, strict=True) if parse_number(text) is None]
    # Integers that repeat are codes, such as those of states or years.
    is_code_list = len(texts) < rows.is_fitted.sum() / 2 or (
        len(texts) <= _MAX_TEXT_CODES and not unparsed_levels
    )
    if is_code_list and all(map(str.isdecimal, numeric_texts)):
        return
    codes, all_levels = rows.factorize_column(name)
    is_unparsed = np.isin(codes, [all_levels.index(level) for level in unparsed_levels[:_MAX_LISTED_LEVELS]])
    row_labels = rows.get_row_labels(is_unparsed)
    examples = f" ({format_values(map(repr, unparsed_levels))}, for {format_values(row_labels)})"
    raise DataError(
        f"The covariate {name!r} holds numbers stored as text{examples if unparsed_levels else ''}, so each "
        "value would be a level. ",
        ByInterface("Correct those cells and convert it with pd.to_numeric", "Correct those cells"),
        f", or write C({name}) for levels.",
        code="numbers_as_text",
    )


def select_default_covariates(table: pd.DataFrame, response: str = "count") -> list[str]:
    """Return the numeric columns of a covariates `table` that enter the default formula.

    Raise `DataError`, which suggests a formula for `response`, if the choice is ambiguous.
    """
    numbers_by_name = {}
    for name, column in table.items():
        numbers, text_codes, _ = split_numbers_and_text(column.array)
        # A column with a few words among its numbers is kept, so that the fit reports those cells.
        is_mostly_numeric = np.isfinite(numbers).sum() > (text_codes >= 0).sum()
        if is_mostly_numeric and not infer_column_role(name) and len(factorize_sorted(column.array)[1]) > 1:
            numbers_by_name[str(name)] = numbers
    if ambiguity := _describe_ambiguity(numbers_by_name):
        example_terms = map(quote_column, list(numbers_by_name or map(str, table.columns))[:2])
        raise DataError(
            f"The covariates need a formula, since {ambiguity}. Choose among "
            f"{format_values(table.columns, 12)}, as in ",
            Option("formula", f"{quote_column(response)} ~ {' + '.join(example_terms)}"),
            ", and write C(name) for a column of classes.",
            code="ambiguous_covariates",
        )
    return list(numbers_by_name)


def _describe_ambiguity(numbers_by_name: dict[str, np.ndarray]) -> str | None:
    """Return the reason why these columns cannot all be linear terms by default, or None."""
    if not numbers_by_name:
        return "none of its columns holds numbers that vary"
    for name, numbers in numbers_by_name.items():
        values = np.unique(numbers[np.isfinite(numbers)])
        has_few_values = len(values) <= min(_MAX_CLASS_CODES, np.isfinite(numbers).sum() / 2)
        is_integer = not (values % 1).any()
        if len(values) > 2 and is_integer and (has_few_values or has_role(name, ColumnRole.CLASS_CODE)):
            return f"{name!r} could hold codes of classes as well as amounts"
    if len(numbers_by_name) > _MAX_DEFAULT_COVARIATES:
        return f"there are {len(numbers_by_name)} of them"
    matrix = np.array(list(numbers_by_name.values()))
    matrix = matrix[:, np.isfinite(matrix).all(axis=0)]
    if 1 < len(matrix) < matrix.shape[1] / _MIN_ROWS_PER_COVARIATE and matrix.std(axis=1).all():
        r_squared = 1 - 1 / np.diag(np.linalg.inv(np.corrcoef(matrix) + _RIDGE * np.eye(len(matrix))))
        if r_squared.max() > _MAX_R_SQUARED:
            name = list(numbers_by_name)[int(r_squared.argmax())]
            return f"{name!r} is nearly a linear combination of the others, as an index is of its parts"
    return None
