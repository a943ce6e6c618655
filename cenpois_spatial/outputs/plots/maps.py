"""Choropleth maps in Matplotlib."""

from collections.abc import Sequence
from math import ceil, sqrt
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.patches import Patch
from matplotlib.path import Path

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.options import Limits
from cenpois_spatial.outputs.plots.figures import LITERAL_TEXT, PAGE_WIDTH, TEXT_COLOR, create_figure
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.plots.layout import Layout
from cenpois_spatial.outputs.plots.scales import MISSING_COLOR
from cenpois_spatial.results.summary import format_count

MAX_PANELS = 60

_HATCH_STYLE: dict[str, Any] = {"facecolor": "none", "edgecolor": TEXT_COLOR, "hatch": "/" * 9}
_HATCH_LINE_WIDTH = 0.3  # Points.
# An outline makes a few small hatched areas visible, but would darken a map with more than this many.
_MAX_OUTLINED_AREAS = 100
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # Of red, green and blue, by ITU-R BT.601.
_MAX_DARK_LUMA = 0.45  # Darker areas are hatched in white.

# In points. Edges are thinner where areas are smaller, and below the minimum take the area's colour.
_MAX_EDGE_WIDTH, _MIN_GRAY_EDGE_WIDTH = 0.4, 0.06
_EDGE_COLOR = (0.35, 0.35, 0.35, 0.6)
_DENSE_MAP_AREA_COUNT = 500  # A map with more areas has thinner borders.

# In inches: the widths above which there is room for each element.
_MIN_WIDTH_FOR_CAPTIONS, _MIN_WIDTH_FOR_LARGE_TITLE, _MIN_WIDTH_FOR_TWO_LEGEND_COLUMNS = 3, 3.7, 4
# In inches: the dimensions of a figure.
_MAX_COLORBAR_LENGTH, _COLORBAR_THICKNESS = 3.4, 0.12
_MIN_FIGURE_WIDTH, _MAX_SINGLE_ROW_HEIGHT, _MAX_GRID_HEIGHT = 4.2, 6, 8.5
_PANEL_TITLE_HEIGHT, _LEGEND_HEIGHT, _TITLE_LINE_HEIGHT = 0.2, 0.75, 0.22
_MIN_ASPECT_FOR_ROW_OF_THREE = 0.8

_LARGE_FONT_SIZE, _SMALL_FONT_SIZE, _TICK_FONT_SIZE = 11, 9, 8
_POINTS_PER_INCH = 72
_CHARACTER_WIDTH = 0.56  # The mean, as a fraction of the font size.
_MIN_LINE_LENGTH = 16  # Characters.


