"""Conversion of a table's county names or split codes to the ids of a county map."""

from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import add_index_columns, has_column
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.geography.area_codes import AreaCodes, find_area_codes, make_unmatched_names_error
from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.fips import COUNTY_PART_WIDTH, RECODED_COUNTIES, map_unique_values, pad_code
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.geography.names import SHARED_NAMES, NameMatches
from cenpois_spatial.schema.roles import ColumnRole, has_role


def convert_to_map_ids(data: Any, gdf: Any, area: Any) -> tuple[Any, Any]:
    """Return `data` with the map's ids in place of county names or split codes, and the id column's name.

    If no conversion is needed or possible, return `data` and `area` unchanged. The arguments have not been
    validated yet.
    """
    code_column = _find_target_column(data, gdf, area)
    if code_column is None:
        return data, area
    table = add_index_columns(data)
    map_ids = {pad_code(label): label for label in gdf[code_column]}
    is_county_map = 2 * len(map_ids.keys() & get_county_names()) >= len(map_ids)
    if not is_county_map or not (has_column(table, area) or area == code_column):
        return data, area
    area_codes = _find_convertible_codes(table, area, code_column, sorted({code[:2] for code in map_ids}))
    if area_codes is None:
        return data, area
    if area_codes.matches:
        _validate_name_matches(area_codes.matches, area_codes.columns[-1])

    row_ids = map_unique_values(
        area_codes.codes, lambda code: map_ids.get(code, map_ids.get(RECODED_COUNTIES.get(code, code), code))
    )
    if area_codes.codes.isin(RECODED_COUNTIES.keys() - map_ids.keys()).any():
        table = table.assign(source_fips=area_codes.codes)
    indices = IdIndex(gdf[code_column]).find_indices(row_ids)
    if area in gdf.columns and gdf[area].is_unique and (indices >= 0).all():
        # The results are labelled by the column that `area` names.
        return table.assign(**{area: gdf[area].array.take(indices)}), area
    return table.assign(**{code_column: row_ids}), code_column


def _find_target_column(data: Any, gdf: Any, area: Any) -> str | None:
    """Return the map's column of county codes, or None if it has none or `data` needs no conversion."""
    if not (isinstance(data, pd.DataFrame) and isinstance(gdf, pd.DataFrame) and isinstance(area, str)):
        return None
    if data is gdf or data.empty or area in gdf.index.names:
        return None
    if not (data.columns.is_unique and gdf.columns.is_unique):
        return None
    candidates = [area, *gdf.columns] if area in gdf.columns else gdf.columns
    code_column = next((name for name in candidates if has_role(name, ColumnRole.FIPS)), None)
    if code_column is None or (area in data.columns and _has_map_ids(data[area], gdf, area, code_column)):
        return None
    return code_column


def _has_map_ids(labels: pd.Series, gdf: pd.DataFrame, area: str, code_column: str) -> bool:
    """Return True if `labels` match the ids of `gdf` without conversion."""
    if area == code_column:
        data_code, map_code = pad_code(labels.iat[0], width=1), pad_code(gdf[code_column].iat[0], width=1)
        return data_code.isdigit() and (
            len(data_code) > COUNTY_PART_WIDTH or len(map_code) <= COUNTY_PART_WIDTH
        )
    if area not in gdf.columns and isinstance(gdf.index, pd.RangeIndex):
        return False
    ids = IdIndex(gdf[area] if area in gdf.columns else gdf.index)
    unique_labels = np.asarray(labels.unique(), dtype=object)
    if not ids.is_unique or (ids.find_indices(unique_labels) < 0).any():
        return False
    # A name such as "Baltimore" matches the map's county, but may mean the city.
    ambiguous_states = {SHARED_NAMES.get(str(label).lower()) for label in unique_labels} - {None}
    return not ambiguous_states or ambiguous_states.isdisjoint(
        pad_code(code)[:2] for code in gdf[code_column]
    )


def _find_convertible_codes(
    table: pd.DataFrame, area: str, code_column: str, state_codes: list[str]
) -> AreaCodes | None:
    """Return the county codes of `table`, or None if it has none or already has them in `code_column`."""
    area_codes = find_area_codes(table, state_codes, area if area in table else None)
    if area_codes is None or area_codes.level != "fips":
        return None
    if area_codes.matches is None and len(area_codes.columns) == 1:
        (column,) = area_codes.columns
        # If `area` is not a column, only a name for county codes shows which column was meant.
        if column == code_column or (area not in table and not has_role(column, ColumnRole.FIPS)):
            return None
    return area_codes


def _validate_name_matches(matches: NameMatches, column: Any) -> None:
    """Raise a `DataError` if a name in `column` is unmatched, or is a sum or a part of other rows."""
    if matches.errors:
        raise make_unmatched_names_error(column, matches, matches.errors, "drop their rows")
    if overlapping_names := [name for (name, _), role in matches.roles.items() if role in ("sum", "part")]:
        raise DataError(
            f"The rows of {overlapping_names[0]!r} in {column!r} cover a population that other rows also "
            "cover. Drop them; rows of totals belong in ",
            [Option("totals"), "."],
            code="overlapping_areas",
        )
