"""One-dimensional quadrature of each row's tilted distribution: marginal × likelihood / site.

All quantities are expanded about the marginal mean, where a site is a slope and a precision. So the cavity is
never normalized, which would lose digits when one row dominates its marginal.

The likelihood of an interval is nearly flat between two edges and decays outside them. `bounds` has the shape
(rows, 4), and holds the log means at the lower and upper edge, then the log likelihood's curvature at each.
"""

import math
from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.threads import map_row_slices
from cenpois_spatial.engine.model.likelihoods import call_log_prob

# A tail is truncated where its log density is this far below the peak.
TAIL_LOG_DENSITY_DROP = 15.0
# The largest number of grid points on each side of the origin.
MAX_GRID_POINTS = 3000
# The floor of a cavity's precision, as a fraction of the marginal's.
MIN_CAVITY_FRACTION = 1e-9
# The estimated cost of the quadrature.
QUADRATURE_SECONDS_PER_ROW = 4e-7

# An upper edge affects the grid if its log mean is below log 50, or within 6 sd + 1 of the marginal mean.
_SMALL_EDGE_LOG_MEAN, _EDGE_RANGE_SD = math.log(50), 6
# The curvature that is added to that of the edges, so that the grid also resolves exp(η) itself.
_BASE_CURVATURE = 2

# The log likelihood is treated as cubic if variance² × curvature is below the first limit, for an exact
# count, or if variance × curvature is below the second, for an interval.
_CUBIC_LIMIT_EXACT, _CUBIC_LIMIT_INTERVAL = 3e-4, 0.1
_HERMITE_POINTS, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(4)
# Row k maps a function's values at those points to its mean k-th derivative under N(0, 1).
_HERMITE_PROJECTION = (
    np.polynomial.hermite_e.hermevander(_HERMITE_POINTS, 3).T * _HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()
)

# The first grid step is this multiple of the narrowest scale, 1 / √curvature, but at least sd / 12.
_STEP_PER_SCALE, _MAX_STEPS_PER_SD = 1.15, 12
# If step² × curvature is larger, the grid does not resolve an edge, and is aligned with it instead.
_MAX_RESOLVED_CURVATURE = 1.4
# A grid is too coarse if the variance on it is below this many squared steps. The next one has
# `_TARGET_STEPS_PER_SD`, but its step shrinks by no more than `_MIN_STEP_RATIO`.
_MIN_GRID_VARIANCE, _TARGET_STEPS_PER_SD, _MIN_STEP_RATIO = 0.55, 1.1, 0.2
# The largest number of grids that are tried for one row.
_MAX_GRID_ATTEMPTS = 12


class RowLikelihood(NamedTuple):
    """The likelihood of some rows at given hyperparameters, as arguments for the compiled kernels."""

    address: int
    """The address of the compiled `Likelihood.log_prob`."""
    table: np.ndarray
    """The result of `Likelihood.build_row_table`. Its first two columns are the count's bounds."""
    bounds: np.ndarray
    """The result of `Likelihood.compute_quadrature_bounds`. Shape (rows, 4)."""
    offset: np.ndarray
    """The log mean at η = 0. Shape (rows,)."""

    def select_rows(self, rows: np.ndarray | slice) -> RowLikelihood:
        """Return the likelihood of `rows` alone."""
        return RowLikelihood(self.address, self.table[rows], self.bounds[rows], self.offset[rows])


class TiltedMoments(NamedTuple):
    """The moments of the tilted distributions. Every array has shape (rows,)."""

    log_normalizer: np.ndarray
    """log ∫ marginal × likelihood / site, with the site scaled to 1 at the marginal mean."""
    slope: np.ndarray
    """The slope, at the marginal mean, of the log site that gives the tilted mean and variance."""
    precision: np.ndarray
    """The precision of that site."""
    skew: np.ndarray
    """The standardized third cumulant."""
    kurtosis: np.ndarray
    """The excess kurtosis."""


