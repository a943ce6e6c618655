"""Fits of censored counts with published totals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cenpois_spatial.engine.inference.scores import score_rows
from tests.support.assertions import raises_code, warns_code
from tests.support.dense_model import DenseModel, build_lattice, censor_counts

MODEL = DenseModel(build_lattice(6, 6), "besag", [1, 2, 3], interaction="IV")
EXPOSURE = 4.0


@pytest.fixture(scope="module")
def complete_table():
    """A table from `MODEL` with two states, and the true counts in y."""
    table = MODEL.build_table()
    counts = MODEL.simulate_counts(table, np.log(EXPOSURE), np.random.default_rng(5), {"sigma": 0.5})[0]
    return table.assign(exposure=EXPOSURE, state=table["area"] // 18, y=counts)


@pytest.fixture(scope="module")
def table(complete_table):
    """The same table with the counts of 1 to 5 censored."""
    return censor_counts(complete_table, complete_table["y"], 1, 5)


def compute_totals(table, *by):
    """Return the sums of y by the columns `by`, or the grand total if there are none."""
    return table.assign(all=0).groupby(["all", *by], as_index=False)["y"].sum().drop(columns="all")


def assert_imputations_satisfy_totals(fit, complete_table, *by):
    expected = compute_totals(complete_table, *by)["y"].tolist()
    for _, counts in fit.impute(5, seed=0).items():
        assert compute_totals(complete_table.assign(y=counts), *by)["y"].tolist() == expected


def test_redundant_nested_totals_do_not_change_fit(table, complete_table):
    groupings = [[], ["area"], ["state"]]
    expected = MODEL.fit_table(table, "y ~ 1", totals=compute_totals(complete_table, "area"))
    fit = MODEL.fit_table(table, "y ~ 1", totals=[compute_totals(complete_table, *by) for by in groupings])
    pd.testing.assert_frame_equal(expected.predictor, fit.predictor, atol=1e-6)
    for by in groupings:
        assert_imputations_satisfy_totals(fit, complete_table, *by)


def test_crossing_totals_use_finer_grouping_and_warn(table, complete_table):
    totals = [compute_totals(complete_table, "year"), compute_totals(complete_table, "area")]
    with warns_code("unused_totals", "3 totals", "year = 1", "by area"):
        fit = MODEL.fit_table(table, "y ~ 1", totals=totals)
    assert fit.diagnostics["totals"]["used_by"] == ["area"]
    assert fit.diagnostics["totals"]["not_used"] == ["year = 1", "year = 2", "year = 3"]
    assert_imputations_satisfy_totals(fit, complete_table, "area")


def test_contradictory_totals_raise_data_error(table, complete_table):
    totals = [compute_totals(complete_table, "state"), compute_totals(complete_table) + 3]
    with raises_code("inconsistent_totals", "all rows", "at least 3 more"):
        MODEL.fit_table(table, "y ~ 1", totals=totals)


def test_bordered_and_sparse_links_give_same_fit(table, complete_table, monkeypatch):
    totals = compute_totals(complete_table, "state")
    bordered_fit = MODEL.fit_table(table, "y ~ 1", totals=totals)
    monkeypatch.setattr("cenpois_spatial.engine.inference.links._MAX_BORDERED_LINKS", 0)
    sparse_fit = MODEL.fit_table(table, "y ~ 1", totals=totals)
    assert bordered_fit._posterior.site_updater.links.is_bordered.all()
    assert not sparse_fit._posterior.site_updater.links.is_bordered.any()
    pd.testing.assert_frame_equal(bordered_fit.predictor, sparse_fit.predictor, atol=0.004)
    # The grand total is known, so the posterior sd of its mean is that of a Poisson count.
    for fit in (bordered_fit, sparse_fit):
        sd = EXPOSURE * np.exp(fit.sample(3000, seed=0).predictor).sum(axis=1).std()
        assert sd == pytest.approx(np.sqrt(complete_table["y"].sum()), rel=0.07)


def test_leave_one_out_scores_match_refits_without_cell_and_its_total(table, complete_table):
    totals = compute_totals(complete_table, "area")
    scores = score_rows(MODEL.fit_table(table, "y ~ 1", totals=totals)._posterior).loo
    errors = []
    for row in table[table["y"].isna()].iloc[::12].itertuples():
        training_table = table.copy()
        training_table.loc[row.Index, ["y_low", "y_high"]] = np.nan
        refit = MODEL.fit_table(training_table, "y ~ 1", totals=totals.drop(row.area))
        counts = stats.poisson(EXPOSURE * np.exp(refit.sample(2000, seed=0).predictor[row.Index]))
        errors.append(scores[row.Index] - np.log(np.mean(counts.cdf(5) - counts.cdf(0))))
    assert np.abs(errors).mean() < 0.1
