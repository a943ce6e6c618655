"""A progress bar that is displayed only for long computations."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

from cenpois_spatial.errors import DataError

# With progress="auto", the bar is displayed after this delay.
_DISPLAY_DELAY_SECONDS = 2.0
# The minimum intervals between redraws. A log keeps every redraw, so its interval is longer.
_TERMINAL_REFRESH_SECONDS = 0.1
_LOG_REFRESH_SECONDS = 2.0


@contextmanager
def show_progress(
    progress: bool | str, description: str, unit: str, total: int | None = None
) -> Iterator[Callable[[], None]]:
    """Yield a callback that advances a progress bar by one step.

    `progress` is True, False or "auto", which displays the bar only after a delay. `description` labels
    the bar, `unit` names its steps, and `total` is their number, if it is known.
    """
    if progress not in (True, False, "auto", None):
        raise DataError(
            f'progress={progress!r} is invalid. Use True, False or "auto".', code="invalid_argument"
        )
    display_time = time.monotonic() + (_DISPLAY_DELAY_SECONDS if progress == "auto" else 0.0)
    step_count, bar = 0, None

    def advance_bar() -> None:
        nonlocal step_count, bar
        step_count += 1
        if bar is not None:
            bar.update()
        elif progress and time.monotonic() >= display_time:
            bar = tqdm(
                desc=description,
                unit=f" {unit}",
                total=total,
                initial=step_count,
                leave=False,
                mininterval=_TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else _LOG_REFRESH_SECONDS,
            )

    try:
        yield advance_bar
    finally:
        if bar is not None:
            bar.close()
