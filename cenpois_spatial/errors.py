"""Errors and warnings. Each has a stable code, and holds the options that it names as data."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import currentframe
from typing import Any

# The most characters of one value that a message quotes.
_MAX_VALUE_LENGTH = 60


@dataclass(frozen=True)
class Option:
    """An argument that a message names, with the suggested `value` if there is one."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else _format_literal(self.value)}"


@dataclass(frozen=True)
class ByInterface:
    """A message part with one text for the Python interface and another for the command."""

    python: MessagePart = ""
    command: MessagePart = ""


type MessagePart = str | Option | ByInterface | BaseException | Sequence[MessagePart]


def _flatten_parts(part: MessagePart, for_command: bool) -> Iterator[str | Option]:
    if isinstance(part, ByInterface):
        yield from _flatten_parts(part.command if for_command else part.python, for_command)
    elif isinstance(part, StructuredMessage):
        yield from _flatten_parts(part.args, for_command)
    elif isinstance(part, list | tuple):
        for item in part:
            yield from _flatten_parts(item, for_command)
    else:
        yield part if isinstance(part, Option) else str(part)


def render_message(part: MessagePart, format_flag: Callable[[Option], str] | None = None) -> str:
    """Return the text of a message for Python or, given `format_flag`, for the command."""
    parts = _flatten_parts(part, for_command=format_flag is not None)
    return "".join(item if isinstance(item, str) else (format_flag or str)(item) for item in parts)


def _format_literal(value: Any) -> str:
    """Format `value` as a Python literal. Unlike `repr`, omit the type of a NumPy scalar."""
    if isinstance(value, dict):
        pairs = (f"{_format_literal(key)}: {_format_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_format_literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, str):
        return repr(str(value)) if '"' in value else f'"{value}"'
    return str(value)


class StructuredMessage(Exception):
    """The base class of the package's errors and warnings.

    Parameters
    ----------
    *parts : str, Option, ByInterface, Exception or a sequence of these
        The message, as in ``DataError("Pass ", Option("censoring", (1, 9)), ".", code="missing_range")``.
    code : str
        The identifier of the cause, in snake case. Unlike the text, it is stable across releases.
    """

    def __init__(self, *parts: MessagePart, code: str = "unspecified") -> None:
        super().__init__(*parts)
        self.code = code

    def __str__(self) -> str:
        return render_message(self)

    @property
    def remedies(self) -> list[Option]:
        """The arguments that the message names."""
        return [item for item in _flatten_parts(self, for_command=False) if isinstance(item, Option)]


class DataError(StructuredMessage, ValueError):
    """Invalid or ambiguous input.

    Attributes
    ----------
    code : str
        The identifier of the cause, such as ``"ambiguous_exposure_unit"``.
    remedies : list of Option
        The arguments that the message names, each with its `name` and any suggested `value`.
    """


class ConvergenceError(StructuredMessage, RuntimeError):
    """Inference did not converge, so there is no result. It has the attributes of `DataError`."""


class DataWarning(StructuredMessage, UserWarning):
    """A property of the input that affects the results. It has the attributes of `DataError`."""


_captured_warnings: ContextVar[list[DataWarning] | None] = ContextVar("captured_warnings", default=None)


@contextmanager
def capture_warnings() -> Iterator[list[DataWarning]]:
    """Collect the warnings of `warn` in a list. Unlike `warnings.catch_warnings`, this is thread-safe."""
    captured: list[DataWarning] = []
    token = _captured_warnings.set(captured)
    try:
        yield captured
    finally:
        _captured_warnings.reset(token)


def warn(*parts: MessagePart, code: str = "unspecified") -> None:
    """Issue a `DataWarning` that is attributed to the first stack frame outside the package."""
    warning = DataWarning(*parts, code=code)
    if (captured := _captured_warnings.get()) is not None:
        captured.append(warning)
        return
    frame, stack_level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        frame, stack_level = frame.f_back, stack_level + 1
    warnings.warn(warning, stacklevel=stack_level)


def format_values(values: Iterable[object], limit: int = 5) -> str:
    """Format the first `limit` distinct values for a message, and count the rest."""
    texts = list(dict.fromkeys(map(str, values)))
    listing = ", ".join(
        text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."
        for text in texts[:limit]
    )
    return listing if len(texts) <= limit else f"{listing} and {len(texts) - limit:,} more"
