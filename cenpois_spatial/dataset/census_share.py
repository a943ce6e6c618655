"""The rows' populations as a ratio to the Census Bureau's totals for their counties or states."""

import numpy as np

from cenpois_spatial.dataset.grouping_columns import find_grouping_columns
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.exposure.census import ratios
from cenpois_spatial.geography.fips import COUNTY_CODE_WIDTH, STATE_CODE_WIDTH, pad_code
from cenpois_spatial.schema.roles import infer_column_role, infer_time_unit


def has_state_ids(rows: Rows) -> bool:
    """Return whether the name of the id column is that of state FIPS codes."""
    return infer_column_role(rows.id_column) == "state_fips"


def get_area_codes(rows: Rows) -> np.ndarray | None:
    """Return the FIPS code of each area of the map, or None if the ids are not such codes."""
    if rows.ids is None:
        return None
    width = STATE_CODE_WIDTH if has_state_ids(rows) else COUNTY_CODE_WIDTH
    first_id = str(rows.ids.labels[0])
    # A spreadsheet drops at most one leading zero.
    if len(first_id) < width - 1 or not pad_code(first_id).isdecimal():
        return None
    return np.array([pad_code(label, width) for label in rows.ids.labels], dtype=object)


def compute_census_ratio(
    rows: Rows, *period_codes: np.ndarray, spread: float = ratios.POPULATION_TOLERANCE
) -> float | None:
    """Return the ratio of the areas' populations in the first period to the Bureau's totals.

    `period_codes` number the rows' periods where neither the model's time nor a column's name does. The
    result is None unless the areas are US counties or states, and most are within `spread` of one ratio.
    """
    selected = rows.is_fitted
    if not selected.any() or (area_codes := get_area_codes(rows)) is None:
        return None
    first_row = selected.argmax()
    time_columns = [name for name in find_grouping_columns(rows) if infer_time_unit(name)]
    for codes in (rows.time, *period_codes, *rows.get_level_codes(time_columns)):
        selected = selected & (codes == codes[first_row])
    census = ratios.compute_census_ratio(area_codes[rows.area[selected]], rows.exposure[selected])
    return census.ratio if census and census.spread <= spread else None


def is_near_share(ratio: float | None, expected_ratio: float) -> bool:
    """Return whether a result of `compute_census_ratio` is about `expected_ratio`."""
    return ratio is not None and abs(ratio / expected_ratio - 1) < ratios.POPULATION_TOLERANCE
