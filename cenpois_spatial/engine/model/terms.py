"""Latent terms. Each is σ times a Kronecker product of structures, with a loading onto the rows."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.priors import Hyperparameter
from cenpois_spatial.engine.model.structures.base import Part, Structure, Values

# An interaction keeps one factor's constraints up to this many in all. Each adds two rows to a dense matrix.
_MAX_CONSTRAINTS = 600
# The other factors may then have at most this many combinations of levels for each level of that factor.
_MAX_COPIES_PER_LEVEL = 4


class LevelIndex(NamedTuple):
    """The level of each row in one factor, as arrays of shape (row_count,).

    A row between two levels takes the fraction `share` of its effect from `next_level`.
    """

    level: np.ndarray
    next_level: np.ndarray | None = None
    next_weight: np.ndarray | None = None

    def select_rows(self, rows: np.ndarray) -> LevelIndex:
        return LevelIndex._make(None if array is None else array[rows] for array in self)


class Loading(NamedTuple):
    """The map from a term's effects to the rows: the rows' levels in each factor, and any covariate."""

    level_indices: Sequence[LevelIndex]
    multiplier: np.ndarray | None = None
    """The covariate that multiplies each row's effect, for a varying slope."""

    def select_rows(self, rows: np.ndarray) -> Loading:
        """Return the loading of the given `rows` only."""
        multiplier = None if self.multiplier is None else self.multiplier[rows]
        return Loading([placement.select_rows(rows) for placement in self.level_indices], multiplier)


class KroneckerPart:
    """One part of a term: the Kronecker product of one part of each factor. At most one has constraints."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts, self.shape = parts, tuple(part.size for part in parts)
        self.size, self.rank = prod(self.shape), prod(part.rank for part in parts)

    def _multiply_kronecker(self, matrices: Sequence[CooMatrix], row_counts: Sequence[int]) -> CooMatrix:
        """Return the Kronecker product of one matrix for each factor, with a column for each element."""
        result = matrices[0]
        for matrix, row_count, column_count in zip(matrices[1:], row_counts[1:], self.shape[1:], strict=True):
            result = result.compute_kronecker_product(matrix, row_count, column_count)
        return result

    def build_blocks(self) -> list[CooMatrix]:
        """Return the matrices whose weighted sum is the precision, one for each combination of blocks."""
        combinations = product(*(part.blocks for part in self._parts))
        return [self._multiply_kronecker(blocks, self.shape) for blocks in combinations]

    def build_constraints(self) -> tuple[CooMatrix, np.ndarray]:
        """Return the constraint matrix, and the index of the grounded element of each constraint."""
        if self.rank == self.size:
            return CooMatrix.build_identity(0), np.empty(0, int)
        grounded = [part.grounded if len(part.grounded) else np.arange(part.size) for part in self._parts]
        matrices = [
            part.constraints if len(part.grounded) else CooMatrix.build_identity(part.size)
            for part in self._parts
        ]
        constraints = self._multiply_kronecker(matrices, [len(indices) for indices in grounded])
        return constraints, np.ravel_multi_index(np.ix_(*grounded), self.shape).ravel()

    def has_coupled_levels(self, factor_index: int) -> bool:
        """Return True if the precision has off-diagonal entries between the elements of one factor."""
        return any((block.row != block.column).any() for block in self._parts[factor_index].blocks)

    @property
    def is_diagonal(self) -> bool:
        """Whether the elements are independent and unconstrained, with one weight for all."""
        has_single_block = all(len(part.blocks) == 1 for part in self._parts)
        if not has_single_block or self.rank < self.size:
            return False
        return not any(map(self.has_coupled_levels, range(len(self._parts))))

    def get_element_levels(self, factor_index: int) -> np.ndarray:
        """Return each element's level in one factor, with shape (size,)."""
        outer_size, inner_size = prod(self.shape[:factor_index]), prod(self.shape[factor_index + 1 :])
        return np.tile(np.repeat(self._parts[factor_index].level, inner_size), outer_size)

    def build_loading_matrix(self, loading: Loading) -> CooMatrix:
        """Return the matrix of shape (row_count, size) that maps the elements to the rows' effects."""
        row_count = len(loading.level_indices[0].level)
        values = np.ones(row_count) if loading.multiplier is None else loading.multiplier
        matrix = CooMatrix(np.arange(row_count), np.zeros(row_count, np.int64), values)
        for part, (level, next_level, next_weight) in zip(self._parts, loading.level_indices, strict=True):
            if next_level is None or next_weight is None:
                matrix = matrix.compute_rowwise_kronecker_product(part.basis, level)
                continue
            weighted = [
                (matrix._replace(value=matrix.value * weights[matrix.row]), levels)
                for weights, levels in ((1 - next_weight, level), (next_weight, next_level))
            ]
            matrix = CooMatrix.concatenate_entries(
                side.compute_rowwise_kronecker_product(part.basis, levels) for side, levels in weighted
            )
        return matrix if matrix.value.all() else matrix.select_entries(matrix.value != 0)


