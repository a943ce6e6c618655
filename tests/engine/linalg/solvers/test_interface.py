"""The contract of `SparseSolver`, for each solver."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse

from cenpois_spatial.engine.linalg.ordering import build_lower_pattern
from cenpois_spatial.engine.linalg.solvers import get_solver

pytestmark = pytest.mark.usefixtures("solver_name")


def compute_factor_pattern(matrix):
    """Return the boolean pattern of the Cholesky factor of `matrix`, by dense elimination."""
    pattern = matrix != 0
    for k in range(len(pattern)):
        pattern[k:, k:] |= np.outer(pattern[k:, k], pattern[k:, k])
    return np.tril(pattern)


def expand_factor(factor, size):
    """Return a supernodal factor as a dense array of shape (size, size)."""
    (column_start, row_start, value_start, rows), dense = factor.supernodes, np.zeros((size, size))
    for node, width in enumerate(np.diff(column_start)):
        node_rows = rows[row_start[node] : row_start[node + 1]]
        block = factor.values[value_start[node] :][: width * len(node_rows)].reshape(width, -1).T
        dense[node_rows, column_start[node] : column_start[node + 1]] = block
    return np.tril(dense)


@given(st.integers(0, 1000), st.integers(1, 60), st.floats(0, 0.3), st.integers(0, 3))
@example(0, 250, 0.01, 2)  # large enough for CHOLMOD's supernodal method
def test_factor_and_column_counts_match_dense_cholesky(seed, size, density, border_size):
    rng, interior_size = np.random.default_rng(seed), max(size - border_size, 0)
    asymmetric = rng.normal(size=(size, size)) * (rng.random((size, size)) < density)
    matrix = asymmetric + asymmetric.T
    np.fill_diagonal(matrix, np.abs(matrix).sum(1) + 0.1)
    lower = sparse.csc_array(np.tril(matrix))
    symbolic_factor = get_solver().analyze_pattern(lower, interior_size)
    np.testing.assert_array_equal(symbolic_factor.column_counts, compute_factor_pattern(matrix).sum(0))
    actual = expand_factor(symbolic_factor.factorize(lower.data.copy()), size)
    expected = np.linalg.cholesky(matrix)
    np.testing.assert_allclose(actual[:, :interior_size], expected[:, :interior_size], atol=1e-10)


@pytest.mark.parametrize("has_dense_column", [False, True])
def test_order_of_a_grid_is_a_permutation_that_reduces_fill_in(has_dense_column):
    side, solver = 50, get_solver()
    size, path = side * side, sparse.eye_array(side, k=1)
    rows, columns = sparse.kronsum(path, path).nonzero()
    if has_dense_column:
        rows, columns = np.append(rows, np.arange(size)), np.append(columns, np.zeros(size, int))
    order = solver.compute_fill_reducing_order(build_lower_pattern(size, rows, columns))
    np.testing.assert_array_equal(np.sort(order), np.arange(size))
    position = np.argsort(order)
    permuted = build_lower_pattern(size, position[rows], position[columns])
    banded_entry_count = size * side
    assert solver.analyze_pattern(permuted, size).column_counts.sum() < banded_entry_count / 2
