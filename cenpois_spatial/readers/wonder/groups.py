"""The grouping columns of a CDC WONDER export, converted to standard names and types."""

import re

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.fips import STATE_CODE_WIDTH, map_unique_values, pad_codes, recode_counties
from cenpois_spatial.periods.parser import parse_periods
from cenpois_spatial.periods.period import make_month_period
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

# The text of an export's columns, by their names in snake case.
type TextColumns = dict[str, np.ndarray]

# The standard names that grouping columns take.
_STRATUM_NAMES = ("age", "sex", "race")
_STANDARD_NAMES = ("year", *_STRATUM_NAMES)
# A year may have a spreadsheet's zero fraction, or a remark such as "(provisional)".
_YEAR_LABEL = re.compile(r"(\d{4})(?:[.,]0)?(?: \(.*)?")


def classify_columns(text_columns: TextColumns, count_names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the names of the grouping columns, and those of the columns that the user added.

    WONDER writes a column of codes for each grouping column. A column without one is a grouping column
    only if it has a standard role that no other has, or if it distinguishes rows. Measures and the columns
    in `count_names` are in neither list.
    """
    code_names = set(map(_make_code_name, text_columns))
    group_names = [name for name in text_columns if _make_code_name(name) in text_columns]
    uncoded_names = [
        name
        for name in text_columns
        if name not in (*group_names, *code_names, *count_names)
        and not has_role(name, ColumnRole.WONDER_MEASURE)
    ]
    added_names: list[str] = []
    for name in sorted(uncoded_names, key=lambda name: _infer_group_role(name) is None):
        if _is_needed_as_key(text_columns, name, group_names):
            group_names.append(name)
        else:
            added_names.append(name)
    return [name for name in text_columns if name in group_names], added_names


def _make_code_name(name: str) -> str:
    """Return the name of the column of codes for the column `name`.

    Snake case moves a leading year to the end, so "2013 Urbanization Code" is `urbanization_code_2013`.
    """
    return re.sub(r"(_\d{4})?$", r"_code\1", name, count=1)


def _is_needed_as_key(text_columns: TextColumns, name: str, group_names: list[str]) -> bool:
    """Return True if the column `name` adds a role to `group_names`, or distinguishes more rows."""
    keys = [
        code_name if (code_name := _make_code_name(group_name)) in text_columns else group_name
        for group_name in group_names
    ]
    if role := _infer_group_role(name):
        return role not in map(_infer_group_role, keys)
    return not keys or _count_duplicates(text_columns, [*keys, name]) < _count_duplicates(text_columns, keys)


def _infer_group_role(name: str) -> str | None:
    """Return "county" or "state" for a column of their codes, a standard name such as "age", or None."""
    base_name = name.removesuffix("_code")
    for level, role in (("county", ColumnRole.WONDER_COUNTY), ("state", ColumnRole.WONDER_STATE)):
        if has_role(base_name, role):
            return level if base_name != name else None
    standard_name = infer_column_role(base_name)
    return standard_name if standard_name in _STANDARD_NAMES else None


def _count_duplicates(text_columns: TextColumns, keys: list[str]) -> int:
    return int(pd.DataFrame({name: text_columns[name] for name in keys}, dtype=object).duplicated().sum())


def build_group_table(
    text_columns: TextColumns, group_names: list[str], is_total: np.ndarray, file_name: str
) -> pd.DataFrame:
    """Return the columns `group_names` with standard names and types, the area's first.

    Only the rows in the mask `is_total` may have empty cells, which become missing values.
    """
    labels = {name: _get_labels(text_columns, name, is_total, file_name) for name in group_names}

    def get_codes(name: str) -> pd.Series:
        code_name = name if name.endswith("_code") else _make_code_name(name)
        if code_name not in text_columns:
            raise DataError(
                f"{file_name} lacks the column of codes for {name!r}. Use the unedited export.",
                code="missing_column",
            )
        return pd.Series(text_columns[code_name], dtype=object).where(labels[name].notna())

    county_name, state_name = (
        next((name for name in group_names if has_role(name.removesuffix("_code"), role)), None)
        for role in (ColumnRole.WONDER_COUNTY, ColumnRole.WONDER_STATE)
    )
    table = pd.DataFrame(index=pd.RangeIndex(len(is_total)))
    if county_name:
        table = recode_counties(pd.DataFrame({"fips": get_codes(county_name)}))
    if state_name:
        table["state_fips"] = pad_codes(get_codes(state_name), STATE_CODE_WIDTH)
    elif county_name:
        table["state_fips"] = map_unique_values(table["fips"], lambda code: code[:STATE_CODE_WIDTH])

    for name in group_names:
        if name in (county_name, state_name):
            continue
        role = infer_column_role(name)
        output_name = role if role in _STANDARD_NAMES and role not in table else name
        values = labels[name]
        if output_name == "year":
            values = _convert_years(values)
        elif output_name == "month":
            values = _convert_months(values)
        elif output_name == "mmwr_week" and (end_dates := _extract_week_ends(values)).notna().any():
            values = pd.to_datetime(end_dates, format="%B %d, %Y", errors="coerce")
        elif output_name == "msa":
            table["msa_code"] = get_codes(name)
        elif _make_code_name(name) in text_columns and output_name not in _STRATUM_NAMES:
            values = _disambiguate_labels(values, get_codes(name))
        table[output_name] = values.infer_objects()
    return table


def _get_labels(text_columns: TextColumns, name: str, is_total: np.ndarray, file_name: str) -> pd.Series:
    """Return the column `name` with NaN for its empty cells, which must be in Total rows."""
    is_empty = text_columns[name] == ""
    if (is_empty & ~is_total).any():
        raise DataError(
            f"In {file_name}, column {name!r} is empty in rows that are not totals. Use the unedited export.",
            code="empty_group_label",
        )
    return pd.Series(np.where(is_empty, np.nan, text_columns[name]), dtype=object)


def _convert_years(labels: pd.Series) -> pd.Series:
    """Return `labels` as nullable integers, or unchanged unless all are years."""
    unique_labels = labels.dropna().unique()
    years = {label: int(match[1]) for label in unique_labels if (match := _YEAR_LABEL.fullmatch(label))}
    return (
        map_unique_values(labels, years.get).astype("Int64") if len(years) == len(unique_labels) else labels
    )


def _convert_months(labels: pd.Series) -> pd.Series:
    """Return `labels` as monthly periods, or unchanged unless each is one month of a stated year.

    The labels are parsed instead of the codes, because spreadsheets convert the codes to dates.
    """
    indices, unique_labels = pd.factorize(labels)
    start_dates = []
    for period in parse_periods(unique_labels.tolist(), "month"):
        if period is None or period != make_month_period(period.start.year, period.start.month, 1):
            return labels
        start_dates.append(period.start)
    return pd.Series(pd.PeriodIndex([*start_dates, None], freq="M").take(indices), labels.index)


def _extract_week_ends(labels: pd.Series) -> pd.Series:
    """Return the text of the date in labels such as "2020 Week 05 ending February 01, 2020"."""
    return labels.str.extract(r"ending (.+? \d{4})")[0]


def _disambiguate_labels(labels: pd.Series, codes: pd.Series) -> pd.Series:
    """Return `labels` with the code appended to each label that several `codes` share, as some causes do."""
    pairs = pd.DataFrame({"label": labels, "code": codes}).dropna().drop_duplicates()
    is_ambiguous = labels.isin(pairs["label"][pairs["label"].duplicated()])
    if not is_ambiguous.any():
        return labels
    return labels.mask(is_ambiguous, labels[is_ambiguous] + " (" + codes[is_ambiguous] + ")")


def combine_month_and_year(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `table` with month names, which natality exports write without a year, as periods.

    Also return a mask of the rows whose time can be represented. It excludes a Total of one month over
    all years. If `table` has no years, the column `month` is renamed `month_of_year`.
    """
    all_rows = np.ones(len(table), dtype=bool)
    if "month" not in table or isinstance(table["month"].dtype, pd.PeriodDtype):
        return table, all_rows
    if "year" not in table:
        return table.rename(columns={"month": "month_of_year"}), all_rows
    months = _convert_months(table["month"].str[:3] + " " + table["year"].astype(str))
    if not isinstance(months.dtype, pd.PeriodDtype):
        return table, all_rows
    return table.assign(month=months), (months.notna() | table["month"].isna()).to_numpy()
