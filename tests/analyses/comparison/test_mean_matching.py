"""Tests of predictive mean matching."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import cenpois_spatial as cp
from cenpois_spatial.analyses.comparison.mean_matching import match_donors


@given(donor_count=st.integers(1, 40), seed=st.integers(0, 999))
def test_matched_donors_are_exactly_the_five_nearest(donor_count, seed):
    rng = np.random.default_rng(seed)
    donor_predictions, recipient_predictions = rng.normal(size=donor_count), rng.normal(0, 2, 6)
    matches = match_donors(donor_predictions, np.repeat(recipient_predictions, 200), rng).reshape(6, 200)
    for prediction, donor_indices in zip(recipient_predictions, matches, strict=True):
        assert set(donor_indices) == set(np.argsort(np.abs(donor_predictions - prediction))[:5])


def test_matches_are_distributed_over_tied_donors():
    donor_indices = match_donors(np.repeat([0.0, 1.0], 100), np.full(2000, 1.1), np.random.default_rng(0))
    assert donor_indices.min() >= 100 and len(set(donor_indices)) > 50


def test_imputation_is_unbiased_if_counts_are_hidden_at_random():
    # The exposures are unequal, so imputing the donors' counts instead of their rates would be biased.
    rng, results = np.random.default_rng(1), []
    for seed in range(60):
        x, exposure = rng.normal(size=300), rng.uniform(10, 40, 300)
        counts = pd.Series(rng.poisson(exposure * np.exp(0.4 * x)))
        is_hidden = rng.random(300) < np.where(exposure < 25, 0.6, 0.1)
        data = pd.DataFrame({"x": x, "exposure": exposure, "y": counts.astype(str).mask(is_hidden, "0-999")})
        results.append(
            cp.compare_methods(data, "y ~ x", population="exposure", methods="mi", seed=seed).table
        )
    table = pd.concat(results, ignore_index=True)
    truth = table["term"].map({"Intercept": 0, "x": 0.4})
    assert (table["estimate"] - truth).groupby(table["term"]).mean().abs().max() < 0.01
    assert truth.between(table["lower"], table["upper"]).mean() > 0.85
