"""Takahashi's recursion for the entries of an inverse Σ that lie in the matrix's sparsity pattern.

This is the multifrontal method, run from the root of the supernodal elimination tree. The front of a
supernode is Σ on its rows. With c its columns, b its rows below those, and U = L[b, c]·L[c, c]⁻¹:

    Σ[b, b] is gathered from the parent's front,
    Σ[b, c] = −Σ[b, b]·U,
    Σ[c, c] = (L[c, c]·L[c, c]')⁻¹ − U'·Σ[b, c].

Fronts are column-major blocks in one workspace, and only their lower triangles are valid.
"""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.blas import (
    LEFT,
    LOWER,
    NO_TRANSPOSE,
    NON_UNIT,
    RIGHT,
    TRANSPOSE,
    dgemm,
    dlauum,
    dsymm,
    dtrmm,
    dtrtri,
    get_pointer,
)
from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.solvers.base import Supernodes
from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.engine.linalg.triangular import get_node_extent

# The cost of a supernode is width × height². Above this cost, five BLAS calls are faster than loops.
_MIN_BLAS_COST = 6000
# Gathering a front costs about as much as computing this many of its columns.
_GATHER_COST_IN_COLUMNS = 8.0
# Above this total cost, the tree is split between two threads.
_MIN_PARALLEL_COST = 3e7
_SECONDS_PER_COST = 6e-11
# Limits on the search for that split: its steps, and the subtrees that it assigns to the threads.
_MAX_SPLIT_STEPS = 400
_MAX_SUBTREES = 24


class SupernodeTree(NamedTuple):
    """The elimination tree of the interior supernodes. A link of -1 means none."""

    parent: np.ndarray
    first_child: np.ndarray
    """The child with the highest `descendant_cost`."""
    next_sibling: np.ndarray
    descendant_cost: np.ndarray
    """The total cost of each supernode's descendants."""
    row_in_parent: np.ndarray
    """For each element of `Supernodes.rows`, its row in the parent's front or, for a root, in the corner."""
    entry_row: np.ndarray
    """For each entry of the matrix, its row in its supernode's front."""


class Traversal(NamedTuple):
    """The task of one thread."""

    nodes: np.ndarray
    """The supernodes in order, each after its parent."""
    panel_offset: int
    """The offset of U in the workspace."""


class SelectedInversePlan:
    """The schedule and workspace layout of the recursion for the pattern `lower`. It is thread-safe.

    The top of the tree runs first. In a large tree, two sets of subtrees then run in parallel.
    """

    def __init__(self, supernodes: Supernodes, interior_size: int, lower: sparse.csc_array) -> None:
        self._supernodes, self._interior_size, self._indptr = supernodes, interior_size, lower.indptr
        self._tree = tree = SupernodeTree(
            *_build_tree(supernodes, interior_size, lower.indptr, lower.indices)
        )
        self._total_cost = tree.descendant_cost[tree.parent < 0].sum()
        node_count, corner_size = len(tree.parent), (lower.shape[0] - interior_size) ** 2
        roots_by_thread = _split_tree(tree)
        is_subtree_root = np.zeros(node_count, bool)
        is_subtree_root[roots_by_thread[0] + roots_by_thread[1]] = True
        # The workspace holds the corner, the fronts of the subtrees' roots, and then each traversal's stacks.
        front_sizes = np.diff(supernodes.row_start)[:node_count][is_subtree_root].astype(np.int64) ** 2
        self._front_offsets = np.zeros(node_count, np.int64)
        self._front_offsets[is_subtree_root] = corner_size + np.cumsum(front_sizes) - front_sizes
        workspace_size = corner_size + int(front_sizes.sum())
        self.traversals = []
        for parents in ([-1], *filter(None, roots_by_thread)):
            start_nodes = np.flatnonzero(np.isin(tree.parent, parents))
            nodes, panel_offset, workspace_size = _plan_traversal(
                supernodes,
                interior_size,
                tree,
                is_subtree_root,
                start_nodes,
                self._front_offsets,
                workspace_size,
            )
            self.traversals.append(Traversal(nodes, panel_offset))
        self._workspace_size = workspace_size
        # Workspaces are reused, since the first write to new memory is slow.
        self._idle_workspaces: list[np.ndarray] = []

    def fill_inverse(self, factor: np.ndarray, corner_inverse: np.ndarray, inverse: np.ndarray) -> None:
        """Write Σ to `inverse` at the interior columns' entries, from L's values and Σ on the border."""
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = np.empty(self._workspace_size)
        workspace[: corner_inverse.size] = corner_inverse.ravel()
        layout = self._supernodes, self._interior_size, self._tree, self._front_offsets, self._indptr

        def run_traversal(traversal: Traversal) -> None:
            _compute_fronts(*layout, *traversal, factor, workspace, inverse)

        run_traversal(self.traversals[0])
        map_parallel(run_traversal, self.traversals[1:], _SECONDS_PER_COST * self._total_cost)
        self._idle_workspaces.append(workspace)

    def release_workspace(self) -> None:
        """Free the workspaces that are kept for later calls of `fill_inverse`."""
        self._idle_workspaces.clear()


