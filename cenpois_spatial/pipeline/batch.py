"""The fits of several groups, run on local processes or on a Dask cluster."""

from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from distributed import as_completed

from cenpois_spatial._compilation import compile_kernels
from cenpois_spatial._utils.columns import MAX_AREAS, validate_table
from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial.api import fit_problem, fit_spatial, prepare_problem
from cenpois_spatial.dataset.problem import Areas
from cenpois_spatial.engine.linalg.threads import limit_workers
from cenpois_spatial.errors import DataError, DataWarning, capture_warnings, format_values, warn
from cenpois_spatial.fit import Fit
from cenpois_spatial.geography.graph import build_adjacency, find_geometry_column
from cenpois_spatial.geography.ids import get_map_ids
from cenpois_spatial.geography.joining import convert_to_map_ids
from cenpois_spatial.geography.regions import add_map_columns, compute_region_codes, find_map_indices
from cenpois_spatial.outputs.files.atlas import get_group_values
from cenpois_spatial.outputs.labels import format_index_key
from cenpois_spatial.pipeline.fits import Fits
from cenpois_spatial.pipeline.groups import split_groups, validate_group_columns
from cenpois_spatial.pipeline.workers import count_workers, run_tasks
from cenpois_spatial.terms.fit_spec import FitSpec


class _Task(NamedTuple):
    """The input of one group's fit. The map has no geometry, which would be most of what is sent."""

    gdf: pd.DataFrame
    data: pd.DataFrame
    spec: FitSpec


class _TaskResult(NamedTuple):
    """One group's fit or error, with the warnings that it issued."""

    outcome: Fit | Exception
    warnings: Sequence[DataWarning]


