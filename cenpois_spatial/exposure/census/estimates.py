"""The Census Bureau's estimates of each county's population on 1 July."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.exposure.census.files import fetch_census_files
from cenpois_spatial.exposure.census.subgroups import (
    CENSUS_LEVELS,
    GROUP_SHAPE,
    INFANT_SHARE,
    build_membership,
)
from cenpois_spatial.geography.counties import FIRST_YEAR_OF_REGIONS
from cenpois_spatial.geography.fips import ADDED_BY_2022, RECODED_COUNTIES
from cenpois_spatial.geography.states import PUERTO_RICO, STATES_AND_DC, States, parse_state_codes


@dataclass(frozen=True)
class Vintage:
    """One release of estimates, and the years that are taken from it."""

    name: str
    years: range
    path: str | None
    """Relative to `popest/datasets/`, with {} for the state's code. None for the bundled figures."""
    year_offset: int = 0
    """The calendar year less the code in the file's YEAR column."""
    splits_infants: bool = False


BUNDLED_VINTAGE = Vintage("2019", range(2010, 2021), None)
TOTAL_VINTAGES = [
    Vintage("2000-2010 intercensal", range(2000, 2010), "2000-2010/intercensal/county/co-est00int-tot.csv"),
    BUNDLED_VINTAGE,
    Vintage("2025", range(2021, 2026), "2020-2025/counties/totals/co-est2025-alldata.csv"),
]
GROUP_VINTAGES = [
    Vintage(
        "2000-2010 intercensal",
        range(2000, 2010),
        "2000-2010/intercensal/county/co-est00int-alldata-{}.csv",
        year_offset=1998,
        splits_infants=True,
    ),
    Vintage("2019", range(2010, 2020), "2010-2019/counties/asrh/cc-est2019-alldata-{}.csv", year_offset=2007),
    Vintage("2024", range(2020, 2025), "2020-2024/counties/asrh/cc-est2024-alldata-{}.csv", year_offset=2018),
]
# In the order of the sexes, races and origins of `CENSUS_LEVELS`.
_GROUP_COLUMNS = [
    f"{origin}{race}_{sex}"
    for sex, race, origin in product(["FEMALE", "MALE"], ["WA", "BA", "IA", "AA", "NA", "TOM"], ["H", "NH"])
]


class CensusEstimates(NamedTuple):
    """Populations, and the names of the vintages that they come from."""

    table: pd.DataFrame
    """Indexed by `fips`, as the Bureau wrote it, and `year`, with a column for each group."""
    vintages: list[str]


def us_population(
    years: int | Iterable[int], by: str | Sequence[str] = (), states: States | None = None
) -> pd.DataFrame:
    """Return the Census Bureau's estimate of each county's population on 1 July of each year.

    Totals for 2010 to 2020 are bundled. Other figures are downloaded once, or read from the directory or
    URL that the environment variable CENPOIS_CENSUS names.

    Parameters
    ----------
    years : int or iterable of int
        Years from 2000 on.
    by : str or sequence of str, optional
        Any of "age" (five-year groups, to 85+), "sex", "race" and "hispanic_origin".
    states : str, int or iterable of these, optional
        Names, postal codes or FIPS codes. Default: the 50 states and DC.

    Returns
    -------
    pandas.DataFrame
        The columns `fips`, `year`, those of `by`, and `population`.

    Raises
    ------
    DataError
        If the Bureau has no such figures, or if a file that is needed cannot be obtained.
    """
    kinds = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if unknown := [kind for kind in kinds if kind not in CENSUS_LEVELS]:
        raise DataError(
            Option("by"),
            f" takes any of {format_values(CENSUS_LEVELS)}, not {format_values(map(repr, unknown))}.",
            code="invalid_argument",
        )
    requested_years = _validate_years(years, GROUP_VINTAGES if kinds else TOTAL_VINTAGES)
    state_codes = STATES_AND_DC if states is None else parse_state_codes(states)
    if PUERTO_RICO in state_codes:
        raise DataError(
            "The Census Bureau's county files cover the 50 states and DC, and not Puerto Rico.",
            code="census_mismatch",
        )
    combinations = np.array(list(np.ndindex(*(len(CENSUS_LEVELS[kind]) for kind in kinds))), dtype=np.intp)
    level_indices = dict(zip(kinds, combinations.T, strict=True))
    memberships = [build_membership(kind, CENSUS_LEVELS[kind])[level_indices[kind]] for kind in kinds]
    groups = np.all(memberships, axis=0) if kinds else None
    table = read_estimates(product(state_codes, requested_years), groups).table

    fips, year = (table.index.get_level_values(name) for name in ("fips", "year"))
    is_on_later_map = (year >= FIRST_YEAR_OF_REGIONS) & fips.isin(ADDED_BY_2022)
    map_codes = fips.map(lambda code: RECODED_COUNTIES.get(code, code)).where(~is_on_later_map, fips)
    table = table.groupby([map_codes, year]).sum()
    result = table.index.repeat(table.shape[1]).to_frame(index=False, name=["fips", "year"])
    for kind, indices in level_indices.items():
        result[kind] = pd.Index(CENSUS_LEVELS[kind]).take(np.tile(indices, len(table)))
    return result.assign(population=table.to_numpy().ravel().round().astype(np.int64))


