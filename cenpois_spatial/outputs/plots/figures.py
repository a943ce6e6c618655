"""The size, resolution and text settings of every figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from matplotlib.figure import Figure
lazy from matplotlib import pyplot

PAGE_WIDTH = 7.2  # Inches: two columns of a journal.
DPI = 200
TEXT_COLOR = "#333333"
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The text properties that stop Matplotlib from parsing a user's text as mathtext or TeX."""

_is_off_screen = ContextVar("is_off_screen", default=False)


@contextmanager
def render_off_screen() -> Iterator[None]:
    """Bypass pyplot in this context, so that new figures are never displayed and need no closing."""
    token = _is_off_screen.set(True)
    try:
        yield
    finally:
        _is_off_screen.reset(token)


def create_figure(width: float, height: float) -> Figure:
    """Return an empty figure of `width` by `height` inches, with constrained layout."""
    if _is_off_screen.get():
        return Figure((width, height), DPI, layout="constrained")
    return pyplot.figure(figsize=(width, height), dpi=DPI, layout="constrained")
