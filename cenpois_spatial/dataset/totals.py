"""Published totals, converted to constraints on sums of hidden cells."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import (
    add_index_columns,
    combine_codes,
    factorize_sorted,
    flag_within_group_differences,
    pick_row_per_group,
    validate_table,
)
from cenpois_spatial.dataset.censoring import parse_count_intervals
from cenpois_spatial.dataset.problem import Totals
from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.dataset.total_cell_index import TotalCellIndex
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values, warn
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.schema.roles import ColumnRole, has_role

_GRAND_TOTAL_LABEL = "all rows"


@dataclass(frozen=True, kw_only=True)
class _KeyColumn:
    """A column of a table of totals that selects the cells of each total."""

    name: Any
    levels: list[Any]
    codes: np.ndarray
    """Each total's index in `levels`, or -1 where it is empty."""
    cell_codes: np.ndarray
    """Each cell's level code, or -1 where it is unknown."""
    matched_codes: np.ndarray
    """Each total's value as one of `cell_codes`. A value that no cell has gets a new code."""
    matched_fraction: float
    """The fraction of `levels` that the cells have."""


@dataclass(frozen=True)
class _Grouping:
    """The published totals that have values in the same key columns."""

    keys: list[_KeyColumn]
    table_rows: np.ndarray
    """The index of each total in its table."""
    low: np.ndarray
    high: np.ndarray

    def format_labels(self, mask: np.ndarray) -> list[str]:
        """Return a label such as "state = AL & year = 2020" for each total in `mask`."""
        return [
            " & ".join(f"{key.name} = {key.levels[key.codes[row]]}" for key in self.keys)
            or _GRAND_TOTAL_LABEL
            for row in self.table_rows[mask]
        ]

    def compute_groups(self, keys: list[_KeyColumn], cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return codes for the totals and for the cells at the indices `cells`, equal where `keys` are."""
        total_count = len(self.table_rows)
        codes = [np.concatenate([key.matched_codes[self.table_rows], key.cell_codes[cells]]) for key in keys]
        group = combine_codes(codes, total_count + len(cells))
        return group[:total_count], group[total_count:]


@dataclass(frozen=True, kw_only=True)
class _Constraints:
    """The constraints from one `_Grouping`, and the labels of its totals that need a warning."""

    grouping_name: str
    published_count: int
    labels: list[str]
    """The totals that constrain hidden, fitted cells."""
    bounds: np.ndarray
    """The bounds of the sum of each one's members, of shape (2, labels)."""
    member_totals: np.ndarray
    member_rows: np.ndarray
    """Each member's index in `labels`, and in the `Problem`."""
    unmatched_labels: list[str]
    upper_bound_labels: list[str]
    presumed_empty_labels: list[str]


def read_totals(
    totals: Any, cell_index: TotalCellIndex, response: str, exposure_column: Any, censoring: CensoringSpec
) -> tuple[Totals | None, dict[str, Any]]:
    """Return the totals that constrain hidden, fitted cells, or None, and the entry of `Problem.notes`.

    `totals` is the argument of the fit: one table or a sequence of them.
    """
    value_columns = {response, f"{response}_low", f"{response}_high", exposure_column}
    constraints: list[_Constraints] = []
    for table in totals if isinstance(totals, list | tuple) else [totals]:
        if isinstance(table, pd.DataFrame) and len(table) == 0:
            continue
        validate_table(table, "The table of totals")
        low, high = _parse_total_intervals(table, response, censoring)
        keys, unknown_columns = _read_key_columns(table, cell_index, value_columns)
        for grouping in _split_groupings(keys, low, high):
            constraints.append(
                _build_constraints(cell_index, _drop_duplicate_totals(grouping, unknown_columns))
            )
    note = _report_constraints(constraints)
    return _stack_constraints(constraints, cell_index.problem_row_count) if note["used"] else None, note


def _parse_total_intervals(
    table: pd.DataFrame, response: str, spec: CensoringSpec
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds of each total. A numeric `spec.censoring` applies to markers and blanks only."""
    has_bound_columns = f"{response}_low" in table.columns
    if not has_bound_columns and response not in table.columns:
        raise DataError(
            Option("totals"),
            f" needs the column {response!r}; its columns are {format_values(table.columns, 12)}.",
            code="missing_column",
        )
    censoring = spec.censoring
    if has_bound_columns or (
        censoring is not None and not all(isinstance(bound, Real) for bound in censoring)
    ):
        censoring = None
    blank = "missing" if censoring is None or spec.blank is None else spec.blank
    try:
        return parse_count_intervals(
            table, response, CensoringSpec(censoring, blank, spec.markers), numbers_are_exact=True
        )
    except DataError as error:
        raise DataError("In ", Option("totals"), ": ", error, code=error.code) from None


def _read_key_columns(
    table: pd.DataFrame, cell_index: TotalCellIndex, value_columns: set[Any]
) -> tuple[list[_KeyColumn], list[Any]]:
    """Return the key columns of a `table` of totals, and the names that the data and the map lack."""
    cells, keys, unknown_columns = cell_index.cells, [], []
    for name, values in add_index_columns(table).items():
        if name in value_columns or (has_role(name, ColumnRole.NON_KEY) and name not in cells.strata):
            continue
        if values.dtype.name == "geometry" or not (cells.has_column(name) or name == cells.id_column):
            unknown_columns.append(name)
            continue
        codes, levels = factorize_sorted(values.array)
        cell_codes, cell_levels = cell_index.factorize_column(name)
        matches = IdIndex(cell_levels).find_indices(levels)
        matched_levels = np.where(matches >= 0, matches, len(cell_levels) + np.arange(len(levels)))
        keys.append(
            _KeyColumn(
                name=name,
                levels=levels,
                codes=codes,
                cell_codes=cell_codes,
                matched_codes=np.append(matched_levels, -1)[codes],
                matched_fraction=float((matches >= 0).mean()) if levels else 1.0,
            )
        )
    return [key for key in keys if not any(_is_worse_alias(key, other) for other in keys)], unknown_columns


def _is_worse_alias(key: _KeyColumn, other: _KeyColumn) -> bool:
    """Return whether `key` only relabels `other`, as names do codes, and matches fewer cell values."""
    if other.matched_fraction <= key.matched_fraction or len(other.levels) <= 1:
        return False
    return not (
        flag_within_group_differences(key.codes, other.codes + 1)
        | flag_within_group_differences(other.codes, key.codes + 1)
    ).any()


def _split_groupings(keys: list[_KeyColumn], low: np.ndarray, high: np.ndarray) -> list[_Grouping]:
    """Split a table's totals by which `keys` are empty: a total sums over those. Skip missing totals."""
    empty_pattern = combine_codes([(key.codes < 0).astype(np.intp) for key in keys], len(low))
    has_count, groupings = ~np.isnan(low), []
    for pattern in np.unique(empty_pattern[has_count]):
        rows = np.flatnonzero((empty_pattern == pattern) & has_count)
        groupings.append(
            _Grouping([key for key in keys if key.codes[rows[0]] >= 0], rows, low[rows], high[rows])
        )
    return groupings


def _drop_duplicate_totals(grouping: _Grouping, unknown_columns: list[Any]) -> _Grouping:
    """Return `grouping` with one total for each combination of keys.

    Raise `DataError` if totals with the same keys differ, or if `unknown_columns` could distinguish them.
    """
    rows, low, high = grouping.table_rows, grouping.low, grouping.high
    group = combine_codes([key.matched_codes[rows] for key in grouping.keys], len(rows))
    kept_index = pick_row_per_group(group, group.max() + 1)[group]
    is_kept = kept_index == np.arange(len(rows))
    if is_kept.all():
        return grouping
    if unknown_columns or (low != low[kept_index]).any() or (high != high[kept_index]).any():
        remedy = "Keep one"
        if unknown_columns:
            remedy = f"The data and the map lack {format_values(unknown_columns)}: add or rename that"
        raise DataError(
            Option("totals"),
            f" has several rows for {format_values(grouping.format_labels(~is_kept))}. {remedy}, or add them "
            "up.",
            code="duplicate_totals",
        )
    return _Grouping(grouping.keys, rows[is_kept], low[is_kept], high[is_kept])


def _build_constraints(cell_index: TotalCellIndex, grouping: _Grouping) -> _Constraints:
    """Subtract from each total the cells that are not its members: those that are exact or not fitted."""
    total_count = len(grouping.table_rows)
    total_group, cell_group = grouping.compute_groups(grouping.keys, np.arange(len(cell_index.cells)))
    cell_total = pick_row_per_group(total_group, max(total_group.max(), cell_group.max()) + 1)[cell_group]

    def sum_by_total(mask: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Return the sum of `values` over each total's cells in `mask`, or the number of those cells."""
        mask = mask & (cell_total >= 0)
        return np.bincount(cell_total[mask], None if values is None else values[mask], total_count).astype(
            float
        )

    is_member = (cell_index.problem_row >= 0) & (cell_index.low < cell_index.high)
    member_low, member_high = (
        sum_by_total(is_member, cell_index.low),
        sum_by_total(is_member, cell_index.high),
    )
    other_low = sum_by_total(~is_member, cell_index.low)
    other_high = sum_by_total(~is_member, cell_index.high) + _compute_unassigned_bound(cell_index, grouping)
    is_matched = sum_by_total(~cell_index.is_forecast) > 0
    _validate_feasibility(grouping, is_matched, member_low + other_low, member_high + other_high)

    low = np.maximum(grouping.low - other_high, member_low)
    high = np.minimum(grouping.high - other_low, member_high)
    is_used = (sum_by_total(is_member) > 0) & ((low > member_low) | (high < member_high))
    is_member &= (cell_total >= 0) & is_used[cell_total]
    return _Constraints(
        grouping_name=", ".join(str(key.name) for key in grouping.keys) or _GRAND_TOTAL_LABEL,
        published_count=total_count,
        labels=grouping.format_labels(is_used),
        bounds=np.array([low[is_used], high[is_used]]),
        member_totals=(np.cumsum(is_used) - 1)[cell_total[is_member]],
        member_rows=cell_index.problem_row[is_member],
        unmatched_labels=grouping.format_labels(~is_matched),
        upper_bound_labels=grouping.format_labels((member_high > member_low) & np.isinf(other_high)),
        presumed_empty_labels=grouping.format_labels(
            is_used & (sum_by_total(cell_index.is_presumed_empty) > 0)
        ),
    )


def _compute_unassigned_bound(cell_index: TotalCellIndex, grouping: _Grouping) -> np.ndarray:
    """Return the most that each total can include from cells whose value of some key is unknown."""
    is_unknown = [key.cell_codes < 0 for key in grouping.keys]
    # A territory is not on the map, and so has no state, but it is in no state's total.
    cells = np.flatnonzero(np.any(is_unknown, axis=0) & (cell_index.high > 0) & (cell_index.cells.area >= 0))
    unknown_pattern = combine_codes([mask[cells].astype(np.intp) for mask in is_unknown], len(cells))
    bound = np.zeros(len(grouping.table_rows))
    for pattern in np.unique(unknown_pattern):
        pattern_cells = cells[unknown_pattern == pattern]
        known_keys = [key for key in grouping.keys if key.cell_codes[pattern_cells[0]] >= 0]
        total_group, cell_group = grouping.compute_groups(known_keys, pattern_cells)
        bound += np.bincount(cell_group, cell_index.high[pattern_cells], total_group.max() + 1)[total_group]
    return bound


def _validate_feasibility(
    grouping: _Grouping, is_matched: np.ndarray, sum_low: np.ndarray, sum_high: np.ndarray
) -> None:
    """Raise `DataError` if a matched total is outside the range of its cells' sum."""
    is_infeasible = is_matched & ((grouping.high < sum_low) | (grouping.low > sum_high))
    if not is_infeasible.any():
        return
    i = np.argmax(is_infeasible)
    label, *other_labels = grouping.format_labels(is_infeasible)
    raise DataError(
        f"The total for {label} is {_format_range(grouping.low[i], grouping.high[i])}, but its cells add up "
        f"to {_format_range(sum_low[i], sum_high[i])}: it is infeasible.",
        f" So are {len(other_labels):,} more: {format_values(other_labels)}." if other_labels else "",
        " Check the range of the hidden counts, and that both tables cover the same areas, years and causes.",
        ByInterface("", [" ", Option("no_totals", True), " ignores an export's own Total rows."]),
        code="infeasible_total",
    )


def _format_range(low: float, high: float) -> str:
    if low == high:
        return f"{low:.0f}"
    return f"{low:.0f} or more" if high == np.inf else f"{low:.0f} to {high:.0f}"


def _report_constraints(constraints: list[_Constraints]) -> dict[str, Any]:
    """Warn of the totals that are unused or weakened, and return the entry of `Problem.notes`."""
    published_count = sum(part.published_count for part in constraints)
    unmatched_labels = [*part.unmatched_labels for part in constraints]
    if constraints and len(unmatched_labels) == published_count:
        raise DataError(
            f"No total matches a row of the data: {format_values(unmatched_labels)}. Spell the groups as the "
            "data do.",
            code="unmatched_totals",
        )
    if unmatched_labels:
        warn(
            f"{len(unmatched_labels):,} totals match no row of the data and are not used: "
            f"{format_values(unmatched_labels)}.",
            code="unmatched_totals",
        )
    if upper_bound_labels := [*part.upper_bound_labels for part in constraints]:
        warn(
            f"{len(upper_bound_labels):,} totals include cells that are missing or have no row, so they "
            f"bound the hidden counts from above only: {format_values(upper_bound_labels)}.",
            code="upper_bound_totals",
        )
    if presumed_empty_labels := [*part.presumed_empty_labels for part in constraints]:
        warn(
            f"Some strata have no row under {format_values(presumed_empty_labels)}, and are taken to add "
            "nothing to the total. If they can hold cases, pass ",
            [Option("absent", "missing"), "."],
            code="presumed_empty_strata",
        )
    return {
        "given": published_count,
        "used": sum(len(part.labels) for part in constraints),
        "used_by": [part.grouping_name for part in constraints if part.labels],
        "upper_bound_only": len(upper_bound_labels),
        "without_rows": len(unmatched_labels),
    }


def _stack_constraints(constraints: list[_Constraints], row_count: int) -> Totals:
    """Return the `constraints` of all groupings as the `Totals` of a problem with `row_count` rows."""
    offsets = np.cumsum([0, *(len(part.labels) for part in constraints)])
    totals = np.concatenate([part.member_totals + offsets[i] for i, part in enumerate(constraints)])
    rows = np.concatenate([part.member_rows for part in constraints])
    low, high = np.concatenate([part.bounds for part in constraints], axis=1)
    return Totals(
        labels=[*part.labels for part in constraints],
        grouping_names=[part.grouping_name for part in constraints for _ in part.labels],
        members=sparse.csr_array((np.ones(len(rows)), (totals, rows)), shape=(offsets[-1], row_count)),
        low=low,
        high=high,
    )
