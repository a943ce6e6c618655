"""Predicted rates of rows that were not fitted: the rows of a new table, and future times."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import MAX_ROWS, validate_size
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.dataset.forecast_rows import build_forecast_problem
from cenpois_spatial.dataset.new_rows import match_fitted_rows, read_new_rows
from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.results.assumptions import flag_unmodelled_groups
from cenpois_spatial.results.group_keys import By, list_by_items, resolve_group_keys
from cenpois_spatial.results.measures import Measure, build_summary_table
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.rates import build_rate_measure, build_rate_table, validate_adjustment
from cenpois_spatial.results.sampler import Sampler, Seed
from cenpois_spatial.results.study import Study, find_observed_times
from cenpois_spatial.results.trends import build_time_key
from cenpois_spatial.results.weights import compute_row_weights, is_scenario
from cenpois_spatial.terms import Solution


def predict_rates(
    solution: Solution, sampler: Sampler, data: pd.DataFrame, draw_count: int, seed: Seed
) -> pd.DataFrame:
    """Return the table of `Fit.predict`: the summary of the rate in each row of `data`."""
    problem, study = solution.problem, Study(solution.problem)
    new_problem = read_new_rows(problem, data, "The new table")
    matching_rows = match_fitted_rows(problem, new_problem)
    new_rows = solution.latent.build_new_rows(problem.design, new_problem, matching_rows)
    draws = sampler.draw_new_rates(new_rows, draw_count, seed)
    rates = Measure(
        new_problem.table.index,
        lambda rows: study.per * draws.select_rows(rows),
        draws.draw_count,
        exact_mean=study.per * draws.mean,
    )
    statistics = new_problem.align_to_input(rates.build_summary().to_numpy())
    table = build_summary_table(statistics, new_problem.input_index)
    return TableMetadata(measure="rate", label=study.format_rate_label()).attach(table)


def forecast_rates(
    solution: Solution,
    sampler: Sampler,
    steps: int,
    by: By,
    age: str | None,
    standard: Standard,
    draw_count: int,
    seed: Seed,
) -> pd.DataFrame:
    """Return the table of `Fit.forecast`, by repeating the rows of the last time with data `steps` times."""
    problem, steps = solution.problem, validate_integer("steps", steps, 1)
    validate_adjustment(age, standard)
    time_column = build_time_key(problem).name
    last_time_index = np.flatnonzero(find_observed_times(problem))[-1]
    template_rows = np.flatnonzero((problem.time == last_time_index) & ~is_scenario(problem))
    validate_size(steps * len(template_rows), MAX_ROWS, "rows to forecast", "Use fewer steps.")
    if by is None:
        by = Study(problem).cell_columns if problem.areas else problem.outcome_column
    by_items = [item for item in list_by_items(by) if not (isinstance(item, str) and item == time_column)]
    fitted_keys = resolve_group_keys(problem, by_items)
    future_problem = replace(
        build_forecast_problem(problem, template_rows, steps, by_items),
        exposure=np.tile(compute_row_weights(problem)[template_rows], steps),
    )
    # A Series may be aligned with the data's rows, so its codes are repeated. A column may advance with
    # the time, so it is resolved again.
    future_keys = [
        key._replace(codes=np.tile(key.codes[template_rows], steps))
        if isinstance(item, pd.Series)
        else resolve_group_keys(future_problem, [item])[0]
        for item, key in zip(by_items, fitted_keys, strict=True)
    ]
    new_rows = solution.latent.build_new_rows(problem.design, future_problem)
    draws = sampler.draw_new_rates(new_rows, draw_count, seed, cache_name=f"{steps} steps ahead")
    future_keys.append(build_time_key(future_problem))
    table = build_rate_table(build_rate_measure(future_problem, draws, future_keys, age, standard))
    return flag_unmodelled_groups(table, solution, fitted_keys)
