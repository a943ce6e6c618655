"""The `absent` argument, which states the count of a cell that has no row."""

from typing import Literal

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.errors import DataError, MessagePart, Option
from cenpois_spatial.schema.markers import Interval, validate_interval

type AbsentPolicy = Interval | Literal["missing"] | None
"""The bounds of an absent cell's count, "missing" if nothing is known of it, or None if unspecified."""

ABSENT_REMEDY: MessagePart = [
    ["Specify the count of an absent cell: ", Option("absent", "zero"), " if there were no cases, "],
    [Option("absent", (0, 9)), " or another range if small counts were dropped, or "],
    [Option("absent", "missing"), " if nothing is known."],
]


def parse_absent_policy(absent: object) -> AbsentPolicy:
    """Validate the `absent` argument and return its policy, which is itself a valid `absent`."""
    if absent is None:
        return None
    if not isinstance(absent, str):
        return validate_interval(absent, Option("absent"))
    match normalize_text(absent):
        case "missing":
            return "missing"
        case "zero":
            return 0.0, 0.0
    raise DataError(
        Option("absent"),
        f' is {absent!r}; it can be "missing", "zero" or (low, high).',
        code="invalid_argument",
    )


def format_bounds(bounds: Interval) -> str:
    """Format the bounds of a count as "1 to 9", or as "0" if they are equal."""
    return " to ".join(f"{bound:.0f}" for bound in dict.fromkeys(bounds))
