"""Posterior quantiles of the latent terms' effects, by level."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.model.terms import LevelIndex, Loading
from cenpois_spatial.terms.axes import ROW_COLUMN, Axis, get_area_column, get_column_codes
from cenpois_spatial.terms.latent import LatentTerms

# The most rows in one table of effects.
_MAX_REPORTED_EFFECTS = 5_000_000


def compute_term_effects(
    latent: LatentTerms, posterior: Posterior, term_index: int
) -> tuple[pd.Index, np.ndarray]:
    """Return the levels of the term `term_index` and their quantiles, of shape (levels, quantiles).

    A varying coefficient is per unit of its column, and excludes the fixed coefficient.
    """
    plan, term = latent.plans[term_index], latent.terms[term_index]
    axes = [latent.axes[factor] for factor in plan.factors]
    labels, placements = zip(*(axis.get_reported_levels() for axis in axes), strict=True)
    shape = [len(axis_labels) for axis_labels in labels]
    effect_count = int(np.prod(shape))
    validate_size(
        effect_count, _MAX_REPORTED_EFFECTS, f"effects in {plan.name}", "Use fit.predictor for the rows."
    )
    level_indices = np.indices(shape).reshape(len(shape), -1)
    unit_scale = 1 / np.prod([latent.multipliers[column].sd for column in plan.multipliers])
    loading = Loading(
        [_select_rows(placement, rows) for placement, rows in zip(placements, level_indices, strict=True)],
        np.full(effect_count, unit_scale),
    )
    # A row's skewness correction applies to an effect only if the row loads on that effect with weight 1.
    if not plan.multipliers and all(
        placement.next_weight is None for placement in term.loading.level_indices
    ):
        row_effect_indices = _find_row_effect_indices(axes, placements)
    else:
        row_effect_indices = np.full(posterior.model.row_count, -1)

    indexes = [
        pd.Index(axis_labels, name="row" if axis.column == ROW_COLUMN else axis.column, tupleize_cols=False)
        for axis, axis_labels in zip(axes, labels, strict=True)
    ]
    index = indexes[0] if len(indexes) == 1 else pd.MultiIndex.from_product(indexes)
    design = np.zeros((effect_count, posterior.model.design.shape[1]))
    return index, posterior.compute_effect_quantiles([(term_index, loading)], design, row_effect_indices)


def _select_rows(placement: LevelIndex, rows: np.ndarray) -> LevelIndex:
    return Loading([placement]).select_rows(rows).level_indices[0]


def _find_row_effect_indices(axes: Sequence[Axis], reported_placements: Sequence[LevelIndex]) -> np.ndarray:
    """Return each row's flat index in the grid of reported levels, or -1 if its level is not reported."""
    axis_indices = []
    for axis, placement in zip(axes, reported_placements, strict=True):
        reported_indices = np.full(len(axis.labels), -1)
        reported_indices[placement.level] = np.arange(len(placement.level))
        axis_indices.append(reported_indices[axis.placement.level])
    shape = [len(placement.level) for placement in reported_placements]
    flat_indices = np.ravel_multi_index(axis_indices, shape, mode="clip")
    return np.where(np.min(axis_indices, axis=0) < 0, -1, flat_indices)


def compute_summed_effects(
    latent: LatentTerms, posterior: Posterior, term_indices: Sequence[int], rows: Problem, design: np.ndarray
) -> np.ndarray:
    """Return the quantiles of `design @ β` plus the effects of the terms `term_indices`, for each of `rows`.

    `rows` must lie within the fitted levels.
    """
    loadings, matching_rows = [], np.full(len(design), -1)
    for term_index in term_indices:
        plan = latent.plans[term_index]
        axes = {factor: latent.axes[factor].extend_to_rows(rows, matching_rows) for factor in plan.factors}
        loadings.append((term_index, latent.build_loading(plan, axes, rows)))
    return posterior.compute_effect_quantiles(loadings, design, np.full(posterior.model.row_count, -1))


def compute_area_effects(problem: Problem, latent: LatentTerms, posterior: Posterior) -> np.ndarray:
    """Return the quantiles of each area's residual log risk, per outcome if there are several.

    It is the sum of the terms on the area alone or on the area and the outcome. It includes the row effects
    if each area and outcome has exactly one row. The result has shape (areas × outcomes, quantiles), with
    outcomes varying fastest.
    """
    assert problem.areas is not None and problem.area is not None
    area_column, outcome_column = get_area_column(problem), problem.outcome_column
    if outcome_column is None:
        outcome_codes = np.zeros(len(problem.area), int)
    else:
        outcome_codes = get_column_codes(problem, outcome_column)[0]
    area_count, outcome_count = len(problem.areas.frame), outcome_codes.max() + 1
    effect_count = area_count * outcome_count
    row_effect_indices = problem.area * outcome_count + outcome_codes
    has_one_row_per_effect = len(problem.area) == effect_count and np.bincount(row_effect_indices).max() == 1
    # Any one row of each outcome, from which to read that outcome's level on an axis.
    outcome_rows = np.zeros(outcome_count, int)
    outcome_rows[outcome_codes] = np.arange(len(outcome_codes))

    loadings = []
    for term_index, plan in enumerate(latent.plans):
        columns = set(plan.columns)
        if columns == {ROW_COLUMN} and has_one_row_per_effect:
            loadings.append((term_index, Loading([LevelIndex(np.argsort(row_effect_indices))])))
        elif not plan.multipliers and area_column in columns and columns <= {area_column, outcome_column}:
            placements = [
                LevelIndex(np.repeat(np.arange(area_count), outcome_count))
                if factor.column == area_column
                else _select_rows(latent.axes[factor].placement, np.tile(outcome_rows, area_count))
                for factor in plan.factors
            ]
            loadings.append((term_index, Loading(placements)))

    # Without times, an outlier's effect is part of its area's. Rows are weighted by their approximate
    # precision on the log scale, count + 0.5.
    outlier_weights = None
    if problem.times is None:
        precisions = np.where(problem.is_fitted, problem.low, 0) + 0.5
        outlier_weights = precisions / np.bincount(row_effect_indices, precisions)[row_effect_indices]
    design = np.zeros((effect_count, posterior.model.design.shape[1]))
    return posterior.compute_effect_quantiles(loadings, design, row_effect_indices, outlier_weights)
