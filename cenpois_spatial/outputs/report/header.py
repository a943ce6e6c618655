"""The header of the report: the main findings and the description of the data."""

import re
from collections.abc import Iterator

from cenpois_spatial.outputs.labels import format_period, format_response
from cenpois_spatial.outputs.plots.area_tables import get_indexed_areas
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.outputs.report.formatting import (
    Sentence,
    count_extreme_probabilities,
    format_count_or_none,
    format_estimate,
    group_into_paragraphs,
)
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.summary import format_count, format_hidden_share, format_list, format_totals_used

# The labels of years, months and other spans, but not those of days or of numbered steps.
_SPAN_LABEL = re.compile(r"\d{4}(?!-\d\d-)|\D")
_DISTRICT_OF_COLUMBIA_FIPS = "11"
# A censoring interval with a larger upper bound is unbounded.
_MAX_FINITE_BOUND = 1e17


def build_findings(context: ReportContext) -> list[str]:
    """Return the opening paragraphs: the region's latest rate, and how many areas differ from it."""
    return group_into_paragraphs([*_describe_region_rate(context), *_describe_area_risks(context)])


def _format_sentence_start(context: ReportContext) -> str:
    """Return the start of a sentence about the latest time, such as "In 2019, the"."""
    label = context.latest_time_label
    if not label:
        return "The"
    return f"In {label}, the" if _SPAN_LABEL.match(label) else f"For {context.study.time_column} {label}, the"


def _describe_region_rate(context: ReportContext) -> Iterator[Sentence]:
    """Yield the region's rate at the latest time, for each cause."""
    if not context.has_rates:
        return
    rates = context.compute_rates([*context.by_cause, *context.by_time])
    measure = "age-adjusted rate" if context.adjustment.is_applied else "rate"
    if ages := TableMetadata.from_table(rates).ages:
        measure += f" at {ages}"
    unit = context.study.unit if context.study.unit == "%" else f" {context.study.unit}"
    subject = f"{_format_sentence_start(context)} {measure} in {context.region_name}"
    for prefix, rows in context.split_by_cause(context.select_latest_rows(rates)):
        estimate, interval = format_estimate(rows.iloc[0])
        yield Sentence(prefix, f"{subject} was {estimate}{unit} (95% interval {interval}).")


def _describe_area_risks(context: ReportContext) -> Iterator[Sentence]:
    """Yield the numbers of areas whose latest risk is very probably high or low, for each cause."""
    study = context.study
    if study.map is None or len(study.area_ids) < 2:
        return
    if context.has_rates:
        subject = f"Allowing for {format_list(study.strata)}, it" if study.strata else "It"
        baseline = "this"
    else:
        subject = f"{_format_sentence_start(context)} risk"
        baseline = f"in {context.region_name}" if context.by_time else "expected"
    for prefix, rows in context.split_by_cause(context.select_latest_rows(get_indexed_areas(context.fit))):
        higher_count, lower_count = count_extreme_probabilities(rows.get("period_p_exceed", rows["p_exceed"]))
        denominator = f"of the {len(rows):,} {context.geography.areas}"
        if higher_count or lower_count:
            comparison = (
                f"very probably higher than {baseline} in {format_count_or_none(higher_count)} "
                f"{denominator}, and lower in {format_count_or_none(lower_count)}"
            )
        else:
            comparison = f"not clearly higher or lower than {baseline} in any {denominator}"
        yield Sentence(prefix, f"{subject} was {comparison}.")


def build_data_description(context: ReportContext) -> dict[str, str]:
    """Return the entries that describe the data, by heading. Entries without a value are omitted."""
    study, diagnostics = context.study, context.diagnostics
    about, decisions = diagnostics.get("about", {}), diagnostics.get("decisions", {})
    parts_by_heading = {
        "What": [
            about.get("what") or format_response(study),
            *map(str, about.get("group", {}).values()),
            "" if study.outcomes is None else f"for {format_list(list(study.outcomes))}",
        ],
        "Where": [
            about.get("where") or context.geography.region.removeprefix("the "),
            _describe_area_count(context),
        ],
        "When": [about.get("when") or format_period(study)],
        "Who": [about.get("who"), f"by {format_list(study.strata)}" if study.strata else ""],
        "Unit": [_describe_unit(context)],
        "Hidden": [_describe_censoring(context)],
        "Unusual": [_describe_outlier_count(context)],
        "Populations": [decisions.get("Populations")],
        "Period": [decisions.get("Period")],
        "Source": [about.get("source") or about.get("file")],
    }
    entries = {}
    for heading, parts in parts_by_heading.items():
        if text := ", ".join(filter(None, parts)):
            # The source may be a file name, whose case must be preserved.
            entries[heading] = text if heading == "Source" else text[0].upper() + text[1:]
    return entries


def _describe_area_count(context: ReportContext) -> str:
    study, geography = context.study, context.geography
    if study.map is None:
        return ""
    if geography.area == "state" and _DISTRICT_OF_COLUMBIA_FIPS in study.area_ids:
        return f"{len(study.area_ids) - 1:,} {geography.areas} and DC"
    return f"{len(study.area_ids):,} {geography.areas}"


def _describe_unit(context: ReportContext) -> str:
    """Return the unit of rates, with the standard population and the ages of any adjustment."""
    label = context.study.format_rate_label()
    if not context.adjustment.is_applied:
        return label
    metadata = TableMetadata.from_table(context.compute_rates([]))
    age_suffix = f" over {metadata.ages} only" if metadata.ages else ""
    return f"{label}, age-adjusted to the {metadata.standard}{age_suffix}"


def _describe_outlier_count(context: ReportContext) -> str:
    if not (outliers := context.diagnostics["outliers"]):
        return ""
    return f"{format_count(len(outliers), 'count')} far from the rest, listed with the checks."


def _describe_censoring(context: ReportContext) -> str:
    """Return the publisher's censoring rule, the share of censored counts and their use in the model."""
    diagnostics = context.diagnostics
    all_counts = format_count(diagnostics["rows_hidden"] + diagnostics["rows_exact"], "count")
    if not diagnostics["rows_hidden"]:
        return f"None of the {all_counts} was hidden."
    ranges = [
        f"{low:,.0f} or more" if high > _MAX_FINITE_BOUND else f"{low:,.0f} to {high:,.0f}"
        for low, high in context.study.hidden_ranges
    ]
    inferred_rule = f"The publisher hid counts of {format_list(ranges)}." if ranges else ""
    rule = diagnostics.get("about", {}).get("hidden", inferred_rule)
    totals_clause = f" and {totals}" if (totals := format_totals_used(diagnostics)) else ""
    return (
        f"{rule} Of {all_counts}, {format_hidden_share(diagnostics)} hidden. The model uses the range that "
        f"each lies in{totals_clause}. No figure here is a hidden count."
    ).strip()
