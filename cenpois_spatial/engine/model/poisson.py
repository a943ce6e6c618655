"""The probability that a Poisson count lies in an interval, at a cost independent of its width."""

import math

import numpy as np

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.model.tails import MAX_SUMMED_MEAN, MAX_SUMMED_WIDTH

# Reciprocals and log factorials are tabulated for the counts below this.
_TABLE_SIZE = 1024
_RECIPROCALS = 1.0 / np.maximum(np.arange(_TABLE_SIZE), 1)
_LOG_FACTORIALS = np.array([math.lgamma(count + 1) for count in range(_TABLE_SIZE)])

# The reference count that marks a probability as absolute, not relative to that of a count.
_NO_REFERENCE = -1.0
# A series stops at a term this small relative to its sum, and a tail this small is ignored.
_SERIES_TOLERANCE = 1e-17
_NEGLIGIBLE_TAIL_RATIO = 1e-18
# Within this distance of 1, the deviance uses its Taylor series.
_MAX_DEVIANCE_SERIES_OFFSET = 1e-3

# Temme's uniform expansion of the incomplete gamma function (DLMF 8.12) replaces a slowly converging series:
# one with more than this first count and this width, and with mean / count within this distance of 1.
_MIN_EXPANSION_COUNT, _MIN_EXPANSION_WIDTH, _MAX_EXPANSION_OFFSET = 500, 200, 0.2
# The Taylor coefficients of its c₀(η), c₁(η) and c₂(η), highest power first.
_C0 = (1 / 25515, -139 / 777600, 1 / 2835, 1 / 864, -2 / 135, 1 / 12, -1 / 3)
_C1 = (1 / 4860, -77 / 77760, 1 / 378, -1 / 288, -1 / 540)
_C2 = (1 / 1296, -139 / 51840, 25 / 6048)
# Above this |η|, c₀ uses its closed form.
_MAX_TAYLOR_ETA = 0.25
# From this argument on, erfc nearly underflows, so exp(z²)·erfc(z) uses its asymptotic series.
_MIN_ASYMPTOTIC_ERFC_ARGUMENT = 25


@kernel
def compute_interval_log_prob(log_mean: float, mean: float, low: float, high: float) -> float:
    """Return log P(low ≤ Y ≤ high)."""
    if high < _TABLE_SIZE and high - low <= MAX_SUMMED_WIDTH and mean < MAX_SUMMED_MEAN:
        log_pmf = low * log_mean - mean - _LOG_FACTORIALS[np.uint32(low)]
        if low == high:
            return log_pmf
        relative_sum = 1.0
        for count in range(np.int64(high), np.int64(low), -1):
            relative_sum = 1.0 + relative_sum * (mean * _RECIPROCALS[np.uint32(count)])
        return log_pmf + math.log(relative_sum)
    reference, ratio = _compute_relative_probability(mean, low, high)
    return math.log(ratio) + (_compute_log_pmf(reference, mean) if reference >= 0 else 0.0)


@kernel
def compute_interval_derivatives(
    log_means: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's score E[Y | interval] − λ and curvature λ − Var[Y | interval], in log λ."""
    score, curvature = np.empty(len(lows)), np.empty(len(lows))
    for row in range(len(lows)):
        mean, low, high = math.exp(log_means[row]), lows[row], highs[row]
        if low == high:
            score[row], curvature[row] = low - mean, mean
            continue
        # The derivative of the sum over the interval telescopes to one term at each bound.
        reference, ratio = _compute_relative_probability(mean, low, high)
        log_reference = _compute_log_pmf(reference, mean) if reference >= 0 else 0.0
        low_term = low * math.exp(_compute_log_pmf(low, mean) - log_reference) / ratio if low > 0 else 0.0
        high_term = high_slope = 0.0
        if high < np.inf:
            high_term = mean * math.exp(_compute_log_pmf(high, mean) - log_reference) / ratio
            high_slope = high_term * (high + 1 - mean)
        score[row] = low_term - high_term
        curvature[row] = min(max(score[row] ** 2 - low_term * (low - mean) + high_slope, 0.0), mean)
    return score, curvature


@kernel
def _compute_log_pmf(count: float, mean: float) -> float:
    """Return log P(Y = count)."""
    if count < _TABLE_SIZE:
        return (count * math.log(mean) if count > 0 else 0.0) - mean - _LOG_FACTORIALS[np.uint32(count)]
    # Stirling's form avoids subtracting numbers as large as count × log(count).
    return -count * _compute_deviance(mean / count) - 0.5 * math.log(2 * math.pi * count) - 1 / (12 * count)


@kernel
def _compute_deviance(ratio: float) -> float:
    """Return ratio − 1 − log(ratio), without cancellation near 1."""
    x = ratio - 1
    if abs(x) > _MAX_DEVIANCE_SERIES_OFFSET:
        return x - math.log(ratio)
    return x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x / 6))))


