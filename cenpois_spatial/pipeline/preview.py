"""The lines that the command prints about a file before it is fitted."""

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.censoring import parse_count_intervals
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.errors import format_values
from cenpois_spatial.geography.ids import IdIndex
from cenpois_spatial.geography.states import STATES_AND_DC
from cenpois_spatial.pipeline.notes import describe_columns
from cenpois_spatial.pipeline.plan import Plan
from cenpois_spatial.results.summary import format_count, format_summary

_MAX_LISTED_RANGES = 3


def format_preview(plan: Plan) -> str:
    """Return a summary of the file, its cells, the map and the model."""
    data, spec, export = plan.data, plan.spec, plan.counts.export
    ids = data[spec.area].to_numpy() if spec.area else None
    low, high = parse_count_intervals(
        data, parse_formula(spec.formula).response, spec.censoring_spec, row_labels=ids
    )
    lines = {
        "File": plan.counts.name,
        **describe_columns(plan),
        "Cells": _format_cells(low, high),
        **plan.counts.decisions,
    }
    if export:
        lines["File"] += f", a WONDER export ({export.footer.dataset or 'without its footer'})"
    if plan.gdf is not None:
        lines["Map"] = _format_map(plan.gdf, data, spec.area)
    lines["Model"] = _format_model(plan)
    if spec.totals is not None and (low < high).any():
        lines["Totals"] = f"{sum(map(len, spec.totals)):,} published, to narrow the hidden counts"
    if excluded := _format_excluded_rows(plan, has_count=~np.isnan(low)):
        lines["Left out"] = excluded
    return format_summary(lines, {})


def _format_cells(low: np.ndarray, high: np.ndarray) -> str:
    row_counts = pd.DataFrame({"low": low, "high": high})[low < high].value_counts()
    phrases = [
        f"{row_count:,} hidden in {lower:.0f} {'or more' if upper == np.inf else f'to {upper:.0f}'}"
        for (lower, upper), row_count in row_counts.head(_MAX_LISTED_RANGES).items()
    ]
    if len(row_counts) > _MAX_LISTED_RANGES:
        phrases.append(f"{row_counts.iloc[_MAX_LISTED_RANGES:].sum():,} hidden in other ranges")
    return f"{len(low):,}, of which {(low == high).sum():,} exact, {', '.join(phrases) or 'none hidden'}"


def _format_map(gdf: pd.DataFrame, data: pd.DataFrame, area: str | None) -> str:
    text = format_count(len(gdf), "area")
    if "state" in gdf and "state_fips" in gdf:
        states = gdf["state"].unique()
        text += (
            f", in {'the whole country' if len(states) == len(STATES_AND_DC) else format_values(states, 4)}"
        )
    if empty_count := int((IdIndex(data[area].dropna().unique()).find_indices(gdf[area]) < 0).sum()):
        text += f"; {empty_count:,} without rows"
    return text


def _format_model(plan: Plan) -> str:
    data, spec, phrases = plan.data, plan.spec, [plan.spec.formula]
    if exposure := spec.population or spec.expected:
        phrases.append(f"with the exposure {exposure}")
    if spec.time:
        phrases.append(f"in space and time ({data[spec.time].nunique()} values of {spec.time})")
    elif "year" in data and "year" not in plan.by and data["year"].nunique() > 1:
        phrases.append("one map for all years")
    if plan.by:
        phrases.append(f"for each {', '.join(plan.by)}")
    return ", ".join(phrases)


def _format_excluded_rows(plan: Plan, has_count: np.ndarray) -> str:
    """Return the number of rows that will not be fitted, each counted under its first reason."""
    data, spec, masks = plan.data, plan.spec, {"no count": ~has_count}
    if plan.gdf is not None:
        masks["not on the map"] = IdIndex(plan.gdf[spec.area]).find_indices(data[spec.area]) < 0
    if (exposure := spec.population or spec.expected) in data:
        masks[f"no {exposure}"] = pd.to_numeric(data[exposure], errors="coerce").isna().to_numpy()
    is_counted, phrases = np.zeros(len(data), dtype=bool), []
    for reason, mask in masks.items():
        if row_count := int((mask & ~is_counted).sum()):
            phrases.append(f"{format_count(row_count, 'row')} ({reason})")
        is_counted |= mask
    return "; ".join(phrases)
