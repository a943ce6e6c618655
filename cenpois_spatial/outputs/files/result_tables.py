"""The tables of a fit that are written as CSV files. The fit caches its draws, so all share one sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.demography.ages import is_age_column
from cenpois_spatial.errors import DataError, warn
from cenpois_spatial.outputs.adjustment import AgeAdjustment, find_reference_group
from cenpois_spatial.outputs.plots.area_tables import get_area_key
from cenpois_spatial.outputs.plots.layout import has_geometry
from cenpois_spatial.results.estimates import Estimates

# Over fewer years, a trend line follows the seasons or only repeats a ratio of two rates.
_MIN_TREND_YEARS = 3
# Time positions outside this range count steps, not calendar years.
_MIN_YEAR, _MAX_YEAR = 1800, 2200


def generate_tables(
    fit: Estimates, adjustment: AgeAdjustment, forecast_steps: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the file name and the contents of each table that applies to `fit`."""
    study, age, standard = fit.study, adjustment.age, adjustment.standard
    yield "coefficients.csv", _build_coefficient_table(fit)
    if term_names := [term.name for term in parse_formula(fit.formula).latent]:
        yield "effects.csv", _build_effect_table(fit, term_names)
        yield "hyperparameters.csv", fit.hyper.rename_axis("name").reset_index()
    if study.map is None:
        if forecast_steps:
            yield "forecast.csv", fit.forecast(forecast_steps, [], age=age, standard=standard).reset_index()
        return
    if forecast_steps:
        forecast = fit.forecast(forecast_steps, _get_keys_without_time(fit), age=age, standard=standard)
        yield "forecast.csv", _add_area_names(fit, forecast)
    areas = build_area_table(fit)
    yield "areas.csv", areas.drop(columns=areas.geometry.name) if has_geometry(areas) else areas
    if study.exposure_kind != "population":
        return
    if adjustment.is_applied:
        yield "rates.csv", _add_area_names(fit, fit.rates(study.cell_columns, age=age, standard=standard))
    optional_builders = {
        "annual_change.csv": lambda: _build_annual_change_table(fit, adjustment),
        "disparities.csv": lambda: _build_disparity_table(fit, adjustment),
        "life_expectancy.csv": lambda: _build_life_expectancy_table(fit),
    }
    for file_name, build_table in optional_builders.items():
        try:
            if (table := build_table()) is not None:
                yield file_name, table
        except DataError as error:  # The table was not requested, so its failure must not stop the others.
            warn(f"There is no {file_name}. ", error, code=error.code)


def build_area_table(fit: Estimates) -> pd.DataFrame:
    """Return `fit.areas` with the area ids as a column, even if they were the map's index."""
    study = fit.study
    if study.id_column is not None:
        return fit.areas
    table = fit.areas.reset_index(drop=True)
    table.insert(0, get_area_key(study), study.cell_index.get_level_values(0))
    return table


def _build_coefficient_table(fit: Estimates) -> pd.DataFrame:
    """Return `fit.fixed` with the median and interval of each rate ratio or odds ratio."""
    ratios = fit.rate_ratios[["median", "lower", "upper"]]
    prefix = fit.study.ratio_label.lower().replace(" ", "_")
    ratios = ratios.set_axis([prefix, f"{prefix}_lower", f"{prefix}_upper"], axis=1)
    return fit.fixed.join(ratios).rename_axis("term").reset_index()


def _build_effect_table(fit: Estimates, term_names: list[str]) -> pd.DataFrame:
    """Return the terms' effects, concatenated. An index column is empty for a term that lacks it."""
    effects = [fit.effects[name] for name in term_names]
    levels = pd.concat(effect.index.to_frame().astype(object) for effect in effects)
    levels.insert(0, "term", np.repeat(term_names, list(map(len, effects))))
    return pd.concat([levels.reset_index(drop=True), pd.concat(effects, ignore_index=True)], axis=1)


def _build_annual_change_table(fit: Estimates, adjustment: AgeAdjustment) -> pd.DataFrame | None:
    """Return each area's annual change, or None unless the data span `_MIN_TREND_YEARS` calendar years."""
    study = fit.study
    if study.time_positions is None:
        return None
    years = study.time_positions[study.observed_times]
    latest_start = years.max() - (_MIN_TREND_YEARS - 1)
    if len(years) < _MIN_TREND_YEARS or not _MIN_YEAR < years.min() <= latest_start < _MAX_YEAR:
        return None
    table = fit.annual_change(_get_keys_without_time(fit), age=adjustment.age, standard=adjustment.standard)
    return _add_area_names(fit, table)


def _build_disparity_table(fit: Estimates, adjustment: AgeAdjustment) -> pd.DataFrame | None:
    """Return each level's rate ratio to the reference group, for each stratum but age; None if none."""
    tables = []
    for stratum in fit.study.strata:
        if stratum in (fit.study.age_column, adjustment.age) or is_age_column(stratum):
            continue
        reference, by = find_reference_group(fit, stratum), [*_get_keys_without_time(fit), stratum]
        ratios = fit.compare_rates(by, reference, age=adjustment.age, standard=adjustment.standard)
        table = _add_area_names(fit, ratios)
        column_index = table.columns.get_loc(stratum)
        table = table[table[stratum] != reference].rename(columns={stratum: "level"})
        table.insert(column_index, "compared_by", stratum)
        table.insert(column_index + 2, "reference_level", reference)
        tables.append(table)
    return pd.concat(tables) if tables else None


def _build_life_expectancy_table(fit: Estimates) -> pd.DataFrame | None:
    return _add_area_names(fit, fit.life_expectancy(fit.study.cell_columns)) if fit.has_life_table else None


def _get_keys_without_time(fit: Estimates) -> list[Any]:
    """Return the `by` that groups by area and any cause, and pools the times."""
    columns = fit.study.cell_columns
    return columns if fit.study.times is None else columns[:-1]


def _add_area_names(fit: Estimates, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index as columns, and each area's `name` and `state` after its id."""
    study = fit.study
    areas = study.map
    assert areas is not None
    table = table.rename_axis([get_area_key(study), *table.index.names[1:]]).reset_index()
    area_indices = study.area_ids.get_indexer(table.iloc[:, 0])
    for column in ("state", "name"):
        if column in areas and column not in table:
            table.insert(1, column, areas[column].to_numpy()[area_indices])
    return table
