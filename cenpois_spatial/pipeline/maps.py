"""The map of a table's areas: the user's, or the bundled areas that its codes need."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.geography.contiguity import compute_contiguity
from cenpois_spatial.geography.counties import (
    FIRST_YEAR_OF_REGIONS,
    build_county_map,
    list_county_codes,
    us_counties,
)
from cenpois_spatial.geography.fips import (
    ADDED_BY_2022,
    CONNECTICUT_COUNTIES,
    PLANNING_REGIONS,
    explain_unmapped_counties,
    get_county_population_keys,
    pad_codes,
)
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.geography.states import MAPPED_STATES
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.user_map import find_map_id_column

_CODE_LENGTHS = {"fips": 5, "state_fips": 2}
_DEFAULT_MAP_YEAR = 2017
_ALASKA, _CONNECTICUT, _VALDEZ_CORDOVA = "02", "09", "02261"


class AreaMap(NamedTuple):
    """The map that a table is fitted on."""

    shapes: GeoDataFrame
    id_column: str
    is_bundled: bool

    @property
    def ids(self) -> pd.Series:
        """The id of each area."""
        return self.shapes[self.id_column]


def resolve_map(
    counts: CountTable, options: FileOptions, shapes: GeoDataFrame | None, excluded_areas: Sequence[Any]
) -> tuple[CountTable, AreaMap]:
    """Return the user's `shapes` or else the bundled map, limited to the selected areas."""
    is_bundled = shapes is None
    if shapes is None:
        counts, shapes = _build_bundled_map(counts)
        id_column = counts.area
    else:
        id_column = find_map_id_column(counts, options, shapes)
        if options.states:
            codes = pad_codes(shapes[id_column], _CODE_LENGTHS.get(counts.area, _CODE_LENGTHS["state_fips"]))
            shapes = shapes[codes.str[:2].isin(counts.table["state_fips"])]
    if options.cut_map or _selects_counties(counts):
        ids = pd.concat([counts.table[name] for name in (counts.area, "source_fips") if name in counts.table])
        shapes = shapes[IdIndex(ids.dropna().unique()).find_indices(shapes[id_column]) >= 0]
    shapes = shapes[IdIndex(pd.Series(excluded_areas).unique()).find_indices(shapes[id_column]) < 0]
    return counts, AreaMap(shapes, id_column, is_bundled)


def _selects_counties(counts: CountTable) -> bool:
    """Return whether the table is an export whose query selects counties, by code or by class."""
    if (export := counts.export) is None:
        return False
    codes = export.footer.get_area_codes(export.is_by_occurrence) or []
    return any(len(code) == _CODE_LENGTHS["fips"] for code in codes) or export.footer.selects_county_classes()


def restore_source_codes(table: pd.DataFrame, map_ids: pd.Series) -> pd.DataFrame:
    """Undo the recoding of each county that the map has under the table's original code."""
    if "source_fips" not in table:
        return table
    is_on_map = IdIndex(map_ids).find_indices(table["source_fips"]) >= 0
    return table.assign(fips=table["fips"].mask(is_on_map, table["source_fips"]))


def _build_bundled_map(counts: CountTable) -> tuple[CountTable, GeoDataFrame]:
    """Return the counties, or the outlines, of the states in which the table has rows."""
    table, area = counts.table, counts.area
    ids = table[area].dropna().unique()
    if area not in FIPS_COLUMNS:
        area_kind = "metropolitan area" if area.startswith("msa") else repr(counts.get_original_name(area))
        raise DataError(
            f"{counts.name} is by {area_kind}, and only US counties and states are bundled. Supply outlines "
            "with ",
            [
                Option("map"),
                f", and name their ids (such as {format_values(ids[:1])}) with ",
                Option("map_area"),
                ".",
            ],
            code="map_required",
        )
    counts, redivided = _find_redivided_states(counts) if area == "fips" else (counts, set())
    # In an export, a code ending in 999 pools a state's small counties. Elsewhere it is an unknown county.
    unknown_codes = [code for code in ids if str(code).endswith("999") and not counts.export]
    states = set(table["state_fips"][~table[area].isin(unknown_codes)].unique()).intersection(MAPPED_STATES)
    states_by_year = {_DEFAULT_MAP_YEAR: states - redivided, FIRST_YEAR_OF_REGIONS: redivided}
    counties = build_county_map(
        [*list_county_codes(codes, year) for year, codes in states_by_year.items() if codes]
    )
    if not redivided and not counties[area].isin(ids).any():
        reasons = format_values(explain_unmapped_counties(ids).values())
        raise DataError(
            f"The ids of {counts.name} ({format_values(ids, 3)}) are not the FIPS codes of the bundled US "
            f"counties{f' ({reasons})' if reasons else ''}. Name a column of such codes with ",
            [Option("area"), ", or supply a map with ", Option("map"), "."],
            code="unknown_area_codes",
        )
    if area == "fips":
        return counts, counties
    outlines = counties[["state_fips", "state", "geometry"]].dissolve(area, as_index=False)
    return counts, outlines.rename(columns={"state": "name"})


def _find_redivided_states(counts: CountTable) -> tuple[CountTable, set[str]]:
    """Return the states that need the areas of 2022. Record the decision where a table has both divisions."""
    table, redivided = counts.table, set()
    has_count = table[f"{counts.count}_low" if counts.export else counts.count].notna()
    row_counts = get_county_population_keys(table[has_count]).value_counts()
    if row_counts.index.isin(ADDED_BY_2022 - PLANNING_REGIONS).any():
        if _VALDEZ_CORDOVA in row_counts:
            counts = counts.with_decision(
                "Places",
                "Chugach and Copper River, Alaska, were joined as Valdez-Cordova, as other rows have them.",
            )
        else:
            redivided.add(_ALASKA)
    rows_per_county, rows_per_region = (
        row_counts[row_counts.index.isin(codes)].sum() / len(codes)
        for codes in (CONNECTICUT_COUNTIES, PLANNING_REGIONS)
    )
    uses_regions = rows_per_region > 0 and rows_per_region >= rows_per_county
    if uses_regions:
        redivided.add(_CONNECTICUT)
    if rows_per_county and rows_per_region:
        mapped, dropped = (
            ("planning regions", "counties") if uses_regions else ("counties", "planning regions")
        )
        dropped_rows = table[
            has_count & table["fips"].isin(CONNECTICUT_COUNTIES if uses_regions else PLANNING_REGIONS)
        ]
        years = ""
        if "year" in table:
            years = f" ({format_values(sorted(dropped_rows['year'].dropna().unique(), key=str), 12)})"
        counts = counts.with_decision(
            "Places",
            "The table has both Connecticut's counties and its planning regions, which overlap. The "
            f"{mapped} were mapped, and the {len(dropped_rows):,} rows of the {dropped}{years} were left "
            "out.",
        )
    return counts, redivided


def find_adjacent_states(state_codes: pd.Series) -> pd.DataFrame:
    """Return the pairs of states whose counties touch."""
    counties = us_counties(state_codes)
    county_states = counties["state_fips"].to_numpy()
    first, second = compute_contiguity(counties).nonzero()
    pairs = pd.DataFrame({"first": county_states[first], "second": county_states[second]})
    return pairs[pairs["first"] != pairs["second"]].drop_duplicates()
