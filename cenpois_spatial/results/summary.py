"""The summary of a fit, as text or HTML."""

from collections.abc import Mapping, Sequence
from html import escape
from textwrap import TextWrapper
from typing import Any

import pandas as pd

from cenpois_spatial.engine.linalg.solvers import advise_on_solver
from cenpois_spatial.engine.model.structures.independent import Independent
from cenpois_spatial.engine.model.structures.ordered import FirstOrderWalk, SecondOrderWalk
from cenpois_spatial.engine.model.structures.spatial import Bym2, Icar, Leroux
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.term_labels import describe_departures, list_formula_terms
from cenpois_spatial.terms import Solution
from cenpois_spatial.terms.model_spec import SPATIAL_STRUCTURES, TEMPORAL_STRUCTURES

_LINE_WIDTH = 120
_MAX_LISTED_OUTLIERS = 3
_FLOAT_FORMAT = "{:.4g}"
_FAMILY_TITLES = {"poisson": "Poisson", "negbin": "negative binomial"}
_STRUCTURE_TITLES = {
    Bym2: "BYM2",
    Icar: "Besag",
    Leroux: "Leroux",
    Independent: "independent",
    FirstOrderWalk: "first-order random walk",
    SecondOrderWalk: "second-order random walk",
}


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by the singular or plural of `noun`, such as "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_list(items: Sequence[object], separator: str = ", ") -> str:
    """Return `items` as "a, b and c". Any other `separator` also precedes the "and", as in "a; b; and c"."""
    *leading_items, last_item = map(str, items)
    if not leading_items:
        return last_item
    last_separator = separator if separator != ", " and len(leading_items) > 1 else " "
    return f"{separator.join(leading_items)}{last_separator}and {last_item}"


def get_family_title(family: str) -> str:
    """Return the name of the likelihood `family` for prose, such as "negative binomial" for "negbin"."""
    return _FAMILY_TITLES.get(family, family)


def format_hidden_share(diagnostics: Mapping[str, Any]) -> str:
    """Return the number and percentage of hidden rows with a verb, such as "12 (40%) were"."""
    hidden_count, share = diagnostics["rows_hidden"], diagnostics["share_hidden"]
    # Decimals keep a share from being rounded to 0% or 100%.
    decimal_count = 0 if 0.01 < share < 0.99 else 2
    return f"{hidden_count:,} ({share:.{decimal_count}%}) {'was' if hidden_count == 1 else 'were'}"


def format_excluded_rows(diagnostics: Mapping[str, Any]) -> str:
    """Return the number of excluded rows for each reason, or "" if no row was excluded."""
    row_counts = diagnostics["rows_left_out"]
    return "; ".join(
        f"{format_count(row_count, 'row')} ({reason})" for reason, row_count in row_counts.items()
    )


def format_totals_used(diagnostics: Mapping[str, Any]) -> str:
    """Return the number of totals that the fit used, such as "51 published totals", or "" if none."""
    total_count = (diagnostics.get("totals") or {}).get("used")
    return format_count(total_count, "published total") if total_count else ""


def build_facts(solution: Solution, diagnostics: Mapping[str, Any]) -> dict[str, str]:
    """Return the opening lines of the summary by heading: the model, the data and the convergence."""
    term_descriptions = [f"{plan.name}: {plan.description}" for plan in list_formula_terms(solution)]
    totals_used = format_totals_used(diagnostics)
    one_sided_levels = [*diagnostics.get("hidden_levels", []), *diagnostics.get("unbounded_levels", [])]
    caution = "The counts stop at a threshold, so rows with small counts may be absent from the table."
    facts = {
        "Formula": solution.problem.formula,
        "Model": _describe_model(diagnostics),
        "Terms": "; ".join(term_descriptions),
        "Also free to vary": "; ".join(describe_departures(solution)),
        "Counts": _describe_counts(diagnostics),
        "Outliers": _describe_outliers(diagnostics["outliers"]),
        "Rates": Study(solution.problem).unit,
        "Totals": f"{totals_used} over hidden counts" if totals_used else "",
        "Map": _describe_map(diagnostics) if "areas" in diagnostics else "",
        "Strata": ", ".join(map(str, diagnostics["strata"])),
        "Left out": format_excluded_rows(diagnostics),
        "Caution": caution if diagnostics.get("may_lack_small_rows") else "",
        "Bounded on one side only": "; ".join(one_sided_levels),
    }
    facts = {heading: text for heading, text in facts.items() if text}
    return (
        facts
        | diagnostics.get("decisions", {})
        | {"Fit": _describe_computation(diagnostics, len(solution.problem.low))}
    )


