"""Structures on unordered levels."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.priors import Hyperparameter, TermPriors
from cenpois_spatial.engine.model.structures.base import Domain, Part, Structure, SumToZero, Values
from cenpois_spatial.errors import DataError, format_values


class Independent(Structure):
    """Independent standard normal effects."""

    name = "iid"
    description_template = "by {}"
    has_noise = True

    def build_parts(self, is_constrained: bool) -> list[Part]:
        return [Part.from_blocks(self.domain.size, CooMatrix.build_identity(self.domain.size))]


class Contrast(SumToZero):
    """Independent effects minus their mean, scaled to variance 1. They are orthogonal to a main effect."""

    name = "contrast"
    description_template = "by {}"
    has_noise = True

    def build_precision(self) -> sparse.sparray:
        size, fitted_count = self.domain.size, self.domain.fitted_count
        diagonal = np.where(np.arange(size) < fitted_count, 1 - 1 / fitted_count, 1.0)
        return CooMatrix.from_diagonal(diagonal).to_csr(size, size)


class Correlated(Structure):
    """Effects with covariance diag(σ)·R·diag(σ), where the correlation matrix R has an LKJ prior.

    The hyperparameters are each level's σ, then each pair's partial correlation given the levels before the
    pair. Under LKJ those are independent (Lewandowski, Kurowicka and Joe, 2009).
    """

    name = "corr"
    description_template = "by {}, whose levels are correlated"
    min_levels = 2
    has_noise = True
    has_scale = True

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        labels, self._size = domain.labels, domain.size
        if domain.fitted_count < domain.size:
            unfitted_labels = format_values(labels[domain.fitted_count :])
            raise DataError(
                f"{self.name}() cannot predict a level without data: {unfitted_labels}.",
                code="level_without_data",
            )
        self._pairs = list(combinations(range(self._size), 2))
        pair_names = [f"{labels[i]},{labels[j]}" for i, j in self._pairs]
        partial_correlations = [
            priors.make_partial_correlation(pair_name, self._size, conditioning_count=i)
            for pair_name, (i, _) in zip(pair_names, self._pairs, strict=True)
        ]
        self._marginal_correlations = [priors.make_lkj_correlation(name, self._size) for name in pair_names]
        self.hypers = [*(priors.make_scale(str(label)) for label in labels), *partial_correlations]

    def build_parts(self, is_constrained: bool) -> list[Part]:
        """Return one part, with a symmetric indicator block for each entry of the upper triangle."""
        index_sets = (np.unique(pair) for pair in combinations_with_replacement(range(self._size), 2))
        blocks = (CooMatrix(indices, indices[::-1], np.ones(len(indices))) for indices in index_sets)
        return [Part.from_blocks(self._size, *blocks)]

    def _compute_cholesky(self, partials: Sequence[np.ndarray]) -> np.ndarray:
        """Return R's Cholesky factor from the partial correlations, with shape (size, size, point_count)."""
        point_count = len(partials[0])
        cholesky = np.zeros((self._size, self._size, point_count))
        residual_sd = np.ones((self._size, point_count))
        for (i, j), partial in zip(self._pairs, partials, strict=True):
            cholesky[j, i] = partial * residual_sd[j]
            residual_sd[j] *= np.sqrt(1 - partial * partial)
        cholesky[np.diag_indices(self._size)] = residual_sd
        return cholesky

    def _compute_correlations(self, partials: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the marginal correlation of each pair, from the partial correlations."""
        cholesky = self._compute_cholesky(partials)
        return [np.einsum("kn,kn->n", cholesky[i, : i + 1], cholesky[j, : i + 1]) for i, j in self._pairs]

    def compute_weights(self, *values: np.ndarray) -> Sequence[Sequence[Values]]:
        """Return the entries of the upper triangle of the precision."""
        sigmas, partials = values[: self._size], values[self._size :]
        inverse_cholesky = np.linalg.inv(self._compute_cholesky(partials).transpose(2, 0, 1))
        inverse_cholesky /= np.column_stack(sigmas)[:, None]
        rows, columns = np.triu_indices(self._size)
        return [list((inverse_cholesky.mT @ inverse_cholesky)[:, rows, columns].T)]

    def compute_log_dets(self, ranks: Sequence[int], *values: np.ndarray) -> Sequence[Values]:
        sigmas, partials = values[: self._size], values[self._size :]
        return [-2 * np.log(sigmas).sum(0) - np.log1p(-np.square(partials)).sum(0)]

    def compute_variances(self, *values: np.ndarray) -> Sequence[Values]:
        """Return the variance of each level, then the covariance of each pair."""
        sigmas, partials = values[: self._size], values[self._size :]
        correlations = zip(self._pairs, self._compute_correlations(partials), strict=True)
        covariances = [sigmas[i] * sigmas[j] * correlation for (i, j), correlation in correlations]
        return [sigma**2 for sigma in sigmas] + covariances

    def find_covariance_indices(self) -> list[tuple[int, int, int]]:
        return [(self._size + k, i, j) for k, (i, j) in enumerate(self._pairs)]

    def compute_hyper_marginals(self, *thetas: np.ndarray) -> list[tuple[Hyperparameter, np.ndarray]]:
        """Return each hyperparameter with its θ, with marginal correlations in place of partial ones."""
        marginals = super().compute_hyper_marginals(*thetas)
        partials = [hyper.transform(theta) for hyper, theta in marginals[self._size :]]
        correlations = self._compute_correlations(partials)
        for k, (i, _) in enumerate(self._pairs):
            # A pair with the first level is conditioned on no other level, so it is already marginal.
            if i > 0:
                hyper = self._marginal_correlations[k]
                marginals[self._size + k] = hyper, hyper.compute_theta(correlations[k])
        return marginals
