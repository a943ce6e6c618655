"""The rows of a CDC WONDER export, with its counts as intervals."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from cenpois_spatial.errors import ByInterface, DataError, Option, format_values, warn
from cenpois_spatial.readers.matching import compute_join_keys
from cenpois_spatial.readers.numerals import convert_numeric_columns, parse_counts
from cenpois_spatial.readers.sheets import Sheet
from cenpois_spatial.readers.wonder.footer import Footer, parse_footer
from cenpois_spatial.readers.wonder.groups import (
    TextColumns,
    build_group_table,
    classify_columns,
    combine_month_and_year,
)
from cenpois_spatial.readers.wonder.withheld import is_withheld_group
from cenpois_spatial.schema.markers import validate_interval
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

# The names of an export's count column, in order of precedence.
COUNT_COLUMNS = ("deaths", "fetal_deaths", "births", "count", "cases", "case_count")
_SUPPRESSED_MARKER = "suppressed"
_MISSING_MARKERS = ("missing", "missing county", "not available", "not applicable")
# The largest suppressed count: in most databases, and in the cancer statistics.
_MAX_SUPPRESSED_COUNT = 9
_MAX_SUPPRESSED_CANCER_COUNT = 15
# Earlier exports may mark zeros as suppressed, whatever the option "Show Zero Values" says.
_FIRST_DATE_OF_UNSUPPRESSED_ZEROS = date(2023, 9, 1)
_TIME_ROLES = (ColumnRole.YEAR_CANDIDATE, ColumnRole.MONTH_CANDIDATE, ColumnRole.WEEK_CANDIDATE)


@dataclass(frozen=True)
class Export:
    """A parsed export, without the rows that WONDER omitted."""

    cells: pd.DataFrame
    """The rows other than Total rows."""
    totals: pd.DataFrame
    """The Total rows, with missing values in the columns that they sum over."""
    count_column: str | None
    """The name of the count column; None in an export of populations."""
    group_columns: list[str]
    """The names of the grouping columns, the area's first."""
    suppressed_range: tuple[int, int]
    """The bounds of a suppressed count."""
    footer: Footer
    is_by_occurrence: bool
    """True if the areas are those of occurrence, not of residence."""
    exposure_column: str | None
    """The original name, in snake case, of the column `population`."""
    is_single_race: bool
    """True if the races are the Census Bureau's single races, not the four bridged races."""

    @property
    def area_column(self) -> str | None:
        """The grouping column of area codes, or None if the export is not grouped by area."""
        return next((name for name in ("fips", "state_fips", "msa_code") if name in self.group_columns), None)


def is_export(sheet: Sheet) -> bool:
    """Return True if `sheet` has the layout of a WONDER export, with or without its footer."""
    names = set(map(to_snake_case, sheet.body.columns))
    has_code_columns = any(f"{name}_code" in names for name in names)
    if any(line.lower().startswith(("query parameters", "dataset:")) for line in sheet.notes):
        return has_code_columns or "notes" in names
    if not (has_code_columns and names & {"notes", "crude_rate"}):
        return False
    # Other agencies use the same column names, but different markers.
    count_columns = [
        column.to_numpy() for name, column in sheet.body.items() if to_snake_case(name) in COUNT_COLUMNS
    ]
    return not any(_is_invalid_count_text(texts, parse_counts(texts)).any() for texts in count_columns)


