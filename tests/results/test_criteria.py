"""Model selection criteria."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import cenpois_spatial as cp
from tests.support.assertions import raises_code


def test_criteria_score_hidden_count_by_interval_probability(regression_table):
    fit = cp.fit_regression(regression_table, "y ~ x", censoring=(1, 5), departures=None)
    means = np.exp(fit.sample(1000, seed=0).predictor.to_numpy())
    is_hidden = regression_table["y"].between(1, 5).to_numpy()
    log_probs = stats.poisson.logpmf(regression_table["y"], means)
    log_probs[:, is_hidden] = np.log(sum(stats.poisson.pmf(k, means[:, is_hidden]) for k in range(1, 6)))
    expected_waic = -2 * (logsumexp(log_probs, axis=0, b=1 / len(log_probs)) - log_probs.var(axis=0)).sum()
    criteria = fit.criteria
    deviances = [criteria["waic"], criteria["dic"], -2 * criteria["elpd_loo"]]
    assert deviances == pytest.approx([expected_waic] * 3, abs=0.6)
    assert criteria["effective_parameters"] == pytest.approx(2, abs=0.3)
    assert f"{is_hidden.sum()} hidden counts by the probability" in repr(criteria)


def test_totals_constrain_imputations_but_are_not_scored(fit_utah, county_table, county_fit):
    total = county_table["true_deaths"].sum()
    fit = fit_utah(county_table, totals=pd.DataFrame({"deaths": [total]}))
    assert (fit.impute(5, seed=0).sum() == total).all()
    assert fit.residuals().notna().all()
    assert "only log_evidence scores them" in fit.criteria.scores
    assert fit.criteria["elpd_loo"] == pytest.approx(county_fit.criteria["elpd_loo"], abs=2)
    with raises_code("different_data", "totals differ"):
        cp.compare_fits(county_fit, fit)
