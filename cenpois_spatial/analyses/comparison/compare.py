"""The comparison of the methods for hidden counts on one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from cenpois_spatial._utils.columns import has_column, make_missing_column_error, split_numbers_and_text
from cenpois_spatial.analyses.comparison.arguments import (
    parse_thresholds,
    prepare_model_problem,
    resolve_seed,
)
from cenpois_spatial.analyses.comparison.estimators import (
    FIXED_EFFECTS_METHODS,
    MethodResult,
    MethodSettings,
    parse_methods,
    run_method,
)
from cenpois_spatial.analyses.comparison.mle import ESTIMATE_COLUMNS
from cenpois_spatial.analyses.comparison.parallel import map_tasks
from cenpois_spatial.analyses.comparison.problems import compute_hidden_fraction, fill_hidden_counts
from cenpois_spatial.analyses.comparison.result_tables import (
    TabularResult,
    pivot_by_method,
    pivot_slopes_by_threshold,
    warn_failed_methods,
)
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.likelihoods import Poisson
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.results.study import Study
from cenpois_spatial.terms import ModelSpec, assemble_model
lazy from cenpois_spatial.analyses.comparison.plots import plot_comparison

_TRUTH, _THRESHOLDS = Option("truth"), Option("thresholds")


class _RunKey(NamedTuple):
    """One run of a method. `threshold` is None if the run hides no further counts."""

    threshold: int | None
    method: str


# The fit to the complete counts is the same at every threshold, so it runs once.
_COMPLETE_RUN = _RunKey(None, "complete")


@dataclass(frozen=True, repr=False)
class Comparison(TabularResult):
    """The result of `compare_methods`.

    Attributes
    ----------
    table : DataFrame
        One row for each `method` and `term`, and for each `threshold` (with the fraction `hidden`) if
        there are any. The columns are the `estimate`, its `se`, a 95% interval from `lower` to `upper`,
        the method's `seconds` and, where it gave no estimate, the error message in `failure`. If the
        complete counts are known, `relative_error` and `error_in_se` are the absolute difference from
        their estimate, divided by that estimate and by its standard error.
    risks : DataFrame or None
        With a map, the relative risks in the order of `Fit.areas`, with a column for each method, or for
        each threshold and method.
    """

    risks: pd.DataFrame | None

    def summary(self, what: str | None = None) -> pd.DataFrame:
        """Return one column of `table`, with a row for each method.

        Parameters
        ----------
        what : str, optional
            A numeric column. Default: "estimate", or "error_in_se" with thresholds.

        Returns
        -------
        DataFrame
            A column for each term or, with thresholds, the mean over the slopes at each threshold.
        """
        if "threshold" not in self.table:
            return pivot_by_method(self.table, what or "estimate", ["term"])
        return pivot_slopes_by_threshold(self.table, what or "error_in_se")

    def plot(self, what: str | None = None, terms: str | Sequence[str] | None = None) -> Figure:
        """Plot the estimates of each term or, with thresholds, their error against the fraction hidden.

        Parameters
        ----------
        what : {"estimate", "error_in_se", "relative_error"}, optional
            The column to plot; the errors require thresholds. Default: "estimate", or "error_in_se" with
            thresholds.
        terms : str or sequence of str, optional
            The terms to include. Default: the first 24 for estimates, and all slopes for errors.

        Returns
        -------
        matplotlib.figure.Figure
            A panel for each term's estimates, or one panel of mean errors.
        """
        return plot_comparison(self.table, what, terms)

    def _get_caption(self) -> str:
        if "threshold" not in self.table:
            return "Estimates of the coefficients"
        return "Mean distance from the complete counts' estimates, in their standard errors"


def compare_methods(
    data: pd.DataFrame,
    formula: str,
    *,
    gdf: pd.DataFrame | None = None,
    methods: str | Sequence[str] | None = None,
    truth: str | None = None,
    thresholds: int | Sequence[int] | None = None,
    imputations: int = 5,
    substitute: float | str = "midpoint",
    departures: str | None = None,
    seed: int | None = 0,
    workers: int | None = 1,
    progress: bool | str = "auto",
    **options: Any,
) -> Comparison:
    """Estimate the coefficients of `formula` by several methods for hidden counts.

    A method that fails gives NaN, a warning and its error message in the table. The other methods still run.

    Parameters
    ----------
    data : DataFrame
        One row per count.
    formula : str
        The model, as in `fit_spatial`.
    gdf : GeoDataFrame, optional
        The map. Without it, the model is that of `fit_regression`.
    methods : str or sequence of str, optional
        Any of "censored", "mle", "mcmc", "sae", "sae_uncapped", "mi", "substitute", "complete_case" and
        "complete". Default: all that apply. "mle" and "mcmc" fit the fixed effects only, without a field
        or a trend. Only "censored" uses `totals`.
    truth : str, optional
        The column of complete counts, if they are known.
    thresholds : int or sequence of int, optional
        For each threshold, the methods run with the complete counts below it hidden.
    imputations : int, default 5
        The number of imputations of "mi".
    substitute : float or "midpoint", default "midpoint"
        The value that "substitute" gives a hidden count: a number, or the midpoint of its interval.
    departures : {None, "auto"}
        With None, every method fits exactly the model written, as "mle" and "mcmc" must. With "auto" the
        other methods have the departures of `fit_spatial`, and those two are excluded by default.
    seed : int or None, default 0
        The seed, which determines the result whatever `workers` is. None draws a new seed.
    workers : int or None, default 1
        The number of local processes. None uses every core.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.
    **options
        The other arguments of `fit_spatial` or, without `gdf`, of `fit_regression`, such as `area`,
        `population`, `exposure_unit` and `censoring`.

    Returns
    -------
    Comparison
        The coefficients (`table`) and the relative `risks` of each method, with `summary` and `plot`.

    Raises
    ------
    DataError
        For invalid or ambiguous input, such as a `truth` that contradicts the counts.
    """
    problem, model_spec = prepare_model_problem(gdf, formula, data, departures=departures, **options)
    settings, seed_key = MethodSettings(model_spec, imputations, substitute), [resolve_seed(seed)]
    if model_spec.priors:
        # Validate the priors here, so that an invalid one raises instead of failing each method.
        assemble_model(problem, model_spec)
    complete_problem = _build_complete_problem(problem, data, truth, is_required=thresholds is not None)
    method_names = _select_methods(methods, model_spec, has_complete_counts=complete_problem is not None)
    if thresholds is not None and options.get("totals") is not None:
        raise DataError(
            [_THRESHOLDS, " hides counts that the ", Option("totals"), " do not describe. Pass only one."],
            code="conflicting_arguments",
        )
    threshold_values: Sequence[int | None] = [None] if thresholds is None else parse_thresholds(thresholds)
    run_keys = [_RunKey(threshold, method) for threshold in threshold_values for method in method_names]

    input_problem = problem if thresholds is None else complete_problem
    problems = {key: input_problem for key in run_keys if key.method != "complete"}
    if complete_problem is not None:
        problems[_COMPLETE_RUN] = complete_problem
    tasks = [(key.method, problems[key], key.threshold, settings, seed_key) for key in problems]
    task_results = dict(zip(problems, map_tasks(run_method, tasks, workers, progress, "fits"), strict=True))
    warn_failed_methods((key.method, result.failure) for key, result in task_results.items())

    results = {key: task_results[_COMPLETE_RUN if key.method == "complete" else key] for key in run_keys}
    table = _build_coefficient_table(results, complete_problem or problem, task_results.get(_COMPLETE_RUN))
    return Comparison(table, _build_risk_table(results, problem))


def _select_methods(
    methods: str | Sequence[str] | None, model_spec: ModelSpec, has_complete_counts: bool
) -> list[str]:
    """Return the names in `methods` or, if it is None, those of all methods that apply."""
    inapplicable_methods = [] if has_complete_counts else ["complete"]
    if model_spec.family is not Poisson or model_spec.departures:
        inapplicable_methods += FIXED_EFFECTS_METHODS
    method_names = parse_methods(methods, inapplicable_methods)
    if "complete" in method_names and not has_complete_counts:
        raise DataError(
            ['The method "complete" requires the complete counts. Name their column with ', _TRUTH, "."],
            code="complete_counts_required",
        )
    return method_names


def _build_complete_problem(
    problem: Problem, data: pd.DataFrame, truth: str | None, is_required: bool
) -> Problem | None:
    """Return `problem` with the complete counts of the column `truth`.

    Without `truth`, return None unless `is_required`, in which case `problem` must have no hidden count.
    """
    if truth is not None:
        return fill_hidden_counts(problem, _read_true_counts(problem, data, truth))
    if not is_required:
        return None
    if hidden_count := problem.is_hidden.sum():
        raise DataError(
            [_THRESHOLDS, f" hides the counts of a complete table, but {hidden_count:,} counts of "],
            [f"{problem.response!r} are hidden already. Name the complete counts with ", _TRUTH],
            [", or omit ", Option("censoring"), " or ", _THRESHOLDS, "."],
            code="complete_counts_required",
        )
    return problem


def _read_true_counts(problem: Problem, data: pd.DataFrame, truth: str) -> np.ndarray:
    """Return the column `truth` for each row of `problem`, after validating it against the row's interval."""
    if has_column(data, truth):
        # An added row has the index -1, which selects the appended NaN.
        true_counts = np.append(split_numbers_and_text(data[truth].array)[0], np.nan)[problem.input_row]
    elif has_column(problem.table, truth):
        true_counts = split_numbers_and_text(problem.table[truth].array)[0]
    else:
        raise make_missing_column_error(truth, _TRUTH, data)
    is_integer = np.isfinite(true_counts) & (true_counts == np.floor(true_counts))
    is_consistent = is_integer & (true_counts >= problem.low) & (true_counts <= problem.high)
    # The true count may be missing where the count is exact.
    is_invalid = problem.is_fitted & ~is_consistent & (problem.is_hidden | ~np.isnan(true_counts))
    if is_invalid.any():
        labels = [
            problem.input_index[row] if row >= 0 else "an absent row" for row in problem.input_row[is_invalid]
        ]
        raise DataError(
            f"{truth!r} is missing, fractional or inconsistent with {problem.response!r} in "
            f"{is_invalid.sum():,} rows ({format_values(labels)}). Each true count must equal the exact "
            "count, or lie in its hidden range.",
            code="inconsistent_truth",
        )
    return true_counts


