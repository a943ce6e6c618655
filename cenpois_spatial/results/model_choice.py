"""Comparison of several fits of the same counts by their predictive scores."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.geography.ids import normalize_id
from cenpois_spatial.results.criteria import DEVIANCE_FACTOR, compute_sum_standard_error
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.study import get_area_ids

# The name of a temporary column of area ids. Error messages quote it.
_AREA_ID_COLUMN = "the area's id"
# The odd multiplier that makes the combination of two hashes depend on their order.
_HASH_MULTIPLIER = np.uint64(31)
_COMPARISON_COLUMNS = [
    *("elpd_loo", "difference", "difference_se", "effective_parameters", "log_evidence"),
    *("waic", "waic_difference", "waic_difference_se"),
    *("dic", "dic_difference", "dic_difference_se"),
]


def compare_fits(
    fits: Mapping[Any, Estimates] | Iterable[Estimates] | Estimates, *more: Estimates
) -> pd.DataFrame:
    """Compare fits of the same counts by their leave-one-out scores.

    The fits must have the same counts, hidden ranges and totals, in the same areas, times and strata. Their
    row order, covariates, exposure and family may differ.

    Parameters
    ----------
    fits : mapping of Fit, iterable of Fit, or Fit
        The fits. The keys of a mapping are their names. Other fits are named by position and formula, as
        in "1: deaths ~ age".
    *more : Fit
        Further fits.

    Returns
    -------
    DataFrame
        One row per fit, indexed by `model`, in descending order of `elpd_loo`. The columns are:

        - `elpd_loo`, `effective_parameters`, `log_evidence`, `waic` and `dic`, as in `Fit.criteria`;
        - `difference`: the fit's `elpd_loo` minus that of the first row;
        - `difference_se`: its standard error, from the rows' paired scores. A difference within two
          standard errors does not distinguish two models;
        - `waic_difference` and `dic_difference`, each with its `_se`: also relative to the first row.

    Raises
    ------
    DataError
        If there are fewer than two fits, or their data differ.
    """
    fits_by_name = _name_fits(fits, more)
    scores = [fit._scores for fit in fits_by_name.values()]
    aligned_rows = _align_scored_rows(
        list(fits_by_name),
        [fit._problem for fit in fits_by_name.values()],
        [np.flatnonzero(fit_scores.is_scored) for fit_scores in scores],
    )
    index = pd.Index(list(fits_by_name), name="model", tupleize_cols=False)
    table = pd.DataFrame([fit.criteria for fit in fits_by_name.values()], index)
    best_index = int(np.argmax(table["elpd_loo"]))
    for score_name, column, factor in [
        ("loo", "difference", 1),
        ("waic", "waic_difference", DEVIANCE_FACTOR),
        ("dic", "dic_difference", DEVIANCE_FACTOR),
    ]:
        row_scores = [
            getattr(fit_scores, score_name)[rows]
            for fit_scores, rows in zip(scores, aligned_rows, strict=True)
        ]
        differences = [factor * (values - row_scores[best_index]) for values in row_scores]
        # Adding 0.0 turns -0.0 into 0.0.
        table[column] = [values.sum() + 0.0 for values in differences]
        table[f"{column}_se"] = [compute_sum_standard_error(values) for values in differences]
    return table[_COMPARISON_COLUMNS].sort_values("elpd_loo", ascending=False, kind="stable")


def _name_fits(fits: Any, extra_fits: tuple[Any, ...]) -> dict[Hashable, Estimates]:
    """Validate the arguments of `compare_fits`, and return the fits by name."""
    if isinstance(fits, Mapping):
        explicit_names, fit_list = list(fits), [*fits.values(), *extra_fits]
    else:
        explicit_names, fit_list = [], [*(fits if isinstance(fits, Iterable) else [fits]), *extra_fits]
    if len(fit_list) < 2 or not all(isinstance(fit, Estimates) for fit in fit_list):
        raise DataError(
            'compare_fits requires two or more fits, such as {"simple": fit, "adjusted": other}.',
            code="invalid_argument",
        )
    default_names = [f"{position}: {fit.formula}" for position, fit in enumerate(fit_list, 1)]
    return dict(zip(explicit_names + default_names[len(explicit_names) :], fit_list, strict=True))


def _align_scored_rows(
    fit_names: list[Hashable], problems: list[Problem], scored_rows: list[np.ndarray]
) -> list[np.ndarray]:
    """Return each fit's `scored_rows`, ordered so that the same observation has the same index in all.

    Rows are matched by a hash of their count bounds and of the columns on which all fits agree. Raise
    `DataError` if the fits have different data.
    """
    _require_same_hashes(fit_names, [_hash_totals(problem) for problem in problems], "their totals differ")
    row_hashes = [
        _hash_bounds(problem.low[rows], problem.high[rows])
        for problem, rows in zip(problems, scored_rows, strict=True)
    ]
    _require_same_hashes(fit_names, row_hashes, "their counts differ")

    tables = [_add_area_ids(problem).iloc[rows] for problem, rows in zip(problems, scored_rows, strict=True)]
    shared_columns = [name for name in tables[0] if all(name in table for table in tables)]
    key_columns = {*_list_identifier_columns(problem) for problem in problems} & set(shared_columns)
    formula_columns = {
        name for name in shared_columns if any(str(name) in problem.formula for problem in problems)
    }
    # Key columns come first, and the other columns break ties. A column whose values differ between the fits
    # is part of the model and not of the data, so it is skipped.
    for name in sorted(shared_columns, key=lambda name: name not in key_columns):
        column_hashes = [_hash_labels(table[name]) for table in tables]
        joint_hashes = [_combine_hashes(*pair) for pair in zip(row_hashes, column_hashes, strict=True)]
        if _has_same_values_in_all(joint_hashes):
            row_hashes = joint_hashes
        elif _has_same_values_in_all(column_hashes) and name in (key_columns or formula_columns):
            _require_same_hashes(fit_names, joint_hashes, f"the counts go with different values of {name!r}")
        elif name == _AREA_ID_COLUMN:
            _require_same_hashes(fit_names, joint_hashes, "their areas differ")
    return [
        rows[np.argsort(hashes, kind="stable")] for rows, hashes in zip(scored_rows, row_hashes, strict=True)
    ]


def _require_same_hashes(fit_names: list[Hashable], hashes: list[np.ndarray], reason: str) -> None:
    """Raise `DataError`, citing `reason`, unless each fit's `hashes` are a permutation of the first's."""
    differing_names = [
        name for name, values in zip(fit_names, hashes, strict=True) if not _is_permutation(values, hashes[0])
    ]
    if differing_names:
        raise DataError(
            f"The fits {fit_names[0]} and {format_values(differing_names)} have different data: {reason}. "
            "Their scores cannot be compared. Fit each model to the same rows, with the same hidden ranges "
            "and totals.",
            code="different_data",
        )


def _add_area_ids(problem: Problem) -> pd.DataFrame:
    """Return `problem.table` with a column of area ids, unless the ids are only the map's row numbers."""
    if problem.area is None:
        return problem.table
    ids = get_area_ids(problem)
    # Row numbers change when the map is reordered, so they do not identify areas across fits.
    if ids.name is None and ids.dtype.kind == "i" and (np.sort(ids) == np.arange(len(ids))).all():
        return problem.table
    return problem.table.assign(**{_AREA_ID_COLUMN: ids.take(problem.area)})


