"""Joint draws, imputed counts and the export to ArviZ."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew

import cenpois_spatial as cp


def test_draws_reproduce_skew_and_quantiles_of_marginals():
    rng = np.random.default_rng(0)
    gdf = cp.us_counties("UT").assign(expected=3.0)
    gdf["y"] = rng.poisson(3 * np.exp(rng.normal(0, 1.5, len(gdf))))
    fit = cp.fit_spatial(gdf, "y ~ 1", expected="expected", censoring=(0, 9), spatial="iid")
    draws = fit.sample(20_000, seed=0)
    assert skew(draws.predictor.loc[:, gdf["y"] <= 9]).max() < -0.4
    for name in ("predictor", "fixed", "hyper"):
        summary = getattr(fit, name)
        for column, level, tolerance in (
            ("lower", 0.025, 0.006),
            ("median", 0.5, 0.02),
            ("upper", 0.975, 0.006),
        ):
            fraction_below = draws[name].lt(summary[column]).mean().to_numpy()
            assert fraction_below == pytest.approx(level, abs=tolerance), (name, column)


def test_imputations_preserve_published_counts_and_fill_hidden_counts(fit_utah, stratified_table):
    table = stratified_table.sample(frac=1, random_state=0).rename(lambda row: f"row {row}")
    row_without_population, row_without_count = table.index[table["deaths"] > 0][:2]
    table.loc[row_without_population, "population"] = table.loc[row_without_count, "deaths"] = np.nan
    with pytest.warns(cp.DataWarning):
        fit = fit_utah(table, "deaths ~ age + sex")
    imputations = fit.impute(40, seed=1)
    assert imputations.index.equals(table.index)
    assert imputations.equals(fit.impute(40, seed=1))
    is_published, is_hidden = table["deaths"].notna(), table["deaths_low"].notna()
    assert imputations[is_published].eq(table["deaths"][is_published], axis=0).all(axis=None)
    assert imputations.loc[row_without_count].isna().all()
    assert imputations[is_hidden].isin(range(1, 10)).all(axis=None)
    hidden_sums = imputations[is_hidden].sum()
    assert abs(hidden_sums.mean() - table["true_deaths"][is_hidden].sum()) < 3 * hidden_sums.std()


def test_imputations_preserve_published_count_of_area_not_on_map(fit_utah, county_table):
    unmapped_row = pd.DataFrame(
        {"fips": ["72001"], "deaths": [41.0], "population": [19_000], "poverty": [30.0]}
    )
    with pytest.warns(cp.DataWarning, match="72001"):
        fit = fit_utah(pd.concat([county_table, unmapped_row], ignore_index=True))
    assert fit.impute(2, seed=0).iloc[-1].tolist() == [41, 41]


def test_to_arviz_indexes_draws_by_area_and_time(yearly_fit):
    pytest.importorskip("arviz")
    posterior, draws = yearly_fit.to_arviz(50, seed=3).posterior, yearly_fit.sample(50, seed=3)
    np.testing.assert_array_equal(posterior["rr"].sel(area="49035", time=2018)[0], draws.rr["49035", 2018])
    np.testing.assert_array_equal(posterior["fixed"].sel(term="poverty")[0], draws.fixed["poverty"])
    np.testing.assert_array_equal(posterior["sigma_time"][0], draws.hyper["sigma_time"])
