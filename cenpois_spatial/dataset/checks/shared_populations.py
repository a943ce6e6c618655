"""Checks of whether the levels of a column share one population or divide it, and the formula's use of it."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, flag_within_group_differences
from cenpois_spatial.dataset.census_share import compute_census_ratio, is_near_share
from cenpois_spatial.dataset.formula import ParsedFormula, quote_column
from cenpois_spatial.dataset.grouping_columns import GroupingColumns
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, MessagePart, Option, format_values, warn

# The approximate number of rows, in whole areas and times, whose exposures are compared.
_SAMPLE_ROW_COUNT = 20_000


def find_outcome_column(
    rows: Rows, area_time: np.ndarray, modelled: GroupingColumns, unmodelled: GroupingColumns
) -> str | None:
    """Return the `modelled` column whose levels share one population, by its name or its exposures, or None.

    Demographic groups that share one are an error if it is the area's Census population, and else a warning.
    """
    time_codes = rows.get_level_codes([*modelled.temporal, *unmodelled.temporal])
    candidates = [*modelled.demographic, *unmodelled.demographic, *modelled.other]
    shared_columns = _find_equal_exposure_columns(rows, area_time, time_codes, candidates)
    demographic_columns = [name for name in shared_columns if name not in modelled.other]
    column_names = list(map(rows.get_original_name, demographic_columns))
    if demographic_columns and is_near_share(compute_census_ratio(rows, *time_codes), 1):
        raise make_total_population_error(column_names)
    if any(name in modelled.demographic for name in demographic_columns):
        warn(
            f"In each area, every {format_values(column_names)} group has the same population. If that is "
            "the whole area's, the rates are too low: give each row its own.",
            code="equal_group_populations",
        )
    # If even demographic groups have equal populations, equal populations do not identify an outcome.
    outcomes = [*modelled.outcome, *([] if demographic_columns else shared_columns)]
    if not outcomes:
        return None
    outcome, *coarser_outcomes = sorted(outcomes, key=rows.count_levels, reverse=True)
    for name in coarser_outcomes:
        if rows.varies_within(name, rows.factorize_column(outcome)[0] + 1):
            raise DataError(
                f"The rows of an area share their population across both {outcome!r} and {name!r}, but a fit "
                "has one outcome column. Combine the two into one column, or fit each level of one "
                "separately.",
                code="crossed_outcomes",
            )
    return outcome


def _find_equal_exposure_columns(
    rows: Rows, area_time: np.ndarray, time_codes: list[np.ndarray], candidates: list[Any]
) -> list[Any]:
    """Return the `candidates` whose levels mostly have equal exposures within an area and time."""
    sample = np.flatnonzero((rows.exposure > 0) & (area_time % (len(rows) // _SAMPLE_ROW_COUNT + 1) == 0))
    exposure_codes, exposures = pd.factorize(rows.exposure[sample])
    if not candidates or len(exposures) <= 1:
        return []
    group = combine_codes([codes[sample] for codes in (area_time, *time_codes)], len(sample))
    # Most tables have too many distinct exposures for half of the groups' extra rows to repeat one.
    extra_row_count = len(sample) - group.max() - 1
    if len(exposures) > len(sample) - extra_row_count / 2:
        return []
    exposure_group = combine_codes([group, exposure_codes], len(sample))
    return [
        name
        for name, codes in zip(candidates, rows.get_level_codes(candidates), strict=True)
        if flag_within_group_differences(codes[sample], exposure_group).sum()
        > flag_within_group_differences(codes[sample], group).sum() / 2
        > 0
    ]


def validate_pooled_causes(rows: Rows, formula: ParsedFormula, cause_columns: list[Any]) -> None:
    """Raise `DataError` if one of `cause_columns` varies among rows that have the same population.

    In a table without areas, equal exposures are the only sign that rows are of the same population.
    """
    has_exposure = rows.exposure > 0
    if not (cause_columns and has_exposure.any() and np.ptp(rows.exposure[has_exposure]) > 0):
        return
    group = pd.factorize(rows.exposure[has_exposure])[0]
    for name, codes in zip(cause_columns, rows.get_level_codes(cause_columns), strict=True):
        varies_in_group = np.bincount(group, flag_within_group_differences(codes[has_exposure], group)) > 0
        if varies_in_group[group].mean() > 1 / 2:
            raise make_unmodelled_outcome_error(rows, formula, [name])


def validate_adjustment(
    rows: Rows,
    formula: ParsedFormula,
    area_time: np.ndarray,
    unmodelled: GroupingColumns,
    formula_columns: list[str],
) -> None:
    """Raise `DataError` if an `unmodelled` demographic column divides an area's population at one time."""
    if not unmodelled.demographic:
        return
    group = combine_codes([area_time, rows.stratum, *rows.get_level_codes(unmodelled.temporal)], len(rows))
    varying_covariates = [name for name in formula_columns if rows.varies_within(name, area_time)]

    def is_recoded(name: Any) -> bool:
        """Return whether `name` determines a covariate, as an age group determines its midpoint."""
        return not all(
            rows.varies_within(covariate, rows.factorize_column(name)[0] + 1)
            for covariate in varying_covariates
        )

    omitted = [
        name for name in unmodelled.demographic if rows.varies_within(name, group) and not is_recoded(name)
    ]
    if omitted:
        raise DataError(
            f"The rows of an area differ in {format_values(map(rows.get_original_name, omitted))}, which the "
            "formula leaves out, so the map would show the composition of the population rather than risk. "
            "Use ",
            _format_extended_formula(formula.text, [_format_column_term(rows, name) for name in omitted]),
            [", or pass ", ByInterface("strata=[]", ["an empty ", Option("strata")]), " for crude risks."],
            code="unadjusted_strata",
        )


