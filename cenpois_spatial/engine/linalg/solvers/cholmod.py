"""The CHOLMOD solver. This is the only module that imports scikit-sparse.

scikit-sparse computes the ordering. The factorisation calls the CHOLMOD library that it loads through ctypes,
because its wrapper holds the GIL and returns a factor only as a CSC copy, which costs as much as computing
the factor. The structures below mirror cholmod.h, which is the same in SuiteSparse 5 to 7.
"""

import ctypes
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_double, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np
from scipy import sparse
from sksparse import cholmod

from cenpois_spatial.engine.linalg.solvers.base import (
    FACTOR_TOO_LARGE,
    NOT_POSITIVE_DEFINITE,
    CholeskyFactor,
    SparseSolver,
    Supernodes,
    SymbolicFactor,
)

# Constants of cholmod.h.
_SIMPLICIAL, _SUPERNODAL, _NATURAL_ORDER, _REAL, _LOWER = 0, 2, 0, 1, -1
# What `cholmod_start` writes to `nrelax[0]`, `method[9].nd_small` and `postorder`.
_EXPECTED_DEFAULTS = (4, 200, 1)
# The supernodal method is faster than the simplicial above this many operations per column.
_MIN_SUPERNODAL_OPERATIONS = 900
# The widths up to which supernodes merge, and the fractions of zeros that they may then hold. These give
# wider supernodes than the defaults, since each costs CHOLMOD about 10 µs whatever its size.
_RELAXED_WIDTHS, _RELAXED_ZERO_FRACTIONS = (12, 28, 64), (0.8, 0.4, 0.1)
# This diagonal makes the border's block positive definite, and does not affect the interior's columns.
_BORDER_DIAGONAL = 1e150

# Windows searches only the named library for a symbol. Other systems also search its dependencies.
_LIBRARY = ctypes.CDLL("cholmod.dll" if os.name == "nt" else cholmod.__file__)


def _declare_fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    """Return the `_fields_` of a structure, from pairs of a C type and space-separated field names."""
    return [(name, c_type) for c_type, names in groups for name in names.split()]


class _Method(ctypes.Structure):
    """The fields of `cholmod_method_struct`."""

    _fields_ = _declare_fields(
        (c_double, "lnz fl prune_dense prune_dense2 nd_oksep"),
        (c_double * 4, "other_1"),
        (c_size_t, "nd_small"),
        (c_double * 4, "other_2"),
        (c_int, "aggressive order_for_lu nd_compress nd_camd nd_components ordering"),
        (c_size_t * 4, "other_3"),
    )


class _Common(ctypes.Structure):
    """The leading fields of `cholmod_common`."""

    _fields_ = _declare_fields(
        (c_double, "dbound grow0 grow1"),
        (c_size_t, "grow2 maxrank"),
        (c_double, "supernodal_switch"),
        (c_int, "supernodal final_asis final_super final_ll final_pack final_monotonic final_resymbol"),
        (c_double * 3, "zrelax"),
        (c_size_t * 3, "nrelax"),
        (c_int, "prefer_zomplex prefer_upper quick_return_if_not_posdef prefer_binary"),
        (c_int, "print precise try_catch"),
        (c_void_p, "error_handler"),
        (c_int, "nmethods current selected"),
        (_Method * 10, "method"),
        (c_int, "postorder"),
        (ctypes.c_char * 16_384, "padding"),  # for the remaining fields, which take about 1,500 bytes
    )


class _Sparse(ctypes.Structure):
    """The fields of `cholmod_sparse`."""

    _fields_ = _declare_fields(
        (c_size_t, "nrow ncol nzmax"),
        (c_void_p, "p i nz x z"),
        (c_int, "stype itype xtype dtype sorted packed"),
    )


class _Factor(ctypes.Structure):
    """The leading fields of `cholmod_factor`."""

    _fields_ = _declare_fields(
        (c_size_t, "n minor"),
        (POINTER(c_int), "Perm ColCount IPerm"),
        (c_size_t, "nzmax"),
        (POINTER(c_int), "p i"),
        (POINTER(c_double), "x z"),
        (POINTER(c_int), "nz next prev"),
        (c_size_t, "nsuper ssize xsize maxcsize maxesize"),
        (POINTER(c_int), "super pi px s"),
        (c_int, "ordering is_ll is_super"),
    )


_LIBRARY.cholmod_analyze.restype = POINTER(_Factor)


class CholmodSolver(SparseSolver):
    """SuiteSparse's CHOLMOD. The constructor raises ImportError if its structures do not match ours."""

    name = "CHOLMOD"

    def __init__(self) -> None:
        common = _Common()
        _LIBRARY.cholmod_start(ctypes.byref(common))
        defaults = common.nrelax[0], common.method[9].nd_small, common.postorder
        _LIBRARY.cholmod_finish(ctypes.byref(common))
        if defaults != _EXPECTED_DEFAULTS:
            raise ImportError("this version of CHOLMOD is not supported: it must be from SuiteSparse 5 to 7")

    def compute_fill_reducing_order(self, lower: sparse.csc_array) -> np.ndarray:
        """Return AMD's order, or METIS's if the factor is large and that gives less fill-in."""
        lower = lower.astype(float)
        if hasattr(cholmod, "analyze"):  # scikit-sparse 0.4, which SuiteSparse before 7.4 requires
            return cholmod.analyze(sparse.csc_matrix(lower), mode="simplicial").P()
        return cholmod.CholeskyFactor(lower, lower=True, supernodal_mode="simplicial").get_perm()

    def analyze_pattern(self, lower: sparse.csc_array, interior_size: int) -> SymbolicFactor:
        return _CholmodSymbolicFactor(lower, interior_size)


