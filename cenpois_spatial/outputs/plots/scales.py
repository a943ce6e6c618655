"""Colour scales, shared by the static and the interactive maps.

Each `build_*_scale` function takes the values to map and the user's `limits`, or None to derive them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, LogNorm, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from cenpois_spatial.outputs.options import Limits

MISSING_COLOR = "#b9b9b9"
_COLOR_COUNT = 255  # Odd, so that a diverging colormap has a middle colour.

# Extreme values are left off the scale, so that they do not compress the others into a few colours.
# These are the tails of a large map, and on any map the values beyond Tukey fences.
_TAIL_FRACTION = 0.02
_LARGE_MAP_SIZE = 200
_FENCE_IQR_MULTIPLE = 2.5
_MIN_SIZE_FOR_FENCES = 10

# The round upper limits of a ratio scale, each with the tick between 1 and that limit.
_RATIO_TICKS = ((1.1, 1.05), (1.25, 1.1), (1.5, 1.25), (2, 1.5), (3, 1.5), (4, 2), (5, 2), (10, 3), (20, 5))
# Ratios within about this distance of 1 are too close to it for the narrowest ratio scale to separate.
_NEAR_ONE_DISTANCE = 0.1
# The narrowest one-sided scale, relative to its lower limit. A narrower one would exaggerate noise.
_MIN_RELATIVE_WIDTH = 0.15
# The interval ratios above which the scale is logarithmic, and above which it has one tick per decade.
_MAX_LINEAR_INTERVAL_RATIO = 5
_MAX_DENSE_TICKS_INTERVAL_RATIO = 100


@dataclass(frozen=True)
class Scale:
    """A mapping from values between `low` and `high` to colours. Other values take the end colours."""

    colormap: Colormap
    low: float
    high: float
    ticks: dict[float, str]
    """The label of each tick, by its value."""
    is_log: bool = False

    def build_norm(self) -> Normalize:
        """Return the Matplotlib normalisation from values to [0, 1]."""
        return (LogNorm if self.is_log else Normalize)(self.low, self.high)

    def detect_overflow(self, values: np.ndarray) -> tuple[bool, bool]:
        """Return whether any of `values` is below `low`, and whether any is above `high`."""
        return bool((values < self.low).any()), bool((values > self.high).any())


type ScaleBuilder = Callable[[np.ndarray, Limits], Scale]


def _slice_colormap(name: str, start: float, stop: float) -> Colormap:
    """Return the part of Matplotlib's colormap `name` between the fractions `start` and `stop`."""
    colors = colormaps[name](np.linspace(start, stop, _COLOR_COUNT))
    return ListedColormap(colors).with_extremes(bad=MISSING_COLOR)


def _build_diverging_colormap() -> Colormap:
    return _slice_colormap("RdBu_r", 0.03, 0.97)


def _label_ticks(ticks: ArrayLike) -> dict[float, str]:
    """Return the label of each tick by its value, rounded to six significant digits."""
    rounded_ticks = (float(f"{tick:.6g}") for tick in np.asarray(ticks))
    return {tick: f"{tick:,.10g}" for tick in rounded_ticks}


def _compute_trimmed_range(values: np.ndarray, default: float) -> np.ndarray:
    """Return [low, high] of the finite `values` without the extreme ones, or `default` twice if none."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.full(2, default)
    tail_fraction = _TAIL_FRACTION if len(values) > _LARGE_MAP_SIZE else 0
    low, q1, q3, high = np.quantile(values, [tail_fraction, 0.25, 0.75, 1 - tail_fraction])
    if len(values) >= _MIN_SIZE_FOR_FENCES and q3 > q1:
        inliers = values[np.abs(values - (q1 + q3) / 2) <= (_FENCE_IQR_MULTIPLE + 0.5) * (q3 - q1)]
        low, high = max(low, inliers.min()), min(high, inliers.max())
    return np.array([low, high])


def _compute_round_ticks(low: float, high: float, max_intervals: int) -> np.ndarray:
    """Return evenly spaced round numbers that enclose the range from `low` to `high`."""
    return np.asarray(MaxNLocator(max_intervals, steps=[1, 2, 5, 10]).tick_values(low, high))


def build_ratio_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a logarithmic blue-to-red scale that is symmetric about 1."""
    log_range = np.log(limits) if limits else _compute_trimmed_range(np.log(values[values > 0]), 0)
    max_ratio = np.exp(np.abs(log_range).max())
    high, inner_tick = next((pair for pair in _RATIO_TICKS if pair[0] >= max_ratio), _RATIO_TICKS[-1])
    if limits and high != max_ratio:
        high, inner_tick = max_ratio, float(f"{np.sqrt(max_ratio):.3g}")
    ticks = {
        tick: f"{tick:.2g}" if tick < 0.9 else f"{round(tick, 2):g}"
        for tick in (1 / high, 1 / inner_tick, 1, inner_tick, high)
    }
    return Scale(_build_diverging_colormap(), 1 / high, high, ticks, is_log=True)