class MapRenderer:
    """A renderer of any number of panels with one layout and one colour scale.

    The scale spans `scale_values`, unless `limits` gives its ends. `label` replaces the layer's legend,
    and `missing_label` is the legend entry for NaN.
    """

    def __init__(
        self,
        layout: Layout,
        layer: Layer,
        scale_values: np.ndarray,
        label: str | None,
        limits: Limits,
        missing_label: str = "No value",
    ) -> None:
        if limits is not None:
            limits = _validate_limits(limits, layer.build_scale(scale_values, None).is_log)
        self._layout, self._layer, self._missing_label = layout, layer, missing_label
        self._label = layer.legend if label is None else str(label)
        self._scale = layer.build_scale(scale_values, limits)
        self._paths = _build_paths(layout)

    def draw_panels(
        self, axes: list[Axes], titles: Sequence[str], values: np.ndarray, is_hatched: np.ndarray
    ) -> None:
        """Draw a map on each of `axes`, and one legend. The arrays have shape (panels, areas)."""
        for ax, title, panel_values, panel_is_hatched in zip(axes, titles, values, is_hatched, strict=True):
            choropleth = self._draw_panel(ax, panel_values, panel_is_hatched)
            if title:
                width = _get_width_inches(ax)
                is_large = len(axes) == 1 and width > _MIN_WIDTH_FOR_LARGE_TITLE
                font_size = _LARGE_FONT_SIZE if is_large else _SMALL_FONT_SIZE
                ax.set_title(_wrap_text(title, width, font_size), fontsize=font_size, pad=3, **LITERAL_TEXT)
        self._draw_legend(axes, choropleth, values, is_hatched)

    def _draw_panel(self, ax: Axes, values: np.ndarray, is_hatched: np.ndarray) -> PathCollection:
        """Draw the areas, hatching, borders and captions on `ax`, and return the areas' collection."""
        scale, width = self._scale, _get_width_inches(ax)
        edge_width = min(_MAX_EDGE_WIDTH, 1.1 * width / np.sqrt(len(values)))
        if scale.is_log:
            # A raw rate of 0 has no logarithm, so draw it at the low end of the scale.
            values = np.where(values <= 0, scale.low, values)
        choropleth = PathCollection(self._paths, cmap=scale.colormap, norm=scale.build_norm())
        choropleth.set_array(values)
        choropleth.set(
            edgecolor=_EDGE_COLOR if edge_width > _MIN_GRAY_EDGE_WIDTH else "face",
            linewidth=max(edge_width, 0.1),
        )
        border_width = np.clip(0.07 * width, 0.2, 0.5) * (1 if len(values) > _DENSE_MAP_AREA_COUNT else 1.5)
        borders = LineCollection(
            self._layout.borders, colors=TEXT_COLOR, linewidths=border_width, joinstyle="round"
        )
        for collection in [choropleth, *self._build_hatching(choropleth, is_hatched, edge_width), borders]:
            collection.set_in_layout(False)
            ax.add_collection(collection, autolim=False)
        if width > _MIN_WIDTH_FOR_CAPTIONS:
            for caption, (x, y) in self._layout.captions.items():
                ax.text(x, y, caption, ha="center", va="top", fontsize=min(7, 2.5 + width), color="#555555")
        left, bottom, right, top = self._layout.bounds
        ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
        ax.set_axis_off()
        return choropleth

    def _build_hatching(
        self, choropleth: PathCollection, is_hatched: np.ndarray, edge_width: float
    ) -> list[PathCollection]:
        """Return the collections that hatch light areas in the text colour and dark areas in white."""
        outline_width = 2 * edge_width if is_hatched.sum() <= _MAX_OUTLINED_AREAS else 0
        colors = choropleth.to_rgba(np.ma.asarray(choropleth.get_array()))
        is_dark = colors[:, :3] @ _LUMA_WEIGHTS < _MAX_DARK_LUMA
        collections = []
        for is_selected, color in [(is_hatched & ~is_dark, TEXT_COLOR), (is_hatched & is_dark, "white")]:
            if is_selected.any():
                # Matplotlib renders the hatch pattern once for each path, so join them into one.
                path = Path.make_compound_path(*(self._paths[i] for i in np.flatnonzero(is_selected)))
                style = _HATCH_STYLE | {"edgecolor": color}
                collections.append(PathCollection([path], linewidth=outline_width, **style))
                collections[-1].set_hatch_linewidth(_HATCH_LINE_WIDTH)
        return collections

    def _build_legend_handles(self, values: np.ndarray, is_hatched: np.ndarray) -> list[Patch]:
        """Return the legend entries for hatched areas and for missing values, where there are any."""
        handles = []
        if is_hatched.any():
            # One small area is easy to miss, so the entry gives their number.
            area_count = format_count(int(is_hatched.any(axis=0).sum()), "area")
            label = f"{self._layer.no_data_label} ({area_count})"
            handles.append(Patch(label=label, linewidth=0.4, **_HATCH_STYLE))
            handles[-1].set_hatch_linewidth(_HATCH_LINE_WIDTH)
        if (np.isnan(values) & ~is_hatched).any():
            handles.append(
                Patch(label=self._missing_label, facecolor=MISSING_COLOR, edgecolor=TEXT_COLOR, linewidth=0.4)
            )
        return handles

    def _draw_legend(
        self, axes: list[Axes], choropleth: PathCollection, values: np.ndarray, is_hatched: np.ndarray
    ) -> None:
        """Draw the colour bar below `axes`, with any legend entries above it."""
        handles = self._build_legend_handles(values, is_hatched)
        figure = axes[0].figure
        available_width = _get_width_inches(axes[0]) if len(axes) == 1 else figure.bbox.width / figure.dpi
        length = min(_MAX_COLORBAR_LENGTH, 0.9 * available_width)
        has_underflow, has_overflow = self._scale.detect_overflow(values)
        colorbar = figure.colorbar(
            choropleth,
            ax=axes[0] if len(axes) == 1 else axes,
            location="bottom",
            shrink=length / available_width,
            aspect=length / _COLORBAR_THICKNESS,
            fraction=0.1,
            # Only a layout engine reserves space for the legend entries.
            pad=0.02 if figure.get_layout_engine() or not handles else 0.09,
            extend=["neither", "min", "max", "both"][has_underflow + 2 * has_overflow],
            extendfrac=0.035,
        )
        ticks = _thin_colorbar_ticks(self._scale.ticks, length)
        colorbar.set_ticks(list(ticks), labels=list(ticks.values()))
        colorbar.minorticks_off()
        colorbar.ax.tick_params(labelsize=_TICK_FONT_SIZE, length=2.5, width=0.5)
        colorbar.ax.spines["outline"].set_linewidth(0.5)
        label = _wrap_text(self._label, available_width, _SMALL_FONT_SIZE)
        colorbar.set_label(label, fontsize=_SMALL_FONT_SIZE, **LITERAL_TEXT)
        if handles:
            legend = colorbar.ax.legend(
                handles=handles,
                loc="lower center",
                bbox_to_anchor=(0.5, 1),
                ncols=2 if available_width > _MIN_WIDTH_FOR_TWO_LEGEND_COLUMNS else 1,
                frameon=False,
                fontsize=8,
                borderaxespad=0.2,
            )
            for text in legend.get_texts():
                text.set(**LITERAL_TEXT)


