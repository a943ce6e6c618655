"""Marginal distributions, each represented by its quantiles at nine equally spaced normal scores.

This one representation holds skew and heavy tails, is corrected by addition, and defines a map of draws.
An argument `quantiles` has the shape (distributions, 9).
"""

import numpy as np
from scipy.special import ndtr, ndtri

from cenpois_spatial.engine.linalg.jit import kernel

QUANTILE_COUNT = 9
_SCORE_SPACING = ndtri(0.975) / 2
NORMAL_SCORES = _SCORE_SPACING * np.arange(-4, 5)
PROBABILITIES = ndtr(NORMAL_SCORES)
# The columns of the 2.5, 50 and 97.5% quantiles.
LOWER, MEDIAN, UPPER = 2, 4, 6

# Moments use the trapezoid rule in the normal score, with this many extrapolated points in each tail.
_TAIL_POINT_COUNT = 3
# The ceiling of an exponent, which keeps the square of its exponential finite.
_MAX_EXPONENT = 300.0
# A smaller skew is replaced by this one, because the log-normal formula is 0 / 0 at zero.
_MIN_SKEW = 1e-6
# The floor of the distance between two quantiles, which may coincide.
_MIN_SPACING = 1e-150


def _build_quadrature_rule() -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that extrapolates quantiles linearly to the quadrature points, and their weights."""
    padding = np.zeros((_TAIL_POINT_COUNT, QUANTILE_COUNT))
    extrapolation = np.vstack([padding, np.eye(QUANTILE_COUNT), padding])
    for distance in range(1, _TAIL_POINT_COUNT + 1):
        extrapolation[_TAIL_POINT_COUNT - distance, :2] = 1 + distance, -distance
        extrapolation[distance - _TAIL_POINT_COUNT - 1, -2:] = -distance, 1 + distance
    scores = _SCORE_SPACING * (np.arange(len(extrapolation)) - len(extrapolation) // 2)
    densities = np.exp(-0.5 * scores**2)
    return extrapolation, densities / densities.sum()


_EXTRAPOLATION, _WEIGHTS = _build_quadrature_rule()


def compute_mean(quantiles: np.ndarray) -> np.ndarray:
    """Return the mean of each distribution."""
    return quantiles @ (_WEIGHTS @ _EXTRAPOLATION)


def compute_sd(quantiles: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each distribution."""
    centered = quantiles - compute_mean(quantiles)[..., None]
    return np.sqrt(
        np.einsum("...j,...j", centered @ ((_EXTRAPOLATION.T * _WEIGHTS) @ _EXTRAPOLATION), centered)
    )


def compute_summary(quantiles: np.ndarray) -> np.ndarray:
    """Return the mean, sd, and 2.5, 50 and 97.5% quantiles, with shape (distributions, 5)."""
    return np.column_stack(
        [compute_mean(quantiles), compute_sd(quantiles), quantiles[:, [LOWER, MEDIAN, UPPER]]]
    )


def compute_exp_summary(quantiles: np.ndarray) -> np.ndarray:
    """Return the mean, sd, and 2.5, 50 and 97.5% quantiles of exp(X), with shape (distributions, 5)."""
    values = np.exp(np.minimum(quantiles @ _EXTRAPOLATION.T, _MAX_EXPONENT))
    means = values @ _WEIGHTS
    sds = np.sqrt((values - means[:, None]) ** 2 @ _WEIGHTS)
    return np.column_stack([means, sds, values[:, np.add([LOWER, MEDIAN, UPPER], _TAIL_POINT_COUNT)]])


def compute_quadrature_rule(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return quadrature points of shape (distributions, 15), and their common weights, which sum to 1."""
    return quantiles @ _EXTRAPOLATION.T, _WEIGHTS


def compute_lognormal_quantiles(skew: np.ndarray) -> np.ndarray:
    """Return the quantiles of the shifted log-normal distribution with mean 0, variance 1 and each `skew`."""
    # The coefficient of variation c solves skew = c³ + 3c, and gives σ² = log(1 + c²).
    variation = 2 * np.sinh(np.arcsinh(np.where(np.abs(skew) > _MIN_SKEW, skew, _MIN_SKEW) / 2) / 3)[:, None]
    sigma = np.copysign(np.sqrt(np.log1p(variation * variation)), variation)
    return np.expm1(sigma * (NORMAL_SCORES - sigma / 2)) / variation


def compute_exceedance_probability(quantiles: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """Return P(X > `threshold`) for each distribution. `threshold` is a scalar or has one value for each."""
    scores = np.array(np.broadcast_to(threshold, len(quantiles)), float)[:, None].copy()
    map_values(scores, np.ascontiguousarray(quantiles), np.tile(NORMAL_SCORES, (len(quantiles), 1)))
    return ndtr(-scores[:, 0])


@kernel
def map_values(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Map each row of `values`, in place, from the quantiles `source` to the quantiles `target`.

    The map is the monotone cubic Hermite interpolant (PCHIP) of the pairs of quantiles, and linear beyond
    them.
    """
    last = QUANTILE_COUNT - 1
    secants, slopes = np.empty(last), np.empty(QUANTILE_COUNT)
    for row in range(len(values)):
        x, y = source[row], target[row]
        for k in range(last):
            secants[k] = max(y[k + 1] - y[k], _MIN_SPACING) / max(x[k + 1] - x[k], _MIN_SPACING)
        slopes[0], slopes[last] = secants[0], secants[last - 1]
        for k in range(1, last):
            slopes[k] = 2 / (1 / secants[k - 1] + 1 / secants[k])
        for column in range(values.shape[1]):
            value, rank = values[row, column], 0
            for k in range(QUANTILE_COUNT):
                rank += value >= x[k]
            if rank == 0 or rank == QUANTILE_COUNT:
                k = 0 if rank == 0 else last
                values[row, column] = y[k] + slopes[k] * (value - x[k])
                continue
            k = rank - 1
            t = (value - x[k]) / (x[k + 1] - x[k])
            left_excess, right_excess = slopes[k] - secants[k], slopes[k + 1] - secants[k]
            values[row, column] = y[k] + (value - x[k]) * (
                secants[k] + (1 - t) * (left_excess * (1 - t) - right_excess * t)
            )
