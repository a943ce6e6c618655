"""The choice of solver, and the agreement of whole fits between solvers."""

import os
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.engine.linalg import solvers
from cenpois_spatial.engine.linalg.solvers import SOLVER_VARIABLE, get_solver_name
from tests.support.assertions import raises_code

FIT_SCRIPT = """
import cenpois_spatial as cp
from cenpois_spatial.engine.linalg.solvers import get_solver_name

counts = cp.simulate_counties("MD")
fit = cp.fit_spatial(cp.us_counties("MD"), "deaths ~ 1", data=counts, area="fips", population="population")
print(get_solver_name(), fit.fixed["mean"].iloc[0])
"""


def fit_counties(states="MD", formula="deaths ~ 1", *, years=None, ages=False, totals_by=None, **options):
    """Return a fit of simulated counts, of which the small ones are censored."""
    counts = cp.simulate_counties(states, years=years, ages=ages)
    if totals_by is not None:
        options["totals"] = counts.groupby(totals_by, as_index=False).agg(deaths=("true_deaths", "sum"))
    options |= {"area": "fips", "population": "population"}
    return cp.fit_spatial(cp.us_counties(states), formula, data=counts, progress=False, **options)


def assert_equal_estimates(actual, expected):
    for name in ("fixed", "hyper", "predictor"):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name), rtol=0, atol=1e-6)


@pytest.fixture
def empty_solver_cache(monkeypatch):
    """A state in which CHOLMOD has not been loaded and no solver is requested."""
    monkeypatch.delenv(SOLVER_VARIABLE, raising=False)
    monkeypatch.setattr(solvers, "load_cholmod", cache(solvers.load_cholmod.__wrapped__))


@pytest.mark.usefixtures("cholmod_installation")
@pytest.mark.parametrize(
    ("setting", "expected"), [("", "CHOLMOD"), ("cholmod", "CHOLMOD"), (" SuperLU", "SuperLU")]
)
def test_environment_variable_selects_solver(setting, expected, monkeypatch):
    monkeypatch.setenv(SOLVER_VARIABLE, setting)
    assert get_solver_name() == expected


def test_unknown_solver_name_raises_data_error(monkeypatch):
    monkeypatch.setenv(SOLVER_VARIABLE, "umfpack")
    with raises_code("unknown_solver", SOLVER_VARIABLE, "umfpack", "superlu"):
        fit_counties()


@pytest.mark.usefixtures("cholmod_installation", "empty_solver_cache")
def test_unsupported_cholmod_layout_falls_back_unless_cholmod_is_requested(monkeypatch):
    monkeypatch.setattr("cenpois_spatial.engine.linalg.solvers.cholmod._EXPECTED_DEFAULTS", (0, 0, 0))
    assert get_solver_name() == "SuperLU"
    monkeypatch.setenv(SOLVER_VARIABLE, "cholmod")
    with raises_code("solver_unavailable", SOLVER_VARIABLE, "SuiteSparse", "[cholmod]"):
        get_solver_name()


@pytest.mark.parametrize(
    "module_source",
    [
        pytest.param("raise ImportError('DLL load failed')", id="import fails"),
        pytest.param("", id="no shared library"),
    ],
)
def test_fit_uses_superlu_when_scikit_sparse_is_unusable(module_source, tmp_path):
    (tmp_path / "sksparse").mkdir()
    (tmp_path / "sksparse" / "__init__.py").touch()
    (tmp_path / "sksparse" / "cholmod.py").write_text(module_source)
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r})" + FIT_SCRIPT
    environment = {name: value for name, value in os.environ.items() if name != SOLVER_VARIABLE}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    solver_name, intercept = output.split()
    assert solver_name == "SuperLU"
    assert float(intercept) == pytest.approx(fit_counties().fixed["mean"].iloc[0], abs=1e-6)


@pytest.mark.usefixtures("cholmod_installation")
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"states": None, "formula": "deaths ~ poverty"}, id="national"),
        pytest.param({"states": ["HI", "MA", "WA"]}, id="islands"),
        pytest.param({"spatial": "leroux", "family": "negbin"}, id="leroux"),
        pytest.param({"states": "IA", "years": range(2015, 2021), "time": "year"}, id="space-time"),
        pytest.param({"years": range(2013, 2021), "time": "year", "temporal": "rw2"}, id="rw2"),
        pytest.param({"formula": "deaths ~ age + sex", "ages": True}, id="strata"),
        pytest.param(
            {"states": "NE", "years": [2018, 2019], "time": "year", "totals_by": "year"}, id="totals"
        ),
    ],
)
def test_fits_agree_between_solvers(options, monkeypatch):
    monkeypatch.setenv(SOLVER_VARIABLE, "cholmod")
    expected = fit_counties(**options)
    monkeypatch.setenv(SOLVER_VARIABLE, "superlu")
    assert_equal_estimates(fit_counties(**options), expected)


@pytest.mark.usefixtures("cholmod_installation")
def test_fit_saved_with_cholmod_loads_with_superlu(tmp_path, monkeypatch):
    monkeypatch.setenv(SOLVER_VARIABLE, "cholmod")
    fit = fit_counties(["HI", "IA"], years=[2018, 2019, 2020], time="year")
    fit.save(tmp_path / "fit.cenpois")
    expected_rates = fit.rates("year")
    monkeypatch.setenv(SOLVER_VARIABLE, "superlu")
    loaded = cp.load(tmp_path / "fit.cenpois")
    assert_equal_estimates(loaded, fit)
    # A different elimination order gives different draws from the same seed.
    pd.testing.assert_frame_equal(loaded.rates("year")[["mean"]], expected_rates[["mean"]], rtol=0.005)


@pytest.mark.parametrize("is_large", [False, True])
def test_summary_names_the_solver_and_a_large_fit_says_how_to_get_cholmod(is_large, monkeypatch, capsys):
    monkeypatch.delenv(SOLVER_VARIABLE, raising=False)
    monkeypatch.setattr("cenpois_spatial.engine.linalg.solvers.load_cholmod", ImportError)
    table = pd.DataFrame({"deaths": np.random.default_rng(0).poisson(5, 10_000 if is_large else 100)})
    fit = cp.fit_regression(table, "deaths ~ 1", departures=None)
    assert fit.diagnostics["solver"] == "SuperLU" and "with SuperLU" in fit.summary()
    assert ("[cholmod]" in fit.summary()) == ("[cholmod]" in capsys.readouterr().err) == is_large
