"""The indicators: the quantities that the page has for every area, and can map, sort by and export."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.adjustment import find_reference_group
from cenpois_spatial.outputs.labels import format_period
from cenpois_spatial.outputs.plots import layers, scales
from cenpois_spatial.outputs.plots.area_tables import drop_reference_rows, get_indexed_areas
from cenpois_spatial.outputs.plots.curves import exponentiate_quantiles, format_effect_label
from cenpois_spatial.outputs.plots.layers import Layer
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.time_labels import format_time_labels

# These limits bound the page's size. Above the first, an indicator by stratum is pooled over time.
# Above the second, the stratum has no indicators.
MAX_VALUES_BY_TIME = 40_000
_MAX_VALUES_BY_STRATUM = 150_000
# The weight of the mean rank, which breaks ties in the median but must not change its rounding.
_RANK_TIE_BREAK_WEIGHT = 1e-6

type ValueFormat = Literal["number", "effect", "probability", "rank", "coverage"]
"""The format of an indicator's values. An effect has one more decimal than a number."""


@dataclass(frozen=True)
class Indicator:
    """One quantity for every area, with its text for lay readers."""

    key: str
    """The identifier in URLs, and the column name in the exported CSV file."""
    name: str
    description: str
    layer: Layer
    area_values: pd.DataFrame
    """`value`, and any `lower` and `upper`, by area and by any cause, stratum and time."""
    region_values: pd.DataFrame | None = None
    """The same columns for the whole region."""
    value_format: ValueFormat = "number"
    is_always_listed: bool = False
    """Whether the table of areas has this column even when the map shows another indicator."""
    stratum: str | None = None
    fixed_period: str = ""
    """The period that the values cover, if they do not depend on the time slider."""
    baseline: str = ""
    """For an exceedance probability, the words that follow "higher than"."""
    notes: tuple[str, ...] = ()
    """The caveats of the source table, which are shown with the indicator."""

    @classmethod
    def from_tables(
        cls,
        key: str,
        name: str,
        description: str,
        area_table: pd.DataFrame,
        region_table: pd.DataFrame | None = None,
        *,
        is_always_listed: bool = False,
        fixed_period: str = "",
    ) -> Self:
        """Return the indicator of a result table, with the layer and the notes of its metadata."""
        layer = layers.build_table_layer(layers.get_point_estimates(area_table))
        assert layer is not None
        return cls(
            key,
            name,
            description,
            layer,
            _select_summary_values(area_table),
            None if region_table is None else _select_summary_values(region_table),
            is_always_listed=is_always_listed,
            fixed_period=fixed_period,
            notes=TableMetadata.from_table(area_table).notes,
        )


def build_indicators(context: ReportContext) -> list[Indicator]:
    """Return all indicators of the fit, in the order of the page's menu."""
    areas = get_indexed_areas(context.fit)
    indicators = _build_risk_indicators(context, areas)
    if context.has_rates:
        indicators += _build_rate_indicators(context, areas)
    if context.has_trend:
        indicators += _build_trend_indicators(context)
    indicators += _build_effect_indicators(context)
    indicators += _build_diagnostic_indicators(context, areas)
    for stratum in context.study.strata:
        indicators += (
            replace(indicator, stratum=stratum) for indicator in _build_stratum_indicators(context, stratum)
        )
    return indicators


def _select_summary_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return `lower`, `upper` and the point estimate, as `value`, of a summary `table`."""
    return table[["lower", "upper"]].assign(value=layers.get_point_estimates(table))


def _select_area_values(areas: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `column` of `fit.areas` and its interval, as `value`, `lower` and `upper`."""
    values = areas[[column, f"{column}_lower", f"{column}_upper"]]
    return values.set_axis(["value", "lower", "upper"], axis=1)


def _build_risk_pair(
    risks: pd.DataFrame,
    probabilities: pd.Series,
    *,
    reference: str,
    key_prefix: str = "",
    name_suffix: str = "",
    remark: str = "",
) -> tuple[Indicator, Indicator]:
    """Return the indicators of a relative risk and of the probability that it exceeds 1.

    `reference` names the denominator: a region, or "expected". `remark` ends the risk's description.
    """
    baseline = reference if reference == "expected" else f"in {reference}"
    risk = Indicator(
        f"{key_prefix}rr",
        f"Relative risk{name_suffix}",
        f"1 is the same risk as {baseline}; 2 is twice that, and 0.5 is half. {remark}",
        Layer(f"Relative risk (1 = as {baseline})", scales.build_ratio_scale),
        risks,
        is_always_listed=True,
    )
    exceedance = Indicator(
        f"{key_prefix}p_exceed",
        f"Chance of excess{name_suffix}",
        f"The probability that the risk is higher than {baseline}. Over 95% is strong evidence that it "
        "is higher, and under 5% that it is lower.",
        Layer(f"Probability that the risk is higher than {baseline}", scales.build_probability_scale),
        probabilities.to_frame("value"),
        value_format="probability",
        is_always_listed=True,
        baseline=baseline,
    )
    return risk, exceedance


