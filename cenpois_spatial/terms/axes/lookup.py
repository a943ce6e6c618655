"""Access to the columns that terms name. Areas and times come from `Problem`'s fields, not its table."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize_sorted, is_numeric
from cenpois_spatial.dataset.problem import Problem

ROW_COLUMN = ""
"""The name of a virtual column that has one level per row."""


def get_area_column(problem: Problem) -> str | None:
    """Return the name by which terms refer to the areas, or None if there is no map."""
    areas = problem.areas
    if areas is None:
        return None
    return next(name for name in (areas.id_column, areas.frame.index.name, "area") if name is not None)


def get_area_labels(problem: Problem) -> pd.Index:
    """Return the area ids, in the order of the map."""
    assert problem.areas is not None
    frame, column = problem.areas.frame, problem.areas.id_column
    return frame.index.to_flat_index() if column is None else pd.Index(frame[column])


def get_column_role(problem: Problem, column: str) -> Literal["area", "time"] | None:
    """Return "area" or "time" if `column` is that dimension of `problem`, and otherwise None."""
    if column == get_area_column(problem):
        return "area"
    return "time" if problem.times is not None and column == problem.times.column else None


def is_covariate(problem: Problem, column: str) -> bool:
    """Return True if `column`, written without a structure, multiplies a term rather than grouping it."""
    role = get_column_role(problem, column)
    return role == "time" or (role is None and is_numeric(problem.table[column]))


def get_column_codes(problem: Problem, column: str) -> tuple[np.ndarray, Sequence[Any]]:
    """Return each row's level index in `column` (-1 for a missing value), and the level labels."""
    role = get_column_role(problem, column)
    if role == "area" and problem.area is not None:
        return problem.area, get_area_labels(problem)
    if role == "time" and problem.times is not None and problem.time is not None:
        return problem.time, problem.times.labels
    if column == ROW_COLUMN:
        return np.arange(len(problem.is_fitted)), range(len(problem.is_fitted))
    return factorize_sorted(problem.table[column].array)
