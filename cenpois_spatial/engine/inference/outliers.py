"""Detection of published counts that the model cannot explain.

A small fraction of the rows is assumed to have an outlier effect: row noise with sd `OUTLIER_SD`. For each
published count, the Bayes factor for that effect is the ratio of its leave-one-out probabilities with and
without it. The EM algorithm estimates the fraction from the Bayes factors, and a row is an outlier if its
posterior probability exceeds 1/2.

An outbreak may affect all strata of an area at one time. Each of those rows is then well predicted by the
others. So they are also left out as a group, and tested for an outlier effect that they share.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.correlations import combine_area_and_time
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.sites.rows import RowSiteUpdater
from cenpois_spatial.engine.inference.sites.tilting import (
    RowLikelihood,
    compute_predictive_moments,
)
from cenpois_spatial.engine.inference.system import OUTLIER_SD, GaussianApproximation

# The standardized residual from which a row or group is a candidate. At any usual outlier fraction, a smaller
# one does not favor an outlier effect.
_MIN_CANDIDATE_RESIDUAL = 2.0
# The pseudo-counts of the fraction's beta prior: without evidence, outliers are rare.
_PRIOR_OUTLIER_COUNT, _PRIOR_ROW_COUNT = 0.05, 100
# Above this fraction, large effects are ordinary and belong to the model's term for single cells.
_MAX_OUTLIER_FRACTION = 0.1
# EM stops when an iteration multiplies the fraction by less than `_MIN_EM_GROWTH`.
_MAX_EM_ITERATIONS, _MIN_EM_GROWTH = 50, 1.001
# Log Bayes factors are clipped to this magnitude to prevent overflow.
_MAX_LOG_BAYES_FACTOR = 50
# The number of probe vectors for the leverages of all groups, and for those of the candidates.
_SCREENING_PROBE_COUNT, _CANDIDATE_PROBE_COUNT = 8, 32
# The limits of Newton's method for a group's shared effect: steps, and the Newton decrement at convergence.
_MAX_NEWTON_STEPS, _NEWTON_TOLERANCE = 8, 0.2
# Floors and a ceiling that keep differences of nearly equal numbers positive.
_MIN_DIVISOR, _MIN_CAVITY_VARIANCE, _MAX_LEVERAGE = 1e-12, 1e-10, 1 - 1e-9


class _Classification(NamedTuple):
    """The result of EM for the outlier fraction."""

    is_outlier: np.ndarray
    """Whether each candidate's posterior probability exceeds 1/2."""
    outlier_fraction: float


def find_outliers(
    site_updater: RowSiteUpdater, node: Node, current_outliers: np.ndarray, gaussian: GaussianApproximation
) -> np.ndarray:
    """Return the sorted indices of the outlier rows. `node` and `gaussian` include `current_outliers`."""
    model = site_updater.model
    is_usable = model.fitted & site_updater.is_independent
    is_published = is_usable & (model.low == model.high)
    has_effect = np.zeros(model.row_count, bool)
    has_effect[current_outliers] = True
    candidates, log_bayes_factors = _compute_row_bayes_factors(site_updater, node, is_published, has_effect)
    is_outlier, outlier_fraction = _classify_candidates(log_bayes_factors, is_published.sum())
    row_outliers = candidates[is_outlier]
    if model.area is None:
        return row_outliers

    group_ids = model.area if model.time is None else combine_area_and_time(model.area, model.time)
    is_testable = (np.bincount(group_ids, is_usable) > 1) & (np.bincount(group_ids, is_published) > 0)
    grouped_rows = np.flatnonzero(is_usable & is_testable[group_ids])
    if not len(grouped_rows):
        return row_outliers
    groups = _RowGroups(gaussian, grouped_rows, group_ids)
    group_outliers = _find_group_outliers(
        site_updater, node, groups, has_effect, row_outliers, outlier_fraction
    )
    # The rows of outlying groups are no evidence about the fraction of single outliers.
    is_single = ~np.isin(candidates, group_outliers)
    is_outlier = _classify_candidates(log_bayes_factors[is_single], is_published.sum()).is_outlier
    return np.union1d(group_outliers, candidates[is_single][is_outlier])