def _build_coefficient_table(
    results: dict[_RunKey, MethodResult], problem: Problem, complete_result: MethodResult | None
) -> pd.DataFrame:
    """Return `Comparison.table`. If there are thresholds, `problem` has the complete counts."""
    run_tables = []
    for (threshold, method), result in results.items():
        columns: dict[str, Any] = {}
        if threshold is not None:
            columns |= {"threshold": threshold, "hidden": compute_hidden_fraction(problem, threshold)}
        columns |= {"method": method, "term": problem.design.names}
        columns |= dict(zip(ESTIMATE_COLUMNS, result.fixed.T, strict=True))
        if complete_result is not None:
            complete_estimate, complete_se, _, _ = complete_result.fixed.T
            absolute_error = np.abs(columns["estimate"] - complete_estimate)
            with np.errstate(divide="ignore", invalid="ignore"):
                columns["relative_error"] = absolute_error / np.abs(complete_estimate)
            columns["error_in_se"] = absolute_error / complete_se
        run_tables.append(pd.DataFrame(columns | {"seconds": result.seconds, "failure": result.failure}))
    return pd.concat(run_tables, ignore_index=True)


def _build_risk_table(results: dict[_RunKey, MethodResult], problem: Problem) -> pd.DataFrame | None:
    """Return `Comparison.risks`, which is None without a map."""
    if problem.areas is None:
        return None
    columns = {
        method if threshold is None else (threshold, method): result.risks[:, 0]
        for (threshold, method), result in results.items()
        if result.risks is not None
    }
    return pd.DataFrame(columns, Study(problem).cell_index)
