"""The forms of the `by` argument."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.results.reference import AGE_LABELS, assert_summary_matches_draws, compute_rate_draws
from tests.support.assertions import raises_code


def test_mappings_and_series_give_same_groups(stratified_fit, stratified_table, utah_counties):
    regions = {fips: "North" if int(fips) % 4 == 1 else "South" for fips in utah_counties["fips"]}
    expected = stratified_fit.rates([{"fips": regions}, "sex"])
    table = stratified_table.assign(region=stratified_table["fips"].map(regions))
    assert_summary_matches_draws(expected, compute_rate_draws(stratified_fit, table, ["region", "sex"]))
    for by in [
        {"fips": {int(fips): region for fips, region in regions.items()}},
        pd.Series(regions, name="region"),
        pd.Series(regions, name="fips"),
        pd.Series(regions, name="region").rename_axis("fips").iloc[::-1],
        table["region"],
        utah_counties["fips"].map(regions).rename("region"),
    ]:
        pd.testing.assert_frame_equal(stratified_fit.rates([by, "sex"]), expected)


def test_mapping_can_omit_values_or_group_ages(stratified_fit):
    single_county = stratified_fit.rates({"fips": {"49035": "Salt Lake"}})
    np.testing.assert_allclose(single_county["upper"], stratified_fit.rates("fips").loc["49035", "upper"])
    age_bands = {age: "65+" if age in AGE_LABELS[-3:] else "0-64" for age in AGE_LABELS}
    rates = stratified_fit.rates({"age": age_bands}, age="age")
    assert rates["ages"].tolist() == ["ages 0 to 64", "ages 65 and over"]


def test_by_accepts_map_columns_and_map_index(stratified_fit, utah_counties, county_table):
    rates = stratified_fit.rates("name")
    np.testing.assert_allclose(rates.loc[utah_counties["name"], "mean"], stratified_fit.areas["rate"])
    assert stratified_fit.rates("age").index.tolist() == AGE_LABELS
    gdf = utah_counties.merge(county_table).set_index(["state", "name"])
    fit = cp.fit_spatial(gdf, "deaths ~ 1", population="population")
    np.testing.assert_allclose(fit.rates("area")["mean"], fit.areas["rate"])


@pytest.mark.parametrize(
    ("by", "code", "quoted_value"),
    [
        ("Sex", "missing_column", "'sex'"),
        ({"fips": "North"}, "invalid_group_mapping", "by="),
        ({"fips": {"Cache": "North"}}, "unmatched_mapping_keys", "49001"),
        ({"fips": {"49001": "A", 49001: "B"}}, "conflicting_group_assignment", "49001"),
        (pd.Series(["A", "B"]), "unaligned_group_series", "by="),
    ],
)
def test_invalid_by_raises_data_error(stratified_fit, by, code, quoted_value):
    with raises_code(code, quoted_value):
        stratified_fit.rates(by)
