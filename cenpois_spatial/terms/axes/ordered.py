"""Axes whose levels lie on a line, on a circle, or at equal steps."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cenpois_spatial._utils.columns import MAX_TIMES, validate_size
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.structures import Domain, Structure
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk
from cenpois_spatial.engine.model.terms import LevelIndex, Loading
from cenpois_spatial.errors import DataError
from cenpois_spatial.periods.axis import build_time_axis
from cenpois_spatial.terms.axes.lookup import get_column_role
from cenpois_spatial.terms.axes.position_encoder import PositionEncoder

# A covariate with more distinct values than this is interpolated between this many equally spaced knots.
_MAX_KNOTS = 50
# The most knots added on each side for values outside the fitted range.
_MAX_EXTRAPOLATION_KNOTS = 10
# The most levels of a cycle without interpolation: the days of a leap year.
_MAX_CYCLE_LEVELS = 366
# The least distance between knots, as a fraction of the covariate's range, for first- and second-order
# walks. Closer values are interpolated, because as knots they would make the precision ill-conditioned.
_MIN_RELATIVE_GAP = 1e-7
_MIN_RELATIVE_GAP_SECOND_ORDER = 2e-3
# The fraction of a step by which a gap may differ from an integer number of steps, as months do.
_STEP_TOLERANCE = 0.15
# A row whose interpolation weight on the next level is below this lies exactly at a level.
_WEIGHT_TOLERANCE = 1e-9
# A position in a cycle is rounded to this many decimals of the period.
_PHASE_DECIMALS = 6


@dataclass(frozen=True)
class Grid:
    """The fitted levels of an ordered axis."""

    knots: np.ndarray
    """Their positions, ascending. For a `StepAxis`, the step number of each distinct fitted value."""
    step: float
    """The typical distance between consecutive fitted values."""
    period: float = np.inf
    is_interpolated: bool = False
    """True if the knots are equally spaced points rather than the column's values."""


