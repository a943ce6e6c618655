"""Map layers: the legend and the type of scale for a column of `fit.areas` or of any other table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.labels import format_heading
from cenpois_spatial.outputs.plots import scales
from cenpois_spatial.outputs.plots.scales import ScaleBuilder
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import Study


@dataclass(frozen=True)
class Layer:
    """The presentation of one quantity on a map."""

    legend: str
    build_scale: ScaleBuilder
    no_data_label: str = "Count or population missing: estimated by the model"
    """The legend entry of the hatched areas."""


@dataclass(frozen=True)
class _MeasureStyle:
    """The presentation of a result table with a given `TableMetadata.measure`."""

    estimate_column: str
    """The column to map. It is the median for ratios and ranks, whose posteriors are skewed."""
    build_scale: ScaleBuilder
    is_signed: bool = False
    """Whether the measure can be negative."""


# The column of `fit.areas`, or of a table computed on demand, for each map name that `fit.plot` accepts.
_COLUMNS_BY_MAP_NAME = {
    "rr": "rr",
    "period_rr": "period_rr",
    "rate": "rate",
    "adjusted": "adjusted_rate",
    "residual": "residual_rr",
    "exceedance": "p_exceed",
    "period_exceedance": "period_p_exceed",
    "uncertainty": "uncertainty",
    "hidden": "hidden",
    "change": "change",
    "rise": "p_rose",
}
# The arguments that a fit needs for each optional column of `fit.areas`.
_REQUIRED_ARGUMENTS = {
    "rate": "population=",
    "period_rr": "population= and time=",
    "period_p_exceed": "population= and time=",
}
_MEASURE_STYLES: dict[str | None, _MeasureStyle] = {
    "rate": _MeasureStyle("mean", scales.build_sequential_scale),
    "adjusted_rate": _MeasureStyle("mean", scales.build_sequential_scale),
    "ratio": _MeasureStyle("median", scales.build_group_ratio_scale),
    "difference": _MeasureStyle("mean", scales.build_group_difference_scale, is_signed=True),
    "rank": _MeasureStyle("median", scales.build_rank_scale),
    "change": _MeasureStyle("median", scales.build_group_ratio_scale),
    "annual_change": _MeasureStyle("mean", scales.build_group_difference_scale, is_signed=True),
    "life_expectancy": _MeasureStyle("mean", scales.build_life_expectancy_scale),
    "years_lost": _MeasureStyle("mean", scales.build_sequential_scale),
    "excess": _MeasureStyle("mean", scales.build_difference_scale, is_signed=True),
    "attributable": _MeasureStyle("mean", scales.build_signed_scale, is_signed=True),
    "effect": _MeasureStyle("mean", scales.build_difference_scale, is_signed=True),
}
_PROBABILITY_LEGENDS = {
    "p_exceed": "Probability that the rate is above the threshold",
    "p_higher": "Probability that the rate is the higher",
    "p_rose": "Probability of a rise",
}
_LEGEND_SUFFIXES = {"mean": "", "median": "", "lower": ", lower 95% limit", "upper": ", upper 95% limit"}
# Unlabelled values that straddle 1 are treated as ratios if their median is within this factor of 1.
_MAX_MEDIAN_RATIO = 2


def parse_map_name(map_name: str) -> tuple[str, str]:
    """Return the column for a name such as "exceedance" or "rr_upper", and "lower", "upper" or ""."""
    name = str(map_name).strip().lower()
    stem = name.removesuffix("_lower").removesuffix("_upper")
    column = _COLUMNS_BY_MAP_NAME.get(stem, stem)
    if column not in _COLUMNS_BY_MAP_NAME.values():
        raise DataError(
            f"There is no map of {map_name!r}. Choose from {', '.join(map(repr, _COLUMNS_BY_MAP_NAME))}, "
            "or pass a table that is indexed by area.",
            code="unknown_map",
        )
    return column, name[len(stem) + 1 :]


def build_named_layer(map_name: str, study: Study | None = None, unit: str = "") -> Layer:
    """Return the layer for a map name of `fit.plot`. Without a `study`, `unit` is the unit of rates."""
    baseline, baseline_risk = "the whole region", "the region's"
    if study and study.exposure_kind != "population":
        baseline, baseline_risk = "as expected", "that expected"
    elif study and study.time_column:
        baseline, baseline_risk = f"{baseline} over all times", f"{baseline_risk} over all times"
    rate_label = study.format_rate_label() if study else f"Rate {unit}".strip()
    layers = {
        "rr": Layer(f"Relative risk (1 = {baseline})", scales.build_ratio_scale),
        "period_rr": Layer("Relative risk (1 = the whole region at the same time)", scales.build_ratio_scale),
        "rate": Layer(rate_label, scales.build_sequential_scale),
        "adjusted_rate": Layer(f"Age-adjusted {rate_label.lower()}", scales.build_sequential_scale),
        "residual_rr": Layer("Relative risk left unexplained by the covariates", scales.build_ratio_scale),
        "p_exceed": Layer(
            f"Probability that the risk is above {baseline_risk}", scales.build_probability_scale
        ),
        "period_p_exceed": Layer(
            "Probability that the risk is above the region's at the same time", scales.build_probability_scale
        ),
        "uncertainty": Layer(
            "Uncertainty of the risk (upper ÷ lower 95% limit)", scales.build_interval_ratio_scale
        ),
        "hidden": Layer(
            "How many of the area's counts were hidden",
            scales.build_censoring_scale,
            "Count or population missing",
        ),
        "change": Layer("Later risk ÷ earlier risk (1 = no change)", scales.build_group_ratio_scale),
        "p_rose": Layer("Probability that the risk rose", scales.build_probability_scale),
    }
    column, bound = parse_map_name(map_name)
    return replace(layers[column], legend=layers[column].legend + _LEGEND_SUFFIXES.get(bound, ""))


def compute_named_values(areas: pd.DataFrame, map_name: str) -> pd.Series:
    """Return the values for `map_name`: a column of `areas` (`fit.areas`), or one derived from them."""
    column, bound = parse_map_name(map_name)
    if column == "uncertainty":
        return areas["rr_upper"] / areas["rr_lower"]
    if column == "hidden":
        return classify_censoring(areas)
    column_name = f"{column}_{bound}" if bound else column
    if column_name not in areas:
        arguments = _REQUIRED_ARGUMENTS.get(column)
        remedy = f" It comes from a fit with {arguments}." if arguments else ""
        raise DataError(
            f"A map of {map_name!r} needs the column {column_name!r}, which is absent.{remedy}",
            code="missing_column",
        )
    return areas[column_name]


def classify_censoring(coverage: pd.DataFrame) -> pd.Series:
    """Return 0, 1 or 2 where none, some or all of a row's counts are censored, and NaN if it has none."""
    has_censored, has_exact = coverage["n_hidden"] > 0, coverage["n_exact"] > 0
    return (has_censored * (2 - has_exact)).where(has_censored | has_exact)


