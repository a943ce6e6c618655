"""Symmetric systems with a sparse, positive definite interior and a small dense border.

The border holds the unknowns that a Cholesky factorisation cannot eliminate: the Lagrange multipliers of
exact constraints, and the nodes whose removal makes an intrinsic precision definite. The sparse solver
eliminates the interior. The corner, which is the border's diagonal block, then becomes a Schur complement,
and is inverted densely with pivoting.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from cenpois_spatial.engine.linalg import triangular
from cenpois_spatial.engine.linalg.ordering import build_lower_pattern, compute_elimination_order
from cenpois_spatial.engine.linalg.ragged import expand_segment_ids
from cenpois_spatial.engine.linalg.selected_inverse import SelectedInversePlan
from cenpois_spatial.engine.linalg.solvers import get_solver
from cenpois_spatial.engine.linalg.solvers.base import NOT_POSITIVE_DEFINITE, CholeskyFactor, Supernodes

# Added to each equilibration scale, so that a zero on the diagonal causes no division by zero.
_MIN_SCALE = 1e-8

type GaussianSampler = Callable[[int, np.random.Generator], np.ndarray]
"""A function of `(draw_count, rng)` that returns zero-mean Gaussian draws, one in each column."""


class SparsityPattern:
    """The elimination order and symbolic analysis of a symmetric matrix. It is thread-safe.

    The values of a matrix and of its selected inverse are arrays of shape (stored_count,), which
    `find_entry_indices` indexes.

    Parameters
    ----------
    size : int
        The number of unknowns.
    rows, columns : ndarray of shape (entry_count,)
        The positions of the entries. Each implies its transpose, and the diagonal is always included.
    border : ndarray
        The indices of the border's unknowns.
    partitions : sequence of ndarray of shape (size,)
        Assignments of the unknowns to blocks, for `compute_elimination_order`.

    Attributes
    ----------
    order, position : ndarray of shape (size,)
        The unknowns in elimination order, and the inverse permutation.
    lower : csc_array
        The lower triangle of the permuted pattern.
    factor_entry_count, operation_count : float
        The sum of the factor's column counts, and the sum of their squares.
    """

    def __init__(
        self,
        size: int,
        rows: np.ndarray,
        columns: np.ndarray,
        border: np.ndarray,
        partitions: Sequence[np.ndarray] = (),
    ) -> None:
        solver = get_solver()
        self.size, self.interior_size = size, size - len(border)
        self.order = compute_elimination_order(solver, size, rows, columns, border, partitions)
        self.position = np.empty(size, np.int32)
        self.position[self.order] = np.arange(size)
        self.lower = lower = build_lower_pattern(size, self.position[rows], self.position[columns])
        self.stored_count = lower.nnz
        self._symbolic_factor = solver.analyze_pattern(lower, self.interior_size)
        column_counts = self._symbolic_factor.column_counts
        self.factor_entry_count = float(column_counts.sum())
        self.operation_count = float(column_counts @ column_counts)
        self.corner_entries = slice(lower.indptr[self.interior_size], None)
        self.corner_coordinates = (
            expand_segment_ids(lower.indptr[self.interior_size :]),
            lower.indices[self.corner_entries] - self.interior_size,
        )
        self._inverse_plan: SelectedInversePlan | None = None

    def find_entry_indices(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the index of each entry among the stored values. The entries must be in the pattern."""
        positions = self.position[rows], self.position[columns]
        return triangular.search_entries(
            self.lower.indptr, self.lower.indices, np.maximum(*positions), np.minimum(*positions)
        )

    def contains_entries(self, rows: np.ndarray, columns: np.ndarray) -> bool:
        """Return True if all the given entries are in the pattern."""
        lower_rows = np.maximum(self.position[rows], self.position[columns])
        return bool((self.lower.indices[self.find_entry_indices(rows, columns)] == lower_rows).all())

    def release_workspace(self) -> None:
        """Free the memory that is kept for later factorisations and selected inverses."""
        self._symbolic_factor.release_workspace()
        if self._inverse_plan is not None:
            self._inverse_plan.release_workspace()

    def factorize(self, values: np.ndarray) -> BorderedFactor:
        """Return the factorisation of the matrix with `values`, which are overwritten.

        Raises LinAlgError if the interior is not positive definite or the matrix is singular.
        """
        border_size = self.size - self.interior_size
        corner = np.zeros((border_size, border_size))
        corner[self.corner_coordinates] = values[self.corner_entries]
        values[self.corner_entries] = 0.0
        return BorderedFactor(self, self._symbolic_factor.factorize(values), corner)

    def get_inverse_plan(self, supernodes: Supernodes) -> SelectedInversePlan:
        """Return the plan of the selected inverse, building it from a factor's `supernodes` on first use."""
        if self._inverse_plan is None:
            self._inverse_plan = SelectedInversePlan(supernodes, self.interior_size, self.lower)
        return self._inverse_plan


