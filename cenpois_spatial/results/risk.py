"""Relative risks and rates of areas."""

from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.results.descriptive import build_coverage_masks
from cenpois_spatial.results.marginals import compute_log_rate_quantiles
from cenpois_spatial.results.measures import SUMMARY_COLUMNS
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.sampler import Sampler
from cenpois_spatial.results.study import Study, factorize_outcomes, get_areas
from cenpois_spatial.results.weights import compute_row_weights, is_scenario
from cenpois_spatial.terms.effects import compute_area_effects
from cenpois_spatial.terms.latent import LatentTerms

# The minimum substitute exposure, which keeps a cell's total positive if its stratum has no fitted rows.
_MIN_EXPOSURE = 1e-300
# The weight of an unfitted row in its stratum's reference rate. It matters only in a stratum without fitted
# rows, so adding forecast rows changes no relative risk.
_UNFITTED_ROW_WEIGHT = 1e-100


class RelativeRisks:
    """The relative risk of each cell: its fitted count over its expected count, each summed over its rows.

    A cell is one combination of area, outcome and time. Cells are in the order of `Study.cell_index`.
    """

    def __init__(self, problem: Problem, sampler: Sampler, latent: LatentTerms) -> None:
        self.problem = problem
        self.sampler = sampler
        self._latent = latent
        self._outcome_codes, outcomes = factorize_outcomes(problem)
        area_count = 1 if problem.areas is None else len(problem.areas.frame)
        time_count = 1 if problem.times is None else len(problem.times.labels)
        self._shape = area_count, len(outcomes), time_count
        self._cell_count = area_count * len(outcomes) * time_count
        area_codes, self._time_codes = np.divmod(problem.area_time, time_count)
        self.cell_codes = np.ravel_multi_index(
            (area_codes, self._outcome_codes, self._time_codes), self._shape
        )
        """The cell of each row."""

    def _sum_by_cell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cell_codes, values, self._cell_count)

    @cached_property
    def _row_exposure(self) -> np.ndarray:
        """Each row's exposure. In a cell with none, it is the stratum's share of the region's exposure."""
        problem = self.problem
        if problem.is_fitted.all():
            return problem.exposure
        exposure = np.nan_to_num(problem.exposure) * ~is_scenario(problem)
        stratum_exposure = np.bincount(problem.stratum, exposure * problem.is_fitted)
        stratum_share = stratum_exposure[problem.stratum] / exposure[problem.is_fitted].sum()
        stratum_cell_codes = combine_codes([problem.stratum, self.cell_codes], len(exposure))
        substitute = stratum_share / np.bincount(stratum_cell_codes)[stratum_cell_codes] + _MIN_EXPOSURE
        return np.where(self._sum_by_cell(exposure)[self.cell_codes] > 0, exposure, substitute)

    def _compute_reference_rates(self, group_codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, for each row, the mean of the posterior mean rates in its group, weighted by `weights`."""
        weighted_sums = np.bincount(group_codes, weights * self.sampler.mean_rates)
        return (weighted_sums / np.bincount(group_codes, weights))[group_codes]

    @cached_property
    def _row_expected_counts(self) -> np.ndarray:
        """Each row's expected count: as given, or its population times its stratum's rate in the region."""
        problem = self.problem
        if problem.exposure_kind != "population":
            return self._row_exposure
        weights = np.where(problem.is_fitted, self._row_exposure, _UNFITTED_ROW_WEIGHT)
        return self._row_exposure * self._compute_reference_rates(problem.stratum, weights)

    def _compute_period_expected_counts(self) -> np.ndarray:
        """Return each row's expected count at the region's rates at that row's time."""
        problem = self.problem
        stratum_codes = problem.stratum if problem.exposure_kind == "population" else self._outcome_codes
        group_codes = combine_codes([stratum_codes, self._time_codes], len(stratum_codes))
        return self._row_exposure * self._compute_reference_rates(group_codes, compute_row_weights(problem))

    @cached_property
    def _cell_expected_counts(self) -> np.ndarray:
        """Each cell's expected count. It is NaN for a cell without rows."""
        expected_counts = self._sum_by_cell(self._row_expected_counts)
        return np.where(expected_counts > 0, expected_counts, np.nan)

    @cached_property
    def rate_to_risk_matrix(self) -> sparse.csr_array:
        """The linear map from the rows' rates to the cells' relative risks, shape (cells, rows)."""
        weights = self._row_exposure / self._cell_expected_counts[self.cell_codes]
        shape = self._cell_count, len(weights)
        return sparse.csr_array((weights, (self.cell_codes, np.arange(len(weights)))), shape)

    @cached_property
    def _cell_expected_rates(self) -> np.ndarray:
        """Each cell's expected count per unit of exposure."""
        return self._cell_expected_counts / self._sum_by_cell(self._row_exposure)

    @cached_property
    def _log_risk_quantiles(self) -> np.ndarray:
        """The posterior quantiles of each cell's log relative risk, shape (cells, quantiles)."""
        shares = self._row_exposure / self._sum_by_cell(self._row_exposure)[self.cell_codes]
        # The cells with rows are numbered consecutively.
        group_by_cell = np.cumsum(np.bincount(self.cell_codes, minlength=self._cell_count) > 0) - 1
        log_rates = compute_log_rate_quantiles(self.sampler, group_by_cell[self.cell_codes], shares)
        return log_rates[group_by_cell] - np.log(self._cell_expected_rates)[:, None]

    def build_area_table(self) -> pd.DataFrame:
        """Return the table of `Fit.areas`: the map's columns, the results and last the geometry."""
        cell_frame = self._build_cell_frame()
        result_columns = self._compute_result_columns()
        if conflicts := [name for name in cell_frame if name in result_columns]:
            raise DataError(
                f"The column name {format_values(conflicts)} is reserved for the results. Rename that column "
                "in the data, and fit again.",
                code="result_column_conflict",
            )
        table = cell_frame.assign(**result_columns)
        if (geometry_column := getattr(table, "active_geometry_name", None)) is not None:
            table = table[[*table.columns.drop(geometry_column), geometry_column]]
        return TableMetadata(unit=Study(self.problem).unit).attach(table)

    def _compute_result_columns(self) -> dict[str, np.ndarray]:
        """Return the result columns of `Fit.areas` by name, each with a value per cell."""
        problem, log_risks = self.problem, self._log_risk_quantiles
        mean_risks = (
            self._sum_by_cell(self._row_exposure * self.sampler.mean_rates) / self._cell_expected_counts
        )
        risks = np.vstack([mean_risks, np.exp(log_risks[:, [quantiles.LOWER, quantiles.UPPER]]).T])
        columns = _name_interval_columns("rr", risks)
        columns["p_exceed"] = quantiles.compute_exceedance_probability(log_risks, 0.0)

        area_effects = compute_area_effects(problem, self._latent, self.sampler.posterior)
        statistic_indices = SUMMARY_COLUMNS.get_indexer(["mean", "lower", "upper"])
        residual_risks = quantiles.compute_exp_summary(area_effects)[:, statistic_indices]
        residual_risks = np.repeat(residual_risks, self._cell_count // len(residual_risks), axis=0)
        columns |= _name_interval_columns("residual_rr", residual_risks.T)

        if problem.exposure_kind == "population":
            columns |= _name_interval_columns("rate", risks * problem.per * self._cell_expected_rates)
        if problem.times is not None:
            region_risks = (
                self._sum_by_cell(self._compute_period_expected_counts()) / self._cell_expected_counts
            )
            columns |= _name_interval_columns("period_rr", risks / region_risks)
            columns["period_p_exceed"] = quantiles.compute_exceedance_probability(
                log_risks, np.log(region_risks)
            )
        masks = build_coverage_masks(problem) | {"n_unexposed": ~problem.is_fitted & (problem.high > 0)}
        return columns | {name: self._sum_by_cell(mask).astype(int) for name, mask in masks.items()}

    def _build_cell_frame(self) -> pd.DataFrame:
        """Return the map with a row for each cell, and with columns for any outcome and time."""
        areas, study = get_areas(self.problem), Study(self.problem)
        if study.outcomes is None and study.times is None:
            return areas.frame
        area_codes, outcome_codes, time_codes = np.unravel_index(np.arange(self._cell_count), self._shape)
        frame = areas.frame.take(area_codes).reset_index(drop=areas.id_column is not None)
        for labels, codes in ((study.outcomes, outcome_codes), (study.times, time_codes)):
            if labels is not None:
                frame[labels.name] = labels[codes]
        return frame

    def compute_raw_risks(self) -> pd.Series:
        """Return each cell's published count over its expected count, or NaN if it has a hidden count."""
        problem = self.problem
        counts = self._sum_by_cell(np.where(problem.is_exact, problem.low, 0))
        expected_counts = self._sum_by_cell(np.where(problem.is_exact, self._row_expected_counts, 0))
        is_defined = (expected_counts > 0) & (self._sum_by_cell(problem.is_hidden) == 0)
        risks = counts / np.where(is_defined, expected_counts, np.nan)
        return pd.Series(risks, Study(problem).cell_index, name="rr")

    def compute_exceedance(self, threshold: float) -> pd.Series:
        """Return the posterior probability that each cell's relative risk exceeds `threshold`."""
        if not isinstance(threshold, Real) or not 0 < float(threshold) < np.inf:
            raise DataError(
                f"threshold= must be a relative risk above 0, not {threshold!r}.", code="invalid_argument"
            )
        index = Study(self.problem).cell_index
        probabilities = quantiles.compute_exceedance_probability(self._log_risk_quantiles, np.log(threshold))
        return pd.Series(probabilities, index, name="p_exceed")


def _name_interval_columns(name: str, statistics: np.ndarray) -> dict[str, np.ndarray]:
    """Return the three rows of `statistics` as the columns `name`, `name_lower` and `name_upper`."""
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), statistics, strict=True))
