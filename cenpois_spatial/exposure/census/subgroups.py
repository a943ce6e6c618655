"""The Census Bureau's finest groups by age, sex, race and origin that a table's labels stand for."""

import re
from collections.abc import Sequence
from math import inf

import numpy as np

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.demography.ages import AgeSpan, parse_age_spans
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.schema.labels import (
    LabelPattern,
    find_phrase,
    is_total_label,
    is_unknown_label,
    matches_label,
)

CENSUS_LEVELS = {
    "age": [*(f"{age}-{age + 4}" for age in range(0, 85, 5)), "85+"],
    "sex": ["Female", "Male"],
    "race": [
        "White",
        "Black or African American",
        "American Indian or Alaska Native",
        "Asian",
        "Native Hawaiian or Other Pacific Islander",
        "More than one race",
    ],
    "hispanic_origin": ["Hispanic or Latino", "Not Hispanic or Latino"],
}
_AGE_EDGES = np.array([0, 1, *range(5, 90, 5), inf])
GROUP_SHAPE = (
    len(_AGE_EDGES) - 1,
    *(len(CENSUS_LEVELS[kind]) for kind in ("sex", "race", "hispanic_origin")),
)
"""The numbers of ages (with infants apart), sexes, races and origins. Their product is the finest groups."""
INFANT_SHARE = 0.2
"""The share of the ages 0 to 4 that are infants, for the county files from 2010, which do not split them."""
_HISPANIC_INDEX, _NOT_HISPANIC_INDEX = 0, 1

# In the order of `CENSUS_LEVELS`.
_SEX_PATTERNS = [LabelPattern.FEMALE, LabelPattern.MALE]
_RACE_PATTERNS = [
    LabelPattern.WHITE,
    LabelPattern.BLACK,
    LabelPattern.AMERICAN_INDIAN,
    LabelPattern.ASIAN,
    LabelPattern.PACIFIC_ISLANDER,
    LabelPattern.MULTIRACIAL,
]
# "Not Hispanic" is tested first, since it contains "Hispanic".
_ORIGIN_PATTERNS = {_NOT_HISPANIC_INDEX: LabelPattern.NOT_HISPANIC, _HISPANIC_INDEX: LabelPattern.HISPANIC}
_KNOWN_WORDS = "|".join(
    [
        *(label.pattern for label in (*_RACE_PATTERNS, *_ORIGIN_PATTERNS.values())),
        "or|and|alone|only|of|origin|any races?|all races|single race",
    ]
)


class CensusMismatchError(DataError):
    """The Census Bureau's figures do not count the population of a table. The message is a clause."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, code="census_mismatch")


def build_membership(kind: str, labels: Sequence[object]) -> np.ndarray:
    """Return which finest groups each label of a demographic column contains.

    The result has shape (labels, finest groups). A label such as "Not Stated" contains none.

    Raises
    ------
    CensusMismatchError
        If a label is no union of the Bureau's groups.
    """
    membership = np.zeros((len(labels), *GROUP_SHAPE), dtype=bool)
    totals = [i for i, label in enumerate(labels) if is_total_label(label, is_demographic=True)]
    stated = [i for i, label in enumerate(labels) if i not in totals and not is_unknown_label(label)]
    membership[totals] = True
    if kind == "age":
        for i, span in zip(stated, _parse_census_ages([labels[i] for i in stated]), strict=True):
            membership[i, (_AGE_EDGES[:-1] >= span.start) & (_AGE_EDGES[1:] <= span.stop)] = True
    elif kind == "sex":
        for i in stated:
            membership[i, :, [matches_label(labels[i], sex) for sex in _SEX_PATTERNS]] = True
    else:
        parsed = [_parse_race_and_origin(labels[i], kind) for i in stated]
        # Beside a label "Hispanic", the labels "White" and so on are of people who are not Hispanic.
        excludes_hispanic = kind == "race" and any(
            races.all() and origin == _HISPANIC_INDEX for races, origin in parsed
        )
        for i, (races, origin) in zip(stated, parsed, strict=True):
            origins = np.array([not excludes_hispanic, True]) if origin is None else np.arange(2) == origin
            membership[i] = races[:, None] & origins
    if unmatched := [labels[i] for i in stated if not membership[i].any()]:
        raise CensusMismatchError(
            f"the Census Bureau's figures have no {kind.replace('_', ' ')} like {format_values(unmatched)}"
        )
    return membership.reshape(len(labels), -1)


def _parse_census_ages(labels: list[object]) -> list[AgeSpan]:
    """Return the span of each label, which must be a union of the Bureau's age groups."""
    try:
        spans = parse_age_spans(labels, "The column of ages") if labels else []
    except DataError as error:
        raise CensusMismatchError(
            f"the ages {format_values(labels)} are not separate spans of years"
        ) from error
    if unmatched := [
        label for label, span in zip(labels, spans, strict=True) if not np.isin(span, _AGE_EDGES).all()
    ]:
        raise CensusMismatchError(
            f"the Census Bureau's five-year age groups, to 85+, do not add up to {format_values(unmatched)}"
        )
    return spans


def _parse_race_and_origin(label: object, kind: str) -> tuple[np.ndarray, int | None]:
    """Return a mask of the races that `label` names, and the index of its origin if it names one.

    The mask is all False if any word of the label is unknown.
    """
    text = " ".join(re.findall(r"[a-z]+", normalize_text(label)))
    if kind == "hispanic_origin":
        text = {"yes": "hispanic", "no": "not hispanic"}.get(text, text)
    text = re.sub(r"\bin(cludes|cl) hispanic\b", "", text)
    races = np.array([find_phrase(text, race) is not None for race in _RACE_PATTERNS])
    origin = next((i for i, pattern in _ORIGIN_PATTERNS.items() if find_phrase(text, pattern)), None)
    unknown_words = re.sub(rf"\b({_KNOWN_WORDS})\b", "", text)
    if unknown_words.strip() or not (races.any() or origin is not None):
        return np.zeros_like(races), None
    return (races if races.any() else ~races), origin
