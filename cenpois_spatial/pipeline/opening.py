"""Opening a path, an open file or a DataFrame as an `InputTable`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial._utils.files import get_file_name, unpack_file
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.errors import format_values
from cenpois_spatial.exposure.wonder import get_wonder_unit
from cenpois_spatial.geography.graph import find_geometry_column
from cenpois_spatial.pipeline.input_table import InputTable
from cenpois_spatial.pipeline.options import FileOptions, Input
from cenpois_spatial.readers.count_columns import is_count_name
from cenpois_spatial.readers.sheets import Sheet, read_sheet
from cenpois_spatial.readers.tables import convert_sheet, is_map, read_map
from cenpois_spatial.readers.wide import find_yearly_columns, stack_yearly_columns
from cenpois_spatial.readers.wonder.cells import is_export, parse_export
from cenpois_spatial.schema.labels import LabelPattern, find_phrase
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import infer_column_role, map_standard_names

type TableKind = Literal["counts", "populations", "covariates", "totals"]

# Maps that GDAL must open by path: they have sibling files, or can be larger than any table.
_MAP_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")


def open_table(file: Input, options: FileOptions, kind: TableKind, suppressed: Any = None) -> InputTable:
    """Read `file` and give its columns their standard names.

    `options.sheet` applies to the counts only, and the other format options to every file. `suppressed`
    overrides the range of an export's hidden counts.
    """
    name = get_file_name(file, f"The table of {kind}")
    sheet_name = options.sheet if kind == "counts" else None
    if isinstance(file, pd.DataFrame) or (isinstance(file, Path) and file.suffix.lower() in _MAP_SUFFIXES):
        table = open_map(file, options)
        title = table.attrs.get("title", ())  # `read_table` documents it.
    elif is_map(content := unpack_file(file, sheet_name, name)):
        table, title = read_map(content, layer=options.layer), ()
    elif is_export(sheet := read_sheet(content, options.encoding, sheet_name)):
        return _open_export(name, sheet, suppressed)
    else:
        table, title = convert_sheet(sheet, options.decimal), sheet.title
    population_unit, shapes = get_wonder_unit(table, "population"), None
    if find_geometry_column(table) is not None:
        shapes, table = table, pd.DataFrame(table.drop(columns=table.geometry.name))
    table = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
    table.attrs = {}
    opened = InputTable(
        name=name,
        table=table,
        file_columns=tuple(table.columns),
        title=tuple(title),
        shapes=shapes,
        population_unit=population_unit,
    )
    opened = _stack_years(opened, options, kind)
    standard_names = map_standard_names(opened.table.columns)
    original_names = {standard: original for original, standard in standard_names.items()}
    return replace(opened, table=opened.table.rename(columns=standard_names), original_names=original_names)


def open_map(file: Input, options: FileOptions) -> GeoDataFrame:
    """Return `file` if it is a table already, and else read it as a map."""
    return file if isinstance(file, pd.DataFrame) else read_map(file, layer=options.layer)


def _open_export(name: str, sheet: Sheet, suppressed: Any) -> InputTable:
    export = parse_export(sheet, suppressed)
    return InputTable(
        name=name,
        table=export.cells,
        file_columns=tuple(export.cells.columns),
        original_names={
            to_snake_case(column): column
            for column in sheet.body
            if to_snake_case(column) in export.group_columns
        },
        title=tuple(sheet.title),
        export=export,
    )


def _stack_years(opened: InputTable, options: FileOptions, kind: TableKind) -> InputTable:
    """Return a row for each year, if the table's main measure has a column for each year."""
    measures, is_population = find_yearly_columns(opened.table.columns), kind == "populations"
    if not measures or kind == "covariates" or "year" in map(infer_column_role, opened.table):
        return opened
    requested = (
        options.population if is_population else options.formula and parse_formula(options.formula).response
    )
    if requested and opened.find_column(requested) and requested not in measures:
        return opened
    if "" in measures:
        # The columns are named by bare years, so only the title can tell that they hold rates.
        title = " ".join(opened.title)
        is_rate = find_phrase(title, LabelPattern.RATE_MENTION) and not find_phrase(
            title, LabelPattern.COUNT_MENTION
        )
        default_name = "rate" if is_rate else requested or "count"
        measures["population" if is_population else default_name] = measures.pop("")
    candidates = [name for name in measures if requested and to_snake_case(name) == to_snake_case(requested)]
    if is_population:
        candidates += [name for name in measures if infer_column_role(name) == "population"]
    else:
        candidates += filter(is_count_name, measures)
        if not candidates and not opened.find_count_columns():
            candidates = [name for name in measures if not infer_column_role(name)]
    if not candidates:
        return opened
    column_by_year = measures[candidates[0]]
    return opened.with_table(stack_yearly_columns(opened.table, measures, column_by_year)).with_decision(
        "Columns", f"The columns {format_values(column_by_year.values(), 3)} were read as one year each."
    )
