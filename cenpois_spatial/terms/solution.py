"""Assembly of a problem's model, and computation or restoration of its posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.fitting import fit_model, restore_posterior
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.linalg.solvers import get_solver_name
from cenpois_spatial.engine.linalg.threads import limit_blas_threads
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.engine.model.model import Model
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.engine.model.sums import nest_totals
from cenpois_spatial.errors import format_values, warn
from cenpois_spatial.terms.latent import LatentTerms
from cenpois_spatial.terms.memory import validate_memory
from cenpois_spatial.terms.model_spec import ModelSpec
from cenpois_spatial.terms.resolved import RecordingPriors, ResolvedModel
from cenpois_spatial.terms.term_plan import INTERACTION_SUFFIX, SPATIAL_SUFFIX, TEMPORAL_SUFFIX


@dataclass(frozen=True)
class Solution:
    """A fitted model with its data."""

    problem: Problem
    """The data, with the fixed slopes that the terms add and a note of the totals used."""
    spec: ModelSpec
    latent: LatentTerms
    posterior: Posterior
    unused_totals: Sequence[int]
    """The indices in `problem.totals` of the totals that do not enter the likelihood."""

    @property
    def resolved_model(self) -> ResolvedModel:
        """The data from which `restore_solution` rebuilds this model."""
        latent, model = self.latent, self.posterior.model
        return ResolvedModel(
            terms=latent.plans,
            hyperparameter_names=_list_hyperparameter_names(latent),
            layout=latent.layout,
            priors=latent.priors.resolved,
            coefficient_prior_mean=model.prior_mean,
            allows_outliers=model.allows_outliers,
            unused_totals=self.unused_totals,
        )

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The posterior's diagnostics, the options in effect and the graph's size, as plain values."""
        spec, graph, plans = self.spec, self.latent.graph, self.latent.plans
        suffixes = {plan.suffix for plan in plans}
        spatial = spec.spatial if graph and graph.has_edges else Independent.name
        departures = [plan.name for plan in plans if plan.origin == "departure"]
        diagnostics = self.posterior.diagnostics | {
            "solver": get_solver_name(),
            "family": self.posterior.model.likelihood.name,
            "spatial": spatial if SPATIAL_SUFFIX in suffixes else None,
            "temporal": spec.temporal if TEMPORAL_SUFFIX in suffixes else None,
            "interaction": spec.interaction if INTERACTION_SUFFIX in suffixes else None,
            "departures": departures if spec.departures else None,
        }
        if graph is not None:
            diagnostics |= {
                "areas": graph.size,
                "components": len(graph.component_sizes),
                "islands": int((graph.component_sizes == 1).sum()),
            }
        return diagnostics


def assemble_model(problem: Problem, spec: ModelSpec) -> tuple[Problem, LatentTerms, Model]:
    """Plan the model of `spec`. Return `problem` with any fixed slopes, the terms, and the model.

    The model does not include the totals.
    """
    priors = RecordingPriors(spec.priors)
    likelihood = spec.family(priors)
    latent = LatentTerms.from_spec(problem, spec, priors, len(likelihood.hypers))
    problem = latent.add_fixed_slopes(problem)
    prior_mean = _compute_coefficient_prior_mean(problem, likelihood)
    model = _build_model(problem, likelihood, latent, prior_mean, spec.departures is not None)
    priors.validate_all_used([*(hyper.name for hyper in model.hypers), "fixed"])
    return problem, latent, model


@limit_blas_threads()
def solve_problem(
    problem: Problem, spec: ModelSpec, on_sweep: Callable[[], object] = lambda: None
) -> Solution:
    """Plan and fit the model of `spec`, calling `on_sweep` after each sweep of expectation propagation."""
    extended_problem, latent, model = assemble_model(problem, spec)
    validate_memory(model, latent.graph, spec, lambda other_spec: assemble_model(problem, other_spec)[2])
    model, unused_totals = _add_totals(extended_problem, model)
    extended_problem = _report_unused_totals(extended_problem, unused_totals)
    return Solution(extended_problem, spec, latent, fit_model(model, on_sweep), unused_totals)


@limit_blas_threads()
def solve_resolved_model(
    problem: Problem, spec: ModelSpec, resolved: ResolvedModel, on_sweep: Callable[[], object]
) -> Solution:
    """Fit exactly the model `resolved`, without planning. `spec` supplies only its likelihood class."""
    latent, model, unused_totals = _rebuild_model(problem, spec.family, resolved)
    validate_memory(model, latent.graph)
    problem = _report_unused_totals(problem, unused_totals)
    return Solution(problem, spec, latent, fit_model(model, on_sweep), unused_totals)


