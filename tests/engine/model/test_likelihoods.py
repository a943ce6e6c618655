import inspect
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cenpois_spatial.engine.model.likelihoods import Binomial, Likelihood, NegativeBinomial, Poisson

MEANS = [1e-12, 1e-5, 0.3, 4.5, 37.0, 980.0, 2.5e4, 1e6, 1e9]
# The reference sums narrower intervals directly, and integrates the gamma density for wider ones.
MAX_SUMMED_WIDTH = 300


@pytest.fixture(autouse=True)
def high_precision():
    with mpmath.workdps(50):
        yield


def build_intervals(mean):
    """Return fixed intervals of small counts, and intervals near `mean` and far into both tails."""
    intervals = [(0, 0), (3, 3), (0, 9), (1, 9), (5, np.inf), (10, 200), (0, 3000), (2000, np.inf)]
    sd = np.sqrt(mean)
    for z_score in (-30, -2, 0, 1, 30):
        if (y := round(mean + z_score * sd)) > 0:
            intervals += [(y, y), (y, y + 7), (y, y + round(3 * sd)), (0, y), (y, np.inf)]
    return [(float(low), float(high)) for low, high in dict.fromkeys(intervals)]


def compute_poisson_log_pmf(count, mean):
    return count * mpmath.log(mean) - mean - mpmath.loggamma(count + 1)


def integrate_poisson_tail(count, mean, *, is_upper):
    """Return P(Y ≥ count) if `is_upper`, or else P(Y < count), by integrating a gamma density from `mean`."""
    if count in (0, np.inf):
        return mpmath.mpf((count == 0) == is_upper)
    direction = -1 if is_upper else 1
    scale = min(mpmath.sqrt(count), mean / max(abs(count - 1 - mean), 1e-9))
    breakpoints = sorted({max(mean + direction * scale * k, 0) for k in (0, 3, 10, 30, 100)})
    log_reference = compute_poisson_log_pmf(count - 1, mean)
    return mpmath.exp(log_reference) * mpmath.quad(
        lambda t: mpmath.exp(compute_poisson_log_pmf(count - 1, t) - log_reference),
        breakpoints,
        method="gauss-legendre",
        maxdegree=4,
    )


def compute_poisson_interval_log_prob(low, high, mean):
    """Return log P(low ≤ Y ≤ high) in high precision."""
    if high - low < MAX_SUMMED_WIDTH:
        counts = range(int(low), int(high) + 1)
        return mpmath.log(sum(mpmath.exp(compute_poisson_log_pmf(count, mean)) for count in counts))
    low_tail = integrate_poisson_tail(low, mean, is_upper=low > mean)
    high_tail = integrate_poisson_tail(high + 1, mean, is_upper=high >= mean)
    if low > mean:
        return mpmath.log(low_tail - high_tail)
    if high < mean:
        return mpmath.log(high_tail - low_tail)
    return mpmath.log1p(-low_tail - high_tail)


def evaluate_likelihood(family, log_mean, intervals, exposure=1.0):
    """Return the log probability, the score and the curvature of each interval, as three columns."""
    log_means, exposures = np.full(len(intervals), log_mean), np.full(len(intervals), float(exposure))
    table = family.build_row_table(*np.array(intervals).T, exposures)
    return np.column_stack(
        [family.compute_log_probs(log_means, table), *family.compute_derivatives(log_means, table)]
    )


@pytest.mark.parametrize("mean", MEANS)
def test_poisson_log_prob_and_derivatives_match_mpmath(mean):
    intervals, log_mean = build_intervals(mean), np.log(mean)
    actual = evaluate_likelihood(Poisson(), log_mean, intervals)
    mean = mpmath.mpf(float(np.exp(log_mean)))
    for (low, high), (log_prob, score, curvature) in zip(intervals, actual, strict=True):
        expected_log_prob = compute_poisson_interval_log_prob(low, high, mean)
        # The derivative of the sum over the interval telescopes to one term at each bound.
        low_term = low * mpmath.exp(compute_poisson_log_pmf(low, mean) - expected_log_prob)
        high_term = high_slope = 0
        if high < np.inf:
            high_term = (high + 1) * mpmath.exp(compute_poisson_log_pmf(high + 1, mean) - expected_log_prob)
            high_slope = high_term * (high + 1 - mean)
        expected_curvature = (low_term - high_term) ** 2 - low_term * (low - mean) + high_slope
        assert log_prob == pytest.approx(float(expected_log_prob), rel=1e-9, abs=1e-9), (low, high)
        assert score == pytest.approx(float(low_term - high_term), rel=1e-6, abs=1e-9), (low, high)
        assert curvature == pytest.approx(float(expected_curvature), rel=1e-4, abs=1e-9), (low, high)


