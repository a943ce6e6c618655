"""An implementation of the censored Poisson likelihood that is independent of the engine."""

import numpy as np
from scipy import stats


def compute_log_likelihood(counts, means, low, high):
    """Return the log likelihood, summed over the last axis, if counts from `low` to `high` are hidden."""
    if high == np.inf:
        interval_probability = stats.poisson.sf(low - 1, means)
    else:
        interval_probability = stats.poisson.pmf(np.arange(low, high + 1), means[..., None]).sum(-1)
    is_hidden = (counts >= low) & (counts <= high)
    # The offset keeps the logarithm finite where the probability underflows.
    hidden_log_prob = np.log(interval_probability + 1e-300)
    return np.where(is_hidden, hidden_log_prob, stats.poisson.logpmf(counts, means)).sum(-1)