class Term:
    """A latent term, which is a sum of independent `parts`.

    Methods that take `*values` or `*thetas` take one array for each of `hypers`, and work elementwise.

    Parameters
    ----------
    name : str
        The term as a formula writes it.
    factors : sequence of Structure
        The factors of its Kronecker product.
    sigma : Hyperparameter or None
        Its standard deviation, or None if a factor has its own scale.
    loading : Loading
        The map from its effects to the model's rows.
    """

    def __init__(
        self, name: str, factors: Sequence[Structure], sigma: Hyperparameter | None, loading: Loading
    ) -> None:
        self.name, self.factors, self.loading = name, factors, loading
        self._sigmas = [] if sigma is None else [sigma]
        self.hypers = [*self._sigmas, *(*factor.hypers for factor in factors)]
        self.constrained_factor = self._choose_constrained_factor()
        parts_by_factor = [factor.build_parts(factor is self.constrained_factor) for factor in factors]
        self._part_ranks = [[part.rank for part in parts] for parts in parts_by_factor]
        self.parts = [KroneckerPart(parts) for parts in product(*parts_by_factor)]

    def _choose_constrained_factor(self) -> Structure | None:
        """Return the factor that keeps its explicit constraints, if any. The others use a reduced basis.

        Such a basis is denser and worse conditioned, so the factor with the most levels is chosen.
        """
        candidates = [factor for factor in self.factors if factor.constraint_count]
        if not candidates:
            return None
        largest = max(candidates, key=lambda factor: factor.domain.fitted_count)
        copy_count = prod(factor.domain.fitted_count for factor in self.factors if factor is not largest)
        is_within_limits = (
            0 < largest.constraint_count * copy_count <= _MAX_CONSTRAINTS
            and copy_count <= _MAX_COPIES_PER_LEVEL * largest.domain.fitted_count
        )
        return largest if is_within_limits or len(self.factors) == 1 else None

    @property
    def roles(self) -> list[str | None]:
        """The role of each factor's column: "area", "time" or None."""
        return [factor.domain.role for factor in self.factors]

    def is_constant_within(self, *roles: str) -> bool:
        """Return True if rows that agree in `roles`, such as the area and the time, have the same effect."""
        return self.loading.multiplier is None and set(self.roles) <= set(roles)

    def _split_by_factor(
        self, values: Sequence[np.ndarray]
    ) -> Iterator[tuple[Structure, Sequence[np.ndarray]]]:
        """Yield each factor with the slice of `values` that belongs to its hyperparameters."""
        start = len(self._sigmas)
        for factor in self.factors:
            yield factor, values[start : start + len(factor.hypers)]
            start += len(factor.hypers)

    def compute_weights(self, *values: np.ndarray) -> list[Values]:
        """Return the weight of each block of each part. A part's precision is its blocks' weighted sum."""
        precision = values[0] ** -2 if self._sigmas else 1.0
        weights_by_factor = [
            factor.compute_weights(*factor_values) for factor, factor_values in self._split_by_factor(values)
        ]
        return [
            prod(block_weights, start=precision)
            for part_weights in product(*weights_by_factor)
            for block_weights in product(*part_weights)
        ]

    def compute_log_det(self, *values: np.ndarray) -> Values:
        """Return the log determinant of the precision, up to a constant."""
        rank = prod(map(sum, self._part_ranks))
        log_det = -2 * rank * np.log(values[0]) if self._sigmas else 0.0
        for (factor, factor_values), ranks in zip(
            self._split_by_factor(values), self._part_ranks, strict=True
        ):
            if factor.hypers:
                log_det = log_det + rank // sum(ranks) * sum(factor.compute_log_dets(ranks, *factor_values))
        return log_det

    def compute_variances(self, *values: np.ndarray) -> list[Values]:
        """Return one variance component for each hyperparameter, in which the covariance is nearly linear.

        The components for the scales come first.
        """
        scales: list[Values] = [values[0] ** 2] if self._sigmas else []
        mean_scale: Values = scales[0] if scales else 1.0
        factor_components = []
        for factor, factor_values in self._split_by_factor(values):
            if factor.has_scale:
                scales = list(factor.compute_variances(*factor_values))
                mean_scale = sum(scales[: factor.domain.size]) / factor.domain.size
            elif factor.hypers:
                factor_components.append(factor.compute_variances(*factor_values))
        # Each factor's components are multiplied by the other factors' means, which cannot vanish.
        means = [sum(components) / len(components) for components in factor_components]
        multiplier = prod(means)
        remaining_components = [
            mean_scale * multiplier / mean * component
            for components, mean in zip(factor_components, means, strict=True)
            for component in components[1:]
        ]
        if factor_components and self._sigmas:
            multiplier = multiplier / means[0] * factor_components[0][0]
        return [scale * multiplier for scale in scales] + remaining_components

    def find_covariance_indices(self) -> list[tuple[int, int, int]]:
        """Return the indices in `compute_variances` of each covariance and of its two variances."""
        return [*factor.find_covariance_indices() for factor in self.factors]

    def compute_hyper_marginals(self, *thetas: np.ndarray) -> list[tuple[Hyperparameter, np.ndarray]]:
        """Return each reported hyperparameter with its θ."""
        marginals = list(zip(self._sigmas, thetas, strict=False))
        for factor, factor_thetas in self._split_by_factor(thetas):
            marginals += factor.compute_hyper_marginals(*factor_thetas)
        return marginals
