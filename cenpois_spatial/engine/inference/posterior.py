"""The posterior of a fitted model, and the marginals of linear functions of its latent vector.

A marginal is returned as a row of quantiles, in the format of `marginals.quantiles`. A shape is the deviation
of such quantiles from those of the Gaussian mixture over the nodes.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from cenpois_spatial.engine.inference.correlations import (
    GroupCorrelation,
    compute_mean_correction,
    count_groups,
    sum_by_group,
)
from cenpois_spatial.engine.inference.expectation_propagation import ExpectationPropagation
from cenpois_spatial.engine.inference.field import LatentField
from cenpois_spatial.engine.inference.hyper.integration import NodeMixture
from cenpois_spatial.engine.inference.marginals import combinations
from cenpois_spatial.engine.inference.marginals.directions import SkewedDirections, find_skewed_directions
from cenpois_spatial.engine.inference.marginals.mixtures import compute_gaussian_mixture_quantiles
from cenpois_spatial.engine.inference.marginals.rows import compute_tilted_row_quantiles
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.system import MIN_VARIANCE, GaussianApproximation, LatentSystem, Means
from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.linalg.gram import Gram
from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.engine.model.terms import Loading
from cenpois_spatial.errors import ConvergenceError

# If the variances of a set of combinations would take longer at all nodes, those at the mode are used for
# all.
_MAX_VARIANCE_SECONDS = 1.0
# A system is large and cannot be pickled, so only that of the most recently used posterior is cached.
_system_cache: WeakKeyDictionary[Posterior, LatentSystem] = WeakKeyDictionary()


class SkewCorrections(NamedTuple):
    """The non-Gaussian corrections. They are computed once, at the mode, and apply to all nodes."""

    directions: SkewedDirections | None
    correlations: list[GroupCorrelation]
    mean_shift: Means | None
    """The correction to the means that `correlations` give."""
    fixed_shift: np.ndarray
    """The effect of `mean_shift` on the coefficients."""

    @classmethod
    def from_mode(cls, ep: ExpectationPropagation, mode: Node, gaussian: GaussianApproximation) -> Self:
        """Compute the corrections at `mode`, whose Gaussian approximation is `gaussian`."""
        correlations = ep.groupings.compute_correlations(gaussian, mode.moments.variance)
        shift = compute_mean_correction(correlations, mode.match.tilted, gaussian, mode.moments.variance)
        fixed_shift = np.empty(0) if shift is None else ep.system.field.extract_coefficients(shift.latent)
        return cls(find_skewed_directions(ep.site_updater, mode, gaussian), correlations, shift, fixed_shift)


class Posterior:
    """A mixture, over the hyperparameters, of Gaussian approximations with corrections for skew.

    Attributes
    ----------
    nodes, weights : list of Node, ndarray of shape (nodes,)
        The components of the mixture, and their weights.
    mode : Node
        The node at which the mode search ended.
    sample : WeightedSample
        A sample from the posterior of θ, which is much larger than `nodes`.
    outliers : ndarray
        The indices of the rows that have an outlier effect.
    directions : SkewedDirections or None
        The combinations of coefficients that are not Gaussian, if there are any.
    diagnostics : dict
        The convergence measures and work counts that docs/model.md lists.
    """

    def __init__(
        self,
        ep: ExpectationPropagation,
        mode: Node,
        corrections: SkewCorrections,
        mixture: NodeMixture,
        diagnostics: dict[str, Any],
    ) -> None:
        self.model, self.site_updater, self.outliers = ep.model, ep.site_updater, ep.outliers
        self.directions, self._correlations = corrections.directions, corrections.correlations
        nodes, self.weights, self.sample = mixture
        self.diagnostics = diagnostics
        self._cache_system(ep.system)
        if corrections.mean_shift is not None:
            nodes = [node.shift_means(corrections.mean_shift, corrections.fixed_shift) for node in nodes]
        self._tilted_row_quantiles = compute_tilted_row_quantiles(
            self.site_updater, nodes, self.weights, mode
        )
        self.nodes = [node.drop_fitting_state() for node in nodes]
        self.mode = next((node for node in self.nodes if node.prior is mode.prior), None) or (
            mode.drop_fitting_state()
        )
        if nonfinite_count := np.count_nonzero(~np.isfinite(self.row_quantiles).all(axis=1)):
            raise ConvergenceError(
                f"The posterior of {nonfinite_count:,} of {self.model.row_count:,} rows is not finite. "
                "Try a model with fewer terms, or more informative priors.",
                code="nonfinite_posterior",
            )

    def export_state(self) -> dict[str, np.ndarray]:
        """Return the arrays that `fitting.restore_posterior` needs. Their keys are part of the file format.

        They reveal no censored count, because the engine never receives one.
        """
        other_nodes = [node for node in self.nodes if not np.array_equal(node.theta, self.mode.theta)]
        stored_nodes = [self.mode, *other_nodes]
        index_by_theta = {node.theta.tobytes(): index for index, node in enumerate(stored_nodes)}
        return {
            "theta": np.array([node.theta for node in stored_nodes]),
            "sites": np.array([node.sites.to_vector() for node in stored_nodes]),
            "nodes": np.array([index_by_theta[node.theta.tobytes()] for node in self.nodes]),
            "weights": self.weights,
            "outliers": self.outliers,
            "sample": self.sample.theta,
            "sample_weights": self.sample.weights,
            "log_mass": np.array([self.sample.log_normalizer]),
        }

    def get_system(self) -> LatentSystem:
        """Return the model's `LatentSystem`, and rebuild it if it is not cached."""
        if (system := _system_cache.get(self)) is None:
            system = LatentSystem(LatentField(self.model), self.site_updater.links)
            self._cache_system(system)
        return system

    def _cache_system(self, system: LatentSystem) -> None:
        _system_cache.clear()
        _system_cache[self] = system
        system.pattern.release_workspace()

    def build_gaussian(self, system: LatentSystem, node: Node) -> GaussianApproximation:
        """Return the Gaussian approximation at `node`, factorized on the pattern of `system`."""
        return GaussianApproximation(system, node.prior.block_weights, self.outliers, node.sites)

    def summarize_hyperparameters(self) -> np.ndarray:
        """Return each hyperparameter's mean, sd, and 2.5, 50 and 97.5% quantiles as one row of a table."""
        theta, weights = self.sample.theta, self.sample.weights
        table = np.empty((theta.shape[1], 5))
        for row, (hyper, scores) in zip(table, self.model.compute_hyper_marginals(theta), strict=True):
            order = np.argsort(scores)
            values, masses = hyper.transform(scores[order]), weights[order]
            row[0] = masses @ values
            row[1] = np.sqrt(masses @ (values - row[0]) ** 2)
            row[2:] = np.interp([0.025, 0.5, 0.975], np.cumsum(masses) - masses / 2, values)
        return table

    @cached_property
    def log_evidence(self) -> float:
        """The log marginal likelihood, log p(y).

        The terms give log det Q only up to a constant. One factorization of the prior determines it.
        """
        mode = self.mode
        flat_sites = mode.sites.unpack_vector(0 * mode.sites.to_vector())
        prior = GaussianApproximation(
            self.get_system(), mode.prior.block_weights, np.empty(0, int), flat_sites
        )
        log_hyperprior = self.model.compute_log_prior(mode.theta[None]).sum()
        return float(
            self.sample.log_normalizer + 0.5 * prior.log_det - (mode.prior.log_density - log_hyperprior)
        )

    @cached_property
    def gaussian_row_quantiles(self) -> np.ndarray:
        """The quantiles of each row's η minus its prior mean, without skew corrections. Shape (rows, 9)."""
        moments = ((node.updated_means.eta, node.moments.variance) for node in self.nodes)
        return compute_gaussian_mixture_quantiles(moments, self.weights)

    @cached_property
    def row_quantiles(self) -> np.ndarray:
        """The posterior quantiles of each row's η, with its prior mean. Shape (rows, 9)."""
        prior_mean = self.site_updater.prior_mean_eta[:, None]
        if not self._correlations and self.directions is None:
            return self._tilted_row_quantiles + prior_mean
        row_shapes = self._compute_row_shapes()
        shapes = sum((grouping.propagate_shapes(row_shapes) for grouping in self._correlations), row_shapes)
        shapes *= np.sqrt(self.mode.moments.variance)[:, None]
        direction_covariance = self.directions and self.directions.row_covariance
        return self._apply_skew(self.gaussian_row_quantiles, direction_covariance, shapes) + prior_mean

    def _compute_row_shapes(self) -> np.ndarray:
        """Return the shape that each row's likelihood gives its marginal, in its sd. Shape (rows, 9)."""
        deviations = self._tilted_row_quantiles - self.gaussian_row_quantiles
        return deviations / np.sqrt(self.mode.moments.variance)[:, None]

    def _apply_skew(
        self, marginals: np.ndarray, direction_covariance: np.ndarray | None, shapes: np.ndarray | None
    ) -> np.ndarray:
        """Return the sorted quantiles `marginals`, corrected for the skewed directions and for `shapes`."""
        if self.directions is not None and direction_covariance is not None:
            marginals = self.directions.correct_marginals(marginals, direction_covariance, shapes)
        elif shapes is not None:
            marginals = marginals + shapes
        return np.sort(marginals, axis=1)

    def compute_coefficient_quantiles(self, matrix: np.ndarray) -> np.ndarray:
        """Return the quantiles of `matrix @ β`, with shape (len(`matrix`), 9)."""
        moments = (
            (matrix @ node.fixed_mean, np.einsum("ij,ij->i", matrix @ node.fixed_covariance, matrix))
            for node in self.nodes
        )
        direction_covariance = None
        if self.directions is not None:
            direction_covariance = matrix @ self.mode.fixed_covariance @ self.directions.matrix.T
        marginals = compute_gaussian_mixture_quantiles(moments, self.weights)
        return (
            self._apply_skew(marginals, direction_covariance, None)
            + (matrix @ self.model.prior_mean)[:, None]
        )

    def compute_group_mean_quantiles(self, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the quantiles of each group's weighted mean of η, with shape (groups, 9).

        `groups` and `weights` have shape (rows,). Groups are numbered from 0, and each must lie within one
        area and time.
        """
        group_sizes = np.bincount(groups)
        if group_sizes.max() == 1:
            return self.row_quantiles[np.argsort(groups)]
        weights = weights / np.bincount(groups, weights)[groups]
        row_shapes = self._compute_row_shapes()
        # Only a coarser grouping correlates a group with rows outside it.
        induced_shapes = (
            grouping.propagate_shapes(row_shapes)
            for grouping in self._correlations
            if count_groups(grouping.subgroups) >= len(group_sizes) > count_groups(grouping.groups)
        )
        external_shapes = sum_by_group(groups, weights, sum(induced_shapes, np.zeros_like(row_shapes)))
        group_means = combinations.GroupMeans(self.get_system().field, groups, weights, len(group_sizes))
        marginals = self._compute_combination_quantiles(group_means, external_shapes)
        return marginals + np.bincount(groups, weights * self.site_updater.prior_mean_eta)[:, None]

    def compute_effect_quantiles(
        self,
        loadings: Sequence[tuple[int, Loading]],
        design: np.ndarray,
        row_combinations: np.ndarray,
        outlier_weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the quantiles of sums of terms' effects and `design @ β`, with shape (sums, 9).

        Parameters
        ----------
        loadings : sequence of (int, Loading)
            The index of each term, and the loading of the sums on its effects.
        design : ndarray of shape (sums, coefficients)
            The loading of the sums on the coefficients.
        row_combinations : ndarray of shape (rows,)
            The index of the sum whose effects each row contains, or -1.
        outlier_weights : ndarray of shape (rows,), optional
            The weight with which a row's outlier effect, if it has one, enters that sum.
        """
        rows, outlier_loading = self.outliers, CooMatrix.build_identity(0)
        if outlier_weights is not None:
            outlier_loading = CooMatrix(row_combinations[rows], rows, outlier_weights[rows])
        field = self.get_system().field
        sums = combinations.EffectSums(field, loadings, design, row_combinations, outlier_loading)
        return self._compute_combination_quantiles(sums, 0.0) + (design @ self.model.prior_mean)[:, None]

    @np.errstate(all="ignore")
    def _compute_combination_quantiles(
        self, requested: combinations.LinearCombinations, external_shapes: np.ndarray | float
    ) -> np.ndarray:
        """Return the quantiles of the `requested` combinations, with shape (combinations, 9).

        The shape of a combination is `external_shapes`, in its sd, plus the shape of each of its rows times
        the cube of their correlation.
        """
        system = self.get_system().extend_pattern(requested.build_pattern())
        gaussian = self.build_gaussian(system, self.mode)
        conditional = requested.condition_on_latent(gaussian)
        gram = Gram(conditional.latent_loading, system.pattern)
        mode_variance = np.maximum(combinations.compute_variances(conditional, gaussian, gram), MIN_VARIANCE)
        indices = np.maximum(requested.row_combinations, 0)
        correlation = combinations.compute_row_covariances(requested, conditional, gaussian, gram)
        correlation /= np.sqrt(mode_variance[indices] * self.mode.moments.variance)
        shapes = external_shapes + sum_by_group(
            indices, correlation.clip(0, 1) ** 3, self._compute_row_shapes(), len(mode_variance)
        )
        del gaussian, gram

        def compute_moments(node: Node) -> tuple[np.ndarray, np.ndarray]:
            mean = requested.compute_means(node.updated_means, node.prior.block_weights)
            if node is self.mode or len(self.nodes) * system.sweep_seconds > _MAX_VARIANCE_SECONDS:
                return mean, mode_variance
            node_gaussian = self.build_gaussian(system, node)
            node_conditional = requested.condition_on_latent(node_gaussian)
            node_gram = Gram(node_conditional.latent_loading, system.pattern)
            return mean, combinations.compute_variances(node_conditional, node_gaussian, node_gram)

        moments = map_parallel(compute_moments, self.nodes, system.sweep_seconds)
        marginals = compute_gaussian_mixture_quantiles(moments, self.weights)
        system.pattern.release_workspace()
        direction_covariance = (
            self.directions and conditional.latent_loading @ self.directions.latent_covariance
        )
        return self._apply_skew(marginals, direction_covariance, shapes * np.sqrt(mode_variance)[:, None])
