"""The text of the summary and of the methods paragraph."""

import numpy as np
import pandas as pd


def test_summary_escapes_html_and_reports_totals(fit_utah, county_table, county_fit):
    table = county_table.assign(tag=np.where(county_table.index % 2, "<b>", "<a>"))
    fit = fit_utah(table, "deaths ~ tag", totals=pd.DataFrame({"deaths": [table["true_deaths"].sum()]}))
    assert "tag[T.&lt;b&gt;]" in fit._repr_html_()
    for text in (repr(fit), fit._repr_html_(), fit.methods()):
        assert "1 published total" in text
    assert "total" not in repr(county_fit) + county_fit.methods()


def test_methods_paragraph_states_priors_in_effect(fit_utah, county_table, county_fit):
    assert "exceeding 1 for sigma" in county_fit.methods()
    assert "P(phi < 0.5) = 0.5 " in county_fit.methods()
    text = fit_utah(county_table, priors={"sigma": (0.3, 0.01), "phi": (0.5, 0.67)}).methods("who")
    for phrase in ("exceeding 0.3", "P(phi < 0.5) = 0.67", "WHO world standard", "(1 to 9)", "29 areas"):
        assert phrase in text


def test_summary_and_methods_report_departures_and_outliers(fit_utah, stratified_fit, yearly_table):
    for text in (" ".join(repr(stratified_fit).split()), stratified_fit.methods()):
        assert "the differences by age from area to area" in text
    is_outbreak = (yearly_table["fips"] == "49025") & (yearly_table["year"] == 2018)
    table = yearly_table.assign(deaths=yearly_table["deaths"] * np.where(is_outbreak, 8, 1))
    fit = fit_utah(table, time="year")
    assert fit.diagnostics["outliers"] == ["fips = 49025, year = 2018"]
    assert fit.outliers["count"].to_dict() == table["deaths"][is_outbreak].to_dict()
    assert "49025" in repr(fit)
    assert "applied to 1 count." in fit.methods()
