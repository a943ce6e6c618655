from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse

from cenpois_spatial.engine.linalg import selected_inverse
from cenpois_spatial.engine.linalg.bordered import SparsityPattern

pytestmark = pytest.mark.usefixtures("solver_name")


class BorderedSystem:
    """A dense symmetric `matrix`, with the sparsity pattern of its non-zero entries."""

    def __init__(self, matrix, border=()):
        self.matrix = matrix
        self.rows, self.columns = np.nonzero(np.tril(matrix))
        self.pattern = SparsityPattern(len(matrix), self.rows, self.columns, np.array(border, int))
        self.entry_indices = self.pattern.find_entry_indices(self.rows, self.columns)

    def factorize(self, matrix=None):
        """Return the factor of `matrix`, which has the same pattern. The default is the system's own."""
        values = (self.matrix if matrix is None else matrix)[self.rows, self.columns]
        return self.pattern.factorize(np.bincount(self.entry_indices, values, self.pattern.stored_count))

    def assert_selected_inverse(self, factor, expected_inverse):
        actual = factor.compute_selected_inverse()[self.entry_indices]
        np.testing.assert_allclose(actual, expected_inverse[self.rows, self.columns], atol=1e-8)


def build_random_system(seed, size, density, constraint_count):
    """Return a random positive definite matrix, bordered by constraints and up to two of its unknowns."""
    rng = np.random.default_rng(seed)
    asymmetric = rng.normal(size=(size, size)) * (rng.random((size, size)) < density)
    precision = asymmetric + asymmetric.T
    np.fill_diagonal(precision, np.abs(precision).sum(1) + 0.1)
    constraints = rng.normal(size=(constraint_count, size))
    matrix = np.block([[precision, constraints.T], [constraints, np.zeros((constraint_count,) * 2)]])
    border = np.append(rng.permutation(size)[: seed % 3], size + np.arange(constraint_count))
    return BorderedSystem(matrix, border)


def assert_matches_dense_algebra(system, negative_eigenvalue_count=0):
    factor, inverse = system.factorize(), np.linalg.inv(system.matrix)
    for rhs_count in (1, 3, 20):
        rhs = np.random.default_rng(0).normal(size=(len(inverse), rhs_count))
        np.testing.assert_allclose(factor.solve(rhs), inverse @ rhs, atol=1e-8)
    system.assert_selected_inverse(factor, inverse)
    assert factor.log_det == pytest.approx(np.linalg.slogdet(system.matrix)[1])
    assert factor.negative_eigenvalue_count == negative_eigenvalue_count


@given(st.integers(0, 1000), st.integers(3, 60), st.floats(0, 0.5), st.integers(0, 2))
@example(1, 700, 0.006, 2)  # large enough for supernodes and BLAS
def test_solve_inverse_and_determinant_match_dense_algebra(seed, size, density, constraint_count):
    assert_matches_dense_algebra(build_random_system(seed, size, density, constraint_count), constraint_count)


@pytest.mark.parametrize(
    ("matrix", "border"),
    [
        pytest.param([[4.0]], [], id="scalar"),
        pytest.param([[4.0]], [0], id="empty interior"),
        pytest.param(np.diag([1.0, 2.0, 3.0]), [], id="diagonal"),
        pytest.param(np.diag([1.0, 2.0, 3.0]), [1], id="diagonal with border"),
        pytest.param(np.eye(120) + 1, [], id="only dense columns"),
        pytest.param([[1.0, 1.0, 1.0], [1.0, 2.0, 1.0], [1.0, 1.0, 2.0]], [2], id="exact cancellation"),
    ],
)
def test_degenerate_pattern_matches_dense_algebra(matrix, border):
    assert_matches_dense_algebra(BorderedSystem(np.array(matrix), border))


def test_pattern_is_reused_with_different_explicit_zeros():
    system = build_random_system(2, 80, 0.05, 0)
    for matrix in (np.diag(system.matrix.diagonal()), system.matrix, np.triu(np.tril(system.matrix, 9), -9)):
        system.assert_selected_inverse(system.factorize(matrix), np.linalg.inv(matrix))


