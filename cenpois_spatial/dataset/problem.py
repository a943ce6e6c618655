"""The validated input of a fit: its rows, design matrix, map and totals, as arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.periods.axis import Times


@dataclass(frozen=True)
class Design:
    """The fixed effects, on the scale where every coefficient has the same prior standard deviation."""

    names: list[str]
    matrix: np.ndarray
    """Shape (rows, coefficients), C-ordered. Centred on the fitted rows' means when there is an intercept."""
    to_user_units: np.ndarray
    """The square matrix for which `to_user @ coefficients` are the coefficients in the user's units."""
    intercept_weights: np.ndarray
    """The coefficients for which `matrix @ constant` is 1 in every row, or zeros if there are none."""


@dataclass(frozen=True)
class Areas:
    """The areas of the map, in the map's order."""

    frame: pd.DataFrame
    """A copy of the id, the geometry and any `name` and `state`, on the user's index."""
    id_column: str | None
    """The column of `frame` that holds the ids, or None if its index does."""
    adjacency: sparse.csr_array
    """The neighbour matrix: symmetric and binary, with an empty diagonal."""


@dataclass(frozen=True)
class Totals:
    """Constraints on sums of hidden cells: the published totals, minus their exact cells."""

    labels: list[str]
    grouping_names: list[str]
    """Each total's grouping, such as "state, year" or "all rows"."""
    members: sparse.csr_array
    """Shape (totals, rows): 1 where a hidden, fitted row is part of the total."""
    low: np.ndarray
    high: np.ndarray
    """The inclusive bounds of the sum of each total's members."""


@dataclass(frozen=True)
class Problem:
    """The rows that are fitted or predicted. Unless stated otherwise, arrays have one element per row.

    The input rows come first, in order, except those that cannot be predicted. Added rows follow, so that
    every area has a row at every time: an area and time without rows gets one for each stratum.
    """

    formula: str
    response: str
    input_index: pd.Index
    """The index of the user's table."""
    exact_counts: np.ndarray
    """The exact count in each row of the user's table, whether or not it is fitted. NaN in the others."""
    input_row: np.ndarray
    """Each row's index in the user's table, or -1 for an added row."""
    low: np.ndarray
    high: np.ndarray
    """The inclusive bounds of the count, as floats; `high` may be inf. Both are NaN where it is missing."""
    exposure: np.ndarray
    """The person-years, trials or expected count. NaN where it is unknown."""
    exposure_kind: str | None
    """The argument that named the exposure, "population" or "expected". None if every exposure is 1."""
    is_fitted: np.ndarray
    """Whether the row enters the likelihood: it has an interval and a positive exposure."""
    design: Design
    table: pd.DataFrame
    """The columns of the data and then of the map, except the counts and the geometry, on a range index."""
    strata: list[str]
    stratum: np.ndarray
    """Each row's stratum, numbered from 0."""
    notes: dict[str, Any]
    """Entries for `fit.diagnostics`, such as the rows left out and why, as plain Python values."""
    areas: Areas | None = None
    area: np.ndarray | None = None
    """Each row's index in `areas.frame`."""
    times: Times | None = None
    time: np.ndarray | None = None
    """Each row's index in `times.labels`."""
    totals: Totals | None = None
    age_column: str | None = None
    """The column that holds age groups."""
    outcome_column: str | None = None
    """The stratum whose levels share one population, as causes do. A pooled rate counts it once."""
    is_binomial: bool = False
    """Whether `exposure` is a number of trials, which no count can exceed."""
    exposure_column: str | None = None
    """The column of `table` with the exposure as given, before any conversion to person-years."""
    period_columns: tuple[str, ...] = ()
    """The time columns whose period lengths converted the exposure from people to person-years."""
    censoring: CensoringSpec = field(default_factory=CensoringSpec)
    """The arguments by which the counts were parsed, which also apply to new rows."""
    per: float = 100_000
    """The exposure that rates are reported per."""

    @property
    def is_exact(self) -> np.ndarray:
        """Whether each row is fitted and has an exact count."""
        return self.is_fitted & (self.low == self.high)

    @property
    def is_hidden(self) -> np.ndarray:
        """Whether each row is fitted and has a range of counts."""
        return self.is_fitted & (self.low < self.high)

    @property
    def area_time(self) -> np.ndarray:
        """Each row's code for its area and time: area × number of times + time."""
        area = np.zeros(len(self.input_row), np.int64) if self.area is None else self.area.astype(np.int64)
        return area if self.times is None or self.time is None else area * len(self.times.labels) + self.time

    def align_to_input(self, values: np.ndarray) -> np.ndarray:
        """Return per-row `values` in the order of the user's table, with NaN for rows that were left out."""
        input_count = int(np.count_nonzero(self.input_row >= 0))
        if input_count == len(self.input_index):
            return values[:input_count]
        result = np.full((len(self.input_index), *values.shape[1:]), np.nan)
        result[self.input_row[:input_count]] = values[:input_count]
        return result
