"""The log density and the mode of a censored Poisson regression without latent effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linprog

from cenpois_spatial.analyses.comparison.problems import compute_midpoints
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import ConvergenceError, DataError, format_values
from cenpois_spatial.terms import ModelSpec, assemble_model

_MAX_ITERATIONS = 200
# The largest change of any row's log mean in one Newton step.
_MAX_LOG_MEAN_STEP = 5
# Thresholds of the Newton decrement, gradient · step, which is twice the predicted increase of the log
# density. Below the first, the iteration has converged. Below the second, rounding error can exceed the
# increase, so the full step is taken without a line search.
_CONVERGED_DECREMENT = 1e-13
_FULL_STEP_DECREMENT = 1e-4
# Added to each count for the initial estimate, so that a zero has a finite logarithm.
_PSEUDOCOUNT = 0.5
# An eigenvalue of XᵀX below this fraction of the largest is zero.
_EIGENVALUE_TOLERANCE = 1e-12
# A smaller entry in a constraint of the linear program is rounding error.
_CONSTRAINT_TOLERANCE = 1e-9
DIRECTION_TOLERANCE = 1e-6
"""The magnitude below which a projection on a direction of order 1 is zero."""


class Mode(NamedTuple):
    """The maximum of the log density, on the standardised scale of the design."""

    coefficients: np.ndarray
    covariance: np.ndarray
    """The inverse of the negative Hessian."""
    log_density: float
    iterations: int


class CensoredRegression:
    """A Poisson regression on the design of `problem`, which ignores its areas, times and totals.

    With a finite `prior_sd`, the density is the posterior under the engine's normal prior for the
    coefficients. Otherwise it is the likelihood.
    """

    def __init__(self, problem: Problem, prior_sd: float = np.inf) -> None:
        # This formula has no latent term. The design matrix is that of `problem`, whatever the formula.
        fixed_problem = replace(problem, formula="y ~ 1", areas=None, times=None)
        _, _, model = assemble_model(fixed_problem, ModelSpec.from_options("poisson", None))
        is_informative = (model.low > 0) | np.isfinite(model.high)
        self.design, self.likelihood = problem.design, model.likelihood
        self.matrix, self.offset = model.design[is_informative], model.log_exposure[is_informative]
        self.low, self.high = model.low[is_informative], model.high[is_informative]
        self.row_table = self.likelihood.build_row_table(self.low, self.high, model.exposure[is_informative])
        self.prior_mean, self.prior_precision = model.prior_mean, prior_sd**-2

    def compute_log_density(self, coefficients: np.ndarray) -> float:
        """Return the log likelihood plus the unnormalised log prior, or -inf where that is NaN."""
        log_probs = self.likelihood.compute_log_probs(self._compute_log_means(coefficients), self.row_table)
        deviation = coefficients - self.prior_mean
        return float(np.fmax(log_probs.sum() - 0.5 * self.prior_precision * (deviation @ deviation), -np.inf))

    def find_mode(self) -> Mode:
        """Maximise the log density by Newton-Raphson with step halving, which converges as it is concave."""
        if not self.prior_precision:
            self._validate_maximum_exists()
        coefficients = self._compute_initial_coefficients()
        log_density = self.compute_log_density(coefficients)
        for iteration in range(_MAX_ITERATIONS):
            gradient, information = self._compute_derivatives(coefficients)
            try:
                step = np.linalg.solve(information, gradient)
            except np.linalg.LinAlgError:
                break
            if 0 <= gradient @ step < _CONVERGED_DECREMENT:
                return Mode(coefficients, np.linalg.inv(information), log_density, iteration)
            step /= max(1.0, np.abs(self.matrix @ step).max() / _MAX_LOG_MEAN_STEP)
            new_log_density = self.compute_log_density(coefficients + step)
            while new_log_density < log_density and gradient @ step > _FULL_STEP_DECREMENT:
                step /= 2
                new_log_density = self.compute_log_density(coefficients + step)
            coefficients, log_density = coefficients + step, new_log_density
        raise ConvergenceError(
            "Newton-Raphson did not converge to the maximum of the likelihood.", code="not_converged"
        )

    def _compute_log_means(self, coefficients: np.ndarray) -> np.ndarray:
        return self.offset + self.matrix @ coefficients

    def _compute_derivatives(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the negative Hessian of the log density."""
        log_means = self._compute_log_means(coefficients)
        score, curvature = self.likelihood.compute_derivatives(log_means, self.row_table)
        gradient = score @ self.matrix - self.prior_precision * (coefficients - self.prior_mean)
        prior_information = self.prior_precision * np.eye(len(coefficients))
        return gradient, (self.matrix.T * curvature) @ self.matrix + prior_information

    def _compute_initial_coefficients(self) -> np.ndarray:
        """Return the weighted least-squares fit to the log counts, with midpoints for the hidden ones."""
        counts = compute_midpoints(self.low, self.high) + _PSEUDOCOUNT
        weighted_transpose = self.matrix.T * np.where(self.low == self.high, counts, 1.0)
        log_rates = np.log(counts) - self.offset
        return np.linalg.lstsq(weighted_transpose @ self.matrix, weighted_transpose @ log_rates)[0]

    def _validate_maximum_exists(self) -> None:
        """Raise `DataError` if no row's likelihood decreases along some direction of the coefficients.

        Such a direction leaves the log mean of each row with two bounds unchanged, and moves that of
        each other row away from its one bound, if at all. A linear program searches for it.
        """
        has_lower_bound, has_upper_bound = self.low > 0, np.isfinite(self.high)
        free_directions = compute_null_space(self.matrix[has_lower_bound & has_upper_bound])
        if not free_directions.size:
            return
        is_one_sided = has_lower_bound != has_upper_bound
        signs = np.where(has_lower_bound[is_one_sided], 1, -1)
        constraints = np.unique(signs[:, None] * self.matrix[is_one_sided] @ free_directions, axis=0)
        constraints[np.abs(constraints) < _CONSTRAINT_TOLERANCE] = 0
        if (flat_directions := compute_null_space(constraints)).size:
            raise DataError(
                f"The fitted counts do not identify {self._format_terms(free_directions @ flat_directions)}, "
                "so the likelihood has no unique maximum. Merge each level that has no such count with "
                "another.",
                code="unidentified_coefficient",
            )
        solution = linprog(
            -constraints.sum(axis=0), A_ub=-constraints, b_ub=np.zeros(len(constraints)), bounds=(-1, 1)
        )
        if -solution.fun > DIRECTION_TOLERANCE:
            raise DataError(
                "The likelihood has no maximum: it increases monotonically along "
                f"{self._format_terms(free_directions @ solution.x[:, None])}, as when every count of a "
                "level is zero or could be. Merge that level with another, or use fit_regression, whose "
                "prior bounds the estimate.",
                code="no_maximum_likelihood",
            )

    def _format_terms(self, directions: np.ndarray) -> str:
        """Format the names of the coefficients that change along any column of `directions`."""
        to_user_units = self.design.to_user_units
        changes = np.abs(to_user_units @ directions).max(axis=1)
        is_changed = changes > DIRECTION_TOLERANCE * np.linalg.norm(to_user_units, axis=1)
        return format_values(np.array(self.design.names)[is_changed])


def compute_null_space(matrix: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the null space of `matrix`, as columns.

    It decomposes XᵀX and not X, which may have millions of rows.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    return eigenvectors[:, eigenvalues <= _EIGENVALUE_TOLERANCE * max(eigenvalues[-1], 1.0)]
