"""The period that each row of a table covers, from its columns, its title and `period=`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, factorize_sorted, is_numeric
from cenpois_spatial.errors import ByInterface, DataError, Option
from cenpois_spatial.periods.axis import build_time_axis
from cenpois_spatial.periods.columns import find_time_columns
from cenpois_spatial.periods.coverage import AmbiguousTimeError, Coverage, infer_coverage
from cenpois_spatial.periods.grammar import parse_day
from cenpois_spatial.periods.parser import parse_period_option
from cenpois_spatial.periods.period import Period, make_month_period
from cenpois_spatial.periods.titles import find_title_periods
from cenpois_spatial.schema.labels import LabelPattern, find_phrase
from cenpois_spatial.schema.roles import ColumnRole, has_role, is_yearly_average

# A time label up to this many years long can be the end of a longer, trailing period.
_MAX_END_LABEL_YEARS = 0.5
# Rows that are checked first for a constant column, to avoid a pass over most columns.
_CONSTANT_SAMPLE_SIZE = 100


@dataclass(frozen=True, kw_only=True)
class PeriodContext:
    """What states the period of a table's counts, other than its time columns."""

    count_name: str
    """The name of the count column, as the user spells it."""
    ignored_columns: Collection[str] = ()
    """The columns of counts, exposure and areas, which state no period."""
    time_column: str | None = None
    """The column that `time=` names."""
    area_index: np.ndarray | None = None
    """Each row's index among the areas, if the table has areas."""
    title: Sequence[str] = ()
    period: str | None = None
    """The argument `period`."""
    is_span_stated: bool = False
    """Whether `period`, or a count that is an average per year, marks the populations as one year's."""
    is_year_selected: bool = False
    """Whether `where=` or `without=` has selected rows by year."""


@dataclass(frozen=True)
class RowPeriods:
    """The periods of a table's rows. Every field has its default if nothing states them."""

    lengths: np.ndarray | None = None
    """Each row's period length in years."""
    period_index: np.ndarray | None = None
    """Each row's index among the distinct periods."""
    columns: tuple[str, ...] = ()
    """The columns that determine the lengths."""
    coverage: Coverage | None = None
    """The calendar dates. None for months, quarters or weeks without a year."""
    ambiguity: AmbiguousTimeError | None = None
    """Why a time column gives no calendar dates."""

    @classmethod
    def from_coverage(cls, coverage: Coverage | None) -> RowPeriods:
        """Return the periods that have the dates of `coverage`."""
        if coverage is None:
            return cls()
        return cls(coverage.row_lengths, coverage.period_index, tuple(coverage.columns), coverage)


def find_row_periods(table: pd.DataFrame, context: PeriodContext) -> RowPeriods:
    """Return the period of each row of `table`.

    Raises
    ------
    DataError
        If the counts are cumulative or cover an unstated part of a year, so that their time labels would
        give a wrong length.
    """
    if ignored := [name for name in context.ignored_columns if name in table.columns]:
        table = table.drop(columns=ignored)
    while name := _find_area_date_column(table, context):
        table = table.drop(columns=name)
    stated_periods = parse_period_option(context.period) if context.period else []
    try:
        coverage = _infer_stated_coverage(table, context, stated_periods)
    except AmbiguousTimeError as error:
        if stated_periods:
            raise
        if error.is_partial:
            raise add_period_remedies(error, error.column) from None
        periods = _find_undated_periods(table, error)
    else:
        periods = RowPeriods.from_coverage(coverage)
    if periods.lengths is None or not periods.columns or periods.lengths.max() > _MAX_END_LABEL_YEARS:
        return periods
    return _extend_trailing_periods(table, periods, context, stated_periods)


def _find_area_date_column(table: pd.DataFrame, context: PeriodContext) -> str | None:
    """Return the column of dates if it has one date per area, such as that of the area's last report.

    The steps between such dates are not the lengths of the rows' periods.
    """
    if context.area_index is None:
        return None
    name = find_time_columns(table).get("date")
    if name is None or name == context.time_column:
        return None
    if has_role(name, ColumnRole.PERIOD_START, ColumnRole.PERIOD_END):
        return None
    labels = factorize(table[name].array)[1]
    is_dates = len(labels) > 1 and parse_day(labels[0])
    return name if is_dates and has_one_value_per_area(table[name], context.area_index) else None


def has_one_value_per_area(column: pd.Series, area_index: np.ndarray) -> bool:
    """Return whether `column` is constant among the rows that share a value of `area_index`."""
    return bool(column.groupby(area_index).nunique().max() <= 1)


