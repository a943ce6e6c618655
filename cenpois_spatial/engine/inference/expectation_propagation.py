"""Parallel expectation propagation (Minka, 2001) at one value of the hyperparameters.

A sweep factorizes the Gaussian approximation, computes every row's tilted moments, and proposes the sites
that match them. The iteration starts from the Laplace approximation or from a nearby node's sites. It uses
Anderson acceleration, and falls back to damping if that does not converge.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.inference.correlations import GroupCorrelation, RowGroupings
from cenpois_spatial.engine.inference.derivatives import compute_gradient, compute_information
from cenpois_spatial.engine.inference.field import LatentField
from cenpois_spatial.engine.inference.node import THETA_STEP, Information, LatentPrior, Node
from cenpois_spatial.engine.inference.sites.rows import MomentMatch, RowSiteUpdater
from cenpois_spatial.engine.inference.sites.tilting import QUADRATURE_SECONDS_PER_ROW
from cenpois_spatial.engine.inference.system import GaussianApproximation, LatentSystem, Means, Moments, Sites
from cenpois_spatial.errors import ConvergenceError

# The tolerance of the retained residual grows with the number of rows, within these limits.
_TOLERANCE_PER_ROW, _MIN_TOLERANCE, _MAX_TOLERANCE = 7e-6, 3e-3, 1.5e-2
# An expensive model gets a larger one: this much for each second of a sweep, up to a limit.
_TOLERANCE_PER_SECOND, _MAX_EXPENSIVE_TOLERANCE = 0.5, 0.25
# Without hyperparameters, sweeps are cheap and errors do not average out over nodes.
_SINGLE_NODE_TOLERANCE = 1e-4
# The fraction of the means' residual that remains after the first-order update in `Node.updated_means`.
_RETAINED_MEAN_FRACTION = 0.15
# The mode search tolerates a retained residual of this fraction of the Newton decrement.
_SEARCH_TOLERANCE_FRACTION = 0.1
# Below this residual per row the information changes little, so that of an earlier sweep is reused.
_STABLE_INFORMATION_RESIDUAL = 0.01
# A node's log density may be this much, plus one per hyperparameter, below the mode's at the usual tolerance.
# A lower node has almost no weight, and tolerates a residual of a fraction of the excess.
_IMPROBABLE_LOG_DENSITY_DROP, _IMPROBABLE_TOLERANCE_FRACTION = 8, 0.01

# The limit on damped sweeps in the mode search. Other nodes get half, and the accelerated iteration an
# eighth.
_MAX_SWEEPS = 200
# The step size of the damped iteration.
_DAMPED_STEP_SIZE = 0.3
# The number of earlier sweeps that Anderson acceleration combines, and the relative ridge of its least
# squares.
_ANDERSON_MEMORY, _ANDERSON_RIDGE = 5, 1e-6
# About √½, which makes the squared norm of `Sweep.residual_vector` comparable to the site residual.
_PRECISION_RESIDUAL_SCALE = 0.7
# A sweep that moves the marginals far is accepted only if it reduces the site residual by this factor.
_REQUIRED_RESIDUAL_RATIO = 0.7
# A warm start with a larger residual per row is replaced by the Laplace approximation.
_MAX_WARM_START_RESIDUAL = 1e3

# Mean-only updates reuse the factor. They are made if a sweep costs this many times its quadrature.
_MAX_MEAN_UPDATES, _MEAN_UPDATE_COST_RATIO = 2, 3
# They stop when the means' residual is this fraction of the sweep's site residual.
_MEAN_UPDATE_TOLERANCE = 0.01

# The Laplace approximation only has to be near the mode, because the sweeps refine it.
_MAX_LAPLACE_STEPS = 50
# The limits of a Newton step in η. The upper one is tighter because the curvature grows as exp(η).
_LAPLACE_STEP_BOUNDS = (-3.0, 1.5)
# Newton's method stops when at most this fraction of the rows have a step in η above the tolerance,
_MAX_UNCONVERGED_FRACTION, _LAPLACE_TOLERANCE = 1e-3, 0.5
# and no step reaches this size.
_MAX_FINAL_LAPLACE_STEP = 2


class Sweep(NamedTuple):
    """The result of one EP sweep: the current approximation and the proposed update of its sites."""

    gaussian: GaussianApproximation
    means: Means
    mean_step: Means
    """The change in `means` that the update would cause, to first order."""
    moments: Moments
    match: MomentMatch
    """The proposed update."""
    residual_vector: np.ndarray
    """The changes in the rows' precisions, then in their slopes, scaled by the marginals. Shape (2·rows,)."""
    site_residual: float
    """About twice the Kullback-Leibler divergence that the update would cause."""
    retained_residual: float
    """The part of `site_residual` that remains in the results, which include `mean_step`."""


