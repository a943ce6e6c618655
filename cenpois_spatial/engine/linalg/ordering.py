"""Elimination orders that limit the fill-in of a Cholesky factor."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.solvers.base import SparseSolver

# The block label of the unknowns that belong to no block.
_NO_BLOCK = -1
# Those unknowns are eliminated last, as a dense matrix, so a partition may leave at most this many.
_MAX_UNBLOCKED_UNKNOWNS = 1500


def build_lower_pattern(size: int, rows: np.ndarray, columns: np.ndarray) -> sparse.csc_array:
    """Return the lower triangle of the symmetric pattern with the given entries and a full diagonal."""
    diagonal = np.arange(size, dtype=np.int32)
    lower_rows = np.concatenate([diagonal, np.maximum(rows, columns)], dtype=np.int32)
    lower_columns = np.concatenate([diagonal, np.minimum(rows, columns)], dtype=np.int32)
    return sparse.csc_array((np.ones(len(lower_rows), bool), (lower_rows, lower_columns)), shape=(size, size))


def compute_elimination_order(
    solver: SparseSolver,
    size: int,
    rows: np.ndarray,
    columns: np.ndarray,
    border: np.ndarray,
    partitions: Sequence[np.ndarray],
) -> np.ndarray:
    """Return the indices of the unknowns in elimination order, with those in `border` last.

    Each of `partitions`, of shape (size,), assigns the unknowns to blocks, such as their areas. Ordering
    blocks is faster than ordering unknowns, and gives wide supernodes. `solver` orders the blocks with
    non-negative labels, and the others follow in ascending order up to -1, which means no block. Of several
    partitions, the one whose factorisation takes the fewest operations is used.
    """
    is_interior = np.ones(size, bool)
    is_interior[border] = False
    usable_partitions = [
        labels
        for labels in partitions
        if (labels != _NO_BLOCK).any() and (labels[is_interior] == _NO_BLOCK).sum() <= _MAX_UNBLOCKED_UNKNOWNS
    ]
    orders = [
        np.concatenate([_order_interior(solver, rows, columns, is_interior, labels), border])
        for labels in usable_partitions or [np.arange(size)]
    ]

    def count_operations(order: np.ndarray) -> float:
        position = np.argsort(order)
        lower = build_lower_pattern(size, position[rows], position[columns])
        column_counts = solver.analyze_pattern(lower, size - len(border)).column_counts
        return float(column_counts @ column_counts)

    return orders[0] if len(orders) == 1 else min(orders, key=count_operations)


def _order_interior(
    solver: SparseSolver, rows: np.ndarray, columns: np.ndarray, is_interior: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the interior unknowns in elimination order, for the partition into blocks `labels`."""
    labels = np.where(is_interior, labels, _NO_BLOCK).astype(np.int32)
    block_count = int(labels.max(initial=0)) + 1
    row_blocks, column_blocks = labels[rows], labels[columns]
    links_blocks = (row_blocks != column_blocks) & (row_blocks != _NO_BLOCK) & (column_blocks != _NO_BLOCK)
    # Negative labels index the ranks from the end.
    block_ranks = np.arange(block_count - min(labels.min(), 0))
    if block_count > 1:
        is_edge = links_blocks & (np.minimum(row_blocks, column_blocks) >= 0)
        block_graph = build_lower_pattern(block_count, row_blocks[is_edge], column_blocks[is_edge])
        block_ranks[solver.compute_fill_reducing_order(block_graph)] = np.arange(block_count)
    # Within a block, the unknowns with no entry in another block go first: they cause no fill-in outside it.
    is_boundary = np.zeros(len(labels), bool)
    is_boundary[rows[links_blocks]] = is_boundary[columns[links_blocks]] = True
    interior = np.flatnonzero(is_interior)
    return interior[np.argsort(2 * block_ranks[labels[interior]] + is_boundary[interior], kind="stable")]