def _infer_stated_coverage(
    table: pd.DataFrame, context: PeriodContext, stated_periods: Sequence[Period]
) -> Coverage | None:
    """Return the coverage of the time columns, limited to the period that the user or the title states."""
    title_periods = find_title_periods([context.count_name]) or find_title_periods(context.title)
    overrides_year = stated_periods or (title_periods and is_yearly_average(context.count_name))
    # A single year for the whole table may name only a fiscal year, or the last of several years.
    if overrides_year and not context.is_year_selected and "year" in table and table["year"].nunique() <= 1:
        table = table.drop(columns="year")
    # A title's year may be the year of publication, but its months say where the counts end.
    has_partial_year = any((day.month, day.day) != (1, 1) for period in title_periods for day in period)
    limits = stated_periods or (title_periods if has_partial_year else [])
    time_column = context.time_column if context.time_column and context.time_column in table.columns else ""
    coverage = infer_coverage(table, limits, time_column)
    return infer_coverage(table, title_periods) if coverage is None and title_periods else coverage


def _find_undated_periods(table: pd.DataFrame, ambiguity: AmbiguousTimeError) -> RowPeriods:
    """Return the nominal lengths of months, quarters or weeks without a year, if the column holds these."""
    unknown = RowPeriods(ambiguity=ambiguity)
    if ambiguity.column not in table.columns:
        return unknown
    codes, labels = factorize_sorted(table[ambiguity.column].array)
    try:
        axis = build_time_axis(labels, ambiguity.column)
    except DataError:  # The labels are dates that could be day first or month first.
        return unknown
    if axis is None or (unit_and_lengths := axis.compute_period_lengths()) is None:
        return unknown
    lengths = unit_and_lengths[1]
    # A row without a label, which has the code -1, takes the mean length.
    return RowPeriods(np.append(lengths, lengths.mean())[codes], codes, (ambiguity.column,), None, ambiguity)


def _extend_trailing_periods(
    table: pd.DataFrame, periods: RowPeriods, context: PeriodContext, stated_periods: Sequence[Period]
) -> RowPeriods:
    """Return the full periods of counts whose time labels give only the end, as in "12 months ending"."""
    description, coverage = describe_counts(table, context), periods.coverage
    if find_phrase(description, LabelPattern.TWELVE_MONTHS) or "annual" in context.count_name.lower():
        if coverage is None:
            return RowPeriods(np.ones(len(table)), periods.period_index, ambiguity=periods.ambiguity)
        stops = [parts[-1].stop for parts in coverage.periods]
        years = [[make_month_period(stop.year - 1, stop.month, 12)] for stop in stops]
        coverage = Coverage(years, coverage.period_index, coverage.columns)
        return RowPeriods(coverage.row_lengths, coverage.period_index, coverage=coverage)
    if not (phrase := find_phrase(description, LabelPattern.CUMULATIVE)):
        return periods
    if stated_periods and coverage is not None and len(coverage.periods) == 1:
        return RowPeriods.from_coverage(infer_coverage(table[[]], stated_periods))
    raise DataError(
        f"The counts in {context.count_name!r} are {phrase}, so they cover more than their row's time. "
        "Keep one time with ",
        [Option("where"), " and state what it covers with ", Option("period")],
        ByInterface(" in fit_file"),
        [", or give each row its person-years and pass ", Option("exposure_unit", "person_years"), "."],
        code="cumulative_counts",
    )


def describe_counts(table: pd.DataFrame, context: PeriodContext) -> str:
    """Return the text that says what a table counts, in lower case.

    It consists of the count column's name, the title, and the text columns that are constant.
    """
    lines = [context.count_name, *context.title]
    lines += [
        str(column.iloc[0])
        for name, column in table.items()
        if name not in context.ignored_columns and _is_constant_text(column)
    ]
    text = " | ".join(re.sub(r"(?<=[a-z])(?=[A-Z\d])|_", " ", line) for line in lines).lower()
    # Dates would read as ranges of ages, and the remark on Hispanic origin as a race.
    return re.sub(r"\(includes hispanic\)|\d[\d/-]{5,}", "", text)


def _is_constant_text(column: pd.Series) -> bool:
    if is_numeric(column) or not isinstance(column.iloc[0], str):
        return False
    return all((part == column.iloc[0]).all() for part in (column.head(_CONSTANT_SAMPLE_SIZE), column))


def add_period_remedies(error: AmbiguousTimeError, column_name: str) -> DataError:
    """Return `error` with the options that resolve it. `column_name` is the user's name for its column."""
    return DataError(
        error,
        [" Or state the period of the whole table with ", Option("period"), ByInterface(" in fit_file")],
        [", or drop those rows with ", Option("without", {column_name: error.labels[:5]}), "."],
        code=error.code,
    )