def _build_risk_indicators(context: ReportContext, areas: pd.DataFrame) -> list[Indicator]:
    """Return the relative risks and exceedances: at the same time if there are times, then overall."""
    study, time_noun = context.study, context.time_noun
    reference = context.region_name if context.has_rates else "expected"
    remark = f"It allows for differences in {' and '.join(map(str, study.strata))}." if study.strata else ""
    overall_risks = _select_area_values(areas, "rr")
    if "period_rr" not in areas:
        return list(_build_risk_pair(overall_risks, areas["p_exceed"], reference=reference, remark=remark))
    period_pair = _build_risk_pair(
        _select_area_values(areas, "period_rr"),
        areas["period_p_exceed"],
        reference=f"{context.region_name} in the same {time_noun}",
        key_prefix="period_",
        name_suffix=f", same {time_noun}",
        remark=remark,
    )
    risk, exceedance = _build_risk_pair(
        overall_risks,
        areas["p_exceed"],
        reference=f"{reference} over {format_period(study)} together" if context.has_rates else reference,
        name_suffix=f", all {time_noun}s",
        remark="It moves with the whole region's trend, so it shows change as well as place.",
    )
    return [*period_pair, risk, replace(exceedance, is_always_listed=False)]


def _build_rate_indicators(context: ReportContext, areas: pd.DataFrame) -> Iterator[Indicator]:
    """Yield the adjusted and crude rates, the ranks and the life expectancy, where each applies."""
    fit, study, adjustment = context.fit, context.study, context.adjustment
    region_keys = [*context.by_cause, *context.by_time]
    if adjustment.is_applied:
        rates = context.compute_rates([*context.by_area, *region_keys])
        metadata = TableMetadata.from_table(rates)
        age_remark = f" It covers {metadata.ages} only." if metadata.ages else ""
        yield Indicator.from_tables(
            "adjusted_rate",
            study.format_rate_label(adjusted=True),
            f"The rate if ages were mixed as in the {metadata.standard}. "
            f"Use it to compare places.{age_remark}",
            rates,
            context.compute_rates(region_keys),
            is_always_listed=True,
        )
    yield Indicator(
        "rate",
        study.format_rate_label(),
        "The model's estimate of the underlying rate, not adjusted for age. It is steadier than a count "
        "divided by a population, since it draws on the rest of the map.",
        layers.build_named_layer("rate", study),
        _select_area_values(areas, "rate"),
        _select_summary_values(fit.rates(region_keys)),
        is_always_listed=not adjustment.is_applied,
    )
    ranks = fit.ranks([*region_keys, *context.by_area], age=adjustment.age, standard=adjustment.standard)
    measure = "age-adjusted rate" if adjustment.is_applied else "rate"
    yield Indicator(
        "rank",
        f"Rank of {len(study.area_ids):,}",
        f"1 is the highest {measure}. Ranks are far less certain than rates, so quote the interval too.",
        Layer(f"Rank by {measure} (1 = the highest)", scales.build_rank_scale),
        _select_summary_values(ranks.assign(median=ranks["median"] + _RANK_TIE_BREAK_WEIGHT * ranks["mean"])),
        value_format="rank",
        is_always_listed=True,
    )
    if adjustment.age is not None and fit.has_life_table:
        by_time, fixed_period = _select_time_grouping(context, adjustment.age)
        yield Indicator.from_tables(
            "life_expectancy",
            "Life expectancy, years",
            "The years that a person would live on average, if these death rates at each age stayed.",
            fit.life_expectancy([*context.by_area, *by_time], age=adjustment.age),
            fit.life_expectancy(by_time, age=adjustment.age),
            fixed_period=fixed_period,
        )


def _select_time_grouping(context: ReportContext, stratum: str) -> tuple[list[Any], str]:
    """Return `by_time` and "", or no key and the pooled period if `stratum` has too many values by time."""
    value_count = len(context.study.cell_index) * len(context.fit.coverage(stratum))
    return (context.by_time, "") if value_count <= MAX_VALUES_BY_TIME else ([], format_period(context.study))


def _build_trend_indicators(context: ReportContext) -> Iterator[Indicator]:
    """Yield the change from the first time to the last, the annual change and any forecast."""
    period, area_keys = format_period(context.study), [*context.by_area, *context.by_cause]
    yield Indicator.from_tables(
        "change",
        "Change, as a ratio",
        f"The risk in the last {context.time_noun} divided by that in the first: 1 is no change, and 2 a "
        "doubling.",
        context.fit.change(),
        fixed_period=period,
    )
    with suppress(DataError):  # Times that are only ordered have no length in years.
        yield Indicator.from_tables(
            "annual_change",
            "Yearly change in %",
            "The average rise or fall of the rate each year, along a steady trend through all the data.",
            context.compute_annual_change(area_keys),
            context.compute_annual_change(context.by_cause),
            fixed_period=period,
        )
    if context.forecast_steps:
        forecast = context.compute_forecast(area_keys)
        yield Indicator.from_tables(
            "forecast",
            "Forecast rate",
            "The rate to expect if past patterns go on. It cannot foresee anything new.",
            forecast,
            context.compute_forecast(context.by_cause),
            fixed_period=format_time_labels(forecast.index.get_level_values(-1))[-1],
        )


