"""Checks for unexplained absent cells whose counts were probably dropped for being small.

A fit to the remaining rows would overstate the rates. Each check applies only if `absent` is unspecified.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.absent_rows.grid import find_absent_cells
from cenpois_spatial.dataset.absent_rows.policy import ABSENT_REMEDY
from cenpois_spatial.dataset.absent_rows.wonder_query import (
    find_omitted_cells,
    get_omitted_bounds,
    has_pooled_counties,
)
from cenpois_spatial.dataset.exposure import MAX_DROPPED_FRACTION
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values, warn
from cenpois_spatial.geography.fips import NEW_COUNTIES, PLANNING_REGIONS
from cenpois_spatial.geography.states import STATES_AND_DC
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.schema.names import to_snake_case

# Publishers drop the counts below 5, 10, 11, 16 or 20. A minimum count far above these implies no threshold.
_MIN_THRESHOLD = 5
_MAX_THRESHOLD = 25
# A minimum positive count of 2 to 4 implies a threshold only if at least this many rows have it.
_MIN_ROWS_AT_THRESHOLD = 5
# An export's threshold is known. A minimum count within this multiple of it suggests omitted rows.
_MAX_THRESHOLD_MULTIPLE = 10
# If a larger fraction of the map's areas have no rows, the map probably covers more than the data.
_MAX_EMPTY_AREA_FRACTION = 0.5

_EXPORT_AGAIN = "Export again with zero and suppressed values shown"
_CUT_MAP_REMEDY: MessagePart = [" If the query excluded those areas, pass ", Option("cut_map", True), "."]
POPULATION_REMEDY: MessagePart = [
    f"{_EXPORT_AGAIN}, or supply every county's population with ",
    Option("population_file"),
    ".",
]


def validate_map_coverage(is_empty_area: np.ndarray, area_ids: np.ndarray) -> None:
    """Raise `DataError` if most of the map's areas have no rows."""
    if is_empty_area.mean() > _MAX_EMPTY_AREA_FRACTION:
        raise DataError(
            f"{is_empty_area.sum():,} of the map's {len(is_empty_area):,} areas have no rows "
            f"({format_values(area_ids[is_empty_area])}). If the data cover a part of the map, restrict the "
            "map to that part",
            ByInterface("", [", or pass ", Option("cut_map", True)]),
            [". ", ABSENT_REMEDY],
            code="map_exceeds_data",
        )


def describe_dropped_counts(low: np.ndarray, high: np.ndarray) -> str | None:
    """Return the evidence in the count bounds `low` and `high` that small counts were dropped, or None."""
    if not (low == 0).any():
        return "no zeros and no hidden count that could be zero"
    positive_counts = low[high > 0]
    min_count = positive_counts.min(initial=np.inf)
    is_frequent = (positive_counts == min_count).sum() >= _MIN_ROWS_AT_THRESHOLD
    if _MIN_THRESHOLD <= min_count < np.inf or (min_count >= 2 and is_frequent):
        return f"zeros but no other count below {min_count:.0f}"
    return None


def warn_absent_states(rows: Rows) -> bool:
    """Warn if a table of only some states has no counts below a threshold. Return True if it warned.

    A map that was made from the table's own states cannot show which states are absent.
    """
    assert rows.ids is not None
    is_by_state = to_snake_case(rows.id_column) in ("state", "state_fips", "state_code")
    if not is_by_state or len(rows.ids) >= len(STATES_AND_DC):
        return False
    low, high = rows.low[rows.is_fitted], rows.high[rows.is_fitted]
    min_count = low[high > 0].min(initial=np.inf)
    if not _MIN_THRESHOLD <= min_count <= _MAX_THRESHOLD or (low < high).any():
        return False
    warn(
        f"The table has {len(rows.ids)} states, no hidden count and no count from 1 to {min_count - 1:.0f}. "
        "If its small counts were dropped, some states may be absent and the rates overstated: export it "
        "again with those rows. If it is complete, pass ",
        [Option("absent", "missing"), "."],
        code="possibly_absent_states",
    )
    return True


def warn_unexplained_gaps(export: Export) -> str:
    """Warn if an export has absent cells and no footer. Return a note for the summary, or "" if it has not.

    Only the footer states why rows were omitted, so without it they cannot be restored.
    """
    area_column = export.area_column
    has_footer = export.footer.query_date or get_omitted_bounds(export)
    if has_footer or area_column is None or has_pooled_counties(export):
        return ""
    min_count, threshold = export.cells[f"{export.count_column}_low"].min(), export.suppressed_range[1]
    # Counts that start just above the threshold suggest that whole states were omitted, so expect all states.
    expects_all = area_column == "state_fips" and threshold < min_count <= _MAX_THRESHOLD_MULTIPLE * threshold
    absent_count = len(find_omitted_cells(export, None if expects_all else export.cells))
    if not absent_count:
        return ""
    note = (
        f"The export has lost its footer and lacks {absent_count:,} cells. Small rows may be absent: if "
        "WONDER left them out as zero or suppressed, the rates are too high."
    )
    warn(f"{note} Use the unedited export.", code="missing_footer")
    return note


def validate_county_coverage(
    export: Export, table: pd.DataFrame, county_codes: pd.Series, group_columns: Sequence[str], file_name: str
) -> bool:
    """Return whether `table`, the rows of `export`, has each of `county_codes` in each group.

    Counties that do not exist in all years are not expected. Raise `DataError` if over `MAX_DROPPED_FRACTION`
    of the cells are absent and small counts were, or may have been, omitted.
    """
    is_replaced = county_codes.str.startswith("09") & table["fips"].isin(PLANNING_REGIONS).any()
    expected_codes = pd.Index(county_codes[~is_replaced & ~county_codes.isin(NEW_COUNTIES)])
    expected_rows = table[table["fips"].isin(expected_codes)]
    group = combine_codes(
        [pd.factorize(expected_rows[name])[0] for name in group_columns], len(expected_rows)
    )
    shape = len(expected_codes), group.max(initial=-1 if group_columns else 0) + 1
    is_absent = find_absent_cells([expected_codes.get_indexer(expected_rows["fips"]), group], shape)
    absent_count = int(is_absent.sum())
    if absent_count <= MAX_DROPPED_FRACTION * is_absent.size:
        return absent_count == 0
    if get_omitted_bounds(export):
        raise DataError(
            f"WONDER omitted rows from {file_name}, and {absent_count:,} of its {is_absent.size:,} cells are "
            "in counties that are also absent from the populations. ",
            [POPULATION_REMEDY, _CUT_MAP_REMEDY],
            code="absent_rows_need_exposure",
        )
    if not (table[f"{export.count_column}_low"] < table[f"{export.count_column}_high"]).any():
        raise DataError(
            f"{file_name} lacks {absent_count:,} of {is_absent.size:,} cells and has no suppressed row, and "
            "no footer gives the reason. If small counts were omitted, the remaining rows overstate the "
            f"rates. {_EXPORT_AGAIN}, or pass ",
            [Option("absent", (0, 9)), ".", _CUT_MAP_REMEDY],
            code="dropped_small_counts",
        )
    return False
