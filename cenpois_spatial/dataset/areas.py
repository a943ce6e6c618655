"""The map of a `Problem`, and the diagnostics on areas that lack rows or are not on it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import is_numeric
from cenpois_spatial.dataset.input_rows import InputRows
from cenpois_spatial.dataset.problem import Areas
from cenpois_spatial.geography.fips import COUNTY_CODE_WIDTH
from cenpois_spatial.geography.graph import build_adjacency, find_geometry_column
from cenpois_spatial.schema.roles import ColumnRole, has_role

_LABEL_ROLES = frozendict(name=ColumnRole.AREA_LABEL, state=ColumnRole.STATE_LABEL)


def build_areas(inputs: InputRows, needs_graph: bool) -> Areas:
    """Return the map's labels, geometry and adjacency.

    Unless `needs_graph`, a map without geometry or `graph` has no neighbours, and is not an error.
    """
    gdf, ids, graph = inputs.rows.gdf, inputs.rows.ids, inputs.spec.graph
    assert gdf is not None and ids is not None
    if graph is None and not needs_graph and find_geometry_column(gdf) is None:
        adjacency = sparse.csr_array((len(gdf), len(gdf)))
    else:
        adjacency = build_adjacency(gdf, ids, graph, require_neighbours=needs_graph)
    frame = _copy_map_columns(gdf, inputs.map_id_column, inputs.columns.formula.response)
    return Areas(frame, inputs.map_id_column, adjacency)


def _copy_map_columns(gdf: pd.DataFrame, id_column: str | None, response: str) -> pd.DataFrame:
    """Return a copy of the map's ids and geometry, with any area and state names as `name` and `state`."""
    columns = gdf.columns.tolist()
    new_names = {
        name: name for name in (id_column, *_LABEL_ROLES, find_geometry_column(gdf)) if name in columns
    }
    for column in columns:
        label = _infer_label_name(column)
        if label and column not in new_names and label not in new_names.values():
            first_value = gdf[column].iat[0]
            if isinstance(first_value, str) and not first_value.isdecimal():
                new_names[column] = label
    indices = [i for i, column in enumerate(columns) if column in new_names and column != response]
    frame = (gdf if len(indices) == len(columns) else gdf.take(indices, axis=1)).copy()
    return frame if all(old == new for old, new in new_names.items()) else frame.rename(columns=new_names)


def _infer_label_name(column: object) -> str | None:
    """Return "name" or "state" if the name of `column` says that it labels areas or states, or None."""
    return next((label for label, role in _LABEL_ROLES.items() if has_role(column, role)), None)


def build_area_notes(inputs: InputRows) -> dict[str, Any]:
    """Return the entries of `Problem.notes` on areas without rows and on rows that are not on the map."""
    rows = inputs.rows
    assert rows.ids is not None
    row_counts = np.bincount(rows.area[rows.area >= 0], minlength=len(rows.ids))
    notes: dict[str, Any] = {
        "areas_left_out": inputs.off_map_reasons,
        "areas_without_rows": [str(area_id) for area_id in rows.ids.labels[row_counts == 0]],
    }
    if inputs.off_map_reasons:
        notes["area_names"] = _find_county_names(rows.data, inputs.row_labels, rows.area < 0)
    return notes


def _find_county_names(table: pd.DataFrame, county_codes: np.ndarray, mask: np.ndarray) -> dict[str, str]:
    """Return the county name, by code, of the rows of `table` in `mask`. Empty if it has no names."""
    for column in table.columns:
        if has_role(column, ColumnRole.AREA_LABEL) and not is_numeric(table[column]):
            pairs = zip(county_codes[mask], table[column].to_numpy()[mask], strict=True)
            return {str(code).zfill(COUNTY_CODE_WIDTH): name for code, name in pairs if isinstance(name, str)}
    return {}
