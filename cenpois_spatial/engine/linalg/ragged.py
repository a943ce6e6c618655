"""Index arithmetic for ragged arrays, which store segments of unequal length in one flat array."""

import numpy as np


def expand_segment_ids(offsets: np.ndarray) -> np.ndarray:
    """Return the segment index of each element, from `offsets` such as the `indptr` of a sparse matrix."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(starts[i], starts[i] + lengths[i])` over all i."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
