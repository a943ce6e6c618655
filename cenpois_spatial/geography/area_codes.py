"""The county or state code of each row of a table, from full codes, split codes or names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize
from cenpois_spatial.errors import DataError, MessagePart
from cenpois_spatial.geography.area_columns import AreaColumnFinder, is_county_code
from cenpois_spatial.geography.fips import (
    COUNTY_CODE_WIDTH,
    COUNTY_PART_WIDTH,
    NO_STATE_CODE,
    STATE_CODE_WIDTH,
    UNKNOWN_COUNTY_SUFFIX,
    map_unique_values,
    pad_code,
    pad_codes,
    recode_counties,
)
from cenpois_spatial.geography.names import (
    Label,
    NameMatches,
    infer_label_role,
    is_aggregate_name,
    match_counties,
)
from cenpois_spatial.geography.states import POSTAL_CODES, parse_state_code

# Split codes take precedence over names if over this fraction of them are those of counties.
_MIN_VALID_SPLIT_CODE_FRACTION = 0.9
# The maximum number of unmatched names that an error message explains.
_MAX_LISTED_ERRORS = 5


@dataclass(frozen=True)
class AreaCodes:
    """The area of each row of a table."""

    level: str
    """The standard name of the codes: `fips` or `state_fips`."""
    codes: pd.Series
    """Each row's code, or its original label if that has no code."""
    states: pd.Series
    """Each row's state code, or NaN."""
    columns: list[Any]
    """The source columns of the codes, with the finest last."""
    matches: NameMatches | None = None
    """The result of name matching, if the codes were derived from names."""

    def add_to_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the column `state_fips` and, for counties, those of `recode_counties`."""
        if self.level == "state_fips":
            return table.drop(columns="fips", errors="ignore").assign(state_fips=self.codes)
        return recode_counties(table.assign(fips=self.codes), "fips").assign(state_fips=self.states)


def add_area_codes(table: pd.DataFrame, states: Iterable[str] = ()) -> pd.DataFrame:
    """Return `table` with the columns `fips` and `state_fips`, if its areas can be identified.

    `states` are the possible state codes of the rows that specify none.
    """
    state_codes = sorted({code for code in pd.Series(states).unique() if code in POSTAL_CODES})
    area_codes = find_area_codes(table, state_codes)
    return table if area_codes is None else area_codes.add_to_table(table)


def find_area_codes(
    table: pd.DataFrame, state_codes: Collection[str] = (), area: Any = None
) -> AreaCodes | None:
    """Return the county or state of each row of `table`, or None if no column identifies them.

    Full county codes take precedence over split codes, those over names, and counties over states.
    `state_codes` are the possible states of the rows that specify none. `area` is the area column, if the
    user specified one.
    """
    if area in (None, "fips") and "fips" in table and _has_full_codes(table["fips"]):
        return _convert_full_codes(table, "fips")
    finder = AreaColumnFinder(table, area)
    if (code_column := finder.find_county_codes()) is not None:
        return _convert_full_codes(table, code_column)

    state_column = finder.find_states()
    state_columns = [] if state_column is None else [state_column]
    row_states = _parse_row_states(table, state_column, state_codes)
    split_codes = None
    if row_states.notna().any() and (part_column := finder.find_county_parts(state_column)) is not None:
        split_codes = _convert_split_codes(table[part_column], row_states, [*state_columns, part_column])
        valid_fraction = np.mean([is_county_code(code) for code in split_codes.codes.dropna().unique()])
        if valid_fraction > _MIN_VALID_SPLIT_CODE_FRACTION:
            return split_codes
    if (name_column := finder.find_county_names(state_column)) is not None:
        return _convert_names(table[name_column], row_states, state_codes, [*state_columns, name_column])
    if (code_column := finder.find_unlabelled_county_codes()) is not None:
        return _convert_full_codes(table, code_column)
    if split_codes is not None or state_column is None:
        return split_codes

    if area == state_column or (area is None and not finder.find_substate_areas(state_column)):
        codes = map_unique_values(table[state_column], _convert_state_label)
        return AreaCodes("state_fips", codes, codes, state_columns)
    return None


def make_unmatched_names_error(
    column: Any, matches: NameMatches, labels: Iterable[Label], remedy: MessagePart
) -> DataError:
    """Return the error for the `labels` of `column` that have no code. `remedy` ends its message."""
    reasons = list(dict.fromkeys(matches.errors[label] for label in labels))
    if (omitted_count := len(reasons) - _MAX_LISTED_ERRORS) > 0:
        reasons[_MAX_LISTED_ERRORS:] = [f"Another {omitted_count:,} names do not match."]
    return DataError(
        f"Some names in {column!r} do not match exactly one county. {' '.join(reasons)} ",
        ["Correct such names or write them in full, or ", remedy, "."],
        code="unmatched_county_name",
    )


def _has_full_codes(column: pd.Series) -> bool:
    """Return True if a value has more significant digits than a state code or a county's three digits."""
    codes = (pad_code(value, width=1) for value in column.dropna().unique())
    return any(code.isdigit() and len(code.lstrip("0")) > COUNTY_PART_WIDTH for code in codes)


