"""The check for levels of the formula whose rate the data bound on only one side."""

from typing import Any, NamedTuple

import numpy as np

from cenpois_spatial._utils.columns import combine_codes, pick_row_per_group
from cenpois_spatial.dataset.problem import Totals
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import DataError, format_values, warn


class CategoricalVariable(NamedTuple):
    """A variable of the formula that has levels."""

    name: str
    codes: np.ndarray
    """Each fitted row's index in `levels`."""
    levels: list[Any]


type Partition = list[CategoricalVariable]
"""Crossed variables, whose combinations of levels divide the fitted rows into groups."""


def find_one_sided_levels(
    partitions: list[Partition], rows: Rows, totals: Totals | None
) -> dict[str, list[str]]:
    """Warn of the groups of `partitions` whose rate is bounded on one side, and return their labels.

    In "hidden_levels" no count has a positive lower bound. In "unbounded_levels" none has an upper bound.
    """
    is_fitted, has_upper_bound = rows.is_fitted, np.isfinite(rows.high)
    if totals is not None:
        has_upper_bound |= np.isfinite(totals.high) @ totals.members > 0
    hidden_levels = _find_hidden_levels(partitions, rows.low[is_fitted] > 0, is_fitted, totals)
    _warn_one_sided(hidden_levels, "is zero or could be", "above")
    unbounded_levels = _find_unbounded_levels(partitions, has_upper_bound[is_fitted])
    _warn_one_sided(unbounded_levels, "lacks an upper bound", "below")
    return {"hidden_levels": hidden_levels, "unbounded_levels": unbounded_levels}


def _find_hidden_levels(
    partitions: list[Partition], is_positive: np.ndarray, is_fitted: np.ndarray, totals: Totals | None
) -> list[str]:
    """Return the labels of the groups that contain neither a positive count nor a positive total."""
    if is_positive.all():
        return []
    labels = []
    for partition in partitions:
        group = _compute_groups(partition)
        is_hidden = np.bincount(group, is_positive) == 0
        if totals is not None:
            member_groups = group[(np.cumsum(is_fitted) - 1)[totals.members.indices]]
            is_hidden[_find_groups_with_positive_total(totals, member_groups)] = False
        if is_hidden.all() and len(is_hidden) > 1:
            raise DataError(
                "Every count is zero or could be, and no total divides the cases by "
                f"{format_values(variable.name for variable in partition)}, so its effect cannot be "
                "estimated. Drop it from the formula, or add totals by it.",
                code="no_positive_count",
            )
        labels += _label_groups(partition, group, is_hidden)
    return _join_outermost_labels(labels)


def _find_unbounded_levels(partitions: list[Partition], has_upper_bound: np.ndarray) -> list[str]:
    """Return the labels of the groups in which no count has an upper bound."""
    if has_upper_bound.all():
        return []
    labels = []
    for partition in partitions:
        group = _compute_groups(partition)
        labels += _label_groups(partition, group, np.bincount(group, has_upper_bound) == 0)
    return _join_outermost_labels(labels)


def _compute_groups(partition: Partition) -> np.ndarray:
    """Return each fitted row's group code."""
    codes = [variable.codes for variable in partition]
    return codes[0] if len(codes) == 1 else combine_codes(codes, len(codes[0]))


def _find_groups_with_positive_total(totals: Totals, member_groups: np.ndarray) -> np.ndarray:
    """Return the groups that contain every member of a positive total, given each member's group."""
    starts = totals.members.indptr[:-1]
    min_group, max_group = (
        np.minimum.reduceat(member_groups, starts),
        np.maximum.reduceat(member_groups, starts),
    )
    return min_group[(min_group == max_group) & (totals.low > 0)]


def _label_groups(partition: Partition, group: np.ndarray, is_selected: np.ndarray) -> list[list[str]]:
    """Return the conditions, such as ["age = 85+", "sex = M"], of each selected group that has rows."""
    group_rows = pick_row_per_group(group, len(is_selected))
    return [
        [f"{name} = {levels[codes[row]]}" for name, codes, levels in partition]
        for row in group_rows[is_selected & (group_rows >= 0)]
    ]


def _join_outermost_labels(groups: list[list[str]]) -> list[str]:
    """Return the joined conditions of each of `groups` that is not contained in an earlier one."""
    conditions_by_label: dict[str, set[str]] = {}
    for conditions in groups:
        if not any(earlier <= set(conditions) for earlier in conditions_by_label.values()):
            conditions_by_label[", ".join(conditions)] = set(conditions)
    return list(conditions_by_label)


def _warn_one_sided(labels: list[str], count_property: str, side: str) -> None:
    if labels:
        warn(
            f"Every count {count_property} where {format_values(labels, 20)}. The data bound the rate there "
            f"from {side} only, so its estimate depends on the prior. Consider merging such a level with "
            "another.",
            code="one_sided_level",
        )
