"""Grouping columns that partition the map, such as states, so that each group is fitted on its own areas."""

from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    add_index_columns,
    factorize,
    flag_within_group_differences,
    has_column,
)
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.geography.ids import format_fips_code, get_map_ids, get_row_ids


def find_map_indices(data: pd.DataFrame, gdf: pd.DataFrame, area: Any) -> np.ndarray:
    """Return the index in the map `gdf` of each row of `data`, or -1 if its id is not on the map."""
    return get_map_ids(gdf, area, data)[0].find_name_indices(get_row_ids(data, gdf, area))


def add_map_columns(data: pd.DataFrame, gdf: pd.DataFrame, area: Any, names: list[str]) -> pd.DataFrame:
    """Return `data` with those of the columns `names` that it lacks, copied from the map `gdf`.

    A county that the map is known to lack takes its state's values, because the state's total includes it.
    If those are not constant, its rows are dropped with a warning.
    """
    data = add_index_columns(data.dropna(how="all"))
    map_columns = [name for name in names if not has_column(data, name)]
    if not map_columns:
        return data
    ids, labels = get_map_ids(gdf, area, data)[0], get_row_ids(data, gdf, area)
    indices = ids.find_name_indices(labels)
    if len(unmatched := np.flatnonzero(indices < 0)):
        codes = list(map(format_fips_code, labels[unmatched]))
        reasons = ids.explain_unmapped_codes(codes)
        unknown_labels = [
            label for label, code in zip(labels[unmatched], codes, strict=True) if code not in reasons
        ]
        if unknown_labels:
            raise DataError(
                f"The map lacks the ids {format_values(unknown_labels)}, so their "
                f"{format_values(map_columns)} is unknown. Correct them, or drop their rows.",
                code="unknown_area_id",
            )
        state_rows = _find_state_rows(gdf[map_columns], ids.labels)
        indices[unmatched] = state_rows.reindex([code[:2] for code in codes], fill_value=-1)
    is_mapped = indices >= 0
    if not is_mapped.all():
        warn(
            f"The map lacks these county codes, so their rows are left out: "
            f"{format_values(labels[~is_mapped])}.",
            code="areas_off_map",
        )
    return data[is_mapped].assign(**{name: gdf[name].array.take(indices[is_mapped]) for name in map_columns})


def _find_state_rows(attributes: pd.DataFrame, county_ids: np.ndarray) -> pd.Series:
    """Return the index of one row, by state code, for each state in which `attributes` are constant."""
    state_codes = [format_fips_code(county_id)[:2] for county_id in county_ids]
    rows = attributes.assign(_row=range(len(attributes)), _state=state_codes)
    rows = rows.drop_duplicates([*attributes.columns, "_state"]).drop_duplicates("_state", keep=False)
    return rows.set_index("_state")["_row"]


def compute_region_codes(data: pd.DataFrame, gdf: pd.DataFrame, area: Any, by: list[str]) -> list[np.ndarray]:
    """Return an array of every area's region code for each column of `by` that partitions the map.

    Such a column is constant within each area, and its value is known for every area.
    """
    indices = find_map_indices(data, gdf, area)
    is_mapped = indices >= 0
    partitions = []
    for name in by:
        codes = factorize(data[name].array)[0][is_mapped]
        if not is_mapped.any() or flag_within_group_differences(codes, indices[is_mapped]).any():
            continue
        region_codes = np.full(len(gdf), -1)
        region_codes[indices[is_mapped]] = codes
        # Only the map has the region of an area without rows. Dropping that area would hide its absence.
        if has_column(gdf, name):
            partitions.append(factorize(gdf[name].array)[0])
        elif (region_codes >= 0).all():
            partitions.append(region_codes)
    return partitions
