"""What was inferred about a file and decided about it, as the notes that its fit keeps."""

from pathlib import Path
from typing import Any

from cenpois_spatial.demography.standards import compute_age_weights, parse_custom_weights
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.pipeline.description import describe_selection
from cenpois_spatial.pipeline.plan import Plan
from cenpois_spatial.readers.tables import read_table
from cenpois_spatial.schema.labels import is_unknown_label


def build_notes(plan: Plan) -> dict[str, Any]:
    """Return the entries that `fit_file` adds to a fit's diagnostics.

    It also validates the options of the results, so that an error in them does not waste a fit.
    """
    decisions = dict(plan.counts.decisions)
    methods = list(decisions.values())
    if plan.by:  # The figures and dates in the decisions are not those of one group.
        decisions = {topic: f"For the whole table: {text}" for topic, text in decisions.items()}
        methods.append(f"The table was split by {' and '.join(plan.by)}, and each part was fitted apart.")
    return {
        "about": describe_selection(plan),
        "decisions": describe_columns(plan) | decisions,
        "methods": methods,
        "adjustment": _resolve_age_adjustment(plan),
    }


def describe_columns(plan: Plan) -> dict[str, str]:
    """Return a sentence on which of the file's columns has which role. An export needs none."""
    counts = plan.counts
    if counts.export:
        return {}
    columns_by_role = {
        "areas": counts.area_column.source_columns or [counts.area],
        "populations" if plan.spec.population else "expected counts": [counts.exposure],
        "times": [plan.spec.time or ""],
    }
    phrases = [f"Counts in {counts.get_original_name(counts.count)}"]
    for role, columns in columns_by_role.items():
        if names := [name for name in map(counts.get_original_name, columns) if name in counts.file_columns]:
            phrases.append(f"{role} in {' and '.join(names)}")
    return {"Columns": ", ".join(phrases) + "."}


def _resolve_age_adjustment(plan: Plan) -> dict[str, Any]:
    """Return the `age` and the `standard` of the default adjusted rates, or nothing if there are none."""
    options = plan.options
    is_requested = options.standard is not None or options.age
    if plan.age is None or plan.spec.population is None:
        if is_requested:
            raise DataError(
                "Age-adjusted rates need populations and a column of ages: name it with ",
                Option("age"),
                ".",
                code="no_age_column",
            )
        return {}
    standard = "us2000" if options.standard is None else options.standard
    if hasattr(standard, "read") or (
        isinstance(standard, str | Path) and Path(standard).expanduser().is_file()
    ):
        standard = read_table(standard, encoding=options.encoding, decimal=options.decimal)
    ages = [age for age in plan.data[plan.age].dropna().unique() if not is_unknown_label(age)]
    try:
        compute_age_weights(ages, standard, plan.age)
    except DataError:
        if is_requested:
            raise
        return {}  # The results give the reason where they would have been adjusted.
    if not isinstance(standard, str):
        standard = {str(label): float(weight) for label, weight in parse_custom_weights(standard).items()}
    return {"age": plan.age, "standard": standard}
