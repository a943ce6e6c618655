"""Reshaping of wide tables, with a column for each year, to a row for each year."""

import re
from collections.abc import Iterable

import pandas as pd

# For each measure, the name of its column in each year.
type YearlyColumns = dict[str, dict[int, str]]

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
# Words that qualify the year in a column's name, and are not part of the measure's name.
_YEAR_QUALIFIER = re.compile(
    r"(?<![a-z])(?:in|year|yr|[cf]?y|x|provisional|preliminary|final)(?![a-z])", re.IGNORECASE
)


def find_yearly_columns(column_names: Iterable[str]) -> YearlyColumns:
    """Return the columns, by year, of each measure that has several years and one column for each.

    Columns that are named only by their year belong to the measure "".
    """
    measures: YearlyColumns = {}
    first_spellings: dict[str, str] = {}
    ambiguous_measures = set()
    for column_name in column_names:
        if (parts := _split_year(column_name)) is None:
            continue
        spelling, year = parts
        measure = first_spellings.setdefault(spelling.casefold(), spelling)
        if measures.setdefault(measure, {}).setdefault(year, column_name) != column_name:
            ambiguous_measures.add(measure)
    return {
        measure: columns
        for measure, columns in measures.items()
        if len(columns) > 1 and measure not in ambiguous_measures
    }


def _split_year(column_name: str) -> tuple[str, int] | None:
    """Return the measure and the year in `column_name`, or None unless it has one year and no range."""
    years = _YEAR.findall(column_name)
    if len(years) != 1 or re.search(rf"{years[0]} ?[-–/] ?\d", column_name):
        return None
    remainder = " ".join(_YEAR_QUALIFIER.sub(" ", column_name.replace(years[0], " ")).split())
    return re.sub(r"[(\[] ?[)\]]", "", remainder).strip(" _-.,:*†"), int(years[0])


def stack_yearly_columns(table: pd.DataFrame, measures: YearlyColumns, years: Iterable[int]) -> pd.DataFrame:
    """Return a row for each row of `table` and each of `years`, with the column `year`.

    Each of `measures` that has all those years becomes one column. An existing column with a measure's
    name holds its sum or mean over the years, and is dropped.
    """
    years = sorted(years)
    complete_measures = {name: columns for name, columns in measures.items() if columns.keys() >= set(years)}
    yearly_names = [*columns.values() for columns in complete_measures.values()]
    constant_columns = table.drop(columns=[*yearly_names, *complete_measures], errors="ignore")
    yearly_tables = [
        constant_columns.assign(
            year=year, **{name: table[columns[year]] for name, columns in complete_measures.items()}
        )
        for year in years
    ]
    return pd.concat(yearly_tables).sort_index(kind="stable").reset_index(drop=True)
