"""Reading the second tables: populations, totals and covariates, under the names of the counts' columns."""

import pandas as pd

from cenpois_spatial.dataset.absent_rows.table_rows import restore_omitted_rows
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.exposure.supplied.table import PopulationTable, build_population_table
from cenpois_spatial.exposure.wonder import convert_to_population_table
from cenpois_spatial.geography.area_codes import add_area_codes
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.pipeline.exposure import get_declared_unit
from cenpois_spatial.pipeline.input_table import AreaColumn, CountTable, InputTable
from cenpois_spatial.pipeline.opening import TableKind, open_table
from cenpois_spatial.pipeline.options import FileOptions, Input
from cenpois_spatial.pipeline.selection import drop_subtotals
from cenpois_spatial.readers.wonder.cells import sum_merged_totals

# The fraction of the counts' ids that a column must contain, to be taken for ids under another name.
_MIN_MATCHED_FRACTION = 0.9


def open_second_table(file: Input, counts: CountTable, options: FileOptions, kind: TableKind) -> InputTable:
    """Open `file`, and give the columns that it shares with `counts` the names that they have there."""
    second, area = open_table(file, options, kind), counts.area
    if not area and kind != "totals":
        raise DataError(
            [f"{second.name} is joined by area: name the ids of {counts.name} with ", Option("area"), "."],
            code="no_area_column",
        )
    if second.export is not None:
        return second
    for name in counts.table.columns:
        column = second.find_column(counts.get_original_name(name))
        if name == area and column is None and options.map_area:
            column = second.find_column(options.map_area)
        if column is not None and name not in second.table:
            second = second.rename_column(column, name)
    if area in FIPS_COLUMNS:
        second = second.with_table(add_area_codes(second.table, states=counts.table.get("state_fips", ())))
    if area not in second.table and kind != "totals" and (column := _find_id_column(second.table, counts)):
        second = second.rename_column(column, area)
        if area in FIPS_COLUMNS:
            second = second.with_table(add_area_codes(second.table))
    return second


def _find_id_column(table: pd.DataFrame, counts: CountTable) -> str | None:
    """Return the one column of `table`, whatever its name, that contains nearly all ids of `counts`."""
    ids = counts.table[counts.area].dropna().unique()
    labels = {name: column.dropna().unique() for name, column in table.items() if name != "population"}
    matches = [
        name
        for name, values in labels.items()
        if len(values) and (IdIndex(values).find_indices(ids) >= 0).mean() > _MIN_MATCHED_FRACTION
    ]
    return matches[0] if len(matches) == 1 else None


def read_populations(file: Input, counts: CountTable, options: FileOptions) -> PopulationTable:
    """Read the table of `population_file=`."""
    second = open_second_table(file, counts, options, "populations")
    if second.export:
        return convert_to_population_table(
            second.export, restore_omitted_rows(second.export).table, second.name
        )
    if options.population and (column := second.find_column(options.population)):
        second = second.rename_column(column, "population")
    if "population" not in second.table:
        raise DataError(
            [
                f"Name the populations of {second.name} with ",
                Option("population"),
                f". {second.format_columns()}",
            ],
            code="missing_column",
        )
    table = second.table
    if counts.area not in FIPS_COLUMNS:  # Beside other ids, county codes would be mistaken for them.
        table = table.drop(columns=list(FIPS_COLUMNS), errors="ignore")
    unit = get_declared_unit(options) or second.population_unit
    return build_population_table(table, second.name, second.get_original_name("population"), unit)


def read_totals(file: Input, counts: CountTable, options: FileOptions) -> pd.DataFrame:
    """Read the cells of a coarser table, with its count under the name that it has in `counts`."""
    second, count = open_second_table(file, counts, options, "totals"), counts.count
    candidates = [count] if count in second.table else second.find_count_columns()
    if len(candidates) != 1:
        raise DataError(
            f"{second.name} needs a column {count!r} of totals. {second.format_columns()}",
            code="missing_column",
        )
    if second.export:
        names = {candidates[0] + suffix: count + suffix for suffix in ("", "_low", "_high")}
        return sum_merged_totals(second.table.rename(columns=names), count)
    second = second.rename_column(candidates[0], count)
    area = next((name for name in (counts.area, "state_fips") if name in second.table), "")
    totals = CountTable(**vars(second), area_column=AreaColumn(area), count=count, exposure="")
    return drop_subtotals(totals, options).table
