"""Small tables for six counties whose neighbour graph is a path."""

import numpy as np
import pandas as pd

from tests.support.problems import prepare_spatial

FIPS = ["01001", "01003", "01005", "02013", "02016", "02020"]
PATH_GRAPH = pd.DataFrame({"from": FIPS[:-1], "to": FIPS[1:]})
POPULATIONS = np.array([48_000, 164_000, 82_000, 637_000, 126_000, 21_000])


def build_map(**columns):
    """Return the map, without geometry: `fips`, `state` and `columns`."""
    return pd.DataFrame({"fips": FIPS, "state": ["AL"] * 3 + ["AK"] * 3, **columns})


def build_counts(**levels_by_column):
    """Return a row for each area and combination of levels, with distinct populations and counts from 10."""
    table = build_map()[["fips"]]
    for name, levels in levels_by_column.items():
        table = table.merge(pd.DataFrame({name: levels}), how="cross")
    return table.assign(deaths=10 + table.index, population=1000.0 + 10 * table.index)


def build_shared_counts(rate=1e-3, **levels_by_column):
    """Return a row for each area and combination of levels, with its area's population and a random count."""
    table = build_counts(**levels_by_column)
    population = np.repeat(POPULATIONS, len(table) // len(POPULATIONS))
    return table.assign(deaths=np.random.default_rng(0).poisson(rate * population), population=population)


def prepare_counties(data, formula="deaths ~ 1", gdf=None, **options):
    """Return the `Problem` for `data` on the six counties, or on `gdf`."""
    options = {"area": "fips", "population": "population", "graph": PATH_GRAPH} | options
    return prepare_spatial(build_map() if gdf is None else gdf, formula, data=data, **options)
