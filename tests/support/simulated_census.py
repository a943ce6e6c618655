"""Small files in the Census Bureau's layouts, with synthetic populations that the functions here compute."""

from itertools import product

import numpy as np
import pandas as pd

RACES, ORIGINS, SEXES = ["WA", "BA", "IA", "AA", "NA", "TOM"], ["NH", "H"], ["MALE", "FEMALE"]
# The Bureau's codes of five-year age groups: 1 is the ages 0 to 4, and 18 is 85 and over.
AGE_CODES = range(1, 19)
DELAWARE = ["10001", "10003", "10005"]
CONNECTICUT_COUNTIES, CONNECTICUT_REGIONS = ["09001", "09003"], ["09110", "09120", "09130"]
TOTALS_PATH_2000S = "2000-2010/intercensal/county/co-est00int-tot.csv"
TOTALS_PATH_2020S = "2020-2025/counties/totals/co-est2025-alldata.csv"
GROUPS_PATH_2000S = "2000-2010/intercensal/county/co-est00int-alldata-{}.csv"
GROUPS_PATH_2010S = "2010-2019/counties/asrh/cc-est2019-alldata-{}.csv"
GROUPS_PATH_2020S = "2020-2024/counties/asrh/cc-est2024-alldata-{}.csv"
# The files have rows for 1 April too. These get the populations of 1990, so that reading them fails a test.
_APRIL = 1990
# The year for each value of the column YEAR, from 1.
YEARS_2000S = [_APRIL, *range(2000, 2010), _APRIL, 2010]
YEARS_2010S = [_APRIL, _APRIL, *range(2010, 2020)]
YEARS_2020S = [_APRIL, *range(2020, 2025)]


def compute_cell_population(fips, year, age_code, sex="MALE", race="WA", origin="NH"):
    """Return the population of one of the finest groups. It is a multiple of 5."""
    size = 5 * (np.asarray(fips, dtype=int) % 1000 + year - 1990 + 2 * age_code) * (6 - RACES.index(race))
    return size * (3 if origin == "NH" else 1) + 5 * (sex == "FEMALE")


def compute_group_population(fips, year, age_codes=AGE_CODES, sexes=SEXES, races=RACES, origins=ORIGINS):
    """Return the sum of `compute_cell_population` over all combinations of the levels."""
    return sum(compute_cell_population(fips, year, *key) for key in product(age_codes, sexes, races, origins))


def compute_total_population(fips, year):
    """Return a county's population in the files of totals."""
    return 1000 * int(fips[2:]) + 10 * year


def write_census(directory):
    """Write Delaware from 2000, Connecticut from 2010, and Alaska's newest areas. Return `directory`."""
    latest_areas = [*DELAWARE, *CONNECTICUT_REGIONS, "02063", "02066"]
    _write_totals(directory / TOTALS_PATH_2000S, DELAWARE, range(2000, 2011))
    _write_totals(directory / TOTALS_PATH_2020S, latest_areas, range(2020, 2026))
    _write_groups(directory / GROUPS_PATH_2000S.format("10"), DELAWARE, YEARS_2000S, has_infant_rows=True)
    for state, areas_2010s, areas_2020s in [
        ("10", DELAWARE, DELAWARE),
        ("09", CONNECTICUT_COUNTIES, CONNECTICUT_REGIONS),
    ]:
        _write_groups(directory / GROUPS_PATH_2010S.format(state), areas_2010s, YEARS_2010S)
        _write_groups(directory / GROUPS_PATH_2020S.format(state), areas_2020s, YEARS_2020S)
    return directory


def write_nation(directory, counties):
    """Write the groups of `counties`, a Series of FIPS codes, from 2000 to 2019."""
    for state, codes in counties.groupby(counties.str[:2]):
        _write_groups(directory / GROUPS_PATH_2000S.format(state), codes, YEARS_2000S, has_infant_rows=True)
        _write_groups(directory / GROUPS_PATH_2010S.format(state), codes, YEARS_2010S)


def _write_totals(path, counties, years):
    """Write a file of totals, with a row for each county and each state."""
    table = pd.DataFrame(
        {"SUMLEV": 50, "STATE": int(fips[:2]), "COUNTY": int(fips[2:]), "CTYNAME": "Doña Ana"}
        | {f"POPESTIMATE{year}": compute_total_population(fips, year) for year in years}
        for fips in counties
    )
    states = table.groupby("STATE", as_index=False).sum().assign(SUMLEV=40, COUNTY=0)
    _write_csv(path, pd.concat([table, states]).sort_values(["STATE", "COUNTY"]))


def _write_groups(path, counties, years, has_infant_rows=False):
    """Write a file by age, sex, race and origin.

    The age code 0 is all ages. With `has_infant_rows`, it is the infants, and all ages are 99.
    """
    keys = ["fips", "YEAR", "AGEGRP"]
    rows = pd.DataFrame(product(map(int, counties), range(1, len(years) + 1), AGE_CODES), columns=keys)
    row_keys = rows["fips"], np.take(years, rows["YEAR"] - 1), rows["AGEGRP"]
    columns = {
        f"{origin}{race}_{sex}": compute_cell_population(*row_keys, sex, race, origin)
        for sex, race, origin in product(SEXES, RACES, ORIGINS)
    }
    age_rows = rows.assign(**columns).set_index(keys)
    extra_rows_by_code = {99 if has_infant_rows else 0: age_rows.groupby(keys[:2]).sum()}
    if has_infant_rows:
        under_five = age_rows.xs(1, level="AGEGRP")
        extra_rows_by_code |= {0: 2 * under_five // 5, 1: 3 * under_five // 5}
        age_rows = age_rows.drop(1, level="AGEGRP")
    extra_rows = pd.concat(extra_rows_by_code, names=["AGEGRP"]).reorder_levels(keys)
    table = pd.concat([age_rows, extra_rows]).sort_index().reset_index()
    state, county = np.divmod(table.pop("fips"), 1000)
    _write_csv(path, pd.DataFrame({"SUMLEV": "050", "STATE": state, "COUNTY": county}).join(table))


def _write_csv(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, encoding="latin-1")
