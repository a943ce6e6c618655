"""The cells that a CDC WONDER query covers, and those of them that its export omits."""

import math
import re
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.absent_rows.grid import list_absent_cells
from cenpois_spatial.errors import ByInterface, DataError, warn
from cenpois_spatial.geography.counties import list_county_codes
from cenpois_spatial.geography.fips import (
    COUNTY_CODE_WIDTH,
    COUNTY_PARTS,
    PLANNING_REGIONS,
    RECODED_COUNTIES,
    STATE_CODE_WIDTH,
    UNKNOWN_COUNTY_SUFFIX,
    explain_unmapped_counties,
    get_county_population_keys,
)
from cenpois_spatial.geography.states import STATES_AND_DC
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_time_unit

MAX_QUERY_CELLS = 10_000_000
# The first years of each list of the counties that the natality databases identify. Each follows a census.
_NATALITY_LIST_YEARS = [2003, 2014]
# Those databases pool each state's other counties under the code for an unknown county.
_POOLED_SUFFIX = UNKNOWN_COUNTY_SUFFIX
# WONDER kept Valdez-Cordova, Alaska, after the Census Bureau had divided it into these two parts.
_VALDEZ_CORDOVA = "02261"
_VALDEZ_CORDOVA_PARTS = {"02063", "02066"}
_CONNECTICUT = "09"


def has_pooled_counties(export: Export) -> bool:
    """Return whether `export` identifies only large counties, as exports of births and infant deaths do."""
    if "fips" not in export.group_columns:
        return False
    if export.count_column == "births" or re.search(r"natality|birth|fetal", export.footer.dataset.lower()):
        return True
    return any(code.endswith(_POOLED_SUFFIX) for code in export.cells["fips"].unique())


def get_omitted_bounds(export: Export) -> tuple[int, int] | None:
    """Return the bounds of an omitted row's count, or None if the footer reports no omitted rows."""
    footer = export.footer
    if footer.omits_suppressed:
        return (0, export.suppressed_range[1]) if footer.omits_zeros else export.suppressed_range
    return (0, 0) if footer.omits_zeros else None


def find_omitted_cells(export: Export, populations: pd.DataFrame | None) -> pd.DataFrame:
    """Return the grouping columns of the cells that the query covers and `export` has no row for.

    If `populations` is given, only the areas that it lists are covered.
    """
    cells, area_column = export.cells, export.area_column
    area_attributes = [
        name
        for name in export.group_columns
        if area_column and name != area_column and has_role(name, ColumnRole.AREA_ATTRIBUTE)
    ]
    other_columns = [name for name in export.group_columns if name not in (area_column, *area_attributes)]
    axis_keys = _group_nested_columns(other_columns)
    axes = [_build_group_axis(export, columns, populations) for columns in axis_keys]
    if area_column:
        # Unlike `fips`, `unit` distinguishes the parts of a merged county.
        cells = cells.assign(
            unit=get_county_population_keys(cells) if area_column == "fips" else cells[area_column]
        )
        published_areas = cells[["unit", area_column, *area_attributes]].drop_duplicates("unit")
        axes.insert(0, _build_area_axis(export, published_areas, area_column, populations))
        axis_keys.insert(0, ["unit"])
    if not axes:
        return cells.iloc[:0][export.group_columns]
    if (cell_count := math.prod(map(len, axes))) > MAX_QUERY_CELLS:
        raise DataError(
            f"With the rows that WONDER omitted, this export has {cell_count:,} cells; the limit is "
            f"{MAX_QUERY_CELLS:,}. Export fewer causes, years or groups at a time.",
            code="size_limit",
        )
    row_codes = [
        pd.MultiIndex.from_frame(axis[keys]).get_indexer(pd.MultiIndex.from_frame(cells[keys]))
        for axis, keys in zip(axes, axis_keys, strict=True)
    ]
    omitted = list_absent_cells(axes, row_codes)
    if area_column == "fips":
        omitted = omitted[_is_county_reported(omitted, cells, export, populations)]
    return omitted[export.group_columns].reset_index(drop=True)


def _group_nested_columns(columns: list[str]) -> list[list[str]]:
    """Group the columns that nest, such as year and month, into one axis: not every pair of labels exists."""
    axes: dict[str, list[str]] = {}
    for name in columns:
        if has_role(name, ColumnRole.CAUSE):
            axis = "cause"
        elif has_role(name, ColumnRole.AGE_STRATUM) and not has_role(name, ColumnRole.NON_AGE):
            axis = "age"
        else:
            axis = "time" if infer_time_unit(name) else name
        axes.setdefault(axis, []).append(name)
    return list(axes.values())


def _build_group_axis(export: Export, columns: list[str], populations: pd.DataFrame | None) -> pd.DataFrame:
    """Return the labels of `columns` that have rows or, for a single column, all that the query selects."""
    published = export.cells[columns].drop_duplicates()
    if len(columns) > 1:
        return published
    name, labels = columns[0], published[columns[0]].tolist()
    selections: list[list[Any]] = []
    if name == "year":
        population_years = [] if populations is None else pd.unique(populations.get("year", pd.Series()))
        years = [int(year) for year in (*labels, *population_years) if isinstance(year, Integral)]
        selections.append(export.footer.get_years(years))
    filters = export.footer.get_filters().values()
    selections += [[label.strip() for label in text.split(";")] for text in filters]
    selected = next((selection for selection in selections if set(labels) <= set(selection)), None)
    return published if selected is None else pd.DataFrame({name: list(dict.fromkeys(selected))})


