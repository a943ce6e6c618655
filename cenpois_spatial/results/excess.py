"""Excess counts: the counts of a later table minus their posterior predictive distribution under the fit."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import combine_codes, factorize, is_numeric, validate_size
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.dataset.new_rows import (
    attach_counts,
    list_model_columns,
    match_fitted_rows,
    read_new_rows,
)
from cenpois_spatial.dataset.problem import Design, Problem
from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.engine.model.likelihoods import Poisson
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.results.descriptive import find_max_suppressed_count
from cenpois_spatial.results.group_keys import By, list_by_items, resolve_group_keys
from cenpois_spatial.results.groups import group_rows
from cenpois_spatial.results.measures import Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.sampler import MAX_DRAW_VALUES, Sampler, Seed, create_generator
from cenpois_spatial.results.study import find_observed_times, get_areas, get_times
from cenpois_spatial.terms import ModelSpec, Solution, solve_problem
from cenpois_spatial.terms.model_spec import BESAG

# The number of imputations of the hidden later counts. A hidden count varies less than its forecast does, so
# each imputation serves several draws.
_IMPUTATION_COUNT = 100
# The prior sd of the imputation model's intercept. It puts the overall ratio of the later counts to their
# forecast within a factor of about 7 of the ratio that their interval midpoints give.
_INTERCEPT_PRIOR_SD = 1.0
# The maximum median ratio of an area's later exposure to its fitted exposure. Populations given in place of
# a quarter's person-years have a ratio of 4.
_MAX_EXPOSURE_RATIO = 2.5
# The upper bound on a Poisson mean, within the range that NumPy can sample.
_MAX_POISSON_MEAN = 1e18
# The lower bound on an expected count, which is the imputation model's exposure.
_MIN_EXPECTED_COUNT = 1e-12
_STRATUM_COLUMN = "later_stratum"


def build_excess_table(
    solution: Solution,
    sampler: Sampler,
    data: pd.DataFrame,
    by: By,
    censoring: CensoringSpec,
    draw_count: int,
    seed: Seed,
) -> pd.DataFrame:
    """Return the table of `Fit.excess` for the later rows `data`, whose counts are read by `censoring`."""
    problem, draw_count = solution.problem, validate_integer("draws", draw_count, 1)
    by_columns = [next(iter(item), None) if isinstance(item, dict) else item for item in list_by_items(by)]
    later = attach_counts(problem, read_new_rows(problem, data, "The later table", by_columns), censoring)
    if problem.times is not None and later.times is not None:
        _warn_about_fitted_times(problem, later)
        _validate_exposure_unit(problem, later)
    groups = group_rows(resolve_group_keys(later, by), later.is_fitted)
    validate_size(
        len(groups.index) * draw_count, MAX_DRAW_VALUES, "groups × draws", "Use fewer groups or draws."
    )
    sum_matrix = groups.build_sum_matrix(later.is_fitted)
    posterior_rng = create_generator(seed)
    count_rng = posterior_rng.spawn(1)[0]

    predicted_draws, row_expected_counts = _draw_predicted_counts(
        solution, sampler, later, sum_matrix, draw_count, posterior_rng, count_rng
    )
    observed_draws = _draw_observed_counts(later, solution.spec, row_expected_counts, sum_matrix, count_rng)
    # This is a continuity correction. With integer limits, intervals would cover over 95% of small counts.
    predicted_draws += count_rng.uniform(-0.5, 0.5, draw_count)
    imputation_by_draw = np.arange(draw_count) % observed_draws.shape[1]
    observed, expected = observed_draws.mean(axis=1), sum_matrix @ row_expected_counts
    table = Measure(
        groups.index,
        lambda block: observed_draws[block][:, imputation_by_draw] - predicted_draws[block],
        draw_count,
        exact_mean=observed - expected,
        metadata=TableMetadata(measure="excess", label=f"Excess {problem.response}"),
    ).build_summary(p_higher=0)

    # Together with the excess, each of these columns would disclose the count of a small group.
    may_be_small = groups.sum_by_group(later.low) <= find_max_suppressed_count(problem, later)
    is_masked = may_be_small & (groups.sum_by_group(later.high) > 0)
    columns = {"observed": observed, "expected": expected, "percent": 100 * (observed / expected - 1)}
    for name, values in columns.items():
        table[name] = np.where(is_masked, np.nan, values)
    return table


def _warn_about_fitted_times(problem: Problem, later: Problem) -> None:
    """Warn if `later` includes times at which `problem` has data."""
    later_times = get_times(later).labels
    observed_times = get_times(problem).labels[find_observed_times(problem)]
    if len(shared_times := later_times[later_times.isin(observed_times)]):
        warn(
            f"The fit includes the counts of {format_values(shared_times)}, so any excess at those times is "
            "part of its baseline.",
            code="excess_in_baseline",
        )


def _validate_exposure_unit(problem: Problem, later: Problem) -> None:
    """Raise `DataError` if the areas' exposures in `later` are too large to have the unit of `problem`."""
    if problem.areas is None or problem.is_binomial:
        return
    fitted_exposure, later_exposure = _compute_max_area_exposure(problem), _compute_max_area_exposure(later)
    is_comparable = (later_exposure > 0) & (fitted_exposure > 0)
    ratios = later_exposure[is_comparable] / fitted_exposure[is_comparable]
    if len(ratios) and (median_ratio := np.median(ratios)) > _MAX_EXPOSURE_RATIO:
        raise DataError(
            f"The later rows' {problem.exposure_column!r} is about {median_ratio:.0f} times the fit's in the "
            "same areas. Give it in the fit's unit: for person-years, multiply the population by each "
            "period's length in years.",
            code="inconsistent_exposure_unit",
        )


