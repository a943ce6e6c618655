"""Files of every format open with the model that they were saved with. See stored/README.md."""

import json
import lzma
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.engine.linalg.solvers import get_solver_name
from cenpois_spatial.storage.archive import FORMAT_VERSION
from cenpois_spatial.storage.migrations import pickle_0_1
from tests.storage.changed_defaults import OTHER_TERM, change_model_defaults
from tests.storage.stored.generate import DRAW_COUNT, collect_results
from tests.support.assertions import raises_code, warns_code

STORED_DIRECTORY = Path(__file__).parent / "stored"
STORED_FITS = sorted(STORED_DIRECTORY.glob("version-*/*.cenpois"))
for_each_stored_fit = pytest.mark.parametrize(
    "path", STORED_FITS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


def assert_recorded_results(fit, path):
    """Assert that `fit` has the results that were recorded when the stored fit at `path` was saved."""
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = collect_results(fit, pd.DataFrame(expected["new_rows"]))
    assert actual["names"] == expected["names"]
    for group in ("tables", "seeded_tables"):
        assert actual[group].keys() == expected[group].keys()
        for name, values in expected[group].items():
            # The results were recorded with CHOLMOD. Another solver's ordering gives other draws for a seed.
            if group == "tables" or get_solver_name() == "CHOLMOD":
                np.testing.assert_allclose(actual[group][name], values, rtol=1e-5, atol=1e-7, err_msg=name)
            elif name in ("rates", "predict", "forecast"):
                assert_means_agree(actual[group][name], values)


def assert_means_agree(actual, expected):
    """Assert that two flat lists of (mean, sd) pairs agree to 5 Monte Carlo standard errors."""
    (actual_means, actual_sds), (expected_means, expected_sds) = np.reshape([actual, expected], (2, -1, 2)).mT
    standard_errors = np.hypot(actual_sds, expected_sds) / np.sqrt(DRAW_COUNT)
    assert (np.abs(actual_means - expected_means) < 5 * standard_errors).all()


@pytest.fixture
def pickle_path(tmp_path):
    path = tmp_path / "fit.pickle"
    path.write_bytes(lzma.decompress((STORED_DIRECTORY / "release-0.1.0.pickle.xz").read_bytes()))
    return path


def test_every_format_version_has_a_stored_fit():
    expected = {f"version-{version}" for version in range(1, FORMAT_VERSION + 1)}
    assert {path.parent.name for path in STORED_FITS} == expected


@for_each_stored_fit
def test_stored_fit_gives_recorded_results(path):
    assert_recorded_results(cp.load(path), path)


@for_each_stored_fit
def test_stored_fit_keeps_its_model_when_defaults_change(path, monkeypatch, tmp_path):
    change_model_defaults(monkeypatch)
    fit = cp.load(path)
    assert_recorded_results(fit, path)
    assert_recorded_results(cp.load(fit.save(tmp_path / "current.cenpois")), path)


def test_changed_defaults_apply_to_a_new_fit(monkeypatch):
    change_model_defaults(monkeypatch)
    fit = cp.fit_regression(pd.DataFrame({"y": [100, 120, 90]}), "y ~ 1")
    assert fit.terms == [OTHER_TERM.name]
    assert fit.fixed.loc["Intercept", "mean"] < np.log(100) - 0.05


def test_version_1_file_with_full_hyperparameter_sample_opens():
    fit = cp.load(STORED_DIRECTORY / "format-1.cenpois")
    assert fit.fixed["mean"].tolist() == pytest.approx([-9.6186, 0.0641], abs=2e-3)
    assert fit.areas["rate"][:4].tolist() == pytest.approx([19.73, 21.19, 18.01, 26.05], rel=5e-3)
    assert len(fit.forecast(1, draws=20)) == 8


@pytest.mark.parametrize("has_changed_defaults", [False, True])
def test_pickle_is_refitted_with_its_own_model(pickle_path, tmp_path, monkeypatch, has_changed_defaults):
    if has_changed_defaults:
        change_model_defaults(monkeypatch)
    with warns_code("pickle_refitted", pickle_path):
        fit = cp.load(pickle_path)
    # The expected values are the results of release 0.1.0.
    assert fit.fixed["mean"].to_dict() == pytest.approx(
        {"Intercept": -9.6163, "poverty": 0.064, "year": -0.0378}, abs=5e-3
    )
    assert fit.hyper["median"].to_dict() == pytest.approx(
        {"sigma": 0.08, "phi": 0.241, "sigma_time": 0.111}, rel=0.06
    )
    assert fit.areas["rate"][:4].tolist() == pytest.approx([19.39, 20.73, 17.98, 26.07], rel=0.01)
    assert fit.areas.geometry.equals(cp.us_counties("CT").geometry.repeat(3).reset_index(drop=True))
    assert fit.diagnostics["totals"]["used_by"] == ["year"]
    reloaded = cp.load(fit.save(tmp_path / "fit.cenpois"))
    pd.testing.assert_frame_equal(reloaded.forecast(1, draws=20), fit.forecast(1, draws=20))


def test_pickle_with_second_order_interaction_gains_no_slope_term(pickle_path, monkeypatch):
    pickled_fit = pickle_0_1.read_pickle(pickle_path)
    pickled_fit._diagnostics |= {"temporal": "rw2", "interaction": "IV"}
    monkeypatch.setattr(pickle_0_1, "read_pickle", lambda path: pickled_fit)
    with warns_code("pickle_refitted"):
        fit = cp.load(pickle_path)
    assert fit.terms == ["bym2(fips)", "rw2(year)", "icar(fips):rw2(year)"]


def test_pickled_callable_is_not_called(tmp_path):
    marker_directory = tmp_path / "marker"

    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(marker_directory),)

    (tmp_path / "other.pickle").write_bytes(pickle.dumps(DirectoryCreator()))
    with raises_code("unsupported_pickle", "other.pickle"):
        cp.load(tmp_path / "other.pickle")
    assert not marker_directory.exists()
