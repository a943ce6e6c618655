"""Randomised quantile residuals, and Moran's test of their spatial autocorrelation."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import DataError
from cenpois_spatial.results.sampler import Seed, create_generator
from cenpois_spatial.results.study import Study, get_areas

# The bound on a tail probability, which limits a residual to about ±8.
_MIN_TAIL_PROBABILITY = 1e-15
# The permutation variance of Moran's I divides by n − 3.
_MIN_MORAN_VALUES = 4


class Moran(NamedTuple):
    """The result of Moran's test for spatial autocorrelation. `Fit.morans_i` returns it."""

    statistic: float
    """Moran's I."""
    expected: float
    """The mean of I under random permutation of the n values: −1 / (n − 1)."""
    z: float
    """The difference between `statistic` and `expected`, in standard deviations under permutation."""
    p_value: float
    """The one-sided p-value of `z`. It is small if neighbours are positively correlated."""


def draw_quantile_residuals(
    lower_cdf: np.ndarray, upper_cdf: np.ndarray, is_scored: np.ndarray, seed: Seed
) -> np.ndarray:
    """Return Φ⁻¹(u), for u uniform from `lower_cdf` = P(Y < low) to `upper_cdf` = P(Y ≤ high).

    The residual is NaN where `is_scored` is False.
    """
    probabilities = lower_cdf + create_generator(seed).random(len(lower_cdf)) * (upper_cdf - lower_cdf)
    probabilities = np.clip(probabilities, _MIN_TAIL_PROBABILITY, 1 - _MIN_TAIL_PROBABILITY)
    return np.where(is_scored, ndtri(probabilities), np.nan)


def compute_residual_morans_i(problem: Problem, cell_codes: np.ndarray, residuals: np.ndarray) -> Moran:
    """Return Moran's test of the cells' residuals, whose neighbours share their time and outcome.

    A cell's residual is the sum of its rows' `residuals` over the square root of their number.
    """
    area_adjacency = get_areas(problem).adjacency.astype(float)
    cells_per_area = len(Study(problem).cell_index) // area_adjacency.shape[0]
    cell_adjacency = sparse.csr_array(sparse.kron(area_adjacency, sparse.eye_array(cells_per_area)))
    row_counts = np.bincount(cell_codes, ~np.isnan(residuals), cell_adjacency.shape[0])
    scored_cells = np.flatnonzero(row_counts)
    residual_sums = np.bincount(cell_codes, np.nan_to_num(residuals))[scored_cells]
    cell_residuals = residual_sums / np.sqrt(row_counts[scored_cells])
    return compute_morans_i(cell_residuals, cell_adjacency[scored_cells][:, scored_cells])


def compute_morans_i(values: np.ndarray, adjacency: sparse.csr_array) -> Moran:
    """Return Moran's test of `values` for a symmetric, binary `adjacency` matrix W.

    I = (n / S0) zᵀWz / zᵀz for the centred values z, where S0 is the sum of W. Its moments are those under
    random permutation, written with the usual weight sums S0, S1 and S2.
    """
    n, s0 = float(len(values)), adjacency.sum()
    if n < _MIN_MORAN_VALUES or not 0 < s0 < n * (n - 1):
        raise DataError(
            f"Moran's I requires at least {_MIN_MORAN_VALUES} areas with residuals, of which some pairs, but "
            "not all, are neighbours.",
            code="too_few_neighbours",
        )
    z = values - values.mean()
    statistic, expected = n / s0 * (z @ (adjacency @ z)) / (z @ z), -1 / (n - 1)
    s1, s2 = 2 * s0, 4 * (adjacency.sum(axis=1) ** 2).sum()
    kurtosis = n * (z**4).sum() / (z @ z) ** 2
    numerator = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
    numerator -= kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2)
    variance = numerator / ((n - 1) * (n - 2) * (n - 3) * s0**2) - expected**2
    z_score = (statistic - expected) / np.sqrt(variance)
    return Moran(float(statistic), expected, float(z_score), float(ndtr(-z_score)))
