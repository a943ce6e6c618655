"""Joint posterior draws of the rows' rates. They are cached, so tables with one seed share their draws."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.engine.inference.draws import DrawBatch, draw_batches
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.inference.prediction import NewRows
from cenpois_spatial.engine.linalg.quantization import (
    MAX_QUANTIZED,
    MIN_QUANTIZED,
    multiply_scaled,
    quantize_values,
)
from cenpois_spatial.engine.linalg.threads import limit_blas_threads, map_row_slices
from cenpois_spatial.errors import DataError

type Seed = int | np.random.Generator | None

DEFAULT_DRAW_COUNT = 1000
# The maximum size of an array of draws that is held at full precision: 4 GB as float64.
MAX_DRAW_VALUES = 500_000_000
# The maximum rows × draws that are stored when more than the default draws are requested: 4 GB at 16 bits.
_MAX_STORED_VALUES = 2_000_000_000
# Above this many rows × draws, which is 1 GB as float32, the draws are quantised to 16 bits.
_MAX_FLOAT32_VALUES = 250_000_000
# The number of values that are converted at once, chosen to fit in the CPU cache.
_CHUNK_VALUE_COUNT = 125_000
# The estimated time to store one draw of one row, which decides whether threads are used.
_SECONDS_PER_VALUE = 5e-9
# The upper bound on η, below which exp(η) is finite in float32.
_MAX_ETA = 80.0
# The lower bound on a row's scale, which is a divisor.
_MIN_SCALE = 1e-30
# The cache name of the draws of the fit's own rows.
_FITTED_ROWS = "fitted rows"


def create_generator(seed: Seed) -> np.random.Generator:
    """Return the random generator for `seed`, or raise `DataError` if `seed` is invalid."""
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise DataError(
            f"seed= must be a non-negative integer, not {seed!r}.", code="invalid_argument"
        ) from None


@dataclass(frozen=True)
class RowDraws:
    """Each row's rate in each draw, stored as ``scale[:, None] * relative_rates``."""

    scale: np.ndarray
    """A typical rate of each row, shape (rows,)."""
    relative_rates: np.ndarray
    """The rates divided by `scale`, shape (rows, draws), as float32 or quantised to uint16."""
    mean: np.ndarray
    """The posterior mean rate of each row, shape (rows,)."""

    @property
    def draw_count(self) -> int:
        """The number of draws."""
        return self.relative_rates.shape[1]

    @classmethod
    def from_mean(cls, mean: np.ndarray) -> Self:
        """Return a single draw equal to `mean`. A linear function of it is that function's posterior mean."""
        return cls(mean, np.ones((len(mean), 1), np.float32), mean)

    def select_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the rates of the rows at the indices `rows`, shape (len(rows), draws)."""
        shape = len(rows), len(self.scale)
        selection_matrix = sparse.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), shape)
        return self.compute_weighted_sums(selection_matrix)

    def compute_weighted_sums(self, weight_matrix: sparse.csr_array) -> np.ndarray:
        """Return ``weight_matrix @ rates``, shape (groups, draws), for weights of shape (groups, rows)."""
        return multiply_scaled(weight_matrix, self.scale, self.relative_rates)


class _RowDrawsBuilder:
    """An accumulator that converts batches of η to rates, and stores them in order of arrival."""

    def __init__(
        self, row_count: int, draw_count: int, compute_rates: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        value_count = row_count * draw_count
        if draw_count > DEFAULT_DRAW_COUNT:
            validate_size(value_count, _MAX_STORED_VALUES, "rows × draws", "Use a smaller draws=.")
        self._is_quantized = value_count > _MAX_FLOAT32_VALUES
        dtype = np.uint16 if self._is_quantized else np.float32
        self._relative_rates = np.empty((row_count, draw_count), dtype)
        self._scale = np.empty(row_count, np.float32)
        self._rate_sums = np.zeros(row_count)
        self._compute_rates = compute_rates
        self._stored_draw_count = 0

    def add_batch(self, eta: np.ndarray) -> None:
        """Store the rates of a batch of linear predictors `eta`, shape (rows, batch size)."""
        batch_size = eta.shape[1]
        rows_per_chunk = _CHUNK_VALUE_COUNT // batch_size + 1

        def store_rows(rows: slice) -> None:
            for start in range(rows.start, rows.stop, rows_per_chunk):
                self._store_chunk(eta, slice(start, min(start + rows_per_chunk, rows.stop)))

        map_row_slices(store_rows, len(eta), _SECONDS_PER_VALUE * batch_size)
        self._stored_draw_count += batch_size

    def _store_chunk(self, eta: np.ndarray, rows: slice) -> None:
        """Store the rates of ``eta[rows]``. The first batch's mean rates become the scale of those rows."""
        batch_size = eta.shape[1]
        rates = self._compute_rates(eta[rows].astype(np.float32))
        self._rate_sums[rows] += np.einsum("ij->i", rates)
        if not self._stored_draw_count:
            self._scale[rows] = np.maximum(self._rate_sums[rows] / batch_size, _MIN_SCALE)
        rates /= self._scale[rows, None]
        np.clip(rates, MIN_QUANTIZED, MAX_QUANTIZED, rates)
        columns = slice(self._stored_draw_count, self._stored_draw_count + batch_size)
        self._relative_rates[rows, columns] = quantize_values(rates) if self._is_quantized else rates

    def build_draws(self, exact_mean: np.ndarray | None = None) -> RowDraws:
        """Return the stored draws, whose `mean` is `exact_mean` or else the sample mean."""
        mean = self._rate_sums / self._stored_draw_count if exact_mean is None else exact_mean
        return RowDraws(self._scale.astype(float), self._relative_rates, mean)


