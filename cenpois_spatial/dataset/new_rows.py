"""New rows to predict, read by the rules of a fitted `Problem` and converted to its spelling."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import (
    add_index_columns,
    combine_codes,
    factorize,
    factorize_sorted,
    flag_within_group_differences,
    has_column,
    is_numeric,
    make_missing_column_error,
    pick_row_per_group,
    split_numbers_and_text,
    validate_table,
)
from cenpois_spatial.dataset.censoring import parse_count_intervals
from cenpois_spatial.dataset.design.matrix import build_prediction_matrix
from cenpois_spatial.dataset.exposure import read_exposure
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.person_years import convert_new_exposure
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.geography.ids import IdIndex, get_row_ids, locate_rows
from cenpois_spatial.geography.joining import convert_to_map_ids
from cenpois_spatial.periods.axis import Times, join_year_labels
from cenpois_spatial.schema.roles import ColumnRole, infer_column_role

# More distinct hidden ranges than this are specific to their cells, and listing them could disclose one.
_MAX_LISTED_RANGES = 3
# Two positions on the time axis that differ by less than this are the same time.
_POSITION_TOLERANCE = 1e-9


def list_model_columns(problem: Problem, requested_columns: Iterable[Any] = ()) -> list[Any]:
    """Return the columns of `problem.table` that the model reads, then any among `requested_columns`."""
    formula = parse_formula(problem.formula)
    names = [*formula.list_variables(problem.table.__contains__), *formula.latent_columns, *problem.strata]
    names += [problem.areas.id_column] if problem.areas and problem.areas.id_column else []
    names += [problem.times.column] if problem.times else []
    return list(
        dict.fromkeys(name for name in (*names, *requested_columns) if has_column(problem.table, name))
    )


def list_hidden_ranges(problem: Problem) -> list[tuple[float, float]]:
    """Return the sorted distinct ranges of hidden counts, or [] if there are over `_MAX_LISTED_RANGES`."""
    ranges = pd.DataFrame({"low": problem.low, "high": problem.high})[problem.is_hidden].drop_duplicates()
    return sorted(ranges.itertuples(index=False, name=None)) if len(ranges) <= _MAX_LISTED_RANGES else []


def read_new_rows(
    problem: Problem, data: pd.DataFrame, table_name: str, requested_columns: Iterable[Any] = ()
) -> Problem:
    """Return the prediction problem for the rows of `data`, which errors call `table_name`.

    `data` may lack a column of the model, or of `requested_columns`, that the area or the time determines.
    """
    validate_table(data, table_name)
    table, area = _locate_areas(problem, add_index_columns(data))
    source = np.arange(len(table)) if area is None else np.flatnonzero(area >= 0)
    table = pd.DataFrame(table).take(source).reset_index(drop=True)
    area = None if area is None else area[source]
    model_columns, time = list_model_columns(problem), None
    if problem.times is not None:
        table[problem.times.column], time = _match_times(problem.times, table, table_name)
    for name in list_model_columns(problem, requested_columns):
        is_id = problem.areas is not None and name == (problem.areas.id_column or "area")
        if name not in table or is_id:
            table[name] = _infer_column(problem, name, area, time, table_name)
        elif name in model_columns and not (problem.times and name == problem.times.column):
            table[name] = match_fitted_values(problem.table[name], table[name])
    new_problem = replace(
        build_prediction_problem(problem, table, area), input_index=data.index.copy(), input_row=source
    )
    if empty_covariates := new_problem.notes["covariates_at_means"]:
        warn(
            f"Where {format_values(empty_covariates)} is empty in the new rows, its mean is used.",
            code="covariate_at_mean",
        )
    return new_problem


def build_prediction_problem(problem: Problem, table: pd.DataFrame, area: np.ndarray | None) -> Problem:
    """Return `problem` with the rows of `table`, which have no counts and an exposure of 1.

    `table` must be in the spelling of `problem.table`. `area` is each row's index on the map.
    """
    row_count, times, time = len(table), None, None
    if problem.times is not None:
        time_column = problem.times.column
        codes, labels = factorize(table[time_column].array)
        positions, first_indices, time_by_code = np.unique(
            problem.times.axis.locate_labels(labels), return_index=True, return_inverse=True
        )
        times = Times(time_column, pd.Index([labels[i] for i in first_indices], name=time_column), positions)
        time = time_by_code[codes]
    matrix, unknown_counts = build_prediction_matrix(problem, table)
    no_count = np.full(row_count, np.nan)
    return replace(
        problem,
        input_index=pd.RangeIndex(row_count),
        exact_counts=no_count,
        input_row=np.arange(row_count),
        low=no_count,
        high=no_count,
        exposure=np.ones(row_count),
        is_fitted=np.ones(row_count, dtype=bool),
        design=replace(problem.design, matrix=matrix),
        table=table,
        stratum=combine_codes([factorize(table[name].array)[0] for name in problem.strata], row_count),
        notes=problem.notes | {"covariates_at_means": unknown_counts},
        area=area,
        times=times,
        time=time,
        totals=None,
    )


def attach_counts(problem: Problem, new_problem: Problem, overrides: CensoringSpec) -> Problem:
    """Return `new_problem` with the counts and exposure in its table.

    They are read as those of `problem` were, except for the fields of `overrides` that are not None.
    """
    table, response, exposure_column = new_problem.table, problem.response, problem.exposure_column
    row_labels = new_problem.input_index[new_problem.input_row]
    spec, is_range_inferred = overrides.fill_defaults(problem.censoring), False
    if f"{response}_low" in table and overrides.censoring is None:
        spec = replace(spec, censoring=None)
    elif spec.censoring is None and len(ranges := list_hidden_ranges(problem)) == 1:
        spec, is_range_inferred = replace(spec, censoring=ranges[0]), True
    low, high = parse_count_intervals(
        table, response, spec, row_labels=row_labels, numbers_are_exact=is_range_inferred
    )
    exposure = new_problem.exposure
    if problem.exposure_kind is not None:
        if not has_column(table, exposure_column):
            raise make_missing_column_error(exposure_column, "the fit's exposure", table)
        reported_exposure = read_exposure(
            table[exposure_column].array, str(exposure_column), row_labels, spec.markers
        )
        exposure = convert_new_exposure(problem, table, reported_exposure)
    is_fitted = (exposure > 0) & (low >= 0)
    if not is_fitted.any():
        raise DataError(
            f"No later row has both a count in {response!r} and a positive exposure.", code="no_fitted_rows"
        )
    if incomplete_count := int((~is_fitted & (exposure != 0)).sum()):
        warn(
            f"{incomplete_count:,} later rows lack a count or an exposure, and count as neither observed nor "
            "expected.",
            code="incomplete_rows",
        )
    return replace(new_problem, low=low, high=high, exposure=exposure, is_fitted=is_fitted)


def _locate_areas(problem: Problem, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Return `table` with the map's ids, and each row's area: -1 for a known county that the map lacks."""
    if problem.areas is None:
        return table, None
    frame = problem.areas.frame
    table, id_column = convert_to_map_ids(table, frame, problem.areas.id_column)
    if id_column is None and has_column(table, "area"):
        row_ids = table["area"].to_numpy(object)
    else:
        row_ids = get_row_ids(table, frame, id_column)
    map_ids = IdIndex(frame.index if id_column is None else frame[id_column])
    area, off_map = locate_rows(map_ids, row_ids, id_column, table.index)
    if (area < 0).all():
        raise DataError(
            f"None of the new rows' areas is on the fit's map: {format_values(off_map)}.",
            code="areas_off_map",
        )
    if off_map:
        warn(
            "The map lacks these county codes, so their rows are not predicted: "
            f"{format_values(off_map, 12)}.",
            code="areas_off_map",
        )
    return table, area


