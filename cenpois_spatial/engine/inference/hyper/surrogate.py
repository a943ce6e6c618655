"""A surrogate of the log marginal likelihood of θ: Gaussian process regression on a few values and gradients.

The process is defined in `VarianceCoordinates` x, whitened under the posterior to z. Its mean is the
`LikelihoodExpansion` at the mode. Its covariance is the sum of three parts:

- a quadratic in z with random coefficients;
- multiquadric splines with random coefficients, along each coordinate and along strongly coupled pairs;
- a squared-exponential kernel for any smooth remainder, whose amplitude is estimated.

An observation vector holds the values at all nodes, and then the slopes, node by node.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cenpois_spatial.engine.inference.hyper.coordinates import (
    LikelihoodExpansion,
    VarianceCoordinates,
    evaluate_with_slopes,
    invert_jacobians,
)
from cenpois_spatial.engine.inference.hyper.sample import Whitening, compute_squared_norms

# The noise sd of a node's value and slopes, which arises because its sites are not exactly at the fixed
# point.
_VALUE_NOISE_SD, _SLOPE_NOISE_SD = 0.01, 0.03
# Far in the tails only the rough trend matters. A node with a drop d above the threshold gets the further
# noise sd min(scale × (d − threshold)^1.5, maximum fraction × d).
_TAIL_DROP_THRESHOLD, _TAIL_NOISE_SCALE, _MAX_TAIL_NOISE_FRACTION = 4, 0.1, 0.2
# Each node also gets this fraction of the norm of its slopes' residuals, so that one steep region does not
# roughen the whole fit. The fraction applies in full from the given drop, and is at least a tenth of that.
_RELATIVE_NOISE, _RELATIVE_NOISE_DROP, _MIN_RELATIVE_NOISE_SCALE = 0.05, 3, 0.1
# The jitter on the diagonal of the basis functions' covariance and of the kernel's, relative to each.
_BASIS_JITTER, _KERNEL_JITTER = 1e-12, 1e-10

# The prior sd of the coefficients of the constant and linear terms, the quadratic terms, and the splines.
_LINEAR_SD, _QUADRATIC_SD, _SPLINE_SD = 5.0, 0.15, 0.4
# The knots of the splines, in posterior sd.
_SPLINE_KNOTS = np.array([-2.0, -0.7, 0.7, 2.0])
# Two coordinates get joint splines if their information, scaled by their posterior sd, exceeds this.
_MIN_COUPLING = 0.15
# The basis functions become constant at this many sd beyond the distance of a typical draw, √dimension.
_SATURATION_MARGIN = 4.0
# The central-difference step for the slopes of the basis functions, as a fraction of each direction.
_BASIS_STEP = 0.01

# The kernel's length scale in z: at least the first value, and the second times √dimension.
_MIN_LENGTH_SCALE, _LENGTH_SCALE_RATIO = 3.0, 1.3
# The floor of the kernel's exponent, which avoids slow subnormal numbers.
_MIN_KERNEL_EXPONENT = -100
# The search for the kernel's amplitude, a variance, multiplies or divides by this ratio within these bounds.
_AMPLITUDE_RATIO, _MIN_AMPLITUDE, _MAX_AMPLITUDE = 4.0, 1e-2, 1e4
# With totals, an amplitude above 1 competes with these multiples of the noise and divisors of the amplitude.
_NOISE_MULTIPLIERS, _AMPLITUDE_DIVISORS = (4.0, 16.0), (1, 16, 256)
# The log likelihood by which the surrogate may exceed a node's tangent plane.
_TANGENT_SLACK = 1.5


class Observations(NamedTuple):
    """The training data of the surrogate."""

    theta: np.ndarray
    """The nodes. Shape (nodes, hyperparameters)."""
    directions: np.ndarray
    """A square matrix whose rows are steps in θ of about one posterior sd."""
    values: np.ndarray
    """The log marginal likelihood at each node."""
    slopes: np.ndarray
    """Its derivatives along `directions`. Shape (nodes, directions)."""
    drops: np.ndarray
    """The log posterior density of a typical draw minus that of each node."""
    site_residuals: np.ndarray
    """The `Node.site_residual` of each node."""

    def compute_noise_sd(self, slope_residuals: np.ndarray) -> np.ndarray:
        """Return the noise sd of the observation vector, given the residuals of `slopes` from the mean."""
        dimension = self.slopes.shape[1]
        tail_noise = np.minimum(
            _TAIL_NOISE_SCALE * np.maximum(self.drops - _TAIL_DROP_THRESHOLD, 0) ** 1.5,
            _MAX_TAIL_NOISE_FRACTION * np.abs(self.drops),
        )
        relative_scale = np.clip(self.drops / _RELATIVE_NOISE_DROP, _MIN_RELATIVE_NOISE_SCALE, 1)
        relative_noise = _RELATIVE_NOISE * np.linalg.norm(slope_residuals, axis=1) * relative_scale
        value_noise = _VALUE_NOISE_SD + self.site_residuals / 2 + tail_noise + relative_noise
        return np.append(value_noise, np.repeat(_SLOPE_NOISE_SD + tail_noise + relative_noise, dimension))


class _KernelFit(NamedTuple):
    """The regression for one amplitude of the kernel."""

    deviance: float
    """Minus twice the log marginal likelihood of the observations, up to a constant."""
    amplitude: float
    root: np.ndarray
    """The lower Cholesky factor of the covariance K of the observation vector."""
    dual_weights: np.ndarray
    """K⁻¹ times the residuals."""


@cache
def _list_monomials(dimension: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the monomials of degree 0 to 2, as two indices into (1, z), and their coefficients' prior sd."""
    left, right = np.triu_indices(dimension + 1)
    return left, right, np.where(left == 0, _LINEAR_SD, _QUADRATIC_SD)


