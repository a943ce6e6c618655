"""Rate ratios with descriptive labels in place of the design matrix's column names."""

import re

import pandas as pd

from cenpois_spatial._utils.columns import factorize_sorted, has_column
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.ages import argsort_if_ages
from cenpois_spatial.terms import Solution

# A coefficient of a spline or polynomial basis, such as "bs(x, df=4)[1]".
_BASIS_PATTERN = re.compile(r"(?<!\w)(bs|cr|cs|cc|poly)\(")
# A treatment contrast, such as "sex[T.Male]" or "C(code)[T.2]". The groups are the column and the level.
_CONTRAST_PATTERN = re.compile(r"(?:C\()?([^\[\]():]+)\)?\[T\.((?:(?!\]:).)*)\]", re.DOTALL)


def label_rate_ratios(solution: Solution, rate_ratios: pd.DataFrame) -> pd.DataFrame:
    """Return the interpretable rows of `rate_ratios`, with "sex[T.Male]" labelled "sex: Male vs Female".

    The intercept, basis coefficients and the linear parts of smooth terms have no meaning on their own, so
    they are dropped.
    """
    problem = solution.problem
    smooth_columns = [
        plan.columns[0] for plan in solution.latent.plans if len(plan.columns) == 1 and not plan.multipliers
    ]
    basis_names = filter(_BASIS_PATTERN.search, rate_ratios.index)
    table = rate_ratios.drop(index=["Intercept", *smooth_columns, *basis_names], errors="ignore")
    # A coefficient that is not a contrast is its own term, with the level None.
    names_by_term: dict[str, dict[str | None, str]] = {}
    for name in table.index:
        match = _CONTRAST_PATTERN.fullmatch(name)
        term, level = match.groups() if match and has_column(problem.table, match[1]) else (name, None)
        names_by_term.setdefault(term, {})[level] = name
    labels = {**_label_term(problem, term, name_by_level) for term, name_by_level in names_by_term.items()}
    return table.loc[list(labels)].rename(index=labels)


def _label_term(problem: Problem, term: str, name_by_level: dict[str | None, str]) -> dict[str, str]:
    """Return the label of each of a term's coefficients by coefficient name, in display order."""
    if None not in name_by_level:
        values = factorize_sorted(problem.table[term].array[problem.is_fitted])[1]
        levels = [str(values[i]) for i in argsort_if_ages(term, values)]
        reference_levels = [level for level in levels if level not in name_by_level]
        if len(reference_levels) == 1 and len(levels) == len(name_by_level) + 1:
            return {
                name_by_level[level]: f"{term}: {level} vs {reference_levels[0]}"
                for level in levels
                if level in name_by_level
            }
    return {name: _format_interaction(name) for name in name_by_level.values()}


def _format_interaction(name: str) -> str:
    """Return "sex[T.Male]:race[T.Black]" as "sex: Male × race: Black", and any other `name` unchanged."""
    factors = name.split(":")
    if len(factors) == 1:
        return name
    labels = []
    for factor in factors:
        if match := _CONTRAST_PATTERN.fullmatch(factor):
            labels.append(f"{match[1]}: {match[2]}")
        elif factor.isidentifier():
            labels.append(factor)
        else:
            return name
    return " × ".join(labels)
