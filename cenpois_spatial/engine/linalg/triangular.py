"""Kernels on a supernodal Cholesky factor L. They read only its first `interior_size` columns.

`factor` is the array of L's values, and `x` is a C-ordered array of shape (size, n), which BLAS sees
transposed. Inner loops use unsigned indices, which skip Numba's check for negative ones and so vectorise.
"""

import numpy as np

from cenpois_spatial.engine.linalg.blas import (
    LOWER,
    NO_TRANSPOSE,
    NON_UNIT,
    RIGHT,
    TRANSPOSE,
    dgemm,
    dsyrk,
    dtrsm,
    get_pointer,
)
from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.solvers.base import Supernodes

# In a solve, BLAS is faster than a loop for supernodes with at least this many columns.
_MIN_BLAS_WIDTH = 4
# In an update of the corner, BLAS is faster than a loop above this width × (border rows)².
_MIN_BLAS_UPDATE_OPERATIONS = 200


@kernel
def search_entries(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the index of each entry (`rows`, `columns`) in a sorted CSC matrix, by binary search."""
    entry_indices = np.empty(len(rows), np.int64)
    for entry in range(len(rows)):
        column = columns[entry]
        low, length = np.int64(indptr[column]), indptr[column + 1] - indptr[column]
        while length > 1:
            half = length >> 1
            low += half * (indices[low + half] <= rows[entry])  # branchless
            length -= half
        entry_indices[entry] = low
    return entry_indices


@kernel
def get_node_extent(supernodes: Supernodes, node: int, interior_size: int) -> tuple[int, int, int, int, int]:
    """Return a supernode's first column, its interior width, its height, and its row and value offsets."""
    column_start, row_start, value_start, _ = supernodes
    column, row_offset = column_start[node], row_start[node]
    width, height = min(column_start[node + 1], interior_size) - column, row_start[node + 1] - row_offset
    # Adding 0 widens an index to 64 bits.
    return column + 0, width, height + 0, row_offset + 0, value_start[node] + 0


@kernel
def add_scaled(
    target: np.ndarray, target_start: int, scale: float, source: np.ndarray, source_start: int, length: int
) -> None:
    """Add `scale` times `length` consecutive elements of `source` to as many of `target`."""
    for k in range(np.uint64(length)):
        target[np.uint64(target_start) + k] += scale * source[np.uint64(source_start) + k]


@kernel
def eliminate_interior(
    supernodes: Supernodes, interior_size: int, factor: np.ndarray, corner: np.ndarray
) -> float:
    """Replace `corner` by its Schur complement, and return the log determinant of the interior.

    Only the upper triangle of `corner` is read.
    """
    rows, log_det, update = supernodes.rows, 0.0, np.empty(corner.size)
    for node in range(len(supernodes.column_start) - 1):
        _, width, height, row_offset, value_offset = get_node_extent(supernodes, node, interior_size)
        if width <= 0:
            break
        for j in range(width):
            log_det += 2 * np.log(factor[value_offset + j * (height + 1)])
        border_start = height
        while rows[row_offset + border_start - 1] >= interior_size:
            border_start -= 1
        border_count = height - border_start
        if width * border_count * border_count > _MIN_BLAS_UPDATE_OPERATIONS:
            panel, product = get_pointer(factor, value_offset + border_start), get_pointer(update, 0)
            dsyrk((LOWER, NO_TRANSPOSE, border_count, width, 1.0, panel, height, 0.0, product, border_count))
        else:
            for k in range(border_count):
                for i in range(k, border_count):
                    total = 0.0
                    for j in range(value_offset + border_start, value_offset + width * height, height):
                        total += factor[j + k] * factor[j + i]
                    update[k * border_count + i] = total
        for k in range(border_count):
            corner_row = rows[row_offset + border_start + k] - interior_size
            for i in range(k, border_count):
                corner_column = rows[row_offset + border_start + i] - interior_size
                corner[corner_row, corner_column] -= update[k * border_count + i]
    for i in range(len(corner)):
        for j in range(i):
            corner[i, j] = corner[j, i]
    return log_det


@kernel
def _find_max_height(supernodes: Supernodes) -> int:
    """Return the largest number of rows in a supernode."""
    row_start, max_height = supernodes.row_start, 0
    for node in range(np.uint64(len(row_start) - 1)):
        max_height = max(max_height, row_start[node + np.uint64(1)] - row_start[node])
    return max_height


@kernel
def solve_forward(supernodes: Supernodes, interior_size: int, factor: np.ndarray, x: np.ndarray) -> None:
    """Replace `x` by L⁻¹x, where L has the identity in the border's columns."""
    rows, n, x_flat = supernodes.rows, x.shape[1], x.ravel()
    buffer = np.empty(_find_max_height(supernodes) * n)
    for node in range(len(supernodes.column_start) - 1):
        column, width, height, row_offset, value_offset = get_node_extent(supernodes, node, interior_size)
        if width <= 0:
            break
        if n > 1 and width >= _MIN_BLAS_WIDTH:
            triangle, panel = get_pointer(factor, value_offset), get_pointer(factor, value_offset + width)
            x_node, x_panel = get_pointer(x_flat, column * n), get_pointer(buffer, 0)
            m = height - width
            dtrsm((RIGHT, LOWER, TRANSPOSE, NON_UNIT, n, width, 1.0, triangle, height, x_node, n))
            dgemm((NO_TRANSPOSE, TRANSPOSE, n, m, width, 1.0, x_node, n, panel, height, 0.0, x_panel, n))
            for i in range(m):
                add_scaled(x_flat, rows[row_offset + width + i] * n, -1.0, buffer, i * n, n)
        elif n > 1:
            for j in range(width):
                source, offset = (column + j) * n, value_offset + j * height
                for k in range(source, source + n):
                    x_flat[np.uint64(k)] /= factor[offset + j]
                for i in range(j + 1, height):
                    add_scaled(x_flat, rows[row_offset + i] * n, -factor[offset + i], x_flat, source, n)
        else:
            for i in range(height):
                buffer[np.uint64(i)] = x_flat[np.uint32(rows[np.uint64(row_offset + i)])]
            for j in range(width):
                pivot_index = value_offset + j * (height + 1)
                buffer[j] /= factor[pivot_index]
                add_scaled(buffer, j + 1, -buffer[j], factor, pivot_index + 1, height - j - 1)
            for i in range(height):
                x_flat[np.uint32(rows[np.uint64(row_offset + i)])] = buffer[np.uint64(i)]


@kernel
def solve_backward(supernodes: Supernodes, interior_size: int, factor: np.ndarray, x: np.ndarray) -> None:
    """Replace `x` by L'⁻¹x, where L has the identity in the border's columns."""
    rows, n, x_flat = supernodes.rows, x.shape[1], x.ravel()
    buffer = np.empty(_find_max_height(supernodes) * n)
    for node in range(len(supernodes.column_start) - 2, -1, -1):
        column, width, height, row_offset, value_offset = get_node_extent(supernodes, node, interior_size)
        if width <= 0:
            continue
        if n > 1 and width >= _MIN_BLAS_WIDTH:
            triangle, panel = get_pointer(factor, value_offset), get_pointer(factor, value_offset + width)
            x_node, x_panel = get_pointer(x_flat, column * n), get_pointer(buffer, 0)
            m = height - width
            for i in range(m):
                buffer_start, x_start = np.uint64(i * n), np.uint64(rows[row_offset + width + i] * n)
                for k in range(np.uint64(n)):
                    buffer[buffer_start + k] = x_flat[x_start + k]
            dgemm((NO_TRANSPOSE, NO_TRANSPOSE, n, width, m, -1.0, x_panel, n, panel, height, 1.0, x_node, n))
            dtrsm((RIGHT, LOWER, NO_TRANSPOSE, NON_UNIT, n, width, 1.0, triangle, height, x_node, n))
        elif n > 1:
            for j in range(width - 1, -1, -1):
                target, offset = (column + j) * n, value_offset + j * height
                for i in range(j + 1, height):
                    add_scaled(x_flat, target, -factor[offset + i], x_flat, rows[row_offset + i] * n, n)
                for i in range(target, target + n):
                    x_flat[np.uint64(i)] /= factor[offset + j]
        else:
            for i in range(height):
                buffer[np.uint64(i)] = x_flat[np.uint32(rows[np.uint64(row_offset + i)])]
            for j in range(width - 1, -1, -1):
                total, column_offset = 0.0, np.uint64(value_offset + j * height)
                for k in range(np.uint64(j + 1), np.uint64(height)):
                    total += factor[column_offset + k] * buffer[k]
                x_flat[column + j] = buffer[j] = (buffer[j] - total) / factor[value_offset + j * (height + 1)]


@kernel
def propagate_noise(
    supernodes: Supernodes, interior_size: int, first_multiplier: int, factor: np.ndarray, x: np.ndarray
) -> None:
    """Replace `x` by L⁻¹Mx, where M is L without its entries in the multipliers' rows and interior columns.

    The multipliers' rows start at `first_multiplier`. In the other rows L cancels, so they do not change.
    """
    rows, n, x_flat = supernodes.rows, x.shape[1], x.ravel()
    for node in range(len(supernodes.column_start) - 1):
        column, width, height, row_offset, value_offset = get_node_extent(supernodes, node, interior_size)
        i = height - 1
        while width > 0 and rows[row_offset + i] >= first_multiplier:
            for j in range(width):
                scale = -factor[value_offset + j * height + i]
                add_scaled(x_flat, rows[row_offset + i] * n, scale, x_flat, (column + j) * n, n)
            i -= 1
