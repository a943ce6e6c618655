"""Checks for counts that are too large for their populations, and for populations in the wrong unit."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from cenpois_spatial._utils.columns import is_invalid_count
from cenpois_spatial.dataset.census_share import compute_census_ratio, has_state_ids
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

# The most events per person in an entire table. Even at ages 95 to 99, the death rate is about 0.3 a year.
_MAX_DEATHS_PER_PERSON = 0.4
_MAX_CASES_PER_PERSON = 1.0
_MAX_RECURRENT_EVENTS_PER_PERSON = 100.0
# In a small area the count can exceed an estimated population, but not this multiple of it plus this margin.
_MAX_ROW_MULTIPLE = 3
_ROW_COUNT_MARGIN = 10
# In thousands, the mean population of any table's counties or states is below these. Larger means skip the
# comparison with the Census Bureau's figures.
_MAX_COUNTY_THOUSANDS = 3_000
_MAX_STATE_THOUSANDS = 30_000
# The relative difference within which populations, multiplied by 1,000, match the Census Bureau's.
_THOUSANDS_TOLERANCE = 0.25


def clip_to_trials(rows: Rows, response: str, trials_column: Any) -> Rows:
    """Validate the exposure as a number of trials, and return `rows` with no upper bound above it."""
    is_on_map = rows.area >= 0
    if (is_fractional := is_on_map & is_invalid_count(rows.exposure)).any():
        raise DataError(
            f"A binomial fit needs integer numbers of trials, but {trials_column!r} is fractional for "
            f"{format_values(rows.get_row_labels(is_fractional))}. For person-years use ",
            [Option("family", "poisson"), "."],
            code="fractional_trials",
        )
    trials = np.rint(rows.exposure)
    if (exceeds_trials := is_on_map & (rows.low > trials)).any():
        raise DataError(
            f"{response!r} is above the number of trials {trials_column!r} in {exceeds_trials.sum():,} rows "
            f"({format_values(rows.get_row_labels(exceeds_trials))}). Check that the two are not swapped, "
            "and the range of the hidden counts.",
            code="count_exceeds_trials",
        )
    return replace(rows, high=np.where(is_on_map & (rows.high > trials), trials, rows.high), exposure=trials)


def _is_population_name(name: object) -> bool:
    """Return whether the column name `name` denotes a number of people, and not person-time."""
    return infer_column_role(name) == ColumnRole.POPULATION and not has_role(name, ColumnRole.PERSON_TIME)


def _get_max_events_per_person(response: str, population_name: Any) -> float:
    """Return the limit for the type of event that the name `response` denotes."""
    if has_role(response, ColumnRole.RECURRENT_EVENT):
        return _MAX_RECURRENT_EVENTS_PER_PERSON
    if has_role(response, ColumnRole.DEATHS) and _is_population_name(population_name):
        return _MAX_DEATHS_PER_PERSON
    return _MAX_CASES_PER_PERSON


def validate_events_per_person(
    rows: Rows, response: str, population_name: Any, is_person_years: bool
) -> None:
    """Raise `DataError` if counts are too large for their populations, as when those are in thousands."""
    if has_role(population_name, ColumnRole.SCALED):
        raise DataError(
            f"By its name, {population_name!r} is in thousands or millions. Convert it to people, and rename "
            "it.",
            code="scaled_population",
        )
    max_rate = _get_max_events_per_person(response, population_name)
    if is_person_years and is_invalid_count(rows.exposure).any():
        # Over a few weeks, or the first days of life, deaths can exceed person-years.
        has_ages = "age" in rows.data.columns
        max_rate = _MAX_RECURRENT_EVENTS_PER_PERSON if has_ages else max(max_rate, _MAX_CASES_PER_PERSON)
    is_fitted = rows.is_fitted
    low, population = rows.low[is_fitted], rows.exposure[is_fitted]
    is_sum_too_large = len(low) > 0 and low.sum() >= max_rate * population.sum()
    is_row_too_large = low > _MAX_ROW_MULTIPLE * max(max_rate, 1) * population + _ROW_COUNT_MARGIN
    if not (is_sum_too_large or is_row_too_large.any()):
        return
    # Person-time or a fractional exposure has a unit of its own, such as kilometres driven.
    has_other_unit = has_role(population_name, ColumnRole.PERSON_TIME) or is_invalid_count(population).any()
    if has_other_unit and not _is_population_name(population_name):
        return
    remedy = (
        "Check that the populations are not in thousands, and that the columns are not swapped. If they are "
        "not populations, pass them as ",
        Option("expected", population_name),
        ".",
    )
    if is_sum_too_large:
        raise DataError(
            f"{response!r} adds up to over {min(max_rate, 1):.0%} of {population_name!r}. ",
            remedy,
            code="count_exceeds_population",
        )
    row_labels = rows.get_row_labels(np.flatnonzero(is_fitted)[is_row_too_large])
    raise DataError(
        f"{response!r} is several times {population_name!r} for {format_values(row_labels)}. If that number "
        "is a code for a hidden count, declare it with ",
        [Option("markers"), ". ", remedy],
        code="count_exceeds_population",
    )


def validate_population_scale(rows: Rows, population_name: Any) -> None:
    """Raise `DataError` if a population is a code such as 9999999, or if all are in thousands."""
    population = rows.exposure[rows.is_fitted]
    largest = population.max()
    is_all_nines = re.fullmatch(r"9{5,}", f"{largest:.0f}")
    if is_all_nines and largest > 2 * population[population < largest].max(initial=0) > 0:
        raise DataError(
            f"{population_name!r} is {largest:.0f} for "
            f"{format_values(rows.get_row_labels(rows.exposure == largest))}, which looks like a code. Leave "
            "it empty where it is unknown.",
            code="coded_population",
        )
    max_thousands = _MAX_STATE_THOUSANDS if has_state_ids(rows) else _MAX_COUNTY_THOUSANDS
    if population.mean() >= max_thousands or not _is_population_name(population_name):
        return
    census_ratio = compute_census_ratio(rows, spread=_THOUSANDS_TOLERANCE) or 0
    if 1 / (1 + _THOUSANDS_TOLERANCE) < 1000 * census_ratio < 1 + _THOUSANDS_TOLERANCE:
        raise DataError(
            f"{population_name!r} is about a thousandth of each area's population, so it seems to be in "
            "thousands. Multiply it by 1,000.",
            code="scaled_population",
        )
