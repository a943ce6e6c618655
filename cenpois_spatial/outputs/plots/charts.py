"""Matplotlib plots other than maps: line charts, forest plots, densities and residuals."""

from collections.abc import Mapping
from math import ceil
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from cenpois_spatial.outputs.plots.curves import Chart, build_quantile_line, compute_density_limit
from cenpois_spatial.outputs.plots.figures import LITERAL_TEXT, PAGE_WIDTH, TEXT_COLOR, create_figure

_BLUE, _ORANGE, _GRAY = "#1f5a85", "#d9822b", "#8a8a8a"
_CATEGORICAL_COLORS = (_BLUE, _ORANGE, "#3a8f5b", "#b03a48", "#7d5ba6", "#6b6b6b")

_MAX_DECADES_WITH_DENSE_TICKS = 2.5  # A longer logarithmic axis has ticks only at powers of 10.
_MIN_PLAIN_TICK, _MAX_PLAIN_TICK = 1e-4, 1e7  # Other ticks are in scientific notation.
_X_AXIS_CHARACTERS = 60  # The number that fit along the x axis of a line chart.
_MAX_MARKED_POINTS = 40  # A line with more labelled points has no markers.
_MAX_LABELLED_ROWS = 60
_ROW_LABEL_HEAD, _ROW_LABEL_TAIL = 20, 28  # The characters kept of a long label in a forest plot.
_MAX_SCATTER_POINTS = 4000
_MAX_LARGE_MARKERS = 500
# A density grid that ends between this value and 1 is that of a fraction.
_MIN_FRACTION_GRID_END = 0.95


def select_line_colors(line_count: int) -> list[str]:
    """Return distinct hues for a few lines, or a gradient for many, which are usually age groups."""
    if line_count <= len(_CATEGORICAL_COLORS):
        return list(_CATEGORICAL_COLORS[:line_count])
    return [to_hex(color) for color in colormaps["turbo"](np.linspace(0.03, 0.97, line_count))]


def _style_axes(ax: Axes, x_label: str, y_label: str = "") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    ax.set_xlabel(x_label, fontsize=9, **LITERAL_TEXT)
    ax.set_ylabel(y_label, fontsize=9, **LITERAL_TEXT)


def set_chart_title(ax: Axes, title: str) -> None:
    """Set `title` on `ax`, wrapped and as literal text."""
    ax.set_title(fill(str(title), width=70), fontsize=11, **LITERAL_TEXT)


def _set_log_ticks(axis: Axis) -> None:
    """Give a logarithmic `axis` a few ticks with plain numbers, whatever its range."""
    decade_count = np.ptp(np.log10(axis.get_view_interval()))
    if decade_count < 1:
        axis.set_major_locator(MaxNLocator(nbins=7, steps=[1, 2, 5, 10]))
    else:
        multiples = [1] if decade_count > _MAX_DECADES_WITH_DENSE_TICKS else [1, 2, 5]
        axis.set_major_locator(LogLocator(subs=multiples, numticks=8))
    axis.set_major_formatter(
        lambda value, _: f"{value:,.10g}" if _MIN_PLAIN_TICK <= value < _MAX_PLAIN_TICK else f"{value:.0e}"
    )
    axis.set_minor_formatter(NullFormatter())


def _abbreviate_label(label: str) -> str:
    """Return `label`, with an ellipsis for its middle if that shortens it."""
    abbreviation = f"{label[:_ROW_LABEL_HEAD]}…{label[-_ROW_LABEL_TAIL:]}"
    return min(label, abbreviation, key=len)


def plot_forest(ratios: pd.DataFrame, x_label: str, ax: Axes | None) -> Axes:
    """Draw the `median`, `lower` and `upper` of each row of `ratios`. Of many rows, label a sample."""
    row_count = len(ratios)
    ax = ax or create_figure(5.5, 0.8 + min(0.22 * row_count, 0.14 * _MAX_LABELLED_ROWS)).add_subplot()
    y = np.arange(row_count)
    ax.axvline(1, color=_GRAY, linewidth=0.7)
    ax.hlines(y, ratios["lower"], ratios["upper"], color=_BLUE, linewidth=np.clip(150 / row_count, 0.2, 1.4))
    ax.plot(ratios["median"], y, "o", color=_BLUE, markersize=np.clip(400 / row_count, 0.8, 3.5))
    labelled_rows = np.unique(np.linspace(0, row_count - 1, min(row_count, _MAX_LABELLED_ROWS)).astype(int))
    ax.set_yticks(labelled_rows, list(map(_abbreviate_label, ratios.index[labelled_rows])), **LITERAL_TEXT)
    ax.set(ylim=(row_count - 0.4, -0.6), xscale="log")
    _set_log_ticks(ax.xaxis)
    _style_axes(ax, f"{x_label}, with its 95% interval")
    return ax


