"""Person-years for the rows of a table, from the Census Bureau's estimates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, factorize, pick_row_per_group
from cenpois_spatial.exposure.at_risk import PopulationAtRisk
from cenpois_spatial.exposure.census.estimates import (
    BUNDLED_VINTAGE,
    GROUP_VINTAGES,
    TOTAL_VINTAGES,
    read_estimates,
)
from cenpois_spatial.exposure.census.ratios import (
    POPULATION_TOLERANCE,
    compute_ratio_spread,
    format_ratio_range,
)
from cenpois_spatial.exposure.census.subgroups import GROUP_SHAPE, CensusMismatchError, build_membership
from cenpois_spatial.exposure.filled import FilledExposure
from cenpois_spatial.geography.fips import (
    CONNECTICUT_COUNTIES,
    PLANNING_REGIONS,
    RECODED_COUNTIES,
    get_county_population_keys,
)
from cenpois_spatial.geography.states import STATES_AND_DC
from cenpois_spatial.periods.coverage import Coverage
from cenpois_spatial.periods.period import format_periods, make_month_period

MAX_YEAR_DISTANCE = 5
"""How far from a year the year may be whose population substitutes for it."""
# Up to this fraction of the published rows may take a bundled year's population, to avoid a download.
_MAX_SUBSTITUTED_FRACTION = 0.02
# Each part's share of the county that contains it: in 2020 for Alaska, 2010 for Bedford, 2000 for Clifton
# Forge.
_PART_SHARES = {"02063": 0.688, "02066": 0.312, "51515": 0.083, "51560": 0.249}
# Vintages disagree too much on smaller populations for a comparison with the table's own.
_MIN_COMPARED_POPULATION = 1000
# Age groups that the Bureau's last group, 85+, cannot be divided into.
_AGES_OVER_85 = re.compile(r"85 ?-|(8[6-9]|9\d|1\d\d)\b")
_FIRST_YEAR_WITHOUT_INFANTS = min(
    vintage.years[0] for vintage in GROUP_VINTAGES if not vintage.splits_infants
)


def fill_from_census(
    at_risk: PopulationAtRisk,
    reported: np.ndarray,
    has_count: np.ndarray,
    is_restored: np.ndarray,
    first_years: Mapping[str, int] | None = None,
) -> FilledExposure:
    """Fill the gaps in a table's person-years from the Bureau's estimates.

    The choice of estimates depends on the table alone, never on which files are cached.

    Parameters
    ----------
    at_risk
        The rows, by county or state.
    reported : ndarray of shape (rows,)
        The table's own person-years, NaN where it has none.
    has_count, is_restored : ndarray of shape (rows,)
        Which rows need a population, and which the publisher had left out.
    first_years
        By county, the first year with counts, where that is later than the table's.

    Raises
    ------
    CensusMismatchError
        If the estimates count other people than the table does.
    """
    table = at_risk.table
    area_column = get_county_population_keys(table) if at_risk.area == "fips" else table[at_risk.area]
    area_index, area_labels = factorize(area_column.array)
    # The last code is for rows without an area, whose index is -1.
    area_codes = np.array([*map(str, area_labels), ""])
    is_needed = np.isnan(reported) & has_count & np.isin(area_codes.astype("U2"), STATES_AND_DC)[area_index]
    if not is_needed.any():
        return FilledExposure(reported)
    stratum, groups = _build_stratum_groups(at_risk, has_reported=not np.isnan(reported).all())
    group_counts = groups.sum(axis=1)[stratum]
    is_needed &= group_counts > 0  # An age that is not stated has no population.
    if not is_needed.any():
        return FilledExposure(reported)
    if (coverage := at_risk.coverage) is None:
        raise CensusMismatchError("it does not say which years it covers")
    has_age = groups.reshape(len(groups), GROUP_SHAPE[0], -1)[np.unique(stratum[is_needed])].any(axis=2)
    if not has_age[:, 1:].any():
        raise CensusMismatchError("the Census Bureau's county figures do not count infants apart")

    by_group = bool((group_counts[is_needed] < groups.shape[1]).any())
    is_comparable = (reported > 0) & (group_counts > 0 if by_group else group_counts == groups.shape[1])
    state_index = np.unique(area_codes.astype("U2"), return_inverse=True)[1][area_index]
    file_keys = [coverage.period_index, state_index] if by_group else [coverage.period_index]
    rows = is_needed | _select_compared_rows(is_comparable, is_needed, file_keys)
    is_published_gap = is_needed & ~is_restored & ~np.isin(area_codes, list(CONNECTICUT_COUNTIES))[area_index]
    has_few_gaps = is_published_gap.sum() <= _MAX_SUBSTITUTED_FRACTION * (~is_restored).sum()
    min_years, max_years = _choose_year_ranges(
        area_codes, area_index[is_needed], coverage.select(is_needed), by_group, has_few_gaps
    )
    start_years = np.array([(first_years or {}).get(code, 0) for code in area_codes])
    areas = _AreaYears(at_risk.area, area_codes, min_years, max_years, start_years)
    estimates = np.full(len(table), np.nan)
    estimates[rows], vintages = areas.sum_person_years(
        area_index[rows], coverage.select(rows), stratum[rows] * by_group, groups if by_group else None
    )
    for part, share in _PART_SHARES.items():
        if part in area_codes:  # In the periods in which a part has a row, its county's row is the remainder.
            part_periods = coverage.period_index[(area_codes == part)[area_index] & has_count]
            is_remainder = (
                np.isin(coverage.period_index, part_periods)
                & (area_codes == RECODED_COUNTIES[part])[area_index]
            )
            estimates[is_remainder] *= 1 - share

    if not (is_filled := is_needed & ~np.isnan(estimates)).any():
        return FilledExposure(reported)
    substitutions = areas.find_substitutions(area_index[is_filled], coverage.select(is_filled))
    splits_infants = (has_age[:, 0] != has_age[:, 1]).any() and max(
        substitutions
    ) >= _FIRST_YEAR_WITHOUT_INFANTS
    filled_count = None if np.isnan(reported).all() else int(is_filled.sum())
    note = _describe_estimates(vintages, filled_count, substitutions, bool(splits_infants))
    return FilledExposure(
        np.where(is_filled, estimates, reported), note + _validate_agreement(reported, estimates)
    )


@dataclass(frozen=True)
class _AreaYears:
    """A table's distinct areas, each with the range of years whose estimates may be used for it."""

    column: str
    codes: np.ndarray
    min_years: np.ndarray
    max_years: np.ndarray
    start_years: np.ndarray
    """The first year in which each area has counts."""

    def sum_person_years(
        self, area_index: np.ndarray, coverage: Coverage, stratum: np.ndarray, groups: np.ndarray | None
    ) -> tuple[np.ndarray, list[str]]:
        """Return each row's sum over years of population times year fraction, and the vintages used."""
        years, states = coverage.split_by_year(), self.codes.astype("U2")
        state_years: set[tuple[str, int]] = set()
        for year, rows, _ in years:
            estimate_years, areas = self._choose_estimate_years(year), np.unique(area_index[rows])
            areas = areas[(estimate_years[areas] > 0) & np.isin(states[areas], STATES_AND_DC)]
            state_years |= set(zip(states[areas].tolist(), estimate_years[areas].tolist(), strict=True))
        if not state_years:
            raise CensusMismatchError(f"the Census Bureau's figures do not reach {coverage}")
        estimates, vintages = read_estimates(state_years, groups)
        estimates = _sum_by_area(estimates, self.column)
        # The last row is for an area without estimates, whose index is -1.
        populations = np.vstack([estimates.to_numpy(), np.full(estimates.shape[1], np.nan)])
        person_years = np.zeros(len(area_index))
        for year, rows, fractions in years:
            keys = pd.MultiIndex.from_arrays([self.codes, self._choose_estimate_years(year)])
            estimate_rows = estimates.index.get_indexer(keys)[area_index[rows]]
            has_started = year >= self.start_years[area_index[rows]]
            person_years[rows] += fractions * has_started * populations[estimate_rows, stratum[rows]]
        return person_years, vintages

    def find_substitutions(self, area_index: np.ndarray, coverage: Coverage) -> dict[int, set[int]]:
        """Return, for each year that the rows cover, the areas that take another year's estimate."""
        return {
            year: set(
                np.intersect1d(np.flatnonzero(self._choose_estimate_years(year) != year), area_index[rows])
            )
            for year, rows, _ in coverage.split_by_year()
        }

    def _choose_estimate_years(self, year: int) -> np.ndarray:
        """Return the year whose estimate each area uses for `year`, or 0 where none is near enough."""
        nearest = np.clip(year, self.min_years, self.max_years)
        return np.where(abs(nearest - year) <= MAX_YEAR_DISTANCE, nearest, 0)


