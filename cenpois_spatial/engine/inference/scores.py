"""Predictive scores of the rows: leave-one-out from the cavities, and WAIC and DIC from the marginals."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.inference.sites.tilting import MIN_CAVITY_FRACTION, compute_predictive_moments

# The floor of a cavity's precision, as a fraction of the marginal's, for a row in a total. It is high because
# the row's part of the total's site is approximate, and could leave the cavity improper.
_MIN_MEMBER_CAVITY_FRACTION = 0.1


class Scores(NamedTuple):
    """Three estimates of the log predictive probability of each row's published interval.

    Totals inform the predictions but are not scored. The rows in them are scored, because scoring only the
    other rows would select the larger counts, and so reward a model that overstates the rates.
    """

    is_scored: np.ndarray
    """Whether the row has data. The scores of the other rows are 0."""
    loo: np.ndarray
    """log p(yᵢ | y₋ᵢ), the leave-one-out score."""
    waic: np.ndarray
    """log E[p(yᵢ | η)] − Var[log p(yᵢ | η)], the row's term of −WAIC / 2."""
    dic: np.ndarray
    """2·E[log p(yᵢ | η)] − log p(yᵢ | E[η]), the row's term of −DIC / 2."""
    effective_parameters: float
    """The sum of WAIC's variance terms."""


class _LeaveOneOut(NamedTuple):
    """Each row's log probability given all other rows, and the mean and variance of its η given them."""

    log_prob: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


def _get_published_bounds(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of each count, before totals narrowed them."""
    return posterior.model.published_bounds or (posterior.model.low, posterior.model.high)


def _compute_interval_log_probs(
    posterior: Posterior,
    likelihood_values: list[float],
    rows: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    mean: np.ndarray,
    variance: np.ndarray,
) -> np.ndarray:
    """Return log P(low ≤ Y ≤ high) for `rows`, if η ~ N(`mean`, `variance`). The arrays cover all rows."""
    low, high = bounds
    likelihood = posterior.site_updater.build_likelihood(low[rows], high[rows], likelihood_values, rows)
    return compute_predictive_moments(likelihood, mean[rows], variance[rows]).log_normalizer


def _compute_node_leave_one_out(posterior: Posterior, node: Node) -> _LeaveOneOut:
    """Return the leave-one-out predictions at the θ of `node`, which are those of its cavities."""
    updater, model = posterior.site_updater, posterior.model
    variance, slope = node.moments.variance, updater.compute_site_slopes(node.sites, node.moments)
    min_precision = (
        np.where(updater.is_independent, MIN_CAVITY_FRACTION, _MIN_MEMBER_CAVITY_FRACTION) / variance
    )
    site_precision = updater.get_marginal_site_precision(node.sites, node.match)
    cavity_precision = np.maximum(1 / variance - site_precision, min_precision)
    cavity_mean, cavity_variance = node.moments.mean - slope / cavity_precision, 1 / cavity_precision
    # Convert the normalizer of marginal × likelihood / site to that of cavity × likelihood.
    log_scale = 0.5 * (np.log(variance * cavity_precision) - slope * slope / cavity_precision)
    log_prob = node.match.tilted.log_normalizer + log_scale
    # The sites of these rows do not represent their published intervals.
    low, high = _get_published_bounds(posterior)
    rows = np.flatnonzero(~updater.is_independent | (low < model.low) | (high > model.high))
    log_prob[rows] = _compute_interval_log_probs(
        posterior, node.likelihood_values, rows, (low, high), cavity_mean, cavity_variance
    )
    return _LeaveOneOut(np.minimum(log_prob, 0.0), cavity_mean, cavity_variance)


def _compute_leave_one_out(posterior: Posterior) -> _LeaveOneOut:
    """Return the leave-one-out predictions, mixed with weights p(θ | y₋ᵢ) ∝ p(θ | y) / p(yᵢ | y₋ᵢ, θ)."""
    by_node = np.array([_compute_node_leave_one_out(posterior, node) for node in posterior.nodes])
    log_probs, means, variances = by_node.transpose(1, 0, 2)
    log_weights = np.log(posterior.weights)[:, None] - log_probs
    log_prob = -logsumexp(log_weights, axis=0)
    weights = np.exp(log_weights + log_prob)
    mean = (weights * means).sum(0)
    return _LeaveOneOut(log_prob, mean, (weights * (variances + (means - mean) ** 2)).sum(0))


def _compute_mean_likelihood_values(posterior: Posterior) -> list[float]:
    """Return the posterior means of the likelihood's hyperparameters."""
    return list(posterior.weights @ np.array([node.likelihood_values for node in posterior.nodes]))


def score_rows(posterior: Posterior) -> Scores:
    """Return the leave-one-out, WAIC and DIC scores of each row."""
    model, family = posterior.model, posterior.model.likelihood
    low, high = _get_published_bounds(posterior)
    table = posterior.site_updater.build_likelihood(
        low, high, _compute_mean_likelihood_values(posterior)
    ).table
    points, weights = quantiles.compute_quadrature_rule(posterior.row_quantiles)
    log_probs = np.array([family.compute_log_probs(model.log_exposure + eta, table) for eta in points.T])
    log_prob_at_mean = family.compute_log_probs(model.log_exposure + points @ weights, table)
    mean_log_prob = weights @ log_probs
    log_prob_variance = weights @ (log_probs - mean_log_prob) ** 2
    loo = _compute_leave_one_out(posterior).log_prob
    waic = logsumexp(log_probs, axis=0, b=weights[:, None]) - log_prob_variance
    dic = 2 * mean_log_prob - log_prob_at_mean
    loo, waic, dic = np.where(model.fitted, [loo, waic, dic], 0.0)
    return Scores(model.fitted, loo, waic, dic, float(log_prob_variance[model.fitted].sum()))


def compute_predictive_bounds(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Return P(Y < low) and P(Y ≤ high) for each row given all others, which bound its leave-one-out PIT."""
    log_prob, mean, variance = _compute_leave_one_out(posterior)
    low = _get_published_bounds(posterior)[0]
    rows, probability_below, probability_inside = (
        np.flatnonzero(low > 0),
        np.zeros(len(low)),
        np.exp(log_prob),
    )
    likelihood_values, bounds = _compute_mean_likelihood_values(posterior), (np.zeros_like(low), low - 1)
    probability_below[rows] = np.exp(
        _compute_interval_log_probs(posterior, likelihood_values, rows, bounds, mean, variance)
    )
    probability_below = np.minimum(probability_below, 1 - probability_inside)
    return probability_below, probability_below + probability_inside