def _thin_ticks(labels: dict[float, str]) -> list[float]:
    """Return the positions in `labels` that are far enough apart for their labels not to overlap."""
    positions = list(labels)
    max_tick_count = max(_X_AXIS_CHARACTERS // (max(map(len, labels.values())) + 2), 2)
    min_spacing = (np.ptp(positions) or 1) / max_tick_count
    ticks = positions[:1]
    for position in positions:
        if position - ticks[-1] >= min_spacing:
            ticks.append(position)
    return ticks


def plot_chart(chart: Chart, ax: Axes | None) -> Axes:
    """Draw the lines of `chart` with their bands on `ax`, or on a new figure, and return the axes."""
    has_legend = len(chart.lines) > 1
    ax = ax or create_figure(PAGE_WIDTH if has_legend else 6, 3.2).add_subplot()
    marker = "o" if 0 < len(chart.x_ticks) <= _MAX_MARKED_POINTS else ""
    handles = []
    for line, color in zip(chart.lines, select_line_colors(len(chart.lines)), strict=True):
        ax.fill_between(line.x, line.lower, line.upper, color=color, alpha=0.2, linewidth=0)
        if not line.is_solid.all():
            ax.plot(line.x, line.y, color=color, linewidth=1, linestyle=":")
        solid_y = np.where(line.is_solid, line.y, np.nan)
        handles += ax.plot(line.x, solid_y, color=color, marker=marker, markersize=3)
    if chart.x_ticks:
        ticks = _thin_ticks(chart.x_ticks)
        ax.set_xticks(ticks, [chart.x_ticks[tick] for tick in ticks], **LITERAL_TEXT)
    if chart.is_ratio:
        ax.axhline(1, color=_GRAY, linewidth=0.7)
    if chart.is_log:
        ax.set_yscale("log")
        _set_log_ticks(ax.yaxis)
    elif ax.dataLim.ymin < ax.dataLim.ymax / 2:
        ax.set_ylim(bottom=0)
    ax.grid(axis="y", color="#e5e5e5", linewidth=0.5)
    ax.set_axisbelow(True)
    if has_legend:
        names = [line.name for line in chart.lines]
        legend = ax.legend(handles, names, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        legend.set_title(chart.legend_title)
        for text in [legend.get_title(), *legend.get_texts()]:
            text.set(fontsize=8, **LITERAL_TEXT)
    _style_axes(ax, chart.x_label, f"{fill(chart.y_label, width=44)}\n(with its 95% interval)")
    return ax


def _count_grid_columns(panel_count: int) -> int:
    """Return the number of columns for `panel_count` densities: one row of up to 3, else a grid."""
    return panel_count if panel_count <= 3 else min(ceil(np.sqrt(panel_count)), 4)


def _infer_density_range(values: np.ndarray) -> tuple[float, float]:
    """Return the x limits for the grid `values`: those of a correlation, a fraction or a scale."""
    if values[0] < 0:
        return -1, 1
    return 0, 1 if _MIN_FRACTION_GRID_END < values[-1] < 1 else values[-1]


def plot_densities(densities: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw a panel for each label's table of `value`, `prior` and `posterior`, and return the figure."""
    column_count = _count_grid_columns(len(densities))
    row_count = ceil(len(densities) / column_count)
    row_height, is_narrow = 1.9 if row_count <= 3 else 1.45, column_count > 3
    figure = create_figure(min(PAGE_WIDTH, 3.2 * column_count), 0.3 + row_height * row_count)
    for index, (label, table) in enumerate(densities.items()):
        ax, values = figure.add_subplot(row_count, column_count, index + 1), table["value"].to_numpy()
        ax.fill_between(values, table["posterior"], color=_BLUE, alpha=0.55, linewidth=0, label="Posterior")
        ax.plot(values, table["prior"], color=TEXT_COLOR, linewidth=1, linestyle="--", label="Prior")
        ax.set(xlim=_infer_density_range(values), ylim=(0, compute_density_limit(table)), yticks=[])
        ax.locator_params("x", nbins=4)
        _style_axes(ax, fill(label, width=30 if is_narrow else 34), "" if index % column_count else "Density")
        ax.xaxis.label.set_fontsize(7 if is_narrow else 8)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False, fontsize=8
    )
    return figure


def plot_residuals(table: pd.DataFrame) -> Figure:
    """Draw `fit.residual_table()` against normal quantiles and against each cell's expected count."""
    figure = create_figure(PAGE_WIDTH, 3.1)
    quantile_ax, scatter_ax = figure.subplots(1, 2, sharey=True)
    _draw_quantile_plot(quantile_ax, table["residual"].to_numpy())
    _draw_residual_scatter(scatter_ax, table)
    return figure


def _draw_quantile_plot(ax: Axes, residuals: np.ndarray) -> None:
    line = build_quantile_line(residuals)
    ax.fill_between(line.x, line.lower, line.upper, color="#ddd", lw=0, label="95% band of a right model")
    ax.plot(line.x, line.y, ".", color=_BLUE, markersize=2.5)
    ax.legend(frameon=False, fontsize=8, loc="upper left")
    _style_axes(ax, "Normal quantile", "Quantile residual")


def _draw_residual_scatter(ax: Axes, table: pd.DataFrame) -> None:
    """Draw `residual` against `size`, coloured by `hidden`, for a random sample of a large `table`."""
    row_count = len(table)
    sample = table.sample(min(row_count, _MAX_SCATTER_POINTS), random_state=0)
    for is_censored, rows in sample.groupby("hidden"):
        ax.plot(
            rows["size"],
            rows["residual"],
            ".",
            color=_ORANGE if is_censored else _BLUE,
            markersize=3 if row_count > _MAX_LARGE_MARKERS else 6,
            alpha=0.6,
            markeredgewidth=0,
            label="Hidden" if is_censored else "Published",
        )
    ax.axhline(0, color=TEXT_COLOR, linewidth=0.7)
    ax.legend(
        frameon=False, fontsize=8, ncols=2, markerscale=2, loc="lower center", bbox_to_anchor=(0.5, 0.97)
    )
    ax.set_xscale("log")
    _set_log_ticks(ax.xaxis)
    sample_note = f"\n({len(sample):,} of the cells, at random)" if len(sample) < row_count else ""
    _style_axes(ax, f"Count expected from the formula{sample_note}")
