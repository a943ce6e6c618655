"""The column of populations or expected counts, and the rows whose exposure is zero or unknown."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cenpois_spatial._utils.columns import normalize_text, split_numbers_and_text
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.dataset.spec import DataSpec
from cenpois_spatial.demography.strata import is_demographic_column
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values, warn
from cenpois_spatial.schema.markers import MARKER_WORDS, parse_range_label

MAX_DROPPED_FRACTION = 0.02
"""The largest fraction of cells that may be left out of a fit for having a small count."""
MAX_MARKER_LENGTH = 60
"""The most characters of a marker that an error quotes in its suggested `markers`."""

_UNKNOWN_EXPOSURE_WORDS = {*MARKER_WORDS, "not applicable", "na", "n/a", "null", "-", "."}


def parse_exposure_arguments(
    spec: DataSpec, *, is_required: bool, is_binomial: bool
) -> tuple[str | None, Any]:
    """Return the argument that is set, "population" or "expected", and its column, or (None, None)."""
    if spec.population is not None and spec.expected is not None:
        raise DataError(
            "Give ",
            Option("population"),
            " or ",
            Option("expected"),
            ", not both.",
            code="conflicting_arguments",
        )
    if spec.population is not None:
        return "population", spec.population
    if is_binomial:
        raise DataError(
            "A binomial fit needs the number of trials: name its column with ",
            [Option("population"), "."],
            code="exposure_required",
        )
    if spec.expected is not None:
        return "expected", spec.expected
    if is_required:
        raise DataError(
            ["Name the column of populations with ", Option("population")],
            [", or of expected counts with ", Option("expected"), "."],
            code="exposure_required",
        )
    return None, None


def read_exposure(
    values: Any, column_name: str, row_labels: Any, markers: Mapping[Any, Any] | None = None
) -> np.ndarray:
    """Parse `values` as exposures, with NaN where they are unknown or hidden.

    The keys of the counts' `markers` also hide an exposure. `row_labels` identify the rows in errors.
    """
    numbers, text_codes, texts = split_numbers_and_text(values)
    known_words = _UNKNOWN_EXPOSURE_WORDS | set(map(normalize_text, markers or ()))
    invalid_codes = [i for i, text in enumerate(texts) if not _is_marker_or_range(text, known_words)]
    if invalid_codes:
        raise DataError(
            f"The exposure {column_name!r} holds text ({format_values(texts[i] for i in invalid_codes)}) for "
            f"{format_values(row_labels[np.isin(text_codes, invalid_codes)])}. Write numbers, or leave it "
            "empty where it is unknown. If the text marks hidden cells, give its meaning, as in ",
            [Option("markers", {texts[invalid_codes[0]][:MAX_MARKER_LENGTH]: (1, 9)}), "."],
            code="invalid_exposure",
        )
    if (is_invalid := (numbers < 0) | (numbers == np.inf)).any():
        raise DataError(
            f"The exposure {column_name!r} is negative or infinite for "
            f"{format_values(row_labels[is_invalid])}. Give it without a logarithm, and leave it empty where "
            "it is unknown.",
            code="invalid_exposure",
        )
    return numbers


def _is_marker_or_range(text: str, marker_words: set[str]) -> bool:
    """Return whether `text` is one of the normalised `marker_words`, or a range such as "<5"."""
    normalized = normalize_text(text)
    return normalized in marker_words or parse_range_label(normalized) is not None


def validate_exposure(
    rows: Rows, column: str, grouping_columns: list[str], markers: Mapping[Any, Any] | None
) -> dict[str, int]:
    """Return the number of rows that have a count but no usable exposure in `column`, by reason.

    Raise `DataError` if leaving them out would bias the fit. A level of `grouping_columns` that has no
    exposure in any row causes no bias.
    """
    column_name, has_count = rows.get_original_name(column), rows.low >= 0
    is_zero = (rows.exposure == 0) & has_count
    if (is_impossible := is_zero & (rows.low > 0)).any():
        raise DataError(
            f"The exposure {column_name!r} is 0 where the count is above 0, for "
            f"{format_values(rows.get_row_labels(is_impossible))}. Correct it, or leave it empty to exclude "
            "those rows from the fit.",
            code="zero_exposure",
        )
    is_unknown = np.isnan(rows.exposure) & has_count
    if not is_unknown.any():
        return {"zero exposure": int(is_zero.sum())}
    is_hidden = is_unknown & _is_hidden_exposure(rows, column, markers)
    if is_hidden.any():
        warn(
            f"{is_hidden.sum():,} rows have a hidden {column_name!r} and are left out of the fit: "
            f"{format_values(rows.get_row_labels(is_hidden))}.",
            code="hidden_exposure",
        )
    if (is_missing := is_unknown & ~is_hidden).any():
        _validate_dropped_fraction(rows, column_name, is_missing, grouping_columns)
        warn(
            f"{is_missing.sum():,} rows have no {column_name!r} and are left out of the fit: "
            f"{format_values(rows.get_row_labels(is_missing))}.",
            code="missing_exposure",
        )
    return {
        "no exposure": int(is_missing.sum()),
        "hidden exposure": int(is_hidden.sum()),
        "zero exposure": int(is_zero.sum()),
    }


def _is_hidden_exposure(rows: Rows, column: str, markers: Mapping[Any, Any] | None) -> np.ndarray:
    """Return whether each row's exposure is hidden as small, as "<5" is.

    Such rows are excluded for their exposure and not for their count, which causes no bias.
    """
    _, text_codes, texts = split_numbers_and_text(rows.get_column(column))
    range_words = {normalize_text(word) for word, meaning in (markers or {}).items() if meaning != "missing"}
    # The last element is for the code -1, of the rows without text.
    return np.array([*(_is_marker_or_range(text, range_words) for text in texts), False])[text_codes]


def _validate_dropped_fraction(
    rows: Rows, column_name: str, is_dropped: np.ndarray, grouping_columns: list[str]
) -> None:
    """Raise `DataError` if over `MAX_DROPPED_FRACTION` of the rows are dropped and are zero or hidden."""
    has_exposure = ~np.isnan(rows.exposure)
    is_relevant = np.ones(len(rows), dtype=bool)
    if has_exposure.any():
        # Ignore levels that never have an exposure, such as the age "Not Stated".
        for column in {*grouping_columns, *filter(is_demographic_column, rows.data.columns)}:
            if column in grouping_columns or rows.count_levels(column) <= len(rows) / 2:
                level = rows.factorize_column(column)[0] + 1
                is_relevant &= (np.bincount(level, has_exposure) > 0)[level]
    is_small = is_dropped & is_relevant & ((rows.low < rows.high) | (rows.high == 0)) & np.isfinite(rows.high)
    if is_small.sum() > MAX_DROPPED_FRACTION * is_relevant.sum():
        raise DataError(
            f"{is_small.sum():,} of {is_relevant.sum():,} cells are hidden or zero and have no "
            f"{column_name!r} ({format_values(rows.get_row_labels(is_small))}). Without them the fit would "
            "use only the larger counts, and overstate the rates. Export the table again with zero and "
            "suppressed values shown, or supply the populations ",
            ByInterface(
                "(population= in read_wonder, population_file= in fit_file)",
                ["with ", Option("population_file")],
            ),
            ".",
            code="small_counts_need_exposure",
        )