def _build_stratum_groups(at_risk: PopulationAtRisk, has_reported: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's stratum, and a mask of shape (strata, finest groups) of their groups."""
    table = at_risk.table
    columns = {name: factorize(table[name].array) for name in at_risk.strata}
    stratum = combine_codes([codes for codes, _ in columns.values()], len(table))
    example_rows = pick_row_per_group(stratum, stratum.max() + 1)
    groups = np.ones((len(example_rows), np.prod(GROUP_SHAPE)), dtype=bool)
    for name, (codes, labels) in columns.items():
        if at_risk.strata[name] == "age" and has_reported:
            # WONDER's five-year groups have no populations from 85 on. The younger ones can still be filled.
            labels = ["unknown" if _AGES_OVER_85.match(str(label)) else label for label in labels]
        groups &= build_membership(at_risk.strata[name], [*labels, "unknown"])[codes[example_rows]]
    for kind, filter_labels in at_risk.filters.items():
        if kind not in at_risk.strata.values():
            groups &= build_membership(kind, filter_labels).any(axis=0)
    return stratum, groups


def _select_compared_rows(
    is_comparable: np.ndarray, is_needed: np.ndarray, file_keys: list[np.ndarray]
) -> np.ndarray:
    """Return the comparable rows that need the fewest further files. `file_keys` determine a row's file."""
    for key in file_keys:
        if is_comparable.any():
            shares_file = is_comparable & np.isin(key, np.unique(key[is_needed]))
            is_comparable = (
                shares_file if shares_file.any() else is_comparable & (key == key[is_comparable][-1])
            )
    return is_comparable


def _choose_year_ranges(
    area_codes: np.ndarray, needed_areas: np.ndarray, coverage: Coverage, by_group: bool, has_few_gaps: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last year whose estimates each area may use."""
    vintages = GROUP_VINTAGES if by_group else TOTAL_VINTAGES
    is_region = np.isin(area_codes, list(PLANNING_REGIONS))
    bundled = BUNDLED_VINTAGE.years
    is_near_bundled = all(
        bundled[0] - MAX_YEAR_DISTANCE <= year <= bundled[-1] + MAX_YEAR_DISTANCE
        for year, _, _ in coverage.split_by_year()
    )
    # The newest vintage has Connecticut's planning regions in place of its counties.
    first_region_year = vintages[-1].years[0]
    if has_few_gaps and is_near_bundled and not by_group and not is_region[needed_areas].any():
        min_years, max_year = np.full(len(area_codes), bundled[0]), bundled[-1]
    else:
        min_years, max_year = (
            np.where(is_region, first_region_year, vintages[0].years[0]),
            vintages[-1].years[-1],
        )
    return min_years, np.where(
        np.isin(area_codes, list(CONNECTICUT_COUNTIES)), first_region_year - 1, max_year
    )


def _sum_by_area(estimates: pd.DataFrame, area_column: str) -> pd.DataFrame:
    """Sum `estimates` by state, or by county of the 2017 map with further rows for the counties' parts."""
    fips, year = (estimates.index.get_level_values(name) for name in ("fips", "year"))
    if area_column == "state_fips":
        return estimates.groupby([fips.str[:2], year]).sum()
    counties = estimates.groupby([fips.map(lambda code: RECODED_COUNTIES.get(code, code)), year]).sum()
    county_codes = counties.index.get_level_values(0)
    derived_parts = [
        share
        * counties[county_codes == RECODED_COUNTIES[part]].rename(
            index={RECODED_COUNTIES[part]: part}, level=0
        )
        for part, share in _PART_SHARES.items()
    ]
    # A part's own estimate takes precedence over its share of the county's.
    combined = pd.concat([counties, estimates[fips.isin(_PART_SHARES)], *derived_parts])
    return combined[~combined.index.duplicated()]


def _validate_agreement(reported: np.ndarray, estimates: np.ndarray) -> str:
    """Return a sentence on how the table's populations agree with the estimates. Raise if they do not."""
    compared = (reported > 0) & (estimates > 0)
    if not compared.any():
        return ""
    compared &= reported >= min(_MIN_COMPARED_POPULATION, np.median(reported[compared]))
    ratios = reported[compared] / estimates[compared]
    median, spread = compute_ratio_spread(ratios)
    if abs(median - 1) > POPULATION_TOLERANCE / 2 or spread > POPULATION_TOLERANCE:
        raise CensusMismatchError(
            f"its own populations are {format_ratio_range(ratios)} times the Census Bureau's, so it counts "
            "other people or other years"
        )
    return f" Where the table has its own, the two differ by a median of {np.median(abs(ratios - 1)):.1%}."


def _describe_estimates(
    vintages: list[str], filled_count: int | None, substitutions: dict[int, set[int]], splits_infants: bool
) -> str:
    """Return the sentences on the estimates used. `filled_count` is None if all rows were filled."""
    subject = "Populations"
    if filled_count is not None:
        subject = f"The populations of {filled_count:,} {'row' if filled_count == 1 else 'rows'}"
    listing = (
        f"vintages {', '.join(vintages[:-1])} and {vintages[-1]}"
        if vintages[1:]
        else f"vintage {vintages[0]}"
    )
    sentences = [f"{subject} were the US Census Bureau's estimates for 1 July ({listing})."]
    if area_count := len(set().union(*substitutions.values())):
        years = format_periods(
            make_month_period(year, 1, 12) for year, areas in substitutions.items() if areas
        )
        sentences.append(
            f"In {area_count:,} {'area' if area_count == 1 else 'areas'}, the nearest year stood in for "
            f"{years}."
        )
    if splits_infants:
        sentences.append(
            f"From {_FIRST_YEAR_WITHOUT_INFANTS}, infants were taken as a fifth of the ages 0 to 4."
        )
    return " ".join(sentences)
