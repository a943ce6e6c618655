"""Detection of tables whose differences between groups are fixed by the model and not estimated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, flag_within_group_differences, is_numeric
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import MessagePart, Option, warn
from cenpois_spatial.results.group_keys import GroupKey
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.summary import format_list
from cenpois_spatial.terms import Solution
from cenpois_spatial.terms.axes import ROW_COLUMN, get_column_codes


def flag_unmodelled_groups(table: pd.DataFrame, solution: Solution, keys: Sequence[GroupKey]) -> pd.DataFrame:
    """Return `table`, flagged in place if no model term lets the rate differ between the groups by `keys`.

    A flagged table has `reliable` set to False and a note in its metadata, and causes a warning.
    """
    if not (names := _find_unmodelled_keys(solution, keys)):
        return table
    if len(names) == 1:
        note = f"No term of the model lets the rate differ by {names[0]} itself"
    else:
        note = f"The model holds the differences by {names[-1]} the same for every {format_list(names[:-1])}"
    note += ", so this table shows that assumption, and not the data."
    remedy: MessagePart = " Add such a term."
    if solution.spec.departures is None:
        remedy = [" Fit with ", Option("departures", "auto"), ", or add such a term."]
    warn(note, remedy, code="unmodelled_difference")
    table["reliable"] = False
    metadata = TableMetadata.from_table(table)
    return replace(metadata, notes=(*metadata.notes, note)).attach(table)


def _find_unmodelled_keys(solution: Solution, keys: Sequence[GroupKey]) -> list[str]:
    """Return the names of the non-constant `keys`, or none if one term distinguishes their groups."""
    problem = solution.problem
    if not keys or any(plan.columns == [ROW_COLUMN] for plan in solution.latent.plans):
        return []
    rows = np.flatnonzero(np.all([problem.is_fitted, *(key.codes >= 0 for key in keys)], axis=0))
    keys = [key._replace(codes=key.codes[rows]) for key in keys if len(rows) and np.ptp(key.codes[rows]) > 0]
    if not keys:
        return []
    group_codes = combine_codes([key.codes for key in keys], len(rows))
    for level_columns, slope_columns in _iterate_term_columns(solution):
        term_codes = [get_column_codes(problem, name)[0][rows] for name in level_columns]
        term_codes += [
            key.codes for name in slope_columns for key in keys if _is_binning_of(problem, key, name, rows)
        ]
        if not flag_within_group_differences(group_codes, combine_codes(term_codes, len(rows))).any():
            return []
    return [str(key.name) for key in keys]


def _iterate_term_columns(solution: Solution) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Yield, for each model term, the columns with an effect per level and the columns with only a slope."""
    table = solution.problem.table
    for plan in solution.latent.plans:
        yield plan.columns, plan.multipliers
    for term in parse_formula(solution.problem.formula).terms:
        columns = {name for factor in term for name in factor.names if name in table}
        level_columns = {name for name in columns if not is_numeric(table[name])}
        level_columns |= {factor.categorical_column for factor in term if factor.categorical_column}
        yield list(level_columns), list(columns - level_columns)


def _is_binning_of(problem: Problem, key: GroupKey, covariate: str, rows: np.ndarray) -> bool:
    """Return whether `key`, whose codes are those of `rows`, divides `covariate` into contiguous ranges.

    A key that identifies the areas is not a binning, even if each area has its own value of `covariate`.
    """
    covariate_codes = get_column_codes(problem, covariate)[0][rows]
    if key.column == covariate:
        return True
    if flag_within_group_differences(key.codes, covariate_codes).any():
        return False
    if problem.area is not None and not flag_within_group_differences(problem.area[rows], key.codes).any():
        return False
    sorted_codes = key.codes[np.argsort(covariate_codes)]
    run_count = int(np.count_nonzero(np.diff(sorted_codes))) + 1
    return run_count == len(np.unique(sorted_codes))
