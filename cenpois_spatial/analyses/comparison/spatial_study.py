"""A simulation study of county maps with increasing fractions of hidden counts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import pdtr
lazy from matplotlib.figure import Figure

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.analyses.comparison.arguments import (
    draw_seed,
    parse_value_list,
    prepare_model_problem,
    resolve_seed,
)
from cenpois_spatial.analyses.comparison.estimators import (
    FIXED_EFFECTS_METHODS,
    METHODS,
    RISK_COLUMNS,
    MethodSettings,
    parse_methods,
    run_method,
)
from cenpois_spatial.analyses.comparison.parallel import map_tasks
from cenpois_spatial.analyses.comparison.result_tables import (
    TabularResult,
    pivot_by_method,
    warn_failed_methods,
)
from cenpois_spatial.dataset.simulation import simulate_counties
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.geography.counties import us_counties
lazy from cenpois_spatial.analyses.comparison.plots import plot_against_hidden_fraction
lazy from cenpois_spatial.outputs.plots.panels import plot_panels

# Counts below this are hidden, as in CDC WONDER.
_SUPPRESSION_THRESHOLD = 10
# The valid range of `shares`, and an interval of log rates that contains the rate for any such share.
_MIN_SHARE, _MAX_SHARE = 0.001, 0.999
_LOG_RATE_BRACKET = (-40, 10)
_MAX_REPLICATES = 10_000
# With fewer maps, a worker process does not amortise its start-up time.
_MIN_MAPS_PER_WORKER = 3
# The most shares that an error message lists.
_MAX_LISTED_SHARES = 20
# The columns of the mean squared errors, and those that report their square roots.
_RMSE_COLUMNS = {"mse": "rmse", "mse_hidden": "rmse_hidden"}


class _MapResult(NamedTuple):
    """The results on one simulated map."""

    score_rows: list[dict[str, Any]]
    """The scores, the time and any error message of each method."""
    risks: dict[str, np.ndarray]
    """The relative risks of each method, and the true ones under "truth"."""


@dataclass(frozen=True, repr=False)
class SpatialStudy(TabularResult):
    """The result of `spatial_study`.

    Attributes
    ----------
    table : DataFrame
        One row for each requested `share` and `method`, with statistics over counties and replicates: the
        fraction actually `hidden`; the `bias` and `rmse` of the log relative risk; the `coverage` of its
        95% intervals; `rmse_hidden` and `coverage_hidden`, for the hidden counties only; `rate_error`, the
        relative error of the region's rate, which cancels out of the relative risks; the mean `seconds` of
        a fit; and the number of replicates that `failed`, which the statistics of the estimates exclude.
    areas : GeoDataFrame
        The map.
    risks : DataFrame
        The relative risks of the first replicate, with a column for each share and method, and for each
        share's `truth`.
    """

    areas: pd.DataFrame
    risks: pd.DataFrame

    def summary(self, what: str = "rmse") -> pd.DataFrame:
        """Return one column of `table`, by method and share.

        Parameters
        ----------
        what : str, default "rmse"
            A numeric column.

        Returns
        -------
        DataFrame
            A row for each method and a column for each share.
        """
        return pivot_by_method(self.table, what, ["share"])

    def plot(self) -> Figure:
        """Plot the error and the coverage of the relative risks against the fraction hidden.

        Returns
        -------
        matplotlib.figure.Figure
            Two panels, with a line for each method.
        """
        return plot_against_hidden_fraction(self.table, ["rmse", "coverage"])

    def plot_maps(self, share: float | None = None) -> Figure:
        """Map the true relative risks of the first replicate beside each method's estimates.

        Parameters
        ----------
        share : float, optional
            One of the study's `shares`. Default: the middle one.

        Returns
        -------
        matplotlib.figure.Figure
            One map for the truth and one for each method.

        Raises
        ------
        DataError
            If the study does not include `share`.
        """
        shares = sorted(self.table["share"].unique())
        share = shares[len(shares) // 2] if share is None else share
        if share not in shares:
            raise DataError(
                f"share={share!r} is not in the study. Use one of: "
                f"{format_values(shares, _MAX_LISTED_SHARES)}.",
                code="invalid_argument",
            )
        panels = {
            "True risk" if name == "truth" else METHODS[name].label: risks
            for name, risks in self.risks[share].items()
        }
        title = f"About {share:.0%} of counts hidden"
        return plot_panels(self.areas, panels, "rr", title=title, no_value="Method failed")

    def _get_caption(self) -> str:
        return "Root mean square error of the log relative risk, by the share hidden"


def spatial_study(
    states: str | int | Iterable[str | int] | None = ("IA", "KS", "MO", "NE"),
    shares: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7, 0.9),
    replicates: int = 20,
    methods: str | Sequence[str] | None = None,
    seed: int | None = 0,
    *,
    workers: int | None = None,
    progress: bool | str = "auto",
) -> SpatialStudy:
    """Score each method's relative risks against the truth, on simulated county maps.

    Each replicate has new populations, poverty and risks from `simulate_counties`. Counts below 10 are
    hidden, and the overall rate is set so that each of `shares` in turn is the expected fraction hidden.
    Every method fits ``deaths ~ poverty`` with a BYM2 field.

    Parameters
    ----------
    states : str, int, iterable of these, or None, default ("IA", "KS", "MO", "NE")
        The states whose counties form the map, as in `us_counties`.
    shares : float or sequence of float, default (0.1, 0.3, 0.5, 0.7, 0.9)
        The fractions of the counts to hide, from 0.001 to 0.999.
    replicates : int, default 20
        The number of simulated maps for each share.
    methods : str or sequence of str, optional
        The methods, as in `compare_methods`. Default: all but "mle" and "mcmc", which give no map.
    seed : int or None, default 0
        The seed, which determines the result whatever `workers` is. None draws a new seed.
    workers : int, optional
        The number of local processes. Default: one for each core.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.

    Returns
    -------
    SpatialStudy
        The error and the coverage of each method (`table`), with `summary`, `plot` and `plot_maps`.

    Raises
    ------
    DataError
        For an invalid argument.
    """
    areas = us_counties(states)
    method_names, share_values = _parse_spatial_methods(methods), _parse_shares(shares)
    replicate_count, root_seed = validate_integer("replicates", replicates, 1), resolve_seed(seed)
    validate_size(replicate_count, _MAX_REPLICATES, "replicates", "Reduce their number.")
    state_codes = list(areas["state_fips"].unique())
    tasks = [
        (state_codes, float(share), method_names, [root_seed, i])
        for i in range(replicate_count)
        for share in share_values
    ]
    outputs = map_tasks(_run_replicate, tasks, workers, progress, "maps", _MIN_MAPS_PER_WORKER)
    runs = pd.DataFrame([*output.score_rows for output in outputs])
    warn_failed_methods(zip(runs["method"], runs["failure"], strict=True))
    # The first tasks are those of the first replicate.
    risks_by_share = {
        share: pd.DataFrame(output.risks, areas.index)
        for share, output in zip(share_values, outputs, strict=False)
    }
    risks = pd.concat(risks_by_share, axis=1, names=["share", "method"])
    return SpatialStudy(_aggregate_scores(runs), areas, risks)


def _parse_spatial_methods(methods: str | Sequence[str] | None) -> list[str]:
    """Return the names in `methods`, all of which must estimate relative risks."""
    method_names = parse_methods(methods, FIXED_EFFECTS_METHODS)
    if invalid_names := [name for name in method_names if name in FIXED_EFFECTS_METHODS]:
        raise DataError(
            f"{format_values(invalid_names)}: a method without a spatial field gives no map. Remove it from ",
            [Option("methods"), "."],
            code="invalid_argument",
        )
    return method_names


def _parse_shares(shares: float | Sequence[float]) -> list[float]:
    """Return the distinct `shares`, after validating their type and range."""
    values = parse_value_list("shares", shares)
    if not all(
        isinstance(share, float | np.floating) and _MIN_SHARE <= share <= _MAX_SHARE for share in values
    ):
        raise DataError(
            f"{format_values(values)}: each share must be between {_MIN_SHARE} and {_MAX_SHARE}, as in ",
            [Option("shares", (0.3, 0.7)), "."],
            code="invalid_argument",
        )
    return values


def simulate_map(states: list[str], share: float, seed_key: list[int]) -> pd.DataFrame:
    """Return a county table with complete `deaths` and their Poisson `mean`.

    The overall rate is such that the expected fraction of counts below the threshold is `share`.
    """
    rng = np.random.default_rng(seed_key)
    table = simulate_counties(states, seed=draw_seed(rng))[["fips", "poverty", "population", "true_rr"]]
    weights = (table["population"] * table["true_rr"]).to_numpy()

    def compute_share_residual(log_rate: float) -> float:
        return pdtr(_SUPPRESSION_THRESHOLD - 1, np.exp(log_rate) * weights).mean() - share

    means = np.exp(brentq(compute_share_residual, *_LOG_RATE_BRACKET)) * weights
    return table.assign(mean=means, deaths=rng.poisson(means))


def _run_replicate(states: list[str], share: float, methods: list[str], seed_key: list[int]) -> _MapResult:
    """Simulate one map, and score each method on it."""
    table = simulate_map(states, share, seed_key)
    problem, model_spec = prepare_model_problem(
        us_counties(states), "deaths ~ poverty", table, area="fips", population="population", departures=None
    )
    score_rows, risks_by_method = [], {"truth": table["true_rr"].to_numpy()}
    for method in methods:
        result = run_method(method, problem, _SUPPRESSION_THRESHOLD, MethodSettings(model_spec), seed_key)
        risks = np.full((len(table), len(RISK_COLUMNS)), np.nan) if result.risks is None else result.risks
        score_rows.append(
            {"share": share, "method": method}
            | _compute_scores(risks, table, problem.per)
            | {"seconds": result.seconds, "failure": result.failure}
        )
        risks_by_method[method] = risks[:, 0]
    return _MapResult(score_rows, risks_by_method)


def _compute_scores(risks: np.ndarray, table: pd.DataFrame, per: float) -> dict[str, Any]:
    """Return the scores of `risks`, of shape (counties, 4), against the simulated `table`.

    `per` is the unit of the rates. Where `risks` is NaN, so is every score but `hidden`.
    """
    rr, lower, upper, rate = risks.T
    true_rr, is_hidden = table["true_rr"].to_numpy(), table["deaths"].to_numpy() < _SUPPRESSION_THRESHOLD
    log_error = pd.Series(np.log(rr / true_rr))
    is_covered = pd.Series((lower <= true_rr) & (true_rr <= upper), dtype=float).where(log_error.notna())
    return {
        "hidden": is_hidden.mean(),
        "bias": log_error.mean(),
        "mse": (log_error**2).mean(),
        "coverage": is_covered.mean(),
        "mse_hidden": (log_error[is_hidden] ** 2).mean(),
        "coverage_hidden": is_covered[is_hidden].mean(),
        "rate_error": rate @ table["population"] / per / table["mean"].sum() - 1,
    }


def _aggregate_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Return `SpatialStudy.table` from `runs`, which has a row for each replicate, share and method."""
    scores = runs.drop(columns="failure").assign(failed=runs["failure"] != "")
    groups = scores.groupby(["share", "method"], sort=False)
    table = groups.mean().assign(failed=groups["failed"].sum())
    table[list(_RMSE_COLUMNS)] **= 0.5
    return table.rename(columns=_RMSE_COLUMNS).reset_index()
