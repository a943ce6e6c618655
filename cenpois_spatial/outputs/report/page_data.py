"""Serialisation of the areas, their geometry, their indicators and the charts for the page's scripts.

Only values that the page shows are included, because any other column could reveal a censored count.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike

from cenpois_spatial.geography import name_keys
from cenpois_spatial.geography.states import POSTAL_CODES, parse_state_code
from cenpois_spatial.outputs.labels import format_convergence_suffix, format_heading
from cenpois_spatial.outputs.plots.area_tables import get_area_key, pivot_by_area
from cenpois_spatial.outputs.plots.charts import select_line_colors
from cenpois_spatial.outputs.plots.curves import Chart, compute_time_positions
from cenpois_spatial.outputs.plots.fit_maps import get_fit_layout
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.plots.layout import Layout, has_geometry
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.outputs.report.formatting import MAX_DECIMALS
from cenpois_spatial.outputs.report.indicators import MAX_VALUES_BY_TIME, Indicator
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.time_labels import format_time_labels

type ArraysByColumn = dict[str, np.ndarray]

# Integer coordinates along the map's longer side, which are fine enough for the maximum zoom.
_MAP_RESOLUTION = 20_000
# Larger integers are clipped, so that their cumulative sums are exact in JavaScript's numbers.
_MAX_ENCODED_INTEGER = 1e12
# A probability is stored as the midpoint of its bin. That preserves its nearest percent, and its side of
# 5% and 95%.
_PROBABILITY_BIN_COUNT = 200
_FIXED_DECIMALS = {"probability": 4, "rank": 0, "coverage": 0}
# In a large page, only these indicators have tie-breaks, and the others use those of the relative risk.
# That saves a quarter of the page's size.
_ALWAYS_TIE_BROKEN_KEYS = ("period_rr", "adjusted_rate")
# Values that would print as integers within a smaller range, as life expectancies do, get one decimal.
_MIN_INTEGER_RANGE = 15


def build_page_data(context: ReportContext, indicators: list[Indicator]) -> dict[str, Any]:
    """Return the JSON object that the scripts read as `data`."""
    study, attributes = context.study, context.area_attributes.to_dict("list")
    names, states = attributes.get("name"), attributes.get("state")
    return {
        "idColumn": str(get_area_key(study)),
        "ids": list(map(str, study.area_ids)),
        "names": names,
        "states": states,
        "postalCodes": {
            name: POSTAL_CODES.get(parse_state_code(name) or "")
            for name in dict.fromkeys(states or names or ())
        },
        "abbreviations": name_keys.ABBREVIATIONS,
        "countySuffixes": name_keys.COUNTY_WORDS,
        "labels": {
            "area": context.geography.area,
            "areas": context.geography.areas,
            "region": context.region_heading,
            "time": format_heading(study.time_column or ""),
        },
        "times": format_time_labels(study.times) if context.by_time else [],
        "latestTime": context.latest_time_label,
        "indicators": [*_serialize_indicator(context, indicator) for indicator in indicators],
        "map": _serialize_layout(get_fit_layout(context.fit)) if has_geometry(study.map) else None,
    }


def serialize_chart(chart: Chart) -> dict[str, Any]:
    """Return `chart` as the argument of `createChart` in chart.js."""
    lines = []
    for line, color in zip(chart.lines, select_line_colors(len(chart.lines)), strict=True):
        points = np.nan_to_num(np.column_stack([line.x, line.y, line.lower, line.upper, line.is_solid]))
        lines.append({"name": line.name, "color": color, "points": points.round(MAX_DECIMALS).tolist()})
    return {
        "title": chart.title,
        "xLabel": chart.x_label,
        "yLabel": chart.y_label,
        "lines": lines,
        "xTicks": list(chart.x_ticks.items()) or None,
        "isRatio": chart.is_ratio,
        "isLog": chart.is_log,
    }


def _serialize_indicator(context: ReportContext, indicator: Indicator) -> Iterator[dict[str, Any]]:
    """Yield one JSON object for each cause and stratum level of `indicator`."""
    study, legend_suffix = context.study, format_convergence_suffix(context.fit)
    panel_keys, pivoted_values = pivot_by_area(study, indicator.area_values)
    area_arrays = dict(zip(indicator.area_values, pivoted_values, strict=True))
    region_arrays = _align_region_values(indicator.region_values, panel_keys)
    time_axis, time_indices = _build_indicator_time_axis(
        study, panel_keys, is_forecast=bool(indicator.fixed_period)
    )
    empty_labels = [""] * len(panel_keys)
    causes = panel_keys[study.outcome].astype(str) if study.outcome in panel_keys else empty_labels
    levels = panel_keys[indicator.stratum].astype(str) if indicator.stratum else empty_labels
    group_codes, groups = pd.MultiIndex.from_arrays([causes, levels]).factorize()
    for code, (cause, level) in enumerate(groups):
        panel_indices = np.full(1 if time_axis is None else len(time_axis), -1)
        panel_indices[time_indices[group_codes == code]] = np.flatnonzero(group_codes == code)
        area_values = _take_panels(area_arrays, panel_indices)
        yield {
            "key": indicator.key,
            "name": indicator.name,
            "description": indicator.description,
            "format": indicator.value_format,
            "isAlwaysListed": indicator.is_always_listed,
            "fixedPeriod": indicator.fixed_period,
            "baseline": indicator.baseline,
            "notes": indicator.notes,
            "cause": cause,
            "stratum": format_heading(indicator.stratum or ""),
            "level": level,
            "timeAxis": None if time_axis is None else list(zip(time_axis, time_axis.index, strict=True)),
            "scale": _serialize_scale(indicator.layer, area_values["value"], legend_suffix),
            **_serialize_values(indicator, area_values, _take_panels(region_arrays, panel_indices)),
        }


def _build_indicator_time_axis(
    study: Study, panel_keys: pd.DataFrame, is_forecast: bool
) -> tuple[pd.Series | None, np.ndarray]:
    """Return the x position of each time by its label, and each panel's index on that axis.

    If `panel_keys` has no time column, the axis is None and all indices are 0.
    """
    if study.time_column not in panel_keys:
        return None, np.zeros(len(panel_keys), dtype=int)
    times = pd.Index(panel_keys[study.time_column])
    if is_forecast:
        positions = compute_time_positions(study, times.unique()).iloc[-len(times.unique()) :]
    else:
        positions = compute_time_positions(study)
    return positions, positions.index.get_indexer(format_time_labels(times))


def _align_region_values(region_values: pd.DataFrame | None, panel_keys: pd.DataFrame) -> ArraysByColumn:
    """Return each column of `region_values` with shape (panels, 1), as if the region were one area."""
    if region_values is None:
        return {}
    rows = region_values
    if len(panel_keys.columns):
        rows = panel_keys.merge(region_values.reset_index(), how="left", on=list(panel_keys))
    return {column: rows[[column]].to_numpy(dtype=float) for column in region_values}


def _take_panels(arrays: ArraysByColumn, panel_indices: np.ndarray) -> ArraysByColumn:
    """Return the rows `panel_indices` of each array, with a row of NaN for the index -1."""
    is_absent = panel_indices[:, None] < 0
    return {column: np.where(is_absent, np.nan, array[panel_indices]) for column, array in arrays.items()}


def _serialize_values(
    indicator: Indicator, area_values: ArraysByColumn, region_values: ArraysByColumn
) -> dict[str, Any]:
    """Return the values, of shape (times, areas), as integers in units of their last printed decimal."""
    estimates, value_format = area_values["value"], indicator.value_format
    if value_format in _FIXED_DECIMALS:
        decimals = _FIXED_DECIMALS[value_format]
    else:
        decimals = _choose_decimals(estimates) + (1 if value_format == "effect" else 0)
    if value_format == "probability":
        area_values = {"value": (np.floor(_PROBABILITY_BIN_COUNT * estimates) + 0.5) / _PROBABILITY_BIN_COUNT}
    area_integers, region_integers = (
        {column: np.round(array * 10**decimals) for column, array in arrays.items()}
        for arrays in (area_values, region_values)
    )
    has_tie_breaks = estimates.size <= MAX_VALUES_BY_TIME or indicator.key in _ALWAYS_TIE_BROKEN_KEYS
    return {
        "decimals": decimals,
        "areaValues": {column: _encode_deltas(array) for column, array in area_integers.items()},
        "regionValues": {column: _encode_deltas(array) for column, array in region_integers.items()} or None,
        "tieBreaks": _compute_tie_breaks(estimates, area_integers["value"]) if has_tie_breaks else None,
    }


def _compute_tie_breaks(values: np.ndarray, rounded_values: np.ndarray) -> list[int]:
    """Return each area's rank among those with the same rounded value and time, in column-major order."""
    exact_ranks, rounded_ranks = (
        pd.DataFrame(array).rank(axis=1, method="min").to_numpy() for array in (values, rounded_values)
    )
    return np.nan_to_num(exact_ranks - rounded_ranks).T.ravel().astype(int).tolist()


