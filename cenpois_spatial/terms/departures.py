"""Planning of departures: the terms that `departures="auto"` adds for variation that the formula omits.

Strata enter as contrasts, and ages as a random walk. Both sum to zero, so the coefficients remain overall
effects and no departure is confounded with the spatial field or the trend.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from cenpois_spatial._utils.columns import combine_codes, is_numeric
from cenpois_spatial.dataset.formula import Factor, LatentFactor, parse_formula
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.ages import is_age_column
from cenpois_spatial.demography.strata import is_demographic_column
from cenpois_spatial.engine.model.structures.independent import Contrast, Independent
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk
from cenpois_spatial.engine.model.structures.spatial import Bym2
from cenpois_spatial.terms.axes import ROW_COLUMN, get_area_column, get_column_codes, is_orderable
from cenpois_spatial.terms.model_spec import ModelSpec
from cenpois_spatial.terms.term_plan import TermPlan, resolve_structure


def plan_departures(problem: Problem, spec: ModelSpec, terms: Sequence[TermPlan]) -> list[TermPlan]:
    """Return the departures to add to `terms`, in decreasing order of importance.

    A departure is omitted if `terms` or the fixed effects already span its columns. The model gets an
    independent effect per row, unless it has one or its likelihood is overdispersed.
    """
    spanned_groupings = {frozenset(term.columns) for term in terms if not term.multipliers}
    spanned_groupings |= _find_fixed_groupings(problem)
    departures = [
        TermPlan.from_factors(*factors, origin="departure")
        for factors in _generate_candidates(problem, spec)
        if frozenset(factor.column for factor in factors) not in spanned_groupings
    ]
    if spec.family.has_overdispersion:
        return [term for term in departures if not _is_row_effect(problem, term)]
    if any(_is_row_effect(problem, term) for term in [*terms, *departures]):
        return departures
    return [_plan_row_effect(problem), *departures]


def _get_fitted_codes(problem: Problem, column: str) -> np.ndarray:
    return get_column_codes(problem, column)[0][problem.is_fitted]


def _find_varying_strata(problem: Problem) -> list[str]:
    """Return the stratum columns that have two or more fitted levels.

    A regression has no `strata`, so the non-numeric demographic columns of its formula are used.
    """
    strata = list(problem.strata)
    if problem.areas is None:
        formula = parse_formula(problem.formula)
        strata += [
            column
            for column in [*formula.list_variables(problem.table.__contains__), *formula.latent_columns]
            if not is_numeric(problem.table[column])
            and is_demographic_column(column, get_column_codes(problem, column)[1])
        ]
    return [column for column in dict.fromkeys(strata) if np.ptp(_get_fitted_codes(problem, column)) > 0]


def _generate_candidates(problem: Problem, spec: ModelSpec) -> Iterator[tuple[LatentFactor, ...]]:
    """Yield the factors of each possible departure: each stratum alone, by area, by time, then in pairs."""
    area_column, strata = get_area_column(problem), _find_varying_strata(problem)
    trend = None
    if problem.times is not None and np.ptp(_get_fitted_codes(problem, problem.times.column)) > 0:
        trend_structure = Contrast if spec.temporal == Independent.name else FirstOrderWalk
        trend = LatentFactor(trend_structure.name, problem.times.column)

    contrasts = [LatentFactor(Contrast.name, column) for column in strata]
    for column, contrast in zip(strata, contrasts, strict=True):
        is_outcome = column == problem.outcome_column
        profile = (
            LatentFactor(FirstOrderWalk.name, column) if _has_ordered_ages(problem, column) else contrast
        )
        if not _is_spanned_by_design(problem, column):
            yield (profile,)
        if area_column is not None:
            # Each cause has its own spatial pattern, whereas ages and sexes mostly share one.
            is_spatial = is_outcome and spec.spatial not in (None, Independent.name)
            yield LatentFactor(Bym2.name if is_spatial else Independent.name, area_column), profile
        if trend is not None:
            yield contrast, trend
        if area_column is not None and trend is not None and is_outcome:
            yield LatentFactor(Independent.name, area_column), contrast, trend
    yield from combinations(contrasts, 2)


def _has_ordered_ages(problem: Problem, column: str) -> bool:
    """Return True if `column` holds three or more age groups that can be ordered."""
    labels = get_column_codes(problem, column)[1]
    return len(labels) > 2 and is_age_column(column, labels) and is_orderable(problem, column)


def _is_spanned_by_design(problem: Problem, column: str) -> bool:
    """Return True if the fixed effects can give each level of `column` any rate, as a slope cannot."""
    if frozenset([column]) in _find_fixed_groupings(problem):
        return True
    _, first_rows, codes = np.unique(_get_fitted_codes(problem, column), True, True)
    design = problem.design.matrix[problem.is_fitted]
    level_design = design[first_rows]
    is_constant_within_levels = (design == level_design[codes]).all(0)
    return np.linalg.matrix_rank(level_design[:, is_constant_within_levels]) == len(first_rows)


def _find_fixed_groupings(problem: Problem) -> set[frozenset[str]]:
    """Return the sets of columns for which each combination of levels has a fixed coefficient."""

    def is_categorical(factor: Factor) -> bool:
        if factor.categorical_column:
            return True
        return (
            factor.is_column and factor.text in problem.table and not is_numeric(problem.table[factor.text])
        )

    return {
        frozenset(factor.names[0] for factor in term)
        for term in parse_formula(problem.formula).terms
        if all(map(is_categorical, term))
    }


def _is_unique_key(problem: Problem, columns: Sequence[str]) -> bool:
    """Return True if no two fitted rows have the same values in `columns`."""
    row_count = int(problem.is_fitted.sum())
    codes = combine_codes([_get_fitted_codes(problem, column) for column in columns], row_count)
    return bool(codes.max() + 1 == row_count)


def _is_row_effect(problem: Problem, term: TermPlan) -> bool:
    """Return True if `term` gives each fitted row an independent effect."""
    has_noise = all(resolve_structure(problem, factor).has_noise for factor in term.factors)
    return has_noise and not term.multipliers and _is_unique_key(problem, term.columns)


def _plan_row_effect(problem: Problem) -> TermPlan:
    """Return an independent effect per row, named after the columns that identify a row, if any do."""
    time_column = None if problem.times is None else problem.times.column
    dimensions = [get_area_column(problem), *_find_varying_strata(problem), time_column]
    key_columns = [column for column in dimensions if column is not None]
    if not key_columns or not _is_unique_key(problem, key_columns):
        key_columns = ["row"]
    name = TermPlan.from_factors(*(LatentFactor(Independent.name, column) for column in key_columns)).name
    return TermPlan(name, (LatentFactor(Independent.name, ROW_COLUMN),), origin="departure")