def _validate_limits(limits: tuple[float, float], is_log: bool) -> tuple[float, float]:
    """Return `limits` as a tuple. Raise `DataError` unless they are a finite range that suits the scale."""
    lower_bound = 0 if is_log else -np.inf
    if np.shape(limits) != (2,) or not lower_bound < limits[0] < limits[1] < np.inf:
        raise DataError(
            f"limits={limits} must be (low, high), and above 0 on a logarithmic scale.",
            code="invalid_argument",
        )
    return limits[0], limits[1]


def _thin_colorbar_ticks(ticks: dict[float, str], length_inches: float) -> dict[float, str]:
    """Return the densest evenly strided subset of `ticks`, with both ends, whose labels fit the bar."""
    # In points, with a gap of one character.
    label_width = (max(map(len, ticks.values()), default=0) + 1) * _CHARACTER_WIDTH * _TICK_FONT_SIZE
    max_intervals = max(length_inches * _POINTS_PER_INCH / label_width, 1)
    interval_count = len(ticks) - 1
    for stride in range(1, interval_count + 1):
        if interval_count % stride == 0 and interval_count / stride <= max_intervals:
            return dict(list(ticks.items())[::stride])
    return ticks


def _build_paths(layout: Layout) -> list[Path]:
    """Return one compound path for each area of `layout`."""
    vertices, ring_offsets, area_offsets = layout.ragged_vertices
    codes = np.full(len(vertices), Path.LINETO)
    codes[ring_offsets[:-1]] = Path.MOVETO
    codes[ring_offsets[1:] - 1] = Path.CLOSEPOLY
    split_indices = area_offsets[1:-1]
    return list(map(Path, np.split(vertices, split_indices), np.split(codes, split_indices), strict=True))


def create_panel_axes(
    panel_count: int, aspect: float, title: str | None, has_separate_legends: bool = False
) -> list[Axes]:
    """Return the axes of a new figure, at most a page wide, in a grid that is roughly square.

    `aspect` is a panel's height over its width. `title` is drawn only above several panels.
    """
    if panel_count > MAX_PANELS:
        raise DataError(
            f"{panel_count} maps are too many for one figure. Select up to {MAX_PANELS}.", code="size_limit"
        )
    is_single_row = panel_count <= 2 or (panel_count == 3 and aspect > _MIN_ASPECT_FOR_ROW_OF_THREE)
    row_count = 1 if is_single_row else ceil(panel_count / ceil(sqrt(panel_count * aspect)))
    column_count = ceil(panel_count / row_count)
    max_height = _MAX_SINGLE_ROW_HEIGHT if row_count == 1 else _MAX_GRID_HEIGHT
    panel_height = min(PAGE_WIDTH / column_count * aspect, max_height / row_count)
    width = max(_MIN_FIGURE_WIDTH, column_count * panel_height / aspect)
    wrapped_title = _wrap_text(str(title), width, _LARGE_FONT_SIZE) if title else ""
    height = (
        row_count * (panel_height + _PANEL_TITLE_HEIGHT)
        + _LEGEND_HEIGHT * (row_count if has_separate_legends else 1)
        + _TITLE_LINE_HEIGHT * len(wrapped_title.splitlines())
    )
    figure = create_figure(width, height)
    if wrapped_title and panel_count > 1:
        figure.suptitle(wrapped_title, fontsize=_LARGE_FONT_SIZE, **LITERAL_TEXT)
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def _get_width_inches(ax: Axes) -> float:
    """Return the width allotted to `ax`, before its aspect ratio is applied."""
    return ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi


def _wrap_text(text: str, width_inches: float, font_size: float) -> str:
    """Return `text` with each line wrapped to fit `width_inches` at `font_size` points."""
    line_length = max(_MIN_LINE_LENGTH, int(width_inches * _POINTS_PER_INCH / (_CHARACTER_WIDTH * font_size)))
    return "\n".join(fill(line, line_length) for line in text.splitlines())
