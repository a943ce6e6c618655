"""The storage and caching of draws."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cenpois_spatial as cp
from cenpois_spatial.results import sampler
from cenpois_spatial.results.estimates import RunInfo


def test_draws_are_generated_once_and_not_pickled(fit_utah, county_table, monkeypatch):
    fit = fit_utah(county_table)
    initial_pickle_size = len(pickle.dumps(fit))
    draw_batches = Mock(wraps=sampler.draw_batches)
    monkeypatch.setattr(sampler, "draw_batches", draw_batches)
    fit.rates()
    fit.ranks("fips")
    fit.table("fips")
    fit.with_notes(title="x").compare_rates("fips")
    assert draw_batches.call_count == 1
    assert len(pickle.dumps(fit)) < initial_pickle_size + 1000


def test_quantized_draws_give_same_intervals_as_float32(stratified_fit, monkeypatch):
    float_rates = stratified_fit.rates(["fips", "age"], seed=np.random.default_rng(5))
    monkeypatch.setattr(sampler, "_MAX_FLOAT32_VALUES", 0)
    quantized_rates = stratified_fit.rates(["fips", "age"], seed=np.random.default_rng(5))
    assert not quantized_rates.equals(float_rates)
    np.testing.assert_allclose(
        quantized_rates[["lower", "upper"]], float_rates[["lower", "upper"]], rtol=5e-4
    )


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0, 1), st.sampled_from([1, 60_000]))
def test_weighted_sums_equal_matrix_product(group_count, row_count, density, draw_count):
    rng = np.random.default_rng(group_count)
    matrix = sparse.random_array((group_count, row_count), density=density, format="csr", rng=rng)
    scale = rng.random(row_count)
    relative_rates = np.broadcast_to(rng.random((row_count, 1)), (row_count, draw_count))
    sums = sampler.RowDraws(scale, relative_rates, scale).compute_weighted_sums(matrix)
    np.testing.assert_allclose(sums[:, -1], matrix @ (scale * relative_rates[:, 0]))


@pytest.mark.parametrize("progress", [True, False])
def test_drawing_follows_progress_argument_of_fit(county_fit, progress, capsys):
    fit = cp.Fit(county_fit._solution, RunInfo(0.0, progress))
    assert fit.rates().equals(county_fit.rates())
    assert ("Drawing" in capsys.readouterr().err) == progress
