"""The maps of a fit: the selection of values, panels and colour scales."""

from dataclasses import replace
from math import ceil
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.outputs.adjustment import is_default_standard, resolve_age_adjustment
from cenpois_spatial.outputs.labels import format_convergence_suffix, get_observed_times, get_recorded_title
from cenpois_spatial.outputs.options import MapOptions
from cenpois_spatial.outputs.plots import layers
from cenpois_spatial.outputs.plots.area_tables import drop_reference_rows, get_indexed_areas, pivot_by_area
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.plots.layout import Layout, build_table_layout
from cenpois_spatial.outputs.plots.maps import MAX_PANELS, MapRenderer, create_panel_axes
from cenpois_spatial.outputs.plots.scales import build_sequential_scale
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.time_labels import find_time, format_time_labels

# Groups whose median rates differ by more than this factor get separate colour scales.
_MAX_SHARED_SCALE_RATIO = 4
# A single panel's name follows a longer title on a new line.
_MAX_INLINE_TITLE_LENGTH = 30

_layout_cache: WeakKeyDictionary[Estimates, Layout] = WeakKeyDictionary()


def get_fit_layout(fit: Estimates) -> Layout:
    """Return the layout of the fit's map. It is cached, because a national map is slow to project."""
    if fit not in _layout_cache:
        _layout_cache[fit] = build_table_layout(fit.study.map)
    return _layout_cache[fit]


def plot_map(
    fit: Estimates,
    what: str | pd.DataFrame | pd.Series,
    ax: Axes | None,
    age: str | None,
    standard: Standard | None,
    options: MapOptions,
) -> Axes:
    """Draw `what`, a map name or a table indexed by area, and return the first panel. See `Fit.plot`."""
    if isinstance(what, pd.Series | pd.DataFrame):
        return _plot_table(fit, what, ax, options)
    study = fit.study
    column, bound = layers.parse_map_name(what)
    if column == "adjusted_rate" or (column == "rate" and age is not None):
        return _plot_table(fit, _compute_adjusted_rates(fit, age, standard)[bound or "mean"], ax, options)
    if not is_default_standard(standard):
        raise DataError('standard= applies only to a map of "adjusted" rates.', code="conflicting_arguments")
    if column in ("change", "p_rose"):
        endpoints = (None, None) if options.time is None else options.time
        if not pd.api.types.is_list_like(endpoints) or len(endpoints) != 2:
            raise DataError(f"A map of {what!r} takes two times: time=(start, end).", code="invalid_argument")
        table = fit.change(*endpoints)
        metadata = TableMetadata.from_table(table)
        title = f"Change from {metadata.start} to {metadata.end}" if options.title is None else options.title
        options = replace(options, time=None, title=title)
        values = table["p_rose"] if column == "p_rose" else table[bound or "median"]
    else:
        values = layers.compute_named_values(get_indexed_areas(fit), what)
    return plot_values(fit, values, layers.build_named_layer(what, study), ax, options)


def _compute_adjusted_rates(fit: Estimates, age: str | None, standard: Standard | None) -> pd.DataFrame:
    """Return the age-adjusted rates by area, cause and time. Raise `DataError` if there are none."""
    adjustment = resolve_age_adjustment(fit, age, standard)
    if not adjustment.is_applied:
        raise adjustment.error or DataError(
            "Adjusted rates need a fit with population=, and age= to name the column of ages.",
            code="no_age_column",
        )
    return fit.rates(fit.study.cell_columns, age=adjustment.age, standard=adjustment.standard)


def _plot_table(
    fit: Estimates, table: pd.DataFrame | pd.Series, ax: Axes | None, options: MapOptions
) -> Axes:
    """Draw the point estimates of `table`, with the layer that its metadata or its values imply."""
    values = layers.get_point_estimates(table)
    layer = layers.build_table_layer(values) or layers.infer_layer(_convert_to_floats(values), values.name)
    # A reference area stays on the map, but a reference group gets no panel.
    if TableMetadata.from_table(values).compared != fit.study.cell_columns[0]:
        values = drop_reference_rows(values)
    return plot_values(fit, values, layer, ax, options)


