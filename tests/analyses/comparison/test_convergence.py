"""Tests of R-hat and the effective sample size."""

import numpy as np
import pytest
from scipy import signal

from cenpois_spatial.analyses.comparison.convergence import compute_diagnostics


def test_diagnostics_detect_autocorrelation_and_differences_between_chains():
    noise = np.random.default_rng(0).normal(size=(4, 20_000))
    r_hat, ess = compute_diagnostics(signal.lfilter([1], [1, -0.8], noise))
    assert r_hat < 1.005 and ess == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)
    assert compute_diagnostics(noise + np.c_[[0, 0, 0, 1]])[0] > 1.05
    assert compute_diagnostics(noise * [[1], [1], [1], [4]])[0] > 1.05
    assert compute_diagnostics(np.vstack([noise[:3], np.zeros(20_000)])) == (np.inf, 0)


@pytest.mark.parametrize(
    ("autocorrelation", "offset", "length"), [(0, 0, 500), (0.8, 0, 2001), (0.5, 0.2, 1000), (-0.4, 0, 800)]
)
def test_diagnostics_equal_those_of_arviz(autocorrelation, offset, length):
    arviz = pytest.importorskip("arviz")
    noise = np.random.default_rng(1).standard_t(3, size=(4, length))
    draws = signal.lfilter([1], [1, -autocorrelation], noise) + np.c_[[0, 0, 0, offset]]
    r_hat, ess = compute_diagnostics(draws)
    assert r_hat == pytest.approx(float(arviz.rhat(draws)), rel=1e-9)
    assert ess == pytest.approx(float(arviz.ess(draws)), rel=1e-9)