def parse_export(sheet: Sheet, suppressed: tuple[int, int] | None = None) -> Export:
    """Return the cells, totals and footer of the export `sheet`.

    `suppressed` gives the bounds of a suppressed count. By default they are inferred from the export.
    """
    suppressed = None if suppressed is None else _validate_suppressed_range(suppressed)
    _validate_single_export(sheet)
    footer = parse_footer(sheet.notes)
    text_columns = {to_snake_case(name): sheet.body[name].to_numpy() for name in sheet.body.columns}
    group_names, added_names = classify_columns(text_columns, COUNT_COLUMNS)
    is_total = _find_total_rows(text_columns, group_names, len(sheet.body))
    rows, has_valid_time = combine_month_and_year(
        build_group_table(text_columns, group_names, is_total, sheet.name)
    )
    groups = list(rows.columns)

    count = next((name for name in COUNT_COLUMNS if name in text_columns), None)
    counts = parse_counts(text_columns[count]) if count else np.array([])
    suppressed = suppressed or _infer_suppressed_range(footer, count, list(text_columns), counts)
    exposure = _find_exposure_column(list(text_columns), count, "age" in groups)
    populations = parse_counts(text_columns[exposure]) if exposure else np.nan
    if count:
        _validate_count_texts(text_columns[count], counts, count, sheet.name)
        is_suppressed = _is_any_marker(text_columns[count], _SUPPRESSED_MARKER)
        is_suppressed &= ~is_withheld_group(rows.assign(population=populations), footer)
        rows[count] = counts
        rows[f"{count}_low"] = np.where(is_suppressed, suppressed[0], counts)
        rows[f"{count}_high"] = np.where(is_suppressed, suppressed[1], counts)
    rows["population"] = populations

    totals = _select_bounded_totals(rows[is_total & has_valid_time], rows[~is_total], groups, count)
    cells = _join_added_columns(rows, text_columns, added_names, sheet.separator)
    cells = cells[~is_total].reset_index(drop=True)
    if "year" in groups and cells["year"].dtype == "Int64":
        cells["year"] = cells["year"].astype(np.int64)
    _validate_unique_cells(cells, groups, sheet.name)
    if footer.query_date is None:
        time_columns = [text_columns[name] for name in group_names if has_role(name, *_TIME_ROLES)]
        _warn_of_partial_periods(time_columns, sheet.name)
    area_names = [
        name for name in group_names if has_role(name, ColumnRole.WONDER_COUNTY, ColumnRole.WONDER_STATE)
    ]
    return Export(
        cells=cells,
        totals=totals,
        count_column=count,
        group_columns=groups,
        suppressed_range=suppressed,
        footer=footer,
        is_by_occurrence=bool(area_names) and area_names[0].startswith("occurrence"),
        exposure_column=exposure,
        is_single_race=any(
            "single" in name and "race" in name for name in (*group_names, *footer.get_filters())
        ),
    )


def _validate_suppressed_range(suppressed: object) -> tuple[int, int]:
    """Return the argument `suppressed` as two finite integer bounds."""
    argument = ByInterface("suppressed=", Option("censoring"))
    low, high = validate_interval(suppressed, argument)
    if high == np.inf:
        raise DataError(argument, " needs a finite upper bound, such as 9.", code="invalid_argument")
    return int(low), int(high)


def _validate_single_export(sheet: Sheet) -> None:
    if sum(line.lower().startswith("dataset:") for line in sheet.notes) > 1:
        raise DataError(
            f"{sheet.name} contains several exports. ",
            ByInterface("Read each separately and join them with pd.concat.", "Fit each separately."),
            code="concatenated_exports",
        )


def _is_any_marker(texts: np.ndarray, *markers: str) -> np.ndarray:
    """Return a mask of the `texts` that equal one of the lower-case `markers`, ignoring case."""
    codes, uniques = pd.factorize(texts)
    return np.array([text.lower() in markers for text in uniques], dtype=bool)[codes]


def _find_total_rows(text_columns: TextColumns, group_names: list[str], row_count: int) -> np.ndarray:
    """Return a mask of the Total rows: by the Notes column if it has any text, or else by empty labels."""
    if "notes" in text_columns and text_columns["notes"].any():
        return _is_any_marker(text_columns["notes"], "total")
    is_total = np.zeros(row_count, dtype=bool)
    for name in group_names:
        is_total |= text_columns[name] == ""
    return is_total