def _validate_years(years: Any, vintages: Sequence[Vintage]) -> list[int]:
    """Return the argument `years` as sorted integers, all of which `vintages` cover."""
    available = {str(year): year for vintage in vintages for year in vintage.years}
    texts = [
        str(year).removesuffix(".0") for year in (years if pd.api.types.is_list_like(years) else [years])
    ]
    unavailable = [text for text in texts if text not in available]
    if unavailable or not texts:
        raise DataError(
            f"These figures cover the years {min(available)} to {max(available)}, and not "
            f"{format_values(unavailable) or 'an empty list'}. Give a year, or several as in range(2018, "
            "2023).",
            code="invalid_argument",
        )
    return sorted({available[text] for text in texts})


def read_estimates(
    state_years: Iterable[tuple[str, int]], groups: np.ndarray | None = None
) -> CensusEstimates:
    """Return the populations of the counties of each (state, year).

    `groups` has shape (groups, finest groups), as from `build_membership`. Without it, the table has one
    column of totals.
    """
    requested = sorted(set(state_years))
    requests_by_file: dict[tuple[Vintage, str], set[tuple[str, int]]] = {}
    for vintage in TOTAL_VINTAGES if groups is None else GROUP_VINTAGES:
        for state, year in requested:
            if year in vintage.years:
                requests_by_file.setdefault((vintage, (vintage.path or "").format(state)), set()).add(
                    (state, year)
                )
    paths = [path for _, path in requests_by_file if path]
    local_files = dict(zip(paths, fetch_census_files(paths) if paths else [], strict=True))
    tables = []
    for (vintage, path), requests in requests_by_file.items():
        years = sorted({year for _, year in requests})
        if groups is None:
            table = _stack_years(
                _read_totals(local_files[path], years) if path else load_bundled_totals()[years]
            )
        else:
            table = _read_groups(local_files[path], vintage, years, groups)
        states = table.index.levels[0].str[:2][table.index.codes[0]]
        row_keys = pd.MultiIndex.from_arrays([states, table.index.get_level_values("year")])
        if not requests <= set(row_keys.unique()):
            raise _make_corrupt_file_error(local_files[path], "it lacks some of its states or years")
        tables.append(table[row_keys.isin(requests)])
    # The last bundled year comes from the vintage of that year, and the others from the one before.
    vintage_names = {
        str(year) if vintage is BUNDLED_VINTAGE and year == vintage.years[-1] else vintage.name
        for (vintage, _), requests in requests_by_file.items()
        for _, year in requests
    }
    return CensusEstimates(pd.concat(tables), sorted(vintage_names))


