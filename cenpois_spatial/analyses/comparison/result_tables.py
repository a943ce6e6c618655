"""The base class of the comparisons' results, and operations on their tables."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from cenpois_spatial.errors import warn
from cenpois_spatial.terms import validate_choice

# The decimal places of the hidden fraction in the column labels of a summary.
_HIDDEN_FRACTION_DECIMALS = 3


@dataclass(frozen=True, repr=False)
class TabularResult(ABC):
    """A result with a long `table`, whose text and HTML representations show its `summary`."""

    table: pd.DataFrame

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Return a table with one row for each method."""

    @abstractmethod
    def _get_caption(self) -> str:
        """Return the caption of the default summary."""

    def __repr__(self) -> str:
        text = self.summary().to_string(float_format=format_number, na_rep="failed")
        return f"{self._get_caption()}\n\n{text}"

    def _repr_html_(self) -> str:
        html = self.summary().to_html(float_format=format_number, na_rep="failed", border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{self._get_caption()}</b></p>{html}</div>'


def format_number(value: float) -> str:
    """Format `value` with four significant digits."""
    return f"{value:.4g}"


def pivot_by_method(table: pd.DataFrame, value_column: str, key_columns: list[str]) -> pd.DataFrame:
    """Return the mean of `value_column`, with a row for each method and a column for each key.

    The cell of a method that failed is NaN.
    """
    value_column = validate_choice("what", value_column, list(table.select_dtypes("number")))
    means = table.groupby(["method", *key_columns], sort=False)[value_column].mean()
    return means.unstack(key_columns, sort=False)


def pivot_slopes_by_threshold(table: pd.DataFrame, value_column: str) -> pd.DataFrame:
    """Return the mean of `value_column` over the slopes, by method (rows) and threshold (columns)."""
    slope_rows = select_slopes(table).round({"hidden": _HIDDEN_FRACTION_DECIMALS})
    return pivot_by_method(slope_rows, value_column, ["threshold", "hidden"])


def select_slopes(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of every term except the intercept, or all rows if there is no other term."""
    slope_rows = table[table["term"] != "Intercept"]
    return slope_rows if len(slope_rows) else table


def warn_failed_methods(outcomes: Iterable[tuple[str, str]]) -> None:
    """Warn about the methods that failed, with one warning for each distinct error message.

    `outcomes` has the method and the error message of every run; the message is empty on success. A
    method that failed several times is reported with its last message.
    """
    runs = list(outcomes)
    failed_runs = [(method, message) for method, message in runs if message]
    run_counts = Counter(method for method, _ in runs)
    failure_counts = Counter(method for method, _ in failed_runs)
    labels_by_message = defaultdict(list)
    for method, message in dict(failed_runs).items():
        label = method
        if run_counts[method] > 1:
            label += f" ({failure_counts[method]:,} of {run_counts[method]:,} runs)"
        labels_by_message[message].append(label)
    for message, labels in labels_by_message.items():
        warn(f"No estimate from {', '.join(labels)}. {message}", code="method_failed")
