"""County FIPS codes: their spellings, their changes, and their relation to the bundled 2017 map."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import make_missing_column_error
from cenpois_spatial._utils.files import MAX_LISTED_NAMES
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.schema.roles import ColumnRole, has_role

# A county code is the state's two digits followed by the county's three.
STATE_CODE_WIDTH = 2
COUNTY_PART_WIDTH = 3
COUNTY_CODE_WIDTH = STATE_CODE_WIDTH + COUNTY_PART_WIDTH
# The state code of the nation or of an unknown state, and the suffixes of a state's total and of its
# residents of unknown county.
NO_STATE_CODE = "00"
STATE_TOTAL_SUFFIX = "000"
UNKNOWN_COUNTY_SUFFIX = "999"

# Codes of other years, each with the code of the 2017 county that contains its area entirely.
RECODED_COUNTIES = {
    "02063": "02261",  # Chugach, from Valdez-Cordova in 2019
    "02066": "02261",  # Copper River, likewise
    "02140": "02188",  # Kobuk, now Northwest Arctic
    "02270": "02158",  # Wade Hampton, now Kusilvak
    "12025": "12086",  # Dade, now Miami-Dade
    "29193": "29186",  # Ste. Genevieve, renumbered
    "32025": "32510",  # Ormsby, now Carson City
    "46113": "46102",  # Shannon, now Oglala Lakota
    "46131": "46071",  # Washabaugh, joined Jackson
    "51123": "51800",  # Nansemond, joined Suffolk
    "51515": "51019",  # Bedford city, joined Bedford County
    "51560": "51005",  # Clifton Forge, joined Alleghany
    "51780": "51083",  # South Boston, joined Halifax
    "51917": "51019",  # The cancer registries' code for Bedford city and county together
}
# The recoded areas that are only a part of their 2017 county, so a table can have rows for both.
COUNTY_PARTS = {"02063", "02066", "46131", "51123", "51515", "51560", "51780"}
# Former counties that were divided among several counties of 2017.
SPLIT_COUNTIES = {"02010", "02201", "02231", "02232", "02280", "30113"}
# Counties of the 2017 map that tables of earlier years may lack.
NEW_COUNTIES = {"02068", "02105", "02195", "02198", "02230", "02275", "02282", "04012", "08014", "35006"}
CONNECTICUT = "09"
PLANNING_REGIONS = {f"{CONNECTICUT}{number}" for number in range(110, 200, 10)}
CONNECTICUT_COUNTIES = {f"{CONNECTICUT}{number:03}" for number in range(1, 17, 2)}
# The differences between the current map and that of 2017.
ADDED_BY_2022 = {"02063", "02066", *PLANNING_REGIONS}
DROPPED_BY_2022 = {"02261", *CONNECTICUT_COUNTIES}
_TERRITORIES = {"60", "66", "69", "72", "74", "78"}
# A code may have the prefix of the Census Bureau's downloads, quotes that protect its leading zero in a
# spreadsheet, or a zero fraction.
_NUMERIC_CODE = re.compile(r"(?:0[45]0+US|=?[\"'])?([0-9]+)(?:\.0+|,0)?[\"']?")


def explain_unmapped_counties(codes: Iterable[str], map_codes: Collection[str] = ()) -> dict[str, str]:
    """Return the reason for each of the five-digit `codes` that a county map is known to lack.

    The map is that of 2017, except in states where `map_codes` has areas of 2022.
    """
    updated_states = {code[:2] for code in ADDED_BY_2022.intersection(map_codes)}
    reasons = {code: _explain_unmapped_code(str(code), updated_states) for code in dict.fromkeys(codes)}
    return {code: reason for code, reason in reasons.items() if reason}


def _explain_unmapped_code(code: str, updated_states: set[str]) -> str | None:
    """Return the reason that a map lacks `code`, for the diagnostics and the report, or None if unknown."""
    if len(code) != COUNTY_CODE_WIDTH or not code.isdecimal():
        return None
    if code in SPLIT_COUNTIES:
        return "county split before 2017"
    if code in PLANNING_REGIONS:
        return "Connecticut planning region, which cuts across the 2017 counties"
    if code in DROPPED_BY_2022 and code[:2] in updated_states:
        return "former county, which the map has as today's areas"
    if code[:2] in _TERRITORIES:
        return "US territory"
    if code.endswith(UNKNOWN_COUNTY_SUFFIX):
        return "no one county, like Unknown or Unidentified Counties"
    return None


def pad_code(code: object, width: int = COUNTY_CODE_WIDTH) -> str:
    """Return a numeric `code` as text, zero-padded to `width` digits. Other text is only stripped."""
    text = str(code).strip()
    match = _NUMERIC_CODE.fullmatch(text)
    return match[1].zfill(width) if match else text


def pad_codes(codes: pd.Series, width: int = COUNTY_CODE_WIDTH) -> pd.Series:
    """Return `pad_code` of each of `codes`. Missing values stay missing."""
    return map_unique_values(codes, lambda code: pad_code(code, width))


def map_unique_values(values: pd.Series, function: Callable[[Any], object]) -> pd.Series:
    """Return `function` of each non-missing element of `values`, calling it once per unique value."""
    indices, uniques = pd.factorize(np.asarray(values, dtype=object))
    results = pd.Series([*map(function, uniques), np.nan]).array
    return pd.Series(results.take(indices), values.index, name=values.name)


def recode_counties(table: pd.DataFrame, area: str | None = None) -> pd.DataFrame:
    """Return a copy of a table with the county FIPS codes of the bundled 2017 map.

    Parameters
    ----------
    table : pandas.DataFrame
        A table with a column of county codes, as text or numbers.
    area : str, optional
        The name of that column. The default is `fips`, or else the only column with a name for county
        codes, such as "County Code".

    Returns
    -------
    pandas.DataFrame
        The table with five-digit codes, in which renamed and merged counties have their 2017 code. The
        column `source_fips` has the original codes. No rows are summed or dropped.

    Raises
    ------
    DataError
        If `area` is not a column, or is omitted and cannot be inferred.
    """
    area = _infer_code_column(table) if area is None else area
    if area not in table.columns:
        raise make_missing_column_error(area, Option("area"), table)
    codes = pad_codes(table[area])
    recoded = table.copy()
    recoded[area] = map_unique_values(codes, lambda code: RECODED_COUNTIES.get(code, code))
    recoded["source_fips"] = pad_codes(table["source_fips"]) if "source_fips" in table else codes
    return recoded


def get_county_population_keys(recoded: pd.DataFrame) -> pd.Series:
    """Return a code that identifies the population of each row of a result of `recode_counties`.

    A renamed county has the map's code, and a part of a county keeps its original code.
    """
    if "source_fips" not in recoded:
        return recoded["fips"]
    return recoded["source_fips"].where(recoded["source_fips"].isin(COUNTY_PARTS), recoded["fips"])


def _infer_code_column(table: pd.DataFrame) -> str:
    """Return "fips" if `table` has that column, or else its only column with a name for county codes."""
    if "fips" in table.columns:
        return "fips"
    candidates = [name for name in table.columns if has_role(name, ColumnRole.FIPS)]
    if len(candidates) != 1:
        raise DataError(
            ["Specify the column of county codes with ", Option("area")],
            f", one of {format_values(table.columns, MAX_LISTED_NAMES)}.",
            code="area_column_required",
        )
    return candidates[0]
