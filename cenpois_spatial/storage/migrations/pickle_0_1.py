"""Recovery of the data and the model from a pickled fit of release 0.1.0. Its posterior is not reusable.

The attributes read from a `Placeholder` have the names of that release, not those of the current classes.
"""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from cenpois_spatial._utils.columns import factorize_sorted, is_numeric, to_float_array
from cenpois_spatial.errors import DataError
from cenpois_spatial.storage.archive import Record
from cenpois_spatial.storage.migrations import labels_0_2
from cenpois_spatial.storage.migrations.planning_0_2 import Planner
from cenpois_spatial.storage.migrations.unpickling import Placeholder, read_pickle
from cenpois_spatial.storage.migrations.version_1 import find_unused_totals, migrate_problem
from cenpois_spatial.storage.values import build_frozen_distribution, build_sparse_matrix

_FIT_CLASS_NAME = "cenpois_spatial.results.fit.Fit"
_BUILT_IN_FAMILIES = ("poisson", "negbin")
# The unit of rates, which that release had no option for.
_RATE_DENOMINATOR = 100_000
# Any one tail probability identifies a prior with one parameter. These select the ones that are recovered.
_SCALE_TAIL_PROBABILITY = 0.01
_PHI_BOUND = 0.5


def migrate_pickle(path: Path) -> Record:
    """Return a document, without a posterior, for the fit that is pickled at `path`.

    Release 0.1.0 had only the shorthand terms: no slope terms, departures or outliers.
    """
    fit = read_pickle(path)
    if getattr(type(fit), "qualified_name", None) != _FIT_CLASS_NAME:
        raise DataError(
            f"{path} is a pickle, but not of one fit of release 0.1.0. Open it with pickle, in the release "
            "that wrote it, and write each fit with save().",
            code="unsupported_pickle",
        )
    diagnostics, model = fit._diagnostics, fit._posterior.model
    data = migrate_problem(_build_version_1_problem(fit._problem))
    options = {
        "family": diagnostics["family"],
        "is_custom_family": diagnostics["family"] not in _BUILT_IN_FAMILIES,
        "spatial": diagnostics["spatial"],
        "temporal": diagnostics["temporal"],
        "interaction": diagnostics["interaction"],
        "departures": None,
        "priors": _recover_priors(model),
    }
    planner = Planner(data, options)
    terms = planner.plan_shorthand_terms()
    model_record = planner.build_model_record(terms, model.prior_mean, find_unused_totals(data))
    return {"data": data, "options": options, "model": model_record}


def _build_version_1_problem(problem: Placeholder) -> Record:
    """Return the version 1 record of the pickled `problem`, with the fields that 0.2.0 added."""
    areas, times, totals = problem.areas, problem.times, problem.totals
    return vars(problem) | {
        "design": vars(problem.design),
        "areas": areas and vars(areas) | {"adjacency": _rebuild_sparse_matrix(areas.adjacency)},
        "times": times and {"column": times.column, "labels": times.labels, "positions": times.positions},
        "totals": totals and _build_version_1_totals(totals, problem.notes["totals"]["used_by"]),
        "age": _find_age_column(problem),
        "outcome": None,
        "trials": False,
        "exposure_column": _find_exposure_column(problem),
        "period_column": None,
        "hiding": (None, None, None),
        "per": _RATE_DENOMINATOR,
    }


def _build_version_1_totals(totals: Placeholder, groupings: list[str]) -> Record:
    """Return the record of `totals`. Each grouping is recovered from a label such as "state = Ohio"."""

    def find_grouping(label: str) -> str:
        matches = [by for by in groupings if all(f"{column} = " in label for column in by.split(", "))]
        return max(matches, key=len, default="all rows")

    members = _rebuild_sparse_matrix(totals.members)
    return vars(totals) | {"by": list(map(find_grouping, totals.labels)), "members": members}


def _rebuild_sparse_matrix(matrix: Placeholder) -> sparse.csr_array:
    return build_sparse_matrix(matrix.data, matrix.indices, matrix.indptr, matrix._shape)


def _find_age_column(problem: Placeholder) -> str | None:
    """Return the first stratum column that holds ages, or None."""
    for column in problem.strata:
        if labels_0_2.is_age_column(column, factorize_sorted(problem.table[column].array)[1]):
            return column
    return None


def _find_exposure_column(problem: Placeholder) -> str | None:
    """Return the first column that equals the exposure in every fitted row, or None."""
    if problem.exposure_kind is None:
        return None
    for name, column in problem.table.items():
        if is_numeric(column) and (to_float_array(column) == problem.exposure)[problem.fitted].all():
            return name
    return None


def _recover_priors(model: Placeholder) -> dict[str, Any]:
    """Return the priors of the pickled `model` in the form of `priors=`, except the uniform ones."""
    hyperparameters = [*getattr(part, "hypers", ()) for part in [*model.terms, model.likelihood]]
    priors = {hyperparameter.name: _recover_prior(hyperparameter) for hyperparameter in hyperparameters}
    return {name: prior for name, prior in priors.items() if prior is not None} | {"fixed": model.prior_sd}


def _recover_prior(hyperparameter: Placeholder) -> Any:
    """Return the prior of `hyperparameter` in the form of `priors=`, or None if it is uniform."""
    match type(hyperparameter).__name__:
        case "Scale":
            # Exponential: P(σ > u) = exp(−rate·u).
            bound = np.log(1 / _SCALE_TAIL_PROBABILITY) / hyperparameter.rate
            return bound**hyperparameter.power, _SCALE_TAIL_PROBABILITY
        case "StructuredShare":
            # Penalised complexity: P(φ < u) = 1 − exp(−rate·d(u)).
            scaled_excess = _PHI_BOUND * hyperparameter.excess
            distance = np.sqrt((scaled_excess - np.log1p(scaled_excess)) @ hyperparameter.multiplicity)
            return _PHI_BOUND, -np.expm1(-hyperparameter.rate * distance)
        case "Distributed":
            frozen = hyperparameter.distribution
            if not frozen.dist.qualified_name.startswith("scipy.stats."):
                raise DataError(
                    f"The prior of {hyperparameter.name} is a user-defined class, which cannot be recovered.",
                    code="unsupported_pickle",
                )
            return build_frozen_distribution(frozen.dist.name, frozen.args, frozen.kwds)
    return None