def _compute_max_area_exposure(problem: Problem) -> np.ndarray:
    """Return each area's maximum over time of the total exposure of its fitted rows."""
    area_count, time_count = len(get_areas(problem).frame), len(get_times(problem).labels)
    exposure = np.bincount(
        problem.area_time, np.where(problem.is_fitted, problem.exposure, 0), area_count * time_count
    )
    return exposure.reshape(area_count, time_count).max(axis=1)


def _draw_predicted_counts(
    solution: Solution,
    sampler: Sampler,
    later: Problem,
    sum_matrix: sparse.csr_array,
    draw_count: int,
    posterior_rng: np.random.Generator,
    count_rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return predictive draws of each group's count, shape (groups, draws), and each row's mean count."""
    problem, likelihood = solution.problem, sampler.likelihood
    exposure = np.where(later.is_fitted, later.exposure, 1.0)[:, None]
    group_counts, row_expected_counts = np.empty((sum_matrix.shape[0], draw_count)), np.zeros(len(exposure))
    new_rows = solution.latent.build_new_rows(problem.design, later, match_fitted_rows(problem, later))
    for batch in sampler.generate_batches(draw_count, posterior_rng, new_rows):
        assert batch.new_eta is not None
        means = exposure * sampler.compute_rates(batch.new_eta)
        row_expected_counts += means.sum(axis=1) / draw_count
        if type(likelihood) is Poisson:
            # A sum of Poisson counts is Poisson, and there are far fewer groups than rows to sample.
            group_means = np.minimum(sum_matrix @ means, _MAX_POISSON_MEAN)
            group_counts[:, batch.draw_indices] = count_rng.poisson(group_means)
        else:
            row_counts = likelihood.sample(batch.new_eta, exposure, batch.likelihood_values, count_rng)
            group_counts[:, batch.draw_indices] = sum_matrix @ row_counts
    return group_counts, row_expected_counts


def _draw_observed_counts(
    later: Problem,
    spec: ModelSpec,
    expected_counts: np.ndarray,
    sum_matrix: sparse.csr_array,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return imputations of each group's count, shape (groups, imputations), or one column if none is hidden.

    Hidden counts are drawn from a model of the later rows' ratios to `expected_counts`. Drawing them from the
    forecast would bias the excess towards zero.
    """
    published_counts = (sum_matrix @ np.where(later.is_exact, later.low, 0.0))[:, None]
    hidden_rows = np.flatnonzero(later.is_hidden)
    if not len(hidden_rows):
        return published_counts
    sampler = Sampler(solve_problem(*_build_imputation_model(later, spec, expected_counts)).posterior)
    low, high = later.low[hidden_rows, None], later.high[hidden_rows, None]
    exposure, hidden_sum_matrix = expected_counts[hidden_rows, None], sum_matrix[:, hidden_rows]
    hidden_counts = np.empty((len(published_counts), _IMPUTATION_COUNT))
    for batch in sampler.generate_batches(_IMPUTATION_COUNT, rng):
        row_counts = sampler.likelihood.sample_truncated(low, high, batch.eta[hidden_rows], exposure, [], rng)
        hidden_counts[:, batch.draw_indices] = hidden_sum_matrix @ row_counts
    return published_counts + hidden_counts


def _build_imputation_model(
    later: Problem, spec: ModelSpec, expected_counts: np.ndarray
) -> tuple[Problem, ModelSpec]:
    """Return a Poisson model of the ratios of the `later` counts to `expected_counts`.

    It has effects for the stratum, the area, the time and the area at each time. These have few
    hyperparameters, so it is fast to fit.
    """
    row_count = len(expected_counts)
    # A regression has no strata, so its categorical covariates are used.
    if later.areas:
        stratum_columns = later.strata
    else:
        stratum_columns = [name for name in list_model_columns(later) if not is_numeric(later.table[name])]
    time_column = later.times.column if later.times else None
    stratum_codes = combine_codes(
        [factorize(later.table[name].array)[0] for name in stratum_columns if name != time_column], row_count
    )
    formula = "count ~ 1"
    if np.ptp(stratum_codes[later.is_fitted]):
        formula += f" + {Independent.name}({_STRATUM_COLUMN})"
    ratio_problem = replace(
        later,
        formula=formula,
        table=later.table.assign(**{_STRATUM_COLUMN: stratum_codes}),
        design=Design(["Intercept"], np.ones((row_count, 1)), np.eye(1), np.ones(1)),
        exposure=np.maximum(expected_counts, _MIN_EXPECTED_COUNT),
        is_binomial=False,
    )
    spatial = None
    if later.areas is not None:
        spatial = Independent.name if spec.spatial == Independent.name else BESAG
    temporal = Independent.name if later.time is not None and np.ptp(later.time[later.is_fitted]) else None
    priors = {"fixed": _INTERCEPT_PRIOR_SD}
    return ratio_problem, ModelSpec.from_options("poisson", priors, spatial, temporal, "I")
