import pytest

from tests.support.simulated_census import write_census


@pytest.fixture(scope="session")
def census_directory(tmp_path_factory):
    return write_census(tmp_path_factory.mktemp("census"))


@pytest.fixture
def simulated_census(census_directory, monkeypatch):
    """The directory of simulated Census Bureau files, which `CENPOIS_CENSUS` names during the test."""
    monkeypatch.setenv("CENPOIS_CENSUS", str(census_directory))
    return census_directory
