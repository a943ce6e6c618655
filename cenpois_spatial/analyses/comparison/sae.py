"""Small-area estimation: the prediction of unobserved counts from a model of the observed ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import (
    flag_within_group_differences,
    has_column,
    make_missing_column_error,
    validate_size,
)
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.analyses.comparison.arguments import prepare_model_problem
from cenpois_spatial.analyses.comparison.mle import LOWER_PROBABILITY, UPPER_PROBABILITY
from cenpois_spatial.analyses.comparison.problems import drop_hidden_counts
from cenpois_spatial.analyses.comparison.regression import DIRECTION_TOLERANCE, compute_null_space
from cenpois_spatial.api import fit_problem
from cenpois_spatial.dataset.exposure import read_exposure
from cenpois_spatial.dataset.person_years import convert_new_exposure
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.model.likelihoods import Poisson
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.results.group_keys import resolve_group_keys
from cenpois_spatial.results.groups import group_rows
from cenpois_spatial.results.sampler import MAX_DRAW_VALUES, Sampler
from cenpois_spatial.results.study import get_area_ids
from cenpois_spatial.terms import ModelSpec

# NumPy's Poisson sampler rejects a mean near the int64 limit.
_MAX_POISSON_MEAN = 1e18


def sae_impute(
    gdf: pd.DataFrame | None,
    formula: str,
    *,
    cap: bool = True,
    data: pd.DataFrame | None = None,
    progress: bool | str = "auto",
    **options: Any,
) -> pd.Series:
    """Impute hidden and missing counts with the predictions of a model fitted to the exact counts.

    The exact counts are the larger ones, so the predictions are biased upward; `Fit.impute` has no such
    bias. Publishers' terms, CDC WONDER's among them, forbid publishing counts for hidden cells.

    Parameters
    ----------
    gdf : GeoDataFrame or None
        The map. With None, the model is that of `fit_regression`.
    formula : str
        The model, as in `fit_spatial`.
    cap : bool, default True
        Whether to clip each prediction to the interval of its hidden count.
    data : DataFrame, optional
        One row per count. Default: `gdf`.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.
    **options
        The other arguments of `fit_spatial` or, without `gdf`, of `fit_regression`, such as `area`,
        `population`, `exposure_unit` and `censoring`.

    Returns
    -------
    Series
        The counts, on the index of `data`. A hidden or missing count is its fitted mean, rounded. A row
        that cannot be predicted (not on the map, or without exposure) is NaN.

    Raises
    ------
    DataError
        For invalid or ambiguous input, or if no exact count is above 0.
    """
    problem, model_spec = prepare_model_problem(gdf, formula, data, **options)
    counts = predict_counts(problem, model_spec, cap, progress)
    _warn_unidentified_rows(problem)
    return pd.Series(problem.align_to_input(counts), problem.input_index, name=problem.response)


def predict_counts(
    problem: Problem, model_spec: ModelSpec, cap: bool, progress: bool | str = False
) -> np.ndarray:
    """Return each row's exact count, or else its exposure × the rate at the posterior mean of η, rounded.

    The model is fitted to the exact counts. With `cap`, a prediction is clipped to the row's interval.
    """
    posterior = fit_problem(drop_hidden_counts(problem), model_spec, progress)._posterior
    rates = posterior.model.likelihood.inverse_link(quantiles.compute_mean(posterior.row_quantiles))
    counts = np.rint(problem.exposure * rates)
    if cap:
        counts = np.where(np.isnan(problem.low), counts, np.clip(counts, problem.low, problem.high))
    return np.where(problem.low == problem.high, problem.low, counts)


def _warn_unidentified_rows(problem: Problem) -> None:
    """Warn about hidden rows whose fixed effects the exact rows do not identify."""
    matrix = problem.design.matrix
    projections = matrix[problem.is_hidden] @ compute_null_space(matrix[problem.is_exact])
    if row_count := (np.abs(projections).sum(axis=1) > DIRECTION_TOLERANCE).sum():
        warn(
            f"{row_count:,} hidden cells are in a level with no exact count, so the prior determines their "
            "predictions. Merge that level with another, or impute from the censored model with fit.impute.",
            code="level_without_exact_counts",
        )


def sae_predict(
    gdf: pd.DataFrame | None,
    formula: str,
    *,
    sampled: str,
    population: str,
    data: pd.DataFrame | None = None,
    by: str | Sequence[str] | None = None,
    draws: int = 1000,
    seed: int | np.random.Generator | None = 0,
    progress: bool | str = "auto",
    **options: Any,
) -> pd.DataFrame:
    """Predict the number of cases in the part of a population that a survey did not sample.

    The response is the number of cases Y in a sample of n from a population of N. The model is fitted to
    the sample, and the other N − n have Z ~ Poisson((N − n)·exp(η)) cases. A row with a missing count is
    treated as entirely unsampled.

    Parameters
    ----------
    gdf : GeoDataFrame or None
        The map. With None, the model is that of `fit_regression`.
    formula : str
        The model of Y, as in `fit_spatial`.
    sampled : str
        The column of sample sizes n.
    population : str
        The column of population sizes N, which include the sample.
    data : DataFrame, optional
        One row per count. Default: `gdf`.
    by : str or sequence of str, optional
        The columns that define the groups. Default: each area, at each time.
    draws : int, default 1000
        The number of posterior draws for the prediction intervals.
    seed : int, Generator or None, default 0
        The source of random numbers. None gives different intervals at each call.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.
    **options
        The other arguments of `fit_spatial` or, without `gdf`, of `fit_regression`. `exposure_unit` is
        the unit of both `sampled` and `population`.

    Returns
    -------
    DataFrame
        For each group: the sums of n (`sampled`) and N (`population`); Z (`unsampled`); Y + Z (`total`);
        and the total per 100,000 (`rate`), which is per year if the exposure is converted to person-years.
        The last three have 95% prediction intervals (`_lower`, `_upper`). They are NaN where N is
        unknown, and the last two where a Y is hidden.

    Raises
    ------
    DataError
        For invalid or ambiguous input, if N is below n, or if the family is not Poisson.
    """
    draw_count = validate_integer("draws", draws, 2)
    problem, model_spec = prepare_model_problem(gdf, formula, data, population=sampled, **options)
    if model_spec.family is not Poisson:
        raise DataError("sae_predict predicts Poisson counts only. Omit family=.", code="unsupported_family")
    sample_sizes, population_sizes = _read_survey_sizes(problem, sampled, population)
    if by is None and problem.areas is not None:
        by = [get_area_ids(problem).name or "area", *([problem.times.column] if problem.times else [])]
    row_count = len(sample_sizes)
    groups = group_rows(resolve_group_keys(problem, by), np.ones(row_count, dtype=bool))
    sum_matrix = groups.build_sum_matrix(np.ones(row_count))
    value_count = draw_count * sum_matrix.shape[0]
    validate_size(value_count, MAX_DRAW_VALUES, "groups × draws", "Use fewer groups or draws.")

    # The fitted rates are per unit of the model's exposure, so N and N − n are converted as n was.
    period_lengths = convert_new_exposure(problem, problem.table, np.ones(row_count))
    group_exposure = sum_matrix @ (population_sizes * period_lengths)
    unsampled_exposure = np.nan_to_num(population_sizes - sample_sizes) * period_lengths
    sampler = fit_problem(problem, model_spec, progress)._sampler
    rng = np.random.default_rng(seed)
    unsampled_cases = _predict_group_counts(sampler, sum_matrix, unsampled_exposure, draw_count, rng)
    unsampled_cases[:, np.isnan(group_exposure)] = np.nan
    sampled_cases = np.select([problem.is_hidden, problem.is_exact], [np.nan, problem.low], 0.0)
    total_cases = unsampled_cases + sum_matrix @ sampled_cases
    rates = problem.per * total_cases / np.where(group_exposure > 0, group_exposure, np.nan)

    columns = {"sampled": sum_matrix @ sample_sizes, "population": sum_matrix @ population_sizes}
    for name, values in {"unsampled": unsampled_cases, "total": total_cases, "rate": rates}.items():
        columns |= dict(zip((name, f"{name}_lower", f"{name}_upper"), values, strict=True))
    return pd.DataFrame(columns, groups.index)


def _predict_group_counts(
    sampler: Sampler,
    sum_matrix: sparse.csr_array,
    exposure: np.ndarray,
    draw_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the predictive mean and 95% bounds of each group's Poisson count, with shape (3, groups).

    `sum_matrix` has shape (groups, rows), and `exposure` has shape (rows,).
    """
    count_draws = np.empty((sum_matrix.shape[0], draw_count))
    for batch in sampler.generate_batches(draw_count, rng):
        means = sum_matrix @ (exposure[:, None] * np.exp(batch.eta))
        count_draws[:, batch.draw_indices] = rng.poisson(np.minimum(means, _MAX_POISSON_MEAN))
    bounds = np.quantile(count_draws, [LOWER_PROBABILITY, UPPER_PROBABILITY], axis=1, method="inverted_cdf")
    return np.array([sum_matrix @ (exposure * sampler.mean_rates), *bounds])


