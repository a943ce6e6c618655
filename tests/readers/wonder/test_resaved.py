"""WONDER exports that a spreadsheet, R or pandas has saved again."""

import csv
import io

import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.support.wonder_exports import build_export_text, simulate_county_counts, write_export

# The simulated populations differ from the Census Bureau's.
pytestmark = pytest.mark.filterwarnings("ignore:Rows of the export lack populations")


def resave_export(text, separator=",", transform_row=lambda row: row):
    """Return `text` as a spreadsheet saves it: with padded rows, minimal quoting and no leading zeros."""
    rows = list(csv.reader(io.StringIO(text), delimiter="\t"))
    rows = [
        [str(int(cell)) if cell.isdigit() else cell for cell in row] + [""] * (len(rows[0]) - len(row))
        for row in rows
    ]
    csv.writer(buffer := io.StringIO(), delimiter=separator).writerows(map(transform_row, rows))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("file_name", "encode_text"),
    [
        ("wonder.xls", str.encode),
        ("unicode.txt", lambda text: text.encode("utf-16")),
        ("commas.csv", lambda text: resave_export(text).encode("utf-8-sig")),
        ("semicolons.csv", lambda text: resave_export(text, ";").encode("cp1252")),
        ("lower.txt", lambda text: text.replace("Suppressed\t", " suppressed \t").encode()),
        ("spaces.txt", lambda text: text.replace("with zero", "with\xa0zero").encode()),
        ("title.csv", lambda text: ("My deaths\n\n" + resave_export(text)).encode()),
        (
            "remarks.csv",
            lambda text: resave_export(text, transform_row=lambda row: [*row, "checked"]).encode(),
        ),
        (
            "fips.csv",
            lambda text: resave_export(
                text, transform_row=lambda row: [*row, row[2].replace("County Code", "FIPS")]
            ).encode(),
        ),
    ],
)
def test_resaved_export_equals_original(tmp_path, file_name, encode_text):
    text = build_export_text(
        simulate_county_counts("CT", years=[2019, 2020]), show_zeros=False, query=["States: Connecticut (09)"]
    )
    (original := tmp_path / "original.txt").write_text(text)
    (saved := tmp_path / file_name).write_bytes(encode_text(text))
    expected = cp.read_wonder(original)
    assert len(expected) == 16
    pd.testing.assert_frame_equal(cp.read_wonder(saved)[expected.columns], expected)


def test_export_saved_as_workbook_equals_original(tmp_path, write_table, counts):
    file = write_table(counts, show_zeros=False)
    pd.read_csv(file, sep="\t").to_excel(tmp_path / "book.xlsx", index=False)
    pd.testing.assert_frame_equal(cp.read_wonder(tmp_path / "book.xlsx"), cp.read_wonder(file))


@pytest.mark.parametrize(("missing_text", "space"), [("", " "), ("NA", ".")], ids=["pandas", "R"])
def test_export_saved_with_row_numbers_equals_original(tmp_path, missing_text, space):
    counts = simulate_county_counts(years=[2019, 2020])
    original = write_export(tmp_path / "export.txt", counts, show_zeros=False, totals=[("fips",), ()])
    table = pd.read_csv(original, sep="\t").rename(columns=lambda name: name.replace(" ", space))
    table.to_csv(tmp_path / "resaved.csv", na_rep=missing_text)
    for reader in (cp.read_wonder, cp.read_wonder_totals):
        pd.testing.assert_frame_equal(reader(tmp_path / "resaved.csv"), reader(original))


def test_integers_with_decimal_comma_are_parsed(tmp_path):
    (tmp_path / "export.csv").write_text(
        "Notes;County;County Code;Year;Year Code;Deaths;Population\n"
        ";Fairfield County, CT;9001,0;2018,0;2018,0;1200;940 000,0\n"
    )
    row = cp.read_wonder(tmp_path / "export.csv").iloc[0]
    assert list(row[["fips", "year", "deaths", "population"]]) == ["09001", 2018, 1200, 940_000]
