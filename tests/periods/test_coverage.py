import pickle

import pandas as pd
import pytest

from cenpois_spatial.periods.coverage import AmbiguousTimeError, infer_coverage
from cenpois_spatial.periods.parser import parse_period_option
from tests.support.assertions import raises_code


@pytest.mark.parametrize(
    ("columns", "day_counts"),
    [
        ({"Year": [2021, 2021], "Quarter": ["Q1", "Q3"]}, [90, 92]),
        ({"year": [2021, 2022], "month": ["February", "Dec"]}, [28, 31]),
        ({"mmwr_year": [2021, 2022], "mmwr_week": [10, 11]}, [7, 7]),
        ({"Start Date": ["01/01/2021"] * 2, "End Date": ["10/02/2021", "01/31/2021"]}, [275, 31]),
        ({"year": [2021, 2022], "deaths_last_month": [3, 4], "gestation_weeks": [38, 39]}, [365, 365]),
    ],
)
def test_row_lengths_are_inferred_from_time_columns(columns, day_counts):
    assert (365 * infer_coverage(pd.DataFrame(columns)).row_lengths).round().tolist() == day_counts


@pytest.mark.parametrize(
    ("columns", "table_period", "lengths"),
    [
        ({"month": ["January", "February"]}, "2021-2023", [3 * 31 / 365, 3 * 28 / 365]),
        ({"year": [2021, 2022]}, "Jan 2021 to Mar 2022", [1, 90 / 365]),
        ({"quarter": [1]}, 2021, [90 / 365]),
    ],
)
def test_table_period_completes_and_truncates_row_periods(columns, table_period, lengths):
    coverage = infer_coverage(pd.DataFrame(columns), parse_period_option(table_period))
    assert coverage.row_lengths == pytest.approx(lengths)


def test_iso_weeks_have_no_gap_at_the_end_of_2025():
    coverage = infer_coverage(pd.DataFrame({"week": ["2025-W51", "2025-W52", "2026-W01", "2026-W02"]}))
    assert str(coverage) == "15 December 2025 to 11 January 2026"


@pytest.mark.parametrize(
    ("columns", "code", "is_partial"),
    [
        ({"year": ["2024 (partial)", "2023"]}, "ambiguous_period", True),
        ({"year": ["TTM", "2023"]}, "ambiguous_period", False),
        ({"date": ["01/02/2020", "01/03/2020"]}, "ambiguous_date_order", False),
    ],
)
def test_ambiguous_time_error_survives_pickling(columns, code, is_partial):
    [(column_name, labels)] = columns.items()
    with raises_code(code, column_name, labels[0], error_type=AmbiguousTimeError) as caught:
        infer_coverage(pd.DataFrame(columns))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.code, error.is_partial) == (str(caught.value), code, is_partial)
    assert (error.column, error.labels) == (column_name, caught.value.labels)