def _choose_spline_directions(whitening: Whitening, information: np.ndarray) -> np.ndarray:
    """Return the splines' directions in x, as columns scaled to a posterior sd of 1.

    They are the coordinates, and the sums and differences of up to as many of the most strongly coupled
    pairs.
    """
    sd = whitening.sd
    axes, (first, second) = np.diag(1 / sd), np.triu_indices(len(sd), 1)
    couplings = np.abs(information * np.outer(sd, sd))[first, second]
    pairs = np.argsort(-couplings, kind="stable")[: min(len(sd), (couplings > _MIN_COUPLING).sum())]
    first_axes, second_axes = axes[:, first[pairs]], axes[:, second[pairs]]
    directions = np.hstack([axes, first_axes + second_axes, first_axes - second_axes])
    return directions / np.linalg.norm(whitening.root.T @ directions, axis=0)


def _compute_tangent_planes(
    observations: Observations, x: np.ndarray, x_directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients and intercepts of the nodes' tangent planes, raised to serve as upper bounds.

    The log likelihood is nearly concave in x, so they remove spurious peaks. Each is raised by twice the
    largest amount by which a node exceeds it, by `_TANGENT_SLACK`, and by half of its node's drop.
    """
    gradients = (invert_jacobians(x_directions) @ observations.slopes[..., None])[..., 0]
    intercepts = observations.values - np.einsum("ij,ij->i", gradients, x)
    violations = (observations.values[:, None] - x @ gradients.T - intercepts).max(0)
    return gradients, intercepts + 2 * violations + _TANGENT_SLACK + np.maximum(observations.drops, 0) / 2


def _evaluate_kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return exp(−|a − b|² / 2) for each row a of `left` and each row b of `right`."""
    exponent = left @ right.T
    exponent -= 0.5 * compute_squared_norms(left)[:, None]
    exponent -= 0.5 * compute_squared_norms(right)
    return np.exp(np.maximum(exponent, _MIN_KERNEL_EXPONENT, out=exponent), out=exponent)


class Surrogate:
    """The fitted Gaussian process. A kernel input is z divided by the kernel's length scale.

    Attributes
    ----------
    amplitude : float
        The estimated variance of the squared-exponential part.
    """

    def __init__(
        self,
        observations: Observations,
        coordinates: VarianceCoordinates,
        mean: LikelihoodExpansion,
        whitening: Whitening,
        initial_amplitude: float,
    ) -> None:
        """Fit the process to `observations`. `whitening` is that of `coordinates` under the posterior."""
        self._coordinates, self._mean, self._whitening = coordinates, mean, whitening
        self._spline_directions = _choose_spline_directions(whitening, mean.information)
        theta, directions = observations.theta, observations.directions
        x, x_directions = evaluate_with_slopes(coordinates, theta, directions)
        dimension = x.shape[1]
        self._length_scale = max(_MIN_LENGTH_SCALE, _LENGTH_SCALE_RATIO * dimension**0.5)
        self._node_inputs = whitening(x) / self._length_scale
        self._input_directions = x_directions @ whitening.inverse_root.T / self._length_scale
        self._tangent_gradients, self._tangent_intercepts = _compute_tangent_planes(
            observations, x, x_directions
        )

        self._mode_value = observations.values[0]
        mean_values, mean_slopes = evaluate_with_slopes(
            lambda points: mean(coordinates(points)), theta, directions
        )
        slope_residuals = observations.slopes - mean_slopes[..., 0]
        residuals = np.append(observations.values - self._mode_value - mean_values[:, 0], slope_residuals)
        forward, backward = (
            self._evaluate_basis((x[:, None] + step * x_directions).reshape(-1, dimension))
            for step in (_BASIS_STEP, -_BASIS_STEP)
        )
        self._observed_basis = np.vstack([self._evaluate_basis(x), (forward - backward) / (2 * _BASIS_STEP)])

        fit = self._fit_amplitude(
            observations.compute_noise_sd(slope_residuals), residuals, initial_amplitude
        )
        self.amplitude, self._root = fit.amplitude, fit.root
        self._store_coefficients(fit.dual_weights)

    def _project_offsets(self, inputs: np.ndarray) -> np.ndarray:
        """Return (input − node)·direction, with shape (inputs, nodes, directions)."""
        dimension = inputs.shape[1]
        projections = (inputs @ self._input_directions.reshape(-1, dimension).T).reshape(
            len(inputs), -1, dimension
        )
        return projections - np.einsum("jbx,jx->jb", self._input_directions, self._node_inputs)

    def _compute_cross_kernel(self, inputs: np.ndarray) -> np.ndarray:
        """Return the kernel between the values at `inputs` and the observation vector."""
        with_values = _evaluate_kernel(inputs, self._node_inputs)
        with_slopes = (self._project_offsets(inputs) * with_values[..., None]).reshape(len(inputs), -1)
        return np.hstack([with_values, with_slopes])

    def _build_kernel_matrix(self) -> np.ndarray:
        """Return the kernel matrix of the observation vector, at amplitude 1."""
        node_count, dimension = self._node_inputs.shape
        offsets, directions = (
            self._project_offsets(self._node_inputs),
            self._input_directions.reshape(-1, dimension),
        )
        slope_block = (directions @ directions.T).reshape(node_count, dimension, node_count, dimension)
        slope_block += offsets.transpose(1, 2, 0)[..., None] * offsets[:, None]
        slope_block *= _evaluate_kernel(self._node_inputs, self._node_inputs)[:, None, :, None]
        value_rows = self._compute_cross_kernel(self._node_inputs)
        return np.block(
            [[value_rows], [value_rows[:, node_count:].T, slope_block.reshape(len(directions), -1)]]
        )

    def _fit_amplitude(
        self, noise_sd: np.ndarray, residuals: np.ndarray, initial_amplitude: float
    ) -> _KernelFit:
        """Return the fit at a local maximum of the marginal likelihood, on a geometric grid of amplitudes."""
        kernel_matrix, basis_covariance = (
            self._build_kernel_matrix(),
            self._observed_basis @ self._observed_basis.T,
        )
        basis_jitter = _BASIS_JITTER * basis_covariance.diagonal()

        def fit_process(amplitude: float, noise_multiplier: float = 1.0) -> _KernelFit:
            covariance = amplitude * kernel_matrix + basis_covariance
            covariance.flat[:: len(noise_sd) + 1] += (
                (noise_multiplier * noise_sd) ** 2
                + basis_jitter
                + _KERNEL_JITTER * amplitude * kernel_matrix.diagonal()
            )
            root, status = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1, clean=0)
            dual_weights = lapack.dpotrs(root, residuals, lower=1)[0]
            deviance = np.inf if status else residuals @ dual_weights + 2 * np.log(root.diagonal()).sum()
            return _KernelFit(deviance, amplitude, root, dual_weights)

        best = fit_process(initial_amplitude)
        for ratio in (_AMPLITUDE_RATIO, 1 / _AMPLITUDE_RATIO) if len(self._node_inputs) > 1 else ():
            while _MIN_AMPLITUDE <= best.amplitude * ratio <= _MAX_AMPLITUDE:
                trial = fit_process(best.amplitude * ratio)
                if not trial.deviance < best.deviance:
                    break
                best = trial
            if best.amplitude != initial_amplitude:
                break
        if best.amplitude > 1 and self._coordinates.model.sums is not None:
            # The sites of totals are approximate, so values and slopes disagree. More noise may explain that.
            noisier_fits = [
                fit_process(best.amplitude / divisor, multiplier)
                for multiplier in _NOISE_MULTIPLIERS
                for divisor in _AMPLITUDE_DIVISORS
            ]
            best = min(best, *noisier_fits, key=lambda fit: fit.deviance)
        return best

    def _store_coefficients(self, dual_weights: np.ndarray) -> None:
        """Convert `dual_weights` to the coefficients of the predictive mean that `__call__` evaluates.

        The kernel part at input u is Σ k(u, node)·(intercept + gradient·u) over the nodes.
        """
        node_count, dimension = self._node_inputs.shape
        value_weights, slope_weights = (
            dual_weights[:node_count],
            dual_weights[node_count:].reshape(node_count, -1),
        )
        self._kernel_gradients = self.amplitude * np.einsum(
            "jb,jbx->jx", slope_weights, self._input_directions
        )
        self._kernel_intercepts = self.amplitude * value_weights - np.einsum(
            "ij,ij->i", self._kernel_gradients, self._node_inputs
        )
        coefficients, (left, right, prior_sd) = (
            dual_weights @ self._observed_basis,
            _list_monomials(dimension),
        )
        self._quadratic_form = np.zeros((dimension + 1, dimension + 1))
        self._quadratic_form[left, right] = coefficients[: len(prior_sd)] * prior_sd
        self._spline_coefficients = coefficients[len(prior_sd) :]

    def _saturate_points(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return x and z with their distance from the center smoothly capped.

        The basis functions are then bounded, so the process's mean alone determines the far tails.
        """
        z, center = self._whitening(x), self._whitening.center
        squared_radius = (_SATURATION_MARGIN + x.shape[1] ** 0.5) ** 2
        scale = (1 + (compute_squared_norms(z) / squared_radius) ** 4)[:, None] ** -0.125
        return center + scale * (x - center), scale * z

    def _evaluate_splines(self, x: np.ndarray) -> np.ndarray:
        """Return √(1 + (projection − knot)²), times its prior sd, for each direction and knot."""
        offsets = ((x - self._whitening.center) @ self._spline_directions)[..., None] - _SPLINE_KNOTS
        return (_SPLINE_SD * np.sqrt(1 + offsets * offsets)).reshape(len(x), -1)

    def _evaluate_basis(self, x: np.ndarray) -> np.ndarray:
        """Return the monomials and splines at each row of `x`, scaled for coefficients with prior sd 1."""
        (left, right, prior_sd), (saturated_x, z) = _list_monomials(x.shape[1]), self._saturate_points(x)
        factors = np.column_stack([np.ones(len(x)), z])
        return np.hstack(
            [factors[:, left] * factors[:, right] * prior_sd, self._evaluate_splines(saturated_x)]
        )

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        """Return the predictive mean at each row of `theta`, capped by the tangent planes."""
        x, form = self._coordinates(theta), self._quadratic_form
        (saturated_x, z), inputs = self._saturate_points(x), self._whitening(x) / self._length_scale
        kernel = _evaluate_kernel(inputs, self._node_inputs)
        remainder = (
            np.einsum("ij,ij->i", kernel @ self._kernel_gradients, inputs) + kernel @ self._kernel_intercepts
        )
        quadratic = form[0, 0] + np.einsum("ij,ij->i", z @ form[1:, 1:] + form[0, 1:], z)
        splines = self._evaluate_splines(saturated_x) @ self._spline_coefficients
        values = self._mode_value + self._mean(x) + quadratic + splines + remainder
        return np.minimum(values, (x @ self._tangent_gradients.T + self._tangent_intercepts).min(1))

    def compute_error_variances(self, theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the predictive variance of the process, minus its mean under `weights`, at each `theta`.

        The mean is subtracted because a constant error does not change the normalized posterior.
        """
        x = self._coordinates(theta)
        inputs, basis = self._whitening(x) / self._length_scale, self._evaluate_basis(x)
        cross_covariance = (
            self.amplitude * self._compute_cross_kernel(inputs) + basis @ self._observed_basis.T
        )
        cross_covariance -= weights @ cross_covariance
        basis -= weights @ basis
        whitened = lapack.dtrtrs(self._root, cross_covariance.T, lower=1, overwrite_b=1)[0]
        mean_kernel = _evaluate_kernel(inputs, inputs) @ weights
        prior_variances = self.amplitude * (1 - 2 * mean_kernel + weights @ mean_kernel) + (
            basis * basis
        ).sum(1)
        return prior_variances - np.einsum("ij,ij->j", whitened, whitened)
