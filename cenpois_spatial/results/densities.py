"""Prior and posterior densities of the hyperparameters.

Each hyperparameter is an increasing function of an unconstrained coordinate θ, whose prior is close to
standard normal. Densities are computed for θ and then transformed.
"""

import numpy as np
import pandas as pd

from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.model.priors import Hyperparameter

# The grid over the posterior: its half-width in posterior standard deviations, and its number of points.
_POSTERIOR_GRID_HALF_WIDTH = 4.5
_POSTERIOR_GRID_SIZE = 200
# The grid over the prior: its minimum half-width in θ, and its number of points.
_PRIOR_GRID_HALF_WIDTH = 3.5
_PRIOR_GRID_SIZE = 240
# The bandwidth of the kernel density estimate, in posterior standard deviations.
_RELATIVE_BANDWIDTH = 0.25
# The step in θ of the central difference for the Jacobian.
_DIFFERENCE_STEP = 1e-4
# Points with a smaller Jacobian are dropped: the transform has saturated there.
_MIN_JACOBIAN = 1e-9
# A θ far in the upper tail. A hyperparameter that is at most 1 there is a share or a correlation.
_UPPER_TAIL_THETA = 8.0


def compute_hyper_densities(posterior: Posterior) -> dict[str, pd.DataFrame]:
    """Return the tables of `Fit.hyper_densities`, by hyperparameter name."""
    sample = posterior.sample
    return {
        hyper.name: _build_density_table(hyper, theta, sample.weights)
        for hyper, theta in posterior.model.compute_hyper_marginals(sample.theta)
    }


def _build_density_table(hyper: Hyperparameter, theta: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Return the `prior` and `posterior` densities of `hyper` by `value`, from a weighted sample of θ."""
    mean = weights @ theta
    sd = np.sqrt(weights @ (theta - mean) ** 2)
    half_width = _POSTERIOR_GRID_HALF_WIDTH * sd
    grid = np.union1d(
        np.linspace(mean - half_width, mean + half_width, _POSTERIOR_GRID_SIZE),
        np.linspace(-_PRIOR_GRID_HALF_WIDTH, max(_PRIOR_GRID_HALF_WIDTH, 2 * mean), _PRIOR_GRID_SIZE),
    )
    # The sample is shrunk towards its mean, so that the kernel estimate has the variance of the sample.
    centres = mean + (theta - mean) * np.sqrt(1 - _RELATIVE_BANDWIDTH**2)
    bandwidth = _RELATIVE_BANDWIDTH * sd
    kernels = np.exp(-0.5 * ((grid[:, None] - centres) / bandwidth) ** 2)
    posterior_density = kernels @ weights / (bandwidth * np.sqrt(2 * np.pi))

    values = hyper.transform(grid)
    differences = hyper.transform(grid + _DIFFERENCE_STEP) - hyper.transform(grid - _DIFFERENCE_STEP)
    jacobian = differences / (2 * _DIFFERENCE_STEP)
    # An unbounded hyperparameter is tabulated up to twice its approximate upper 95% limit.
    is_bounded = hyper.transform(np.array(_UPPER_TAIL_THETA)) <= 1
    max_value = 2 * hyper.transform(np.array(mean + 2 * sd))
    is_included = (jacobian > _MIN_JACOBIAN) & (is_bounded | (values <= max_value))
    return pd.DataFrame(
        {
            "value": values[is_included],
            "prior": np.exp(hyper.compute_log_prior(grid[is_included])) / jacobian[is_included],
            "posterior": posterior_density[is_included] / jacobian[is_included],
        }
    )
