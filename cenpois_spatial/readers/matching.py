"""Matching of the rows of two tables whose labels are spelled differently."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, factorize
from cenpois_spatial.demography.ages import AgeSpan, parse_age_spans
from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.fips import get_county_population_keys
from cenpois_spatial.schema.labels import is_unknown_label

_SEX_ABBREVIATIONS = {"f": "female", "m": "male"}


def compute_join_keys(
    left: pd.DataFrame, right: pd.DataFrame, names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return an integer key for each row of `left` and of `right`, equal if the columns `names` agree."""
    column_codes = []
    for name in names:
        codes_by_label: dict[str, int] = {}
        table_codes = []
        for table in (left, right):
            indices, labels = factorize(
                (get_county_population_keys(table) if name == "fips" else table[name]).array
            )
            codes = [
                codes_by_label.setdefault(_normalize_label(label, name), len(codes_by_label))
                for label in labels
            ]
            table_codes.append(np.array([*codes, -1])[indices])
        column_codes.append(np.concatenate(table_codes))
    keys = combine_codes(column_codes, len(left) + len(right))
    return keys[: len(left)], keys[len(left) :]


def merge_county_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` without `source_fips`, so that the parts of a county have the same join key."""
    return table.drop(columns="source_fips", errors="ignore")


def match_group_labels(labels: Sequence[object], groups: Sequence[object], name: str) -> dict[object, object]:
    """Return the element of `groups` for each of `labels` that has one, in the standard column `name`.

    A label matches a group of equal meaning. Age labels also match a wider group that they cover exactly.
    """
    groups_by_key = {_normalize_label(group, name): group for group in groups}
    matches = {
        label: groups_by_key[key]
        for label in labels
        if (key := _normalize_label(label, name)) in groups_by_key
    }
    if name != "age":
        return matches
    label_spans = _parse_age_labels([label for label in labels if label not in matches])
    for group, group_span in _parse_age_labels(groups).items():
        inner_spans = {
            label: span
            for label, span in label_spans.items()
            if group_span.start <= span.start < span.stop <= group_span.stop
        }
        if _is_partition(sorted(inner_spans.values()), group_span) and group not in matches.values():
            matches |= dict.fromkeys(inner_spans, group)
    return matches


def _normalize_label(label: object, name: str) -> str:
    """Return the key of `label` in the standard column `name`.

    It is equal for "25-34 years" and "25 to 34", "Female" and "F", 2019 and 2019.0, and "01" and 1.
    """
    text = re.sub(r"\.0$|^0+(?=\d)|\s", "", str(label).lower())
    if name == "age":
        return re.sub(r"years?|yrs?", "", text).replace("–", "-").replace("to", "-").replace("under", "<")
    return _SEX_ABBREVIATIONS.get(text, text) if name == "sex" else text


def _is_partition(sorted_spans: list[AgeSpan], outer_span: AgeSpan) -> bool:
    """Return True if `sorted_spans` cover `outer_span` without gaps or overlaps."""
    starts, stops = [span.start for span in sorted_spans], [span.stop for span in sorted_spans]
    return [outer_span.start, *stops] == [*starts, outer_span.stop]


def _parse_age_labels(labels: Sequence[object]) -> dict[object, AgeSpan]:
    """Return the span of each label of a known age, or no spans unless all are disjoint age groups."""
    age_labels = [label for label in labels if not is_unknown_label(label)]
    try:
        return dict(zip(age_labels, parse_age_spans(age_labels, "Ages"), strict=True)) if age_labels else {}
    except DataError:
        return {}
