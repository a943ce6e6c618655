"""The interactive map: its colours, and its response to the mouse, touch and the keyboard."""

import pytest
from playwright.sync_api import expect

from tests.outputs.report.page_helpers import (
    read_center_pixel,
    read_hovered_name,
    scroll_to_map_center,
    select_time,
    type_text,
)


def test_canvas_and_matplotlib_use_same_colors(open_report, markup_fit):
    page = open_report(markup_fit)
    select_time(page, 0)
    for key in ("period_rr", "rate", "p_exceed", "hidden"):
        page.select_option("#show", key)
        choropleth = markup_fit.plot(key, time=markup_fit.study.times[0]).collections[0]
        expected_color = choropleth.to_rgba(choropleth.get_array(), bytes=True)[4]
        assert read_center_pixel(page) == pytest.approx(list(map(int, expected_color)), abs=4)


def test_zoom_centers_selected_area_and_drag_continues_outside_canvas(open_report, national_fit):
    page = open_report(national_fit)
    type_text(page, "#finder-input", "cabell, wv")
    page.keyboard.press("Enter")
    page.click("#zoom-in")
    x, y = scroll_to_map_center(page)
    assert read_hovered_name(page, x, y) == "Cabell, West Virginia"
    outside_x = x + page.locator("#map").bounding_box()["width"] / 2 + 150
    page.mouse.down()
    page.mouse.move(outside_x, y, steps=3)
    page.mouse.move(outside_x - 30, y)
    page.mouse.up()
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 200, y)
    page.mouse.up()
    assert read_hovered_name(page, outside_x - 230, y) == "Cabell, West Virginia"
    expect(page.locator("#card h3")).to_have_text("Cabell, West Virginia")


def test_tap_selects_area_and_pinch_zooms_on_mobile(open_report, markup_fit, markup):
    page = open_report(markup_fit, device="mobile")
    x, y = scroll_to_map_center(page)
    map_box, card_title = page.locator("#map").bounding_box(), page.locator("#card h3")
    area_size = map_box["height"] / 3

    page.touchscreen.tap(x + 0.8 * area_size, y)
    expect(card_title).to_have_text("Area 5")
    assert map_box["y"] + map_box["height"] <= page.locator("#card").bounding_box()["y"] < 800
    expect(page.locator("#tooltip")).to_be_hidden()

    session = page.context.new_cdp_session(page)
    for event_type, offset in [("touchStart", 30), ("touchMove", 50), ("touchMove", 90), ("touchEnd", 0)]:
        touch_points = [{"x": x + sign * offset, "y": y, "id": sign + 1} for sign in (-1, 1) if offset]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})
    page.touchscreen.tap(x + 1.3 * area_size, y)
    expect(card_title).to_have_text(markup)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_notebook_maps_are_isolated_and_respond_to_arrow_keys(get_blank_page, markup_fit, markup):
    page = get_blank_page()
    page.set_content("".join(markup_fit.explore(title)._repr_html_() for title in (markup, "B")))
    cases = [(["ArrowUp"], markup), (["ArrowUp", "ArrowUp", "ArrowRight"], "Area 8")]
    for frame, (keys, expected_name) in zip(page.frames[1:], cases, strict=True):
        frame.wait_for_selector("#card > *")
        for key in keys:
            frame.press("#map", key)
        expect(frame.locator("#card h3")).to_have_text(expected_name)
    expect(page.frames[1].locator("h1")).to_have_text(markup)
