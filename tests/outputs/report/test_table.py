"""The table of areas, and its CSV export."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from tests.outputs.report.page_helpers import download_file, locate_area_names


def test_table_and_csv_are_sorted_by_unrounded_values(open_report, national_fit):
    page, expected = open_report(national_fit), national_fit.areas.sort_values("rr", ascending=False)
    assert expected["rr"].round(2).duplicated().mean() > 0.9
    table = pd.read_csv(download_file(page, "#save-table"), dtype={"fips": str})
    assert list(table["fips"]) == list(expected["fips"])
    np.testing.assert_allclose(table[["rr", "rr_upper"]], expected[["rr", "rr_upper"]], atol=0.005)
    np.testing.assert_allclose(table["p_exceed"], expected["p_exceed"], atol=0.005)
    page.click("#areas th >> text=Relative risk")
    expect(locate_area_names(page)).to_have_text(list(expected["name"][::-1][:15]))


def test_name_column_stays_visible_when_scrolled_on_mobile(open_report, temporal_fit):
    page = open_report(temporal_fit, device="mobile")
    container = page.locator("#listing .scroll-container")
    container.evaluate("element => { element.scrollLeft = 2000; element.scrollIntoView(); }")
    assert container.evaluate("element => element.scrollLeft") > 0
    expect(locate_area_names(page).nth(3)).to_be_in_viewport(ratio=0.99)
