"""The rows of a forecast: those of the last time with data, repeated at later times."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    factorize,
    flag_within_group_differences,
    is_numeric,
    pick_row_per_group,
)
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.new_rows import (
    build_prediction_problem,
    find_nearest_indices,
    list_model_columns,
    match_fitted_values,
)
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.periods.axis import Times
lazy from cenpois_spatial.engine.model.structures.ordered import Cyclic

# The absolute and relative difference within which a column is linear in time.
_LINEARITY_TOLERANCE = 1e-9
# Extrapolated values are rounded to remove floating-point error, so that integers stay integers.
_EXTRAPOLATION_DECIMALS = 8


def build_forecast_problem(
    problem: Problem, rows: np.ndarray, steps: int, requested_columns: Iterable[Any] = ()
) -> Problem:
    """Return the prediction problem with `rows`, all of one time, at each of the next `steps` times.

    The model's columns and `requested_columns` are extrapolated if the time determines them.
    """
    assert problem.times is not None and problem.time is not None
    time_column, past_count = problem.times.column, int(problem.time[rows[0]]) + 1
    past = Times(time_column, problem.times.labels[:past_count], problem.times.positions[:past_count])
    future_labels = past.axis.generate_next_labels(steps)
    future_positions = problem.times.axis.locate_labels(future_labels)
    repeated_rows, step = np.tile(rows, steps), np.repeat(np.arange(steps), len(rows))
    table = problem.table.take(repeated_rows).reset_index(drop=True)
    future_times = match_fitted_values(pd.Series(past.labels), pd.Series(future_labels), allow_text=True)
    table[time_column] = future_times.take(step)

    latent_factors = [*term.factors for term in parse_formula(problem.formula).latent]
    cyclic_columns = {factor.column for factor in latent_factors if factor.structure == Cyclic.name}
    fitted_rows = np.flatnonzero(problem.is_fitted)
    row_times = problem.time[fitted_rows]
    fitted_times = np.unique(row_times)
    row_per_time = fitted_rows[pick_row_per_group(row_times, past_count)[fitted_times]]
    for name in list_model_columns(problem, requested_columns):
        values = problem.table[name]
        if (
            name != time_column
            and not flag_within_group_differences(factorize(values.array)[0][fitted_rows], row_times).any()
        ):
            table[name] = _extrapolate_column(
                values.take(row_per_time),
                past.positions[fitted_times],
                future_positions,
                past.axis.year_length,
                is_cyclic=name in cyclic_columns,
            ).take(step)
    return build_prediction_problem(
        problem, table, None if problem.area is None else problem.area[repeated_rows]
    )


def _extrapolate_column(
    values: pd.Series, past: np.ndarray, future: np.ndarray, year_length: float | None, is_cyclic: bool
) -> Any:
    """Return the values at the time positions `future` of a column that has `values` at the positions `past`.

    A column that is linear in time, repeats each year, or increases by 1 each year continues to do so. Any
    other keeps its last value.
    """
    # Within one year the number of the month is linear in time, so a cyclic column must skip this test.
    if is_numeric(values) and len(past) > 2 and not is_cyclic:
        numbers = values.to_numpy(float)
        slope, intercept = np.polyfit(past - past[-1], numbers, 1)
        line = intercept + slope * (past - past[-1])
        if np.allclose(line, numbers, rtol=_LINEARITY_TOLERANCE, atol=_LINEARITY_TOLERANCE):
            extrapolated = (intercept + slope * (future - past[-1])).round(_EXTRAPOLATION_DECIMALS)
            return match_fitted_values(values, pd.Series(extrapolated))
    if year_length is not None:
        half_step = np.diff(past).min(initial=year_length) / 2
        year_before = find_nearest_indices(past - year_length, past)
        paired = np.flatnonzero(np.abs(past[year_before] - (past - year_length)) < half_step)
        years_ahead = np.ceil((future - past[-1] - half_step) / year_length)
        seasonal_values = values.array.take(find_nearest_indices(future - years_ahead * year_length, past))
        codes = factorize(values.array)[0]
        if is_cyclic or (len(paired) and (codes[paired] == codes[year_before[paired]]).all()):
            return seasonal_values
        if is_numeric(values) and len(paired) > 1:
            numbers = values.to_numpy(float)
            if (numbers[paired] - numbers[year_before[paired]] == 1).all():
                return match_fitted_values(
                    values, pd.Series(np.asarray(seasonal_values, float) + years_ahead)
                )
    return values.array.take(np.full(len(future), -1))
