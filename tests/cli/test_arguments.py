"""Tests of the command's help, version and usage errors."""

import subprocess
import sys

import cenpois_spatial as cp


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "cenpois_spatial", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "cenpois fit export.txt --out results" in result.stdout
    assert "cenpois_spatial.cli" in result.stderr and "numpy" not in result.stderr


def test_version_flag_prints_the_package_version(cenpois):
    assert cenpois("--version").out == f"cenpois {cp.__version__}\n"


def test_invalid_arguments_give_a_one_line_error(refusal):
    assert "No such file" in refusal("missing.txt")
    assert "TEXT=MEANING" in refusal("missing.txt --markers SD")
    assert "--by" in refusal("missing.txt --workers 2")
