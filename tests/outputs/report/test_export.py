"""The printed report and the exported image."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pypdf import PdfReader

from cenpois_spatial.outputs.plots.layout import build_table_layout
from tests.outputs.report.page_helpers import (
    download_file,
    locate_area_names,
    read_center_pixel,
    scroll_to_map_center,
)


def print_to_pdf(page):
    """Print `page` at A4 size, and return the PDF's pages."""
    return PdfReader(BytesIO(page.pdf(format="A4"))).pages


def measure_image_aspect(pdf_pages):
    """Return the ratio of height to width of the largest image, as it is placed in `pdf_pages`."""
    sizes = []

    def record_image_size(operator, operands, matrix, _):
        if operator == b"Do":
            sizes.append((abs(matrix[0]), abs(matrix[3])))

    for pdf_page in pdf_pages:
        pdf_page.extract_text(visitor_operand_before=record_image_size)
    width, height = max(sizes, key=np.prod)
    return height / width


def test_print_has_undistorted_map_selected_year_and_all_areas(open_report, temporal_fit):
    page = open_report(temporal_fit, "#time=2016")
    pdf_pages = print_to_pdf(page)
    text = " ".join(pdf_page.extract_text() for pdf_page in pdf_pages)
    assert all(area_id in text for area_id in temporal_fit.study.area_ids)
    assert "2016 · 29 counties" in text
    expected_aspect = build_table_layout(temporal_fit.study.map).aspect
    assert measure_image_aspect(pdf_pages) == pytest.approx(expected_aspect, rel=0.01)
    expect(locate_area_names(page)).to_have_count(15)


def test_print_has_every_matching_row_and_repeats_header(open_report, national_fit):
    texts = [
        pdf_page.extract_text() for pdf_page in print_to_pdf(open_report(national_fit, "#search=Kansas"))
    ]
    rows = [line for text in texts for line in text.splitlines() if " Kansas 20" in line]
    assert len(rows) == 105
    assert "Name State FIPS" in texts[-1]
    assert all(row.endswith(("Published", "Hidden")) for row in rows)


def test_exported_png_matches_visible_canvas(open_report, markup_fit):
    page = open_report(markup_fit)
    image = Image.open(download_file(page, "#save-map"))
    assert image.getpixel((image.width // 2, image.height // 2)) == tuple(read_center_pixel(page))
    assert read_center_pixel(page)[:3] != [255] * 3
    assert (
        page.evaluate("([x, y]) => document.elementFromPoint(x, y).id", scroll_to_map_center(page)) == "map"
    )
