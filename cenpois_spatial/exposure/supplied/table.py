"""A table of populations, validated and under standard column names."""

import re
from dataclasses import dataclass

import pandas as pd

from cenpois_spatial._utils.columns import split_numbers_and_text
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.exposure.units import ExposureUnit, infer_unit_from_name
from cenpois_spatial.geography.area_codes import add_area_codes
from cenpois_spatial.schema.roles import map_standard_names

STATE_TOTAL_CODE = re.compile(r"\d\d000")
"""The county-style code of a whole state, or of the nation."""


@dataclass(frozen=True)
class PopulationTable:
    """The populations of `population_file=`."""

    table: pd.DataFrame
    """With standard column names, recoded counties and a numeric column `population`."""
    name: str
    """The name of the file, for messages."""
    column_name: str
    """The file's own name for its populations."""
    unit: ExposureUnit | None
    """None if neither the user nor `column_name` determines it."""

    @property
    def may_count_people(self) -> bool:
        """Whether the values are treated as head counts, unless the Census Bureau's totals contradict it."""
        return self.unit in (None, ExposureUnit.PEOPLE)


def build_population_table(
    table: pd.DataFrame, name: str, column_name: str = "", declared_unit: ExposureUnit | None = None
) -> PopulationTable:
    """Validate a table of populations. Pass `column_name` if its populations have been renamed already."""
    standard_names = map_standard_names(table.columns)
    column_name = column_name or next((old for old, new in standard_names.items() if new == "population"), "")
    table = table.rename(columns=standard_names)
    if "population" not in table:
        raise DataError(
            f"{name} needs one column named 'population'. It has {format_values(table.columns, 12)}.",
            code="missing_column",
        )
    table["population"] = split_numbers_and_text(table["population"].array)[0]
    if table["population"].isna().all():
        raise DataError(f"The column {column_name!r} of {name} holds no numbers.", code="invalid_exposure")
    if (is_negative := table["population"] < 0).any():
        values = format_values(f"{number:g}" for number in table["population"][is_negative])
        raise DataError(
            f"The column {column_name!r} of {name} holds {values}. Leave unknown populations empty.",
            code="invalid_exposure",
        )
    table = add_area_codes(table)
    if "fips" in table:
        total_codes = [
            code for code in table["fips"].dropna().unique() if STATE_TOTAL_CODE.fullmatch(str(code))
        ]
        table = table[table["fips"].notna() & ~table["fips"].isin(total_codes)]
    unit = declared_unit or infer_unit_from_name(column_name)
    return PopulationTable(table.reset_index(drop=True), name, column_name, unit)
