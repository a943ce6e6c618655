"""Matching of the rows of a table to the areas of a map by id."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.support.assertions import raises_code
from tests.support.county_tables import FIPS, PATH_GRAPH, build_counts, build_map, prepare_counties

ID_CONVERTERS = {
    "text": lambda ids: ids,
    "integer": lambda ids: ids.astype(int),
    "float": lambda ids: ids.astype(float),
    "nullable": lambda ids: ids.astype(int).astype("Int64"),
    "category": lambda ids: ids.astype("category"),
    "padded float text": lambda ids: " " + ids.astype(float).astype(str),
}


@pytest.mark.parametrize("map_format", ID_CONVERTERS)
@pytest.mark.parametrize("data_format", ID_CONVERTERS)
def test_rows_match_areas_in_any_order_and_dtype(map_format, data_format):
    table = build_counts(sex=["F", "M"]).sample(frac=1, random_state=1)
    gdf = build_map(poverty=np.arange(6.0) ** 2).sample(frac=1, random_state=2)
    problem = prepare_counties(
        table.assign(fips=ID_CONVERTERS[data_format](table.fips)),
        "deaths ~ sex + poverty",
        gdf.assign(fips=ID_CONVERTERS[map_format](gdf.fips)),
    )
    assert list(gdf.fips.iloc[problem.area]) == list(table.fips)
    assert list(problem.table.poverty) == [FIPS.index(code) ** 2 for code in table.fips]
    assert list(problem.low) == list(table.deaths) and problem.input_index.equals(table.index)
    np.testing.assert_array_equal(
        problem.areas.adjacency.toarray(), abs(np.subtract.outer(gdf.index.values, gdf.index.values)) == 1
    )


def test_fit_is_invariant_to_row_order_and_covariate_scale():
    gdf, table = cp.us_counties("MD"), cp.simulate_counties("MD", years=range(2018, 2021))
    options = {"area": "fips", "population": "population", "time": "year"}
    fit = cp.fit_spatial(gdf, "deaths ~ poverty", data=table, **options)
    transformed_table = table.assign(fips=table.fips.astype(int), poverty=table.poverty * 1e6 + 1e9)
    transformed_fit = cp.fit_spatial(
        gdf[::-1], "deaths ~ poverty", data=transformed_table.sample(frac=1, random_state=0), **options
    )
    standardized_difference = (transformed_fit.predictor - fit.predictor).div(fit.predictor["sd"], axis=0)
    assert standardized_difference.abs().to_numpy().max() < 0.005


def test_input_tables_are_neither_mutated_nor_aliased():
    gdf, table = build_map(), build_counts(sex=["F", "M"])
    problem = prepare_counties(table, "deaths ~ sex", gdf, censoring=(1, 12))
    assert gdf.equals(build_map()) and table.equals(build_counts(sex=["F", "M"]))
    table.loc[0, "population"], gdf.loc[0, "state"] = 5.0, "XX"
    assert problem.exposure[0] == problem.table.population[0] == 1000
    assert problem.areas.frame.state[0] == "AL"


def test_stored_map_excludes_count_and_rate_columns():
    gdf = build_counts().assign(name="n", state="s", crude_rate=1.0)
    assert list(prepare_counties(None, gdf=gdf).areas.frame) == ["fips", "name", "state"]


@pytest.mark.parametrize("area", ["fips", None])
def test_ids_times_and_strata_are_read_from_index_levels(area):
    table = build_counts(year=[2019, 2020], age=["old", "young"]).assign(deaths=10, population=50)
    grouped = table.groupby(["fips", "year", "age"]).sum()
    problem = prepare_counties(grouped, "deaths ~ age", build_map().set_index("fips"), area=area, time="year")
    assert list(problem.area_time) == list(np.arange(24) // 2) and problem.strata == ["age"]
    assert problem.input_index.equals(grouped.index)
    with pytest.raises(cp.DataError, match=r"\bage\b"):
        prepare_counties(grouped, gdf=build_map().set_index("fips"), area=area, time="year")


@pytest.mark.parametrize("rows", [slice(None), slice(1, None), [3, 1, 0, 5]])
def test_row_numbers_are_not_used_as_ids(rows):
    table = build_counts()[::-1].reset_index(drop=True).iloc[rows]
    for data in (table, table.rename(columns={"fips": "GEOID"})):
        with raises_code("area_column_required", "area="):
            prepare_counties(data, area=None, graph=np.eye(6), absent="missing")
    map_subset = build_counts().iloc[rows]
    problem = prepare_counties(map_subset, area=None, graph=np.eye(6), absent="missing")
    assert list(problem.area[: len(table)]) == list(map_subset.index)


def test_known_unmapped_codes_are_excluded_with_warning():
    unmapped_rows = pd.DataFrame({"fips": ["72001", "09110", "01999"], "deaths": 20, "population": 900})
    with pytest.warns(cp.DataWarning, match="01999.*09110.*72001"):
        problem = prepare_counties(pd.concat([unmapped_rows, build_counts()], ignore_index=True))
    assert sorted(problem.notes["areas_left_out"]) == ["01999", "09110", "72001"]
    np.testing.assert_array_equal(problem.align_to_input(problem.low), [np.nan] * 3 + list(range(10, 16)))


def test_empty_rows_are_skipped():
    problem = prepare_counties(build_counts().reindex([0, 1, 9, 2, 3, 4, 5]))
    assert problem.notes["rows_left_out"] == {"empty": 1} and list(problem.input_row) == [0, 1, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("data", "options", "code", "values"),
    [
        (build_counts().replace("01003", "01777"), {}, "unknown_area_id", ["'fips'", "1 ids", "01777"]),
        (build_counts().replace("01003", "46113"), {}, "unknown_area_id", ["46113", "recode_counties"]),
        (build_counts().replace("01003", None), {}, "missing_area_id", ["data", "rows 1"]),
        (build_counts(), {"gdf": build_map().replace("01003", "01001")}, "duplicate_area_id", ["01001"]),
        (build_counts(), {"gdf": build_map().replace("01003", None)}, "missing_area_id", ["map", "rows 1"]),
        (build_counts(), {"area": "FIPS"}, "missing_column", ["'FIPS'", "'fips'"]),
        (build_counts().rename(columns={"fips": "code"}), {}, "missing_column", ["'fips'", "in the data"]),
        (build_counts(), {"area": build_counts().fips}, "invalid_argument", ["area=", "Series"]),
        (pd.concat([build_counts(), build_counts().deaths], axis=1), {}, "duplicate_columns", ["deaths"]),
        (build_counts()[:0], {}, "empty_table", []),
        ("deaths.csv", {}, "invalid_argument", ["DataFrame", "str"]),
    ],
)
def test_invalid_table_or_ids_raise_data_error(data, options, code, values):
    with raises_code(code, *values):
        prepare_counties(data, **options)


def test_duplicate_rows_raise_data_error():
    with pytest.raises(cp.DataError, match=r"2 rows.*01001"):
        prepare_counties(pd.concat([build_counts(), build_counts()[:1]]))


def test_merged_counties_are_separate_rows_of_one_area():
    table = pd.concat([build_counts(), build_counts()[:1]]).assign(source_fips=[*FIPS, "01000"])
    assert list(prepare_counties(table, graph=PATH_GRAPH).area) == [0, 1, 2, 3, 4, 5, 0]
