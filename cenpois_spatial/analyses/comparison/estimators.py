"""The methods for hidden counts. Each is a function from a `Problem` to estimates."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_number

from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.analyses.comparison.arguments import parse_value_list
from cenpois_spatial.analyses.comparison.mcmc import sample_posterior
from cenpois_spatial.analyses.comparison.mean_matching import generate_imputations
from cenpois_spatial.analyses.comparison.mle import ESTIMATE_COLUMNS, Z_95, maximise_likelihood
from cenpois_spatial.analyses.comparison.pooling import apply_rubin_rules
from cenpois_spatial.analyses.comparison.problems import (
    censor_counts_below,
    compute_midpoints,
    drop_hidden_counts,
    fill_hidden_counts,
)
from cenpois_spatial.analyses.comparison.sae import predict_counts
from cenpois_spatial.api import fit_problem
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.likelihoods import Poisson
from cenpois_spatial.engine.model.priors import Priors
from cenpois_spatial.errors import ConvergenceError, DataError
from cenpois_spatial.schema.markers import MAX_COUNT
from cenpois_spatial.terms import ModelSpec, validate_choice

# The columns of a posterior summary that correspond to `ESTIMATE_COLUMNS`.
_POSTERIOR_COLUMNS = ["mean", "sd", "lower", "upper"]
RISK_COLUMNS = ["rr", "rr_lower", "rr_upper", "rate"]


@dataclass(frozen=True)
class MethodResult:
    """The estimates of one method on one table."""

    fixed: np.ndarray
    """The `ESTIMATE_COLUMNS` of the coefficients, with shape (terms, 4). NaN if the method failed."""
    risks: np.ndarray | None = None
    """The `RISK_COLUMNS` of the areas, with shape (areas × times, 4). None if the method uses no map."""
    seconds: float = np.nan
    failure: str = ""
    """The error message if the method failed, and otherwise empty."""


@dataclass(frozen=True)
class MethodSettings:
    """The model that every method fits, and the `compare_methods` arguments that configure one method."""

    model_spec: ModelSpec
    imputations: int = 5
    substitute: float | str = "midpoint"

    def __post_init__(self) -> None:
        object.__setattr__(self, "imputations", validate_integer("imputations", self.imputations, 2))
        is_count = is_number(self.substitute) and 0 <= float(self.substitute) < MAX_COUNT
        if self.substitute != "midpoint" and not is_count:
            raise DataError(
                f'substitute= must be "midpoint" or a number, 0 or more, not {self.substitute!r}.',
                code="invalid_argument",
            )


def _fit_censored(problem: Problem, settings: MethodSettings, rng: np.random.Generator) -> MethodResult:
    """Fit the model of `fit_spatial` or `fit_regression`."""
    fit = fit_problem(problem, settings.model_spec)
    risks = None if problem.areas is None else fit.areas.reindex(columns=RISK_COLUMNS).to_numpy()
    return MethodResult(fit.fixed[_POSTERIOR_COLUMNS].to_numpy(), risks)


def _fit_by_mle(problem: Problem, settings: MethodSettings, rng: np.random.Generator) -> MethodResult:
    _validate_poisson_family(settings.model_spec)
    return MethodResult(maximise_likelihood(problem).fixed.to_numpy())


def _fit_by_mcmc(problem: Problem, settings: MethodSettings, rng: np.random.Generator) -> MethodResult:
    _validate_poisson_family(settings.model_spec)
    prior_sd = Priors(settings.model_spec.priors).get_coefficient_sd()
    return MethodResult(sample_posterior(problem, prior_sd, rng).fixed[_POSTERIOR_COLUMNS].to_numpy())


def _validate_poisson_family(model_spec: ModelSpec) -> None:
    if model_spec.family is not Poisson:
        raise DataError("This method fits the Poisson family only.", code="unsupported_family")


def _fit_exact_counts(problem: Problem, settings: MethodSettings, rng: np.random.Generator) -> MethodResult:
    """Fit a problem without hidden counts: by a Poisson GLM if that is the model, and else by the engine."""
    model_spec = settings.model_spec
    has_latent_terms = bool(
        problem.areas or problem.times or model_spec.departures or parse_formula(problem.formula).latent
    )
    if model_spec.family is Poisson and not has_latent_terms:
        # If a level has no events, the GLM has no maximum. The engine, with its weak prior, still
        # estimates the other terms.
        with suppress(DataError):
            return _fit_by_mle(problem, settings, rng)
    # The engine requires integer counts. Stochastic rounding is unbiased for a midpoint such as 4.5.
    counts = np.floor(problem.low)
    counts += rng.random(len(counts)) < problem.low - counts
    if problem.is_binomial:
        counts = np.minimum(counts, problem.exposure)
    return _fit_censored(replace(problem, low=counts, high=counts), settings, rng)


def _fit_complete_cases(problem: Problem, settings: MethodSettings, rng: np.random.Generator) -> MethodResult:
    return _fit_exact_counts(drop_hidden_counts(problem), settings, rng)


def _fit_by_substitution(
    problem: Problem, settings: MethodSettings, rng: np.random.Generator
) -> MethodResult:
    if settings.substitute == "midpoint":
        counts = compute_midpoints(problem.low, problem.high)
    else:
        counts = np.full(len(problem.low), settings.substitute)
    return _fit_exact_counts(fill_hidden_counts(problem, counts), settings, rng)


def _fit_by_sae(
    problem: Problem, settings: MethodSettings, rng: np.random.Generator, cap: bool = True
) -> MethodResult:
    counts = predict_counts(problem, settings.model_spec, cap)
    return _fit_exact_counts(fill_hidden_counts(problem, counts), settings, rng)


def _fit_by_multiple_imputation(
    problem: Problem, settings: MethodSettings, rng: np.random.Generator
) -> MethodResult:
    """Fit each imputation of predictive mean matching, and pool the results by Rubin's rules."""
    imputations = generate_imputations(problem, settings.model_spec, settings.imputations, rng)
    results = [
        _fit_exact_counts(fill_hidden_counts(problem, counts), settings, rng) for counts in imputations
    ]
    estimates, standard_errors, _, _ = np.unstack(np.array([result.fixed for result in results]), axis=2)
    fixed = apply_rubin_rules(estimates, standard_errors)[:, : len(ESTIMATE_COLUMNS)]
    if problem.areas is None:
        return MethodResult(fixed)
    return MethodResult(fixed, _pool_risks(np.array([result.risks for result in results])))


