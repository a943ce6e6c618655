import numpy as np
import pytest

from tests.support.assertions import raises_code
from tests.support.county_tables import build_counts, build_map, prepare_counties


@pytest.mark.parametrize(("absent", "bounds"), [("zero", (0, 0)), ((0, 9), (0, 9))])
def test_absent_area_gets_a_fitted_row_with_the_map_population(absent, bounds):
    problem = prepare_counties(build_counts()[1:], gdf=build_map(population=77), absent=absent)
    assert (problem.low[-1], problem.high[-1]) == bounds
    assert (problem.area[-1], problem.exposure[-1], problem.is_fitted[-1]) == (0, 77, True)


def test_merge_suggested_by_the_error_adds_the_absent_cell():
    complete = build_counts(sex=["F", "M"])
    namespace = {"data": complete[1:], "populations": complete.drop(columns="deaths")}
    with raises_code("absent_rows_need_exposure", "blank=(0, 9)") as caught:
        prepare_counties(namespace["data"], "deaths ~ sex", absent=(0, 9))
    code_lines = [line.strip() for line in str(caught.value).splitlines() if line.startswith(" ")]
    exec("\n".join(code_lines), namespace)
    problem = prepare_counties(namespace["data"], "deaths ~ sex", blank=(0, 9))
    assert (problem.low[0], problem.high[0], problem.exposure[0]) == (0, 9, 1000)


def test_area_without_rows_is_predicted_in_each_stratum_and_time():
    table = build_counts(year=[2019, 2020], sex=["F", "M"])[4:]
    table = table.assign(income=table.fips.astype(int) % 7)
    gdf = build_map(poverty=[9.0, 1, 4, 2, 8, 3])
    problem = prepare_counties(table, "deaths ~ sex + poverty + income", gdf, time="year", absent="missing")
    added_rows = problem.table[problem.input_row < 0]
    assert added_rows[["fips", "year", "sex", "poverty"]].to_numpy().tolist() == [
        ["01001", year, sex, 9.0] for year in (2019, 2020) for sex in "FM"
    ]
    assert problem.notes["covariates_at_means"] == {"income": 4} and not problem.is_fitted[-4:].any()
    np.testing.assert_allclose(problem.design.matrix[-4:, 3], 0, atol=1e-12)


def test_area_without_rows_takes_the_map_value_of_a_covariate_in_both_tables():
    gdf = build_map(poverty=[9.0, 1, 4, 2, 8, 3], region=list("nnnsss"))
    problem = prepare_counties(
        build_counts().merge(gdf)[1:], "deaths ~ poverty + region", gdf, absent="missing"
    )
    unstandardized = problem.design.matrix @ np.linalg.inv(problem.design.to_user_units)
    np.testing.assert_allclose(unstandardized[-1], [1, 9, 0], atol=1e-12)
