"""`fit_many` and `Batch`, on local processes and on a Dask cluster."""

import json
import os
import pickle
import subprocess
import sys
import time
import warnings
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial import many
from cenpois_spatial.geography import contiguity
from tests.support.assertions import raises_code, warns_code

FORMULA = "deaths ~ 1"
FIT_OPTIONS = {"area": "fips", "population": "population", "censoring": (1, 9)}
OPTIONS = FIT_OPTIONS | {"progress": False}
CAUSES = list("abcdefgh")


@pytest.fixture(scope="module")
def counties():
    return cp.us_counties("Maryland")


@pytest.fixture(scope="module")
def table(counties):
    rng = np.random.default_rng(0)
    rows = counties[["fips"]].assign(population=rng.integers(5_000, 200_000, len(counties)))
    rows = rows.merge(pd.DataFrame({"cause": CAUSES}), how="cross")
    rows["deaths"] = rng.poisson(rows.population * 2e-4 * rng.lognormal(0, 0.3, len(rows)))
    return rows.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def separate_fits(counties, table):
    return {
        cause: cp.fit_spatial(counties, FORMULA, data=table[table.cause == cause], **OPTIONS)
        for cause in CAUSES
    }


def fit_many(counties, table, **options):
    return cp.fit_many(counties, FORMULA, data=table, **({"by": "cause"} | OPTIONS | options))


def assert_fits_equal(fits, separate_fits, causes=CAUSES):
    assert list(fits) == causes
    for cause in causes:
        pd.testing.assert_frame_equal(fits[cause].predictor, separate_fits[cause].predictor, rtol=1e-7)
        pd.testing.assert_frame_equal(fits[cause].areas, separate_fits[cause].areas, rtol=1e-7)


@pytest.mark.parametrize("workers", [1, 2])
def test_results_equal_separate_fits(counties, table, separate_fits, workers):
    fits = fit_many(counties, table, workers=workers)
    assert_fits_equal(pickle.loads(pickle.dumps(fits)), separate_fits)
    assert not fits.failed
    areas = fits.areas
    assert areas.crs == counties.crs and areas.columns[0] == "cause" and areas.index.is_unique
    np.testing.assert_allclose(areas.rr[areas.cause == "c"], separate_fits["c"].areas.rr)
    pd.testing.assert_frame_equal(fits.fixed.loc["b"], separate_fits["b"].fixed)
    pd.testing.assert_frame_equal(fits.hyper.loc["b"], separate_fits["b"].hyper)


def test_latent_terms_can_use_map_columns(counties, table):
    gdf = counties.assign(shore=counties["fips"] < "24025", height=np.arange(len(counties)) % 7)
    rows = table[table.cause < "e"].assign(half=lambda rows: rows.cause < "c")
    formula = "deaths ~ cause + corr(cause):icar(fips) + iid(shore) + rw1(height)"
    options = OPTIONS | {"spatial": None, "departures": None}
    fits = cp.fit_many(gdf, formula, data=rows, by="half", workers=1, **options)
    expected = cp.fit_spatial(gdf, formula, data=rows[rows.half], **options)
    pd.testing.assert_frame_equal(fits.hyper.loc[True], expected.hyper)
    pd.testing.assert_frame_equal(fits[True].areas, expected.areas)
    assert len(fits.areas) == 4 * len(counties)


def test_several_by_columns_give_tuple_keys_on_a_map_indexed_by_id(counties, table):
    rows = table[table.cause < "e"].assign(sex=lambda rows: rows.cause.isin(["a", "b"]), kind=1)
    rows.loc[rows.cause.isin(["b", "d"]), "kind"] = 2
    fits = fit_many(counties.set_index("fips"), rows, by=["sex", "kind"], area=None, workers=1)
    assert list(fits) == [(False, 1), (False, 2), (True, 1), (True, 2)]
    assert list(fits.areas.columns[:2]) == ["sex", "kind"]
    assert list(fits.areas.index) == list(counties.fips) * 4


