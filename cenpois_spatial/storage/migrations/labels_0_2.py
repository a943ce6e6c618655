"""The rules by which release 0.2.0 recognised ages and other demographic columns. Do not update them.

They determined a model's departures and the order of its levels, which version 1 files do not store.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

_MAX_AGE = 125
_MAX_GROUP_COUNT = 130
# The range in which the oldest group starts, if only the labels identify a column as ages.
_MIN_OLDEST_START, _MAX_OLDEST_START = 10, 110
_UNPARSED_SORT_KEY = (inf, inf)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEARS_PER_UNIT = {"hour": 1 / 8766, "day": 1 / 365.25, "week": 7 / 365.25, "month": 1 / 12, "mo": 1 / 12}

# Patterns for labels in lower case.
_UNIT = rf"(?<![a-z])({'|'.join(_YEARS_PER_UNIT)})s?\b"
_NUMBER = r"[+-]?(?:(?:\d{1,3}(?:[, ]\d{3})+|\d+)(?:\.\d*)?(?:e[+-]?\d+)?|\.\d+|inf)"
_AGE_FILLER = r"(?<![a-z])(ages?d?|agegr(ou)?p|group|years?|yrs?|y|yo|old|of|from|between|than|x)(?![a-z])"
_UNKNOWN = r"ns|unk|na|n/a|(age )?(not (stated|known|reported|specified|available)|unknown|missing)( age)?"
_GROUP_NOUN = (
    r"(ages?( groups?)?|races?|sex(es)?|genders?|years|persons|people|population|groups|origins?"
    r"|ethnicit(y|ies)|causes?|sites|types|cancers?( sites)?|deaths|cases|residents|adults and children)"
)
_TOTAL = (
    rf"((grand|state|statewide|sub) ?)?(totals?|overall|all)( {_GROUP_NOUN}(( and |/| & ){_GROUP_NOUN})?)?"
    rf"( combined| total)?|both (sexes|genders)( combined)?|any( {_GROUP_NOUN})?|both|combined|persons"
    r"|people|everyone|(fe)?males? ?(and|&|\+|/) ?(fe)?males?|t|tot"
)
_SEX = r"[fm]|(fe)?males?|(wo)?m[ae]n|boys?|girls?"
_ORIGIN = r"((non|not)[- ]?)?(hispanic|latin[oax])( or latin[oax])?"
_RACE = r".*\b(white|black|asian|american indian|pacific islander|hispanic|multiracial)\b.*"

# Patterns for column names as words in lower case.
_AGE_WORD = r"(^| )age(s|d|g|gp|gr|grp|groups?|cat|category|band|class|range)?( |\d|$)"
_NON_AGE_WORD = (
    r"\b(rates?|adjusted|adj|pct|percent\w*|share|mean|median|average|ratio|gestation\w*|income|poverty|bmi"
    r"|weight|distance|size|score|hours?|temp\w*|counts?|cases|deaths)\b"
)

# Patterns for column names in snake case.
_STANDARD_NAME = (
    r"((single|five|ten)_year_|infant_)?ages?(_?(groups?|grp|band|cat|category|range))?(_of_mother)?"
    r"(_\d+|_year)?|sex|gender|(mothers_)?(single_|bridged_|single_multi_)?race(_\d+|_ethnicity)?"
)
_MEASURE_NAME = r"(^|_)(rates?|adjusted|pct|percent\w*|share|mean|median|average|ratio)(_|$)"
_DEMOGRAPHIC_NAME = (
    r"(^|_)((sex|gender)(code|group|cat)?\d*|race(s|eth\w*|code|group|cat)?\d*"
    r"|hisp|hispanic(origin)?|ethnicity|ethnic)(_|$)|^origin$"
)


class _AgeRange(NamedTuple):
    """The ages from `start` up to but excluding `stop`."""

    start: float
    stop: float
    is_bare_number: bool = False


def is_age_column(column: object, labels: Sequence[object]) -> bool:
    """Return True if the name `column`, or else its distinct `labels`, identify it as ages."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column))
    words = " ".join(re.findall(r"[^\W_]+", spaced_name)).lower()
    if re.search(_NON_AGE_WORD, words):
        return False
    if re.search(_AGE_WORD, words):
        return True
    if not 1 < len(labels) <= _MAX_GROUP_COUNT:
        return False
    ranges = sorted(r for label in labels if (r := _parse_age_range(str(label))) and not r.is_bare_number)
    # One label may be a total, and one the unknown age.
    if (
        len(ranges) < max(2, len(labels) - 2)
        or not _MIN_OLDEST_START <= ranges[-1].start <= _MAX_OLDEST_START
    ):
        return False
    return ranges[-1].stop == inf or any(left.stop == right.start for left, right in pairwise(ranges))


def sort_age_labels[T](labels: Sequence[T]) -> list[T]:
    """Return `labels` from youngest to oldest, with those that are not ages last."""
    return sorted(labels, key=_compute_sort_key)


def has_sortable_ages(labels: Sequence[object]) -> bool:
    """Return True if some of `labels` are ages, and the others denote an unknown age."""
    unparsed = [label for label in labels if _compute_sort_key(label) == _UNPARSED_SORT_KEY]
    return len(unparsed) < len(labels) and all(re.fullmatch(_UNKNOWN, _normalize_label(x)) for x in unparsed)


