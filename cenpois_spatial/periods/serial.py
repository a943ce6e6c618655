"""Times that repeat in a cycle: months, quarters and weeks without a year, and years without a century."""

import re
from collections.abc import Sequence

import numpy as np

from cenpois_spatial.periods.grammar import parse_month, parse_quarter
from cenpois_spatial.periods.parsed_times import UNITS_PER_YEAR, ParsedTimes, TimeScale
from cenpois_spatial.periods.weeks import MAX_WEEK

_UNIT_PREFIXES = frozendict(quarter="q|qtr|quarter", week="wk|week", month="month")
# A run starts after a gap that is more than this many times as wide as every other.
_MIN_GAP_RATIO = 2


def parse_serial_numbers(texts: Sequence[str], unit: str | None) -> tuple[np.ndarray, str] | None:
    """Return the numbers and the unit of months, quarters or weeks that have no year, or None.

    `texts` come from `normalize_time_label`. Plain numbers qualify only if the column states their `unit`.
    """
    if all(text[:1].isalpha() and parse_month(text) for text in texts):
        return np.array(list(map(parse_month, texts)), dtype=float), "month"
    may_be_quarters = unit == "quarter" or all(re.search("q|[a-z]-", text) for text in texts)
    if may_be_quarters and all(map(parse_quarter, texts)):
        return np.array(list(map(parse_quarter, texts)), dtype=float), "quarter"
    for candidate_unit, prefix in _UNIT_PREFIXES.items():
        prefix_pattern = f"(?:(?:{prefix}) ?)?" if candidate_unit == unit else f"(?:{prefix}) ?"
        if all(re.fullmatch(rf"{prefix_pattern}\d{{1,3}}", text) for text in texts):
            return np.array([int(re.sub(r"\D", "", text)) for text in texts], dtype=float), candidate_unit
    return None


def parse_serial_times(texts: Sequence[str], unit: str | None) -> ParsedTimes | None:
    """Parse months, quarters or weeks that have no year. A season, such as weeks 40 to 20, is one run."""
    if not (serial := parse_serial_numbers(texts, unit)):
        return None
    numbers, unit = serial
    cycle_length = numbers.max()
    is_last_of_year = cycle_length == int(UNITS_PER_YEAR[unit]) or (unit, cycle_length) == ("week", MAX_WEEK)
    if numbers.min() == 1 and is_last_of_year:
        numbers = _unwrap_cycle(numbers, cycle_length)
    return ParsedTimes.from_numbers(numbers, TimeScale.SERIAL, unit)


def parse_two_digit_years(texts: Sequence[str], unit: str | None) -> ParsedTimes | None:
    """Parse years such as 98, 99, 00 that run through 2000. Return None for any other labels."""
    if not all(re.fullmatch(r"'?\d\d?", text) for text in texts):
        return None
    numbers = np.array([int(text.lstrip("'")) for text in texts], dtype=float)
    years_since_1900 = _unwrap_cycle(numbers, 100)
    if (years_since_1900 != numbers).any() and (unit == "year" or {0, 99} <= set(numbers)):
        return ParsedTimes.from_numbers(1900 + years_since_1900, TimeScale.YEARS)
    return None


def _unwrap_cycle(numbers: np.ndarray, cycle_length: float) -> np.ndarray:
    """Add `cycle_length` to the `numbers` before the widest cyclic gap, if that gap is clearly the widest."""
    distinct = np.unique(numbers)
    gaps = np.diff(distinct, prepend=distinct[-1] - cycle_length)
    if len(gaps) < 2 or gaps.max() <= _MIN_GAP_RATIO * np.sort(gaps)[-2]:
        return numbers
    return np.where(numbers < distinct[gaps.argmax()], numbers + cycle_length, numbers)
