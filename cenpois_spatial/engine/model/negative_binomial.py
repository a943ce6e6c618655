"""The probability that a negative binomial count lies in an interval. Its variance is mean + mean²/size."""

import math

import numpy as np

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.model.tails import MAX_SUMMED_WIDTH, evaluate_beta_fraction, subtract_log_tails

# From this size on, two log gamma functions nearly cancel, so their difference uses Stirling's series.
_MIN_STIRLING_SIZE = 1e3


@kernel
def _compute_log_coefficient(count: float, size: float) -> float:
    """Return log Γ(size + count) − log Γ(size) − count·log(size) − log(count!)."""
    if size < _MIN_STIRLING_SIZE:
        log_ratio = math.lgamma(size + count) - math.lgamma(size) - count * math.log(size)
    else:
        correction = count / (12 * size * (size + count))
        log_ratio = (size + count - 0.5) * math.log1p(count / size) - count - correction
    return log_ratio - math.lgamma(count + 1)


@kernel
def compute_log_coefficients(counts: np.ndarray, size: float) -> np.ndarray:
    """Return the part of the log probability of each of `counts` that does not depend on the mean."""
    log_coefficients = np.empty(len(counts))
    for row in range(len(counts)):
        log_coefficients[row] = _compute_log_coefficient(counts[row], size)
    return log_coefficients


@kernel
def compute_interval_log_prob(
    log_mean: float, mean: float, low: float, high: float, size: float, log_coefficient: float
) -> float:
    """Return log P(low ≤ Y ≤ high), where `log_coefficient` is that of the count `low`."""
    if high - low <= MAX_SUMMED_WIDTH:
        log_pmf = log_coefficient + low * log_mean - (size + low) * math.log1p(mean / size)
        if low == high:
            return log_pmf
        relative_sum, p, count = 1.0, 1 / (1 + size / mean), high
        while count > low:
            relative_sum = 1.0 + relative_sum * (p * (size + count - 1) / count)
            count -= 1
        return log_pmf + math.log(relative_sum)
    return subtract_log_tails(
        _compute_log_tails(log_mean, mean, low, size), _compute_log_tails(log_mean, mean, high + 1, size)
    )


@kernel
def _compute_log_tails(log_mean: float, mean: float, count: float, size: float) -> tuple[float, float]:
    """Return log P(Y < count) and log P(Y ≥ count), where P(Y ≥ count) = Iₚ(count, size)."""
    if count == 0:
        return -np.inf, 0.0
    if count == np.inf:
        return 0.0, -np.inf
    p = mean / (size + mean)
    log_pmf = (
        _compute_log_coefficient(count, size) + count * log_mean - (size + count) * math.log1p(mean / size)
    )
    if p < (count + 1) / (count + size + 2):
        log_upper = log_pmf + math.log(evaluate_beta_fraction(count, size, p))
        return math.log1p(-math.exp(log_upper)), log_upper
    log_lower = log_pmf + math.log(count / size * evaluate_beta_fraction(size, count, size / (size + mean)))
    return log_lower, math.log1p(-math.exp(log_lower))
