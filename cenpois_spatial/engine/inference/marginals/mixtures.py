"""The quantiles of mixtures over the nodes: of Gaussians, or of tilted distributions."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.inference.marginals.quantiles import NORMAL_SCORES, PROBABILITIES, QUANTILE_COUNT
from cenpois_spatial.engine.inference.sites.tilting import (
    MAX_GRID_POINTS,
    RowLikelihood,
    compute_edge_curvature,
    is_flat,
)
from cenpois_spatial.engine.inference.system import MIN_VARIANCE
from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.threads import map_row_slices
from cenpois_spatial.engine.model.likelihoods import call_log_prob

# The estimated cost of one row's mixture.
_SECONDS_PER_ROW = 1.5e-6
# The grid step is this multiple of the sd of the narrowest component, but at least 1/100 of the mixture's sd.
_STEP_PER_SD, _MAX_STEPS_PER_SD = 0.7, 100
# In choosing the step, a component with a weight below 1/100 counts proportionally less,
_INVERSE_FULL_WEIGHT = 100
# and an edge of the likelihood counts with this fraction of its curvature.
_EDGE_CURVATURE_FRACTION = 0.7
# The grid ends where the density falls below this fraction of its peak.
_TAIL_THRESHOLD = 2e-6
# The limits of the ratio of a component's density at adjacent points, to prevent overflow: about exp(±300).
_MAX_LOG_RATIO, _MIN_RATIO = 300.0, 1e-130
# A cubic Hermite interpolant is monotone if its end slopes are below 3 times the secant.
_MAX_SLOPE_RATIO = 2.9
# The number of Newton steps that invert the interpolant, and the floor of their derivative.
_INVERSION_STEPS, _MIN_DERIVATIVE = 3, 0.05


class TiltedComponents(NamedTuple):
    """The parameters of each row's tilted distribution at each node. Every array has shape (rows, nodes)."""

    mean: np.ndarray
    variance: np.ndarray
    site_slope: np.ndarray
    site_precision: np.ndarray
    log_normalizer: np.ndarray


def compute_gaussian_mixture_quantiles(
    moments: Iterable[tuple[np.ndarray, np.ndarray]], weights: np.ndarray
) -> np.ndarray:
    """Return the quantiles of Gaussian mixtures, with shape (mixtures, 9).

    `moments` has one pair of arrays for each of `weights`: that component's mean and variance in each
    mixture.
    """
    means, variances = (np.column_stack(columns) for columns in zip(*moments, strict=True))
    variances = np.maximum(variances, MIN_VARIANCE)
    if len(weights) == 1:
        return means + np.sqrt(variances) * NORMAL_SCORES
    zeros = np.zeros(means.shape)
    bounds = np.tile([-np.inf, np.inf, 0.0, 0.0], (len(means), 1))
    flat_likelihood = RowLikelihood(0, bounds, bounds, np.zeros(len(means)))
    components = TiltedComponents(means, variances, zeros, zeros, zeros)
    return compute_tilted_mixture_quantiles(flat_likelihood, components, weights)


def compute_tilted_mixture_quantiles(
    likelihood: RowLikelihood, components: TiltedComponents, weights: np.ndarray
) -> np.ndarray:
    """Return the quantiles of each row's mixture of tilted distributions, with shape (rows, 9)."""

    def integrate_slice(rows: slice) -> np.ndarray:
        arrays = (np.ascontiguousarray(array[rows]) for array in components)
        return _integrate_mixtures(*likelihood.select_rows(rows), *arrays, weights)

    return np.vstack(map_row_slices(integrate_slice, len(components.mean), _SECONDS_PER_ROW))


def compute_grid_quantiles(density: np.ndarray) -> np.ndarray:
    """Return the quantiles of an unnormalized `density` on a uniform grid, in steps from its first point."""
    quantiles = np.empty(QUANTILE_COUNT)
    _invert_cdf(np.pad(density, 2), np.empty(len(density)), quantiles)
    return quantiles


