"""The person-years of a WONDER export's cells: its own, a second table's or the Census Bureau's."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, has_column, to_float_array
from cenpois_spatial.errors import DataError, MessagePart, Option, format_values
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS, PopulationAtRisk, find_strata
from cenpois_spatial.exposure.census.estimates import load_bundled_totals
from cenpois_spatial.exposure.census.person_years import fill_from_census
from cenpois_spatial.exposure.census.subgroups import CensusMismatchError
from cenpois_spatial.exposure.filled import FilledExposure
from cenpois_spatial.exposure.supplied.person_years import fill_from_table
from cenpois_spatial.exposure.supplied.table import PopulationTable, build_population_table
from cenpois_spatial.exposure.units import ExposureUnit
from cenpois_spatial.geography.fips import COUNTY_CODE_WIDTH
from cenpois_spatial.geography.states import POSTAL_CODES
from cenpois_spatial.periods.coverage import AmbiguousTimeError, Coverage, infer_coverage
from cenpois_spatial.periods.period import Period
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.readers.wonder.withheld import get_first_years
from cenpois_spatial.schema.roles import ColumnRole, has_role

INFANT_SHARES_NOTE = "The infants' population was shared among their age groups, by the length of each."
# A county this many times as large as the median county with rows would nearly always have a row too.
_LARGE_COUNTY_FACTOR = 5
# The fewest counties with rows, and large counties without, that show that states were deleted.
_MIN_COUNTY_COUNT = 3
_HOURS_PER_DAY = 24


@dataclass(frozen=True)
class ExportExposure:
    """The exposure of an export's cells, and how it was obtained."""

    values: np.ndarray
    note: str
    """A sentence on the populations that were added, if any were."""
    unit: ExposureUnit
    at_risk: PopulationAtRisk
    census_mismatch: CensusMismatchError | None
    """Why the Census Bureau's estimates could not fill the gaps, if they were tried."""
    has_infant_shares: bool
    """Whether the infants' population was divided among their age groups."""


def resolve_export_exposure(
    export: Export,
    cells: pd.DataFrame,
    is_restored: np.ndarray,
    populations: PopulationTable | None,
    *,
    use_census: bool = True,
    stated_periods: Sequence[Period] = (),
    group_columns: Collection[str] = (),
) -> ExportExposure:
    """Return the person-years of `cells`.

    Parameters
    ----------
    export
        The export.
    cells, is_restored
        Its cells, after rows were restored or dropped, and which of them are restored.
    populations, use_census
        The table that fills the gaps in WONDER's populations; or, without one, whether the Bureau's do.
    stated_periods
        The argument `period`, which replaces the footer's.
    group_columns
        The columns whose groups are fitted separately.
    """
    at_risk = _build_population_at_risk(export, cells, stated_periods)
    reported, coverage = to_float_array(cells["population"].array), at_risk.coverage
    unit = ExposureUnit.OTHER if export.exposure_column == "births" else ExposureUnit.PERSON_YEARS
    if coverage is not None and unit is ExposureUnit.PERSON_YEARS:
        # WONDER sums whole years' populations, however little of a year the counts cover.
        reported *= coverage.row_lengths / coverage.calendar_year_counts
    has_count = cells[f"{export.count_column}_low"].notna().to_numpy()
    filled, census_mismatch = FilledExposure(reported), None
    if populations is not None:
        if not at_risk.area:
            raise DataError(
                "Populations can be joined only to an export by county, state or metropolitan area.",
                code="no_area_column",
            )
        split_columns = [
            name for name in export.group_columns if not has_role(name, ColumnRole.AREA_ATTRIBUTE)
        ]
        filled, table_unit = fill_from_table(
            at_risk, reported, populations, split_columns, bool(stated_periods)
        )
        # A retired county has neither a count nor a population, whatever an older table says.
        filled = filled._replace(values=np.where(has_count, filled.values, reported))
        unit = table_unit if unit is ExposureUnit.PERSON_YEARS else unit
    elif use_census and (np.isnan(reported) & has_count).any():
        try:
            _validate_census_applies(export, at_risk, has_reported=not np.isnan(reported).all())
            filled = fill_from_census(
                at_risk, reported, has_count, is_restored, get_first_years(export.footer)
            )
        except CensusMismatchError as error:
            census_mismatch = error
    shares = None if "age" in group_columns else _compute_infant_shares(cells)
    values = filled.values if shares is None else filled.values * shares
    return ExportExposure(values, filled.note, unit, at_risk, census_mismatch, shares is not None)


def get_wonder_unit(table: pd.DataFrame, column: str) -> ExposureUnit | None:
    """Return the unit of `column` if it is the population that `read_wonder` returned, and else None.

    A merge drops the table's `attrs`, so for parts of a year `read_wonder` also repeats the populations in
    a column `person_years`.
    """
    if column == "population" and "wonder" in table.attrs:
        return ExposureUnit(table.attrs["wonder"].get("exposure_unit", ExposureUnit.PERSON_YEARS))
    is_repeated = (
        has_column(table, "person_years")
        and has_column(table, column)
        and table[column].equals(table["person_years"])
    )
    return ExposureUnit.PERSON_YEARS if is_repeated else None