def _pool_risks(risks: np.ndarray) -> np.ndarray:
    """Pool `risks`, of shape (imputations, areas, 4), over the imputations.

    The intervals are pooled on the log scale, where the relative risks are approximately normal.
    """
    rr, lower, upper, rate = np.unstack(risks, axis=2)
    log_centre, log_sd = np.log(lower * upper) / 2, np.log(upper / lower) / (2 * Z_95)
    _, _, log_lower, log_upper, *_ = apply_rubin_rules(log_centre, log_sd).T
    return np.column_stack([rr.mean(axis=0), np.exp(log_lower), np.exp(log_upper), rate.mean(axis=0)])


class Method(NamedTuple):
    """A method's label in plots, and the function that computes its estimates."""

    label: str
    estimator: Callable[[Problem, MethodSettings, np.random.Generator], MethodResult]


METHODS = {
    "complete": Method("Complete counts", _fit_exact_counts),
    "censored": Method("Censored model", _fit_censored),
    "mle": Method("Censored, Newton-Raphson", _fit_by_mle),
    "mcmc": Method("Censored, MCMC", _fit_by_mcmc),
    "sae": Method("Small-area, capped", _fit_by_sae),
    "sae_uncapped": Method("Small-area, uncapped", partial(_fit_by_sae, cap=False)),
    "mi": Method("Multiple imputation", _fit_by_multiple_imputation),
    "substitute": Method("Substitution", _fit_by_substitution),
    "complete_case": Method("Shown cells only", _fit_complete_cases),
}
FIXED_EFFECTS_METHODS = ("mle", "mcmc")
"""The methods that fit no latent term, even with a map."""


def parse_methods(methods: Any, excluded_by_default: Collection[str] = ()) -> list[str]:
    """Return the distinct names in `methods` or, if it is None, all but `excluded_by_default`."""
    if methods is None:
        return [name for name in METHODS if name not in excluded_by_default]
    names = [validate_choice("methods", name, METHODS) for name in parse_value_list("methods", methods)]
    return list(dict.fromkeys(names))


def run_method(
    method: str, problem: Problem, threshold: int | None, settings: MethodSettings, seed_key: list[int]
) -> MethodResult:
    """Run `method` on `problem`, with the counts below `threshold` hidden, and return its timed result.

    A failure gives NaN estimates and the error message. The random numbers depend only on `seed_key`,
    `threshold` and `method`, and not on the other runs.
    """
    rng = np.random.default_rng([*seed_key, threshold or 0, *method.encode()])
    start_time = time.perf_counter()
    try:
        if threshold is not None and method != "complete":
            problem = censor_counts_below(problem, threshold)
        result = METHODS[method].estimator(problem, settings, rng)
    except (DataError, ConvergenceError, np.linalg.LinAlgError) as error:
        shape = (len(problem.design.names), len(ESTIMATE_COLUMNS))
        result = MethodResult(np.full(shape, np.nan), failure=str(error))
    return replace(result, seconds=time.perf_counter() - start_time)
