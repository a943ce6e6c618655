"""The evaluation of a formula's fixed effects: one column for each coefficient, in the user's units."""

import re
import threading
import warnings
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning

from cenpois_spatial._utils.columns import MAX_COEFFICIENTS, MAX_DESIGN_ENTRIES, is_numeric, validate_size
from cenpois_spatial.dataset.design.covariates import Covariate
from cenpois_spatial.dataset.formula import Factor, ParsedFormula
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import DataError, format_values, warn

SAMPLE_ROW_COUNT = 2_000
"""The approximate number of rows that are used where evaluating or comparing all would be slow."""

# A spline or polynomial basis with a literal number of columns.
_BASIS_CALL = re.compile(r"(?:bs|cr|cs|cc|poly)\(.*, ?(?:df ?= ?|degree ?= ?)?(?P<size>\d+)[,)]")
# Warning filters are global to the process, so only one thread at a time may change them.
_WARNING_FILTER_LOCK = threading.Lock()


class TermColumns(NamedTuple):
    """The columns of the fixed effects."""

    names: list[str]
    values: np.ndarray
    """Shape (coefficients, rows)."""
    indices_by_term: list[list[int]]
    """The indices of the coefficients of each term."""


def evaluate_terms(
    formula: ParsedFormula, rows: Rows, covariates: dict[str, Covariate]
) -> tuple[TermColumns, dict[str, int]]:
    """Return the columns of the fixed effects, and the number of rows in which each covariate is unknown.

    In an unfitted row, a term that is unknown or undefined has its mean over the fitted rows: over those of
    the row's stratum if the term has a stratum column.
    """
    is_fitted = rows.is_fitted
    _validate_estimated_width(formula, covariates, len(rows))
    if formula.terms[0] == () and all(len(term) == 1 and term[0].is_column for term in formula.terms[1:]):
        columns = _evaluate_main_effects(formula, covariates, len(rows))
    else:
        columns = _evaluate_with_formulaic(formula, covariates, is_fitted)
    _validate_width(len(columns.names), len(rows))

    unknown_counts: dict[str, int] = {}
    for term, indices in zip(formula.terms, columns.indices_by_term, strict=True):
        is_unknown = ~np.isfinite(columns.values[indices]).all(axis=0)
        if (is_undefined := is_unknown & is_fitted).any():
            raise DataError(
                f"The term {':'.join(factor.text for factor in term)} is undefined or infinite for "
                f"{format_values(rows.get_row_labels(is_undefined))}, as the logarithm of 0 is. Change the "
                "term or those values.",
                code="undefined_term",
            )
        variables = [name for factor in term for name in factor.names if name in covariates]
        for name in variables:
            if (is_unknown_covariate := covariates[name].is_unknown).any():
                unknown_counts[name] = int(is_unknown_covariate.sum())
                is_unknown |= is_unknown_covariate
        if is_unknown.any():
            has_stratum = any(name in rows.strata for name in variables)
            group = rows.stratum if has_stratum else np.zeros_like(rows.stratum)
            for j in indices:
                group_means = _compute_group_means(columns.values[j], group, is_fitted)
                columns.values[j, is_unknown] = group_means[group[is_unknown]]
    return columns, unknown_counts


