"""Checks for levels that include the cases of other levels, which would then be counted twice."""

from typing import Any

import numpy as np

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.demography.ages import MAX_AGE_GROUPS, argsort_ages, find_age_overlaps
from cenpois_spatial.demography.strata import find_stacked_kinds, find_total_labels, infer_stratum_kind
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values

# A total can exceed the sum of its parts by this fraction, through rounding or people of unknown age.
_SUM_TOLERANCE = 0.02
# A total has half of a column's cases, less a margin for hidden counts.
_MIN_TOTAL_SHARE = 0.49
# A level is compared with the sum of the others only where it has this many cases.
_MIN_COMPARED_COUNT = 10
# It is a total if it matches in this fraction of the comparisons, and this many have no hidden count.
_MIN_MATCHING_FRACTION = 0.95
_MIN_EXACT_COMPARISONS = 3


def validate_disjoint_levels(
    rows: Rows, area_time: np.ndarray, grouping_columns: list[Any], other_columns: list[Any]
) -> None:
    """Raise `DataError` if a column has a total among its levels, overlapping ages, or several partitions.

    `grouping_columns` divide the rows that have the same `area_time` code. `other_columns` may do so, and are
    checked if they have few levels.
    """
    max_level_count = min(MAX_AGE_GROUPS, len(rows) / 2)
    candidates = [
        name
        for name in other_columns
        if rows.count_levels(name) <= max_level_count and not rows.is_measure(name)
    ]
    for name in [*grouping_columns, *candidates]:
        if 1 < rows.count_levels(name) <= MAX_AGE_GROUPS:
            _validate_column(rows, area_time, name, [other for other in grouping_columns if other != name])


def _validate_column(rows: Rows, area_time: np.ndarray, name: Any, other_columns: list[Any]) -> None:
    """Raise `DataError` unless the levels of the column `name` are disjoint within each area and time."""
    column_name, (codes, labels) = rows.get_original_name(name), rows.factorize_column(name)
    _validate_single_partition(column_name, labels)
    is_age = infer_stratum_kind(name, labels) == "age"
    overlaps = find_age_overlaps(labels) if is_age else []
    # Ages may be grouped differently in different years, so an overlap matters only within an area and time.
    conflicts = [(i, j) for i, j in overlaps if np.isin(area_time[codes == i], area_time[codes == j]).any()]
    regrouped_labels = {labels[i] for i, _ in overlaps} - {labels[i] for i, _ in conflicts}
    total_labels = [label for label in find_total_labels(name, labels) if label not in regrouped_labels]
    has_age_ranges = (
        is_age and isinstance(labels[0], str) and argsort_ages(labels) and not labels[0].isdecimal()
    )
    if not total_labels and not has_age_ranges:
        total_labels = _find_coded_total(rows, area_time, name, other_columns)
    if total_labels:
        raise DataError(
            f"The column {column_name!r} has {format_values(map(repr, total_labels))} beside the levels that "
            "add up to it, so cases would count twice. ",
            ByInterface(
                "Drop those rows, or move them to totals= with that column empty.",
                ["Drop those rows with ", Option("without", {column_name: total_labels}), "."],
            ),
            " If it is not a total, rename the level.",
            code="total_among_levels",
        )
    if conflicts:
        wider_label, narrower_label = (labels[i] for i in conflicts[0])
        raise DataError(
            f"In {column_name!r}, the ages {wider_label} and {narrower_label} overlap, so cases would count "
            "twice. Keep one set of age groups",
            ByInterface("", [", as with ", Option("without", {column_name: [wider_label]})]),
            ".",
            code="overlapping_ages",
        )


def _validate_single_partition(column_name: Any, labels: list[Any]) -> None:
    """Raise `DataError` if `labels` mix several partitions of the population, such as sexes and ages."""
    if labels_by_kind := find_stacked_kinds(labels):
        kind_names = " and by ".join(labels_by_kind).replace("_", " ")
        largest_partition = max(labels_by_kind.values(), key=len)
        raise DataError(
            f"The column {column_name!r} divides the same population by {kind_names}, so each case would "
            "count several times. Keep the rows of one",
            ByInterface("", [", as with ", Option("where", {column_name: largest_partition})]),
            ".",
            code="stacked_strata",
        )


def _find_coded_total(rows: Rows, area_time: np.ndarray, name: Any, other_columns: list[Any]) -> list[Any]:
    """Return the level of `name`, such as 0 or 99, that equals the sum of the others, as a list of 0 or 1.

    It must have their cases and their population in nearly every area, time and level of `other_columns`.
    """
    codes, labels = rows.factorize_column(name)
    if len(labels) <= 2:
        return []
    is_fitted = rows.is_fitted
    cases_by_level = np.bincount(codes + 1, np.where(is_fitted, rows.low, 0))[1:]
    candidate = int(cases_by_level.argmax())
    if cases_by_level[candidate] < _MIN_TOTAL_SHARE * cases_by_level.sum():
        return []
    group = combine_codes([area_time, *rows.get_level_codes(other_columns)], len(rows))
    is_total, is_part = is_fitted & (codes == candidate), is_fitted & (codes != candidate)

    def sum_by_group(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.bincount(group, np.where(mask, values, 0))

    total_count, total_exposure = sum_by_group(rows.low, is_total), sum_by_group(rows.exposure, is_total)
    parts_low, parts_high, parts_exposure = (
        sum_by_group(values, is_part) for values in (rows.low, rows.high, rows.exposure)
    )
    divides_population = np.isclose(parts_exposure, total_exposure, rtol=_SUM_TOLERANCE)
    repeats_population = np.isclose(parts_exposure, np.bincount(group, is_part) * total_exposure)
    has_same_cases = (parts_low <= total_count) & (total_count <= (1 + _SUM_TOLERANCE) * parts_high)
    is_match = (divides_population | repeats_population) & has_same_cases
    is_compared = (total_count >= _MIN_COMPARED_COUNT) & (parts_exposure > 0)
    if (is_compared & (parts_low == parts_high)).sum() < _MIN_EXACT_COMPARISONS:
        return []
    return [labels[candidate]] if is_match[is_compared].mean() >= _MIN_MATCHING_FRACTION else []