@kernel
def _integrate_mixtures(
    address: int,
    table: np.ndarray,
    bounds: np.ndarray,
    offset: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    slopes: np.ndarray,
    precisions: np.ndarray,
    log_normalizers: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the quantiles of likelihood × mixture of cavities for each row, from one uniform grid.

    On such a grid the ratio of a Gaussian's successive values changes by a constant factor, so each cavity
    takes two multiplications per point and no exponential.
    """
    quantiles, node_count = np.empty((len(means), QUANTILE_COUNT)), len(weights)
    density, cumulative = np.zeros(2 * MAX_GRID_POINTS + 8), np.empty(2 * MAX_GRID_POINTS + 8)
    middle, state = MAX_GRID_POINTS + 3, np.empty((5, node_count))
    center_value, first_ratio, ratio_decay, value, ratio = state[0], state[1], state[2], state[3], state[4]
    for row in range(len(means)):
        center = variance = max_precision = 0.0
        for k in range(node_count):
            center += weights[k] * means[row, k]
        for k in range(node_count):
            variance += weights[k] * (variances[row, k] + (means[row, k] - center) ** 2)
            max_precision = max(
                max_precision, min(1.0, _INVERSE_FULL_WEIGHT * weights[k]) / variances[row, k]
            )
        is_gaussian, log_mean, sd = is_flat(bounds, row), offset[row] + center, math.sqrt(variance)
        center_log_prob = 0.0
        if not is_gaussian:
            curvature = compute_edge_curvature(bounds, row, log_mean, sd)
            max_precision = max(max_precision, _EDGE_CURVATURE_FRACTION * curvature)
            center_log_prob = call_log_prob(address, log_mean, math.exp(log_mean), table, row)
        step = max(_STEP_PER_SD / math.sqrt(max_precision), sd / _MAX_STEPS_PER_SD)
        for k in range(node_count):
            delta, cavity_precision = (
                center - means[row, k],
                max(1 / variances[row, k] - precisions[row, k], 0.0),
            )
            exponent = (
                center_log_prob
                - log_normalizers[row, k]
                - delta * (slopes[row, k] + 0.5 * cavity_precision * delta)
            )
            center_value[k] = weights[k] / math.sqrt(variances[row, k]) * math.exp(exponent)
            log_ratio = -step * (slopes[row, k] + cavity_precision * (delta + 0.5 * step))
            first_ratio[k] = math.exp(min(log_ratio, _MAX_LOG_RATIO))
            ratio_decay[k] = math.exp(-cavity_precision * step * step)
        peak = 0.0
        for k in range(node_count):
            peak += center_value[k]
        density[middle], left, right = peak, middle, middle
        for direction in (1, -1):
            for k in range(node_count):
                value[k] = center_value[k]
                ratio[k] = (
                    first_ratio[k] if direction == 1 else ratio_decay[k] / max(first_ratio[k], _MIN_RATIO)
                )
            rate, growth, index = math.exp(log_mean), math.exp(direction * step), 0
            while abs(index) < MAX_GRID_POINTS:
                index += direction
                rate *= growth
                total = 0.0
                for k in range(node_count):
                    value[k] *= ratio[k]
                    ratio[k] *= ratio_decay[k]
                    total += value[k]
                if not is_gaussian:
                    log_prob = call_log_prob(address, log_mean + index * step, rate, table, row)
                    total *= math.exp(log_prob - center_log_prob)
                density[middle + index] = total if total < np.inf else 0.0
                peak = max(peak, density[middle + index])
                if not density[middle + index] > _TAIL_THRESHOLD * peak:
                    break
            for distance in (1, 2, 3):
                density[middle + index + direction * distance] = 0.0
            left, right = min(left, middle + index), max(right, middle + index)
        _invert_cdf(density[left - 2 : right + 3], cumulative, quantiles[row])
        for column in range(QUANTILE_COUNT):
            quantiles[row, column] = center + (left - middle + quantiles[row, column]) * step
    return quantiles


@kernel
def _invert_cdf(padded: np.ndarray, cumulative: np.ndarray, quantiles: np.ndarray) -> None:
    """Fill `quantiles`, in grid steps, from a density that is `padded` with two zeros at each end.

    A sixth-order rule integrates the density into the workspace `cumulative`. Within a step, Newton's method
    inverts the cubic Hermite interpolant of that integral.
    """
    step_count = len(padded) - 5
    cumulative[0] = 0.0
    for k in range(step_count):
        outer, inner = padded[k] + padded[k + 5], padded[k + 1] + padded[k + 4]
        mass = (11 * outer - 93 * inner + 802 * (padded[k + 2] + padded[k + 3])) / 1440
        cumulative[k + 1] = cumulative[k] + max(mass, 0.0)
    k = 0
    for column in range(QUANTILE_COUNT):
        target = PROBABILITIES[column] * cumulative[step_count]
        while k < step_count - 1 and cumulative[k + 1] < target:
            k += 1
        mass = cumulative[k + 1] - cumulative[k]
        fraction, left_slope, right_slope = (
            (target - cumulative[k]) / mass,
            padded[k + 2] / mass,
            padded[k + 3] / mass,
        )
        left_excess, right_excess = (
            min(left_slope, _MAX_SLOPE_RATIO) - 1,
            min(right_slope, _MAX_SLOPE_RATIO) - 1,
        )
        t = fraction
        for _ in range(_INVERSION_STEPS):
            error = t + t * (1 - t) * (left_excess * (1 - t) - right_excess * t) - fraction
            derivative = 1 + left_excess * (1 - t) * (1 - 3 * t) - right_excess * t * (2 - 3 * t)
            t = min(max(t - error / max(derivative, _MIN_DERIVATIVE), 0.0), 1.0)
        quantiles[column] = k + t
