"""The columns that split an area's rows: the time and the strata."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from cenpois_spatial._utils.columns import is_numeric
from cenpois_spatial.dataset.checks.shared_populations import (
    format_factor_term,
    make_shared_population_error,
    make_total_population_error,
)
from cenpois_spatial.dataset.formula import parse_formula, quote_column
from cenpois_spatial.dataset.grouping_columns import is_cause_column
from cenpois_spatial.demography.ages import MAX_AGE_GROUPS
from cenpois_spatial.demography.strata import infer_stratum_kind
from cenpois_spatial.errors import format_values
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS
from cenpois_spatial.exposure.census.ratios import compute_census_ratio
from cenpois_spatial.periods.columns import find_time_columns, join_time_columns
from cenpois_spatial.periods.parser import parse_periods
from cenpois_spatial.periods.period import format_periods
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.schema.roles import ColumnRole, has_role

# A column with more labels that are no periods holds something other than years.
_MAX_RELATIVE_LABELS = 3
# If several groups share over this fraction of the (area, population) pairs, the population is the area's.
_MIN_SHARED_FRACTION = 0.9


@dataclass(frozen=True)
class RowStructure:
    """The columns that distinguish the rows of one area."""

    time: str
    """Empty if the times are pooled, or if there is only one."""
    strata: list[str]
    by: list[str]
    """The columns whose groups are fitted separately."""
    key_columns: list[str]
    """The time, the strata, and those of `by` that vary within an area."""


def resolve_structure(
    counts: CountTable, options: FileOptions, by: list[str], has_map: bool
) -> tuple[CountTable, RowStructure]:
    """Choose the time and the strata. Without a map, there is a time only if the user names it."""
    counts, time = _choose_time(counts, options, by) if has_map or options.time != "auto" else (counts, "")
    strata = _choose_strata(counts, [name for name in (counts.area, time, *by) if name], options)
    key_columns = [name for name in (time, *strata) if name]
    key_columns += [
        name for name in by if not counts.area or varies_within(counts.table, name, [counts.area])
    ]
    return counts, RowStructure(time, strata, by, key_columns)


def varies_within(table: pd.DataFrame, column: str, keys: Sequence[str]) -> bool:
    """Return whether `column` has several values within some group of `keys`."""
    if not keys:
        return table[column].nunique() > 1
    return column not in keys and bool((table.groupby(list(keys))[column].nunique() > 1).any())


def find_demographic_columns(counts: CountTable) -> dict[str, str]:
    """Return the columns of ages, sexes, races or origins, each with its kind."""
    table, kinds = counts.table, {}
    for name in counts.export.group_columns if counts.export else table.columns:
        if name not in table or name in (counts.area, counts.count, counts.exposure):
            continue
        if is_numeric(table[name]) and not infer_stratum_kind(name):
            continue
        labels = table[name].dropna().unique().tolist()
        # A stratum's few values recur. Those of a covariate, such as the mean age, do not.
        is_recurring = counts.export or len(labels) <= min(max(len(table) / 2, 1), MAX_AGE_GROUPS)
        if is_recurring and (kind := infer_stratum_kind(name, labels)):
            kinds[name] = kind
    return kinds


def resolve_relative_times(counts: CountTable) -> CountTable:
    """Replace a year label such as "TTM" (trailing twelve months) by the period that another column gives."""
    table = counts.table
    if counts.export or "year" not in table or is_numeric(table["year"]):
        return counts
    labels = table["year"].dropna().unique().tolist()
    relative_labels = [
        label for label, period in zip(labels, parse_periods(labels, "year"), strict=True) if not period
    ]
    years = table["year"]
    for label in relative_labels[:_MAX_RELATIVE_LABELS]:
        rows = table[table["year"] == label].select_dtypes(exclude="number")
        constants = [column.iloc[0] for _, column in rows.items() if column.nunique() == 1]
        date_ranges = [text for text in constants if re.search(r"\d{4}.+\d{4}", str(text))]
        if len(date_ranges) == 1 and (period := parse_periods(date_ranges)[0]):
            years = years.replace(label, format_periods([period]))
            counts = counts.with_decision(
                "Period", f"The rows for {label} were taken as {format_periods([period])}."
            )
    if years.equals(table["year"]):
        return counts
    return counts.with_table(
        table.assign(year=years.astype(int) if years.astype(str).str.isdecimal().all() else years)
    )


def _choose_time(counts: CountTable, options: FileOptions, by: Sequence[str]) -> tuple[CountTable, str]:
    """Return the finest time column that varies within an area. A bare month is joined to its year."""
    if options.time is None:
        return counts, ""
    table = counts.table.drop(columns=[counts.count, counts.exposure], errors="ignore")
    time_columns, formula_columns = find_time_columns(table), _list_formula_columns(counts, options)
    year = time_columns.get("year")
    if options.time == "auto":
        keys = [name for name in (*by, counts.area) if name]
        # A month that the formula models is a season within the years.
        candidates = [
            name
            for name in time_columns.values()
            if name == year or name not in (*formula_columns, "month_of_year")
        ]
        time = next((name for name in candidates if varies_within(table, name, keys)), "")
        if not time and year and varies_within(table, year, by):
            years = format_values(sorted(table[year].dropna().astype(str).str.removesuffix(".0").unique()))
            counts = counts.with_decision(
                "Years", f"Each area had one period, but not the same one ({years})."
            )
    else:
        time = counts.require_column(options.time, "time")
    if time and time != year and not {time, year} & set(formula_columns):
        totals = tuple(_join_year(table, time) for table in counts.totals)
        counts = replace(counts, table=_join_year(counts.table, time), totals=totals)
    return counts, time


def _join_year(table: pd.DataFrame, time: str) -> pd.DataFrame:
    labels = join_time_columns(table)
    return table.assign(**{time: labels}) if labels is not None and labels.name == time else table


def _list_formula_columns(counts: CountTable, options: FileOptions) -> list[str]:
    """Return the columns of the table that the right side of the user's formula names."""
    if not options.formula:
        return []
    formula = parse_formula(options.formula)
    names = [*formula.list_variables(lambda _: True), *formula.latent_columns]
    return [column for name in names if (column := counts.find_column(name))]