type ConvergenceTest = Callable[[Sweep], bool]


def add_correlation_correction(node: Node, correlations: Sequence[GroupCorrelation]) -> Node:
    """Return a copy of `node` with the `log_density_correction` that `correlations` give."""
    skew = node.match.tilted.skew
    correction = sum(grouping.compute_log_density_correction(skew) for grouping in correlations)
    return replace(node, log_density_correction=correction)


def _has_large_change(previous: Moments, current: Moments) -> bool:
    """Return True if a row's mean moved by over √(1 + 2v), or its variance v grew to over 1 + 3v."""
    shift = current.mean - previous.mean
    has_large_shift = (shift * shift > 1 + 2 * previous.variance).any()
    return bool(has_large_shift or (current.variance > 1 + 3 * previous.variance).any())


def _compute_tolerance(system: LatentSystem) -> float:
    """Return the retained residual at which EP has converged."""
    if not system.model.hypers:
        return _SINGLE_NODE_TOLERANCE
    by_size = min(max(_TOLERANCE_PER_ROW * system.model.row_count, _MIN_TOLERANCE), _MAX_TOLERANCE)
    by_cost = min(_TOLERANCE_PER_SECOND * system.sweep_seconds, _MAX_EXPENSIVE_TOLERANCE)
    return max(by_size, by_cost)


def _extrapolate_anderson(updates: list[np.ndarray], residuals: list[np.ndarray]) -> np.ndarray:
    """Return the affine combination of `updates` whose combined `residuals` have the least squared norm."""
    differences = np.diff(residuals, axis=0)
    gram = differences @ differences.T
    gram.flat[:: len(gram) + 1] *= 1 + _ANDERSON_RIDGE
    coefficients = np.linalg.lstsq(gram, differences @ residuals[-1])[0]
    return updates[-1] - coefficients @ np.diff(updates, axis=0)


