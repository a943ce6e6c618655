"""Degenerate data, invariances and convergence failures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cenpois_spatial as cp
from cenpois_spatial.engine.inference.fitting import restore_posterior
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.inference.scores import score_rows
from tests.support.assertions import raises_code
from tests.support.dense_model import DenseModel, build_lattice, censor_counts, join_components

MODEL = DenseModel(join_components(build_lattice(6, 7), build_lattice(1, 2), 1))
AREA_COUNT = len(MODEL.adjacency)
NO_CENSORING = (0, -1)


def build_table(counts, censored_range=NO_CENSORING, exposure=5.0, model=MODEL):
    """Return a table with one row for each area of `model`, and a covariate x."""
    table = model.build_table()
    table = table.assign(exposure=exposure, x=np.sin(table["area"]))
    return censor_counts(table, np.broadcast_to(counts, len(table)), *censored_range)


def simulate_table():
    """Return a typical table from `MODEL`, in which the counts of 0 to 4 are censored."""
    rng = np.random.default_rng(0)
    exposure = rng.lognormal(1.5, 0.6, AREA_COUNT)
    counts = MODEL.simulate_counts(MODEL.build_table(), np.log(exposure), rng, {"sigma": 0.6})[0]
    return build_table(counts, (0, 4), exposure)


def draw_large_counts():
    return np.random.default_rng(0).integers(2_000_000, 9_000_000, AREA_COUNT)


@pytest.mark.parametrize("censored_range", [NO_CENSORING, (0, 9)])
def test_counts_that_could_all_be_zero_raise_data_error(censored_range):
    with raises_code("no_positive_count", "'y'"):
        MODEL.fit_table(build_table(0, censored_range), "y ~ 1")


def test_fully_censored_positive_counts_have_means_inside_interval():
    means = 5 * np.exp(MODEL.fit_table(build_table(3, (1, 9)), "y ~ 1").predictor)
    assert (means["lower"] > 1).all()
    assert (means["upper"] < 9).all()


def test_single_area_leaves_sigma_at_prior():
    model = DenseModel(np.zeros((1, 1)), "iid")
    fit = model.fit_table(build_table(400, model=model), "y ~ 1")
    assert fit.predictor.loc[0, ["mean", "sd"]].tolist() == pytest.approx([np.log(399.5 / 5), 0.05], abs=1e-3)
    assert fit.hyper.loc["sigma", "mean"] == pytest.approx(1 / np.log(100), rel=0.03)


def test_spatial_models_equal_iid_on_graph_without_edges():
    table, no_edges = simulate_table(), pd.DataFrame({"from": [], "to": []})
    fits = [
        cp.fit_spatial(table, "y ~ x", area="area", expected="exposure", graph=no_edges, spatial=spatial)
        for spatial in ("iid", "bym2", "besag", "leroux")
    ]
    for fit in fits[1:]:
        pd.testing.assert_frame_equal(fit.predictor, fits[0].predictor)


def test_collinear_covariates_raise_data_error():
    table = simulate_table()
    with raises_code("collinear_terms", "twice"):
        MODEL.fit_table(table.assign(twice=2 * table["x"] + 1), "y ~ x + twice")


def test_large_counts_give_unsmoothed_rates():
    counts = draw_large_counts()
    predictor = MODEL.fit_table(build_table(counts), "y ~ x").predictor
    np.testing.assert_allclose(predictor["mean"], np.log(counts / 5), atol=2e-5)
    np.testing.assert_allclose(predictor["sd"], counts**-0.5, rtol=0.01)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([int, str, "{:05d}".format]), st.floats(-6, 6))
def test_fit_is_invariant_to_row_order_id_format_and_units(seed, format_id, log_unit):
    rng, table = np.random.default_rng(seed), simulate_table()
    expected = MODEL.fit_table(table, "y ~ x")
    table = table.assign(area=table["area"].map(format_id), x=10**log_unit * (table["x"] + 3))
    table = table.sample(frac=1, random_state=rng)
    edges = pd.DataFrame(np.argwhere(MODEL.adjacency)).map(format_id).sample(frac=1, random_state=rng)
    areas = table[["area"]].sample(frac=1, random_state=rng)
    fit = cp.fit_spatial(
        areas, "y ~ x", data=table, area="area", expected="exposure", graph=edges, departures=None
    )
    pd.testing.assert_frame_equal(fit.predictor.sort_index(), expected.predictor, atol=1e-6)
    pd.testing.assert_frame_equal(fit.hyper, expected.hyper, atol=1e-6)
    np.testing.assert_allclose(fit.fixed.loc["x"] * 10**log_unit, expected.fixed.loc["x"], atol=1e-6)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("expectation_propagation._MAX_SWEEPS", "expectation_propagation_not_converged"),
        ("hyper.mode._MAX_ITERATIONS", "mode_not_found"),
    ],
)
def test_exhausted_iteration_limit_raises_convergence_error(monkeypatch, limit, code):
    monkeypatch.setattr(f"cenpois_spatial.engine.inference.{limit}", 0)
    with raises_code(code, error_type=cp.ConvergenceError):
        MODEL.fit_table(simulate_table(), "y ~ x")


def test_prior_that_excludes_data_raises_convergence_error():
    with raises_code("prior_data_conflict", "sigma", error_type=cp.ConvergenceError) as caught:
        MODEL.fit_table(build_table(draw_large_counts()), "y ~ 1", priors={"sigma": (1e-4, 0.01)})
    assert [option.name for option in caught.value.remedies] == ["priors"]


def test_restoring_invalid_sites_raises_convergence_error():
    posterior = MODEL.fit_table(simulate_table(), "y ~ x")._posterior
    state = posterior.export_state()
    state["sites"] = -state["sites"]
    with raises_code("invalid_stored_posterior", error_type=cp.ConvergenceError):
        restore_posterior(posterior.model, state, posterior.diagnostics)


improbable_count = pytest.mark.xfail(
    raises=AssertionError, reason="the score of a count with probability 0.001 is 0.1 too high"
)


@pytest.mark.parametrize("rows", [[0, 7, 14, 21, 35, 42], pytest.param([28], marks=improbable_count)])
def test_leave_one_out_scores_match_refits(rows):
    table = simulate_table()
    scores = score_rows(MODEL.fit_table(table, "y ~ x")._posterior).loo
    for row in table.iloc[rows].itertuples():
        training_table = table.copy()
        training_table.loc[row.Index, ["y", "y_low", "y_high"]] = np.nan
        marginal = MODEL.fit_table(training_table, "y ~ x")._posterior.row_quantiles[[row.Index]]
        # Use evenly spaced quantiles, because random draws would seldom reach an improbable count.
        eta = stats.norm.ppf(np.arange(0.5, 50_000) / 50_000)[None]
        quantiles.map_values(eta, quantiles.NORMAL_SCORES[None], marginal)
        counts = stats.poisson(row.exposure * np.exp(eta))
        expected = np.log(np.mean(counts.cdf(row.y_high) - counts.cdf(row.y_low - 1)))
        assert scores[row.Index] == pytest.approx(expected, abs=0.06)


def test_per_row_bounds_in_r_inla_format_recover_coefficients():
    rng, row_count = np.random.default_rng(1), 3000
    table = pd.DataFrame({"x": rng.normal(0, 0.3, row_count), "E": rng.integers(1, 11, row_count)})
    table["low"] = rng.choice([0, 1, 4, np.inf], row_count)
    table["high"] = table["low"] + rng.choice([0, 1, 2, np.inf], row_count)
    counts = rng.poisson(table["E"] * np.exp(table["x"]))
    table["y"] = np.where((table["low"] <= counts) & (counts <= table["high"]), table["low"], counts)
    fixed, fixed_with_minus_one = (
        cp.fit_regression(data, "y ~ x", expected="E", censoring=("low", "high"), departures=None).fixed
        for data in (table, table.replace(np.inf, -1))
    )
    assert (np.abs(fixed["mean"] - [0, 1]) < 3 * fixed["sd"]).all()
    assert (fixed["sd"] < 0.04).all()
    pd.testing.assert_frame_equal(fixed, fixed_with_minus_one)
