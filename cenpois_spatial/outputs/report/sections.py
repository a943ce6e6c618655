"""The report's sections on the whole region. Each is a sequence of paragraphs, charts and tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.adjustment import find_reference_group
from cenpois_spatial.outputs.labels import format_heading, format_period
from cenpois_spatial.outputs.plots import curves
from cenpois_spatial.outputs.plots.area_tables import drop_reference_rows
from cenpois_spatial.outputs.plots.curves import Chart, Line
from cenpois_spatial.outputs.plots.fit_charts import build_forest_ratios, label_densities, select_plot_type
from cenpois_spatial.outputs.report.checks import MAX_LISTED_ITEMS
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.outputs.report.forest import ForestTable
from cenpois_spatial.outputs.report.formatting import (
    Sentence,
    count_extreme_probabilities,
    format_count_or_none,
    format_estimate,
    group_into_paragraphs,
)
from cenpois_spatial.results.criteria import CRITERION_DESCRIPTIONS
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.time_labels import format_time_labels

type Block = str | Chart | ForestTable | pd.DataFrame

_MAX_FOREST_ROWS = 60
_MIN_INTEGER_RATE = 100  # A smaller rate is printed to three significant digits.


def build_trend_section(context: ReportContext) -> Iterator[Block]:
    """Yield the summary of change over time, the region's trend chart and one chart for each stratum."""
    if not context.has_trend:
        return
    fit, adjustment = context.fit, context.adjustment
    yield from group_into_paragraphs(
        [*_describe_annual_change(context), *_describe_area_changes(context), *_describe_forecast(context)]
    )
    # A chart with too many lines raises `DataError`, and is omitted.
    with suppress(DataError):
        chart = curves.build_trend_chart(
            fit, context.by_cause, adjustment.age, adjustment.standard, context.forecast_steps
        )
        yield replace(chart, title=context.region_heading)
    for stratum in context.study.strata:
        by, adjustment = [*context.by_cause, stratum], context.get_stratum_adjustment(stratum)
        with suppress(DataError):
            chart = curves.build_trend_chart(fit, by, adjustment.age, adjustment.standard, forecast_steps=0)
            if len(chart.lines) > 1:
                yield replace(chart, title=f"By {stratum}")


def _describe_annual_change(context: ReportContext) -> Iterator[Sentence]:
    """Yield the region's mean annual change in percent, for each cause."""
    with suppress(DataError):  # Times that are only ordered have no length in years.
        for prefix, rows in context.split_by_cause(context.compute_annual_change(context.by_cause)):
            change, verb = rows.iloc[0], "showed no clear trend, changing"
            if change["lower"] > 0:
                verb = "rose"
            elif change["upper"] < 0:
                verb, change = (
                    "fell",
                    -change[["mean", "upper", "lower"]].set_axis(["mean", "lower", "upper"]),
                )
            estimate, interval = format_estimate(change)
            yield Sentence(
                prefix,
                f"From {format_period(context.study)}, the rate {verb} by {estimate}% a year on average "
                f"({interval}).",
            )


def _describe_area_changes(context: ReportContext) -> Iterator[Sentence]:
    """Yield the numbers of areas whose risk very probably rose and fell, the larger first, for each cause."""
    if context.study.map is None:
        return
    for prefix, rows in context.split_by_cause(context.fit.change()):
        counts = dict(zip(("rose", "fell"), count_extreme_probabilities(rows["p_rose"]), strict=True))
        first_verb, second_verb = sorted(counts, key=counts.__getitem__, reverse=True)
        yield Sentence(
            prefix,
            f"Between the first {context.time_noun} and the last, the risk very probably {first_verb} in "
            f"{format_count_or_none(counts[first_verb])} of the {len(rows):,} {context.geography.areas}, "
            f"and {second_verb} in {format_count_or_none(counts[second_verb])}.",
        )


