"""Line charts with interval bands, as data that both Matplotlib and the report's script draw."""

from dataclasses import dataclass, field
from textwrap import shorten

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.labels import format_heading, format_index_key, get_observed_times
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.group_keys import By, list_by_items
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.time_labels import format_time_labels

_MAX_LINES = 20
_MAX_LINE_NAME_LENGTH = 60
_MAX_QUANTILE_POINTS = 200
# Above this ratio of the highest line's median to the lowest's, the y axis is logarithmic.
_MAX_LINEAR_RATIO = 30
# A density may have a pole at either end of its range. These are fractions of that range: the margins
# in which only a local maximum counts towards the axis limit, and the one in which nothing does.
_POLE_MARGIN, _PEAK_MARGIN = 0.02, 0.002
_DENSITY_HEADROOM = 1.1


@dataclass(frozen=True)
class Line:
    """A curve with its interval band. All arrays have shape (points,)."""

    name: str
    x: np.ndarray
    y: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_solid: np.ndarray
    """False where the line is dotted, as at times without data."""


@dataclass(frozen=True)
class Chart:
    """A set of lines on shared axes."""

    lines: list[Line]
    x_label: str
    y_label: str
    x_ticks: dict[float, str] = field(default_factory=dict)
    """The label of each x value. Empty if x is a plain number."""
    is_ratio: bool = False
    """Whether y is a ratio, with a reference line at 1."""
    legend_title: str = ""
    title: str = ""

    @property
    def is_log(self) -> bool:
        """Whether y is logarithmic: for ratios, and for lines that are far apart, as those of ages are."""
        medians = [np.median(line.y) for line in self.lines]
        return self.is_ratio or bool(0 < _MAX_LINEAR_RATIO * min(medians) < max(medians))


def _split_into_lines(
    table: pd.DataFrame, estimate_column: str, x: np.ndarray, is_solid: np.ndarray
) -> list[Line]:
    """Return a line for each combination of the index levels before the last.

    `x` and `is_solid` have one entry for each row of `table`.
    """
    row_names = np.full(len(table), "", dtype=object)
    if table.index.nlevels > 1:
        row_names = np.array([format_index_key(key[:-1]) for key in table.index], dtype=object)
    line_names = pd.unique(row_names)
    if len(line_names) > _MAX_LINES:
        raise DataError(
            f"{len(line_names):,} lines are too many for one plot. "
            f"Use a column with up to {_MAX_LINES} values.",
            code="size_limit",
        )
    y, lower, upper = table[[estimate_column, "lower", "upper"]].to_numpy(dtype=float).T
    lines = []
    for name in line_names:
        rows, label = row_names == name, shorten(name, _MAX_LINE_NAME_LENGTH, placeholder="…")
        lines.append(Line(label, x[rows], y[rows], lower[rows], upper[rows], is_solid[rows]))
    return lines


def compute_time_positions(study: Study, forecast_times: pd.Index | None = None) -> pd.Series:
    """Return each time's x position, by its label. `forecast_times` follow at the median spacing."""
    positions, labels = np.asarray(study.time_positions), format_time_labels(study.times)
    if forecast_times is not None:
        step = np.median(np.diff(positions)) if len(positions) > 1 else 1
        positions = np.append(positions, positions[-1] + step * np.arange(1, len(forecast_times) + 1))
        labels += format_time_labels(forecast_times)
    return pd.Series(positions, labels, dtype=float)


