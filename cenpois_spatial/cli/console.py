"""Terminal output of the command. Each diagnostic is one line, and names flags instead of parameters."""

import os
import re
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from cenpois_spatial.errors import MessagePart, Option, StructuredMessage, render_message

# The C0 and C1 control characters, except the line feed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# The separator of the values in a KEY=VALUES argument, for each option that does not use ";".
_VALUE_SEPARATORS = {"markers": "-", "priors": ","}


def format_flag(option: Option) -> str:
    """Return the command-line form of `option`, such as `--censoring 1 9` for `censoring=(1, 9)`."""
    flag_name, value = option.name.replace("_", "-"), option.value
    # The command spells `without` as `--where` with the operator "!=".
    is_exclusion = option.name == "without"
    if value is ... or value is True:
        return "--where 'COLUMN!=A;B'" if is_exclusion else f"--{flag_name}"
    if value is False:
        return f"--no-{flag_name}"
    if isinstance(value, dict):
        flag_name, operator = ("where", "!=") if is_exclusion else (flag_name, "=")
        separator = _VALUE_SEPARATORS.get(option.name, ";")
        tokens = [f"{key}{operator}{separator.join(_format_tokens(item))}" for key, item in value.items()]
    else:
        tokens = _format_tokens(value)
    if not tokens:
        return f"an empty --{flag_name}"
    # After a space, argparse would parse a value that starts with a hyphen as a flag.
    delimiter = "=" if tokens[0].startswith("-") else " "
    return f"--{flag_name}{delimiter}{shlex.join(tokens)}"


def _format_tokens(value: object) -> list[str]:
    """Return one command-line token for a scalar `value`, or for each item of a list or tuple."""
    items = value if isinstance(value, list | tuple) else [value]
    return ["none" if item is None else str(item) for item in items]


def format_command_message(message: MessagePart) -> str:
    """Return `message` as one line, with its options formatted as flags."""
    return " ".join(render_message(message, format_flag).split())


def _sanitize_text(text: str) -> str:
    """Replace control characters, and characters that stdout cannot encode.

    Text from an input file could otherwise send escape sequences to the terminal.
    """
    encoding = sys.stdout.encoding or "utf-8"
    return _CONTROL_CHARACTER.sub(" ", text).encode(encoding, "replace").decode(encoding)


def print_output(text: str) -> None:
    """Print `text` to stdout. If the pipe is closed, as by `| head`, discard it and all later output."""
    try:
        print(_sanitize_text(text), flush=True)
    except BrokenPipeError:
        # The command continues, because its result is the output files.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_written_files(directory: Path, file_names: Collection[str]) -> None:
    """Print those of `file_names` that exist in `directory`."""
    existing_names = [name for name in file_names if (directory / name).exists()]
    print_output(f"Wrote {', '.join(existing_names)} in {directory}")


def print_diagnostic(severity: str, message: MessagePart) -> None:
    """Print `message` to stderr as one line, with the prefix "cenpois: `severity`: "."""
    print(
        f"cenpois: {severity}: {_sanitize_text(format_command_message(message))}", file=sys.stderr, flush=True
    )


def print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    """Print a warning without its category and location. The signature fits `warnings.showwarning`."""
    print_diagnostic("warning", message)


def describe_error(error: BaseException) -> MessagePart:
    """Return the message that the command prints for `error` instead of a traceback."""
    if isinstance(error, StructuredMessage):
        return error
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Memory ran out. Fit fewer states, years or groups at a time."
    return f"Unexpected {type(error).__name__}: {error}. Add --traceback to see where it arose."