def build_sequential_scale(values: np.ndarray, limits: Limits, colormap_name: str = "YlOrBr") -> Scale:
    """Return a linear light-to-dark scale between round numbers."""
    low, high = limits or _compute_trimmed_range(values, 0)
    if high <= low:
        high = low + (abs(low) or 1) / 10
    ticks = _compute_round_ticks(low, high, max_intervals=7)
    low, high = limits or (ticks[0], ticks[-1])
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    return Scale(_slice_colormap(colormap_name, 0.03, 1), low, high, _label_ticks(ticks))


def build_difference_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a linear blue-to-red scale that is symmetric about 0."""
    max_magnitude = np.abs(limits or _compute_trimmed_range(values, 0)).max() or 1
    ticks = _compute_round_ticks(0, max_magnitude, max_intervals=3)
    high = max_magnitude if limits else ticks[-1]
    ticks = ticks[ticks <= high]
    return Scale(_build_diverging_colormap(), -high, high, _label_ticks([*-ticks[:0:-1], *ticks]))


def _build_one_sided_scale(low: float, high: float, neutral_value: float) -> Scale:
    """Return a scale of reds if the range from `low` to `high` is above `neutral_value`, else of blues."""
    padding = max(_MIN_RELATIVE_WIDTH * abs(low) - (high - low), 0) / 2
    scale = build_sequential_scale(np.array([low - padding, high + padding]), None)
    if low > neutral_value:
        return replace(scale, colormap=_slice_colormap("Reds", 0.12, 1))
    return replace(scale, colormap=_slice_colormap("Blues_r", 0, 0.88))


def build_group_ratio_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a ratio scale, or a one-sided scale if the distance of `values` from 1 exceeds their range."""
    log_low, log_high = _compute_trimmed_range(np.log(values[values > 0]), 0)
    distance = max(log_low, -log_high)
    if limits or distance <= max(_NEAR_ONE_DISTANCE, log_high - log_low):
        return build_ratio_scale(values, limits)
    return _build_one_sided_scale(np.exp(log_low), np.exp(log_high), neutral_value=1)


def build_group_difference_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a difference scale, or a one-sided one if the values' distance from 0 exceeds their range."""
    low, high = _compute_trimmed_range(values, 0)
    if limits or max(low, -high) <= high - low:
        return build_difference_scale(values, limits)
    return _build_one_sided_scale(low, high, neutral_value=0)


def build_effect_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a scale for ratios that is linear if all are close to 1, as per-unit effects often are."""
    if limits or np.abs(_compute_trimmed_range(values, 1) - 1).max() > _NEAR_ONE_DISTANCE:
        return build_group_ratio_scale(values, limits)
    scale = build_group_difference_scale(values - 1, None)
    return Scale(scale.colormap, scale.low + 1, scale.high + 1, _label_ticks(np.add(list(scale.ticks), 1)))


def build_signed_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a difference scale if the range includes negative values, else a sequential scale."""
    if np.min(limits or _compute_trimmed_range(values, 0)) < 0:
        return build_difference_scale(values, limits)
    return build_sequential_scale(values, limits)


def build_life_expectancy_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a reversed sequential scale, so that dark means high mortality as on a map of rates."""
    return build_sequential_scale(values, limits, "YlOrBr_r")


def build_rank_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a linear scale on which rank 1 is darkest."""
    low, high = limits or (1, np.nanmax(values, initial=2))
    ticks = np.unique(np.linspace(low, high, num=5).round())
    return Scale(_slice_colormap("YlOrBr_r", 0, 0.97), low, high, _label_ticks(ticks))


def build_interval_ratio_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a scale from 1 for upper limits divided by lower limits, logarithmic if they are large."""
    low, high = limits or (1, _compute_trimmed_range(values, 1)[1])
    if high <= _MAX_LINEAR_INTERVAL_RATIO or low <= 0:
        return build_sequential_scale(np.array([low, high]), limits, "Purples")
    decades = 10.0 ** np.arange(np.ceil(np.log10(high)) + 1)
    ticks = np.outer(decades, [1, 2, 5] if high <= _MAX_DENSE_TICKS_INTERVAL_RATIO else [1]).ravel()
    high = high if limits else ticks[ticks >= high][0]
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    return Scale(_slice_colormap("Purples", 0.03, 1), low, high, _label_ticks(ticks), is_log=True)


def build_probability_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a fixed scale of five classes, on which probabilities from 20% to 80% are neutral."""
    # Twenty steps of 5%, which put the class boundaries at 5, 20, 80 and 95%.
    colors = colormaps["PuOr_r"](np.repeat([0.1, 0.32, 0.5, 0.68, 0.87], [1, 3, 12, 3, 1]))
    ticks = {tick: f"{tick:.0%}" for tick in (0.05, 0.2, 0.5, 0.8, 0.95)}
    return Scale(ListedColormap(colors).with_extremes(bad=MISSING_COLOR), 0, 1, ticks)


def build_censoring_scale(values: np.ndarray, limits: Limits) -> Scale:
    """Return a fixed scale for the classes 0, 1 and 2: none, some or all of the counts are censored."""
    colormap = ListedColormap(["#f3efe2", "#7fc1c0", "#1f5a85"]).with_extremes(bad="white")
    return Scale(colormap, -0.5, 2.5, {0: "None", 1: "Some", 2: "All"})
