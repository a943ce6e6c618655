"""Planning of the terms that the formula and the shorthand arguments specify, and of their slope terms."""

from collections.abc import Iterator

from cenpois_spatial.dataset.formula import LatentFactor, parse_formula
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.structures import STRUCTURES
from cenpois_spatial.engine.model.structures.independent import Correlated, Independent
from cenpois_spatial.engine.model.structures.spatial import Icar
from cenpois_spatial.errors import ByInterface, DataError, Option
from cenpois_spatial.terms.axes import get_area_column, is_covariate
from cenpois_spatial.terms.model_spec import BESAG, INTERACTIONS, SPATIAL_STRUCTURES, ModelSpec
from cenpois_spatial.terms.term_plan import (
    INTERACTION_SUFFIX,
    SPATIAL_SUFFIX,
    TEMPORAL_SUFFIX,
    TermPlan,
    get_structure,
)

# The most structures in the Kronecker product of one term.
_MAX_FACTORS = 3


def is_graph_required(formula: str, spec: ModelSpec) -> bool:
    """Return True if any term of `formula` or `spec` requires the adjacency of the areas."""
    if spec.interaction is not None and INTERACTIONS[spec.interaction].is_spatial:
        return True
    names = [factor.structure for term in parse_formula(formula).latent for factor in term.factors]
    structures = [STRUCTURES[name] for name in names if name in STRUCTURES]
    if spec.spatial is not None:
        structures.append(SPATIAL_STRUCTURES[spec.spatial])
    return any(structure.support == "map" for structure in structures)


def plan_terms(problem: Problem, spec: ModelSpec) -> list[TermPlan]:
    """Return the shorthand terms, the formula's terms and their slope terms, in that order.

    A shorthand term is omitted if the formula has the same term. A spatial field in the formula also
    replaces that of `spatial=`, unless the latter is independent.
    """
    formula_terms = list(_plan_formula_terms(problem))
    formula_keys = {term.canonical_key for term in formula_terms}
    if len(formula_keys) < len(formula_terms):
        raise DataError(
            f"The formula {problem.formula!r} has one latent term twice. Drop one.", code="duplicate_term"
        )
    terms = [term for term in _plan_shorthand_terms(problem, spec) if term.canonical_key not in formula_keys]
    if spec.spatial != Independent.name and any(map(_is_spatial_field, formula_terms)):
        terms = [term for term in terms if term.suffix != SPATIAL_SUFFIX]
    terms += formula_terms
    # The loop also visits the appended slope terms, which can have slope terms themselves.
    for term in terms:
        for slope_term in _plan_slope_terms(term):
            if all(slope_term.canonical_key != other.canonical_key for other in terms):
                terms.append(slope_term)
    return terms


def _is_spatial_field(term: TermPlan) -> bool:
    return term.is_simple and get_structure(term.factors[0]).support == "map"


def _plan_shorthand_terms(problem: Problem, spec: ModelSpec) -> Iterator[TermPlan]:
    """Yield the terms of `spatial=`, `temporal=` and `interaction=`."""
    area_column = get_area_column(problem)
    if area_column is not None and spec.spatial is not None:
        field = LatentFactor(SPATIAL_STRUCTURES[spec.spatial].name, area_column)
        yield TermPlan.from_factors(field, origin="shorthand", suffix=SPATIAL_SUFFIX)
    if problem.times is None or spec.temporal is None:
        return
    time_column = problem.times.column
    yield TermPlan.from_factors(
        LatentFactor(spec.temporal, time_column), origin="shorthand", suffix=TEMPORAL_SUFFIX
    )
    if area_column is not None and spec.interaction is not None:
        interaction = INTERACTIONS[spec.interaction]
        yield TermPlan.from_factors(
            LatentFactor(Icar.name if interaction.is_spatial else Independent.name, area_column),
            LatentFactor(spec.temporal if interaction.is_temporal else Independent.name, time_column),
            origin="shorthand",
            suffix=INTERACTION_SUFFIX,
        )


def _plan_formula_terms(problem: Problem) -> Iterator[TermPlan]:
    """Yield the formula's validated latent terms.

    A column without a structure is a multiplier if it is a covariate, and otherwise has independent levels.
    """
    for term in parse_formula(problem.formula).latent:
        multipliers = tuple(
            factor.column
            for factor in term.factors
            if factor.structure is None and is_covariate(problem, factor.column)
        )
        factors = tuple(
            LatentFactor(factor.structure or Independent.name, factor.column)
            for factor in term.factors
            if factor.structure or factor.column not in multipliers
        )
        for factor in factors:
            _validate_factor(problem, factor)
        if len(factors) > _MAX_FACTORS or len({factor.column for factor in factors}) < len(factors):
            raise DataError(
                f"{term.name} must have at most {_MAX_FACTORS} structures, each on a different column.",
                code="invalid_term_product",
            )
        if sum(get_structure(factor).has_scale for factor in factors) > 1:
            raise DataError(
                f"{term.name} can have only one {Correlated.name}(). Combine its columns into one.",
                code="invalid_term_product",
            )
        yield TermPlan(term.name, factors, multipliers)


def _validate_factor(problem: Problem, factor: LatentFactor) -> None:
    """Raise `DataError` if the structure is unknown, or is spatial and not on the area column."""
    name, column = factor.structure, factor.column
    if name not in STRUCTURES:
        if name == BESAG:
            remedy = f"Write {Icar.name}() for it."
        else:
            remedy = f"The structures are {', '.join(STRUCTURES)}. Write NumPy's functions as np.sqrt(x)."
        raise DataError(
            f"{name}({column}) cannot be evaluated: {name} is not a known structure or function. {remedy}",
            code="unknown_structure",
        )
    area_column = get_area_column(problem)
    if get_structure(factor).support != "map" or column == area_column:
        return
    independent_term = f"{Independent.name}({column})"
    if area_column is None:
        raise DataError(
            f"{name}({column}) needs a map. ",
            [ByInterface("Use fit_spatial, or ", "Use "), f"{independent_term}."],
            code="spatial_term_without_map",
        )
    raise DataError(
        f"{name}({column}) needs the map's id column, which is {area_column!r} (",
        [Option("area"), f"). For other groups write {independent_term}."],
        code="spatial_term_on_other_column",
    )


def _plan_slope_terms(term: TermPlan) -> Iterator[TermPlan]:
    """Yield, for each factor that excludes a linear trend, that trend varying by the other factors."""
    for factor in term.free_slope_factors:
        if other_factors := [other for other in term.factors if other is not factor]:
            yield TermPlan.from_factors(
                *other_factors, multipliers=(*term.multipliers, factor.column), origin="slope"
            )
