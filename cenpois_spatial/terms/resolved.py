"""The resolved model: the outcome of every default that fitting applies, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, override

import numpy as np

from cenpois_spatial.dataset.formula import LatentFactor
from cenpois_spatial.engine.model.priors import Priors
from cenpois_spatial.terms.axes import AxisLevels, Multiplier, PositionEncoder
from cenpois_spatial.terms.term_plan import TermPlan


@dataclass(frozen=True, kw_only=True)
class TermLayout:
    """The numeric form of the terms' columns. An absent entry is inferred from the data."""

    encoders: Mapping[str, PositionEncoder] = field(default_factory=dict)
    multipliers: Mapping[str, Multiplier] = field(default_factory=dict)
    levels: Mapping[LatentFactor, AxisLevels] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ResolvedModel:
    """All that is needed, with a `Problem` and a likelihood class, to rebuild a model without planning it.

    A saved fit stores it. A default that affects the model must therefore be recorded here, so that changing
    the default does not change saved fits.
    """

    terms: Sequence[TermPlan]
    hyperparameter_names: Sequence[Sequence[str]]
    """The names of each term's hyperparameters, in the order of θ. The likelihood's follow them in θ."""
    layout: TermLayout
    priors: Mapping[str, Any]
    """Every prior, default or not, in the form that `priors=` takes."""
    coefficient_prior_mean: np.ndarray
    allows_outliers: bool
    unused_totals: Sequence[int]
    """The indices in `Problem.totals` of the totals that do not enter the likelihood."""
    icar_constraint: Literal["all_areas"] = "all_areas"
    """The areas over which an ICAR field is scaled and sums to zero."""


class RecordingPriors(Priors):
    """Priors that record, in `resolved`, the override or default in effect for each requested name."""

    def __init__(self, overrides: Mapping[str, Any] | None) -> None:
        super().__init__(overrides)
        self.resolved: dict[str, Any] = {}

    @override
    def resolve_prior(self, name: str, default: Any) -> Any:
        self.resolved[name] = super().resolve_prior(name, default)
        return self.resolved[name]