def build_trend_chart(
    fit: Estimates, by: By, age: str | None, standard: Standard, forecast_steps: int
) -> Chart:
    """Return the chart of the rate over time for each group of `by`, by default for each cause."""
    study = fit.study
    if study.time_column is None:
        raise DataError(
            "This fit has no time. Fit with time=, or use fit.rates(by=...) for any column.", code="no_time"
        )
    group_columns = list_by_items(by) or ([study.outcome] if study.outcome else [])
    table = fit.trend_of(group_columns, age=age, standard=standard)
    metadata = TableMetadata.from_table(table)
    positions = compute_time_positions(study)
    time_labels = format_time_labels(table.index.get_level_values(-1))
    if forecast_steps:
        forecast = fit.forecast(forecast_steps, group_columns, age=age, standard=standard)
        forecast_times = forecast.index.get_level_values(-1)
        positions = compute_time_positions(study, forecast_times.unique())
        table, time_labels = pd.concat([table, forecast]), time_labels + format_time_labels(forecast_times)
    time_indices = positions.index.get_indexer(time_labels)
    is_observed = positions.index.isin(format_time_labels(get_observed_times(study)))[time_indices]
    x_suffix = "" if is_observed.all() else " (dotted: predicted without data)"
    return Chart(
        _split_into_lines(table, "mean", positions.to_numpy()[time_indices], is_observed),
        x_label=format_heading(study.time_column) + x_suffix,
        y_label=f"{metadata.label}, {metadata.ages}" if metadata.ages else metadata.label,
        x_ticks=dict(zip(positions, positions.index, strict=True)),
        legend_title=", ".join(map(str, table.index.names[:-1])),
    )


def build_effect_chart(study: Study, effect: pd.DataFrame) -> Chart:
    """Return the chart of a smooth `effect`, as ratios, along its last index level."""
    levels, x_ticks = effect.index.get_level_values(-1), {}
    is_time = levels.name == study.time_column
    if pd.api.types.is_numeric_dtype(levels) and not is_time:
        x = levels.to_numpy(dtype=float)
    else:
        level_codes, unique_levels = pd.factorize(levels)
        labels = format_time_labels(unique_levels)
        positions = compute_time_positions(study)[labels] if is_time else np.arange(len(labels))
        x = np.asarray(positions, dtype=float)[level_codes]
        x_ticks = dict(zip(positions, labels, strict=True))
    return Chart(
        _split_into_lines(exponentiate_quantiles(effect), "median", x, np.ones(len(x), dtype=bool)),
        x_label=format_heading(levels.name),
        y_label=format_effect_label(study, effect),
        x_ticks=x_ticks,
        is_ratio=True,
        legend_title=", ".join(map(str, effect.index.names[:-1])),
    )


def format_effect_label(study: Study, effect: pd.DataFrame) -> str:
    """Return the label of `effect`, followed by the type of ratio in parentheses."""
    return f"{TableMetadata.from_table(effect).label} ({study.ratio_label.lower()})"


def exponentiate_quantiles(effect: pd.DataFrame) -> pd.DataFrame:
    """Return `lower`, `median` and `upper` as ratios. The mean is omitted, since exp(E x) ≠ E exp(x)."""
    return np.exp(effect[["lower", "median", "upper"]])


def build_quantile_line(residuals: np.ndarray) -> Line:
    """Return the normal quantile plot of `residuals`, with the pointwise 95% band of a correct model.

    The band uses the Beta(k, n − k + 1) distribution of the k-th of n uniform order statistics.
    """
    n = len(residuals)
    normal_scores = ndtri((np.arange(n) + 0.5) / n)
    # Evenly spaced scores keep the points in the tails, and thin those in the middle.
    target_scores = np.linspace(normal_scores[0], normal_scores[-1], _MAX_QUANTILE_POINTS)
    ranks = np.unique(np.searchsorted(normal_scores, target_scores))
    lower, upper = ndtri(betaincinv(ranks + 1, n - ranks, [[0.025], [0.975]]))
    is_solid = np.ones(len(ranks), dtype=bool)
    return Line("", normal_scores[ranks], np.sort(residuals)[ranks], lower, upper, is_solid)


def compute_density_limit(densities: pd.DataFrame) -> float:
    """Return the upper y limit for a table of `value`, `prior` and `posterior`, ignoring poles."""
    values, prior, posterior = densities[["value", "prior", "posterior"]].to_numpy().T
    origin = min(values[0], 0)
    fractions = (values - origin) / (values[-1] - origin)
    inner_posterior = posterior[1:-1]
    is_peak = (inner_posterior > posterior[:-2]) & (inner_posterior > posterior[2:])
    peak_height = inner_posterior[is_peak & (fractions[1:-1] > _PEAK_MARGIN)].max(initial=0)
    is_interior = np.abs(fractions - 0.5) < 0.5 - _POLE_MARGIN
    return _DENSITY_HEADROOM * max(np.maximum(posterior, prior)[is_interior].max(), peak_height)
