"""Weighted samples from a density of θ that is cheap to evaluate. All of them are deterministic."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

# A function from points of shape (points, dimension) to their unnormalized log densities.
type LogDensity = Callable[[np.ndarray], np.ndarray]

# The relative and absolute jitter that keeps a covariance matrix positive definite.
_RELATIVE_JITTER, _ABSOLUTE_JITTER = 1e-6, 1e-24
# Thinning selects points in proportion to this power of their weights, which keeps some from the tails.
_THINNING_EXPONENT = 0.75

# The largest size of an importance sample.
_MAX_SAMPLE_SIZE = 1 << 15
# The proposal's sd is increased by this fraction to cover skewed tails. That loses efficiency in every
# dimension, so above `_MAX_INFLATED_DIMENSION` the fraction falls as 1 / √dimension.
_PROPOSAL_INFLATION, _MAX_INFLATED_DIMENSION = 0.4, 4
# Adaptation stops after this many rounds, or when the proposal moves by less than this `Whitening` distance.
_MAX_ADAPTATIONS, _ADAPTATION_TOLERANCE = 6, 0.35
# With a smaller effective size per dimension, the weights are mixed with this fraction of uniform ones.
_MIN_EFFECTIVE_SIZE_PER_DIMENSION, _UNIFORM_WEIGHT_FRACTION = 5, 0.1

# The initial step size of the Metropolis proposal, and the acceptance rate to which it is tuned.
_INITIAL_STEP_SIZE, _TARGET_ACCEPTANCE_RATE = 0.6, 0.35
# The number of Metropolis steps between estimates of the points' mean and covariance.
_PRECONDITIONER_INTERVAL = 4


class Whitening(NamedTuple):
    """The affine map x = center + root @ z, under which z has mean 0 and identity covariance."""

    center: np.ndarray
    root: np.ndarray
    """The lower Cholesky factor of the covariance of x."""
    inverse_root: np.ndarray

    @classmethod
    def from_moments(cls, center: np.ndarray, covariance: np.ndarray) -> Self:
        """Return the whitening of a distribution with this `center` and `covariance`."""
        root = np.linalg.cholesky(
            covariance + np.diag(_RELATIVE_JITTER * covariance.diagonal() + _ABSOLUTE_JITTER)
        )
        return cls(center, root, np.linalg.inv(root))

    @classmethod
    def from_points(cls, points: np.ndarray, weights: np.ndarray) -> Self:
        """Return the whitening of `points`, of shape (points, dimension), with `weights` that sum to 1."""
        center = weights @ points
        return cls.from_moments(center, ((points - center).T * weights) @ (points - center))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return z for each row x of `points`."""
        return (points - self.center) @ self.inverse_root.T

    @property
    def sd(self) -> np.ndarray:
        """The marginal standard deviations of x."""
        return np.linalg.norm(self.root, axis=1)

    def compute_distance(self, other: Whitening) -> float:
        """Return the largest difference from `other` in a mean, measured in sd, or in the log of an sd."""
        return float(np.abs([(self.center - other.center) / self.sd, np.log(self.sd / other.sd)]).max())


class WeightedSample(NamedTuple):
    """Weighted points that represent a density of θ."""

    theta: np.ndarray
    """Shape (points, hyperparameters)."""
    weights: np.ndarray
    """The weights, which sum to 1."""
    log_density: np.ndarray
    """The unnormalized log density at each point."""
    log_normalizer: float
    """The log of the integral of that density."""

    def compute_whitening(self) -> Whitening:
        """Return the whitening of the sample's mean and covariance."""
        return Whitening.from_points(self.theta, self.weights)

    @property
    def effective_size(self) -> float:
        """The effective sample size, 1 / Σ weight²."""
        return 1 / float(self.weights @ self.weights)

    def thin_to(self, max_size: int) -> WeightedSample:
        """Return a reweighted subsample of at most `max_size` points."""
        if len(self.weights) <= max_size:
            return self
        selection_weights = self.weights**_THINNING_EXPONENT
        indices, counts = np.unique(resample_systematically(selection_weights, max_size), return_counts=True)
        weights = counts * self.weights[indices] / selection_weights[indices]
        return WeightedSample(
            self.theta[indices], weights / weights.sum(), self.log_density[indices], self.log_normalizer
        )


def resample_systematically(weights: np.ndarray, count: int, offset: float = 0.5) -> np.ndarray:
    """Return `count` sorted indices at equal steps of the cumulative `weights`, from `offset` in [0, 1)."""
    indices = np.searchsorted(np.cumsum(weights), (offset + np.arange(count)) * weights.sum() / count)
    return np.minimum(indices, len(weights) - 1)


