"""The one decision on the unit of an exposure column: people, or person-years.

The evidence is, in order: the argument `exposure_unit`, the column's name, the Census Bureau's figures,
and a stated period. Whether the values are whole, or steady over time, is no evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError, MessagePart, Option, warn
from cenpois_spatial.exposure.at_risk import find_single_groups
from cenpois_spatial.exposure.census.ratios import POPULATION_TOLERANCE, compute_census_ratio
from cenpois_spatial.exposure.row_periods import PeriodContext, RowPeriods, find_row_periods
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

# A period of this many years is annual: its head count and its person-years are too close to tell apart.
_MIN_ANNUAL_LENGTH, _MAX_ANNUAL_LENGTH = 0.9, 1.25
# From this many years on, the person-years of everybody resemble the head count of one sex.
_MAX_DISTINGUISHABLE_FRACTION = 0.4
# The largest relative spread of the areas' ratios to the census at which several years' sum is recognised.
_MAX_MULTI_YEAR_SPREAD = 0.5
# Periods whose lengths differ by more than this factor are unequal. Leap years differ by less.
_EQUAL_LENGTH_RATIO = 1.02


class ExposureUnit(StrEnum):
    """The unit of an exposure column."""

    PEOPLE = "people"
    """A head count. It is multiplied by the length of each row's period."""
    PERSON_YEARS = "person_years"
    OTHER = "other"
    """Births, tests or any other denominator that is used unchanged, and gives no rate per year."""


@dataclass(frozen=True, kw_only=True)
class ExposureColumn:
    """A column of exposure, with what is known of it before its periods are read."""

    name: str
    """As the user spells it."""
    values: np.ndarray
    declared_unit: ExposureUnit | None = None
    """The unit by `exposure_unit=`, by the likelihood or by the reader."""
    get_area_codes: Callable[[], np.ndarray | None] = lambda: None
    """Return each row's county or state FIPS code, or None for other areas. Most tables need no call."""


def parse_exposure_unit(value: object) -> ExposureUnit | None:
    """Return the unit that the argument `exposure_unit` names, or None for "auto"."""
    text = value.strip().lower().replace("-", "_") if isinstance(value, str) else ""
    if text == "auto":
        return None
    if text not in ExposureUnit:
        raise DataError(
            Option("exposure_unit", value),
            f" is not known. Use one of: auto, {', '.join(ExposureUnit)}.",
            code="invalid_argument",
        )
    return ExposureUnit(text)


def infer_unit_from_name(name: str) -> ExposureUnit | None:
    """Return the unit if `name` alone determines it. A head count's name does not: it may head a sum."""
    if has_role(name, ColumnRole.PERSON_YEARS):
        return ExposureUnit.PERSON_YEARS
    if has_role(name, ColumnRole.PERSON_TIME, ColumnRole.EVENT_DENOMINATOR):
        return ExposureUnit.OTHER
    return None


def resolve_exposure_unit(
    table: pd.DataFrame, column: ExposureColumn, context: PeriodContext
) -> tuple[ExposureUnit, RowPeriods]:
    """Return the unit of `column`, and the periods of the rows of `table` if the unit depends on them.

    If the unit is `PEOPLE`, the periods have lengths, and person-years are the values times those lengths.
    """
    known_unit = column.declared_unit or infer_unit_from_name(column.name)
    if known_unit not in (None, ExposureUnit.PEOPLE):
        return known_unit, RowPeriods()
    periods = find_row_periods(table, context)
    if periods.lengths is None:
        # Labels such as "Wave 1" state no length. Dates do, once the order of day and month is known.
        if periods.ambiguity and (known_unit or periods.ambiguity.code == "ambiguous_date_order"):
            raise periods.ambiguity
        return ExposureUnit.OTHER, periods
    if known_unit is not None:
        return known_unit, periods
    return infer_unit(
        column, periods, context.is_span_stated, lambda: bool(find_single_groups(table))
    ), periods


