"""The probability of a wide interval of counts, from the tail probabilities of their distribution."""

import math

from cenpois_spatial.engine.linalg.jit import kernel

# The probabilities in an interval are summed directly if `high - low` is at most this.
MAX_SUMMED_WIDTH = 24
# Above this mean, the powers of the mean in such a sum could overflow.
MAX_SUMMED_MEAN = 1e10

_MAX_FRACTION_TERMS = 200_000
_FRACTION_TOLERANCE = 1e-14


@kernel
def subtract_log_tails(tails_at_low: tuple[float, float], tails_after_high: tuple[float, float]) -> float:
    """Return log P(low ≤ Y ≤ high), from (log P(Y < c), log P(Y ≥ c)) at c = low and at c = high + 1.

    The smaller pair of tails is subtracted, which limits cancellation.
    """
    (below_low, from_low), (up_to_high, above_high) = tails_at_low, tails_after_high
    if from_low < up_to_high:
        return from_low + math.log1p(-math.exp(above_high - from_low))
    return up_to_high + math.log1p(-math.exp(below_low - up_to_high))


@kernel
def evaluate_beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction in the incomplete beta function Iₓ(a, b) (DLMF 8.17.22).

    The recurrence of its convergents is rescaled at each step, so that the latest denominator is 1.
    """
    previous_numerator, previous_denominator, convergent = 0.0, 1.0, 1.0
    for index in range(1, _MAX_FRACTION_TERMS):
        m = index // 2
        factor = m * (b - m) if index % 2 == 0 else -(a + m) * (a + b + m)
        term = factor * x / ((a + index - 1) * (a + index))
        scale = 1.0 / (1.0 + term * previous_denominator)
        previous_convergent, convergent = convergent, (convergent + term * previous_numerator) * scale
        previous_numerator, previous_denominator = previous_convergent * scale, scale
        if index % 2 and abs(convergent - previous_convergent) < _FRACTION_TOLERANCE * abs(convergent):
            break
    return convergent
