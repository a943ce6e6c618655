"""Round trips of labels, tables and priors through JSON and arrays."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from geopandas.testing import assert_geodataframe_equal
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cenpois_spatial.storage.values import decode_value, encode_value
from tests.support.assertions import raises_code


def round_trip_value(value):
    """Return `value` after encoding it as JSON text and arrays, and decoding it."""
    contents, arrays = encode_value(value)
    assert not any(array.dtype.hasobject for array in arrays)
    return decode_value(json.loads(json.dumps(contents, allow_nan=False)), arrays)


DATES = pd.to_datetime(["2020-01-31", None, "2021-07-01"])
COLUMNS = {
    "text": ["é\x00", None, "b"],
    "string": pd.array(["a", None, "a"], "string"),
    "mixed": np.array([1, "1", (2, "x")], object),
    "nullable_integers": pd.array([1, None, 2**60], "Int64"),
    "int8": np.array([1, 2, 3], np.int8),
    "numbers": [0.1, np.nan, np.inf],
    "booleans": pd.array([True, None, False], "boolean"),
    "dates": DATES,
    "zoned": DATES.tz_localize("America/New_York"),
    "days": np.array([dt.date(2020, 1, day) for day in (1, 2, 3)]),
    "weeks": DATES.to_period("W"),
    "binned": pd.cut([1, 5, np.nan], [0, 2, 9]),
    "intervals": pd.interval_range(0, 3),
    "ordered": pd.Categorical(["z", "a", None], ["z", "unused", "a"], ordered=True),
    "decimals": [Decimal("1.10"), Decimal(2), Decimal(2)],
    "durations": np.array([pd.Timedelta(days=1), pd.Timedelta(-1), pd.Timedelta(hours=36)], object),
    7: [1, 2, 3],
}


@pytest.mark.parametrize("index", [None, "text", "weeks", "zoned", "mixed", ["int8", "dates"]])
def test_table_round_trips(index):
    table = pd.DataFrame(COLUMNS).iloc[[0, 1, 2, 0]]
    table = table.reset_index(drop=True) if index is None else table.set_index(index)
    pd.testing.assert_frame_equal(round_trip_value(table), table)


def test_geodataframe_round_trips(utah_counties):
    gdf = utah_counties.to_crs(26912).rename_geometry("shape").set_index("name")
    gdf.iloc[0, gdf.columns.get_loc("shape")] = None
    assert_geodataframe_equal(round_trip_value(gdf), gdf)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.dates()


@given(
    st.recursive(
        SCALARS,
        lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(SCALARS, items),
        max_leaves=8,
    )
)
def test_nested_builtin_value_round_trips(value):
    assert repr(round_trip_value(value)) == repr(value)


def test_scipy_distribution_round_trips():
    assert round_trip_value(stats.gamma(2, scale=0.1)).ppf(0.3) == stats.gamma(2, scale=0.1).ppf(0.3)


def test_custom_distribution_with_a_scipy_name_is_rejected():
    with raises_code("unsavable_value"):
        round_trip_value(stats.rv_histogram(([1.0], [0.0, 1.0]), density=True, name="gamma")())
