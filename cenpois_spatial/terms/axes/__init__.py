"""Axes: the levels of a column under one structure, and the placement of rows on those levels.

The fitted rows determine the first levels. Other rows append theirs, which leaves the fit unchanged.
"""

from collections.abc import Sequence
from typing import Any

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.structures import Structure
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.errors import DataError
from cenpois_spatial.terms.axes.lookup import (
    ROW_COLUMN,
    get_area_column,
    get_area_labels,
    get_column_codes,
    get_column_role,
    is_covariate,
)
from cenpois_spatial.terms.axes.ordered import ORDERED_AXES, Grid, OrderedAxis
from cenpois_spatial.terms.axes.position_encoder import (
    EncoderCache,
    Multiplier,
    PositionEncoder,
    is_orderable,
)
from cenpois_spatial.terms.axes.unordered import UnorderedAxis

__all__ = [
    "ROW_COLUMN",
    "Axis",
    "AxisLevels",
    "EncoderCache",
    "Grid",
    "Multiplier",
    "PositionEncoder",
    "build_axis",
    "get_area_column",
    "get_area_labels",
    "get_column_codes",
    "get_column_role",
    "is_covariate",
    "is_orderable",
]

type Axis = UnorderedAxis | OrderedAxis
type AxisLevels = Grid | Sequence[Any]
"""The fitted levels of an axis: a grid if it is ordered, and otherwise labels."""


def build_axis(
    problem: Problem,
    column: str,
    structure: type[Structure],
    encoders: EncoderCache,
    levels: AxisLevels | None = None,
) -> Axis:
    """Return the axis of `column` under `structure`. By default, infer `levels` from the fitted rows."""
    axis: Axis
    if structure.support in ORDERED_AXES:
        assert levels is None or isinstance(levels, Grid)
        axis = ORDERED_AXES[structure.support](problem, encoders[column], structure, levels)
    else:
        assert not isinstance(levels, Grid)
        axis = UnorderedAxis(problem, column, levels)
    if axis.fitted_count < structure.min_levels:
        raise DataError(
            f"{structure.name}({column}) needs {structure.min_levels} values of {column!r} with counts, "
            f"and there {'is' if axis.fitted_count == 1 else 'are'} {axis.fitted_count}. "
            f"Use a simpler term, such as {Independent.name}({column}).",
            code="too_few_levels",
        )
    return axis
