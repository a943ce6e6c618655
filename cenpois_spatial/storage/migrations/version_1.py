"""Migration from version 1 of the format, which release 0.2.0 wrote, to version 2.

Version 1 has the fields of that release's dataclasses and the model's options, but no resolved model.
"""

import numpy as np

from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.engine.model.priors import Priors
from cenpois_spatial.storage.archive import Record
from cenpois_spatial.storage.migrations.planning_0_2 import Planner
from cenpois_spatial.storage.model_record import resolve_family


def migrate_version_1(document: Record, custom_family: type[Likelihood] | None) -> Record:
    """Return the version 2 document for a version 1 `document`. `custom_family` is `load`'s `family=`."""
    data, options = migrate_problem(document["problem"]), _migrate_options(document["options"])
    likelihood = resolve_family(options, custom_family)(Priors(options["priors"]))
    planner = Planner(data, options)
    terms = planner.plan_all_terms(likelihood.has_overdispersion, len(likelihood.hypers))
    prior_mean = likelihood.link(_compute_crude_rate(data)) * data["design"]["constant"]
    state = document["state"]
    return {
        "data": data,
        "options": options,
        "model": planner.build_model_record(terms, prior_mean, find_unused_totals(data)),
        "posterior": {
            "theta": state["theta"],
            "sites": state["sites"],
            "node_indices": state["nodes"],
            "node_weights": state["weights"],
            "outlier_rows": state["outliers"],
            "sample_theta": state["sample"],
            "sample_weights": state["sample_weights"],
            "log_mass": state["log_mass"],
            "diagnostics": document["diagnostics"],
        },
    }


def migrate_problem(problem: Record) -> Record:
    """Return the `data` record for the version 1 `problem` record."""
    design, areas, times, totals = (problem[key] for key in ("design", "areas", "times", "totals"))
    bounds, blank, markers = problem["hiding"]
    return {
        "formula": problem["formula"],
        "count_column": problem["response"],
        "input_index": problem["index"],
        "input_counts": problem["published"],
        "input_rows": problem["source"],
        "low": problem["low"],
        "high": problem["high"],
        "exposure": problem["exposure"],
        "is_fitted": problem["fitted"],
        "table": problem["table"],
        "stratum_columns": problem["strata"],
        "row_strata": problem["stratum"],
        "age_column": problem["age"],
        "outcome_column": problem["outcome"],
        "exposure_argument": problem["exposure_kind"],
        "exposure_column": problem["exposure_column"],
        "period_columns": [] if problem["period_column"] is None else [problem["period_column"]],
        "has_trials": problem["trials"],
        "per": problem["per"],
        "notes": problem["notes"],
        "censoring": {"bounds": bounds, "blank": blank, "markers": markers},
        "design": {
            "names": design["names"],
            "matrix": design["matrix"],
            "to_user_units": design["to_user"],
            "constant": design["constant"],
        },
        "areas": areas
        and {
            "table": areas["frame"],
            "id_column": areas["id_column"],
            "adjacency": areas["adjacency"],
            "row_areas": problem["area"],
        },
        "times": times and times | {"row_times": problem["time"]},
        "totals": totals
        and {
            "labels": totals["labels"],
            "groupings": totals["by"],
            "members": totals["members"],
            "low": totals["low"],
            "high": totals["high"],
        },
    }


def _migrate_options(options: Record) -> Record:
    """Return the version 2 `options`. Version 1 stored a user-defined likelihood's name in a list."""
    family = options["family"]
    is_custom = isinstance(family, list)
    return options | {"family": family[0] if is_custom else family, "is_custom_family": is_custom}


def _compute_crude_rate(data: Record) -> np.ndarray:
    """Return (0.5 + Σ count) / Σ exposure over the fitted rows, with hidden counts at their midpoints."""
    low, high, exposure = (data[key][data["is_fitted"]] for key in ("low", "high", "exposure"))
    return (0.5 + np.where(np.isfinite(high), (low + high) / 2, low).sum()) / exposure.sum()


def find_unused_totals(data: Record) -> list[int]:
    """Return the indices of the totals that the notes of the `data` record list as not used."""
    if data["totals"] is None:
        return []
    unused_labels = set(data["notes"]["totals"]["not_used"])
    return [index for index, label in enumerate(data["totals"]["labels"]) if label in unused_labels]