def _split_tree(tree: SupernodeTree) -> list[list[int]]:
    """Return the roots of the subtrees for each of two threads. Both lists are empty for a small tree.

    Each step replaces the costliest subtree by its children. The split with the least elapsed time is kept.
    """
    costs, roots = tree.descendant_cost, np.flatnonzero(tree.parent < 0)
    total_cost = best_elapsed = costs[roots].sum()
    best_split: list[list[int]] = [[], []]
    heap = sorted((-costs[node], int(node)) for node in roots) if total_cost > _MIN_PARALLEL_COST else []
    for _ in range(_MAX_SPLIT_STEPS):
        if not heap or -heap[0][0] < total_cost / _MAX_SUBTREES:
            break
        split: list[list[int]] = [[], []]
        loads = [0.0, 0.0]
        for _, node in heapq.nsmallest(_MAX_SUBTREES, heap):
            thread = int(loads[1] < loads[0])
            split[thread].append(node)
            loads[thread] += costs[node]
        if total_cost - min(loads) < best_elapsed:
            best_elapsed, best_split = total_cost - min(loads), split
        child = tree.first_child[heapq.heappop(heap)[1]]
        while child >= 0:
            heapq.heappush(heap, (-costs[child], int(child)))
            child = tree.next_sibling[child]
    return best_split


@kernel
def _build_tree(supernodes: Supernodes, interior_size: int, indptr: np.ndarray, indices: np.ndarray) -> tuple:
    """Return the fields of the `SupernodeTree`, for the matrix with the CSC pattern `indptr`, `indices`."""
    rows, size, node_count = supernodes.rows, len(indptr) - 1, 0
    while supernodes.column_start[node_count] < interior_size:
        node_count += 1
    node_of_column, front_row, cost = np.full(size, -1), np.zeros(size, np.int32), np.zeros(node_count)
    parent = np.full(node_count, -1)
    first_child, next_sibling = np.full(node_count, -1), np.full(node_count, -1)
    row_in_parent, entry_row = np.zeros(len(rows), np.uint32), np.zeros(len(indices), np.uint32)
    for node in range(node_count - 1, -1, -1):
        column, width, height, row_offset, _ = get_node_extent(supernodes, node, interior_size)
        for k in range(width):
            node_of_column[column + k] = node
        if width < height and node_of_column[rows[row_offset + width]] >= 0:
            parent[node] = parent_node = node_of_column[rows[row_offset + width]]
            first_child[parent_node], next_sibling[node] = node, first_child[parent_node]
        else:
            for k in range(row_offset + width, row_offset + height):
                row_in_parent[k] = rows[k] - interior_size
    for node in range(node_count):
        column, width, height, row_offset, _ = get_node_extent(supernodes, node, interior_size)
        for k in range(height):
            front_row[rows[row_offset + k]] = k
        for entry in range(indptr[column], indptr[column + width]):
            entry_row[entry] = front_row[indices[entry]]
        child, previous_child = first_child[node], -1
        while child >= 0:
            _, child_width, child_height, child_offset, _ = get_node_extent(supernodes, child, interior_size)
            for k in range(child_offset + child_width, child_offset + child_height):
                row_in_parent[k] = front_row[rows[k]]
            cost[node] += cost[child] + (child_width + _GATHER_COST_IN_COLUMNS) * child_height * child_height
            next_child = next_sibling[child]
            if cost[child] > cost[first_child[node]]:
                # The costliest child is listed first and so visited last, which keeps the stacks small.
                next_sibling[previous_child], next_sibling[child] = next_child, first_child[node]
                first_child[node] = child
            else:
                previous_child = child
            child = next_child
    return parent, first_child, next_sibling, cost, row_in_parent, entry_row