def _build_area_axis(
    export: Export, published_areas: pd.DataFrame, area_column: str, populations: pd.DataFrame | None
) -> pd.DataFrame:
    """Return `published_areas`, followed by one row for each other area that the query covers."""
    codes = _list_candidate_areas(export, area_column, populations)
    if query_codes := export.footer.get_area_codes(export.is_by_occurrence):
        code_width = COUNTY_CODE_WIDTH if area_column == "fips" else STATE_CODE_WIDTH
        selected = {RECODED_COUNTIES.get(code, code)[:code_width] for code in query_codes}
        codes = [
            code
            for code in codes
            if code[:STATE_CODE_WIDTH] in selected or RECODED_COUNTIES.get(code, code) in selected
        ]
    added = pd.DataFrame({"unit": sorted(set(codes) - set(published_areas["unit"]))}, dtype=object)
    if added.empty:
        return published_areas
    added[area_column] = added["unit"].map(lambda code: RECODED_COUNTIES.get(code, code))
    if area_column == "fips":
        added = added.assign(
            source_fips=added["unit"], state_fips=added["unit"].map(lambda code: code[:STATE_CODE_WIDTH])
        )
    return pd.concat([published_areas, added], ignore_index=True)


def _list_candidate_areas(export: Export, area_column: str, populations: pd.DataFrame | None) -> list[str]:
    """Return the codes of the areas that could have rows, before the query's selection of areas applies."""
    supplied_codes = None
    if populations is not None and area_column in populations:
        # An area of unknown population is included, or its small count would be dropped without notice.
        populated = populations[populations["population"] != 0]
        units = get_county_population_keys(populated) if area_column == "fips" else populated[area_column]
        supplied_codes = list(units.unique())
    if has_pooled_counties(export):
        if supplied_codes and any(code.endswith(_POOLED_SUFFIX) for code in supplied_codes):
            return supplied_codes  # They are from another export of births, which has the same counties.
        if export.footer.omits_suppressed:
            warn(
                "A county whose rows were all omitted cannot be distinguished from one that WONDER pools, so "
                "it stays absent and rates may be too high. Export again with zero and suppressed values "
                "shown.",
                code="unrestorable_rows",
            )
        return []
    if export.footer.selects_county_classes() and area_column != "state_fips":
        if supplied_codes is None:
            raise DataError(
                "WONDER omitted rows from this export, and its query selects areas by a class, so the absent "
                "areas are unknown. Export again with zero and suppressed values shown, or supply the "
                "populations of exactly those areas with ",
                [ByInterface("population= or population_file=", "--population-file"), "."],
                code="unrestorable_rows",
            )
        return supplied_codes
    if area_column == "msa_code":
        return supplied_codes or []
    if supplied_codes is not None:
        # Territories and planning regions that have no rows were outside the query.
        off_map = explain_unmapped_counties(supplied_codes)
        codes = [
            code
            for code in supplied_codes
            if code not in off_map and code[:STATE_CODE_WIDTH] <= max(STATES_AND_DC)
        ]
    else:
        codes = list_county_codes() if area_column == "fips" else list(STATES_AND_DC)
    if area_column != "fips" or get_county_population_keys(export.cells).isin(_VALDEZ_CORDOVA_PARTS).any():
        return codes
    return [_VALDEZ_CORDOVA if code in _VALDEZ_CORDOVA_PARTS else code for code in codes]


def _is_county_reported(
    omitted: pd.DataFrame, published: pd.DataFrame, export: Export, populations: pd.DataFrame | None
) -> np.ndarray:
    """Return, for each `omitted` cell, whether WONDER reported its county under that code at that time.

    A code that is in use in only some periods needs a row in that period, in `published` or `populations`.
    """
    is_pooled = has_pooled_counties(export)
    units = set(published["unit"]) | set(omitted["unit"])
    temporary_units = units
    if not is_pooled:
        temporary_units = (units & COUNTY_PARTS) | set(explain_unmapped_counties(units))
        if set(published["unit"]) & _VALDEZ_CORDOVA_PARTS:
            temporary_units.add(_VALDEZ_CORDOVA)
        if units & PLANNING_REGIONS:
            temporary_units |= {code for code in units if code[:STATE_CODE_WIDTH] == _CONNECTICUT}

    def build_unit_periods(table: pd.DataFrame) -> pd.MultiIndex:
        """Return each row's county and its year or, for pooled counties, its list of counties."""
        has_years = (
            "year" in export.group_columns
            and "year" in table
            and pd.api.types.is_numeric_dtype(table["year"])
        )
        year = table["year"].to_numpy() if has_years else np.zeros(len(table), dtype=int)
        period = np.searchsorted(_NATALITY_LIST_YEARS, year, side="right") if is_pooled else year
        return pd.MultiIndex.from_arrays([get_county_population_keys(table), period])

    omitted_periods = build_unit_periods(omitted)
    is_reported = omitted_periods.isin(build_unit_periods(published))
    if populations is not None and "fips" in populations:
        populated = populations[populations["population"] > 0]
        if not is_pooled:
            populated = populated[
                get_county_population_keys(populated).isin(COUNTY_PARTS - _VALDEZ_CORDOVA_PARTS)
            ]
        if not is_pooled or populated["fips"].str.endswith(_POOLED_SUFFIX).any():
            is_reported |= omitted_periods.isin(build_unit_periods(populated))
    return ~omitted["unit"].isin(temporary_units).to_numpy() | is_reported
