"""The cells for which WONDER has no data."""

import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp


@pytest.mark.parametrize("suppressed", [True, False])
def test_groups_withheld_by_cancer_registry_are_missing(write_table, suppressed):
    def find_missing_states(*query, caveat="", **columns):
        table = pd.DataFrame({"state_fips": ["10", "24", "54", "51"], **columns})
        state_filter = "States: Delaware (10); Maryland (24); West Virginia (54); Virginia (51)"
        options = {
            "count": "Count",
            "dataset": "Cancer Statistics, 1999-2017 Incidence",
            "suppressed_range": (1, 15),
        }
        table = table.assign(deaths=[3, 40, 3, 3], population=9000)
        file = write_table(table, query=[state_filter, *query], show_suppressed=suppressed, **options)
        file.write_text(file.read_text() + caveat)
        cells = cp.read_wonder(file, population=False)
        return cells["state_fips"][cells["count_low"].isna()].tolist()

    assert (
        find_missing_states("Ethnicity: Hispanic")
        == find_missing_states(Race="Asian or Pacific Islander")
        == ["10"]
    )
    assert (
        find_missing_states("Ethnicity: Non-Hispanic")
        == find_missing_states(Race="White")
        == find_missing_states()
        == []
    )
    caveat = (
        '"2. 1) ""Hispanic"" ethnicity data are suppressed at the state and MSA level for West Virginia."'
    )
    assert find_missing_states("Ethnicity: Hispanic", caveat=caveat) == ["54"]


def test_county_is_missing_before_its_first_year(write_table):
    table = {
        "fips": ["08031", "08031", "02020", "02020"],
        "year": [2002, 2013] * 2,
        "deaths": 50,
        "population": 9,
    }
    query = ["States: Alaska (02); Colorado (08)", "Year/Month: 2002; 2013"]
    cells = cp.read_wonder(write_table(table, show_zeros=False, query=query), population=False).set_index(
        ["fips", "year"]
    )
    missing_cells = cells.index[cells["deaths_low"].isna()]
    assert {("08014", 2002), ("02068", 2002), ("02230", 2013)} <= set(missing_cells) and len(
        missing_cells
    ) == 12
    assert cells.loc[("08014", 2013), "deaths"] == 0
    pooled_export = write_table(
        pd.DataFrame(table)[::2].drop(columns="year"), show_zeros=False, query=[query[0], "Year: 2001"]
    )
    assert np.isnan(cp.read_wonder(pooled_export, population=False).set_index("fips")["deaths_low"]["08014"])
