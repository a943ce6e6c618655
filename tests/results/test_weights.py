"""The weights of predicted and absent rows in pooled results."""

import numpy as np
import pandas as pd

from tests.results.reference import COUNT_COLUMNS


def test_prediction_only_rows_change_no_rate_or_risk(fit_utah, yearly_table):
    observed_rows = yearly_table[yearly_table["fips"] != "49049"]
    blank_rows = yearly_table.drop(columns=COUNT_COLUMNS)
    scenario_rows = blank_rows[blank_rows["fips"] == "49035"].assign(poverty=50.0)
    future_rows = blank_rows[blank_rows["year"] == 2019].assign(year=2020)
    unobserved_area_rows = blank_rows[blank_rows["fips"] == "49049"]
    extended_table = pd.concat(
        [observed_rows, scenario_rows, future_rows, unobserved_area_rows], ignore_index=True
    )
    base_fit, extended_fit = fit_utah(observed_rows, time="year"), fit_utah(extended_table, time="year")
    np.testing.assert_allclose(extended_fit.rates()["mean"], base_fit.rates()["mean"], rtol=1e-3)
    np.testing.assert_allclose(extended_fit.trend["mean"][:4], base_fit.trend["mean"], rtol=1e-3)
    merged_areas = base_fit.areas.merge(extended_fit.areas, on=["fips", "year"]).query("fips != '49049'")
    for column in ("rr", "rate", "period_rr"):
        np.testing.assert_allclose(merged_areas[f"{column}_x"], merged_areas[f"{column}_y"], rtol=2e-3)


def test_absent_year_has_mean_population_and_future_year_is_not_pooled(fit_utah, yearly_table):
    future_rows = yearly_table[yearly_table["year"] == 2019][["fips", "poverty", "population"]].assign(
        year=2020
    )
    is_absent = (yearly_table["fips"] == "49035") & (yearly_table["year"] == 2016)
    table = pd.concat([yearly_table[~is_absent], future_rows], ignore_index=True)
    fit = fit_utah(table, "deaths ~ 1", time="year")
    rates = fit.areas.set_index(["fips", "year"])["rate"].unstack()
    population = yearly_table.pivot(index="fips", columns="year", values="population").astype(float)
    population.loc["49035", 2016] = population.loc["49035"].drop(2016).mean()
    weighted_rates = rates * population
    np.testing.assert_allclose(fit.trend["mean"][:4], (weighted_rates.sum() / population.sum())[:4])
    np.testing.assert_allclose(fit.rates("fips")["mean"], weighted_rates.sum(axis=1) / population.sum(axis=1))
    assert fit.trend["sd"].idxmax() == 2020
    pd.testing.assert_frame_equal(fit.change(), fit.change(2015, 2019))
