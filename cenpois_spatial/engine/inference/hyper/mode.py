"""The search for the posterior mode of the hyperparameters, which also selects the outliers.

It is Newton's method with the average information, in a box-shaped trust region. The distance to the mode is
measured by the Newton decrement g′·H⁻¹·g, in squared posterior sd.
"""

from contextlib import suppress

import numpy as np
from scipy.optimize import lsq_linear, minimize

from cenpois_spatial.engine.inference.expectation_propagation import ExpectationPropagation
from cenpois_spatial.engine.inference.hyper.coordinates import (
    LikelihoodExpansion,
    VarianceCoordinates,
    evaluate_with_slopes,
)
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.outliers import find_outliers
from cenpois_spatial.engine.inference.system import GaussianApproximation
from cenpois_spatial.engine.model.model import Model
from cenpois_spatial.errors import ConvergenceError, Option

# The range of normal scores within which a prior's quantile function keeps its precision.
THETA_BOUNDS = (-8.0, 36.0)
# A mode within this distance of a bound is treated as lying beyond it.
_BOUND_MARGIN = 0.5

_MAX_ITERATIONS = 100
# The search has converged below this decrement, or if a step would gain less log density to first order.
_DECREMENT_TOLERANCE, _MIN_LOG_DENSITY_GAIN = 0.1, 0.01
# Any typical point of the posterior serves as a center. So the tolerance grows with the cost of a sweep, by
# up to this much for each hyperparameter, which it reaches at `_LOOSE_TOLERANCE_SECONDS`.
_MAX_TOLERANCE_PER_HYPERPARAMETER, _LOOSE_TOLERANCE_SECONDS = 0.25, 5e-2
# A step is accepted if the log density falls by less than this plus the two nodes' site residuals.
_LOG_DENSITY_SLACK = 0.05
# The initial and largest half-width of the trust region, in θ, and its growth after an accepted step.
_MAX_RADIUS, _RADIUS_GROWTH = 1.0, 1.5
# A BFGS update needs a shorter squared step, in posterior sd, and this fraction of the predicted curvature.
_MAX_BFGS_SQUARED_STEP, _MIN_BFGS_CURVATURE_RATIO = 25, 0.1
# Above this decrement, an upward step s is lengthened by the factor 1 + min(slope × s, limit).
_MIN_EXTENSION_DECREMENT, _EXTENSION_SLOPE, _MAX_EXTENSION = 10, 1.2, 0.7
# The solver of a bounded step needs each lower bound strictly below the upper one.
_BOUND_SEPARATION = 1e-12

# If a sweep takes longer than this, each step is improved by maximizing a `LikelihoodExpansion`.
_MIN_EXPANSION_SECONDS = 3e-3
# Below this decrement the prior matters too, so the expansion includes the tails of the χ² likelihoods.
_MAX_FULL_EXPANSION_DECREMENT = 90.0
# The options of that maximization: a gradient tolerance per posterior sd, and a limit on evaluations.
_EXPANSION_OPTIONS = {"gtol": 0.03, "maxfun": 40}

# Outliers are selected below this decrement, and the set may change this many times.
_MAX_OUTLIER_DECREMENT, _MAX_OUTLIER_UPDATES = 30.0, 12
# At the mode, a change in at most this fraction of the outliers does not justify another search.
_IGNORED_OUTLIER_FRACTION = 0.05


