import numpy as np
import pytest

from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import build_counts, build_map, prepare_counties


def test_strata_are_formula_columns_that_vary_within_areas_and_recur_across_them():
    table = build_counts(year=[2019, 2020], band=[20, 60], sex=["F", "M"])
    table["poverty"] = table.groupby(["fips", "year"]).ngroup() ** 1.5
    table["exposure"] = np.sqrt(table.index)
    formula = "deaths ~ poverty + band * sex + exposure + state"
    problem = prepare_counties(table, formula, time="year")
    assert problem.strata == ["band", "sex"] and list(problem.stratum) == [0, 1, 2, 3] * 12
    assert prepare_counties(table, formula).strata == ["band", "sex"]
    assert prepare_counties(table, formula, strata="sex").strata == ["sex"]


@pytest.mark.parametrize(("levels", "term"), [(["old", "young"], "age"), ([20, 60], "C(age)")])
def test_unmodelled_age_column_raises_unless_strata_is_empty(levels, term):
    table = build_counts(age=levels)
    with raises_code("unadjusted_strata", f'"deaths ~ {term}"'):
        prepare_counties(table)
    assert prepare_counties(table, strata=[]).strata == []


def test_constant_age_column_is_not_a_stratum():
    assert prepare_counties(build_counts(age=["25-34"])).strata == []


def test_recoding_of_age_in_the_formula_adjusts_for_age():
    table = build_counts(age=["old", "young"]).assign(midpoint=[70, 20] * 6)
    assert prepare_counties(table, "deaths ~ midpoint").strata == ["midpoint"]


def test_map_population_in_each_stratum_warns():
    gdf = build_map(population=range(900, 906))
    with warns_code("equal_group_populations", "sex"):
        prepare_counties(build_counts(sex=["F", "M"]).drop(columns="population"), "deaths ~ sex", gdf)


@pytest.mark.parametrize(
    ("sexes", "options", "code", "quoted"),
    [
        (["F", "M", "Both sexes"], {}, "total_among_levels", "'Both sexes'"),
        (["F", None], {}, "empty_stratum", "'sex'"),
        (["F", "M"], {"strata": ["fips"]}, "invalid_argument", "'fips'"),
        (["F", "M"], {"strata": ["race"]}, "missing_column", "'race'"),
    ],
)
def test_invalid_strata_raise(sexes, options, code, quoted):
    with raises_code(code, quoted):
        prepare_counties(build_counts(sex=sexes), "deaths ~ sex", **options)
