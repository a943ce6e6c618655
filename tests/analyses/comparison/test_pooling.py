"""Tests of Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from tests.support.assertions import raises_code

FORMULA = "y ~ x1 + x2 + x3"


def test_pooled_values_equal_the_closed_form():
    # The within variance is 4 and the between variance is 1. The total is 4 + (4/3)·1, a quarter of which
    # is between imputations.
    pooled, expected_se = cp.pool([1, 2, 3], [2, 2, 2]).iloc[0], np.sqrt(16 / 3)
    assert list(pooled[["estimate", "se", "df"]]) == pytest.approx([2, expected_se, 32])
    assert list(pooled[["lower", "upper"]]) == pytest.approx(stats.t.interval(0.95, 32, 2, expected_se))
    assert pooled["missing_information"] == pytest.approx((1 / 3 + 2 / 35) / (4 / 3))
    small_sample_df = 1 / (1 / 32 + 1 / (10 / 12 * 9 * 0.75))
    assert cp.pool([1, 2, 3], [2, 2, 2], df=9)["df"][0] == pytest.approx(small_sample_df)
    assert cp.pool([5, 5], [1, 1])["upper"][0] == pytest.approx(5 + 1.959964)


def test_pool_accepts_each_type_of_fit_and_matches_terms_by_name(regression_table, fit_glm):
    tables = [regression_table[:300], regression_table[300:]]
    glm_fits = [fit_glm(table) for table in tables]
    expected = cp.pool(glm_fits)
    assert list(expected.index) == ["Intercept", "x1", "x2", "x3"]
    from_series = cp.pool([fit.params for fit in glm_fits], [fit.bse[::-1] for fit in glm_fits])
    pd.testing.assert_frame_equal(from_series, expected)
    from_mle = cp.pool(cp.fit_mle(table, FORMULA) for table in tables)
    pd.testing.assert_frame_equal(from_mle, expected, rtol=1e-4)
    from_posteriors = cp.pool(cp.fit_regression(table, FORMULA, departures=None) for table in tables)
    pd.testing.assert_frame_equal(from_posteriors.iloc[:, :2], expected.iloc[:, :2], rtol=0.02)


@pytest.mark.parametrize(
    "arguments", [([1], [1]), ([1, 2], [1]), ([1, np.nan], [1, 1]), ([1, 2], [1, -1]), ([1, 2],), ([],)]
)
def test_invalid_estimates_raise_data_error(arguments):
    with raises_code("invalid_argument"):
        cp.pool(*arguments)