def find_mode(ep: ExpectationPropagation) -> tuple[Node, GaussianApproximation, np.ndarray]:
    """Return the mode of θ, its Gaussian approximation, and an estimate of minus the Hessian there.

    Before the last node, EP converges only as far as the next step needs. `ep.outliers` is updated in place.
    """
    model, seconds, initial_theta = ep.model, ep.system.sweep_seconds, _compute_initial_theta(ep)
    dimension = len(initial_theta)
    if not dimension:
        return *ep.evaluate_search_node(initial_theta, None, inexact=False), np.empty((0, 0))
    cost_fraction = min(seconds / _LOOSE_TOLERANCE_SECONDS, 1.0)
    tolerance = _DECREMENT_TOLERANCE + cost_fraction * dimension * _MAX_TOLERANCE_PER_HYPERPARAMETER
    remaining_outlier_updates = _MAX_OUTLIER_UPDATES if model.allows_outliers else 0
    # `gaussian` is released before each evaluation, so that the next factor reuses its memory.
    gaussian: GaussianApproximation | None
    node, gaussian = ep.evaluate_search_node(initial_theta, None, inexact=True)
    curvature, radius, previous_step = node.curvature, np.full(dimension, _MAX_RADIUS), np.zeros(dimension)
    for _ in range(_MAX_ITERATIONS):
        step, decrement = (
            _compute_newton_step(node, curvature, radius),
            node.compute_newton_decrement(curvature),
        )
        if seconds > _MIN_EXPANSION_SECONDS and decrement > tolerance:
            step, decrement = _maximize_expansion(model, node, step, radius)
        has_converged = decrement < tolerance or step @ node.gradient < _MIN_LOG_DENSITY_GAIN

        is_near_mode = has_converged or decrement < _MAX_OUTLIER_DECREMENT
        if remaining_outlier_updates and is_near_mode and _update_outliers(ep, node, gaussian, has_converged):
            # The model has changed, so the next node's density is not comparable with this one's.
            remaining_outlier_updates -= 1
            radius, previous_step = np.maximum(radius, _MAX_RADIUS / 2), np.zeros(dimension)
            del gaussian
            node, gaussian = ep.evaluate_search_node(node.theta + step, node.match.sites, inexact=True)
            curvature = node.curvature
            continue

        if has_converged:
            _validate_mode(model, node.theta)
            if node.retained_residual > ep.tolerance or gaussian is None:
                del gaussian
                node, gaussian = ep.evaluate_search_node(node.theta, node.match.sites, inexact=False)
            return node, gaussian, curvature

        gaussian = trial = None
        with suppress(ConvergenceError):
            trial, gaussian = ep.evaluate_search_node(node.theta + step, node.match.sites, inexact=True)
        if trial is None or not _is_acceptable(node, trial):
            radius, gaussian = np.minimum(radius, np.abs(step).max() / 3), None
            continue
        radius, previous_step = _update_radius(radius, step, previous_step), step
        curvature = _apply_bfgs_update(trial.curvature, step, node.gradient - trial.gradient)
        node = trial
    raise ConvergenceError(
        f"The search for the mode of the hyperparameters did not converge in {_MAX_ITERATIONS} iterations. "
        "Try a model with fewer terms, or more informative priors.",
        code="mode_not_found",
    )


def _compute_initial_theta(ep: ExpectationPropagation) -> np.ndarray:
    """Return the default initial θ of each hyperparameter.

    With one row for each area, the first σ is raised to the residual sd of the rows' separate estimates.
    """
    model = ep.model
    theta = np.array([hyper.initial_theta for hyper in model.hypers])
    has_one_row_per_area = model.area is not None and model.area.max() + 1 == model.row_count
    if has_one_row_per_area and model.terms and model.terms[0].roles == ["area"]:
        eta, design = ep.site_updater.compute_initial_eta()[model.fitted], model.design[model.fitted]
        residuals = eta - design @ np.linalg.lstsq(design.T @ design, eta @ design)[0]
        theta[0] = max(theta[0], model.hypers[0].compute_initial_theta(float(residuals.std())))
    return theta


def _update_outliers(
    ep: ExpectationPropagation, node: Node, gaussian: GaussianApproximation | None, has_converged: bool
) -> bool:
    """Update `ep.outliers` at `node`, whose `gaussian` is rebuilt if None. Return True if the set changed."""
    if gaussian is None:
        gaussian = ep.build_gaussian(node.prior, node.sites)
    outliers = find_outliers(ep.site_updater, node, ep.outliers, gaussian)
    max_ignored_changes = _IGNORED_OUTLIER_FRACTION * len(outliers) if has_converged else 0
    if len(np.setxor1d(outliers, ep.outliers)) <= max_ignored_changes:
        return False
    ep.outliers = outliers
    return True


def _validate_mode(model: Model, theta: np.ndarray) -> None:
    """Raise `ConvergenceError` if an element of the mode `theta` lies at one of `THETA_BOUNDS`."""
    for hyper, score in zip(model.hypers, theta, strict=True):
        if not THETA_BOUNDS[0] + _BOUND_MARGIN < score < THETA_BOUNDS[1] - _BOUND_MARGIN:
            raise ConvergenceError(
                f"The data put {hyper.name} far outside the range of its prior. Give it a wider prior in ",
                Option("priors"),
                ".",
                code="prior_data_conflict",
            )


