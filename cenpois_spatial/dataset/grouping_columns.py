"""The classification of the columns that distinguish the rows of one area and time."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from functools import lru_cache
from typing import Any, Self

import pandas as pd

from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.demography.ages import are_infant_ages
from cenpois_spatial.demography.strata import infer_stratum_kind
from cenpois_spatial.periods.grammar import normalize_time_label
from cenpois_spatial.periods.serial import parse_serial_numbers
from cenpois_spatial.schema.labels import LabelPattern, matches_label
from cenpois_spatial.schema.names import to_snake_case
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_time_unit

# A column with more levels than this is demographic only if each level has two rows on average.
_MAX_UNREPEATED_LEVELS = 20
# The number of a column's labels that are tested for being times.
_TIME_SAMPLE_SIZE = 20


class GroupingType(Enum):
    """What the levels of a column divide."""

    DEMOGRAPHIC = auto()
    """The population: each age, sex, race or origin has its own."""
    TEMPORAL = auto()
    """The time: each level counts the same population again."""
    OUTCOME = auto()
    """The events: each level, such as a cause of death, has some of them and the entire population."""
    OTHER = auto()


@dataclass(frozen=True)
class GroupingColumns:
    """Column names by `GroupingType`."""

    demographic: list[Any]
    temporal: list[Any]
    outcome: list[Any]
    other: list[Any]

    @classmethod
    def from_names(cls, rows: Rows, names: Iterable[Any]) -> Self:
        """Classify the columns `names` of `rows`."""
        names_by_type: dict[GroupingType, list[Any]] = {grouping_type: [] for grouping_type in GroupingType}
        for name in names:
            names_by_type[infer_grouping_type(rows, name)].append(name)
        return cls(*names_by_type.values())


def find_grouping_columns(rows: Rows) -> list[Any]:
    """Return the columns of the data whose names denote demographic groups, times or causes."""
    candidates = [name for name in rows.data.columns.tolist() if _is_grouping_name(name)]
    return [name for name in candidates if name in rows.strata or not rows.is_measure(name)]


@lru_cache(maxsize=1024)
def _is_grouping_name(name: Hashable) -> bool:
    return bool(infer_stratum_kind(name) or infer_time_unit(name) or has_role(name, ColumnRole.CAUSE))


def infer_grouping_type(rows: Rows, name: Any) -> GroupingType:
    """Return the type of the column `name`, from its name and its labels."""
    labels = rows.factorize_column(name)[1]
    has_few_levels = len(labels) <= max(len(rows) / 2, _MAX_UNREPEATED_LEVELS)
    stratum_kind = infer_stratum_kind(name, labels) if has_few_levels else None
    if stratum_kind == "age" and _has_shared_births(rows, labels):
        return GroupingType.OUTCOME
    if stratum_kind:
        return GroupingType.DEMOGRAPHIC
    if is_cause_column(name, labels):
        return GroupingType.OUTCOME
    return GroupingType.TEMPORAL if is_time_column(name, labels) else GroupingType.OTHER


def _has_shared_births(rows: Rows, age_labels: list[Any]) -> bool:
    """Return whether `age_labels` are infants' ages at death, whose rows repeat one number of births."""
    if not are_infant_ages(age_labels):
        return False
    distinct_exposure_count = pd.Series(rows.exposure).groupby(rows.area).nunique().sum()
    return distinct_exposure_count <= len(rows) / 2


def is_cause_column(name: object, labels: list[Any]) -> bool:
    """Return whether a column holds causes. Numbers under a name such as "All causes" are counts instead."""
    if not has_role(name, ColumnRole.CAUSE):
        return False
    is_count_name = has_role(to_snake_case(name).replace("of_death", ""), ColumnRole.COUNT_OR_RATE)
    return not (is_count_name and any(str(label)[:1].isdigit() for label in labels))


def is_time_column(name: Any, labels: list[Any]) -> bool:
    """Return whether a column holds times, from its `name` or else from its distinct `labels`."""
    if infer_time_unit(name) or has_role(name, ColumnRole.TIME_STRATUM):
        # Days of the week and hours divide a year's events, as causes do.
        return not has_role(name, ColumnRole.CYCLIC_TIME)
    sample = labels[:: len(labels) // _TIME_SAMPLE_SIZE + 1]
    if all(isinstance(label, date | pd.Period) for label in sample):
        return True
    texts = [normalize_time_label(label) for label in sample]
    if all(matches_label(text, LabelPattern.TIME) for text in texts):
        return True
    return parse_serial_numbers(texts, None) is not None
