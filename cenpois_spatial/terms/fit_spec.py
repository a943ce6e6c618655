"""All the arguments of a fit: those of its data and those of its model."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cenpois_spatial.dataset.spec import DataSpec
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.terms.model_spec import ModelSpec


@dataclass(frozen=True, kw_only=True, eq=False)
class FitSpec(DataSpec):
    """The arguments of `fit_spatial`, other than its tables and `progress`, with the same defaults."""

    spatial: str | None = "bym2"
    temporal: str | None = "rw1"
    interaction: str | None = "auto"
    departures: str | None = "auto"
    family: str | type[Likelihood] = "poisson"
    priors: Mapping[str, Any] | None = None

    def build_model_spec(self, has_map: bool) -> ModelSpec:
        """Validate the model's arguments. Those of a dimension that the data lack are ignored."""
        return ModelSpec.from_options(
            self.family,
            self.priors,
            spatial=self.spatial if has_map else None,
            temporal=None if self.time is None else self.temporal,
            interaction=self.interaction if has_map else None,
            departures=self.departures,
        )

    def to_keywords(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, other than `formula`, as keyword arguments."""
        defaults = FitSpec(formula=self.formula)
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if not _is_same(value, getattr(defaults, name))}


def _is_same(value: Any, default: Any) -> bool:
    """Return whether `value` is `default`, without comparing a table or a matrix element by element."""
    return value is default or (isinstance(value, str | int | float) and value == default)
