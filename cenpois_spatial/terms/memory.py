"""Estimation of a fit's peak memory, so that a model that is too large is rejected before it is fitted."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import psutil

from cenpois_spatial.engine.linalg.solvers import get_solver
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.model import Model
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.errors import DataError, MessagePart, Option
from cenpois_spatial.terms.model_spec import ModelSpec

_BYTES_PER_GB = 1e9
# Below this estimate, the available memory is not queried.
_MIN_CHECKED_BYTES = 500e6
# The number of shorter time ranges to try when suggesting one that fits in memory.
_TIME_SEARCH_STEPS = 100

# The following coefficients are calibrated on measured fits.
# Per entry of the Cholesky factor: the factor and the inverse's workspace, on each of two threads.
_BYTES_PER_FACTOR_ENTRY = 40
_BYTES_PER_ROW = 700
_BYTES_PER_LOADING_ENTRY = 150
_BYTES_PER_DESIGN_ENTRY = 30
_BYTES_PER_ROW_AND_NODE = 150
# For the dense times × times matrices that scale a random walk.
_BYTES_PER_TIME_PAIR = 24
# Without a map, the factor has at most this many times √n entries for each of its n unknowns.
_FILL_COEFFICIENT = 30
# Integration takes this many nodes per hyperparameter, up to _BASE_NODES + _NODE_ROW_BUDGET / rows.
_NODES_PER_HYPERPARAMETER = 8
_BASE_NODES = 5
_NODE_ROW_BUDGET = 2e5


def get_available_bytes() -> float:
    """Return the bytes that this process can still allocate under the machine, cgroup and process limits."""
    process = psutil.Process()
    usage = process.memory_info()
    limits = [float(psutil.virtual_memory().available)]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - usage.rss)
    if hasattr(process, "rlimit"):
        address_space_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space_limit != psutil.RLIM_INFINITY:
            limits.append(address_space_limit - usage.vms)
    return min(limits)


@dataclass
class _UnknownCounts:
    """The numbers of latent unknowns, by the fill that they cause in the Cholesky factor."""

    shared: float
    """Those coupled to every area."""
    spatial_per_area: float = 0.0
    """Those of one area that are coupled to its neighbours."""
    local_per_area: float = 0.0
    """Those of one area that are coupled to no other area."""
    time_invariant: float = 0.0
    """Those of terms without a time factor. They are also counted in the other fields."""


def _count_unknowns(model: Model, area_count: int, time_fraction: float) -> _UnknownCounts:
    """Count the unknowns of `model` with `time_fraction` of its times. Row effects add none."""
    counts = _UnknownCounts(shared=float(model.design.shape[1]))
    for term in model.terms:
        has_time = "time" in term.roles
        for part in term.parts:
            if part.is_diagonal and part.size >= model.row_count:
                continue
            size = part.size * (time_fraction if has_time else 1.0)
            if not has_time:
                counts.time_invariant += size
            # Each constraint adds two dense rows.
            counts.shared += 2 * (part.size - part.rank) * size / part.size
            if "area" not in term.roles:
                counts.shared += size
            elif part.has_coupled_levels(term.roles.index("area")):
                counts.spatial_per_area += size / area_count
            else:
                counts.local_per_area += size / area_count
    return counts


def _estimate_factor_entries(model: Model, graph: Graph | None, time_fraction: float, times: float) -> float:
    """Return the entries of the Cholesky factor under the best of three elimination orders."""
    area_count = 1 if graph is None else graph.size
    counts = _count_unknowns(model, area_count, time_fraction)
    spatial, local, shared = counts.spatial_per_area, counts.local_per_area, counts.shared
    unknown_count = area_count * (spatial + local) + shared
    area_order_entries = (graph.factor_entry_count if graph and spatial else 0) * spatial**2
    area_order_entries += area_count * (local * (local / 2 + spatial) + (local + spatial) * shared)
    area_order_entries += shared**2 / 2
    time_order_entries = unknown_count * (2 * unknown_count / times + counts.time_invariant)
    column_entries = _FILL_COEFFICIENT * unknown_count**0.5 if area_count == 1 else unknown_count
    return min(area_order_entries, time_order_entries, unknown_count * column_entries)


def _estimate_loading_entries(model: Model) -> float:
    """Return the typical number of non-zero entries in one row of the loading matrix."""
    entry_count = float(model.design.shape[1] > 0)
    for term in model.terms:
        is_product = len(term.factors) > 1
        max_entries = prod(2 if is_product and factor.support != "map" else 1 for factor in term.factors)
        entry_count += len(term.parts) * max_entries**0.5
    return entry_count


def estimate_peak_bytes(model: Model, graph: Graph | None, time_fraction: float = 1.0) -> float:
    """Return the approximate peak memory of fitting `model` with `time_fraction` of its times."""
    row_count = model.row_count * time_fraction
    time_count = 1 if model.time is None else time_fraction * (model.time.max() + 1)
    node_count = 1 + min(
        _NODES_PER_HYPERPARAMETER * len(model.hypers), _BASE_NODES + _NODE_ROW_BUDGET / row_count
    )
    row_bytes = (
        _BYTES_PER_ROW
        + _BYTES_PER_LOADING_ENTRY * _estimate_loading_entries(model)
        + _BYTES_PER_DESIGN_ENTRY * model.design.shape[1]
        + _BYTES_PER_ROW_AND_NODE * node_count
    )
    entry_bytes = _BYTES_PER_FACTOR_ENTRY + get_solver().extra_bytes_per_entry
    factor_bytes = entry_bytes * _estimate_factor_entries(model, graph, time_fraction, time_count)
    return factor_bytes + row_count * row_bytes + _BYTES_PER_TIME_PAIR * time_count**2


def validate_memory(
    model: Model,
    graph: Graph | None,
    spec: ModelSpec | None = None,
    build_model: Callable[[ModelSpec], Model] | None = None,
) -> None:
    """Raise `DataError` if `model` needs more memory than is available.

    The message suggests fewer times and, given `spec` and `build_model`, a simpler option, if either fits.
    """
    required_bytes = estimate_peak_bytes(model, graph)
    if required_bytes < _MIN_CHECKED_BYTES or required_bytes < (available_bytes := get_available_bytes()):
        return
    remedies: list[MessagePart] = []
    if (
        spec
        and build_model
        and (option := _suggest_simpler_option(spec, build_model, graph, available_bytes))
    ):
        remedies.append(option)
    if time_limit := _suggest_time_limit(model, graph, available_bytes):
        remedies += [", or with ", time_limit] if remedies else [time_limit]
    raise DataError(
        f"This model needs about {required_bytes / _BYTES_PER_GB:.1f} GB of memory, and "
        f"{max(available_bytes, 0) / _BYTES_PER_GB:.1f} GB is free. ",
        ["It would fit with ", *remedies, "."] if remedies else "Fit fewer areas or strata at a time.",
        code="insufficient_memory",
    )


def _suggest_simpler_option(
    spec: ModelSpec, build_model: Callable[[ModelSpec], Model], graph: Graph | None, available_bytes: float
) -> MessagePart | None:
    """Return the mildest change of one option that fits in `available_bytes`, or None if none does."""
    changes: list[tuple[str, Any]] = []
    if spec.interaction:
        changes += [
            ("interaction", "I" if spec.temporal == Independent.name else "II"),
            ("interaction", None),
        ]
    if spec.departures:
        changes.append(("departures", None))
    for name, value in changes:
        required_bytes = estimate_peak_bytes(build_model(replace(spec, priors=None, **{name: value})), graph)
        if required_bytes < available_bytes:
            return [Option(name, value), f" ({required_bytes / _BYTES_PER_GB:.1f} GB)"]
    return None


def _suggest_time_limit(model: Model, graph: Graph | None, available_bytes: float) -> str | None:
    """Return a phrase with the most times that fit in `available_bytes`, or None if two times do not."""
    time_count = 1 if model.time is None else int(model.time.max()) + 1
    for reduced_count in range(time_count - 1, 1, -max(time_count // _TIME_SEARCH_STEPS, 1)):
        if estimate_peak_bytes(model, graph, reduced_count / time_count) < available_bytes:
            return f"at most {reduced_count:,} times in place of {time_count:,}"
    return None
