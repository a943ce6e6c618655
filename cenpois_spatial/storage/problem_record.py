"""The document's `data` record. Its keys are the format, and are independent of `Problem`'s field names."""

from typing import Any

import numpy as np

from cenpois_spatial.dataset.problem import Areas, Design, Problem, Totals
from cenpois_spatial.dataset.spec import CensoringSpec
from cenpois_spatial.periods.axis import Times
from cenpois_spatial.storage.archive import Record


def serialize_problem(problem: Problem) -> Record:
    """Return the `data` record of `problem`."""
    design, censoring = problem.design, problem.censoring
    areas, times, totals = problem.areas, problem.times, problem.totals
    return {
        "formula": problem.formula,
        "count_column": problem.response,
        "input_index": problem.input_index,
        "input_counts": problem.exact_counts,
        "input_rows": problem.input_row,
        "low": problem.low,
        "high": problem.high,
        "exposure": problem.exposure,
        "is_fitted": problem.is_fitted,
        "table": problem.table,
        "stratum_columns": problem.strata,
        "row_strata": problem.stratum,
        "age_column": problem.age_column,
        "outcome_column": problem.outcome_column,
        "exposure_argument": problem.exposure_kind,
        "exposure_column": problem.exposure_column,
        "period_columns": list(problem.period_columns),
        "has_trials": problem.is_binomial,
        "per": problem.per,
        "notes": dict(problem.notes),
        "censoring": {"bounds": censoring.censoring, "blank": censoring.blank, "markers": censoring.markers},
        "design": {
            "names": design.names,
            "matrix": design.matrix,
            "to_user_units": design.to_user_units,
            "constant": design.intercept_weights,
        },
        "areas": areas
        and {
            "table": areas.frame,
            "id_column": areas.id_column,
            "adjacency": areas.adjacency,
            "row_areas": problem.area,
        },
        "times": times
        and {
            "column": times.column,
            "labels": times.labels,
            "positions": times.positions,
            "row_times": problem.time,
        },
        "totals": totals
        and {
            "labels": totals.labels,
            "groupings": totals.grouping_names,
            "members": totals.members,
            "low": totals.low,
            "high": totals.high,
        },
    }


def deserialize_problem(record: Record) -> Problem:
    """Return the problem in the `data` record. Raise `ValueError` if its arrays are inconsistent."""
    design, censoring = record["design"], record["censoring"]
    areas, times, totals = record["areas"], record["times"], record["totals"]
    problem = Problem(
        formula=record["formula"],
        response=record["count_column"],
        input_index=record["input_index"],
        exact_counts=record["input_counts"],
        input_row=record["input_rows"],
        low=record["low"],
        high=record["high"],
        exposure=record["exposure"],
        is_fitted=record["is_fitted"],
        table=record["table"],
        strata=record["stratum_columns"],
        stratum=record["row_strata"],
        age_column=record["age_column"],
        outcome_column=record["outcome_column"],
        exposure_kind=record["exposure_argument"],
        exposure_column=record["exposure_column"],
        period_columns=tuple(record["period_columns"]),
        is_binomial=record["has_trials"],
        per=record["per"],
        notes=record["notes"],
        censoring=CensoringSpec(
            censoring=censoring["bounds"], blank=censoring["blank"], markers=censoring["markers"]
        ),
        design=Design(
            names=design["names"],
            matrix=design["matrix"],
            to_user_units=design["to_user_units"],
            intercept_weights=design["constant"],
        ),
        areas=areas
        and Areas(frame=areas["table"], id_column=areas["id_column"], adjacency=areas["adjacency"]),
        area=areas and areas["row_areas"],
        times=times and Times(column=times["column"], labels=times["labels"], positions=times["positions"]),
        time=times and times["row_times"],
        totals=totals
        and Totals(
            labels=totals["labels"],
            grouping_names=totals["groupings"],
            members=totals["members"],
            low=totals["low"],
            high=totals["high"],
        ),
    )
    _validate_problem(problem)
    return problem


def _validate_problem(problem: Problem) -> None:
    """Check the shapes and the indices of `problem`, because the compiled kernels do no bounds checking."""
    row_count, coefficient_count = problem.design.matrix.shape
    for array in (problem.low, problem.high, problem.exposure, problem.is_fitted, problem.stratum):
        validate_shape(array, row_count)
    validate_shape(problem.table.index, row_count)
    validate_shape(problem.design.to_user_units, coefficient_count, coefficient_count)
    # An added row has the input row -1.
    row_indices: list[tuple[Any, int]] = [(problem.input_row + 1, len(problem.input_index) + 1)]
    if problem.areas is not None:
        area_count, adjacency = len(problem.areas.frame), problem.areas.adjacency
        row_indices.append((problem.area, area_count))
        validate_shape(adjacency, area_count, area_count)
        if (adjacency != adjacency.T).nnz or adjacency.diagonal().any():
            raise ValueError("The adjacency matrix is not symmetric with an empty diagonal.")
    if problem.times is not None:
        row_indices.append((problem.time, len(problem.times.labels)))
    if problem.totals is not None:
        validate_shape(problem.totals.members, len(problem.totals.low), row_count)
    for indices, size in row_indices:
        validate_shape(indices, row_count)
        validate_indices(indices, size)


def validate_shape(array: Any, *expected_shape: int) -> None:
    """Raise `ValueError` unless `array` has `expected_shape`."""
    if array.shape != expected_shape:
        raise ValueError(f"An array has the shape {array.shape}, not {expected_shape}.")


def validate_indices(indices: np.ndarray, size: int) -> None:
    """Raise `ValueError` unless all `indices` are in ``range(size)``."""
    if not ((indices >= 0) & (indices < size)).all():
        raise ValueError(f"An index is outside range({size}).")