def _is_acceptable(node: Node, trial: Node) -> bool:
    """Return True if the log density of `trial` is not below that of `node` by more than their errors."""
    return (
        trial.log_density > node.log_density - node.site_residual - trial.site_residual - _LOG_DENSITY_SLACK
    )


def _update_radius(radius: np.ndarray, step: np.ndarray, previous_step: np.ndarray) -> np.ndarray:
    """Return the trust region's half-widths after an accepted `step`.

    They grow, except along an axis on which the step reversed: its curvature is underestimated.
    """
    reduced = np.maximum(np.abs(step), radius / 4) / 2
    return np.where(step * previous_step < 0, reduced, np.minimum(_RADIUS_GROWTH * radius, _MAX_RADIUS))


def _apply_bfgs_update(curvature: np.ndarray, step: np.ndarray, gradient_decrease: np.ndarray) -> np.ndarray:
    """Return `curvature` corrected along `step` by the BFGS formula, unless the secant is unreliable."""
    predicted_decrease = curvature @ step
    predicted, observed = step @ predicted_decrease, step @ gradient_decrease
    if predicted < _MAX_BFGS_SQUARED_STEP and _MIN_BFGS_CURVATURE_RATIO * predicted < observed:
        curvature = curvature + np.outer(gradient_decrease, gradient_decrease) / observed
        curvature -= np.outer(predicted_decrease, predicted_decrease) / predicted
    return curvature


def _compute_step_bounds(node: Node, radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of a step from `node` within `radius` and `THETA_BOUNDS`."""
    return np.maximum(THETA_BOUNDS[0] - node.theta, -radius), np.minimum(THETA_BOUNDS[1] - node.theta, radius)


def _compute_newton_step(node: Node, curvature: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return the step that maximizes the quadratic model within the trust region.

    Each axis is bounded separately, so a weakly identified hyperparameter does not shorten the others' steps.
    """
    lower, upper = _compute_step_bounds(node, radius)
    step = np.linalg.solve(curvature, node.gradient)
    if (step < lower).any() or (step > upper).any():
        root, bounds = np.linalg.cholesky(curvature), (lower - _BOUND_SEPARATION, upper)
        step = lsq_linear(root.T, np.linalg.solve(root, node.gradient), bounds, method="bvls").x
    if node.compute_newton_decrement(curvature) > _MIN_EXTENSION_DECREMENT:
        # Where a variance is far too small, the average information is too large by about the same factor.
        step = step * (1 + np.clip(_EXTENSION_SLOPE * step, 0.0, _MAX_EXTENSION))
    return np.minimum(step, upper)


def _maximize_expansion(
    model: Model, node: Node, initial_step: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the step that maximizes the exact prior times a `LikelihoodExpansion`, and its Newton decrement.

    The decrement is twice the predicted gain, and at least that of `node` if the step is at the trust
    region's boundary. For a single χ² likelihood the step is exact, whatever its length.
    """
    scale, node_decrement = np.sqrt(node.curvature.diagonal()), node.compute_newton_decrement()
    coordinates, axes = VarianceCoordinates.from_node(model, node), np.diag(1 / scale)
    expansion = LikelihoodExpansion.from_node(node, coordinates)
    log_likelihood = (
        expansion if node_decrement < _MAX_FULL_EXPANSION_DECREMENT else expansion.evaluate_in_precisions
    )

    def compute_loss(scaled_step: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = evaluate_with_slopes(
            lambda theta: -log_likelihood(coordinates(theta)) - model.compute_log_prior(theta),
            (node.theta + scaled_step / scale)[None],
            axes,
        )
        return value.item(), slopes.ravel()

    bounds = np.column_stack(_compute_step_bounds(node, radius)) * scale[:, None]
    optimum = minimize(
        compute_loss,
        initial_step * scale,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=_EXPANSION_OPTIONS,
    )
    step, decrement = optimum.x / scale, -2 * (optimum.fun + model.compute_log_prior(node.theta[None]).item())
    is_at_boundary = np.isclose(np.abs(step), radius).any()
    return step, max(decrement, node_decrement if is_at_boundary else 0.0)