class ExpectationPropagation:
    """The EP solver of one model. Several threads may evaluate nodes at once.

    Attributes
    ----------
    outliers : ndarray
        The indices of the rows that have an outlier effect. The mode search updates it.
    tolerance : float
        The retained residual at which the sites have converged.
    event_counts : Counter
        The numbers of factorizations, sweeps and fallbacks, under their names in the diagnostics.
    """

    def __init__(self, site_updater: RowSiteUpdater, on_sweep: Callable[[], object] = lambda: None) -> None:
        """Analyze the model of `site_updater`. `on_sweep` will be called for each factorization."""
        self.site_updater, self.model = site_updater, site_updater.model
        self.system = LatentSystem(LatentField(self.model), site_updater.links)
        self.groupings = RowGroupings(self.system)
        self.outliers = np.empty(0, int)
        self.tolerance = _compute_tolerance(self.system)
        self.event_counts: Counter[str] = Counter()
        break_even_seconds = _MEAN_UPDATE_COST_RATIO * QUADRATURE_SECONDS_PER_ROW * self.model.row_count
        self._mean_update_count = _MAX_MEAN_UPDATES if self.system.sweep_seconds > break_even_seconds else 0
        self._on_sweep, self._lock = on_sweep, Lock()

    def record_event(self, event: str) -> None:
        """Increment the count of `event`, and report progress if it is a factorization."""
        with self._lock:
            self.event_counts[event] += 1
            if event == "factorisations":
                self._on_sweep()

    def build_gaussian(self, prior: LatentPrior, sites: Sites) -> GaussianApproximation:
        """Return the factorized Gaussian approximation for `prior`, `sites` and the current outliers."""
        self.record_event("factorisations")
        return GaussianApproximation(self.system, prior.block_weights, self.outliers, sites)

    def evaluate_search_node(
        self, theta: np.ndarray, initial_sites: Sites | None, *, inexact: bool
    ) -> tuple[Node, GaussianApproximation]:
        """Run EP at `theta` for the mode search. Return the node, with its information, and its Gaussian.

        With `inexact`, stop once the sites are accurate enough for the next Newton step in θ.
        """
        prior = LatentPrior.from_theta(self.model, theta)
        node: Node | None = None

        def has_converged(sweep: Sweep) -> bool:
            nonlocal node
            if not inexact and sweep.retained_residual > self.tolerance:
                return False
            if node is not None and node.site_residual < _STABLE_INFORMATION_RESIDUAL * self.model.row_count:
                node = replace(self.build_node(prior, sweep), information=node.information)
            else:
                node = self.build_node(prior, sweep, with_information=True)
            if sweep.retained_residual <= self.tolerance:
                return True
            return sweep.retained_residual <= _SEARCH_TOLERANCE_FRACTION * node.compute_newton_decrement()

        sweep = self._converge_sites(prior, initial_sites, has_converged, _MAX_SWEEPS)
        assert node is not None
        if sweep.retained_residual > self.tolerance:
            node = replace(node, match=sweep.match._replace(sites=self._refine_update(prior, sweep)))
        return node, sweep.gaussian

    def evaluate_node(self, theta: np.ndarray, initial_sites: Sites, mode: Node) -> Node:
        """Run EP at `theta` and return the node. The tolerance is larger far below the density of `mode`."""
        prior = LatentPrior.from_theta(self.model, theta)

        def has_converged(sweep: Sweep) -> bool:
            if sweep.retained_residual <= self.tolerance:
                return True
            drop = mode.log_density - self._compute_log_density(prior, sweep)
            excess_drop = drop - _IMPROBABLE_LOG_DENSITY_DROP - len(theta)
            return sweep.site_residual <= _IMPROBABLE_TOLERANCE_FRACTION * excess_drop

        sweep = self._converge_sites(prior, initial_sites, has_converged, _MAX_SWEEPS // 2)
        correlations = self.groupings.compute_correlations(sweep.gaussian, sweep.moments.variance)
        return add_correlation_correction(self.build_node(prior, sweep), correlations)

    def run_sweep(self, prior: LatentPrior, sites: Sites) -> Sweep | None:
        """Run one EP sweep from `sites`.

        Return None if the precision is not positive definite or the site residual is not finite.
        """
        self.record_event("sweeps")
        try:
            gaussian = self.build_gaussian(prior, sites)
        except np.linalg.LinAlgError:
            return None
        means = gaussian.compute_means()
        moments = gaussian.compute_moments(means)
        match = self.site_updater.match_moments(prior.likelihood_values, moments, sites)
        # The relative change in each marginal precision. A large increase counts by its logarithm.
        precision_change = (match.sites.precision - sites.precision) * moments.variance
        precision_change = np.minimum(precision_change, np.log1p(np.abs(precision_change)))
        slope_change = self._compute_slope_change(sites, match.sites, moments)
        mean_step = gaussian.solve_means(slope_change)
        mean_residual = float(slope_change @ mean_step.eta)
        variance_residual = float(0.5 * precision_change @ precision_change)
        site_residual = mean_residual + variance_residual
        if not np.isfinite(site_residual):
            return None
        residual_vector = np.concatenate(
            [_PRECISION_RESIDUAL_SCALE * precision_change, slope_change * np.sqrt(moments.variance)]
        )
        retained_residual = _RETAINED_MEAN_FRACTION * abs(mean_residual) + variance_residual
        return Sweep(
            gaussian, means, mean_step, moments, match, residual_vector, site_residual, retained_residual
        )

    def _compute_slope_change(self, old_sites: Sites, new_sites: Sites, moments: Moments) -> np.ndarray:
        """Return the slopes of `new_sites` minus those of `old_sites`, at the marginal means."""
        compute_slopes = self.site_updater.compute_site_slopes
        return compute_slopes(new_sites, moments) - compute_slopes(old_sites, moments)

    def _run_initial_sweep(self, prior: LatentPrior) -> Sweep | None:
        """Run one sweep from the Laplace approximation. Return None if either fails."""
        try:
            return self.run_sweep(prior, self._find_laplace_sites(prior))
        except np.linalg.LinAlgError:
            return None

    def _find_laplace_sites(self, prior: LatentPrior) -> Sites:
        """Return the second-order expansion of the likelihood near the latent mode, by Newton's method."""
        updater, likelihood_values = self.site_updater, prior.likelihood_values
        eta = updater.compute_initial_eta()
        for _ in range(_MAX_LAPLACE_STEPS):
            sites = updater.compute_laplace_sites(likelihood_values, eta)
            step = self.build_gaussian(prior, sites).compute_means().eta - eta
            # Each row's step is clipped separately, so one extreme row does not shorten the others' steps.
            eta = eta + np.clip(step, *_LAPLACE_STEP_BOUNDS)
            unconverged_count = (np.abs(step) > _LAPLACE_TOLERANCE).sum()
            if (
                unconverged_count <= _MAX_UNCONVERGED_FRACTION * len(step)
                and np.abs(step).max() < _MAX_FINAL_LAPLACE_STEP
            ):
                break
        return updater.compute_laplace_sites(likelihood_values, eta)

    def _refine_update(self, prior: LatentPrior, sweep: Sweep) -> Sites:
        """Return the sites proposed by `sweep`, after further updates that change only the means.

        These updates hold the marginal variances constant, so they need no new factorization.
        """
        gaussian, moments, match, mean_step = sweep.gaussian, sweep.moments, sweep.match, sweep.mean_step
        sites = gaussian.sites
        slope_change = self._compute_slope_change(sites, match.sites, moments)
        mean_residual = float(slope_change @ mean_step.eta)
        for _ in range(self._mean_update_count):
            sites = sites._replace(shift=sites.shift + slope_change)
            moments = moments._replace(mean=moments.mean + mean_step.eta)
            trial = self.site_updater.match_moments(prior.likelihood_values, moments, sites)
            slope_change = self._compute_slope_change(sites, trial.sites, moments)
            mean_step = gaussian.solve_means(slope_change)
            previous_residual, mean_residual = mean_residual, float(slope_change @ mean_step.eta)
            if not mean_residual < previous_residual:
                break
            match = trial
            if mean_residual < _MEAN_UPDATE_TOLERANCE * sweep.site_residual:
                break
        return match.sites

    def _converge_sites(
        self, prior: LatentPrior, initial_sites: Sites | None, has_converged: ConvergenceTest, max_sweeps: int
    ) -> Sweep:
        """Return a sweep that satisfies `has_converged`, or raise `ConvergenceError`.

        If the accelerated iteration fails, the damped one restarts and gets `max_sweeps` sweeps.
        """
        sweep = self._iterate_sweeps(prior, initial_sites, has_converged, _MAX_SWEEPS // 8, damped=False)
        if sweep is None:
            self.record_event("damped sweeps")
            sweep = self._iterate_sweeps(prior, None, has_converged, max_sweeps, damped=True)
        if sweep is None:
            raise ConvergenceError(
                f"Expectation propagation did not converge in {max_sweeps} damped sweeps. "
                "Try a model with fewer terms, or more informative priors.",
                code="expectation_propagation_not_converged",
            )
        return sweep

    def _iterate_sweeps(
        self,
        prior: LatentPrior,
        initial_sites: Sites | None,
        has_converged: ConvergenceTest,
        max_sweeps: int,
        *,
        damped: bool,
    ) -> Sweep | None:
        """Run the fixed-point iteration. Return None if it has not converged after `max_sweeps` updates.

        The iteration uses Anderson acceleration or, with `damped`, short steps, which are slow but do not
        oscillate. A step is rejected, and retried at a third of its size, if its sweep fails, or if it moves
        the marginals far without reducing the site residual enough.
        """
        sweep = None if initial_sites is None else self.run_sweep(prior, initial_sites)
        if sweep is None or sweep.site_residual > _MAX_WARM_START_RESIDUAL * self.model.row_count:
            sweep = self._run_initial_sweep(prior)
        step_size = max_step_size = _DAMPED_STEP_SIZE if damped else 1.0
        remaining_sweeps = max_sweeps
        updates: list[np.ndarray] = []
        residuals: list[np.ndarray] = []
        while sweep is not None and not has_converged(sweep):
            sites, moments, site_residual = sweep.gaussian.sites, sweep.moments, sweep.site_residual
            current, target = sites.to_vector(), self._refine_update(prior, sweep).to_vector()
            updates = [*updates[-_ANDERSON_MEMORY:], target]
            residuals = [*residuals[-_ANDERSON_MEMORY:], sweep.residual_vector]
            if len(updates) > 1 and not damped:
                extrapolated = sites.unpack_vector(_extrapolate_anderson(updates, residuals))
                target = self.site_updater.clamp_precisions(
                    extrapolated, sweep.match.sites, moments
                ).to_vector()
            # Release each factor before the next is computed, so that its memory is reused.
            sweep = None
            while sweep is None and remaining_sweeps > 0:
                remaining_sweeps -= 1
                sweep = self.run_sweep(prior, sites.unpack_vector(current + step_size * (target - current)))
                if sweep is None or (
                    sweep.site_residual > _REQUIRED_RESIDUAL_RATIO * site_residual
                    and _has_large_change(moments, sweep.moments)
                ):
                    sweep, step_size, target = None, step_size / 3, updates[-1]
                    updates, residuals = updates[-1:], residuals[-1:]
            step_size = min(2 * step_size, max_step_size)
        return sweep

    def _compute_log_density(self, prior: LatentPrior, sweep: Sweep) -> float:
        """Return EP's approximation of log p(θ, y), up to a constant.

        It is log p(θ) + (log det Q − log det Σ⁻¹ − m′·Q·m) / 2 + the log normalizer of the moment match, with
        m the posterior mean. The quadratic form includes the row noise.
        """
        gaussian, (latent, _, score) = sweep.gaussian, sweep.means
        products = self.system.field.compute_block_products(latent, latent)
        quadratic = prior.block_weights @ products[:-1] + products[-1] + gaussian.noise_variance @ score**2
        return prior.log_density + sweep.match.log_normalizer - 0.5 * (quadratic + gaussian.log_det)

    def build_node(self, prior: LatentPrior, sweep: Sweep, *, with_information: bool = False) -> Node:
        """Return the node that summarizes `sweep`, with the log density of θ and its gradient."""
        gaussian, means, mean_step, field = sweep.gaussian, sweep.means, sweep.mean_step, self.system.field
        gradient, information = compute_gradient(prior, gaussian, means, mean_step), None
        if with_information and self.model.hypers:
            information = compute_information(prior, gaussian, means)
        self._add_likelihood_derivatives(prior, sweep, gradient, information)
        updated_means = means.add_step(mean_step)
        # The change in each row's mean that the update of its own site causes.
        direct_step = sweep.residual_vector[self.model.row_count :] * np.sqrt(sweep.moments.variance)
        return Node(
            prior=prior,
            log_density=self._compute_log_density(prior, sweep),
            gradient=gradient,
            sites=gaussian.sites,
            moments=sweep.moments,
            match=sweep.match,
            site_residual=sweep.site_residual,
            retained_residual=sweep.retained_residual,
            updated_means=updated_means,
            cavity_shift=mean_step.eta - direct_step,
            fixed_mean=field.extract_coefficients(updated_means.latent),
            fixed_step=field.extract_coefficients(mean_step.latent),
            fixed_covariance=gaussian.compute_fixed_covariance(),
            information=information,
        )

    def _add_likelihood_derivatives(
        self, prior: LatentPrior, sweep: Sweep, gradient: np.ndarray, information: Information | None
    ) -> None:
        """Add the terms of the likelihood's hyperparameters to `gradient` and `information`, in place.

        The gradient is a forward difference at constant cavities. The information is estimated from the
        variance of the rows' scores.
        """
        match = sweep.match
        for index in range(len(gradient) - len(self.model.likelihood.hypers), len(gradient)):
            perturbed = self.site_updater.match_moments(
                prior.perturbed_likelihood_values[index], sweep.moments, sweep.gaussian.sites
            )
            gradient[index] += (perturbed.log_normalizer - match.log_normalizer) / THETA_STEP
            if information is not None:
                scores = (perturbed.tilted.log_normalizer - match.tilted.log_normalizer) / THETA_STEP
                # Far from the mode the variance overstates the curvature, so cap it by a χ² likelihood's.
                max_curvature = 3 * (len(scores) + abs(scores.sum()))
                information.average[index, index] += min(len(scores) * scores.var(), max_curvature)
                information.complete[index, index] = 2 * information.average[index, index]
