"""The grammar of a single age label."""

import re
import unicodedata
from enum import StrEnum, auto
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np

from cenpois_spatial._utils.columns import normalize_text, parse_number

_MAX_AGE = 125
_MAX_AGE_DIGITS = 3
_FILLER_WORDS = r"(?<![a-z])(ages?d?|agegr(ou)?p|group|years?|yrs?|y|yo|old|of|from|between|than|x)(?![a-z])"
_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEARS_PER_UNIT = frozendict(hour=1 / 8766, day=1 / 365.25, week=7 / 365.25, month=1 / 12, mo=1 / 12)
_SUBANNUAL_UNIT = rf"(?<![a-z])({'|'.join(_YEARS_PER_UNIT)})s?\b"

UNPARSED_SORT_KEY = (inf, inf)


class AgeNotation(StrEnum):
    """The form of an age label. Except for EXACT, the other labels of the column can change its bounds."""

    EXACT = auto()
    """A label with unambiguous bounds, such as "<1" or "85+"."""
    NUMBER = auto()
    """A number alone: a single year, a code, or the start of a group."""
    RANGE = auto()
    """A label such as "20-30", which may or may not include 30."""
    OVER = auto()
    """A label such as "over 65", which may or may not include 65."""


class ParsedAge(NamedTuple):
    """The literal meaning of an age label: the ages [`start`, `stop`) in years."""

    start: float
    stop: float
    notation: AgeNotation = AgeNotation.EXACT


@lru_cache(maxsize=1024)
def parse_age_label(label: str) -> ParsedAge | None:
    """Return the literal meaning of `label`, or None unless it is a plausible age group in years."""
    text = normalize_text(unicodedata.normalize("NFKC", label))
    text = re.sub(r"[‐-―−~]", "-", text).replace("≤", "<=").replace("≥", ">=")
    if re.fullmatch(r"\d{1,3}(\.0)?", text):
        age: ParsedAge | None = ParsedAge(float(text), float(text) + 1, AgeNotation.NUMBER)
    else:
        age = _parse_interval(text) or _parse_spreadsheet_date(text) or _parse_phrase(text)
    return age if age and age.start < age.stop and age.start <= _MAX_AGE else None


def _parse_interval(text: str) -> ParsedAge | None:
    """Parse the notation of `pandas.cut`, such as "(17, 64]", as the integer ages in the interval."""
    if not (match := re.fullmatch(r"([\[(])(-?\d+(?:\.\d+)?|-inf), ?(\d+(?:\.\d+)?|inf)([\])])", text)):
        return None
    low, high = float(match[2]), float(match[3])
    start = np.ceil(low) if match[1] == "[" else np.floor(low) + 1
    stop = np.floor(high) + 1 if match[4] == "]" else np.ceil(high)
    return ParsedAge(max(start, 0), stop)


def _parse_spreadsheet_date(text: str) -> ParsedAge | None:
    """Parse a range that a spreadsheet converted to a date: 1-4 to "4-Jan", or 10-14 to "Oct-14"."""
    if match := re.fullmatch(r"(\d\d?)-([a-z]{3})", text):
        number, month = match.groups()
    elif match := re.fullmatch(r"([a-z]{3})-(\d\d?)", text):
        month, number = match.groups()
    if not match or month not in _MONTH_ABBREVIATIONS:
        return None
    low, high = sorted([_MONTH_ABBREVIATIONS.index(month) + 1, int(number)])
    return ParsedAge(low, high + 1, AgeNotation.RANGE)


def _parse_phrase(text: str) -> ParsedAge | None:
    """Parse a label such as "25-34 years", "under 5" or "85+" by its template, in which # is a number."""
    text = re.sub(_FILLER_WORDS, " ", re.sub(r"[_.,:()]", " ", text))
    numbers = re.findall(r"\d+", text)
    if not numbers or any(len(number) > _MAX_AGE_DIGITS for number in numbers):
        return None
    template = re.sub(r"\d+", "#", text).replace(" ", "")
    low, high = float(numbers[0]), float(numbers[-1])
    ages_by_template = {
        r"#": ParsedAge(low, low + 1),
        r"#(-+|to|through|thru|and)?#": ParsedAge(low, high + 1, AgeNotation.RANGE),
        r"#(-|to)?(<|under|less)#": ParsedAge(low, high),
        r"(<|under|u|lt|less|below|younger)#": ParsedAge(0, high),
        r"(<=|le|upto)#|#(and|or|&)(under|younger|less|below)": ParsedAge(0, high + 1),
        r"(>=|ge)#|#(\+|-|p|-?plus|(and|or|&)?(over|older|above|more|up|greater))": ParsedAge(low, inf),
        r"(>|gt|over|above|older|more|greater)#": ParsedAge(low + 1, inf, AgeNotation.OVER),
    }
    return next((age for pattern, age in ages_by_template.items() if re.fullmatch(pattern, template)), None)


@lru_cache(maxsize=1024)
def compute_age_sort_key(label: str) -> tuple[float, float]:
    """Return the bounds of `label` in years, or `UNPARSED_SORT_KEY`.

    Unlike `parse_age_label`, this also accepts fractional ages and ages in hours, days, weeks or months.
    """
    if age := parse_age_label(label):
        return age.start, age.stop
    text = normalize_text(label)
    if (number := parse_number(text)) is not None and number >= 0:
        return number, number
    if not (unit := re.search(_SUBANNUAL_UNIT, text)):
        return UNPARSED_SORT_KEY
    years_per_unit = _YEARS_PER_UNIT[unit[1]]
    if age := parse_age_label(re.sub(_SUBANNUAL_UNIT, " ", text)):
        return age.start * years_per_unit, age.stop * years_per_unit
    if match := re.fullmatch(
        r"(\d{1,3}) ?[a-z]+\W+(?:to )?(\d{1,3}) ?y[a-z]*", text
    ):  # "6 months to 4 years"
        return int(match[1]) * years_per_unit, int(match[2]) + 1
    return UNPARSED_SORT_KEY
