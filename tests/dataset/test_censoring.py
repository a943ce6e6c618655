import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cenpois_spatial import DataError
from cenpois_spatial.dataset.censoring import parse_count_intervals
from cenpois_spatial.dataset.spec import CensoringSpec
from tests.support.assertions import raises_code, warns_code

inf, nan = np.inf, np.nan


def parse_intervals(counts, columns=None, **options):
    """Return the bounds of `counts`, of shape (rows, 2), in a table that also has `columns`."""
    table = pd.DataFrame({"y": counts, **(columns or {})})
    return np.column_stack(parse_count_intervals(table, "y", CensoringSpec(**options)))


@pytest.mark.parametrize(
    ("counts", "options", "intervals"),
    [
        ([0, 1, 9, 10], {"censoring": (1, 9)}, [(0, 0), (1, 9), (1, 9), (10, 10)]),
        ([4, 5, 50], {"censoring": (5, inf)}, [(4, 4), (5, inf), (5, inf)]),
        ([4, 50], {"censoring": [5, -1]}, [(4, 4), (5, inf)]),
        ([0, 3], {"censoring": (-1, 9)}, [(0, 0), (3, 3)]),
        ([0, 3], {"censoring": (inf, inf)}, [(0, 0), (3, 3)]),
        ([4.5, 12], {"censoring": (1, 9)}, [(1, 9), (12, 12)]),
        (["<5", "≤5", "1-9", "5+", "7"], {}, [(0, 4), (0, 5), (1, 9), (5, inf), (7, 7)]),
        (["<5", "<= 5", 0], {}, [(1, 4), (1, 5), (0, 0)]),
        (["<5", 7], {"censoring": (1, 4)}, [(1, 4), (7, 7)]),
        (["1 – 9", "10 to 50", "> 1,000"], {}, [(1, 9), (10, 50), (1001, inf)]),
        ([" suppressed ", "*", "1,234"], {"censoring": (0, 9)}, [(0, 9), (0, 9), (1234, 1234)]),
        (["Missing", "Not Available", "3.0"], {}, [(nan, nan), (nan, nan), (3, 3)]),
        (["Data suppressed", "Data not available"], {"censoring": (1, 4)}, [(1, 4), (nan, nan)]),
        (["SD", "[P1]"], {"markers": {"sd": (1, 5), "[P1]": "missing"}}, [(1, 5), (nan, nan)]),
        (["*", "<5"], {"markers": {"*": (1, 15), "<5": (1, 4)}}, [(1, 15), (1, 4)]),
        ([-9999, 3], {"markers": {"-9999": (1, 2)}}, [(1, 2), (3, 3)]),
        ([None, " ", 12], {"blank": "censored", "censoring": (1, 9)}, [(1, 9), (1, 9), (12, 12)]),
        ([nan, 3], {"blank": "missing", "censoring": (1, 9)}, [(nan, nan), (1, 9)]),
        ([nan, 3], {"blank": (0, 0)}, [(0, 0), (3, 3)]),
    ],
)
def test_each_count_is_parsed_as_one_interval(counts, options, intervals):
    np.testing.assert_array_equal(parse_intervals(counts, **options), intervals)


@pytest.mark.parametrize("dtype", ["float32", "Int64", "UInt8", "Float64", "object", "string", "category"])
def test_intervals_do_not_depend_on_the_dtype(dtype):
    counts = pd.Series([0, 3, None, 12], dtype="Int64").astype(dtype)
    intervals = parse_intervals(counts, censoring=(1, 9), blank="missing")
    np.testing.assert_array_equal(intervals, [(0, 0), (1, 9), (nan, nan), (12, 12)])


def test_per_row_bounds_follow_the_cenpoisson2_convention():
    columns = {"L": [0, 1, 4, inf, -1, 1, inf], "H": [2, inf, 6, inf, -1, 9, inf]}
    intervals = parse_intervals([1, 1, 7, 3, 3, nan, nan], columns, censoring=("L", "H"))
    np.testing.assert_array_equal(intervals, [(0, 2), (1, inf), (7, 7), (3, 3), (3, 3), (1, 9), (nan, nan)])
    np.testing.assert_array_equal(
        parse_intervals([3, 3], {"H": [2, 9]}, censoring=(1, "H")), [(3, 3), (1, 9)]
    )


def test_blank_missing_overrides_per_row_bounds():
    intervals = parse_intervals([nan, 3], {"L": [1, 1], "H": [9, 9]}, censoring=("L", "H"), blank="missing")
    np.testing.assert_array_equal(intervals, [(nan, nan), (1, 9)])


@pytest.mark.parametrize(
    ("marker", "code", "argument"),
    [(nan, "ambiguous_blank", "blank"), ("Suppressed", "missing_range", "markers")],
)
def test_suggested_remedy_keeps_published_small_counts_exact(marker, code, argument):
    with raises_code(code) as caught:
        parse_intervals([marker, 2, 14])
    remedy = caught.value.remedies[0]
    assert remedy.name == argument
    np.testing.assert_array_equal(
        parse_intervals([marker, 2, 14], **{argument: remedy.value}), [(1, 9), (2, 2), (14, 14)]
    )
    with warns_code("censoring_hides_counts", "1 published counts", f"{argument}="):
        parse_intervals([marker, 2, 14], censoring=(1, 4), blank="censored")


