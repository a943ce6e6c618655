"""The persistence of the reader's selection."""

from playwright.sync_api import expect

from tests.outputs.report.page_helpers import (
    locate_area_names,
    read_center_pixel,
    read_hovered_name,
    scroll_to_map_center,
    select_time,
    type_text,
)


def test_selected_area_and_page_persist_across_hover_time_and_indicator(open_report, temporal_fit):
    page = open_report(temporal_fit)
    page.click("#next")
    area_name = locate_area_names(page).last.text_content()
    locate_area_names(page).last.locator("button").click()
    assert read_hovered_name(page, *scroll_to_map_center(page)) != area_name
    select_time(page, 0)
    page.select_option("#show", "rate")
    expect(page.locator("#card h3")).to_have_text(area_name)
    expect(page.locator("#row-range")).to_have_text("16–29 of 29")


def test_back_navigation_and_url_restore_controls_and_map(open_report, temporal_fit):
    page = open_report(temporal_fit)
    initial_color = read_center_pixel(page)
    page.select_option("#show", "rate")
    select_time(page, 1)
    type_text(page, "#search", "salt")
    expected_color, url = read_center_pixel(page), page.url
    assert expected_color != initial_color
    for restore_page in (page.go_back, lambda: page.goto(url)):
        page.goto("about:blank")
        restore_page()
        expect(locate_area_names(page)).to_have_text(["Salt Lake"])
        control_values = [page.input_value(selector) for selector in ("#show", "#time", "#search")]
        assert control_values == ["rate", "1", "salt"]
        expect(page.locator("#map-title")).to_contain_text("2016")
        assert read_center_pixel(page) == expected_color
