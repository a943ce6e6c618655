"""Tests of `simulation_study`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from cenpois_spatial.analyses.comparison.simulation import simulate_rows
from cenpois_spatial.outputs.plots.figures import render_off_screen
from tests.support.assertions import raises_code, warns_code


def test_scores_equal_those_of_separate_glms(fit_glm):
    study = cp.simulation_study([7], replicates=12, n=200, methods=["complete_case"], seed=3)
    tables = [simulate_rows(200, np.random.default_rng([3, replicate])) for replicate in range(12)]
    fits, truth = [fit_glm(table[table["y"] >= 7]) for table in tables], np.array([1, 2, 3, 4])
    estimates = np.array([fit.params for fit in fits])
    expected = {
        "hidden": (pd.concat(tables)["y"] < 7).mean(),
        "mean": estimates.mean(axis=0),
        "sd": estimates.std(axis=0, ddof=1),
        "relative_error": np.abs(estimates.mean(axis=0) - truth) / truth,
        "rmse": np.sqrt(((estimates - truth) ** 2).mean(axis=0)),
        "coverage": np.mean([np.abs(fit.params - truth) < 1.96 * fit.bse for fit in fits], axis=0),
    }
    for column, values in expected.items():
        np.testing.assert_allclose(study.table[column], values, atol=1e-6, err_msg=column)


def test_censored_model_is_unbiased_and_hidden_fractions_match_the_design():
    study = cp.simulation_study([4, 12], replicates=120, methods=["censored"], workers=1)
    table, log_mean = study.table, stats.norm(2.2, np.sqrt(0.4**2 + 0.3**2 + 0.2**2))
    expected_fractions = [
        log_mean.expect(lambda eta, high=high: stats.poisson.cdf(high, np.exp(eta)), lb=-3, ub=8)
        for high in (3, 11)
    ]
    np.testing.assert_allclose(table["hidden"].unique(), expected_fractions, atol=0.005)
    assert ((table["mean"] - table["truth"]).abs() < 3.5 * table["sd"] / np.sqrt(120)).all()
    assert 0.92 < table["coverage"].mean() < 0.98
    with render_off_screen():
        plotted_errors = study.plot().axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(plotted_errors, study.summary().loc["censored"])


def test_two_workers_in_a_script_without_a_main_guard_give_the_serial_result(tmp_path):
    options = {"thresholds": [7], "replicates": 4, "n": 200, "seed": 8}
    (tmp_path / "study.py").write_text(
        "import cenpois_spatial as cp\n"
        f"cp.simulation_study(**{options}, workers=2).table.to_pickle('table.pkl')"
    )
    subprocess.run([sys.executable, "study.py"], cwd=tmp_path, check=True)
    actual = pd.read_pickle(tmp_path / "table.pkl").drop(columns="seconds")
    expected = cp.simulation_study(**options, workers=1).table.drop(columns="seconds")
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_failed_replicates_are_counted():
    with warns_code("method_failed", "mle (3 of 6 runs)"):
        table = cp.simulation_study([4, 9999], replicates=3, n=100, methods=["mle"]).table
    assert list(table["failed"]) == [0] * 4 + [3] * 4
    assert table[["mean", "coverage"]].isna().eq(table["failed"] == 3, axis=0).all().all()


@pytest.mark.parametrize(
    ("options", "code", "quoted_value"),
    [
        ({"replicates": 0}, "invalid_argument", "replicates="),
        ({"replicates": 10**9}, "size_limit", "1,000,000,000 replicates"),
        ({"n": 3}, "invalid_argument", "n="),
        ({"thresholds": []}, "invalid_argument", "thresholds="),
    ],
)
def test_invalid_argument_raises_data_error(options, code, quoted_value):
    with raises_code(code, quoted_value):
        cp.simulation_study(**options)
