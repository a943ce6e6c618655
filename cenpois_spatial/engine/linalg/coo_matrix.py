"""A sparse matrix in coordinate format, without SciPy's validation, which dominates on small matrices."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.ragged import concatenate_ranges, expand_segment_ids


class CooMatrix(NamedTuple):
    """The entries of a sparse matrix, as three arrays of equal length. Duplicate entries are summed."""

    row: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def from_diagonal(cls, values: np.ndarray) -> CooMatrix:
        """Return the diagonal matrix of `values`."""
        return cls(np.arange(len(values)), np.arange(len(values)), values)

    @classmethod
    def build_identity(cls, size: int) -> CooMatrix:
        """Return the identity matrix of shape (size, size)."""
        return cls.from_diagonal(np.ones(size))

    @classmethod
    def from_matrix(cls, matrix: sparse.sparray | np.ndarray) -> CooMatrix:
        """Return the stored entries of a sparse `matrix`, or the non-zero entries of a dense one."""
        if isinstance(matrix, np.ndarray):
            row, column = np.nonzero(matrix)
            return cls(row, column, matrix[row, column])
        matrix = matrix.tocsr()
        return cls(expand_segment_ids(matrix.indptr), matrix.indices, matrix.data)

    @classmethod
    def concatenate_entries(cls, matrices: Iterable[CooMatrix]) -> CooMatrix:
        """Return the entries of all `matrices` in order, which represent their sum."""
        return cls(*map(np.concatenate, zip(cls.build_identity(0), *matrices, strict=True)))

    def shift_indices(self, row_offset: int, column_offset: int) -> CooMatrix:
        """Return the entries with the offsets added to their indices."""
        return CooMatrix(self.row + row_offset, self.column + column_offset, self.value)

    def select_entries(self, mask: np.ndarray) -> CooMatrix:
        """Return the entries that `mask` selects."""
        return CooMatrix(self.row[mask], self.column[mask], self.value[mask])

    def select_lower(self) -> CooMatrix:
        """Return the lower triangle, with the diagonal."""
        return self.select_entries(self.row >= self.column)

    def transpose(self) -> CooMatrix:
        return CooMatrix(self.column, self.row, self.value)

    def to_csr(self, row_count: int, column_count: int) -> sparse.csr_array:
        """Return a SciPy array of shape (row_count, column_count)."""
        coordinates = self.row.astype(np.int32), self.column.astype(np.int32)
        return sparse.csr_array((self.value, coordinates), shape=(row_count, column_count))

    def compute_kronecker_product(self, other: CooMatrix, row_count: int, column_count: int) -> CooMatrix:
        """Return `self` ⊗ `other`, where `other` has shape (row_count, column_count)."""
        return CooMatrix(
            np.add.outer(self.row.astype(np.int64) * row_count, other.row).ravel(),
            np.add.outer(self.column.astype(np.int64) * column_count, other.column).ravel(),
            np.multiply.outer(self.value, other.value).ravel(),
        )

    def compute_rowwise_kronecker_product(self, other: sparse.csr_array, other_rows: np.ndarray) -> CooMatrix:
        """Return the matrix whose row i is `self[i]` ⊗ `other[other_rows[i]]`."""
        paired_rows = other_rows[self.row]
        lengths = np.diff(other.indptr)[paired_rows]
        if (lengths == 1).all():
            entries, (row, column, value) = other.indptr[paired_rows], self
        else:
            entries = concatenate_ranges(other.indptr[paired_rows], lengths)
            row, column, value = (np.repeat(array, lengths) for array in self)
        return CooMatrix(row, column * other.shape[1] + other.indices[entries], value * other.data[entries])
