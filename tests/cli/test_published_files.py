"""Tests that the command and `fit_file` agree on every published file."""

import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.cli.console import format_command_message
from cenpois_spatial.pipeline import job

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")


class FitReachedError(cp.DataError):
    """An error that aborts a run before the fit. Equal arguments would give equal results."""


def test_command_and_fit_file_pass_equal_arguments_or_raise_equal_errors(
    shared_directory, cenpois, monkeypatch
):
    calls = []

    def record_call(gdf, data, spec):
        calls.append({"gdf": gdf.drop(columns="geometry"), "data": data, **vars(spec)})
        raise FitReachedError("Reached the fit.")

    monkeypatch.setattr(job, "prepare_problem", record_call)
    monkeypatch.setattr("cenpois_spatial.cli.fit.format_preview", lambda plan: "")
    for input_path in sorted(
        [*shared_directory.glob("data/*/*.csv"), *shared_directory.glob("data/*/*.txt")]
    ):
        with pytest.raises(cp.DataError) as caught:
            cp.fit_file(input_path)
        assert format_command_message(caught.value) in cenpois(f"fit '{input_path}' --out unused").err, (
            input_path.name
        )
        if caught.type is FitReachedError:
            assert_deep_equal(*calls[-2:])
    assert len(calls) >= 2 * 12


def assert_deep_equal(first, second):
    """Assert that two values are equal, recursing into lists and dicts that may contain tables."""
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second)
    elif isinstance(first, dict):
        assert first.keys() == second.keys()
        assert_deep_equal(list(first.values()), list(second.values()))
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_deep_equal(*pair)
    else:
        assert first == second


def test_command_and_fit_file_write_identical_files(shared_directory, cenpois, tmp_path):
    input_path = shared_directory / "data/wonder/pa_opioid_county_year.txt"
    assert cenpois(f"fit '{input_path}' --where 'Year=2016;2017;2018' --out command").status == 0
    written_paths = cp.fit_file(input_path, where={"Year": range(2016, 2019)}).write("python")
    assert {path.name for path in written_paths} == {path.name for path in (tmp_path / "command").iterdir()}
    for path in written_paths:
        if path.suffix in (".csv", ".png"):
            assert path.read_bytes() == (tmp_path / "command" / path.name).read_bytes(), path.name