@kernel
def _plan_traversal(
    supernodes: Supernodes,
    interior_size: int,
    tree: SupernodeTree,
    is_subtree_root: np.ndarray,
    start_nodes: np.ndarray,
    front_offsets: np.ndarray,
    workspace_start: int,
) -> tuple[np.ndarray, int, int]:
    """Plan a depth-first traversal from `start_nodes` that does not descend below a subtree's root.

    Fills `front_offsets` from `workspace_start` on. Fronts alternate between two stacks by depth, so that a
    parent's is on top when its last child has read it. Returns the supernodes in order, the offset of U, and
    the end of the workspace used.
    """
    parent, first_child, next_sibling = tree.parent, tree.first_child, tree.next_sibling
    visited, pending = np.empty(len(parent), np.int64), np.empty(len(parent), np.int64)
    stack_of_node = np.full(len(parent), 0)
    stack_tops, stack_sizes = np.zeros(2, np.int64), np.zeros(2, np.int64)
    panel_size, visited_count, pending_count = 0, 0, len(start_nodes)
    for k in range(pending_count):
        pending[k] = start_nodes[k]
    while pending_count:
        pending_count -= 1
        visited[visited_count] = node = pending[pending_count]
        visited_count += 1
        _, width, height, _, _ = get_node_extent(supernodes, node, interior_size)
        panel_size = max(panel_size, width * height)
        child, parent_node, stack = first_child[node], parent[node], stack_of_node[node]
        if not is_subtree_root[node]:
            front_offsets[node] = stack_tops[stack]
            stack_sizes[stack] = max(stack_sizes[stack], stack_tops[stack] + height * height)
            if child >= 0:
                stack_tops[stack] += height * height
            while child >= 0:
                pending[pending_count], stack_of_node[child] = child, 1 - stack
                pending_count += 1
                child = next_sibling[child]
        if parent_node >= 0 and not is_subtree_root[parent_node] and first_child[parent_node] == node:
            stack_tops[1 - stack] = front_offsets[parent_node]
    for node in visited[:visited_count]:
        if not is_subtree_root[node]:
            front_offsets[node] += workspace_start + stack_of_node[node] * stack_sizes[0]
    panel_offset = workspace_start + stack_sizes[0] + stack_sizes[1]
    return visited[:visited_count], panel_offset, panel_offset + panel_size