def _convert_to_floats(values: pd.Series) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(values):
        raise DataError(
            f"A map needs numeric values, but {values.name!r} contains {format_values(values.dropna(), 3)}.",
            code="invalid_argument",
        )
    return values.to_numpy(dtype=float, na_value=np.nan)


def plot_values(
    fit: Estimates, values: pd.Series, layer: Layer, ax: Axes | None, options: MapOptions
) -> Axes:
    """Draw a panel for each combination of the index levels other than the area, and return the first.

    The colour scale spans all times, including those that are not drawn.
    """
    if ax is not None and not isinstance(ax, Axes):
        raise DataError(
            "ax= takes one Matplotlib Axes. For several, call plot on each, with its time=.",
            code="invalid_argument",
        )
    study, title = fit.study, _resolve_title(fit, options)
    panel_keys, panel_values = pivot_by_area(study, values)
    layout, is_hatched = get_fit_layout(fit), _find_areas_without_data(fit, panel_keys)
    if options.cause is not None:
        is_cause = _match_cause(study, panel_keys, options.cause)
        panel_keys, panel_values = panel_keys[is_cause], panel_values[is_cause]
        is_hatched = is_hatched[is_cause]
    selected = _select_panels_by_time(study, panel_keys, options.time, single_time=ax is not None)
    if not len(selected) or (ax is not None and len(selected) > 1):
        raise DataError(
            f"{len(selected)} maps are selected, but ax= takes one map and a figure at least one. "
            "Select with time= or cause=.",
            code="conflicting_arguments",
        )
    panel_titles = _format_panel_titles(panel_keys)[selected]
    if len(selected) == 1:
        separator = "\n" if len(title or "") > _MAX_INLINE_TITLE_LENGTH else ", "
        panel_titles[0] = separator.join(filter(None, [title, panel_titles[0]]))

    scale_codes = np.zeros(len(panel_keys), dtype=int)
    if layer.build_scale is build_sequential_scale and options.limits is None:
        group_keys = panel_keys.drop(columns=[study.time_column], errors="ignore")
        scale_codes = _assign_scales(group_keys, panel_values)
    label = _resolve_label(fit, layer, options)
    renderers = {
        code: MapRenderer(layout, layer, panel_values[scale_codes == code], label, options.limits)
        for code in np.unique(scale_codes[selected])
    }
    axes = create_panel_axes(len(selected), layout.aspect, title, len(renderers) > 1) if ax is None else [ax]
    for code, renderer in renderers.items():
        indices = np.flatnonzero(scale_codes[selected] == code)
        rows = selected[indices]
        renderer.draw_panels(
            [axes[i] for i in indices], list(panel_titles[indices]), panel_values[rows], is_hatched[rows]
        )
    return axes[0]


def plot_raw_risks(fit: Estimates, options: MapOptions) -> Figure:
    """Draw the relative risks of the published counts beside the modelled ones, on one scale."""
    study = fit.study
    panel_keys, raw_risks = pivot_by_area(study, fit.raw_risks)
    _, modelled_risks = pivot_by_area(study, get_indexed_areas(fit)["rr"])
    selected = _select_panels_by_time(study, panel_keys, options.time, single_time=True)
    if options.cause is not None:
        selected = selected[_match_cause(study, panel_keys, options.cause)[selected]]
    panel_titles = [
        ", ".join(filter(None, [prefix, title]))
        for title in _format_panel_titles(panel_keys)[selected]
        for prefix in ("As published", "Modelled")
    ]
    values = np.stack([raw_risks[selected], modelled_risks[selected]], axis=1).reshape(len(panel_titles), -1)
    is_hatched = _find_areas_without_data(fit, panel_keys)[selected].repeat(2, axis=0) & ~np.isnan(values)
    layout, layer = get_fit_layout(fit), layers.build_named_layer("rr", study)
    label = _resolve_label(fit, layer, options)
    renderer = MapRenderer(layout, layer, values, label, options.limits, "Counts hidden or missing")
    axes = create_panel_axes(len(panel_titles), layout.aspect, _resolve_title(fit, options))
    renderer.draw_panels(axes, panel_titles, values, is_hatched)
    return cast(Figure, axes[0].figure)


def _resolve_title(fit: Estimates, options: MapOptions) -> str | None:
    return get_recorded_title(fit) if options.title is None else options.title