class Batch:
    """The fits of `fit_many`, for a caller that handles each as it finishes and keeps none.

    Parameters
    ----------
    gdf, formula, data, by, **options
        As in `fit_many`.

    Attributes
    ----------
    by : list of str
        The columns that define the groups.
    keys : list
        The groups. With several `by` columns, a key is a tuple.
    """

    def __init__(
        self, gdf: pd.DataFrame, formula: str, *, data: pd.DataFrame, by: str | Sequence[str], **options: Any
    ) -> None:
        options.pop("progress", None)  # `run` shows the progress over the groups.
        spec = FitSpec(formula=formula, **options)
        validate_table(gdf, "The map", MAX_AREAS)
        data, area = convert_to_map_ids(data, gdf, spec.area)
        self.by = validate_group_columns(data, by, gdf)
        data = add_map_columns(data, gdf, area, self.by)
        groups = split_groups(data, self.by, spec.totals)
        self.keys = list(groups)

        geometry_column, graph = find_geometry_column(gdf), None
        if geometry_column is not None or spec.graph is not None:
            graph = build_adjacency(gdf, get_map_ids(gdf, area, data)[0], spec.graph).astype(bool)
        self._geometry = None if geometry_column is None else gdf.geometry.copy()
        self._full_areas: Areas | None = None
        self._area_subsets: dict[Hashable, np.ndarray] = {}
        self._tasks: dict[Hashable, _Task] = {}
        attributes = pd.DataFrame(gdf.drop(columns=geometry_column or []))
        regions = compute_region_codes(data, gdf, area, self.by)
        for key, group in groups.items():
            task = _Task(attributes, group.data, replace(spec, area=area, graph=graph, totals=group.totals))
            if regions and len(subset := _find_region_areas(task, regions)):
                self._area_subsets[key] = subset
                subgraph = None if graph is None else graph[subset][:, subset]
                task = _Task(attributes.take(subset), task.data, replace(task.spec, graph=subgraph))
            self._tasks[key] = task

    def run(
        self,
        keys: Sequence[Hashable] | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        progress: bool | str = "auto",
        notes: Mapping[str, Any] | None = None,
    ) -> Generator[tuple[Hashable, Fit | Exception]]:
        """Fit the groups, and yield each as it finishes.

        Parameters
        ----------
        keys : sequence, optional
            The groups to fit. Default: all.
        client, workers, progress
            As in `fit_many`.
        notes : dict, optional
            Entries to add to each fit's diagnostics.

        Yields
        ------
        tuple
            A group's key, and its `Fit` or its exception.
        """
        if client is not None and (workers is not None or not hasattr(client, "scheduler")):
            raise DataError(
                "client= takes a distributed.Client, which has its own workers: omit workers=.",
                code="invalid_argument",
            )
        tasks = {key: (self._tasks[key],) for key in (self.keys if keys is None else keys)}
        results: Iterator[tuple[Hashable, _TaskResult | Exception]]
        if client is None:
            compile_kernels(fit_spatial)  # Once here, and not in each worker.
            results = run_tasks(_run_task, tasks, count_workers(workers, len(tasks)))
        else:
            results = _run_on_cluster(tasks, client)
        warnings_by_text: dict[str, dict[Hashable, DataWarning]] = {}
        with show_progress(progress, "Fitting", "groups", len(tasks)) as advance:
            for key, result in results:
                outcome, warnings = (result, []) if isinstance(result, Exception) else result
                for warning in warnings:
                    warnings_by_text.setdefault(str(warning), {})[key] = warning
                advance()
                if isinstance(outcome, Fit):
                    outcome = self._add_group_notes(self._restore_geometry(outcome, key), key, notes or {})
                yield key, outcome
        for warning_by_key in warnings_by_text.values():
            warning = next(iter(warning_by_key.values()))
            warn(
                f"For {self._format_keys([key for key in tasks if key in warning_by_key])}: ",
                warning,
                code=warning.code,
            )

    def fit_all(
        self,
        *,
        client: Any = None,
        workers: int | None = None,
        progress: bool | str = "auto",
        notes: Mapping[str, Any] | None = None,
    ) -> Fits:
        """Fit every group, and keep the fits.

        Parameters
        ----------
        client, workers, progress, notes
            As in `run`.

        Returns
        -------
        Fits
            The result of `fit_many`.
        """
        outcomes = dict(self.run(client=client, workers=workers, progress=progress, notes=notes))
        fits = {key: fit for key in self.keys if isinstance(fit := outcomes[key], Fit)}
        errors = {key: error for key in self.keys if isinstance(error := outcomes[key], Exception)}
        if errors:
            first_key, first_error = next(iter(errors.items()))
            if not fits:
                first_error.add_note(
                    f"Every group failed. This is the error for {self._format_keys([first_key])}."
                )
                raise first_error
            warn(
                f"There is no fit for {self._format_keys(list(errors))}; see .failed. The first error: ",
                first_error,
                code="group_failed",
            )
        return Fits(self.by, fits, errors)

    def _format_keys(self, keys: list[Hashable]) -> str:
        return f"{', '.join(map(str, self.by))} = {format_values(keys)}"

    def _add_group_notes(self, fit: Fit, key: Hashable, notes: Mapping[str, Any]) -> Fit:
        """Return `fit` with `notes`, and with its group in its description, from which titles are made."""
        description = dict(notes.get("about", {}))
        description["group"] = {name: str(value) for name, value in get_group_values(self.by, key).items()}
        if "title" in description:
            description["title"] += f": {format_index_key(key)}"
        return fit.with_notes(**{**notes, "about": description})

    def _restore_geometry(self, fit: Fit, key: Hashable) -> Fit:
        """Return `fit` on the map with its geometry. The fits on the full map share one copy of it."""
        areas, geometry, subset = fit._problem.areas, self._geometry, self._area_subsets.get(key)
        if geometry is None or areas is None:
            return fit
        if subset is None and self._full_areas is not None:
            return fit.with_map(self._full_areas)
        shapes = geometry.array if subset is None else geometry.array[subset]
        areas = replace(
            areas, frame=areas.frame.assign(**{geometry.name: shapes}).set_geometry(geometry.name)
        )
        if subset is None:
            self._full_areas = areas
        return fit.with_map(areas)


def _find_region_areas(task: _Task, regions: list[np.ndarray]) -> np.ndarray:
    """Return the indices of the areas whose codes in `regions` occur among the task's rows."""
    row_areas = find_map_indices(task.data, task.gdf, task.spec.area)
    return np.flatnonzero(
        np.all([np.isin(codes, codes[row_areas[row_areas >= 0]]) for codes in regions], axis=0)
    )


def _run_task(task: _Task) -> _TaskResult:
    with capture_warnings() as warnings:
        try:
            return _TaskResult(fit_problem(*prepare_problem(*task)), warnings)
        except Exception as error:
            return _TaskResult(error, warnings)


def _run_task_on_one_thread(task: _Task) -> _TaskResult:
    """Run `task` without the engine's second thread, since a Dask worker counts it as one of its threads."""
    with limit_workers(1):
        return _run_task(task)


def _run_on_cluster(
    tasks: Mapping[Hashable, tuple[_Task]], client: Any
) -> Iterator[tuple[Hashable, _TaskResult | Exception]]:
    """Yield each task's key with its result, or with the cluster's error, as the tasks finish."""
    # No input is scattered, so the scheduler can rerun whatever a lost worker held.
    pending = {
        client.submit(_run_task_on_one_thread, *arguments, pure=False): key
        for key, arguments in tasks.items()
    }
    try:
        for future in as_completed(pending, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = error
            yield pending.pop(future), result
    finally:
        client.cancel(list(pending))
