"""Plain-language descriptions of a model's terms and hyperparameters."""

import re

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.terms import Solution
from cenpois_spatial.terms.axes import ROW_COLUMN, get_column_role
from cenpois_spatial.terms.term_plan import INTERACTION_SUFFIX, SPATIAL_SUFFIX, TEMPORAL_SUFFIX, TermPlan

# The subject of the terms that `spatial=`, `temporal=` and `interaction=` add, by `TermPlan.suffix`.
_SHORTHAND_SUBJECTS = {
    SPATIAL_SUFFIX: "between areas",
    TEMPORAL_SUFFIX: "over time",
    INTERACTION_SUFFIX: "of areas' own trends",
}
# The description of a hyperparameter, by the start of its name.
_HYPER_DESCRIPTIONS = {
    "sigma": "Spread",
    "phi": "Spatial share of the spread",
    "rho": "Likeness of neighbours in the spread",
    "cor": "Correlation",
}


def list_formula_terms(solution: Solution) -> list[TermPlan]:
    """Return the formula's latent terms, and the slope terms that second-order random walks add."""
    return [plan for plan in solution.latent.plans if plan.origin in ("formula", "slope")]


def describe_departures(solution: Solution) -> list[str]:
    """Return a phrase for what each departure term lets vary, with the row-level term last."""
    plans = [plan for plan in solution.latent.plans if plan.origin == "departure"]
    plans.sort(key=lambda plan: plan.columns == [ROW_COLUMN])
    return [_describe_departure(solution.problem, plan) for plan in plans]


def _describe_departure(problem: Problem, plan: TermPlan) -> str:
    """Return a phrase such as "the differences by age from area to area"."""
    if plan.columns == [ROW_COLUMN]:
        return "each cell's own rate"
    roles = {get_column_role(problem, column) for column in plan.columns}
    first_stratum, *other_strata = [name for name in plan.columns if get_column_role(problem, name) is None]
    phrases = [f"across {name}" for name in other_strata]
    if "area" in roles:
        phrases.append("from area to area")
    if "time" in roles:
        phrases.append("over time")
    return f"the differences by {first_stratum} {' and '.join(phrases)}".rstrip()


def build_hyper_labels(solution: Solution) -> dict[str, str]:
    """Return the label of each hyperparameter by name, in the model's order."""
    model = solution.posterior.model
    labels = {hyper.name: f"Extra variation of counts ({hyper.name})" for hyper in model.likelihood.hypers}
    for plan, term in zip(solution.latent.plans, model.terms, strict=True):
        labels |= {
            hyper.name: _format_hyper_label(solution.problem, plan, hyper.name) for hyper in term.hypers
        }
    return {hyper.name: labels[hyper.name] for hyper in model.hypers}


def _format_hyper_label(problem: Problem, plan: TermPlan, name: str) -> str:
    """Return the label of the hyperparameter `name` of the term `plan`: "Spread over time (sigma_time)"."""
    if plan.origin == "departure":
        subject = f"of {_describe_departure(problem, plan)}"
    else:
        subject = f"of {plan.name}" if plan.suffix is None else _SHORTHAND_SUBJECTS[plan.suffix]
    symbol = re.split(r"[\d_\[]", name)[0]
    label = f"{_HYPER_DESCRIPTIONS.get(symbol, symbol)} {subject}"
    # The name of a hyperparameter of particular levels has the form "symbol[term][levels]".
    if levels := name.partition(f"[{plan.name}]")[2][1:-1]:
        label += f": {levels}"
    return label if plan.suffix is None else f"{label} ({name})"
