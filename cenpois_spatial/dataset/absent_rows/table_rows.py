"""Added table rows for the absent cells of a file, whose exposure is supplied afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.absent_rows.dropped_counts import POPULATION_REMEDY, validate_county_coverage
from cenpois_spatial.dataset.absent_rows.grid import list_absent_cells
from cenpois_spatial.dataset.absent_rows.policy import AbsentPolicy, format_bounds
from cenpois_spatial.dataset.absent_rows.wonder_query import (
    find_omitted_cells,
    get_omitted_bounds,
    has_pooled_counties,
)
from cenpois_spatial.dataset.exposure import MAX_DROPPED_FRACTION
from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.area_codes import add_area_codes
from cenpois_spatial.readers.matching import compute_join_keys, merge_county_parts
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.readers.wonder.withheld import is_before_first_year, is_withheld_group
from cenpois_spatial.schema.markers import Interval


@dataclass(frozen=True, kw_only=True)
class CellTable:
    """A file's rows, with the columns that identify a cell and hold its values."""

    table: pd.DataFrame
    file_name: str
    area_column: str
    group_columns: Sequence[str]
    """The columns that split an area's rows: the time and the strata."""
    count_column: str
    exposure_column: str
    export: Export | None = None
    blank_is_missing: bool = False
    """Whether an empty count is missing, and not hidden."""


@dataclass(frozen=True)
class CompletedTable:
    """A table, followed by any rows that were added for its absent cells."""

    table: pd.DataFrame
    added_index: pd.Index = field(default_factory=lambda: pd.RangeIndex(0))
    """The index labels of the added rows, which still identify them after other rows are dropped."""
    policy: AbsentPolicy = None
    """The policy for the cells that are still absent."""
    notes: dict[str, str] = field(default_factory=dict)
    """Sentences for the summary and the report, by topic."""


def restore_omitted_rows(export: Export, populations: pd.DataFrame | None = None) -> CompletedTable:
    """Return the rows of `export`, followed by the zero and suppressed rows that its footer says it omits.

    The restored rows have no population. `populations` is as in `find_omitted_cells`.
    """
    bounds = get_omitted_bounds(export)
    if not (export.count_column and bounds and len(omitted := find_omitted_cells(export, populations))):
        return CompletedTable(export.cells)
    counts = _build_count_columns(export.count_column, bounds)
    omitted = omitted.assign(**counts, population=np.nan)
    is_withheld = is_before_first_year(omitted, export.footer) | is_withheld_group(omitted, export.footer)
    omitted.loc[is_withheld, list(counts)] = np.nan
    table = pd.concat([export.cells, omitted], ignore_index=True)
    return CompletedTable(table, table.index[len(export.cells) :])


def _build_count_columns(count_column: str, bounds: Interval) -> dict[str, float]:
    """Return the values of an export's three count columns for a count within `bounds`."""
    low, high = map(float, bounds)
    return {
        count_column: low if low == high else np.nan,
        f"{count_column}_low": low,
        f"{count_column}_high": high,
    }


def describe_restored_rows(export: Export, row_count: int) -> dict[str, str]:
    """Return the note, by topic, on `row_count` restored rows of `export`. It is empty if there are none."""
    bounds = get_omitted_bounds(export)
    if not (row_count and bounds):
        return {}
    return {
        "Restored": f"The {row_count:,} rows that WONDER left out were restored as {format_bounds(bounds)}."
    }