class Sampler:
    """A source of joint draws from a posterior.

    It caches the draws for the latest integer seed and draw count: those of the fit's rows, and those of
    the latest forecast. The cache is not pickled.
    """

    def __init__(self, posterior: Posterior, progress: bool | str = False) -> None:
        self.posterior = posterior
        self.progress = progress
        self.likelihood = posterior.model.likelihood
        self._cache: dict[tuple[int, Seed, Hashable], RowDraws] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampler, (self.posterior, self.progress)

    def compute_rates(self, eta: np.ndarray) -> np.ndarray:
        """Return the inverse link of the linear predictors `eta`, bounded to prevent overflow."""
        return self.likelihood.inverse_link(np.minimum(eta, _MAX_ETA))

    def compute_mean_rates(self, eta_quantiles: np.ndarray) -> np.ndarray:
        """Return the mean rate under each marginal of η in `eta_quantiles`, by quadrature."""
        points, masses = quantiles.compute_quadrature_rule(eta_quantiles)
        return self.compute_rates(points) @ masses

    @cached_property
    def mean_rates(self) -> np.ndarray:
        """Each row's posterior mean rate. It comes from the marginals, so it has no Monte Carlo error."""
        return self.compute_mean_rates(self.posterior.row_quantiles)

    def generate_batches(
        self, draw_count: int, seed: Seed, new_rows: NewRows | None = None
    ) -> Iterator[DrawBatch]:
        """Return an iterator over batches of joint draws, `draw_count` in all, including any `new_rows`."""
        batches = draw_batches(self.posterior, draw_count, create_generator(seed), new_rows)
        return self._report_progress(batches, draw_count)

    def _report_progress(self, batches: Iterator[DrawBatch], draw_count: int) -> Iterator[DrawBatch]:
        """Yield `batches` with BLAS threads limited, and advance a progress bar for each draw."""
        with limit_blas_threads(), show_progress(self.progress, "Drawing", "draws", draw_count) as advance:
            for batch in batches:
                yield batch
                for _ in batch.draw_indices:
                    advance()

    def draw_rates(self, draw_count: int = DEFAULT_DRAW_COUNT, seed: Seed = 0) -> RowDraws:
        """Return draws of the rates of the fit's rows."""
        return self._draw_with_cache(draw_count, seed, {_FITTED_ROWS: None})[0]

    def draw_new_rates(
        self, new_rows: NewRows, draw_count: int, seed: Seed, cache_name: Hashable = None
    ) -> RowDraws:
        """Return draws of the rates of `new_rows`. They are cached only if `cache_name` is given."""
        return self._draw_with_cache(draw_count, seed, {cache_name: new_rows})[0]

    def draw_fitted_and_new_rates(self, new_rows: NewRows, draw_count: int, seed: Seed) -> list[RowDraws]:
        """Return joint draws of the rates of the fit's rows and of `new_rows`, in that order."""
        return self._draw_with_cache(draw_count, seed, {_FITTED_ROWS: None, None: new_rows})

    def _draw_with_cache(
        self, draw_count: int, seed: Seed, row_sets: dict[Hashable, NewRows | None]
    ) -> list[RowDraws]:
        """Return the draws of each of `row_sets`, from the cache where possible.

        `row_sets` maps cache names to new rows, and `_FITTED_ROWS` to None. The name None is never cached.
        """
        draw_count = validate_integer("draws", draw_count, 1)
        is_reproducible = isinstance(seed, Integral)
        cache_keys = {
            name: (draw_count, seed, name) for name in row_sets if is_reproducible and name is not None
        }
        cache = self._cache
        draws = {name: cache[key] for name, key in cache_keys.items() if key in cache}
        if cache_keys.keys() - draws.keys():
            # Evict before drawing: two sets of draws of the same rows may not fit in memory together.
            fitted_key = draw_count, seed, _FITTED_ROWS
            self._cache = cache = {key: value for key, value in cache.items() if key == fitted_key}
        if missing := {name: rows for name, rows in row_sets.items() if name not in draws}:
            draws |= self._draw_row_sets(draw_count, seed, missing)
            self._cache = self._cache | {key: draws[name] for name, key in cache_keys.items()}
        return [draws[name] for name in row_sets]

    def _draw_row_sets(
        self, draw_count: int, seed: Seed, row_sets: dict[Hashable, NewRows | None]
    ) -> dict[Hashable, RowDraws]:
        """Return joint draws of each of `row_sets`, of which at most one holds new rows."""
        builders = {
            name: _RowDrawsBuilder(
                len(self.mean_rates if rows is None else rows.template_rows), draw_count, self.compute_rates
            )
            for name, rows in row_sets.items()
        }
        new_rows = next((rows for rows in row_sets.values() if rows is not None), None)
        for batch in self.generate_batches(draw_count, seed, new_rows):
            for name, builder in builders.items():
                builder.add_batch(batch.eta if name == _FITTED_ROWS else np.asarray(batch.new_eta))
        return {
            name: builder.build_draws(self.mean_rates if name == _FITTED_ROWS else None)
            for name, builder in builders.items()
        }