def _is_invalid_count_text(texts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the `texts` that are not WONDER's markers and whose parsed `counts` are NaN."""
    return np.isnan(counts) & ~_is_any_marker(texts, _SUPPRESSED_MARKER, *_MISSING_MARKERS)


def _validate_count_texts(texts: np.ndarray, counts: np.ndarray, count_column: str, file_name: str) -> None:
    if (is_invalid := _is_invalid_count_text(texts, counts)).any():
        raise DataError(
            f"In {file_name}, column {count_column!r} contains "
            f"{format_values(map(repr, texts[is_invalid]))}, which WONDER does not write. "
            "The file was edited or truncated: use the unedited export.",
            code="invalid_count",
        )


def _infer_suppressed_range(
    footer: Footer, count_column: str | None, column_names: list[str], counts: np.ndarray
) -> tuple[int, int]:
    """Return the bounds of a suppressed count, from the database, the query's date and the visible zeros."""
    if footer.dataset:
        is_cancer = footer.is_cancer_dataset
    else:
        is_cancer = count_column == "count" or any("cancer_site" in name for name in column_names)
    is_recent = footer.query_date is not None and footer.query_date >= _FIRST_DATE_OF_UNSUPPRESSED_ZEROS
    low = 1 if is_recent or (counts == 0).any() else 0
    return low, _MAX_SUPPRESSED_CANCER_COUNT if is_cancer else _MAX_SUPPRESSED_COUNT


def _find_exposure_column(column_names: list[str], count_column: str | None, is_by_age: bool) -> str | None:
    """Return the name of the column that holds the denominators of `count_column`, or None."""
    candidates = ["population", "total_population", "female_population"]
    if is_by_age:
        candidates.reverse()  # Births by the mother's age have a population of women only.
    if count_column == "deaths":
        candidates.append("births")  # The denominator of infant deaths.
    return next((name for name in candidates if name in column_names), None)


def _select_bounded_totals(
    totals: pd.DataFrame, cells: pd.DataFrame, groups: list[str], count_column: str | None
) -> pd.DataFrame:
    """Return `sum_merged_totals` of the `totals` that have an upper bound.

    WONDER also suppresses a large total that would reveal one suppressed cell. A suppressed total that
    covers a published positive count is of that type, and is dropped.
    """
    high = f"{count_column}_high"
    if (
        count_column is None
        or not (is_suppressed := totals[count_column].isna() & totals[high].notna()).any()
    ):
        return sum_merged_totals(totals, count_column)
    totals, positive_cells = totals.copy(), cells[cells[count_column] > 0]
    for key_flags, rows in totals[is_suppressed].groupby([totals[name].notna() for name in groups]):
        keys = [name for name, is_key in zip(groups, key_flags, strict=True) if is_key]
        total_keys, cell_keys = compute_join_keys(rows, positive_cells, keys)
        totals.loc[rows.index[np.isin(total_keys, cell_keys)], high] = np.inf
    totals = sum_merged_totals(totals, count_column)
    return totals[totals[high] != np.inf].reset_index(drop=True)


def sum_merged_totals(totals: pd.DataFrame, count_column: str | None) -> pd.DataFrame:
    """Return `totals` with the rows of merged counties summed, because a total must cover an entire area."""
    totals = totals.drop(columns=["source_fips", "population"], errors="ignore").reset_index(drop=True)
    low, high = f"{count_column}_low", f"{count_column}_high"
    keys = [name for name in totals.columns if name not in (count_column, low, high)]
    if count_column is None or "fips" not in keys or not totals.duplicated(keys).any():
        return totals
    sums = totals.groupby(keys, dropna=False, sort=False)[[low, high]].sum(min_count=1).reset_index()
    sums[count_column] = sums[low].where(sums[low] == sums[high])
    return sums[totals.columns]


def _join_added_columns(
    rows: pd.DataFrame, text_columns: TextColumns, added_names: list[str], separator: str | None
) -> pd.DataFrame:
    """Return `rows` with the columns that the user added, except those with a standard role."""
    columns = {
        name: text_columns[name] for name in added_names if name not in rows and not infer_column_role(name)
    }
    if not columns:
        return rows
    return rows.join(convert_numeric_columns(pd.DataFrame(columns, dtype=object), None, separator))


def _validate_unique_cells(cells: pd.DataFrame, groups: list[str], file_name: str) -> None:
    if groups and (is_duplicate := cells.duplicated(groups)).any():
        raise DataError(
            f"{file_name} lists some cells twice ({groups[0]} "
            f"{format_values(cells.loc[is_duplicate, groups[0]])}). Rows were pasted in or a grouping column "
            "was removed: use the unedited export.",
            code="duplicate_rows",
        )


def _warn_of_partial_periods(time_columns: list[np.ndarray], file_name: str) -> None:
    """Warn of the periods that are labelled as partial, whose length only the missing footer would give."""
    if labels := [
        label for column in time_columns for label in pd.unique(column) if "partial" in label.lower()
    ]:
        warn(
            f"{file_name} covers only part of {format_values(labels)}, and lacks the footer that gives the "
            "last date, so the rates for that period are too low.",
            code="partial_period",
        )
