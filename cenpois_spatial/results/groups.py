"""The partition of a problem's rows into the groups that a list of keys defines."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import combine_codes, pick_row_per_group
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.results.group_keys import GroupKey


class Groups(NamedTuple):
    """The non-empty groups of rows, in label order with the last key varying fastest."""

    index: pd.Index
    """The group labels, with a level for each key."""
    rows: np.ndarray
    """The indices of the rows that belong to a group."""
    codes: np.ndarray
    """The group index of each of `rows`."""

    def sum_by_group(self, values: np.ndarray) -> np.ndarray:
        """Return each group's sum of `values`, which has an element for every row of the problem."""
        return np.bincount(self.codes, values[self.rows], len(self.index))

    def build_sum_matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the matrix, shape (groups, rows), that sums each group's rows with `weights`."""
        shape = len(self.index), len(weights)
        matrix = sparse.csr_array((weights[self.rows].astype(float), (self.codes, self.rows)), shape)
        matrix.eliminate_zeros()
        return matrix


def group_rows(keys: Sequence[GroupKey], row_mask: np.ndarray) -> Groups:
    """Return the groups by `keys` of the rows in `row_mask`. Without keys there is one group, "all"."""
    rows = np.flatnonzero(np.all([row_mask, *(key.codes >= 0 for key in keys)], axis=0))
    if not len(rows):
        raise DataError(
            f"No row has a value in {format_values(key.name for key in keys)}, so there are no groups.",
            code="no_groups",
        )
    codes = combine_codes([key.codes[rows] for key in keys], len(rows))
    representative_rows = rows[pick_row_per_group(codes, int(codes.max()) + 1)]
    levels = [key.labels.take(key.codes[representative_rows]).rename(key.name) for key in keys]
    if len(levels) > 1:
        return Groups(pd.MultiIndex.from_arrays(levels), rows, codes)
    return Groups(levels[0] if levels else pd.Index(["all"]), rows, codes)


def find_parent_groups(index: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Return the parent code of each group in the sorted `index`, and the labels of the parents.

    A group's parent is its label without the last level. A single-level index has one parent, "all".
    """
    if index.nlevels == 1:
        return np.zeros(len(index), dtype=np.intp), pd.Index(["all"])
    starts_parent = np.append(True, np.diff(np.array(index.codes[:-1])).any(axis=0))
    return np.cumsum(starts_parent) - 1, index.droplevel(-1)[starts_parent]
