"""Inference of demographic strata, and of the totals among them, from a column's name and labels."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.demography.ages import MAX_AGE_GROUPS, find_aggregate_ages, is_age_column
from cenpois_spatial.schema.labels import LabelPattern, is_total_label, is_unknown_label, matches_label
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_column_role

_ROLE_BY_KIND = frozendict(
    sex=ColumnRole.SEX_STRATUM,
    race=ColumnRole.RACE_STRATUM,
    hispanic_origin=ColumnRole.HISPANIC_ORIGIN_STRATUM,
)
# "Hispanic" is also a race label, so origin precedes race.
_LABEL_PATTERNS_BY_KIND = frozendict(
    sex=(LabelPattern.FEMALE, LabelPattern.MALE),
    hispanic_origin=(LabelPattern.HISPANIC_ORIGIN,),
    race=(LabelPattern.RACE,),
)
_NON_INTEGER = re.compile(r"-?\d+\.\d*[1-9]\d*")


def infer_stratum_kind(column_name: object, labels: Sequence[object] = ()) -> str | None:
    """Return "age", "sex", "race" or "hispanic_origin" if the column holds that variable, or else None.

    `labels` are the distinct values of the column. Without them, `column_name` alone decides.
    """
    if len(labels) <= MAX_AGE_GROUPS:
        return _infer_kind_from_texts(str(column_name), tuple(map(str, labels)))
    return "age" if has_role(column_name, ColumnRole.AGE) else None


@lru_cache(maxsize=256)
def _infer_kind_from_texts(column_name: str, labels: tuple[str, ...]) -> str | None:
    if has_role(column_name, ColumnRole.AGE, ColumnRole.SEX, ColumnRole.RACE):
        return infer_column_role(column_name)
    if has_role(column_name, ColumnRole.DERIVED_MEASURE) or any(map(_NON_INTEGER.fullmatch, labels)):
        return None
    for kind, role in _ROLE_BY_KIND.items():
        if has_role(column_name, role):
            return kind
    if is_age_column(column_name, labels):
        return "age"
    levels = [
        label
        for label in labels
        if not (is_unknown_label(label) or is_total_label(label, is_demographic=True))
    ]
    for kind, patterns in _LABEL_PATTERNS_BY_KIND.items():
        match_count = sum(matches_label(level, *patterns) for level in levels)
        # Races have more spellings than the pattern lists, and "Other", so half of the levels suffice.
        required_count = len(levels) / 2 if kind == "race" else len(levels)
        if match_count >= max(2, required_count):
            return kind
    return None


def is_demographic_column(column_name: object, labels: Sequence[object] = ()) -> bool:
    """Return whether each level of the column has its own population, as ages do and causes do not."""
    return infer_stratum_kind(column_name, labels) is not None


def find_stacked_kinds(labels: Sequence[object]) -> dict[str, list[object]]:
    """Return `labels` by stratum kind if they mix several kinds, such as sexes and ages, or else {}."""
    indices_by_kind = _group_indices_by_kind(tuple(map(str, labels)))
    return {kind: [labels[i] for i in indices] for kind, indices in indices_by_kind.items()}


@lru_cache(maxsize=64)
def _group_indices_by_kind(labels: tuple[str, ...]) -> dict[str, list[int]]:
    indices_by_kind: dict[str, list[int]] = {}
    age_indices = []
    for i, label in enumerate(labels):
        kinds = (
            kind for kind, patterns in _LABEL_PATTERNS_BY_KIND.items() if matches_label(label, *patterns)
        )
        if kind := next(kinds, None):
            indices_by_kind.setdefault(kind, []).append(i)
        elif re.search(r"\d", label):
            age_indices.append(i)
    if indices_by_kind and is_age_column("", [labels[i] for i in age_indices]):
        indices_by_kind["age"] = age_indices
    partitions = {
        kind: indices
        for kind, indices in indices_by_kind.items()
        if len({normalize_text(labels[i]) for i in indices}) > 1
    }
    return partitions if len(partitions) > 1 else {}


def find_total_labels(column_name: object, labels: Sequence[object]) -> list[object]:
    """Return the `labels` that are sums of the others: "Total", "Any", "0+", or "65+" beside its parts."""
    return [labels[i] for i in _find_total_indices(str(column_name), tuple(map(str, labels)))]


@lru_cache(maxsize=64)
def _find_total_indices(column_name: str, labels: tuple[str, ...]) -> list[int]:
    kind = infer_stratum_kind(column_name, labels)
    indices = {i for i, label in enumerate(labels) if is_total_label(label, is_demographic=kind is not None)}
    if kind == "age":
        indices.update(find_aggregate_ages(labels))
    return sorted(indices) if len(indices) < len(labels) else []
