import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cenpois_spatial import fit_regression
from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import build_counts, build_map, prepare_counties
from tests.support.problems import prepare_regression, prepare_spatial

nan = np.nan
TABLE = build_counts().assign(deaths=[20, 3, 4, 30, 7, 0])
STATE_TOTALS = pd.DataFrame({"state": ["AL", "AK"], "deaths": [27, 37]})
GRAND_TOTAL = pd.DataFrame({"deaths": [64]})


def compute_constraints(totals, table=TABLE, **options):
    """Return the bounds of each constrained sum, keyed by the indices of its member rows."""
    constraints = prepare_counties(table, totals=totals, **({"censoring": (1, 9)} | options)).totals
    rows = [] if constraints is None else constraints.members.toarray()
    return {
        tuple(np.flatnonzero(row)): (constraints.low[i], constraints.high[i]) for i, row in enumerate(rows)
    }


STATE_CONSTRAINTS = {(1, 2): (7, 7), (4,): (7, 7)}


@pytest.mark.parametrize(
    "totals",
    [
        STATE_TOTALS,
        STATE_TOTALS.set_index("state"),
        STATE_TOTALS.assign(population=[1, 2], crude_rate=[3.0, 4.0], Notes="Total"),
        STATE_TOTALS.assign(state=["al ", "ak"], deaths=["27", "37"]),
        pd.concat([STATE_TOTALS, STATE_TOTALS]),
        [STATE_TOTALS[:1], STATE_TOTALS[:0], STATE_TOTALS[1:]],
    ],
)
def test_exact_cells_are_subtracted(totals):
    assert compute_constraints(totals) == STATE_CONSTRAINTS


def test_total_without_key_columns_or_with_empty_keys_covers_all_rows():
    assert compute_constraints(GRAND_TOTAL) == {(1, 2, 4): (14, 14)}
    assert compute_constraints(pd.concat([STATE_TOTALS, GRAND_TOTAL])) == STATE_CONSTRAINTS | {
        (1, 2, 4): (14, 14)
    }


def test_suppressed_total_is_an_interval():
    table = TABLE.assign(deaths=[0, 3, 4, 30, 7, 0])
    assert compute_constraints(STATE_TOTALS.assign(deaths=["Suppressed", nan]), table) == {(1, 2): (2, 9)}
    assert compute_constraints(STATE_TOTALS.assign(deaths=[7, nan]), table) == {(1, 2): (7, 7)}


def test_totals_apply_to_a_regression():
    problem = prepare_regression(
        TABLE.merge(build_map()), "deaths ~ 1", censoring=(1, 9), totals=STATE_TOTALS
    )
    assert problem.totals.members.toarray().tolist() == [[0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 0]]


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
@pytest.mark.parametrize(
    ("extra_row", "bounds"),
    [
        ({"fips": "01001", "deaths": 12}, (14, 14)),
        ({"fips": "72001", "deaths": 12, "population": 50}, (14, 14)),
        ({"fips": "72001", "deaths": "10-13", "population": 50}, (13, 16)),
        ({"fips": "01001", "deaths": "Missing", "population": 50}, (3, 26)),
    ],
)
def test_unfitted_cells_are_subtracted(extra_row, bounds):
    table = pd.concat([TABLE, pd.DataFrame([extra_row])], ignore_index=True)
    assert compute_constraints(GRAND_TOTAL + 12, table) == {(1, 2, 4): bounds}


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
def test_retired_county_contributes_zero():
    retired_row = pd.DataFrame([{"fips": "02201", "deaths": "Missing", "population": "Missing"}])
    assert compute_constraints(GRAND_TOTAL, pd.concat([TABLE, retired_row])) == {(1, 2, 4): (14, 14)}


def test_count_of_an_absent_area_is_not_assigned_to_hidden_cells():
    with warns_code("upper_bound_totals", "all rows"):
        assert compute_constraints(GRAND_TOTAL - 20, TABLE[1:]) == {(0, 1, 3): (3, 14)}
    assert compute_constraints(GRAND_TOTAL - 20, TABLE[1:], gdf=build_map(population=50), absent="zero") == {
        (0, 1, 3): (14, 14)
    }