def _classify_candidates(log_bayes_factors: np.ndarray, tested_count: int) -> _Classification:
    """Estimate the outlier fraction among `tested_count` rows or groups by EM, and classify the candidates.

    A log Bayes factor that is NaN counts as decisive evidence for an outlier.
    """
    limit = _MAX_LOG_BAYES_FACTOR
    inverse_factors = np.exp(np.clip(np.nan_to_num(-log_bayes_factors, nan=-limit), -limit, limit))
    fraction = 0.0
    for _ in range(_MAX_EM_ITERATIONS):
        probabilities, previous_fraction = fraction / (fraction + (1 - fraction) * inverse_factors), fraction
        fraction = (probabilities.sum() + _PRIOR_OUTLIER_COUNT) / (tested_count + _PRIOR_ROW_COUNT)
        fraction = min(fraction, _MAX_OUTLIER_FRACTION)
        if fraction < _MIN_EM_GROWTH * previous_fraction:
            break
    return _Classification(probabilities > 0.5, fraction)


def _compute_row_bayes_factors(
    site_updater: RowSiteUpdater, node: Node, is_published: np.ndarray, has_effect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the candidate rows, and their log Bayes factors for an outlier effect."""
    mean, variance, _ = node.moments
    slope, precision = site_updater.compute_site_slopes(node.sites, node.moments), node.sites.precision
    # This is 1 − leverage: the fraction of the marginal precision that the cavity supplies.
    cavity_fraction = np.maximum(1 - precision * variance, _MIN_DIVISOR)
    has_large_residual = slope**2 > _MIN_CANDIDATE_RESIDUAL**2 * precision * cavity_fraction
    rows = np.flatnonzero(is_published & (has_effect | has_large_residual))
    if not len(rows):
        return rows, np.empty(0)
    cavity_variance = variance[rows] / cavity_fraction[rows]
    cavity_mean = mean[rows] - slope[rows] * cavity_variance
    null_variance = np.maximum(cavity_variance - OUTLIER_SD**2 * has_effect[rows], _MIN_CAVITY_VARIANCE)
    likelihood = site_updater.get_row_likelihood(node.likelihood_values).select_rows(rows)
    without_effect = compute_predictive_moments(likelihood, cavity_mean, null_variance)
    with_effect = compute_predictive_moments(likelihood, cavity_mean, null_variance + OUTLIER_SD**2)
    return rows, with_effect.log_normalizer - without_effect.log_normalizer


class _RowGroups:
    """A subset of the rows, grouped by area and time.

    The level of a group is the mean of its rows' A·x, weighted by their effective precisions.

    Attributes
    ----------
    group_indices : ndarray
        The group of each of `rows`, numbered from 0.
    precision : ndarray of shape (groups,)
        The sum of the effective precisions in each group.
    """

    def __init__(self, gaussian: GaussianApproximation, rows: np.ndarray, group_ids: np.ndarray) -> None:
        self.gaussian, self.rows, self._group_ids = gaussian, rows, group_ids
        self.group_indices = np.cumsum(np.bincount(group_ids[rows]) > 0)[group_ids[rows]] - 1
        self.precision = np.maximum(self.sum_rows(gaussian.effective_precision), _MIN_DIVISOR)

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        """Return each group's sum of `values`, which has one element for each row of the model."""
        return np.bincount(self.group_indices, values[self.rows])

    def select_groups(self, is_selected: np.ndarray) -> _RowGroups:
        """Return the groups for which `is_selected` is True."""
        return _RowGroups(self.gaussian, self.rows[is_selected[self.group_indices]], self._group_ids)

    def estimate_leverages(self, probe_count: int) -> np.ndarray:
        """Return the posterior variance of each level times its `precision`, from `probe_count` solves.

        With more groups than probes, several groups share a probe vector (Bekas, Kokiopoulou and Saad, 2007).
        They are seldom neighbors, and random signs cancel their small covariances on average.
        """
        loading, group_count = self.gaussian.system.field.loading, len(self.precision)
        signed_scale = np.random.default_rng(0).choice([-1.0, 1.0], group_count) / np.sqrt(self.precision)
        weights = self.gaussian.effective_precision[self.rows] * signed_scale[self.group_indices]
        averaging = sparse.csr_array(
            (weights, (self.group_indices, self.rows)), (group_count, loading.shape[0])
        )
        level_loading = averaging @ loading
        entry_groups = np.repeat(np.arange(group_count), np.diff(level_loading.indptr))
        column_count = min(probe_count, group_count)
        flat_indices = level_loading.indices * column_count + entry_groups % probe_count
        probes = np.bincount(flat_indices, level_loading.data, loading.shape[1] * column_count)
        solutions = self.gaussian.factor.solve(probes.reshape(-1, column_count)).ravel()
        leverages = np.bincount(entry_groups, level_loading.data * solutions[flat_indices], group_count)
        return leverages.clip(_MIN_DIVISOR, _MAX_LEVERAGE)


def _find_group_outliers(
    site_updater: RowSiteUpdater,
    node: Node,
    all_groups: _RowGroups,
    has_effect: np.ndarray,
    row_outliers: np.ndarray,
    outlier_fraction: float,
) -> np.ndarray:
    """Return the rows of the groups that a shared outlier effect explains better than `row_outliers` do.

    Under the null hypothesis, each of `row_outliers` has its own effect, with probability `outlier_fraction`.
    """
    gaussian, slope = all_groups.gaussian, site_updater.compute_site_slopes(node.sites, node.moments)
    score_variance = all_groups.precision * (1 - all_groups.estimate_leverages(_SCREENING_PROBE_COUNT))
    has_large_residual = all_groups.sum_rows(slope) ** 2 > _MIN_CANDIDATE_RESIDUAL**2 * score_variance
    is_candidate = has_large_residual | (all_groups.sum_rows(has_effect) > 1)
    if not is_candidate.any():
        return np.empty(0, int)
    groups = all_groups.select_groups(is_candidate)
    rows, group_indices = groups.rows, groups.group_indices

    # The cavity of each group's level, measured from its posterior mean.
    leverage = groups.estimate_leverages(_CANDIDATE_PROBE_COUNT)
    level_variance = leverage / groups.precision
    cavity_variance = level_variance / (1 - leverage)
    cavity_mean = -groups.sum_rows(slope) * cavity_variance
    # The distribution of each row's η given the level, without any outlier effect.
    noise_variance = gaussian.noise_variance[rows]
    row_mean = node.moments.mean[rows] - noise_variance * slope[rows]
    row_variance = gaussian.latent_row_variance[rows] - level_variance[group_indices]
    row_variance = np.maximum(row_variance, _MIN_CAVITY_VARIANCE)
    row_variance += noise_variance - OUTLIER_SD**2 * has_effect[rows]

    likelihood = site_updater.get_row_likelihood(node.likelihood_values).select_rows(rows)
    is_row_outlier = np.isin(rows, row_outliers)
    null_row_variance = row_variance + OUTLIER_SD**2 * is_row_outlier
    without_effect = _compute_group_log_probs(
        likelihood, group_indices, row_mean, null_row_variance, cavity_mean, cavity_variance
    )
    without_effect += np.log(outlier_fraction) * np.bincount(group_indices, is_row_outlier)
    with_effect = _compute_group_log_probs(
        likelihood, group_indices, row_mean, row_variance, cavity_mean, cavity_variance + OUTLIER_SD**2
    )
    is_outlier = _classify_candidates(with_effect - without_effect, len(is_candidate)).is_outlier
    return rows[is_outlier[group_indices]]


def _compute_group_log_probs(
    likelihood: RowLikelihood,
    group_indices: np.ndarray,
    row_mean: np.ndarray,
    row_variance: np.ndarray,
    shared_mean: np.ndarray,
    shared_variance: np.ndarray,
) -> np.ndarray:
    """Return the log probability of each group's counts, with shape (groups,).

    Each η is an independent N(`row_mean`, `row_variance`) plus its group's N(`shared_mean`,
    `shared_variance`). The first is integrated by quadrature, and the second by Laplace's method.
    """
    shared_effect = np.zeros(len(shared_mean))
    for _ in range(_MAX_NEWTON_STEPS):
        tilted = compute_predictive_moments(likelihood, row_mean + shared_effect[group_indices], row_variance)
        deviation = shared_effect - shared_mean
        precision = np.maximum(tilted.precision, 0.0)
        shrinkage = 1 / (1 + precision * row_variance)
        slope = np.bincount(group_indices, shrinkage * tilted.slope) - deviation / shared_variance
        curvature = np.bincount(group_indices, shrinkage * precision) + 1 / shared_variance
        shared_effect += np.clip(slope / curvature, -1.0, 1.0)
        if (slope**2 < _NEWTON_TOLERANCE * curvature).all():
            break
    log_likelihood = np.bincount(group_indices, tilted.log_normalizer)
    log_peak = log_likelihood + (slope**2 / curvature - deviation**2 / shared_variance) / 2
    return log_peak - np.log(curvature * shared_variance) / 2
