"""The strata of a table: the columns that expected counts are standardised by."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cenpois_spatial._utils.columns import (
    MAX_TIMES,
    combine_codes,
    find_unique_codes,
    flag_within_group_differences,
    is_numeric,
)
from cenpois_spatial.dataset.checks.margins import validate_disjoint_levels
from cenpois_spatial.dataset.checks.repeats import validate_repeated_rows
from cenpois_spatial.dataset.checks.shared_populations import (
    find_outcome_column,
    validate_adjustment,
    validate_pooled_causes,
)
from cenpois_spatial.dataset.formula import ParsedFormula
from cenpois_spatial.dataset.grouping_columns import (
    GroupingColumns,
    GroupingType,
    find_grouping_columns,
    infer_grouping_type,
)
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.demography.ages import is_age_column
from cenpois_spatial.demography.strata import infer_stratum_kind
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.periods.axis import validate_no_overlap

# Merged counties make any covariate vary within a few areas. A stratum varies within this fraction or more.
_MIN_VARYING_FRACTION = 0.1


def assign_strata(rows: Rows, formula: ParsedFormula, strata_argument: Any, value_columns: set[Any]) -> Rows:
    """Return `rows` with `strata`, `stratum` and `outcome`, after checking the rows of each area and time.

    If `strata_argument` is None, the strata are inferred from the formula's columns. `value_columns` hold the
    counts, their bounds and the exposure, and so cannot distinguish rows.
    """
    area_time = combine_codes([rows.area, rows.time], len(rows)) if rows.time.any() else rows.area
    requested = None if strata_argument is None else _parse_strata(rows, strata_argument, formula.response)
    if np.bincount(area_time).max() == 1:
        return _replace_strata(rows, requested or [])

    formula_columns = list_formula_columns(formula, rows)
    formula_strata = [name for name in formula_columns if _is_stratum(rows, name, area_time)]
    rows = _replace_strata(rows, formula_strata)
    cell = combine_codes([area_time, rows.stratum], len(rows))
    has_repeated_cells = cell.max() + 1 < len(rows)
    used_columns = {*value_columns, *formula_strata, rows.id_column}
    unused_columns = (
        [name for name in rows.data.columns if name not in used_columns] if has_repeated_cells else []
    )
    modelled = GroupingColumns.from_names(rows, formula_strata)
    unmodelled = GroupingColumns.from_names(
        rows, [name for name in unused_columns if rows.varies_within(name, cell)]
    )

    if has_repeated_cells:
        validate_repeated_rows(rows, formula, cell, unmodelled, formula_columns)
    # A `strata` argument that omits a demographic column asks for risks that are not adjusted for it.
    unadjusted = [name for name in unmodelled.demographic if requested is None or name in requested]
    validate_adjustment(
        rows, formula, area_time, replace(unmodelled, demographic=unadjusted), formula_columns
    )
    grouping_columns = [*formula_strata, *unmodelled.demographic, *unmodelled.temporal]
    validate_disjoint_levels(rows, area_time, grouping_columns, unmodelled.other)
    _validate_disjoint_periods(rows, [*modelled.temporal, *unmodelled.temporal])

    outcome = find_outcome_column(rows, area_time, modelled, unmodelled)
    strata = formula_strata if requested is None else requested
    if outcome is not None and outcome not in strata:
        strata = [*strata, outcome]
    return replace(
        rows if strata == formula_strata else _replace_strata(rows, strata), outcome_column=outcome
    )


def assign_outcome(rows: Rows, formula: ParsedFormula) -> Rows:
    """Return `rows`, which have no areas, with any outcome column of the formula as their only stratum.

    Without areas, only a column's name and labels can show what it holds.
    """
    formula_columns = list_formula_columns(formula, rows)
    modelled = GroupingColumns.from_names(
        rows, [name for name in formula_columns if not rows.is_measure(name)]
    )
    unmodelled = GroupingColumns.from_names(
        rows, [name for name in find_grouping_columns(rows) if name not in formula_columns]
    )
    grouping_columns = [*modelled.demographic, *modelled.outcome, *unmodelled.demographic]
    validate_disjoint_levels(rows, np.arange(len(rows)), grouping_columns, [])
    outcome = next((name for name in modelled.outcome if rows.count_levels(name) > 1), None)
    if outcome is None:
        validate_pooled_causes(rows, formula, unmodelled.outcome)
        return rows
    return replace(_replace_strata(rows, [outcome]), outcome_column=outcome)


def list_formula_columns(formula: ParsedFormula, rows: Rows) -> list[str]:
    """Return the columns of the fixed effects and of the latent terms, except a latent term's area ids."""
    latent_columns = [name for name in formula.latent_columns if not rows.is_area_column(name)]
    return list(dict.fromkeys([*formula.list_variables(rows.has_column), *latent_columns]))


