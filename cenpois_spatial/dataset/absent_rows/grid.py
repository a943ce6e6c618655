"""The cells of a grid that have no row."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import validate_size

# The mask takes one byte for each cell.
_MAX_GRID_CELLS = 250_000_000


def find_absent_cells(row_codes: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Return a boolean array of `shape` that is True in each cell that has no row.

    `row_codes[k]` is each row's index on axis k. A row with a negative index is outside the grid.
    """
    validate_size(
        math.prod(map(int, shape)),
        _MAX_GRID_CELLS,
        "combinations of area, time and stratum",
        "Use fewer of one of them.",
    )
    is_in_grid = np.logical_and.reduce([codes >= 0 for codes in row_codes])
    is_absent = np.ones(shape, dtype=bool)
    is_absent[tuple(codes[is_in_grid] for codes in row_codes)] = False
    return is_absent


def list_absent_cells(axes: Sequence[pd.DataFrame], row_codes: Sequence[np.ndarray]) -> pd.DataFrame:
    """Return the labels of the cells that have no row, one cell per row.

    `axes[k]` has one row of labels for each index on axis k. `row_codes` is as in `find_absent_cells`.
    """
    cell_codes = find_absent_cells(row_codes, [len(axis) for axis in axes]).nonzero()
    labels = [axis.iloc[codes].reset_index(drop=True) for axis, codes in zip(axes, cell_codes, strict=True)]
    return pd.concat(labels, axis=1)
