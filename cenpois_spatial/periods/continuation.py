"""Generation of the labels that follow a series of times, for forecasts."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.periods.disambiguation import resolve_year_number_pairs
from cenpois_spatial.periods.grammar import (
    canonicalize_label,
    match_week,
    normalize_time_label,
    parse_year_span,
)
from cenpois_spatial.periods.parsed_times import EPOCH, ParsedTimes, TimeScale
from cenpois_spatial.periods.period import DAYS_PER_YEAR
from cenpois_spatial.periods.weeks import YearWeek, add_weeks

_STEPS_PER_POSITION_UNIT = frozendict({TimeScale.MONTHS: 12, TimeScale.DAYS: DAYS_PER_YEAR})


def compute_typical_gap(positions: np.ndarray) -> float:
    """Return the lower median of the gaps between distinct `positions`, of which there are at least two."""
    gaps = np.sort(np.diff(np.unique(positions)))
    return gaps[(len(gaps) - 1) // 2]


def continue_labels(parsed: ParsedTimes, last_label: Any, label_count: int) -> list[Any] | None:
    """Return the `label_count` labels after `last_label` at the typical spacing, or None if unknown."""
    positions, scale = parsed.positions, parsed.scale
    step = 1  # In months or days on those scales.
    if np.ptp(positions) > 0:
        step = round(compute_typical_gap(positions) * _STEPS_PER_POSITION_UNIT.get(scale, 1))
    multiples = np.arange(1, label_count + 1)
    offsets = (step * multiples).tolist()
    if scale == TimeScale.DAYS and (last_week := _parse_numbered_week(last_label)):
        return [_format_week(add_weeks(last_week, day_count // 7), last_label) for day_count in offsets]
    if scale in (TimeScale.MONTHS, TimeScale.DAYS):
        dates = _continue_dates(parsed, last_label, offsets)
        return [_format_date(day, last_label, parsed.unit) for day in dates]
    if scale == TimeScale.YEARS and (span := parse_year_span(last_label)) and span[0] < span[1]:
        return [f"{span[0] + offset}-{span[1] + offset}" for offset in offsets]
    is_number = normalize_time_label(last_label).lstrip("-").replace(".", "").isdecimal()
    if scale != TimeScale.YEARS and not is_number:
        return None
    if step and (positions % 1 == 0).all():
        return list((positions.max() + step * multiples).astype(int))
    return list(positions.max() + np.median(np.diff(np.unique(positions))) * multiples)


def _parse_numbered_week(label: object) -> YearWeek | None:
    return match_week(resolve_year_number_pairs([canonicalize_label(label)], "week")[0])


def _format_week(year_week: YearWeek, example_label: object) -> int | str:
    """Format `year_week` in the style of `example_label`."""
    year, week = year_week
    if not isinstance(example_label, str):
        return 100 * year + week
    if "w" in example_label.lower():
        return f"{year}-W{week:02}"
    return f"{year}{week:02}" if example_label.isdecimal() else f"{year}-{week:02}"


def _continue_dates(parsed: ParsedTimes, last_label: object, offsets: list[int]) -> list[pd.Timestamp]:
    """Return the dates that are `offsets` days or months, according to the scale, after the last time."""
    last_position = parsed.positions.max()
    if isinstance(last_label, date):
        last_date = pd.Timestamp(last_label)
    elif parsed.scale == TimeScale.DAYS:
        last_date = EPOCH + pd.Timedelta(days=(last_position - EPOCH.year) * DAYS_PER_YEAR).round("s")
    else:
        year, month_index = divmod(round(12 * last_position), 12)
        last_date = pd.Timestamp(year, month_index + 1, 1)
    if parsed.scale == TimeScale.DAYS:
        return [last_date + pd.DateOffset(days=offset) for offset in offsets]
    if last_date.is_month_end:
        return [last_date + pd.offsets.MonthEnd(offset) for offset in offsets]
    return [last_date + pd.DateOffset(months=offset) for offset in offsets]


def _format_date(day: pd.Timestamp, example_label: object, unit: str | None) -> object:
    """Return `day` with the type of `example_label`, as a quarter or a month if the labels have a `unit`."""
    if isinstance(example_label, pd.Period):
        return day.to_period(example_label.freq)
    if isinstance(example_label, date):
        return day
    if unit == "quarter":
        return f"{day.year}Q{day.quarter}"
    if isinstance(example_label, str):
        return f"{day:%Y-%m}" if unit == "month" else f"{day:%Y-%m-%d}"
    return int(f"{day:%Y%m}" if unit == "month" else f"{day:%Y%m%d}")
