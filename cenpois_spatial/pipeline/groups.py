"""A table and its totals, split into the groups that are fitted separately."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    add_index_columns,
    combine_codes,
    factorize_sorted,
    has_column,
    make_missing_column_error,
    validate_size,
    validate_table,
)
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.geography.ids import IdIndex

MAX_GROUPS = 10_000


class GroupTables(NamedTuple):
    """The rows and the totals of one group."""

    data: pd.DataFrame
    totals: list[pd.DataFrame] | None


def validate_group_columns(data: pd.DataFrame, by: Any, gdf: pd.DataFrame) -> list[str]:
    """Return `by` as a list of distinct names of columns, or of index levels of `data`."""
    validate_table(data, "data=", limit=None)
    names = list(by) if isinstance(by, list | tuple) and by else [by]
    for name in names:
        is_index_level = name is not None and name in list(data.index.names)
        if not (is_index_level or has_column(data, name) or has_column(gdf, name)):
            raise make_missing_column_error(name, Option("by"), data, gdf)
    return list(dict.fromkeys(names))


def split_groups(data: pd.DataFrame, by: list[str], totals: Any) -> dict[Hashable, GroupTables]:
    """Return the tables of each group, in sorted order or in that of the categories."""
    codes, levels = zip(*(factorize_sorted(data[name].array) for name in by), strict=True)
    for name, column_codes in zip(by, codes, strict=True):
        if (column_codes < 0).any():
            raise DataError(
                f"The column {name!r} is empty in rows {format_values(data.index[column_codes < 0])}, so "
                "they are in no group. Fill it in, or drop them.",
                code="missing_group_value",
            )
    group_index = combine_codes(codes, len(data))
    validate_size(
        group_index.max() + 1, MAX_GROUPS, "groups", "Group by a column such as the cause or the sex."
    )
    total_tables = [] if totals is None else list(totals) if isinstance(totals, list | tuple) else [totals]
    coded_totals = [
        _encode_totals(table, by, levels) for table in total_tables if not getattr(table, "empty", False)
    ]
    groups: dict[Hashable, GroupTables] = {}
    for _, rows in sorted(data.groupby(group_index).indices.items()):
        group_codes = [column_codes[rows[0]] for column_codes in codes]
        key = tuple(labels[code] for labels, code in zip(levels, group_codes, strict=True))
        group_totals = [
            table[(total_codes == group_codes).all(axis=1)] for table, total_codes in coded_totals
        ]
        groups[key if len(by) > 1 else key[0]] = GroupTables(data.take(rows), group_totals or None)
    return groups


def _encode_totals(
    totals: pd.DataFrame, by: list[str], levels: tuple[list[Any], ...]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `totals` without the `by` columns, and each total's indices among their `levels`, or -1."""
    validate_table(totals, "The table of totals")
    totals = add_index_columns(totals).reset_index(drop=True)
    if missing := [name for name in by if name not in totals.columns]:
        raise DataError(
            f"The totals have no column {format_values(missing)}. A group is fitted separately, so it needs "
            "its own totals.",
            code="missing_column",
        )
    codes = np.column_stack(
        [IdIndex(labels).find_indices(totals[name]) for name, labels in zip(by, levels, strict=True)]
    )
    if (is_unused := (codes < 0).any(axis=1)).any():
        warn(
            f"{is_unused.sum():,} totals are not used: their {format_values(by)} is empty, as in a total "
            f"over all groups, or is not in the data ({format_values(totals[by].to_numpy()[codes < 0])}).",
            code="unmatched_totals",
        )
    return totals.drop(columns=by), codes
