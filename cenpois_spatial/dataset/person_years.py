"""The conversion of the rows' head counts to person-years, so that rates are per year."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, has_column
from cenpois_spatial.dataset.census_share import get_area_codes
from cenpois_spatial.dataset.grouping_columns import is_time_column
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.dataset.spec import DataSpec
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.exposure.row_periods import PeriodContext, find_row_periods, has_one_value_per_area
from cenpois_spatial.exposure.units import (
    ExposureColumn,
    ExposureUnit,
    parse_exposure_unit,
    resolve_exposure_unit,
)
from cenpois_spatial.exposure.wonder import get_wonder_unit
from cenpois_spatial.geography.fips import COUNTY_CODE_WIDTH, STATE_CODE_WIDTH, pad_code
from cenpois_spatial.periods.grammar import parse_day
from cenpois_spatial.periods.period import DAYS_PER_YEAR
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role, is_yearly_average

# The shortest and the longest length, in days, of each named period.
_PERIOD_DAYS = {"day": (1, 1), "week": (7, 7), "month": (28, 31), "quarter": (89, 92), "year": (364, 371)}
# In a series of dates, at least this fraction of the steps are within `_MAX_STEP_RATIO` of the shortest.
_MIN_REGULAR_STEP_FRACTION = 0.5
# The ratio of the longest month to the shortest.
_MAX_STEP_RATIO = 31 / 28


@dataclass(frozen=True)
class RowExposure:
    """The conversion of the rows' exposure to person-years."""

    factors: np.ndarray | float = 1.0
    """What each row's exposure is multiplied by."""
    period_columns: tuple[str, ...] = ()
    """The columns that determine `factors`."""
    period_unit: str | None = None
    """The kind of period, such as "month", if the exposure is converted."""
    is_person_years: bool = False
    """Whether the exposure is person-years before any conversion."""


def resolve_row_exposure(rows: Rows, spec: DataSpec, response: str, has_trials: bool) -> RowExposure:
    """Determine the unit of the rows' exposure, and the period lengths that convert it to person-years."""
    declared_unit = parse_exposure_unit(spec.exposure_unit)
    if spec.population is None or has_trials:
        if declared_unit not in (None, ExposureUnit.OTHER):
            raise DataError(
                Option("exposure_unit"),
                [" describes ", Option("population"), ", and not expected counts or binomial trials."],
                code="conflicting_arguments",
            )
        return RowExposure()
    declared_unit = declared_unit or get_wonder_unit(rows.data, spec.population)
    count_name = str(rows.get_original_name(response))
    # An average per year is one year's count, whatever the period.
    if declared_unit in (None, ExposureUnit.PEOPLE) and is_yearly_average(count_name):
        return RowExposure()
    is_input = rows.input_row >= 0
    input_rows = rows.input_row[is_input]

    table = rows.data if len(input_rows) == len(rows.data) else rows.data.take(input_rows)
    area_index, get_row_area_codes = _resolve_row_areas(rows, table)
    column = ExposureColumn(
        name=str(rows.get_original_name(spec.population)),
        values=rows.exposure[is_input],
        declared_unit=declared_unit,
        get_area_codes=get_row_area_codes,
    )
    context = PeriodContext(
        count_name=count_name,
        ignored_columns=(response, f"{response}_low", f"{response}_high", spec.population, rows.id_column),
        time_column=rows.time_column or _find_series_column(rows, table, area_index),
        area_index=area_index,
    )
    unit, periods = resolve_exposure_unit(table, column, context)
    if unit is not ExposureUnit.PEOPLE or periods.lengths is None or (periods.lengths == 1).all():
        return RowExposure(is_person_years=unit is ExposureUnit.PERSON_YEARS)
    # An added row has the mean length of the input rows at its time.
    input_times = rows.time[is_input]
    row_counts = np.bincount(input_times, minlength=rows.time.max() + 1)
    factors = (np.bincount(input_times, periods.lengths, len(row_counts)) / row_counts.clip(1))[rows.time]
    factors[is_input] = periods.lengths
    return RowExposure(factors, periods.columns, _name_period(periods.lengths))


