"""Structures on levels that have positions on a line or a circle.

The random walks are scaled so that their variances at the fitted levels have a geometric mean of 1.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.priors import TermPriors
from cenpois_spatial.engine.model.structures.base import (
    Domain,
    Part,
    Structure,
    SumToZero,
    Values,
    build_difference_matrix,
    build_polynomial_basis,
)


def _compute_geometric_mean(values: np.ndarray) -> float:
    return float(np.exp(np.log(values).mean()))


def _build_innovation_precision(
    innovations: CooMatrix, variances: np.ndarray, sort_order: np.ndarray
) -> sparse.sparray:
    """Return the precision of x, where `innovations @ x[sort_order]` is N(0, diag(`variances`))."""
    row, column, value = innovations
    whitening = CooMatrix(row, sort_order[column], value / np.sqrt(variances[row]))
    matrix = whitening.to_csr(len(variances), len(sort_order))
    return matrix.T.tocsr() @ matrix


class FirstOrderWalk(SumToZero):
    """A random walk whose increments have variances proportional to the gaps between positions."""

    name = "rw1"
    description_template = "gradually along {}"
    support = "line"

    def _compute_innovation_variances(self, positions: np.ndarray) -> np.ndarray:
        """Return the unscaled variance of each innovation, for sorted `positions`."""
        return np.diff(positions)

    def _compute_impulse_responses(self, positions: np.ndarray) -> np.ndarray:
        """Return the path that each unit innovation gives, with shape (level_count, innovation_count)."""
        return np.tri(len(positions), len(positions) - 1, -1)

    def _compute_scale(self, positions: np.ndarray) -> float:
        """Return the geometric mean of the variances of the unscaled, constrained walk at `positions`."""
        responses = self._compute_impulse_responses(positions)
        null_space = build_polynomial_basis(positions, self.order)
        responses -= null_space @ (null_space.T @ responses)
        return _compute_geometric_mean(responses**2 @ self._compute_innovation_variances(positions))

    def build_precision(self) -> sparse.sparray:
        positions, fitted_count = self.domain.positions, self.domain.fitted_count
        positions = (positions - positions[0]) / np.diff(positions[:fitted_count]).mean()
        scale, sort_order = self._compute_scale(positions[:fitted_count]), np.argsort(positions)
        variances = self._compute_innovation_variances(positions[sort_order]) / scale
        innovations = build_difference_matrix(positions[sort_order], self.order)
        return _build_innovation_precision(innovations, variances, sort_order)


class SecondOrderWalk(FirstOrderWalk):
    """A random walk of the slope. On irregular positions it is that of Lindgren and Rue (2008)."""

    name = "rw2"
    description_template = "smoothly along {}"
    order = 2
    min_levels = 3
    has_free_slope = True

    def _compute_innovation_variances(self, positions: np.ndarray) -> np.ndarray:
        return (positions[2:] - positions[:-2]) / 2

    def _compute_impulse_responses(self, positions: np.ndarray) -> np.ndarray:
        return np.maximum(positions[:, None] - positions[1:-1], 0)


class Cyclic(SumToZero):
    """A first-order random walk that returns to its start after one period."""

    name = "cyclic"
    description_template = "round the cycle of {}"
    support = "circle"
    min_levels = 3

    def build_precision(self) -> sparse.sparray:
        size, phases = self.domain.size, self.domain.positions / self.domain.period
        fitted_phases = phases[: self.domain.fitted_count]
        # On a Brownian bridge, a difference over the arc a has variance a(1 − a). Double centring turns
        # those into the marginal variances.
        arcs = np.abs(fitted_phases[:, None] - fitted_phases)
        difference_variances = (arcs * (1 - arcs)).mean(1)
        scale = _compute_geometric_mean(difference_variances - difference_variances.mean() / 2)
        sort_order, indices = np.argsort(phases), np.arange(size)
        gaps = np.diff(phases[sort_order], append=phases.min() + 1)
        increments = CooMatrix(
            np.tile(indices, 2), np.append(indices, np.roll(indices, -1)), np.repeat([-1.0, 1.0], size)
        )
        return _build_innovation_precision(increments, gaps / scale, sort_order)


class Autoregressive(Structure):
    """A stationary first-order autoregression with variance 1 and lag-one correlation ρ."""

    name = "ar1"
    description_template = "with a fading memory along {}"
    support = "steps"
    min_levels = 2

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        self.hypers = [priors.make_autocorrelation()]

    def build_parts(self, is_constrained: bool) -> list[Part]:
        """Return one part with three blocks: a random walk's precision, the identity, and the endpoints."""
        size, sort_order = self.domain.size, np.argsort(self.domain.positions)
        increments = build_difference_matrix(np.arange(size), 1)
        walk = CooMatrix.from_matrix(_build_innovation_precision(increments, np.ones(size - 1), sort_order))
        endpoints = CooMatrix(sort_order[[0, -1]], sort_order[[0, -1]], np.ones(2))
        return [Part.from_blocks(size, walk, CooMatrix.build_identity(size), endpoints)]

    def compute_weights(self, *values: np.ndarray) -> Sequence[Sequence[Values]]:
        (rho,) = values
        return [[rho / (1 - rho * rho), (1 - rho) / (1 + rho), rho / (1 + rho)]]

    def compute_log_dets(self, ranks: Sequence[int], *values: np.ndarray) -> Sequence[Values]:
        (rho,) = values
        return [-(ranks[0] - 1) * np.log1p(-np.square(rho))]

    def compute_variances(self, *values: np.ndarray) -> Sequence[Values]:
        """Return the marginal variance, and half the variance of an increment."""
        (rho,) = values
        return [np.ones_like(rho), 1 - rho]
