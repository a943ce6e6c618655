"""The set of evaluated nodes: it adds nodes from warm starts, and supplies the surrogate's training data."""

import numpy as np
from scipy.spatial.distance import cdist

from cenpois_spatial.engine.inference.expectation_propagation import ExpectationPropagation
from cenpois_spatial.engine.inference.hyper.coordinates import VarianceCoordinates, evaluate_with_slopes
from cenpois_spatial.engine.inference.hyper.mode import THETA_BOUNDS
from cenpois_spatial.engine.inference.hyper.sample import WeightedSample, Whitening
from cenpois_spatial.engine.inference.hyper.surrogate import Observations
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.system import Sites
from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.errors import ConvergenceError

# The part of a sweep that holds the global interpreter lock, and so gains nothing from threads.
_SERIAL_SECONDS = 4e-4
# The number of nodes that are evaluated in parallel: right after the mode, and from then on.
_FIRST_BATCH_SIZE, _BATCH_SIZE = 2, 4
# A node at which EP fails is moved this fraction of the way to the mode, at most this many times.
_RETRY_FRACTION, _MAX_RETRIES = 0.3, 3
# A node is probable if its log density is within this, plus one per hyperparameter, of the highest.
_MAX_LOG_DENSITY_DROP = 7
# The ridge of the regression of the corrections: their residual variance over their squared slope per sd.
_CORRECTION_RIDGE = 0.1
# The prior variances in the kriging of sites: of a constant, of a smooth remainder, and of noise. The slopes
# of the linear trend have variance 1.
_CONSTANT_VARIANCE, _REMAINDER_VARIANCE, _NUGGET = 100, 3, 1e-3
# The smallest length scale of that remainder, in posterior sd.
_MIN_LENGTH_SCALE = 3


