"""Tests of `spatial_study`."""

import numpy as np
import pytest

import cenpois_spatial as cp
from cenpois_spatial.analyses.comparison.spatial_study import simulate_map
from cenpois_spatial.outputs.plots.figures import render_off_screen
from tests.support.assertions import raises_code


def test_scores_equal_those_of_fit_spatial():
    study = cp.spatial_study("IA", [0.3, 0.8], replicates=1, methods=["censored", "substitute"], seed=4)
    table = simulate_map(["19"], 0.8, [4, 0])
    fit = cp.fit_spatial(
        study.areas, "deaths ~ poverty", data=table, area="fips", population="population", censoring=(0, 9)
    )
    areas, scores = fit.areas, study.table.set_index(["share", "method"])
    log_error, is_hidden = np.log(areas["rr"] / table["true_rr"]), table["deaths"] < 10
    expected = {
        "hidden": is_hidden.mean(),
        "bias": log_error.mean(),
        "rmse": np.sqrt((log_error**2).mean()),
        "rmse_hidden": np.sqrt((log_error[is_hidden] ** 2).mean()),
        "coverage": table["true_rr"].between(areas["rr_lower"], areas["rr_upper"]).mean(),
        "rate_error": areas["rate"] @ table["population"] / 1e5 / table["mean"].sum() - 1,
    }
    assert scores.loc[(0.8, "censored"), list(expected)].to_dict() == pytest.approx(expected)
    np.testing.assert_allclose(study.table["hidden"], study.table["share"], atol=0.08)
    np.testing.assert_allclose(study.risks[0.8, "censored"], areas["rr"])
    assert scores.loc[(0.8, "substitute"), "rmse"] > 2 * expected["rmse"]
    with render_off_screen():
        titles = [ax.get_title() for ax in study.plot_maps().axes[:3]]
    assert titles == ["True risk", "Censored model", "Substitution"]


@pytest.mark.parametrize(
    ("options", "code", "quoted_value"),
    [
        ({"shares": [30]}, "invalid_argument", "shares="),
        ({"methods": ["mle"]}, "invalid_argument", "methods="),
        ({"states": "Atlantis"}, "unknown_state", "Atlantis"),
    ],
)
def test_invalid_argument_raises_data_error(options, code, quoted_value):
    with raises_code(code, quoted_value):
        cp.spatial_study(**options)
