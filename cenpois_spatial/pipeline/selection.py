"""The rows that are fitted: those that the user selects, and never the sums of other rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.demography.strata import find_total_labels
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.exposure.supplied.table import STATE_TOTAL_CODE
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.geography.names import is_aggregate_name
from cenpois_spatial.geography.states import STATE_NAMES, STATES_AND_DC, parse_state_codes
from cenpois_spatial.periods.columns import find_time_columns
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.structure import find_demographic_columns, varies_within
from cenpois_spatial.schema.labels import is_total_label

_NATION_STATE_CODE = "00"


def drop_subtotals(counts: CountTable, options: FileOptions) -> CountTable:
    """Drop the rows for the nation, a state, all ages or both sexes, which count their people again."""
    area, kinds = counts.area, find_demographic_columns(counts)
    key_columns = {area, *kinds, *find_time_columns(counts.table).values()}
    key_columns -= {counts.find_column(name) for name in [*options.by, *options.where]} - {area}
    excluded = {counts.find_column(name): list(map(str, values)) for name, values in options.without.items()}
    for name in [name for name in counts.table.columns if name in key_columns]:
        table = counts.table
        if kinds.get(name) == "age" and "year" in table:  # The age groups can change over the years.
            ages_by_year = table.groupby("year", dropna=False, sort=False)[name]
            is_total = ages_by_year.transform(
                lambda ages: ages.isin(_find_subtotal_labels(ages, area))
            ).astype(bool)
        else:
            is_total = table[name].isin(_find_subtotal_labels(table[name], area))
        if name in excluded:  # `select_rows` must still find the values of `without`.
            is_total &= IdIndex(excluded[name]).find_indices(table[name]) < 0
        if is_total.any():
            labels = format_values(table[name][is_total].unique())
            counts = _drop_total_rows(
                counts, table.index[is_total], f"whose {counts.get_original_name(name)} is {labels}"
            )
    if area:
        texts = counts.table[counts.table[area].isna()].astype(str)
        total_rows = texts.index[texts.map(lambda text: str(text).lower().endswith("total")).any(axis=1)]
        if len(total_rows):
            counts = _drop_total_rows(counts, total_rows, "that read Total")
    if counts.table.empty:
        raise DataError(
            f"Every row of {counts.name} is a sum over some column, so it holds several tables. Choose one "
            "with ",
            [Option("where"), "."],
            code="only_subtotal_rows",
        )
    return counts


def _find_subtotal_labels(column: pd.Series, area: str) -> list[Any]:
    """Return the labels of `column` whose rows are sums of its other rows."""
    labels = column.dropna().unique().tolist()
    if column.name != area:
        return find_total_labels(column.name, labels)
    names = [label for label in labels if isinstance(label, str) and not label.isdecimal()]
    totals = [name for name in names if is_total_label(name) or is_aggregate_name(name)]
    if area == "fips":
        totals += [label for label in labels if STATE_TOTAL_CODE.fullmatch(str(label))]
    elif area == "state_fips" and _NATION_STATE_CODE in labels:
        totals.append(_NATION_STATE_CODE)
    return totals if len(totals) < len(labels) else []


def _drop_total_rows(counts: CountTable, index: pd.Index, description: str) -> CountTable:
    warn(f"The rows {description} are sums of others, and are left out.", code="subtotal_rows_dropped")
    return counts.with_table(counts.table.drop(index)).with_decision(
        "Subtotals", f"The rows {description} were left out, as sums of others."
    )


def select_rows(counts: CountTable, options: FileOptions) -> tuple[CountTable, list[Any]]:
    """Apply `where`, `without` and `states`. Also return the areas to remove from the map."""
    table, area, excluded_areas = counts.table, counts.area, []
    selections = [(name, values, False) for name, values in options.where.items()]
    selections += [(name, values, True) for name, values in options.without.items()]
    stratum_columns = (
        {*find_demographic_columns(counts), *find_time_columns(table).values()} if selections else set()
    )
    for name, values, is_exclusion in selections:
        column = counts.require_column(name, "where")
        labels = table[column].dropna().unique()
        indices = IdIndex(labels).find_indices(values)
        if (indices < 0).any():
            raise DataError(
                f"No row has {format_values(np.array(values)[indices < 0])} for {name}, which holds "
                f"{format_values(labels, 12)}.",
                code="unknown_selection_value",
            )
        kept_labels = labels[np.isin(np.arange(len(labels)), indices) != is_exclusion]
        counts = _keep_values(counts, column, kept_labels)
        if area and column not in stratum_columns and not varies_within(table, column, [area]):
            excluded_areas += table[area][~table[column].isin(kept_labels)].unique().tolist()
    if options.states:
        if "state_fips" not in table:
            raise DataError(
                [
                    Option("states"),
                    " needs county or state FIPS codes. For other areas use ",
                    Option("where"),
                    ".",
                ],
                code="conflicting_arguments",
            )
        counts = _keep_values(counts, "state_fips", parse_state_codes(options.states))
    if counts.table.empty:
        raise DataError(
            "No row is left after ", Option("where"), " and ", Option("states"), ".", code="empty_selection"
        )
    if "state_fips" in table and counts.table["state_fips"].notna().all():
        # The totals of other states are dropped without a warning.
        counts = _keep_values(counts, "state_fips", counts.table["state_fips"].unique())
    return counts, excluded_areas


def _keep_values(counts: CountTable, column: str, values: Any) -> CountTable:
    """Keep the rows, and the totals, whose `column` has one of `values`."""

    def filter_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table[IdIndex(values).find_indices(table[column]) >= 0] if column in table else table

    table, export_totals = filter_rows(counts.table), counts.export_totals
    # An export's Total row that sums over `column`, and so is empty in it, includes the dropped rows.
    if len(table) < len(counts.table):
        export_totals = tuple(filter_rows(totals) for totals in export_totals if column in totals)
    return replace(
        counts, table=table, totals=tuple(map(filter_rows, counts.totals)), export_totals=export_totals
    )


def drop_territories(counts: CountTable, options: FileOptions) -> CountTable:
    """Drop the territories from a table that needs the Census Bureau's populations, which lack them."""
    table = counts.table
    if options.population_file is not None or counts.exposure != "population" or "state_fips" not in table:
        return counts
    if "population" not in table or table["population"].notna().any():
        return counts
    codes = [code for code in table["state_fips"].unique() if code in STATE_NAMES]
    states = [code for code in codes if code in STATES_AND_DC]
    if not 0 < len(states) < len(codes):
        return counts
    names = format_values(STATE_NAMES[code] for code in codes if code not in states)
    sentence = f"The rows for {names} were left out, for want of populations."
    warn(sentence, " To map them, supply ", Option("population_file"), ".", code="territories_dropped")
    return _keep_values(counts, "state_fips", states).with_decision("Populations", sentence)


def restore_integers(counts: CountTable, columns: Sequence[str]) -> CountTable:
    """Convert `columns` back to integers where an empty cell, as in a row of totals, had made them floats."""
    table = counts.table
    float_columns = [name for name in columns if name in table and table[name].dtype.kind == "f"]
    return counts.with_table(
        table.astype({name: int for name in float_columns if table[name].mod(1).eq(0).fillna(False).all()})
    )
