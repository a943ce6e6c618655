"""The methods paragraph for a paper."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cenpois_spatial._version import __version__
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.new_rows import list_hidden_ranges
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.standards import (
    ALL_AGES_LABEL,
    Standard,
    format_age_spans,
    get_standard_title,
)
from cenpois_spatial.engine.inference.system import OUTLIER_SD
from cenpois_spatial.engine.model import priors
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk, SecondOrderWalk
from cenpois_spatial.engine.model.structures.spatial import Bym2, Icar, Leroux
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.results.life_expectancy import resolve_age_spans
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.summary import (
    format_count,
    format_excluded_rows,
    format_hidden_share,
    format_list,
    format_totals_used,
    get_family_title,
)
from cenpois_spatial.results.term_labels import describe_departures, list_formula_terms
from cenpois_spatial.terms import Solution
from cenpois_spatial.terms.model_spec import SPATIAL_STRUCTURES, TEMPORAL_STRUCTURES

_SPATIAL_PHRASES = {
    Bym2: "a BYM2 area effect (a scaled intrinsic conditional autoregression plus independent noise)",
    Icar: "an area effect with a scaled intrinsic conditional autoregressive prior",
    Leroux: "an area effect with the Leroux conditional autoregressive prior",
    Independent: "independent normal area effects",
}
_TEMPORAL_PHRASES = {
    FirstOrderWalk: "a first-order random walk",
    SecondOrderWalk: "a linear trend and a second-order random walk",
    Independent: "independent normal effects",
}
_OFFSET_PHRASES = {
    "population": ", with the log population as offset",
    "expected": ", with the log expected count as offset",
}
# Response names that do not say what was counted, and so are omitted from the text.
_GENERIC_RESPONSES = ("count", "counts", "n", "y")
# The grid of θ for integrating the prior of φ. θ = 0 is φ = 0.5, and the mass below -6 is negligible.
_LOWER_HALF_THETA_GRID = np.linspace(-6, 0, 200)
# The values of θ at the 2.5% and 97.5% quantiles of its standard normal prior.
_CENTRAL_95_THETA = np.array([-1.96, 1.96])


def build_methods_paragraph(
    solution: Solution, diagnostics: Mapping[str, Any], standard: Standard | None
) -> str:
    """Return the text of `Fit.methods`. It describes age adjustment only if `standard` is given."""
    problem = solution.problem
    sentences = [
        *_describe_data(problem, diagnostics),
        *diagnostics.get("methods", []),
        _describe_model(solution, diagnostics),
        *_describe_departures_and_outliers(solution, diagnostics),
        _describe_priors(solution),
        "Posterior distributions were computed by nested Laplace approximation with an expectation "
        f"propagation correction, using cenpois-spatial {__version__}.",
    ]
    if problem.areas is not None:
        sentences.append(_describe_relative_risk(problem))
    if standard is not None:
        sentences.append(
            f"Rates were directly standardised to the {get_standard_title(standard)}, over "
            f"{_describe_ages(problem)}, in each of {DEFAULT_DRAW_COUNT:,} joint posterior draws."
        )
    unit = Study(problem).unit
    unit_phrase = f" ({'percentages' if unit == '%' else unit})" if unit else ""
    sentences.append(
        f"Rates{unit_phrase} and risks are posterior means, with equal-tailed 95% credible intervals."
    )
    return " ".join(sentences)


def _describe_relative_risk(problem: Problem) -> str:
    """Return the sentence that defines an area's relative risk."""
    denominator = "its expected count"
    if problem.exposure_kind == "population":
        rates = f"rates by {format_list(problem.strata)}" if problem.strata else "rate"
        denominator = f"the count expected at the whole region's fitted {rates}"
        if problem.times:
            denominator += ", pooled over time"
    outcome_phrase = f", for each {problem.outcome_column}," if problem.outcome_column else ""
    return f"An area's relative risk{outcome_phrase} is its fitted count over {denominator}."


def _describe_ages(problem: Problem) -> str:
    """Return a phrase for the ages that adjusted rates cover."""
    try:
        description = format_age_spans(resolve_age_spans(problem, None)[1])
    except DataError:
        return "the ages studied"
    return "all ages" if description == ALL_AGES_LABEL else f"{description} only"


def _describe_data(problem: Problem, diagnostics: Mapping[str, Any]) -> list[str]:
    """Return the sentences on the counts, their censoring, the totals and the excluded rows."""
    scope = format_count(diagnostics["rows_hidden"] + diagnostics["rows_exact"], "count")
    if str(problem.response).lower() not in _GENERIC_RESPONSES:
        scope += f" of {problem.response}"
    if problem.areas:
        scope += f" in {format_count(diagnostics['areas'], 'area')}"
    if problem.time is not None:
        scope += f" at {len(np.unique(problem.time[problem.is_fitted])):,} times"
    sentences = [f"We analysed {scope}."]
    if diagnostics["rows_hidden"]:
        ranges = [
            f"{low:,.0f} to {high:,.0f}" if high < np.inf else f"{low:,.0f} or more"
            for low, high in list_hidden_ranges(problem)
        ]
        range_phrase = f" ({format_values(ranges)})" if ranges else ""
        sentences.append(
            f"Of these, {format_hidden_share(diagnostics)} known only to lie in a range{range_phrase}. Each "
            "was treated as interval-censored, and entered the likelihood as the probability of its range."
        )
    if totals_used := format_totals_used(diagnostics):
        sentences.append(f"The sums of censored counts were constrained by {totals_used}.")
    if excluded_rows := format_excluded_rows(diagnostics):
        sentences.append(f"We left out {excluded_rows}.")
    return sentences