def test_fill_in_that_underflows_to_zero_keeps_the_inverse_exact():
    # The fill-in of a cycle decays by this coupling at each step.
    size, coupling = 200, 1e-100
    shift = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    assert_matches_dense_algebra(BorderedSystem(np.eye(size) + coupling * (shift + shift.T).toarray()))


@pytest.mark.parametrize("seed", range(4))
def test_selected_inverse_on_two_threads_matches_dense_inverse(seed, monkeypatch):
    monkeypatch.setattr(selected_inverse, "_MIN_PARALLEL_COST", 0)
    monkeypatch.setattr(selected_inverse, "_SECONDS_PER_COST", 1.0)
    system = build_random_system(seed, 500, 0.0015 * (1 + seed), 2)
    system.assert_selected_inverse(system.factorize(), np.linalg.inv(system.matrix))
    assert len(system.pattern._inverse_plan.traversals) == 3


def test_concurrent_factors_stay_valid_after_their_threads_exit():
    system, scales = build_random_system(1, 300, 0.02, 2), np.arange(1.0, 17.0)
    with ThreadPoolExecutor(4) as pool:
        factors = list(pool.map(lambda scale: system.factorize(scale * system.matrix), scales))
    system.pattern.release_workspace()
    inverse = np.linalg.inv(system.matrix)
    for scale, factor in zip(scales, factors, strict=True):
        system.assert_selected_inverse(factor, inverse / scale)


def test_gaussian_draws_satisfy_constraints_and_have_inverse_as_covariance():
    size = 12
    system = build_random_system(2, size, 0.3, 2)
    draws = system.factorize().make_gaussian_sampler(np.zeros(2))(200_000, np.random.default_rng(0))
    covariance = np.linalg.inv(system.matrix)[:size, :size]
    scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    np.testing.assert_allclose(np.cov(draws) / scale, covariance / scale, atol=0.012)
    np.testing.assert_allclose(system.matrix[size:, :size] @ draws, 0, atol=1e-10)


@given(st.integers(0, 1000), st.integers(2, 150), st.floats(0, 0.5), st.sampled_from([1e-6, 1e-2, 1.0]))
def test_factorization_fails_exactly_when_an_eigenvalue_is_negative(seed, size, density, margin):
    matrix = build_random_system(seed, size, density, 0).matrix
    system, singular = BorderedSystem(matrix), matrix - np.linalg.eigvalsh(matrix)[0] * np.eye(size)
    with pytest.raises(np.linalg.LinAlgError):
        system.factorize(singular - margin * np.eye(size))
    definite = singular + margin * np.eye(size)
    assert system.factorize(definite).log_det == pytest.approx(np.linalg.slogdet(definite)[1], abs=1e-5)


@pytest.mark.parametrize(
    ("matrix", "border"),
    [
        pytest.param([[-1.0]], [], id="negative scalar"),
        pytest.param(np.ones((2, 2)), [], id="singular"),
        pytest.param(np.ones((30, 30)), [], id="many zero pivots"),
        pytest.param(np.ones((2, 2)), [1], id="singular Schur complement"),
        pytest.param([[0.0, 1.0], [1.0, 0.0]], [], id="zero diagonal"),
        pytest.param([[1.0, 1.0, 2.0], [1.0, 1.0, 3.0], [2.0, 3.0, 9.0]], [], id="zero pivot"),
        pytest.param([[1.0, np.nan], [np.nan, 1.0]], [], id="NaN"),
        pytest.param([[np.inf, 1.0], [1.0, 1.0]], [], id="infinity"),
        pytest.param(np.where(np.eye(5), 1e-200, 1e200), [], id="overflow"),
    ],
)
def test_invalid_matrix_raises_linalg_error(matrix, border):
    with pytest.raises(np.linalg.LinAlgError):
        BorderedSystem(np.array(matrix), border).factorize()