class OrderedAxis:
    """Levels at numeric positions. A row lies at one level or is interpolated between two.

    Attributes
    ----------
    positions
        The position of each level. The first `fitted_count` are the fitted levels, ascending.
    fitted_levels
        The grid, which is inferred from the fitted rows unless it is given.
    placement
        The level or pair of levels of each row.
    """

    def __init__(
        self, problem: Problem, encoder: PositionEncoder, structure: type[Structure], grid: Grid | None = None
    ) -> None:
        self.column, self.role = encoder.column, get_column_role(problem, encoder.column)
        self._encoder, self._structure = encoder, structure
        self._position_labels: dict[float, Any] = {}
        values, value_labels = encoder.encode_rows(problem)
        self._fitted_values = np.unique(values[problem.is_fitted])
        self.fitted_levels = grid or self._infer_grid(problem)
        self.positions = self._get_fitted_positions()
        self.fitted_count = len(self.positions)
        self._assign_rows(values, value_labels)

    def _infer_grid(self, problem: Problem) -> Grid:
        """Return the grid for the distinct values of the fitted rows."""
        raise NotImplementedError

    def _compute_new_levels(self, requested: np.ndarray) -> np.ndarray:
        """Return the positions of the levels to append for rows at the sorted positions `requested`."""
        raise NotImplementedError

    def _get_fitted_positions(self) -> np.ndarray:
        return self.fitted_levels.knots

    def _convert_to_positions(self, values: np.ndarray) -> np.ndarray:
        """Return the axis positions of the encoder's `values`."""
        return values

    def _compute_median_step(self) -> float:
        """Return the median gap between distinct fitted values, or 1 if there is only one value."""
        gaps = np.diff(self._fitted_values)
        return float(np.median(gaps)) if len(gaps) else 1.0

    def _assign_rows(self, values: np.ndarray, value_labels: dict[float, Any]) -> None:
        """Set `placement`, and append the levels that `values` need. A missing value takes the median."""
        median = self._fitted_values[len(self._fitted_values) // 2]
        distinct_values, row_codes = np.unique(
            np.where(np.isfinite(values), values, median), return_inverse=True
        )
        positions = self._convert_to_positions(distinct_values)
        if not self.fitted_levels.is_interpolated:
            # Of several values at one position, as in a cycle, the first supplies the label.
            position_labels = dict(self._position_labels)
            for position, value in zip(positions.tolist(), distinct_values.tolist(), strict=True):
                position_labels.setdefault(position, value_labels.get(value, value))
            self._position_labels = position_labels
        self.positions = np.append(self.positions, self._compute_new_levels(np.unique(positions)))
        validate_size(
            len(self.positions), MAX_TIMES, f"levels of {self.column!r}", "Predict over a shorter range."
        )
        self.placement = Loading([self._compute_placement(positions)]).select_rows(row_codes).level_indices[0]

    def _compute_placement(self, positions: np.ndarray) -> LevelIndex:
        """Return the level at or below each of `positions`, with interpolation weights if any is needed."""
        order = np.argsort(self.positions)
        fractional_ranks = np.interp(positions, self.positions[order], np.arange(len(order)))
        lower_ranks = np.floor(fractional_ranks + _WEIGHT_TOLERANCE).astype(int)
        remainders = fractional_ranks - lower_ranks
        upper_weights = np.where(remainders > _WEIGHT_TOLERANCE, remainders, 0.0)
        if not upper_weights.any():
            return LevelIndex(order[lower_ranks])
        upper_ranks = np.minimum(lower_ranks + 1, len(order) - 1)
        return LevelIndex(order[lower_ranks], order[upper_ranks], upper_weights)

    def extend_to_rows(self, rows: Problem, matching_rows: np.ndarray) -> Self:
        """Return a copy with the placement of `rows`, and with any new levels that they need.

        `matching_rows` is unused. It applies only to the row effects of an `UnorderedAxis`.
        """
        axis = copy(self)
        axis._assign_rows(*self._encoder.encode_rows(rows))
        return axis

    @property
    def labels(self) -> list[Any]:
        """The label of each level, or its position if no row has that value."""
        return [self._position_labels.get(position, position) for position in self.positions.tolist()]

    def build_domain(self, graph: Graph | None) -> Domain:
        """Return the levels in the form that a `Structure` takes."""
        return Domain(self.labels, self.fitted_count, self.role, self.positions, self.fitted_levels.period)

    def get_reported_levels(self) -> tuple[Sequence[Any], LevelIndex]:
        """Return the labels that a table of effects lists, in ascending order, and their placement.

        They are the rows' values or, on an interpolated axis, the knots. Levels in gaps are omitted.
        """
        positions = sorted(self._position_labels or self.positions.tolist())
        labels = [self._position_labels.get(position, position) for position in positions]
        return labels, self._compute_placement(np.array(positions))


class LineAxis(OrderedAxis):
    """Levels at arbitrary positions on a line, for random walks."""

    @property
    def _min_relative_gap(self) -> float:
        return _MIN_RELATIVE_GAP_SECOND_ORDER if self._structure.has_free_slope else _MIN_RELATIVE_GAP

    def _infer_grid(self, problem: Problem) -> Grid:
        values, step = self._fitted_values, self._compute_median_step()
        if not self._encoder.is_numeric or len(values) < 2:
            return Grid(values, step)
        if len(values) > _MAX_KNOTS:
            return Grid(np.linspace(values[0], values[-1], _MAX_KNOTS), step, is_interpolated=True)
        return Grid(_drop_close_values(values, self._min_relative_gap * np.ptp(values)), step)

    def _compute_new_levels(self, requested: np.ndarray) -> np.ndarray:
        first, last = self.positions.min(), self.positions.max()
        is_second_order = self._structure.has_free_slope
        new_positions = np.setdiff1d(requested, self.positions)
        if not self._encoder.is_numeric:
            if not is_second_order:
                return new_positions
            outside = new_positions[(new_positions < first) | (new_positions > last)]
            return np.append(outside, self._compute_intermediate_steps(outside, last))
        if not len(new_positions):
            return new_positions

        min_gap = self._min_relative_gap * (last - first)
        if is_second_order or self.fitted_levels.is_interpolated or len(new_positions) > _MAX_KNOTS:
            below = new_positions[new_positions < first - min_gap][::-1]
            above = new_positions[new_positions > last + min_gap]
            return np.append(
                _compute_extrapolation_knots(first, below, min_gap),
                _compute_extrapolation_knots(last, above, min_gap),
            )
        new_positions = _drop_close_values(new_positions, min_gap)
        return new_positions[np.abs(np.subtract.outer(new_positions, self.positions)).min(1) >= min_gap]

    def _compute_intermediate_steps(self, requested: np.ndarray, last: float) -> np.ndarray:
        """Return the regular steps between `last` and the latest of `requested` that are not requested.

        With these levels, the forecast for one time does not depend on which other times are requested.
        """
        step = self.fitted_levels.step
        step_count = (requested.max(initial=last) - last) / step
        steps = last + step * np.arange(1, min(step_count, MAX_TIMES))
        return steps[np.abs(np.subtract.outer(steps, requested)).min(1, initial=np.inf) > step / 2]


def _drop_close_values(values: np.ndarray, min_gap: float) -> np.ndarray:
    """Return a subset of the monotonic `values` with gaps of at least `min_gap`, preferring the two ends."""
    retained = [values[0]]
    for value in values[1:-1]:
        if min(abs(value - retained[-1]), abs(values[-1] - value)) >= min_gap:
            retained.append(value)
    return np.array([*retained, values[-1]] if abs(values[-1] - values[0]) >= min_gap else retained)


def _compute_extrapolation_knots(boundary: float, values: np.ndarray, min_gap: float) -> np.ndarray:
    """Return knots that cover `values`, which are sorted by distance from the range's `boundary`."""
    if len(values) > _MAX_EXTRAPOLATION_KNOTS:
        values = np.linspace(boundary, values[-1], _MAX_EXTRAPOLATION_KNOTS + 1)[1:]
    return _drop_close_values(np.append(boundary, values), min_gap)[1:]


class CycleAxis(OrderedAxis):
    """Levels on a circle. The period is one year for times, and otherwise the values' range plus one step."""

    def _infer_grid(self, problem: Problem) -> Grid:
        values, step = self._fitted_values, self._compute_median_step()
        period = self._find_year_length(problem) or np.ptp(values) + step
        knots = np.unique(self._wrap_values(values, period))
        if len(knots) > _MAX_CYCLE_LEVELS:
            return Grid(np.linspace(knots[0], knots[-1], _MAX_KNOTS), step, period, is_interpolated=True)
        return Grid(knots, step, period)

    def _find_year_length(self, problem: Problem) -> float | None:
        """Return the length of a year in the column's units, or None if the values are not calendar times."""
        if self.role == "time" and problem.times is not None:
            return problem.times.axis.year_length
        if self._encoder.scale == "times":
            labels = list(self._encoder.label_positions)
        elif len(self._fitted_values) <= _MAX_CYCLE_LEVELS:
            labels = self._fitted_values.tolist()
        else:
            return None
        time_axis = build_time_axis(labels, self.column)
        return None if time_axis is None else time_axis.year_length

    def _wrap_values(self, values: np.ndarray, period: float) -> np.ndarray:
        """Return `values` modulo `period`, in the cycle that starts at the first fitted value.

        The phase is rounded before the modulo, so a rounding error short of a full cycle maps to its start.
        """
        origin = self._fitted_values[0]
        phases = ((values - origin) / period).round(_PHASE_DECIMALS) % 1
        return origin + period * phases.round(_PHASE_DECIMALS)

    def _convert_to_positions(self, values: np.ndarray) -> np.ndarray:
        return self._wrap_values(values, self.fitted_levels.period)

    def _compute_new_levels(self, requested: np.ndarray) -> np.ndarray:
        new_positions, last = np.setdiff1d(requested, self.positions), self.positions.max()
        if self.fitted_levels.is_interpolated or len(new_positions) > _MAX_CYCLE_LEVELS:
            min_gap = _MIN_RELATIVE_GAP * self.fitted_levels.period
            return _compute_extrapolation_knots(last, new_positions[new_positions > last], min_gap)
        return new_positions


class StepAxis(OrderedAxis):
    """One level per step, with or without data. Positions count the steps from the first fitted value."""

    def _infer_grid(self, problem: Problem) -> Grid:
        gaps = np.diff(self._fitted_values)
        if not len(gaps):
            return Grid(np.zeros(1), step=1.0)
        candidate_steps = [self._compute_median_step(), gaps.min()]
        if not (gaps % 1).any():
            candidate_steps.append(np.gcd.reduce(gaps.astype(int)))
        for step in candidate_steps:
            step_counts = np.rint(gaps / step)
            is_regular = (step_counts > 0).all() and (abs(gaps / step - step_counts) < _STEP_TOLERANCE).all()
            if is_regular and step_counts.sum() <= MAX_TIMES:
                mean_step = np.ptp(self._fitted_values) / step_counts.sum()
                return Grid(np.append(0, np.cumsum(step_counts)), mean_step)
        raise DataError(
            f"{self._structure.name}({self.column}) needs evenly spaced values. "
            f"Write {FirstOrderWalk.name}({self.column}).",
            code="uneven_spacing",
        )

    def _get_fitted_positions(self) -> np.ndarray:
        return np.arange(self.fitted_levels.knots[-1] + 1)

    def _convert_to_positions(self, values: np.ndarray) -> np.ndarray:
        fitted_values, grid = self._fitted_values, self.fitted_levels
        distance_outside = values - values.clip(fitted_values[0], fitted_values[-1])
        return np.rint(np.interp(values, fitted_values, grid.knots) + distance_outside / grid.step)

    def _compute_new_levels(self, requested: np.ndarray) -> np.ndarray:
        first, last = min(requested[0], self.positions.min()), max(requested[-1], self.positions.max())
        return np.setdiff1d(np.arange(first, min(last, first + MAX_TIMES) + 1), self.positions)


ORDERED_AXES: dict[str, type[OrderedAxis]] = {"line": LineAxis, "circle": CycleAxis, "steps": StepAxis}
"""The axis class for each ordered value of `Structure.support`."""