class NodeSet:
    """The nodes evaluated so far.

    A location is a point's `VarianceCoordinates`, whitened under the initial estimate of the posterior.

    Attributes
    ----------
    nodes : list of Node
        The nodes in order of evaluation. The first is the mode.
    """

    def __init__(
        self,
        ep: ExpectationPropagation,
        mode: Node,
        coordinates: VarianceCoordinates,
        initial_sample: WeightedSample,
    ) -> None:
        self._ep, self._coordinates, self._mode, self.nodes = ep, coordinates, mode, [mode]
        self._dimension = len(mode.theta)
        self._whitening = Whitening.from_points(coordinates(initial_sample.theta), initial_sample.weights)
        self._locations = self._compute_locations(mode.theta[None])

    def __len__(self) -> int:
        return len(self.nodes)

    def _compute_locations(self, theta: np.ndarray) -> np.ndarray:
        return self._whitening(self._coordinates(theta))

    def select_probable(self) -> list[Node]:
        """Return the nodes that may enter the mixture.

        They include the best dimension + 2 nodes, or the better half if that is fewer. The others only
        constrain the surrogate, and their marginals can be extreme.
        """
        descending = np.sort([node.log_density for node in self.nodes])[::-1]
        threshold = min(
            descending[0] - _MAX_LOG_DENSITY_DROP - self._dimension,
            descending[min(self._dimension + 1, len(descending) // 2)],
        )
        return [node for node in self.nodes if node.log_density >= threshold]

    def compute_variance_spread(self) -> float:
        """Return the sd between the nodes of a row's log variance, as a root mean square over the rows."""
        log_variances = np.log([node.moments.variance for node in self.nodes])
        weights = self._compute_tempered_weights()
        return float(np.sqrt((weights @ (log_variances - weights @ log_variances) ** 2).mean()))

    def _compute_tempered_weights(self) -> np.ndarray:
        """Return normalized weights proportional to density^(1/T), with T = max(2, dimension / 2)."""
        log_weights = np.array([node.log_density for node in self.nodes]) / max(2, self._dimension / 2)
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.sum()

    def evaluate_point(self, theta: np.ndarray, location: np.ndarray | None = None) -> Node:
        """Return the node at `theta`, clipped to `THETA_BOUNDS`, without adding it to the set."""
        theta = np.clip(theta, *THETA_BOUNDS)
        if location is None:
            location = self._compute_locations(theta[None])[0]
        return self._ep.evaluate_node(theta, self._interpolate_sites(location), self._mode)

    def _evaluate_with_retries(self, theta: np.ndarray, location: np.ndarray | None) -> Node:
        """Return the node at `theta` or, if EP fails there, as it may in the tails, one nearer the mode."""
        for _ in range(_MAX_RETRIES):
            try:
                return self.evaluate_point(theta, location)
            except ConvergenceError:
                self._ep.record_event("nodes moved inward")
                theta, location = theta + _RETRY_FRACTION * (self._mode.theta - theta), None
        return self.evaluate_point(theta, location)

    def add_points(self, points: np.ndarray) -> None:
        """Evaluate and add a node for each row of `points`.

        All nodes of a batch start from the same earlier nodes, so no result depends on the threads.
        """
        pending = list(zip(points, self._compute_locations(points), strict=True))
        parallel_seconds = 2 * (self._ep.system.sweep_seconds - 2 * _SERIAL_SECONDS)
        while pending:
            batch_size = _FIRST_BATCH_SIZE if len(self) <= _FIRST_BATCH_SIZE else _BATCH_SIZE
            batch, pending = pending[:batch_size], pending[batch_size:]
            self.nodes += map_parallel(
                lambda point: self._evaluate_with_retries(*point), batch, parallel_seconds
            )
            self._locations = np.vstack([self._locations, *(location for _, location in batch)])

    def _interpolate_sites(self, location: np.ndarray) -> Sites:
        """Return a warm start for EP at `location`: the sites of the nodes, interpolated by kriging."""
        z = np.vstack([self._locations, location])
        squared_distances = cdist(z, z, "sqeuclidean")
        squared_length_scale = max(_MIN_LENGTH_SCALE**2, 2 * self._dimension)
        remainder = _REMAINDER_VARIANCE * np.exp(-squared_distances / (2 * squared_length_scale))
        covariance = _CONSTANT_VARIANCE + z @ z.T + remainder
        weights = np.linalg.solve(covariance[:-1, :-1] + _NUGGET * np.eye(len(self)), covariance[:-1, -1])
        vector = np.zeros_like(self._mode.sites.to_vector())
        for weight, node in zip(weights / weights.sum(), self.nodes, strict=True):
            vector += weight * node.match.sites.to_vector()
        nearest = self.nodes[np.argmin(squared_distances[-1, :-1])]
        sites = nearest.sites.unpack_vector(vector)
        return self._ep.site_updater.clamp_precisions(sites, nearest.match.sites, nearest.moments)

    def build_observations(self, directions: np.ndarray) -> Observations:
        """Return the log marginal likelihood at the nodes, with its slopes along the rows of `directions`."""
        theta = np.array([node.theta for node in self.nodes])
        values = np.array([node.log_density for node in self.nodes])
        slopes = np.array([node.gradient for node in self.nodes]) @ directions.T
        corrections = np.array([node.log_density_correction for node in self.nodes])
        if corrections.any():
            # The corrections have no analytic gradient. They vary slowly, so a linear regression replaces
            # them.
            z, z_slopes = evaluate_with_slopes(self._compute_locations, theta, directions)
            weights = self._compute_tempered_weights() * len(self)
            centered = z - weights @ z / len(self)
            gram = (centered.T * weights) @ centered + _CORRECTION_RIDGE * np.eye(self._dimension)
            coefficients = np.linalg.solve(gram, (weights * corrections) @ centered)
            values = values + weights @ corrections / len(self) + centered @ coefficients
            slopes = slopes + z_slopes @ coefficients
        log_prior, log_prior_slopes = evaluate_with_slopes(
            self._ep.model.compute_log_prior, theta, directions
        )
        return Observations(
            theta=theta,
            directions=directions,
            values=values - log_prior[:, 0],
            slopes=slopes - log_prior_slopes[..., 0],
            drops=values.max() - self._dimension / 2 - values,
            site_residuals=np.array([node.site_residual for node in self.nodes]),
        )
