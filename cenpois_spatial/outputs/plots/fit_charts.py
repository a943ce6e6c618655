"""The plots of a fit's trend, coefficients, effects and hyperparameters."""

from collections import Counter
from typing import Literal

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.outputs.labels import format_index_key
from cenpois_spatial.outputs.options import MapOptions
from cenpois_spatial.outputs.plots import charts, curves
from cenpois_spatial.outputs.plots.area_tables import get_area_key
from cenpois_spatial.outputs.plots.fit_maps import plot_values
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.plots.scales import build_effect_scale
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.group_keys import By
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.study import Study


def plot_trend(
    fit: Estimates, by: By, ax: Axes | None, age: str | None, standard: Standard, forecast_steps: int
) -> Axes:
    """Draw the rate over time for each group of `by`, and return the axes. See `Fit.plot_trend`."""
    return charts.plot_chart(curves.build_trend_chart(fit, by, age, standard, forecast_steps), ax)


def plot_coefficients(fit: Estimates, ax: Axes | None) -> Axes:
    """Draw a forest plot of `fit.labelled_ratios`, and return the axes."""
    if (ratios := fit.labelled_ratios).empty:
        raise DataError(
            "The formula has no coefficients to draw. For a spline, use plot_effect.", code="nothing_to_plot"
        )
    return charts.plot_forest(ratios, fit.study.ratio_label, ax)


def label_densities(fit: Estimates) -> dict[str, pd.DataFrame]:
    """Return `fit.hyper_densities` by label. A label that is not unique gets the hyperparameter's name."""
    labels = fit.hyper_labels
    label_counts = Counter(labels.values())
    return {
        labels[name] + (f" ({name})" if label_counts[labels[name]] > 1 else ""): table
        for name, table in fit.hyper_densities.items()
    }


def plot_priors(fit: Estimates) -> Figure:
    """Draw each hyperparameter's prior and posterior densities, and return the figure."""
    if not (densities := label_densities(fit)):
        raise DataError("This model has no hyperparameters.", code="nothing_to_plot")
    return charts.plot_densities(densities)


def select_plot_type(study: Study, effect: pd.DataFrame) -> Literal["map", "curve", "forest"]:
    """Return "map" for an `effect` indexed by area, "curve" for an ordered one, and else "forest"."""
    if study.map is not None and get_area_key(study) in effect.index.names:
        return "map"
    return "curve" if TableMetadata.from_table(effect).ordered else "forest"


def build_forest_ratios(effect: pd.DataFrame) -> pd.DataFrame:
    """Return the quantiles of `effect` as ratios, indexed by text labels, in descending order."""
    labels = list(map(format_index_key, effect.index))
    return curves.exponentiate_quantiles(effect).set_axis(labels).sort_values("median", ascending=False)


def plot_effect(fit: Estimates, name: str, ax: Axes | None, options: MapOptions) -> Axes:
    """Draw `fit.effects[name]` as a map, a curve or a forest plot. Only a map takes all `options`."""
    if name not in fit.effects:
        raise DataError(
            f"There is no effect {name!r}. Choose from {format_values(fit.effects, limit=25)}.",
            code="unknown_effect",
        )
    study, effect = fit.study, fit.effects[name].dropna()
    plot_type, label = select_plot_type(study, effect), curves.format_effect_label(study, effect)
    if plot_type == "map":
        ratios = curves.exponentiate_quantiles(effect)["median"]
        return plot_values(fit, ratios, Layer(label, build_effect_scale), ax, options)
    if any(value is not None for value in (options.time, options.cause, options.label, options.limits)):
        raise DataError(
            f"The effect {name!r} is not a map, so it takes title= but not time=, cause=, label= or limits=.",
            code="conflicting_arguments",
        )
    if plot_type == "curve":
        ax = charts.plot_chart(curves.build_effect_chart(study, effect), ax)
    else:
        ax = charts.plot_forest(build_forest_ratios(effect), label, ax)
    if options.title:
        charts.set_chart_title(ax, options.title)
    return ax
