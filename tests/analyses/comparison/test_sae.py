"""Tests of `sae_impute` and `sae_predict`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from tests.support.assertions import raises_code, warns_code

FORMULA = "y ~ x1 + x2 + x3"


def test_imputation_without_a_map_equals_the_glm_prediction(regression_table, fit_glm):
    data = regression_table.set_axis(regression_table.index[::-1] * 3)
    is_hidden = data["y"].between(1, 9)
    expected = data["y"].mask(is_hidden, np.nan).fillna(fit_glm(data[~is_hidden]).predict(data))
    uncapped = cp.sae_impute(None, FORMULA, data=data, censoring=(1, 9), cap=False)
    assert uncapped.index.equals(data.index) and uncapped.name == "y"
    assert (uncapped - expected).abs().max() < 0.52
    assert (uncapped % 1 == 0).all() and uncapped[is_hidden].max() > 9
    capped = cp.sae_impute(None, FORMULA, data=data, censoring=(1, 9))
    pd.testing.assert_series_equal(capped, uncapped.mask(is_hidden, uncapped.clip(1, 9)))


def test_imputation_with_a_map_equals_the_fit_with_hidden_counts_missing(iowa_arguments):
    data = iowa_arguments["data"].sample(frac=1, random_state=0)
    data.loc[data.index[0], ["deaths", "deaths_low", "deaths_high"]] = np.nan
    without_bounds = data.drop(columns=["deaths_low", "deaths_high"])
    eta = cp.fit_spatial(**iowa_arguments | {"data": without_bounds}, blank="missing").predictor["mean"]
    expected = data["deaths"].fillna((data["population"] * np.exp(eta)).round())
    arguments = iowa_arguments | {"data": data}
    pd.testing.assert_series_equal(cp.sae_impute(**arguments, cap=False), expected)
    expected_capped = expected.clip(data["deaths_low"], data["deaths_high"])
    pd.testing.assert_series_equal(cp.sae_impute(**arguments), expected_capped)


def test_imputed_binomial_counts_are_close_to_their_expectation():
    probability = np.tile([0.5, 0.9], 200)
    counts = pd.Series(np.random.default_rng(0).binomial(100, probability))
    table = pd.DataFrame({"y": counts.mask(counts.index < 2), "n": 100, "x": probability > 0.6})
    imputed = cp.sae_impute(None, "y ~ x", data=table, population="n", family="binomial", blank="missing")
    np.testing.assert_allclose(imputed[:2], [50, 90], atol=1)


def test_imputation_warns_or_raises_without_exact_counts(grouped_table):
    grouped_table.loc[grouped_table["group"] == "rare", "y"] = 1
    with warns_code("level_without_exact_counts", "80 hidden cells"):
        cp.sae_impute(None, "y ~ group", data=grouped_table, population="population", censoring=(1, 9))
    with raises_code("no_exact_counts", "'y'"):
        cp.sae_impute(None, "y ~ 1", data=grouped_table, censoring=(1, 999))


def test_prediction_with_one_rate_is_negative_binomial():
    # With a flat prior on the log rate, the posterior of the rate is gamma(ΣY, Σn).
    table = pd.DataFrame({"town": list("abc"), "y": [30, 20, 0], "n": [300, 200, 0], "N": [300, 1200, 50]})
    result = cp.sae_predict(
        None, "y ~ 1", data=table, sampled="n", population="N", by="town", draws=20_000, departures=None
    )
    assert list(result.loc["a", ["unsampled_upper", "total", "total_lower", "rate"]]) == [0, 30, 30, 10_000]
    for town, unsampled_size, sampled_cases in (("b", 1000, 20), ("c", 50, 0)):
        distribution = stats.nbinom(50, 500 / (500 + unsampled_size))
        assert result.loc[town, "unsampled"] == pytest.approx(distribution.mean(), rel=0.005)
        bounds = result.loc[town, ["total_lower", "total_upper"]] - sampled_cases
        assert list(bounds) == pytest.approx(distribution.interval(0.95), abs=1)


def test_prediction_intervals_cover_the_county_totals():
    rng, states = np.random.default_rng(0), ["IA", "MO"]
    table = cp.simulate_counties(states, ages=True).query("age in ['65-74 years', '85+ years']")
    table = table[["fips", "age", "sex", "poverty", "population", "true_deaths"]]
    table["n"] = (table["population"] // 5).mask(table["fips"] == "19001", 0)
    table["y"] = rng.binomial(table["true_deaths"], table["n"] / table["population"])
    options = {"data": table, "area": "fips", "sampled": "n", "population": "population"}
    result = cp.sae_predict(cp.us_counties(states), "y ~ age + sex + poverty", **options)
    truth = table.groupby("fips")["true_deaths"].sum().reindex(result.index)
    assert 0.92 < truth.between(result["total_lower"], result["total_upper"]).mean() < 0.995
    assert result["total"].sum() == pytest.approx(truth.sum(), rel=0.03)
    assert result.loc["19001", "sampled"] == 0 and result.loc["19001", "total"] > 0


@pytest.mark.parametrize(("exposure_unit", "periods_per_year"), [("person_years", 1), ("people", 12)])
def test_predicted_counts_do_not_depend_on_the_exposure_unit(monthly_table, exposure_unit, periods_per_year):
    counties = cp.us_counties("DE")
    # The third county has no rows, so the model adds them.
    table = counties[["fips"]][:2].assign(N=[48_000, 24_000]).merge(monthly_table, how="cross")
    options = {"area": "fips", "time": "month", "sampled": "n", "population": "N", "by": "fips"}
    result = cp.sae_predict(
        counties, "y ~ 1", data=table, absent="missing", exposure_unit=exposure_unit, **options
    )
    case_count, sample_size = monthly_table[["y", "n"]].sum()
    expected_rate = 1e5 * periods_per_year * case_count / sample_size
    assert list(result["sampled"]) == [sample_size, sample_size, 0]
    np.testing.assert_allclose(result["total"], [4 * case_count, 2 * case_count, np.nan], rtol=0.01)
    np.testing.assert_allclose(result["rate"], [expected_rate, expected_rate, np.nan], rtol=0.01)


def test_predicted_total_is_nan_for_a_hidden_count():
    table = pd.DataFrame({"town": list("ab"), "y": ["30", "1-9"], "n": [300, 50], "N": [900, 400]})
    result = cp.sae_predict(None, "y ~ 1", data=table, sampled="n", population="N", by="town")
    assert list(result["total"].isna()) == [False, True] and result["unsampled"].notna().all()


def test_population_below_the_sample_size_raises_data_error():
    table = pd.DataFrame({"y": ["30", "1-9"], "n": [300, 50], "N": [900, 400]})
    with raises_code("sample_exceeds_population", "'n' is below 'N'"):
        cp.sae_predict(None, "y ~ 1", data=table, sampled="N", population="n")
