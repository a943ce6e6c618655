"""The rows of a model, from the input or added, with their values in any column of the data or the map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    factorize,
    factorize_sorted,
    flag_within_group_differences,
    has_column,
    is_numeric,
    make_missing_column_error,
    pick_row_per_group,
    unwrap_array,
)
from cenpois_spatial.errors import MessagePart
from cenpois_spatial.geography.ids import IdIndex

# The number of a column's distinct values that are tested for a fractional part.
_MEASURE_SAMPLE_SIZE = 50


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays with one element for each row, and the tables from which the rows' other values are read."""

    data: pd.DataFrame
    gdf: pd.DataFrame | None = None
    ids: IdIndex | None = None
    """The ids of the areas of `gdf`."""
    id_column: Any = None
    time_column: Any = None
    original_names: Mapping[str, str] = field(default_factory=dict)
    """The file's name for each column that `fit_file` has renamed."""
    input_row: np.ndarray
    """The index in `data`, or -1 for an added row."""
    area: np.ndarray
    """The index in `gdf`, or -1 for a row that is not on the map. 0 in a model without areas."""
    time: np.ndarray
    """The index of the row's time. 0 in a model without time."""
    stratum: np.ndarray
    """The index of the row's combination of `strata`. 0 in a model without strata."""
    low: np.ndarray
    high: np.ndarray
    """The inclusive bounds of the count. NaN if it is missing."""
    exposure: np.ndarray
    strata: list[str] = field(default_factory=list)
    outcome_column: str | None = None
    """The stratum whose levels share one population, as causes of death do."""
    donors: Rows | None = None
    """The input rows, from which added rows copy the values that their area, time or stratum determines."""
    _array_cache: dict[Any, Any] = field(default_factory=dict)
    """The arrays of the columns of `data`, which pandas is slow to return."""
    _level_cache: dict[Any, tuple[np.ndarray, list[Any]]] = field(default_factory=dict)
    """The results of `levels`. Copies that have the same rows share it."""

    @classmethod
    def from_table(cls, data: pd.DataFrame, **fields: Any) -> Self:
        """Return the rows of `data`. Unless `fields` differ, indices are 0, and counts and exposures 1."""
        zeros, ones = np.zeros(len(data), dtype=np.intp), np.ones(len(data))
        defaults: dict[str, Any] = {
            "area": zeros,
            "time": zeros,
            "stratum": zeros,
            "low": ones,
            "high": ones,
            "exposure": ones,
        }
        return cls(data=data, input_row=np.arange(len(data)), **(defaults | fields))

    def __len__(self) -> int:
        return len(self.input_row)

    @property
    def is_fitted(self) -> np.ndarray:
        """Whether each row enters the likelihood: it has a count interval and a positive exposure."""
        return (self.exposure > 0) & (self.low >= 0)

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows where `mask` is True: this same object if that is all of them."""
        if mask.all():
            return self
        return replace(
            self,
            input_row=self.input_row[mask],
            area=self.area[mask],
            time=self.time[mask],
            stratum=self.stratum[mask],
            low=self.low[mask],
            high=self.high[mask],
            exposure=self.exposure[mask],
            _level_cache={},
        )

    def append_rows(
        self,
        area: np.ndarray,
        time: np.ndarray | int = 0,
        stratum: np.ndarray | int = 0,
        *,
        low: np.ndarray | float = np.nan,
        high: np.ndarray | float = np.nan,
        exposure: np.ndarray | float = np.nan,
    ) -> Self:
        """Return these rows, followed by an added row for each element of `area`."""
        if len(area) == 0:
            return self

        def append_values(values: np.ndarray, added_values: np.ndarray | float) -> np.ndarray:
            return np.concatenate([values, np.broadcast_to(added_values, len(area))])

        return replace(
            self,
            input_row=append_values(self.input_row, -1),
            area=append_values(self.area, area),
            time=append_values(self.time, time),
            stratum=append_values(self.stratum, stratum),
            low=append_values(self.low, low),
            high=append_values(self.high, high),
            exposure=append_values(self.exposure, exposure),
            donors=self.donors or self,
            _level_cache={},
        )

    def has_column(self, name: Any) -> bool:
        """Return whether the data or the map has the column `name`."""
        return has_column(self.data, name) or has_column(self.gdf, name)

    def is_area_column(self, name: Any) -> bool:
        """Return whether `name`, in a latent term, denotes the area ids. Unnamed ids are called "area"."""
        return self.ids is not None and name == ("area" if self.id_column is None else self.id_column)

    def require_column(self, name: Any, named_by: MessagePart) -> None:
        """Raise `DataError` if neither table has the column `name`, which the argument `named_by` names."""
        if not self.has_column(name):
            raise make_missing_column_error(name, named_by, self.data, self.gdf)

    def get_original_name(self, name: Any) -> Any:
        """Return the name that the column `name` has in the user's file."""
        return self.original_names.get(name, name)

    def get_row_labels(self, selection: np.ndarray) -> Any:
        """Return the area id, or without a map the index label, of the rows in a mask or an index array."""
        if self.ids is None:
            return self.data.index[self.input_row[selection]]
        return self.ids.labels[self.area[selection]]

    def describe_rows(self, indices: np.ndarray) -> list[str]:
        """Return the label, time and strata of each row at `indices`, as in "01003 (2020 Male)"."""
        keys = [self.factorize_column(name) for name in (self.time_column, *self.strata) if name is not None]
        details = [" ".join(str(levels[codes[i]]) for codes, levels in keys) for i in indices]
        return [
            f"{label} ({detail})" if detail else str(label)
            for label, detail in zip(self.get_row_labels(indices), details, strict=True)
        ]

    def factorize_column(self, name: Any) -> tuple[np.ndarray, list[Any]]:
        """Return each row's level code in the column `name` (-1 if empty), and the sorted levels."""
        if name not in self._level_cache:
            values = self.get_column(name)
            try:
                self._level_cache[name] = factorize_sorted(values)
            except TypeError:  # The values are unhashable, such as lists.
                self._level_cache[name] = factorize_sorted(np.array([str(value) for value in values]))
        return self._level_cache[name]

    def get_level_codes(self, names: Sequence[Any]) -> list[np.ndarray]:
        """Return the rows' level codes in each of the columns `names`."""
        return [self.factorize_column(name)[0] for name in names]

    def count_levels(self, name: Any) -> int:
        """Return the number of distinct values in the column `name`."""
        return len(self.factorize_column(name)[1])

    def varies_within(self, name: Any, group: np.ndarray) -> bool:
        """Return whether the column `name` differs between any two rows that have the same `group` code."""
        if name in self.data.columns and _is_geometry(self.get_data_array(name)):
            return False
        return bool(flag_within_group_differences(self.factorize_column(name)[0], group).any())

    def is_measure(self, name: Any) -> bool:
        """Return whether the column `name` has fractional values, such as rates, and so is no grouping."""
        sample = self.factorize_column(name)[1][:_MEASURE_SAMPLE_SIZE]
        return any(isinstance(value, float) and not value.is_integer() for value in sample)

    def get_data_array(self, name: Any) -> Any:
        """Return the entire column `name` of `data`, including rows that are not selected."""
        if name not in self._array_cache:
            self._array_cache[name] = self.data[name].array
        return self._array_cache[name]

    def get_column(self, name: Any) -> Any:
        """Return the rows' values in the column `name` of the data, or else of the map.

        The result can be the user's array, and must not be modified.
        """
        if self.gdf is not None and name not in self.data.columns:
            return self.gdf[name].array.take(self.area, allow_fill=bool((self.area < 0).any()))
        data_values = self.get_data_array(name)
        if self.donors is None:
            return data_values if len(self) == len(data_values) else data_values.take(self.input_row)
        data_index = self._find_donor_indices(name, self.donors)
        values = data_values.take(data_index, allow_fill=bool((data_index < 0).any()))
        if self.gdf is None or name not in self.gdf.columns or name in [self.time_column, *self.strata]:
            return values
        has_input_rows = np.isin(self.area, self.donors.area[self.donors.input_row >= 0])
        is_from_map = (self.input_row < 0) & ((data_index < 0) | ~has_input_rows)
        if not is_from_map.any():
            return values
        map_values = self.gdf[name].array.take(self.area[is_from_map])
        return _fill_from_map(values, is_from_map, map_values, data_values)

    def _find_donor_indices(self, name: Any, donors: Rows) -> np.ndarray:
        """Return, for each row, the index in `data` of a row that has its value of `name`, or -1."""
        donors = donors.select_rows((donors.input_row >= 0) & (donors.area >= 0))
        if name == self.time_column:
            keys = ["time"]
        elif name in self.strata:
            keys = ["stratum"]
        else:
            codes = factorize(self.get_data_array(name))[0][donors.input_row]
            keys = [
                key
                for key in ("area", "time", "stratum")
                if not flag_within_group_differences(codes, getattr(donors, key)).any()
            ]
        data_index = self.input_row
        for key in keys:
            donor_keys, row_keys = getattr(donors, key), getattr(self, key)
            donor = pick_row_per_group(donor_keys, max(row_keys.max(), donor_keys.max()) + 1)[row_keys]
            data_index = np.where((data_index < 0) & (donor >= 0), donors.input_row[donor], data_index)
        return data_index

    def build_table(self, excluded_columns: set[Any], overrides: dict[Any, Any]) -> pd.DataFrame:
        """Return a copy of the rows' columns, except `excluded_columns` and the geometry.

        The ids are spelled as in the map. The columns in `overrides` replace or follow the others.
        """
        columns = {}
        for table in [self.data] if self.gdf is None else [self.data, self.gdf]:
            for name in table.columns.tolist():
                is_id = self.ids is not None and name == self.id_column
                if is_id or name in excluded_columns or name in columns:
                    continue
                if name in overrides:
                    columns[name] = overrides[name]
                elif not _is_geometry(self.get_data_array(name) if table is self.data else table[name]):
                    values = self.get_column(name)
                    # pandas builds a frame fastest from plain NumPy arrays.
                    columns[name] = (unwrap_array(values) if is_numeric(values) else values).copy()
        if self.gdf is not None and self.ids is not None and self.id_column is not None:
            is_map_column = self.id_column in self.gdf.columns
            area_ids = self.gdf[self.id_column] if is_map_column else pd.Index(self.ids.labels.tolist())
            columns = {self.id_column: area_ids.array.take(self.area), **columns}
        return pd.DataFrame(columns | overrides, index=pd.RangeIndex(len(self)), copy=False)


def _is_geometry(values: Any) -> bool:
    return values.dtype.kind == "O" and values.dtype.name == "geometry"


def _fill_from_map(values: Any, mask: np.ndarray, map_values: Any, data_values: Any) -> Any:
    """Return `values` with `map_values` at `mask`, in the dtype and the spelling of `data_values`."""
    data_levels = IdIndex(factorize_sorted(data_values)[1])
    level_index = data_levels.find_indices(map_values)
    fill_values = np.array(map_values, dtype=object)
    fill_values[level_index >= 0] = data_levels.labels[level_index[level_index >= 0]]
    filled = pd.Series(np.array(values, dtype=object), dtype=object)
    filled[mask] = fill_values
    if isinstance(data_values, pd.Categorical):
        new_categories = factorize_sorted(fill_values[level_index < 0])[1]
        categories = list(dict.fromkeys([*data_values.categories, *new_categories]))
        return pd.Categorical(filled, categories, data_values.ordered)
    return (
        pd.to_numeric(filled, errors="coerce") if is_numeric(data_values) else filled.infer_objects()
    ).array
