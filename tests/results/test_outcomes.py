"""Results for several causes in one fit, and for binomial counts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cenpois_spatial as cp
from tests.results.reference import assert_summary_matches_draws


@pytest.fixture(scope="module")
def cause_table(yearly_table):
    """Deaths from two causes whose relative risks are reciprocals, by county and year."""
    rng = np.random.default_rng(0)
    table = yearly_table[yearly_table["year"] > 2016][["fips", "year", "population", "true_rr"]]
    rates = {"asthma": 1e-4 * table["true_rr"], "stroke": 5e-4 / table["true_rr"]}
    return pd.concat(
        [
            table.assign(cause=cause, deaths=rng.poisson(rate * table["population"]))
            for cause, rate in rates.items()
        ],
        ignore_index=True,
    )


@pytest.fixture(scope="module")
def joint_fit(fit_utah, cause_table):
    """The fit of both causes, with correlated spatial fields."""
    formula = "deaths ~ cause + corr(cause):icar(fips)"
    return fit_utah(
        cause_table, formula, censoring=(1, 9), time="year", spatial=None, interaction=None, departures=None
    )


def test_area_results_are_indexed_by_cause(joint_fit, cause_table):
    areas, draws = joint_fit.areas.set_index(["fips", "cause", "year"]), joint_fit.sample(2000, seed=0)
    assert areas.index.equals(draws.rr.columns) and areas.index.equals(joint_fit.exceedance().index)
    rates = 1e5 * np.exp(draws.predictor).T.set_axis(pd.MultiIndex.from_frame(cause_table[areas.index.names]))
    np.testing.assert_allclose(areas["rate_upper"], rates.quantile(0.975, axis=1)[areas.index], rtol=0.06)
    np.testing.assert_allclose(areas["rr"], draws.rr.mean(), rtol=0.03)
    population = cause_table.set_index(areas.index.names)["population"]
    np.testing.assert_allclose(
        (areas["rr"] * population).groupby("cause").sum(), population.groupby("cause").sum()
    )
    assert np.corrcoef(np.log(areas["residual_rr"]).unstack("cause").T)[0, 1] < -0.5
    assert joint_fit.forecast(1, draws=20).index.names == ["fips", "cause", "year"]
    assert joint_fit.morans_i().expected == pytest.approx(-1 / (len(areas) - 1))


def test_rate_pooled_over_causes_counts_each_population_once(joint_fit, cause_table):
    row_counts = np.exp(joint_fit.sample(1000, seed=0).predictor).T.mul(cause_table["population"], axis=0)
    population = cause_table[cause_table["cause"] == "asthma"].groupby("fips")["population"].sum()
    rates = 1e5 * row_counts.groupby(cause_table["fips"]).sum().div(population, axis=0)
    assert_summary_matches_draws(joint_fit.rates("fips"), rates)
    assert joint_fit.table()["exposure"].item() == population.sum()


def test_cause_absent_from_one_area_is_predicted(fit_utah, cause_table):
    last_year = cause_table[cause_table["year"] == 2019].drop(columns="year")
    table = last_year[(last_year["fips"] != "49025") | (last_year["cause"] == "asthma")]
    fit = fit_utah(table, "deaths ~ cause", censoring=(1, 9), absent="missing")
    rates_by_area = fit.areas.groupby("fips")["rate"]
    assert (rates_by_area.count() == 2).all()
    np.testing.assert_allclose(fit.rates("fips")["mean"], rates_by_area.sum())


def test_binomial_results_are_percentages_of_trials(utah_counties):
    rng = np.random.default_rng(0)
    sexes = pd.DataFrame({"sex": ["Female", "Male"], "logit": [3.0, 0.0]})
    table = utah_counties[["fips"]].merge(sexes, how="cross")
    table["tested"] = rng.integers(15, 60, len(table))
    table["immune"] = rng.binomial(table["tested"], expit(table["logit"] + rng.normal(0, 0.8, 29).repeat(2)))
    options = {"area": "fips", "population": "tested", "family": "binomial", "per": 100}
    fit = cp.fit_spatial(utah_counties, "immune ~ sex", data=table, **options)
    row_counts = expit(fit.sample(1000, seed=0).predictor).T.mul(table["tested"], axis=0)
    trial_counts = table.groupby("fips")["tested"].sum()
    percentages = 100 * row_counts.groupby(table["fips"]).sum().div(trial_counts, axis=0)
    assert_summary_matches_draws(fit.rates("fips"), percentages)
    areas, sampled_rates = fit.areas.set_index("fips"), fit.rates("fips", draws=20_000)
    for bound in ("lower", "upper"):
        assert ((areas[f"rate_{bound}"] - sampled_rates[bound]).abs() / sampled_rates["sd"]).max() < 0.12
    assert fit.predict(table)["upper"].max() < 100
    assert fit.excess(table)["expected"].item() == pytest.approx(table["immune"].sum(), rel=0.01)
    assert (fit.study.unit, fit.study.ratio_label) == ("%", "Odds ratio")
    assert "binomial, out of the number in tested" in fit.methods()