def find_nearest_indices(values: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `candidates` to each of `values`."""
    return np.abs(np.subtract.outer(values, candidates)).argmin(axis=1)


def _match_times(times: Times, table: pd.DataFrame, table_name: str) -> tuple[Any, np.ndarray]:
    """Return the times of `table`, spelled as in `times` where it has them, and their indices there or -1."""
    if not has_column(table, times.column):
        raise make_missing_column_error(times.column, "the fit's time", table)
    codes, labels = factorize_sorted(table[times.column].array)
    if (codes < 0).any():
        raise DataError(
            f"{table_name} has rows whose time, {times.column!r}, is empty. Fill it in.", code="missing_time"
        )
    year_columns = [
        name for name in table if name != times.column and infer_column_role(name) == ColumnRole.YEAR
    ]
    if (
        year_columns
        and not is_numeric(times.labels)
        and (IdIndex(times.labels).find_indices(labels) < 0).all()
    ):
        codes, labels = join_year_labels(codes, labels, times.column, table[year_columns[0]].array)
    positions = times.axis.locate_labels(labels)
    nearest = find_nearest_indices(positions, times.positions)
    time_by_code = np.where(np.abs(times.positions[nearest] - positions) < _POSITION_TOLERANCE, nearest, -1)
    labels = [times.labels[i] if i >= 0 else label for i, label in zip(time_by_code, labels, strict=True)]
    values = match_fitted_values(pd.Series(times.labels), pd.Series(labels), allow_text=True)
    return values.take(codes), time_by_code[codes]


def match_fitted_values(fitted_values: pd.Series, new_values: pd.Series, allow_text: bool = False) -> Any:
    """Return `new_values` in the type and spelling of `fitted_values`: 2020.0 as 2020, "female" as "Female".

    Text in a column that held numbers is an error, unless `labels_may_differ`.
    """
    dtype, name = fitted_values.dtype, fitted_values.name
    if is_numeric(fitted_values) and dtype.kind != "b":
        numbers, _, texts = split_numbers_and_text(new_values.array)
        if not texts:
            return numbers.astype(int) if dtype.kind in "iu" and (numbers % 1 == 0).all() else numbers
        if not allow_text:
            raise DataError(
                f"{name!r} held numbers in the fit, but now holds {format_values(texts)}.",
                code="incompatible_new_rows",
            )
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        try:
            return new_values.astype(dtype).array
        except TypeError, ValueError:
            raise DataError(
                f"{name!r} held dates in the fit, but now holds {format_values(new_values)}.",
                code="incompatible_new_rows",
            ) from None
    codes, levels = factorize(fitted_values.array)
    new_codes = IdIndex(levels).find_indices(new_values.array)
    row_per_level = pick_row_per_group(codes + 1, len(levels) + 1)[1:]
    is_unmatched = new_codes < 0
    values = fitted_values.array.take(
        np.where(is_unmatched, -1, row_per_level[new_codes]), allow_fill=bool(is_unmatched.any())
    )
    if (is_unseen := is_unmatched & new_values.notna().to_numpy()).any():
        return np.where(is_unseen, new_values.to_numpy(object), np.asarray(values, object))
    return values


def _infer_column(
    problem: Problem, name: Any, area: np.ndarray | None, time: np.ndarray | None, table_name: str
) -> Any:
    """Return the column `name` of new rows, from the fit's rows with the same `area`, `time` or both."""
    values, old_count = problem.table[name].array, len(problem.is_fitted)
    codes = factorize(values)[0]
    known_rows = np.flatnonzero(codes >= 0)
    keys = [
        np.concatenate([old_key, new_key])
        for old_key, new_key in ((problem.area, area), (problem.time, time))
        if old_key is not None and new_key is not None
    ]
    for candidate_keys in [*([key] for key in keys), *([keys] if len(keys) == 2 else [])]:
        group = combine_codes(candidate_keys, len(keys[0]))
        old_group, new_group = group[:old_count], group[old_count:]
        is_determined = not flag_within_group_differences(codes[known_rows], old_group[known_rows]).any()
        if is_determined and np.isin(new_group, old_group).all():
            donor = np.append(known_rows, -1)[
                pick_row_per_group(old_group[known_rows], group.max() + 1)[new_group]
            ]
            return values.take(donor, allow_fill=bool((donor < 0).any()))
    raise DataError(
        f"{table_name} needs the column {name!r}: the fit does not determine its values for these rows.",
        code="missing_column",
    )


def match_fitted_rows(problem: Problem, new_problem: Problem) -> np.ndarray:
    """Return, for each new row, the fitted row of `problem` for the same population and time, or -1.

    If several fitted rows have its area, time and stratum, the covariates and then the index distinguish
    them.
    """
    fitted_rows = np.flatnonzero(problem.is_fitted)
    matches = np.full(len(new_problem.is_fitted), -1)
    group = np.zeros(len(fitted_rows) + len(matches), dtype=np.intp)
    for keys in _generate_match_keys(problem, new_problem, fitted_rows):
        group = combine_codes([group, *keys], len(group))
        fitted_group, new_group = group[: len(fitted_rows)], group[len(fitted_rows) :]
        match_counts = np.bincount(fitted_group, minlength=group.max() + 1)[new_group]
        candidates = fitted_rows[pick_row_per_group(fitted_group, int(group.max()) + 1)[new_group]]
        matches = np.where((matches < 0) & (match_counts == 1), candidates, matches)
        if not (match_counts > 1).any():
            break
    return matches


def _generate_match_keys(
    problem: Problem, new_problem: Problem, fitted_rows: np.ndarray
) -> Iterator[list[np.ndarray]]:
    """Yield successively finer keys, each as codes for `fitted_rows` followed by the new rows."""

    def factorize_pair(fitted_values: Any, new_values: Any) -> np.ndarray:
        return pd.factorize(pd.concat([pd.Series(fitted_values), pd.Series(new_values)], ignore_index=True))[
            0
        ]

    def factorize_columns(names: Iterable[Any]) -> list[np.ndarray]:
        return [
            factorize_pair(problem.table[name].array.take(fitted_rows), new_problem.table[name].array)
            for name in names
        ]

    area_keys = [] if problem.area is None else [factorize_pair(problem.area[fitted_rows], new_problem.area)]
    yield area_keys + factorize_columns([*problem.strata, *([problem.times.column] if problem.times else [])])
    yield factorize_columns(list_model_columns(problem))
    fitted_labels = problem.input_index.to_flat_index()[problem.input_row[fitted_rows]]
    yield [factorize_pair(fitted_labels, new_problem.input_index.to_flat_index()[new_problem.input_row])]
