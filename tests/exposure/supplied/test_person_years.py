"""Person-years from a second table: its periods, its unit and its scale."""

import numpy as np
import pandas as pd
import pytest

from tests.exposure.tables import (
    DELAWARE_DEATHS,
    DELAWARE_POPULATIONS,
    MONTHS,
    cross_levels,
    resolve_export_exposure,
    resolve_file_exposure,
    sum_bundled_totals,
    write_query_export,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import build_plan, prepare_file


def test_populations_are_summed_over_the_query_years(fill_ohio_export, ohio_counts):
    factor_by_year = {2018: 5.0, 2019: 0.25, 2020: 0.75}
    populations = pd.concat(
        ohio_counts.assign(year=year, population=ohio_counts["population"] * factor)
        for year, factor in factor_by_year.items()
    )
    exposure = fill_ohio_export(populations.drop(columns="deaths"), years="2019; 2020")
    np.testing.assert_allclose(exposure, ohio_counts["population"])


def test_each_year_of_the_period_uses_its_own_population():
    months = [f"{month:%b., %Y}" for month in pd.date_range("2020-07", periods=12, freq="MS")]
    populations = cross_levels(DELAWARE_POPULATIONS, year=[2019, 2020, 2021])
    populations["population"] *= populations["year"] - 2018
    exposure = resolve_export_exposure(write_query_export(f"Year/Month: {'; '.join(months)}"), populations)
    np.testing.assert_allclose(exposure, DELAWARE_POPULATIONS["population"] * (2 * 184 / 366 + 3 * 181 / 365))


def test_area_with_a_missing_year_uses_its_nearest_year():
    populations = cross_levels(DELAWARE_POPULATIONS, year=[2019, 2020, 2021]).eval(
        "population = population + year"
    )
    plan = build_plan(DELAWARE_DEATHS, population_file=populations.drop(2), period="2020-2021")
    assert plan.data["population"].tolist() == [360_000 + 4040, 1_120_000 + 4041, 460_000 + 4041]
    assert "nearest" in plan.counts.decisions["Populations"]


@pytest.mark.parametrize("times", [{"date": ["2018-07-01", "2019-07-01"]}, {"year": [2018, 2019]}])
def test_populations_of_several_periods_need_the_period_of_the_counts(times):
    with raises_code("unknown_period", 'period="2018-'):
        build_plan(DELAWARE_DEATHS, population_file=cross_levels(DELAWARE_POPULATIONS, **times))


@pytest.mark.parametrize("time", ["year", "day"])
def test_populations_are_unchanged_beside_numbered_times(time):
    counts = cross_levels(**{time: [1, 2, 3]})
    problem = prepare_file(counts, population_file=DELAWARE_POPULATIONS, time=time)
    assert problem.exposure.tolist() == DELAWARE_POPULATIONS["population"].repeat(3).tolist()


def test_person_years_are_detected_by_census_ratio_or_by_name():
    file = write_query_export("Year/Month: 2018; 2019; 2020")
    person_years = sum_bundled_totals(range(2018, 2021)).reset_index()
    np.testing.assert_allclose(resolve_export_exposure(file, person_years), person_years["population"])
    renamed = DELAWARE_POPULATIONS.rename(columns={"population": "person_years"})
    np.testing.assert_allclose(resolve_export_exposure(file, renamed), renamed["person_years"])


def test_binomial_trials_are_not_multiplied_by_the_period_length():
    exposure = resolve_file_exposure(
        cross_levels(month=MONTHS), population_file=DELAWARE_POPULATIONS, family="binomial"
    )
    assert set(exposure) == set(DELAWARE_POPULATIONS["population"])


def test_constant_ratio_to_reported_populations_is_corrected(fill_ohio_export, ohio_counts):
    with warns_code("populations_rescaled", "0.2 "):
        exposure = fill_ohio_export(ohio_counts.assign(population=5 * ohio_counts["population"]))
    np.testing.assert_allclose(exposure, ohio_counts["population"])


def test_varying_ratio_to_reported_populations_is_refused(fill_ohio_export, ohio_counts):
    ratios = np.linspace(1, 3, len(ohio_counts))
    with raises_code("populations_disagree"):
        fill_ohio_export(ohio_counts.assign(population=ohio_counts["population"] * ratios))


def test_total_population_is_refused_for_the_counts_of_one_age_group():
    table, oldest = cross_levels(age=["0-84", "85+"]), DELAWARE_POPULATIONS.assign(population=7000)
    with raises_code("population_groups_mismatch", "age"):
        build_plan(table, population_file=oldest, where={"age": "85+"})
    export = write_query_export("Year/Month: 2019", "Ten-Year Age Groups: 85+ years")
    for file in table.query("age == '85+'"), export:
        with raises_code("total_population_for_subgroup", "85+"):
            build_plan(file, population_file=DELAWARE_POPULATIONS)
        assert set(resolve_file_exposure(file, population_file=oldest)) == {7000}
