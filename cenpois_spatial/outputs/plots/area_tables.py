"""A fit's tables, reshaped for maps: one row of values for each panel, in the map's order of areas."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import Study

# An unnamed index level holds the areas if more than this fraction of its values are area ids.
_MIN_ID_FRACTION = 0.5


def get_area_key(study: Study) -> str:
    """Return the name by which the fit's tables are grouped by area."""
    return study.area_ids.name or "area"


def get_indexed_areas(fit: Estimates) -> pd.DataFrame:
    """Return `fit.areas`, indexed like the fit's other tables by area, cause and time."""
    return pd.DataFrame(fit.areas).set_axis(fit.study.cell_index)


def _find_area_level(study: Study, index: pd.Index) -> int | None:
    """Return the level of `index` that holds the areas, by its name or else by its values, or None."""
    area_ids = study.area_ids
    names: list[Hashable] = list(index.names)
    for level, name in enumerate(names):
        if name is not None and name in (area_ids.name, "area"):
            return level
    for level, name in enumerate(names):
        if name is None and index.unique(level).isin(area_ids).mean() > _MIN_ID_FRACTION:
            return level
    return None


def pivot_by_area(study: Study, table: pd.Series | pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Reshape `table` to one panel for each combination of its index levels other than the area.

    Return the panels' keys, with one row for each panel and one column for each of those levels, and the
    values. These have shape (panels, areas) for a Series and (columns, panels, areas) for a DataFrame,
    and are NaN where `table` has no row.
    """
    level = _find_area_level(study, table.index)
    area_indices = None if level is None else study.area_ids.get_indexer(table.index.get_level_values(level))
    if area_indices is None or (area_indices < 0).all():
        raise DataError(
            f"A map needs a table that is indexed by area, as with by={get_area_key(study)!r}.",
            code="not_indexed_by_area",
        )
    if not table.index.is_unique:
        raise DataError(
            "The table has several rows for one area. Add the columns that distinguish them to its index.",
            code="not_indexed_by_area",
        )
    panel_keys, panel_indices = pd.DataFrame(index=[0]), np.zeros(len(area_indices), dtype=int)
    if table.index.nlevels > 1:
        other_levels = table.index.droplevel(level)
        panel_indices, unique_keys = other_levels.factorize()
        panel_keys = unique_keys.set_names(other_levels.names).to_frame(index=False)
    # An id that is not on the map has the index -1, so an extra last column receives its value.
    values = np.full((*table.shape[1:], len(panel_keys), len(study.area_ids) + 1), np.nan)
    values[..., panel_indices, area_indices] = table.to_numpy(dtype=float, na_value=np.nan).T
    return panel_keys, values[..., :-1]


def drop_reference_rows[Table: (pd.DataFrame, pd.Series)](table: Table) -> Table:
    """Return a comparison without the rows of its reference group, unless it has no other rows."""
    metadata = TableMetadata.from_table(table)
    if metadata.reference is None or metadata.compared not in table.index.names:
        return table
    is_other_group = table.index.get_level_values(metadata.compared).astype(str) != str(metadata.reference)
    return table[is_other_group] if is_other_group.any() else table
