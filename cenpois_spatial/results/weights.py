"""The weight of each row in a pooled rate or relative risk."""

import numpy as np

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.problem import Problem

# A weight scaled by this factor is negligible beside any other, so it matters only in a group with no others.
FALLBACK_WEIGHT_FACTOR = 1e-30
# The fallback level of scenario rows. Level 0 is pooled rows, and levels 1 and 2 are other predicted rows.
_SCENARIO_FALLBACK_LEVEL = 3


def _get_key_codes(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's area, time and stratum codes. They are zeros for a dimension that the fit lacks."""
    zeros = np.zeros(len(problem.is_fitted), dtype=np.intp)
    return (
        zeros if problem.area is None else problem.area,
        zeros if problem.time is None else problem.time,
        problem.stratum,
    )


def _has_fitted_row(problem: Problem, group_codes: np.ndarray) -> np.ndarray:
    """Return, for each row, whether its group in `group_codes` contains a fitted row."""
    return (np.bincount(group_codes, problem.is_fitted) > 0)[group_codes]


def is_scenario(problem: Problem) -> np.ndarray:
    """Return the mask of scenario rows: unfitted rows with the area, time and stratum of a fitted row.

    A scenario row repeats the population of that fitted row, so pooling it would count the population twice.
    """
    cell_codes = combine_codes(_get_key_codes(problem), len(problem.is_fitted))
    return ~problem.is_fitted & _has_fitted_row(problem, cell_codes)


def is_pooled(problem: Problem) -> np.ndarray:
    """Return the mask of the rows that enter pooled rates.

    These are the fitted rows, and the unfitted rows other than scenarios whose area, time and stratum each
    have a fitted row.
    """
    if problem.is_fitted.all():
        return problem.is_fitted
    is_in_study = np.all([_has_fitted_row(problem, codes) for codes in _get_key_codes(problem)], axis=0)
    return is_in_study & ~is_scenario(problem)


def compute_row_weights(problem: Problem) -> np.ndarray:
    """Return each row's positive weight in a pooled rate, which is its exposure if it is pooled.

    A row without exposure has a negligible weight, in proportion to its stratum's share of the fitted
    exposure. The weight of a row that is not pooled is negligible beside those of lower fallback levels.
    """
    if problem.is_fitted.all():
        return problem.exposure
    area, time, stratum = _get_key_codes(problem)
    scenario_mask, pooled_mask = is_scenario(problem), is_pooled(problem)
    exposure = np.nan_to_num(problem.exposure)
    fitted_exposure = exposure * problem.is_fitted
    stratum_share = np.bincount(stratum, fitted_exposure)[stratum] / fitted_exposure.sum()
    if problem.time is not None:
        exposure = _impute_exposure_over_time(problem, scenario_mask, pooled_mask)
    # An area without data and a time without data each add a level, so a forecast pools the same areas as
    # the fitted times do.
    unobserved_count = np.sum([~_has_fitted_row(problem, area), ~_has_fitted_row(problem, time)], axis=0)
    fallback_level = np.select(
        [pooled_mask, scenario_mask], [0, _SCENARIO_FALLBACK_LEVEL], np.maximum(unobserved_count, 1)
    )
    weights = exposure + FALLBACK_WEIGHT_FACTOR * (stratum_share + FALLBACK_WEIGHT_FACTOR)
    return weights * FALLBACK_WEIGHT_FACTOR ** (2.0 * fallback_level)


def _impute_exposure_over_time(
    problem: Problem, scenario_mask: np.ndarray, pooled_mask: np.ndarray
) -> np.ndarray:
    """Return each row's exposure, with the mean over time of its area and stratum where a time has none.

    Without this, an area would drop out of the pooled rate at that time, which would appear as a trend.
    """
    area, time, stratum = _get_key_codes(problem)
    exposure = np.nan_to_num(problem.exposure)
    series = combine_codes([area, stratum], len(exposure))
    cell = combine_codes([series, time], len(exposure))
    rows_per_cell = np.bincount(cell, ~scenario_mask)[cell]
    has_exposure = np.bincount(cell, ~scenario_mask & ~np.isnan(problem.exposure))[cell] > 0
    is_donor = has_exposure & ~scenario_mask & (pooled_mask | ~_has_fitted_row(problem, area))
    donor_time_counts = np.maximum(np.bincount(series, is_donor / rows_per_cell), 1)
    mean_exposure = np.bincount(series, exposure * is_donor) / donor_time_counts
    return np.where(has_exposure, exposure, mean_exposure[series] / rows_per_cell)
