"""Added `Rows` for the absent cells of a spatial fit."""

import numpy as np

from cenpois_spatial._utils.columns import (
    MAX_ROWS,
    find_unique_codes,
    has_column,
    pick_row_per_group,
    validate_size,
)
from cenpois_spatial.dataset.absent_rows.dropped_counts import describe_dropped_counts, validate_map_coverage
from cenpois_spatial.dataset.absent_rows.grid import find_absent_cells
from cenpois_spatial.dataset.absent_rows.policy import ABSENT_REMEDY, AbsentPolicy
from cenpois_spatial.dataset.exposure import read_exposure
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values
from cenpois_spatial.schema.markers import Interval

# The cells under published totals need no row of the design matrix, so there can be more of them.
_MAX_TOTAL_CELLS = 4 * MAX_ROWS


def apply_absent_policy(
    rows: Rows, policy: AbsentPolicy, exposure_column: str, is_counted_elsewhere: np.ndarray
) -> Rows:
    """Return `rows` with a row for each absent area, if `policy` gives the bounds of its count.

    Areas where `is_counted_elsewhere` have their cases under other ids, and are not absent. Raise `DataError`
    if absent cells are unexplained and may be small counts, or if their exposure is unknown.
    """
    assert rows.ids is not None
    if policy == "missing":
        return rows
    row_counts = np.bincount(rows.area, minlength=len(rows.ids))
    is_empty_area = (row_counts == 0) & ~is_counted_elsewhere
    if policy is None:
        validate_map_coverage(is_empty_area, rows.ids.labels)
        evidence = describe_dropped_counts(rows.low, rows.high)
        if evidence and (absent_cells := _describe_absent_cells(rows, is_counted_elsewhere)):
            raise DataError(
                f"{absent_cells}, and the table has {evidence}. Its small counts may have been dropped, and "
                "a fit to the remaining rows would bias the rates. ",
                ABSENT_REMEDY,
                code="dropped_small_counts",
            )
        return rows
    if not (absent_cells := _describe_absent_cells(rows, is_counted_elsewhere)):
        return rows
    is_grouped = rows.strata or rows.time_column is not None or np.median(row_counts[~is_empty_area]) > 1
    if is_grouped or not has_column(rows.gdf, exposure_column):
        raise DataError(
            f"{absent_cells}. Each needs its own {exposure_column!r}, which ",
            Option("absent"),
            " can take from the map only when the map has that column and the table has one row per area. ",
            _format_merge_remedy(rows, policy, exposure_column),
            code="absent_rows_need_exposure",
        )
    area = np.flatnonzero(is_empty_area)
    exposure = _read_map_exposure(rows, exposure_column, area)
    return rows.append_rows(area, low=policy[0], high=policy[1], exposure=exposure)


def _describe_absent_cells(rows: Rows, is_counted_elsewhere: np.ndarray) -> str | None:
    """Return the number and the areas of the absent cells as text, or None if there are none.

    Only the times and strata that have a fitted row are expected.
    """
    assert rows.ids is not None
    is_fitted = rows.is_fitted
    (time, time_count), (stratum, stratum_count) = (
        _renumber_fitted_codes(codes, is_fitted) for codes in (rows.time, rows.stratum)
    )
    is_absent = find_absent_cells([rows.area, time, stratum], (len(rows.ids), time_count, stratum_count))
    absent_counts = np.where(is_counted_elsewhere, 0, is_absent.sum(axis=(1, 2)))
    if not absent_counts.any():
        return None
    area_ids = rows.ids.labels[absent_counts > 0]
    return f"{absent_counts.sum():,} cells have no row (in {format_values(area_ids)})"


def _renumber_fitted_codes(codes: np.ndarray, is_fitted: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each row's index among the `codes` that some fitted row has (or -1), and their number."""
    is_used = np.bincount(codes, is_fitted) > 0
    return np.where(is_used, np.cumsum(is_used) - 1, -1)[codes], int(is_used.sum())


def _format_merge_remedy(rows: Rows, bounds: Interval, exposure_column: str) -> MessagePart:
    """Return the instructions for supplying the exposure of every cell."""
    keys = [rows.id_column or "area", *rows.strata, *([] if rows.time_column is None else [rows.time_column])]
    blank = tuple(int(bound) if bound < np.inf else -1 for bound in bounds)
    return ByInterface(
        "Merge the counts onto a population table that has every cell:\n"
        f"    counts = data.drop(columns={exposure_column!r}, errors='ignore')\n"
        f"    data = populations.merge(counts, on={keys!r}, how='left')\n"
        f"Then pass blank={blank} instead of absent=, or fill in the new rows' _low and _high columns "
        "if the table has them.",
        ["Supply every cell's with ", Option("population_file"), "."],
    )


def _read_map_exposure(rows: Rows, exposure_column: str, area: np.ndarray) -> np.ndarray:
    """Return the map's exposure at the indices `area`."""
    assert rows.ids is not None and rows.gdf is not None
    return read_exposure(rows.gdf[exposure_column].array.take(area), exposure_column, rows.ids.labels[area])


def add_prediction_rows(rows: Rows, time_count: int, exposure_column: str) -> Rows:
    """Return `rows` with a row without a count, in each stratum, for each absent area, time and outcome."""
    assert rows.ids is not None
    area_time_count = len(rows.ids) * time_count
    validate_size(area_time_count, MAX_ROWS, "areas × times", "Use fewer areas, or longer periods.")
    outcome_codes = (
        np.zeros(len(rows), np.intp)
        if rows.outcome_column is None
        else rows.factorize_column(rows.outcome_column)[0]
    )
    shape = area_time_count, int(outcome_codes.max()) + 1
    # A row with a blank outcome has the code -1, and counts towards the last outcome.
    is_absent = find_absent_cells([rows.area * time_count + rows.time, outcome_codes % shape[1]], shape)
    if not is_absent.any():
        return rows
    strata = find_unique_codes(rows.stratum)
    stratum_outcomes = outcome_codes[pick_row_per_group(rows.stratum, strata.max() + 1)[strata]]
    row_count = len(rows) + int(is_absent.sum(axis=0)[stratum_outcomes].sum())
    validate_size(row_count, MAX_ROWS, "rows with every area, time and stratum", "Use fewer of one of them.")
    area_time, stratum_index = np.nonzero(is_absent[:, stratum_outcomes])
    area, time = np.divmod(area_time, time_count)
    # The map's exposure applies only if the data's rows also take theirs from it, or are whole areas.
    uses_map_exposure = has_column(rows.gdf, exposure_column) and (
        (time_count == 1 and len(strata) == 1) or exposure_column not in rows.data.columns
    )
    exposure = _read_map_exposure(rows, exposure_column, area) if uses_map_exposure else np.nan
    return rows.append_rows(area, time, strata[stratum_index], exposure=exposure)


def find_absent_strata(rows: Rows, time_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the area, time and stratum of each absent cell whose area has other rows at that time."""
    strata = np.unique(rows.stratum[rows.is_fitted])
    area_times, area_time_index = np.unique(rows.area * time_count + rows.time, return_inverse=True)
    shape = len(area_times), len(strata)
    validate_size(shape[0] * shape[1], _MAX_TOTAL_CELLS, "cells under the totals", "Use fewer strata.")
    row_codes = [area_time_index, _renumber_fitted_codes(rows.stratum, rows.is_fitted)[0]]
    absent_area_time, absent_stratum = find_absent_cells(row_codes, shape).nonzero()
    area, time = np.divmod(area_times[absent_area_time], time_count)
    return area, time, strata[absent_stratum]
