"""Linear combinations of the coefficients whose posterior is not Gaussian.

The coefficient of a level with few events is skewed, and that of a wholly censored level is bounded on one
side only. This is the sum of many rows' small skews, so no single row's tilted distribution shows it. Such
directions are found from the third cumulant, and the marginal of each is integrated against its rows.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
lazy from scipy.interpolate import PchipInterpolator

from cenpois_spatial.engine.inference.marginals import mixtures, quantiles
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.sites.rows import RowSiteUpdater
from cenpois_spatial.engine.inference.sites.tilting import TAIL_LOG_DENSITY_DROP
from cenpois_spatial.engine.inference.system import MIN_VARIANCE, GaussianApproximation

# A direction with less skew is left Gaussian.
_MIN_SKEW = 0.015
# Up to this skew a log-normal shape is accurate enough. Above it the marginal is integrated numerically.
_MAX_FIRST_ORDER_SKEW = 0.2
# The largest skew of a log-normal shape.
_MAX_LOGNORMAL_SKEW = 2.0
# An integrated marginal is rejected if its mean or sd is outside these limits. EP gives them as 0 and 1.
_MAX_INTEGRATED_MEAN, _MIN_INTEGRATED_SD, _MAX_INTEGRATED_SD = 1, 0.4, 3
# The power method stops when the cosine between successive directions is within the tolerance of 1.
_MAX_POWER_ITERATIONS, _POWER_TOLERANCE = 40, 1e-7

# A row that is less correlated with a direction keeps its site in the integral.
_MIN_ROW_CORRELATION = 0.01
# The floor of a row's variance given the direction, as a fraction of its marginal variance.
_MIN_CONDITIONAL_VARIANCE_FRACTION = 1e-6
# The floor of a log density, which also replaces NaN.
_MIN_LOG_DENSITY = -1e12
# The integral extends to at most this many sd.
_MAX_SCORE = 60
# The number of times that an interval may be bisected, and the error in its mass that requires it.
_MAX_BISECTIONS, _MASS_TOLERANCE = 7, 2e-4
# An interval that lies this far below the reference log density is not bisected.
_NEGLIGIBLE_DROP = 12
# An interval is always bisected if its log density changes by more than this, and is within this of the
# reference.
_STEEP_DROP = 4
# The floor of the drop from the reference, which a refined peak may exceed. log1p needs it above -1.
_MIN_DROP = -0.9
# The number of points at which the interpolated density is evaluated for its quantiles.
_GRID_SIZE = 1000


class SkewedDirections(NamedTuple):
    """The scores t = `matrix` @ β, which are independent with variance 1 under the Gaussian approximation."""

    matrix: np.ndarray
    """Shape (directions, coefficients)."""
    quantiles: np.ndarray
    """The true quantiles of each score minus its Gaussian mean. Shape (directions, 9)."""
    latent_covariance: np.ndarray
    """The covariance of the latent vector with the scores. Shape (latent, directions)."""
    row_covariance: np.ndarray
    """The covariance of each row's η with the scores. Shape (rows, directions)."""

    def correct_marginals(
        self, marginals: np.ndarray, covariance: np.ndarray, row_shapes: np.ndarray | None
    ) -> np.ndarray:
        """Return `marginals` corrected for the true, non-Gaussian distributions of the scores.

        Parameters
        ----------
        marginals : ndarray of shape (quantities, 9)
            The quantiles under the Gaussian mixture.
        covariance : ndarray of shape (quantities, directions)
            The covariance of each quantity with the scores.
        row_shapes : ndarray of shape (quantities, 9), optional
            What the skew of its own rows adds to each quantity's quantiles. The scores include those rows, so
            this is scaled down to zero as they explain all of its variance.
        """
        normal_scores = quantiles.NORMAL_SCORES
        mean, sd = quantiles.compute_mean(marginals)[:, None], quantiles.compute_sd(marginals)[:, None]
        score_means, score_sds = quantiles.compute_mean(self.quantiles), quantiles.compute_sd(self.quantiles)
        r_squared = (covariance * covariance).sum(1, keepdims=True) / sd**2
        covariance = covariance / np.sqrt(np.maximum(r_squared, 1.0))
        residual_shapes = marginals - mean - sd * normal_scores
        if row_shapes is not None:
            residual_shapes += row_shapes * (1 - np.minimum(r_squared, 1.0) ** 3)
        corrected_sd = np.sqrt(sd**2 + (covariance * covariance) @ (score_sds**2 - 1)[:, None])
        # Third cumulants add, so the scores' shapes add with the cubes of their correlations.
        score_shapes = (self.quantiles - score_means[:, None]) / score_sds[:, None] - normal_scores
        correlation = covariance * score_sds / corrected_sd
        cubes = correlation * (correlation * correlation)
        standardized = (
            normal_scores + np.maximum(cubes, 0) @ score_shapes + np.minimum(cubes, 0) @ score_shapes[:, ::-1]
        )
        residual_scale = np.minimum(sd / corrected_sd, 1.0) ** 2
        corrected_mean = mean + covariance @ score_means[:, None]
        return corrected_mean + corrected_sd * standardized + residual_shapes * residual_scale


