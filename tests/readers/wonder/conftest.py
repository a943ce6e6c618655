"""Fixtures for the tests of the WONDER reader."""

import pytest

from tests.support.wonder_exports import simulate_county_counts, write_export


@pytest.fixture(scope="module")
def counts():
    """The uncensored deaths of Wyoming's counties in two years."""
    return simulate_county_counts(years=[2019, 2020])


@pytest.fixture
def write_table(tmp_path):
    """A function that writes a table as an export, and returns its path."""
    return lambda table, **options: write_export(tmp_path / "export.txt", table, **options)
