"""Detection of headers that have several rows or duplicate names."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cenpois_spatial as cp
from tests.readers.sample_files import read_columns


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        ("Town,Cases,Low,Trend,Low", "Town,Cases,Low (1),Trend,Low (2)"),
        (",Sick,Sick,Sick,All\nTown,Cases,Rate,Trend,People", "Town,Cases,Rate,Trend,People"),
        (",2019,,2020,\nTown,Cases,Rate,Cases,Rate", "Town,2019 Cases,2019 Rate,2020 Cases,2020 Rate"),
        ("Town,Cases,,Rate,\n,2019,2020,2019,2020", "Town,Cases 2019,Cases 2020,Rate 2019,Rate 2020"),
        ("Town,Year,Men,,Women\n,,Cases,Rate,Cases", "Town,Year,Men Cases,Rate,Women Cases"),
        ("Town,Cases,Rate,Low,High\n,(n),(per 1000),,", "Town,Cases (n),Rate (per 1000),Low,High"),
        ("GEO_ID,B1,B2,B3,B4\nGeography,All,Men,Women,Poor", "Geography,All,Men,Women,Poor"),
        (
            ",A,A,B,B\n,Men,Women,Men,Women\nTown,Cases,Cases,Cases,Cases",
            "Town,A Men Cases,A Women Cases,B Men Cases,B Women Cases",
        ),
    ],
)
def test_header_rows_are_merged_into_unique_names(header, expected_names):
    columns = read_columns(
        f"A report,,,,\n{header}\nAlby,1,2,3,4\nBrook,5,6,7,8\n{header}\nCole,9,10,11,12\n"
    )
    assert list(columns) == expected_names.split(",")
    assert list(columns.values())[:2] == [["Alby", "Brook", "Cole"], [1, 5, 9]]


@pytest.mark.parametrize("header", ["town,cases,rate", ",cases,rate"])
@pytest.mark.parametrize("markers", ["Suppressed,Unreliable", "*,*", "NS,NA", "<5,", "secret,secret"])
def test_first_row_of_markers_is_data_not_header(header, markers):
    columns = read_columns(f"{header}\nAlby,{markers}\nBrook,12,3.5\nCole,9,1.5\n")
    assert next(iter(columns.values()))[0] == "Alby"


def build_row_strategy(*names):
    return st.lists(st.sampled_from(names), min_size=3, max_size=3)


@settings(max_examples=200)
@given(
    build_row_strategy("", "Confirmed", "Probable"),
    build_row_strategy("", "Men", "2019", "2020"),
    build_row_strategy("Cases", "Rate", "%", "Cases (1)", "column_2"),
    st.sampled_from(",;\t"),
)
def test_data_rows_are_preserved_under_any_three_row_header(top_row, middle_row, bottom_row, separator):
    data = [[f"Place {i}", i + 10, i + 20, i + 30] for i in range(6)]
    rows = [["", *top_row], ["", *middle_row], ["Town", *bottom_row], *data]
    text = "\n".join(separator.join(map(str, row)) for row in rows)
    assert cp.read_table(io.StringIO(text)).to_numpy().tolist() == data
