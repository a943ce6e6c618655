"""Life expectancy and years of life lost, from death rates by age."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cenpois_spatial.demography.ages import AgeSpan
from cenpois_spatial.errors import DataError

# A span that reaches this age is open-ended, so "85-120" is equivalent to "85+".
OPEN_ENDED_AGE = 110
# The mean fraction of an age interval lived by those who die in it. Most infant deaths occur early.
_FRACTION_LIVED, _INFANT_FRACTION_LIVED = 0.5, 0.1


def validate_life_table(spans: Sequence[AgeSpan], column: str) -> None:
    """Raise `DataError` unless the sorted, distinct `spans` have no gap and the last is open-ended."""
    for first, second in pairwise(spans):
        if first.stop < second.start:
            raise DataError(
                f"Life expectancy needs every age from the youngest on, but {column!r} has no people aged "
                f"{first.stop:g} to {second.start - 1:g}.",
                code="incomplete_life_table",
            )
    if spans[-1].stop < OPEN_ENDED_AGE:
        raise DataError(
            f"Life expectancy needs an open last age group, such as 85+, but {column!r} has no people aged "
            f"{spans[-1].stop:g} or over.",
            code="incomplete_life_table",
        )


def compute_life_expectancy(spans: Sequence[AgeSpan], rates: np.ndarray) -> np.ndarray:
    """Return the life expectancy at the start of `spans`, by Chiang's abridged life table.

    `rates` are deaths per person-year, shape (spans, ...), and the result has shape (...). In an interval of
    n years with rate m, of which those who die live the fraction a, the probability of death is
    q = n m / (1 + n (1 − a) m).
    """
    expectancy = 1 / rates[-1]
    for (start, stop), rate in zip(spans[-2::-1], rates[-2::-1], strict=True):
        width = stop - start
        fraction_lived = _INFANT_FRACTION_LIVED if (start, stop) == (0, 1) else _FRACTION_LIVED
        # The person-years per entrant are q / m. The minimum caps q at 1 in a wide interval.
        person_years = np.minimum(width / (1 + width * (1 - fraction_lived) * rate), 1 / rate)
        expectancy = person_years + (1 - person_years * rate) * expectancy
    return expectancy


def compute_years_lost_by_age(
    spans: Sequence[AgeSpan], before: float, column: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fraction of each of `spans` below the age `before`, and the years lost per death there."""
    starts, stops = np.array(spans, dtype=float).T
    if starts[-1] < before and stops[-1] >= OPEN_ENDED_AGE:
        raise DataError(
            f"The last age group in {column!r} is open from {starts[-1]:g}, so deaths before {before:g} "
            f"cannot be separated from later ones. Use before={starts[-1]:g}.",
            code="invalid_age_cutoff",
        )
    if starts[0] >= before:
        raise DataError(
            f"The column {column!r} has no ages under {before:g}. Use a larger before=.",
            code="invalid_age_cutoff",
        )
    truncated_stops = np.minimum(stops, before)
    fractions = np.maximum(truncated_stops - starts, 0) / (stops - starts)
    return fractions, before - (starts + truncated_stops) / 2