def find_age_column(rows: Rows, names: list[str]) -> str | None:
    """Return the column among `names` that has the most age groups, or None if none holds ages."""
    # A numeric column can be identified as ages only by its name.
    candidates = [name for name in names if is_age_column(name) or not is_numeric(rows.get_column(name))]
    age_columns = [
        name for name in candidates if infer_stratum_kind(name, rows.factorize_column(name)[1]) == "age"
    ]
    return max(age_columns, key=rows.count_levels, default=None)


def _parse_strata(rows: Rows, argument: Any, response: str) -> list[str]:
    """Validate the `strata` argument, one column name or several, and return the distinct names."""
    strata = [argument] if isinstance(argument, str) or not isinstance(argument, Iterable) else list(argument)
    for name in strata:
        rows.require_column(name, Option("strata"))
        if name in (rows.id_column, rows.time_column, response):
            raise DataError(
                f"{name!r} cannot be a stratum: strata divide the population of one area and time.",
                code="invalid_argument",
            )
    return list(dict.fromkeys(strata))


def _is_stratum(rows: Rows, name: str, area_time: np.ndarray) -> bool:
    """Return whether the formula's column `name` varies within `area_time` codes as a stratum does.

    Unless it is demographic or an outcome, most rows must have a level that occurs in most areas.
    """
    if name not in rows.data.columns or name == rows.time_column:
        return False
    codes, levels = rows.factorize_column(name)
    differs = flag_within_group_differences(codes, area_time)
    if not differs.any():
        return False
    if infer_grouping_type(rows, name) in (GroupingType.DEMOGRAPHIC, GroupingType.OUTCOME):
        return True
    if len(find_unique_codes(area_time[differs])) < _MIN_VARYING_FRACTION * len(find_unique_codes(area_time)):
        return False
    code_count = len(levels) + 1  # Including -1, for an empty value.
    area_levels = find_unique_codes(rows.area * code_count + codes + 1)
    area_count_by_level = np.bincount(area_levels % code_count, minlength=code_count)
    is_common_level = area_count_by_level > len(find_unique_codes(rows.area)) / 2
    return bool(is_common_level[codes + 1].mean() > 1 / 2)


def _replace_strata(rows: Rows, strata: list[str]) -> Rows:
    """Return `rows` with `strata` and their `stratum` codes. Raise `DataError` if a fitted row has none."""
    for name in strata:
        if (is_empty := (rows.factorize_column(name)[0] < 0) & rows.is_fitted).any():
            raise DataError(
                f"The stratum {name!r} is empty for {format_values(rows.get_row_labels(is_empty))}. Fill it "
                "in.",
                code="empty_stratum",
            )
    return replace(rows, strata=strata, stratum=combine_codes(rows.get_level_codes(strata), len(rows)))


def _validate_disjoint_periods(rows: Rows, time_columns: list[Any]) -> None:
    """Raise `DataError` if one of `time_columns` has text labels for periods that overlap."""
    for name in time_columns:
        labels = rows.factorize_column(name)[1]
        if isinstance(labels[0], str) and len(labels) <= MAX_TIMES:
            validate_no_overlap(labels, rows.get_original_name(name))
