"""Construction of the engine's latent terms from their plans, for fitted rows and for new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import comb, prod
from typing import Self

import numpy as np

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial.dataset.formula import LatentFactor
from cenpois_spatial.dataset.problem import Design, Problem
from cenpois_spatial.engine.inference.prediction import NewRows
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.priors import TermPriors
from cenpois_spatial.engine.model.structures.independent import Correlated, Independent
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk
from cenpois_spatial.engine.model.terms import Loading, Term
from cenpois_spatial.errors import ByInterface, DataError, Option
from cenpois_spatial.terms.axes import (
    Axis,
    EncoderCache,
    Multiplier,
    PositionEncoder,
    build_axis,
    get_area_labels,
)
from cenpois_spatial.terms.departures import plan_departures
from cenpois_spatial.terms.model_spec import ModelSpec
from cenpois_spatial.terms.planning import plan_terms
from cenpois_spatial.terms.resolved import RecordingPriors, TermLayout
from cenpois_spatial.terms.term_plan import TermPlan, resolve_structure

# The most hyperparameters of a model, including the likelihood's.
MAX_HYPERPARAMETERS = 25
# The most effects of one term.
_MAX_EFFECTS = 50_000_000
# The most levels of a second-order walk whose constraints are absorbed into its basis. The condition number
# of that basis grows with the eighth power of the length.
_MAX_SECOND_ORDER_BASIS_LEVELS = 120
# A standardised column is in the span of the design if no least-squares residual reaches this.
_SPAN_TOLERANCE = 1e-6


class LatentTerms:
    """The latent terms of a model.

    Attributes
    ----------
    plans, terms
        The symbolic and the numeric form of each term, in the same order.
    axes
        The axis of each factor. Terms with a common factor share its axis.
    multipliers
        The standardisation of each column that multiplies a term or has a free slope.
    """

    def __init__(
        self, problem: Problem, plans: Sequence[TermPlan], priors: RecordingPriors, layout: TermLayout
    ) -> None:
        """Build exactly the terms `plans`. Whatever `layout` lacks is inferred from `problem`."""
        areas = problem.areas
        self.graph = None if areas is None else Graph(areas.adjacency, get_area_labels(problem))
        self.priors = priors
        self.plans: list[TermPlan] = []
        self.terms: list[Term] = []
        self.axes: dict[LatentFactor, Axis] = {}
        self.multipliers: dict[str, Multiplier] = dict(layout.multipliers)
        self._encoders: dict[str, PositionEncoder] = dict(layout.encoders)
        self._stored_levels = layout.levels
        for plan in plans:
            self._add_term(problem, plan)

    @classmethod
    def from_spec(
        cls, problem: Problem, spec: ModelSpec, priors: RecordingPriors, likelihood_hyperparameter_count: int
    ) -> Self:
        """Plan and build the terms of `spec`, with as many departures as `MAX_HYPERPARAMETERS` allows."""
        plans = plan_terms(problem, spec)
        latent = cls(problem, plans, priors, TermLayout())
        hyperparameter_count = likelihood_hyperparameter_count + sum(len(t.hypers) for t in latent.terms)
        if hyperparameter_count > MAX_HYPERPARAMETERS:
            raise DataError(
                f"The model has {hyperparameter_count} hyperparameters, and the limit is "
                f"{MAX_HYPERPARAMETERS}. Drop a term. {Correlated.name}() has one for each level and each "
                "pair of levels.",
                code="size_limit",
            )
        for plan in plan_departures(problem, spec, plans) if spec.departures else ():
            latent._add_term(problem, plan)
            hyperparameter_count += len(latent.terms[-1].hypers)
            if hyperparameter_count > MAX_HYPERPARAMETERS:
                latent._remove_last_term()
                break
        return latent

    @property
    def layout(self) -> TermLayout:
        """The encoders, multipliers and fitted levels, from which the same terms can be rebuilt."""
        levels = {f: axis.fitted_levels for f, axis in self.axes.items() if axis.fitted_levels is not None}
        return TermLayout(encoders=dict(self._encoders), multipliers=dict(self.multipliers), levels=levels)

    def _add_term(self, problem: Problem, plan: TermPlan) -> None:
        """Append the term of `plan`, with the axes and multipliers that it needs, and check its size."""
        encoders = EncoderCache(problem, self._encoders)
        for factor in plan.factors:
            structure = resolve_structure(problem, factor)
            if factor not in self.axes:
                levels = self._stored_levels.get(factor)
                self.axes[factor] = build_axis(problem, factor.column, structure, encoders, levels)
            if structure.has_scale:
                covariance_count = comb(len(self.axes[factor].labels) + 1, 2)
                validate_size(
                    covariance_count,
                    MAX_HYPERPARAMETERS,
                    f"hyperparameters in {plan.name}",
                    f"Use {Independent.name}().",
                )
        for column in (*plan.multipliers, *(factor.column for factor in plan.free_slope_factors)):
            if column not in self.multipliers:
                self.multipliers[column] = Multiplier.from_problem(problem, encoders[column])
        self._encoders.update(encoders)
        effect_count = prod(len(self.axes[factor].labels) for factor in plan.factors)
        validate_size(effect_count, _MAX_EFFECTS, f"effects in {plan.name}", "Use columns with fewer levels.")
        term = self._build_term(plan, self.axes, problem)
        _validate_basis_length(plan, term)
        self.plans.append(plan)
        self.terms.append(term)

    def _remove_last_term(self) -> None:
        """Remove the last term, and the axes that no other term uses."""
        del self.plans[-1], self.terms[-1]
        self.axes = {factor: self.axes[factor] for plan in self.plans for factor in plan.factors}

    def _build_term(self, plan: TermPlan, axes: Mapping[LatentFactor, Axis], rows: Problem) -> Term:
        """Return the engine's term for `plan`, with the loading of `rows` on `axes`."""
        is_main_term = plan.origin == "shorthand" or (plan.origin == "formula" and plan.is_simple)
        suffix = f"[{plan.name}]" if plan.suffix is None else plan.suffix
        priors = TermPriors(self.priors, suffix, is_minor=not is_main_term)
        structures = {factor: resolve_structure(rows, factor) for factor in plan.factors}
        sigma = None if any(structure.has_scale for structure in structures.values()) else priors.make_scale()
        factors = [
            structure(axes[factor].build_domain(self.graph), priors)
            for factor, structure in structures.items()
        ]
        return Term(plan.name, factors, sigma, self.build_loading(plan, axes, rows))

    def build_loading(self, plan: TermPlan, axes: Mapping[LatentFactor, Axis], rows: Problem) -> Loading:
        """Return the loading of `rows` on the term `plan`. `axes` must hold the placement of `rows`."""
        placements = [axes[factor].placement for factor in plan.factors]
        values = [self.multipliers[column].compute_values(rows) for column in plan.multipliers]
        return Loading(placements, np.prod(values, axis=0) if values else None)

    def add_fixed_slopes(self, problem: Problem) -> Problem:
        """Return `problem` with a fixed slope for each second-order walk, unless the design spans it.

        The slope's column is centred, so the intercept keeps its meaning.
        """
        for column in dict.fromkeys(f.column for plan in self.plans for f in plan.free_slope_factors):
            design, multiplier = problem.design, self.multipliers[column]
            values = multiplier.compute_values(problem)
            if _is_in_affine_span(design.matrix[problem.is_fitted], values[problem.is_fitted]):
                continue
            to_user = np.pad(design.to_user_units, (0, 1))
            to_user[-1, -1] = 1 / multiplier.sd
            extended_design = Design(
                names=[*design.names, column],
                matrix=np.column_stack([design.matrix, values]),
                to_user_units=to_user,
                intercept_weights=np.append(design.intercept_weights, 0),
            )
            problem = replace(problem, design=extended_design)
        return problem

    def extend_design(self, names: Sequence[str], rows: Problem) -> np.ndarray:
        """Return the design matrix of `rows`, plus the fixed slopes that end the coefficient `names`."""
        matrix = rows.design.matrix
        slopes = [self.multipliers[name].compute_values(rows) for name in names[matrix.shape[1] :]]
        return np.column_stack([matrix, *slopes])

    def build_new_rows(
        self, design: Design, rows: Problem, matching_rows: np.ndarray | None = None
    ) -> NewRows:
        """Return the design matrix and the terms for predicting `rows` from a fit with `design`.

        `matching_rows` holds, for each of `rows`, the fitted row whose row effect it shares, or -1.
        """
        if matching_rows is None:
            matching_rows = np.full(len(rows.is_fitted), -1)
        axes = {factor: axis.extend_to_rows(rows, matching_rows) for factor, axis in self.axes.items()}
        matrix = self.extend_design(design.names, rows)
        return NewRows(matrix, [self._build_term(plan, axes, rows) for plan in self.plans], matching_rows)


def _is_in_affine_span(matrix: np.ndarray, values: np.ndarray) -> bool:
    """Return True if `values` is a linear combination of the columns of `matrix` and a constant."""
    basis = np.column_stack([matrix, np.ones(len(values))])
    return bool(np.abs(basis @ np.linalg.lstsq(basis, values)[0] - values).max() < _SPAN_TOLERANCE)


def _validate_basis_length(plan: TermPlan, term: Term) -> None:
    """Raise `DataError` if `term` needs a second-order walk's basis on too many levels."""
    for structure in term.factors:
        level_count = structure.domain.fitted_count
        uses_basis = structure.has_free_slope and structure is not term.constrained_factor
        if uses_basis and level_count > _MAX_SECOND_ORDER_BASIS_LEVELS:
            option = ByInterface([", as with ", Option("temporal", FirstOrderWalk.name)])
            raise DataError(
                f"With this many areas, {plan.name} takes at most {_MAX_SECOND_ORDER_BASIS_LEVELS} times, "
                f"not {level_count:,}. Use {FirstOrderWalk.name} in it",
                [option if plan.origin == "shorthand" else "", "."],
                code="size_limit",
            )
