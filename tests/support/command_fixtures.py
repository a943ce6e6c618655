"""Fixtures that run the command in the test's own process and temporary directory."""

import shlex
from types import SimpleNamespace

import pytest

from cenpois_spatial.cli import main
from cenpois_spatial.cli.arguments import build_file_options, parse_arguments
from cenpois_spatial.pipeline.plan import make_plan
from tests.support.plans import prepare_plan


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cenpois(capsys):
    """Return a function that runs a command line, and returns its `status`, `out` and `err`."""

    def run_command(command_line):
        try:
            status = main(shlex.split(command_line))
        except SystemExit as system_exit:
            status = system_exit.code
        stdout, stderr = capsys.readouterr()
        return SimpleNamespace(status=status, out=stdout, err=stderr)

    return run_command


@pytest.fixture
def refusal(cenpois, tmp_path):
    """Return a function that asserts that `cenpois fit` fails without writing, and returns its error line."""

    def capture_error(arguments):
        initial_paths = set(tmp_path.iterdir())
        result = cenpois(f"fit {arguments} --out refused")
        *warnings, error = result.err.splitlines()
        assert result.status != 0 and error.startswith("cenpois: error: ") and "Unexpected" not in error
        assert all(line.startswith("cenpois: warning: ") for line in warnings)
        assert set(tmp_path.iterdir()) == initial_paths
        return error

    return capture_error


@pytest.fixture
def planned():
    """Return a function that returns the `Plan` and the `Problem` for the arguments of `cenpois fit`."""

    def prepare_command(arguments):
        plan = make_plan(
            build_file_options(parse_arguments(["fit", *shlex.split(arguments), "--out", "unused"]))
        )
        return plan, prepare_plan(plan)

    return prepare_command