def infer_unit(
    column: ExposureColumn, periods: RowPeriods, is_period_stated: bool, is_subgroup: Callable[[], bool]
) -> ExposureUnit:
    """Return the unit of a column whose name does not determine it.

    Parameters
    ----------
    column, periods
        The exposure, and the known periods of its rows.
    is_period_stated
        Whether the user has stated the period, which marks the column as a head count.
    is_subgroup
        Return whether the rows count only part of each area's residents.

    Raises
    ------
    DataError
        If there is no evidence, and a wrong unit would distort the rates between periods or by a factor.
    """
    lengths = periods.lengths
    assert lengths is not None
    is_head_count = has_role(column.name, ColumnRole.HEAD_COUNT)
    if lengths.min() >= _MIN_ANNUAL_LENGTH and lengths.max() <= _MAX_ANNUAL_LENGTH:
        is_people = is_head_count or is_period_stated or has_role(column.name, ColumnRole.SIZE)
        return ExposureUnit.PEOPLE if is_people else ExposureUnit.OTHER
    if (unit := _infer_unit_from_census(column, periods, is_subgroup)) is not None:
        return unit
    is_multi_year = lengths.max() > _MAX_ANNUAL_LENGTH
    if is_period_stated or (is_head_count and not is_multi_year):
        return ExposureUnit.PEOPLE
    period_text = "parts of a year" if periods.coverage is None or not is_multi_year else periods.coverage
    remedies: MessagePart = [
        [Option("exposure_unit", "people"), " if it counts people, or "],
        [Option("exposure_unit", "person_years"), " if it allows for the length of each period"],
    ]
    if not is_multi_year or lengths.max() > _EQUAL_LENGTH_RATIO * lengths.min():
        raise DataError(
            f"The counts cover {period_text}, and the name {column.name!r} does not tell its unit. Pass ",
            remedies,
            [". For births, tests and the like, pass ", Option("exposure_unit", "other"), "."],
            code="ambiguous_exposure_unit",
        )
    # Beside equal spans of years, agencies publish the sum over the years more often than a head count.
    if is_head_count or has_role(column.name, ColumnRole.SIZE):
        warn(
            f"The counts cover {period_text}, and {column.name!r} is taken as person-years over that time. "
            "Pass ",
            remedies,
            ".",
            code="assumed_person_years",
        )
    return ExposureUnit.OTHER


def _infer_unit_from_census(
    column: ExposureColumn, periods: RowPeriods, is_subgroup: Callable[[], bool]
) -> ExposureUnit | None:
    """Return the unit that the column's ratio to the Census Bureau's totals shows, if it shows one."""
    assert periods.lengths is not None and periods.period_index is not None
    is_known = column.values > 0
    if not is_known.any() or (area_codes := column.get_area_codes()) is None:
        return None
    # The two units differ most in the period whose length is furthest from a year.
    reference_row = np.argmax(np.where(is_known, np.abs(np.log(periods.lengths)), -1))
    rows = is_known & (periods.period_index == periods.period_index[reference_row])
    length = periods.lengths[reference_row]
    if (census := compute_census_ratio(area_codes[rows], column.values[rows])) is None:
        return None
    if length > _MAX_ANNUAL_LENGTH and census.ratio > _MAX_ANNUAL_LENGTH:
        return ExposureUnit.PERSON_YEARS if census.spread < _MAX_MULTI_YEAR_SPREAD else None
    if census.spread > POPULATION_TOLERANCE or is_subgroup():
        return None
    if census.is_near(1):
        return ExposureUnit.PEOPLE
    # Under any other name the column may count a group, such as children, whose share equals the length.
    is_of_everybody = infer_column_role(column.name) == "population"
    if is_of_everybody and length < _MAX_DISTINGUISHABLE_FRACTION and census.is_near(length):
        return ExposureUnit.PERSON_YEARS
    return None
