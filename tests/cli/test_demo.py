"""Tests of `cenpois demo` and of the simulated counties that it fits."""

import os

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp


def test_demo_writes_the_published_table_and_the_true_map(cenpois):
    assert cenpois("demo --states NM").status == 0
    assert {"truth.png", "map.png", "report.html"} < set(os.listdir("output"))
    data, truth = pd.read_csv("output/data.csv"), cp.simulate_counties("NM")
    np.testing.assert_array_equal(data["deaths"], truth["deaths"])
    assert not any(name.startswith("true") for name in data)
    assert pd.read_csv("output/areas.csv")["rr"].corr(truth["true_rr"]) > 0.6


def test_simulated_counts_are_seeded_poisson_draws_with_small_counts_hidden():
    table = cp.simulate_counties("OH", years=[2019, 2020], ages=True)
    assert len(table) == 88 * 2 * 11 * 2
    assert table["deaths"].isna().equals(table["true_deaths"].between(1, 9))
    strata = table.groupby(["age", "sex"])
    rate = strata["true_deaths"].transform("sum") / strata["population"].transform("sum")
    county_years = table.assign(mean=table["population"] * rate * table["true_rr"]).groupby(["fips", "year"])
    sums = county_years[["true_deaths", "mean"]].sum()
    assert ((sums["true_deaths"] - sums["mean"]) ** 2 / sums["mean"]).mean() == pytest.approx(1, abs=0.35)
    pd.testing.assert_frame_equal(table, cp.simulate_counties("OH", years=[2019, 2020], ages=True))
    assert not table.equals(cp.simulate_counties("OH", years=[2019, 2020], ages=True, seed=1))