def _choose_strata(counts: CountTable, keys: Sequence[str], options: FileOptions) -> list[str]:
    """Return the demographic columns that vary within `keys`, and the causes that the formula models jointly.

    Of nested columns, such as two age groupings, only the finest is a stratum.
    """
    if options.strata is not None:
        return [counts.require_column(name, "strata") for name in options.strata]
    table, candidates = counts.table, list(find_demographic_columns(counts))
    if options.age:
        candidates.append(counts.require_column(options.age, "age"))
    candidates += [
        name
        for name in _list_formula_columns(counts, options)
        if is_cause_column(name, table[name].dropna().unique().tolist())
    ]
    strata: list[str] = []
    for name in sorted(dict.fromkeys(candidates), key=lambda name: -table[name].nunique()):
        if varies_within(table, name, keys) and all(varies_within(table, name, [finer]) for finer in strata):
            strata.append(name)
    return [name for name in table.columns if name in strata]


def validate_group_populations(counts: CountTable, options: FileOptions) -> None:
    """Raise if the groups of a selected column each have their area's total population.

    A fit makes the same check, but cannot once only one group is left.
    """
    table, area, exposure = counts.table, counts.area, counts.exposure
    selected = set(map(counts.find_column, (*options.by, *options.selected_columns)))
    if (
        counts.export
        or not selected
        or area not in FIPS_COLUMNS
        or exposure not in table
        or not is_numeric(table[exposure])
    ):
        return
    for name in filter(selected.__contains__, find_demographic_columns(counts)):
        if (table.groupby([area, exposure])[name].nunique() > 1).mean() > _MIN_SHARED_FRACTION:
            largest = table.groupby(area)[exposure].max()
            census = compute_census_ratio(largest.index.to_numpy(), largest.to_numpy(dtype=float))
            if census and census.is_near(1):
                raise make_total_population_error([counts.get_original_name(name)])


def validate_no_pooled_causes(counts: CountTable, options: FileOptions, structure: RowStructure) -> None:
    """Raise if a column of causes would be pooled. A fit makes the same check, but after any download."""
    table, formula_columns = counts.table, _list_formula_columns(counts, options)
    for name in table.columns:
        if not has_role(name, ColumnRole.CAUSE) or name in formula_columns or is_numeric(table[name]):
            continue
        labels = table[name].dropna().unique().tolist()
        keys = dict.fromkeys(
            [counts.area, *structure.key_columns, *formula_columns, *find_time_columns(table).values()]
        )
        if is_cause_column(name, labels) and varies_within(table, name, list(keys)):
            factors = [name] if options.formula else [*structure.strata, name]
            terms = [format_factor_term(factor, table[factor]) for factor in factors]
            formula = options.formula or f"{quote_column(counts.count)} ~ 1"
            raise make_shared_population_error([name], labels[0], formula, terms)
