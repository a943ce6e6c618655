"""Detection of a table's time columns."""

import re
from collections.abc import Hashable, Mapping
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import MAX_TIMES, combine_codes, factorize, pick_row_per_group
from cenpois_spatial.periods.grammar import parse_day, parse_month, parse_quarter, parse_week
from cenpois_spatial.periods.parser import parse_periods
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role

# From the finest unit to the coarsest.
_CANDIDATE_ROLES = frozendict(
    week=ColumnRole.WEEK_CANDIDATE,
    month=ColumnRole.MONTH_CANDIDATE,
    quarter=ColumnRole.QUARTER_CANDIDATE,
    date=ColumnRole.DATE_CANDIDATE,
    year=ColumnRole.YEAR_CANDIDATE,
)
_JOINED_FORMATS = frozendict(week="{}-W{:02}", month="{}-{:02}", quarter="{}Q{}")
# A cheap test that excludes most columns by their first value.
_SUBANNUAL_LABEL_START = re.compile(
    r"q[1-4]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|(19|20)\d\d\D|\d\d?/", re.IGNORECASE
)
# The number of distinct labels that are parsed to confirm a column's name.
_MAX_SAMPLED_LABELS = 200
# Under a name that does not suggest time, the median label must occur in at least this many rows.
_MIN_ROWS_PER_TIME = 3


def find_time_columns(table: pd.DataFrame) -> dict[str, str]:
    """Return the column of `table` for each of "week", "month", "quarter", "date" and "year" that has one.

    The finest unit is first. Names are confirmed by labels. If no name shows a subannual unit, labels can.
    """
    names_by_unit, other_names = _classify_names(tuple(table.columns))
    columns: dict[str, str] = {}
    for unit, names in names_by_unit.items():
        for name in names:
            if name not in columns.values() and _has_time_labels(table[name], unit):
                columns[unit] = name
                break
    if columns.keys() <= {"year"}:
        text_names = {
            name for name, dtype in zip(table.columns, table.dtypes, strict=True) if dtype.kind in "OM"
        }
        for name in other_names:
            is_candidate = name in text_names and name not in columns.values()
            if is_candidate and (inferred_unit := _infer_subannual_unit(table[name])):
                return {inferred_unit: name} | columns
    return columns


@lru_cache(maxsize=256)
def _classify_names(names: tuple[str, ...]) -> tuple[dict[str, list[str]], list[str]]:
    """Return the `names` that suggest each unit, the shortest first, and all that do not rule out times."""
    eligible_names = [name for name in names if not has_role(name, ColumnRole.NON_TIME)]
    shortest_first = sorted(eligible_names, key=lambda name: len(to_snake_case(name)))
    names_by_unit = {
        unit: [name for name in shortest_first if has_role(name, role)]
        for unit, role in _CANDIDATE_ROLES.items()
    }
    return names_by_unit, [name for name in eligible_names if not has_role(name, ColumnRole.FILE_DATE)]


def _has_time_labels(column: pd.Series, unit: str) -> bool:
    """Return whether `column`, whose name suggests `unit`, holds times. `deaths_last_year` holds counts."""
    labels = factorize(column.array)[1][:_MAX_SAMPLED_LABELS]
    name = to_snake_case(column.name)
    is_unit_name = re.fullmatch(rf"((mmwr|epi)_?)?{unit}", name)
    if is_unit_name and (len(labels) > 1 or any(_parse_number_in_year(label, unit) for label in labels)):
        return True
    if unit == "month" and name.startswith("month_of_"):
        return all(map(parse_month, labels)) or any(parse_periods(labels, column.name))
    return sum(map(bool, parse_periods(labels, column.name))) > len(labels) / 2


def _infer_subannual_unit(column: pd.Series) -> str | None:
    """Return "month", "quarter" or "date" if the labels of `column` show that unit, or else None."""
    first_label = column.array[0] if len(column) else None
    if not isinstance(first_label, str | date | pd.Period) or not _SUBANNUAL_LABEL_START.match(
        str(first_label)
    ):
        return None
    row_counts = column.value_counts()
    labels = row_counts.index[row_counts > 0][:MAX_TIMES].tolist()
    # Most areas have a row for each time, whereas an attribute such as the date of the first case varies.
    if not labels or row_counts.iloc[len(labels) // 2] < max(_MIN_ROWS_PER_TIME, row_counts.max() / 2):
        return None
    if len(labels) == 1 and (parse_day(first_label) or not has_role(column.name, ColumnRole.PERIOD_HINT)):
        return None
    if all(str(label)[:1].isalpha() for label in labels):
        if all(map(parse_month, labels)):
            return "month"
        if all(map(parse_quarter, labels)):
            return "quarter"
    periods = parse_periods(labels, column.name)
    return "date" if all(period and period.is_subannual for period in periods) else None


def join_time_columns(table: pd.DataFrame, columns: Mapping[str, Hashable] | None = None) -> pd.Series | None:
    """Join a column of years and one of weeks, months or quarters into labels such as "2020-W05".

    The result has the name of the finer column. It is None unless every row has both parts. `columns` is the
    result of `find_time_columns(table)`, if the caller has it.
    """
    columns = find_time_columns(table) if columns is None else columns
    unit = next((unit for unit in _JOINED_FORMATS if unit in columns), None)
    if unit is None or "year" not in columns:
        return None
    year_codes, year_labels = factorize(table[columns["year"]].array)
    part_codes, part_labels = factorize(table[columns[unit]].array)
    years = [match[0] for label in year_labels if (match := re.match(r"\d{4}(?![\d/-])", str(label)))]
    numbers = [_parse_number_in_year(label, unit) for label in part_labels]
    if len(years) < len(year_labels) or None in numbers or (year_codes < 0).any() or (part_codes < 0).any():
        return None
    pair_codes = combine_codes([year_codes, part_codes], len(table))
    labels = [
        _JOINED_FORMATS[unit].format(years[year_codes[row]], numbers[part_codes[row]])
        for row in pick_row_per_group(pair_codes, pair_codes.max() + 1)
    ]
    return pd.Series(np.array(labels, dtype=object)[pair_codes], table.index, name=columns[unit])


def _parse_number_in_year(label: object, unit: str) -> int | None:
    """Return the number of the week, month or (for any other `unit`) quarter that `label` names."""
    return {"week": parse_week, "month": parse_month}.get(unit, parse_quarter)(label)
