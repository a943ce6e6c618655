"""Outlier detection on simulated outbreaks, including a small run of benchmarks/departures.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import cenpois_spatial as cp

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
benchmark = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/departures.py")))


@pytest.mark.parametrize(("by_age", "replicate_count"), [(False, 6), (True, 2)])
def test_departures_meet_coverage_and_error_targets(by_age, replicate_count):
    metrics = benchmark.compute_metrics(cp.us_counties("IA"), by_age, replicate_count)
    assert not benchmark.list_missed_targets(metrics), metrics


@pytest.mark.parametrize("ages", [["65+"], list(benchmark.AGES)])
def test_outliers_are_exactly_the_outbreak_cells(ages):
    counties, rng = cp.us_counties("MD"), np.random.default_rng(0)
    table = benchmark.simulate_rates(counties, True, rng)
    table["population"] *= 5
    table = benchmark.simulate_deaths(benchmark.add_outbreaks(table, 3, rng, ages), rng)
    observed = table.drop(columns=["rate", "outbreak"])
    fit = cp.fit_spatial(counties, "deaths ~ age", data=observed, **benchmark.FIT_OPTIONS)
    assert set(fit.outliers.index) == set(table.index[table["outbreak"]])
    assert fit.hyper.loc["sigma_interaction", "mean"] < 0.1


@pytest.mark.parametrize(("spatial", "by_age"), [("bym2", False), ("besag", False), ("bym2", True)])
def test_residual_risk_includes_outlier_effect(spatial, by_age):
    counties, rng = cp.us_counties("IA"), np.random.default_rng(0)
    table = benchmark.simulate_rates(counties, by_age, rng).query("year == 2011").assign(population=1e5)
    table = benchmark.simulate_deaths(benchmark.add_outbreaks(table, 1, rng), rng).drop(columns="year")
    observed, formula = table.drop(columns=["rate", "outbreak"]), "deaths ~ age" if by_age else "deaths ~ 1"
    fit = cp.fit_spatial(
        counties, formula, data=observed, area="fips", population="population", spatial=spatial
    )
    assert set(fit.outliers.index) == set(table.index[table["outbreak"]])
    # Without covariates, the two relative risks differ only by a constant factor.
    assert np.ptp(np.log(fit.areas["rr"] / fit.areas["residual_rr"])) < 0.15
