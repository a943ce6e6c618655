"""The simulation study of Yu (2018), Censored count data analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from cenpois_spatial._utils.columns import MAX_ROWS, validate_size
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.analyses.comparison.arguments import (
    parse_thresholds,
    prepare_fixed_effects_problem,
    resolve_seed,
)
from cenpois_spatial.analyses.comparison.estimators import (
    MethodResult,
    MethodSettings,
    parse_methods,
    run_method,
)
from cenpois_spatial.analyses.comparison.mle import ESTIMATE_COLUMNS
from cenpois_spatial.analyses.comparison.parallel import map_tasks
from cenpois_spatial.analyses.comparison.problems import compute_hidden_fraction
from cenpois_spatial.analyses.comparison.result_tables import (
    TabularResult,
    pivot_slopes_by_threshold,
    select_slopes,
    warn_failed_methods,
)
from cenpois_spatial.terms import ModelSpec
lazy from cenpois_spatial.analyses.comparison.plots import plot_against_hidden_fraction

# The mean and the standard deviation of each normal covariate.
_COVARIATE_MOMENTS = {"x1": (0.05, 0.2), "x2": (0.1, 0.1), "x3": (0.2, 0.05)}
_TRUE_COEFFICIENTS = pd.Series([1.0, 2.0, 3.0, 4.0], ["Intercept", *_COVARIATE_MOMENTS])
_MIN_ROW_COUNT = 2 * len(_TRUE_COEFFICIENTS)
_MAX_REPLICATES = 100_000
# With fewer replicates, a worker process does not amortise its start-up time.
_MIN_REPLICATES_PER_WORKER = 25


class _ReplicateResult(NamedTuple):
    """The results on one simulated table."""

    hidden_fractions: list[float]
    """The fraction of the counts that each threshold hides."""
    results: dict[tuple[int, str], MethodResult]
    """The result for each threshold and method."""


@dataclass(frozen=True, repr=False)
class SimulationStudy(TabularResult):
    """The result of `simulation_study`.

    Attributes
    ----------
    table : DataFrame
        One row for each `threshold`, `method` and `term`, with statistics over the replicates: the
        fraction `hidden`; the `mean`, `sd` and `rmse` of the estimates; `relative_error`, which is
        ``abs(mean / truth - 1)``; the `coverage` of the 95% intervals; the mean `seconds` of a fit; and
        the number of replicates that `failed`, which the statistics of the estimates exclude.
    """

    def summary(self, what: str = "relative_error") -> pd.DataFrame:
        """Return the mean of one column of `table` over the three slopes.

        Parameters
        ----------
        what : str, default "relative_error"
            A numeric column.

        Returns
        -------
        DataFrame
            A row for each method and a column for each threshold.
        """
        return pivot_slopes_by_threshold(self.table, what)

    def plot(self) -> Figure:
        """Plot the relative error and the coverage of the slopes against the fraction hidden.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels, with a line for each method.
        """
        return plot_against_hidden_fraction(select_slopes(self.table), ["relative_error", "coverage"])

    def _get_caption(self) -> str:
        return "Relative error, as a fraction, averaged over the three slopes"


def simulation_study(
    thresholds: int | Sequence[int] = (4, 7, 10, 12),
    replicates: int = 1000,
    n: int = 1000,
    methods: str | Sequence[str] | None = None,
    seed: int | None = 0,
    *,
    workers: int | None = None,
    progress: bool | str = "auto",
) -> SimulationStudy:
    """Score each method on simulated regressions, with the counts below each threshold hidden.

    A replicate has `n` Poisson counts with log mean 1 + 2·x1 + 3·x2 + 4·x3. The covariates are normal, with
    (mean, sd) of (0.05, 0.2), (0.1, 0.1) and (0.2, 0.05).

    Parameters
    ----------
    thresholds : int or sequence of int, default (4, 7, 10, 12)
        For each threshold, the methods run with the counts below it hidden.
    replicates : int, default 1000
        The number of simulated tables.
    n : int, default 1000
        The number of rows in each table, at least 8.
    methods : str or sequence of str, optional
        The methods, as in `compare_methods`. Default: all but "mcmc", which is slower than all the others
        together.
    seed : int or None, default 0
        The seed, which determines the result whatever `workers` is. None draws a new seed.
    workers : int, optional
        The number of local processes. Default: one for each core.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.

    Returns
    -------
    SimulationStudy
        The error and the coverage of each method (`table`), with `summary` and `plot`.

    Raises
    ------
    DataError
        For an invalid argument.
    """
    threshold_values, method_names = parse_thresholds(thresholds), parse_methods(methods, ["mcmc"])
    replicate_count = validate_integer("replicates", replicates, 1)
    row_count = validate_integer("n", n, _MIN_ROW_COUNT)
    validate_size(replicate_count, _MAX_REPLICATES, "replicates", "Reduce their number.")
    validate_size(row_count, MAX_ROWS, "rows", "Simulate fewer rows.")
    root_seed = resolve_seed(seed)
    tasks = [(row_count, threshold_values, method_names, [root_seed, i]) for i in range(replicate_count)]
    outputs = map_tasks(_run_replicate, tasks, workers, progress, "replicates", _MIN_REPLICATES_PER_WORKER)
    warn_failed_methods(
        (method, result.failure) for output in outputs for (_, method), result in output.results.items()
    )
    hidden_fractions = np.mean([output.hidden_fractions for output in outputs], axis=0)
    score_tables = [
        pd.DataFrame(
            {"threshold": threshold, "hidden": hidden_fraction, "method": method}
            | _compute_scores([output.results[threshold, method] for output in outputs])
        )
        for threshold, hidden_fraction in zip(threshold_values, hidden_fractions, strict=True)
        for method in method_names
    ]
    return SimulationStudy(pd.concat(score_tables, ignore_index=True))


def simulate_rows(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return one replicate: the complete counts `y`, and the covariates `x1`, `x2` and `x3`."""
    covariates = {name: rng.normal(mean, sd, row_count) for name, (mean, sd) in _COVARIATE_MOMENTS.items()}
    covariate_effect = sum(_TRUE_COEFFICIENTS[name] * values for name, values in covariates.items())
    counts = rng.poisson(np.exp(_TRUE_COEFFICIENTS["Intercept"] + covariate_effect))
    return pd.DataFrame({"y": counts, **covariates})


