"""Matching of area ids across tables, whatever their dtype and spelling."""

import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, has_column, make_missing_column_error, normalize_text
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values
from cenpois_spatial.geography.fips import (
    CONNECTICUT,
    CONNECTICUT_COUNTIES,
    COUNTY_CODE_WIDTH,
    PLANNING_REGIONS,
    RECODED_COUNTIES,
    explain_unmapped_counties,
)
from cenpois_spatial.geography.name_keys import MAX_NAME_LENGTH, normalize_name, split_designation


def normalize_id(value: object) -> str:
    """Return a key that is equal for 1001, 1001.0 and "01001", and for a name in any letter case."""
    text = normalize_text(value)
    if isinstance(value, date):
        return text.removesuffix(" 00:00:00")
    match = re.fullmatch(r"0*(\d+)(?:\.0+)?", text)
    return match[1] if match else text


def format_fips_code(value: object) -> str:
    """Return the normalized id of `value`, zero-padded to the five digits of a county code."""
    return normalize_id(value).zfill(COUNTY_CODE_WIDTH)


def is_replaced_by_regions(codes: Any, unmapped_codes: Iterable[object]) -> np.ndarray:
    """Return a mask of the `codes` in Connecticut, if the data and the map divide that state differently.

    They do if `unmapped_codes` has one of its counties or planning regions. Otherwise the mask is all False.
    """
    if (PLANNING_REGIONS | CONNECTICUT_COUNTIES).isdisjoint(map(format_fips_code, unmapped_codes)):
        return np.zeros(len(codes), dtype=bool)
    return np.array([format_fips_code(code).startswith(CONNECTICUT) for code in codes], dtype=bool)


def _to_object_array(values: Any) -> np.ndarray:
    if isinstance(values, pd.MultiIndex):
        return values.to_numpy()
    return np.asarray(values, dtype=object)


def _make_place_key(label: object) -> str:
    """Return the key of a place name, or "" for a label with digits, whose punctuation may be significant."""
    if not isinstance(label, str) or len(label) > MAX_NAME_LENGTH or any(map(str.isdigit, label)):
        return ""
    key, designation = split_designation(normalize_name(label))
    return f"{key}city" if designation == "city" else key


def _index_keys(keys: Iterable[str]) -> dict[str, int]:
    """Return the index of each key. A duplicate key gets -1, so its labels can only be matched exactly."""
    indices: dict[str, int] = {}
    for index, key in enumerate(keys):
        indices[key] = -1 if key in indices else index
    return indices


def _fill_unmatched(
    indices: np.ndarray, values: np.ndarray, find_unique_values: Callable[[list[Any]], list[int]]
) -> np.ndarray:
    """Return `indices` with each -1 replaced, in place, by the result of a lookup of the unique values."""
    if indices.min(initial=0) < 0:
        unmatched = np.flatnonzero(indices < 0)
        codes, uniques = factorize(values[unmatched])
        indices[unmatched] = np.array([*find_unique_values(uniques), -1])[codes]
    return indices


class IdIndex:
    """A lookup table of labels that tolerates differences in dtype, leading zeros and letter case."""

    def __init__(self, labels: Any) -> None:
        self.labels = _to_object_array(labels)
        self._indices_by_label = dict(zip(self.labels.tolist(), range(len(self.labels)), strict=True))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_unique(self) -> bool:
        """True if no label is duplicated."""
        return len(self._indices_by_label) == len(self.labels)

    @cached_property
    def _indices_by_key(self) -> dict[str, int]:
        return _index_keys(map(normalize_id, self.labels))

    def find_indices(self, values: Any) -> np.ndarray:
        """Return the index of each of `values` in `labels`, or -1. Exact matches take precedence."""
        values = _to_object_array(values)
        exact_indices = map(self._indices_by_label.get, values.tolist(), repeat(-1))
        return _fill_unmatched(np.fromiter(exact_indices, np.intp, len(values)), values, self._find_by_id_key)

    def find_name_indices(self, values: Any) -> np.ndarray:
        """Return the result of `find`, with place names matched too: "Saint Mary's County" to "St Marys"."""
        values = _to_object_array(values)
        return _fill_unmatched(self.find_indices(values), values, self._find_by_place_key)

    def _find_by_id_key(self, values: list[Any]) -> list[int]:
        return [self._indices_by_key.get(normalize_id(value), -1) for value in values]

    def _find_by_place_key(self, values: list[Any]) -> list[int]:
        keys = list(map(_make_place_key, values))
        indices_by_key = _index_keys(map(_make_place_key, self.labels)) if any(keys) else {}
        return [indices_by_key.get(key, -1) if key else -1 for key in keys]

    def has_county_codes(self) -> bool:
        """Return True if every label has the form of a county code, with or without its leading zero."""
        widths = (COUNTY_CODE_WIDTH - 1, COUNTY_CODE_WIDTH)
        return all(key.isdigit() and len(key) in widths for key in self._indices_by_key)

    def explain_unmapped_codes(self, codes: Iterable[str]) -> dict[str, str]:
        """Return the result of `find_known_off_map` if the labels are a county map's, or else no codes."""
        if not self.has_county_codes():
            return {}
        return explain_unmapped_counties(
            codes, [key.zfill(COUNTY_CODE_WIDTH) for key in self._indices_by_key]
        )


