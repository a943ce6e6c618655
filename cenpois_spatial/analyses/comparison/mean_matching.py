"""Multiple imputation by predictive mean matching."""

from collections.abc import Iterator

import numpy as np

from cenpois_spatial.analyses.comparison.problems import drop_hidden_counts
from cenpois_spatial.api import fit_problem
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.draws import draw_batches
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.terms import ModelSpec

# The number of nearest donors among which each recipient's donor is drawn.
_DONOR_POOL_SIZE = 5
# Predictions that agree to this many decimal places are tied.
_TIE_DECIMALS = 9


def generate_imputations(
    problem: Problem, model_spec: ModelSpec, imputation_count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield counts of shape (rows,), in which each hidden row has the rate of a matched exact row.

    Rows are matched on the linear predictor of `model_spec`, fitted to the exact counts: its posterior
    mean for the donors, and a new posterior draw in each imputation for the hidden rows.
    """
    posterior = fit_problem(drop_hidden_counts(problem), model_spec)._posterior
    exact_rows, hidden_rows = np.flatnonzero(problem.is_exact), np.flatnonzero(problem.is_hidden)
    donor_predictions = quantiles.compute_mean(posterior.row_quantiles[exact_rows])
    for batch in draw_batches(posterior, imputation_count, rng):
        for eta in batch.eta.T:
            donor_rows = exact_rows[match_donors(donor_predictions, eta[hidden_rows], rng)]
            exposure_ratios = problem.exposure[hidden_rows] / problem.exposure[donor_rows]
            counts = problem.low.copy()
            counts[hidden_rows] = counts[donor_rows] * exposure_ratios
            yield counts


def match_donors(
    donor_predictions: np.ndarray, recipient_predictions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a donor index for each recipient, drawn from the five donors with the nearest predictions."""
    order = np.argsort(donor_predictions, kind="stable")
    sorted_predictions = donor_predictions[order].round(_TIE_DECIMALS)
    pool_size = min(_DONOR_POOL_SIZE, len(donor_predictions))
    # The nearest donors are a window of the sorted ones. The window advances by one if the recipient is
    # above the midpoint of the donor that it would drop and the donor that it would add.
    window_boundaries = (sorted_predictions[:-pool_size] + sorted_predictions[pool_size:]) / 2
    window_starts = np.searchsorted(window_boundaries, recipient_predictions)
    ranks = window_starts + rng.integers(pool_size, size=len(recipient_predictions))
    # Tied donors are equally probable. They are bootstrapped first, so that the between-imputation
    # variance includes their sampling error.
    tie_starts = np.searchsorted(sorted_predictions, sorted_predictions, "left")
    tie_stops = np.searchsorted(sorted_predictions, sorted_predictions, "right")
    resampled_donors = order[rng.integers(tie_starts, tie_stops)]
    return resampled_donors[rng.integers(tie_starts[ranks], tie_stops[ranks])]
