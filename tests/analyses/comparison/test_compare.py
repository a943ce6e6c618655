"""Tests of `compare_methods` and its result."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.outputs.plots.figures import render_off_screen
from tests.support.assertions import raises_code, warns_code

FORMULA = "y ~ x1 + x2 + x3"


def select_method(comparison, method):
    """Return the rows of `comparison.table` for `method`, indexed by term."""
    return comparison.table[comparison.table["method"] == method].set_index("term")


def test_each_baseline_equals_a_glm_of_its_completed_counts(regression_table, fit_glm):
    data, is_hidden = regression_table, regression_table["y"] < 10
    result = cp.compare_methods(data, FORMULA, censoring=(0, 9), truth="y")
    sae_options = {"data": data, "censoring": (0, 9), "departures": None}
    tables = {
        "complete": data,
        "complete_case": data[~is_hidden],
        "substitute": data.assign(y=np.where(is_hidden, 4.5, data["y"])),
        "sae": data.assign(y=cp.sae_impute(None, FORMULA, **sae_options)),
        "sae_uncapped": data.assign(y=cp.sae_impute(None, FORMULA, **sae_options, cap=False)),
    }
    complete_fit = fit_glm(data)
    for method, table in tables.items():
        expected, actual = fit_glm(table), select_method(result, method)
        absolute_error = (expected.params - complete_fit.params).abs()
        np.testing.assert_allclose(actual[["estimate", "se"]].T, [expected.params, expected.bse], atol=1e-6)
        np.testing.assert_allclose(actual["relative_error"], absolute_error / complete_fit.params, atol=1e-6)
        np.testing.assert_allclose(actual["error_in_se"], absolute_error / complete_fit.bse, atol=1e-5)


def test_censored_methods_agree_with_fit_regression(regression_table):
    result = cp.compare_methods(regression_table, FORMULA, censoring=(0, 9))
    expected = cp.fit_regression(regression_table, FORMULA, censoring=(0, 9), departures=None).fixed
    np.testing.assert_allclose(
        select_method(result, "censored")[["estimate", "se"]], expected[["mean", "sd"]]
    )
    for method in ("mle", "mcmc"):
        difference = select_method(result, method)["estimate"] - expected["mean"]
        assert (difference.abs() < 0.1 * expected["sd"]).all()


def test_numeric_substitute_replaces_every_hidden_count(regression_table, fit_glm):
    data = regression_table
    table = cp.compare_methods(data, FORMULA, censoring=(0, 9), methods="substitute", substitute=1).table
    expected = fit_glm(data.assign(y=data["y"].mask(data["y"] < 10, 1))).params
    np.testing.assert_allclose(table["estimate"], expected, atol=1e-6)
    assert "relative_error" not in table


@pytest.mark.parametrize(
    "model_options",
    [
        {"formula": "y ~ x1 + iid(group)"},
        {"formula": "y ~ x1", "departures": "auto"},
        {"formula": "y ~ x1 + group", "family": "binomial"},
    ],
)
def test_methods_are_equal_without_hidden_counts(grouped_table, model_options):
    table = grouped_table.round({"population": 0})
    options = {"population": "population", "departures": None} | model_options
    result = cp.compare_methods(table, methods=["censored", "sae", "substitute", "complete_case"], **options)
    expected = cp.fit_regression(table, **options).fixed[["mean", "sd"]]
    for _, rows in result.table.groupby("method"):
        np.testing.assert_allclose(rows[["estimate", "se"]], expected)


def test_threshold_equals_censoring_up_to_the_preceding_count(regression_table):
    data, methods = regression_table, ["censored", "sae", "complete"]
    by_threshold = cp.compare_methods(data, FORMULA, thresholds=[4, 10], methods=methods).table
    by_censoring = cp.compare_methods(data, FORMULA, censoring=(0, 9), truth="y", methods=methods).table
    columns = ["estimate", "relative_error"]
    np.testing.assert_allclose(by_threshold.query("threshold == 10")[columns], by_censoring[columns])
    assert list(by_threshold["hidden"].unique()) == [(data["y"] < 4).mean(), (data["y"] < 10).mean()]
    from_truth = cp.compare_methods(
        data, FORMULA, censoring=(1, 20), truth="y", thresholds=[4, 10], methods=methods
    )
    np.testing.assert_allclose(from_truth.table["estimate"], by_threshold["estimate"])


def test_estimates_do_not_depend_on_the_values_of_hidden_counts(regression_table):
    counts = regression_table["y"]
    modified_table = regression_table.assign(y=counts.mask(counts < 10, 9))
    original = cp.compare_methods(regression_table, FORMULA, thresholds=10).table
    modified = cp.compare_methods(modified_table, FORMULA, thresholds=10).table
    assert set(original["method"][original["estimate"] != modified["estimate"]]) == {"complete"}


def test_result_depends_on_the_seed_and_not_on_the_other_methods(regression_table):
    def compute_mi_estimates(**options):
        result = cp.compare_methods(regression_table, FORMULA, censoring=(0, 9), **options)
        return select_method(result, "mi")["estimate"]

    estimates = compute_mi_estimates(methods=["mi"])
    assert estimates.equals(compute_mi_estimates(methods=["sae", "mi"]))
    assert not estimates.equals(compute_mi_estimates(methods=["mi"], seed=1))


def test_failed_method_warns_and_does_not_affect_the_others(grouped_table):
    with warns_code("method_failed", "mle (1 of 2 runs)", "no maximum"):
        result = cp.compare_methods(
            grouped_table, "y ~ group + x1", population="population", thresholds=[2, 10]
        )
    table = result.table
    is_failed = (table["method"] == "mle") & (table["threshold"] == 10)
    assert table["estimate"].isna().equals(is_failed) and (table["failure"] != "").equals(is_failed)
    assert "failed" in repr(result) and "failed" in result._repr_html_()
    complete_case_se = select_method(result, "complete_case").query("threshold == 10")["se"]
    assert complete_case_se["group[T.rare]"] > 5 > 50 * complete_case_se["group[T.other]"]


def test_methods_with_a_map_equal_fit_spatial_of_their_completed_counts(iowa_arguments):
    result = cp.compare_methods(**iowa_arguments, truth="true_deaths")
    data = iowa_arguments["data"].drop(columns=["deaths_low", "deaths_high"])
    tables = {
        "censored": iowa_arguments["data"],
        "complete": data.assign(deaths=data["true_deaths"]),
        "complete_case": data,
        "substitute": data.fillna(5),
        "sae": data.assign(deaths=cp.sae_impute(**iowa_arguments)),
    }
    for method, table in tables.items():
        fit = cp.fit_spatial(**iowa_arguments | {"data": table}, blank="missing")
        coefficients = select_method(result, method)[["estimate", "se"]]
        np.testing.assert_allclose(coefficients, fit.fixed[["mean", "sd"]], atol=2e-3)
        np.testing.assert_allclose(result.risks[method], fit.areas["rr"], rtol=2e-3)
    assert result.table["estimate"].notna().all() and result.table["method"].nunique() == 9
    assert list(result.risks.index) == list(iowa_arguments["gdf"]["fips"]) and "mle" not in result.risks


def test_space_time_model_gives_a_slope_and_risks_by_year():
    data = cp.simulate_counties("NH", years=range(2015, 2019))
    options = {"gdf": cp.us_counties("NH"), "area": "fips", "population": "population", "time": "year"}
    result = cp.compare_methods(
        data, "deaths ~ 1", temporal="rw2", interaction=None, methods=["mle", "sae"], **options
    )
    assert list(result.summary().columns) == ["Intercept", "year"]
    assert result.risks.index.names == ["fips", "year"] and result.risks.notna().all().all()


def test_negative_binomial_family_excludes_the_poisson_methods():
    data = cp.simulate_counties("NH", years=range(2015, 2019))
    table = cp.compare_methods(data, "deaths ~ 1", population="population", family="negbin").table
    assert table["estimate"].notna().all() and not table["method"].isin(["mle", "mcmc"]).any()


@pytest.mark.parametrize(
    ("options", "code", "quoted_value"),
    [
        ({"methods": ["sea"]}, "invalid_argument", '"sea"'),
        ({"methods": []}, "invalid_argument", "methods="),
        ({"methods": ["complete"]}, "complete_counts_required", "truth="),
        ({"truth": "Y"}, "missing_column", "'y'"),
        ({"truth": "x1"}, "inconsistent_truth", "'y'"),
        ({"censoring": (0, 9), "thresholds": [4]}, "complete_counts_required", "censoring="),
        ({"thresholds": [2.5]}, "invalid_argument", "2.5"),
        ({"imputations": 1}, "invalid_argument", "imputations="),
        ({"substitute": "mean"}, "invalid_argument", "substitute="),
        ({"substitute": None}, "invalid_argument", "substitute="),
        ({"workers": 0}, "invalid_argument", "workers="),
        ({"seed": -1}, "invalid_argument", "seed="),
        ({"area": "fips"}, "conflicting_arguments", "gdf="),
        ({"priors": {"sigma": (1, 0.1)}}, "unknown_prior", "sigma"),
    ],
)
def test_invalid_argument_raises_data_error(regression_table, options, code, quoted_value):
    with raises_code(code, quoted_value):
        cp.compare_methods(regression_table, FORMULA, **options)


def test_plotted_values_equal_the_table(regression_table):
    data, methods = regression_table.rename(columns={"x1": "$a_$"}), ["complete", "censored", "sae"]
    by_censoring = cp.compare_methods(data, "y ~ `$a_$`", censoring=(0, 9), truth="y", methods=methods)
    by_threshold = cp.compare_methods(data, "y ~ `$a_$`", thresholds=[10, 4], methods=methods)
    with render_off_screen():
        bar_figure, error_figure = by_censoring.plot(), by_threshold.plot()
        estimate_figure = by_threshold.plot("estimate", terms="$a_$")
    for figure in (bar_figure, error_figure, estimate_figure):
        figure.draw_without_rendering()
    assert [bar.get_width() for bar in bar_figure.axes[1].patches] == list(by_censoring.summary()["$a_$"])
    sae_rows = select_method(by_threshold, "sae").loc["$a_$"].sort_values("hidden")
    np.testing.assert_allclose(
        error_figure.axes[0].lines[1].get_xydata(), sae_rows[["hidden", "error_in_se"]]
    )
    np.testing.assert_allclose(
        estimate_figure.axes[0].lines[2].get_xydata(), sae_rows[["hidden", "estimate"]]
    )
    assert isinstance(by_threshold.summary(), pd.DataFrame) and by_threshold.summary().shape == (3, 2)
