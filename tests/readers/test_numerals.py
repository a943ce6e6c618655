"""Inference of the decimal mark."""

import cenpois_spatial as cp
from tests.readers.sample_files import build_workbook, read_columns
from tests.support.assertions import raises_code


def test_ambiguous_number_in_semicolon_file_requires_decimal(tmp_path):
    (path := tmp_path / "table.csv").write_text("town;people\nA;1.234\nB;12\n")
    with raises_code("ambiguous_decimal_mark", "'people'", "decimal="):
        cp.read_table(path)
    assert cp.read_table(path, decimal=",")["people"].tolist() == [1234, 12]
    assert cp.read_table(path, decimal=".")["people"].tolist() == [1.234, 12]


def test_ambiguous_text_cell_in_workbook_requires_decimal():
    file = build_workbook(["town", "people", "rate"], ["A", "147.079", 1.234], ["B", 920, 2.5])
    with raises_code("ambiguous_decimal_mark", "'people'", "147.079", "decimal="):
        cp.read_table(file)
    table = cp.read_table(file, decimal=",")
    assert table["people"].tolist() == [147079, 920] and table["rate"].tolist() == [1.234, 2.5]


def test_point_is_ambiguous_only_among_large_integers():
    with raises_code("ambiguous_decimal_mark", "147.079", "decimal="):
        read_columns("town,people,rate\nA,147.079,1.5\nB,85000,2\nC,92000,3\n")
    assert read_columns("town,rate\nA,1.234\nB,0\nC,12\n")["rate"] == [1.234, 0, 12]