def _run_replicate(
    row_count: int, thresholds: list[int], methods: list[str], seed_key: list[int]
) -> _ReplicateResult:
    """Simulate one table, and run each method on it at each threshold."""
    table = simulate_rows(row_count, np.random.default_rng(seed_key))
    problem = prepare_fixed_effects_problem(table, "y ~ x1 + x2 + x3")
    settings = MethodSettings(ModelSpec.from_options("poisson", None))
    results = {
        (threshold, method): run_method(method, problem, threshold, settings, seed_key)
        for threshold in thresholds
        for method in methods
    }
    hidden_fractions = [compute_hidden_fraction(problem, threshold) for threshold in thresholds]
    return _ReplicateResult(hidden_fractions, results)


def _compute_scores(results: list[MethodResult]) -> dict[str, object]:
    """Return the score columns of `SimulationStudy.table` for one method's replicates at one threshold."""
    truth = _TRUE_COEFFICIENTS
    successes = [result.fixed for result in results if not result.failure]
    fixed = np.reshape(successes, (-1, len(truth), len(ESTIMATE_COLUMNS)))
    estimate, _, lower, upper = (
        pd.DataFrame(values, columns=truth.index) for values in np.unstack(fixed, axis=2)
    )
    scores = {
        "truth": truth,
        "mean": estimate.mean(),
        "sd": estimate.std(),
        "relative_error": (estimate.mean() / truth - 1).abs(),
        "rmse": ((estimate - truth) ** 2).mean() ** 0.5,
        "coverage": ((lower <= truth) & (upper >= truth)).mean(),
    }
    return {
        "term": truth.index,
        **{name: values.to_numpy() for name, values in scores.items()},
        "seconds": np.mean([result.seconds for result in results]),
        "failed": len(results) - len(successes),
    }
