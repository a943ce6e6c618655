"""Checks of cells that have several rows: duplicates, counts copied by a merge, and unmodelled outcomes."""

from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, flag_within_group_differences
from cenpois_spatial.dataset.checks.shared_populations import (
    make_unmodelled_outcome_error,
)
from cenpois_spatial.dataset.formula import ParsedFormula
from cenpois_spatial.dataset.grouping_columns import GroupingColumns
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, format_values

# If every row has the same exposure and it is below this, the rows are units of a design: people, or plots.
_MIN_AREA_POPULATION = 100
# Counts of this size or more are seldom equal by chance in the rows of a cell.
_MIN_DISTINCTIVE_COUNT = 5
# Counts are copies if they are equal in this number, and this fraction, of the cells with such a count.
_MIN_COPIED_CELLS = 3
_MIN_COPIED_FRACTION = 0.8


def validate_repeated_rows(
    rows: Rows,
    formula: ParsedFormula,
    cell: np.ndarray,
    unmodelled: GroupingColumns,
    formula_columns: list[str],
) -> None:
    """Raise `DataError` if several rows of a cell count the same events or the same population.

    `cell` codes each row's area, time and stratum. The `unmodelled` columns vary within some cells.
    """
    county_parts = [name for name in unmodelled.other if name == "source_fips"]
    population_codes = rows.get_level_codes([*unmodelled.demographic, *unmodelled.temporal, *county_parts])
    group = combine_codes([cell, *population_codes], len(rows))
    is_repeated = _has_duplicate(group)
    if not is_repeated.any():
        return
    cause_columns = [name for name in unmodelled.outcome if rows.varies_within(name, group)]
    other_columns = [name for name in unmodelled.other if rows.varies_within(name, group)]
    exposure_group = combine_codes([group, pd.factorize(rows.exposure)[0]], len(rows))
    _validate_no_duplicates(rows, exposure_group, [*cause_columns, *other_columns])
    if cause_columns:
        raise make_unmodelled_outcome_error(rows, formula, cause_columns)
    other_columns.sort(key=lambda name: (rows.is_measure(name), rows.count_levels(name)))
    _validate_no_copied_counts(rows, group, is_repeated, other_columns)

    is_comparable = is_repeated & (rows.exposure > 0)
    if not is_comparable.any() or _has_duplicate(exposure_group)[is_comparable].mean() <= 1 / 2:
        return
    exposures = rows.exposure[rows.exposure > 0]
    if np.ptp(exposures) == 0 and exposures[0] < _MIN_AREA_POPULATION:
        return
    varying_columns = [name for name in other_columns if rows.varies_within(name, exposure_group)]
    # A covariate that varies among them, such as the day's temperature, makes them separate observations.
    if not any(name in formula_columns for name in varying_columns):
        raise make_unmodelled_outcome_error(rows, formula, varying_columns[:1])


def _has_duplicate(codes: np.ndarray) -> np.ndarray:
    """Return whether each of `codes` occurs more than once."""
    return np.bincount(codes)[codes] > 1


def _validate_no_duplicates(rows: Rows, group: np.ndarray, varying_columns: list[Any]) -> None:
    """Raise `DataError` if two rows of a `group` have the same count and the same `varying_columns`."""
    count_codes = [pd.factorize(bound)[0] for bound in (rows.low, rows.high)]
    is_duplicate = _has_duplicate(
        combine_codes([group, *count_codes, *rows.get_level_codes(varying_columns)], len(rows))
    )
    if is_duplicate.any():
        raise DataError(
            f"{is_duplicate.sum():,} rows are duplicates, identical in every column "
            f"({format_values(rows.get_row_labels(is_duplicate))}), as after a bad merge. ",
            ByInterface("Drop the copies with data.drop_duplicates()", "Remove the copies"),
            ", or, if they are different cells, keep the column that distinguishes them.",
            code="duplicate_rows",
        )


def _validate_no_copied_counts(
    rows: Rows, group: np.ndarray, is_repeated: np.ndarray, varying_columns: list[Any]
) -> None:
    """Raise `DataError` if the rows of most groups repeat one count, as after a merge with ZIP codes."""
    is_distinctive_row = is_repeated & (rows.low == rows.high) & (rows.low >= _MIN_DISTINCTIVE_COUNT)
    is_distinctive = np.bincount(group, is_distinctive_row) > 0
    is_copied = is_distinctive & (np.bincount(group, flag_within_group_differences(rows.low, group)) == 0)
    if is_copied.sum() >= max(_MIN_COPIED_CELLS, _MIN_COPIED_FRACTION * is_distinctive.sum()):
        raise DataError(
            "The rows of an area repeat the same count "
            f"({format_values(rows.get_row_labels(is_copied[group]))}) and differ in "
            f"{format_values(varying_columns)}, as after a merge with a finer table, so each case would "
            "count several times. Keep one row for each count.",
            code="copied_counts",
        )
