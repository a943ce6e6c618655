"""The footer of a CDC WONDER export: the query, its date, and the rows that were omitted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import dropwhile, takewhile

import pandas as pd

from cenpois_spatial.demography.strata import infer_stratum_kind
from cenpois_spatial.periods.grammar import parse_day, parse_month
from cenpois_spatial.periods.parser import parse_periods
from cenpois_spatial.periods.period import (
    DAY,
    Period,
    compute_year_fractions,
    intersect_periods,
    make_month_period,
    merge_periods,
    select_months,
)
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role

# The state codes of the Census divisions, Census regions and HHS regions that a query can name.
_DIVISION_STATES = {
    "CENS-D1": "09 23 25 33 44 50",
    "CENS-D2": "34 36 42",
    "CENS-D3": "17 18 26 39 55",
    "CENS-D4": "19 20 27 29 31 38 46",
    "CENS-D5": "10 11 12 13 24 37 45 51 54",
    "CENS-D6": "01 21 28 47",
    "CENS-D7": "05 22 40 48",
    "CENS-D8": "04 08 16 30 32 35 49 56",
    "CENS-D9": "02 06 15 41 53",
}
_REGION_STATES = {
    **_DIVISION_STATES,
    **{
        f"CENS-R{region}": " ".join(_DIVISION_STATES[f"CENS-D{division}"] for division in divisions)
        for region, divisions in enumerate(["12", "34", "567", "89"], start=1)
    },
    "HHS1": "09 23 25 33 44 50",
    "HHS2": "34 36",
    "HHS3": "10 11 24 42 51 54",
    "HHS4": "01 12 13 21 28 37 45 47",
    "HHS5": "17 18 26 27 39 55",
    "HHS6": "05 22 35 40 48",
    "HHS7": "19 20 29 31",
    "HHS8": "08 30 38 46 49 56",
    "HHS9": "04 06 15 32",
    "HHS10": "02 16 41 53",
}
# A state, county or region code in the value of a query parameter.
_AREA_CODE = re.compile(r"\((\d{2}|\d{5}|CENS-[RD]\d|HHS\d+)\)")
# The years in a database's name, as in "2018-2023" and "2018 through Last Week".
_DATASET_YEARS = re.compile(r"\b((?:19|20)\d\d) ?(?:- ?((?:19|20)\d\d)\b|through)")
# The entries that can follow the query parameters.
_ENTRIES_AFTER_QUERY = ("help", "query date", "messages", "caveats")
_ENTRY_START = re.compile(r"([^:;]{1,80}):(?:\s+(.*)|$)")


@dataclass(frozen=True)
class Footer:
    """The parsed footer. All fields are empty if the export has none."""

    dataset: str = ""
    """The name of the database."""
    query: dict[str, str] = field(default_factory=dict)
    """The query parameters, as written."""
    query_date: date | None = None
    messages: str = ""
    """The text of the Messages section, which reports omitted rows."""
    caveats: str = ""
    """The text of the Caveats section."""

    @property
    def is_cancer_dataset(self) -> bool:
        """True if the database is one of the cancer statistics."""
        return "cancer" in self.dataset.lower()

    @property
    def omits_zeros(self) -> bool:
        """True if the export has no rows for counts of zero."""
        return bool(re.search(r"rows (with|that are) zero", self.messages, re.IGNORECASE))

    @property
    def omits_suppressed(self) -> bool:
        """True if the export has no rows for suppressed counts."""
        return bool(re.search(r"rows (with|that are zero,) suppressed", self.messages, re.IGNORECASE))

    def get_filters(self) -> dict[str, str]:
        """Return the query parameters whose value is not "All", by their names in snake case."""
        return {
            to_snake_case(name): value
            for name, value in self.query.items()
            if value and not re.match(r"all\b|the united states", value, re.IGNORECASE)
        }

    def get_area_codes(self, by_occurrence: bool = False) -> list[str] | None:
        """Return the state and county codes that the query selects, or None if it selects none.

        They are the areas of residence, or of occurrence if `by_occurrence`.
        """
        codes = [
            *_REGION_STATES.get(code, code).split()
            for name, value in self.get_filters().items()
            if has_role(name, ColumnRole.WONDER_PLACE) and ("occurrence" in name) == by_occurrence
            for code in _AREA_CODE.findall(value.upper())
        ]
        return codes or None

    def selects_county_classes(self) -> bool:
        """Return True if the query selects counties by class, such as urbanization, without listing them."""
        return any(has_role(name, ColumnRole.COUNTY_CLASS) for name in self.get_filters())

    def get_demographic_filters(self) -> dict[str, list[str]]:
        """Return the ages, sexes, races and origins that the query selects, by stratum kind."""
        return {
            stratum_kind: _split_values(value)
            for name, value in self.get_filters().items()
            if (stratum_kind := infer_stratum_kind(name))
            and not has_role(name, ColumnRole.WONDER_RATE_OPTION)
        }

    def get_periods(self) -> list[Period]:
        """Return the periods that the query covers, up to the last day with data, or [] if unknown."""
        periods, months = None, None
        for name, value in self._get_time_filters().items():
            labels = _split_values(value)
            month_numbers = list(filter(None, map(parse_month, labels)))
            if len(month_numbers) == len(labels):
                months = month_numbers
                continue
            parsed_periods = [*parse_periods([label], name) for label in labels]
            if None in parsed_periods:
                return []
            selected = merge_periods(filter(None, parsed_periods))
            periods = selected if periods is None else intersect_periods(periods, selected)
        periods = self._truncate_periods(self._get_dataset_periods() if periods is None else periods)
        if months:
            return select_months(periods, months)
        return merge_periods(period for period in periods if period.start < period.stop)

    def get_years(self, observed_years: Sequence[int] = ()) -> list[int]:
        """Return the years that the query selects.

        If it has no time filter, return the database's years within the range of `observed_years`.
        """
        years = list(compute_year_fractions(self.get_periods()))
        if self._get_time_filters() or not observed_years:
            return years
        return [year for year in years if min(observed_years) <= year <= max(observed_years)]

    def _get_time_filters(self) -> dict[str, str]:
        filters = self.get_filters()
        return {name: value for name, value in filters.items() if has_role(name, ColumnRole.WONDER_TIME)}

    def _parse_cutoff_date(self) -> date | None:
        """Return the last day with data, if the caveats state it."""
        match = re.search(r"occurring through (\w+ \d+, \d{4})", self.caveats)
        return parse_day(match[1]) if match else None

    def _get_dataset_periods(self) -> list[Period]:
        """Return the years in the database's name as one period, or no period if they are unknown."""
        match = _DATASET_YEARS.search(self.dataset)
        last_day = self._parse_cutoff_date() or self.query_date
        if match and match[2]:
            last_year = int(match[2])
        elif match and last_day:
            last_year = last_day.year
        else:
            return []
        first_year = int(match[1])
        return [make_month_period(first_year, 1, 12 * (last_year + 1 - first_year))]

    def _truncate_periods(self, periods: list[Period]) -> list[Period]:
        """Return `periods` up to the cutoff date or, in a provisional database, up to the query's date."""
        is_provisional = re.search(r"provisional|through", self.dataset.lower())
        last_day = self._parse_cutoff_date() or (self.query_date if is_provisional else None)
        return intersect_periods(periods, [Period(date.min, last_day + DAY)]) if last_day else periods


