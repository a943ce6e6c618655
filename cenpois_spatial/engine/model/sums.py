"""Published totals, as a forest of nested sums of censored counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.errors import DataError

# Inference tabulates each possible value of a count in a sum. These limit `high - low`, for one and for all.
_MAX_WIDTH = 100_000
_MAX_TOTAL_WIDTH = 10_000_000


@dataclass(frozen=True)
class NestedSums:
    """Bounds on sums of counts. Any two sums are disjoint or nested, and inner sums come first.

    Sum k adds the counts of `rows[first[k] : last[k]]`, and lies from `low[k]` to `high[k]` inclusive.
    """

    rows: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    low: np.ndarray
    high: np.ndarray
    parent: np.ndarray
    """The index of the smallest sum that contains each sum, or -1."""


class Nesting(NamedTuple):
    """The result of `nest_totals`."""

    low: np.ndarray
    high: np.ndarray
    """The rows' bounds, narrowed by the totals."""
    sums: NestedSums | None
    """The constraints that those bounds do not imply, if there are any."""
    unused: list[int]
    """The indices of the totals that partly overlap a smaller one, or have an infinite upper bound."""


@dataclass(eq=False)
class _Node:
    """A row, which is a leaf, or a total of its `children`, with inclusive bounds on its count."""

    index: int
    """The index of the row, or of the total."""
    low: float
    high: float
    row_count: int = 1
    children: list[_Node] = field(default_factory=list)

    def sum_child_bounds(self) -> tuple[float, float]:
        """Return the smallest and the largest sum that the children's bounds allow."""
        return sum(child.low for child in self.children), sum(child.high for child in self.children)


def nest_totals(
    membership: sparse.csr_array,
    bounds: tuple[np.ndarray, np.ndarray],
    labels: Sequence[str],
    low: np.ndarray,
    high: np.ndarray,
) -> Nesting:
    """Return the totals as nested sums, with the rows' bounds narrowed by them.

    Parameters
    ----------
    membership : csr_array of shape (total_count, row_count)
        The rows that each total adds.
    bounds : tuple of two ndarray of shape (total_count,)
        The lower and upper bounds of the totals.
    labels : sequence of str
        The names of the totals, for messages and to break ties.
    low, high : ndarray of shape (row_count,)
        The bounds of the rows' counts.

    Raises
    ------
    DataError
        If the totals contradict each other, or their counts have too many possible values.
    """
    leaves = {int(row): _Node(int(row), float(low[row]), float(high[row])) for row in set(membership.indices)}
    roots, unused = _build_forest(membership, bounds, labels, leaves)
    forest: list[_Node] = []
    for root in roots:
        _narrow_bounds(root)
        replacements, _ = _prune_tree(root, forest, unused)
        forest.extend(node for node in replacements if node.children)
    low, high = low.copy(), high.copy()
    for row, leaf in leaves.items():
        low[row], high[row] = leaf.low, leaf.high
    sums = _flatten_forest(forest) if forest else None
    if sums is not None:
        _validate_widths((high - low)[sums.rows])
    return Nesting(low, high, sums, sorted(unused))


def _validate_widths(widths: np.ndarray) -> None:
    if widths.sum() > _MAX_TOTAL_WIDTH or widths.max() > _MAX_WIDTH:
        raise DataError(
            f"The hidden counts in the totals have too wide a range: the limit is {_MAX_WIDTH:,} for one and "
            f"{_MAX_TOTAL_WIDTH:,} for all. Give them an upper bound, or use finer totals.",
            code="size_limit",
        )


