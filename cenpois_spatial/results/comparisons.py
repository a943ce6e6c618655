"""Ratios, differences and ranks of the rates of groups."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.results.group_keys import GroupKey
from cenpois_spatial.results.groups import find_parent_groups
from cenpois_spatial.results.measures import (
    MIN_POSITIVE_RATE,
    SUMMARY_COLUMNS,
    Measure,
    build_summary_table,
    split_into_blocks,
    summarize_draws,
)
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.rates import build_rate_measure, is_reliable
from cenpois_spatial.results.sampler import MAX_DRAW_VALUES, RowDraws
from cenpois_spatial.results.study import Study

type Contrast = Literal["ratio", "difference"]

_SIZE_REMEDY = "Use fewer groups, or a smaller draws=."
# The maximum number of group labels that an error message lists.
_MAX_LISTED_GROUPS = 10
# The gap between the sort keys of consecutive parent groups. It exceeds the range of log rates in float32,
# so one sort ranks the groups of every parent.
_PARENT_SORT_OFFSET = 256.0


def build_contrast_measure(
    measure: Measure,
    reference: Measure,
    reference_indices: np.ndarray,
    operation: np.ufunc,
    metadata: TableMetadata,
) -> Measure:
    """Return the measure ``operation(measure, reference[reference_indices])``, draw by draw.

    A group whose reference index is -1 has NaN.
    """
    reference_groups, inverse_indices = np.unique(np.maximum(reference_indices, 0), return_inverse=True)
    draw_count = reference.compute_block(reference_groups[:1]).size
    validate_size(
        len(reference_groups) * draw_count, MAX_DRAW_VALUES, "reference groups × draws", _SIZE_REMEDY
    )
    reference_values = reference.compute_values(reference_groups)

    def compute_block(groups: np.ndarray) -> np.ndarray:
        values = operation(
            measure.compute_values(groups), reference_values[inverse_indices[groups]], dtype=float
        )
        values[reference_indices[groups] < 0] = np.nan
        return values

    return replace(measure, compute_block=compute_block, exact_mean=None, metadata=metadata)


def build_comparison_table(
    problem: Problem,
    draws: RowDraws,
    keys: Sequence[GroupKey],
    reference: Any,
    contrast: Contrast,
    age: str | None,
    standard: Standard,
) -> pd.DataFrame:
    """Return the table of `Fit.compare_rates`. If `reference` is None, compare each group with its parent."""
    if contrast not in ("ratio", "difference"):
        raise DataError(
            f'measure= must be "ratio" or "difference", not {contrast!r}.', code="invalid_argument"
        )
    _require_group_keys(keys)
    rates = build_rate_measure(problem, draws, keys, age, standard)
    if reference is None:
        reference_rates = build_rate_measure(problem, draws, keys[:-1], age, standard)
        parent_codes, parent_index = find_parent_groups(rates.index)
        reference_indices = reference_rates.index.get_indexer(parent_index)[parent_codes]
    else:
        reference_rates, reference_indices = rates, _find_reference_groups(rates.index, reference)

    label = f"{'Age-adjusted rate' if age else 'Rate'} {contrast}"
    if contrast == "difference":
        label = f"{label} {Study(problem).unit}".rstrip()
    metadata = replace(
        rates.metadata, measure=contrast, label=label, compared=keys[-1].name, reference=reference
    )
    operation, null_value = (np.divide, 1.0) if contrast == "ratio" else (np.subtract, 0.0)
    contrasts = build_contrast_measure(rates, reference_rates, reference_indices, operation, metadata)
    table = contrasts.build_summary(p_higher=null_value)
    if contrast == "ratio":
        magnitude = table["mean"]
    else:
        # A difference may be near 0, so the width of its interval is compared with the larger rate.
        reference_means = np.asarray(reference_rates.exact_mean)[reference_indices]
        magnitude = np.maximum(np.asarray(rates.exact_mean), reference_means)
    table.insert(len(SUMMARY_COLUMNS) + 1, "reliable", is_reliable(table, magnitude))
    return table


def _find_reference_groups(index: pd.Index, reference: Any) -> np.ndarray:
    """Return, for each group, the index of its sibling whose last label is `reference`, or -1."""
    parent_codes = find_parent_groups(index)[0]
    label_codes, labels = pd.factorize(index.get_level_values(-1))
    (reference_code,) = IdIndex(labels).find_indices(np.array([reference], dtype=object).ravel()[:1])
    if reference_code < 0 or pd.api.types.is_list_like(reference):
        raise DataError(
            f"reference={reference!r} is not a value of {index.names[-1]!r}. Choose from "
            f"{format_values(labels, _MAX_LISTED_GROUPS)}.",
            code="unknown_reference_group",
        )
    reference_groups = np.flatnonzero(label_codes == reference_code)
    reference_by_parent = np.full(parent_codes.max() + 1, -1)
    reference_by_parent[parent_codes[reference_groups]] = reference_groups
    return reference_by_parent[parent_codes]


def build_rank_table(
    problem: Problem, draws: RowDraws, keys: Sequence[GroupKey], age: str | None, standard: Standard
) -> pd.DataFrame:
    """Return the table of `Fit.ranks`: each group's rank within its parent, from 1 for the highest rate."""
    _require_group_keys(keys)
    rates = build_rate_measure(problem, draws, keys, age, standard)
    parent_codes = find_parent_groups(rates.index)[0]
    starts = np.searchsorted(parent_codes, np.arange(parent_codes[-1] + 2))
    values_per_parent = int(np.diff(starts).max()) * draws.draw_count
    validate_size(values_per_parent, MAX_DRAW_VALUES, "ranked groups × draws", _SIZE_REMEDY)
    statistics = np.empty((len(parent_codes), len(SUMMARY_COLUMNS)))
    for parents in split_into_blocks(len(starts) - 1, values_per_parent):
        groups = np.arange(starts[parents[0]], starts[parents[-1] + 1])
        sorted_ranks = groups - starts[parent_codes[groups]] + 1
        offsets = _PARENT_SORT_OFFSET * parent_codes[groups]
        # Each draw's rates are overwritten with their ranks.
        values = np.ascontiguousarray(rates.compute_values(groups).T)
        for draw in values:
            draw[np.argsort(offsets - np.log(np.maximum(draw, MIN_POSITIVE_RATE), dtype=float))] = (
                sorted_ranks
            )
        statistics[groups] = summarize_draws(values.T)
    table = build_summary_table(statistics, rates.index)
    rounded_quantiles = np.floor(table["lower"]), table["median"].round(), np.ceil(table["upper"])
    table[["lower", "median", "upper"]] = np.column_stack(rounded_quantiles).astype(int)
    metadata = replace(rates.metadata, measure="rank", label="Rank (1 is the highest rate)")
    return replace(rates, metadata=metadata).annotate_table(table)


def _require_group_keys(keys: Sequence[GroupKey]) -> None:
    if not keys:
        raise DataError("by= must name the column whose groups are compared.", code="invalid_argument")
