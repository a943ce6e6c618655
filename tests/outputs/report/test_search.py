"""The area finder and the table's search box, operated with key presses."""

from playwright.sync_api import expect

from tests.outputs.report.page_helpers import type_text


def test_finder_accepts_typing_backspace_and_enter(open_report, temporal_fit):
    page = open_report(temporal_fit)
    page.click("#finder-input")
    page.keyboard.type("sax")
    expect(page.locator("#finder-input")).to_have_value("sax")
    expect(page.locator("#suggestions")).to_have_text("No county matches")
    page.keyboard.press("Backspace")
    expect(page.locator("#suggestions button")).to_have_text(["Salt Lake", "San Juan", "Sanpete"])
    page.keyboard.press("Enter")
    expect(page.locator("#card h3")).to_have_text("Salt Lake")
    expect(page.locator("#finder-input")).to_have_value("")


def test_tab_and_shift_tab_move_focus_out_of_finder(open_report, temporal_fit):
    page = open_report(temporal_fit)
    page.press("#finder-input", "Shift+Tab")
    expect(page.locator("#time")).to_be_focused()
    page.press("#finder-input", "Tab")
    expect(page.locator("#map")).to_be_focused()
    type_text(page, "#finder-input", "sanp")
    page.keyboard.press("Tab")
    expect(page.locator("#suggestions button")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#card h3")).to_have_text("Sanpete")


def test_search_matches_name_variants_states_and_ids(open_report, national_fit):
    page, areas = open_report(national_fit, "#sort=id"), national_fit.areas
    expected_ids = {
        "Cabell County": ["54011"],
        "Harris TX": ["48201"],
        "harris county, texas": ["48201"],
        "Saint Louis": ["27137", "29189", "29510"],
        "Washington, PA": ["42125"],
        "Washington, CO": ["08121"],
        "Cabell Co": ["54011"],
        "cabell coun": ["54011"],
        "DONA ANA": ["35013"],
        "De Kalb, Ga": ["13089"],
        "O'Brien": ["19141"],
        "Orleans Parish, LA": ["22071"],
        "1001": ["01001"],
        "Allegheny penn": ["42003"],
        "Kansas": list(areas["fips"][areas["state"] == "Kansas"][:15]),
        "Atlantis": [],
    }
    actual_ids = {}
    for query in expected_ids:
        type_text(page, "#search", query)
        actual_ids[query] = page.locator("#areas tbody td:nth-child(3)").all_text_contents()
    assert actual_ids == expected_ids
    type_text(page, "#search", "Kansas")
    expect(page.locator("#row-range")).to_have_text("1–15 of 105")
