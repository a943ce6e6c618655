"""Attributable cases."""

import numpy as np
import pytest

from tests.results.reference import SUMMARY_COLUMNS, assert_summary_matches_draws
from tests.support.assertions import raises_code


@pytest.mark.parametrize("replacement", [10, lambda poverty: poverty.clip(upper=12)])
def test_attributable_cases_match_reference(county_fit, county_table, replacement):
    draws, poverty = county_fit.sample(1000, seed=0), county_table["poverty"]
    fitted_counts = np.exp(draws.predictor) * county_table["population"]
    poverty_change = (replacement(poverty) if callable(replacement) else replacement) - poverty
    cases = (fitted_counts * -np.expm1(np.outer(draws.fixed["poverty"], poverty_change))).sum(axis=1)
    table = county_fit.attributable({"poverty": replacement})
    assert_summary_matches_draws(table, cases.to_frame("all").T)
    assert table["fraction"].item() == pytest.approx((cases / fitted_counts.sum(axis=1)).mean(), rel=1e-3)


def test_identity_change_attributes_no_cases(fit_utah, county_table):
    fit = fit_utah(county_table, "deaths ~ rw2(poverty)")
    assert fit.attributable({"poverty": lambda poverty: poverty})[SUMMARY_COLUMNS].abs().max(axis=None) < 1e-3


def test_fraction_is_masked_for_small_counts_and_cases_sum_to_total(county_fit):
    table = county_fit.attributable({"poverty": 5}, "fips")
    assert 9 < (table["mean"] / table["fraction"]).min() < np.inf
    assert table["mean"].sum() == pytest.approx(county_fit.attributable({"poverty": 5})["mean"].item())


@pytest.mark.parametrize(
    ("change", "quoted_value"), [({"poverty": 0}, "age, sex"), ({"sex": ["Male"]}, "'sex' must be one value")]
)
def test_invalid_change_raises_data_error(stratified_fit, change, quoted_value):
    with raises_code("invalid_argument", quoted_value):
        stratified_fit.attributable(change)
