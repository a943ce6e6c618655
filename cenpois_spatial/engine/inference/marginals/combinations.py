"""Linear combinations of the rows' η, or of the terms' effects and the coefficients.

Given the latent vector x, the marginalized elements are Gaussian, with means that are linear in x. So any
combination is L·x plus independent noise, and its variance is diag(L·Σ·L′) plus that of the noise.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.field import LatentField
from cenpois_spatial.engine.inference.system import OUTLIER_SD, GaussianApproximation, Means
from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.linalg.gram import Gram
from cenpois_spatial.engine.linalg.ragged import expand_segment_ids
from cenpois_spatial.engine.model.terms import Loading


class ConditionalMoments(NamedTuple):
    """The moments of the combinations, conditional on the latent vector."""

    latent_loading: sparse.csr_array
    """The matrix L of the conditional mean. Shape (combinations, latent)."""
    variance: np.ndarray
    """The conditional variance of each combination."""
    row_covariance: np.ndarray
    """The conditional covariance of each row's η with its combination. Shape (rows,)."""


class LinearCombinations(Protocol):
    """A set of linear combinations whose marginals are requested."""

    row_combinations: np.ndarray
    """The index of the combination that receives each row's skew, or -1. Shape (rows,)."""
    contains_row_patterns: bool
    """Whether a combination loads on every element that its rows do. If False, the reverse holds."""

    def build_pattern(self) -> sparse.csr_array:
        """Return a matrix whose sparsity pattern contains that of `ConditionalMoments.latent_loading`."""

    def compute_means(self, means: Means, block_weights: np.ndarray) -> np.ndarray:
        """Return the posterior mean of each combination, at a node with these `means` and `block_weights`."""

    def condition_on_latent(self, gaussian: GaussianApproximation) -> ConditionalMoments:
        """Return the moments of the combinations under `gaussian`, conditional on the latent vector."""