def test_low_and_high_columns_give_the_bounds_where_filled():
    bounds = {"y_low": [1, nan, nan, 0, 5], "y_high": [9, nan, nan, 9, 5]}
    intervals = parse_intervals([nan, 12, nan, "Suppressed", 5], bounds)
    np.testing.assert_array_equal(intervals, [(1, 9), (12, 12), (nan, nan), (0, 9), (5, 5)])


@pytest.mark.parametrize(
    ("counts", "options", "code", "quoted"),
    [
        ([nan, 12], {}, "ambiguous_blank", ["'y'", "1 rows (0)", "blank="]),
        ([nan, 12], {"censoring": (1, 9)}, "ambiguous_blank", ["blank="]),
        ([nan, 12], {"blank": "censored"}, "missing_range", ["censoring="]),
        ([12], {"blank": "hidden"}, "invalid_argument", ["blank=", "'hidden'"]),
        (["Suppressed", 12], {}, "missing_range", ["'Suppressed'", "censoring="]),
        (["SD", 12], {"censoring": (1, 9)}, "unknown_marker", ["'SD'", "markers="]),
        (["9-1"], {}, "unknown_marker", ["markers="]),
        (["<0"], {}, "unknown_marker", ["markers="]),
        (["9-Jan"], {}, "unknown_marker", ["markers="]),
        ([-1], {}, "invalid_count", ["negative"]),
        ([2.5], {}, "invalid_count", ["fractional"]),
        ([inf], {}, "invalid_count", ["infinite"]),
        ([3], {"censoring": (9, 1)}, "invalid_bounds", ["(9, 1)"]),
        ([3], {"censoring": (0.5, 9)}, "invalid_bounds", ["(0.5, 9)"]),
        ([3], {"censoring": 9}, "invalid_argument", ["censoring=", "(low, high)"]),
        ([3], {"censoring": ("lo", 9)}, "missing_column", ["'lo'"]),
        ([3], {"markers": ["SD"]}, "invalid_argument", ["markers=", "mapping"]),
        ([3], {"markers": {"SD": (5, 1)}}, "invalid_argument", ["marker 'SD'"]),
        ([3], {"columns": {"y_low": [1]}}, "missing_column", ["y_low and y_high"]),
        ([3], {"columns": {"y_low": [1], "y_high": [nan]}}, "invalid_bounds", ["lacks one bound"]),
        ([3], {"columns": {"y_low": ["a"], "y_high": [9]}}, "invalid_bounds", ["'y_low' is text"]),
        ([30], {"columns": {"y_low": [1], "y_high": [9]}}, "count_outside_bounds", ["y_low to y_high"]),
        (
            [3],
            {"columns": {"y_low": [1], "y_high": [9]}, "censoring": (1, 9)},
            "conflicting_arguments",
            ["censoring="],
        ),
    ],
)
def test_invalid_counts_or_arguments_raise(counts, options, code, quoted):
    with raises_code(code, *quoted):
        parse_intervals(counts, **options)


@pytest.mark.parametrize("value", ["7*", "7 †", 7.5])
def test_errors_do_not_quote_counts(value):
    with pytest.raises(DataError) as error:
        parse_intervals([value, 20])
    assert "7" not in str(error.value)


COMPARISON_BY_TEMPLATE = {
    "<{}": np.less,
    "less than {}": np.less,
    "≤ {}": np.less_equal,
    "{} or fewer": np.less_equal,
    ">{}": np.greater,
    ">={}": np.greater_equal,
    "{}+": np.greater_equal,
}


@given(
    st.sampled_from(list(COMPARISON_BY_TEMPLATE)),
    st.integers(1, 3000),
    st.sampled_from([str.upper, " {}\xa0".format]),
)
def test_range_label_matches_its_inequality(template, number, reformat):
    ((low, high),) = parse_intervals([reformat(template.format(f"{number:,}"))])
    counts = np.arange(4000)
    np.testing.assert_array_equal(
        (low <= counts) & (counts <= high), COMPARISON_BY_TEMPLATE[template](counts, number)
    )


LABEL_FRAGMENTS = [*"0159<>=≤+-–.,* e٣²", "to", "inf", "nan", "999999999999", "e999", "or more", "Suppressed"]


def test_random_label_gives_a_valid_interval_or_raises_data_error():
    """Parse labels in publishers' formats, half of them with a fragment inserted or substituted."""
    rng, parsed_count = np.random.default_rng(0), 0
    for _ in range(400):
        low = int(10 ** rng.uniform(0, 4))
        label = rng.choice([*COMPARISON_BY_TEMPLATE, "{}", "{}-{}", "{} to {}", "{:,}"]).format(
            low, low + rng.integers(20)
        )
        if is_mutated := rng.random() < 0.5:
            position = rng.integers(len(label) + 1)
            label = label[:position] + rng.choice(LABEL_FRAGMENTS) + label[position + rng.integers(2) :]
        try:
            ((low, high),) = parse_intervals([label], blank="missing")
        except DataError:
            assert is_mutated, label
            continue
        parsed_count += 1
        assert (np.isnan(low) and np.isnan(high)) or (0 <= low <= min(high, 1e15) and low.is_integer()), label
    assert parsed_count > 240