def _resolve_row_areas(
    rows: Rows, table: pd.DataFrame
) -> tuple[np.ndarray | None, Callable[[], np.ndarray | None]]:
    """Return the area index of each row of `table`, and a function that returns the rows' FIPS codes.

    `table` has the input rows. A regression's areas are those of its county or state codes, if it has any.
    """
    if rows.ids is not None:
        map_index = rows.area[rows.input_row >= 0]
        return map_index, lambda: None if (codes := get_area_codes(rows)) is None else codes[map_index]
    names_by_role = {infer_column_role(name): name for name in table.columns}
    name = names_by_role.get("fips", names_by_role.get("state_fips"))
    if name is None or table[name].hasnans:
        return None, lambda: None
    area_index, labels = factorize(table[name].array)
    width = COUNTY_CODE_WIDTH if "fips" in names_by_role else STATE_CODE_WIDTH
    return area_index, lambda: np.array([pad_code(label, width) for label in labels], dtype=object)[
        area_index
    ]


def _find_series_column(rows: Rows, table: pd.DataFrame, area_index: np.ndarray | None) -> str | None:
    """Return a regression's column of times. Without areas, its labels need not recur as they do on a map."""
    if rows.ids is not None:
        return None
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "MO" or has_role(name, ColumnRole.FILE_DATE, ColumnRole.BIRTH_DATE):
            continue
        labels = rows.factorize_column(name)[1]
        if not is_time_column(name, labels) or _are_irregular_dates(labels):
            continue
        if area_index is None or not has_one_value_per_area(table[name], area_index):
            return name
    return None


def _are_irregular_dates(labels: list[Any]) -> bool:
    """Return whether `labels` are dates with no common step, such as birth dates, which label no periods."""
    if len(labels) < 2 or not parse_day(labels[0]):
        return False
    steps = np.diff(sorted({day.toordinal() for label in labels if (day := parse_day(label))}))
    return len(steps) > 0 and (steps <= _MAX_STEP_RATIO * steps.min()).mean() < _MIN_REGULAR_STEP_FRACTION


def _name_period(lengths: np.ndarray) -> str:
    """Return the name of the kind of period that has these `lengths`, in years."""
    shortest, longest = (round(length * DAYS_PER_YEAR) for length in (lengths.min(), lengths.max()))
    for name, (min_days, max_days) in _PERIOD_DAYS.items():
        if min_days <= shortest and longest <= max_days:
            return name
    return "part of a year" if longest < DAYS_PER_YEAR else "span of years"


def convert_new_exposure(problem: Problem, table: pd.DataFrame, populations: np.ndarray) -> np.ndarray:
    """Return the exposure of the new rows in `table`, converted as that of the fitted rows was."""
    columns = list(problem.period_columns)
    if "period" not in problem.notes:
        return populations
    if not columns:
        # The count's name, such as "deaths_2015_2019", may state one period for all rows.
        lengths = find_row_periods(table[[]], PeriodContext(count_name=problem.response)).lengths
        return populations if lengths is None else populations * lengths
    if missing := [name for name in columns if not has_column(table, name)]:
        raise DataError(
            f"The new rows need the column {missing[0]!r}, which gives the length of their periods.",
            code="missing_column",
        )
    # Labels are parsed as a column: the step between the fitted dates gives a new date its length.
    fitted_labels = problem.table[columns].dropna().drop_duplicates()
    labels = pd.concat([table[columns], fitted_labels], ignore_index=True)
    lengths = find_row_periods(labels, PeriodContext(count_name="", time_column=columns[-1])).lengths
    period_unit = problem.notes["period"]
    if (
        lengths is None
        or table[columns].isna().any(axis=None)
        or (period_unit in _PERIOD_DAYS and _name_period(lengths) != period_unit)
    ):
        raise DataError(
            f"Each value of {columns[-1]!r} must be a {period_unit}, like "
            f"{format_values(fitted_labels[columns[-1]], 3)}.",
            code="inconsistent_periods",
        )
    return populations * lengths[: len(table)]
