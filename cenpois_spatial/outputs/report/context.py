"""The fit, options and labels that all parts of a report share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cenpois_spatial.errors import DataError
from cenpois_spatial.outputs.adjustment import AgeAdjustment
from cenpois_spatial.outputs.labels import (
    GeographyLabels,
    format_heading,
    get_observed_times,
    infer_geography_labels,
)
from cenpois_spatial.outputs.plots.area_tables import get_area_key
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.time_labels import format_time_labels

_TIME_NOUNS = ("year", "quarter", "month", "week", "day")


@dataclass(frozen=True)
class ReportContext:
    """A fit with the options of its report, and the labels and group keys derived from them."""

    fit: Estimates
    adjustment: AgeAdjustment
    forecast_steps: int = 0

    def __post_init__(self) -> None:
        if self.forecast_steps and self.study.time_column is None:
            raise DataError(f"forecast={self.forecast_steps} needs a fit with time=.", code="no_time")

    @cached_property
    def study(self) -> Study:
        return self.fit.study

    @cached_property
    def diagnostics(self) -> dict[str, Any]:
        return self.fit.diagnostics

    @cached_property
    def geography(self) -> GeographyLabels:
        return infer_geography_labels(self.study)

    @property
    def region_name(self) -> str:
        """The name of the region within a sentence, such as "the United States"."""
        return self.geography.region or "the whole region"

    @property
    def region_heading(self) -> str:
        """The name of the region as a heading, such as "United States"."""
        return format_heading(self.region_name.removeprefix("the "))

    @property
    def has_rates(self) -> bool:
        """Whether the exposure is a population, as opposed to expected counts or none."""
        return self.study.exposure_kind == "population"

    @property
    def has_trend(self) -> bool:
        """Whether more than one time has data."""
        return len(get_observed_times(self.study)) > 1

    @cached_property
    def area_attributes(self) -> pd.DataFrame:
        """The text columns `name` and `state`, by area id. A column that the map lacks is omitted."""
        areas = pd.DataFrame(self.study.map).set_axis(self.study.area_ids).rename(columns=str)
        name_columns = areas.filter(regex="(?i)^name$").columns.difference([str(self.study.id_column)])
        sources = {"name": name_columns[0] if len(name_columns) else None, "state": "state"}
        if self.geography.area == "state" and "state" in areas:
            sources = {"name": "state"}
        columns = {
            name: areas[source].astype("string").fillna("")
            for name, source in sources.items()
            if source in areas
        }
        return pd.DataFrame(columns, areas.index)

    @property
    def area_names(self) -> pd.Series:
        """Each area's name by its id, with its state in parentheses if the map has several."""
        attributes = self.area_attributes
        names = attributes["name"] if "name" in attributes else attributes.index.to_series().astype(str)
        has_several_states = "state" in attributes and attributes["state"].nunique() > 1
        return names + " (" + attributes["state"] + ")" if has_several_states else names

    @property
    def by_area(self) -> list[Any]:
        """The `by` argument that groups by area."""
        return [get_area_key(self.study)]

    @property
    def by_cause(self) -> list[Any]:
        """The `by` argument that groups by cause. Empty in a fit of one cause."""
        return [self.study.outcome] if self.study.outcome else []

    @property
    def by_time(self) -> list[Any]:
        """The `by` argument that groups by time. Empty in a fit without time."""
        return [self.study.time_column] if self.study.time_column else []

    @property
    def time_noun(self) -> str:
        """The noun for one time step: the time column's name if that is a calendar unit, else "period"."""
        name = str(self.study.time_column).lower()
        return name if name in _TIME_NOUNS else "period"

    @property
    def latest_time(self) -> Any:
        """The last time with data, which the page shows first."""
        return get_observed_times(self.study)[-1]

    @property
    def latest_time_label(self) -> str:
        """The label of `latest_time`. Empty in a fit without time."""
        return format_time_labels(pd.Index([self.latest_time]))[0] if self.by_time else ""

    def get_stratum_adjustment(self, stratum: str) -> AgeAdjustment:
        """Return the adjustment of rates by `stratum`, which is none if `stratum` is the age column."""
        return AgeAdjustment() if stratum in (self.adjustment.age, self.study.age_column) else self.adjustment

    def compute_rates(self, by: list[Any]) -> pd.DataFrame:
        """Return `fit.rates(by)` with the report's age adjustment."""
        return self.fit.rates(by, age=self.adjustment.age, standard=self.adjustment.standard)

    def compute_annual_change(self, by: list[Any]) -> pd.DataFrame:
        """Return `fit.annual_change(by)` with the report's age adjustment."""
        return self.fit.annual_change(by, age=self.adjustment.age, standard=self.adjustment.standard)

    def compute_forecast(self, by: list[Any]) -> pd.DataFrame:
        """Return `fit.forecast(forecast_steps, by)` with the report's age adjustment."""
        adjustment = self.adjustment
        return self.fit.forecast(self.forecast_steps, by, age=adjustment.age, standard=adjustment.standard)

    def select_latest_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `table` at `latest_time`, or all rows in a fit without time."""
        if not self.by_time:
            return table
        return table[table.index.get_level_values(self.study.time_column) == self.latest_time]

    def split_by_cause(self, table: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
        """Return each cause's `Sentence.cause_prefix` and its rows of `table`."""
        if not self.by_cause:
            return [("", table)]
        groups = table.groupby(level=self.study.outcome, sort=False, observed=True)
        return [(f"{cause}: ", rows) for cause, rows in groups]
