"""The contribution of each latent term, and of each covariate, to the linear predictor."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import is_numeric, pick_row_per_group
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.new_rows import build_prediction_problem
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.model.structures import STRUCTURES
from cenpois_spatial.results.group_keys import build_column_key
from cenpois_spatial.results.groups import group_rows
from cenpois_spatial.results.measures import build_summary_table
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import list_formula_columns
from cenpois_spatial.terms import Solution
from cenpois_spatial.terms.axes import ROW_COLUMN, get_area_column
from cenpois_spatial.terms.effects import compute_summed_effects, compute_term_effects
from cenpois_spatial.terms.term_plan import TermPlan

# The number of grid points for a covariate with too many distinct values to list.
_GRID_SIZE = 50
# The maximum number of distinct integers that are listed without a grid, enough for the days of a year.
_MAX_INTEGER_VALUES = 366
# The number of sampled rows over which the effect of an interacting covariate is averaged.
_REFERENCE_ROW_COUNT = 100


class Effects(Mapping[str, pd.DataFrame]):
    """A mapping from the names of latent terms and covariates to their effects on the log scale.

    `Fit.effects` returns it. Each table is computed on first access.
    """

    def __init__(self, solution: Solution) -> None:
        problem = solution.problem
        self._solution = solution
        self._term_indices = {plan.name: index for index, plan in enumerate(solution.latent.plans)}
        columns = [*list_formula_columns(problem), *([problem.times.column] if problem.times else [])]
        self._covariates = [
            name
            for name in dict.fromkeys(columns)
            if name != get_area_column(problem) and self._has_effect(name)
        ]
        self._cache: dict[str, pd.DataFrame] = {}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._term_indices, *self._covariates])

    def __len__(self) -> int:
        return len(self._term_indices) + len(self._covariates)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._normalize_name(name) in list(self)

    def __repr__(self) -> str:
        return f"Effects of {', '.join(self)}"

    def __getitem__(self, name: str) -> pd.DataFrame:
        """Return the posterior summary of one effect, on the scale of the linear predictor.

        Parameters
        ----------
        name : str
            A name in `Fit.terms`, in which spaces are ignored, or a covariate.

        Returns
        -------
        DataFrame
            Columns `mean`, `sd`, `lower`, `median` and `upper`. A term is indexed by the levels of its
            columns. A covariate is indexed by its values, and its effect is the sum of its fixed and smooth
            parts. A varying coefficient is indexed by the columns that it varies by, and is the slope per
            unit of the covariate, including the fixed slope.

        Raises
        ------
        KeyError
            If the model has no such term or covariate.
        """
        if name not in self:
            raise KeyError(f"There is no effect {name!r}. Choose from {', '.join(self)}.")
        if (name := self._normalize_name(name)) not in self._cache:
            self._cache[name] = self._build_table(name)
        return self._cache[name].copy()

    def get_index_columns(self, name: str) -> list[str]:
        """Return the columns that index an effect, without computing the effect.

        Parameters
        ----------
        name : str
            A key of this mapping.

        Returns
        -------
        list of str
            The column names. "row" denotes the rows of the data.
        """
        if name in self._term_indices:
            plan = self._solution.latent.plans[self._term_indices[name]]
            return [column or "row" for column in plan.columns]
        return self._list_slope_columns(name) or [name]

    def _normalize_name(self, name: str) -> str:
        """Return `name` without spaces, unless it is already a key."""
        return name if name in self._term_indices or name in self._covariates else name.replace(" ", "")

    def _find_smooth_terms(self, covariate: str) -> dict[int, TermPlan]:
        """Return the latent terms that depend on `covariate` alone, by term index."""
        plans = enumerate(self._solution.latent.plans)
        return {index: plan for index, plan in plans if plan.columns == [covariate] and not plan.multipliers}

    def _find_slope_terms(self, covariate: str) -> dict[int, TermPlan]:
        """Return the latent terms that vary the slope of `covariate`, by term index."""
        plans = enumerate(self._solution.latent.plans)
        return {index: plan for index, plan in plans if plan.multipliers == (covariate,)}

    def _find_fixed_terms(self, covariate: str) -> list[set[str]]:
        """Return the set of columns of each fixed term that uses `covariate`."""
        problem = self._solution.problem
        column_sets = [
            {name for factor in term for name in factor.names if name in problem.table}
            for term in parse_formula(problem.formula).terms
        ]
        return [columns for columns in column_sets if covariate in columns]

    def _has_effect(self, covariate: str) -> bool:
        return bool(
            self._find_fixed_terms(covariate)
            or self._find_smooth_terms(covariate)
            or self._find_slope_terms(covariate)
        )

    def _list_slope_columns(self, covariate: str) -> list[str]:
        """Return the columns by which the slope of `covariate` varies, or none if it has a smooth term."""
        if self._find_smooth_terms(covariate):
            return []
        slope_terms = self._find_slope_terms(covariate).values()
        return list(dict.fromkeys([*plan.columns for plan in slope_terms]))

    def _build_table(self, name: str) -> pd.DataFrame:
        if name in self._term_indices:
            return self._build_term_table(self._term_indices[name])
        if slope_columns := self._list_slope_columns(name):
            return self._build_slope_table(name, slope_columns)
        return self._build_covariate_table(name)

    def _build_term_table(self, term_index: int) -> pd.DataFrame:
        """Return the summary of one latent term at each of its levels."""
        problem, latent = self._solution.problem, self._solution.latent
        plan = latent.plans[term_index]
        index, effect_quantiles = compute_term_effects(latent, self._solution.posterior, term_index)
        statistics = quantiles.compute_summary(effect_quantiles)
        if plan.columns == [ROW_COLUMN]:
            statistics, index = problem.align_to_input(statistics), problem.input_index.copy()
        label = f"Effect of {plan.name}"
        if plan.multipliers:
            label += f", per unit of {' × '.join(plan.multipliers)}"
        return _build_effect_table(statistics, index, label, is_ordered=_has_ordered_support(plan))

    def _build_covariate_table(self, covariate: str) -> pd.DataFrame:
        """Return the summary of the fixed and smooth parts of `covariate`, with the fixed part centred."""
        problem, smooth_terms = self._solution.problem, self._find_smooth_terms(covariate)
        values, weights = _build_value_grid(problem, covariate)
        design, grid_problem = self._build_average_design(covariate, values)
        statistics = self._summarize_effect_sum(list(smooth_terms), grid_problem, design - weights @ design)
        if smooth_terms:
            is_ordered = any(map(_has_ordered_support, smooth_terms.values()))
        else:
            factors = parse_formula(problem.formula).factors
            is_categorical = any(factor.categorical_column == covariate for factor in factors)
            is_number_or_date = problem.table[covariate].dtype.kind in "iufM"
            is_ordered = is_number_or_date and len(values) > 2 and not is_categorical
        return _build_effect_table(statistics, values.rename(covariate), f"Effect of {covariate}", is_ordered)

    def _build_slope_table(self, covariate: str, columns: list[str]) -> pd.DataFrame:
        """Return the summary of the fixed plus the varying slope of `covariate`, in each group by `columns`.

        The varying terms are zero at the covariate's centre, so their slope is their value one unit above it.
        """
        problem, slope_terms = self._solution.problem, self._find_slope_terms(covariate)
        keys = [build_column_key(problem, column) for column in columns]
        groups = group_rows(keys, np.ones(len(problem.is_fitted), bool))
        group_count, design_names = len(groups.index), problem.design.names
        group_problem = _select_rows(problem, groups.rows[pick_row_per_group(groups.codes, group_count)])
        unit_interval = pd.Index(self._solution.latent.multipliers[covariate].centre + np.arange(2.0))
        if problem.times and covariate == problem.times.column:
            times = replace(problem.times, labels=unit_interval, positions=unit_interval.to_numpy())
            group_problem = replace(group_problem, times=times, time=np.ones(group_count, int))
            has_fixed_slope = covariate in design_names
            fixed_slope = (
                problem.design.to_user_units[design_names.index(covariate)] if has_fixed_slope else 0.0
            )
        else:
            table = group_problem.table.assign(**{covariate: unit_interval[1]})
            group_problem = replace(group_problem, table=table)
            fixed_slope = np.diff(self._build_average_design(covariate, unit_interval)[0], axis=0)[0]
        design = np.broadcast_to(fixed_slope, (group_count, len(design_names))).copy()
        statistics = self._summarize_effect_sum(list(slope_terms), group_problem, design)
        is_ordered = len(columns) == 1 and any(map(_has_ordered_support, slope_terms.values()))
        return _build_effect_table(
            statistics, groups.index, f"Effect of one more unit of {covariate}", is_ordered
        )

    def _summarize_effect_sum(
        self, term_indices: list[int], problem: Problem, design: np.ndarray
    ) -> np.ndarray:
        """Return the summary, at each row of `problem`, of the given latent terms plus ``design @ β``."""
        latent, posterior = self._solution.latent, self._solution.posterior
        return quantiles.compute_summary(
            compute_summed_effects(latent, posterior, term_indices, problem, design)
        )

    def _build_average_design(self, covariate: str, values: pd.Index) -> tuple[np.ndarray, Problem]:
        """Return the design row at each of the `values` of `covariate`, and a problem with a row for each.

        If `covariate` interacts with other columns, the design is averaged over a sample of fitted rows.
        """
        problem = self._solution.problem
        fitted_rows = np.flatnonzero(problem.is_fitted)
        if any(len(columns) > 1 for columns in self._find_fixed_terms(covariate)):
            reference_rows = np.random.default_rng(0).permutation(fitted_rows)[:_REFERENCE_ROW_COUNT]
        else:
            reference_rows = fitted_rows[:1]
        repeated_problem = _select_rows(problem, np.repeat(reference_rows, len(values)))
        table = repeated_problem.table.copy(deep=False)
        table[covariate] = values.array.take(np.tile(np.arange(len(values)), len(reference_rows)))
        grid_problem = build_prediction_problem(problem, table, repeated_problem.area)
        design = self._solution.latent.extend_design(problem.design.names, grid_problem)
        average_design = design.reshape(len(reference_rows), len(values), -1).mean(axis=0)
        return average_design, _select_rows(grid_problem, np.arange(len(values)))


def _build_effect_table(
    statistics: np.ndarray, index: pd.Index, label: str, is_ordered: bool
) -> pd.DataFrame:
    metadata = TableMetadata(measure="effect", label=label, ordered=is_ordered)
    return metadata.attach(build_summary_table(statistics, index))


def _has_ordered_support(plan: TermPlan) -> bool:
    """Return whether the last factor of `plan` is defined on an ordered axis, as a random walk is."""
    return STRUCTURES[str(plan.factors[-1].structure)].support in ("line", "circle", "steps")


def _select_rows(problem: Problem, rows: np.ndarray) -> Problem:
    """Return `problem` restricted to `rows`. Only the fields that latent terms read are restricted."""
    return replace(
        problem,
        table=problem.table.take(rows).reset_index(drop=True),
        is_fitted=problem.is_fitted[rows],
        area=None if problem.area is None else problem.area[rows],
        time=None if problem.time is None else problem.time[rows],
    )


def _build_value_grid(problem: Problem, covariate: str) -> tuple[pd.Index, np.ndarray]:
    """Return the values at which to evaluate `covariate`'s effect, and their shares of the fitted rows."""
    key, column = build_column_key(problem, covariate), problem.table[covariate]
    fitted_codes = key.codes[problem.is_fitted]
    shares = np.bincount(fitted_codes, minlength=len(key.labels)) / len(fitted_codes)
    observed_codes = np.flatnonzero(shares)
    if is_numeric(column) and not (problem.times and covariate == problem.times.column):
        values = key.labels[observed_codes].to_numpy(float)
        max_value_count = _GRID_SIZE if (values % 1).any() else _MAX_INTEGER_VALUES
        if len(values) > max_value_count:
            grid = np.linspace(values[0], values[-1], _GRID_SIZE)
            interpolation_matrix = np.array([np.interp(values, grid, basis) for basis in np.eye(_GRID_SIZE)])
            return pd.Index(grid), interpolation_matrix @ shares[observed_codes]
    # Values are taken from the column, so that they keep its dtype and any categorical order.
    representative_rows = pick_row_per_group(key.codes + 1, len(shares) + 1)[1:]
    return pd.Index(column.array.take(representative_rows[observed_codes])), shares[observed_codes]
