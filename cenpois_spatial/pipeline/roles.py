"""The columns of counts and of exposure, and one error for all the roles that a table lacks."""

from collections.abc import Collection

from cenpois_spatial.dataset.formula import parse_formula, quote_column
from cenpois_spatial.errors import DataError, MessagePart, Option, format_values
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.pipeline.input_table import AreaColumn, CountTable, InputTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.readers.count_columns import (
    find_denominator_columns,
    find_integer_columns,
    is_rate_column,
)


def assign_roles(
    opened: InputTable,
    area_column: AreaColumn,
    options: FileOptions,
    map_columns: Collection[str],
    needs_map: bool,
) -> CountTable:
    """Return the table with its columns of counts and of exposure.

    Raises
    ------
    DataError
        If a role cannot be assigned. The message covers every such role.
    """
    if options.formula:
        count = opened.require_column(parse_formula(options.formula).response, "formula")
    else:
        candidates = _list_count_candidates(opened, options)
        count = candidates[0] if len(candidates) == 1 else ""
    opened, exposure = _resolve_exposure_column(opened, options, map_columns)
    counts = CountTable(**vars(opened), area_column=area_column, count=count, exposure=exposure)
    _validate_roles(counts, options, needs_map)
    return counts


def _list_count_candidates(opened: InputTable, options: FileOptions) -> list[str]:
    exposure = opened.find_column(options.population or options.expected or "")
    return [name for name in opened.find_count_columns() if name != exposure]


def _resolve_exposure_column(
    opened: InputTable, options: FileOptions, map_columns: Collection[str]
) -> tuple[InputTable, str]:
    """Return the name of the column of exposure, which another file may supply, or an empty string."""
    if options.expected and (options.population or options.population_file is not None):
        raise DataError(
            "Give ", Option("expected"), " or populations, not both.", code="conflicting_arguments"
        )
    if options.population_file is not None:
        if options.population and (column := opened.find_column(options.population)):
            opened = opened.rename_column(column, "population")
        return opened, "population"
    if requested := options.population or options.expected:
        if opened.find_column(requested) is None and (
            options.covariates is not None or requested in map_columns
        ):
            return opened, str(requested)
        return opened, opened.require_column(requested, "population" if options.population else "expected")
    table = opened.table
    return opened, next(
        (name for name in ("population", "expected") if name in table and table[name].notna().any()), ""
    )


def _validate_roles(counts: CountTable, options: FileOptions, needs_map: bool) -> None:
    if counts.area and counts.area in (counts.count, counts.exposure):
        raise DataError(
            Option("area"),
            f" names {counts.get_original_name(counts.area)!r}, which holds numbers of people or events, not "
            "ids.",
            code="conflicting_arguments",
        )
    likely_count, count_advice = _advise_on_count(counts, options)
    needs_area = not counts.area and (needs_map or options.map is not None)
    advice = [
        _advise_on_area(counts, options) if needs_area else [],
        count_advice,
        _advise_on_exposure(counts, likely_count) if needs_map and not counts.exposure else [],
    ]
    if any(advice):
        raise DataError(
            f"{counts.name} cannot be fitted as it is.",
            [[" ", part] for part in advice if part],
            "" if counts.export else f" {counts.format_columns()}",
            code="unresolved_column_roles",
        )


def _advise_on_area(counts: CountTable, options: FileOptions) -> list[MessagePart]:
    if counts.export:
        return ["It is not grouped by area: export it again grouped by County."]
    if options.map is not None:
        return ["Name the column of its areas' ids with ", Option("area"), "."]
    return [
        ["No column reads as US counties or states, by code or by name. Name the ids with ", Option("area")],
        [", and for other areas supply outlines with ", Option("map"), "."],
    ]


def _advise_on_count(counts: CountTable, options: FileOptions) -> tuple[str, list[MessagePart]]:
    """Return the column that holds the counts or is the likeliest to, and the advice if it is in doubt."""
    if counts.count:
        if is_rate_column(counts.count):
            return counts.count, [f"By its name {counts.count!r} holds rates or averages. If not, rename it."]
        return counts.count, []
    candidates, request = _list_count_candidates(counts, options), "Say which column holds the counts"
    if not candidates and not counts.export:
        request = (
            "No column name reads as counts, and rates cannot replace them. If a column holds counts, say so"
        )
        assigned = {
            counts.area,
            *counts.area_column.source_columns,
            *find_denominator_columns(counts.table, ""),
        }
        candidates = [name for name in find_integer_columns(counts.table) if name not in assigned]
    example = Option("formula", f"{quote_column(candidates[0]) if candidates else 'COLUMN'} ~ 1")
    alternatives = (
        f" It could also be {format_values(map(repr, candidates[1:]), 3)}." if candidates[1:] else ""
    )
    return next(iter(candidates), ""), [f"{request}, as in ", example, ".", alternatives]


def _advise_on_exposure(counts: CountTable, count: str) -> list[MessagePart]:
    if not counts.export and (denominators := find_denominator_columns(counts.table, count)):
        subject = f"The counts of {count!r}" if count else "The counts"
        return [
            [
                f"{subject} seem to be out of {denominators[0]!r}: if so, pass ",
                Option("population", denominators[0]),
            ],
            [". If not, name another column, or supply populations with ", Option("population_file"), "."],
        ]
    if counts.area in FIPS_COLUMNS:
        return []  # The Census Bureau's populations may apply.
    alternative: MessagePart = (
        []
        if counts.export
        else [", or name a column with ", Option("population"), " or ", Option("expected")]
    )
    return ["It has no populations: supply them with ", Option("population_file"), alternative, "."]
