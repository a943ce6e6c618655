"""Columns of age labels: their detection, their order and their spans of years."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from cenpois_spatial.demography.age_labels import (
    UNPARSED_SORT_KEY,
    AgeNotation,
    ParsedAge,
    compute_age_sort_key,
    parse_age_label,
)
from cenpois_spatial.errors import ByInterface, DataError, format_values
from cenpois_spatial.schema.labels import is_unknown_label
from cenpois_spatial.schema.roles import ColumnRole, has_role

MAX_AGE_GROUPS = 130
# The range in which the last group must start, if only the labels suggest that a column holds ages.
_MIN_LAST_START, _MAX_LAST_START = 10, 110
# A span from 0 to at least this age stands for all ages.
_MIN_ALL_AGES_STOP = 100
# The last of a run of single years is open-ended if it is at least this age.
_MIN_TOP_CODED_AGE = 85
# Consecutive numbers that end at or below this could be the codes of age groups.
_MAX_GROUP_CODE = 23
# Multiples of 5 from 0 are the starts of age groups if they reach this age.
_MIN_LAST_GROUP_START = 60
_CUSTOM_WEIGHTS_REMEDY = ByInterface(
    "standard={label: weight}", "--standard FILE, a table of labels and weights"
)


class AgeSpan(NamedTuple):
    """The half-open range of ages [`start`, `stop`), in years."""

    start: float
    stop: float


def is_age_column(column_name: object, labels: Sequence[object] = ()) -> bool:
    """Return whether a column holds ages, by `column_name` or else by its distinct `labels`."""
    if has_role(column_name, ColumnRole.NON_AGE):
        return False
    if has_role(column_name, ColumnRole.AGE_STRATUM):
        return True
    if not 1 < len(labels) <= MAX_AGE_GROUPS:
        return False
    ages = sorted(age for age in _parse_labels(labels).values() if age.notation != AgeNotation.NUMBER)
    # Two labels may be the total and the unknown age.
    if len(ages) < max(2, len(labels) - 2) or not _MIN_LAST_START <= ages[-1].start <= _MAX_LAST_START:
        return False
    return ages[-1].stop == inf or any(first.stop == second.start for first, second in pairwise(ages))


def argsort_ages(labels: Sequence[object]) -> list[int] | None:
    """Return the indices that sort `labels` by age, with unknown ages last, or None if they are not ages."""
    unparsed = [label for label in labels if compute_age_sort_key(str(label)) == UNPARSED_SORT_KEY]
    if len(unparsed) == len(labels) or not all(map(is_unknown_label, unparsed)):
        return None
    return _argsort_by_age(labels)


def argsort_if_ages(column_name: object, labels: Sequence[object]) -> list[int]:
    """Return the indices that sort `labels` by age if the column holds ages, and otherwise 0, 1, 2, ..."""
    return _argsort_by_age(labels) if is_age_column(column_name, labels) else list(range(len(labels)))


def _argsort_by_age(labels: Sequence[object]) -> list[int]:
    return sorted(range(len(labels)), key=lambda i: compute_age_sort_key(str(labels[i])))


def are_infant_ages(labels: Sequence[object]) -> bool:
    """Return whether `labels` subdivide the first year of life."""
    texts = [str(label) for label in labels if not is_unknown_label(label)]
    return len(texts) > 1 and all(
        compute_age_sort_key(text)[1] <= 1 or "natal" in text.lower() for text in texts
    )


def find_age_overlaps(labels: Sequence[object]) -> list[tuple[int, int]]:
    """Return the index pairs of overlapping `labels`, each with the earlier or else wider group first."""
    spans = sorted(_parse_known_spans(labels).items(), key=lambda item: (item[1].start, -item[1].stop))
    return [(i, j) for (i, first), (j, second) in combinations(spans, 2) if second.start < first.stop]


def find_aggregate_ages(labels: Sequence[object]) -> list[int]:
    """Return the indices of the `labels` that cover all ages, or that other labels partition exactly."""
    spans = _parse_known_spans(labels)

    def is_aggregate(span: AgeSpan) -> bool:
        reachable_ages = {span.start}
        for part in sorted(spans.values()):
            if part.start in reachable_ages and part != span:
                reachable_ages.add(part.stop)
        covers_all_ages = span.start == 0 and span.stop >= _MIN_ALL_AGES_STOP
        return span.stop in reachable_ages or (covers_all_ages and len(spans) > 1)

    return [i for i, span in spans.items() if is_aggregate(span)]


def _parse_labels(labels: Sequence[object]) -> dict[int, ParsedAge]:
    """Return the literal meaning of each of `labels` that has one, by index."""
    return {i: age for i, label in enumerate(labels) if (age := parse_age_label(str(label)))}


def _parse_known_spans(labels: Sequence[object]) -> dict[int, AgeSpan]:
    """Return the span of each age label by index, or {} if all are numbers, which could be codes."""
    if len(labels) > MAX_AGE_GROUPS:
        return {}
    ages = _parse_labels(labels)
    if all(age.notation == AgeNotation.NUMBER for age in ages.values()):
        return {}
    span_by_age = _resolve_bounds(sorted(set(ages.values())))
    return {i: span_by_age[age] for i, age in ages.items()}


def parse_age_spans(labels: Sequence[object], subject: str) -> list[AgeSpan]:
    """Return the span of each of `labels`. Any two spans are equal or disjoint.

    `subject` starts the error messages, as in "The age column 'age'".
    """
    ages = _parse_labels(labels)
    if invalid_labels := [label for i, label in enumerate(labels) if i not in ages]:
        raise DataError(
            f"{subject} holds {format_values(invalid_labels)}, which cannot be read as ages. Write groups "
            "like <1, 1-4, 25-34 and 85+, or give each label its weight with ",
            _CUSTOM_WEIGHTS_REMEDY,
            ".",
            code="invalid_age_label",
        )
    sorted_ages = sorted(set(ages.values()))
    if all(age.notation == AgeNotation.NUMBER for age in sorted_ages):
        number_spans = _resolve_numbers([age.start for age in sorted_ages], subject)
        span_by_age = dict(zip(sorted_ages, number_spans, strict=True))
    else:
        span_by_age = _resolve_bounds(sorted_ages)
    spans = [span_by_age[age] for age in ages.values()]
    for first, second in pairwise(sorted(set(spans))):
        if first.stop > second.start:
            raise DataError(
                f"In {subject[0].lower()}{subject[1:]}, the ages {labels[spans.index(first)]} and "
                f"{labels[spans.index(second)]} overlap. Keep one set of age groups.",
                code="overlapping_ages",
            )
    return spans


def _resolve_bounds(sorted_ages: list[ParsedAge]) -> dict[ParsedAge, AgeSpan]:
    """Return the span of each of `sorted_ages`, with ambiguous bounds resolved by the adjacent groups."""
    starts = {age.start for age in sorted_ages if age.notation != AgeNotation.OVER}
    literal_stops = {age.stop for age in sorted_ages}
    exclusive_ranges = _find_exclusive_ranges(sorted_ages, starts)
    stops = {age.stop - 1 if age in exclusive_ranges else age.stop for age in sorted_ages}
    span_by_age = {}
    for age in sorted_ages:
        start, stop, notation = age
        is_number = notation == AgeNotation.NUMBER
        if age in exclusive_ranges:
            stop -= 1
        elif notation == AgeNotation.OVER and start - 1 in stops:  # "over 65" beside "55-64"
            start -= 1
        elif is_number and start == 1 and starts.isdisjoint({0, 2}):  # WONDER's code for "<1"
            start, stop = 0, 1
        elif (
            is_number
            and age == sorted_ages[-1]
            and start in literal_stops
            and sorted_ages[-2].start < start - 1
        ):
            stop = inf  # 85 beside "75-84"
        span_by_age[age] = AgeSpan(start, stop)
    return span_by_age


def _find_exclusive_ranges(sorted_ages: list[ParsedAge], starts: set[float]) -> set[ParsedAge]:
    """Return the ranges that exclude their written upper bound, as "20-30" does beside "30-40"."""
    ranges = [age for age in sorted_ages if age.notation == AgeNotation.RANGE and age.stop - age.start > 1]
    exclusive_ranges = {age for age in ranges if age.stop - 1 in starts}
    # If all the others do, so does a last range whose upper bound is a multiple of 5.
    if len(ranges) > 1 and exclusive_ranges == set(ranges[:-1]) and (ranges[-1].stop - 1) % 5 == 0:
        return set(ranges)
    return exclusive_ranges


def _resolve_numbers(numbers: list[float], subject: str) -> list[AgeSpan]:
    """Return the spans of sorted `numbers` that are clearly single years or the starts of groups."""
    if len(numbers) > 1 and np.median(np.diff(numbers)) == 1 and numbers[-1] > _MAX_GROUP_CODE:
        spans = [AgeSpan(number, number + 1) for number in numbers]
        if numbers[-1] >= _MIN_TOP_CODED_AGE:
            spans[-1] = AgeSpan(numbers[-1], inf)
        return spans
    are_group_starts = all(number % 5 == 0 or number == 1 for number in numbers)
    if are_group_starts and numbers[0] == 0 and numbers[-1] >= _MIN_LAST_GROUP_START:
        return [AgeSpan(*bounds) for bounds in pairwise([*numbers, inf])]
    raise DataError(
        f"{subject} holds the numbers {format_values(f'{number:g}' for number in numbers)}, which could be "
        'codes, single years, or the starts or middles of groups. Write them like "25-34" or "7 years", or '
        "give each its weight with ",
        _CUSTOM_WEIGHTS_REMEDY,
        ".",
        code="ambiguous_age_numbers",
    )
