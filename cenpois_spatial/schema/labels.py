"""The table of label patterns: what a cell, a title or a note says about the people and time it covers.

Patterns are matched against `normalize_text(text)`: lower case, with single spaces.
"""

import re
from enum import auto

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.schema.pattern_enum import PatternEnum

# What can follow "all" or "total", as in "All ages" and "Total deaths".
_DIMENSION = (
    r"(ages?( groups?)?|races?|sex(es)?|genders?|years|persons|people|population|groups|origins?"
    r"|ethnicit(y|ies)|causes?|sites|types|cancers?( sites)?|deaths|cases|residents|adults and children)"
)
_RACE = "white|black|asian|american indian|pacific islander|hispanic"


class LabelPattern(PatternEnum):
    """A meaning that a label or a phrase can have, with the `pattern` that recognises it."""

    # fmt: off
    # Entire labels, for `matches_label`.

    TOTAL = auto(), (
        rf"((grand|state|statewide|sub) ?)?(totals?|overall|all)( {_DIMENSION}(( and |/| & ){_DIMENSION})?)?"
        r"( combined| total)?|both (sexes|genders)( combined)?"
    )
    DEMOGRAPHIC_TOTAL = auto(), (  # A total among ages, sexes or races; an ordinary level elsewhere.
        rf"any( {_DIMENSION})?|both|combined|persons|people|everyone|t|tot"
        r"|(fe)?males? ?(and|&|\+|/) ?(fe)?males?"
    )
    UNKNOWN = auto(), (
        r"ns|unk|u|na|n/a|nan|(age )?(not (stated|known|reported|specified|available)|unknown|missing)( age)?"
        r"|(unknown|not stated|missing)\b.*"
    )
    FEMALE = auto(), "f|females?|wom[ae]n|girls?"
    MALE = auto(), "m|males?|m[ae]n|boys?"
    HISPANIC_ORIGIN = auto(), "((non|not)[- ]?)?(hispanic|latin[oax])( or latin[oax])?"
    RACE = auto(), rf".*\b({_RACE}|multiracial)\b.*"
    TIME = auto(), (  # Anything with a year in it, or a phase of a study.
        r"(.*\D)?(19|20)\d\d(\D.*|[0-5]\d([0-3]\d)?)?|(pre|post|before|during|after)\b.*"
    )

    # The Census Bureau's races and origins, as phrases in labels that have only letters and spaces.

    WHITE = auto(), "whites?|caucasian"
    BLACK = auto(), "blacks?|african americans?"
    AMERICAN_INDIAN = auto(), "american indians?|alaskan? natives?|native americans?|ai ?an"
    ASIAN = auto(), "asians?|api"
    PACIFIC_ISLANDER = auto(), "native hawaiians?|(other )?pacific islanders?|nho?pi|pi|api"
    MULTIRACIAL = auto(), "more than one( race)?|two or more( races)?|multi ?(racial|race)|multiple races?"
    NOT_HISPANIC = auto(), "(non|not) ?(hispanic|latin[oax])( or latin[oax])?|nh"
    HISPANIC = auto(), "hispanics?|latin[oax]s?"

    # Phrases in titles and notes, for `find_phrase`.

    FEMALE_MENTION = auto(), "females?|women"
    MALE_MENTION = auto(), "males?|men"
    RACE_MENTION = auto(), rf"({_RACE}|latino|ai an)\b(?! (county|lung))"  # Not White County or black lung.
    SUBPOPULATION_MENTION = auto(), (  # The denominator is not the resident population.
        r"births?|birth ?weight|preterm|infants?|newborns?|fo?etal|(neo|peri)natal|maternal|pregnan\w+"
        r"|child\w*|pa?ediatric|youths?|teen\w*|adolescents?|adults?|elderly|seniors?|veterans?|inmates?"
        r"|prison\w*|students?|workers?|medicare|medicaid|nursing homes?|positives?|tested|screened|bll"
        r"|blood lead"
    )
    RATE_MENTION = auto(), "rates?|percent"
    COUNT_MENTION = auto(), "counts?|number"
    TWELVE_MONTHS = auto(), r"(?<!\d)(12|twelve)[ _-]?months?(?![a-z]| of age| old)|ttm"
    CUMULATIVE = auto(), "cumulative|cum|rolling|year.to.date"
    PARTIAL_PERIOD = auto(), r"partial\w*|[cf]?ytd|to date|incomplete|so far"
    # fmt: on


def matches_label(label: object, *patterns: LabelPattern) -> bool:
    """Return whether the entire `label` matches any of `patterns`."""
    text = normalize_text(label)
    return any(re.fullmatch(pattern.pattern, text) for pattern in patterns)


def find_phrase(text: object, pattern: LabelPattern) -> str | None:
    """Return the first phrase in `text` that matches `pattern` and is not inside a word, or None."""
    match = re.search(rf"(?<![a-z])(?:{pattern.pattern})(?![a-z])", normalize_text(text))
    return match[0] if match else None


def is_unknown_label(label: object) -> bool:
    """Return whether `label` marks an unknown category, as "Not Stated" does."""
    return matches_label(label, LabelPattern.UNKNOWN)


def is_total_label(label: object, is_demographic: bool = False) -> bool:
    """Return whether `label` marks rows that are sums of other rows, ignoring a trailing note or footnote.

    If `is_demographic`, the column holds ages, sexes or races, where "Both" and "Persons" are totals too.
    """
    text = re.sub(r" ?\(.*\)$|[*†:]+$", "", normalize_text(str(label).replace("_", " ")))
    if re.fullmatch(LabelPattern.TOTAL.pattern, text):
        return True
    return is_demographic and re.fullmatch(LabelPattern.DEMOGRAPHIC_TOTAL.pattern, text) is not None
