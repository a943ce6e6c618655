"""Person-years from the Census Bureau's estimates, for rows that lack a population."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.exposure.tables import (
    cross_levels,
    resolve_export_exposure,
    resolve_file_exposure,
    sum_bundled_totals,
    write_query_export,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import build_plan
from tests.support.simulated_census import (
    CONNECTICUT_COUNTIES,
    DELAWARE,
    TOTALS_PATH_2020S,
    compute_group_population,
    compute_total_population,
)


def test_restored_rows_and_connecticut_use_bundled_totals():
    expected = sum_bundled_totals([2019, 2020], ["CT", "DE"]) + 2 * sum_bundled_totals(2020, ["CT", "DE"])
    table = expected.reset_index().assign(deaths=[30] * 8 + [4, 60, 30]).astype({"population": object})
    table.loc[:7, "population"] = "Not Available"
    query = "States: Connecticut (09); Delaware (10)", "Year/Month: 2019; 2020; 2021; 2022"
    file = write_query_export(*query, table=table, show_zeros=False, show_suppressed=False)
    cells = cp.read_wonder(file).set_index("fips").sort_index()
    np.testing.assert_allclose(cells["population"], expected)
    assert "9 rows" in cells.attrs["wonder"]["populations"]
    assert "nearest year stood in for 2021 to 2022" in build_plan(file).counts.decisions["Populations"]


def test_published_rows_require_the_estimates_of_their_own_year(simulated_census, monkeypatch, tmp_path):
    file = write_query_export("Year/Month: 2022")
    expected = [compute_total_population(fips, 2022) for fips in DELAWARE]
    np.testing.assert_allclose(resolve_export_exposure(file), expected)
    monkeypatch.setenv("CENPOIS_CENSUS", str(tmp_path))
    for read_export in (cp.read_wonder, build_plan):
        with raises_code("census_files_missing", TOTALS_PATH_2020S):
            read_export(file)
    assert cp.read_wonder(file, population=False)["population"].isna().all()


def test_estimates_match_the_strata_and_the_query_filters(simulated_census):
    table = cross_levels(age=["< 1 year", "1-4 years", "35-44 years", "85+ years", "Not Stated"])
    filters = "Gender: Female", "Single Race 6: Asian; White", "Hispanic Origin: Not Hispanic or Latino"
    under_five, *adults = (
        compute_group_population("10001", 2022, age_codes, ["FEMALE"], ["AA", "WA"], ["NH"])
        for age_codes in ([1], [8, 9], [18])
    )
    exposure = resolve_export_exposure(write_query_export("Year/Month: 2022", *filters, table=table))
    np.testing.assert_allclose(exposure[:5], [0.2 * under_five, 0.8 * under_five, *adults, np.nan])
    # Only the files for 2000 to 2009 have rows for infants.
    exposure = resolve_export_exposure(write_query_export("Year/Month: 2005", table=table))
    assert exposure[0] == pytest.approx(0.4 * compute_group_population("10001", 2005, [1]))


def test_age_groups_above_85_do_not_prevent_filling_the_other_groups(simulated_census):
    expected = [compute_group_population(fips, 2019, [17]) for fips in DELAWARE]
    table = cross_levels(age=["80-84 years", "85-89 years", "100+ years"]).assign(population="Not Applicable")
    table = table.astype({"population": object}).assign(deaths=[20] * 6 + [3, 20, 20])
    table.loc[::3, "population"] = expected
    cells = cp.read_wonder(write_query_export("Year/Month: 2019", table=table, show_suppressed=False))
    assert cells["population"].dropna().tolist() == expected and len(cells) == 9


def test_connecticut_counties_use_their_last_estimates_and_unselected_states_need_no_file(simulated_census):
    table = pd.DataFrame({"fips": [*CONNECTICUT_COUNTIES, "39001"], "deaths": 20})
    file = write_query_export(
        "States: Connecticut (09); Ohio (39)", "Year/Month: 2022", "Sex: Male", table=table
    )
    expected = [compute_group_population(fips, 2019, sexes=["MALE"]) for fips in CONNECTICUT_COUNTIES]
    np.testing.assert_allclose(cp.read_wonder(file, states="CT")["population"], expected)
    np.testing.assert_allclose(resolve_file_exposure(file, states="CT", cut_map=True), expected)


def test_states_get_the_sum_of_their_counties():
    table = pd.DataFrame({"state_fips": ["10", "24"], "year": 2015, "deaths": 500})
    expected = [sum_bundled_totals(2015, state).sum() for state in ("DE", "MD")]
    np.testing.assert_allclose(resolve_file_exposure(table), expected)


def test_parts_of_a_merged_county_divide_its_population():
    exposure = resolve_file_exposure(pd.DataFrame({"fips": ["51019", "51515"], "year": 2012, "deaths": 50}))
    assert exposure.sum() == pytest.approx(sum_bundled_totals(2012, "VA")["51019"])
    assert 6000 < exposure[1] < 6500


def test_territories_are_dropped_with_a_warning():
    table = pd.DataFrame({"fips": [*DELAWARE, "72001"], "deaths": ["<5", 60, 30, "<5"], "year": 2019})
    with warns_code("territories_dropped", "Puerto Rico"):
        np.testing.assert_allclose(resolve_file_exposure(table), sum_bundled_totals(2019))


def test_gaps_and_absent_rows_are_filled_only_if_reported_populations_match_the_census():
    table = sum_bundled_totals(range(2014, 2017), "NJ").reset_index().assign(deaths=20)
    expected, with_gap = table["population"].to_numpy(), table["population"][1:]
    np.testing.assert_allclose(resolve_file_exposure(table.assign(population=with_gap)), expected, rtol=0.01)
    np.testing.assert_allclose(resolve_file_exposure(table[:-2], absent=(0, 9)), expected, rtol=0.01)
    assert np.isnan(resolve_file_exposure(table.assign(population=with_gap // 2))[0])


def test_summary_and_methods_state_the_source_and_the_period():
    fit = cp.fit_file(write_query_export("Year/Month: Jan., 2019; Feb., 2019"))
    assert "Census Bureau" in str(fit.summary()) and "January to February 2019" in fit.methods()
    person_years = sum_bundled_totals(2019).sum() * 59 / 365
    assert fit.rates([])["mean"].item() == pytest.approx(1e5 * 110 / person_years, rel=0.03)
