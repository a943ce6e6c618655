"""The column of area ids, and the rows that belong to no single area."""

import pytest

import cenpois_spatial as cp
from tests.exposure.tables import build_rhode_island_table
from tests.pipeline.tables import (
    DELAWARE_COUNTS,
    get_fitted_counts,
    ignore_data_warnings,
    write_csv,
    write_lines,
)
from tests.support.assertions import raises_code
from tests.support.plans import build_plan, prepare_file, prepare_plan

pytestmark = ignore_data_warnings


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("County,Cases,Pop|KENT,20,9000|NEW CASTLE,61,9000|SUSSEX,25,9000|Statewide,106,27000", {}),
        ("Area,Cases,Pop|Kent Co.,20,9000|New Castle Co.,61,9000|Sussex Co.,25,9000|Unknown,4,0", {}),
        ("fips,Cases,Pop|----,-----,---|10001,20,9000|10003,61,9000|10005,25,9000", {}),
        ("FIPS,Name,Cases,Pop|10001,Kent,20,900|10003,New Castle,61,900|10005,Sussex,25,900|,Unknown,3,", {}),
        ("FIPS,Cases,Pop|10001,20,9000|10003,61,9000|10005,25,9000|Not stated,3,", {}),
        ("Cty,Cases,Pop|1,20,9000|3,61,9000|5,25,9000", {"states": "DE"}),
        ("FIPS State,FIPS County,Cases,Pop|10,001,20,9000|10,003,61,9000|10,005,25,9000", {}),
        ("State,Place,Cases,Pop|DE,Kent,20,9000|DE,New Castle,61,9000|DE,Sussex,25,9000", {"area": "Place"}),
        (
            "County,Cases,Pop|Kent,20,9000|New Castle,61,9000|Sussex,25,9000|Dover,9,900",
            {"states": "DE", "where": "County!=Dover"},
        ),
        (
            "State,County,Cases,Pop|DE,Kent,20,9000|DE,New Castle,61,9000|DE,Sussex,25,9000|OH,Nowhere,3,90",
            {"states": "DE"},
        ),
    ],
)
def test_counties_are_identified_by_names_or_codes(text, options):
    assert get_fitted_counts(prepare_file(write_lines(text), **options)) == DELAWARE_COUNTS


@pytest.mark.parametrize(
    ("text", "code", "values"),
    [
        ("County,Cases,Pop|Adams,20,9000|Franklin,61,9000", "unknown_state", ["states="]),
        (
            "State,County,Cases,Pop|VA,Richmond,20,9000|VA,Henrico,61,9000",
            "unmatched_county_name",
            ["Richmond County, VA (51159)", "Richmond city"],
        ),
        (
            "State,County,Cases,Pop|MI,Wayne,20,9000|MI,Detroit City,61,9000",
            "unmatched_county_name",
            ["Wayne County", 'without={"County": ["Detroit City"]}'],
        ),
        (
            "State,Town,Cases,Pop|MA,Acton,20,9000|MA,Adams,61,9000",
            "unresolved_column_roles",
            ["area=", "map="],
        ),
        (
            "Birth County,Death County,Cases|Kent,Kent,9|Kent,Sussex,9|Sussex,Kent,9",
            "ambiguous_area_column",
            ["Birth County", "Death County", "area="],
        ),
        ("fips,Cases,Pop|001,5,9000|003,7,9000", "unknown_area_codes", ["states="]),
    ],
)
def test_ambiguous_areas_are_refused_with_a_remedy(text, code, values):
    with raises_code(code, *values):
        prepare_file(write_lines(text))


def test_county_total_replaces_the_rows_of_its_health_departments():
    counts = {"Alameda": 70, "Berkeley": 9, "Alameda County Total": 79, "Marin": 30, "California Total": 109}
    rows = "|".join(f"{name},{count},90000" for name, count in counts.items())
    plan = build_plan(write_lines(f"Jurisdiction,Cases,Pop|{rows}"), states="CA", cut_map=True)
    assert get_fitted_counts(prepare_plan(plan)) == {"06001": 79, "06041": 30}
    assert "Berkeley" in plan.counts.decisions["Places"]


def test_merged_cells_are_filled_down_and_their_subtotals_dropped():
    blocks = [
        f"{name},F,{count},4000|,M,7,4000|{name} Total,,{count + 7},8000"
        for name, count in [("Kent", 5), ("Sussex", 6), ("New Castle", 8)]
    ]
    counts = get_fitted_counts(
        prepare_file(write_lines("County,Sex,Cases,Pop|" + "|".join(blocks))), "fips", "sex"
    )
    assert len(counts) == 6 and counts["10005", "F"] == 6 and counts["10005", "M"] == 7


def test_states_without_data_are_excluded_from_the_map():
    rows = "DE,Kent,20,90|DE,New Castle,61,900|DE,Sussex,25,90|RI,Kent,,|RI,Elsewhere,,|OH,Unknown,3,40"
    plan = build_plan(write_lines(f"State,County,Cases,Tested|{rows}"), population="Tested")
    assert get_fitted_counts(prepare_plan(plan)) == DELAWARE_COUNTS and len(plan.gdf) == 3
    assert "Rhode Island" in plan.counts.decisions["Places"]


def test_county_codes_are_detected_unless_the_column_names_another_geography():
    table = cp.us_counties("RI")[["fips"]].assign(cases=20, population=50_000)
    problem = prepare_file(write_csv(table.rename(columns={"fips": "id"})))
    assert list(get_fitted_counts(problem)) == list(table["fips"])
    with raises_code("unresolved_column_roles", "area="):  # These codes are also ZIP codes in Ohio.
        prepare_file(write_csv(table.rename(columns={"fips": "ZIP"})))


def test_states_are_identified_by_name():
    file = write_lines(
        "Jurisdiction,Hospitalizations,Pop|Ohio,50,90000|W.Va.,12,20000|Guam,3,900|United States,62,110000"
    )
    assert get_fitted_counts(prepare_file(file), "state_fips") == {"39": 50, "54": 12}


def test_states_are_the_areas_of_a_finer_table_only_if_area_names_them():
    file = write_lines(
        "State FIPS,Health Region,Cases,Pop|39,North,50,90000|39,South,30,70000|54,West,12,20000"
    )
    with raises_code("unresolved_column_roles", "area="):
        prepare_file(file)
    file = write_lines("State FIPS,County,Cases,Pop|39,Adams,50,90000|54,Cabell,12,20000")
    assert get_fitted_counts(prepare_file(file, area="State FIPS"), "state_fips") == {"39": 50, "54": 12}


@pytest.mark.parametrize("name", ["`County FIPS`", "area"])
def test_latent_term_accepts_the_original_name_of_the_area_column(name):
    table = build_rhode_island_table().rename(columns={"fips": "County FIPS"})
    assert prepare_file(table, formula=f"deaths ~ iid({name})").formula == "deaths ~ iid(fips)"
