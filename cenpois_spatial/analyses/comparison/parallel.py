"""Parallel execution of the tasks of a comparison."""

from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial.pipeline.workers import count_workers, run_tasks


def map_tasks[Result](
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    workers: int | None,
    progress: bool | str,
    unit: str,
    min_tasks_per_worker: int = 1,
) -> list[Result]:
    """Call `function` on the arguments of each task, and return the results in the order of `tasks`.

    `unit` names a task in the progress bar. `workers` and `min_tasks_per_worker` are as in `count_workers`.
    """
    worker_count = count_workers(workers, len(tasks), min_tasks_per_worker)
    results = {}
    with show_progress(progress, "Comparing", unit, len(tasks)) as advance_progress:
        for index, result in run_tasks(function, dict(enumerate(tasks)), worker_count):
            if isinstance(result, BrokenExecutor):
                raise result
            results[index] = result
            advance_progress()
    return [results[index] for index in range(len(tasks))]
