import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cenpois_spatial as cp
from cenpois_spatial.api import prepare_problem
from cenpois_spatial.terms import assemble_model
from cenpois_spatial.terms.fit_spec import FitSpec
from tests.support.dense_model import build_lattice, join_components

ADJACENCY = join_components(build_lattice(3, 4), build_lattice(1, 2), 1)
AREAS = pd.DataFrame({"area": range(len(ADJACENCY))})
LEVELS = {
    "year": range(2010, 2016),
    "age": ["5-24", "25-44", "45-64", "65+"],
    "sex": ["F", "M"],
    "cause": ["asthma", "stroke"],
}


def build_data_options(table):
    """Return the arguments that describe `table`. It has a time dimension if it has the column `year`."""
    options = {"area": "area", "population": "population", "graph": sparse.csr_array(ADJACENCY)}
    return options | {"time": "year" if "year" in table else None}


@pytest.fixture(scope="session")
def simulate_table():
    """A function that simulates counts `y` by area and by the given keys of `LEVELS`."""

    def simulate_counts(*columns):
        levels = {"area": AREAS["area"]} | {column: LEVELS[column] for column in columns}
        table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
        rng = np.random.default_rng(0)
        # Causes share their population.
        population_groups = table.groupby([column for column in levels if column != "cause"]).ngroup()
        table["population"] = rng.integers(2000, 9000, len(table))[population_groups]
        table["x"] = np.sin(table["area"])
        table["state"] = (table["area"] % 3).map("state {}".format)
        return table.assign(y=rng.poisson(table["population"] * 0.004 * np.exp(0.4 * np.cos(table["area"]))))

    return simulate_counts


@pytest.fixture(scope="session")
def fit_table():
    """A function that fits a formula to a table from `simulate_table`."""

    def fit_formula(table, formula, **options):
        return cp.fit_spatial(
            AREAS, formula, data=table, progress=False, **build_data_options(table), **options
        )

    return fit_formula


@pytest.fixture(scope="session")
def build_model(simulate_table):
    """A function that returns the unfitted model for a table by the space-separated `columns`."""

    def assemble_formula(columns, formula_rhs, **options):
        table = simulate_table(*columns.split())
        spec = FitSpec(formula=f"y ~ {formula_rhs}", **build_data_options(table), **options)
        return assemble_model(*prepare_problem(AREAS, table, spec))[2]

    return assemble_formula
