"""The grouping columns of a WONDER export."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.readers.wonder.bounds import list_bounds
from tests.support.wonder_exports import simulate_county_counts

# The simulated populations differ from the Census Bureau's.
pytestmark = pytest.mark.filterwarnings("ignore:Rows of the export lack populations")


def test_county_class_is_not_crossed_with_counties(write_table):
    table = simulate_county_counts()
    table.insert(1, "2013 Urbanization", np.resize(["Small Metro", "NonCore"], len(table)))
    assert sorted(
        cp.read_wonder(write_table(table, show_zeros=False, show_suppressed=False))["fips"]
    ) == list(table["fips"])


def test_month_labels_are_converted_to_periods(write_table):
    table = pd.DataFrame({"fips": "56021", "year": [2019, 2020], "month": ["December", "January"]})
    table = table.assign(deaths=[80, 90], population=5)
    options = {"count": "Births", "dataset": "Natality, 2007-2022"}
    file = write_table(table, totals=[("month",), ()], **options)
    assert cp.read_wonder(file)["month"].astype(str).tolist() == ["2019-12", "2020-01"]
    assert cp.read_wonder_totals(file)["births"].tolist() == [170]
    file = write_table(table.drop(columns="year").assign(month=["Dec., 2019", "Jan., 2020"]), **options)
    assert cp.read_wonder(file)["month"].astype(str).tolist() == ["2019-12", "2020-01"]


def test_recoded_counties_keep_their_rows_and_share_one_total(write_table):
    table = pd.DataFrame({"fips": ["02063", "02066", "46113", "72001"]}).merge(
        pd.DataFrame({"year": [2020, 2021]}), how="cross"
    )
    file = write_table(
        table.assign(deaths=[20, 30, 2, 3, 11, 12, 13, 14], population=900), totals=[("fips",)]
    )
    cells = cp.read_wonder(file).drop_duplicates("source_fips")
    assert cells["fips"].tolist() == ["02261", "02261", "46102", "72001"]
    assert cells["source_fips"].tolist() == ["02063", "02066", "46113", "72001"]
    assert list_bounds(cp.read_wonder_totals(file), ["fips"]) == [[51, 59], [23, 23], [27, 27]]


def test_export_by_state_has_state_codes(write_table):
    table = {
        "state_fips": ["01", "56"],
        "sex": "Male",
        "deaths": [30, "Missing"],
        "population": "Not Available",
    }
    cells = cp.read_wonder(write_table(table), population=False)
    assert list(cells) == ["state_fips", "sex", "deaths", "deaths_low", "deaths_high", "population"]
    assert cells["state_fips"].tolist() == ["01", "56"]
    assert cells.iloc[1, 2:].isna().all()
