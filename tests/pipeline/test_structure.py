"""The strata, times, causes and subtotals that are detected in a table."""

import numpy as np
import pandas as pd
import pytest

from tests.exposure.tables import build_rhode_island_table, compute_crude_rate, parametrize_interfaces
from tests.pipeline.tables import (
    assert_fits_all_cells,
    ignore_data_warnings,
    suppress_small_counts,
    write_csv,
    write_wonder_file,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import build_plan, prepare_file, prepare_plan
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings

DELAWARE = pd.DataFrame({"fips": [10001, 10003, 10005], "population": [180_000, 570_000, 240_000]})
RATE = 0.001


def write_split_table(column, shares_by_level):
    """Write a table with each level's (share of the population, share of the deaths), and return its path."""
    parts = [
        DELAWARE.assign(
            **{column: level},
            deaths=np.rint(DELAWARE.population * RATE * death_share),
            population=np.rint(DELAWARE.population * population_share),
        )
        for level, (population_share, death_share) in shares_by_level.items()
    ]
    return write_csv(pd.concat(parts))


@pytest.mark.parametrize(
    ("label", "shares"), [("65+", (0.2, 0.7)), ("All age groups", (1, 1)), ("Any", (1, 1)), ("0+", (1, 1))]
)
def test_ages_are_detected_by_their_labels_and_their_subtotals_dropped(label, shares):
    shares_by_level = {"0-64": (0.8, 0.3), "65-74": (0.12, 0.2), "75+": (0.08, 0.5), label: shares}
    plan = build_plan(write_split_table("Band", shares_by_level))
    problem = prepare_plan(plan)
    assert (plan.spec.formula, plan.age) == ("deaths ~ Band", "Band")
    assert compute_crude_rate(problem) == pytest.approx(RATE) and problem.low.sum() == 990
    assert label in plan.counts.decisions["Subtotals"]


def test_excluding_one_level_still_drops_the_total():
    file = write_split_table("age", {"0-64": (0.8, 0.3), "65+": (0.2, 0.7), "Total": (1, 1)})
    assert prepare_file(file, where="age!=0-64").low.sum() == 693
    assert prepare_file(file, where="age!=Total").low.sum() == 990


def test_subtotal_rows_of_strata_are_dropped():
    counts = simulate_county_counts("DE", ages=True)
    subtotals = counts.groupby(["fips", "age"], as_index=False)[["deaths", "population"]].sum()
    file = write_csv(pd.concat([counts, subtotals.assign(sex="Both")]))
    plan = build_plan(file)
    assert (plan.spec.formula, plan.age) == ("deaths ~ age + sex", "age")
    assert prepare_plan(plan).exposure.sum() == counts["population"].sum()
    plan = build_plan(file, strata=[])
    assert (plan.spec.formula, plan.age, prepare_plan(plan).strata) == ("deaths ~ 1", None, [])


def test_years_remain_integers_after_a_total_row_is_dropped():
    total_row = pd.DataFrame({"fips": ["Total"], "deaths": [21_000]})
    with warns_code("subtotal_rows_dropped", "Total"):
        plan = build_plan(pd.concat([build_rhode_island_table(year=[2018, 2019]), total_row]), by="year")
    assert set(map(str, plan.data["year"])) == {"2018", "2019"}


def test_error_quotes_the_original_column_name():
    file = write_split_table("Age Group", {"0-24": (0.3, 0.1), "15-64": (0.6, 0.3), "65+": (0.2, 0.7)})
    with raises_code("overlapping_ages", "'Age Group'", "0-24", "15-64"):
        prepare_file(file)


@parametrize_interfaces
def test_column_that_stacks_sexes_and_ages_is_refused(prepare):
    by_sex = build_rhode_island_table(share=0.5, group=["Male", "Female"])
    by_age = build_rhode_island_table(share=1 / 3, group=["0-39", "40-64", "65+"])
    with raises_code("stacked_strata", "sex", "age"):
        prepare(pd.concat([by_sex, by_age]), formula="deaths ~ group")


def test_coded_causes_are_refused_and_both_suggested_flags_work(refusal, planned):
    file = write_split_table("kind", {1: (1, 0.4), 2: (1, 0.6)})
    where_flag, formula_flag = "--where kind=1", "--formula 'deaths ~ C(kind)'"
    message = refusal(file)
    assert where_flag in message and formula_flag in message
    assert compute_crude_rate(planned(f"{file} {where_flag}")[1]) == pytest.approx(0.4 * RATE)
    assert planned(f"{file} {formula_flag}")[1].outcome_column == "kind"


def test_pooled_causes_are_refused_unless_one_is_selected():
    counts = simulate_county_counts()
    causes = pd.concat([counts.assign(cause="Falls"), counts.assign(cause="Fires")])
    file = write_wonder_file(causes)
    with raises_code("shared_population", 'by="cause_of_death"'):
        prepare_file(file)
    assert_fits_all_cells(prepare_file(file, where="Cause of death=Fires"), counts)
    with raises_code("shared_population", 'by="kind"'):
        prepare_file(
            write_csv(suppress_small_counts(causes.rename(columns={"cause": "kind"}))), censoring=(1, 9)
        )


def test_several_years_are_the_time_unless_pooled_or_filtered():
    file = write_wonder_file(simulate_county_counts(years=[2019, 2020]))
    plan = build_plan(file)
    assert prepare_plan(plan).times.labels.tolist() == [2019, 2020] and plan.spec.interaction == "auto"
    assert prepare_file(file, time="none").times is None
    assert prepare_file(file, where="Year=2020").times is None


def test_quarters_are_joined_to_their_years():
    table = DELAWARE.merge(pd.DataFrame({"Year": [2020, 2020, 2021], "Quarter": [3, 4, 1]}), how="cross")
    problem = prepare_file(write_csv(table.assign(deaths=table.population // 4000)))
    assert list(problem.times.labels) == ["2020Q3", "2020Q4", "2021Q1"]
    assert compute_crude_rate(problem) == pytest.approx(RATE, rel=0.01)


def test_year_that_varies_only_between_areas_is_not_the_time():
    plan = build_plan(write_csv(DELAWARE.assign(deaths=[20, 50, 30], year=[2021, 2021, 2022])))
    assert prepare_plan(plan).times is None and "2021, 2022" in plan.counts.decisions["Years"]


@parametrize_interfaces
@pytest.mark.parametrize("growth_rate", [0, 0.02, 0.1])
def test_cumulative_sums_are_refused_and_exponential_growth_is_accepted(prepare, growth_rate):
    table = build_rhode_island_table(date=pd.date_range("2020-04-01", periods=40).astype(str))
    expected_counts = 3e-5 * table.population * np.exp(growth_rate * table.groupby("fips").cumcount())
    table["deaths"] = np.random.default_rng(0).poisson(expected_counts)
    assert prepare(table, time="date").is_fitted.all()
    with raises_code("cumulative_counts", "deaths"):
        prepare(table.assign(deaths=table.groupby("fips").deaths.cumsum()), time="date")