def _split_values(value: str) -> list[str]:
    """Return the items in the `value` of a query parameter.

    Older exports separate them with commas, which dates also contain, instead of semicolons.
    """
    if ";" in value or "ending" in value:
        separator = ";"
    else:
        separator = r"(?:(?<=\d{4})|(?<=\))|(?<=years)|(?<=year)),\s"
    return [item.strip() for item in re.split(separator, value) if item.strip()]


def parse_footer(lines: list[str]) -> Footer:
    """Return the `Footer` of the `lines` below an export's table."""
    lines = [" ".join(line.split()) for line in lines]
    entries = _parse_entries(lines)
    values = {name.lower(): value for name, value in entries.items()}
    timestamp = pd.to_datetime(values.get("query date", ""), errors="coerce")
    text = " ".join(lines)
    messages = re.search(r"Messages:(.*?)(?: ---| Footnotes:| Caveats:|$)", text, re.IGNORECASE)
    return Footer(
        dataset=values.get("dataset", ""),
        query=_select_query_parameters(entries),
        query_date=None if pd.isna(timestamp) else timestamp.date(),
        messages=messages[1].strip() if messages else "",
        caveats=text.partition("Caveats:")[2].strip(),
    )


def _parse_entries(lines: list[str]) -> dict[str, str]:
    """Return the value of each "Name: value" entry in `lines`, with its wrapped lines joined."""
    entries: dict[str, list[str]] = {}
    value_lines: list[str] = []
    for line in lines:
        match = _ENTRY_START.match(line)
        # A value such as "Census Region 1: Northeast" has a colon, and may be wrapped before or within it.
        is_continuation = bool(value_lines) and value_lines[-1].endswith((";", "Census"))
        if line.startswith("---"):
            value_lines = []
        elif match and not is_continuation and match[1].count("(") == match[1].count(")"):
            value_lines = [match[2] or ""]
            entries.setdefault(match[1], value_lines)
        else:
            value_lines.append(line)
    return {name: " ".join(value_lines).strip() for name, value_lines in entries.items()}


def _select_query_parameters(entries: dict[str, str]) -> dict[str, str]:
    """Return the `entries` between "Query Parameters" and the next section."""
    names = dropwhile(lambda name: name.lower() != "query parameters", entries)
    next(names, None)
    parameter_names = takewhile(lambda name: name.lower() not in _ENTRIES_AFTER_QUERY, names)
    return {name: entries[name] for name in parameter_names}
