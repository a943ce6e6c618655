"""Validation of scalar arguments."""

from numbers import Real
from typing import Any

from cenpois_spatial.errors import DataError, Option


def validate_integer(name: str, value: Any, minimum: int) -> int:
    """Return `value` as an int, or raise a `DataError` about the argument `name`.

    `value` must be at least `minimum`. An integral float such as 5.0 is valid, and a bool is not.
    """
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and value >= minimum and value % 1 == 0):
        raise DataError(
            Option(name),
            f" must be an integer, {minimum} or more, not {value!r}.",
            code="invalid_argument",
        )
    return int(value)
