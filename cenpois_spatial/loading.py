"""Loading of a saved fit, or of a pickle of release 0.1.0."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from cenpois_spatial._compilation import compile_kernels
from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial.api import fit_spatial
from cenpois_spatial.engine.linalg.threads import limit_blas_threads
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.errors import DataError, warn
from cenpois_spatial.fit import Fit
from cenpois_spatial.results.estimates import RunInfo
from cenpois_spatial.storage.archive import make_not_a_fit_error
from cenpois_spatial.storage.migrations.pickle_0_1 import migrate_pickle
from cenpois_spatial.storage.solutions import deserialize_stored_model, read_solution
from cenpois_spatial.terms.solution import solve_resolved_model

# The first bytes of each type of file.
_ZIP_SIGNATURE = b"PK"
_PICKLE_SIGNATURE = b"\x80"


def load(path: str | PathLike[str], *, family: type[Likelihood] | None = None) -> Fit:
    """Load a fit that `Fit.save` wrote, with the model that it was saved with.

    A pickled fit of release 0.1.0 is also accepted. Its model is fitted again, with a warning.

    Parameters
    ----------
    path : str or path-like
        The file, from this release or an earlier one.
    family : subclass of Likelihood, optional
        The likelihood class. It is required only if the fit has a user-defined likelihood.

    Returns
    -------
    Fit
        The fit, with the same results as the original.

    Raises
    ------
    DataError
        If the file is missing, damaged, not a saved fit or in a newer format, or if it needs `family`.
    """
    compile_kernels(fit_spatial)
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {file}.", code="unreadable_file")
    with file.open("rb") as stream:
        signature = stream.read(len(_ZIP_SIGNATURE))
    if signature == _ZIP_SIGNATURE:
        with _translate_read_errors(file):
            fit = Fit(read_solution(file, family), RunInfo(time.perf_counter(), "auto"))
    elif signature.startswith(_PICKLE_SIGNATURE):
        fit = _refit_pickle(file, family)
    else:
        raise make_not_a_fit_error(file)
    return fit.with_notes(loaded=True)


@limit_blas_threads()
def _refit_pickle(file: Path, family: type[Likelihood] | None) -> Fit:
    """Recover the data and the model from a pickle of release 0.1.0, and fit them again."""
    with _translate_read_errors(file):
        problem, spec, resolved = deserialize_stored_model(migrate_pickle(file), family)
    warn(
        f"{file} is a pickle of release 0.1.0, so its model is fitted again. Keep the result with save().",
        code="pickle_refitted",
    )
    start_time = time.perf_counter()
    with show_progress("auto", "Fitting", "sweeps") as on_sweep:
        solution = solve_resolved_model(problem, spec, resolved, on_sweep)
    return Fit(solution, RunInfo(start_time, "auto"))


@contextmanager
def _translate_read_errors(file: Path) -> Iterator[None]:
    """Convert an exception from reading `file` to a `DataError`."""
    try:
        yield
    except DataError, PermissionError:
        raise
    except ImportError as error:
        raise DataError(
            f"{file} has a column type that requires another package ({error}).", code="missing_package"
        ) from error
    except Exception as error:
        # Corruption can raise any exception, in any library that reads part of the file. The message gives
        # only its type, because its text could quote the table.
        raise DataError(
            f"{file} is damaged, and cannot be opened ({type(error).__name__}).", code="damaged_file"
        ) from error
