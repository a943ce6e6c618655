"""The order and spacing of a term's levels, and levels that occur only in new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cenpois_spatial as cp
from tests.support.assertions import raises_code

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
MONTHS = pd.date_range("2015-01-01", periods=30, freq="MS")


def fit_curve(structure, column, values, log_risks):
    """Return the fit of `structure(column)` to counts simulated with `log_risks` at `values`."""
    counts = np.random.default_rng(0).poisson(60 * np.exp(log_risks))
    table = pd.DataFrame({"y": counts, "expected": 1.0, column: values})
    return cp.fit_regression(table, f"y ~ {structure}({column})", expected="expected", departures=None)


@pytest.mark.parametrize("structure", ["rw1", "rw2", "ar1", "cyclic"])
@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ("age", ["< 1 year", "1-4 years", "5-14 years", "15-44 years", "45-84 years", "85+ years"]),
        ("stage", pd.Categorical(list("fbdace"), list("fbdace"), ordered=True)),
        ("period", [f"{year}-{year + 4}" for year in range(1990, 2020, 5)]),
        ("dose", 1e-14 * np.arange(6)),
        ("dose", 1e9 + np.arange(6)),
    ],
)
def test_equally_spaced_labels_fit_like_their_ranks(structure, column, labels):
    if (structure, column) == ("cyclic", "period"):
        # All the periods have the same position in the annual cycle.
        with raises_code("too_few_levels", "3 values", "'period'"):
            fit_curve(structure, column, labels, np.zeros(6))
        return
    ranks = np.tile([3, 0, 5, 1, 4, 2], 2)
    label_fit = fit_curve(structure, column, pd.Series(labels).take(ranks).array, np.sin(ranks))
    rank_fit = fit_curve(structure, "rank", ranks, np.sin(ranks))
    pd.testing.assert_frame_equal(label_fit.predictor, rank_fit.predictor, atol=1e-4)
    assert label_fit.effects[label_fit.terms[0]].index.tolist() == list(labels)


def test_new_label_without_a_rank_is_rejected():
    fit = fit_curve("rw1", "age", ["5-14", "15-44", "45-64"], np.zeros(3))
    with raises_code("unknown_level", "65+", "'age'"):
        fit.predict(pd.DataFrame({"age": ["65+"]}))


@pytest.mark.parametrize(
    "months", [MONTHS, MONTHS.strftime("%Y-%m"), MONTHS.strftime("%b"), MONTHS.to_period("M")]
)
def test_cycle_of_dates_has_a_period_of_one_year(months):
    log_risks = np.cos(MONTHS.month / 2)
    date_fit = fit_curve("cyclic", "month", months, log_risks)
    number_fit = fit_curve("cyclic", "month", MONTHS.month, log_risks)
    pd.testing.assert_frame_equal(date_fit.predictor, number_fit.predictor, atol=1e-4)
    assert len(date_fit.effects["cyclic(month)"]) == 12


def test_ar1_accepts_gaps_and_reports_only_years_with_data():
    years = np.array([2000, 2002, 2005, 2007, 2010])
    assert (
        fit_curve("ar1", "year", years, np.sin(years)).effects["ar1(year)"].index.tolist() == years.tolist()
    )


def test_month_without_data_is_interpolated_around_the_cycle():
    months = np.tile(np.arange(3, 10), 2)
    fit = fit_curve("cyclic", "month", months, np.cos(months / 2))
    log_rates = np.log(fit.predict(pd.DataFrame({"month": [3, 9, 12]}))["median"])
    assert log_rates[2] == pytest.approx(log_rates[:2].mean(), abs=0.1)


@pytest.mark.parametrize("structure", ["rw1", "rw2"])
@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-12])
def test_nearly_tied_values_fit_like_tied_values(structure, gap):
    tied_doses = np.sort(np.append(np.linspace(0, 1, 18), [4 / 17, 4 / 17, 11 / 17]))
    perturbed_doses = tied_doses + gap * np.isin(np.arange(21), [5, 14]) + 2 * gap * (np.arange(21) == 6)
    perturbed_fit, tied_fit = (
        fit_curve(structure, "dose", doses, np.sin(6 * tied_doses)) for doses in (perturbed_doses, tied_doses)
    )
    differences = perturbed_fit.predictor["mean"] - tied_fit.predictor["mean"]
    assert (differences.abs() < 0.25 * tied_fit.predictor["sd"]).all()
    assert perturbed_fit.effects[f"{structure}(dose)"].index.tolist() == np.unique(perturbed_doses).tolist()


@pytest.mark.parametrize("structure", ["rw1", "rw2", "cyclic"])
def test_covariate_with_many_values_is_interpolated(structure):
    doses = np.random.default_rng(1).uniform(0, 2 * np.pi, 600)
    fit = fit_curve(structure, "dose", doses, np.sin(doses))
    assert np.abs(fit.predictor["mean"] - np.log(60) - np.sin(doses)).mean() < 0.03
    new_rows = pd.DataFrame({"dose": np.linspace(-1, 7, 500)})
    log_predictions, is_in_range = np.log(fit.predict(new_rows)), new_rows["dose"].between(0.1, 6.1)
    assert np.ptp((log_predictions["median"] - np.sin(new_rows["dose"]))[is_in_range]) < 0.3
    assert np.isfinite(log_predictions).all(axis=None)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ sex", {"temporal": "rw2"}),
        ("y ~ sex + ar1(year):iid(state) + year:iid(area)", {"temporal": "iid", "interaction": "III"}),
    ],
)
def test_years_without_counts_change_neither_fit_nor_forecast(fit_table, simulate_table, formula, options):
    table, options = simulate_table("year", "sex"), options | {"blank": "missing"}
    empty_years = [table[table["year"] == 2015].assign(year=year, y=np.nan) for year in (2016, 2017, 2018)]
    # Fixing the hyperparameters removes the integration error, which could mask a difference.
    hyperparameter_names = fit_table(table, formula, **options).hyper.index
    options["priors"] = {name: stats.uniform(0.1, 1e-5) for name in hyperparameter_names}
    base_fit = fit_table(table, formula, **options)
    extended_fit = fit_table(pd.concat([table, *empty_years], ignore_index=True), formula, **options)
    differences = extended_fit.predictor[: len(table)] - base_fit.predictor
    assert differences.div(base_fit.predictor["sd"], axis=0).abs().max(axis=None) < 0.005

    forecasts = [base_fit.forecast(steps, draws=4000) for steps in (1, 5)]
    forecasts.append(extended_fit.rates(["area", "year"], draws=4000))
    reference, *alternatives = (
        np.log(forecast.xs(2016, level="year")[["lower", "median", "upper"]]) for forecast in forecasts
    )
    interval_widths = reference["upper"] - reference["lower"]
    for alternative in alternatives:
        assert (alternative - reference).div(interval_widths, axis=0).abs().max(axis=None) < 0.08
