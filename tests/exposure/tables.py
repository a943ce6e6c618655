"""Tables of counts and populations for the tests of exposure, and the exposure that they resolve to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.support.plans import build_plan, prepare_file
from tests.support.problems import prepare_spatial
from tests.support.simulated_census import DELAWARE
from tests.support.wonder_exports import write_export

DELAWARE_POPULATIONS = pd.DataFrame({"fips": DELAWARE, "population": [180_000, 560_000, 230_000]})
DELAWARE_DEATHS = pd.DataFrame({"fips": DELAWARE, "deaths": [20, 60, 30]})
RHODE_ISLAND_POPULATIONS = pd.DataFrame(
    {
        "fips": ["44001", "44003", "44005", "44007", "44009"],
        "population": [48_500, 164_000, 82_000, 639_000, 126_000],
    }
)
MONTHS = ["2019-01", "2019-02", "2019-03"]
ANNUAL_RATE = 0.01


def cross_levels(table=DELAWARE_DEATHS, **levels):
    """Return each row of `table` with each combination of `levels`."""
    for name, labels in levels.items():
        table = table.merge(pd.DataFrame({name: labels}), how="cross")
    return table


def build_rhode_island_table(share=1.0, years=1.0, **levels):
    """Return rows with `share` of their county's residents, and their deaths in `years` at `ANNUAL_RATE`."""
    table = cross_levels(RHODE_ISLAND_POPULATIONS, **levels)
    populations = (table.population * share).round()
    deaths = (ANNUAL_RATE * years * populations).round().astype(int)
    return table.assign(population=populations, deaths=deaths)


def prepare_rhode_island(table, formula="deaths ~ 1", **options):
    """Return the `Problem` that `fit_spatial` would fit on the map of Rhode Island."""
    options = {"area": "fips", "population": "population"} | options
    return prepare_spatial(cp.us_counties("RI"), formula, data=table, **options)


parametrize_interfaces = pytest.mark.parametrize(
    "prepare", [prepare_file, prepare_rhode_island], ids=["fit_file", "fit_spatial"]
)


def compute_crude_rate(problem):
    return problem.low.sum() / problem.exposure.sum()


def sum_bundled_totals(years, states="DE"):
    """Return each county's population, summed over `years`."""
    return cp.us_population(years, states=states).groupby("fips")["population"].sum()


def write_query_export(*query, table=DELAWARE_DEATHS, population="Not Applicable", **options):
    """Write a WONDER export of `table`, and return its path. By default `query` selects Delaware."""
    table = table if "population" in table else table.assign(population=population)
    if not any(line.startswith("States") for line in query):
        query = ("States: Delaware (10)", *query)
    return write_export(Path("export.txt"), table, query=query, **options)


def resolve_file_exposure(file, **options):
    """Return the column of exposure that `fit_file` would pass to the fit."""
    plan = build_plan(file, **options)
    return plan.data[plan.spec.population].to_numpy()


def resolve_export_exposure(file, populations=None):
    """Return the exposure of an export, after asserting that `read_wonder` and `fit_file` agree on it."""
    exposure = cp.read_wonder(file, populations)["population"].to_numpy()
    np.testing.assert_allclose(resolve_file_exposure(file, population_file=populations), exposure)
    return exposure
