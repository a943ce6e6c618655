"""The columns that join a table to the user's own map."""

import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.fips import pad_codes
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.pipeline.input_table import CountTable, InputTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.schema.names import to_snake_case

# The fraction of a table's labels that a map's column must have, to be taken for their ids.
_MIN_MATCHED_FRACTION = 0.8
# The fraction of a map's ids that must be county codes, for it to be taken for a map of counties.
_MIN_COUNTY_FRACTION = 0.9
_SAMPLE_SIZE = 100


def find_table_id_column(
    opened: InputTable, options: FileOptions, shapes: GeoDataFrame, requested: str | None
) -> str | None:
    """Return the table's column of the map's ids. None if it has none, or county codes join better."""
    id_columns = _find_id_columns(shapes)
    if options.map_area:
        id_columns = {
            name: ids
            for name, ids in id_columns.items()
            if to_snake_case(name) == to_snake_case(options.map_area)
        }

    def compute_best_match(column: str) -> float:
        return max(_compute_matched_fractions(opened.table[column], id_columns).values(), default=0)

    if requested:
        candidates = [requested]
    else:
        namesakes = [opened.find_column(name) for name, ids in id_columns.items() if ids.dtype.kind != "f"]
        candidates = [name for name in namesakes if name and name not in opened.find_count_columns()] or [
            name
            for name, column in opened.table.items()
            if _is_name_column(column) and compute_best_match(name) > _MIN_MATCHED_FRACTION
        ]
    if len(candidates) != 1:
        return None
    is_best_join = options.map_area or compute_best_match(candidates[0]) == 1 or not list_map_states(shapes)
    return candidates[0] if is_best_join else None


def find_map_id_column(counts: CountTable, options: FileOptions, shapes: GeoDataFrame) -> str:
    """Return the map's column of the table's ids."""
    area = counts.area
    if options.map_area:
        names = [options.map_area]
    elif counts.area_column.name_matches is not None:  # The table's names have been converted to codes.
        names = [area]
    else:
        names = [options.area or counts.get_original_name(area), area]
    for name in names:
        if namesakes := [column for column in shapes.columns if to_snake_case(column) == to_snake_case(name)]:
            return name if name in namesakes else namesakes[0]
    fractions = _compute_matched_fractions(counts.table[area], _find_id_columns(shapes))
    best = max(fractions, key=fractions.__getitem__, default=None)
    is_likely = best is not None and fractions[best] > _MIN_MATCHED_FRACTION
    # Serial numbers can match by accident, whereas names and county codes cannot.
    if is_likely and (area == "fips" or _is_name_column(counts.table[area])) and not options.map_area:
        return str(best)
    raise DataError(
        f"The map has no column {names[0]!r}. Name its ids with ",
        Option("map_area", best if is_likely else ...),
        ", which looks right." if is_likely else f", one of {format_values(shapes.columns, 15)}.",
        code="missing_column",
    )


def list_map_states(shapes: GeoDataFrame) -> list[str]:
    """Return the codes of the map's states if it has a column of county codes, and else an empty list."""
    for ids in _find_id_columns(shapes).values():
        if (codes := pad_codes(ids)).isin(get_county_names()).mean() > _MIN_COUNTY_FRACTION:
            return sorted(codes.str[:2].unique())
    return []


def _is_name_column(column: pd.Series) -> bool:
    return bool(
        column.dtype.kind == "O" and pd.to_numeric(column.head(_SAMPLE_SIZE), errors="coerce").isna().all()
    )


def _find_id_columns(shapes: GeoDataFrame) -> dict[str, pd.Series]:
    """Return the map's columns whose values are all present and distinct."""
    attributes = shapes.drop(columns=shapes.geometry.name)
    return {name: ids for name, ids in attributes.items() if ids.notna().all() and ids.is_unique}


def _compute_matched_fractions(labels: pd.Series, id_columns: dict[str, pd.Series]) -> dict[str, float]:
    """Return, for each of `id_columns`, the fraction of the distinct `labels` that it contains."""
    distinct = labels.dropna().unique()
    return {
        name: (IdIndex(ids).find_name_indices(distinct) >= 0).sum() / max(len(distinct), 1)
        for name, ids in id_columns.items()
    }
