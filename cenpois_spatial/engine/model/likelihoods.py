"""Likelihoods of counts that are known to lie in intervals."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from scipy.special import betaln, expit, logit

from cenpois_spatial.engine.linalg.jit import JIT_OPTIONS, compile_cached, kernel
from cenpois_spatial.engine.model import binomial, negative_binomial, poisson
from cenpois_spatial.engine.model.priors import Hyperparameter, Priors

_LOG_PROB_SIGNATURE = types.float64(types.float64, types.float64, types.CPointer(types.float64))
# Counts are floats, and up to this value their sums and midpoints are exact.
_MAX_COUNT = 2.0**52
# The step in the log mean for finite differences.
_DIFFERENCE_STEP = 1e-3
# In truncated sampling, a trial count exceeds twice the mean or twice the lower bound by at most this margin.
_SEARCH_MARGIN = 10
# That mean is capped at exp of this, which is below `_MAX_COUNT`.
_MAX_SEARCH_LOG_MEAN = 35.0
# These limits keep the negative binomial's size and the binomial's logit finite.
_MIN_DISPERSION = 1e-10
_MAX_PROBABILITY = 1 - 1e-6


class Likelihood:
    """The distribution of a count Y, given its exposure E and its linear predictor η.

    Each count is known only to lie in an interval, so a row contributes ``P(low ≤ Y ≤ high | λ)`` with
    ``λ = E·exp(η)``. Under the log link, which the default methods assume, λ is the mean. An exact count has
    ``low == high``, and `high` may be infinite.

    To add a distribution, define `name` and `log_prob` in a subclass, and pass the subclass as ``family=``.
    The other methods have defaults that need only `log_prob`.

    Parameters
    ----------
    priors : Priors, optional
        The model's priors, from which a subclass with hyperparameters builds `hypers`.

    Attributes
    ----------
    name : str
        The name of the family, in summaries and saved fits.
    hypers : sequence of Hyperparameter
        The hyperparameters. The methods receive their values as `hyper_values`, in this order.
    has_trials : bool
        Whether the exposure is a number of trials, and so an upper bound on the count.
    has_overdispersion : bool
        Whether the variance exceeds the Poisson's, as it would with a random effect for each cell.

    Examples
    --------
    The geometric distribution has ``P(Y ≥ y) = rʸ``, with ``r = λ / (1 + λ)``:

    >>> import math
    >>> class Geometric(Likelihood):
    ...     name = "geometric"
    ...
    ...     @staticmethod
    ...     def log_prob(log_mean, mean, row):
    ...         low, high, log_ratio = row[0], row[1], -math.log1p(1 / mean)
    ...         return low * log_ratio + math.log(-math.expm1((high + 1 - low) * log_ratio))
    """

    name: ClassVar[str]
    hypers: Sequence[Hyperparameter] = ()
    has_trials: ClassVar[bool] = False
    has_overdispersion: ClassVar[bool] = False

    def __init__(self, priors: Priors | None = None) -> None:
        pass

    @staticmethod
    def log_prob(log_mean: float, mean: float, row: Any) -> float:
        """Return ``log P(low ≤ Y ≤ high | λ)`` for one row.

        Numba compiles this function, so it must be a static method that is valid in nopython mode.

        Parameters
        ----------
        log_mean : float
            ``log λ = log E + η``.
        mean : float
            ``λ``, passed so that it need not be recomputed.
        row : pointer to float
            One row of `build_row_table`, which supports only indexing. ``row[0]`` is `low` and ``row[1]``
            is `high`.

        Returns
        -------
        float
            The log probability of the interval.
        """
        raise NotImplementedError

    @staticmethod
    def link(rate: np.ndarray) -> np.ndarray:
        """Return the linear predictor for a rate. By default ``η = log(rate)``.

        Parameters
        ----------
        rate : ndarray
            The mean count per unit of exposure.

        Returns
        -------
        ndarray
            η, in the shape of `rate`.
        """
        return np.log(rate)

    @staticmethod
    def inverse_link(eta: np.ndarray) -> np.ndarray:
        """Return the rate for a linear predictor. By default ``rate = exp(η)``.

        Parameters
        ----------
        eta : ndarray
            The linear predictor.

        Returns
        -------
        ndarray
            The mean count per unit of exposure, in the shape of `eta`.
        """
        return np.exp(eta)

    def build_row_table(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return the constants that `log_prob` receives for each row.

        Parameters
        ----------
        low, high : ndarray of shape (row_count,)
            The inclusive bounds of each count.
        exposure : ndarray of shape (row_count,)
            The exposure E.
        hyper_values : sequence of float
            The values of `hypers`.

        Returns
        -------
        ndarray of shape (row_count, column_count)
            `low` and `high`, followed by any columns that a subclass adds.
        """
        return np.column_stack([low, high])

    def compute_quadrature_bounds(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return the log means outside which each row's likelihood decays, and its curvatures there.

        Quadrature spaces its nodes by them. By default the bounds are ``log(low − ½)`` and
        ``log(high + ½)``, and the curvatures are `low` and `high`, as for a Poisson count.

        Parameters
        ----------
        low, high : ndarray of shape (row_count,)
            The inclusive bounds of each count.
        exposure : ndarray of shape (row_count,)
            The exposure E.
        hyper_values : sequence of float
            The values of `hypers`.

        Returns
        -------
        ndarray of shape (row_count, 4)
            The lower bound, the upper bound and their two curvatures. A bound is infinite on a side where
            the likelihood does not decay.
        """
        with np.errstate(divide="ignore"):
            return np.column_stack([np.log(np.maximum(low - 0.5, 0)), np.log(high + 0.5), low, high])

    def compute_initial_eta(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, eta: np.ndarray
    ) -> np.ndarray:
        """Return a starting value of η from each row's count, shrunk toward `eta` by one pseudo-count.

        With m the mean at `eta`, and y the count in the interval that is nearest to m, the rate at `eta` is
        multiplied by ``(y + 1) / (m + 1)``.

        Parameters
        ----------
        low, high : ndarray of shape (row_count,)
            The inclusive bounds of each count.
        exposure : ndarray of shape (row_count,)
            The exposure E.
        eta : ndarray of shape (row_count,)
            The linear predictor to shrink toward.

        Returns
        -------
        ndarray of shape (row_count,)
            The starting values.
        """
        rate = self.inverse_link(eta)
        return self.link(rate * (np.clip(exposure * rate, low, high) + 1) / (exposure * rate + 1))

    @property
    def log_prob_address(self) -> int:
        """The address of the compiled `log_prob`, through which one kernel serves every likelihood."""
        return _compile_log_prob(type(self).log_prob).address

    def compute_log_probs(self, log_mean: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Return `log_prob` for each row.

        Parameters
        ----------
        log_mean : ndarray of shape (row_count,)
            ``log λ`` for each row.
        table : ndarray of shape (row_count, column_count)
            The result of `build_row_table`.

        Returns
        -------
        ndarray of shape (row_count,)
            ``log P(low ≤ Y ≤ high | λ)``.
        """
        arrays = (np.ascontiguousarray(array, float) for array in (log_mean, table))
        return _evaluate_log_probs(self.log_prob_address, *arrays)

    def compute_derivatives(self, log_mean: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the derivatives of the log probability ℓ. The default uses central differences.

        Parameters
        ----------
        log_mean : ndarray of shape (row_count,)
            ``log λ`` for each row.
        table : ndarray of shape (row_count, column_count)
            The result of `build_row_table`.

        Returns
        -------
        score : ndarray of shape (row_count,)
            ``dℓ / d(log λ)``.
        curvature : ndarray of shape (row_count,)
            ``−d²ℓ / d(log λ)²``, or 0 where that is negative.
        """
        step = _DIFFERENCE_STEP
        left, centre, right = (
            self.compute_log_probs(log_mean + shift, table) for shift in (-step, 0.0, step)
        )
        return (right - left) / (2 * step), np.maximum(2 * centre - left - right, 0.0) / step**2

    def sample(
        self, eta: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float], rng: np.random.Generator
    ) -> np.ndarray:
        """Draw one count for each linear predictor.

        Parameters
        ----------
        eta : ndarray
            The linear predictor.
        exposure : ndarray
            The exposure E, which must broadcast to the shape of `eta`.
        hyper_values : sequence of float
            The values of `hypers`.
        rng : numpy.random.Generator
            The random number generator.

        Returns
        -------
        ndarray
            The counts as floats, in the shape of `eta`.
        """
        return self.sample_truncated(np.zeros(1), np.full(1, np.inf), eta, exposure, hyper_values, rng)

    def sample_truncated(
        self,
        low: np.ndarray,
        high: np.ndarray,
        eta: np.ndarray,
        exposure: np.ndarray,
        hyper_values: Sequence[float],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw one count for each linear predictor, conditional on its interval.

        The draw is the smallest y with ``P(low ≤ Y ≤ y) ≥ u·P(low ≤ Y ≤ high)``, for a uniform u. Bisection
        finds it from `log_prob` alone.

        Parameters
        ----------
        low, high : ndarray
            The inclusive bounds of each count, which must broadcast to the shape of `eta`.
        eta : ndarray
            The linear predictor.
        exposure : ndarray
            The exposure E, which must broadcast to the shape of `eta`.
        hyper_values : sequence of float
            The values of `hypers`.
        rng : numpy.random.Generator
            The random number generator.

        Returns
        -------
        ndarray
            The counts as floats, in the shape of `eta`.
        """
        low, high, exposure = (np.broadcast_to(array, eta.shape).ravel() for array in (low, high, exposure))
        log_mean = np.log(exposure) + eta.ravel()

        def compute_log_cdf(rows: np.ndarray | slice, counts: np.ndarray) -> np.ndarray:
            table = self.build_row_table(low[rows], counts, exposure[rows], hyper_values)
            return self.compute_log_probs(log_mean[rows], table)

        log_target = compute_log_cdf(slice(None), high) - rng.exponential(size=len(low))
        lower, upper = low - 1, np.minimum(high, _MAX_COUNT)
        while len(rows := np.flatnonzero(upper - lower > 1)):
            # The draw is seldom near a distant upper bound, so the trial count at most doubles at each step.
            mean = np.exp(np.minimum(log_mean[rows], _MAX_SEARCH_LOG_MEAN))
            max_trial = 2 * np.maximum(lower[rows], mean) + _SEARCH_MARGIN
            trial = np.floor(np.minimum((lower[rows] + upper[rows]) / 2, max_trial))
            is_upper = compute_log_cdf(rows, trial) >= log_target[rows]
            upper[rows[is_upper]], lower[rows[~is_upper]] = trial[is_upper], trial[~is_upper]
        return upper.reshape(eta.shape)


class Poisson(Likelihood):
    """The Poisson distribution, ``P(Y = y) = λʸ·exp(−λ) / y!``."""

    name = "poisson"

    @staticmethod
    def log_prob(log_mean: float, mean: float, row: Any) -> float:
        return poisson.compute_interval_log_prob(log_mean, mean, row[0], row[1])

    def compute_derivatives(self, log_mean: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the score and the curvature, in closed form."""
        low, high = table.T.copy()
        return poisson.compute_interval_derivatives(np.ascontiguousarray(log_mean, float), low, high)

    def sample(
        self, eta: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float], rng: np.random.Generator
    ) -> np.ndarray:
        return rng.poisson(np.minimum(exposure * np.exp(eta), _MAX_COUNT)).astype(float)


class NegativeBinomial(Likelihood):
    """The negative binomial distribution with mean λ and variance ``λ + αλ²``.

    With the size ``r = 1/α``, ``P(Y = y) = Γ(r + y) / (Γ(r)·y!) · rʳ·λʸ / (r + λ)ʳ⁺ʸ``.
    """

    name = "negbin"
    has_overdispersion = True

    def __init__(self, priors: Priors | None = None) -> None:
        self.hypers = ((priors or Priors()).make_variance("alpha"),)

    @staticmethod
    def log_prob(log_mean: float, mean: float, row: Any) -> float:
        return negative_binomial.compute_interval_log_prob(log_mean, mean, row[0], row[1], row[2], row[3])

    @staticmethod
    def _compute_size(hyper_values: Sequence[float]) -> float:
        return 1 / max(hyper_values[0], _MIN_DISPERSION)

    def build_row_table(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return the columns `low`, `high`, the size, and the log coefficient of the count `low`."""
        size = self._compute_size(hyper_values)
        log_coefficients = negative_binomial.compute_log_coefficients(np.array(low, float), size)
        return np.column_stack([low, high, np.full(len(low), size), log_coefficients])

    def compute_quadrature_bounds(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return the Poisson's bounds, with their curvatures capped at the size."""
        size = self._compute_size(hyper_values)
        return np.minimum(
            super().compute_quadrature_bounds(low, high, exposure), [np.inf, np.inf, size, size]
        )

    def sample(
        self, eta: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float], rng: np.random.Generator
    ) -> np.ndarray:
        size = self._compute_size(hyper_values)
        return Poisson().sample(eta, exposure * rng.gamma(size, 1 / size, eta.shape), (), rng)


class Binomial(Likelihood):
    """The binomial distribution, ``P(Y = y) = C(n, y)·pʸ·(1 − p)ⁿ⁻ʸ``.

    The exposure is the number of trials n, and η is the logit of p. So λ is n times the odds, not the mean.
    """

    name = "binomial"
    has_trials = True

    @staticmethod
    def log_prob(log_mean: float, mean: float, row: Any) -> float:
        trials, log_trials = row[2], row[3]
        log_odds, odds = log_mean - log_trials, mean / trials
        return binomial.compute_interval_log_prob(log_odds, odds, row[0], row[1], trials, row[4])

    @staticmethod
    def link(rate: np.ndarray) -> np.ndarray:
        return logit(np.minimum(rate, _MAX_PROBABILITY))

    @staticmethod
    def inverse_link(eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def build_row_table(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return the columns `low`, `high` capped at n, n, log n, and log C(n, low)."""
        log_coefficients = -np.log1p(exposure) - betaln(exposure - low + 1, low + 1)
        return np.column_stack(
            [low, np.minimum(high, exposure), exposure, np.log(exposure), log_coefficients]
        )

    def compute_quadrature_bounds(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float] = ()
    ) -> np.ndarray:
        """Return log λ at p = (low − ½)/n and p = (high + ½)/n, and the curvatures np(1 − p) there."""
        trials = exposure[:, None]
        p = (np.column_stack([low - 0.5, high + 0.5]) / trials).clip(0, 1)
        return np.hstack([logit(p) + np.log(trials), trials * p * (1 - p)])

    def compute_initial_eta(
        self, low: np.ndarray, high: np.ndarray, exposure: np.ndarray, eta: np.ndarray
    ) -> np.ndarray:
        """Return a starting logit for each row, shrunk toward `eta` by one success and one failure."""
        expected = exposure * expit(eta)
        count = np.clip(expected, low, high)
        return eta + np.log((count + 1) / (expected + 1) * (exposure - expected + 1) / (exposure - count + 1))

    def compute_derivatives(self, log_mean: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the score and the curvature, in closed form for exact counts.

        With many trials, finite differences would lose precision for those.
        """
        score, curvature = super().compute_derivatives(log_mean, table)
        low, high, trials, log_trials, _ = table.T
        log_odds, is_exact = log_mean - log_trials, low == high
        expected = trials * expit(log_odds)
        return np.where(is_exact, low - expected, score), np.where(
            is_exact, expected * expit(-log_odds), curvature
        )

    def sample(
        self, eta: np.ndarray, exposure: np.ndarray, hyper_values: Sequence[float], rng: np.random.Generator
    ) -> np.ndarray:
        return rng.binomial(np.rint(exposure).astype(np.int64), expit(eta)).astype(float)


FAMILIES: dict[str, type[Likelihood]] = {
    family.name: family for family in (Poisson, NegativeBinomial, Binomial)
}


@cache
def _compile_log_prob(log_prob: Callable[..., float]) -> Any:
    """Return `log_prob` compiled as a C callback."""
    return compile_cached(partial(numba.cfunc, _LOG_PROB_SIGNATURE, **JIT_OPTIONS), log_prob)


def _define_call_log_prob(
    typing_context: Any, address: Any, log_mean: Any, mean: Any, table: Any, row: Any
) -> Any:
    """Define the intrinsic that calls the `log_prob` at `address`, for one `row` of a C-ordered `table`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address_value, log_mean_value, mean_value, table_value, row_value = arguments
        double = ir.DoubleType()
        array = context.make_array(signature.args[3])(context, builder, table_value)
        row_offset = builder.mul(row_value, builder.extract_value(array.shape, 1))
        function_type = ir.FunctionType(double, [double, double, array.data.type])
        function = builder.inttoptr(address_value, function_type.as_pointer())
        return builder.call(function, [log_mean_value, mean_value, builder.gep(array.data, [row_offset])])

    return types.float64(types.intp, types.float64, types.float64, table, types.intp), generate_code


call_log_prob: Any = intrinsic(_define_call_log_prob)


@kernel
def _evaluate_log_probs(address: int, log_mean: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the `log_prob` at `address` for each row of `table`."""
    log_probs = np.empty(len(log_mean))
    for row in range(len(log_mean)):
        log_probs[row] = call_log_prob(address, log_mean[row], np.exp(log_mean[row]), table, row)
    return log_probs
