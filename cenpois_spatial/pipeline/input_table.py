"""A user's table under standard column names, with the user's own names for its columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import pandas as pd
lazy from geopandas import GeoDataFrame

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.exposure.units import ExposureUnit
from cenpois_spatial.geography.names import NameMatches
from cenpois_spatial.readers.count_columns import find_count_columns
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import infer_column_role

_MAX_LISTED_COLUMNS = 15


@dataclass(frozen=True, kw_only=True, eq=False)
class InputTable:
    """One of the user's tables. It is immutable: each step of the pipeline returns a new one."""

    name: str
    """The name of the file, for messages."""
    table: pd.DataFrame
    file_columns: tuple[str, ...]
    """The column names as the file has them."""
    original_names: Mapping[str, str] = field(default_factory=dict)
    """The file's name for each column of `table` that has been renamed."""
    title: tuple[str, ...] = ()
    """The lines above the table."""
    export: Export | None = None
    """The parsed file, if it is a CDC WONDER export."""
    shapes: GeoDataFrame | None = None
    """The file as a map, if it is one."""
    population_unit: ExposureUnit | None = None
    """The unit of the column `population`, if the table is a result of `read_wonder`."""
    decisions: Mapping[str, str] = field(default_factory=dict)
    """By topic, the sentences for the summary, the report and the methods paragraph."""

    def with_table(self, table: pd.DataFrame) -> Self:
        """Return a copy with other rows or columns."""
        return replace(self, table=table)

    def with_decision(self, topic: str, sentence: str) -> Self:
        """Return a copy that also records `sentence`, which is in the past tense. An empty one is ignored."""
        if not sentence:
            return self
        text = f"{self.decisions.get(topic, '')} {sentence}".strip()
        return replace(self, decisions={**self.decisions, topic: text})

    def with_decisions(self, sentences: Mapping[str, str]) -> Self:
        """Return a copy that also records `sentences`, by topic."""
        return reduce(lambda table, item: table.with_decision(*item), sentences.items(), self)

    def rename_column(self, column: str, name: str) -> Self:
        """Return a copy in which `column` is called `name`. Any other column of that name is dropped."""
        if column == name:
            return self
        original_names = {key: value for key, value in self.original_names.items() if key != column}
        return replace(
            self,
            table=self.table.drop(columns=name, errors="ignore").rename(columns={column: name}),
            original_names=original_names | {name: self.get_original_name(column)},
        )

    def get_original_name(self, column: str) -> str:
        """Return the file's name for `column`."""
        return self.original_names.get(column, column)

    def find_column(self, name: str) -> str | None:
        """Return the one column that the user means by `name`, ignoring letter case and punctuation."""
        spellings = {column: (column, self.get_original_name(column)) for column in self.table.columns}
        # From the most to the least exact.
        predicates: list[Callable[[str], bool]] = [
            lambda column: name in spellings[column],
            lambda column: to_snake_case(name) in map(to_snake_case, spellings[column]),
            lambda column: self.export is not None and column == _get_export_column_name(name),
        ]
        for predicate in predicates:
            if len(matches := list(filter(predicate, spellings))) == 1:
                return matches[0]
        return None

    def require_column(self, name: str, option: str) -> str:
        """Return the column that the argument `option` means by `name`, or raise `DataError`."""
        if (column := self.find_column(name)) is None:
            raise DataError(
                [
                    f"{self.name} has no column {name!r}, which ",
                    Option(option),
                    f" names. {self.format_columns()}",
                ],
                code="missing_column",
            )
        return column

    def format_columns(self) -> str:
        """Return a sentence that lists the file's columns."""
        return f"Its columns are {format_values(self.file_columns, _MAX_LISTED_COLUMNS)}."

    def find_count_columns(self) -> list[str]:
        """Return the columns whose names say that they hold counts, the likeliest first."""
        if self.export is not None:
            return [self.export.count_column] if self.export.count_column else []
        return find_count_columns(self.table)


def _get_export_column_name(name: str) -> str:
    """Return the name that the WONDER reader gives to the column that an export calls `name`."""
    base_name = to_snake_case(name).removesuffix("_code")
    return (
        {"county": "fips", "state": "state_fips"}.get(base_name) or infer_column_role(base_name) or base_name
    )


@dataclass(frozen=True)
class AreaColumn:
    """The column of area ids, and how it was derived."""

    name: str = ""
    """Empty if the table has none."""
    source_columns: tuple[str, ...] = ()
    """The columns from which county or state codes were derived, the finest last."""
    name_matches: NameMatches | None = None
    """How the counties' names were matched, if the table has no codes."""


@dataclass(frozen=True, kw_only=True, eq=False)
class CountTable(InputTable):
    """The table of counts, once the role of each column is known."""

    area_column: AreaColumn
    count: str
    exposure: str
    """Empty for a comparison of regressions without exposure."""
    totals: tuple[pd.DataFrame, ...] = ()
    """The tables of `totals=`."""
    export_totals: tuple[pd.DataFrame, ...] = ()
    """An export's own Total rows."""
    added_index: pd.Index = field(default_factory=lambda: pd.RangeIndex(0))
    """The index labels of the rows that were added for absent cells."""

    @property
    def area(self) -> str:
        """The name of the column of area ids, or an empty string."""
        return self.area_column.name