def _choose_decimals(values: np.ndarray) -> int:
    """Return the number of decimals that gives the median of `values` about three significant digits.

    Add one if the lowest decile would have a single digit, or if the values are too similar as integers.
    """
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(magnitudes):
        return 2
    low_decile, median, high_decile = np.quantile(magnitudes, [0.1, 0.5, 0.9])
    decimals = 2 - np.floor(np.log10(3 * median))
    if low_decile * 10**decimals < 10 or (decimals == 0 and high_decile - low_decile < _MIN_INTEGER_RANGE):
        decimals += 1
    return int(np.clip(decimals, 0, MAX_DECIMALS))


def _encode_deltas(integers: np.ndarray) -> dict[str, list[int]]:
    """Return the successive differences of `integers` in column-major order, and the indices of NaN.

    Differences compress better than the values. `decodeDeltas` in common.js is the inverse.
    """
    flat_values = np.clip(integers.T.ravel(), -_MAX_ENCODED_INTEGER, _MAX_ENCODED_INTEGER)
    deltas = np.diff(np.nan_to_num(flat_values).astype(np.int64), prepend=0)
    return {"deltas": deltas.tolist(), "nanIndices": np.flatnonzero(np.isnan(flat_values)).tolist()}


def _serialize_scale(layer: Layer, values: np.ndarray, legend_suffix: str) -> dict[str, Any]:
    """Return the colour scale of `layer` for `values`, with its palette as concatenated hex triplets."""
    scale = layer.build_scale(values, None)
    has_underflow, has_overflow = scale.detect_overflow(values)
    tick_prefixes = {scale.low: "≤ " if has_underflow else "", scale.high: "≥ " if has_overflow else ""}
    colors = scale.colormap(np.arange(scale.colormap.N), bytes=True)[:, :3]
    return {
        "legend": layer.legend + legend_suffix,
        "noDataLabel": layer.no_data_label,
        "low": scale.low,
        "high": scale.high,
        "isLog": scale.is_log,
        "ticks": [(tick, tick_prefixes.get(tick, "") + label) for tick, label in scale.ticks.items()],
        "palette": colors.tobytes().hex(),
        "missingColor": to_hex(scale.colormap(np.nan)),
    }


def _serialize_layout(layout: Layout) -> dict[str, Any]:
    """Return the geometry of `layout` in integer coordinates, with the origin at the top left."""
    left, bottom, right, top = layout.bounds
    unit_length = max(right - left, top - bottom) / _MAP_RESOLUTION

    def quantize_points(points: ArrayLike) -> np.ndarray:
        return np.round((np.asarray(points) - (left, top)) * (1, -1) / unit_length)

    vertices, ring_offsets, area_offsets = layout.ragged_vertices
    return {
        "size": quantize_points((right, bottom)).tolist(),
        "vertices": _encode_deltas(quantize_points(vertices)),
        "ringLengths": np.diff(ring_offsets).tolist(),
        "ringCounts": np.diff(np.searchsorted(ring_offsets, area_offsets)).tolist(),
        "borderVertices": _encode_deltas(quantize_points(np.vstack([np.empty((0, 2)), *layout.borders]))),
        "borderLengths": [len(ring) for ring in layout.borders],
        "captions": [(text, *quantize_points(point).tolist()) for text, point in layout.captions.items()],
    }