class BorderedFactor:
    """The factorisation of one matrix, from `SparsityPattern.factorize`.

    Attributes
    ----------
    log_det : float
        The log of the absolute value of the matrix's determinant.
    """

    def __init__(self, pattern: SparsityPattern, cholesky: CholeskyFactor, corner: np.ndarray) -> None:
        self.pattern = pattern
        self._supernodes, self._values = cholesky
        interior_log_det = triangular.eliminate_interior(
            self._supernodes, pattern.interior_size, self._values, corner
        )
        self._schur_complement = corner
        self._schur_inverse, schur_log_det = _invert_symmetric(corner)
        self.log_det = interior_log_det + schur_log_det
        if not np.isfinite(self.log_det):
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)

    @property
    def negative_eigenvalue_count(self) -> int:
        """The number of negative eigenvalues of the matrix, which equals that of the Schur complement."""
        _, equilibrated = _equilibrate_matrix(self._schur_complement)
        return int((np.linalg.eigvalsh(equilibrated) < 0).sum())

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """Return the solution for the right-hand side `rhs`, of shape (n,) or (n, k), in the same shape.

        If n is less than the matrix's size, `rhs` is padded with zeros and the solution is truncated.
        """
        x = np.zeros((self.pattern.size, rhs[0].size))
        x[self.pattern.position[: len(rhs)]] = rhs.reshape(len(rhs), -1)
        triangular.solve_forward(self._supernodes, self.pattern.interior_size, self._values, x)
        return self._complete_solve(x, len(rhs)).reshape(rhs.shape)

    def _complete_solve(self, x: np.ndarray, row_count: int) -> np.ndarray:
        """Return the first `row_count` rows of the solution, from the forward substitution's result `x`."""
        interior_size = self.pattern.interior_size
        x[interior_size:] = self._schur_inverse @ x[interior_size:]
        triangular.solve_backward(self._supernodes, interior_size, self._values, x)
        return x.take(self.pattern.position[:row_count], axis=0)

    def make_gaussian_sampler(self, multiplier_sd: np.ndarray) -> GaussianSampler:
        """Return a sampler of the zero-mean Gaussian whose covariance is the inverse's leading block.

        The last `len(multiplier_sd)` unknowns are multipliers, which the draws omit. `multiplier_sd` is 0
        for the multiplier of a constraint, and the sd of the noise for that of an observation.
        """
        interior_size = self.pattern.interior_size
        first_multiplier = self.pattern.size - len(multiplier_sd)
        grounded_count = first_multiplier - interior_size
        scale, equilibrated = _equilibrate_matrix(self._schur_complement[:grounded_count, :grounded_count])
        eigenvalues, eigenvectors = np.linalg.eigh(equilibrated)
        square_root = scale[:, None] * (eigenvectors * np.sqrt(np.abs(eigenvalues))) @ eigenvectors.T

        def draw_samples(draw_count: int, rng: np.random.Generator) -> np.ndarray:
            x = rng.standard_normal((self.pattern.size, draw_count))
            x[interior_size:first_multiplier] = square_root @ x[interior_size:first_multiplier]
            x[first_multiplier:] *= multiplier_sd[:, None]
            triangular.propagate_noise(self._supernodes, interior_size, first_multiplier, self._values, x)
            return self._complete_solve(x, first_multiplier)

        return draw_samples

    def compute_selected_inverse(self) -> np.ndarray:
        """Return the matrix's inverse at the pattern's entries, with shape (stored_count,)."""
        pattern = self.pattern
        inverse = np.empty(pattern.stored_count)
        pattern.get_inverse_plan(self._supernodes).fill_inverse(self._values, self._schur_inverse, inverse)
        inverse[pattern.corner_entries] = self._schur_inverse[pattern.corner_coordinates]
        return inverse


def _equilibrate_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return scales s and `matrix` / ss', whose unit diagonal keeps its eigenvalues accurate."""
    scale = np.sqrt(np.abs(matrix.diagonal())) + _MIN_SCALE
    return scale, matrix / np.outer(scale, scale)


def _invert_symmetric(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse of a dense symmetric `matrix`, and the log of its absolute determinant."""
    if not len(matrix):
        return matrix, 0.0
    lu, pivots, info = lapack.dgetrf(matrix)
    if info:
        raise np.linalg.LinAlgError("The matrix is singular.")
    inverse = lapack.dgetri(lu, pivots)[0]
    return np.ascontiguousarray(inverse + inverse.T) / 2, float(np.log(np.abs(lu.diagonal())).sum())