def validate_restored_populations(
    table: pd.DataFrame,
    restored_index: pd.Index,
    export: Export,
    file_name: str,
    strata: Sequence[str],
    census_error: DataError | None,
) -> None:
    """Raise `DataError` if over `MAX_DROPPED_FRACTION` of the rows are restored and have no population.

    `census_error` is the reason why the Census Bureau's populations could not be used.
    """
    has_population = table["population"].notna()
    is_dropped = (
        table.index.isin(restored_index) & ~has_population & table[f"{export.count_column}_low"].notna()
    )
    for name in strata:  # A level such as "Not Stated" has no population in any row.
        is_dropped &= table[name].isin(table[name][has_population].unique())
    if is_dropped.sum() > MAX_DROPPED_FRACTION * len(table):
        raise DataError(
            f"WONDER omitted the zero or suppressed rows from {file_name}, with their populations. ",
            ["The Census Bureau's cannot replace them: ", census_error, ". "] if census_error else "",
            ["The remaining rows would overstate the rates. ", POPULATION_REMEDY],
            code="absent_rows_need_exposure",
        )


def resolve_absent_cells(
    cells: CellTable,
    area_ids: pd.Series,
    policy: AbsentPolicy,
    *,
    can_supply_exposure: bool,
    is_bundled_map: bool,
) -> CompletedTable:
    """Apply `policy` to a file's table on a map with `area_ids`, as far as `fit_spatial` cannot.

    Rows are added only if the caller `can_supply_exposure` for them. If `policy` is None, it becomes
    "missing" for a county export whose absent counties are known to have no data.
    """
    if isinstance(policy, tuple) and can_supply_exposure:
        return _add_absent_rows(cells, area_ids, policy)
    if policy is None and cells.export and cells.area_column == "fips":
        if has_pooled_counties(cells.export):
            note = "WONDER names only large counties, so the others were predicted."
            return CompletedTable(cells.table, policy="missing", notes={"Pooled": note})
        if is_bundled_map and validate_county_coverage(
            cells.export, cells.table, area_ids, cells.group_columns, cells.file_name
        ):
            policy = "missing"
    return CompletedTable(cells.table, policy=policy)


def _add_absent_rows(cells: CellTable, area_ids: pd.Series, bounds: Interval) -> CompletedTable:
    """Add a row with a count within `bounds` for each absent combination of area and groups."""
    table, count_column = cells.table, cells.count_column
    absent = _find_absent_rows(cells, area_ids)
    # A value that all rows share, such as their year, applies to the added rows too.
    other_columns = table.columns.difference([*absent.columns, count_column, cells.exposure_column])
    values = {name: table[name].iloc[0] for name in other_columns if table[name].nunique(dropna=False) == 1}
    if cells.export:
        values |= _build_count_columns(count_column, bounds)
    else:
        low, high = bounds
        table = table.astype({count_column: object})
        values[count_column] = f"{low:.0f}+" if high == np.inf else f"{low:.0f}-{high:.0f}"
    # Negative labels cannot be those of a row of the file, even one that has been dropped.
    absent = absent.assign(**values).set_axis(-1 - np.arange(len(absent)))
    note = f"The {len(absent):,} cells without a row were taken as {format_bounds(bounds)}."
    return CompletedTable(pd.concat([table, absent]), absent.index, notes={"Added": note})


def _find_absent_rows(cells: CellTable, area_ids: pd.Series) -> pd.DataFrame:
    """Return the area and group columns of the absent cells.

    As in `fit_spatial`, a level whose counts are all missing, such as a year to forecast, is not expected.
    """
    table = merge_county_parts(cells.table)
    counted = table
    if cells.export or cells.blank_is_missing:
        counted = table[table[f"{cells.count_column}_low" if cells.export else cells.count_column].notna()]
    axes = [add_area_codes(pd.DataFrame({cells.area_column: area_ids}))]
    axes += [counted[[name]].dropna().drop_duplicates() for name in cells.group_columns]
    row_codes = []
    for position, name in enumerate([cells.area_column, *cells.group_columns]):
        axis_keys, row_keys = map(
            pd.Index, compute_join_keys(merge_county_parts(axes[position]), table, [name])
        )
        # Labels with the same key, such as "F" and "Female", are one level.
        axes[position] = axes[position][~axis_keys.duplicated()]
        row_codes.append(axis_keys.unique().get_indexer(row_keys))
    return list_absent_cells(axes, row_codes)
