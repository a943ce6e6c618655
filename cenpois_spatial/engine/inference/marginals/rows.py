"""The marginal of each row's η: its cavity times its exact likelihood, mixed over the nodes."""

from collections.abc import Sequence

import numpy as np

from cenpois_spatial.engine.inference.marginals.mixtures import (
    TiltedComponents,
    compute_gaussian_mixture_quantiles,
    compute_tilted_mixture_quantiles,
)
from cenpois_spatial.engine.inference.marginals.quantiles import NORMAL_SCORES, compute_lognormal_quantiles
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.sites.rows import RowSiteUpdater


def compute_tilted_row_quantiles(
    site_updater: RowSiteUpdater, nodes: Sequence[Node], weights: np.ndarray, mode: Node
) -> np.ndarray:
    """Return the quantiles of each row's η minus its prior mean, with shape (rows, 9).

    A row in a sum has no separate likelihood, so it gets a log-normal shape with its tilted skew at `mode`.
    """
    mean, variance, _ = mode.moments
    if site_updater.model.likelihood.hypers and len(nodes) > 1:
        # The likelihood differs between nodes, so the mode's shape is scaled and added to the Gaussian
        # mixture.
        mode_quantiles = _mix_tilted_distributions(site_updater, [mode], np.ones(1))
        shapes = mode_quantiles - mean[:, None] - np.sqrt(variance)[:, None] * NORMAL_SCORES
        shapes *= np.sqrt(weights @ [node.moments.variance for node in nodes] / variance)[:, None]
        moments = ((node.moments.mean, node.moments.variance) for node in nodes)
        quantiles = compute_gaussian_mixture_quantiles(moments, weights) + shapes
    else:
        quantiles = _mix_tilted_distributions(site_updater, nodes, weights)
    if len(rows := np.flatnonzero(~site_updater.is_independent)):
        shapes = compute_lognormal_quantiles(mode.match.tilted.skew[rows]) - NORMAL_SCORES
        quantiles[rows] += shapes * np.sqrt(variance[rows])[:, None]
    return quantiles + (weights @ [node.cavity_shift for node in nodes])[:, None]


def _mix_tilted_distributions(
    site_updater: RowSiteUpdater, nodes: Sequence[Node], weights: np.ndarray
) -> np.ndarray:
    """Return the quantiles of the mixture of the tilted distributions at `nodes`, which share one likelihood.

    For a row in a sum the components are its Gaussian marginals.
    """
    is_independent = site_updater.is_independent
    by_node = [
        (
            node.moments.mean,
            node.moments.variance,
            site_updater.compute_site_slopes(node.sites, node.moments) * is_independent,
            node.sites.precision * is_independent,
            node.match.tilted.log_normalizer,
        )
        for node in nodes
    ]
    components = TiltedComponents(*map(np.column_stack, zip(*by_node, strict=True)))
    likelihood = site_updater.get_row_likelihood(nodes[0].likelihood_values)
    return compute_tilted_mixture_quantiles(likelihood, components, weights)
