"""The public readers of CDC WONDER exports."""

from typing import Literal

import pandas as pd

from cenpois_spatial._utils.files import File
from cenpois_spatial.dataset.absent_rows.dropped_counts import warn_unexplained_gaps
from cenpois_spatial.dataset.absent_rows.table_rows import restore_omitted_rows
from cenpois_spatial.dataset.absent_rows.wonder_query import get_omitted_bounds
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.exposure.census.files import CensusFilesMissingError
from cenpois_spatial.exposure.supplied.table import PopulationTable, build_population_table
from cenpois_spatial.exposure.units import ExposureUnit
from cenpois_spatial.exposure.wonder import (
    INFANT_SHARES_NOTE,
    convert_to_population_table,
    get_wonder_unit,
    has_resident_denominator,
    resolve_export_exposure,
    validate_no_deleted_states,
)
from cenpois_spatial.geography.states import States, parse_state_codes
from cenpois_spatial.readers.sheets import read_sheet
from cenpois_spatial.readers.tables import convert_sheet
from cenpois_spatial.readers.wonder.cells import COUNT_COLUMNS, Export, is_export, parse_export
from cenpois_spatial.readers.wonder.description import describe_export
from cenpois_spatial.schema.names import to_snake_case


def read_wonder(
    path: File,
    population: File | pd.DataFrame | Literal[False] | None = None,
    suppressed: tuple[int, int] | None = None,
    *,
    states: States | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CDC WONDER export as one row per cell, ready for `fit_spatial`.

    Rows that WONDER omitted as zero or suppressed are restored after the others.

    Parameters
    ----------
    path : path or open file
        The export, which may be in a `.gz` or a `.zip`.
    population : path, open file, DataFrame or False, optional
        The populations of the rows that lack one: another export, or any table. By default they are the
        Census Bureau's, if it counts the same people, which can need a download. False leaves the gaps.
    suppressed : tuple of int, optional
        The range ``(low, high)`` of a count that reads "Suppressed". Default: from the export.
    states : str, int or iterable of these, optional
        The states to keep. Default: all.
    encoding : str, optional
        The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    pandas.DataFrame
        The columns are `fips` (or `state_fips`), the other grouping columns, the count (NaN where hidden)
        with its `_low` and `_high` bounds, and `population`, in person-years. An export by month or week
        repeats those in `person_years`, which keeps their unit known after a merge. ``.attrs["wonder"]``
        describes the query, and says which populations were used.

    Raises
    ------
    DataError
        If the file is no export of counts, or if populations that it needs cannot be obtained.
    """
    export = _read_export(path, suppressed, encoding)
    populations = (
        None if population is None or population is False else _read_populations(population, encoding)
    )
    restored = restore_omitted_rows(export, None if populations is None else populations.table)
    warn_unexplained_gaps(export)
    cells, state_codes = restored.table, None if states is None else parse_state_codes(states)
    if state_codes is not None:
        cells = cells[cells.get("state_fips", pd.Series("", cells.index)).isin(state_codes)]
        if cells.empty:
            raise DataError(
                "The export has no rows for the ",
                Option("states"),
                " that are named.",
                code="empty_selection",
            )
    is_restored = cells.index.isin(restored.added_index)
    use_census = population is None and has_resident_denominator(export)
    try:
        exposure = resolve_export_exposure(export, cells, is_restored, populations, use_census=use_census)
    except CensusFilesMissingError as error:
        remedies = " Or keep fewer states=, supply population=, or leave the gaps with population=False."
        raise DataError(error, remedies, code=error.code) from None
    if mismatch := exposure.census_mismatch:
        warn(
            "Rows of the export lack populations, and the Census Bureau's cannot replace them: ",
            mismatch,
            ".",
            code=mismatch.code,
        )
    if exposure.note and population is None and states is None:
        validate_no_deleted_states(cells, is_restored, "name all of its states")
    note = exposure.note
    if exposure.has_infant_shares:
        note = f"{note} {INFANT_SHARES_NOTE}".strip()
        warn(
            f"{INFANT_SHARES_NOTE} So each group's rate is per year lived at that age.",
            code="infant_population_shared",
        )

    cells = cells.assign(population=exposure.values).reset_index(drop=True)
    coverage, footer = exposure.at_risk.coverage, export.footer
    is_within_year = (
        coverage is not None
        and any(name != "year" for name in coverage.columns)
        and (coverage.row_lengths < 1).any()
    )
    if is_within_year and exposure.unit is ExposureUnit.PERSON_YEARS:
        cells["person_years"] = cells["population"]
    cells.attrs["wonder"] = {
        "dataset": footer.dataset,
        "query": footer.query,
        "date": footer.query_date and footer.query_date.isoformat(),
        "messages": footer.messages,
        "suppressed": export.suppressed_range,
        "restored": int(is_restored.sum()),
        "restored_as": get_omitted_bounds(export),
        "rows": len(cells),
        "description": describe_export(export, state_codes),
        "populations": note,
        "exposure_unit": exposure.unit.value,
    }
    return cells


def read_wonder_totals(
    path: File, suppressed: tuple[int, int] | None = None, *, encoding: str | None = None
) -> pd.DataFrame:
    """Read the Total rows of a CDC WONDER export, for `totals=`.

    Parameters
    ----------
    path, suppressed, encoding
        As in `read_wonder`.

    Returns
    -------
    pandas.DataFrame
        The grouping columns, and the count with its bounds. The columns that a row sums over are empty in it.
    """
    return _read_export(path, suppressed, encoding).totals


def _read_export(path: File, suppressed: tuple[int, int] | None, encoding: str | None) -> Export:
    sheet = read_sheet(path, encoding)
    names = set(map(to_snake_case, sheet.body.columns))
    if not names & set(COUNT_COLUMNS) or not (sheet.notes or any(name.endswith("_code") for name in names)):
        raise DataError(
            f"{sheet.name} is not a WONDER export of counts: those have columns such as County Code and "
            f"Deaths, Births or Count, and it has {format_values(sheet.body.columns, 8)}. Read it with "
            "read_table.",
            code="not_a_wonder_export",
        )
    return parse_export(sheet, suppressed)


def _read_populations(source: File | pd.DataFrame, encoding: str | None) -> PopulationTable:
    if isinstance(source, pd.DataFrame):
        return build_population_table(
            source, "The table of populations", declared_unit=get_wonder_unit(source, "population")
        )
    sheet = read_sheet(source, encoding)
    if not is_export(sheet):
        return build_population_table(convert_sheet(sheet), sheet.name)
    export = parse_export(sheet)
    return convert_to_population_table(export, restore_omitted_rows(export).table, sheet.name)
