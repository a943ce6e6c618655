"""Changes in rates and relative risks over time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import is_numeric
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError
from cenpois_spatial.results.comparisons import build_contrast_measure
from cenpois_spatial.results.group_keys import GroupKey, build_column_key
from cenpois_spatial.results.groups import find_parent_groups
from cenpois_spatial.results.measures import MIN_POSITIVE_RATE, Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.rates import build_rate_measure
from cenpois_spatial.results.risk import RelativeRisks
from cenpois_spatial.results.sampler import RowDraws
from cenpois_spatial.results.study import Study, find_observed_times, get_times
from cenpois_spatial.results.time_labels import find_time


def build_time_key(problem: Problem) -> GroupKey:
    """Return the key for the time column, or raise `DataError` if the fit has none."""
    return build_column_key(problem, get_times(problem).column)


def resolve_time_range(problem: Problem, start: Any, end: Any) -> tuple[int, int]:
    """Return the indices of the times `start` and `end`.

    They default to the first and last times with data or, if only one time has data, of all times.
    """
    labels = get_times(problem).labels
    observed_indices = np.flatnonzero(find_observed_times(problem))
    default_indices = observed_indices if len(observed_indices) > 1 else np.arange(len(labels))
    start_index = int(default_indices[0]) if start is None else find_time(labels, start)
    end_index = int(default_indices[-1]) if end is None else find_time(labels, end)
    if start_index == end_index:
        raise DataError(
            f"A change requires two different times, but start and end are both {labels[start_index]}.",
            code="empty_time_range",
        )
    return start_index, end_index


def build_change_table(risks: RelativeRisks, draws: RowDraws, time_range: tuple[int, int]) -> pd.DataFrame:
    """Return the table of `Fit.change`, between the two time indices in `time_range`."""
    labels = get_times(risks.problem).labels
    index = find_parent_groups(Study(risks.problem).cell_index)[1]

    def build_risk_measure(time_index: int) -> Measure:
        matrix = risks.rate_to_risk_matrix[time_index :: len(labels)]
        return Measure(index, lambda groups: draws.compute_weighted_sums(matrix[groups]), draws.draw_count)

    start, end = labels[list(time_range)].tolist()
    metadata = TableMetadata(measure="change", label="Later risk over earlier", start=start, end=end)
    start_risks, end_risks = map(build_risk_measure, time_range)
    ratios = build_contrast_measure(end_risks, start_risks, np.arange(len(index)), np.divide, metadata)
    return ratios.build_summary(p_rose=1)


def build_annual_change_table(
    problem: Problem,
    draws: RowDraws,
    keys: Sequence[GroupKey],
    age: str | None,
    standard: Standard,
    time_range: tuple[int, int],
) -> pd.DataFrame:
    """Return the table of `Fit.annual_change`: 100 (exp(b) − 1), for the slope b of the log rates."""
    times, time_key = get_times(problem), build_time_key(problem)
    if any(key.name == time_key.name for key in keys):
        raise DataError(
            f"The change is computed over {time_key.name!r}, so by= cannot include it. Use start= and end=.",
            code="conflicting_arguments",
        )
    if times.axis.year_length is None and not is_numeric(times.labels):
        raise DataError(
            f"An annual change requires years or dates, but {time_key.name!r} holds only ordered labels.",
            code="ordinal_time",
        )
    # A time without data enters the regression only if it is an end of the range.
    first_index, last_index = sorted(time_range)
    is_included = find_observed_times(problem)
    is_included[:first_index] = is_included[last_index + 1 :] = False
    is_included[[first_index, last_index]] = True
    time_key = time_key._replace(codes=np.where(is_included[time_key.codes], time_key.codes, -1))

    rates = build_rate_measure(problem, draws, [*keys, time_key], age, standard)
    series_codes, series_index = find_parent_groups(rates.index)
    time_indices = times.labels.get_indexer(rates.index.get_level_values(-1))
    years = times.positions[time_indices] / (times.axis.year_length or 1)
    slope_weights = _compute_slope_weights(years, series_codes)

    def compute_percent_change(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
        series = series_codes[groups]
        slope_matrix = sparse.csr_array((slope_weights[groups], (series - series[0], groups - groups[0])))
        return 100 * np.expm1(slope_matrix @ np.log(np.maximum(values, MIN_POSITIVE_RATE), dtype=float))

    label = f"Change in the {'age-adjusted ' if age else ''}rate, percent "
    label += "a year" if times.axis.year_length else f"for each unit of {time_key.name}"
    start, end = times.labels[[first_index, last_index]].tolist()
    metadata = replace(rates.metadata, measure="annual_change", label=label, start=start, end=end)
    changes = rates.aggregate_groups(series_codes, series_index, compute_percent_change, metadata)
    return changes.build_summary(p_rose=0)


def _compute_slope_weights(x: np.ndarray, series_codes: np.ndarray) -> np.ndarray:
    """Return the weights w such that Σ w y over a series is its least-squares slope of y on `x`.

    They are NaN for a series with a single point.
    """
    point_counts = np.bincount(series_codes)
    centred = x - (np.bincount(series_codes, x) / point_counts)[series_codes]
    sums_of_squares = np.where(point_counts > 1, np.bincount(series_codes, centred**2), np.nan)
    return centred / sums_of_squares[series_codes]
