"""The engine's worker threads, and the limit of one BLAS thread under each.

NumPy, SciPy and CHOLMOD each load a pool of threads that spin between calls. On blocks as small as ours
those pools make the work several times slower.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from cenpois_spatial.engine.linalg.solvers import load_cholmod

# More workers would each need a factor in memory, and would contend for the GIL.
_MAX_WORKERS = min(os.process_cpu_count() or 1, 2)
# A task that is shorter than this does not justify starting a thread.
_MIN_PARALLEL_SECONDS = 1e-3

_worker_count = ContextVar("worker_count", default=_MAX_WORKERS)
_blas_lock = threading.Lock()
# One reference to the active BLAS limit for each open `limit_blas_threads` block.
_blas_limits: list[Any] = []


@contextmanager
def limit_workers(max_workers: int) -> Iterator[None]:
    """Limit `map_parallel` to at most `max_workers` threads inside the block."""
    token = _worker_count.set(max(min(max_workers, _worker_count.get()), 1))
    try:
        yield
    finally:
        _worker_count.reset(token)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], seconds_per_item: float
) -> list[Result]:
    """Return `function(item)` for each of `items` in order, on threads if `seconds_per_item` is long enough.

    The calls must be independent of each other.
    """
    if _worker_count.get() == 1 or len(items) < 2 or seconds_per_item < _MIN_PARALLEL_SECONDS:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(_worker_count.get())
    try:
        with limit_workers(1):
            futures = [pool.submit(copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def map_row_slices[Result](
    function: Callable[[slice], Result], row_count: int, seconds_per_row: float
) -> list[Result]:
    """Return `function(rows)` for one slice of `row_count` independent rows, or for two halves on threads."""
    seconds = row_count * seconds_per_row
    if _worker_count.get() == 1 or seconds < 2 * _MIN_PARALLEL_SECONDS:
        return [function(slice(0, row_count))]
    return map_parallel(function, [slice(0, row_count // 2), slice(row_count // 2, row_count)], seconds)


@cache
def _get_blas_controller() -> ThreadpoolController:
    """Return the controller of the BLAS libraries, including any that CHOLMOD links to."""
    load_cholmod()  # The controller finds only the libraries that are already loaded.
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last block to exit removes it."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _get_blas_controller().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
