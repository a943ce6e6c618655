"""The selection of the columns that a saved fit contains."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cenpois_spatial._utils.columns import has_column, make_missing_column_error
from cenpois_spatial.dataset.new_rows import list_model_columns
from cenpois_spatial.dataset.problem import Problem


def drop_unused_columns(problem: Problem, keep: Sequence[Any]) -> Problem:
    """Return `problem` with only the columns that the model or the map uses, or that `keep` names.

    Any other column, such as a crude rate, could disclose a hidden count.
    """
    for name in keep:
        if not has_column(problem.table, name):
            raise make_missing_column_error(name, "keep=", problem.table)
    map_columns = [] if problem.areas is None else list(problem.areas.frame)
    used_columns = {
        *list_model_columns(problem),
        *map_columns,
        problem.exposure_column,
        *problem.period_columns,
        problem.age_column,
        *keep,
    }
    return replace(problem, table=problem.table[[name for name in problem.table if name in used_columns]])
