"""Models at and beyond the limits on memory, series length, count range and hyperparameters."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.assertions import raises_code
from tests.support.dense_model import DenseModel, build_lattice, censor_counts

MEMORY_LIMITED_SCRIPT = """
import resource, numpy as np, pandas as pd, psutil, cenpois_spatial as cp
counties, fit_spatial = cp.us_counties(), cp.fit_spatial
table = counties[["fips"]].merge(pd.DataFrame({"year": range(60)}), how="cross").assign(e=10.0, y=12)
limit = psutil.Process().memory_info().vms + 3 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
try:
    fit_spatial(counties, "y ~ 1", data=table, area="fips", expected="e", time="year")
except cp.DataError as error:
    print(error.code, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_model_exceeding_memory_raises_data_error_with_smaller_alternatives():
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert output.startswith("insufficient_memory")
    assert 'interaction="II"' in output
    assert "times in place of 60" in output


def test_rw2_interaction_over_too_many_times_raises_data_error():
    model = DenseModel(build_lattice(20, 20), "iid", np.arange(121), "rw2", "II")
    with raises_code("size_limit", "at most 120", 121):
        model.fit_table(model.build_table().assign(exposure=1.0, y=3), "y ~ 1")


def test_total_of_counts_with_very_wide_ranges_raises_data_error():
    model = DenseModel(build_lattice(2, 2), "iid")
    table = model.build_table().assign(exposure=1.0, y=["10+", "10+", "10+", "4"])
    with raises_code("size_limit", "100,000", "10,000,000"):
        model.fit_table(table, "y ~ 1", totals=table[:1][["y"]].assign(y=10**7))


def test_long_rw2_interaction_fits_on_few_areas():
    model = DenseModel(build_lattice(1, 3), "iid", np.arange(400), "rw2", "II")
    table = model.build_table()
    table = table.assign(exposure=1.0, eta=4 + np.sin(table["year"] / 40 + table["area"]))
    table["y"] = np.random.default_rng(0).poisson(np.exp(table["eta"]))
    predictor = model.fit_table(table, "y ~ 1").predictor
    assert table["eta"].between(predictor["lower"], predictor["upper"]).mean() > 0.9
    assert predictor["sd"].mean() < 0.04


def test_model_with_maximum_hyperparameter_count_converges_and_covers_truth():
    terms = ["corr(group):icar(area)", "corr(group):iid(area)", "corr(parity)"]
    model, rng = DenseModel(build_lattice(8, 8), "bym2", terms=terms), np.random.default_rng(0)
    table = model.build_table(list("abcd"))
    table = table.assign(exposure=30.0, parity=np.where(table["area"] % 2, "p", "q"))
    counts, effects, true_hypers = model.simulate_counts(table, np.log(30), rng)
    fit = model.fit_table(censor_counts(table, counts, 1, 9), "y ~ 1")
    assert len(fit.hyper) == 25
    assert fit.diagnostics["converged"]
    is_covered = pd.Series(true_hypers)[fit.hyper.index].between(fit.hyper["lower"], fit.hyper["upper"])
    assert is_covered.mean() > 0.95 - 3 * np.sqrt(0.05 * 0.95 / len(is_covered))
    assert 0.91 < pd.Series(effects).between(fit.predictor["lower"], fit.predictor["upper"]).mean() < 0.99
