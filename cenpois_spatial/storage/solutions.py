"""Writing and reading of a fitted model: its data, options, resolved model and posterior."""

from pathlib import Path
from typing import NamedTuple

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.storage.archive import Record, read_archive, write_archive
from cenpois_spatial.storage.migrations.version_1 import migrate_version_1
from cenpois_spatial.storage.model_record import (
    deserialize_model,
    deserialize_options,
    serialize_model,
    serialize_options,
)
from cenpois_spatial.storage.problem_record import (
    deserialize_problem,
    serialize_problem,
    validate_indices,
    validate_shape,
)
from cenpois_spatial.terms.model_spec import ModelSpec
from cenpois_spatial.terms.resolved import ResolvedModel
from cenpois_spatial.terms.solution import Solution, restore_solution

# For each array of the `posterior` record, its key in `Posterior.export_state()`.
_POSTERIOR_KEYS = {
    "theta": "theta",
    "sites": "sites",
    "node_indices": "nodes",
    "node_weights": "weights",
    "outlier_rows": "outliers",
    "sample_theta": "sample",
    "sample_weights": "sample_weights",
    "log_mass": "log_mass",
}


class StoredModel(NamedTuple):
    """The contents of a document, other than the posterior."""

    problem: Problem
    spec: ModelSpec
    resolved: ResolvedModel


def write_solution(path: Path, solution: Solution) -> None:
    """Write `solution` to `path`, in the current format."""
    document = {
        "data": serialize_problem(solution.problem),
        "options": serialize_options(solution.spec),
        "model": serialize_model(solution.resolved_model),
        "posterior": _serialize_posterior(solution.posterior),
    }
    write_archive(path, document)


def read_solution(path: Path, custom_family: type[Likelihood] | None) -> Solution:
    """Return the solution in the archive at `path`, migrating it if it has an earlier format."""
    version, document = read_archive(path)
    if version == 1:
        document = migrate_version_1(document, custom_family)
    problem, spec, resolved = deserialize_stored_model(document, custom_family)
    posterior = document["posterior"]
    validate_indices(posterior["outlier_rows"], len(problem.low))
    state = {state_key: posterior[key] for key, state_key in _POSTERIOR_KEYS.items()}
    return restore_solution(problem, spec, resolved, state, posterior["diagnostics"])


def deserialize_stored_model(document: Record, custom_family: type[Likelihood] | None) -> StoredModel:
    """Return the validated problem, options and resolved model in `document`."""
    problem = deserialize_problem(document["data"])
    spec = deserialize_options(document["options"], custom_family)
    resolved = deserialize_model(document["model"])
    validate_shape(resolved.coefficient_prior_mean, problem.design.matrix.shape[1])
    return StoredModel(problem, spec, resolved)


def _serialize_posterior(posterior: Posterior) -> Record:
    state = posterior.export_state()
    arrays = {key: state[state_key] for key, state_key in _POSTERIOR_KEYS.items()}
    return arrays | {"diagnostics": posterior.diagnostics}