def get_point_estimates(table: pd.DataFrame | pd.Series) -> pd.Series:
    """Return the column of `table` to map: its measure's estimate, else `rate`, else its only column."""
    if isinstance(table, pd.Series):
        return table
    style = _MEASURE_STYLES.get(TableMetadata.from_table(table).measure)
    estimate_column = style.estimate_column if style else "mean"
    for name in (estimate_column, "rate", *(table.columns if table.shape[1] == 1 else ())):
        if name in table:
            return table[name]
    raise DataError(
        f"The table has no column {estimate_column!r}. Select the column to map, as in table['deaths'].",
        code="missing_column",
    )


def build_table_layer(values: pd.Series) -> Layer | None:
    """Return the layer for a column of a result table, or None if its metadata does not describe it."""
    name, metadata = str(values.name), TableMetadata.from_table(values)
    if (style := _MEASURE_STYLES.get(metadata.measure)) is None:
        return None
    if name in _PROBABILITY_LEGENDS:
        return Layer(_PROBABILITY_LEGENDS[name], scales.build_probability_scale)
    if name == "sd":
        return Layer(f"{metadata.label}, standard deviation", scales.build_sequential_scale)
    # Arithmetic preserves the metadata, but a difference of two rates is not a rate.
    has_stale_metadata = not style.is_signed and (values < 0).any()
    if has_stale_metadata or name not in (*_LEGEND_SUFFIXES, "rate"):
        return None
    legend = metadata.label
    if metadata.measure == "effect":
        legend += " (log scale)"
    if metadata.compared is not None:
        legend += f", against {'all together' if metadata.reference is None else metadata.reference}"
    if metadata.ages and metadata.ages not in legend:
        legend += f" ({metadata.ages})"
    return Layer(legend + _LEGEND_SUFFIXES.get(name, ""), style.build_scale)


def infer_layer(values: np.ndarray, column_name: object = None) -> Layer:
    """Return a layer for `values` without metadata. Non-negative values around 1 are treated as ratios."""
    values = values[np.isfinite(values)]
    is_ratio = (
        len(values) > 0
        and 0 <= values.min() < 1 < values.max()
        and 1 / _MAX_MEDIAN_RATIO < np.median(values) < _MAX_MEDIAN_RATIO
    )
    legend = "" if column_name is None or column_name in _LEGEND_SUFFIXES else format_heading(column_name)
    return Layer(legend, scales.build_ratio_scale if is_ratio else scales.build_signed_scale)