def _resolve_label(fit: Estimates, layer: Layer, options: MapOptions) -> str:
    return f"{layer.legend if options.label is None else options.label}{format_convergence_suffix(fit)}"


def _assign_scales(group_keys: pd.DataFrame, panel_values: np.ndarray) -> np.ndarray:
    """Return each panel's scale code: 0 for all, or one for each group if their medians are far apart."""
    shared_codes = np.zeros(len(panel_values), dtype=int)
    if not len(group_keys.columns):
        return shared_codes
    group_codes = pd.factorize(_format_panel_titles(group_keys))[0]
    medians = pd.DataFrame(panel_values).median(axis=1).groupby(group_codes).median()
    return group_codes if medians.max() > _MAX_SHARED_SCALE_RATIO * medians.min() else shared_codes


def _find_areas_without_data(fit: Estimates, panel_keys: pd.DataFrame) -> np.ndarray:
    """Return a mask of shape (panels, areas) of the areas with no count for each panel's cause and time.

    At a forecast time, these are the areas with no count at any time.
    """
    areas = get_indexed_areas(fit)
    cell_keys, row_counts = pivot_by_area(fit.study, areas["n_exact"] + areas["n_hidden"])
    shared_columns = [
        name for name in cell_keys if name in panel_keys and panel_keys[name].isin(cell_keys[name]).all()
    ]
    if not shared_columns:
        return np.tile(row_counts.sum(axis=0) == 0, (len(panel_keys), 1))
    counts_by_cell = pd.DataFrame(row_counts, pd.MultiIndex.from_frame(cell_keys[shared_columns]))
    totals = counts_by_cell.groupby(shared_columns, observed=True).sum()
    if len(shared_columns) == 1:
        return totals.reindex(panel_keys[shared_columns[0]]).to_numpy() == 0
    return totals.reindex(pd.MultiIndex.from_frame(panel_keys[shared_columns])).to_numpy() == 0


def _match_cause(study: Study, panel_keys: pd.DataFrame, cause: Any) -> np.ndarray:
    """Return a mask of the panels for `cause`. Raise `DataError` if there are none."""
    if study.outcome not in panel_keys:
        raise DataError(
            f"cause={cause!r} was given, but these results are not by cause. Omit it.",
            code="conflicting_arguments",
        )
    causes = panel_keys[study.outcome]
    is_match = causes.astype(str) == str(cause)
    if not is_match.any():
        raise DataError(
            f"There are no results for cause={cause!r}. Choose from {format_values(causes, limit=25)}.",
            code="unknown_cause",
        )
    return is_match.to_numpy()


def _select_panels_by_time(
    study: Study, panel_keys: pd.DataFrame, time: Any, single_time: bool
) -> np.ndarray:
    """Return the indices of the panels at `time`, which is one time, a list of times or None.

    None selects the last time with data if `single_time` is set or each time has several panels.
    Otherwise it selects all times, thinned evenly to `MAX_PANELS` and ending with the last.
    """
    if study.time_column not in panel_keys:
        if time is not None:
            raise DataError(
                f"time={time!r} was given, but these results have no time. Omit it.", code="no_time"
            )
        return np.arange(len(panel_keys))
    time_codes, times = pd.factorize(panel_keys[study.time_column])
    if time is not None:
        requested_times = time if pd.api.types.is_list_like(time) else [time]
        selected_codes = [find_time(times, requested) for requested in requested_times]
    elif single_time or len(panel_keys) > len(times):
        observed_codes = np.flatnonzero(times.isin(get_observed_times(study)))
        selected_codes = [observed_codes[-1] if len(observed_codes) else len(times) - 1]
    else:
        step = ceil(len(times) / MAX_PANELS)
        selected_codes = list(range((len(times) - 1) % step, len(times), step))
    return np.array([*np.flatnonzero(time_codes == code) for code in selected_codes], dtype=int)


def _format_panel_titles(panel_keys: pd.DataFrame) -> np.ndarray:
    """Return each panel's keys joined by commas, or one empty title if there are no keys."""
    columns = [format_time_labels(pd.Index(panel_keys[name])) for name in panel_keys]
    return np.array([", ".join(labels) for labels in zip(*columns, strict=True)] or [""], dtype=object)