def _build_forest(
    membership: sparse.csr_array,
    bounds: tuple[np.ndarray, np.ndarray],
    labels: Sequence[str],
    leaves: dict[int, _Node],
) -> tuple[list[_Node], list[int]]:
    """Return the roots of the trees of totals, and the indices of the totals that do not nest.

    Smaller totals are more informative per row, so they are added first.
    """
    root_of_row, overlapping = dict(leaves), []
    row_counts = np.diff(membership.indptr)
    for index in sorted(range(len(labels)), key=lambda k: (row_counts[k], labels[k])):
        rows = membership.indices[membership.indptr[index] : membership.indptr[index + 1]].tolist()
        children = list(dict.fromkeys(root_of_row[row] for row in rows))
        if sum(child.row_count for child in children) > len(rows):
            overlapping.append(index)
            continue
        total = _Node(index, float(bounds[0][index]), float(bounds[1][index]), len(rows), children)
        _intersect_with_child_bounds(total, labels[index])
        root_of_row.update(dict.fromkeys(rows, total))
    return [node for node in dict.fromkeys(root_of_row.values()) if node.children], overlapping


def _intersect_with_child_bounds(total: _Node, label: str) -> None:
    """Narrow the bounds of `total` to what its children allow. Raise DataError if no value remains."""
    min_sum, max_sum = total.sum_child_bounds()
    if total.high < min_sum or total.low > max_sum:
        difference = (
            f"{min_sum - total.high:,.0f} less"
            if total.high < min_sum
            else f"{total.low - max_sum:,.0f} more"
        )
        raise DataError(
            f"The total for {label} is at least {difference} than the totals inside it allow. "
            "Check that the totals cover the same areas, years and causes.",
            code="inconsistent_totals",
        )
    total.low, total.high = max(total.low, min_sum), min(total.high, max_sum)


def _narrow_bounds(total: _Node) -> None:
    """Narrow the bounds of each descendant of `total` to what its parent and its siblings allow."""
    min_sum, _ = total.sum_child_bounds()
    for child in total.children:
        child.high = min(child.high, total.high - min_sum + child.low)
    finite_max_sum = sum(child.high for child in total.children if child.high < inf)
    unbounded_children = [child for child in total.children if child.high == inf]
    for child in total.children:
        if not unbounded_children:
            child.low = max(child.low, total.low - finite_max_sum + child.high)
        elif unbounded_children == [child]:
            child.low = max(child.low, total.low - finite_max_sum)
        if child.children:
            _narrow_bounds(child)


def _prune_tree(node: _Node, forest: list[_Node], unused: list[int]) -> tuple[list[_Node], float]:
    """Remove the exact counts and the redundant totals from the tree at `node`.

    An exact total is independent of its parent, so it moves to `forest`. An unbounded total that is not
    redundant is recorded in `unused`. Returns the nodes that replace `node` among its parent's children, and
    the known count to subtract from the parent.
    """
    if not node.children:
        return ([node], 0.0) if node.low < node.high else ([], node.low)
    children: list[_Node] = []
    known_count = 0.0
    for child in node.children:
        replacements, child_known_count = _prune_tree(child, forest, unused)
        children += replacements
        known_count += child_known_count
    node.children, node.low, node.high = children, node.low - known_count, node.high - known_count
    min_sum, max_sum = node.sum_child_bounds()
    if node.high == inf and node.low > min_sum:
        unused.append(node.index)
    if node.high == inf or (node.low <= min_sum and node.high >= max_sum):
        return children, known_count
    if node.low == node.high:
        forest.append(node)
        return [], known_count + node.low
    return [node], known_count


def _flatten_forest(forest: list[_Node]) -> NestedSums:
    """Return the totals in `forest` as arrays, in postorder."""
    rows: list[int] = []
    # Each record holds the fields of `NestedSums` after `rows`, of which `parent` is the last.
    records: list[list[float]] = []

    def append_subtree(total: _Node) -> int:
        """Append the rows and the records of the tree at `total`, and return the index of its record."""
        start = len(rows)
        child_indices = [append_subtree(child) for child in total.children if child.children]
        rows.extend(child.index for child in total.children if not child.children)
        for child_index in child_indices:
            records[child_index][-1] = len(records)
        records.append([start, len(rows), total.low, total.high, -1])
        return len(records) - 1

    for root in forest:
        append_subtree(root)
    return NestedSums(np.array(rows), *np.array(records, np.int64).T.copy())
