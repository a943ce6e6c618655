"""Independent tasks on a pool of local processes."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any

import joblib
import psutil

from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.engine.linalg.threads import limit_blas_threads, limit_workers

_PARENT_POLL_SECONDS = 0.5


def count_workers(workers: int | None, task_count: int, min_tasks_per_worker: int = 1) -> int:
    """Return the number of processes to start for the argument `workers`.

    None takes every core, but leaves each process `min_tasks_per_worker` tasks, to repay its start-up time.
    """
    if workers is None:
        return max(min(joblib.cpu_count(), task_count // min_tasks_per_worker), 1)
    return max(min(validate_integer("workers", workers, 1), task_count), 1)


def run_tasks[Key, Result](
    function: Callable[..., Result], tasks: Mapping[Key, tuple[Any, ...]], worker_count: int
) -> Iterator[tuple[Key, Result | BrokenExecutor]]:
    """Call `function` on each task's arguments, and yield its key and result as it finishes.

    A task that kills its process has the pool's error as its result. One worker is the current process.
    """
    if worker_count == 1:
        for key, arguments in tasks.items():
            yield _run_task(function, key, arguments, joblib.cpu_count())
        return
    pending, thread_count = dict(tasks), max(joblib.cpu_count() // worker_count, 1)
    try:
        with joblib.parallel_config(
            "loky", inner_max_num_threads=1, initializer=_exit_with_parent, initargs=(os.getpid(),)
        ):
            pool = joblib.Parallel(worker_count, return_as="generator_unordered", max_nbytes=None)
        for key, result in pool(
            joblib.delayed(_run_task)(function, *task, thread_count) for task in tasks.items()
        ):
            del pending[key]
            yield key, result
    except BrokenExecutor as error:
        # A process that dies, as when memory runs out, breaks the pool. Run the other tasks one at a time.
        for key, arguments in pending.items():
            yield from (
                run_tasks(function, {key: arguments}, worker_count) if len(tasks) > 1 else [(key, error)]
            )


def _run_task[Key, Result](
    function: Callable[..., Result], key: Key, arguments: tuple[Any, ...], thread_count: int
) -> tuple[Key, Result]:
    with limit_blas_threads(), limit_workers(thread_count):
        return key, function(*arguments)


def _exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this worker when its parent ends. A killed parent cannot stop its workers."""

    def wait_for_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
