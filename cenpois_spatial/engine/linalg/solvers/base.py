"""The interface between the engine and a sparse Cholesky solver.

A symmetric matrix is passed as its lower triangle in CSC format, with sorted row indices and every diagonal
entry stored. The triangular solves and the selected inverse read the factor directly, for any solver.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

NOT_POSITIVE_DEFINITE = "The matrix is not positive definite."
FACTOR_TOO_LARGE = "The Cholesky factor is too large."


class Supernodes(NamedTuple):
    """The layout of a Cholesky factor, as int32 arrays.

    A supernode is a range of columns that share their row indices. Its values are a dense, column-major
    block, of which the part above the diagonal is unused.
    """

    column_start: np.ndarray
    """The first column of each supernode, followed by the end of the last."""
    row_start: np.ndarray
    """The offset of each supernode in `rows`, followed by the end of the last."""
    value_start: np.ndarray
    """The offset of each supernode in the factor's values, followed by the end of the last."""
    rows: np.ndarray
    """The row indices of each supernode in ascending order, starting with its columns."""


class CholeskyFactor(NamedTuple):
    """The lower triangular L of A = LL'. Only its interior columns are meaningful."""

    supernodes: Supernodes
    values: np.ndarray


class SymbolicFactor(ABC):
    """The analysis of one sparsity pattern, which factorises matrices that have it. It is thread-safe."""

    column_counts: np.ndarray
    """The number of structural non-zeros in each column of the factor, as floats."""

    @abstractmethod
    def factorize(self, values: np.ndarray) -> CholeskyFactor:
        """Return the Cholesky factor of a matrix, without permuting it. Each has the same `supernodes`.

        Parameters
        ----------
        values : ndarray of shape (lower.nnz,)
            The entries of the lower triangle. Those in the border's columns are ignored, and may be
            overwritten.

        Raises
        ------
        LinAlgError
            If the interior block is not positive definite.
        MemoryError
            If the factor is too large.
        """

    @abstractmethod
    def release_workspace(self) -> None:
        """Free any memory that is kept for later calls of `factorize`."""


class SparseSolver(ABC):
    """A library that orders, analyses and factorises sparse symmetric matrices."""

    name: ClassVar[str]
    extra_bytes_per_entry: ClassVar[int] = 0
    """The temporary memory that factorising on two threads takes, for each entry of the factor."""

    @abstractmethod
    def compute_fill_reducing_order(self, lower: sparse.csc_array) -> np.ndarray:
        """Return the column indices of the pattern `lower` in an elimination order that limits fill-in."""

    @abstractmethod
    def analyze_pattern(self, lower: sparse.csc_array, interior_size: int) -> SymbolicFactor:
        """Return the symbolic factor of the pattern `lower`, in its given order.

        The first `interior_size` columns are the interior, and the rest are the border. The factor has the
        border's rows but not its columns, so only the interior block must be positive definite.
        """