@limit_blas_threads()
def restore_solution(
    problem: Problem,
    spec: ModelSpec,
    resolved: ResolvedModel,
    state: Mapping[str, np.ndarray],
    diagnostics: dict[str, Any],
) -> Solution:
    """Rebuild a solution, without planning or fitting.

    `state` and `diagnostics` are those of its posterior. `spec` supplies only its likelihood class.
    """
    latent, model, unused_totals = _rebuild_model(problem, spec.family, resolved)
    return Solution(problem, spec, latent, restore_posterior(model, state, diagnostics), unused_totals)


def _rebuild_model(
    problem: Problem, family: type[Likelihood], resolved: ResolvedModel
) -> tuple[LatentTerms, Model, list[int]]:
    """Return the terms of `resolved`, its model with totals, and the indices of the unused totals."""
    priors = RecordingPriors(resolved.priors)
    likelihood = family(priors)
    latent = LatentTerms(problem, resolved.terms, priors, resolved.layout)
    if _list_hyperparameter_names(latent) != [list(names) for names in resolved.hyperparameter_names]:
        raise ValueError("The terms do not have the recorded hyperparameters.")
    model = _build_model(
        problem, likelihood, latent, resolved.coefficient_prior_mean, resolved.allows_outliers
    )
    return latent, *_add_totals(problem, model, resolved.unused_totals)


def _list_hyperparameter_names(latent: LatentTerms) -> list[list[str]]:
    return [[hyper.name for hyper in term.hypers] for term in latent.terms]


def _compute_coefficient_prior_mean(problem: Problem, likelihood: Likelihood) -> np.ndarray:
    """Return the coefficients that give every row the crude rate, (0.5 + Σ count) / Σ exposure.

    A hidden count enters as its interval's midpoint, or as the lower bound of an unbounded interval.
    """
    low, high, exposure = _mask_unfitted_rows(problem)
    midpoints = np.where(np.isfinite(high), (low + high) / 2, low)
    return (
        likelihood.link((0.5 + midpoints.sum()) / (exposure @ problem.is_fitted))
        * problem.design.intercept_weights
    )


def _mask_unfitted_rows(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `low`, `high` and `exposure`, with the uninformative 0, inf and 1 in unfitted rows."""
    fitted = problem.is_fitted
    low, high = np.where(fitted, problem.low, 0.0), np.where(fitted, problem.high, np.inf)
    return low, high, np.where(fitted, problem.exposure, 1.0)


def _build_model(
    problem: Problem,
    likelihood: Likelihood,
    latent: LatentTerms,
    coefficient_prior_mean: np.ndarray,
    allows_outliers: bool,
) -> Model:
    """Return the engine's model, without totals."""
    low, high, exposure = _mask_unfitted_rows(problem)
    return Model(
        likelihood=likelihood,
        low=low,
        high=high,
        exposure=exposure,
        design=problem.design.matrix,
        prior_mean=coefficient_prior_mean,
        prior_sd=latent.priors.get_coefficient_sd(),
        fitted=problem.is_fitted,
        terms=latent.terms,
        area=None if problem.areas is None else problem.area,
        time=None if problem.times is None else problem.time,
        allows_outliers=allows_outliers,
    )


def _add_totals(problem: Problem, model: Model, excluded: Sequence[int] = ()) -> tuple[Model, list[int]]:
    """Return `model` with the totals that nest, and the indices of the others.

    The totals with indices `excluded` are left out even if they nest. The exception is a total without an
    upper bound, which never enters the likelihood but can still raise a cell's lower bound.
    """
    totals = problem.totals
    if totals is None:
        return model, []
    dropped = [index for index in excluded if np.isfinite(totals.high[index])]
    indices = np.delete(np.arange(len(totals.labels)), dropped)
    low, high, sums, unused = nest_totals(
        totals.members[indices],
        (totals.low[indices], totals.high[indices]),
        [totals.labels[index] for index in indices],
        model.low,
        model.high,
    )
    model = replace(model, low=low, high=high, sums=sums, published_bounds=(model.low, model.high))
    return model, sorted([*dropped, *indices[unused].tolist()])


def _report_unused_totals(problem: Problem, unused_totals: list[int]) -> Problem:
    """Warn of `unused_totals`, and return `problem` with a note of which totals are used."""
    totals = problem.totals
    if totals is None:
        return problem
    used_totals = np.delete(np.arange(len(totals.labels)), unused_totals)
    unused_labels = [totals.labels[index] for index in unused_totals]
    groupings = list(dict.fromkeys(totals.grouping_names[index] for index in used_totals))
    if unused_totals:
        warn(
            f"{len(unused_totals):,} totals cross smaller ones or have no upper bound, and are not used: "
            f"{format_values(unused_labels)}. The fit uses {len(used_totals):,}, by "
            f"{' and by '.join(groupings)}.",
            code="unused_totals",
        )
    usage = {"used": len(used_totals), "not_used": unused_labels, "used_by": groupings}
    return replace(problem, notes=problem.notes | {"totals": problem.notes["totals"] | usage})
