"""The first step of preparation: the area, time, count interval and exposure of each input row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import MAX_AREAS, add_index_columns, has_column, validate_table
from cenpois_spatial.dataset.censoring import parse_count_intervals
from cenpois_spatial.dataset.checks.sizes import clip_to_trials
from cenpois_spatial.dataset.exposure import parse_exposure_arguments, read_exposure
from cenpois_spatial.dataset.formula import ParsedFormula, parse_formula
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.dataset.spec import DataSpec
from cenpois_spatial.dataset.strata import list_formula_columns
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.geography.ids import get_map_ids, get_row_ids, locate_rows
from cenpois_spatial.geography.joining import convert_to_map_ids
from cenpois_spatial.periods.axis import Times, read_times
from cenpois_spatial.schema.roles import infer_time_unit


@dataclass(frozen=True)
class ModelColumns:
    """The columns that the formula and the exposure arguments of a `DataSpec` name."""

    formula: ParsedFormula
    exposure_kind: str | None
    """"population", "expected", or None if every exposure is 1."""
    exposure_column: Any
    is_binomial: bool
    """Whether the exposure is a number of trials."""

    @classmethod
    def from_spec(cls, spec: DataSpec, *, requires_exposure: bool, is_binomial: bool) -> Self:
        """Parse and validate `spec.formula`, `spec.population` and `spec.expected`."""
        formula = parse_formula(spec.formula)
        exposure = parse_exposure_arguments(spec, is_required=requires_exposure, is_binomial=is_binomial)
        return cls(formula, *exposure, is_binomial)

    @property
    def count_columns(self) -> list[str]:
        """The response, and the optional columns of its bounds."""
        response = self.formula.response
        return [response, f"{response}_low", f"{response}_high"]


@dataclass(frozen=True, kw_only=True)
class InputRows:
    """The user's table, parsed."""

    spec: DataSpec
    columns: ModelColumns
    data: pd.DataFrame
    """The table, including its empty rows."""
    nonempty_indices: np.ndarray
    """The index in `data` of each of `rows`."""
    rows: Rows
    """The rows that are not empty, including those that are not on the map."""
    row_labels: Any
    """The area id, or without a map the index label, of each of `rows`."""
    times: Times | None
    exact_counts: np.ndarray
    """The count of each row of `data`, or NaN if it is not exact."""
    off_map_reasons: dict[str, str]
    """The known county codes that the map lacks, each with the reason."""
    map_id_column: str | None = None
    """The map's column of ids. None if the ids are its index, or if there is no map."""

    @property
    def time_count(self) -> int:
        """The number of distinct times: 1 in a model without time."""
        return 1 if self.times is None else len(self.times.labels)


def read_regression_rows(data: pd.DataFrame, spec: DataSpec, columns: ModelColumns) -> InputRows:
    """Parse the table of a model without a map."""
    validate_table(data, "The data")
    table, nonempty_indices = _drop_empty_rows(data, columns.exposure_column)
    rows = Rows.from_table(table, time_column=spec.time, original_names=spec.original_names)
    return _parse_rows(
        spec, columns, rows, data=data, indices=nonempty_indices, labels=table.index, off_map={}
    )


def read_spatial_rows(
    gdf: pd.DataFrame, data: pd.DataFrame | None, spec: DataSpec, columns: ModelColumns
) -> InputRows:
    """Parse `data` and locate its rows on the map `gdf`. If `data` is None, the map is also the data."""
    validate_table(gdf, "The map", MAX_AREAS)
    data, area_column = convert_to_map_ids(data, gdf, spec.area)
    ids, map_id_column = get_map_ids(gdf, area_column, data)
    if data is None or data is gdf:
        data = table = gdf
        nonempty_indices = area = np.arange(len(gdf))
        labels, off_map = ids.labels, dict[str, str]()
    else:
        validate_table(data, "The data")
        table, nonempty_indices = _drop_empty_rows(data, columns.exposure_column)
        labels = get_row_ids(table, gdf, area_column)
        area, off_map = locate_rows(ids, labels, area_column, table.index)
    rows = Rows.from_table(
        table,
        area=area,
        gdf=gdf,
        ids=ids,
        id_column=gdf.index.name if area_column is None else area_column,
        time_column=spec.time,
        original_names=spec.original_names,
    )
    inputs = _parse_rows(
        spec, columns, rows, data=data, indices=nonempty_indices, labels=labels, off_map=off_map
    )
    return replace(inputs, map_id_column=map_id_column)


