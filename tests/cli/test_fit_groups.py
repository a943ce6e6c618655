"""Tests of `cenpois fit --by`."""

import os
from pathlib import Path

import pandas as pd
import pytest

from tests.support.wonder_exports import simulate_county_counts, write_export

BASE_COMMAND = "fit export.txt --by 'Cause of death'"


@pytest.fixture(autouse=True)
def write_cause_export(monkeypatch):
    """Write an export of three causes, one of which has no deaths, and stub the figure and report writers."""
    # Those writers take most of the time of a small fit, and the tests without --by cover them.
    monkeypatch.setattr(
        "cenpois_spatial.outputs.files.writer.write_figure", lambda figure, path: path.touch()
    )
    monkeypatch.setattr(
        "cenpois_spatial.outputs.files.writer.write_report", lambda fit, path, *args: path.touch()
    )
    counts = simulate_county_counts()
    causes = {"../Falls": counts["deaths"], "=Fires": counts["deaths"] * 2 + 1, "Plague": 0}
    table = pd.concat(counts.assign(cause=cause, deaths=deaths) for cause, deaths in causes.items())
    write_export(Path("export.txt"), table, totals=[("cause",), ()])


def test_failed_group_does_not_affect_the_others_and_rerun_skips_written_groups(cenpois):
    command_line = f"{BASE_COMMAND} --workers 1 --out atlas"
    result = cenpois(command_line)
    assert result.status == 1 and "There is no fit for Plague" in result.err
    groups = pd.read_csv("atlas/groups.csv").fillna("")
    assert groups["Cause of death"].tolist() == ["../Falls", "'=Fires", "Plague"]
    assert groups["folder"].tolist() == ["falls", "fires", ""]
    combined_areas = pd.read_csv("atlas/areas.csv")
    fire_areas = combined_areas[combined_areas.pop("Cause of death") == "'=Fires"].reset_index(drop=True)
    pd.testing.assert_frame_equal(fire_areas, pd.read_csv("atlas/fires/areas.csv"))

    original_mtime = os.stat("atlas/falls/areas.csv").st_mtime_ns
    os.remove("atlas/fires/map.png")
    assert "2 groups to fit, 1 already written" in cenpois(command_line).out
    assert os.stat("atlas/falls/areas.csv").st_mtime_ns == original_mtime and os.path.exists(
        "atlas/fires/map.png"
    )

    assert "--force" in cenpois(f"{command_line} --spatial besag").err
    Path("export.txt").write_text(Path("export.txt").read_text().replace("Unreliable", "1.0"))
    assert "--force" in cenpois(command_line).err
    assert os.stat("atlas/falls/areas.csv").st_mtime_ns == original_mtime


def test_dask_scheduler_gives_the_results_of_local_workers(cenpois):
    distributed = pytest.importorskip("distributed")
    command_line = f"{BASE_COMMAND} --where 'Cause of death!=Plague'"
    assert cenpois(f"{command_line} --workers 1 --out local").status == 0
    loopback_options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, **loopback_options
    ) as cluster:
        assert cenpois(f"{command_line} --scheduler {cluster.scheduler_address} --out remote").status == 0
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) == 2
    pd.testing.assert_frame_equal(pd.read_csv("remote/areas.csv"), pd.read_csv("local/areas.csv"))


def test_by_state_restricts_the_map_and_the_totals_to_each_state(cenpois):
    counts = simulate_county_counts(["UT", "WY"])
    counts.insert(0, "state_fips", counts["fips"].str[:2])
    query = ["States: Utah (49); Wyoming (56)"]
    write_export(Path("two.txt"), counts, totals=[("state_fips",), ()], query=query)
    assert cenpois("fit two.txt --by state --workers 1 --out atlas").status == 0
    assert cenpois("fit two.txt --states UT --out utah").status == 0
    pd.testing.assert_frame_equal(pd.read_csv("atlas/utah/areas.csv"), pd.read_csv("utah/areas.csv"))
    combined_areas = pd.read_csv("atlas/areas.csv")
    assert combined_areas.filter(like="state").value_counts().to_dict() == {("Utah",): 29, ("Wyoming",): 23}
