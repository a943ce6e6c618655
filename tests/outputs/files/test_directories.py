"""Staged replacement of an output directory's files."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from cenpois_spatial.outputs.files.directories import stage_directory
from tests.support.assertions import raises_code

EXISTING_FILES = {"a.csv": "old", "b.csv": "old", "c.csv": "old", "notes.txt": "unrelated"}
EXIT_WHILE_STAGING = """
import os, pathlib
from cenpois_spatial.outputs.files.directories import stage_directory
with stage_directory(pathlib.Path("out")):
    os._exit(0)
"""


def read_files(directory):
    """Return the text of every file below `directory`, by its relative path."""
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*.*")}


@pytest.mark.parametrize("failing_index", range(5))
def test_failed_move_preserves_old_and_new_files(tmp_path, monkeypatch, failing_index):
    for name, text in EXISTING_FILES.items():
        (tmp_path / name).write_text(text)
    original_rename, call_indices = Path.rename, count()

    def rename_or_fail(source, target):
        if next(call_indices) == failing_index:
            raise PermissionError(13, "Permission denied")
        return original_rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with (
        raises_code("output_locked", "Permission denied", "new-results"),
        stage_directory(tmp_path, ["c.csv"]) as staging_directory,
    ):
        (staging_directory / "a.csv").write_text("new")
        (staging_directory / "b.csv").write_text("new")
    assert read_files(tmp_path) == EXISTING_FILES | {"new-results/a.csv": "new", "new-results/b.csv": "new"}
    assert set(os.listdir(tmp_path)) == {*EXISTING_FILES, "new-results"}


def test_staging_removes_temporary_directories_of_terminated_processes_only(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, "-c", EXIT_WHILE_STAGING], cwd=tmp_path, env=environment, check=True)
    assert len(list(tmp_path.glob(".cenpois-*"))) == 1
    (tmp_path / ".cenpois-notes").mkdir()
    with stage_directory(tmp_path / "outer") as outer_directory:
        (outer_directory / "a.csv").write_text("outer")
        with stage_directory(tmp_path / "out") as inner_directory:
            (inner_directory / "a.csv").write_text("inner")
    assert set(os.listdir(tmp_path)) == {"outer", "out", ".cenpois-notes"}
    assert (tmp_path / "outer/a.csv").read_text() == "outer"
