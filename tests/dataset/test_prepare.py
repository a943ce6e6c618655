"""Randomised tables that combine mixed dtypes, empty cells, absent rows and repeated index labels."""

import numpy as np
import pandas as pd
import pytest

from cenpois_spatial import DataError
from tests.support.county_tables import build_counts, build_map, prepare_counties
from tests.support.problems import prepare_regression

TERMS = ["1", "x", "state", "C(code)", "np.log(x)", "x:state", "flag", "bs(x, df=3)", "day"]


def generate_random_case(seed, is_spatial):
    """Return a table, a formula, a map, an `absent` argument and the other options."""
    rng = np.random.default_rng(seed)

    def choose_one(*choices):
        return choices[rng.integers(len(choices))]

    levels_by_column = choose_one(
        {}, {"sex": ["F", "M"]}, {"year": [2019, 2020, 2022]}, {"year": [1, 2], "age": [20, 60]}
    )
    table = build_counts(**levels_by_column)
    table["deaths"] = rng.poisson(choose_one(4, 10, 10, 30), len(table))
    totals = (
        table.merge(build_map())
        .groupby(choose_one("state", "fips", *levels_by_column))
        .deaths.sum()
        .reset_index()
    )
    days = pd.date_range("2020-01-01", periods=6)
    gdf = build_map(x=rng.uniform(1, 2, 6), code=[1, 2, 1, 2, 3, 3], flag=[True, False] * 3, day=days)
    merged_columns = (
        choose_one([], ["x"], ["state", "code"], ["flag", "day"], list(gdf)[1:])
        if is_spatial
        else list(gdf)[1:]
    )
    table = table.merge(gdf[["fips", *merged_columns]])
    gdf = choose_one(gdf, gdf.assign(population=5000), gdf.convert_dtypes())
    table = table.sample(frac=choose_one(1, 1, 1, 0.8), random_state=rng)
    for name in table:
        if rng.random() < 0.05:
            table[name] = (
                table[name].astype(object).mask(rng.random(len(table)) < 0.15, choose_one(None, "", 0))
            )
        if rng.random() < 0.3:
            table[name] = table[name].astype(choose_one(object, str, "category", "string"))
    table = choose_one(table, table.convert_dtypes(), table.set_axis([0] * len(table)))
    strata = [name for name in levels_by_column if name != "year"]
    formula = f"deaths ~ {' + '.join([choose_one(*TERMS), choose_one('1', '1', 'state'), *strata])}"
    options = {
        "censoring": choose_one(None, (0, 9), (1, 9)),
        "blank": choose_one("missing", "missing", (0, 9)),
        "time": choose_one("year", None) if "year" in levels_by_column else None,
        "totals": choose_one(None, totals),
    }
    return table, formula, gdf, choose_one(None, "missing", "missing", "zero"), options


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
def test_random_table_gives_a_consistent_problem_or_raises_data_error():
    seeds, prepared_count = range(150), 0
    for seed in seeds:
        is_spatial = seed % 4 != 0
        table, formula, gdf, absent, options = generate_random_case(seed, is_spatial)
        try:
            if is_spatial:
                problem = prepare_counties(table, formula, gdf, absent=absent, **options)
            else:
                problem = prepare_regression(table, formula, population="population", **options)
        except DataError:
            continue
        prepared_count += 1
        assert np.isfinite(problem.design.matrix).all() and len(problem.table) == len(problem.low), seed
        counts = pd.to_numeric(table.deaths.astype(object), errors="coerce").to_numpy(float)
        low, high = problem.align_to_input(problem.low), problem.align_to_input(problem.high)
        assert not ((counts < low) | (counts > high)).any(), seed
        if problem.areas is not None:
            assert np.bincount(problem.area_time).all() and problem.area.max() == 5, seed
    assert prepared_count > 0.7 * len(seeds)
