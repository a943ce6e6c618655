"""Detection of a table's county and state columns, from their names and a sample of their values."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.fips import (
    COUNTY_CODE_WIDTH,
    NO_STATE_CODE,
    RECODED_COUNTIES,
    map_unique_values,
    pad_code,
)
from cenpois_spatial.geography.names import infer_label_role, is_aggregate_name
from cenpois_spatial.geography.states import parse_state_code
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role

# A column with more unique values holds no counties or states.
_MAX_UNIQUE_VALUES = 20_000
# The number of a column's unique values that are tested.
_SAMPLE_SIZE = 40
# The fraction of the sample that must be county codes if the column's name suggests them.
_MIN_CODE_FRACTION = 0.5
# The requirements under any other name, such as "id". About one number in twenty is a code by chance.
_MIN_UNLABELLED_CODE_FRACTION = 0.9
_MIN_UNLABELLED_CODE_COUNT = 5
# The fraction of the sample that must be codes of up to three digits, or states.
_MIN_COUNTY_PART_FRACTION = 0.7
_MIN_STATE_FRACTION = 0.8
# The ratio of county names to unmatched names: if the column's name suggests counties, and if not.
_MIN_NAME_RATIO = 0.5
_MIN_UNLABELLED_NAME_RATIO = 2.5
_MIN_UNLABELLED_NAME_COUNT = 2
# Two columns identify different counties if over this fraction of one's values have several in the other.
_MAX_CONFLICT_FRACTION = 0.1

_COUNTY_PART = re.compile(r"0{0,2}\d{1,3}")


def is_county_code(code: str) -> bool:
    """Return True if `code`, with or without its leading zero, is that of a bundled or recodable county."""
    code = code.zfill(COUNTY_CODE_WIDTH)
    return code in get_county_names() or code in RECODED_COUNTIES


def _is_state_or_nation(value: str) -> bool:
    return bool(parse_state_code(value)) or value in ("0", NO_STATE_CODE) or is_aggregate_name(value)


class AreaColumnFinder:
    """A detector of the area columns of `table`. Each `find_` method returns a column's name, or None.

    If `area` names a column, no other column can hold the counties.
    """

    def __init__(self, table: pd.DataFrame, area: Any = None) -> None:
        self._table = table
        self._area = area
        self._names = [name for name in dict.fromkeys(table.columns) if name != "source_fips"]
        self._samples: dict[Any, list[str]] = {}

    def find_county_codes(self) -> Any:
        """Return the column of five-digit county codes, among those whose names suggest such codes."""
        candidates = self._list_columns(ColumnRole.COUNTY_CODE_CANDIDATE)
        return self._select_finest(
            [
                name
                for name in candidates
                if self._compute_fraction(name, is_county_code) >= _MIN_CODE_FRACTION
            ]
        )

    def find_unlabelled_county_codes(self) -> Any:
        """Return the column of five-digit county codes under any name, such as "id"."""
        return self._select_finest(
            [
                name
                for name in self._list_possible_county_columns()
                if len(self._sample_values(name)) >= _MIN_UNLABELLED_CODE_COUNT
                and self._compute_fraction(name, is_county_code) >= _MIN_UNLABELLED_CODE_FRACTION
            ]
        )

    def find_county_parts(self, state_column: Any) -> Any:
        """Return the column of the last three digits of county codes. It must not repeat `state_column`."""

        def has_county_parts(name: Any) -> bool:
            if self._area is None and not has_role(name, ColumnRole.COUNTY_PART_CODE):
                return False  # Such as "County rate" and "County cases".
            if self._compute_fraction(name, _COUNTY_PART.fullmatch) < _MIN_COUNTY_PART_FRACTION:
                return False
            return state_column is None or not self._parse_states(name).equals(
                self._parse_states(state_column)
            )

        candidates = self._list_columns(ColumnRole.COUNTY_CODE_CANDIDATE)
        return self._select_finest(list(filter(has_county_parts, candidates)))

    def find_county_names(self, state_column: Any = None) -> Any:
        """Return the column of county names, other than `state_column`."""
        role_counts = {
            name: Counter(map(infer_label_role, self._sample_values(name)))
            for name in self._list_possible_county_columns()
            if name != state_column and self._table[name].dtype.kind == "O"
        }
        labelled = [
            name
            for name in self._list_columns(ColumnRole.COUNTY_CANDIDATE)
            if name in role_counts
            and role_counts[name]["county"] > _MIN_NAME_RATIO * role_counts[name]["unmatched"]
        ]
        if labelled:
            return self._select_finest(labelled)
        unlabelled = [
            name
            for name, counts in role_counts.items()
            if counts["county"] >= _MIN_UNLABELLED_NAME_COUNT
            and counts["county"] >= _MIN_UNLABELLED_NAME_RATIO * counts["unmatched"]
            and self._compute_fraction(name, parse_state_code) < _MIN_STATE_FRACTION
        ]
        return self._select_finest(unlabelled)

    def find_states(self) -> Any:
        """Return the column of states, by name or code. Of several, prefer `area` and then a state's name."""

        def rank_column(name: Any) -> tuple[bool, ...]:
            identifier = to_snake_case(name)
            return name != self._area, identifier == "fips", "st" not in identifier

        candidates = [
            name for name in self._names if name == self._area or has_role(name, ColumnRole.STATE_CANDIDATE)
        ]
        return min(filter(self._has_states, candidates), key=rank_column, default=None)

    def find_substate_areas(self, state_column: Any) -> Any:
        """Return a column of places that subdivide the states, which are then not the table's areas."""
        for name in self._names:
            is_candidate = name != state_column and has_role(name, ColumnRole.PLACE)
            if is_candidate and self._table.groupby(state_column)[name].nunique().max() > 1:
                return name
        return None

    def _has_states(self, name: Any) -> bool:
        """Return True if both the name and the values of the column `name` indicate states."""
        state_fraction = self._compute_fraction(name, _is_state_or_nation)
        if state_fraction < _MIN_STATE_FRACTION or self._compute_fraction(name, parse_state_code) == 0:
            return False
        if not any(value.isdigit() for value in self._sample_values(name)):
            return name == self._area or has_role(name, ColumnRole.STATE_NAME_CANDIDATE)
        if has_role(name, ColumnRole.STATE_CODE):
            return True
        # Under a generic name, small numbers could also be the county codes of one state.
        return (
            (name == self._area or to_snake_case(name) == "fips")
            and state_fraction == 1
            and not any(has_role(other_name, ColumnRole.COUNTY_CANDIDATE) for other_name in self._names)
        )

    def _sample_values(self, name: Any) -> list[str]:
        """Return evenly spaced unique values of the column `name` as text; none if it cannot hold areas."""
        if name not in self._samples:
            column = self._table[name].dropna()
            if column.dtype == object:  # Its values may be unhashable.
                column = column.astype(str)
            is_label_dtype = column.dtype.kind in "iufO" and column.dtype.name != "geometry"
            values = column.unique() if is_label_dtype else []
            sample_size = min(len(values), _SAMPLE_SIZE) if len(values) <= _MAX_UNIQUE_VALUES else 0
            indices = np.linspace(0, len(values) - 1, sample_size).astype(int)
            self._samples[name] = [pad_code(values[i], width=1) for i in indices]
        return self._samples[name]

    def _compute_fraction(self, name: Any, predicate: Callable[[str], object]) -> float:
        """Return the fraction of the sample of the column `name` that satisfies `predicate`."""
        sample = self._sample_values(name)
        return sum(bool(predicate(value)) for value in sample) / max(len(sample), 1)

    def _parse_states(self, name: Any) -> pd.Series:
        return map_unique_values(self._table[name], parse_state_code)

    def _list_columns(self, role: ColumnRole) -> list[Any]:
        """Return the columns whose names have `role`, or only `area` if it was specified."""
        if self._area is not None:
            return [self._area]
        return [name for name in self._names if has_role(name, role)]

    def _list_possible_county_columns(self) -> list[Any]:
        """Return the columns that are not named as other places, or only `area` if it was specified."""
        if self._area is not None:
            return [self._area]
        return [
            name
            for name in self._names
            if not has_role(name, ColumnRole.NON_COUNTY_PLACE)
            or (has_role(name, ColumnRole.COUNTY_CANDIDATE) and "seat" not in to_snake_case(name))
        ]

    def _select_finest(self, names: list[Any]) -> Any:
        """Return the column in `names` with the most unique values, or None if `names` is empty.

        Raise a `DataError` if the columns disagree, as the counties of residence and of death do.
        """
        if len(names) < 2:
            return next(iter(names), None)
        finest, *coarser = sorted(names, key=lambda name: -self._table[name].nunique())
        if (self._table.groupby(finest)[coarser].nunique() > 1).mean().max() > _MAX_CONFLICT_FRACTION:
            raise DataError(
                f"The columns {format_values(map(repr, names))} identify counties, but not the same ones. ",
                ["Select one with ", Option("area", names[0]), "."],
                code="ambiguous_area_column",
            )
        return finest
