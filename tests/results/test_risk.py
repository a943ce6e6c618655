"""The table of areas, against its definition applied to the fit's joint draws."""

import numpy as np
import pytest

import cenpois_spatial as cp
from tests.support.assertions import raises_code

DRAW_COUNT = 6000


def test_area_table_preserves_map_order_and_omits_data_columns(utah_counties, county_table):
    gdf = utah_counties.merge(county_table).sample(frac=1, random_state=0)
    areas = cp.fit_spatial(gdf, "deaths ~ 1", area="fips", population="population").areas
    assert areas.index.equals(gdf.index)
    assert areas.crs == gdf.crs
    assert set(areas) & set(gdf) == {"fips", "name", "state", "geometry"}
    assert areas["n_hidden"].tolist() == gdf["deaths"].isna().tolist()
    assert (areas["n_exact"] + areas["n_hidden"] == 1).all()


@pytest.mark.parametrize(
    ("fit_fixture", "table_fixture"),
    [("county_fit", "county_table"), ("stratified_fit", "stratified_table"), ("yearly_fit", "yearly_table")],
)
def test_area_risks_and_rates_match_joint_draws(fit_fixture, table_fixture, request):
    fit, table = request.getfixturevalue(fit_fixture), request.getfixturevalue(table_fixture)
    population = table["population"]
    keys = [table[column] for column in ("fips", "year") if column in table]
    strata = [table[column] for column in ("age", "sex") if column in table] or np.zeros(len(table))
    row_counts = np.exp(fit.sample(DRAW_COUNT, seed=1).predictor).T.mul(population, axis=0)
    stratum_counts = row_counts.mean(axis=1).groupby(strata).transform("sum")
    stratum_rates = stratum_counts / population.groupby(strata).transform("sum")
    cell_counts = row_counts.groupby(keys).sum()
    risks = cell_counts.div((population * stratum_rates).groupby(keys).sum(), axis=0)
    rates = 1e5 * cell_counts.div(population.groupby(keys).sum(), axis=0)
    areas = fit.areas.set_index([key.name for key in keys]).loc[risks.index]
    for column, draws in (("rr", risks), ("rate", rates)):
        assert ((areas[column] - draws.mean(axis=1)) / draws.std(axis=1)).abs().max() < 0.06
        for bound, level in (("lower", 0.025), ("upper", 0.975)):
            fraction_below = draws.lt(areas[f"{column}_{bound}"], axis=0).mean(axis=1).to_numpy()
            assert fraction_below == pytest.approx(level, abs=0.011)
    np.testing.assert_allclose(areas["p_exceed"], (risks > 1).mean(axis=1), atol=0.03)
    np.testing.assert_allclose(fit.exceedance(1.2).loc[risks.index], (risks > 1.2).mean(axis=1), atol=0.03)


def test_residual_risk_is_predictor_minus_fixed_effects(county_fit, county_table):
    draws = county_fit.sample(DRAW_COUNT, seed=2)
    fixed_effects = draws.fixed.to_numpy() @ np.vstack([np.ones(len(county_table)), county_table["poverty"]])
    residual_risks = np.exp(draws.predictor - fixed_effects)
    np.testing.assert_allclose(county_fit.areas["residual_rr"], residual_risks.mean(), rtol=0.02)
    np.testing.assert_allclose(
        county_fit.areas["residual_rr_upper"], residual_risks.quantile(0.975), rtol=0.06
    )


def test_period_risk_is_rate_over_regional_rate_at_same_time(yearly_fit):
    areas = yearly_fit.areas
    regional_rates = areas["year"].map(yearly_fit.trend["mean"])
    for suffix in ("", "_lower", "_upper"):
        np.testing.assert_allclose(areas[f"period_rr{suffix}"], areas[f"rate{suffix}"] / regional_rates)
    assert ((areas["period_p_exceed"] > 0.975) == (areas["period_rr_lower"] > 1)).all()


def test_time_column_named_like_result_column_raises_data_error(fit_utah, yearly_table):
    fit = fit_utah(yearly_table.rename(columns={"year": "rate"}), time="rate", interaction=None)
    with raises_code("result_column_conflict", "name rate"):
        fit.plot()


def test_area_table_of_regression_raises_data_error(county_table):
    fit = cp.fit_regression(county_table, "deaths ~ 1", population="population")
    with raises_code("no_areas", "fit_spatial"):
        _ = fit.areas
