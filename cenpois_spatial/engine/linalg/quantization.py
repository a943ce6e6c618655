"""A 16-bit format for positive numbers near 1, and weighted sums of values in that format or in float32.

A quantised value is 16 bits of its float32: 6 of the exponent and 10 of the fraction, so the relative
rounding error is at most 0.05%. NumPy's float16 has less range, and is much slower to convert.
"""

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.threads import map_row_slices

# The range that 6 bits of exponent cover.
MIN_QUANTIZED, MAX_QUANTIZED = np.float32(2.0**-32), np.float32(2.0**31)
_MIN_BIT_PATTERN = MIN_QUANTIZED.view(np.uint32)
# The number of the 23 fraction bits of a float32 that are discarded.
_DROPPED_BIT_COUNT = np.uint32(13)
# Adding half of the last retained bit makes the shift round to nearest.
_ROUNDING_OFFSET = np.uint32(1) << (_DROPPED_BIT_COUNT - np.uint32(1))
_SECONDS_PER_VALUE = 5e-10


def quantize_values(values: np.ndarray) -> np.ndarray:
    """Return the 16-bit codes, as uint32, of float32 `values` from `MIN_QUANTIZED` to `MAX_QUANTIZED`."""
    bits = values.view(np.uint32) - (_MIN_BIT_PATTERN - _ROUNDING_OFFSET)
    return np.right_shift(bits, _DROPPED_BIT_COUNT, bits)


def multiply_scaled(matrix: sparse.csr_array, scale: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `matrix @ diag(scale) @ values` in float64. `values` is float32, or quantised as uint16."""
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    weights, product = matrix.data * scale[indices], np.zeros((matrix.shape[0], values.shape[1]))
    is_quantized = values.dtype == np.uint16

    def multiply_columns(columns: slice) -> None:
        _add_product(indptr, indices, weights, values, is_quantized, columns.start, columns.stop, product)

    map_row_slices(multiply_columns, values.shape[1], _SECONDS_PER_VALUE * len(indices))
    return product


@kernel
def _add_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    is_quantized: bool,
    start: int,
    stop: int,
    product: np.ndarray,
) -> None:
    """Add the product of a CSR matrix and `values[:, start:stop]` to the same columns of `product`."""
    for row in range(len(product)):
        target = product[row, start:stop]
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = weights[entry], values[indices[entry], start:stop]
            if is_quantized:
                for k in range(len(source)):
                    bits = np.uint32((np.uint32(source[k]) << _DROPPED_BIT_COUNT) + _MIN_BIT_PATTERN)
                    target[k] += weight * bits.view(np.float32)
            else:
                for k in range(len(source)):
                    target[k] += weight * source[k]
