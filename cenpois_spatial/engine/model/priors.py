"""Hyperparameters and their priors.

Inference represents each hyperparameter by θ, on a probit scale where its prior is at or near the standard
normal. The posterior then has Gaussian tails even without information from the data, which a log or a logit
scale does not give. Methods that take `theta` work elementwise.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betaln, log_ndtr, ndtr, ndtri_exp

from cenpois_spatial.engine.model.spectrum import Spectrum
from cenpois_spatial.errors import DataError, Option

# The default priors: the sd of a coefficient, P(σ > 1) = 0.01, P(φ < 0.5) = 0.5, and the LKJ shape.
_DEFAULT_COEFFICIENT_SD = 10.0
_DEFAULT_SCALE_TAIL = (1.0, 0.01)
_DEFAULT_PHI_TAIL = (0.5, 0.5)
_DEFAULT_LKJ_SHAPE = 2.0
# The ranges that a user may choose from.
_MIN_COEFFICIENT_SD, _MAX_COEFFICIENT_SD = 1e-6, 1e3
_MAX_LKJ_SHAPE = 1e4

# A bounded hyperparameter stays this far from its bounds, where a precision would be infinite.
_BOUNDARY_MARGIN = 1e-10
# An estimate from the data starts the search for the mode at most at this θ.
_MAX_INITIAL_THETA = 4.0
# The variance of Fisher's z under a correlation's prior is close to 1 / (2·shape − this).
_FISHER_VARIANCE_OFFSET = 0.8
# Below this φ its prior density is flat, and its distance from the base model would lose precision.
_MIN_PHI = 1e-7


@dataclass(frozen=True)
class Hyperparameter:
    """A named hyperparameter, with its prior and its transformation from θ."""

    name: str

    def transform(self, theta: np.ndarray) -> np.ndarray:
        """Return the value on the natural scale, which increases with `theta`."""
        raise NotImplementedError

    def compute_log_prior(self, theta: np.ndarray) -> np.ndarray:
        """Return the log prior density of `theta`. The default is the standard normal."""
        return -0.5 * (theta * theta + np.log(2 * np.pi))

    @property
    def initial_theta(self) -> float:
        """The θ at which the search for the posterior mode starts."""
        return 0.0

    def compute_initial_theta(self, estimate: float) -> float:
        """Return the θ at which the search for the mode starts, given an `estimate` on the natural scale."""
        return self.initial_theta


@dataclass(frozen=True)
class Scale(Hyperparameter):
    """σ raised to `power`, where the standard deviation σ has an exponential prior with `rate`."""

    rate: float
    power: int = 1
    default_theta: float = 0.0
    """The value of `initial_theta`."""

    def transform(self, theta: np.ndarray) -> np.ndarray:
        return (-log_ndtr(-theta) / self.rate) ** self.power

    @property
    def initial_theta(self) -> float:
        return self.default_theta

    def compute_initial_theta(self, estimate: float) -> float:
        return min(-float(ndtri_exp(-self.rate * estimate ** (1 / self.power))), _MAX_INITIAL_THETA)


@dataclass(frozen=True)
class Proportion(Hyperparameter):
    """A proportion with a uniform prior on (0, 1)."""

    def transform(self, theta: np.ndarray) -> np.ndarray:
        return _BOUNDARY_MARGIN + (1 - 2 * _BOUNDARY_MARGIN) * ndtr(theta)


@dataclass(frozen=True)
class Correlation(Hyperparameter):
    """A correlation r with a prior density proportional to (1 − r²)^(shape − 1).

    θ is Fisher's z, divided by an approximation to its prior standard deviation.
    """

    shape: float

    @property
    def _fisher_sd(self) -> float:
        return (2 * self.shape - _FISHER_VARIANCE_OFFSET) ** -0.5

    def transform(self, theta: np.ndarray) -> np.ndarray:
        return (1 - _BOUNDARY_MARGIN) * np.tanh(self._fisher_sd * theta)

    def compute_theta(self, correlation: np.ndarray) -> np.ndarray:
        """Return the θ of `correlation`. This is the inverse of `transform`."""
        return np.arctanh(correlation.clip(_BOUNDARY_MARGIN - 1, 1 - _BOUNDARY_MARGIN)) / self._fisher_sd

    def compute_log_prior(self, theta: np.ndarray) -> np.ndarray:
        log_cosh = np.log(np.cosh(self._fisher_sd * theta))
        return np.log(self._fisher_sd) - betaln(self.shape, 0.5) - 2 * self.shape * log_cosh


@dataclass(frozen=True)
class MixingProportion(Proportion):
    """BYM2's mixing proportion φ, with a penalised complexity prior (Riebler and others, 2016).

    The distance d(φ) from the unstructured model is exponential with `rate`, truncated at φ = 1.
    """

    excess_variances: np.ndarray
    """The eigenvalues of the structured field's covariance, minus 1."""
    multiplicity: np.ndarray
    rate: float
    mass: float
    """The probability that the untruncated exponential gives to d ≤ d(1)."""

    @classmethod
    def from_spectrum(
        cls, name: str, spectrum: Spectrum, bound: float, probability: float
    ) -> MixingProportion:
        """Return φ for a precision's `spectrum`, with P(φ < `bound`) = `probability` before truncation."""
        excess_variances = 1 / spectrum.eigenvalues - 1
        distances, _ = _compute_distance(np.array([bound, 1.0]), excess_variances, spectrum.multiplicity)
        bound_distance, max_distance = distances
        rate = -np.log1p(-probability) / bound_distance
        return cls(name, excess_variances, spectrum.multiplicity, rate, -np.expm1(-rate * max_distance))

    def compute_log_prior(self, theta: np.ndarray) -> np.ndarray:
        phi = np.maximum(self.transform(theta), _MIN_PHI)
        distance, slope = _compute_distance(phi, self.excess_variances, self.multiplicity)
        return super().compute_log_prior(theta) + np.log(self.rate * slope / self.mass) - self.rate * distance


