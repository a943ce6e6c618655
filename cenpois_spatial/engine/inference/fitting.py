"""The entry points of inference: fit a model, or restore its posterior from a stored state."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cenpois_spatial.engine.inference.expectation_propagation import (
    ExpectationPropagation,
    add_correlation_correction,
)
from cenpois_spatial.engine.inference.hyper.integration import NodeMixture, integrate_hyperparameters
from cenpois_spatial.engine.inference.hyper.mode import find_mode
from cenpois_spatial.engine.inference.hyper.sample import WeightedSample
from cenpois_spatial.engine.inference.node import LatentPrior, Node
from cenpois_spatial.engine.inference.posterior import Posterior, SkewCorrections
from cenpois_spatial.engine.inference.sites.rows import RowSiteUpdater
from cenpois_spatial.engine.inference.sites.sums import SumSiteUpdater
from cenpois_spatial.engine.linalg.threads import map_parallel
from cenpois_spatial.engine.model.model import Model
from cenpois_spatial.errors import ConvergenceError

# A key of `diagnostics["fallbacks"]`, which saved fits contain.
_CONCAVE_FALLBACK = "concave sites for the totals"
# The number of points of the hyperparameters' sample that a posterior keeps.
_MAX_STORED_SAMPLE_SIZE = 8192


def fit_model(model: Model, on_sweep: Callable[[], object] = lambda: None) -> Posterior:
    """Return the posterior of `model`, or raise `ConvergenceError`. Call `on_sweep` for each factorization.

    If a model with totals does not converge, it is fitted again with non-negative site precisions.
    """
    try:
        return _compute_posterior(ExpectationPropagation(_make_site_updater(model, concave=False), on_sweep))
    except ConvergenceError:
        if model.sums is None:
            raise
    ep = ExpectationPropagation(_make_site_updater(model, concave=True), on_sweep)
    ep.record_event(_CONCAVE_FALLBACK)
    return _compute_posterior(ep)


def _make_site_updater(model: Model, *, concave: bool) -> RowSiteUpdater:
    return RowSiteUpdater(model) if model.sums is None else SumSiteUpdater(model, concave=concave)


@np.errstate(all="ignore")
def _compute_posterior(ep: ExpectationPropagation) -> Posterior:
    """Find the mode of θ, integrate over θ, and return the posterior with its diagnostics."""
    mode, gaussian, curvature = find_mode(ep)
    corrections = SkewCorrections.from_mode(ep, mode, gaussian)
    mode = add_correlation_correction(mode, corrections.correlations)
    del gaussian
    mixture, node_count, surrogate_test = integrate_hyperparameters(ep, mode, curvature)
    is_integrated = surrogate_test is None or surrogate_test.is_within()
    fallback_counts = dict(ep.event_counts)
    diagnostics = {
        # A fit that fails these conditions has already raised ConvergenceError.
        "converged": mode.retained_residual <= ep.tolerance and is_integrated,
        "factorisations": fallback_counts.pop("factorisations"),
        "sweeps": fallback_counts.pop("sweeps"),
        "integration_points": node_count,
        "integration_test": None if surrogate_test is None else surrogate_test._asdict(),
        "site_misfit": float(mixture.weights @ [node.retained_residual for node in mixture.nodes]),
        "fallbacks": fallback_counts,
    }
    mixture = mixture._replace(sample=mixture.sample.thin_to(_MAX_STORED_SAMPLE_SIZE))
    return Posterior(ep, mode, corrections, mixture, diagnostics)


@np.errstate(all="ignore")
def restore_posterior(
    model: Model, state: Mapping[str, np.ndarray], diagnostics: dict[str, Any]
) -> Posterior:
    """Return the posterior with this `Posterior.export_state()` and `Posterior.diagnostics`.

    This takes one sweep at each stored node, and no search.
    """
    ep = ExpectationPropagation(
        _make_site_updater(model, concave=_CONCAVE_FALLBACK in diagnostics["fallbacks"])
    )
    ep.outliers = state["outliers"]
    priors = [LatentPrior.from_theta(model, theta) for theta in state["theta"]]
    template = ep.site_updater.compute_laplace_sites(priors[0].likelihood_values, np.zeros(model.row_count))

    def restore_node(index: int) -> tuple[Node, SkewCorrections | None]:
        sweep = ep.run_sweep(priors[index], template.unpack_vector(state["sites"][index]))
        if sweep is None:
            raise ConvergenceError(
                f"The stored approximation at integration point {index} is not valid for this model. "
                "Fit the model again.",
                code="invalid_stored_posterior",
            )
        node = ep.build_node(priors[index], sweep)
        # The first stored node is the mode.
        return node, SkewCorrections.from_mode(ep, node, sweep.gaussian) if index == 0 else None

    restored = map_parallel(restore_node, range(len(priors)), ep.system.sweep_seconds)
    sample = WeightedSample(
        state["sample"], state["sample_weights"], np.empty(0), float(state["log_mass"].item())
    )
    mixture = NodeMixture([restored[index][0] for index in state["nodes"]], state["weights"], sample)
    mode, corrections = restored[0]
    assert corrections is not None
    return Posterior(ep, mode, corrections, mixture, diagnostics)
