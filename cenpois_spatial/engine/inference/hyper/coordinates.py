"""Coordinates in which the log marginal likelihood of θ is nearly quadratic, and its expansion in them.

They are based on the terms' variances, in which the unbounded plateau of θ toward σ = 0 is a single point.
The data measure each variance v on top of a noise variance, as a χ² statistic measures its scale. So its
coordinate is log(v + noise). The coordinate of a covariance is Fisher's z of the correlation between two such
totals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.model.model import Model

# The forward-difference step, as a fraction of each direction.
_DIFFERENCE_STEP = 1e-5
# The factor that reduces the estimated noise. The least noisy contrasts weigh more in a likelihood's skew
# than in its curvature, from which the noise is estimated.
_NOISE_SCALE = 0.75
# The limits of v / (v + noise).
_SIGNAL_FRACTION_BOUNDS = (1e-4, 0.997)
# The ridge that makes the information invertible, relative to 1 plus its diagonal.
_INFORMATION_RIDGE = 1e-6
# Singular values of a column-scaled Jacobian below this fraction of the largest count as zero.
_SINGULAR_VALUE_TOLERANCE = 1e-10
# A guard against division by zero.
TINY = 1e-300


def evaluate_with_slopes(
    function: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of `function` at each row of `theta`, and its slopes along each row of `directions`.

    `directions` is square. The results have shapes (points, outputs) and (points, directions, outputs).
    """
    dimension = len(directions)
    shifts = _DIFFERENCE_STEP * np.vstack([np.zeros(dimension), directions])
    values = function((theta[:, None] + shifts).reshape(-1, dimension)).reshape(len(theta), len(shifts), -1)
    return values[:, 0], (values[:, 1:] - values[:, :1]) / _DIFFERENCE_STEP


def invert_jacobians(jacobians: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse of each matrix in `jacobians`, computed with its columns scaled.

    The columns differ by orders of magnitude, and one tends to zero when its σ does.
    """
    scales = np.abs(jacobians).max(-2, keepdims=True) + TINY
    return np.linalg.pinv(jacobians / scales, rcond=_SINGULAR_VALUE_TOLERANCE) / np.swapaxes(scales, -1, -2)


@dataclass(frozen=True)
class VarianceCoordinates:
    """The map from θ to the coordinates of this module."""

    model: Model
    noise_variances: np.ndarray
    """The noise that is added to each variance. Shape (hyperparameters,)."""
    covariance_indices: np.ndarray
    """The result of `Model.find_covariance_indices`. Shape (3, covariances)."""

    @classmethod
    def from_node(cls, model: Model, node: Node) -> Self:
        """Estimate the noise at `node`, taking v / (v + noise) as average / complete-data information."""
        assert node.information is not None
        variances, jacobians = evaluate_with_slopes(
            model.compute_variances, node.theta[None], np.eye(len(node.theta))
        )
        directions = invert_jacobians(jacobians[0])
        average, complete = (
            np.einsum("ka,ab,kb->k", directions, matrix, directions) for matrix in node.information
        )
        signal_fraction = np.clip(average / (complete + TINY), *_SIGNAL_FRACTION_BOUNDS)
        noise_variances = _NOISE_SCALE * np.abs(variances[0]) * (1 / signal_fraction - 1)
        return cls(model, noise_variances, model.find_covariance_indices())

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        """Return the coordinates of each row of `theta`."""
        variances, (indices, first, second) = self.model.compute_variances(theta), self.covariance_indices
        totals = np.abs(variances) + self.noise_variances
        coordinates = np.log(totals)
        if len(indices):
            coordinates[:, indices] = np.arctanh(
                variances[:, indices] / np.sqrt(totals[:, first] * totals[:, second])
            )
        return coordinates

    @property
    def is_variance(self) -> np.ndarray:
        """Whether each coordinate is that of a variance, as opposed to a covariance."""
        return np.bincount(self.covariance_indices[0], minlength=len(self.noise_variances)) == 0


class LikelihoodExpansion(NamedTuple):
    """The log marginal likelihood about a node, minus its value there, in `VarianceCoordinates`.

    It is quadratic in a Box-Cox power of each total variance. With power −1/3, a χ² likelihood is quadratic
    to third order (Wilson and Hilferty, 1931). With power −1, the maximum of the quadratic is exactly that of
    the χ² likelihood.
    """

    center: np.ndarray
    """The coordinates of the node."""
    gradient: np.ndarray
    information: np.ndarray
    is_variance: np.ndarray
    half_degrees_of_freedom: np.ndarray
    """Half the degrees of freedom of each variance's χ² likelihood."""
    half_sum_of_squares: np.ndarray
    """Half of its sum of squares, divided by the total variance at the node."""

    @classmethod
    def from_node(cls, node: Node, coordinates: VarianceCoordinates) -> Self:
        """Transform the gradient and the information of `node` from θ to `coordinates`."""
        assert node.information is not None
        theta, axes, is_variance = node.theta[None], np.eye(len(node.theta)), coordinates.is_variance
        (center,), (jacobian,) = evaluate_with_slopes(coordinates, theta, axes)
        inverse_jacobian = invert_jacobians(jacobian)
        prior_gradient = evaluate_with_slopes(coordinates.model.compute_log_prior, theta, axes)[1].ravel()
        gradient = inverse_jacobian @ (node.gradient - prior_gradient)
        information = inverse_jacobian @ node.information.average @ inverse_jacobian.T
        # Each χ² likelihood gets the marginal information of its variance, with the other coordinates
        # unknown.
        covariance = np.linalg.inv(information + np.diag(_INFORMATION_RIDGE * (1 + information.diagonal())))
        half_sum_of_squares = is_variance / covariance.diagonal()
        half_degrees_of_freedom = np.maximum(half_sum_of_squares - is_variance * gradient, 0)
        return cls(center, gradient, information, is_variance, half_degrees_of_freedom, half_sum_of_squares)

    def _evaluate_quadratic(self, x: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the quadratic in this Box-Cox `power` at each row of `x`, and the transformed points."""
        offsets = x - self.center
        transformed = np.where(self.is_variance, np.expm1(power * offsets) / power, offsets)
        values = np.einsum("ij,ij->i", self.gradient - 0.5 * transformed @ self.information, transformed)
        return values, transformed

    def evaluate_in_precisions(self, x: np.ndarray) -> np.ndarray:
        """Return the quadratic with power −1 at each row of `x`. It suits long steps toward the mode."""
        return self._evaluate_quadratic(x, -1.0)[0]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the quadratic with power −1/3 at each row of `x`, plus the remainder of each χ² likelihood.

        The remainder gives the expansion the tails of those likelihoods.
        """
        quadratic, u = self._evaluate_quadratic(x, -1 / 3)
        remainder = (u * u * (1 / 6 + u / 27)) @ self.half_sum_of_squares
        return quadratic + remainder + (u - x + self.center) @ self.half_degrees_of_freedom
