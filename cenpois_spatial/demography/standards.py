"""Standard populations, and the weights that they give to a table's age groups."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress, pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial.demography.ages import AgeSpan, parse_age_spans
from cenpois_spatial.demography.life_tables import OPEN_ENDED_AGE
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values
from cenpois_spatial.geography.ids import normalize_id

type Standard = str | Mapping[Any, float] | pd.Series


class _StandardPopulation(NamedTuple):
    """A published standard population."""

    title: str
    starts: Sequence[int]
    """The first age of each group. The last group is open-ended."""
    populations: Sequence[int]


# fmt: off
_STANDARD_POPULATIONS = {
    # US Census Bureau, Current Population Reports P25-1130, as SEER gives it by single years.
    "us2000": _StandardPopulation("2000 US standard population", range(101), [
        3794901, 3758562, 3773025, 3791001, 3869031, 3896081, 3917855, 3978143, 3903983, 4223778,
        4230322, 4027959, 3941299, 3923270, 3933929, 3952423, 3853629, 4012263, 3936904, 4064299,
        4037599, 3764802, 3555718, 3489233, 3409873, 3421099, 3328203, 3434987, 3450602, 4087176,
        3999004, 3810183, 3774385, 3840938, 4086860, 4288078, 4349620, 4469476, 4290207, 4782575,
        4666685, 4493582, 4487560, 4424004, 4407398, 4268017, 4033859, 3958468, 3681489, 3863960,
        3720935, 3504329, 3475657, 3754218, 2769220, 2749739, 2786795, 2947472, 2404462, 2418766,
        2259141, 2179759, 2132873, 2030730, 2051769, 2033933, 1862107, 1849893, 1788769, 1875238,
        1843087, 1784744, 1802080, 1674285, 1621378, 1610943, 1530137, 1450062, 1456186, 1367231,
        1172978, 1065672, 963587, 890893, 807104, 693158, 607940, 536762, 452814, 387893,
        327827, 273709, 226917, 180330, 143772, 118131, 88924, 65909, 46278, 37194, 71615,
    ]),
    "who": _StandardPopulation("WHO world standard population (2000–2025)", range(0, 101, 5), [
        8860, 8690, 8600, 8470, 8220, 7930, 7610, 7150, 6590, 6040, 5370,
        4550, 3720, 2960, 2210, 1520, 910, 440, 150, 40, 5,
    ]),
    "esp2013": _StandardPopulation("2013 European standard population", [0, 1, *range(5, 96, 5)], [
        1000, 4000, 5500, 5500, 5500, 6000, 6000, 6500, 7000, 7000, 7000,
        7000, 6500, 6000, 5500, 5000, 4000, 2500, 1500, 800, 200,
    ]),
}
# fmt: on
_NAME_PATTERNS = frozendict(
    us2000=r"us(2000)?|2000us",
    who=r"who(2000(2025)?)?",
    esp2013=r"(esp|eu|euro|europe|european)(2013)?",
)
_CUSTOM_WEIGHTS_REMEDY = ByInterface(
    "standard={age group: weight}", [Option("standard"), " and a file of age groups and weights"]
)
ALL_AGES_LABEL = "ages 0 and over"


def get_standard_title(standard: Standard) -> str:
    """Return the name of `standard` for captions."""
    if isinstance(standard, str):
        return _get_standard_population(standard).title
    return "standard population supplied"


def compute_age_weights(
    labels: Sequence[Any], standard: Standard, column: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each label's age group, and each group's population in `standard`.

    Two spellings of one span share a group. `column` names the age column in error messages.
    """
    if isinstance(standard, str):
        published = _get_standard_population(standard)
        standard_spans = [AgeSpan(*bounds) for bounds in pairwise([*published.starts, inf])]
        populations = np.array(published.populations, dtype=float)
    else:
        custom_weights = parse_custom_weights(standard)
        weight_by_key = dict(zip(map(normalize_id, custom_weights.index), custom_weights, strict=True))
        keys = [normalize_id(label) for label in labels]
        if weight_by_key.keys() >= set(keys):
            return np.arange(len(keys)), np.array([weight_by_key[key] for key in keys])
        standard_spans = parse_age_spans(list(custom_weights.index), "The standard")
        populations = custom_weights.to_numpy()
    subject = f"The age column {column!r}"
    spans = parse_age_spans(labels, subject)
    groups = sorted(set(spans))
    is_divisible = isinstance(standard, str)
    weights = np.array([_sum_population(span, standard_spans, populations, is_divisible) for span in groups])
    if np.isnan(weights).any():
        unmatched_labels = [labels[spans.index(groups[i])] for i in np.flatnonzero(np.isnan(weights))]
        raise DataError(
            f"{subject} holds {format_values(unmatched_labels)}, which the standard's age groups do not add "
            "up to. Join the groups, or give each label its weight with ",
            _CUSTOM_WEIGHTS_REMEDY,
            ".",
            code="ages_not_in_standard",
        )
    return np.array([groups.index(span) for span in spans]), weights


