import numpy as np
import pandas as pd
import pytest

from tests.support.assertions import raises_code
from tests.support.county_tables import POPULATIONS, build_shared_counts, prepare_counties


@pytest.mark.parametrize(("sentinel", "rows"), [(999, [5]), (9999, [0, 2]), (99, [0, 5]), (8888, [3])])
def test_sentinel_count_raises_unless_declared_as_a_marker(sentinel, rows):
    table = build_shared_counts(1e-4)
    table.loc[rows, "deaths"] = sentinel
    with raises_code("coded_count", f"is {sentinel} for {table.fips[rows[0]]}", "markers="):
        prepare_counties(table)
    assert prepare_counties(table, markers={sentinel: (1, 9)}).is_hidden.sum() == len(rows)


def test_plausible_count_equal_to_a_sentinel_is_exact():
    assert prepare_counties(
        build_shared_counts(1.6e-3).assign(deaths=[80, 270, 99, 999, 200, 35])
    ).is_exact.all()
    assert prepare_counties(build_shared_counts(1e-4).assign(deaths=[5, 16, 8, 60, 12, 99])).is_exact.all()


@pytest.mark.parametrize("rows", [[1], [0, 2]])
def test_hidden_range_far_below_the_expected_count_raises(rows):
    table = build_shared_counts(4e-3).astype({"deaths": object})
    table.loc[rows, "deaths"] = "Suppressed"
    with raises_code("implausible_range", f"for {', '.join(table.fips[rows])}, but"):
        prepare_counties(table, censoring=(1, 15))
    assert prepare_counties(table, markers={"Suppressed": "missing"}).is_fitted.sum() == 6 - len(rows)


def test_hidden_range_or_total_far_above_the_expected_count_raises():
    with raises_code("implausible_range", "02020", "smaller"):
        prepare_counties(build_shared_counts().assign(deaths=[50, 160, 80, 640, 130, "2000+"]))
    table = build_shared_counts().assign(deaths=[50, 160, 80, 640, 130, "5+"])
    with raises_code("implausible_total", "all rows", "far more"):
        prepare_counties(table, totals=pd.DataFrame({"deaths": [9999]}))
    assert prepare_counties(table, totals=pd.DataFrame({"deaths": [1200]})).totals.low == [140]


def test_error_identifies_the_cell_by_area_time_and_stratum():
    table = build_shared_counts(4e-3, year=[2019, 2020], sex=["F", "M"]).astype({"deaths": object})
    table["population"] += 100 * (table.sex == "F")
    table.loc[7, "deaths"] = "<10"
    with raises_code("implausible_range", "01003 (2020 M)"):
        prepare_counties(table, "deaths ~ sex", time="year")


def test_hidden_range_explained_by_a_level_or_by_dispersion_is_accepted():
    by_sex = build_shared_counts(4e-3, sex=["F", "M"]).astype({"deaths": object})
    by_sex.loc[by_sex.sex == "M", ["deaths", "population"]] = np.array(
        [["<10"] * 6, POPULATIONS + 9], object
    ).T
    assert prepare_counties(by_sex, strata=[]).is_hidden.sum() == 6
    assert (
        prepare_counties(build_shared_counts().assign(deaths=[900, "<10", 15, 2000, 40, 300])).is_hidden.sum()
        == 1
    )
    assert prepare_counties(build_shared_counts().assign(deaths=[*["<10"] * 5, 400])).is_hidden.sum() == 5
