"""The fitting functions: from tables and arguments, through the engine, to a `Fit`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from numbers import Real
from time import perf_counter
from typing import Any

import pandas as pd
from scipy import sparse

from cenpois_spatial._compilation import compile_kernels
from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial.dataset.prepare import prepare_regression, prepare_spatial
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.dataset.spec import Bound
from cenpois_spatial.engine.linalg.solvers import advise_on_solver
from cenpois_spatial.engine.linalg.threads import limit_blas_threads
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.fit import Fit
from cenpois_spatial.geography.graph import build_map_adjacency
from cenpois_spatial.results.estimates import RunInfo
from cenpois_spatial.terms import ModelSpec, solve_problem
from cenpois_spatial.terms.fit_spec import FitSpec
from cenpois_spatial.terms.planning import is_graph_required


def fit_spatial(
    gdf: pd.DataFrame,
    formula: str,
    *,
    data: pd.DataFrame | None = None,
    area: str | None = None,
    population: str | None = None,
    expected: str | None = None,
    exposure_unit: str = "auto",
    censoring: tuple[Bound, Bound] | None = None,
    blank: str | tuple[float, float] | None = None,
    markers: Mapping[str, Any] | None = None,
    absent: str | tuple[float, float] | None = None,
    strata: Sequence[str] | None = None,
    spatial: str | None = "bym2",
    graph: Any = None,
    time: str | None = None,
    temporal: str | None = "rw1",
    interaction: str | None = "auto",
    departures: str | None = "auto",
    family: str | type[Likelihood] = "poisson",
    per: float = 100_000,
    totals: pd.DataFrame | Sequence[pd.DataFrame] | None = None,
    priors: Mapping[str, Any] | None = None,
    progress: bool | str = "auto",
) -> Fit:
    """Fit counts, some of them hidden in intervals, with fixed effects and a spatial field.

    Parameters
    ----------
    gdf : GeoDataFrame
        One row per area. A plain DataFrame suffices when `graph` is given.
    formula : str
        Such as ``"deaths ~ age + rw2(poverty) + iid(state)"``. Variables come from `data`, then from `gdf`.
    data : DataFrame, optional
        A long table with any number of rows per area. Default: `gdf`.
    area : str, optional
        The id column of both tables. Default: the index of `gdf`.
    population, expected : str
        The column of exposure. Give exactly one.
    exposure_unit : {"auto", "people", "person_years", "other"}
        The unit of `population`. People are multiplied by the length of each row's period, so that rates
        are per year. Person-years are used unchanged, as are other denominators such as births. "auto"
        decides by the column's name and the Census Bureau's totals, and raises if these do not suffice.
    censoring : tuple, optional
        ``(low, high)``, numbers or column names. Counts between them, inclusive, and cells that read
        ``Suppressed`` or ``*`` are known only to lie in that interval.
    blank : str or tuple, optional
        What an empty count means: ``"censored"``, ``"missing"``, ``"zero"`` or ``(low, high)``.
    markers : dict, optional
        What other text means, such as ``{"SD": (1, 5), "withheld": "missing"}``.
    absent : str or tuple, optional
        What a cell without a row means: ``"missing"``, ``"zero"`` or ``(low, high)``.
    strata : sequence of str, optional
        The columns that expected counts are standardised by. Default: those of the formula that vary
        within areas, such as age and sex.
    spatial : {"bym2", "besag", "leroux", "iid", None}
        The spatial field. None adds no field to those of the formula.
    graph : optional
        The neighbours. Default: queen contiguity. Also ``"rook"``, a libpysal graph, a DataFrame of id
        pairs, a sparse matrix, or the path of a ``.graph`` or ``.gal`` file.
    time : str, optional
        The time column.
    temporal : {"rw1", "rw2", "iid", None}
        With `time`, the structure of the trend.
    interaction : {"auto", "I", "II", "III", "IV", None}
        With `time`, the type of space-time interaction. "auto" is IV with a random walk, and I with "iid".
    departures : {"auto", None}
        "auto" lets the data depart from the formula: each stratum by area and by time, strata by each
        other, single cells, and outliers. None fits exactly the model written.
    family : {"poisson", "negbin", "binomial"} or a subclass of Likelihood
        The distribution of the counts. For "binomial", `population` is the number of trials.
    per : float, default 100,000
        The unit of every rate: 1,000 for infant deaths, 100 for a percentage.
    totals : DataFrame or list of DataFrame, optional
        Published totals that include hidden cells: grouping columns and the response.
    priors : dict, optional
        Overrides by name, such as ``{"sigma": (0.5, 0.01)}`` for P(sigma > 0.5) = 0.01.
    progress : bool or "auto"
        Whether to show a progress bar. "auto" shows one once the work passes two seconds.

    Returns
    -------
    Fit
        The posterior, with its tables, maps and report.

    Raises
    ------
    DataError
        For invalid or ambiguous input.
    ConvergenceError
        If inference does not converge.
    """
    started = perf_counter()
    spec = FitSpec(
        formula=formula,
        area=area,
        population=population,
        expected=expected,
        exposure_unit=exposure_unit,
        censoring=censoring,
        blank=blank,
        markers=markers,
        absent=absent,
        strata=strata,
        spatial=spatial,
        graph=graph,
        time=time,
        temporal=temporal,
        interaction=interaction,
        departures=departures,
        family=family,
        per=per,
        totals=totals,
        priors=priors,
    )
    if gdf is None:
        raise DataError("fit_spatial needs a map. Without one, use fit_regression.", code="invalid_argument")
    return fit_problem(*prepare_problem(gdf, data, spec), progress, started)


def fit_regression(
    data: pd.DataFrame,
    formula: str,
    *,
    population: str | None = None,
    expected: str | None = None,
    exposure_unit: str = "auto",
    censoring: tuple[Bound, Bound] | None = None,
    blank: str | tuple[float, float] | None = None,
    markers: Mapping[str, Any] | None = None,
    time: str | None = None,
    temporal: str | None = "rw1",
    departures: str | None = "auto",
    family: str | type[Likelihood] = "poisson",
    per: float = 100_000,
    totals: pd.DataFrame | Sequence[pd.DataFrame] | None = None,
    priors: Mapping[str, Any] | None = None,
    progress: bool | str = "auto",
) -> Fit:
    """Fit the model of `fit_spatial` to counts without areas.

    Parameters
    ----------
    data : DataFrame
        One row per count.
    formula : str
        Such as ``"deaths ~ age + rw2(temperature)"``.
    population, expected : str, optional
        The column of exposure. Without either, every row has an exposure of 1.
    exposure_unit, censoring, blank, markers, time, totals : optional
        The meaning of the data, as in `fit_spatial`.
    temporal, departures, family, per, priors, progress : optional
        The model and the progress bar, as in `fit_spatial`.

    Returns
    -------
    Fit
        The posterior, with its tables and plots.

    Raises
    ------
    DataError
        For invalid or ambiguous input.
    ConvergenceError
        If inference does not converge.
    """
    started = perf_counter()
    spec = FitSpec(
        formula=formula,
        population=population,
        expected=expected,
        exposure_unit=exposure_unit,
        censoring=censoring,
        blank=blank,
        markers=markers,
        time=time,
        temporal=temporal,
        departures=departures,
        family=family,
        per=per,
        totals=totals,
        priors=priors,
    )
    return fit_problem(*prepare_problem(None, data, spec), progress, started)


def icar_precision(gdf: pd.DataFrame, *, area: str | None = None, graph: Any = None) -> sparse.csr_array:
    """Return the precision matrix of the scaled ICAR field on a map.

    Each connected component is scaled so that, under a sum-to-zero constraint, the geometric mean of its
    marginal variances is 1. An island has precision 1.

    Parameters
    ----------
    gdf, area, graph
        The map, its column of ids and its neighbours, as in `fit_spatial`.

    Returns
    -------
    scipy.sparse.csr_array of shape (areas, areas)
        In the order of the rows of `gdf`.
    """
    return Graph(build_map_adjacency(gdf, area=area, graph=graph)).scaled_precision


def prepare_problem(
    gdf: pd.DataFrame | None, data: pd.DataFrame | None, spec: FitSpec
) -> tuple[Problem, ModelSpec]:
    """Validate the arguments of a fit and prepare its data. Without `gdf`, the model is a regression."""
    compile_kernels(fit_spatial)
    if not isinstance(spec.per, Real) or isinstance(spec.per, bool) or not 0 < float(spec.per) < inf:
        raise DataError(
            Option("per", spec.per), " must be a positive number, such as 1000.", code="invalid_argument"
        )
    model_spec = spec.build_model_spec(has_map=gdf is not None)
    trials = model_spec.family.has_trials
    if gdf is None:
        problem = prepare_regression(data, spec, is_binomial=trials)
    else:
        problem = prepare_spatial(
            gdf, data, spec, is_binomial=trials, needs_graph=is_graph_required(spec.formula, model_spec)
        )
    return replace(problem, per=float(spec.per)), model_spec


@limit_blas_threads()
def fit_problem(
    problem: Problem, model_spec: ModelSpec, progress: bool | str = False, started: float | None = None
) -> Fit:
    """Fit a prepared `problem`. `started` is the `perf_counter` time at which the call began."""
    started = started or perf_counter()
    if progress and (advice := advise_on_solver(len(problem.low))):
        print(f"cenpois_spatial: {advice}", file=sys.stderr)
    with show_progress(progress, "Fitting", "sweeps") as advance:
        solution = solve_problem(problem, model_spec, advance)
    return Fit(solution, RunInfo(started, progress))
