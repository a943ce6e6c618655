"""Handling of SIGINT and SIGTERM, so that the command exits promptly and runs its cleanup code."""

import _thread
import sys
import threading
from contextlib import ExitStack
from types import FrameType
from typing import Any, Self

from cenpois_spatial.outputs.files.signals import handle_signals

# The delay before a discarded interrupt is raised again, so that the code that discarded it has returned.
_RETRY_DELAY_SECONDS = 0.02


class InterruptHandler(ExitStack):
    """A context in which SIGINT and SIGTERM both raise `KeyboardInterrupt`."""

    signal_number = 0
    """The number of the first signal received, or 0 if there was none."""

    def __enter__(self) -> Self:
        self.enter_context(handle_signals(self._raise_interrupt))
        self._previous_hook, sys.unraisablehook = sys.unraisablehook, self._handle_unraisable
        self.callback(setattr, sys, "unraisablehook", self._previous_hook)
        return self

    def _raise_interrupt(self, signal_number: int, frame: FrameType | None) -> None:
        self.signal_number = self.signal_number or signal_number
        raise KeyboardInterrupt

    def _handle_unraisable(self, unraisable: Any) -> None:
        """Schedule another interrupt if Python discarded one in a finaliser or a JIT compiler callback.

        Other unraisable exceptions go to the previous hook, unless a signal has been received.
        """
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_DELAY_SECONDS, _thread.interrupt_main).start()
        elif not self.signal_number:
            self._previous_hook(unraisable)
