"""Temporary handlers for SIGINT and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def handle_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Install `handler` for SIGINT and SIGTERM in this context.

    Only the main thread receives signals, so in any other thread this has no effect.
    """
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(signal_number, handler)
                cleanup.callback(signal.signal, signal_number, previous_handler)
        yield