def get_map_ids(gdf: pd.DataFrame, area: Any, data: pd.DataFrame | None = None) -> tuple[IdIndex, str | None]:
    """Return the ids of the map `gdf`, and the name of their column (None for the index).

    `area` names a column or an index level. If only `data` has that column, the ids are the map's index,
    unless that holds row numbers. Raise a `DataError` if an id is missing or duplicated.
    """
    column = area if area is not None and has_column(gdf, area) else None
    if column is not None:
        labels = gdf[column].array
    elif area is None:
        labels = gdf.index
    elif isinstance(area, str) and area in gdf.index.names:
        labels = gdf.index.get_level_values(area)
    elif has_column(data, area) and (gdf.index.dtype.kind != "i" or gdf.index.min() > 0):
        labels = gdf.index
    else:
        raise make_missing_column_error(area, [Option("area"), " (in the map)"], gdf)
    ids = IdIndex(labels)
    location = "index" if column is None else f"column {column!r}"
    if (is_missing := pd.isna(ids.labels)).any():
        raise DataError(
            f"The map's {location} is empty in rows {format_values(np.flatnonzero(is_missing))}. "
            "Give each row an id.",
            code="missing_area_id",
        )
    if not ids.is_unique:
        duplicates = ids.labels[pd.Series(ids.labels).duplicated()]
        raise DataError(
            f"The map needs one row per area, but its {location} repeats {format_values(duplicates)}. "
            "Dissolve the parts of an area into one row",
            [ByInterface(", and pass a long table as data="), "."],
            code="duplicate_area_id",
        )
    return ids, column


def get_row_ids(data: pd.DataFrame, gdf: pd.DataFrame, area: Any) -> np.ndarray:
    """Return the area id of each row of `data`, from the column `area` or else from the index."""
    column = gdf.index.name if area is None else area
    if column is not None and has_column(data, column):
        return _to_object_array(data[column].array)
    if area is not None:
        raise make_missing_column_error(area, [Option("area"), " (in the data)"], data)
    if not _is_indexed_by_area(data, gdf):
        common_columns = format_values(data.columns.intersection(gdf.columns)) or "none"
        raise DataError(
            ["Specify the id column of both tables with ", Option("area")],
            f": rows are never matched by position. Their common columns are: {common_columns}.",
            code="area_column_required",
        )
    return _to_object_array(data.index)


def _is_indexed_by_area(data: pd.DataFrame, gdf: pd.DataFrame) -> bool:
    """Return True if the index of `data` holds area ids.

    An index that may be row numbers qualifies only if a common column of unique values confirms it.
    """
    if data.index.name is not None or data.index.dtype.kind != "i":
        return True
    map_columns = [name for name in gdf.columns if gdf[name].dtype.name != "geometry"]
    indices = IdIndex(gdf.index).find_indices(data.index)
    key_columns = [name for name in map_columns if name in data.columns and pd.Index(gdf[name]).is_unique]
    if key_columns:
        return any(
            np.array_equal(IdIndex(gdf[name]).find_indices(data[name]), indices) for name in key_columns
        )
    has_row_numbers = data.index.is_unique and (_is_row_numbers(data.index) or _is_row_numbers(gdf.index))
    return not has_row_numbers or (not map_columns and len(data) == len(gdf))


def _is_row_numbers(index: pd.Index) -> bool:
    return index.dtype.kind == "i" and index.min() == 0 and index.max() == len(index) - 1


def locate_rows(
    ids: IdIndex, labels: np.ndarray, area: Any, row_index: pd.Index
) -> tuple[np.ndarray, dict[str, str]]:
    """Return each row's index on the map, and the reason for each county code that the map is known to lack.

    `labels` are the rows' ids. The rows of those county codes get -1, and any other unmatched label raises
    a `DataError`, whose message quotes the column name `area` and the labels of `row_index`.
    """
    indices = ids.find_name_indices(labels)
    is_unmatched = indices < 0
    if not is_unmatched.any():
        return indices, {}
    location = "The data's index" if area is None else f"The data's column {area!r}"
    if (is_missing := pd.isna(labels)).any():
        raise DataError(
            f"{location} is empty in rows {format_values(row_index[is_missing])}. Give them ids, or drop "
            "them; rows of totals belong in ",
            [Option("totals"), "."],
            code="missing_area_id",
        )
    codes = {label: format_fips_code(label) for label in pd.unique(labels[is_unmatched])}
    reasons = {} if is_unmatched.all() else ids.explain_unmapped_codes(sorted(codes.values()))
    if unknown_labels := [label for label, code in codes.items() if code not in reasons]:
        raise DataError(
            f"{location} has {len(unknown_labels):,} ids that the map lacks: "
            f"{format_values(unknown_labels)}. The map's ids look like {format_values(ids.labels[:3])}. ",
            _suggest_id_remedy([codes[label] for label in unknown_labels] if ids.has_county_codes() else []),
            code="unknown_area_id",
        )
    return indices, reasons


def _suggest_id_remedy(county_codes: list[str]) -> MessagePart:
    """Return the remedy for ids that are not on the map. `county_codes` is empty for a map of other areas."""
    if recodable := [code for code in county_codes if code in RECODED_COUNTIES]:
        remedy = ByInterface(
            "cp.recode_counties(data) relabels them", "the map is of another year than the data"
        )
        return [f"Some are codes of other years ({format_values(recodable)}): ", remedy, "."]
    if PLANNING_REGIONS.intersection(county_codes):
        return [
            "Connecticut's planning regions need a map of 2022 or later",
            [ByInterface(": cp.us_counties(year=2022)"), "."],
        ]
    return [
        "Correct them, drop their rows",
        ByInterface(command=[" with ", Option("without")]),
        ", or use a map that has them.",
    ]
