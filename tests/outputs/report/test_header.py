"""The findings and the description of the data at the top of the report."""

from playwright.sync_api import expect


def test_header_describes_data_and_counts_high_risk_areas(open_report, temporal_fit, yearly_table):
    page = open_report(temporal_fit)
    assert page.title() == "Deaths by county, Utah, 2015 to 2019"
    censored_count = yearly_table["deaths"].isna().sum()
    for expected_text in [
        "Utah, 29 counties",
        "per 100,000 per year",
        "1 to 9",
        f"Of 116 counts, {censored_count} (",
        "checks",
    ]:
        expect(page.locator("#data-description")).to_contain_text(expected_text)
    higher_count = (temporal_fit.areas.query("year == 2019")["period_p_exceed"] >= 0.95).sum()
    expect(page.locator("#findings")).to_contain_text(f"higher than this in {higher_count} of the 29")
