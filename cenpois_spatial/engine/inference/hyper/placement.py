"""Rules that choose the next nodes. Each returns values of θ, with shape (points, hyperparameters)."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from cenpois_spatial.engine.inference.hyper.coordinates import TINY, VarianceCoordinates
from cenpois_spatial.engine.inference.hyper.sample import WeightedSample, Whitening
from cenpois_spatial.engine.inference.hyper.surrogate import Surrogate
from cenpois_spatial.engine.inference.node import Node

# The number of candidates for uncertainty sampling, and for the space-filling rule.
_UNCERTAINTY_CANDIDATE_COUNT, _SPACE_FILLING_CANDIDATE_COUNT = 192, 1024
# Each rule weights a candidate by a power of its density. Above the given dimension the exponent falls as
# 1 / dimension, because a typical draw then lies far below the mode.
_UNCERTAINTY_EXPONENT, _UNCERTAINTY_DIMENSION = 0.75, 3
_SPACE_FILLING_EXPONENT, _SPACE_FILLING_DIMENSION = 0.35, 5
# The ceiling of the surrogate's error variance, so that it cannot outweigh a negligible density.
_MAX_ERROR_VARIANCE = 9.0
# The smallest length scale, in posterior sd, over which a node reduces the error variance.
_MIN_LENGTH_SCALE = 1.5
# A variance's lower tail is probed if its posterior sd in θ exceeds this fraction of the prior's.
_MIN_PROBED_SD = 0.2
# The probe starts from the mean of this fraction of the posterior, and lies this many sd further down.
_TAIL_PROBABILITY, _TAIL_OFFSET_SD = 0.04, 1.2


def choose_axial_points(whitening: Whitening) -> np.ndarray:
    """Return the points at ±√(dimension + 2) on each whitened axis. With the center they are a cubature rule.

    The negative points come last, so that their warm starts can extrapolate from the positive ones.
    """
    offsets = np.sqrt(len(whitening.center) + 2) * whitening.root.T
    return whitening.center + np.vstack([offsets, -offsets])


class SurrogateUncertainty:
    """The predictive variance of a surrogate over a `sample` from its posterior.

    Attributes
    ----------
    mean_sd : float
        The posterior mean of the surrogate's predictive sd, in log density.
    """

    def __init__(self, surrogate: Surrogate, sample: WeightedSample) -> None:
        self._sample, self._candidates = sample, sample.thin_to(_UNCERTAINTY_CANDIDATE_COUNT)
        variances = surrogate.compute_error_variances(self._candidates.theta, self._candidates.weights)
        self._variances = variances.clip(0, _MAX_ERROR_VARIANCE)
        self.mean_sd = float(self._candidates.weights @ np.sqrt(self._variances))

    def choose_point_pairs(self, pair_count: int) -> np.ndarray:
        """Return `pair_count` points that greedily maximize tempered density × variance, then opposites.

        An opposite is a probable draw near the point's reflection in the mean, which keeps the nodes
        balanced.
        """
        sample, candidates, variances = self._sample, self._candidates, self._variances
        whitening, dimension = sample.compute_whitening(), sample.theta.shape[1]
        candidate_z, sample_z = whitening(candidates.theta), whitening(sample.theta)
        exponent = _UNCERTAINTY_EXPONENT * min(1.0, _UNCERTAINTY_DIMENSION / dimension)
        density = _temper_density(candidates, exponent)
        points, opposites = [], []
        for _ in range(pair_count):
            best = np.argmax(density * variances)
            opposite = np.argmin(((sample_z + candidate_z[best]) ** 2).sum(1) - exponent * sample.log_density)
            points.append(candidates.theta[best])
            opposites.append(sample.theta[opposite])
            for z in (candidate_z[best], sample_z[opposite]):
                # A Gaussian process keeps this fraction of its variance, given a value and a gradient at z.
                squared_distances = ((candidate_z - z) ** 2).sum(1) / max(_MIN_LENGTH_SCALE**2, dimension / 2)
                variances = variances * (1 - np.exp(-squared_distances) * (1 + squared_distances))
        return np.array(points + opposites)


def choose_lower_tail_points(sample: WeightedSample, is_variance: np.ndarray) -> np.ndarray:
    """Return a point far down the lower tail of each weakly identified variance.

    The posterior may have a long tail there, in which another term explains the same variation. Draws from a
    surrogate that lacks the tail would never reach it.
    """
    sd, points = sample.compute_whitening().sd, []
    for axis in np.flatnonzero(is_variance & (sd > _MIN_PROBED_SD)):
        order = np.argsort(sample.theta[:, axis])
        tail = order[: np.searchsorted(np.cumsum(sample.weights[order]), _TAIL_PROBABILITY) + 1]
        point = np.average(sample.theta[tail], axis=0, weights=sample.weights[tail] + TINY)
        point[axis] -= _TAIL_OFFSET_SD * sd[axis]
        points.append(point)
    return np.array(points)


def choose_space_filling_points(
    coordinates: VarianceCoordinates, sample: WeightedSample, nodes: Sequence[Node], count: int
) -> np.ndarray:
    """Return `count` probable points that are far from `nodes` and from each other, by greedy maximin."""
    candidates = sample.thin_to(_SPACE_FILLING_CANDIDATE_COUNT)
    x = coordinates(candidates.theta)
    whitening = Whitening.from_points(x, candidates.weights)
    candidate_z, node_z = whitening(x), whitening(coordinates(np.array([node.theta for node in nodes])))
    density = _temper_density(
        candidates, _SPACE_FILLING_EXPONENT * min(1, _SPACE_FILLING_DIMENSION / x.shape[1])
    )
    distances, indices = cdist(candidate_z, node_z).min(1), []
    for _ in range(count):
        indices.append(int(np.argmax(distances**2 * density)))
        distances = np.minimum(distances, np.linalg.norm(candidate_z - candidate_z[indices[-1]], axis=1))
    return candidates.theta[indices]


def _temper_density(sample: WeightedSample, exponent: float) -> np.ndarray:
    """Return the density of each point of `sample`, relative to the highest, to the power `exponent`."""
    return np.exp(exponent * (sample.log_density - sample.log_density.max()))