def has_resident_denominator(export: Export) -> bool:
    """Return whether the denominators of `export` are an area's residents, as opposed to its births."""
    is_birth_dataset = re.search(r"natality|birth|fetal|infant", export.footer.dataset.lower())
    return not (
        is_birth_dataset
        or "births" in (export.count_column, export.exposure_column)
        or export.count_column == "fetal_deaths"
    )


def convert_to_population_table(export: Export, cells: pd.DataFrame, name: str) -> PopulationTable:
    """Return the populations in `cells`, which are those of `export` with its absent rows, as head counts."""
    coverage, table = _infer_export_coverage(export, cells), cells[[*export.group_columns, "population"]]
    if coverage is None or export.exposure_column == "births":
        return build_population_table(table, name, declared_unit=ExposureUnit.OTHER)
    head_counts = table["population"] / coverage.calendar_year_counts
    return build_population_table(
        table.assign(population=head_counts), name, declared_unit=ExposureUnit.PEOPLE
    )


def _infer_export_coverage(
    export: Export, cells: pd.DataFrame, stated_periods: Sequence[Period] = ()
) -> Coverage | None:
    try:
        return infer_coverage(
            cells.filter(export.group_columns), stated_periods or export.footer.get_periods()
        )
    except AmbiguousTimeError:
        return None


def _build_population_at_risk(
    export: Export, cells: pd.DataFrame, stated_periods: Sequence[Period]
) -> PopulationAtRisk:
    return PopulationAtRisk(
        cells,
        export.area_column or "",
        _infer_export_coverage(export, cells, stated_periods),
        find_strata(cells, [name for name in export.group_columns if name in cells]),
        export.footer.get_demographic_filters(),
    )


def _validate_census_applies(export: Export, at_risk: PopulationAtRisk, has_reported: bool) -> None:
    """Raise `CensusMismatchError` if the query is about other people than the Bureau's estimates count."""
    footer = export.footer
    parameters = [*export.group_columns, *footer.get_filters()]
    if not has_resident_denominator(export):
        raise CensusMismatchError("it is about births")
    if at_risk.area not in FIPS_COLUMNS:
        raise CensusMismatchError("it is not by county or state")
    if export.is_by_occurrence:
        raise CensusMismatchError("it counts events where they occurred, and not among residents")
    if stratum := next((name for name in parameters if has_role(name, ColumnRole.NON_CENSUS_STRATUM)), None):
        raise CensusMismatchError(f"the Census Bureau's figures are not split by {stratum}")
    if at_risk.area == "state_fips" and (
        any(has_role(name, ColumnRole.COUNTY_CLASS) for name in parameters)
        or any(len(code) == COUNTY_CODE_WIDTH for code in footer.get_area_codes() or [])
    ):
        raise CensusMismatchError("it covers parts of states")
    if not footer.dataset and not has_reported:
        raise CensusMismatchError("it has lost the footer that says whom it counts")
    if "race" in (*at_risk.strata.values(), *at_risk.filters) and not export.is_single_race:
        raise CensusMismatchError("its races are bridged, and the Census Bureau's are single races")


def validate_no_deleted_states(
    cells: pd.DataFrame, is_restored: np.ndarray, confirmation: MessagePart
) -> None:
    """Raise if states seem to have been deleted from a file whose footer still covers them.

    Their restored rows would pass for small counts. `confirmation` says how to confirm that the file is
    complete, as it can be for a cause that is local.
    """
    if "fips" not in cells:
        return
    populations = load_bundled_totals().iloc[:, -1]
    published = populations[populations.index.isin(cells["fips"][~is_restored].unique())]
    published_states = published.index.str[:2].unique()
    in_absent_state = populations.index.isin(cells["fips"].unique()) & ~populations.index.str[:2].isin(
        published_states
    )
    large_counties = populations.index[
        in_absent_state & (populations > _LARGE_COUNTY_FACTOR * published.median())
    ]
    if min(len(published), len(large_counties)) >= _MIN_COUNTY_COUNT:
        raise DataError(
            "The query covers states that have no row at all, although their counties "
            f"({format_values(large_counties, 3)}) are far larger than those with rows. If they were "
            "deleted, pass ",
            Option("states", [POSTAL_CODES[code] for code in published_states]),
            [". If the export is complete, ", confirmation, "."],
            code="deleted_states",
        )


def _compute_infant_shares(cells: pd.DataFrame) -> np.ndarray | None:
    """Return each row's share of the first year of life, if all ages are like "1-6 days".

    WONDER lists all infants as the population of each such age group.
    """
    if "age" not in cells:
        return None
    codes, labels = factorize(cells["age"].array)
    days = np.array([_parse_infant_days(label) for label in labels])
    return None if len(days) < 2 or np.isnan(days).any() else (days / days.sum())[codes]


def _parse_infant_days(label: object) -> float:
    """Return the length in days of an age group such as "1-6 days" or "< 1 hour", or NaN."""
    match = re.fullmatch(r"(?:<|under|(\d+) ?-) ?(\d+) (hour|day)s?", str(label).strip().lower())
    if not match:
        return np.nan
    length = int(match[2]) if match[1] is None else int(match[2]) + 1 - int(match[1])
    return length / (_HOURS_PER_DAY if match[3] == "hour" else 1) if length > 0 else np.nan
