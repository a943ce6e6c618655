"""Side-by-side maps of any columns and tables."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.outputs.plots import layers
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.plots.layout import build_table_layout
from cenpois_spatial.outputs.plots.maps import MapRenderer, create_panel_axes
from cenpois_spatial.results.metadata import TableMetadata

_MAX_LEGEND_LINES = 3


def plot_panels(
    areas: pd.DataFrame,
    panels: Mapping[str, str | pd.DataFrame | pd.Series | ArrayLike],
    what: str | None = None,
    *,
    title: str | None = None,
    label: str | None = None,
    limits: tuple[float, float] | None = None,
    no_value: str = "No value",
) -> Figure:
    """Draw several maps side by side on one colour scale.

    Parameters
    ----------
    areas : GeoDataFrame
        One row for each area, such as `fit.areas`. A `state` column defines the borders. Areas whose
        `n_exact` and `n_hidden` are both 0 are hatched.
    panels : mapping
        The values of each map, by its title: the name of a column of `areas`; a table or Series that is
        indexed by the areas' id or like `areas`; or an array of shape (areas,) in the order of `areas`.
    what : str, optional
        A map name of `Fit.plot`, such as ``"rr"``, whose scale and legend to use. By default they are
        inferred from the values.
    title : str, optional
        The title of the figure.
    label : str, optional
        The label of the colour bar.
    limits : (float, float), optional
        The low and high ends of the colour scale.
    no_value : str, default "No value"
        The legend entry for NaN, which is drawn in grey.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, whose first axes are the maps in the order of `panels`.

    Raises
    ------
    DataError
        If `areas` has no polygons, a panel cannot be aligned with `areas`, or the panels need different
        types of scale, as a rate and a ratio do.
    """
    if not panels or areas.empty:
        raise DataError(
            "areas and panels must not be empty. Pass a title and a column for each map: {'Risk': 'rr'}.",
            code="nothing_to_plot",
        )
    layout = build_table_layout(areas)
    columns = [_align_with_areas(areas, name, source) for name, source in panels.items()]
    values = np.array([column.to_numpy(dtype=float, na_value=np.nan) for column in columns])
    unit = TableMetadata.from_table(areas).unit or ""
    if what:
        layer = layers.build_named_layer(what, unit=unit)
    else:
        layer = _find_common_layer(columns, unit) or layers.infer_layer(values)
    is_hatched = np.zeros(values.shape, dtype=bool)
    if "n_exact" in areas and "n_hidden" in areas:
        is_hatched = (areas["n_exact"] + areas["n_hidden"] == 0).to_numpy() & ~np.isnan(values)
    renderer = MapRenderer(layout, layer, values, label, limits, no_value)
    panel_titles = [f"{title}, {name}" if title and len(panels) == 1 else str(name) for name in panels]
    axes = create_panel_axes(len(panel_titles), layout.aspect, title)
    renderer.draw_panels(axes, panel_titles, values, is_hatched)
    return cast(Figure, axes[0].figure)


def _align_with_areas(
    areas: pd.DataFrame, panel_name: str, source: str | pd.DataFrame | pd.Series | ArrayLike
) -> pd.Series:
    """Return the values of `source`, an entry of `panels`, in the row order of `areas`."""
    if isinstance(source, str):
        if source not in areas:
            raise DataError(
                f"Panel {panel_name!r} names the column {source!r}, which is not in areas.",
                code="missing_column",
            )
        return areas[source]
    if not isinstance(source, pd.Series | pd.DataFrame):
        if len(column := pd.Series(source)) != len(areas):
            raise DataError(
                f"Panel {panel_name!r} has {len(column):,} values for {len(areas):,} areas.",
                code="invalid_argument",
            )
        return column
    column = layers.get_point_estimates(source)
    area_ids = pd.Index(areas[column.index.name]) if column.index.name in areas else areas.index
    if column.index.equals(area_ids):
        return column
    if not column.index.is_unique or not column.index.to_flat_index().isin(area_ids).any():
        raise DataError(
            f"Panel {panel_name!r} needs one value for each area, indexed by its id or like areas.",
            code="not_indexed_by_area",
        )
    return column.reindex(area_ids)


def _find_common_layer(columns: list[pd.Series], unit: str) -> Layer | None:
    """Return the layer that the metadata or names of `columns` imply, or None if none implies one."""
    column_layers = []
    for column in columns:
        if layer := layers.build_table_layer(column):
            column_layers.append(layer)
        elif TableMetadata.from_table(column).measure is None:
            with suppress(DataError):  # The column's name is not a map name.
                map_name = str(column.name).removesuffix("_lower").removesuffix("_upper")
                column_layers.append(layers.build_named_layer(map_name, unit=unit))
    if not column_layers:
        return None
    legends = list(dict.fromkeys(layer.legend for layer in column_layers))
    if len({layer.build_scale for layer in column_layers}) > 1:
        raise DataError(
            f"These panels cannot share one scale: {format_values(legends)}. Plot them separately.",
            code="incompatible_scales",
        )
    return replace(column_layers[0], legend="\n".join(legends[:_MAX_LEGEND_LINES]))
