"""Variants of a `Problem` in which hidden counts are dropped or filled, or further counts are hidden."""

from dataclasses import replace

import numpy as np

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import DataError


def drop_hidden_counts(problem: Problem) -> Problem:
    """Return a copy of `problem` without totals, in which the hidden counts are missing."""
    is_exact = problem.is_exact
    if not (problem.low[is_exact] > 0).any():
        raise DataError(
            f"{problem.response!r} has no exact count above 0, so this method has no data to fit.",
            code="no_exact_counts",
        )
    counts = np.where(is_exact, problem.low, np.nan)
    return replace(problem, low=counts, high=counts, is_fitted=is_exact, totals=None)


def fill_hidden_counts(problem: Problem, counts: np.ndarray) -> Problem:
    """Return a copy of `problem` without totals, in which each hidden row has its value of `counts`.

    `counts` has shape (rows,).
    """
    low, high = (np.where(problem.is_hidden, counts, bound) for bound in (problem.low, problem.high))
    return replace(problem, low=low, high=high, totals=None)


def censor_counts_below(problem: Problem, threshold: int) -> Problem:
    """Return a copy of `problem` in which each count below `threshold` is hidden in [0, threshold − 1]."""
    is_below = problem.low < threshold
    low = np.where(is_below, 0.0, problem.low)
    high = np.where(is_below, threshold - 1.0, problem.high)
    if not (low[problem.is_fitted] > 0).any():
        raise DataError(
            f"Every count is below the threshold {threshold}, so the rate cannot be estimated.",
            code="all_counts_hidden",
        )
    return replace(problem, low=low, high=high)


def compute_hidden_fraction(complete_problem: Problem, threshold: int) -> float:
    """Return the fraction of the fitted counts that `threshold` hides.

    A threshold of 1 hides none, because the interval [0, 0] is exact.
    """
    if threshold <= 1:
        return 0.0
    return float(np.mean(complete_problem.low[complete_problem.is_fitted] < threshold))


def compute_midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the midpoint of each interval, or its lower bound if it is unbounded."""
    return np.where(np.isfinite(high), (low + high) / 2, low)
