"""Tables with a column for each year."""

import pytest

from tests.pipeline.tables import DELAWARE_COUNTS, get_fitted_counts, ignore_data_warnings, write_lines
from tests.support.plans import prepare_file

pytestmark = ignore_data_warnings


@pytest.mark.parametrize(
    ("header", "formula"),
    [
        ("fips,Pop,Cases2019,Cases2020,Total", None),
        ("fips,Pop,2019,2020*,Total", None),
        ("fips,Pop,2019 Deaths,2020 Deaths (provisional),Deaths", "Deaths ~ 1"),
        ("fips,Pop,Mumps_2019,Mumps_2020,Total", "Mumps ~ 1"),
        (",,Cases,,|fips,Pop,2019,2020,Total", None),
    ],
)
def test_yearly_count_columns_are_stacked(header, formula):
    file = write_lines(f"{header}|10001,9000,5,6,11|10003,9000,<5,21,24|10005,9000,9,10,19")
    counts = get_fitted_counts(prepare_file(file, formula=formula), "fips", "year")
    assert len(counts) == 6 and counts["10001", 2019] == 5 and counts["10003", 2020] == 21


def test_yearly_populations_are_stacked_unless_the_formula_names_one_year():
    rows = "10001,5,1000,6,1100|10003,7,2000,8,2200|10005,9,3000,9,3300"
    file = write_lines(f"fips,Cases 2019,Pop 2019,Cases 2020,Pop 2020|{rows}")
    assert prepare_file(file).exposure.tolist() == [1000, 1100, 2000, 2200, 3000, 3300]
    problem = prepare_file(file, formula="`Cases 2020` ~ 1", population="Pop 2020")
    assert get_fitted_counts(problem) == {"10001": 6, "10003": 8, "10005": 9}


def test_yearly_covariate_columns_are_not_stacked():
    file = write_lines(
        "fips,Cases,Pop,Income 2010,Income 2020|10001,20,9000,4,5|10003,61,9000,6,7|10005,25,9000,5,5"
    )
    assert get_fitted_counts(prepare_file(file)) == DELAWARE_COUNTS
