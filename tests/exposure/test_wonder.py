"""The person-years of a WONDER export, from `read_wonder` and from `fit_file`."""

import io

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.dataset import prepare
from tests.exposure.tables import (
    DELAWARE_DEATHS,
    DELAWARE_POPULATIONS,
    cross_levels,
    resolve_export_exposure,
    resolve_file_exposure,
    sum_bundled_totals,
    write_query_export,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import build_plan, prepare_file
from tests.support.problems import prepare_spatial
from tests.support.simulated_census import (
    DELAWARE,
)


@pytest.mark.parametrize(
    ("query", "options", "years"),
    [
        (["Year/Month: Jan., 2021; Feb., 2021; Mar., 2021"], {}, 90 / 365),
        (["Year/Month: 2019; Jan., 2021 (provisional)"], {}, 1 + 31 / 365),
        (["Year/Month: Nov., 2018, Dec., 2018"], {}, 61 / 365),
        (["Year: 2018; 2019", "Month: January; July"], {}, 124 / 365),
        (
            ["MMWR Week: 2021 Week 02 ending January 16, 2021; 2021 Week 03 ending January 23, 2021"],
            {},
            14 / 365,
        ),
        ([], {}, 6),
        ([], {"dataset": "Provisional Mortality Statistics, 2018 through Last Week"}, 6 + 64 / 366),
    ],
)
def test_head_count_is_multiplied_by_the_length_of_the_query_period(query, options, years):
    exposure = resolve_export_exposure(write_query_export(*query, **options), DELAWARE_POPULATIONS)
    np.testing.assert_allclose(exposure, years * DELAWARE_POPULATIONS["population"])


def test_reported_population_of_a_partial_year_is_scaled_to_the_days_with_data():
    table = cross_levels(year=["2023 (provisional)", "2024 (provisional and partial)"])
    dataset = "Provisional Mortality, 2018 through Last Week"
    file = write_query_export(table=table, population=1000, dataset=dataset)
    np.testing.assert_allclose(resolve_export_exposure(file), [1000, 1000 * 64 / 366] * 3)
    caveat = '"2. Deaths occurring through January 20, 2024 as of March 1, 2024."\n'
    file.write_text(file.read_text() + caveat)
    np.testing.assert_allclose(resolve_export_exposure(file), [1000, 1000 * 20 / 366] * 3)


@pytest.mark.parametrize(
    "transform",
    [
        lambda cells: cells,
        lambda cells: cells.merge(pd.DataFrame({"fips": DELAWARE, "poverty": [9.5, 11.0, 12.5]})),
        lambda cells: cp.read_table(io.StringIO(cells.to_csv(index=False))),
    ],
    ids=["unchanged", "merge", "csv_round_trip"],
)
def test_result_of_read_wonder_is_not_converted_twice(transform):
    # At a tenth of the Census Bureau's totals, the size of the values is no evidence of their unit.
    head_counts = DELAWARE_POPULATIONS.assign(population=DELAWARE_POPULATIONS["population"] // 10)
    file = write_query_export("Year/Month: 2019", table=cross_levels(month=["Jan., 2019", "Feb., 2019"]))
    for populations, head_count in (None, sum_bundled_totals(2019)), (head_counts, head_counts["population"]):
        cells = transform(cp.read_wonder(file, populations))
        expected = np.outer(head_count, [31 / 365, 28 / 365]).ravel()
        np.testing.assert_allclose(cells["population"], expected)
        np.testing.assert_allclose(prepare_file(cells).exposure, expected)
        options = {"area": "fips", "population": "population", "time": "month"}
        problem = prepare_spatial(cp.us_counties("DE"), "deaths ~ 1", data=cells, **options)
        np.testing.assert_allclose(problem.exposure, expected)


def test_populations_of_an_export_can_be_binomial_trials():
    file = write_query_export("Year/Month: 2019", table=DELAWARE_DEATHS.merge(DELAWARE_POPULATIONS))
    plan = build_plan(file, family="binomial")
    problem = prepare.prepare_spatial(plan.gdf, plan.data, plan.spec, is_binomial=True)
    assert problem.exposure.tolist() == DELAWARE_POPULATIONS["population"].tolist()


@pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
@pytest.mark.parametrize(("has_footer", "unit"), [(True, "per 100,000 per year"), (False, "per 100,000")])
def test_rates_are_labelled_per_year_only_if_the_period_is_known(has_footer, unit):
    table = DELAWARE_DEATHS.merge(DELAWARE_POPULATIONS)
    file = write_query_export("Year/Month: 2019", table=table, footer=has_footer)
    assert cp.fit_file(file).study.unit == unit


def test_states_deleted_from_a_national_export_are_not_restored_as_small_counts():
    table = sum_bundled_totals(2019).reset_index().assign(deaths=40)
    file = write_query_export("States: All", "Year/Month: 2019", table=table, show_suppressed=False)
    for read_export in (cp.read_wonder, build_plan):
        with raises_code("deleted_states", 'states=["DE"]'):
            read_export(file)
    assert len(cp.read_wonder(file, states="DE")) == len(resolve_file_exposure(file, states="DE")) == 3
    assert len(resolve_file_exposure(file, absent=(1, 9))) == 3142


def test_infant_population_is_divided_among_age_groups_by_their_length():
    table = cross_levels(age=["< 1 day", "1-6 days", "7-27 days", "28-364 days"])
    with warns_code("infant_population_shared"):
        cells = cp.read_wonder(write_query_export("Year/Month: 2019", table=table, population=36_500))
    np.testing.assert_allclose(cells["population"], [100, 600, 2100, 33_700] * 3)