def is_demographic_column(column: object, labels: Sequence[object]) -> bool:
    """Return True if `column`, with the distinct `labels`, holds age, sex, race or Hispanic origin."""
    name = "_".join(re.findall(r"[^\W_]+", str(column).lower().replace("'", "")))
    name = re.sub(r"^(\d+)_(.+)", r"\2_\1", name)
    has_standard_name = re.fullmatch(_STANDARD_NAME, name) is not None
    if len(labels) > _MAX_GROUP_COUNT:
        return has_standard_name and "age" in name
    if has_standard_name:
        return True
    if re.search(_MEASURE_NAME, name) or any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", str(x)) for x in labels):
        return False
    if re.search(_DEMOGRAPHIC_NAME, name) or is_age_column(column, labels):
        return True
    groups = [_normalize_label(label) for label in labels if not _is_unknown_or_total(label)]
    # Races have many names, including "Other", so half of the labels suffice.
    required_counts = {_SEX: len(groups), _ORIGIN: len(groups), _RACE: len(groups) / 2}
    return any(
        sum(re.fullmatch(pattern, group) is not None for group in groups) >= max(2, required_count)
        for pattern, required_count in required_counts.items()
    )


def _normalize_label(label: object) -> str:
    return " ".join(str(label).split()).casefold()


def _is_unknown_or_total(label: object) -> bool:
    bare_label = re.sub(r" ?\(.*\)$|[*†:]+$", "", _normalize_label(str(label).replace("_", " ")))
    return bool(re.fullmatch(_UNKNOWN, _normalize_label(label)) or re.fullmatch(_TOTAL, bare_label))


def _compute_sort_key(label: object) -> tuple[float, float]:
    """Return the start and stop of `label` in years. It may be in hours, days, weeks or months."""
    if age_range := _parse_age_range(str(label)):
        return age_range.start, age_range.stop
    text = _normalize_label(label)
    if re.fullmatch(_NUMBER, text) and (number := float(re.sub("[, ]", "", text))) >= 0:
        return number, number
    if unit := re.search(_UNIT, text):
        years_per_unit = _YEARS_PER_UNIT[unit[1]]
        if age_range := _parse_age_range(re.sub(_UNIT, " ", text)):
            return age_range.start * years_per_unit, age_range.stop * years_per_unit
        # For example, "6 months to 4 years".
        if mixed_units := re.fullmatch(r"(\d{1,3}) ?[a-z]+\W+(to )?(\d{1,3}) ?y[a-z]*", text):
            return int(mixed_units[1]) * years_per_unit, int(mixed_units[3]) + 1
    return _UNPARSED_SORT_KEY


def _parse_age_range(label: str) -> _AgeRange | None:
    """Return the range of ages that `label` denotes, or None."""
    text = _normalize_label(unicodedata.normalize("NFKC", label))
    text = re.sub(r"[‐-―−~]", "-", text).replace("≤", "<=").replace("≥", ">=")
    # A spreadsheet converts 1-4 to 4-Jan, and 10-14 to Oct-14.
    date = re.fullmatch(r"(\d\d?)-([a-z]{3})", text) or re.fullmatch(r"([a-z]{3})-(\d\d?)", text)
    if date and (month := max(date.groups())) in _MONTHS:
        first, last = sorted([_MONTHS.index(month) + 1, int(min(date.groups()))])
        return _AgeRange(first, last + 1)
    age_range: _AgeRange | None
    if interval := re.fullmatch(r"([\[(])(-?\d+(?:\.\d+)?|-inf), ?(\d+(?:\.\d+)?|inf)([\])])", text):
        low, high = float(interval[2]), float(interval[3])
        start = np.ceil(low) if interval[1] == "[" else np.floor(low) + 1
        age_range = _AgeRange(max(start, 0), np.floor(high) + 1 if interval[4] == "]" else np.ceil(high))
    elif re.fullmatch(r"\d{1,3}(\.0)?", text):
        age_range = _AgeRange(float(text), float(text) + 1, is_bare_number=True)
    else:
        age_range = _parse_age_phrase(text)
    is_valid = age_range and age_range.start < age_range.stop and age_range.start <= _MAX_AGE
    return age_range if is_valid else None


def _parse_age_phrase(text: str) -> _AgeRange | None:
    """Return the range that a phrase such as "25-34 years" or "85 and over" denotes, or None."""
    text = re.sub(_AGE_FILLER, " ", re.sub(r"[_.,:()]", " ", text))
    template, numbers = "".join(re.sub(r"\d+", "#", text).split()), re.findall(r"\d+", text)
    if any(len(number) > len(str(_MAX_AGE)) for number in numbers):
        return None
    low, high = (float(numbers[0]), float(numbers[-1])) if numbers else (0.0, 0.0)
    ranges = {
        r"#|#(-+|to|through|thru|and)?#": (low, high + 1),
        r"#(-|to)?(<|under|less)#": (low, high),
        r"(<|under|u|lt|less|below|younger)#": (0, high),
        r"(<=|le|upto)#|#(and|or|&)(under|younger|less|below)": (0, high + 1),
        r"(>=|ge)#|#(\+|-|p|-?plus|(and|or|&)?(over|older|above|more|up|greater))": (low, inf),
        r"(>|gt|over|above|older|more|greater)#": (low + 1, inf),
    }
    return next(
        (_AgeRange(*ends) for pattern, ends in ranges.items() if re.fullmatch(pattern, template)), None
    )