def _list_identifier_columns(problem: Problem) -> list[Any]:
    time_columns = [problem.times.column] if problem.times else []
    id_columns = [problem.areas.id_column] if problem.areas else []
    return [_AREA_ID_COLUMN, *problem.strata, *time_columns, *id_columns]


def _hash_labels(column: pd.Series) -> np.ndarray:
    """Return a hash of each value in `column`, equal for spellings of one id such as "01001" and 1001."""
    codes, labels = factorize(column.astype(str).array if column.dtype == object else column.array)
    label_hashes = pd.util.hash_array(np.array([normalize_id(label) for label in labels], dtype=object))
    # The appended element serves missing values, whose code is -1.
    return np.append(label_hashes, np.uint64(0))[codes]


def _hash_totals(problem: Problem) -> np.ndarray:
    if problem.totals is None:
        return np.empty(0, np.uint64)
    return _hash_bounds(problem.totals.low, problem.totals.high)


def _hash_bounds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return a hash of each interval from `low` to `high`."""
    # Adding 0.0 gives integers and -0.0 the bit patterns of the equal floats.
    return _combine_hashes(pd.util.hash_array(high + 0.0), low + 0.0)


def _combine_hashes(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return an elementwise hash of the pairs of `hashes` and numeric `values`."""
    return pd.util.hash_array(hashes * _HASH_MULTIPLIER + pd.util.hash_array(values))


def _has_same_values_in_all(arrays: list[np.ndarray]) -> bool:
    return all(_is_permutation(array, arrays[0]) for array in arrays)


def _is_permutation(left: np.ndarray, right: np.ndarray) -> bool:
    return np.array_equal(np.sort(left), np.sort(right))