def test_errors_and_warnings_propagate_from_workers(counties, table, separate_fits):
    rows = table.astype({"population": float})
    rows.loc[rows.cause == "b", "deaths"] = 0
    rows.loc[rows.cause.isin(["g", "h"]) & (rows.fips == "24001"), ["deaths", "population"]] = 50, np.nan
    with pytest.warns(cp.DataWarning) as caught:
        fits = fit_many(counties, rows, workers=2)
    dropped_rows, failure = (warning.message for warning in caught)
    assert dropped_rows.code == "missing_exposure" and caught[0].filename == __file__
    assert "cause = g, h" in str(dropped_rows) and "24001" in str(dropped_rows)
    assert failure.code == "group_failed" and "cause = b" in str(failure)
    assert fits.failed["b"].code == "no_positive_count" and "b" not in fits and "Failed, b" in repr(fits)
    assert_fits_equal({"a": fits["a"]}, separate_fits, ["a"])


def test_worker_crash_fails_only_its_own_group(counties, table, separate_fits):
    class ExitOnUnpickling:
        def __reduce__(self):
            return os._exit, (1,)

    rows = table[table.cause < "d"].assign(remark=None)
    rows.loc[rows.cause == "c", "remark"] = ExitOnUnpickling()
    with warns_code("group_failed", "cause = c"):
        fits = fit_many(counties, rows, workers=2)
    assert_fits_equal(fits, separate_fits, ["a", "b"])


def test_totals_are_split_by_group(counties, table):
    rows = table[table.cause < "d"]
    totals = rows.groupby("cause").deaths.sum().reset_index()
    with warns_code("unmatched_totals", "1 totals"):
        supplied_totals = pd.concat([totals[1:], pd.DataFrame({"deaths": [totals.deaths.sum()]})])
        fits = fit_many(counties, rows, totals=supplied_totals, workers=1)
    assert [fit.diagnostics["totals"]["used"] for fit in fits.values()] == [0, 1, 1]
    expected = cp.fit_spatial(counties, FORMULA, data=rows[rows.cause == "c"], totals=totals[2:], **OPTIONS)
    assert_fits_equal({"c": fits["c"]}, {"c": expected}, ["c"])


def test_graph_is_built_once(counties, table, monkeypatch):
    spy = Mock(wraps=contiguity.compute_contiguity)
    monkeypatch.setattr(contiguity, "compute_contiguity", spy)
    fit_many(counties, table[table.cause < "d"], workers=1)
    spy.assert_called_once()


def test_batch_yields_only_the_selected_groups(counties, table, separate_fits):
    batch = many.Batch(counties, FORMULA, data=table, by="cause", **FIT_OPTIONS)
    assert batch.keys == CAUSES
    assert_fits_equal(dict(batch.run(["c", "e"], workers=1)), separate_fits, ["c", "e"])
    assert list(batch.run([])) == []


@pytest.mark.parametrize(
    ("options", "code", "value"),
    [
        ({"by": "Cause"}, "missing_column", "'cause'"),
        ({"by": []}, "invalid_argument", "by="),
        ({"workers": 0}, "invalid_argument", "workers="),
        ({"client": "localhost"}, "invalid_argument", "distributed.Client"),
        ({"totals": pd.DataFrame({"deaths": [900]})}, "missing_column", "cause"),
        ({"population": "people", "workers": 1}, "missing_column", "'people'"),
    ],
)
def test_invalid_arguments_raise_data_error(counties, table, options, code, value):
    with raises_code(code, value):
        fit_many(counties, table, **options)


def test_missing_group_value_is_refused(counties, table):
    with raises_code("missing_group_value", "cause"):
        fit_many(counties, table.assign(cause=table.cause.mask(table.fips == "24001")))


def test_unknown_option_raises_type_error(counties, table):
    with pytest.raises(TypeError, match="famly"):
        fit_many(counties, table, famly="negbin")


