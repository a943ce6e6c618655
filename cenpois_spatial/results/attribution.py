"""The cases that the model attributes to covariates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.new_rows import build_prediction_problem, match_fitted_rows, match_fitted_values
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.results.descriptive import find_max_suppressed_count
from cenpois_spatial.results.group_keys import GroupKey
from cenpois_spatial.results.groups import group_rows
from cenpois_spatial.results.measures import Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.sampler import Sampler, Seed
from cenpois_spatial.results.study import Study, list_formula_columns, list_key_columns
from cenpois_spatial.results.weights import is_pooled
from cenpois_spatial.terms import Solution

# The maximum number of covariates that an error message lists.
_MAX_LISTED_COVARIATES = 10


def build_attributable_table(
    solution: Solution,
    sampler: Sampler,
    change: Mapping[str, Any],
    keys: Sequence[GroupKey],
    draw_count: int,
    seed: Seed,
) -> pd.DataFrame:
    """Return the table of `Fit.attributable`: fitted counts minus counterfactual counts under `change`."""
    problem = solution.problem
    counterfactual = build_prediction_problem(problem, _apply_change(problem, change), problem.area)
    # Each row keeps its row-level effect, unless the change moves it to another stratum.
    if set(change) & set(problem.strata):
        matching_rows = match_fitted_rows(problem, counterfactual)
    else:
        matching_rows = np.arange(len(problem.is_fitted))
    new_rows = solution.latent.build_new_rows(problem.design, counterfactual, matching_rows)
    fitted_draws, counterfactual_draws = sampler.draw_fitted_and_new_rates(new_rows, draw_count, seed)
    groups = group_rows(keys, is_pooled(problem) & (problem.exposure > 0))
    exposure_matrix = groups.build_sum_matrix(problem.exposure)

    def compute_cases(block: np.ndarray) -> np.ndarray:
        matrix = exposure_matrix[block]
        return fitted_draws.compute_weighted_sums(matrix) - counterfactual_draws.compute_weighted_sums(matrix)

    def compute_fraction(block: np.ndarray) -> np.ndarray:
        matrix = exposure_matrix[block]
        return 1 - counterfactual_draws.compute_weighted_sums(matrix) / fitted_draws.compute_weighted_sums(
            matrix
        )

    metadata = TableMetadata(measure="attributable", label=f"Attributable {problem.response}")
    table = Measure(groups.index, compute_cases, fitted_draws.draw_count, metadata=metadata).build_summary()
    fractions = Measure(groups.index, compute_fraction, fitted_draws.draw_count).build_summary()
    # The cases divided by the fraction would disclose a group's count, so small groups have no fraction.
    is_small = exposure_matrix @ fitted_draws.mean < find_max_suppressed_count(problem) + 1
    for name, statistic in {"fraction": "mean", "fraction_lower": "lower", "fraction_upper": "upper"}.items():
        table[name] = fractions[statistic].mask(is_small & problem.is_hidden.any())
    return table


def _apply_change(problem: Problem, change: Mapping[str, Any]) -> pd.DataFrame:
    """Return a copy of `problem.table` in which each covariate in `change` has its counterfactual values."""
    fixed_columns = set(list_key_columns(problem)) - set(Study(problem).strata)
    covariates = [name for name in list_formula_columns(problem) if name not in fixed_columns]
    if not covariates:
        raise DataError(
            f"The formula {problem.formula!r} has no covariate to attribute cases to.", code="no_covariates"
        )
    if not isinstance(change, Mapping) or not change or not set(change) <= set(covariates):
        raise DataError(
            f"change= must map covariates of the formula to new values, as in {{{covariates[0]!r}: ...}}. "
            f"The covariates are {format_values(covariates, _MAX_LISTED_COVARIATES)}.",
            code="invalid_argument",
        )
    table = problem.table.copy(deep=False)
    for name, replacement in change.items():
        values = _evaluate_replacement(table[name], replacement)
        if values[problem.is_fitted].isna().any():
            raise DataError(f"The change to {name!r} produces missing values.", code="invalid_argument")
        table[name] = match_fitted_values(table[name], values)
    return table


def _evaluate_replacement(column: pd.Series, replacement: Any) -> pd.Series:
    """Return the new values of `column`, given a scalar or a function of the column as `replacement`."""
    if callable(replacement):
        values = replacement(column.copy())
        if np.shape(values) == column.shape:
            return pd.Series(np.asarray(values), column.index)
    elif pd.api.types.is_scalar(replacement):
        return pd.Series(replacement, column.index)
    raise DataError(
        f"The change to {column.name!r} must be one value, or a function of the column such as "
        "lambda x: x - 1.",
        code="invalid_argument",
    )
