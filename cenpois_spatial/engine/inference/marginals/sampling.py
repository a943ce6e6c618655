"""Draws of the rows' η from draws of the latent vector, with row noise and the marginals' skew."""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from cenpois_spatial.engine.inference.marginals.quantiles import (
    MEDIAN,
    NORMAL_SCORES,
    QUANTILE_COUNT,
    map_values,
)
from cenpois_spatial.engine.inference.system import GaussianApproximation
from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.triangular import add_scaled

# The design matrix of a quartic in the normal score.
_VANDERMONDE = np.vander(NORMAL_SCORES, 5, increasing=True)
# A polynomial replaces a row's quantile map if its weighted error at every quantile is below this, in sd.
_POLYNOMIAL_TOLERANCE = 2e-3
# The allowance for the second-order error of moving a quantile, per squared sd that it is moved.
_SECOND_ORDER_ERROR = 0.1
# The weight of the error at each quantile. It decays in the tails, where few draws fall.
_ERROR_WEIGHTS = np.exp(-(NORMAL_SCORES**2) / 8)
# A table of normal quantiles. Indexing it by 16 random bits is several times as fast as NumPy's normal draws.
_NORMAL_TABLE = ndtri((np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.float32)


class RowSampler:
    """The sampler of each row's η, which maps the draws from the quantiles `source` to `target`.

    In most rows `source` is nearly Gaussian and `target` is mildly skewed, so a quartic approximates the map.
    The other rows use `quantiles.map_values`.
    """

    def __init__(self, loading: sparse.csr_array, source: np.ndarray, target: np.ndarray) -> None:
        self._loading, self._source, self._target = loading, source, target
        center = source[:, MEDIAN]
        sd = (source[:, MEDIAN + 1] - source[:, MEDIAN - 1]) / (2 * NORMAL_SCORES[MEDIAN + 1])
        # The map at center + sd × NORMAL_SCORES, by a first-order step from the quantiles of `source`.
        deviations = (source - center[:, None]) / sd[:, None] - NORMAL_SCORES
        mapped = target - deviations * np.gradient(target, NORMAL_SCORES, axis=1)
        least_squares = np.linalg.pinv(_VANDERMONDE).T
        residuals = mapped @ (least_squares @ _VANDERMONDE.T - np.eye(QUANTILE_COUNT))
        errors = np.abs(residuals) / sd[:, None] + _SECOND_ORDER_ERROR * deviations * deviations
        is_polynomial = (errors * _ERROR_WEIGHTS).max(1) < _POLYNOMIAL_TOLERANCE
        # The columns are the center, 1 / sd or 0 if the row has no polynomial, and the five coefficients.
        self._polynomials = np.column_stack([center, is_polynomial / sd, mapped @ least_squares])
        self._interpolated_rows = np.flatnonzero(self._polynomials[:, 1] == 0)

    def draw_eta(
        self,
        latent_deviations: np.ndarray,
        mean: np.ndarray,
        gaussian: GaussianApproximation,
        rng: np.random.Generator,
        unmapped_rows: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return draws of η of shape (rows, draws), and those of the sorted `unmapped_rows` before the map.

        `latent_deviations` has shape (latent, draws). `mean` is the mean of each row's η under `gaussian`.
        """
        loading, draw_count = self._loading, latent_deviations.shape[1]
        eta, unmapped_eta = np.empty((len(mean), draw_count)), np.empty((len(unmapped_rows), draw_count))
        noise_sd = np.sqrt(gaussian.shrinkage * gaussian.noise_variance)
        seed = rng.integers(1 << 63, dtype=np.uint64)
        row_arrays = loading.indptr, loading.indices, loading.data, mean, gaussian.shrinkage, noise_sd
        _fill_draws(
            row_arrays,
            latent_deviations,
            seed,
            _NORMAL_TABLE,
            self._polynomials,
            unmapped_rows,
            unmapped_eta,
            eta,
        )
        rows = self._interpolated_rows
        interpolated_eta = eta[rows]
        map_values(interpolated_eta, self._source[rows], self._target[rows])
        eta[rows] = interpolated_eta
        return eta, unmapped_eta


@kernel
def _fill_draws(
    row_arrays: tuple,
    latent_deviations: np.ndarray,
    state: np.uint64,
    normal_table: np.ndarray,
    polynomials: np.ndarray,
    unmapped_rows: np.ndarray,
    unmapped_eta: np.ndarray,
    eta: np.ndarray,
) -> None:
    """Fill `unmapped_eta` with mean + shrinkage × A·deviation + noise, and `eta` with its polynomial map.

    Beyond the outermost normal score only the linear term of a polynomial continues to grow.
    """
    row_starts, columns, values, mean, shrinkage, noise_sd = row_arrays
    draw_count, flat_deviations, max_score = eta.shape[1], latent_deviations.ravel(), NORMAL_SCORES[-1]
    unmapped_count = 0
    # Each 64-bit output gives four normal values, so the buffer has room for three extra ones.
    draws = np.empty(draw_count + 3)
    for row in range(len(eta)):
        for k in range(0, draw_count, 4):
            state += np.uint64(0x9E3779B97F4A7C15)  # The increment of SplitMix64.
            bits = _mix_state(state)
            for j in range(4):
                normal = normal_table[np.uint16(bits >> np.uint64(16 * j))]
                draws[np.uint64(k + j)] = mean[row] + noise_sd[row] * normal
        for entry in range(row_starts[row], row_starts[row + 1]):
            weight = shrinkage[row] * values[entry]
            add_scaled(draws, 0, weight, flat_deviations, columns[entry] * draw_count, draw_count)
        if unmapped_count < len(unmapped_rows) and unmapped_rows[unmapped_count] == row:
            for k in range(draw_count):
                unmapped_eta[unmapped_count, k] = draws[k]
            unmapped_count += 1
        center, scale, c0, c1, c2, c3, c4 = polynomials[row]
        for i in range(np.uint64(draw_count)):
            z = (draws[i] - center) * scale
            clipped = min(max(z, -max_score), max_score)
            mapped = c0 + c1 * z + clipped * clipped * (c2 + clipped * (c3 + clipped * c4))
            eta[np.uint64(row), i] = mapped if scale else draws[i]


@kernel
def _mix_state(state: np.uint64) -> np.uint64:
    """Return the output of the SplitMix64 generator (Steele, Lea and Flood, 2014) for `state`."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