def compute_tilted_moments(
    likelihood: RowLikelihood,
    mean: np.ndarray,
    variance: np.ndarray,
    site_slope: np.ndarray,
    site_precision: np.ndarray,
) -> TiltedMoments:
    """Return the moments of N(`mean`, `variance`) × `likelihood` / site. Every array has shape (rows,)."""

    def integrate_slice(rows: slice) -> np.ndarray:
        address, table, bounds, offset = likelihood.select_rows(rows)
        return _integrate_rows(
            address,
            table,
            bounds,
            offset + mean[rows],
            variance[rows],
            site_slope[rows],
            site_precision[rows],
        )

    slices = map_row_slices(integrate_slice, len(mean), QUADRATURE_SECONDS_PER_ROW)
    return TiltedMoments(*(slices[0] if len(slices) == 1 else np.hstack(slices)))


def compute_predictive_moments(
    likelihood: RowLikelihood, mean: np.ndarray, variance: np.ndarray
) -> TiltedMoments:
    """Return the moments of N(`mean`, `variance`) × `likelihood`, with the predictive log probability."""
    zeros = np.zeros(len(mean))
    return compute_tilted_moments(likelihood, mean, variance, zeros, zeros)


@kernel
def is_flat(bounds: np.ndarray, row: int) -> bool:
    """Return True if the likelihood of `row` has no edge, and so is constant."""
    return bounds[row, 0] == -np.inf and bounds[row, 1] == np.inf


@kernel
def compute_edge_curvature(bounds: np.ndarray, row: int, log_mean: float, sd: float) -> float:
    """Return the largest log-likelihood curvature that a grid for N(`log_mean`, `sd`²) must resolve."""
    is_upper_in_range = bounds[row, 1] < max(_SMALL_EDGE_LOG_MEAN, log_mean + _EDGE_RANGE_SD * sd + 1)
    return max(bounds[row, 2], bounds[row, 3] if is_upper_in_range else 0.0) + _BASE_CURVATURE


@kernel
def _align_grid(
    bounds: np.ndarray, row: int, center: float, step: float, origin: float
) -> tuple[float, float]:
    """Return a step and an origin, near the given ones, that put the edges midway between grid points.

    The trapezoid rule is then accurate even if the edges are too steep to resolve. `origin` is measured from
    the log mean `center`.
    """
    lower, upper = bounds[row, 0] - center, bounds[row, 1] - center
    if upper - lower < np.inf:
        edge_width = 1 / math.sqrt(max(bounds[row, 2], bounds[row, 3]))
        step = max((upper - lower) / math.ceil((upper - lower) / step), min(step, edge_width))
    edge = upper if abs(upper - origin) < abs(lower - origin) else lower
    return step, edge + (math.floor((origin - edge) / step) + 0.5) * step


@kernel
def _approximate_exp(x: float) -> float:
    """Return exp(x) for x ≤ 0, to within 1e-11, in half the time of `math.exp`.

    It squares the Taylor series of exp(x / 64) six times. An x below -40, or NaN, counts as -40.
    """
    x = (x if x > -40.0 else -40.0) / 64
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(6):
        y *= y
    return y


