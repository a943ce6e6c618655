"""The markers that stand for a censored or missing count."""

import re
from collections.abc import Callable
from numbers import Real

import numpy as np

from cenpois_spatial._utils.columns import NUMBER_PATTERN, parse_number
from cenpois_spatial.errors import DataError, MessagePart

type Interval = tuple[float, float]

# Counts are stored as floats, which hold integers exactly up to about 9e15.
MAX_COUNT = 1e15

MARKER_WORDS = frozendict(
    dict.fromkeys(["suppressed", "data suppressed", "*"], "censored")
    | dict.fromkeys(["missing", "not available", "data not available"], "missing")
)

_NUMBER = f"({NUMBER_PATTERN})"
# Each pattern with the function from its numbers to an inclusive interval.
_RANGE_FORMATS: tuple[tuple[str, Callable[..., Interval]], ...] = (
    (rf"(?:< ?=|= ?<|≤|⩽|≦|at most|up to) ?{_NUMBER}", lambda bound: (np.nan, bound)),
    (rf"{_NUMBER} or (?:less|fewer|under)", lambda bound: (np.nan, bound)),
    (rf"(?:<|＜|less than|fewer than|under|below) ?{_NUMBER}", lambda bound: (np.nan, bound - 1)),
    (rf"(?:> ?=|= ?>|≥|⩾|≧|at least) ?{_NUMBER}", lambda bound: (bound, np.inf)),
    (rf"{_NUMBER} ?(?:\+|or more|or over|and over)", lambda bound: (bound, np.inf)),
    (rf"(?:>|＞|more than|greater than|over|above) ?{_NUMBER}", lambda bound: (bound + 1, np.inf)),
    (rf"{_NUMBER} ?(?:[-‐‑‒–—−]|to) ?{_NUMBER}", lambda low, high: (low, high)),
)


def validate_interval(value: object, argument: MessagePart) -> Interval:
    """Return `value` as a (low, high) pair of floats, in which a `high` of -1 becomes infinity.

    Raise `DataError`, which names `argument`, unless it is a valid range of counts.
    """
    bounds = value if isinstance(value, tuple | list | np.ndarray) else ()
    if len(bounds) == 2 and all(isinstance(bound, Real) for bound in bounds):
        low, high = float(bounds[0]), np.inf if bounds[1] == -1 else float(bounds[1])
        if 0 <= low <= high and low.is_integer() and (high.is_integer() or high == np.inf):
            return low, high
    raise DataError(
        argument,
        f" is {value!r}, but a range is (low, high): integers, 0 <= low <= high.",
        code="invalid_argument",
    )


def parse_range_label(text: str) -> Interval | None:
    """Return the inclusive interval of a normalised label such as "<5", "1-9" or "100+", or None.

    The lower bound of "<5" is NaN: the rest of the column determines whether it is 0 or 1.
    """
    for pattern, make_interval in _RANGE_FORMATS:
        if match := re.fullmatch(pattern, text):
            numbers = [parse_number(group) for group in match.groups()]
            low, high = make_interval(*numbers)
            are_integers = all(number is not None and number.is_integer() for number in numbers)
            if are_integers and high >= 0 and (np.isnan(low) or low <= min(high, MAX_COUNT)):
                return low, high
    return None
