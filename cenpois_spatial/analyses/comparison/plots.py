"""Charts of the comparisons."""

import math
from collections.abc import Sequence
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from cenpois_spatial.analyses.comparison.arguments import parse_value_list
from cenpois_spatial.analyses.comparison.estimators import METHODS
from cenpois_spatial.analyses.comparison.result_tables import select_slopes
from cenpois_spatial.outputs.plots.figures import LITERAL_TEXT, PAGE_WIDTH, TEXT_COLOR, create_figure
from cenpois_spatial.terms import validate_choice


class _MethodStyle(NamedTuple):
    color: str
    marker: str
    linestyle: str


# Okabe and Ito's palette, which is colour-blind safe. Related methods have the same hue.
_METHOD_STYLES = {
    "complete": _MethodStyle("#777777", "x", ":"),
    "censored": _MethodStyle("#0072B2", "o", "-"),
    "mle": _MethodStyle("#56B4E9", "+", "--"),
    "mcmc": _MethodStyle("#56B4E9", "1", ":"),
    "sae": _MethodStyle("#009E73", "s", "-"),
    "sae_uncapped": _MethodStyle("#7FCEB9", "D", "--"),
    "mi": _MethodStyle("#D55E00", "^", "-"),
    "substitute": _MethodStyle("#CC79A7", "P", "-"),
    "complete_case": _MethodStyle("#E69F00", "v", "--"),
}
_INTERVAL_BAND_COLOR = "#E8E8E8"
_AXIS_LABELS = {
    "relative_error": "Mean relative error",
    "error_in_se": "Mean distance from the complete\ncounts' estimates, in standard errors",
    "coverage": "Coverage of 95% intervals",
    "rmse": "RMS error of log relative risk",
}
_NOMINAL_COVERAGE = 0.95
# The most panels in a figure of estimates, and the most characters in a line of a panel's title.
_MAX_TERMS = 24
_MAX_TITLE_LENGTH = 32
# Font sizes, in points.
_LABEL_SIZE, _TICK_LABEL_SIZE = 9, 8
# Dimensions, in inches.
_SINGLE_PANEL_WIDTH = 5.8
_SCORE_PANEL_HEIGHT, _ESTIMATE_PANEL_HEIGHT = 3.2, 2.0
_BAR_ROW_HEIGHT, _MARGIN_HEIGHT = 0.2, 0.6
# A log axis has one tick per decade if the ratio of its limits exceeds the first value, three if it
# exceeds the second, and otherwise nine.
_ONE_TICK_RATIO, _THREE_TICK_RATIO = 1000, 8


def plot_comparison(table: pd.DataFrame, what: str | None, terms: str | Sequence[str] | None) -> Figure:
    """Plot the column `what` of a `Comparison.table` for `terms`, as `Comparison.plot` describes."""
    if "threshold" in table:
        allowed_columns, default_column = ["estimate", "error_in_se", "relative_error"], "error_in_se"
    else:
        allowed_columns, default_column = ["estimate"], "estimate"
    column = default_column if what is None else validate_choice("what", what, allowed_columns)
    if terms is not None:
        known_terms = list(table["term"].unique())
        selected_terms = [
            validate_choice("terms", term, known_terms) for term in parse_value_list("terms", terms)
        ]
        table = table[table["term"].isin(selected_terms)]
    if column != "estimate":
        rows = select_slopes(table) if terms is None else table
        return plot_against_hidden_fraction(rows[rows["method"] != "complete"], [column])
    term_names = table["term"].unique()
    figure = _plot_estimates(table[table["term"].isin(term_names[:_MAX_TERMS])])
    if len(term_names) > _MAX_TERMS:
        title = f"The first {_MAX_TERMS} of {len(term_names)} terms (terms= picks others)"
        figure.suptitle(title, fontsize=_LABEL_SIZE)
    return figure


def plot_against_hidden_fraction(table: pd.DataFrame, columns: Sequence[str]) -> Figure:
    """Plot each method's mean of each of `columns` against the fraction hidden, with one panel per column."""
    figure, axes = _create_panels(len(columns), max_column_count=2, panel_height=_SCORE_PANEL_HEIGHT)
    for ax, column in zip(axes, columns, strict=True):
        for method, rows in table.groupby("method", sort=False):
            means = rows.groupby("hidden")[column].mean()
            ax.plot(means.index, means, **_build_line_style(method))
        ax.set_ylabel(_AXIS_LABELS[column], fontsize=_LABEL_SIZE)
        _configure_hidden_fraction_axis(ax)
        if column == "coverage":
            _configure_coverage_axis(ax)
        elif (table[column] > 0).any():
            _configure_log_axis(ax, is_percentage=column == "relative_error")
        else:
            ax.set_ylim(bottom=0)
    _add_legend(figure, axes[0])
    return figure