def _build_effect_indicators(context: ReportContext) -> Iterator[Indicator]:
    """Yield an indicator for each covariate whose coefficient varies by area."""
    effects, study = context.fit.effects, context.study
    for covariate in study.covariates:
        if covariate in effects and effects.get_index_columns(covariate) == context.by_area:
            effect = effects[covariate]
            yield Indicator(
                f"effect_{covariate}",
                f"Effect of {covariate}",
                f"The factor that goes with one more unit of {covariate} here. It shows a link, not a cause.",
                Layer(format_effect_label(study, effect), scales.build_effect_scale),
                exponentiate_quantiles(effect).rename(columns={"median": "value"}),
                value_format="effect",
                fixed_period=format_period(study),
            )


def _build_diagnostic_indicators(context: ReportContext, areas: pd.DataFrame) -> Iterator[Indicator]:
    """Yield the residual risk if there are covariates, the interval ratio and the coverage."""
    study = context.study
    if study.covariates:
        yield Indicator(
            "residual_rr",
            "Residual risk",
            f"The part of the risk that {' and '.join(map(str, study.covariates))} cannot account for. 1 is "
            "that of a typical area, not of the whole region, so it may lie on the other side of 1.",
            layers.build_named_layer("residual", study),
            _select_area_values(areas, "residual_rr"),
        )
    yield Indicator(
        "uncertainty",
        "Uncertainty",
        "The upper end of the relative risk's interval divided by its lower end. Near 1 is precise.",
        layers.build_named_layer("uncertainty", study),
        layers.compute_named_values(areas, "uncertainty").to_frame("value"),
    )
    yield _build_coverage_indicator(context, areas)


def _build_coverage_indicator(
    context: ReportContext, coverage: pd.DataFrame, fixed_period: str = ""
) -> Indicator:
    """Return the indicator of the numbers of exact, censored and unexposed rows in `coverage`."""
    row_counts = coverage.filter(["n_exact", "n_hidden", "n_unexposed"])
    return Indicator(
        "hidden",
        "Hidden counts",
        "Whether the publisher gave the counts or hid them. Where a table has a count for each group, this "
        "tells how many of those counts were hidden, never how many people they stand for.",
        layers.build_named_layer("hidden", context.study),
        row_counts.assign(value=layers.classify_censoring(coverage)),
        value_format="coverage",
        is_always_listed=True,
        fixed_period=fixed_period,
    )


def _build_stratum_indicators(context: ReportContext, stratum: str) -> Iterator[Indicator]:
    """Yield the risk, rate, disparity and coverage of each level of `stratum`, if they fit in the page."""
    fit, study, by_area, by_cause = context.fit, context.study, context.by_area, context.by_cause
    value_count = len(fit.coverage([*by_cause, stratum])) * len(study.area_ids)
    if not context.has_rates or len(fit.coverage(stratum)) < 2 or value_count > _MAX_VALUES_BY_STRATUM:
        return
    adjustment = context.get_stratum_adjustment(stratum)
    age, standard = adjustment.age, adjustment.standard
    by_time, fixed_period = _select_time_grouping(context, stratum)
    region_keys = [*by_cause, stratum, *by_time]

    risks = fit.compare_rates([*region_keys, *by_area], age=age, standard=standard)
    for indicator in _build_risk_pair(
        _select_summary_values(risks),
        risks["p_higher"],
        reference=f"the same group across {context.region_name}",
        key_prefix="period_" if by_time else "",
    ):
        yield replace(indicator, fixed_period=fixed_period, notes=TableMetadata.from_table(risks).notes)
    yield Indicator.from_tables(
        "adjusted_rate" if adjustment.is_applied else "rate",
        study.format_rate_label(adjustment.is_applied),
        "The model's estimate for this group. Where its counts are small, it draws on the other groups.",
        fit.rates([*by_area, *region_keys], age=age, standard=standard),
        fit.rates(region_keys, age=age, standard=standard),
        is_always_listed=True,
        fixed_period=fixed_period,
    )
    if stratum != study.age_column:
        reference = find_reference_group(fit, stratum)
        area_ratios, region_ratios = (
            drop_reference_rows(fit.compare_rates(by, reference, age=age, standard=standard))
            for by in ([*by_area, *by_cause, stratum], [*by_cause, stratum])
        )
        yield Indicator.from_tables(
            "disparity",
            f"Ratio to {reference}",
            f"This group's rate divided by that of {reference} in the same place: 1 is no gap.",
            area_ratios,
            region_ratios,
            is_always_listed=True,
            fixed_period=format_period(study),
        )
    yield _build_coverage_indicator(context, fit.coverage([*by_area, *region_keys]), fixed_period)