def _describe_forecast(context: ReportContext) -> Iterator[Sentence]:
    """Yield the region's rate at the last forecast time, for each cause."""
    if not context.forecast_steps:
        return
    for prefix, rows in context.split_by_cause(context.compute_forecast(context.by_cause)):
        estimate, interval = format_estimate(rows.iloc[-1])
        time = rows.index.get_level_values(-1)[-1]
        yield Sentence(
            prefix, f"If past patterns go on, the rate in {time} will be about {estimate} ({interval})."
        )


def build_group_section(context: ReportContext) -> Iterator[Block]:
    """Yield any life expectancy, and each stratum's rates and ratios to its reference group."""
    fit, study = context.fit, context.study
    if not context.has_rates:
        return
    if context.adjustment.is_applied and fit.has_life_table:
        table = context.select_latest_rows(fit.life_expectancy(context.by_time, age=context.adjustment.age))
        estimate, interval = format_estimate(table.iloc[0])
        label = ", ".join(filter(None, [TableMetadata.from_table(table).label, context.latest_time_label]))
        yield f"{label}: {estimate} ({interval})."
    period_suffix = f", {format_period(study)}" if context.by_time else ""
    for stratum in study.strata:
        if len(fit.coverage(stratum)) < 2:
            continue
        by, adjustment = [*context.by_cause, stratum], context.get_stratum_adjustment(stratum)
        rates = fit.rates(by, age=adjustment.age, standard=adjustment.standard)
        if len(rates) > _MAX_FOREST_ROWS:
            continue
        heading = format_heading(stratum)
        yield ForestTable.from_summary(rates, heading, TableMetadata.from_table(rates).label + period_suffix)
        if stratum != study.age_column:
            reference = find_reference_group(fit, stratum)
            ratios = fit.compare_rates(by, reference, age=adjustment.age, standard=adjustment.standard)
            yield ForestTable.from_summary(
                drop_reference_rows(ratios), heading, f"Ratio to {reference}{period_suffix}", is_ratio=True
            )


def _build_coefficient_table(context: ReportContext, of_strata: bool) -> ForestTable | None:
    """Return the ratios for the main effects of strata and causes, or all other ratios; None if none."""
    ratios = context.fit.labelled_ratios
    strata = context.study.strata if context.has_rates else []
    prefixes = tuple(f"{name}: " for name in [*strata, *context.by_cause])
    is_selected = [(label.startswith(prefixes) and " × " not in label) == of_strata for label in ratios.index]
    if not any(is_selected):
        return None
    estimate_heading = f"{context.study.ratio_label} (posterior median)"
    return ForestTable.from_summary(ratios.loc[is_selected], "Term", estimate_heading, is_ratio=True)


def build_effect_section(context: ReportContext) -> Iterator[Block]:
    """Yield the covariates' rate ratios, and a plot of each effect that one ratio cannot describe."""
    fit, study = context.fit, context.study
    if coefficients := _build_coefficient_table(context, of_strata=False):
        yield (
            f"Each {study.ratio_label.lower()} is the factor that goes with one more unit of a covariate, or "
            "with one category against another, when the rest stay the same. It shows a link, not a cause."
        )
        yield coefficients
    for covariate in study.covariates:
        if not _has_nonlinear_effect(fit, covariate):
            continue
        effect = fit.effects[covariate]
        plot_type = select_plot_type(study, effect)
        if plot_type == "map":
            yield f"The effect of {covariate} differs from place to place. The map's menu has it."
        elif plot_type == "curve" and effect.index.nlevels == 1:
            yield replace(curves.build_effect_chart(study, effect), title=format_heading(covariate))
        elif 1 < len(effect) <= _MAX_FOREST_ROWS:
            heading, label = format_heading(effect.index.names[0]), curves.format_effect_label(study, effect)
            yield ForestTable.from_summary(build_forest_ratios(effect), heading, label, is_ratio=True)


