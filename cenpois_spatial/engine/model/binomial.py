"""The probability that a binomial count lies in an interval."""

import math

import numpy as np

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.model.tails import (
    MAX_SUMMED_MEAN,
    MAX_SUMMED_WIDTH,
    evaluate_beta_fraction,
    subtract_log_tails,
)


@kernel
def compute_interval_log_prob(
    log_odds: float, odds: float, low: float, high: float, trials: float, log_coefficient: float
) -> float:
    """Return log P(low ≤ Y ≤ high), where `high` ≤ `trials` and `log_coefficient` is log C(trials, low)."""
    if low == high:
        return log_coefficient + _compute_log_powers(log_odds, odds, low, trials)
    if high - low <= MAX_SUMMED_WIDTH and odds * trials < MAX_SUMMED_MEAN:
        relative_sum, count = 1.0, high
        while count > low:
            relative_sum = 1.0 + relative_sum * (odds * (trials - count + 1) / count)
            count -= 1
        return log_coefficient + _compute_log_powers(log_odds, odds, low, trials) + math.log(relative_sum)
    return subtract_log_tails(
        _compute_log_tails(log_odds, odds, low, trials), _compute_log_tails(log_odds, odds, high + 1, trials)
    )


@kernel
def _compute_log_powers(log_odds: float, odds: float, count: float, trials: float) -> float:
    """Return count·log(p) + (trials − count)·log(1 − p), for the probability p with these odds."""
    if odds < 1:
        return count * log_odds - trials * math.log1p(odds)
    return (count - trials) * log_odds - trials * math.log1p(1 / odds)


@kernel
def _compute_log_tails(log_odds: float, odds: float, count: float, trials: float) -> tuple[float, float]:
    """Return log P(Y < count) and log P(Y ≥ count), where P(Y ≥ count) = Iₚ(count, trials − count + 1)."""
    if count == 0:
        return -np.inf, 0.0
    if count > trials:
        return 0.0, -np.inf
    p, b = 1 / (1 + 1 / odds), trials - count + 1
    log_coefficient = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(b)
    log_prefactor = log_coefficient + _compute_log_powers(log_odds, odds, count, trials + 1)
    if p < (count + 1) / (trials + 3):
        log_upper = log_prefactor + math.log(evaluate_beta_fraction(count, b, p))
        return math.log1p(-math.exp(log_upper)), log_upper
    log_lower = log_prefactor + math.log(count / b * evaluate_beta_fraction(b, count, 1 / (1 + odds)))
    return log_lower, math.log1p(-math.exp(log_lower))