def _drop_empty_rows(data: pd.DataFrame, exposure_column: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows of `data` that are not empty, with named index levels as columns, and their indices."""
    is_empty = np.full(len(data), data.shape[1] > 1)
    # The exposure is seldom empty and is fast to test, so it usually ends the loop.
    for name in [*([exposure_column] if has_column(data, exposure_column) else []), *data.columns]:
        is_empty &= np.asarray(data[name].array.isna())
        if not is_empty.any():
            return add_index_columns(data), np.arange(len(data))
    if is_empty.all():
        raise DataError("Every row of the data is empty.", code="empty_table")
    return add_index_columns(data[~is_empty]), np.flatnonzero(~is_empty)


def _parse_rows(
    spec: DataSpec,
    columns: ModelColumns,
    rows: Rows,
    *,
    data: pd.DataFrame,
    indices: np.ndarray,
    labels: Any,
    off_map: dict[str, str],
) -> InputRows:
    """Parse the counts, exposure and times of `rows`, which are the rows of `data` at `indices`."""
    response, exposure_column = columns.formula.response, columns.exposure_column
    _require_columns(rows, columns)
    low, high = parse_count_intervals(
        _gather_count_columns(rows, spec, columns), response, spec.censoring_spec, row_labels=labels
    )
    exposure = rows.exposure
    if exposure_column is not None:
        exposure = read_exposure(rows.get_column(exposure_column), exposure_column, labels, spec.markers)
    exact_counts = np.full(len(data), np.nan)
    exact_counts[indices] = np.where(low == high, low, np.nan)
    _warn_off_map(off_map)
    times, time = _parse_times(rows, columns.formula, labels)
    rows = replace(rows, low=low, high=high, exposure=exposure, time=time)
    return InputRows(
        spec=spec,
        columns=columns,
        data=data,
        nonempty_indices=indices,
        rows=clip_to_trials(rows, response, exposure_column) if columns.is_binomial else rows,
        row_labels=labels,
        times=times,
        exact_counts=exact_counts,
        off_map_reasons=off_map,
    )


def _require_columns(rows: Rows, columns: ModelColumns) -> None:
    """Raise `DataError` unless the covariates, the time and the exposure are in the data or the map."""
    for name in list_formula_columns(columns.formula, rows):
        rows.require_column(name, "the formula")
    if rows.time_column is not None:
        rows.require_column(rows.time_column, Option("time"))
    if columns.exposure_column is not None:
        rows.require_column(columns.exposure_column, Option(str(columns.exposure_kind)))
        if columns.exposure_column == columns.formula.response:
            raise DataError(
                f"{columns.exposure_column!r} is both the count and the exposure. Name the population's "
                "column.",
                code="conflicting_arguments",
            )


def _gather_count_columns(rows: Rows, spec: DataSpec, columns: ModelColumns) -> pd.DataFrame:
    """Return the data, with the counts and the `censoring` bounds from the map where the data lack them."""
    table, required_columns = rows.data, spec.censoring_spec.bound_columns
    if not any(name in table.columns for name in columns.count_columns):
        required_columns += columns.count_columns
    map_columns = [name for name in required_columns if has_column(rows.gdf, name) and name not in table]
    return table.assign(**{name: rows.get_column(name) for name in map_columns}) if map_columns else table


def _warn_off_map(off_map_reasons: dict[str, str]) -> None:
    """Warn of the county codes that the map lacks, grouped by reason."""
    codes_by_reason: dict[str, list[str]] = {}
    for code, reason in off_map_reasons.items():
        codes_by_reason.setdefault(reason, []).append(code)
    if codes_by_reason:
        listing = "; ".join(
            f"{format_values(codes, 12)} ({reason})" for reason, codes in codes_by_reason.items()
        )
        warn(
            f"The map lacks these county codes, so their rows are left out: {listing}.", code="areas_off_map"
        )


def _parse_times(rows: Rows, formula: ParsedFormula, labels: Any) -> tuple[Times | None, np.ndarray]:
    """Return the distinct times of the rows on the map, and each row's index among them (0 off the map)."""
    if (time_column := rows.time_column) is None:
        return None, rows.time
    on_map = slice(None) if rows.area.min() >= 0 else rows.area >= 0
    year_column = _find_year_column(rows, formula)
    years = None if year_column is None else rows.get_column(year_column)[on_map]
    time = np.zeros(len(rows), dtype=np.intp)
    times, time[on_map] = read_times(rows.get_column(time_column)[on_map], time_column, labels[on_map], years)
    return times, time


def _find_year_column(rows: Rows, formula: ParsedFormula) -> Any:
    """Return the column of years that completes a time of months, quarters or weeks, or None.

    Neither column may be in the formula.
    """
    formula_columns = list_formula_columns(formula, rows)
    if infer_time_unit(rows.time_column) in (None, "year") or rows.time_column in formula_columns:
        return None
    year_columns = (name for name in rows.data.columns if infer_time_unit(name) == "year")
    return next((name for name in year_columns if name not in formula_columns), None)
