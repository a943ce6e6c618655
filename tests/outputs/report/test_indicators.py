"""The estimates that the report shows, compared with the fit's tables."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import cenpois_spatial as cp
from tests.outputs.report.page_helpers import assert_cell_matches, locate_area_names, locate_card_value


def test_card_compares_area_with_region_in_same_year_first(open_report, temporal_fit):
    page = open_report(temporal_fit, "#area=49035&time=2015")
    area = temporal_fit.areas.query("fips == '49035'").iloc[0]
    assert abs(area["period_rr"] - area["rr"]) > 0.05
    expect(page.locator("#card th").first).to_have_text("Relative risk, same year")
    assert_cell_matches(locate_card_value(page, "Relative risk, same year"), area, "period_rr")
    assert_cell_matches(locate_card_value(page, "Relative risk, all years"), area, "rr")
    expect(page.locator("#risk-summary")).to_contain_text("in Utah in the same year")
    rank = temporal_fit.ranks(["year", "fips"]).loc[2015, "49035"]
    assert_cell_matches(locate_card_value(page, "Rank of 29"), rank, "median")
    expect(page.locator("#profile .chart-legend span")).to_have_text(["Utah", "Salt Lake"])
    expect(page.locator("#coverage-by-time tr")).to_have_text(["Hidden2015 to 2019"])
    assert "Residual risk" not in page.inner_text("main")


def test_glossary_defines_every_indicator_column(open_report, stratified_fit):
    page = open_report(stratified_fit)
    for group in ("", "Sex: Male"):
        page.select_option("#group", group)
        column_names = set(page.locator("#areas thead th:not(.text)").all_text_contents())
        assert len(column_names) > 3
        assert column_names <= set(page.locator("#glossary dt").all_text_contents())


def test_group_rates_disparities_and_life_expectancy_match_fit(open_report, stratified_fit):
    fit, page = stratified_fit, open_report(stratified_fit, "#area=49035")
    life_expectancy = fit.life_expectancy("fips").loc["49035"]
    assert_cell_matches(locate_card_value(page, "Life expectancy, years"), life_expectancy, "mean")
    group_rate = fit.rates(["fips", "age"]).loc["49035", "85+ years"]
    group_cell = page.locator("#profile tr", has_text="85+ years").locator("td").first
    assert_cell_matches(group_cell, group_rate, "mean")
    reference = fit.table("sex")["exposure"].idxmax()
    (compared_level,) = {"Female", "Male"} - {reference}
    page.select_option("#group", f"Sex: {compared_level}")
    ratio = fit.compare_rates(["fips", "sex"], reference, age="age").loc["49035", compared_level]
    assert_cell_matches(locate_card_value(page, f"Ratio to {reference}"), ratio, "median")


def test_median_rate_ratio_and_residual_risk_match_fit(open_report, covariate_fit):
    page = open_report(covariate_fit, "#area=49003")
    expect(page.locator("#effects thead")).to_contain_text("Rate ratio (posterior median)")
    text = page.locator("#effects td").first.text_content()
    assert text == f"{covariate_fit.rate_ratios.loc['poverty', 'median']:.{len(text) - 2}f}"
    assert_cell_matches(locate_card_value(page, "Residual risk"), covariate_fit.areas.iloc[1], "residual_rr")


def test_report_without_geometry_opens_at_last_observed_time(open_report):
    table = pd.DataFrame({"id": list("abc") * 3, "t": np.repeat([1, 2, 3], 3), "e": 20.0})
    table["y"] = [18, 25, 31, 20, 22, 35, *[np.nan] * 3]
    graph = {"a": ["b"], "b": ["a", "c"], "c": ["b"]}
    areas = pd.DataFrame({"id": list("abc")})
    options = {"area": "id", "expected": "e", "time": "t", "graph": graph, "interaction": None}
    page = open_report(cp.fit_spatial(areas, "y ~ 1", data=table, blank="missing", **options), "#area=c")
    expect(page.locator("output")).to_have_text("2")
    expect(page.locator("#risk-summary")).to_contain_text("in the whole region in the same period")
    assert (page.locator("canvas").count(), locate_area_names(page).count()) == (0, 3)


def test_causes_forecasts_curves_and_outliers_match_fit(open_report, multi_cause_fit):
    fit, page = multi_cause_fit, open_report(multi_cause_fit, "#area=49035&cause=stroke", forecast=2)
    area = fit.areas.query("fips == '49035' and cause == 'stroke'").iloc[-1]
    assert_cell_matches(locate_card_value(page, "Relative risk, same year"), area, "period_rr")
    page.select_option("#cause", "flu")
    page.select_option("#show", "forecast")
    expect(page.locator("#map-title")).to_have_text("Forecast rate · flu, 2021")
    assert_cell_matches(page.locator("#card .selected td"), fit.forecast(2).loc["49035", "flu", 2021], "mean")
    expect(page.locator("#profile .chart")).to_contain_text("dotted: predicted")
    expect(page.locator("#effects .chart strong")).to_have_text(["Poverty"])
    (outlier,) = fit.outliers.itertuples()
    expect(page.locator("#outliers tbody td").first).to_have_text(outlier.name)


def test_spatially_varying_coefficient_is_an_indicator(open_report, binomial_fit):
    page = open_report(binomial_fit, "#area=49035&show=effect_lead")
    odds_ratio = np.exp(binomial_fit.effects["lead"].loc["49035"])
    assert_cell_matches(page.locator("#card .selected td"), odds_ratio, "median")
    expect(page.locator("#findings")).to_contain_text("% (95% interval")
