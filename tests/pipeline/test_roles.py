"""The columns of counts and of exposure, and the errors that name the missing arguments."""

import pytest

from tests.pipeline.tables import (
    assert_fits_all_cells,
    get_fitted_counts,
    ignore_data_warnings,
    suppress_small_counts,
    write_csv,
    write_lines,
)
from tests.support.assertions import raises_code
from tests.support.plans import prepare_file
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "fips,PersonsTested,PersonsPositive|10001,500,5",
            ["'PersonsPositive'", 'population="PersonsTested"'],
        ),
        ("fips,Births,Neonatal Deaths|10001,500,5", ["'Neonatal Deaths'", 'population="Births"']),
        ("fips,Births,Number SGA,Pop|10001,500,5,9000", ['formula="`Number SGA` ~ 1"']),
        ("fips,Pertussis,Pop|10001,5,9000", ['formula="Pertussis ~ 1"']),
        ("fips,flu deaths,all deaths,population|10001,3,9,900", ['formula="`flu deaths` ~ 1"']),
        ("fips,deaths_male,deaths_total,population|10001,4,9,900", ['formula="deaths_total ~ 1"']),
        ("Rates per 100000,,,|fips,pop,2019,2020|10001,9000,5,6|10003,9000,7,8", ["rates"]),
        ("town,cases|A,<5|B,20", ["area=", "map=", "population_file="]),
    ],
)
def test_unresolved_roles_are_refused_with_the_likeliest_arguments(text, values):
    with raises_code("unresolved_column_roles", *values):
        prepare_file(write_lines(text))


def test_population_column_is_refused_as_area():
    with raises_code("conflicting_arguments", "area="):
        prepare_file(write_lines("Zone,Cases,Pop|A,5,9000|B,7,8000"), area="Pop")


def test_columns_are_detected_under_nonstandard_names():
    counts = simulate_county_counts("CT", years=[2019, 2020])
    table = suppress_small_counts(counts, "SD").assign(fips=counts["fips"].astype(int))
    table.loc[len(table)] = [9000, 2019, 999, 3_500_000]
    file = write_csv(table.set_axis(["County FIPS", "YEAR", "Number of Deaths", "Pop"], axis=1))
    with raises_code("unknown_marker", 'markers={"SD": (1, 9)}'):
        prepare_file(file)
    for formula in None, "number_of_deaths ~ 1":
        assert_fits_all_cells(prepare_file(file, markers={"SD": (1, 9)}, formula=formula), counts)


def test_federal_lead_table_needs_only_the_options_that_errors_suggest(planned, refusal, shared_directory):
    arguments = f"'{shared_directory}/data/tables/us_blood_lead_2021.csv'"
    suggested_options = [
        "--formula '`Number of Children with Confirmed BLLs ³5 µg/dL` ~ 1'",
        "--population 'Number of Children Tested <72 Months of Age'",
        "--markers SD=1-9",
        "--blank missing",
    ]
    for option in suggested_options:
        assert option in refusal(arguments)
        arguments += f" {option}"
    counts = get_fitted_counts(planned(arguments)[1])
    assert counts["24510"] == 394 and counts["29510"] == 293 and "11001" in counts