@pytest.mark.parametrize("alpha", [1e-8, 0.01, 0.5, 20.0])
@pytest.mark.parametrize("mean", [1e-12, 0.3, 37.0, 980.0, 1e11])
def test_negative_binomial_log_prob_matches_mpmath(mean, alpha):
    intervals = [(0, 0), (3, 3), (0, 9), (1, 9), (10, 200), (900, 1100), (5, np.inf), (60, np.inf)]
    family, size = NegativeBinomial(), 1 / mpmath.mpf(alpha)
    table = family.build_row_table(*np.array(intervals).T, 1.0, [alpha])
    actual = family.compute_log_probs(np.full(len(intervals), np.log(mean)), table)
    with mpmath.workdps(1000):
        pmf = [(size / (size + mean)) ** size]
        for y in range(1100):
            pmf.append(pmf[-1] * (size + y) / (y + 1) * mean / (size + mean))
        expected = [
            1 - sum(pmf[:low]) if high == np.inf else sum(pmf[low : high + 1]) for low, high in intervals
        ]
        assert actual == pytest.approx([float(mpmath.log(p)) for p in expected], rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("trials", [1, 7, 40, 1500])
@pytest.mark.parametrize("logit", [-30, -6, -0.3, 0, 2, 30])
def test_binomial_log_prob_and_derivatives_match_mpmath(logit, trials):
    candidates = {0, 1, 9, trials // 3, trials // 2, trials - 30, trials - 1, trials}
    bounds = sorted(bound for bound in candidates if 0 <= bound <= trials)
    intervals = [(low, high) for low in bounds for high in [*bounds, np.inf] if low <= high]
    actual = evaluate_likelihood(Binomial(), logit + np.log(trials), intervals, trials)
    odds = mpmath.exp(logit)
    pmf, p = [(1 + odds) ** -trials], odds / (1 + odds)
    for y in range(trials):
        pmf.append(pmf[-1] * odds * (trials - y) / (y + 1))
    moment_terms = [[mass * y**power for y, mass in enumerate(pmf)] for power in range(3)]
    for (low, high), (log_prob, score, curvature) in zip(intervals, actual, strict=True):
        m0, m1, m2 = (mpmath.fsum(terms[low : int(min(high, trials)) + 1]) for terms in moment_terms)
        expected_curvature = trials * p * (1 - p) - m2 / m0 + (m1 / m0) ** 2
        assert log_prob == pytest.approx(float(mpmath.log(m0)), rel=1e-9, abs=1e-9), (low, high)
        assert score == pytest.approx(float(m1 / m0 - trials * p), rel=1e-4, abs=1e-6), (low, high)
        assert curvature == pytest.approx(float(expected_curvature), rel=1e-3, abs=1e-4), (low, high)


@pytest.mark.parametrize("trials", [1e5, 3e8])
@pytest.mark.parametrize("p", [2e-5, 0.4, 0.999])
def test_binomial_log_prob_with_many_trials_matches_scipy(p, trials):
    reference, z_scores = stats.binom(trials, p), np.array([-6, -1, 0, 0.1, 5])
    bounds = np.unique((reference.mean() + reference.std() * z_scores).round().clip(0, trials))
    low, high = np.array([(low, high) for low in [0, *bounds] for high in [*bounds, trials] if low < high]).T
    table = Binomial().build_row_table(low, high, np.full(len(low), trials))
    actual = Binomial().compute_log_probs(np.full(len(low), np.log(trials * p / (1 - p))), table)
    from_cdf, from_sf = (
        reference.cdf(high) - reference.cdf(low - 1),
        reference.sf(low - 1) - reference.sf(high),
    )
    assert actual == pytest.approx(np.log(np.where(low > reference.mean(), from_sf, from_cdf)), abs=1e-4)


@given(st.floats(-10, 16), st.integers(0, 10**6), st.integers(0, 10**4), st.sampled_from([None, 0.003, 2.0]))
def test_probabilities_of_a_partition_sum_to_one(log_mean, split, width, alpha):
    family, hyper_values = (Poisson(), []) if alpha is None else (NegativeBinomial(), [alpha])
    split %= int(2 * np.exp(log_mean) + 10)
    low, high = np.array([[0, split], [split + 1, split + 1 + width], [split + 2 + width, np.inf]]).T
    table = family.build_row_table(low, high, 1.0, hyper_values)
    assert np.exp(family.compute_log_probs(np.full(3, log_mean), table)).sum() == pytest.approx(1)


class Geometric(Likelihood):
    """The subclass in the manual, which defines only `name` and `log_prob`."""

    name = "geometric"

    @staticmethod
    def log_prob(log_mean, mean, row):
        low, high, log_ratio = row[0], row[1], -math.log1p(1 / mean)
        return low * log_ratio + math.log(-math.expm1((high + 1 - low) * log_ratio))


def test_subclass_with_only_log_prob_inherits_derivatives_and_sampling():
    mean, count = 4.0, 7
    reference = stats.geom(1 / (1 + mean), loc=-1)
    expected = reference.logpmf(count), (count - mean) / (1 + mean), (count + 1) * mean / (1 + mean) ** 2
    assert evaluate_likelihood(Geometric(), np.log(mean), [(count, count)])[0] == pytest.approx(
        expected, rel=1e-5
    )
    draws = Geometric().sample(np.zeros(50_000), np.full(1, mean), (), np.random.default_rng(0))
    assert (draws.mean(), draws.std()) == pytest.approx((reference.mean(), reference.std()), rel=0.02)


def test_public_likelihood_methods_document_their_parameters_and_results():
    for name, method in inspect.getmembers(Likelihood, inspect.isfunction):
        if not name.startswith("_"):
            parameter_section, _ = method.__doc__.split("Parameters\n")[1].split("Returns\n")
            parameters = set(inspect.signature(method).parameters) - {"self"}
            assert all(parameter in parameter_section for parameter in parameters), name
