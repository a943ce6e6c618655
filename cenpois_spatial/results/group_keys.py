"""Resolution of the `by` argument, which holds column names, Series and mappings, into group codes."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    factorize_sorted,
    flag_within_group_differences,
    has_column,
    make_missing_column_error,
    pick_row_per_group,
)
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.ages import argsort_if_ages
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.results.study import get_area_ids

type ByItem = Hashable | pd.Series | Mapping[Any, Any]
type By = ByItem | Sequence[ByItem] | None

_MAPPING_EXAMPLE = '{"fips": {"27001": "North", "27003": "South"}}'


class GroupKey(NamedTuple):
    """One grouping variable: a label for each row of a problem."""

    name: Any
    """The name of its index level in result tables."""
    codes: np.ndarray
    """Each row's index in `labels`, or -1 for a row in no group."""
    labels: pd.Index
    """The group labels, in the order of result tables."""
    column: Any
    """The column whose values it groups. None for a Series that is aligned with the data's rows."""


def list_by_items(by: By) -> list[Any]:
    """Return the items of `by` as a list. A column name, a Series or a mapping is a single item."""
    if by is None:
        return []
    if pd.api.types.is_list_like(by) and not isinstance(by, pd.Series | pd.DataFrame | Mapping):
        return list(by)  # type: ignore[arg-type]
    return [by]


def resolve_group_keys(problem: Problem, by: By) -> list[GroupKey]:
    """Return a key for each item of `by`. Warn if a named column is missing in fitted rows."""
    keys = []
    for item in list_by_items(by):
        if isinstance(item, pd.Series):
            key = _build_series_key(problem, item)
        elif isinstance(item, Mapping):
            key = _build_mapping_key(problem, item)
        else:
            key = build_column_key(problem, item)
            if missing_count := int((problem.is_fitted & (key.codes < 0)).sum()):
                warn(
                    f"The column {item!r} is empty in {missing_count:,} rows, which belong to no group.",
                    code="missing_group_value",
                )
        keys.append(key)
    return keys


def build_column_key(problem: Problem, name: Any, argument: str = "by=") -> GroupKey:
    """Return the key for the column, time or area id `name`. An error cites `argument` as its source."""
    times = problem.times
    if times and problem.time is not None and isinstance(name, Hashable) and name == times.column:
        return GroupKey(name, problem.time, times.labels, name)
    if has_column(problem.table, name):
        return GroupKey(name, *_factorize_in_display_order(name, problem.table[name].array), name)
    if problem.area is not None and _is_area_name(problem, name):
        return GroupKey(name, problem.area, get_area_ids(problem), name)
    raise make_missing_column_error(name, argument, problem.table)


def _is_area_name(problem: Problem, name: Any) -> bool:
    """Return whether `name` denotes the area ids. "area" does unless the data have such a column."""
    if problem.areas is None or not isinstance(name, Hashable):
        return False
    return name == get_area_ids(problem).name or (name == "area" and not has_column(problem.table, name))


def _factorize_in_display_order(name: Any, values: Any) -> tuple[np.ndarray, pd.Index]:
    """Return the codes and labels of `values`. Age groups are ordered by age, and other labels sorted."""
    codes, labels = factorize_sorted(values)
    order = argsort_if_ages(name, labels)
    # The appended element maps the code -1 to itself.
    new_codes = np.append(np.argsort(order), -1).astype(np.intp)
    return new_codes[codes], pd.Index(labels, tupleize_cols=False)[order]


def _build_mapping_key(problem: Problem, mapping: Mapping[Any, Any]) -> GroupKey:
    """Return the key for a mapping of the form ``{column: {value: group}}``."""
    if len(mapping) != 1 or not isinstance(groups := next(iter(mapping.values())), Mapping | pd.Series):
        raise DataError(
            f"A mapping in by= must name one column and map its values to groups, as in {_MAPPING_EXAMPLE}.",
            code="invalid_group_mapping",
        )
    if isinstance(groups, Mapping):
        groups = pd.Series(list(groups.values()), pd.Index(list(groups), object, tupleize_cols=False))
    return _map_key_to_groups(problem, build_column_key(problem, next(iter(mapping))), groups)