def find_skewed_directions(
    site_updater: RowSiteUpdater, node: Node, gaussian: GaussianApproximation
) -> SkewedDirections | None:
    """Return the skewed directions at `node`, most skewed first, or None if there are none.

    Each is found by the tensor power method, and then removed by deflation.
    """
    coefficient_count = site_updater.model.design.shape[1]
    if not coefficient_count:
        return None
    # Whiten by the symmetric root of the correlation matrix, which is independent of the coefficients' order.
    sds = np.sqrt(node.fixed_covariance.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(node.fixed_covariance / np.outer(sds, sds))
    whitening = (eigenvectors / np.sqrt(np.maximum(eigenvalues, MIN_VARIANCE))) @ eigenvectors.T / sds
    latent_fixed_covariance, loading = (
        gaussian.compute_latent_fixed_covariance(),
        gaussian.system.field.loading,
    )
    row_scale = gaussian.shrinkage / np.sqrt(node.moments.variance)
    correlation = loading @ (latent_fixed_covariance @ whitening.T) * row_scale[:, None]

    matrix_rows, marginals = [], []
    for _ in range(coefficient_count):
        direction, skew = _find_most_skewed_direction(correlation, node.match.tilted.skew)
        if abs(skew) < _MIN_SKEW:
            break
        row_correlation = correlation @ direction
        matrix_rows.append(direction @ whitening)
        marginals.append(_compute_score_quantiles(site_updater, node, matrix_rows[-1], row_correlation, skew))
        correlation -= np.outer(row_correlation, direction)
    if not marginals:
        return None
    latent_covariance = latent_fixed_covariance @ np.transpose(matrix_rows)
    row_covariance = loading @ latent_covariance * gaussian.shrinkage[:, None]
    return SkewedDirections(np.array(matrix_rows), np.array(marginals), latent_covariance, row_covariance)


def _find_most_skewed_direction(correlation: np.ndarray, row_skew: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the unit vector w that maximizes |Σ `row_skew`·(`correlation`·w)³|, and that sum.

    `correlation` has shape (rows, coefficients). The sum is returned as 0 if it cannot reach `_MIN_SKEW`.
    """
    r_squared = np.einsum("ij,ij->i", correlation, correlation)
    direction = (row_skew * r_squared) @ correlation
    if np.abs(row_skew) @ (r_squared * np.sqrt(r_squared)) < _MIN_SKEW or not direction.any():
        return direction, 0.0
    direction /= np.linalg.norm(direction)
    for _ in range(_MAX_POWER_ITERATIONS):
        contraction = (row_skew * (correlation @ direction) ** 2) @ correlation
        skew, previous_direction = float(contraction @ direction), direction
        direction = contraction / np.linalg.norm(contraction)
        if abs(direction @ previous_direction) > 1 - _POWER_TOLERANCE:
            break
    return previous_direction, skew


def _compute_score_quantiles(
    site_updater: RowSiteUpdater,
    node: Node,
    coefficients: np.ndarray,
    row_correlation: np.ndarray,
    skew: float,
) -> np.ndarray:
    """Return the quantiles of the score `coefficients` @ β minus its Gaussian mean, given its `skew`."""
    if abs(skew) > _MAX_FIRST_ORDER_SKEW:
        log_density = _make_score_log_density(site_updater, node, row_correlation)
        # The integral is centered on the mean before the last update of the sites, and includes that update.
        integrated = _integrate_log_density(log_density) - coefficients @ node.fixed_step
        # It treats the rows as independent given the score, which can fail if several directions are
        # unbounded.
        if (
            abs(quantiles.compute_mean(integrated)) < _MAX_INTEGRATED_MEAN
            and _MIN_INTEGRATED_SD < quantiles.compute_sd(integrated) < _MAX_INTEGRATED_SD
        ):
            return integrated
    return quantiles.compute_lognormal_quantiles(np.clip([skew], -_MAX_LOGNORMAL_SKEW, _MAX_LOGNORMAL_SKEW))[
        0
    ]


def _make_score_log_density(
    site_updater: RowSiteUpdater, node: Node, row_correlation: np.ndarray
) -> Callable[[float], float]:
    """Return the unnormalized log density of a score t: log N(t; 0, 1) + Σ log E[likelihood / site | t]."""
    rows = np.flatnonzero(np.abs(row_correlation) > _MIN_ROW_CORRELATION)
    mean, variance = node.moments.mean[rows], node.moments.variance[rows]
    slope = site_updater.compute_site_slopes(node.sites, node.moments)[rows]
    precision = site_updater.get_marginal_site_precision(node.sites, node.match)[rows]
    compute_log_normalizer = site_updater.make_log_normalizer(node.likelihood_values, node.match, rows)
    covariance = row_correlation[rows] * np.sqrt(variance)
    conditional_variance = np.maximum(variance - covariance**2, _MIN_CONDITIONAL_VARIANCE_FRACTION * variance)

    def compute_log_density(t: float) -> float:
        shift = covariance * t
        log_normalizer = compute_log_normalizer(
            mean + shift, conditional_variance, slope - precision * shift, precision
        )
        log_sites = shift @ (slope - 0.5 * precision * shift)
        return float(np.fmax(log_normalizer - log_sites - 0.5 * t * t, _MIN_LOG_DENSITY))

    return compute_log_density


def _integrate_log_density(log_density: Callable[[float], float]) -> np.ndarray:
    """Return the quantiles of a distribution of about unit scale, by evaluating `log_density` adaptively.

    The interpolated function is log(1 + drop), with the drop measured from a reference just above the peak.
    It varies slowly both in a Gaussian tail and at the edge of a censored likelihood.
    """
    values = {0.0: log_density(0.0)}
    for sign in (1, -1):
        t = float(sign)
        values[t] = log_density(t)
        while values[t] > max(values.values()) - TAIL_LOG_DENSITY_DROP and abs(t) < _MAX_SCORE:
            t += sign * max(1.0, abs(t) / 4)
            values[t] = log_density(t)
    reference = max(values.values()) + 1

    def interpolate_density() -> Callable[[np.ndarray | float], np.ndarray]:
        points = sorted(values)
        drops = np.maximum(reference - np.array([values[point] for point in points]), _MIN_DROP)
        interpolant = PchipInterpolator(points, np.log1p(drops))
        return lambda t: np.exp(-np.expm1(interpolant(t)))

    unresolved_intervals = list(pairwise(sorted(values)))
    for _ in range(_MAX_BISECTIONS):
        density, intervals, unresolved_intervals = interpolate_density(), unresolved_intervals, []
        for low, high in intervals:
            middle, max_value = (low + high) / 2, max(values[low], values[high])
            if max_value < reference - _NEGLIGIBLE_DROP:
                continue
            values[middle] = log_density(middle)
            error = np.exp(values[middle] - reference) - density(middle)
            is_steep = abs(values[low] - values[high]) > _STEEP_DROP and max_value > reference - _STEEP_DROP
            if is_steep or abs(error) * (high - low) > _MASS_TOLERANCE:
                unresolved_intervals += [(low, middle), (middle, high)]
    grid = np.linspace(min(values), max(values), _GRID_SIZE)
    return grid[0] + (grid[1] - grid[0]) * mixtures.compute_grid_quantiles(interpolate_density()(grid))
