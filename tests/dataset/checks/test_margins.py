import pandas as pd
import pytest

from tests.support.assertions import raises_code
from tests.support.county_tables import build_counts, prepare_counties


@pytest.mark.parametrize("label", ["All age groups", "Any", "0+", "Total", "0-110", "All Ages (crude)"])
@pytest.mark.parametrize("options", [{"formula": "deaths ~ band"}, {"strata": []}])
def test_level_for_all_ages_raises(label, options):
    with raises_code("total_among_levels", label):
        prepare_counties(build_counts(band=["0-17", "18-64", "65+", label]), **options)


@pytest.mark.parametrize(
    ("ages", "code"),
    [(["0-64", "65-74", "75+", "65+"], "total_among_levels"), (["0-24", "15-44", "45+"], "overlapping_ages")],
)
def test_overlapping_ages_raise(ages, code):
    with raises_code(code, "'age'"):
        prepare_counties(build_counts(age=ages), "deaths ~ age")


def test_age_groups_may_differ_between_years():
    earlier, later = (
        build_counts(year=[2009], age=["0-84", "85+"]),
        build_counts(year=[2010], age=["0-84", "85-94", "95+"]),
    )
    assert prepare_counties(
        pd.concat([earlier, later]), "deaths ~ age", time="year", absent="missing"
    ).is_fitted.all()


@pytest.mark.parametrize("level", [0, 99])
def test_numeric_level_is_a_total_if_it_equals_the_sum_of_the_others(level):
    parts = build_counts(agegrp=[1, 2, 3])
    total = parts.groupby("fips", as_index=False)[["deaths", "population"]].sum().assign(agegrp=level)
    with raises_code("total_among_levels", f"'agegrp' has {level} "):
        prepare_counties(pd.concat([parts, total]), "deaths ~ C(agegrp)")
    not_total = total.assign(deaths=3 * total.deaths)
    assert prepare_counties(pd.concat([parts, not_total]), "deaths ~ C(agegrp)").is_fitted.all()


def test_any_and_both_are_ordinary_levels_of_a_non_demographic_column():
    assert prepare_counties(build_counts(cover=["Any", "None", "Both"]), "deaths ~ cover").strata == ["cover"]