def draw_importance_sample(
    log_density: LogDensity, proposal: Whitening, target_size: int, max_growth: int = 16
) -> WeightedSample:
    """Return a quasi-Monte Carlo importance sample of `log_density`, from an inflated Gaussian `proposal`.

    It starts with at least 2·`target_size` points. That number is quadrupled until the effective size exceeds
    half of `target_size`, but is not raised above 2·`max_growth`·`target_size`.
    """
    dimension, size = len(proposal.center), 1 << (2 * target_size - 1).bit_length()
    max_size = min(_MAX_SAMPLE_SIZE, 2 * max_growth * target_size)
    inflation = 1 + _PROPOSAL_INFLATION * min(1.0, _MAX_INFLATED_DIMENSION / dimension) ** 0.5
    log_volume = np.log(np.sqrt(2 * np.pi) * inflation * proposal.root.diagonal()).sum()
    while True:
        z = _generate_normal_points(dimension, size)
        theta = proposal.center + z @ (inflation * proposal.root.T)
        log_densities = log_density(theta)
        log_weights = log_densities + 0.5 * compute_squared_norms(z)
        weights = np.exp(log_weights - log_weights.max())
        log_normalizer = log_weights.max() + np.log(weights.mean()) + log_volume
        sample = WeightedSample(theta, weights / weights.sum(), log_densities, log_normalizer)
        if sample.effective_size > target_size / 2 or 4 * size > max_size:
            return sample
        size *= 4


def draw_adaptive_sample(
    log_density: LogDensity, proposal: Whitening, target_size: int, max_growth: int = 16
) -> WeightedSample:
    """Return `draw_importance_sample` after adapting `proposal` to the mean and covariance of the density."""
    for _ in range(_MAX_ADAPTATIONS):
        sample = draw_importance_sample(log_density, proposal, target_size, max_growth)
        # A few large weights would otherwise collapse the next proposal.
        if sample.effective_size < _MIN_EFFECTIVE_SIZE_PER_DIMENSION * len(proposal.center):
            uniform_weight = _UNIFORM_WEIGHT_FRACTION / len(sample.weights)
            sample = sample._replace(weights=(1 - _UNIFORM_WEIGHT_FRACTION) * sample.weights + uniform_weight)
        previous_proposal, proposal = proposal, sample.compute_whitening()
        if previous_proposal.compute_distance(proposal) < _ADAPTATION_TOLERANCE:
            break
    return sample


def draw_metropolis_sample(
    log_density: LogDensity, initial_sample: WeightedSample, size: int, step_count: int
) -> WeightedSample:
    """Resample `size` points from `initial_sample`, and move each by `step_count` Metropolis steps.

    This follows curved ridges that a Gaussian proposal misses. The proposal is preconditioned Crank-Nicolson,
    about the mean and covariance of the points.
    """
    rng, indices = np.random.default_rng(0), resample_systematically(initial_sample.weights, size)
    whitening, weights = initial_sample.compute_whitening(), np.full(size, 1 / size)
    theta, log_densities = initial_sample.theta[indices], initial_sample.log_density[indices]
    step_size = _INITIAL_STEP_SIZE
    for step in range(1, step_count + 1):
        if step % _PRECONDITIONER_INTERVAL == 0:
            whitening = Whitening.from_points(theta, weights)
        z = whitening(theta)
        proposed_z = np.sqrt(1 - step_size**2) * z + step_size * rng.standard_normal(z.shape)
        proposed_theta = whitening.center + proposed_z @ whitening.root.T
        proposed_log_densities = log_density(proposed_theta)
        log_proposal_ratio = 0.5 * (compute_squared_norms(proposed_z) - compute_squared_norms(z))
        is_accepted = proposed_log_densities - log_densities + log_proposal_ratio > -rng.exponential(
            size=size
        )
        theta[is_accepted] = proposed_theta[is_accepted]
        log_densities[is_accepted] = proposed_log_densities[is_accepted]
        step_size = min(step_size * np.exp(is_accepted.mean() - _TARGET_ACCEPTANCE_RATE), 1.0)
    return WeightedSample(theta, weights, log_densities, initial_sample.log_normalizer)


def compute_squared_norms(points: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean norm of each row of `points`."""
    return np.einsum("ij,ij->i", points, points)


@cache
def _generate_normal_points(dimension: int, count: int) -> np.ndarray:
    """Return `count` quasi-random standard normal points in antithetic pairs, from Richtmyer's sequence.

    `scipy.stats.qmc` would do, but takes 0.4 s to import.
    """
    all_primes = (n for n in itertools.count(2) if all(n % k for k in range(2, n)))
    primes, index = list(itertools.islice(all_primes, dimension - 1)), np.arange(count // 2) + 0.5
    points = ndtri(np.column_stack([index / count, np.outer(index, np.sqrt(primes)) % 1]))
    return np.vstack([points, -points])