@kernel
def _integrate_rows(
    address: int,
    table: np.ndarray,
    bounds: np.ndarray,
    log_means: np.ndarray,
    variances: np.ndarray,
    slopes: np.ndarray,
    precisions: np.ndarray,
) -> np.ndarray:
    """Return the fields of `TiltedMoments` as an array of shape (5, rows). A flat likelihood gives zeros."""
    result = np.zeros((5, len(log_means)))
    log_densities = np.empty(2 * MAX_GRID_POINTS + 1)
    for row in range(len(log_means)):
        low, high = table[row, 0], table[row, 1]
        if is_flat(bounds, row):
            continue
        center, variance, slope, precision = log_means[row], variances[row], slopes[row], precisions[row]
        sd, mean = math.sqrt(variance), math.exp(center)
        cavity_precision = max(1 / variance - precision, MIN_CAVITY_FRACTION / variance)
        curvature = compute_edge_curvature(bounds, row, center, sd)
        if low == high:
            is_cubic = variance * variance * max(curvature, mean) < _CUBIC_LIMIT_EXACT
        else:
            is_cubic = variance * curvature < _CUBIC_LIMIT_INTERVAL

        if is_cubic:
            # Gauss-Hermite quadrature gives the log likelihood's mean value and derivatives, per sd. These
            # are the site, which a difference of two large precisions would lose to rounding.
            mean_value = mean_slope = mean_curvature = mean_third = 0.0
            for point in range(4):
                log_mean = center + sd * _HERMITE_POINTS[point]
                value = call_log_prob(address, log_mean, math.exp(log_mean), table, row)
                mean_value += _HERMITE_PROJECTION[0, point] * value
                mean_slope += _HERMITE_PROJECTION[1, point] * value
                mean_curvature -= _HERMITE_PROJECTION[2, point] * value
                mean_third += _HERMITE_PROJECTION[3, point] * value
            # The tilted precision over the marginal one.
            ratio = max(cavity_precision * variance + mean_curvature, MIN_CAVITY_FRACTION)
            result[0, row] = mean_value + 0.5 * (
                mean_curvature + (mean_slope - slope * sd) ** 2 / ratio - math.log(ratio)
            )
            result[1, row], result[2, row] = mean_slope / sd, mean_curvature / variance
            result[3, row] = mean_third / (ratio * math.sqrt(ratio))
            continue

        # The trapezoid rule, on a grid that extends until both tails are negligible. Its error falls
        # exponentially as the step shrinks, for a unimodal likelihood and for an interval's alike.
        step = max(
            _STEP_PER_SCALE / math.sqrt(cavity_precision + max(precision, curvature)), sd / _MAX_STEPS_PER_SD
        )
        origin = mass = m1 = m2 = m3 = m4 = peak = 0.0
        for _attempt in range(_MAX_GRID_ATTEMPTS):
            if step * step * curvature > _MAX_RESOLVED_CURVATURE:
                step, origin = _align_grid(bounds, row, center, step, origin)
            growth = math.exp(step)
            peak, peak_index, left, right = -np.inf, 0, 0, 0
            for direction in (1, -1):
                index = 0 if direction == 1 else -1
                rate = math.exp(center + origin + index * step)
                rate_ratio = growth if direction == 1 else 1 / growth
                while True:
                    delta = origin + index * step
                    value = call_log_prob(address, center + delta, rate, table, row) - delta * (
                        slope + 0.5 * cavity_precision * delta
                    )
                    log_densities[MAX_GRID_POINTS + index] = value
                    if value > peak:
                        peak, peak_index = value, index
                    if not value > peak - TAIL_LOG_DENSITY_DROP or abs(index) == MAX_GRID_POINTS:
                        break
                    index += direction
                    rate *= rate_ratio
                left, right = min(left, index), max(right, index)
            # The moments about the peak, in steps. Then m2, m3 and m4 are converted to central moments.
            mass = m1 = m2 = m3 = m4 = 0.0
            for index in range(left, right + 1):
                weight = _approximate_exp(log_densities[np.uint64(MAX_GRID_POINTS + index)] - peak)
                distance = float(index - peak_index)
                mass += weight
                m1 += weight * distance
                m2 += weight * distance * distance
                m3 += weight * distance * distance * distance
                m4 += weight * distance * distance * distance * distance
            m1, m2, m3, m4 = m1 / mass, m2 / mass, m3 / mass, m4 / mass
            m4 -= m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
            m2, m3 = m2 - m1 * m1, m3 - m1 * (3 * m2 - 2 * m1 * m1)
            origin += peak_index * step
            if max(-left, right) == MAX_GRID_POINTS:
                step *= 4
            elif m2 < _MIN_GRID_VARIANCE:
                step *= max(math.sqrt(m2) / _TARGET_STEPS_PER_SD, _MIN_STEP_RATIO)
            else:
                break
        tilted_variance = m2 * step * step
        result[0, row] = peak + math.log(mass * step / math.sqrt(2 * math.pi * variance))
        result[1, row] = slope + (origin + m1 * step) / tilted_variance
        result[2, row] = 1 / tilted_variance - cavity_precision
        result[3, row], result[4, row] = m3 / (m2 * math.sqrt(m2)), m4 / (m2 * m2) - 3
    return result
