"""Ratios, differences and ranks of rates."""

import numpy as np
import pytest

from tests.results.reference import (
    SUMMARY_COLUMNS,
    US2000_WEIGHTS,
    assert_summary_matches_draws,
    compute_rate_draws,
)
from tests.support.assertions import raises_code


def test_adjusted_rate_ratios_match_reference(stratified_fit, stratified_table):
    rates = compute_rate_draws(stratified_fit, stratified_table, ["fips", "sex"], US2000_WEIGHTS)
    ratios = rates.div(rates.xs("Female", level="sex"), level="fips")
    assert_summary_matches_draws(stratified_fit.compare_rates(["fips", "sex"], "Female", age="age"), ratios)


def test_differences_from_pooled_rate_match_reference(stratified_fit, stratified_table):
    pooled_rate = compute_rate_draws(stratified_fit, stratified_table.assign(all=0), ["all"]).iloc[0]
    differences = compute_rate_draws(stratified_fit, stratified_table, ["fips"]) - pooled_rate
    table = stratified_fit.compare_rates("fips", measure="difference")
    assert_summary_matches_draws(table, differences)
    np.testing.assert_allclose(table["p_higher"], (differences > 0).mean(axis=1), atol=0.002)


def test_reference_group_given_as_integer_has_ratio_one(stratified_fit):
    ratios = stratified_fit.compare_rates("fips", 49001)
    assert ratios.loc["49001", SUMMARY_COLUMNS].tolist() == [1, 0, 1, 1, 1]


def test_ranks_within_year_match_reference(yearly_fit, yearly_table):
    rates = compute_rate_draws(yearly_fit, yearly_table, ["year", "fips"])
    rank_draws = rates.groupby("year").rank(ascending=False)
    table = yearly_fit.ranks(["year", "fips"])
    np.testing.assert_allclose(table["mean"], rank_draws.mean(axis=1), atol=0.01)
    np.testing.assert_allclose(table["upper"], rank_draws.quantile(0.975, axis=1), atol=1)


@pytest.mark.parametrize(
    ("call_method", "code", "quoted_value"),
    [
        (lambda fit: fit.compare_rates("sex", "Other"), "unknown_reference_group", "Female, Male"),
        (lambda fit: fit.compare_rates("sex", measure="odds"), "invalid_argument", "ratio"),
        (lambda fit: fit.ranks(None), "invalid_argument", "by="),
    ],
)
def test_invalid_comparison_raises_data_error(stratified_fit, call_method, code, quoted_value):
    with raises_code(code, quoted_value):
        call_method(stratified_fit)
