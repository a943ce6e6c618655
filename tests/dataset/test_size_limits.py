"""Oversized input raises an error before its memory is allocated."""

import subprocess
import sys

import pytest

SCRIPT = """
import resource
import numpy as np, pandas as pd, pytest
from scipy import sparse
from cenpois_spatial import DataError
from cenpois_spatial.geography.graph import build_map_adjacency
from cenpois_spatial.pipeline.groups import split_groups
from tests.support.problems import prepare_regression, prepare_spatial

address_space = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (address_space + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

def build_table(row_count):
    rows = np.arange(row_count, dtype=np.int32)
    return pd.DataFrame({"id": rows, "y": rows % 7, "n": np.int8(9), "a": rows % 251, "b": rows % 241})

def prepare_space_time(area_count, time_count):
    rows = build_table(area_count).assign(t=lambda rows: rows.id % time_count)
    graph = sparse.eye_array(area_count)
    prepare_spatial(rows[["id"]], "y ~ 1", data=rows, area="id", population="n", time="t", graph=graph)

with open("large.graph", "wb") as file:
    file.truncate(3 * 10**8)
for quantity, oversized_call in [
    ("rows", lambda: prepare_regression(build_table(5_000_001), "y ~ 1")),
    ("rows in the map", lambda: build_map_adjacency(build_table(500_001))),
    ("coefficients", lambda: prepare_regression(build_table(200_000), "y ~ C(id)")),
    ("coefficients", lambda: prepare_regression(build_table(200_000), "y ~ C(a):C(b)")),
    ("coefficients", lambda: prepare_regression(build_table(200_000), "y ~ bs(id, df=50000)")),
    ("coefficients", lambda: prepare_regression(build_table(200_000), "y ~ C(id // 2)")),
    ("rows × coefficients", lambda: prepare_regression(build_table(1_100_000), "y ~ C(a)")),
    ("times", lambda: prepare_regression(build_table(20_001), "y ~ 1", time="id")),
    ("areas × times", lambda: prepare_space_time(100_000, 10_000)),
    ("pairs", lambda: build_map_adjacency(build_table(12_000), graph=np.ones((12_000, 12_000), bool))),
    ("bytes", lambda: build_map_adjacency(build_table(9), graph="large.graph")),
    ("groups", lambda: split_groups(build_table(200_000), ["id"], None)),
]:
    with pytest.raises(DataError, match=f"(?i){quantity}.*the limit is"):
        oversized_call()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")
def test_size_limits_raise_within_one_gigabyte_of_memory(tmp_path):
    process = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
