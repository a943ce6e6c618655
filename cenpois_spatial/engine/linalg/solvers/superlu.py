"""The SuperLU solver, which needs only SciPy.

Without pivoting, a positive definite matrix has the LU factorisation L·(DL'), whose Cholesky factor is L·√D.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spilu, splu

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.ragged import expand_segment_ids
from cenpois_spatial.engine.linalg.solvers.base import (
    FACTOR_TOO_LARGE,
    NOT_POSITIVE_DEFINITE,
    CholeskyFactor,
    SparseSolver,
    Supernodes,
    SymbolicFactor,
)
from cenpois_spatial.engine.linalg.solvers.elimination_tree import EliminationTree

# A threshold of 0 accepts any non-zero diagonal as the pivot, and symmetric mode skips the postordering of
# columns. `relax=1` pads no supernode with zeros. Wider panels are no faster on our matrices.
_OPTIONS = frozendict(diag_pivot_thresh=0.0, relax=1, panel_size=8, options={"SymmetricMode": True})
# As in AMD, a column is dense if it has more than this many entries times √size.
_DENSE_COLUMN_FACTOR = 10


class SuperLUSolver(SparseSolver):
    """SciPy's SuperLU, in symmetric mode and without pivoting."""

    name = "SuperLU"
    # Measured. Each thread holds SuperLU's L and U, and SciPy's copies of both.
    extra_bytes_per_entry = 80

    def compute_fill_reducing_order(self, lower: sparse.csc_array) -> np.ndarray:
        """Return the multiple minimum degree order. Dense columns come last, as they make it quadratic."""
        size = lower.shape[0]
        degrees = np.diff(lower.indptr) + np.bincount(lower.indices, minlength=size)
        is_dense = degrees > _DENSE_COLUMN_FACTOR * np.sqrt(size)
        order = np.flatnonzero(~is_dense)
        if len(order):
            order = order[_compute_minimum_degree_order(lower[:, order][order])]
        order = np.append(order, np.flatnonzero(is_dense))
        # A postorder has the same fill-in, and makes the columns of each supernode adjacent.
        permuted = (lower + lower.T)[:, order][order]
        return order[EliminationTree(permuted).compute_postorder()]

    def analyze_pattern(self, lower: sparse.csc_array, interior_size: int) -> SymbolicFactor:
        return _SuperLUSymbolicFactor(lower, interior_size)


def _compute_minimum_degree_order(lower: sparse.csc_array) -> np.ndarray:
    """Return SuperLU's minimum degree order of the pattern `lower`.

    SciPy exposes it only with a factorisation. That of the identity matrix, with explicit zeros in the
    pattern and an incomplete factor that drops them, costs almost nothing.
    """
    values = (lower.indices == expand_segment_ids(lower.indptr)).astype(float)
    identity = sparse.csc_array((values, lower.indices, lower.indptr), shape=lower.shape)
    return np.argsort(spilu(identity, drop_tol=1.0, permc_spec="MMD_AT_PLUS_A", **_OPTIONS).perm_c)


class _SuperLUSymbolicFactor(SymbolicFactor):
    """The layout of the factor for one pattern. SuperLU keeps no state between factorisations."""

    def __init__(self, lower: sparse.csc_array, interior_size: int) -> None:
        self._lower, self._interior_size = lower, interior_size
        self._tree = EliminationTree(lower)
        self.column_counts = self._tree.column_counts.astype(float)

    @cached_property
    def _supernodes(self) -> Supernodes:
        return self._tree.build_supernodes(self._interior_size)

    @cached_property
    def _source_indices(self) -> sparse.csc_array:
        """The pattern of the matrix that SuperLU factorises, holding each entry's index in `values`.

        That matrix is [[A, 0], [B, I]], for the interior block A and the border's rows B. Its L has the same
        interior columns as the symmetric matrix's, and its border columns cost nothing.
        """
        rows, columns = self._lower.indices, expand_segment_ids(self._lower.indptr)
        direct = np.flatnonzero((columns < self._interior_size) | (rows == columns))
        mirrored = np.flatnonzero((rows < self._interior_size) & (rows != columns))
        coordinates = (
            np.concatenate([rows[direct], columns[mirrored]], dtype=np.int32),
            np.concatenate([columns[direct], rows[mirrored]], dtype=np.int32),
        )
        indices = np.concatenate([direct, mirrored], dtype=np.int32)
        return sparse.csc_array((indices, coordinates), shape=self._lower.shape)

    def factorize(self, values: np.ndarray) -> CholeskyFactor:
        supernodes, source = self._supernodes, self._source_indices
        values[self._lower.indptr[self._interior_size : -1]] = 1.0
        matrix = sparse.csc_array((values[source.data], source.indices, source.indptr), shape=source.shape)
        # SuperLU does not stop at an invalid pivot, so reject the evident cases first.
        if not (np.isfinite(matrix.data).all() and (values[self._lower.indptr[:-1]] > 0).all()):
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        unit_lower, pivots = _compute_ldl(matrix)
        factor_values = np.zeros(supernodes.value_start[-1])
        _scatter_columns(
            unit_lower.indptr, unit_lower.indices, unit_lower.data, np.sqrt(pivots), supernodes, factor_values
        )
        return CholeskyFactor(supernodes, factor_values)

    def release_workspace(self) -> None:
        """Do nothing: no memory is kept between calls."""


def _compute_ldl(matrix: sparse.csc_array) -> tuple[sparse.csc_array, np.ndarray]:
    """Return the unit lower factor of `matrix` and its pivots. Raise LinAlgError unless all are positive."""
    try:
        lu = splu(matrix, permc_spec="NATURAL", **_OPTIONS)
    except RuntimeError as error:
        if "singular" in str(error):
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE) from error
        # SuperLU reports a failed allocation with a RuntimeError too.
        raise MemoryError(FACTOR_TOO_LARGE) from error
    try:
        # SuperLU exchanges rows only where a pivot is exactly zero.
        has_exchanged_rows = (lu.perm_r != np.arange(matrix.shape[0])).any()
        unit_lower, pivots = lu.L, lu.U.diagonal()
    finally:
        # SciPy tracks SuperLU's memory per thread, so no traceback may carry the object to another thread.
        del lu
    if has_exchanged_rows or not (pivots > 0).all():
        raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
    return unit_lower, pivots


@kernel
def _scatter_columns(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    column_scales: np.ndarray,
    supernodes: Supernodes,
    factor_values: np.ndarray,
) -> None:
    """Copy the scaled columns of a CSC matrix into `factor_values`, which has the layout `supernodes`.

    SciPy's copy of L has unsorted row indices and omits exact zeros, so its pattern differs between calls.
    """
    column_start, row_start, value_start, rows = supernodes
    local_index = np.empty(len(column_scales), np.uint32)
    for node in range(len(column_start) - 1):
        height = row_start[node + 1] - row_start[node]
        for k in range(height):
            local_index[rows[row_start[node] + k]] = k
        for column in range(column_start[node], column_start[node + 1]):
            offset = np.uint64(value_start[node] + (column - column_start[node]) * height)
            scale = column_scales[column]
            for entry in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
                factor_values[offset + local_index[np.uint32(indices[entry])]] = scale * data[entry]
