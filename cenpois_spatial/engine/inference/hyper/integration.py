"""Integration over the hyperparameters.

A surrogate of their posterior is tested at new nodes and refitted to them, until its predictions there are
accurate. The nodes are then weighted to have the moments of a large sample from the surrogate.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from cenpois_spatial.engine.inference.expectation_propagation import ExpectationPropagation
from cenpois_spatial.engine.inference.hyper import placement
from cenpois_spatial.engine.inference.hyper.coordinates import (
    LikelihoodExpansion,
    VarianceCoordinates,
    evaluate_with_slopes,
)
from cenpois_spatial.engine.inference.hyper.mode import THETA_BOUNDS
from cenpois_spatial.engine.inference.hyper.node_weights import MAX_LOW_DIMENSION, compute_node_weights
from cenpois_spatial.engine.inference.hyper.nodes import NodeSet
from cenpois_spatial.engine.inference.hyper.sample import (
    WeightedSample,
    Whitening,
    draw_adaptive_sample,
    draw_importance_sample,
    draw_metropolis_sample,
    resample_systematically,
)
from cenpois_spatial.engine.inference.hyper.surrogate import Observations, Surrogate
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.errors import ConvergenceError

# The limits of (error, shift) in a `SurrogateTest`. Every fit must meet the first pair. In high dimension,
# nodes are added until the second pair is met or the budget is spent.
_REQUIRED_LIMITS, _TARGET_LIMITS = (0.6, 0.3), (0.3, 0.1)
# In low dimension they are added until the surrogate's mean predictive sd is below this, for two
# hyperparameters, or the budget is spent.
_TARGET_SURROGATE_SD = 0.045
# The budget for optional nodes, at one sweep for each, and the number of nodes that it always allows.
_BUDGET_SECONDS, _MIN_NODE_BUDGET = 0.2, 4
# The surrogate is abandoned above this many nodes per hyperparameter, in low and in high dimension,
_MAX_NODES_LOW_DIMENSION, _MAX_NODES_HIGH_DIMENSION = 32, 16
# or above this many observed slopes. Up to the second number, an optional refit is cheap.
_MAX_OBSERVED_SLOPES, _MAX_CHEAP_OBSERVED_SLOPES = 4000, 1000
# The surrogate's amplitude before any node but the mode is known.
_INITIAL_AMPLITUDE = 0.1
# A node with a smaller weight is left out of the mixture.
_MIN_NODE_WEIGHT = 1e-4

# From this `NodeSet.compute_variance_spread`, the mixture gets this many nodes per hyperparameter, and twice
# as many in high dimension. From half that spread it gets `_MIN_MIXTURE_SIZE` in all.
_LARGE_VARIANCE_SPREAD, _MIXTURE_NODES_PER_HYPERPARAMETER, _MIN_MIXTURE_SIZE = 0.25, 8, 7

# The target sizes per hyperparameter of the sample from the Laplace approximation, and of an intermediate
# one.
_LAPLACE_SAMPLE_SIZE, _INTERMEDIATE_SAMPLE_SIZE = 32, 64
# The target size of the final sample, reached at three hyperparameters and halved for each one fewer. In high
# dimension, intermediate samples have half this size.
_FINAL_SAMPLE_SIZE = 2048
# In high dimension, Metropolis steps improve a sample whose effective size is below this fraction of its
# target.
_MIN_SAMPLE_EFFICIENCY = 0.4
# The surrogate is trusted within this many sd, plus the radius of the axial points, of a probable node.
_TRUST_MARGIN = 1.2
# That radius is multiplied by this while the nodes are too few to span all axes.
_SPARSE_TRUST_FACTOR = 1.5

# The target size of the sample without a surrogate, and the effective size that it must exceed.
_DIRECT_SAMPLE_SIZE, _MIN_DIRECT_EFFECTIVE_SIZE = 256, 32
# The number of nodes per hyperparameter that are then added to the mixture.
_DIRECT_NODES_PER_HYPERPARAMETER = 4
# With slower sweeps, sampling without a surrogate would take hours and is not tried.
_MAX_DIRECT_SWEEP_SECONDS = 0.1


class SurrogateTest(NamedTuple):
    """The accuracy of the surrogate at nodes that it was not fitted to.

    The field names are the keys of `diagnostics["integration_test"]`.
    """

    nodes: int
    """The number of those nodes."""
    error: float
    """The root mean square error of the surrogate's slopes there, per posterior sd."""
    shift: float
    """The largest change that refitting to them caused in a posterior mean, in sd, or in the log of an sd."""

    def is_within(self, limits: tuple[float, float] = _REQUIRED_LIMITS) -> bool:
        """Return True if `error` and `shift` do not exceed `limits`."""
        return self.error <= limits[0] and self.shift <= limits[1]