@given(st.integers(0, 10**6), st.sampled_from([[], ["state"], ["year"], ["state", "sex"], ["fips", "year"]]))
def test_true_counts_satisfy_every_constraint(seed, by):
    rng = np.random.default_rng(seed)
    complete = (
        build_counts(year=[2019, 2020], sex=["F", "M"]).merge(build_map()).assign(deaths=rng.poisson(11, 24))
    )
    totals = (
        complete.groupby(by).deaths.sum().reset_index() if by else complete[["deaths"]].sum().to_frame().T
    )
    table = complete.sample(rng.integers(20, 25), random_state=rng).drop(columns="state")
    options = {"time": "year", "censoring": (1, 9), "absent": "missing"}
    with warnings.catch_warnings(action="ignore"):
        constraints = compute_constraints(totals, table, formula="deaths ~ sex", **options)
    for rows, (low, high) in constraints.items():
        assert low <= table.deaths.iloc[list(rows)].sum() <= high
    if len(table) == 24:
        assert all(low == high for low, high in constraints.values())
        assert sorted(sum(constraints, ())) == list(np.flatnonzero(table.deaths.between(1, 9)))


def test_warnings_and_notes_do_not_disclose_a_count_that_a_total_determines():
    table = TABLE.assign(deaths=[2000, 3, 4, 3000, 777, 0], population=100_000)
    totals = pd.DataFrame({"state": ["AL", "AK", "XX"], "deaths": [2007, 3777, 10]})
    with warns_code("unmatched_totals", "state = XX") as caught:
        problem = prepare_counties(table, censoring=(1, 999), totals=totals)
    assert 777 in problem.totals.low
    assert "777" not in str([problem.notes, problem.totals.labels, [item.message for item in caught]])


@pytest.mark.parametrize(
    ("totals", "code", "quoted"),
    [
        (STATE_TOTALS.assign(deaths=[21, 37]), "infeasible_total", ["state = AL is 21,", "22 to 38"]),
        (GRAND_TOTAL + 14, "infeasible_total", ["all rows is 78,", "53 to 77"]),
        (STATE_TOTALS.rename(columns={"state": "region"}), "duplicate_totals", ["lack region"]),
        (pd.concat([STATE_TOTALS, STATE_TOTALS.assign(deaths=[28, 37])]), "duplicate_totals", ["state = AL"]),
        (STATE_TOTALS.assign(state=["Alabama", "Alaska"]), "unmatched_totals", ["state = Alabama"]),
        (STATE_TOTALS.rename(columns={"deaths": "total"}), "missing_column", ["'deaths'"]),
        (STATE_TOTALS.assign(deaths=["SD", 37]), "unknown_marker", ["totals=", "markers="]),
        (64, "invalid_argument", ["DataFrame"]),
    ],
)
def test_invalid_totals_raise(totals, code, quoted):
    with raises_code(code, *quoted):
        compute_constraints(totals)


def test_total_includes_a_missing_year_but_not_a_forecast_year():
    def compute_sum_bounds(counts):
        table = pd.DataFrame({"year": [1, 2, 3], "deaths": counts})
        totals = pd.DataFrame({"deaths": [25]})
        constraints = prepare_regression(table, "deaths ~ 1", time="year", totals=totals).totals
        return constraints.low[0], constraints.high[0]

    assert compute_sum_bounds(["1-9", "20", "Missing"]) == (5, 5)
    with warns_code("upper_bound_totals", "all rows"):
        assert compute_sum_bounds(["1-9", "Missing", "20"]) == (1, 5)


@pytest.mark.parametrize("absent", [None, "zero"])
def test_connecticut_counties_contribute_zero_if_the_data_have_planning_regions(absent):
    counties = pd.DataFrame({"fips": ["09001", "44001", "44003"]})
    table = pd.DataFrame(
        {"fips": ["09110", "44001", "44003"], "deaths": ["50", "20", "1-9"], "population": 100}
    )
    options = {"area": "fips", "population": "population", "needs_graph": False, "absent": absent}
    with warns_code("areas_off_map", "09110", "planning region"):
        constraints = prepare_spatial(
            counties, "deaths ~ 1", data=table, totals=GRAND_TOTAL + 12, **options
        ).totals
    assert (constraints.low[0], constraints.high[0]) == (6, 6)


def test_positive_total_identifies_the_rate_when_every_count_could_be_zero():
    table = pd.DataFrame({"y": np.zeros(40, dtype=int)})
    fit = fit_regression(table, "y ~ 1", censoring=(0, 9), totals=pd.DataFrame({"y": [60]}), departures=None)
    # The total is sufficient for the mean, whose posterior is gamma with shape 60 and rate 40.
    assert fit.rate_ratios.loc["Intercept", ["mean", "sd"]].tolist() == pytest.approx(
        [1.5, 60**0.5 / 40], rel=0.02
    )
    with raises_code("no_positive_count", "'y'"):
        fit_regression(table, "y ~ 1", censoring=(0, 9), totals=pd.DataFrame({"y": [0]}))