def _parse_row_states(table: pd.DataFrame, state_column: Any, state_codes: Collection[str]) -> pd.Series:
    """Return each row's state code or NaN: from `state_column`, or else the only one of `state_codes`."""
    if state_column is None:
        default_state = next(iter(state_codes)) if len(state_codes) == 1 else np.nan
        return pd.Series(default_state, table.index, dtype=object)
    return map_unique_values(table[state_column], lambda value: parse_state_code(value) or np.nan).astype(
        object
    )


def _convert_state_label(label: object) -> str:
    """Return the code of a state, "00" for a national total, or else the padded `label`."""
    if code := parse_state_code(label):
        return code
    return NO_STATE_CODE if is_aggregate_name(label) else pad_code(label, STATE_CODE_WIDTH)


def _build_county_codes(codes: pd.Series, columns: list[Any]) -> AreaCodes:
    """Return the `AreaCodes` of padded county `codes`, whose first two digits are the states."""
    states = map_unique_values(
        codes, lambda code: code[:2] if len(code) == COUNTY_CODE_WIDTH and code.isdigit() else np.nan
    )
    return AreaCodes("fips", codes, states, columns)


def _convert_full_codes(table: pd.DataFrame, column: Any) -> AreaCodes:
    """Return the `AreaCodes` of a `column` of five-digit codes.

    A row gets the code of an unknown county if it has a label such as "Unknown" in place of its code, or
    no code and that label as its name.
    """
    area_codes = _build_county_codes(pad_codes(table[column]), [column])
    if not (lacks_code := area_codes.states.isna()).any():
        return area_codes
    labels = area_codes.codes[lacks_code].astype(object)
    if labels.hasnans and (name_column := AreaColumnFinder(table).find_county_names()) is not None:
        labels = labels.where(labels.notna(), table[name_column][lacks_code].to_numpy())
    is_unknown = (
        map_unique_values(labels, lambda label: infer_label_role(str(label))).eq("unknown").to_numpy()
    )
    states = area_codes.states.dropna().unique()
    state = states[0] if len(states) == 1 else NO_STATE_CODE
    codes = area_codes.codes.to_numpy(dtype=object, copy=True)
    codes[np.flatnonzero(lacks_code)[is_unknown]] = state + UNKNOWN_COUNTY_SUFFIX
    return _build_county_codes(pd.Series(codes, table.index), [column])


def _convert_split_codes(county_parts: pd.Series, row_states: pd.Series, columns: list[Any]) -> AreaCodes:
    """Return the `AreaCodes` of each row's state code followed by its three-digit county code."""
    county_parts = pad_codes(county_parts, COUNTY_PART_WIDTH).astype(object)
    return _build_county_codes((row_states + county_parts).fillna(county_parts), columns)


def _convert_names(
    names: pd.Series, row_states: pd.Series, state_codes: Collection[str], columns: list[Any]
) -> AreaCodes:
    """Return the `AreaCodes` of county `names`, matching each unique pair of a name and a state once."""
    name_indices, unique_names = factorize(names.array)
    state_indices, unique_states = factorize(row_states.array)
    unique_states.append("")  # For the index -1 of a missing state.
    has_name, name_count = name_indices >= 0, len(unique_names)
    label_indices, pair_keys = pd.factorize(state_indices[has_name] * name_count + name_indices[has_name])
    labels = [
        (str(unique_names[key % name_count]), unique_states[key // name_count]) for key in pair_keys.tolist()
    ]
    row_counts = dict(zip(labels, np.bincount(label_indices).tolist(), strict=True))
    matches = match_counties(row_counts, state_codes)

    def expand_to_rows(label_values: list[Any]) -> pd.Series:
        row_values = np.full(len(names), np.nan, dtype=object)
        row_values[has_name] = np.array(label_values, dtype=object)[label_indices]
        return pd.Series(row_values, names.index)

    codes = expand_to_rows([matches.codes.get(label, label[0]) for label in labels])
    states = expand_to_rows([matches.states[label] or np.nan for label in labels])
    return AreaCodes("fips", codes, states, columns, matches)
