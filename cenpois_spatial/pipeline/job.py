"""The stages of `fit_file`, for a caller that reports between them, as the command does."""

import hashlib
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial._version import __version__
from cenpois_spatial.api import fit_problem, prepare_problem
from cenpois_spatial.errors import ConvergenceError, DataError, Option
from cenpois_spatial.fit import Fit
from cenpois_spatial.outputs.files.atlas import Atlas
from cenpois_spatial.outputs.files.directories import compute_file_digest, validate_output_directory
from cenpois_spatial.outputs.files.file_names import REPLACED_FILES
from cenpois_spatial.outputs.options import WriteOptions
from cenpois_spatial.pipeline.fits import Fits
from cenpois_spatial.pipeline.notes import build_notes
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.plan import make_plan
lazy from cenpois_spatial.pipeline.batch import Batch

# The options that do not affect the results, and those that name one file each.
_EXECUTION_OPTIONS = ("out", "force", "workers", "scheduler", "progress")
_FILE_OPTIONS = ("file", "population_file", "covariates", "map")
_CONNECT_TIMEOUT_SECONDS = 10


class Job:
    """One call of `fit_file`. Constructing it reads and validates all input."""

    def __init__(self, options: FileOptions) -> None:
        _validate_options(options)
        self.options = options
        self._input_digests = [compute_file_digest(path) for path in options.list_input_paths()]
        if options.out is not None:
            validate_output_directory(
                options.out, () if options.by else REPLACED_FILES, options.force, self._input_digests
            )
        self.plan = make_plan(options)
        if options.forecast and self.plan.spec.time is None:
            raise DataError(
                Option("forecast"),
                " needs several times. Name them with ",
                Option("time"),
                ".",
                code="no_time",
            )
        self._notes = build_notes(self.plan) | {"inputs": self._input_digests}

    def fit(self) -> Fit:
        """Fit the whole table."""
        problem, model_spec = prepare_problem(self.plan.gdf, self.plan.data, self.plan.spec)
        return fit_problem(problem, model_spec, self.options.progress).with_notes(**self._notes)

    def fit_groups(self) -> Fits:
        """Fit each group of `by`, and keep the fits."""
        options = self.options
        with _open_client(options.scheduler) as client:
            return self._build_batch().fit_all(
                client=client, workers=options.workers, progress=options.progress, notes=self._notes
            )

    def write(self, result: Fit | Fits) -> None:
        """Write `result` to the directory `out`."""
        options = self.options
        assert options.out is not None
        result.write(options.out, force=options.force, forecast=options.forecast, save=options.save)

    def start_atlas(self) -> tuple[Atlas, Generator[tuple[Hashable, Exception | None]]]:
        """Return the atlas in `out`, and a generator that fits and writes its pending groups.

        The generator yields each group's key with its error, or None. It keeps no fit in memory.
        """
        options, batch = self.options, self._build_batch()
        assert options.out is not None
        atlas = Atlas(
            options.out, batch.by, batch.keys, options.force, self._input_digests, self._compute_fingerprint()
        )
        return atlas, self._write_groups(atlas, batch)

    def _write_groups(self, atlas: Atlas, batch: Batch) -> Generator[tuple[Hashable, Exception | None]]:
        if not atlas.pending_keys:
            return
        options = self.options
        with _open_client(options.scheduler) as client:
            results = batch.run(
                atlas.pending_keys, client=client, workers=options.workers, progress=False, notes=self._notes
            )
            with closing(results):
                for key, result in results:
                    yield (
                        key,
                        result if isinstance(result, Exception) else self._write_group(atlas, key, result),
                    )

    def _write_group(self, atlas: Atlas, key: Hashable, fit: Fit) -> Exception | None:
        """Write one group's fit. Return the error that prevents it, if there is one."""
        if error := get_convergence_error(fit):
            return error
        try:
            atlas.write_group(key, fit, WriteOptions(forecast=self.options.forecast, save=self.options.save))
        except DataError as error:
            return error
        return None

    def _build_batch(self) -> Batch:
        plan = self.plan
        return Batch(plan.gdf, plan.spec.formula, data=plan.data, by=plan.by, **plan.spec.to_keywords())

    def _compute_fingerprint(self) -> str | None:
        """Return a hash of the version, the options and the input files. None if an input is not on disk."""
        options = self.options
        files = [*(getattr(options, name) for name in _FILE_OPTIONS), *options.totals]
        if not all(file is None or (isinstance(file, Path) and file.is_file()) for file in files):
            return None
        excluded = (*_EXECUTION_OPTIONS, *_FILE_OPTIONS, "totals")
        values = {
            field.name: getattr(options, field.name)
            for field in fields(options)
            if field.name not in excluded
        }
        text = repr([__version__, values, [file is None for file in files], self._input_digests])
        return hashlib.sha256(text.encode()).hexdigest()


def get_convergence_error(fit: Fit) -> ConvergenceError | None:
    """Return an error if `fit` did not converge, and else None."""
    if fit.diagnostics["converged"]:
        return None
    return ConvergenceError(
        "The fit did not converge, so its results cannot be relied on. Try a simpler model.",
        code="not_converged",
    )


def _validate_options(options: FileOptions) -> None:
    """Raise `DataError` for options that contradict each other."""
    workers, scheduler = Option("workers"), Option("scheduler")
    if (options.scheduler or options.workers) and not options.by:
        raise DataError(
            [scheduler, " and ", workers, " distribute the fits of ", Option("by"), ": give it too."],
            code="conflicting_arguments",
        )
    if options.scheduler and options.workers:
        raise DataError(
            "A Dask scheduler has its own workers. Drop ", workers, ".", code="conflicting_arguments"
        )
    validate_integer("forecast", options.forecast, 0)
    if options.out is None and (options.forecast or options.save):
        raise DataError(
            "forecast= and save= add files to the directory out=. Or call fit.forecast or fit.save.",
            code="conflicting_arguments",
        )


@contextmanager
def _open_client(scheduler: Any) -> Iterator[Any]:
    """Yield a Dask client for the address `scheduler`, or `scheduler` itself if it is a client or None."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise DataError(
            Option("scheduler"), " needs Dask: install the package's extra [dask].", code="missing_dependency"
        ) from None
    try:
        client = Client(scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at {scheduler}: {error}", code="scheduler_unreachable"
        ) from None
    with client:
        yield client