class NodeMixture(NamedTuple):
    """The weighted nodes that approximate the posterior of θ, and the sample whose moments they match."""

    nodes: list[Node]
    weights: np.ndarray
    sample: WeightedSample


def integrate_hyperparameters(
    ep: ExpectationPropagation, mode: Node, curvature: np.ndarray
) -> tuple[NodeMixture, int, SurrogateTest | None]:
    """Return the mixture, the number of nodes evaluated, and the last test, or None if no surrogate was used.

    `curvature` is an estimate of minus the Hessian of the log density at `mode`.
    """
    if not ep.model.hypers:
        sample = WeightedSample(np.empty((1, 0)), np.ones(1), np.zeros(1), mode.log_density)
        return NodeMixture([mode], np.ones(1), sample), 1, None
    integrator = _AdaptiveIntegrator(ep, mode, curvature)
    sample, test = integrator.sample_posterior()
    nodes = integrator.node_set.select_probable()
    points = integrator.coordinates(np.vstack([*(node.theta for node in nodes), sample.theta]))
    weights = compute_node_weights(points, sample.weights)
    indices = np.flatnonzero(weights > _MIN_NODE_WEIGHT)
    mixture = NodeMixture(
        [nodes[index] for index in indices], weights[indices] / weights[indices].sum(), sample
    )
    return mixture, len(integrator.node_set), test


