"""Predictions and forecasts, against the fit's joint draws and known true values."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.results.reference import SUMMARY_COLUMNS, assert_summary_matches_draws
from tests.support.assertions import raises_code


def test_prediction_of_fitted_rows_equals_fitted_rates(stratified_fit, stratified_table):
    rows = stratified_table.sample(40, random_state=0)
    respelled_rows = rows.assign(fips=rows["fips"].astype(int), sex=rows["sex"].str.lower())
    expected_draws = 1e5 * np.exp(stratified_fit.sample(1000, seed=0).predictor).T.loc[rows.index]
    assert_summary_matches_draws(
        stratified_fit.predict(respelled_rows[["sex", "age", "fips"]]), expected_draws
    )


def test_prediction_applies_fitted_transforms_to_new_values():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.uniform(1, 5, 300), "g": pd.Categorical(rng.choice(list("ab"), 300), list("ba"))}
    )
    table["y"] = rng.poisson(20 * table["x"])
    new_rows = pd.DataFrame({"x": [1.5, 4.0], "g": "a"}, ["one", "two"])
    formula = "y ~ bs(x, df=4) + g:scale(np.log(x)) + g"
    predicted = cp.fit_regression(table, formula, departures=None).predict(new_rows)
    extended_table = pd.concat([table, new_rows.astype(table[["g"]].dtypes)])
    refit = cp.fit_regression(extended_table, formula, blank="missing", departures=None)
    np.testing.assert_allclose(predicted["median"], np.exp(refit.predictor["median"][-2:]), rtol=0.005)
    assert predicted.index.tolist() == ["one", "two"]


def test_prediction_for_new_level_has_sd_of_fitted_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(200), "y": rng.poisson(200 * np.exp(rng.normal(0, 0.4, 200)))})
    fit = cp.fit_regression(table, "y ~ iid(g)", departures=None)
    predicted = fit.predict(pd.DataFrame({"g": [999]})).iloc[0]
    log_sd = np.log(predicted["upper"] / predicted["lower"]) / (2 * 1.96)
    assert log_sd == pytest.approx(np.log(table["y"]).std(), rel=0.1)


def test_forecast_equals_prediction_of_last_rows_at_future_times(yearly_fit, yearly_table):
    original_areas, last_rows = yearly_fit.areas, yearly_table[yearly_table["year"] == 2019]
    future_rows = pd.concat([last_rows.assign(year=2020), last_rows.assign(year=2021)]).set_index(
        ["fips", "year"]
    )
    forecast, predicted = yearly_fit.forecast(2), yearly_fit.predict(future_rows)
    pd.testing.assert_frame_equal(forecast[SUMMARY_COLUMNS], predicted.sort_index(), rtol=1e-4)
    weighted_sums = (predicted["mean"] * future_rows["population"]).groupby("year").sum()
    pooled_rates = weighted_sums / last_rows["population"].sum()
    np.testing.assert_allclose(yearly_fit.forecast(2, by=[])["mean"], pooled_rates, rtol=1e-4)
    interval_widths = np.log(forecast["upper"] / forecast["lower"]).groupby("year").mean()
    assert interval_widths.is_monotonic_increasing
    pd.testing.assert_frame_equal(yearly_fit.areas, original_areas)


def test_forecast_advances_calendar_columns():
    dates = pd.date_range("2017-01", periods=42, freq="MS")
    true_means = 1e4 * np.exp(0.3 * np.cos(np.pi * dates.month / 6) + 0.05 * (dates.year - 2017))
    table = pd.DataFrame({"date": dates, "month": dates.month, "year": dates.year, "y": true_means.round()})
    fit = cp.fit_regression(table[:32], "y ~ year + cyclic(month)", time="date", departures=None)
    forecast = fit.forecast(10)
    assert forecast.index.tolist() == dates[32:].tolist()
    np.testing.assert_allclose(forecast["mean"], true_means[32:], rtol=0.03)


def test_forecast_requires_time_column(stratified_fit):
    with raises_code("no_time"):
        stratified_fit.forecast(1)


@pytest.mark.parametrize(
    ("modify_table", "quoted_value"),
    [
        (lambda table: table.drop(columns="age"), "'age'"),
        (lambda table: table.assign(sex="Other"), "sex = Other"),
    ],
)
def test_predict_rejects_missing_column_or_unknown_level(
    stratified_fit, stratified_table, modify_table, quoted_value
):
    with pytest.raises(cp.DataError, match=quoted_value):
        stratified_fit.predict(modify_table(stratified_table))


def test_predict_rejects_unknown_area_or_empty_table(stratified_fit, stratified_table):
    with raises_code("unknown_area_id", "99999"):
        stratified_fit.predict(stratified_table.assign(fips="99999"))
    with raises_code("empty_table"):
        stratified_fit.predict(stratified_table[:0])
