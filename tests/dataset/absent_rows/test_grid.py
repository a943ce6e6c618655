import numpy as np
import pandas as pd

from cenpois_spatial.dataset.absent_rows.grid import find_absent_cells, list_absent_cells
from tests.support.assertions import raises_code


def test_repeated_rows_count_once_and_rows_with_negative_codes_are_ignored():
    row_codes = [np.array([0, 0, 1, -1]), np.array([1, 1, 0, 1])]
    assert find_absent_cells(row_codes, (2, 2)).tolist() == [[True, False], [False, True]]


def test_absent_cells_have_all_columns_of_each_axis():
    axes = [
        pd.DataFrame({"fips": ["01001", "02013"], "state": ["AL", "AK"]}),
        pd.DataFrame({"sex": list("FM")}),
    ]
    absent = list_absent_cells(axes, [np.array([0, 0, 1]), np.array([0, 1, 1])])
    assert absent.to_dict("records") == [{"fips": "02013", "state": "AK", "sex": "F"}]


def test_oversized_grid_is_rejected_before_allocation():
    with raises_code("size_limit", "1,000,000,000,000"):
        find_absent_cells([np.array([0])] * 2, (10**6, 10**6))