def _has_nonlinear_effect(fit: Estimates, covariate: str) -> bool:
    """Return True if `covariate` is in a latent term, or in a transformation such as a spline or a power."""
    name_pattern = re.compile(rf"(?<!\w){re.escape(str(covariate))}(?!\w)")
    transformed_terms = [name for name in fit.fixed.index if "(" in name and "[T." not in name]
    return covariate in fit.effects and any(map(name_pattern.search, [*fit.terms, *transformed_terms]))


def build_outlier_section(context: ReportContext) -> Iterator[Block]:
    """Yield an explanation and the table of `fit.outliers`, if there are any."""
    if (table := context.fit.outliers).empty:
        return
    truncation_note = ""
    if len(table) > MAX_LISTED_ITEMS:
        truncation_note = f" The first {MAX_LISTED_ITEMS} of {len(table):,} are listed."
    yield (
        "These published counts lie far from what the rest of the table suggests, as in an outbreak, a "
        f"disaster or an error. Each keeps its own rate, and does not sway the others.{truncation_note}"
    )
    study, table = context.study, table.head(MAX_LISTED_ITEMS)
    if study.map is not None:
        (area_key,) = context.by_area
        area_names = context.area_names[table[area_key]].to_numpy()
        table = table.drop(columns=[area_key, "name", "state"], errors="ignore")
        table.insert(0, context.geography.area, area_names, allow_duplicates=True)
    if context.by_time:
        table[study.time_column] = format_time_labels(pd.Index(table[study.time_column]))
    table["count"] = ["Hidden" if pd.isna(count) else f"{count:,}" for count in table["count"]]
    table["rate"] = [f"{rate:,.0f}" if rate >= _MIN_INTEGER_RATE else f"{rate:.3g}" for rate in table["rate"]]
    yield table.rename(columns={"rate": study.format_rate_label()}).rename(columns=format_heading)


def build_technical_section(context: ReportContext, residuals: pd.DataFrame) -> Iterator[Block]:
    """Yield the blocks for statisticians: the model, strata ratios, densities, residuals and criteria."""
    fit = context.fit
    yield pd.Series(fit.facts, name="").rename_axis("The fit").reset_index()
    if coefficients := _build_coefficient_table(context, of_strata=True):
        yield coefficients
    if len(hyperparameters := fit.hyper):
        yield (
            "The quantities below set how much the model smooths. Spreads are standard deviations on the log "
            "scale. Where a posterior (shaded) looks like its prior (dotted), the data say little."
        )
    summaries = (summary for _, summary in hyperparameters.iterrows())
    for (label, densities), summary in zip(label_densities(fit).items(), summaries, strict=True):
        yield _build_density_chart(label, densities, summary)
    yield "If the model is right, the leave-one-out residuals follow the shaded band."
    quantile_line = curves.build_quantile_line(residuals["residual"].to_numpy())
    yield Chart([quantile_line], "Normal quantile", "Randomised quantile residual")
    criteria = fit.criteria
    yield f"These scores serve to compare models of the same counts. {criteria.scores}"
    scores = {f"{name}: {CRITERION_DESCRIPTIONS[name]}": f"{value:,.1f}" for name, value in criteria.items()}
    yield pd.Series(scores, name="Value").rename_axis("Score").reset_index()


def _build_density_chart(label: str, densities: pd.DataFrame, summary: pd.Series) -> Chart:
    """Return a hyperparameter's chart, with its prior as a dotted line and its posterior as the band."""
    # Every second grid point is enough for a chart this small.
    x, prior, posterior = densities[["value", "prior", "posterior"]].to_numpy()[::2].T
    prior, posterior = np.minimum([prior, posterior], curves.compute_density_limit(densities))
    line = Line("", x, prior, lower=np.zeros(len(x)), upper=posterior, is_solid=np.zeros(len(x), dtype=bool))
    estimate, interval = format_estimate(summary)
    return Chart([line], x_label="", y_label="", title=f"{label}: {estimate} ({interval})")