def _build_series_key(problem: Problem, groups: pd.Series) -> GroupKey:
    """Return the key for a Series that is indexed like the data, like the map, or by a column's values."""
    index = groups.index
    if index.equals(problem.input_index):
        return _build_row_aligned_key(problem, groups)
    if has_column(problem.table, index.name):
        return _map_key_to_groups(problem, build_column_key(problem, index.name), groups)
    candidate_columns = [groups.name] if has_column(problem.table, groups.name) else []
    if problem.areas is not None:
        area_ids = get_area_ids(problem)
        if index.equals(problem.areas.frame.index):
            area_key = build_column_key(problem, area_ids.name)
            return _map_key_to_groups(problem, area_key, groups.set_axis(area_ids))
        candidate_columns.append(area_ids.name)
    # The row numbers of a RangeIndex could match small integer ids by accident.
    if not isinstance(index, pd.RangeIndex):
        for column in candidate_columns:
            key = build_column_key(problem, column)
            if (IdIndex(key.labels).find_indices(index) >= 0).any():
                return _map_key_to_groups(problem, key, groups)
    raise DataError(
        "The index of a Series in by= must be the data's index, the map's index, or the values of a column "
        'with that column\'s name, as in regions.set_index("fips")["region"].',
        code="unaligned_group_series",
    )


def _map_key_to_groups(problem: Problem, key: GroupKey, groups: pd.Series) -> GroupKey:
    """Return a coarser key than `key`, by `groups`: a Series from the labels of `key` to group labels."""
    name = groups.name
    if name is None or name == key.name:
        name = "region" if _is_area_name(problem, key.name) else f"{key.name}_group"
    group_codes, group_labels = _factorize_in_display_order(name, groups.array)
    label_indices = IdIndex(key.labels).find_indices(groups.index)
    is_matched = label_indices >= 0
    if not is_matched.any():
        raise DataError(
            f"The mapping in by= has none of the values of {key.name!r}, which are "
            f"{format_values(key.labels)}. Use the form {_MAPPING_EXAMPLE}.",
            code="unmatched_mapping_keys",
        )
    # The last element serves the code -1.
    group_by_label = np.full(len(key.labels) + 1, -1)
    group_by_label[label_indices[is_matched]] = group_codes[is_matched]
    if (is_conflicting := is_matched & (group_by_label[label_indices] != group_codes)).any():
        raise DataError(
            f"The mapping in by= assigns {format_values(groups.index[is_conflicting])} to several groups.",
            code="conflicting_group_assignment",
        )
    if not is_matched.all() and (group_by_label[:-1] < 0).any():
        warn(
            f"The mapping in by= has the keys {format_values(groups.index[~is_matched])}, which are not "
            f"values of {key.name!r}.",
            code="unmatched_mapping_keys",
        )
    return GroupKey(name, group_by_label[key.codes], group_labels, key.name)


def _build_row_aligned_key(problem: Problem, groups: pd.Series) -> GroupKey:
    """Return the key for a Series on the data's index.

    A row that the fit added takes the group of its area, time or stratum: the first of these that determines
    the group of every input row. If none does, it belongs to no group.
    """
    name = "group" if groups.name is None else groups.name
    is_input_row = problem.input_row >= 0
    input_codes, labels = _factorize_in_display_order(name, groups.array)
    codes = np.where(is_input_row, input_codes[problem.input_row], -1)
    if not is_input_row.all():
        for dimension in (problem.area, problem.time, problem.stratum):
            if (
                dimension is not None
                and not flag_within_group_differences(codes[is_input_row], dimension[is_input_row]).any()
            ):
                representative_rows = pick_row_per_group(dimension[is_input_row], dimension.max() + 1)
                codes = np.append(codes[is_input_row], -1)[representative_rows[dimension]]
                break
    return GroupKey(name, codes, labels, None)