def _describe_model(diagnostics: Mapping[str, Any]) -> str:
    phrases = [f"censored {get_family_title(diagnostics['family'])}"]
    if spatial := diagnostics["spatial"]:
        phrases.append(f"{_STRUCTURE_TITLES[SPATIAL_STRUCTURES[spatial]]} area effects")
    if temporal := diagnostics["temporal"]:
        phrases.append(f"{_STRUCTURE_TITLES[TEMPORAL_STRUCTURES[temporal]]} in time")
    if interaction := diagnostics["interaction"]:
        phrases.append(f"type {interaction} interaction")
    return ", ".join(phrases)


def _describe_counts(diagnostics: Mapping[str, Any]) -> str:
    text = f"{diagnostics['rows_exact']:,} exact, {diagnostics['rows_hidden']:,} hidden"
    text += f" ({diagnostics['share_hidden']:.0%})"
    if predicted_count := diagnostics["rows_predicted"]:
        text += f", {predicted_count:,} predicted only"
    return text


def _describe_outliers(row_labels: Sequence[str]) -> str:
    if not row_labels:
        return ""
    listing = "; ".join(row_labels[:_MAX_LISTED_OUTLIERS])
    if len(row_labels) > _MAX_LISTED_OUTLIERS:
        listing += f"; and {len(row_labels) - _MAX_LISTED_OUTLIERS:,} more"
    return f"{format_count(len(row_labels), 'count')} far from the rest of the model ({listing})"


def _describe_map(diagnostics: Mapping[str, Any]) -> str:
    text = format_count(diagnostics["areas"], "area")
    if diagnostics["components"] < diagnostics["areas"]:
        text += f" in {format_count(diagnostics['components'], 'component')}"
        text += f", with {format_count(diagnostics['islands'], 'island')}"
    return text


def _describe_computation(diagnostics: Mapping[str, Any], row_count: int) -> str:
    seconds = diagnostics["seconds"]
    duration = f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"
    status = "converged" if diagnostics["converged"] else "DID NOT CONVERGE"
    text = f"{status} in {duration} s, with {diagnostics['solver']}"
    return f"{text}. {advice}" if (advice := advise_on_solver(row_count)) else text


def format_summary(facts: Mapping[str, str], tables: Mapping[str, pd.DataFrame]) -> str:
    """Return `facts` as aligned, wrapped lines of text, followed by `tables` under their titles."""
    indent = max(map(len, facts)) + len(": ")
    wrapper = TextWrapper(
        _LINE_WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    fact_lines = [wrapper.fill(f"{heading + ':':<{indent}}{text}") for heading, text in facts.items()]
    table_blocks = [
        f"{title}\n{table.to_string(float_format=_FLOAT_FORMAT.format)}" for title, table in tables.items()
    ]
    return "\n\n".join(["\n".join(fact_lines), *table_blocks])


def format_summary_html(facts: Mapping[str, str], tables: Mapping[str, pd.DataFrame]) -> str:
    """Return `facts` and `tables` as an HTML fragment for a notebook."""
    style = 'style="text-align: left"'
    fact_rows = "".join(
        f"<tr><th {style}>{escape(heading)}</th><td {style}>{escape(text)}</td></tr>"
        for heading, text in facts.items()
    )
    table_blocks = "".join(
        f"<p><b>{escape(title)}</b></p>{table.to_html(float_format=_FLOAT_FORMAT.format, border=0)}"
        for title, table in tables.items()
    )
    # These classes stop MathJax from reading dollar signs as delimiters.
    return f'<div class="tex2jax_ignore mathjax_ignore"><table>{fact_rows}</table>{table_blocks}</div>'