class _AdaptiveIntegrator:
    """The loop that adds nodes and refits the surrogate, starting from the Laplace approximation of θ."""

    def __init__(self, ep: ExpectationPropagation, mode: Node, curvature: np.ndarray) -> None:
        self._ep, self._dimension = ep, len(mode.theta)
        self._is_low_dimension = self._dimension <= MAX_LOW_DIMENSION
        self._laplace = laplace = Whitening.from_moments(mode.theta, np.linalg.inv(curvature))
        self.coordinates = VarianceCoordinates.from_node(ep.model, mode)
        self._expansion = LikelihoodExpansion.from_node(mode, self.coordinates)
        self._laplace_sample = draw_importance_sample(
            lambda theta: -0.5 * (laplace(theta) ** 2).sum(1),
            laplace,
            _LAPLACE_SAMPLE_SIZE * self._dimension,
            max_growth=1,
        )
        self.node_set = NodeSet(ep, mode, self.coordinates, self._laplace_sample)

    def sample_posterior(self) -> tuple[WeightedSample, SurrogateTest | None]:
        """Return a sample from the posterior of θ, and the surrogate's last test, or None if it failed."""
        node_set, dimension, is_low_dimension = self.node_set, self._dimension, self._is_low_dimension
        if is_low_dimension:
            max_node_count = _MAX_NODES_LOW_DIMENSION * dimension
        else:
            max_node_count = min(_MAX_NODES_HIGH_DIMENSION * dimension, _MAX_OBSERVED_SLOPES // dimension)
        node_budget = int(
            np.clip(_BUDGET_SECONDS / self._ep.system.sweep_seconds, _MIN_NODE_BUDGET, max_node_count // 2)
        )
        can_afford_axes = node_budget >= 2 * dimension
        # Each further hyperparameter explains less of the rows' variance, and needs many more nodes.
        target_sd = _TARGET_SURROGATE_SD * max(dimension / 2, 1) ** 1.5

        observations = node_set.build_observations(self._laplace.root.T)
        surrogate = self._fit_surrogate(observations, self._laplace_sample, _INITIAL_AMPLITUDE)
        sample = self._sample_surrogate(observations, surrogate, self._laplace_sample)
        if is_low_dimension and can_afford_axes:
            points = placement.choose_axial_points(sample.compute_whitening())
        else:
            pair_count = min(dimension // 2 + 1, node_budget // 2)
            points = placement.SurrogateUncertainty(surrogate, sample).choose_point_pairs(pair_count)
        must_probe_tails = not is_low_dimension and can_afford_axes

        while len(node_set) <= max_node_count:
            node_set.add_points(points)
            whitening = sample.compute_whitening()
            observations = node_set.build_observations(whitening.root.T)
            error = _compute_test_error(surrogate, observations, len(points))
            surrogate = self._fit_surrogate(observations, sample, surrogate.amplitude)
            sample = self._sample_surrogate(observations, surrogate, sample)
            test = SurrogateTest(len(points), error, whitening.compute_distance(sample.compute_whitening()))

            remaining_budget = node_budget + 1 - len(node_set)
            is_on_target = not is_low_dimension and test.is_within(_TARGET_LIMITS)
            if test.is_within() and (remaining_budget < 2 or is_on_target):
                if must_probe_tails:
                    must_probe_tails = False
                    points = placement.choose_lower_tail_points(sample, self.coordinates.is_variance)
                    if len(points):
                        continue
                return self._finalize_sample(observations, surrogate, sample), test
            uncertainty = placement.SurrogateUncertainty(surrogate, sample)
            if test.is_within() and is_low_dimension and uncertainty.mean_sd <= target_sd:
                return self._finalize_sample(observations, surrogate, sample), test
            # Add one node per hyperparameter if the budget allows, but at least a third more, and a pair.
            min_count = len(node_set) // 3
            count = min(max(dimension, min_count), max(remaining_budget, min_count, 2))
            points = uncertainty.choose_point_pairs(-(-count // 2))
        return self._sample_without_surrogate(sample), None

    def _finalize_sample(
        self, observations: Observations, surrogate: Surrogate, sample: WeightedSample
    ) -> WeightedSample:
        """Return the large final sample, and add any nodes that the mixture needs.

        In high dimension the surrogate is refitted to those nodes, if that is cheap.
        """
        node_set = self.node_set
        sample = self._sample_surrogate(observations, surrogate, sample, is_final=True)
        self._add_mixture_nodes(sample)
        max_node_count = _MAX_CHEAP_OBSERVED_SLOPES // self._dimension
        if self._is_low_dimension or not len(observations.values) < len(node_set) <= max_node_count:
            return sample
        observations = node_set.build_observations(sample.compute_whitening().root.T)
        surrogate = self._fit_surrogate(observations, sample, surrogate.amplitude)
        return self._sample_surrogate(observations, surrogate, sample, is_final=True)

    def _add_mixture_nodes(self, sample: WeightedSample) -> None:
        """Add nodes, within the budget, if the rows' variances differ so much that their tails need more."""
        node_set = self.node_set
        remaining_budget = int(_BUDGET_SECONDS / self._ep.system.sweep_seconds) + 1 - len(node_set)
        if (
            remaining_budget <= 0
            or (spread := node_set.compute_variance_spread()) < _LARGE_VARIANCE_SPREAD / 2
        ):
            return
        target_count = _MIN_MIXTURE_SIZE
        if spread > _LARGE_VARIANCE_SPREAD:
            target_count = (
                _MIXTURE_NODES_PER_HYPERPARAMETER * self._dimension * (1 if self._is_low_dimension else 2)
            )
        count = min(target_count - len(node_set.select_probable()), remaining_budget)
        if count <= 0:
            return
        if self._is_low_dimension:
            points = placement.choose_space_filling_points(self.coordinates, sample, node_set.nodes, count)
        else:
            # In high dimension every draw is far from all nodes, and plain draws are more representative.
            points = sample.theta[resample_systematically(sample.weights, count)]
        node_set.add_points(points)

    def _fit_surrogate(
        self, observations: Observations, sample: WeightedSample, initial_amplitude: float
    ) -> Surrogate:
        """Return the surrogate of `observations`, in coordinates that are whitened under `sample`."""
        whitening = Whitening.from_points(self.coordinates(sample.theta), sample.weights)
        return Surrogate(observations, self.coordinates, self._expansion, whitening, initial_amplitude)

    def _sample_surrogate(
        self,
        observations: Observations,
        surrogate: Surrogate,
        previous_sample: WeightedSample,
        *,
        is_final: bool = False,
    ) -> WeightedSample:
        """Return a sample from `surrogate` × prior, capped and penalized where it extrapolates."""
        whitening, dimension = previous_sample.compute_whitening(), self._dimension
        node_z = whitening(np.array([node.theta for node in self.node_set.select_probable()]))
        radius_factor = _SPARSE_TRUST_FACTOR if len(node_z) <= dimension else 1
        trust_radius = _TRUST_MARGIN + np.sqrt(dimension + 2) * radius_factor
        mode_gradient, cap_margin = (
            np.linalg.solve(observations.directions, observations.slopes[0]),
            1 + dimension / 4,
        )

        def compute_log_density(theta: np.ndarray) -> np.ndarray:
            # The likelihood exceeds that of the nodes only where the prior opposes it, and there the tangent
            # plane at the mode bounds it.
            tangent = observations.values[0] + (theta - observations.theta[0]) @ mode_gradient
            log_likelihood = np.minimum(
                surrogate(theta), np.maximum(tangent, observations.values.max()) + cap_margin
            )
            excess_distance = np.maximum(cdist(whitening(theta), node_z).min(1) - trust_radius, 0)
            log_density = log_likelihood + self._ep.model.compute_log_prior(theta)
            return log_density - excess_distance**2 - _compute_bound_penalty(theta)

        if self._is_low_dimension:
            if is_final:
                size = _FINAL_SAMPLE_SIZE >> max(3 - dimension, 0)
                return draw_adaptive_sample(compute_log_density, whitening, size, max_growth=4)
            return draw_adaptive_sample(compute_log_density, whitening, _INTERMEDIATE_SAMPLE_SIZE * dimension)
        size = _FINAL_SAMPLE_SIZE if is_final else _FINAL_SAMPLE_SIZE // 2
        sample = draw_adaptive_sample(compute_log_density, whitening, size, max_growth=1)
        if sample.effective_size > _MIN_SAMPLE_EFFICIENCY * size:
            return sample
        return draw_metropolis_sample(compute_log_density, sample, size, step_count=dimension * 2 // 3)

    def _sample_without_surrogate(self, initial_sample: WeightedSample) -> WeightedSample:
        """Return an importance sample that runs EP at hundreds of points, or raise `ConvergenceError`."""
        node_set, seconds = self.node_set, self._ep.system.sweep_seconds

        def compute_log_density(theta: np.ndarray) -> float:
            try:
                node = node_set.evaluate_point(theta)
            except ConvergenceError:
                return -np.inf
            return node.log_density + node.log_density_correction - float(_compute_bound_penalty(theta))

        def compute_log_densities(points: np.ndarray) -> np.ndarray:
            return np.array(map_parallel(compute_log_density, list(points), seconds))

        self._ep.record_event("importance sampling without a surrogate")
        if seconds < _MAX_DIRECT_SWEEP_SECONDS:
            pilot_sample = draw_adaptive_sample(
                compute_log_densities,
                initial_sample.compute_whitening(),
                _DIRECT_SAMPLE_SIZE // 2,
                max_growth=1,
            )
            sample = draw_importance_sample(
                compute_log_densities, pilot_sample.compute_whitening(), _DIRECT_SAMPLE_SIZE, max_growth=4
            )
            if sample.effective_size > _MIN_DIRECT_EFFECTIVE_SIZE:
                count = _DIRECT_NODES_PER_HYPERPARAMETER * self._dimension
                node_set.add_points(
                    placement.choose_space_filling_points(self.coordinates, sample, node_set.nodes, count)
                )
                return sample
        raise ConvergenceError(
            f"The posterior of the {self._dimension} hyperparameters is too irregular to integrate. Two "
            "terms may describe the same variation: try fewer terms, or more informative priors.",
            code="integration_not_converged",
        )


def _compute_test_error(surrogate: Surrogate, observations: Observations, test_count: int) -> float:
    """Return the weighted root mean square error of the surrogate's slopes at the last `test_count` nodes.

    A node far less probable than a typical draw has little weight. If the surrogate predicted it to be
    probable, the error of its value counts instead.
    """
    values, slopes = evaluate_with_slopes(
        surrogate, observations.theta[-test_count:], observations.directions
    )
    dimension, drops = len(observations.directions), observations.drops[-test_count:]
    # A constant offset is no error, so the values are compared relative to the mode.
    observed_differences = observations.values[-test_count:] - observations.values[0]
    value_errors = values[:, 0] - surrogate(observations.theta[:1]) - observed_differences
    # The log density of a draw has sd √(dimension / 2), so a node within that of a typical draw has weight 1.
    weights, predicted_weights = (
        np.exp(np.minimum(np.sqrt(dimension / 2) - drop, 0)) for drop in (drops, drops - value_errors)
    )
    slope_loss = weights @ ((slopes[..., 0] - observations.slopes[-test_count:]) ** 2).mean(1)
    value_loss = np.maximum(predicted_weights - weights, 0) @ value_errors**2 / dimension**2
    return float(np.sqrt((slope_loss + value_loss) / test_count))


def _compute_bound_penalty(theta: np.ndarray) -> np.ndarray:
    """Return the squared distance of each `theta` from the box of `THETA_BOUNDS`."""
    return ((theta - np.clip(theta, *THETA_BOUNDS)) ** 2).sum(-1)
