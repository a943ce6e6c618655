import os
import tempfile
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot as plt

import cenpois_spatial as cp

pytest_plugins = ["tests.support.command_fixtures", "tests.support.utah_fixtures"]

matplotlib.use("agg")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach the Census Bureau's server: an empty directory replaces it, in subprocesses too.
_EMPTY_CENSUS_DIRECTORY = tempfile.TemporaryDirectory()
os.environ["CENPOIS_CENSUS"] = _EMPTY_CENSUS_DIRECTORY.name


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def yearly_table():
    """Simulated deaths by county and year, with a gap in 2017."""
    return cp.simulate_counties("UT", years=[2015, 2016, 2018, 2019])


@pytest.fixture(scope="session")
def stratified_table():
    """Simulated deaths by county, age and sex."""
    return cp.simulate_counties("UT", ages=True)


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of published data and reference answers that may exist beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("needs the published data in ../shared")
    return directory
