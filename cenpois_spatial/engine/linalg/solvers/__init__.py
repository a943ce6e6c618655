"""The sparse solvers, and the choice between them. Importing this module loads neither."""

import os
from functools import cache

from cenpois_spatial.errors import DataError
lazy from cenpois_spatial.engine.linalg.solvers.base import SparseSolver
lazy from cenpois_spatial.engine.linalg.solvers.cholmod import CholmodSolver
lazy from cenpois_spatial.engine.linalg.solvers.superlu import SuperLUSolver

__all__ = ["SOLVER_VARIABLE", "advise_on_solver", "get_solver", "get_solver_name", "load_cholmod"]

SOLVER_VARIABLE = "CENPOIS_SOLVER"
_CHOLMOD_INSTRUCTIONS = 'install SuiteSparse and then pip install ".[cholmod]", or run make install'
# From about this many rows, a fit with SuperLU takes seconds longer than with CHOLMOD.
_MIN_ADVISED_ROWS = 10_000


def get_solver() -> SparseSolver:
    """Return the solver that `CENPOIS_SOLVER` names. By default it is CHOLMOD if usable, else SuperLU.

    Raises
    ------
    DataError
        If `CENPOIS_SOLVER` names no solver, or names CHOLMOD and that is unusable.
    """
    setting = os.environ.get(SOLVER_VARIABLE, "")
    requested = setting.strip().lower()
    if requested not in ("", "cholmod", "superlu"):
        raise DataError(
            f'The environment variable {SOLVER_VARIABLE} is "{setting}". '
            'Set it to "cholmod" or "superlu", or unset it.',
            code="unknown_solver",
        )
    if requested == "superlu":
        return SuperLUSolver()
    cholmod = load_cholmod()
    if not isinstance(cholmod, Exception):
        return cholmod
    if requested == "cholmod":
        raise DataError(
            f'The environment variable {SOLVER_VARIABLE} is "{setting}", but CHOLMOD cannot be loaded '
            f"({cholmod}). Unset it to use SciPy's SuperLU, or {_CHOLMOD_INSTRUCTIONS}.",
            code="solver_unavailable",
        ) from cholmod
    return SuperLUSolver()


def get_solver_name() -> str:
    """Return the name of the solver in use: "CHOLMOD" or "SuperLU"."""
    return get_solver().name


def advise_on_solver(row_count: int) -> str:
    """Return how to get CHOLMOD if it is unavailable and a fit of `row_count` rows is large, else ""."""
    if row_count < _MIN_ADVISED_ROWS or not isinstance(load_cholmod(), Exception):
        return ""
    return f"CHOLMOD would make a fit of this size faster: {_CHOLMOD_INSTRUCTIONS}."


@cache
def load_cholmod() -> SparseSolver | Exception:
    """Return the CHOLMOD solver, or the exception that loading it raised."""
    try:
        return CholmodSolver()
    except (ImportError, OSError, AttributeError) as error:
        # ctypes raises OSError for a missing library, and AttributeError for a missing symbol.
        return error