def make_unmodelled_outcome_error(rows: Rows, formula: ParsedFormula, columns: list[Any]) -> DataError:
    """Return the error for rows of one population that differ in `columns`, which can be empty."""
    if not columns:
        return DataError(
            "An area has several rows with the same population, and no column distinguishes them. If they "
            "are causes, add up their counts and keep the population once. If they are times, add their "
            "column.",
            code="shared_population",
        )
    first_level, term = rows.factorize_column(columns[0])[1][0], _format_column_term(rows, columns[0])
    return make_shared_population_error(
        list(map(rows.get_original_name, columns)), first_level, formula.text, [term]
    )


def make_shared_population_error(
    column_names: list[Any], level: Any, formula: str, terms: list[str]
) -> DataError:
    """Return the error for unmodelled `column_names` whose levels share one population.

    `level` is a value of the first column, and `terms` would add that column to `formula`.
    """
    return DataError(
        f"The rows of an area differ in {format_values(column_names)}. Their counts add up but their "
        "population is the same, so one rate cannot describe them. Pass ",
        [Option("by", column_names[0]), ByInterface(" to fit_many or fit_file")],
        " for one fit each, or keep the rows of one",
        ByInterface("", [" with ", Option("where", {column_names[0]: level})]),
        [", or model them together with ", _format_extended_formula(formula, terms), "."],
        code="shared_population",
    )


def make_total_population_error(column_names: list[Any]) -> DataError:
    """Return the error for demographic `column_names` whose levels each have the entire area's population."""
    return DataError(
        f"Every {format_values(column_names)} group has its whole area's population, so the rates would be "
        "too low. Give each row its own group's population",
        ByInterface("", ", or remove that column to take the Census Bureau's"),
        ".",
        code="total_population_in_strata",
    )


def format_factor_term(name: str, values: Any) -> str:
    """Return the formula term that treats the column `name`, which holds `values`, as categorical."""
    return f"C({quote_column(name)})" if values.dtype.kind in "iuf" else quote_column(name)


def _format_column_term(rows: Rows, name: Any) -> str:
    return format_factor_term(str(rows.get_original_name(name)), rows.get_data_array(name))


def _format_extended_formula(formula: str, terms: list[str]) -> MessagePart:
    """Return `formula` with `terms` added, as a part of a message."""
    text = re.sub(r"~\s*1\s*\+", "~", " + ".join([formula.strip(), *terms]))
    return ByInterface(f'"{text}"', Option("formula", text))