def _describe_model(solution: Solution, diagnostics: Mapping[str, Any]) -> str:
    """Return the sentences on the likelihood and on the terms of the linear predictor."""
    problem = solution.problem
    if problem.is_binomial:
        exposure_phrase = f", out of the number in {problem.exposure_column}"
    else:
        exposure_phrase = _OFFSET_PHRASES.get(problem.exposure_kind or "", "")
    fixed_terms = [
        ":".join(factor.text for factor in term) for term in parse_formula(problem.formula).terms if term
    ]
    phrases = [f"fixed effects ({' + '.join(fixed_terms)})" if fixed_terms else "an intercept"]
    if spatial := diagnostics["spatial"]:
        phrases.append(_SPATIAL_PHRASES[SPATIAL_STRUCTURES[spatial]])
    if (temporal := diagnostics["temporal"]) and problem.times:
        phrases.append(f"{_TEMPORAL_PHRASES[TEMPORAL_STRUCTURES[temporal]]} over {problem.times.column}")
    if interaction := diagnostics["interaction"]:
        phrases.append(f"a Knorr-Held type {interaction} space-time interaction")
    phrases += [f"{plan.name}, by which {plan.description}" for plan in list_formula_terms(solution)]
    return (
        f"Counts were modelled as {get_family_title(diagnostics['family'])}{exposure_phrase}. "
        f"The {'logistic' if problem.is_binomial else 'log-linear'} predictor held "
        f"{format_list(phrases, '; ')}."
    )


def _describe_departures_and_outliers(solution: Solution, diagnostics: Mapping[str, Any]) -> list[str]:
    """Return the sentences on the terms that `departures="auto"` added, if any."""
    sentences = []
    if departures := describe_departures(solution):
        sentences.append(
            "Further random effects let these vary as far as the data showed: "
            f"{format_list(departures, '; ')}."
        )
    if solution.posterior.model.allows_outliers:
        outliers = format_count(len(diagnostics["outliers"]), "count") if diagnostics["outliers"] else "none"
        sentences.append(
            "A published count that the other counts predicted far too poorly was given a wide effect of "
            f"its own (normal with standard deviation {OUTLIER_SD:g}); this applied to {outliers}."
        )
    return sentences


def _describe_priors(solution: Solution) -> str:
    """Return the sentence that lists each distinct prior, with the parameters that have it."""
    model = solution.posterior.model
    names_by_prior: dict[str, list[str]] = {}
    for hyper, _ in model.compute_hyper_marginals(np.zeros((1, len(model.hypers)))):
        is_squared = isinstance(hyper, priors.Scale) and hyper.power == 2
        name = f"the square root of {hyper.name}" if is_squared else hyper.name
        names_by_prior.setdefault(_describe_prior(hyper), []).append(name)
    departure_sd_names = {
        hyper.name
        for plan, term in zip(solution.latent.plans, model.terms, strict=True)
        if plan.origin == "departure"
        for hyper in term.hypers
        if hyper.name.startswith("sigma")
    }
    phrases = [f"normal with standard deviation {model.prior_sd:g} for the standardised coefficients"]
    for prior, names in names_by_prior.items():
        if departure_sd_names and departure_sd_names <= set(names):
            names = [name for name in names if name not in departure_sd_names]
            names.append("the standard deviations of the further effects")
        phrases.append(f"{prior} for {format_list(names)}")
    return f"Priors were {format_list(phrases, '; ')}."


def _describe_prior(hyper: priors.Hyperparameter) -> str:
    """Return a phrase for the prior of `hyper`, to be followed by "for" and its name."""
    if isinstance(hyper, priors.Scale):
        return f"exponential with probability 0.01 of exceeding {np.log(100) / hyper.rate:.3g}"
    if isinstance(hyper, priors.MixingProportion):
        density = np.exp(hyper.compute_log_prior(_LOWER_HALF_THETA_GRID))
        probability = hyper.mass * np.trapezoid(density, _LOWER_HALF_THETA_GRID)
        return f"penalised-complexity, with P(phi < 0.5) = {probability:.2g} before truncation at 1,"
    if isinstance(hyper, priors.Proportion):
        return "uniform"
    if isinstance(hyper, priors.Correlation):
        if hyper.shape == 1:
            return "uniform"
        return f"LKJ, with a beta({hyper.shape:g}, {hyper.shape:g}) margin on (−1, 1),"
    lower, upper = hyper.transform(_CENTRAL_95_THETA)
    # A frozen SciPy distribution has its name in `dist.name`.
    scipy_family = getattr(getattr(hyper, "distribution", None), "dist", None)
    name = getattr(scipy_family, "name", "a distribution")
    return f"{name}, with 95% of its mass from {lower:.3g} to {upper:.3g},"
