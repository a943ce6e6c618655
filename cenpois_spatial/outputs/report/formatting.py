"""Formatting of the estimates and sentences in the report."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

# The report says "very probably" beyond these probabilities.
_HIGH_PROBABILITY, _LOW_PROBABILITY = 0.95, 0.05
MAX_DECIMALS = 8
MIN_MAGNITUDE = 1e-12  # The floor of a value whose logarithm is taken.
_MIN_SCIENTIFIC_VALUE = 1e9


class Sentence(NamedTuple):
    """A sentence, with the prefix that names its cause. The prefix is empty in a fit of one cause."""

    cause_prefix: str
    text: str


def group_into_paragraphs(sentences: Iterable[Sentence]) -> list[str]:
    """Return one paragraph for each cause, which starts with its prefix."""
    texts_by_prefix: dict[str, list[str]] = {}
    for prefix, text in sentences:
        texts_by_prefix.setdefault(prefix, []).append(text)
    return [prefix + " ".join(texts) for prefix, texts in texts_by_prefix.items()]


def count_extreme_probabilities(probabilities: pd.Series) -> tuple[int, int]:
    """Return the number of `probabilities` that are at least 95%, and the number below 5%."""
    return (probabilities >= _HIGH_PROBABILITY).sum(), (probabilities < _LOW_PROBABILITY).sum()


def format_count_or_none(count: int) -> str:
    """Return `count` with thousands separators, or "none" for 0."""
    return f"{count:,}" if count else "none"


def format_estimate(row: pd.Series, estimate_column: str = "mean") -> tuple[str, str]:
    """Return the text of the estimate in a summary `row`, and that of its interval.

    Both have three significant digits of the estimate, but no more than two of the interval's width.
    That increases if needed to show one digit of the width, or two of an estimate whose interval is positive.
    """
    estimate, lower, upper = values = row[[estimate_column, "lower", "upper"]].to_numpy(dtype=float)
    exponent, width_exponent = np.floor(np.log10(np.maximum([abs(estimate), upper - lower], MIN_MAGNITUDE)))
    preferred_decimals = min(2 - exponent, 1 - width_exponent)
    min_decimals = max(-width_exponent, 1 - exponent if lower > 0 else 0)
    decimals = int(np.clip(max(preferred_decimals, min_decimals), 0, MAX_DECIMALS))
    estimate_text, lower_text, upper_text = (_format_number(value, decimals) for value in values)
    return estimate_text, f"{lower_text} to {upper_text}"


def _format_number(value: float, decimals: int) -> str:
    text = f"{value:,.{decimals}f}" if abs(value) < _MIN_SCIENTIFIC_VALUE else f"{value:.1e}"
    return text.replace("-", "−")
