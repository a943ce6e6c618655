"""The effects of latent terms and covariates."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp


def test_linear_effect_is_slope_times_centred_covariate(county_fit, county_table):
    effect, slope = county_fit.effects["poverty"], county_fit.fixed.loc["poverty"]
    centred_values = effect.index.to_numpy() - county_table["poverty"].mean()
    np.testing.assert_allclose(effect["mean"], centred_values * slope["mean"], atol=1e-3)
    np.testing.assert_allclose(effect["sd"], abs(centred_values) * slope["sd"], rtol=0.02)
    assert list(county_fit.effects) == [*county_fit.terms, "poverty"]


@pytest.mark.parametrize("term", ["rw2(x)", "bs(x, df=6)", "x + rw1(x)"])
def test_covariate_effect_sums_fixed_and_smooth_parts(term):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 400)
    table = pd.DataFrame({"x": x, "y": rng.poisson(300 * np.exp(0.2 * x + 0.3 * np.sin(2 * x)))})
    fit = cp.fit_regression(table, f"y ~ {term}", departures=None)
    curve = fit.effects["x"]["mean"]
    assert np.ptp(curve - 0.2 * curve.index - 0.3 * np.sin(2 * curve.index)) < 0.07
    assert fit.effects["x"].attrs["ordered"]
    assert fit.labelled_ratios.empty


def test_varying_coefficient_includes_fixed_slope(utah_counties):
    rng = np.random.default_rng(0)
    area_ids = utah_counties["fips"]
    slopes = pd.Series(rng.normal(0.03, 0.02, len(area_ids)), area_ids)
    table = pd.DataFrame(
        {"fips": area_ids.repeat(12).to_numpy(), "x": rng.normal(10, 5, 12 * len(area_ids)), "e": 2000}
    )
    table["y"] = rng.poisson(2000 * np.exp(table["fips"].map(slopes) * (table["x"] - 10)))
    fit = cp.fit_spatial(
        utah_counties, "y ~ x + x:iid(fips)", data=table, area="fips", expected="e", departures=None
    )
    np.testing.assert_allclose(fit.effects["x"]["mean"], slopes, atol=0.006)
    summed_slopes = fit.effects["x : iid(fips)"]["mean"] + fit.fixed.loc["x", "mean"]
    np.testing.assert_allclose(fit.effects["x"]["mean"], summed_slopes, atol=2e-4)
    assert fit.effects.get_index_columns("x") == ["fips"]
    assert "the effect of x varies by fips" in fit.methods()


def test_time_effect_is_indexed_by_time_when_its_slope_varies(fit_utah, yearly_table):
    fit = fit_utah(
        yearly_table, "deaths ~ year + year:iid(fips)", time="year", temporal="iid", interaction=None
    )
    assert fit.effects["year"].index.tolist() == [2015, 2016, 2018, 2019]
    assert set(fit.hyper_labels) == set(fit.hyper_densities) == set(fit.hyper.index)