def _compute_group_means(values: np.ndarray, group: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
    """Return the mean of the fitted `values` in each `group`, or their overall mean where it has none."""
    fitted_values, fitted_group = values[is_fitted], group[is_fitted]
    row_counts = np.bincount(fitted_group, minlength=group.max() + 1)
    means = np.bincount(fitted_group, fitted_values, len(row_counts)) / np.maximum(row_counts, 1)
    return np.where(row_counts > 0, means, fitted_values.mean())


def _validate_width(coefficient_count: int, row_count: int, detail: str = "") -> None:
    """Raise `DataError`, whose remedy starts with `detail`, if the design matrix would be too large."""
    remedy = f"{detail}Use fewer levels or terms; a column of numbers stored as text needs pd.to_numeric."
    validate_size(coefficient_count, MAX_COEFFICIENTS, "coefficients", remedy)
    validate_size(coefficient_count * row_count, MAX_DESIGN_ENTRIES, "rows × coefficients", remedy)


def _validate_estimated_width(
    formula: ParsedFormula, covariates: dict[str, Covariate], row_count: int
) -> None:
    """Apply `_validate_width` to an estimate of the number of columns, before they are allocated."""
    level_counts = {
        name: len(covariate.levels) for name, covariate in covariates.items() if covariate.levels is not None
    }
    for factor in formula.factors:
        name = factor.categorical_column
        if name in covariates and name not in level_counts:  # The column is also used as a number.
            level_counts[factor.text] = len(pd.unique(covariates[name].values))

    def count_columns(factor: Factor) -> int:
        for key in (factor.untransformed_column, factor.text):
            if key in level_counts:
                return level_counts[key] - 1
        basis = _BASIS_CALL.match(factor.text)
        return int(basis["size"]) if basis else 1

    coefficient_count = sum(prod(map(count_columns, term)) for term in formula.terms)
    largest = max(level_counts, key=level_counts.__getitem__, default=None)
    _validate_width(
        coefficient_count, row_count, f"{largest!r} has {level_counts[largest]:,} levels. " if largest else ""
    )


def _evaluate_main_effects(
    formula: ParsedFormula, covariates: dict[str, Covariate], row_count: int
) -> TermColumns:
    """Return formulaic's result for an intercept and plain columns, without its milliseconds of overhead."""
    names, blocks, indices_by_term = ["Intercept"], [np.ones((1, row_count))], [[0]]
    for (factor,) in formula.terms[1:]:
        covariate, start = covariates[factor.text], len(names)
        if covariate.levels is None:
            names.append(factor.text)
            blocks.append(covariate.values[None])
        else:
            names += [f"{factor.text}[T.{level}]" for level in covariate.levels[1:]]
            blocks.append(covariate.values == np.arange(1, len(covariate.levels))[:, None])
        indices_by_term.append(list(range(start, len(names))))
    return TermColumns(names, np.concatenate(blocks, dtype=float), indices_by_term)


def _evaluate_with_formulaic(
    formula: ParsedFormula, covariates: dict[str, Covariate], is_fitted: np.ndarray
) -> TermColumns:
    """Evaluate any fixed effects. Knots and other state depend only on the fitted rows."""
    frame = _build_covariate_frame(covariates, is_fitted)
    fitted_frame = frame[is_fitted]
    has_computed_levels = any(
        factor.text.startswith("C(") and not factor.categorical_column for factor in formula.factors
    )
    if has_computed_levels and len(frame) > SAMPLE_ROW_COUNT:
        # The number of levels of C(x // 2) is known only by evaluating it, so evaluate a sample first.
        sample, coefficient_count = fitted_frame[:: len(frame) // SAMPLE_ROW_COUNT], 0
        with suppress(DataError):
            sample_matrix = _build_model_matrix(
                formula, formula.fixed_formula, sample, output="sparse", na_action="ignore"
            )
            coefficient_count = sample_matrix.shape[1]
        _validate_width(coefficient_count, len(frame))
    matrix = _build_model_matrix(
        formula, formula.fixed_formula, fitted_frame, output="numpy", na_action="ignore"
    )
    model_spec = matrix.model_spec
    values = np.empty((len(model_spec.column_names), len(frame)))
    try:
        values[:, is_fitted] = np.asarray(matrix).T
    except (TypeError, ValueError) as error:
        raise DataError(
            f"A term of {formula.text!r} gives neither numbers nor levels. Wrap it in C().",
            code="invalid_formula",
        ) from error
    if not is_fitted.all():
        unfitted_frame = frame[~is_fitted]
        try:
            matrix = _build_model_matrix(formula, model_spec, unfitted_frame)
        except DataError:
            matrix = _build_model_matrix(
                formula, model_spec, _clip_to_spline_range(formula, unfitted_frame, fitted_frame)
            )
        values[:, ~is_fitted] = np.asarray(matrix).T
    indices_by_term = [list(model_spec.term_indices[term]) for term in formula.fixed_formula]
    return TermColumns(list(model_spec.column_names), values, indices_by_term)


def _build_covariate_frame(covariates: dict[str, Covariate], is_fitted: np.ndarray) -> pd.DataFrame:
    """Return the covariates as a table, with the first fitted row's value wherever one is unknown."""
    first_fitted, columns = np.argmax(is_fitted), {}
    for name, covariate in covariates.items():
        values = covariate.values.copy()
        values[covariate.is_unknown] = values[first_fitted]
        columns[name] = (
            values if covariate.levels is None else pd.Categorical.from_codes(values, covariate.levels)
        )
    return pd.DataFrame(columns, index=pd.RangeIndex(len(is_fitted)))


def _build_model_matrix(formula: ParsedFormula, spec: Any, frame: pd.DataFrame, **options: Any) -> Any:
    """Evaluate `spec`, formulaic's form of `formula`, on `frame`. Any failure is a `DataError`."""
    try:
        with np.errstate(all="ignore"), _WARNING_FILTER_LOCK, warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            return spec.get_model_matrix(frame.reset_index(drop=True), context={}, **options)
    except Exception as error:  # A term is the user's code, so it can raise any exception.
        raise DataError(
            f"The formula {formula.text!r} cannot be evaluated: {error}", code="invalid_formula"
        ) from error


def _clip_to_spline_range(
    formula: ParsedFormula, frame: pd.DataFrame, fitted_frame: pd.DataFrame
) -> pd.DataFrame:
    """Return `frame` with each B-spline's column clipped to its fitted range, where the spline is defined."""
    frame = frame.copy()
    for name in {name for factor in formula.factors if "bs(" in factor.text for name in factor.names}:
        if name in frame.columns and is_numeric(frame[name]):
            clipped = frame[name].clip(fitted_frame[name].min(), fitted_frame[name].max())
            if not clipped.equals(frame[name]):
                warn(
                    f"Rows without counts lie beyond the spline of {name!r}, and are predicted at its ends.",
                    code="beyond_spline_range",
                )
                frame[name] = clipped
    return frame
