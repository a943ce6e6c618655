import pytest

from cenpois_spatial.schema.roles import (
    ColumnRole,
    has_role,
    infer_column_role,
    infer_time_unit,
    is_yearly_average,
    map_standard_names,
)

EXPOSURE_ROLES = [
    ColumnRole.PERSON_TIME,
    ColumnRole.EVENT_DENOMINATOR,
    ColumnRole.HEAD_COUNT,
    ColumnRole.SIZE,
]


@pytest.mark.parametrize(
    ("name", "expected_role"),
    [
        ("Person-Years", ColumnRole.PERSON_TIME),
        ("personmonths", ColumnRole.PERSON_TIME),
        ("time_at_risk", ColumnRole.PERSON_TIME),
        ("LiveBirths", ColumnRole.EVENT_DENOMINATOR),
        ("Children tested", ColumnRole.EVENT_DENOMINATOR),
        ("population_latest", ColumnRole.HEAD_COUNT),
        ("POPESTIMATE2019", ColumnRole.HEAD_COUNT),
        ("n", ColumnRole.SIZE),
        ("household_size", None),
        ("therapy", None),
        (2019, None),
    ],
)
def test_exposure_roles_match_whole_words(name, expected_role):
    assert next((role for role in EXPOSURE_ROLES if has_role(name, role)), None) == expected_role


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("PersonYears", True),
        ("pyrs", True),
        ("years_at_risk", True),
        ("person_months", False),
        ("exposure", False),
    ],
)
def test_person_years_role_requires_unit_of_years(name, expected):
    assert has_role(name, ColumnRole.PERSON_YEARS) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Gender", "sex"),
        ("Ten-Year Age Groups", "age"),
        ("GEOID20", "fips"),
        ("CountyFIPS", "fips"),
        ("STATEFP", "state_fips"),
        ("2019 Population", "population"),
        ("TotalPopulation", "population"),
        ("age65", None),
        ("population_density", None),
    ],
)
def test_standard_name_is_inferred_as_plain_string(name, expected):
    role = infer_column_role(name)
    assert role == expected and not isinstance(role, ColumnRole)


def test_standard_name_is_assigned_only_without_ambiguity():
    assert map_standard_names(["Gender", "Population", "pop", "yr", "period"]) == {
        "Gender": "sex",
        "Population": "population",
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [("MMWR Week", "week"), ("YearMonth", "month"), ("FY", "year"), ("years_lost", None)],
)
def test_time_unit_is_inferred_from_name(name, expected):
    assert infer_time_unit(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Average Annual Count", True), ("avg deaths per year", True), ("Average Annual Percent Change", False)],
)
def test_yearly_average_excludes_other_measures(name, expected):
    assert is_yearly_average(name) == expected
