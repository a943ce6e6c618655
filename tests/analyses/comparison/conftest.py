"""Tables and a reference GLM for the tests of the comparison methods."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import cenpois_spatial as cp
from cenpois_spatial.analyses.comparison.simulation import simulate_rows


@pytest.fixture
def regression_table():
    """Complete counts with log mean 1 + 2·x1 + 3·x2 + 4·x3."""
    return simulate_rows(600, np.random.default_rng(5))


@pytest.fixture
def grouped_table():
    """Complete counts with a population. Those of the group "rare" are all below 10."""
    rng = np.random.default_rng(6)
    table = simulate_rows(240, rng).assign(
        group=["common", "other", "rare"] * 80, population=rng.uniform(50, 400, 240)
    )
    rate = table["group"].map({"common": 0.06, "other": 0.04, "rare": 0.002}) * np.exp(table["x1"])
    return table.assign(y=rng.poisson(rate * table["population"]))


@pytest.fixture
def monthly_table():
    """Monthly counts beside a column `n`, whose name does not determine the exposure unit."""
    months = pd.period_range("2021-01", periods=24, freq="M").astype(str)
    return pd.DataFrame({"month": months, "n": 12_000, "y": np.random.default_rng(7).poisson(30, 24)})


@pytest.fixture
def fit_glm():
    """A function that fits a Poisson GLM with statsmodels."""

    def fit_poisson_glm(table, formula="y ~ x1 + x2 + x3", **options):
        return smf.glm(formula, table, family=sm.families.Poisson(), **options).fit(tol=1e-12)

    return fit_poisson_glm


@pytest.fixture(scope="session")
def iowa_arguments():
    """The arguments of a spatial fit, with more than half of the counts hidden."""
    return {
        "gdf": cp.us_counties("IA"),
        "formula": "deaths ~ poverty",
        "data": cp.simulate_counties("IA", seed=2),
        "area": "fips",
        "population": "population",
    }
