"""Integration weights that give a few nodes the moments of a large sample."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import nnls

from cenpois_spatial.engine.inference.hyper.sample import Whitening

# Up to this many hyperparameters, nodes can cover the posterior and match its mixed moments of degree 3 and
# 4.
MAX_LOW_DIMENSION = 5
# The least-squares weight of a moment of each degree, from 0 to 4.
_MOMENT_WEIGHTS = (1000, 100, 10, 1, 0.2)
# A ridge makes the solution unique. With too few nodes for all moments, a large one keeps the weights
# similar.
_LOW_DIMENSION_RIDGE, _HIGH_DIMENSION_RIDGE = 0.1, 10.0
# The limit on the solver's iterations, for each node.
_MAX_ITERATIONS_PER_NODE = 100
# A guard against division by a zero variance.
_VARIANCE_JITTER = 1e-24


def compute_node_weights(points: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Return the non-negative weights of the nodes that best match the sample's moments, by least squares.

    `points` holds the `VarianceCoordinates` of the nodes, followed by those of the sample.
    """
    node_count, dimension = len(points) - len(sample_weights), points.shape[1]
    whitening = Whitening.from_points(points[node_count:], sample_weights)
    monomials = _evaluate_monomials(points, whitening)
    # An effect's posterior mean and variance are linear in 1 / (v + noise), so its mean is matched too.
    precisions = np.exp(whitening.center - points).T
    sample_precisions = precisions[:, node_count:]
    variances = sample_precisions**2 @ sample_weights - (sample_precisions @ sample_weights) ** 2
    precisions /= np.sqrt(variances + _VARIANCE_JITTER)[:, None]
    centered_precisions = precisions - (precisions[:, node_count:] @ sample_weights)[:, None]

    features = np.vstack([*monomials.values(), centered_precisions])
    degrees = [len(axes) for axes in monomials] + [1] * dimension
    feature_weights = np.array([_MOMENT_WEIGHTS[degree] for degree in degrees])
    ridge = _LOW_DIMENSION_RIDGE if dimension <= MAX_LOW_DIMENSION else _HIGH_DIMENSION_RIDGE
    matrix = np.vstack([feature_weights[:, None] * features[:, :node_count], ridge * np.eye(node_count)])
    target = np.append(feature_weights * (features[:, node_count:] @ sample_weights), np.zeros(node_count))
    return nnls(matrix, target, maxiter=_MAX_ITERATIONS_PER_NODE * node_count)[0]


def _evaluate_monomials(points: np.ndarray, whitening: Whitening) -> dict[tuple[int, ...], np.ndarray]:
    """Return the values at `points` of the monomials to match, each keyed by the axes of its factors.

    In low dimension these are all whitened monomials up to degree 3, and the products of two squares.
    Otherwise they are all up to degree 2, and the third and fourth powers of each standardized coordinate.
    """
    z = whitening(points).T.copy()
    is_low_dimension = len(z) <= MAX_LOW_DIMENSION
    monomials: dict[tuple[int, ...], np.ndarray] = {(): np.ones(len(points))}
    for degree in (1, 2, 3, 4) if is_low_dimension else (1, 2):
        for axes in combinations_with_replacement(range(len(z)), degree):
            if degree < 4 or axes[0::2] == axes[1::2]:
                monomials[axes] = monomials[axes[:-1]] * z[axes[-1]]
    if not is_low_dimension:
        standardized = (points - whitening.center).T / whitening.sd[:, None]
        monomials |= {
            (axis,) * degree: standardized[axis] ** degree for axis in range(len(z)) for degree in (3, 4)
        }
    return monomials
