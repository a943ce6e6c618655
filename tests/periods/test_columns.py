import pandas as pd
import pytest

from cenpois_spatial.periods.columns import find_time_columns, join_time_columns


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"fips": ["01001", "01003"], "deaths": [2019, 2020]}, {}),
        ({"Year": [2020, 2021], "deaths_last_year": [3, 4]}, {"year": "Year"}),
        ({"year": [2020, 2021], "EpiWeek": [1, 2]}, {"week": "EpiWeek", "year": "year"}),
        ({"wave": ["Jan 2020", "Feb 2020"] * 3}, {"date": "wave"}),
        ({"updated": ["Jan 2020", "Feb 2020"] * 3}, {}),
    ],
)
def test_time_columns_are_found_by_name_and_labels(columns, expected):
    assert find_time_columns(pd.DataFrame(columns)) == expected


def test_year_and_quarter_columns_are_joined():
    table = pd.DataFrame({"year": [2020, 2021], "quarter": [4, 1]})
    assert join_time_columns(table).tolist() == ["2020Q4", "2021Q1"]
