"""The validated options of a model, in canonical spelling."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from cenpois_spatial.engine.model.likelihoods import FAMILIES, Likelihood
from cenpois_spatial.engine.model.structures import Structure
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk, SecondOrderWalk
from cenpois_spatial.engine.model.structures.spatial import Bym2, Icar, Leroux
from cenpois_spatial.errors import DataError, Option

BESAG = "besag"
"""The value of `spatial=` for `Icar`. Every other option value is the name of its structure."""
SPATIAL_STRUCTURES: Mapping[str, type[Structure]] = {
    BESAG if structure is Icar else structure.name: structure
    for structure in (Bym2, Icar, Leroux, Independent)
}
"""The structure for each value of `spatial=`."""
TEMPORAL_STRUCTURES: Mapping[str, type[Structure]] = {
    structure.name: structure for structure in (FirstOrderWalk, SecondOrderWalk, Independent)
}
"""The structure for each value of `temporal=`."""


class InteractionType(NamedTuple):
    """The dimensions in which a space-time interaction is structured (Knorr-Held, 2000)."""

    is_spatial: bool
    is_temporal: bool


INTERACTIONS = {
    "I": InteractionType(is_spatial=False, is_temporal=False),
    "II": InteractionType(is_spatial=False, is_temporal=True),
    "III": InteractionType(is_spatial=True, is_temporal=False),
    "IV": InteractionType(is_spatial=True, is_temporal=True),
}


@dataclass(frozen=True)
class ModelSpec:
    """The `fit_spatial` arguments that determine the model. None means that the model omits that part."""

    family: type[Likelihood]
    spatial: str | None
    temporal: str | None
    interaction: str | None
    priors: Mapping[str, Any] | None
    departures: str | None = None

    @classmethod
    def from_options(
        cls,
        family: str | type[Likelihood],
        priors: Mapping[str, Any] | None,
        spatial: str | None = None,
        temporal: str | None = None,
        interaction: str | None = None,
        departures: str | None = None,
    ) -> Self:
        """Validate the arguments, normalize their spelling and resolve ``interaction="auto"``."""
        if not (isinstance(family, type) and issubclass(family, Likelihood)):
            family = FAMILIES[validate_choice("family", family, FAMILIES)]
        spatial = _validate_optional_choice("spatial", spatial, SPATIAL_STRUCTURES)
        temporal = _validate_optional_choice("temporal", temporal, TEMPORAL_STRUCTURES)
        return cls(
            family=family,
            spatial=spatial,
            temporal=temporal,
            interaction=None if temporal is None else _resolve_interaction(interaction, temporal),
            priors=priors,
            departures=_validate_optional_choice("departures", departures, ["auto"]),
        )


def _resolve_interaction(interaction: str | None, temporal: str) -> str | None:
    """Return the interaction type, after checking that the `temporal` structure supports it."""
    interaction = _validate_optional_choice("interaction", interaction, ["auto", *INTERACTIONS])
    has_random_walk = temporal != Independent.name
    if interaction == "auto":
        return "IV" if has_random_walk else "I"
    if interaction and INTERACTIONS[interaction].is_temporal and not has_random_walk:
        raise DataError(
            f"A type {interaction} interaction requires a random walk in time, which ",
            [Option("temporal", temporal), " does not have. Use ", Option("interaction", "I"), " or "],
            [Option("interaction", "III"), ", or ", Option("temporal", FirstOrderWalk.name), "."],
            code="conflicting_arguments",
        )
    return interaction


def validate_choice(argument: str, value: object, allowed: Collection[str]) -> str:
    """Return the member of `allowed` that equals `value`, ignoring case and surrounding whitespace.

    `argument` is the parameter name that the `DataError` quotes if there is none.
    """
    for name in allowed:
        if isinstance(value, str) and value.strip().lower() == name.lower():
            return name
    raise DataError(
        Option(argument, value), f" is not known. Use one of: {', '.join(allowed)}.", code="invalid_argument"
    )


def _validate_optional_choice(argument: str, value: object, allowed: Collection[str]) -> str | None:
    """Return the result of `validate_choice`, or None if `value` is None or the text "None"."""
    name = "None" if value is None else validate_choice(argument, value, [*allowed, "None"])
    return None if name == "None" else name
