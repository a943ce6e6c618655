"""Locators, actions and assertions for a report that is open in a Playwright page."""


def locate_area_names(page):
    return page.locator("#areas tbody th")


def locate_card_value(page, indicator_name):
    return page.locator("#card tr", has=page.get_by_text(indicator_name, exact=True)).first.locator("td")


def assert_cell_matches(cell, row, column):
    """Assert that `cell` shows `row[column]` and its interval, to the number of decimals that it uses."""
    text = cell.text_content()
    decimals = len(text.split()[0].partition(".")[2])
    bound_columns = [f"{column}_lower", f"{column}_upper"] if "rr" in column else ["lower", "upper"]
    expected = "{} ({}–{})".format(*(f"{row[name]:,.{decimals}f}" for name in [column, *bound_columns]))
    assert text == expected, f"{text} != {expected}"


def type_text(page, selector, text):
    """Replace the text of an input by pressing keys, so that its keyboard listeners run."""
    page.press(selector, "ControlOrMeta+A")
    page.keyboard.press("Backspace")
    page.keyboard.type(text)


def select_time(page, time_index):
    """Move the time slider to `time_index` with the keyboard."""
    page.press("#time", "Home")
    for _ in range(time_index):
        page.keyboard.press("ArrowRight")


def scroll_to_map_center(page):
    """Scroll the map into view, and return the viewport coordinates of its centre."""
    page.locator("#map").evaluate("map => map.scrollIntoView({block: 'center'})")
    box = page.locator("#map").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def read_hovered_name(page, x, y):
    """Move the mouse to (`x`, `y`), and return the name of the area in the tooltip."""
    page.mouse.move(x + 1, y)
    page.mouse.move(x, y)
    return page.locator("#tooltip strong").text_content()


def read_center_pixel(page):
    """Return the RGBA colour at the centre of the map's canvas."""
    script = "map => [...map.getContext('2d').getImageData(map.width / 2, map.height / 2, 1, 1).data]"
    return page.locator("#map").evaluate(script)


def download_file(page, button_selector):
    """Click a button, and return the path of the file that it downloads."""
    with page.expect_download() as download:
        page.click(button_selector)
    return download.value.path()
