"""Products of a sparse matrix A with a symmetric matrix S whose pattern contains that of A'A.

Each pair of entries in a row of A corresponds to one stored entry of S. Those indices are found once, column
by column (Gustavson's method), so that each product is a single pass over the rows of A.

In the kernels, `indptr` and `indices` are the CSR pattern of A, and `values` has each row sorted by its
columns' positions in S. `pair_indices`, from `pair_offsets[row]` on, lists the index in S of each pair (i, j)
of that row's entries with j ≥ i.
"""

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.bordered import SparsityPattern
from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.threads import map_row_slices

_SECONDS_PER_PAIR = 1e-9
# The loop overhead of a row, as a number of extra entries.
_ROW_OVERHEAD_IN_ENTRIES = 4


def find_gram_entries(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the entries of `matrix.T @ matrix` below its diagonal."""
    return _find_lower_entries(matrix.indptr, matrix.indices, matrix.shape[1])


class Gram:
    """The products of `matrix`, A, with symmetric matrices that have `pattern`.

    An argument `symmetric` is the stored values of S. An argument `values` replaces `matrix.data`.
    """

    def __init__(self, matrix: sparse.csr_array, pattern: SparsityPattern) -> None:
        self._indptr = matrix.indptr
        self._entry_order, self._pair_offsets, self._pair_indices = _index_pairs(
            matrix.indptr, pattern.position[matrix.indices], pattern.lower.indptr, pattern.lower.indices
        )
        self._layout = self._indptr, self._pair_offsets, self._pair_indices
        self._values = matrix.data.take(self._entry_order)
        mean_row_length = len(self._entry_order) / len(self._indptr)
        self._seconds_per_row = _SECONDS_PER_PAIR * (mean_row_length + _ROW_OVERHEAD_IN_ENTRIES) ** 2 / 2

    def add_to(self, symmetric: np.ndarray, weights: np.ndarray, values: np.ndarray | None = None) -> None:
        """Add A'·diag(`weights`)·A to `symmetric`, in place."""
        _add_weighted_gram(*self._layout, self._sort_values(values), weights, symmetric)

    def compute_diagonal(self, symmetric: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Return the diagonal of A·S·A'."""
        sorted_values = self._sort_values(values)

        def compute_slice(rows: slice) -> np.ndarray:
            indptr, pair_offsets = self._indptr[rows.start : rows.stop + 1], self._pair_offsets[rows]
            return _compute_quadratic_forms(
                indptr, pair_offsets, self._pair_indices, sorted_values, symmetric
            )

        return np.concatenate(map_row_slices(compute_slice, len(self._pair_offsets), self._seconds_per_row))

    def compute_product(self, symmetric: np.ndarray) -> np.ndarray:
        """Return A·S at the entries of A, in the order of `matrix.data`."""
        product = np.empty(len(self._entry_order))
        product[self._entry_order] = _multiply_rows(*self._layout, self._values, symmetric)
        return product

    def select_entries(self, mask: np.ndarray) -> np.ndarray:
        """Return `mask`, which selects among `matrix.data`, in the order that `compute_covariances` takes."""
        return mask.take(self._entry_order)

    def compute_covariances(self, symmetric: np.ndarray, selection: np.ndarray) -> np.ndarray:
        """Return the diagonals of A·S·B' and B·S·B', with shape (2, row_count).

        B holds the entries of A in `selection`, which comes from `select_entries`.
        """
        return _compute_masked_forms(*self._layout, self._values, selection, symmetric)

    def _sort_values(self, values: np.ndarray | None) -> np.ndarray:
        return self._values if values is None else values.take(self._entry_order)


@kernel
def _find_repeated_rows(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that have the same column indices as the previous row."""
    is_repeat = np.zeros(len(indptr) - 1, np.bool_)
    for row in range(1, len(is_repeat)):
        entry, previous_length = indptr[row], indptr[row] - indptr[row - 1]
        while entry < indptr[row + 1] and indices[entry] == indices[entry - previous_length]:
            entry += 1
        is_repeat[row] = entry == indptr[row + 1] == indptr[row] + previous_length
    return is_repeat


@kernel
def _convert_to_csc(indptr: np.ndarray, indices: np.ndarray, column_count: int) -> tuple:
    """Return the column offsets and row indices of the CSC pattern, and each entry's index in CSR order."""
    column_start = np.zeros(column_count + 2, np.int64)
    for column in indices:
        column_start[column + 2] += 1
    for column in range(column_count):
        column_start[column + 2] += column_start[column + 1]
    rows, csr_entries = np.empty(len(indices), np.uint32), np.empty(len(indices), np.uint32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            csc_entry = column_start[indices[entry] + 1]
            rows[csc_entry], csr_entries[csc_entry] = row, entry
            column_start[indices[entry] + 1] += 1
    return column_start, rows, csr_entries


@kernel
def _find_lower_entries(indptr: np.ndarray, indices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the entries of A'A below its diagonal. A has `size` columns."""
    column_start, rows, _ = _convert_to_csc(indptr, indices, size)
    is_repeat = _find_repeated_rows(indptr, indices)
    gram_rows, gram_columns = np.empty(2 * size, np.int32), np.empty(2 * size, np.int32)
    last_column, entry_count = np.full(size, -1, np.int32), 0
    for column in range(size):
        if entry_count + size > len(gram_rows):
            gram_rows, gram_columns = (
                _grow_array(gram_rows, entry_count),
                _grow_array(gram_columns, entry_count),
            )
        for row in rows[column_start[column] : column_start[column + 1]]:
            # To avoid branches, a repeated row gets an empty range, and each candidate is written but is
            # counted only if it is new.
            for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1] * (not is_repeat[row]))):
                gram_row = np.uint32(indices[entry])
                gram_rows[np.uint64(entry_count)], gram_columns[np.uint64(entry_count)] = gram_row, column
                entry_count += (gram_row > column) & (last_column[gram_row] != column)
                last_column[gram_row] = column
    return gram_rows[:entry_count], gram_columns[:entry_count]


@kernel
def _grow_array(array: np.ndarray, used_length: int) -> np.ndarray:
    """Return an array of twice the length, with a copy of the first `used_length` elements."""
    grown = np.empty(2 * len(array), array.dtype)
    for i in range(used_length):
        grown[i] = array[i]
    return grown


@kernel
def _index_pairs(
    indptr: np.ndarray, indices: np.ndarray, lower_indptr: np.ndarray, lower_indices: np.ndarray
) -> tuple:
    """Return the permutation that sorts each row of A by column, `pair_offsets` and `pair_indices`.

    `lower_indptr` and `lower_indices` are the CSC pattern of S. Repeated rows share their pair indices.
    """
    size, row_count = len(lower_indptr) - 1, len(indptr) - 1
    column_start, rows, csr_entries = _convert_to_csc(indptr, indices, size)
    is_repeat = _find_repeated_rows(indptr, indices)
    pair_offsets, next_entry, pair_count = np.empty(row_count, np.int64), np.empty(row_count, np.int64), 0
    for row in range(row_count):
        length, next_entry[row] = indptr[row + 1] - indptr[row], indptr[row]
        pair_offsets[row] = pair_offsets[row - 1] if is_repeat[row] else pair_count
        pair_count += 0 if is_repeat[row] else length * (length + 1) // 2
    entry_order, sorted_columns = np.empty(len(indices), np.int32), np.empty(len(indices), np.uint32)
    for column in range(size):
        for csc_entry in range(column_start[column], column_start[column + 1]):
            entry = next_entry[rows[csc_entry]]
            entry_order[entry], sorted_columns[entry] = csr_entries[csc_entry], column
            csr_entries[csc_entry] = entry
            next_entry[rows[csc_entry]] += 1
    pair_indices, index_of_row = np.empty(pair_count, np.uint32), np.empty(size, np.uint32)
    for column in range(size):
        for index in range(lower_indptr[column], lower_indptr[column + 1]):
            index_of_row[lower_indices[index]] = index
        for csc_entry in range(column_start[column], column_start[column + 1]):
            row, entry = rows[csc_entry], csr_entries[csc_entry]
            if not is_repeat[row]:
                preceding, remaining = entry - indptr[row], indptr[row + 1] - entry
                offset = np.uint64(
                    pair_offsets[row] + preceding * remaining + preceding * (preceding + 1) // 2
                )
                for k in range(np.uint64(remaining)):
                    pair_indices[offset + k] = index_of_row[sorted_columns[entry + k]]
    return entry_order, pair_offsets, pair_indices


@kernel
def _add_weighted_gram(
    indptr: np.ndarray,
    pair_offsets: np.ndarray,
    pair_indices: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    symmetric: np.ndarray,
) -> None:
    """Add A'·diag(`weights`)·A to `symmetric`."""
    for row in range(len(pair_offsets)):
        pair, end = np.uint64(pair_offsets[row]), np.uint64(indptr[row + 1])
        for i in range(np.uint64(indptr[row]), end):
            scale = weights[row] * values[i]
            for j in range(i, end):
                symmetric[pair_indices[pair]] += scale * values[j]
                pair += np.uint64(1)


@kernel
def _compute_quadratic_forms(
    indptr: np.ndarray,
    pair_offsets: np.ndarray,
    pair_indices: np.ndarray,
    values: np.ndarray,
    symmetric: np.ndarray,
) -> np.ndarray:
    """Return a'Sa for each row a, as twice the sum over one triangle with its diagonal halved."""
    forms = np.zeros(len(pair_offsets))
    for row in range(len(pair_offsets)):
        pair, end, total = np.uint64(pair_offsets[row]), np.uint64(indptr[row + 1]), 0.0
        for i in range(np.uint64(indptr[row]), end):
            inner_sum = -0.5 * symmetric[pair_indices[pair]] * values[i]
            for j in range(i, end):
                inner_sum += symmetric[pair_indices[pair]] * values[j]
                pair += np.uint64(1)
            total += inner_sum * values[i]
        forms[row] = 2 * total
    return forms


@kernel
def _multiply_rows(
    indptr: np.ndarray,
    pair_offsets: np.ndarray,
    pair_indices: np.ndarray,
    values: np.ndarray,
    symmetric: np.ndarray,
) -> np.ndarray:
    """Return A·S at the entries of A, in the order of `values`."""
    product = np.zeros(len(values))
    for row in range(len(pair_offsets)):
        pair, end = np.uint64(pair_offsets[row]), np.uint64(indptr[row + 1])
        for i in range(np.uint64(indptr[row]), end):
            total = -symmetric[pair_indices[pair]] * values[i]
            for j in range(i, end):
                total += symmetric[pair_indices[pair]] * values[j]
                product[j] += symmetric[pair_indices[pair]] * values[i]
                pair += np.uint64(1)
            product[i] += total
    return product


@kernel
def _compute_masked_forms(
    indptr: np.ndarray,
    pair_offsets: np.ndarray,
    pair_indices: np.ndarray,
    values: np.ndarray,
    mask: np.ndarray,
    symmetric: np.ndarray,
) -> np.ndarray:
    """Return a'Sb and b'Sb, with shape (2, row_count), for each row a and its entries b in `mask`."""
    forms = np.zeros((2, len(pair_offsets)))
    for row in range(len(pair_offsets)):
        pair, end = np.uint64(pair_offsets[row]), np.uint64(indptr[row + 1])
        cross_form = masked_form = 0.0
        for i in range(np.uint64(indptr[row]), end):
            full_sum = masked_sum = -0.5 * symmetric[pair_indices[pair]] * values[i] * mask[i]
            for j in range(i, end):
                term = symmetric[pair_indices[pair]] * values[j]
                full_sum += term
                masked_sum += term * mask[j]
                pair += np.uint64(1)
            cross_form += values[i] * (masked_sum + full_sum * mask[i])
            masked_form += values[i] * masked_sum * mask[i]
        forms[0, row], forms[1, row] = cross_form, 2 * masked_form
    return forms