def _read_survey_sizes(problem: Problem, sampled: str, population: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's sample size n and population size N, from the columns `sampled` and `population`.

    n is 0 for a row that is not fitted, and N is NaN where it is unknown.
    """
    if not has_column(problem.table, population):
        raise make_missing_column_error(population, "population=", problem.table)
    if dropped_count := problem.notes["rows_not_predicted"]:
        warn(
            f"{dropped_count:,} rows cannot be predicted and are excluded, possibly because their level has "
            "no sample.",
            code="rows_not_predicted",
        )
    labels = problem.input_row if problem.areas is None else get_area_ids(problem)[problem.area]
    population_sizes = read_exposure(problem.table[population].array, population, labels)
    sample_sizes = problem.exposure
    if problem.period_columns:
        # The exposure is in person-years, and the table has the sample sizes before that conversion.
        sample_sizes = read_exposure(problem.table[sampled].array, sampled, labels, problem.censoring.markers)
    if (is_below_sample := population_sizes < sample_sizes).any():
        raise DataError(
            f"{population!r} is below {sampled!r} for {format_values(labels[is_below_sample])}. The "
            "population includes the sample: check that the two columns are not swapped.",
            code="sample_exceeds_population",
        )
    if problem.strata:
        if not flag_within_group_differences(np.nan_to_num(population_sizes), problem.area_time).any():
            raise DataError(
                f"{population!r} is the same in every {format_values(problem.strata)} group of an area, so "
                "the area's population would be counted several times. Give each row its own population.",
                code="repeated_population",
            )
        population_sizes[problem.input_row < 0] = np.nan
    return np.where(problem.is_fitted, sample_sizes, 0.0), population_sizes
