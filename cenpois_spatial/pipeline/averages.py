"""Yearly averages, as in State Cancer Profiles, converted back to counts."""

import re

import numpy as np

from cenpois_spatial._utils.columns import normalize_text, split_numbers_and_text
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.periods.coverage import Coverage
from cenpois_spatial.pipeline.input_table import CountTable

# An average per year is taken over several years, and so over at least this many.
_MIN_AVERAGED_YEARS = 1.5


def convert_yearly_averages(counts: CountTable, coverage: Coverage | None) -> CountTable:
    """Multiply the count column, which holds averages per year, by the length of each row's period."""
    if coverage is None or coverage.row_lengths.min() < _MIN_AVERAGED_YEARS:
        raise DataError(
            f"{counts.get_original_name(counts.count)!r} holds averages per year, and {counts.name} does not "
            "say over which years. To convert them to counts, state the span, as in ",
            [Option("period", "2018-2022"), "."],
            code="unknown_period",
        )
    averages, label_index, labels = split_numbers_and_text(counts.table[counts.count].array)
    lengths = coverage.row_lengths
    totals = np.round(averages * lengths).astype(object)
    for index, label in enumerate(labels):
        totals[label_index == index] = [
            _scale_range_label(label, years) for years in lengths[label_index == index]
        ]
    spans = " or ".join(f"{years:.3g}" for years in np.unique(lengths))
    return counts.with_table(counts.table.assign(**{counts.count: totals}).infer_objects()).with_decision(
        "Averages", f"The published averages per year were multiplied by {spans} years, to give counts."
    )


def _scale_range_label(label: str, years: float) -> str:
    """Return the range of the total over `years`: "3 or fewer" a year is "0-15" over five years.

    A marker without a number is returned unchanged, since the user gives its range.
    """
    text = normalize_text(label)
    if match := re.fullmatch(r"(\d+) or (?:fewer|less)|(?:<=|≤) ?(\d+)", text):
        return f"0-{int(match[1] or match[2]) * years:.0f}"
    if match := re.fullmatch(r"(?:<|under|fewer than|less than) ?([1-9]\d*)", text):
        return f"0-{int(match[1]) * years - 1:.0f}"
    if re.search(r"\d", label):
        raise DataError(
            f"The average {label!r} cannot be converted to a range of counts. Write it like <5.",
            code="unknown_marker",
        )
    return label
