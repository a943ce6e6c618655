import numpy as np
import pandas as pd
import pytest

from tests.support.assertions import raises_code, warns_code
from tests.support.county_tables import FIPS, build_counts, prepare_counties


def build_table_with_missing_populations(missing_count, deaths):
    """Return 150 rows, of which the first `missing_count` have the count `deaths` and no population."""
    table = build_counts(week=range(25)).astype({"deaths": object})
    table.loc[: missing_count - 1, ["deaths", "population"]] = deaths, np.nan
    return table


@pytest.mark.parametrize(("missing_count", "deaths"), [(3, "1-9"), (3, 0), (30, 50)])
def test_rows_without_exposure_are_excluded_with_a_warning(missing_count, deaths):
    with warns_code("missing_exposure", f"{missing_count} rows", "'population'", "01001"):
        problem = prepare_counties(build_table_with_missing_populations(missing_count, deaths))
    assert problem.notes["rows_left_out"] == {"no exposure": missing_count}
    assert problem.is_fitted.sum() == 150 - missing_count


@pytest.mark.parametrize("deaths", ["1-9", 0])
def test_small_counts_without_exposure_in_over_two_percent_of_rows_raise(deaths):
    with raises_code(
        "small_counts_need_exposure", "4 of 150 cells", "Export the table again", "population_file="
    ):
        prepare_counties(build_table_with_missing_populations(4, deaths))


def test_stratum_without_any_population_is_exempt_from_that_limit():
    table = build_counts(age=["Not Stated", "old", "young"]).astype({"population": object})
    table.loc[table.age == "Not Stated", ["deaths", "population"]] = 3, "Not Applicable"
    with warns_code("missing_exposure", "6 rows"):
        problem = prepare_counties(table, "deaths ~ age", censoring=(0, 9))
    assert problem.design.names == ["Intercept", "age[T.young]"] and problem.is_fitted.sum() == 12


@pytest.mark.parametrize("deaths", [0, "0-9"])
def test_zero_exposure_is_not_fitted_if_the_count_can_be_zero(deaths):
    problem = prepare_counties(
        build_counts().assign(deaths=[deaths, *range(5)], population=[0, *["1,500"] * 5])
    )
    assert list(problem.is_fitted) == [False] + [True] * 5 and problem.exposure[1] == 1500


@pytest.mark.parametrize(("marker", "markers"), [("< 5", None), ("1-4", None), ("SD", {"SD": (1, 5)})])
def test_row_with_hidden_exposure_is_excluded_with_a_warning(marker, markers):
    table = pd.DataFrame({"fips": FIPS, "cases": [0, 12, "<5", 58, 9, 3]})
    table["tested"] = [marker, 900, 300, 4100, 700, 250]
    with warns_code("hidden_exposure", "'tested'", "01001"):
        problem = prepare_counties(table, "cases ~ 1", population="tested", markers=markers)
    assert problem.notes["rows_left_out"] == {"hidden exposure": 1} and problem.is_fitted.sum() == 5


@pytest.mark.parametrize(
    ("first_population", "options", "code", "quoted"),
    [
        (0, {}, "zero_exposure", "01001"),
        (0, {"censoring": (1, 10)}, "zero_exposure", "01001"),
        (-1, {}, "invalid_exposure", "negative or infinite for 01001"),
        ("12k", {}, "invalid_exposure", "(12k) for 01001"),
        (1, {"expected": "population"}, "conflicting_arguments", "expected="),
        (1, {"population": None}, "exposure_required", "population="),
        (1, {"population": "deaths"}, "conflicting_arguments", "'deaths'"),
        (1, {"population": 1000.0}, "invalid_argument", "float"),
    ],
)
def test_invalid_exposure_raises(first_population, options, code, quoted):
    with raises_code(code, quoted):
        prepare_counties(build_counts().assign(population=[first_population, *[900] * 5]), **options)
