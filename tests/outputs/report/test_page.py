"""The HTML document: its size, its escaping, and the data and scripts that it embeds."""

import base64
import gzip
import json
import re

import pandas as pd
from playwright.sync_api import expect

from tests.outputs.report.page_helpers import (
    download_file,
)


def decode_page_data(page):
    """Return the JSON text that is embedded in `page`."""
    return gzip.decompress(base64.b64decode(page.text_content("#data"))).decode()


def test_national_report_is_below_size_limit(get_report_path, national_fit):
    assert get_report_path(national_fit).stat().st_size < 1.5e6


def test_markup_is_escaped_and_unused_columns_are_omitted(open_report, markup_fit, markup):
    page = open_report(markup_fit, "#area=4")
    assert page.title() == markup
    selectors = [
        "#card h3",
        "#warnings",
        "#source",
        "#profile .chart",
        "#profile .stratum",
        "#groups",
        "#group",
    ]
    for selector in selectors:
        expect(page.locator(selector)).to_contain_text(markup)
    assert (page.locator("b").count(), page.locator("script").count()) == (0, 2)
    table = pd.read_csv(download_file(page, "#save-table")).set_index("id")
    assert table.loc[4, "name"] == f"'{markup}"
    json_text = decode_page_data(page)
    assert "Area 3" in json_text
    assert "7654321" not in json_text + page.content()


def test_page_data_has_only_estimates_and_row_counts(open_report, stratified_fit):
    data = json.loads(decode_page_data(open_report(stratified_fit)))
    columns = {*indicator["areaValues"] for indicator in data["indicators"]}
    assert columns == {"value", "lower", "upper", "n_exact", "n_hidden", "n_unexposed"}


def test_scripts_set_no_event_handler_properties(open_report, temporal_fit):
    # An `on<event>` handler that returns false cancels its event. A listener's return value is ignored.
    script = open_report(temporal_fit).text_content("script[type=module]")
    assert not re.findall(r"\bon[a-z]{3,}\s*[=:]", script)