def _sum_population(
    span: AgeSpan, standard_spans: list[AgeSpan], populations: np.ndarray, is_divisible: bool
) -> float:
    """Return the standard population in `span`, or NaN unless `standard_spans` cover it.

    If `is_divisible`, `span` may take part of a standard group, which is uniform over its years. It may not
    start inside the last group.
    """
    starts, stops = np.minimum(standard_spans, OPEN_ENDED_AGE).T
    start, stop = np.minimum(span, OPEN_ENDED_AGE)
    overlaps = np.maximum(np.minimum(stops, stop) - np.maximum(starts, start), 0)
    fractions = overlaps / np.maximum(stops - starts, 1)
    splits_group = ((fractions > 0) & (fractions < 1)).any()
    if overlaps.sum() != stop - start or (splits_group and (not is_divisible or start > starts.max())):
        return np.nan
    return float(fractions @ populations)


def describe_covered_ages(labels: Sequence[Any], is_used: np.ndarray, standard: Standard) -> str | None:
    """Return the ages that the `labels` selected by `is_used` cover, as text, or None if that is all ages."""
    try:
        spans = parse_age_spans(labels, "The ages")
    except DataError:  # Only a custom standard accepts such labels, and it lists all of them.
        used_labels = [str(label) for label in compress(labels, is_used)]
        is_complete = len(used_labels) == len(parse_custom_weights(standard))
        return None if is_complete else f"ages {', '.join(used_labels)}"
    description = format_age_spans(list(compress(spans, is_used)))
    return None if description == ALL_AGES_LABEL else description


def format_age_spans(spans: Sequence[AgeSpan]) -> str:
    """Return the union of `spans` as text, such as "ages 0 to 14, 25 and over"."""
    merged: list[AgeSpan] = []
    for start, stop in sorted(set(spans)):
        if merged and merged[-1].stop == start:
            start = merged.pop().start
        merged.append(AgeSpan(start, stop))
    return f"ages {', '.join(map(_format_age_span, merged))}"


def _format_age_span(span: AgeSpan) -> str:
    if span.stop >= OPEN_ENDED_AGE:
        return f"{span.start:g} and over"
    return f"{span.start:g} to {span.stop - 1:g}" if span.stop > span.start + 1 else f"{span.start:g}"


def _get_standard_population(name: str) -> _StandardPopulation:
    """Return the published standard called `name`, ignoring case and punctuation."""
    for key, pattern in _NAME_PATTERNS.items():
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", name.lower())):
            return _STANDARD_POPULATIONS[key]
    raise DataError(
        Option("standard", name),
        f" is not known. Use {format_values(_STANDARD_POPULATIONS)}, or ",
        _CUSTOM_WEIGHTS_REMEDY,
        ".",
        code="invalid_argument",
    )


def parse_custom_weights(standard: Any) -> pd.Series:
    """Return the weights by age label of a mapping, a Series, or a table of one or two columns."""
    if isinstance(standard, pd.DataFrame) and standard.shape[1] == 2:
        standard = standard.set_index(standard.columns[0])
    if isinstance(standard, pd.DataFrame) and standard.shape[1] == 1:
        standard = standard.iloc[:, 0]
    if isinstance(standard, Mapping | pd.Series):
        weights = pd.to_numeric(pd.Series(standard, dtype=object), errors="coerce").astype(float)
        if weights.index.is_unique and (np.isfinite(weights) & (weights >= 0)).all() and weights.sum() > 0:
            return weights
    raise DataError(
        Option("standard"),
        f" takes {format_values(_STANDARD_POPULATIONS)}, or ",
        _CUSTOM_WEIGHTS_REMEDY,
        ", with weights of 0 or more.",
        code="invalid_argument",
    )
