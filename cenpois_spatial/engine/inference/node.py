"""The prior and the approximate posterior at one value of the hyperparameters."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cenpois_spatial.engine.inference.sites.rows import MomentMatch
from cenpois_spatial.engine.inference.sites.tilting import TiltedMoments
from cenpois_spatial.engine.inference.system import Means, Moments, Sites
from cenpois_spatial.engine.model.model import Model

# The finite-difference step in θ, for functions that are cheap and smooth.
THETA_STEP = 2e-5


class LatentPrior(NamedTuple):
    """The prior of the latent vector at one θ, with its derivatives in θ."""

    theta: np.ndarray
    block_weights: np.ndarray
    """The weights wₖ(θ). Shape (blocks,)."""
    block_weight_jacobian: np.ndarray
    """The derivatives of the weights. Shape (hyperparameters, blocks)."""
    log_density: float
    """log p(θ) + log det Q(θ) / 2, up to a constant."""
    log_density_gradient: np.ndarray
    likelihood_values: list[float]
    """The values of the likelihood's hyperparameters."""
    perturbed_likelihood_values: np.ndarray
    """Those values after `THETA_STEP` is added to each element of θ in turn, one row for each element."""

    @classmethod
    def from_theta(cls, model: Model, theta: np.ndarray) -> Self:
        """Evaluate the prior of `model` at `theta`, and differentiate it by central differences."""
        size = len(theta)
        # Row 0 is θ, the next `size` rows step forward along each axis, and the last `size` step backward.
        points = theta + THETA_STEP * (np.eye(2 * size + 1, size, -1) - np.eye(2 * size + 1, size, -size - 1))
        values = model.transform_theta(points)
        log_density, block_weights = model.compute_log_prior(points), list[np.ndarray]()
        for term, term_values in model.split_by_term(values):
            log_density += 0.5 * term.compute_log_det(*term_values)
            block_weights.extend(map(np.asarray, term.compute_weights(*term_values)))
        table = np.array([log_density, *block_weights]).T
        jacobian = (table[1 : size + 1] - table[size + 1 :]) / (2 * THETA_STEP)
        likelihood_values = np.reshape(model.select_likelihood_columns(values), (-1, len(points))).T
        return cls(
            theta=theta,
            block_weights=table[0, 1:],
            block_weight_jacobian=jacobian[:, 1:],
            log_density=table[0, 0],
            log_density_gradient=jacobian[:, 0],
            likelihood_values=list(likelihood_values[0]),
            perturbed_likelihood_values=likelihood_values[1 : size + 1],
        )


class Information(NamedTuple):
    """Positive semi-definite estimates of minus the Hessian in θ of the log marginal likelihood."""

    average: np.ndarray
    """The mean of the observed and expected information (AI-REML: Gilmour, Thompson and Cullis, 1995)."""
    complete: np.ndarray
    """The complete-data information: the value of `average` if the latent vector were observed."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """The EP approximation at one θ, without its factorization."""

    prior: LatentPrior
    log_density: float
    """log p(θ, y), up to a constant."""
    gradient: np.ndarray
    """The gradient of `log_density` in θ."""
    sites: Sites
    moments: Moments
    match: MomentMatch
    """The next update of `sites`."""
    site_residual: float
    """About twice the Kullback-Leibler divergence that the next update would cause."""
    retained_residual: float
    """The part of `site_residual` that remains in the results, which use `updated_means`."""
    updated_means: Means
    """The means after the next update, to first order. They are nearer the fixed point than `moments`."""
    cavity_shift: np.ndarray
    """The change in each row's mean that the updates of the other rows' sites cause. Shape (rows,)."""
    fixed_mean: np.ndarray
    """The coefficients' mean after the next update, minus their prior mean."""
    fixed_step: np.ndarray
    """The change in the coefficients' mean that the next update causes."""
    fixed_covariance: np.ndarray
    """The covariance matrix of the coefficients."""
    information: Information | None = None
    """The information about θ. Only the mode search computes it."""
    log_density_correction: float = 0.0
    """The second-order correction to `log_density` for the correlation among an area's rows."""

    @property
    def theta(self) -> np.ndarray:
        return self.prior.theta

    @property
    def likelihood_values(self) -> list[float]:
        return self.prior.likelihood_values

    @property
    def curvature(self) -> np.ndarray:
        """An estimate of minus the Hessian of `log_density`. The prior of θ is close to N(0, I)."""
        assert self.information is not None
        return np.eye(len(self.theta)) + self.information.average

    def compute_newton_decrement(self, curvature: np.ndarray | None = None) -> float:
        """Return g′·H⁻¹·g, the squared distance to the mode in posterior sd, with H = `curvature`."""
        if curvature is None:
            curvature = self.curvature
        return float(self.gradient @ np.linalg.solve(curvature, self.gradient))

    def shift_means(self, shift: Means, fixed_shift: np.ndarray) -> Self:
        """Return a copy with `shift` added to the means, and `fixed_shift` to those of the coefficients."""
        return replace(
            self,
            updated_means=self.updated_means.add_step(shift),
            cavity_shift=self.cavity_shift + shift.eta,
            fixed_mean=self.fixed_mean + fixed_shift,
        )

    def drop_fitting_state(self) -> Self:
        """Return a copy without the arrays that only fitting needs, to make a pickled result smaller."""
        empty = np.empty(0)
        tilted = TiltedMoments(self.match.tilted.log_normalizer.copy(), empty, empty, empty, empty)
        return replace(self, match=self.match._replace(sites=self.sites, tilted=tilted), cavity_shift=empty)