class _CholmodSymbolicFactor(SymbolicFactor):
    """A pool of workspaces for one pattern. They are reused, since the first write to new memory is slow."""

    def __init__(self, lower: sparse.csc_array, interior_size: int) -> None:
        self._lower, self._border_diagonal_indices = lower, lower.indptr[interior_size:-1]
        simplicial = _Workspace(lower, is_supernodal=False)
        self.column_counts = simplicial.get_column_counts()
        operation_count = self.column_counts @ self.column_counts
        self._is_supernodal = bool(operation_count > _MIN_SUPERNODAL_OPERATIONS * lower.shape[0])
        self._idle_workspaces = [] if self._is_supernodal else [simplicial]
        self._supernodes: Supernodes | None = None

    def factorize(self, values: np.ndarray) -> CholeskyFactor:
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = _Workspace(self._lower, is_supernodal=self._is_supernodal)
        values[self._border_diagonal_indices] = _BORDER_DIAGONAL
        factor_values = workspace.factorize(values)
        if self._supernodes is None:
            self._supernodes = workspace.get_supernodes()
        # The array is a view of the workspace, which the finalizer keeps alive and then returns to the pool.
        weakref.finalize(factor_values, self._idle_workspaces.append, workspace)
        return CholeskyFactor(self._supernodes, factor_values)

    def release_workspace(self) -> None:
        self._idle_workspaces.clear()


class _Workspace:
    """One `cholmod_factor` for the pattern `lower`, in its given order. It is not thread-safe."""

    def __init__(self, lower: sparse.csc_array, *, is_supernodal: bool) -> None:
        common = self._common = _Common()
        _LIBRARY.cholmod_start(ctypes.byref(common))
        common.supernodal = _SUPERNODAL if is_supernodal else _SIMPLICIAL
        common.nmethods, common.method[0].ordering, common.postorder = 1, _NATURAL_ORDER, 0
        common.nrelax[:], common.zrelax[:] = _RELAXED_WIDTHS, _RELAXED_ZERO_FRACTIONS
        common.final_ll, common.quick_return_if_not_posdef, common.print = 1, 1, 0
        size = self._size = lower.shape[0]
        # `_matrix` holds only the addresses of these arrays.
        self._index_arrays = [np.asarray(array, np.int32) for array in (lower.indptr, lower.indices)]
        addresses = (array.ctypes.data for array in self._index_arrays)
        self._matrix = _Sparse(size, size, lower.nnz, *addresses, stype=_LOWER, sorted=1, packed=1)
        self._factor = _LIBRARY.cholmod_analyze(ctypes.byref(self._matrix), ctypes.byref(common))
        weakref.finalize(self, _free_factor, self._factor, common)
        if not self._factor:
            raise MemoryError(FACTOR_TOO_LARGE)

    def get_column_counts(self) -> np.ndarray:
        return _copy_indices(self._factor.contents.ColCount, self._size).astype(float)

    def factorize(self, values: np.ndarray) -> np.ndarray:
        """Return a view of the factor's values. It is valid until the next call, while this object lives."""
        self._matrix.x, self._matrix.xtype = values.ctypes.data, _REAL
        with _disable_openmp():
            has_succeeded = _LIBRARY.cholmod_factorize(
                ctypes.byref(self._matrix), self._factor, ctypes.byref(self._common)
            )
        factor = self._factor.contents
        if not has_succeeded:
            raise MemoryError(FACTOR_TOO_LARGE)
        if factor.minor < self._size:
            raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE)
        value_count = factor.xsize if factor.is_super else factor.nzmax
        return np.frombuffer((c_double * value_count).from_address(ctypes.addressof(factor.x.contents)))

    def get_supernodes(self) -> Supernodes:
        """Return the layout of the factor after `factorize`. A simplicial one has a supernode per column."""
        factor = self._factor.contents
        if factor.is_super:
            column_start, row_start, value_start = (
                _copy_indices(pointer, factor.nsuper + 1) for pointer in (factor.super, factor.pi, factor.px)
            )
            return Supernodes(column_start, row_start, value_start, _copy_indices(factor.s, factor.ssize))
        indptr = _copy_indices(factor.p, self._size + 1)
        column_start = np.arange(self._size + 1, dtype=np.int32)
        return Supernodes(column_start, indptr, indptr, _copy_indices(factor.i, indptr[-1]))


def _copy_indices(pointer: Any, length: int) -> np.ndarray:
    """Return a copy of the `length` C integers at `pointer`."""
    return np.frombuffer(ctypes.string_at(pointer, ctypes.sizeof(c_int) * int(length)), np.int32).copy()


def _free_factor(factor: Any, common: _Common) -> None:
    _LIBRARY.cholmod_free_factor(ctypes.byref(factor), ctypes.byref(common))
    _LIBRARY.cholmod_finish(ctypes.byref(common))


@contextmanager
def _disable_openmp() -> Iterator[None]:
    """Run CHOLMOD's OpenMP loops on the calling thread.

    Each loop requests four threads on any machine, which only the limit on active levels overrides. On
    blocks as small as ours those threads make the factorisation several times slower.
    """
    if not hasattr(_LIBRARY, "omp_get_max_active_levels"):
        yield
        return
    max_levels = _LIBRARY.omp_get_max_active_levels()
    _LIBRARY.omp_set_max_active_levels(0)
    try:
        yield
    finally:
        _LIBRARY.omp_set_max_active_levels(max_levels)
