"""The immutable state of a fit, which all of its methods share."""

import time
from copy import deepcopy, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from cenpois_spatial.dataset.problem import Areas, Problem
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.results.descriptive import format_row_labels
from cenpois_spatial.results.group_keys import By, GroupKey, resolve_group_keys
from cenpois_spatial.results.risk import RelativeRisks
from cenpois_spatial.results.sampler import RowDraws, Sampler, Seed
from cenpois_spatial.results.study import Study
from cenpois_spatial.terms import Solution


class RunInfo(NamedTuple):
    """The details of the call that produced a fit."""

    start_time: float
    """The value of `time.perf_counter()` when the call began."""
    progress: bool | str = False
    """The call's `progress` argument, which also applies to later draws."""


class FitBase:
    """A solved model with its diagnostics. Attributes cannot be set or deleted.

    The annotated attributes are the entire state. Any other attribute of an instance is a cache.
    """

    _problem: Problem
    _solution: Solution
    _posterior: Posterior
    _sampler: Sampler
    _coefficient_quantiles: np.ndarray
    _hyper_statistics: np.ndarray
    _predictor_statistics: np.ndarray
    _diagnostics: dict[str, Any]

    def __init__(self, solution: Solution, run: RunInfo) -> None:
        problem, posterior = solution.problem, solution.posterior
        vars(self).update(
            _problem=problem,
            _solution=solution,
            _posterior=posterior,
            _sampler=Sampler(posterior, run.progress),
            _coefficient_quantiles=posterior.compute_coefficient_quantiles(problem.design.to_user_units),
            _hyper_statistics=posterior.summarize_hyperparameters(),
            _predictor_statistics=problem.align_to_input(quantiles.compute_summary(posterior.row_quantiles)),
            # This comes last, so that the elapsed time includes the summaries above.
            _diagnostics=_build_diagnostics(solution, run.start_time),
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A fit is immutable, so {name!r} cannot be set.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A fit is immutable, so {name!r} cannot be deleted.")

    @property
    def study(self) -> Study:
        """The description of the data.

        Returns
        -------
        Study
            The response, exposure, strata, map, times and unit of rates.
        """
        return Study(self._problem, self._diagnostics["family"])

    @property
    def formula(self) -> str:
        """The model formula.

        Returns
        -------
        str
            For example "deaths ~ age + rw2(poverty)".
        """
        return self._problem.formula

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The record of the model, the data and the computation.

        Returns
        -------
        dict
            A copy, of built-in values. Its keys include:

            - `converged`: whether inference met its tolerances;
            - `seconds`: the duration of the fit;
            - `solver`: the sparse solver in use, "CHOLMOD" or "SuperLU";
            - `family`, `spatial`, `temporal`, `interaction`, `departures` and `strata`: the model;
            - `rows_exact`, `rows_hidden`, `rows_predicted` and `share_hidden`: the rows of each type;
            - `rows_left_out`: the number of excluded rows, by reason;
            - `outliers`: the labels of the rows in `outliers`;
            - `areas`, `components` and `islands`: the sizes of the neighbour graph, if there is one.
        """
        return deepcopy({name: value for name, value in self._diagnostics.items() if name != "loaded"})

    def with_notes(self, **notes: Any) -> Self:
        """Return a copy of the fit with further entries in `diagnostics`.

        Parameters
        ----------
        **notes
            Built-in values, by key. ``decisions={heading: text}`` also appears in `summary`, and
            ``methods=[sentences]`` in `methods`.

        Returns
        -------
        Fit
            The copy, which shares the posterior and the cached draws.
        """
        return self._copy_with_problem(replace(self._problem, notes=self._problem.notes | deepcopy(notes)))

    def with_map(self, areas: Areas) -> Self:
        """Return a copy of the fit with other geometries for the same areas.

        Parameters
        ----------
        areas : Areas
            The replacement map, with the same areas in the same order.

        Returns
        -------
        Fit
            The copy, which shares the posterior and the cached draws.
        """
        return self._copy_with_problem(replace(self._problem, areas=areas))

    def _copy_with_problem(self, problem: Problem) -> Self:
        """Return a fit with this one's state but with `problem`, and without the cached tables."""
        fit = object.__new__(type(self))
        vars(fit).update({name: vars(self)[name] for name in FitBase.__annotations__})
        vars(fit).update(
            _problem=problem,
            _solution=replace(self._solution, problem=problem),
            _diagnostics=self._diagnostics | problem.notes,
        )
        return fit

    @cached_property
    def _risks(self) -> RelativeRisks:
        return RelativeRisks(self._problem, self._sampler, self._solution.latent)

    def _resolve_keys_and_draw(self, by: By, draw_count: int, seed: Seed) -> tuple[list[GroupKey], RowDraws]:
        """Return the keys for `by` and draws of the rows' rates. An invalid `by` fails before any drawing."""
        return resolve_group_keys(self._problem, by), self._sampler.draw_rates(draw_count, seed)


def _build_diagnostics(solution: Solution, start_time: float) -> dict[str, Any]:
    """Return the diagnostics of `solution`, with the elapsed time, the row counts and the problem's notes."""
    problem = solution.problem
    exact_count, hidden_count = int(problem.is_exact.sum()), int(problem.is_hidden.sum())
    return {
        **solution.diagnostics,
        "seconds": time.perf_counter() - start_time,
        "strata": problem.strata,
        "rows_exact": exact_count,
        "rows_hidden": hidden_count,
        "rows_predicted": len(problem.is_fitted) - exact_count - hidden_count,
        "share_hidden": hidden_count / (exact_count + hidden_count),
        "outliers": format_row_labels(problem, solution.posterior.outliers),
        **problem.notes,
    }
