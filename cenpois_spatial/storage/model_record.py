"""The document's `options` and `model` records: the model as it was requested, and as it was resolved."""

from typing import Any

from cenpois_spatial.dataset.formula import LatentFactor
from cenpois_spatial.engine.model.likelihoods import FAMILIES, Likelihood
from cenpois_spatial.engine.model.structures import STRUCTURES
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.storage.archive import Record
from cenpois_spatial.terms.axes import AxisLevels, Grid, Multiplier, PositionEncoder
from cenpois_spatial.terms.model_spec import ModelSpec
from cenpois_spatial.terms.resolved import ResolvedModel, TermLayout
from cenpois_spatial.terms.term_plan import TermPlan


def serialize_options(spec: ModelSpec) -> Record:
    """Return the `options` record of `spec`. A user-defined likelihood is stored by name, never as code."""
    return {
        "family": spec.family.name,
        "is_custom_family": spec.family not in FAMILIES.values(),
        "spatial": spec.spatial,
        "temporal": spec.temporal,
        "interaction": spec.interaction,
        "departures": spec.departures,
        "priors": spec.priors,
    }


def deserialize_options(record: Record, custom_family: type[Likelihood] | None) -> ModelSpec:
    """Return the specification in the `options` record. `custom_family` is the `family=` of `load`."""
    return ModelSpec(
        family=resolve_family(record, custom_family),
        spatial=record["spatial"],
        temporal=record["temporal"],
        interaction=record["interaction"],
        departures=record["departures"],
        priors=record["priors"],
    )


def resolve_family(record: Record, custom_family: type[Likelihood] | None) -> type[Likelihood]:
    """Return the likelihood class that the `options` record names: a built-in one, or `custom_family`."""
    name = record["family"]
    if not record["is_custom_family"]:
        return FAMILIES[name]
    if custom_family is None or getattr(custom_family, "name", None) != name:
        raise DataError(
            [
                f"This fit has a user-defined likelihood named {name!r}. Pass its class as ",
                Option("family"),
                ".",
            ],
            code="missing_family",
        )
    return custom_family


def serialize_model(model: ResolvedModel) -> Record:
    """Return the `model` record of `model`."""
    layout = model.layout
    return {
        "terms": [
            {
                "name": term.name,
                "factors": [_serialize_factor(factor) for factor in term.factors],
                "multipliers": list(term.multipliers),
                "origin": term.origin,
                "suffix": term.suffix,
                "hyperparameters": list(names),
            }
            for term, names in zip(model.terms, model.hyperparameter_names, strict=True)
        ],
        "priors": model.priors,
        "coefficient_prior_mean": model.coefficient_prior_mean,
        "allows_outliers": model.allows_outliers,
        "icar_constraint": model.icar_constraint,
        "unused_totals": list(model.unused_totals),
        "encoders": [
            {"column": column, "scale": encoder.scale, "positions": encoder.label_positions}
            for column, encoder in layout.encoders.items()
        ],
        "multipliers": [
            {"column": column, "mean": multiplier.mean, "centre": multiplier.centre, "sd": multiplier.sd}
            for column, multiplier in layout.multipliers.items()
        ],
        "unordered_axes": [
            _serialize_factor(factor) | {"labels": list(labels)}
            for factor, labels in layout.levels.items()
            if not isinstance(labels, Grid)
        ],
        "ordered_axes": [
            _serialize_factor(factor)
            | {
                "knots": grid.knots,
                "step": grid.step,
                "period": grid.period,
                "is_interpolated": grid.is_interpolated,
            }
            for factor, grid in layout.levels.items()
            if isinstance(grid, Grid)
        ],
    }


def deserialize_model(record: Record) -> ResolvedModel:
    """Return the resolved model in the `model` record."""
    if record["icar_constraint"] != "all_areas":
        raise DataError(
            f"This fit has the ICAR constraint {record['icar_constraint']!r}, from a newer release. "
            "Upgrade the package.",
            code="newer_format",
        )
    return ResolvedModel(
        terms=[
            TermPlan(
                name=term["name"],
                factors=tuple(map(_deserialize_factor, term["factors"])),
                multipliers=tuple(term["multipliers"]),
                origin=term["origin"],
                suffix=term["suffix"],
            )
            for term in record["terms"]
        ],
        hyperparameter_names=[term["hyperparameters"] for term in record["terms"]],
        layout=_deserialize_layout(record),
        priors=record["priors"],
        coefficient_prior_mean=record["coefficient_prior_mean"],
        allows_outliers=record["allows_outliers"],
        icar_constraint=record["icar_constraint"],
        unused_totals=record["unused_totals"],
    )


def _deserialize_layout(record: Record) -> TermLayout:
    """Return the encoders, multipliers and axis levels in the `model` record."""
    encoders = {
        item["column"]: PositionEncoder(
            column=item["column"], scale=item["scale"], label_positions=item["positions"]
        )
        for item in record["encoders"]
    }
    multipliers = {
        item["column"]: Multiplier(
            encoder=encoders[item["column"]], mean=item["mean"], centre=item["centre"], sd=item["sd"]
        )
        for item in record["multipliers"]
    }
    levels: dict[LatentFactor, AxisLevels] = {}
    for axis in record["unordered_axes"]:
        levels[_deserialize_factor(axis)] = axis["labels"]
    for axis in record["ordered_axes"]:
        levels[_deserialize_factor(axis)] = Grid(
            knots=axis["knots"],
            step=axis["step"],
            period=axis["period"],
            is_interpolated=axis["is_interpolated"],
        )
    return TermLayout(encoders=encoders, multipliers=multipliers, levels=levels)


def _serialize_factor(factor: LatentFactor) -> dict[str, Any]:
    return {"structure": factor.structure, "column": factor.column}


def _deserialize_factor(record: Record) -> LatentFactor:
    if record["structure"] not in STRUCTURES:
        raise DataError(
            f"This fit uses the structure {record['structure']}(), which is not defined. Import the module "
            "that defines it before loading, or upgrade the package.",
            code="unknown_structure",
        )
    return LatentFactor(structure=record["structure"], column=record["column"])