def test_script_needs_no_main_guard(table, tmp_path):
    table[table.cause < "c"].to_csv(tmp_path / "rows.csv")
    (tmp_path / "script.py").write_text(
        "import pandas as pd, cenpois_spatial as cp\n"
        f"print(*cp.fit_many(cp.us_counties('MD'), {FORMULA!r}, data=pd.read_csv('rows.csv'),"
        f" by='cause', workers=2, **{OPTIONS}))"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "a b\n"


@pytest.fixture
def cluster(tmp_path):
    """A client of a scheduler and two workers on loopback, and the workers' processes by name."""
    distributed = pytest.importorskip("distributed")
    scheduler_file, processes = tmp_path / "scheduler.json", {}

    def start_process(name, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", scheduler_file]
        with (tmp_path / f"{name}.log").open("w") as log:
            processes[name] = subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log)

    try:
        start_process("scheduler", "scheduler", "--port", "0")
        for name in ("first", "second"):
            start_process(name, "worker", "--no-nanny", "--nthreads", "1", "--name", name)
        deadline = time.monotonic() + 120
        while (
            not (scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)
        with distributed.Client(
            json.loads(scheduler_file.read_text())["address"], set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def test_cluster_results_equal_local_results_after_a_worker_is_killed(
    counties, table, separate_fits, cluster
):
    client, processes = cluster
    rows = pd.concat([table.assign(cause=table.cause + "+" * i) for i in range(4)])
    outcomes = many.Batch(counties, FORMULA, data=rows, by="cause", **FIT_OPTIONS).run(client=client)
    fits = dict([next(outcomes)])
    # Each worker now holds queued tasks or results that have not been collected.
    processes["second"].kill()
    fits |= outcomes
    assert len(fits) == 32 and len(client.nthreads()) == 1
    for cause, fit in fits.items():
        assert_fits_equal({cause[0]: fit}, separate_fits, [cause[0]])

    with warnings.catch_warnings(action="ignore"):
        fits = fit_many(counties, table.assign(deaths=table.deaths * (table.cause != "a")), client=client)
    assert list(fits.failed) == ["a"]
    assert_fits_equal(fits, separate_fits, CAUSES[1:])


@pytest.mark.parametrize("by", ["state", "region"])
def test_by_column_that_partitions_the_map_gives_each_group_its_own_areas(by):
    gdf, table = cp.us_counties(["UT", "WY"]), cp.simulate_counties(["UT", "WY"])
    table["region"] = np.where(table["fips"] < "50", "Utah", "Wyoming")
    options = {"area": "fips", "population": "population"}
    fits = cp.fit_many(gdf, FORMULA, data=table, by=by, workers=1, **options)
    expected = cp.fit_spatial(gdf[gdf.state == "Wyoming"], FORMULA, data=table[table.fips > "50"], **options)
    pd.testing.assert_frame_equal(fits["Wyoming"].areas, expected.areas, rtol=1e-7)
    assert fits.areas["fips"].tolist() == gdf["fips"].tolist()


def test_state_group_includes_its_retired_counties_and_counties_without_rows():
    gdf, table = cp.us_counties(["AK", "WY"]), cp.simulate_counties(["AK", "WY"])[:-1]
    table = pd.concat([table, table[:2].assign(fips=["02201", "72001"])], ignore_index=True)
    options = {"by": "state", "workers": 1, "area": "fips", "population": "population", "absent": "missing"}
    with warns_code("areas_off_map", "02201") as caught:
        fits = cp.fit_many(gdf, FORMULA, data=table, **options)
    assert len(caught) == 2 and any("72001" in str(warning.message) for warning in caught)
    assert list(fits["Alaska"].diagnostics["areas_left_out"]) == ["02201"]
    assert len(fits["Wyoming"].areas) == 23
    with raises_code("unknown_area_id", "77777"):
        cp.fit_many(gdf, FORMULA, data=table.replace("72001", "77777"), **options)
