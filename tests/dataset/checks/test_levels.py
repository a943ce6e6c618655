import pandas as pd

from tests.support.assertions import raises_code, warns_code
from tests.support.problems import prepare_regression


def test_level_without_upper_bounds_warns():
    table = pd.DataFrame({"group": list("aabb"), "deaths": ["12", "15", "20+", "20+"]})
    with warns_code("one_sided_level", "group = b", "from below"):
        assert prepare_regression(table, "deaths ~ group").notes["unbounded_levels"] == ["group = b"]


def test_level_with_a_positive_total_is_bounded_on_both_sides():
    table = pd.DataFrame({"group": list("aabbcc"), "deaths": ["12", "15", "0-9", "0-9", "0-9", "0-9"]})
    totals = pd.DataFrame({"group": ["b"], "deaths": [7]})
    with warns_code("one_sided_level", "group = c"):
        problem = prepare_regression(table, "deaths ~ group", totals=totals)
    assert problem.notes["hidden_levels"] == ["group = c"]


def test_total_over_all_levels_does_not_identify_their_effects():
    table = pd.DataFrame({"group": list("aabb"), "deaths": "0-9"})
    with raises_code("no_positive_count", "by group"):
        prepare_regression(table, "deaths ~ group", totals=pd.DataFrame({"deaths": [7]}))
