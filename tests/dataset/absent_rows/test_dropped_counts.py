import numpy as np
import pandas as pd
import pytest

from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import build_counts, prepare_counties
from tests.support.problems import prepare_spatial


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (build_counts(), {}),
        (build_counts(sex=["F", "M"]), {"formula": "deaths ~ sex"}),
        (build_counts(year=[2019, 2020]), {"time": "year"}),
    ],
)
def test_absent_cell_raises_if_no_count_could_be_zero(table, options):
    with raises_code("dropped_small_counts", "1 cells", "01001", "absent="):
        prepare_counties(table[1:], **options)
    with raises_code("dropped_small_counts", "absent="):
        prepare_counties(table[1:], censoring=(1, 12), **options)
    for remedy in ({"censoring": (0, 12)}, {"absent": "missing"}):
        assert prepare_counties(table[1:], **remedy, **options).is_fitted.sum() == len(table) - 1


def test_mostly_empty_map_raises_even_with_zeros():
    table = build_counts()[:2].assign(deaths=[0, 12])
    with raises_code("map_exceeds_data", "4 of the map's 6 areas"):
        prepare_counties(table)
    assert len(prepare_counties(table, absent="missing").notes["areas_without_rows"]) == 4


def test_forecast_rows_for_some_areas_do_not_make_other_cells_absent():
    forecast = pd.DataFrame({"fips": ["01001"], "year": 2021, "deaths": np.nan, "population": 900})
    problem = prepare_counties(
        pd.concat([build_counts(year=[2019, 2020]), forecast]), time="year", blank="missing"
    )
    assert sorted(problem.area_time) == list(range(18)) and problem.is_fitted.sum() == 12


def test_absent_cell_raises_if_table_has_zeros_but_no_small_counts():
    table = build_counts(year=[2019, 2020]).assign(deaths=[0, 0, *range(11, 21)])
    with raises_code("dropped_small_counts", "below 11", "absent="):
        prepare_counties(table.drop(index=5), time="year")
    assert prepare_counties(table, time="year").is_fitted.all()
    assert (
        prepare_counties(table.drop(index=5).replace({"deaths": {11: 3}}), time="year").is_fitted.sum() == 11
    )


def test_subset_of_states_with_counts_starting_at_a_threshold_warns():
    states = build_counts().assign(state=list("abcdef"))
    options = {"population": "population", "area": "state", "needs_graph": False}
    with warns_code("possibly_absent_states", "6 states"):
        assert prepare_spatial(states, "deaths ~ 1", **options).notes["may_lack_small_rows"]
    for table in (states.assign(deaths=states.deaths - 8), states.assign(deaths=states.deaths + 90)):
        assert "may_lack_small_rows" not in prepare_spatial(table, "deaths ~ 1", **options).notes