class GroupMeans:
    """The `LinearCombinations` Σ weight × η over the rows of each group."""

    contains_row_patterns = True

    def __init__(self, field: LatentField, groups: np.ndarray, weights: np.ndarray, group_count: int) -> None:
        self._field, self.row_combinations, self._weights, self._group_count = (
            field,
            groups,
            weights,
            group_count,
        )

    def _build_aggregation(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the matrix of shape (groups, rows) that sums each group's rows with `weights`."""
        entries = CooMatrix(self.row_combinations, np.arange(len(weights)), weights)
        return entries.to_csr(self._group_count, len(weights))

    def build_pattern(self) -> sparse.csr_array:
        return self._build_aggregation(np.ones(len(self._weights))) @ abs(self._field.loading)

    def compute_means(self, means: Means, block_weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.row_combinations, self._weights * means.eta, self._group_count)

    def condition_on_latent(self, gaussian: GaussianApproximation) -> ConditionalMoments:
        row_covariance = self._weights * gaussian.shrinkage * gaussian.noise_variance
        latent_loading = self._build_aggregation(self._weights * gaussian.shrinkage) @ self._field.loading
        variance = np.bincount(self.row_combinations, self._weights * row_covariance, self._group_count)
        return ConditionalMoments(latent_loading, variance, row_covariance)


class _MarginalizedBlock(NamedTuple):
    """The prior moments, at weight 1, of the contribution of one block's marginalized elements."""

    block_index: int
    variance: np.ndarray
    """Shape (sums,)."""
    row_covariance: sparse.csr_array
    """Shape (sums, rows)."""


class EffectSums:
    """The `LinearCombinations` of terms' effects and coefficients of `Posterior.compute_effect_quantiles`."""

    contains_row_patterns = False

    def __init__(
        self,
        field: LatentField,
        loadings: Sequence[tuple[int, Loading]],
        design: np.ndarray,
        row_combinations: np.ndarray,
        outlier_loading: CooMatrix,
    ) -> None:
        """Split the sums into latent and marginalized parts. `outlier_loading` has shape (sums, rows)."""
        self._field, self.row_combinations = field, row_combinations
        sum_count, row_count = len(design), field.model.row_count
        latent_entries = [
            CooMatrix.from_matrix(design @ field.fixed_transform).shift_indices(0, field.element_count)
        ]
        self._marginalized: list[_MarginalizedBlock] = []
        for term_index, loading in loadings:
            for layout in field.layouts[term_index]:
                entries = layout.part.build_loading_matrix(loading)
                latent_indices = layout.latent_indices[entries.column]
                latent_entries.append(
                    entries._replace(column=latent_indices).select_entries(latent_indices >= 0)
                )
                if (latent_indices < 0).any():
                    row, element, value = entries.select_entries(latent_indices < 0)
                    precision, size = layout.prior_diagonal[element], layout.part.size
                    element_covariance = CooMatrix(row, element, value / precision).to_csr(sum_count, size)
                    covariance = element_covariance @ layout.marginalized_loading.transpose().to_csr(
                        size, row_count
                    )
                    variance = np.bincount(row, value**2 / precision, sum_count)
                    self._marginalized.append(_MarginalizedBlock(layout.first_block, variance, covariance))
        if len(outlier_loading.row):
            # The outlier effects count as one further block, the last, whose weight is 1.
            variance = np.bincount(outlier_loading.row, (OUTLIER_SD * outlier_loading.value) ** 2, sum_count)
            covariance = OUTLIER_SD**2 * outlier_loading.to_csr(sum_count, row_count)
            self._marginalized.append(_MarginalizedBlock(-1, variance, covariance))
        self._latent_loading = CooMatrix.concatenate_entries(latent_entries).to_csr(sum_count, field.size)

    def build_pattern(self) -> sparse.csr_array:
        patterns = (abs(block.row_covariance) @ abs(self._field.loading) for block in self._marginalized)
        return sum(patterns, abs(self._latent_loading))

    def compute_means(self, means: Means, block_weights: np.ndarray) -> np.ndarray:
        weights = np.append(block_weights, 1.0)
        block_means = (
            block.row_covariance @ means.score / weights[block.block_index] for block in self._marginalized
        )
        return sum(block_means, self._latent_loading @ means.latent)

    def condition_on_latent(self, gaussian: GaussianApproximation) -> ConditionalMoments:
        sum_count, row_count = self._latent_loading.shape[0], len(self.row_combinations)
        if not self._marginalized:
            return ConditionalMoments(self._latent_loading, np.zeros(sum_count), np.zeros(row_count))
        weights = np.append(gaussian.block_weights, 1.0)
        prior_variance = np.sum(
            [block.variance / weights[block.block_index] for block in self._marginalized], axis=0
        )
        prior_covariance = reduce(
            add, (block.row_covariance / weights[block.block_index] for block in self._marginalized)
        )
        sums, rows, covariance = CooMatrix.from_matrix(prior_covariance)
        # The regression coefficient of each sum on each row's site residual.
        gain = CooMatrix(sums, rows, covariance * gaussian.effective_precision[rows])
        row_covariance = np.bincount(rows, covariance * (self.row_combinations[rows] == sums), row_count)
        return ConditionalMoments(
            latent_loading=self._latent_loading - gain.to_csr(sum_count, row_count) @ self._field.loading,
            variance=prior_variance - np.bincount(sums, covariance * gain.value, sum_count),
            row_covariance=row_covariance * gaussian.shrinkage,
        )


def compute_variances(
    conditional: ConditionalMoments, gaussian: GaussianApproximation, gram: Gram
) -> np.ndarray:
    """Return the posterior variance of each combination. `gram` is that of `conditional.latent_loading`."""
    return gram.compute_diagonal(gaussian.selected_inverse) + conditional.variance


def compute_row_covariances(
    combinations: LinearCombinations,
    conditional: ConditionalMoments,
    gaussian: GaussianApproximation,
    gram: Gram,
) -> np.ndarray:
    """Return the posterior covariance of each row's η with its combination, with shape (rows,).

    In A·Σ·L′, the matrix with the larger pattern is multiplied by Σ first, so only stored entries are needed.
    """
    row_loading, combination_loading = gaussian.system.field.loading, conditional.latent_loading.copy()
    row_values = row_loading.data
    if combinations.contains_row_patterns:
        combination_loading.data = gram.compute_product(gaussian.selected_inverse)
    else:
        row_values = gaussian.system.row_gram.compute_product(gaussian.selected_inverse)
    combination_loading.sort_indices()
    rows = expand_segment_ids(row_loading.indptr)
    indices = combinations.row_combinations[rows]
    products = row_values * combination_loading[indices, row_loading.indices] * (indices >= 0)
    return gaussian.shrinkage * np.bincount(rows, products, row_loading.shape[0]) + conditional.row_covariance
