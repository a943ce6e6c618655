"""Axes whose levels have no order: areas, groups and single rows."""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.ages import argsort_if_ages
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.structures import Domain
from cenpois_spatial.engine.model.terms import LevelIndex
from cenpois_spatial.terms.axes.lookup import ROW_COLUMN, get_column_codes, get_column_role


class UnorderedAxis:
    """The distinct values of a column as levels. Every area of the map, and every row, counts as fitted.

    Attributes
    ----------
    labels
        The label of each level. The first `fitted_count` are the fitted levels.
    fitted_levels
        The labels of the fitted levels, or None for areas and rows, whose levels the problem determines.
    placement
        The level of each row.
    """

    def __init__(self, problem: Problem, column: str, fitted_levels: Sequence[Any] | None = None) -> None:
        self.column, self.role = column, get_column_role(problem, column)
        codes, labels = get_column_codes(problem, column)
        self.labels: Sequence[Any] = labels
        self.fitted_levels: Sequence[Any] | None = None
        if self.role == "area" or column == ROW_COLUMN:
            self.fitted_count, self.placement = len(labels), LevelIndex(codes)
            return
        if fitted_levels is None:
            fitted_codes = np.flatnonzero(np.bincount(codes[problem.is_fitted] + 1)[1:])
            fitted_labels = [labels[code] for code in fitted_codes.tolist()]
            fitted_levels = [fitted_labels[index] for index in argsort_if_ages(column, fitted_labels)]
        self.labels = self.fitted_levels = fitted_levels
        self.fitted_count = len(fitted_levels)
        self._assign_rows(codes, labels)

    def _assign_rows(self, codes: np.ndarray, labels: Sequence[Any]) -> None:
        """Set `placement`, and append a level for each new label. Missing values share one new level."""
        label_indices = {label: index for index, label in enumerate(self.labels)}
        row_labels = [*labels, None] if (codes < 0).any() else labels
        level_indices = [label_indices.setdefault(label, len(label_indices)) for label in row_labels]
        self.placement = LevelIndex(np.array(level_indices)[codes])
        self.labels = list(label_indices)

    def extend_to_rows(self, rows: Problem, matching_rows: np.ndarray) -> Self:
        """Return a copy with the placement of `rows`, and with any new levels that they need.

        `matching_rows` holds, for each of `rows`, the fitted row whose row effect it shares, or -1.
        """
        axis = copy(self)
        if self.column == ROW_COLUMN:
            is_new = matching_rows < 0
            new_levels = len(self.labels) + np.cumsum(is_new) - 1
            axis.placement = LevelIndex(np.where(is_new, new_levels, matching_rows))
            axis.labels = range(len(self.labels) + int(is_new.sum()))
        elif self.role == "area":
            axis.placement = LevelIndex(get_column_codes(rows, self.column)[0])
        else:
            axis._assign_rows(*get_column_codes(rows, self.column))
        return axis

    def build_domain(self, graph: Graph | None) -> Domain:
        """Return the levels in the form that a `Structure` takes."""
        return Domain(self.labels, self.fitted_count, self.role, graph=graph)

    def get_reported_levels(self) -> tuple[Sequence[Any], LevelIndex]:
        """Return the labels that a table of effects lists, and their placement."""
        return self.labels, LevelIndex(np.arange(len(self.labels)))
