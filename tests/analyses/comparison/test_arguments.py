"""Tests of the arguments that the comparison functions share."""

import numpy as np
import pytest

import cenpois_spatial as cp
from tests.support.assertions import raises_code

INTERCEPT_ESTIMATORS = {
    "fit_mle": lambda table, **options: cp.fit_mle(table, "y ~ 1", **options).fixed["estimate"],
    "fit_mcmc": lambda table, **options: cp.fit_mcmc(table, "y ~ 1", **options).fixed["mean"],
    "compare_methods": lambda table, **options: cp.compare_methods(table, "y ~ 1", **options).table[
        "estimate"
    ],
}


@pytest.mark.parametrize("function_name", INTERCEPT_ESTIMATORS)
def test_exposure_unit_determines_whether_monthly_rates_are_annualised(monthly_table, function_name):
    estimate_intercepts = INTERCEPT_ESTIMATORS[function_name]
    with raises_code("ambiguous_exposure_unit", "exposure_unit="):
        estimate_intercepts(monthly_table, population="n")
    monthly_rate = monthly_table["y"].sum() / monthly_table["n"].sum()
    for unit, expected_rate in {"person_years": monthly_rate, "people": 12 * monthly_rate}.items():
        intercepts = estimate_intercepts(monthly_table, population="n", exposure_unit=unit)
        np.testing.assert_allclose(np.exp(intercepts), expected_rate, rtol=0.01)


def test_fixed_effects_method_rejects_a_latent_term(grouped_table):
    with raises_code("unsupported_latent_term", "iid(group)"):
        cp.fit_mle(grouped_table, "y ~ x1 + iid(group)")


@pytest.mark.parametrize("options", [{"absent": "zero"}, {"area": "group"}, {"per": 1000}])
def test_fixed_effects_method_rejects_an_option_that_it_does_not_use(grouped_table, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        cp.fit_mle(grouped_table, "y ~ x1", **options)
