import warnings
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import cenpois_spatial as cp
from cenpois_spatial.engine.linalg import threads

pytestmark = pytest.mark.usefixtures("solver_name")

MODEL_OPTIONS = [{}, {"family": "negbin"}, {"spatial": "leroux"}, {"time": "year"}]
COLUMNS = {"area": "fips", "population": "population"}


def test_concurrent_fits_equal_sequential_fits_and_restore_global_settings():
    counties, deaths = cp.us_counties("MD"), cp.simulate_counties("MD", years=range(2018, 2021))

    def compute_area_table(options):
        return cp.fit_spatial(counties, "deaths ~ np.log(poverty)", data=deaths, **COLUMNS, **options).areas

    sequential_tables = [compute_area_table(options) for options in MODEL_OPTIONS]
    global_settings = list(warnings.filters), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        concurrent_tables = list(pool.map(compute_area_table, MODEL_OPTIONS * 2))
    for actual, expected in zip(concurrent_tables, sequential_tables * 2, strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-6)
    assert (list(warnings.filters), threadpool_info()) == global_settings


def test_concurrent_samples_of_one_fit_equal_a_sequential_sample():
    fit = cp.fit_spatial(cp.us_counties("MD"), "deaths ~ 1", data=cp.simulate_counties("MD"), **COLUMNS)
    with ThreadPoolExecutor(4) as pool:
        samples = list(pool.map(lambda _: fit.sample(200, seed=1).rr, range(8)))
    for actual in samples:
        pd.testing.assert_frame_equal(actual, fit.sample(200, seed=1).rr)


def test_results_do_not_depend_on_worker_count(monkeypatch):
    counties, deaths = cp.us_counties("MD"), cp.simulate_counties("MD", years=range(2018, 2021), ages=True)
    deaths = deaths[deaths["age"] > "6"]
    # Run every task on two threads, however short it is and however many cores the machine has.
    monkeypatch.setattr(threads, "_MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(threads, "_worker_count", ContextVar("worker_count", default=2))

    def compute_tables():
        fit = cp.fit_spatial(
            counties, "deaths ~ age + sex", data=deaths, time="year", progress=False, **COLUMNS
        )
        return (
            fit.predictor,
            fit.hyper,
            fit.areas,
            fit.rates("sex"),
            fit.forecast(1),
            fit.effects["rw1(year)"],
        )

    with threads.limit_workers(1):
        single_thread_tables = compute_tables()
    for actual, expected in zip(compute_tables(), single_thread_tables, strict=True):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-6)
