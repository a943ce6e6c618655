"""The sparsity pattern of a Cholesky factor, from its elimination tree (Liu, 1990).

SciPy does not expose SuperLU's symbolic structure. Its copy of a factor omits the entries that cancel or
underflow to zero, and the selected inverse needs those positions too.
"""

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.solvers.base import FACTOR_TOO_LARGE, Supernodes

# The fraction of a supernode's entries that may be padding. Wide supernodes let the kernels use BLAS.
_MAX_ZERO_FRACTION = 0.15


class EliminationTree:
    """The tree in which a column's parent is the row of its first entry below the diagonal of the factor.

    Row k of the factor holds the columns on the paths to k from the entries in row k of the matrix.

    Parameters
    ----------
    pattern : sparse array of shape (size, size)
        The pattern of a symmetric matrix. Only its lower triangle is read.

    Attributes
    ----------
    parent : ndarray of shape (size,)
        The parent of each column, or -1 for a root.
    column_counts : ndarray of shape (size,)
        The number of entries in each column of the factor, with the diagonal.
    """

    def __init__(self, pattern: sparse.sparray) -> None:
        by_rows = pattern.tocsr()
        self._indptr, self._indices = by_rows.indptr.astype(np.int32), by_rows.indices.astype(np.int32)
        self.parent, self.column_counts = _build_tree(self._indptr, self._indices)

    def compute_postorder(self) -> np.ndarray:
        """Return the columns in an order in which each subtree is contiguous and ends with its root."""
        return _compute_postorder(self.parent)

    def build_supernodes(self, column_count: int) -> Supernodes:
        """Return a layout for the first `column_count` columns. Raise MemoryError if it overflows int32."""
        column_start = np.flatnonzero(_mark_supernode_starts(self.parent, self.column_counts, column_count))
        widths = np.diff(column_start)
        heights = widths + self.column_counts[column_start[1:] - 1] - 1
        row_start = np.cumulative_sum(heights, include_initial=True)
        value_start = np.cumulative_sum(widths * heights, include_initial=True)
        if value_start[-1] > np.iinfo(np.int32).max:
            raise MemoryError(FACTOR_TOO_LARGE)
        rows = np.empty(row_start[-1], np.int32)
        supernodes = Supernodes(
            column_start.astype(np.int32), row_start.astype(np.int32), value_start.astype(np.int32), rows
        )
        _fill_supernode_rows(self._indptr, self._indices, self.parent, supernodes)
        return supernodes


@kernel
def _build_tree(indptr: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's parent and entry count in the factor, from the matrix's pattern in CSR format."""
    size = len(indptr) - 1
    parent, column_counts, last_row = np.full(size, -1), np.full(size, 1), np.full(size, -1)
    for row in range(size):
        for entry in range(indptr[row], indptr[row + 1]):
            column = np.int64(indices[entry])
            while column < row and last_row[column] != row:
                if parent[column] < 0:
                    parent[column] = row
                column_counts[column] += 1
                last_row[column] = row
                column = parent[column]
    return parent, column_counts


@kernel
def _compute_postorder(parent: np.ndarray) -> np.ndarray:
    """Return the nodes of a forest in postorder. Each node's `parent` must have a higher index."""
    size = len(parent)
    # The extra last element, which the index -1 selects, is a common parent of the roots.
    subtree_sizes, free_end = np.full(size + 1, 1), np.full(size + 1, size)
    for node in range(size):
        subtree_sizes[parent[node]] += subtree_sizes[node]
    order = np.empty(size, np.int64)
    for node in range(size - 1, -1, -1):
        free_end[node] = free_end[parent[node]] - 1
        order[free_end[node]] = node
        free_end[parent[node]] -= subtree_sizes[node]
    return order


@kernel
def _mark_supernode_starts(parent: np.ndarray, column_counts: np.ndarray, column_count: int) -> np.ndarray:
    """Return a mask, of length `column_count + 1`, of the first column of each supernode and of the end.

    From right to left, a column joins the supernode after it if that holds its parent and stays dense enough.
    """
    is_start = np.zeros(column_count + 1, np.bool_)
    is_start[0] = True
    end = height = entry_count = zero_count = 0
    for column in range(column_count - 1, -1, -1):
        height += 1
        entry_count += height
        zero_count += height - column_counts[column]
        if not 0 <= parent[column] < end or zero_count > _MAX_ZERO_FRACTION * entry_count:
            end, height, entry_count, zero_count = column + 1, column_counts[column], column_counts[column], 0
            is_start[end] = True
    return is_start


@kernel
def _fill_supernode_rows(
    indptr: np.ndarray, indices: np.ndarray, parent: np.ndarray, supernodes: Supernodes
) -> None:
    """Fill `supernodes.rows`, from the matrix's pattern in CSR format."""
    column_start, row_start, _, rows = supernodes
    size, node_count = len(parent), len(column_start) - 1
    node_of_column = np.full(size, -1)
    next_index, last_row = np.full(node_count, 0), np.full(node_count, 0)
    for node in range(node_count):
        next_index[node] = row_start[node]
        for column in range(column_start[node], column_start[node + 1]):
            node_of_column[column], rows[next_index[node]], last_row[node] = node, column, column
            next_index[node] += 1
    for row in range(size):
        for entry in range(indptr[row], indptr[row + 1]):
            node = node_of_column[indices[entry]]
            while node >= 0 and last_row[node] < row:
                rows[next_index[node]], last_row[node] = row, row
                next_index[node] += 1
                node = node_of_column[parent[column_start[node + 1] - 1]]