@cache
def load_bundled_totals() -> pd.DataFrame:
    """Return the bundled totals, with a row for each county of the 2017 map and a column for each year."""
    with (files("cenpois_spatial") / "data" / "us_populations.npz").open("rb") as file:
        arrays = dict(np.load(file))
    return pd.DataFrame(arrays["population"], arrays["fips"], list(BUNDLED_VINTAGE.years))


def _stack_years(totals: pd.DataFrame) -> pd.DataFrame:
    """Turn a table of counties by years into one column, indexed by `fips` and `year`."""
    index = pd.MultiIndex.from_product([totals.index, totals.columns], names=["fips", "year"])
    return pd.DataFrame(totals.to_numpy(dtype=float).ravel(), index)


def _read_totals(file: Path, years: list[int]) -> pd.DataFrame:
    """Read a national file of totals as a table of counties by `years`."""
    columns = [f"POPESTIMATE{year}" for year in years]
    table = _read_columns(file, columns)
    counties = table[table["COUNTY"] > 0]
    # Each state has a row of its own, so a truncated or edited file does not add up.
    state_totals = table[table["COUNTY"] == 0].set_index("STATE")[columns].sort_index()
    if not counties.groupby("STATE")[columns].sum().equals(state_totals):
        raise _make_corrupt_file_error(file, "its counties do not add up to its states")
    return pd.DataFrame(counties[columns].to_numpy(), _format_county_codes(counties), years)


def _read_groups(file: Path, vintage: Vintage, years: list[int], groups: np.ndarray) -> pd.DataFrame:
    """Read a state's file by age, sex, race and origin, and sum its finest groups into `groups`."""
    table = _read_columns(file, ["YEAR", "AGEGRP", *_GROUP_COLUMNS])
    # The age code 0 stands for infants in a vintage that splits them, and for the total in the others.
    age_codes = range(0 if vintage.splits_infants else 1, GROUP_SHAPE[0])
    table = table[table["AGEGRP"].isin(age_codes)].assign(YEAR=pd.col("YEAR") + vintage.year_offset)
    is_complete = table.groupby(["COUNTY", "YEAR"])["AGEGRP"].size().unstack().eq(len(age_codes))
    if not is_complete.all(axis=None) or not set(years) <= set(is_complete.columns):
        raise _make_corrupt_file_error(file, "some counties lack ages or years")
    table = table[table["YEAR"].isin(years)].sort_values(["COUNTY", "YEAR", "AGEGRP"])
    populations = table[_GROUP_COLUMNS].to_numpy(dtype=float).reshape(-1, len(age_codes), len(_GROUP_COLUMNS))
    if not vintage.splits_infants:
        under_five = populations[:, :1] * np.array([INFANT_SHARE, 1 - INFANT_SHARE])[:, None]
        populations = np.concatenate([under_five, populations[:, 1:]], axis=1)
    keys = table.iloc[:: len(age_codes)]
    index = pd.MultiIndex.from_arrays([_format_county_codes(keys), keys["YEAR"]], names=["fips", "year"])
    return pd.DataFrame(populations.reshape(len(keys), -1) @ groups.T, index)


def _read_columns(file: Path, columns: list[str]) -> pd.DataFrame:
    try:
        return pd.read_csv(file, usecols=["STATE", "COUNTY", *columns], dtype=np.int64, encoding="latin-1")
    except (ValueError, OverflowError) as error:
        raise _make_corrupt_file_error(file, "it lacks some columns, or holds text in them") from error


def _format_county_codes(table: pd.DataFrame) -> list[str]:
    pairs = zip(table["STATE"].tolist(), table["COUNTY"].tolist(), strict=True)
    return [f"{state:02}{county:03}" for state, county in pairs]


def _make_corrupt_file_error(file: Path, reason: str) -> DataError:
    return DataError(
        f"{file} is not as the Census Bureau publishes it: {reason}. Delete or replace it.",
        code="corrupt_census_file",
    )
