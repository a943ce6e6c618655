"""Detection of the columns that hold event counts and their denominators."""

import re

import pandas as pd

from cenpois_spatial.readers.wonder.cells import COUNT_COLUMNS
from cenpois_spatial.schema.names import normalize_column_name, to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role, is_yearly_average

# The numbers of leading rows and of distinct values that are examined in each column.
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES = 1000, 200


def is_rate_column(name: str) -> bool:
    """Return whether `name` denotes a rate or a proportion. A yearly average count does not."""
    return (has_role(name, ColumnRole.RATE) or "%" in name) and not is_yearly_average(name)


def is_count_name(name: str) -> bool:
    """Return whether `name` denotes a count of events, or a yearly average that converts to one."""
    is_bound = normalize_column_name(str(name)).endswith(("_low", "_high"))
    if infer_column_role(name) or is_rate_column(name) or is_bound:
        return False
    if is_yearly_average(name):
        return True
    if has_role(name, ColumnRole.NON_COUNT):
        return False
    if has_role(name, ColumnRole.EVENT_COUNT):
        return True
    is_generic_count = has_role(name, ColumnRole.GENERIC_COUNT, ColumnRole.BIRTHS) or "#" in name
    is_denominator = has_role(name, ColumnRole.SPECIFIC_DENOMINATOR, ColumnRole.RESIDENT_POPULATION)
    return is_generic_count and not is_denominator


def find_count_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns whose names denote counts, the most likely first.

    If some have a standard name such as "Deaths", or name specific events, the others are omitted.
    """
    candidates = [name for name in table.columns if is_count_name(name) and _has_numeric_values(table[name])]
    if any(has_role(name, ColumnRole.BIRTH_OUTCOME) for name in candidates):
        candidates = [name for name in candidates if not _is_birth_count(name)]
    if 0 < sum(map(_is_birth_count, candidates)) < len(candidates):
        # Beside other counts, births may be the denominator.
        return sorted(
            candidates, key=lambda name: (_is_birth_count(name), not has_role(name, ColumnRole.EVENT_COUNT))
        )
    if standard_names := [name for name in candidates if to_snake_case(name) in COUNT_COLUMNS]:
        return standard_names
    event_names = [name for name in candidates if has_role(name, ColumnRole.EVENT_COUNT)]
    if all(has_role(name, ColumnRole.OVERALL_COUNT) for name in event_names):
        return candidates
    # Of deaths_male and deaths_total, only the second matches the area's population.
    if any(has_role(name, ColumnRole.SUBGROUP_COUNT) for name in event_names):
        event_names.sort(key=lambda name: not has_role(name, ColumnRole.OVERALL_COUNT))
    return event_names


def find_denominator_columns(table: pd.DataFrame, count_column: str) -> list[str]:
    """Return the columns that could be the denominator of `count_column`, populations last."""
    is_birth_outcome = has_role(count_column, ColumnRole.BIRTH_OUTCOME)
    specific_names, population_names = [], []
    for name in table.columns:
        if (
            name == count_column
            or is_rate_column(name)
            or has_role(name, ColumnRole.NON_COUNT, ColumnRole.EVENT_COUNT)
        ):
            continue
        if has_role(name, ColumnRole.SPECIFIC_DENOMINATOR) or (is_birth_outcome and _is_birth_count(name)):
            specific_names.append(name)
        elif has_role(name, ColumnRole.RESIDENT_POPULATION) and "density" not in to_snake_case(name):
            population_names.append(name)
    return [name for name in specific_names + population_names if _has_numeric_values(table[name])]


def find_integer_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of integers whose names do not rule out counts."""
    return [
        name
        for name in table.columns
        if not (infer_column_role(name) or is_rate_column(name) or has_role(name, ColumnRole.NON_COUNT))
        and _has_only_integers(table[name])
    ]


def _is_birth_count(name: str) -> bool:
    """Return whether `name` denotes all births, and not an outcome such as preterm births."""
    return has_role(name, ColumnRole.BIRTHS) and not has_role(name, ColumnRole.EVENT_COUNT)


def _has_only_integers(column: pd.Series) -> bool:
    """Return whether the leading rows of `column` hold numbers, and all of those are integers."""
    numbers = pd.to_numeric(column.head(_MAX_SAMPLED_ROWS), errors="coerce").dropna()
    return len(numbers) > 0 and bool((numbers % 1 == 0).all())


def _has_numeric_values(column: pd.Series) -> bool:
    """Return whether `column` holds any number or censoring marker, which "Case status" would not."""
    values = column.dropna().unique()[:_MAX_SAMPLED_VALUES]
    return any(re.fullmatch(r"(?i)[\W\d]+(e\W?\d+)?|suppressed", str(value)) for value in values)