@kernel
def _compute_fronts(
    supernodes: Supernodes,
    interior_size: int,
    tree: SupernodeTree,
    front_offsets: np.ndarray,
    indptr: np.ndarray,
    nodes: np.ndarray,
    panel_offset: int,
    factor: np.ndarray,
    workspace: np.ndarray,
    inverse: np.ndarray,
) -> None:
    """Compute the front of each of `nodes` in order, and copy its entries in the pattern to `inverse`."""
    parent, row_in_parent, entry_row = tree.parent, tree.row_in_parent, tree.entry_row
    for node in nodes:
        column, width, height, row_offset, value_offset = get_node_extent(supernodes, node, interior_size)
        # The corner serves as the parent's front for a root.
        front_offset, parent_offset, parent_height = front_offsets[node], 0, len(indptr) - 1 - interior_size
        if parent[node] >= 0:
            parent_offset = front_offsets[parent[node]]
            parent_height = get_node_extent(supernodes, parent[node], interior_size)[2]
        for k in range(width, height):
            target = np.uint64(front_offset + k * height)
            source = np.uint64(parent_offset + row_in_parent[row_offset + k] * parent_height)
            for i in range(np.uint64(k), np.uint64(height)):
                workspace[target + i] = workspace[source + row_in_parent[np.uint64(row_offset) + i]]
        if width > 2 and width * height * height > _MIN_BLAS_COST:
            _complete_front_with_blas(
                factor, value_offset, width, height, workspace, front_offset, panel_offset
            )
        else:
            _complete_front_with_loops(factor, value_offset, width, height, workspace, front_offset)
        for j in range(width):
            for entry in range(np.uint64(indptr[column + j]), np.uint64(indptr[column + j + 1])):
                inverse[entry] = workspace[np.uint64(front_offset + j * height) + entry_row[entry]]


@kernel
def _complete_front_with_loops(
    factor: np.ndarray, value_offset: int, width: int, height: int, workspace: np.ndarray, front_offset: int
) -> None:
    """Compute the first `width` columns of a front from the others, one column at a time."""
    for j in range(width - 1, -1, -1):
        factor_j, front_j = np.uint64(value_offset + j * height), np.uint64(front_offset + j * height)
        inverse_pivot, diagonal = 1 / factor[factor_j + np.uint64(j)], 0.0
        for i in range(np.uint64(j + 1), np.uint64(height)):
            workspace[front_j + i] = 0.0
        for k in range(np.uint64(j + 1), np.uint64(height)):
            front_k = np.uint64(front_offset) + k * np.uint64(height)
            weight = factor[factor_j + k] * inverse_pivot
            total = workspace[front_k + k] * factor[factor_j + k]
            for i in range(k + np.uint64(1), np.uint64(height)):
                total += workspace[front_k + i] * factor[factor_j + i]
                workspace[front_j + i] -= workspace[front_k + i] * weight
            workspace[front_j + k] -= total * inverse_pivot
            diagonal -= workspace[front_j + k] * weight
        workspace[front_j + np.uint64(j)] = diagonal + inverse_pivot * inverse_pivot


@kernel
def _complete_front_with_blas(
    factor: np.ndarray,
    value_offset: int,
    width: int,
    height: int,
    workspace: np.ndarray,
    front_offset: int,
    panel_offset: int,
) -> None:
    """Compute the first `width` columns of a front from the others, by the module's block formulas."""
    m = height - width
    for j in range(width):
        source, target = np.uint64(value_offset + j * height), np.uint64(front_offset + j * height)
        for i in range(np.uint64(width)):
            workspace[target + i] = factor[source + i] if i >= np.uint64(j) else 0.0
        source, target = source + np.uint64(width), np.uint64(panel_offset + j * m)
        for i in range(np.uint64(m)):
            workspace[target + i] = factor[source + i]
    front_cc, front_bc = get_pointer(workspace, front_offset), get_pointer(workspace, front_offset + width)
    u = get_pointer(workspace, panel_offset)
    dtrtri((LOWER, NON_UNIT, width, front_cc, height, 0))
    if m:
        dtrmm((RIGHT, LOWER, NO_TRANSPOSE, NON_UNIT, m, width, 1.0, front_cc, height, u, m))
        front_bb = get_pointer(workspace, front_offset + width * (height + 1))
        dsymm((LEFT, LOWER, m, width, -1.0, front_bb, height, u, m, 0.0, front_bc, height))
    dlauum((LOWER, width, front_cc, height, 0))
    if m:
        dgemm((TRANSPOSE, NO_TRANSPOSE, width, width, m, -1.0, u, m, front_bc, height, 1.0, front_cc, height))