def _compute_distance(
    phi: np.ndarray, excess_variances: np.ndarray, multiplicity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return d(φ) = √Σ(φe − log(1 + φe)), summed over the `excess_variances` e, and its derivative."""
    x = np.multiply.outer(phi, excess_variances)
    distance = np.sqrt((x - np.log1p(x)) @ multiplicity)
    return distance, (excess_variances * x / (1 + x)) @ multiplicity / (2 * distance)


@dataclass(frozen=True)
class CustomPrior(Hyperparameter):
    """A hyperparameter between `min_value` and `max_value`, with a frozen SciPy distribution as its prior."""

    distribution: Any
    min_value: float
    max_value: float

    def transform(self, theta: np.ndarray) -> np.ndarray:
        value = np.where(theta < 0, self.distribution.ppf(ndtr(theta)), self.distribution.isf(ndtr(-theta)))
        return np.clip(value, self.min_value + _BOUNDARY_MARGIN, self.max_value - _BOUNDARY_MARGIN)


class Priors:
    """The default priors, with the user's `overrides` by name."""

    def __init__(self, overrides: Mapping[str, Any] | None = None) -> None:
        if not isinstance(overrides, Mapping | None):
            raise DataError(
                Option("priors"), ' takes a mapping, such as {"sigma": (0.5, 0.01)}.', code="invalid_argument"
            )
        self._overrides = dict(overrides or {})
        self._used_names: set[str] = set()

    def resolve_prior(self, name: str, default: Any) -> Any:
        """Return the override for `name`, or else `default`, and record that the model uses the name."""
        self._used_names.add(name)
        return self._overrides.get(name, default)

    def validate_all_used(self, valid_names: list[str]) -> None:
        """Raise DataError, listing `valid_names`, if the model has not used some override."""
        if unknown_names := [str(name) for name in self._overrides if name not in self._used_names]:
            raise DataError(
                Option("priors"),
                f" names {', '.join(unknown_names)}, which is not a parameter of this model. "
                f"The valid names are: {', '.join(valid_names)}.",
                code="unknown_prior",
            )

    def get_coefficient_sd(self) -> float:
        """Return the prior standard deviation of the coefficients."""
        sd = self.resolve_prior("fixed", _DEFAULT_COEFFICIENT_SD)
        if not isinstance(sd, Real) or not _MIN_COEFFICIENT_SD <= float(sd) <= _MAX_COEFFICIENT_SD:
            raise DataError(
                'priors["fixed"] is the prior sd of the coefficients. It must be a number from '
                f"{_MIN_COEFFICIENT_SD:g} to {_MAX_COEFFICIENT_SD:g}, not {sd!r}.",
                code="invalid_prior",
            )
        return float(sd)

    def make_scale(self, name: str, power: int = 1, initial_theta: float = 0.0) -> Hyperparameter:
        """Return the hyperparameter `name`, which is a standard deviation raised to `power`."""
        prior = self.resolve_prior(name, _DEFAULT_SCALE_TAIL)
        if not isinstance(prior, tuple | list):
            return _make_custom_prior(name, prior, 0.0, np.inf, accepts_pair=True)
        bound, probability = _parse_tail_probability(name, prior, np.inf, f"P({name} > bound)")
        return Scale(name, -np.log(probability) / bound ** (1 / power), power, initial_theta)

    def make_variance(self, name: str) -> Hyperparameter:
        """Return the variance `name`, whose square root has the prior of a standard deviation."""
        return self.make_scale(name, power=2)


class TermPriors:
    """The factory of one term's hyperparameters.

    Parameters
    ----------
    priors : Priors
        The model's priors.
    suffix : str
        The end of each name, as in `sigma[iid(state)]` and `sigma_time`.
    minor : bool
        Whether the search for σ starts at its prior median. Otherwise it starts 1 higher in θ.
    """

    def __init__(self, priors: Priors, suffix: str, *, is_minor: bool = False) -> None:
        self._priors, self._suffix = priors, suffix
        self._initial_theta = 0.0 if is_minor else 1.0
        self._symbol_counts: Counter[str] = Counter()

    def _allocate_name(self, symbol: str) -> str:
        """Return the next name for `symbol`: `rho`, then `rho2` and so on, with the suffix."""
        self._symbol_counts[symbol] += 1
        number = self._symbol_counts[symbol]
        return f"{symbol}{number if number > 1 else ''}{self._suffix}"

    def make_scale(self, level: str | None = None) -> Hyperparameter:
        """Return the standard deviation σ of the term, or of one `level` of it."""
        name = f"sigma{self._suffix}" + ("" if level is None else f"[{level}]")
        return self._priors.make_scale(name, initial_theta=self._initial_theta)

    def make_proportion(self) -> Hyperparameter:
        """Return a ρ between 0 and 1, whose default prior is uniform."""
        name = self._allocate_name("rho")
        prior = self._priors.resolve_prior(name, None)
        return Proportion(name) if prior is None else _make_custom_prior(name, prior, 0.0, 1.0)

    def make_mixing_proportion(self, get_spectrum: Callable[[], Spectrum]) -> Hyperparameter:
        """Return BYM2's φ. `get_spectrum` is called only if the prior needs the ICAR spectrum."""
        name = self._allocate_name("phi")
        prior = self._priors.resolve_prior(name, _DEFAULT_PHI_TAIL)
        if not isinstance(prior, tuple | list):
            return _make_custom_prior(name, prior, 0.0, 1.0, accepts_pair=True)
        bound, probability = _parse_tail_probability(name, prior, 1.0, "P(phi < bound)")
        return MixingProportion.from_spectrum(name, get_spectrum(), bound, probability)

    def make_autocorrelation(self) -> Hyperparameter:
        """Return a ρ between -1 and 1, whose default prior is uniform."""
        name = self._allocate_name("rho")
        prior = self._priors.resolve_prior(name, None)
        return Correlation(name, 1.0) if prior is None else _make_custom_prior(name, prior, -1.0, 1.0)

    def make_partial_correlation(
        self, pair: str, level_count: int, conditioning_count: int
    ) -> Hyperparameter:
        """Return the correlation of `pair` among `level_count` levels, given `conditioning_count` others."""
        name = f"cor{self._suffix}[{pair}]"
        prior = self._priors.resolve_prior(name, None)
        if prior is None:
            return self.make_lkj_correlation(pair, level_count - conditioning_count)
        if conditioning_count:
            raise DataError(
                f'priors["{name}"] cannot be set independently of the other correlations: only those with '
                f'the first level can. Set priors["cor{self._suffix}"], the shape of their joint LKJ prior.',
                code="invalid_prior",
            )
        return _make_custom_prior(name, prior, -1.0, 1.0)

    def make_lkj_correlation(self, pair: str, level_count: int) -> Correlation:
        """Return the correlation of `pair`, with its marginal prior under LKJ on `level_count` levels."""
        name = f"cor{self._suffix}"
        shape = self._priors.resolve_prior(name, _DEFAULT_LKJ_SHAPE)
        if not isinstance(shape, Real) or not 1 <= float(shape) <= _MAX_LKJ_SHAPE:
            raise DataError(
                f'priors["{name}"] is the shape of an LKJ prior. It must be a number from 1 to '
                f"{_MAX_LKJ_SHAPE:,.0f}, not {shape!r}.",
                code="invalid_prior",
            )
        return Correlation(f"{name}[{pair}]", float(shape) - 1 + level_count / 2)


def _make_custom_prior(
    name: str, distribution: Any, min_value: float, max_value: float, *, accepts_pair: bool = False
) -> Hyperparameter:
    """Return a hyperparameter with the prior `distribution`. Raise DataError unless its support is valid."""
    try:
        low, high = distribution.ppf([0.0, 1.0])
    except AttributeError, TypeError:
        low = high = np.nan
    if not min_value <= low < high <= max_value:
        alternative = ", or a pair (bound, probability)" if accepts_pair else ""
        raise DataError(
            f'priors["{name}"] must be a frozen scipy.stats distribution between {min_value:g} and '
            f"{max_value:g}{alternative}.",
            code="invalid_prior",
        )
    return CustomPrior(name, distribution, min_value, max_value)


def _parse_tail_probability(
    name: str, pair: Sequence[Any], max_bound: float, event: str
) -> tuple[float, float]:
    """Return `pair` as (bound, probability). Raise DataError, which quotes `event`, if it is invalid."""
    is_numeric_pair = len(pair) == 2 and all(isinstance(item, Real) for item in pair)
    if not (is_numeric_pair and 0 < pair[0] < max_bound and 0 < pair[1] < 1):
        raise DataError(
            f'priors["{name}"] must be (bound, probability), meaning {event} = probability, with the bound '
            f"between 0 and {max_bound:g} and the probability between 0 and 1. It is {pair!r}.",
            code="invalid_prior",
        )
    return float(pair[0]), float(pair[1])
