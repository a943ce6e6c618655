"""The symbolic description of one latent term."""

from typing import Literal, NamedTuple, Self

from cenpois_spatial.dataset.formula import LatentFactor
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.structures import STRUCTURES, Structure
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.terms.axes import ROW_COLUMN

type Origin = Literal["formula", "shorthand", "slope", "departure"]
"""The source of a term: the formula; `spatial=`, `temporal=` or `interaction=`; the linear part of a
second-order walk in a product; or `departures=`."""

SPATIAL_SUFFIX = ""
TEMPORAL_SUFFIX = "_time"
INTERACTION_SUFFIX = "_interaction"


class TermPlan(NamedTuple):
    """A latent term: the product of structures on columns, and of numeric columns."""

    name: str
    factors: tuple[LatentFactor, ...]
    """The structures, each with its column."""
    multipliers: tuple[str, ...] = ()
    """The numeric columns, whose coefficient the term varies."""
    origin: Origin = "formula"
    suffix: str | None = None
    """The suffix of a shorthand term's hyperparameter names. Other terms use "[name]"."""

    @classmethod
    def from_factors(
        cls,
        *factors: LatentFactor,
        multipliers: tuple[str, ...] = (),
        origin: Origin = "formula",
        suffix: str | None = None,
    ) -> Self:
        """Return a plan that is named as the term would be written in a formula."""
        name_parts = [_quote_column(column) for column in multipliers]
        name_parts += [f"{factor.structure}({_quote_column(factor.column)})" for factor in factors]
        return cls(":".join(name_parts), factors, multipliers, origin, suffix)

    @property
    def columns(self) -> list[str]:
        """The column of each factor."""
        return [factor.column for factor in self.factors]

    @property
    def is_simple(self) -> bool:
        """True if the term is one structure rather than a product."""
        return len(self.factors) + len(self.multipliers) == 1

    @property
    def canonical_key(self) -> tuple[frozenset[LatentFactor], frozenset[str]]:
        """A key that is equal for terms that differ only in the order of their factors."""
        return frozenset(self.factors), frozenset(self.multipliers)

    @property
    def free_slope_factors(self) -> list[LatentFactor]:
        """The factors whose structure excludes a linear trend, as a second-order walk does."""
        return [factor for factor in self.factors if get_structure(factor).has_free_slope]

    @property
    def description(self) -> str:
        """A description of the term for lay readers."""
        if self.columns == [ROW_COLUMN]:
            return "each cell may differ on its own"
        subject = f"the effect of {' × '.join(self.multipliers)}" if self.multipliers else "the rate"
        phrases = [get_structure(f).description_template.format(f.column) for f in self.factors]
        return f"{subject} varies {' and '.join(phrases)}"


def _quote_column(column: str) -> str:
    return column if str(column).isidentifier() else f"`{column}`"


def get_structure(factor: LatentFactor) -> type[Structure]:
    """Return the structure class that `factor` names."""
    return STRUCTURES[str(factor.structure)]


def resolve_structure(problem: Problem, factor: LatentFactor) -> type[Structure]:
    """Return the structure to fit for `factor`. On a map without edges, a spatial one is `Independent`."""
    structure = get_structure(factor)
    has_edges = problem.areas is not None and problem.areas.adjacency.nnz > 0
    return Independent if structure.support == "map" and not has_edges else structure
