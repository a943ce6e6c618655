"""Absent rows, refusals and published tables, from the file to the `Problem`."""

import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.plan import make_plan
from tests.pipeline.tables import (
    assert_fits_all_cells,
    ignore_data_warnings,
    suppress_small_counts,
    write_csv,
    write_lines,
    write_wonder_file,
)
from tests.support.assertions import raises_code
from tests.support.plans import build_plan, prepare_file, prepare_plan
from tests.support.problems import prepare_regression
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings


def test_omitted_export_rows_need_populations():
    counts = simulate_county_counts("OH")
    file = write_wonder_file(counts, query=["States: Ohio (39)"], show_zeros=False, show_suppressed=False)
    for absent in None, "missing":
        with raises_code("absent_rows_need_exposure", "population_file="):
            prepare_file(file, absent=absent)
    assert_fits_all_cells(prepare_file(file, population_file=counts.drop(columns="deaths")), counts)
    with raises_code("absent_rows_need_exposure", "cut_map="):
        prepare_file(file, population_file=counts.query("deaths > 1"))


def test_restored_rows_of_unstated_age_need_no_population():
    counts = (
        simulate_county_counts("DE", ages=True)
        .query("sex == 'Male' and age.str.match('[678]')")
        .drop(columns="sex")
    )
    unstated = counts[:3].assign(fips=counts["fips"].unique(), age="Not Stated", deaths=[0, 0, 2])
    table = pd.concat([counts, unstated.assign(population="Not Applicable")])
    plan = build_plan(write_wonder_file(table, show_zeros=False, query=["States: Delaware (10)"]))
    assert "2 rows" in plan.counts.decisions["Restored"] and prepare_plan(plan).is_fitted.sum() == len(counts)


def test_export_without_small_counts_and_footer_is_refused():
    file = write_wonder_file(
        simulate_county_counts("WY").query("deaths == 0 or deaths > 4"),
        suppressed_range=(-1, -1),
        footer=False,
    )
    with raises_code("dropped_small_counts", "absent=(0, 9)"):
        prepare_file(file)


def test_counties_pooled_by_a_natality_export_are_predicted():
    table = {"fips": ["56021", "56025", "56999"], "deaths": [1200, 900, 5400], "population": 90_000}
    problem = prepare_file(write_wonder_file(table, count="Births", dataset="Natality, 2007-2022"))
    assert (problem.is_fitted.sum(), len(problem.is_fitted)) == (2, 23)


def test_absent_cells_get_their_populations_from_the_population_file():
    counts = simulate_county_counts("OH", years=[2019, 2020])
    table, populations = counts.query("deaths > 2").drop(columns="population"), counts.drop(columns="deaths")
    with raises_code("map_exceeds_data", "absent=(0, 9)"):
        prepare_file(table, population_file=populations)
    assert_fits_all_cells(prepare_file(table, population_file=populations, absent=(0, 2)), counts)


@pytest.mark.parametrize(
    ("text", "options", "code", "values"),
    [
        ("fips,average deaths per year,population|10001,3,900", {}, "unknown_period", ["period="]),
        ("fips,deaths,population|10001,*,900|10003,20,900", {}, "missing_range", ["censoring=(1, 9)"]),
        (
            "fips,deaths,population|10001,,900|10003,20,900",
            {},
            "ambiguous_blank",
            ["blank=(1, 9)", 'blank="missing"'],
        ),
        ("fips,deaths,population|78010,30,900|78020,20,900", {}, "unknown_area_codes", ["78010", "map="]),
        ("fips,deaths,population|56001,30,900|56003,0,900", {}, "map_exceeds_data", ["absent="]),
        ("fips,deaths,population|10001,30,900", {"population": "people"}, "missing_column", ["'people'"]),
    ],
)
def test_error_names_the_argument_that_resolves_it(text, options, code, values):
    with raises_code(code, *values):
        prepare_file(write_lines(text), **options)


@pytest.mark.parametrize(
    ("text", "arguments", "flags"),
    [
        ("town,cases|A,<5|B,20", "", ["--area", "--map", "--population-file"]),
        ("fips,deaths,population|10001,,900|10003,20,900", "", ["--blank 1 9", "--blank missing"]),
        ("State,County,Cases,Pop|MI,Wayne,20,9000|MI,Detroit City,61,9000", "", ["'County!=Detroit City'"]),
        ("fips,deaths,population|56001,30,900|56003,0,900", "", ["--cut-map"]),
        ("fips,deaths,population|10001,30,900", "--standard who", ["--age"]),
        ("fips,deaths,population|10001,30,900", "--spatial car", ["--spatial car"]),
    ],
)
def test_command_error_spells_arguments_as_flags(refusal, text, arguments, flags):
    message = refusal(f"{write_lines(text)} {arguments}")
    assert all(flag in message for flag in flags), message


def test_command_accepts_the_flag_that_it_suggests_for_a_negative_marker(refusal, planned):
    counts = simulate_county_counts()
    file = write_csv(suppress_small_counts(counts, -1))
    flag = refusal(file).split(" with ")[-1].split(" or ")[0]
    assert planned(f"{file} {flag}")[1].is_hidden.sum() == counts["deaths"].between(1, 9).sum() > 0


def test_plan_without_a_map_converts_a_monthly_series_as_fit_regression_does():
    months = pd.period_range("2019-01", periods=12, freq="M")
    table = pd.DataFrame({"when": months.astype(str), "deaths": 50, "population": 36_500})
    plan = make_plan(FileOptions.from_arguments(table), needs_map=False)
    options = {"population": plan.spec.population, "exposure_unit": plan.spec.exposure_unit}
    problem = prepare_regression(plan.data, plan.spec.formula, **options)
    np.testing.assert_allclose(problem.exposure, 100 * months.days_in_month)


@pytest.mark.parametrize(
    ("name", "options", "area_count", "exact_count_sum"),
    [
        ("ma_blood_lead", {"population": "Lead Screening Count", "markers": {"NS": (1, 5)}}, 14, 2141),
        ("ia_cancer_profiles", {}, 99, 5 * 20_048),
        ("ca_valley_fever", {}, 58, 105_802),
        ("us_firearm_homicide_county_year", {}, 3142, 85_000),
    ],
)
def test_published_tables_keep_every_exact_count(
    shared_directory, monkeypatch, name, options, area_count, exact_count_sum
):
    monkeypatch.setenv("CENPOIS_CENSUS", str(shared_directory / "census" / "datasets"))
    plan = build_plan(shared_directory / "data" / "tables" / f"{name}.csv", **options)
    problem = prepare_plan(plan)
    assert len(plan.gdf) == area_count
    assert problem.low[problem.is_fitted & (problem.low == problem.high)].sum() == exact_count_sum
