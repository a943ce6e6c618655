"""Tables and exports whose denominators are not the residents that the Census Bureau counts."""

import numpy as np
import pytest

import cenpois_spatial as cp
from tests.exposure.tables import (
    DELAWARE_DEATHS,
    resolve_file_exposure,
    sum_bundled_totals,
    write_query_export,
)
from tests.support.assertions import raises_code, warns_code
from tests.support.plans import build_plan


@pytest.mark.parametrize(
    ("query", "options", "reason"),
    [
        (["Race: White"], {}, "bridged"),
        (["Single-Year Ages: 18 years; 19 years"], {}, "five-year"),
        (["Ten-Year Age Groups: < 1 year"], {}, "infants"),
        (["Education: 8th grade or less"], {}, "education"),
        ([], {"footer": False}, "footer"),
        ([], {"table": DELAWARE_DEATHS.assign(population=[90_000, 280_000, "Missing"])}, "0.50 to 0.50"),
    ],
)
def test_export_of_another_population_gets_no_census_estimates(simulated_census, query, options, reason):
    file = write_query_export("Year/Month: 2019", *query, **options)
    with warns_code("census_mismatch", reason):
        assert np.isnan(cp.read_wonder(file)["population"][2])
    if "table" not in options:
        with raises_code("no_populations", reason, "population_file="):
            build_plan(file)


def test_export_of_births_gets_no_census_estimates():
    file = write_query_export("Year: 2019", count="Births", dataset="Natality, 2007-2022")
    assert cp.read_wonder(file)["population"].isna().all()


@pytest.mark.parametrize(
    "table",
    [
        DELAWARE_DEATHS.rename(columns={"deaths": "infant_deaths"}),
        DELAWARE_DEATHS.rename(columns={"deaths": "births"}),
        DELAWARE_DEATHS.assign(indicator="Asthma visits among children"),
        DELAWARE_DEATHS.assign(payer="Private"),
        DELAWARE_DEATHS.assign(age="18-44"),
        DELAWARE_DEATHS.assign(race="Other"),
    ],
)
def test_table_of_another_population_gets_no_census_estimates(table):
    with raises_code("no_populations", "Census Bureau"):
        build_plan(table.assign(year=2019))


def test_rate_column_must_agree_with_census_estimates():
    populations = sum_bundled_totals(2019, "NJ")
    table = (
        (populations * np.linspace(1e-3, 3e-3, 21)).round().rename("cases").reset_index().assign(year=2019)
    )
    rates = 1e4 * table["cases"] / populations.to_numpy()
    exposure = resolve_file_exposure(table.assign(rate=rates, poverty_rate=np.resize([9, 14], 21)))
    np.testing.assert_allclose(exposure, populations)
    with raises_code("no_populations", "'rate'"):
        build_plan(table.assign(rate=4 * rates))
