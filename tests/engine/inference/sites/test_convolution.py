"""The sum tree against enumeration and against untruncated convolution."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import logsumexp

from cenpois_spatial.engine.inference.sites.convolution import SumTree
from cenpois_spatial.engine.model.sums import nest_totals

# Sets of six rows, any two of which are nested or disjoint.
NESTED_GROUPS = ([0], [0, 1], [0, 1, 2], [3, 4], [3, 4], [0, 1, 2, 3, 4], range(6))


def nest_groups(groups, bounds, low, high):
    """Return `nest_totals` for totals over the rows in `groups`, with these pairs of `bounds`."""
    members = sparse.csr_array(np.array([np.isin(range(len(low)), group) for group in groups], float))
    labels = [str(index) for index in range(len(groups))]
    return nest_totals(members, np.array(bounds, float).T, labels, low.astype(float), high.astype(float))


@given(st.integers(0, 10**6))
def test_nested_totals_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    low = rng.integers(0, 3, 6)
    high, log_means = low + rng.integers(1, 5, 6), rng.normal(0, rng.choice([1, 8]), 6)
    counts = rng.integers(low, high + 1)
    groups = [group for group in NESTED_GROUPS if rng.random() < 0.5] or [[1, 2]]
    bounds = [
        counts[group].sum() + np.array([-1, 1]) * rng.integers(0, 4, 2) * rng.integers(2) for group in groups
    ]
    configurations = np.array(list(product(*map(range, low, high + 1, strict=True))))
    for group, (min_total, max_total) in zip(groups, bounds, strict=True):
        totals = configurations[:, group].sum(1)
        configurations = configurations[(min_total <= totals) & (totals <= max_total)]

    low, high, sums, unused_totals = nest_groups(groups, bounds, low, high)
    assert not unused_totals
    assert (low == configurations.min(0)).all()
    assert (high == configurations.max(0)).all()
    if sums is None:
        assert len(configurations) == np.prod(high - low + 1)
        return
    tree, configurations = SumTree(sums, low, high), np.unique(configurations[:, sums.rows], axis=0)
    means = np.exp(log_means[sums.rows])
    log_probs = stats.poisson.logpmf(configurations, means).sum(1)
    entry_log_weights = stats.poisson.logpmf(tree.entry_values, means[tree.entry_members])
    posterior = tree.compute_posterior(entry_log_weights)
    assert posterior.log_normalizer == pytest.approx(logsumexp(log_probs))
    contains_entry = configurations[:, tree.entry_members] == tree.entry_values
    expected = np.exp(log_probs - logsumexp(log_probs)) @ contains_entry
    assert posterior.probabilities == pytest.approx(expected, abs=1e-6)
    assert (configurations == tree.draw_counts(entry_log_weights, rng)).all(1).any()


@pytest.mark.parametrize("total", [650, 2400, 5300])
def test_tail_truncation_preserves_accuracy_of_large_total(total):
    row_count, values = 600, np.arange(1, 10)
    log_weights = stats.poisson.logpmf(values, np.random.default_rng(0).lognormal(1.2, 0.7, (row_count, 1)))
    # The log weights of the sum of all rows but the first, minus its minimum.
    log_convolution = np.zeros(1)
    for row in log_weights[1:]:
        shifted = [
            np.pad(log_convolution + weight, (k, 8 - k), constant_values=-np.inf)
            for k, weight in enumerate(row)
        ]
        log_convolution = np.logaddexp.reduce(shifted)
    first_row_log_probs = log_weights[0] + log_convolution[total - (row_count - 1) - values]
    expected_log_normalizer = logsumexp(first_row_log_probs)

    low, high, sums, _ = nest_groups(
        [range(row_count)], [(total, total)], np.ones(row_count), np.full(row_count, 9)
    )
    posterior = SumTree(sums, low, high).compute_posterior(log_weights[sums.rows].ravel())
    assert posterior.log_normalizer == pytest.approx(expected_log_normalizer, abs=1e-9)
    first_row_probabilities = posterior.probabilities.reshape(row_count, 9)[sums.rows == 0][0]
    assert first_row_probabilities == pytest.approx(
        np.exp(first_row_log_probs - expected_log_normalizer), abs=1e-10
    )
