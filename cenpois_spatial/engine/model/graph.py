"""The components, Laplacian, scaling and spectrum of an adjacency graph, for the spatial structures."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cenpois_spatial.engine.linalg.bordered import BorderedFactor, SparsityPattern
from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.linalg.ragged import expand_segment_ids
from cenpois_spatial.engine.model.spectrum import Spectrum


class _LaplacianSystem(NamedTuple):
    """The Laplacian's pattern, its stored values, and the index of each diagonal entry among them."""

    pattern: SparsityPattern
    values: np.ndarray
    diagonal_indices: np.ndarray


class _IcarMoments(NamedTuple):
    """Properties of the unscaled ICAR field that sums to zero over each component."""

    variances: np.ndarray
    """The marginal variance at each node, or 1 at an isolated node."""
    log_pseudo_det: float
    """The log of the product of the Laplacian's non-zero eigenvalues."""


class Graph:
    """An undirected graph whose nodes are areas.

    Parameters
    ----------
    adjacency : csr_array of shape (size, size)
        The symmetric adjacency matrix.
    ids : array-like of shape (size,), optional
        The nodes' ids, which break ties between components of equal size. The default is their indices.

    Attributes
    ----------
    degree, component : ndarray of shape (size,)
        Each node's number of neighbours, and the index of its connected component.
    """

    def __init__(self, adjacency: sparse.csr_array, ids: ArrayLike | None = None) -> None:
        self.adjacency, self.size, self._ids = adjacency, adjacency.shape[0], ids
        self.degree = np.diff(adjacency.indptr).astype(float)
        self.component = connected_components(adjacency, connection="strong")[1]
        self.component_sizes = np.bincount(self.component)
        self.has_edges = adjacency.nnz > 0

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, without the solver's state, which may hold C pointers."""
        return {name: value for name, value in vars(self).items() if name != "_system"}

    @cached_property
    def main_component(self) -> int:
        """The index of the largest component. Of several, it is the one that has the smallest id."""
        is_largest = self.component_sizes == self.component_sizes.max()
        nodes = np.flatnonzero(is_largest[self.component])
        if is_largest.sum() > 1 and self._ids is not None:
            ids = np.asarray(self._ids)[nodes]
            has_mixed_types = len(set(map(type, ids))) > 1
            nodes = nodes[np.argsort(ids.astype(str) if has_mixed_types else ids)]
        return int(self.component[nodes[0]])

    @property
    def laplacian(self) -> CooMatrix:
        """The matrix diag(degree) − adjacency, with its diagonal entries first."""
        rows, columns = expand_segment_ids(self.adjacency.indptr), self.adjacency.indices
        edges = CooMatrix(rows, columns, np.full(self.adjacency.nnz, -1.0))
        return CooMatrix.concatenate_entries([CooMatrix.from_diagonal(self.degree), edges])

    @cached_property
    def _system(self) -> _LaplacianSystem:
        row, column, value = self.laplacian.select_lower()
        pattern = SparsityPattern(self.size, row, column, np.empty(0, int))
        indices = pattern.find_entry_indices(row, column)
        return _LaplacianSystem(
            pattern, np.bincount(indices, value, pattern.stored_count), indices[: self.size]
        )

    def _factorize_shifted(self, diagonal: np.ndarray) -> BorderedFactor:
        """Return the factor of the Laplacian plus diag(`diagonal`)."""
        values = self._system.values.copy()
        values[self._system.diagonal_indices] += diagonal
        return self._system.pattern.factorize(values)

    @property
    def factor_entry_count(self) -> float:
        """The number of entries in the Cholesky factor of a precision matrix with this graph."""
        return self._system.pattern.factor_entry_count

    @cached_property
    def position(self) -> np.ndarray:
        """Each node's index in a fill-reducing elimination order, which suits any field on this graph."""
        return self._system.pattern.position

    @cached_property
    def roots(self) -> np.ndarray:
        """The node of each component that is eliminated last. Moving it to a border adds no fill-in."""
        roots, order = np.empty(len(self.component_sizes), int), self._system.pattern.order
        roots[self.component[order]] = order
        return roots

    @cached_property
    def _icar_moments(self) -> _IcarMoments:
        factor = self._factorize_shifted(np.bincount(self.roots, minlength=self.size))
        # A field with a proper prior at each root, minus its component means, is the field that sums to zero.
        component_size = self.component_sizes[self.component]
        covariance_with_mean = factor.solve(1 / component_size)
        variance_of_mean = np.bincount(self.component, covariance_with_mean / component_size)[self.component]
        uncentred_variances = factor.compute_selected_inverse()[self._system.diagonal_indices]
        variances = uncentred_variances - 2 * covariance_with_mean + variance_of_mean
        log_pseudo_det = factor.log_det + np.log(self.component_sizes).sum()
        return _IcarMoments(np.where(component_size > 1, variances, 1.0), log_pseudo_det)

    @cached_property
    def _scale(self) -> np.ndarray:
        """At each node, the geometric mean of its component's variances (Sørbye and Rue, 2014)."""
        log_variance_sums = np.bincount(self.component, np.log(self._icar_moments.variances))
        return np.exp(log_variance_sums / self.component_sizes)[self.component]

    @property
    def scaled_laplacian(self) -> CooMatrix:
        """The Laplacian, scaled so that the variances in each component have a geometric mean of 1."""
        row, column, value = self.laplacian
        return CooMatrix(row, column, value * self._scale[row])

    @property
    def scaled_precision(self) -> sparse.csr_array:
        """The scaled Laplacian, with a precision of 1 for each isolated node."""
        isolated = CooMatrix.from_diagonal((self.degree == 0).astype(float))
        return CooMatrix.concatenate_entries([self.scaled_laplacian, isolated]).to_csr(self.size, self.size)

    @cached_property
    def laplacian_spectrum(self) -> Spectrum:
        """The Laplacian's non-zero eigenvalues, accurate enough for the determinant of Leroux's model."""
        return self._approximate_spectrum(np.ones(self.size), max_shift_ratio=3.0, last_shift_fraction=1.0)

    @cached_property
    def icar_spectrum(self) -> Spectrum:
        """A coarse spectrum, for φ's prior, of the scaled ICAR precision with its components' intercepts."""
        spectrum = self._approximate_spectrum(self._scale, max_shift_ratio=16.0, last_shift_fraction=1 / 8)
        sizes, counts = np.unique(np.delete(self.component_sizes, self.main_component), return_counts=True)
        return Spectrum(np.append(spectrum.eigenvalues, 1 / sizes), np.append(spectrum.multiplicity, counts))

    def _approximate_spectrum(
        self, scale: np.ndarray, max_shift_ratio: float, last_shift_fraction: float
    ) -> Spectrum:
        """Return an approximation to the non-zero spectrum of diag(`scale`) times the Laplacian."""
        variances, log_pseudo_det = self._icar_moments
        component_size = self.component_sizes[self.component]

        def compute_log_det(shift: float) -> float:
            """Return Σ log(1 + shift / eigenvalue) over the non-zero eigenvalues."""
            null_space_log_det = float(np.log(shift / scale) @ (1 / component_size))
            return self._factorize_shifted(shift / scale).log_det - null_space_log_det - log_pseudo_det

        moments = {
            -1: (variances / scale)[self.degree > 0].sum(),
            0: self.size - len(self.component_sizes),
            1: scale @ self.degree,
            2: scale**2 @ (self.degree**2 + self.degree),
        }
        max_eigenvalue = 2 * (scale * self.degree).max()
        return Spectrum.from_moments(
            moments, max_eigenvalue, compute_log_det, max_shift_ratio, last_shift_fraction
        )
