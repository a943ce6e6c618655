from pathlib import Path

import pytest

import cenpois_spatial as cp
from tests.support.wonder_exports import simulate_county_counts, write_export


@pytest.fixture(scope="session")
def ohio_counts():
    return simulate_county_counts("OH")


@pytest.fixture
def fill_ohio_export(ohio_counts):
    """Return a function that gives the exposure of an export that omits its small counts, in sorted order."""

    def fill_populations(populations, counts=ohio_counts, years="2019"):
        query = ["States: Ohio (39)", f"Year/Month: {years}"]
        file = write_export(Path("export.txt"), counts, query=query, show_zeros=False, show_suppressed=False)
        cells = cp.read_wonder(file, population=populations)
        return cells.sort_values([name for name in ("fips", "age", "sex") if name in cells])["population"]

    return fill_populations