def _plot_estimates(table: pd.DataFrame) -> Figure:
    """Plot one panel for each term: lines against the fraction hidden with thresholds, and else bars."""
    term_groups, has_thresholds = table.groupby("term", sort=False), "threshold" in table
    # Four panels form a square.
    column_count = 2 if len(term_groups) == 4 else 3
    bar_panel_height = _MARGIN_HEIGHT + _BAR_ROW_HEIGHT * term_groups.size().max()
    panel_height = _ESTIMATE_PANEL_HEIGHT if has_thresholds else bar_panel_height
    figure, axes = _create_panels(len(term_groups), column_count, panel_height)
    draw_panel = _draw_estimate_lines if has_thresholds else _draw_estimate_bars
    for ax, (term, rows) in zip(axes, term_groups, strict=True):
        ax.set_title(fill(str(term), _MAX_TITLE_LENGTH), fontsize=_LABEL_SIZE, **LITERAL_TEXT)
        draw_panel(ax, rows)
    if has_thresholds:
        figure.supylabel("Estimate", fontsize=_LABEL_SIZE)
        _add_legend(figure, axes[0])
        return figure
    for index, ax in enumerate(axes):
        ax.tick_params(labelleft=index % column_count == 0, left=False)
    label = "Estimate and 95% interval"
    if (table["method"] == "complete").any():
        label += "; the dashed line is the complete counts' estimate"
    figure.supxlabel(label, fontsize=_LABEL_SIZE)
    return figure


def _draw_estimate_bars(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw one term's estimate and interval as a horizontal bar for each method."""
    positions, estimates = np.arange(len(rows)), rows["estimate"].to_numpy()
    colors = [_METHOD_STYLES[method].color for method in rows["method"]]
    ax.barh(positions, np.nan_to_num(estimates), height=0.7, color=colors)
    ax.hlines(positions, rows["lower"], rows["upper"], color="black", linewidth=1)
    ax.axvline(0, color=TEXT_COLOR, linewidth=0.6)
    for complete_estimate in estimates[rows["method"] == "complete"]:
        ax.axvline(complete_estimate, color=TEXT_COLOR, linewidth=0.8, linestyle="--")
    transform = ax.get_yaxis_transform()
    for y in positions[np.isnan(estimates)]:
        ax.text(0.5, y, "failed", transform=transform, ha="center", va="center", fontsize=_TICK_LABEL_SIZE)
    ax.set_yticks(positions, [METHODS[method].label for method in rows["method"]])
    ax.set_ylim(bottom=len(rows) - 0.4, top=-0.6)
    ax.xaxis.set_major_locator(MaxNLocator(nbins=3))


def _draw_estimate_lines(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw one term's estimate against the fraction hidden, as a line for each method."""
    for method, method_rows in rows.sort_values("hidden", kind="stable").groupby("method", sort=False):
        ax.plot(method_rows["hidden"], method_rows["estimate"], **_build_line_style(method))
        if method == "complete":
            lower, upper = method_rows[["lower", "upper"]].iloc[0]
            label = "Complete counts, 95% interval"
            ax.axhspan(lower, upper, color=_INTERVAL_BAND_COLOR, zorder=0, label=label)
    _configure_hidden_fraction_axis(ax)


def _build_line_style(method: str) -> dict[str, Any]:
    """Return the keyword arguments of `Axes.plot` for `method`. The censored model is drawn on top."""
    return _METHOD_STYLES[method]._asdict() | {
        "markersize": 4,
        "linewidth": 1.2,
        "label": METHODS[method].label,
        "zorder": 3 if method == "censored" else 2,
    }


def _configure_hidden_fraction_axis(ax: Axes) -> None:
    ax.set_xlabel("Share of counts hidden", fontsize=_LABEL_SIZE)
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _configure_coverage_axis(ax: Axes) -> None:
    ax.axhline(_NOMINAL_COVERAGE, color=TEXT_COLOR, linewidth=0.6, zorder=0)
    ax.set_ylim(bottom=-0.03, top=1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _configure_log_axis(ax: Axes, is_percentage: bool) -> None:
    """Make the y axis logarithmic, with decimal labels and a tick density that suits its range."""
    factor, suffix = (100, "%") if is_percentage else (1, "")
    ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y * factor:g}{suffix}"))
    bottom, top = ax.get_ylim()
    mantissas: Sequence[int]
    if top > _ONE_TICK_RATIO * bottom:
        mantissas = (1,)
    elif top > _THREE_TICK_RATIO * bottom:
        mantissas = (1, 2, 5)
    else:
        mantissas = range(1, 10)
    ax.yaxis.set_major_locator(LogLocator(subs=mantissas))
    ax.yaxis.set_minor_formatter(NullFormatter())


def _create_panels(panel_count: int, max_column_count: int, panel_height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with a grid of `panel_count` axes, each `panel_height` inches high, and the axes."""
    column_count = min(panel_count, max_column_count)
    row_count = math.ceil(panel_count / column_count)
    width = PAGE_WIDTH if column_count > 1 else _SINGLE_PANEL_WIDTH
    figure = create_figure(width, row_count * panel_height + _MARGIN_HEIGHT)
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=_TICK_LABEL_SIZE)
    return figure, axes


def _add_legend(figure: Figure, ax: Axes) -> None:
    """Add a legend of the artists of `ax` below the panels of `figure`."""
    handles, _ = ax.get_legend_handles_labels()
    figure.legend(
        handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=_TICK_LABEL_SIZE
    )
