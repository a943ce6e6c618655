"""The counts, bounds and totals of a WONDER export."""

import io

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.readers.wonder.bounds import list_bounds
from tests.support.assertions import raises_code
from tests.support.wonder_exports import build_export_text

# Exports of 2017 suppress zeros too.
OPTIONS_2017 = {"date": "Oct 14, 2017 1:02:03 PM", "suppressed_range": (0, 9)}


def test_cells_have_counts_bounds_and_query_metadata(write_table, counts):
    cells = cp.read_wonder(write_table(counts, totals=[("fips",), ()]))
    is_suppressed = counts["deaths"].between(1, 9)
    assert is_suppressed.any() and (counts["deaths"] == 0).any() and (counts["deaths"] > 9).any()
    pd.testing.assert_frame_equal(
        cells[["fips", "year", "population"]], counts[["fips", "year", "population"]], check_dtype=False
    )
    np.testing.assert_array_equal(cells["deaths"], counts["deaths"].mask(is_suppressed))
    np.testing.assert_array_equal(cells["deaths_low"], counts["deaths"].mask(is_suppressed, 1))
    np.testing.assert_array_equal(cells["deaths_high"], counts["deaths"].mask(is_suppressed, 9))
    assert cells.attrs["wonder"]["query"]["States"] == "Wyoming (56)"
    assert cells.attrs["wonder"]["date"] == "2024-03-04"


def test_total_rows_have_missing_values_in_summed_columns(write_table, counts):
    totals = cp.read_wonder_totals(write_table(counts, totals=[("year",), ()]))
    assert totals["deaths"].tolist() == [*counts.groupby("year")["deaths"].sum(), counts["deaths"].sum()]
    assert totals["year"].isna().tolist() == [False, False, True]
    assert totals["fips"].isna().all()


@pytest.mark.parametrize(
    ("options", "published_count", "expected"),
    [
        (OPTIONS_2017, 0, (0, 9)),
        ({"date": "Feb 1, 2023 1:02:03 PM"}, 3, (0, 9)),
        ({"date": "Feb 1, 2023 1:02:03 PM"}, 0, (1, 9)),
        ({"date": "Sep 1, 2023 1:02:03 PM"}, 3, (1, 9)),
        ({"footer": False}, 3, (0, 9)),
        ({"footer": False}, 0, (1, 9)),
        (
            {"dataset": "United States Cancer Statistics, 1999-2020 Incidence", "suppressed_range": (1, 15)},
            0,
            (1, 15),
        ),
    ],
)
def test_suppressed_range_is_inferred_from_date_zeros_and_dataset(
    write_table, options, published_count, expected
):
    table = {"fips": ["56001", "56003", "56005"], "deaths": [5, published_count, 40], "population": 9000}
    assert list_bounds(cp.read_wonder(write_table(table, **options)), ["fips"])[0] == list(expected)


def test_suppressed_argument_overrides_inferred_range(write_table, counts):
    cells = cp.read_wonder(write_table(counts), suppressed=(2, 7))
    assert set(map(tuple, list_bounds(cells[cells["deaths"].isna()]))) == {(2, 7)}
    for invalid_range in [(9, 1), (1,), "1-9", (1, np.inf), (0.5, 9)]:
        with raises_code("invalid_argument", "suppressed="):
            cp.read_wonder(write_table(counts), suppressed=invalid_range)


@pytest.mark.parametrize(
    ("corrupt_text", "code", "values"),
    [
        (lambda text: text + text, "concatenated_exports", []),
        (lambda text: text.replace("Suppressed\t", "<10\t", 1), "invalid_count", ["'<10'"]),
        (lambda text: text.replace('"2020"', '"2019"'), "duplicate_rows", ["fips 560"]),
    ],
)
def test_corrupt_export_raises_data_error(tmp_path, counts, corrupt_text, code, values):
    (file := tmp_path / "corrupt.txt").write_text(corrupt_text(build_export_text(counts)))
    with raises_code(code, "corrupt.txt", *values):
        cp.read_wonder(file)


def test_table_of_another_layout_raises_data_error():
    with raises_code("not_a_wonder_export", "town, cases", "read_table"):
        cp.read_wonder(io.StringIO("town,cases\nA,3\nB,4\n"))


def test_published_export_has_expected_counts_and_total(shared_directory):
    file = shared_directory / "data/wonder/us_poisoning_2010_2015.txt"
    cells = cp.read_wonder(file)
    assert (len(cells), cells["deaths"].sum()) == (3146, 86010)
    assert list_bounds(cells[cells["deaths"].isna()], ["fips"]) == [[0, 9]] * 2022
    assert cp.read_wonder_totals(file)["deaths"].tolist() == [91403]


def test_suppressed_total_is_kept_only_if_all_its_cells_are_suppressed(tmp_path):
    table = pd.DataFrame({"fips": ["56001"] * 2 + ["56003"] * 2, "year": [2019, 2020] * 2})
    text = build_export_text(table.assign(deaths=[2, 3, 4, 773], population=9000), totals=[("fips",)])
    (file := tmp_path / "export.txt").write_text(text.replace("\t777\t", "\tSuppressed\t"))
    totals = cp.read_wonder_totals(file)
    assert (totals["fips"].tolist(), list_bounds(totals, ["fips"])) == (["56001"], [[1, 9]])


def test_yearly_table_gains_no_person_years_column(shared_directory):
    cells = cp.read_wonder(shared_directory / "data/tables/ca_valley_fever.csv")
    assert "population" in cells and "person_years" not in cells