@kernel
def _compute_relative_probability(mean: float, low: float, high: float) -> tuple[float, float]:
    """Return a reference count and P(low ≤ Y ≤ high) / P(Y = reference).

    For a wide interval that contains the mean, return `_NO_REFERENCE` and the probability itself.
    """
    is_below_mean = high < mean
    if is_below_mean or low > mean or high - low <= MAX_SUMMED_WIDTH:
        start, end, step = (high, low, -1.0) if is_below_mean else (low, high, 1.0)
        return start, _sum_relative_pmf(mean, start, end, step)
    complement = 0.0
    if low > 0:
        complement += math.exp(_compute_log_pmf(low - 1, mean)) * _sum_relative_pmf(mean, low - 1, 0.0, -1.0)
    if high < np.inf:
        upper_tail = _sum_relative_pmf(mean, high + 1, np.inf, 1.0)
        complement += math.exp(_compute_log_pmf(high + 1, mean)) * upper_tail
    return _NO_REFERENCE, 1.0 - complement


@kernel
def _sum_relative_pmf(mean: float, start: float, end: float, step: float) -> float:
    """Return the sum of P(Y = y) / P(Y = start) for y from `start` to `end` inclusive. `step` is ±1."""
    if (
        start > _MIN_EXPANSION_COUNT
        and abs(end - start) > _MIN_EXPANSION_WIDTH
        and abs(mean / start - 1) < _MAX_EXPANSION_OFFSET
    ):
        total = _approximate_relative_tail(mean, start, step)
        if 0 < end < np.inf:
            tail_ratio = math.exp(_compute_log_pmf(end + step, mean) - _compute_log_pmf(start, mean))
            if tail_ratio > _NEGLIGIBLE_TAIL_RATIO:
                total -= tail_ratio * _approximate_relative_tail(mean, end + step, step)
        return total
    total, term, count = 1.0, 1.0, start
    while count != end and term > _SERIES_TOLERANCE * total:
        term *= mean / (count + 1) if step > 0 else count / mean
        total += term
        count += step
    return total


@kernel
def _approximate_relative_tail(mean: float, count: float, step: float) -> float:
    """Return P(Y ≥ count) if `step` is 1, or else P(Y ≤ count), over P(Y = count), by Temme's expansion."""
    shape = count if step > 0 else count + 1
    ratio = mean / shape
    eta = math.copysign(math.sqrt(2 * _compute_deviance(ratio)), ratio - 1)
    c0 = c1 = c2 = 0.0
    for coefficient in _C0:
        c0 = c0 * eta + coefficient
    for coefficient in _C1:
        c1 = c1 * eta + coefficient
    for coefficient in _C2:
        c2 = c2 * eta + coefficient
    if abs(eta) > _MAX_TAYLOR_ETA:
        c0 = 1 / (ratio - 1) - 1 / eta
    z = -step * eta * math.sqrt(shape / 2)
    if z < _MIN_ASYMPTOTIC_ERFC_ARGUMENT:
        scaled_erfc = math.exp(z * z) * math.erfc(z)
    else:
        w = 0.5 / (z * z)
        scaled_erfc = (1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w)))) / (z * math.sqrt(math.pi))
    tail = math.sqrt(math.pi * shape / 2) * scaled_erfc - step * (c0 + (c1 + c2 / shape) / shape)
    return tail * math.exp(1 / (12 * shape) - 1 / (360 * shape**3)) * (1.0 if step > 0 else ratio)
