"""Tests of `cenpois compare`."""

import os

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp

BASE_COMMAND = "compare table.csv --formula 'deaths ~ poverty' --truth true_deaths --out results"


@pytest.fixture
def simulated_table():
    """Simulated counts, which are also written to table.csv."""
    data = cp.simulate_counties("NM")
    data.to_csv("table.csv", index=False)
    return data


@pytest.mark.parametrize("has_map", [True, False])
def test_table_equals_that_of_compare_methods(cenpois, simulated_table, has_map):
    assert (
        cenpois(f"{BASE_COMMAND} --methods censored substitute {'' if has_map else '--no-map'}").status == 0
    )
    map_options = {"gdf": cp.us_counties("NM"), "area": "fips"} if has_map else {}
    options = {"population": "population", "truth": "true_deaths", "methods": ["censored", "substitute"]}
    expected = cp.compare_methods(simulated_table, "deaths ~ poverty", **options, **map_options).table
    np.testing.assert_allclose(pd.read_csv("results/comparison.csv")["estimate"], expected["estimate"])
    assert os.path.exists("results/risks.csv") == has_map


def test_risk_columns_name_the_method_and_the_threshold(cenpois, simulated_table):
    assert cenpois(f"{BASE_COMMAND} --methods censored --thresholds 5 10").status == 0
    assert list(pd.read_csv("results/risks.csv")) == ["fips", "censored_under_5", "censored_under_10"]
