"""The model checks and warnings in the report."""

import warnings

import numpy as np
import pandas as pd
from playwright.sync_api import expect

import cenpois_spatial as cp
from tests.outputs.report.page_helpers import locate_card_value
from tests.support.assertions import raises_code


def test_serious_check_precedes_findings(open_report):
    counts = np.random.default_rng(1).negative_binomial(2, 0.01, 90)
    table = pd.DataFrame({"cases": counts, "population": 1000})
    page = open_report(cp.fit_regression(table, "cases ~ 1", population="population", departures=None))
    expect(page.locator("#warnings + #findings")).to_be_visible()
    expect(page.locator("#warnings")).to_contain_text("intervals are probably too narrow")
    assert not page.locator("canvas, #areas").count()


def test_checks_list_areas_without_data(open_report, covariate_fit):
    page = open_report(covariate_fit, "#area=49003")
    expect(locate_card_value(page, "Hidden counts")).to_have_text("Count, but no population")
    expect(page.locator("#checks li", has_text="counts but no population")).to_contain_text("Box Elder")
    expect(page.locator("#checks li", has_text="no counts")).to_contain_text("Beaver")


def test_checks_list_unmapped_areas(covariate_fit, tmp_path):
    fit = covariate_fit.with_notes(
        areas_left_out={"02201": 1, "49999": 1, "x": 1}, area_names={"x": "Exmoor"}
    )
    html = fit.report(tmp_path / "report.html").read_text("utf-8")
    assert "Prince of Wales-Outer Ketchikan, AK (02201); 49999; Exmoor (x)" in html


def test_unparsable_ages_raise_only_if_adjustment_is_requested(stratified_table, tmp_path):
    table = stratified_table.replace({"85+ years": "oldest"})
    fit = cp.fit_regression(table, "deaths ~ age + C(sex) * poverty", population="population")
    assert "Rates are not age-adjusted" in fit.report(tmp_path / "new" / "a.html").read_text("utf-8")
    with raises_code("invalid_age_label", "oldest"):
        fit.report(tmp_path / "a.html", age="age")


def test_unmodelled_difference_is_noted_beside_map_and_in_checks(open_report, fit_counties, stratified_table):
    fit = fit_counties("UT", stratified_table, "deaths ~ age + sex", departures=None)
    with warnings.catch_warnings(action="error"):
        page = open_report(fit)
    expect(page.locator("#indicator-notes")).to_be_hidden()
    page.select_option("#group", "Sex: Male")
    for selector in ("#indicator-notes", "#checks"):
        expect(page.locator(selector)).to_contain_text("that assumption, and not the data")


def test_unconverged_fit_is_flagged_on_every_map(open_report, markup_fit):
    unconverged_fit = markup_fit.with_notes(converged=False)
    page = open_report(unconverged_fit)
    for selector in ("#warnings", "#legend-label"):
        expect(page.locator(selector)).to_contain_text("The fit did not converge")
    assert "converge" in unconverged_fit.plot().figure.axes[-1].get_xlabel()
    assert "converge" not in markup_fit.plot().figure.axes[-1].get_xlabel()
