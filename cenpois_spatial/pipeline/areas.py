"""The column of area ids, and the rows that belong to no single area."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial.errors import DataError, MessagePart, Option, format_values, warn
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.exposure.supplied.table import STATE_TOTAL_CODE
from cenpois_spatial.geography.area_codes import find_area_codes, make_unmatched_names_error
from cenpois_spatial.geography.fips import recode_counties
from cenpois_spatial.geography.names import NameMatches
from cenpois_spatial.geography.states import MAPPED_STATES, POSTAL_CODES, STATE_NAMES, parse_state_codes
from cenpois_spatial.pipeline.input_table import AreaColumn, CountTable, InputTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.user_map import find_table_id_column, list_map_states
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role

# Only so many leading columns can hold merged cells.
_MAX_MERGED_COLUMNS = 3
_MAX_SUGGESTED_NAMES = 8


def resolve_area_column(
    opened: InputTable, options: FileOptions, shapes: GeoDataFrame | None
) -> tuple[InputTable, AreaColumn]:
    """Find the column of area ids. US counties and states get a column `fips` or `state_fips` of codes."""
    requested = opened.require_column(options.area, "area") if options.area else None
    if opened.export is not None:
        return opened, AreaColumn(requested or opened.export.area_column or "")
    opened = _fill_merged_cells(opened)
    states = parse_state_codes(options.states) if options.states else []
    if shapes is not None:
        requested = requested or (opened.find_column(options.map_area) if options.map_area else None)
        if requested not in FIPS_COLUMNS and (requested or "fips" not in opened.table):
            if column := find_table_id_column(opened, options, shapes, requested):
                return opened, AreaColumn(column)
            states = states or list_map_states(shapes)
    codes = find_area_codes(opened.table, states, requested)
    if codes is None:
        return _resolve_other_ids(opened, requested, has_map=shapes is not None)
    opened = opened.with_table(codes.add_to_table(opened.table))
    if codes.matches is not None:
        opened = _drop_aggregate_names(opened, codes.matches, codes.columns[-1])
    elif len(codes.columns) == 1:
        original_name = opened.get_original_name(codes.columns[0])
        opened = replace(opened, original_names={**opened.original_names, codes.level: original_name})
    if shapes is None and codes.level == "state_fips":
        opened = _drop_states(opened, STATE_NAMES.keys() - MAPPED_STATES, "are not on the bundled map")
    return opened, AreaColumn(codes.level, tuple(codes.columns), codes.matches)


def _resolve_other_ids(
    opened: InputTable, requested: str | None, has_map: bool
) -> tuple[InputTable, AreaColumn]:
    """Return the column of ids of a table in which no column identifies US counties or states."""
    column = requested or ("fips" if "fips" in opened.table else "")
    if column != "fips":
        return opened, AreaColumn(column)
    if not has_map:
        raise DataError(
            f"The codes of {opened.name} ({format_values(opened.table['fips'].dropna(), 3)}) are not "
            "five-digit county codes. If they are the last three digits, give their state with ",
            [Option("states"), ". For other areas, supply outlines with ", Option("map"), "."],
            code="unknown_area_codes",
        )
    return opened.with_table(recode_counties(opened.table).assign(state_fips=None)), AreaColumn(column)


def _fill_merged_cells(opened: InputTable) -> InputTable:
    """Fill down a county or a year that a report writes only in the first of its rows."""
    for index, name in enumerate(opened.table.columns[:_MAX_MERGED_COLUMNS]):
        table = opened.table
        if (
            not has_role(name, ColumnRole.ROW_GROUP)
            or not (is_empty := table[name].isna()).any()
            or is_empty.iloc[0]
        ):
            continue
        group_keys = table.iloc[:, : index + 1][
            ~is_empty & ~table[name].astype(str).str.contains("(?i)total")
        ]
        if is_empty.sum() >= len(group_keys) and not group_keys.duplicated().any():
            opened = opened.with_table(table.assign(**{name: table[name].ffill()})).with_decision(
                "Columns", f"Empty cells of {opened.get_original_name(name)} took the value above."
            )
    return opened


def _drop_aggregate_names(opened: InputTable, matches: NameMatches, name_column: str) -> InputTable:
    """Drop the rows whose people other rows count too, and record how the names were matched."""
    if matches.inferred_state:
        state = STATE_NAMES[matches.inferred_state]
        opened = opened.with_decision(
            "Places", f"The counties were taken as those of {state}, the only state with their names."
        )
    for role, reason in (("sum", "are sums of others"), ("part", "are parts of their counties' totals")):
        if names := [name for (name, _), name_role in matches.roles.items() if name_role == role]:
            warn(
                f"The rows whose {opened.get_original_name(name_column)} is {format_values(names)} {reason}, "
                "and are left out.",
                code="subtotal_rows_dropped",
            )
            opened = opened.with_decision(
                "Places", f"The rows for {format_values(names, 8)}, which {reason}, were left out."
            )
    return opened.with_table(opened.table[~opened.table["fips"].astype(str).str.fullmatch(STATE_TOTAL_CODE)])


def drop_unreported_states(counts: CountTable) -> CountTable:
    """Drop the states whose rows have neither counts nor denominators, so that they stay off the map."""
    table, value_columns = counts.table, [counts.count, counts.exposure]
    if counts.export or counts.area != "fips" or not set(value_columns) <= set(table.columns):
        return counts
    if table[counts.exposure].isna().all():  # The populations are added later, so blanks may be small counts.
        return counts
    reporting_states = table["state_fips"][table[value_columns].notna().any(axis=1)].unique()
    return _drop_states(
        counts, STATE_NAMES.keys() - set(reporting_states), "had neither counts nor denominators"
    )


def _drop_states[Table: InputTable](opened: Table, state_codes: Collection[str], reason: str) -> Table:
    row_states = opened.table["state_fips"]
    if not (dropped := sorted(set(state_codes).intersection(row_states.unique()))):
        return opened
    names = format_values(map(STATE_NAMES.get, dropped), 12)
    return opened.with_table(opened.table[~row_states.isin(dropped)]).with_decision(
        "Places", f"The rows for {names} {reason}, and were left out."
    )


def validate_matched_names(counts: CountTable) -> None:
    """Raise `DataError` if a selected row has a name that matches no single county."""
    matches = counts.area_column.name_matches
    if matches is None or not matches.errors:
        return
    selected = set(zip(counts.table["fips"], counts.table["state_fips"].fillna(""), strict=True))
    if not (labels := [label for label in matches.errors if (label[0], matches.states[label]) in selected]):
        return
    if matches.likely_states:
        states = [POSTAL_CODES[state] for state in matches.likely_states]
        raise DataError(
            f"{counts.name} does not say which state its counties are in. {matches.errors[labels[0]]} "
            f"Most of its names are found in {format_values(states)}: give the state, as in ",
            [Option("states", states[:1]), ", or add a column of states."],
            code="unknown_state",
        )
    column_name = counts.get_original_name(counts.area_column.source_columns[-1])
    names = list(dict.fromkeys(name for name, _ in labels))[:_MAX_SUGGESTED_NAMES]
    remedy: MessagePart = ["leave their rows out with ", Option("without", {column_name: names})]
    raise make_unmatched_names_error(column_name, matches, labels, remedy)


def add_state_names(counts: CountTable, by: Sequence[str]) -> CountTable:
    """Add a column `state` of names to the table and its totals, if `by` has the state."""
    if "state" not in map(to_snake_case, by) or "state_fips" not in counts.table:
        return counts
    counts = counts.rename_column(
        next((name for name in counts.table if to_snake_case(name) == "state"), "state"), "state"
    )

    def add_names(table: pd.DataFrame) -> pd.DataFrame:
        codes = table.get("state_fips")
        return table if codes is None else table.assign(state=codes.map(STATE_NAMES).fillna(codes))

    return replace(
        counts,
        table=add_names(counts.table),
        totals=tuple(map(add_names, counts.totals)),
        export_totals=tuple(map(add_names, counts.export_totals)),
    )
