"""The standardised design matrix of a fit, and that of new rows."""

from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.checks.levels import CategoricalVariable, Partition, find_one_sided_levels
from cenpois_spatial.dataset.design.covariates import Covariate, read_covariates
from cenpois_spatial.dataset.design.evaluation import SAMPLE_ROW_COUNT, TermColumns, evaluate_terms
from cenpois_spatial.dataset.design.transforms import find_disallowed_factors
from cenpois_spatial.dataset.formula import ParsedFormula, parse_formula
from cenpois_spatial.dataset.problem import Design, Problem, Totals
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import DataError, format_values

# A column is constant if its standard deviation is within this multiple of its mean.
_CONSTANT_TOLERANCE = 1e-13
# In the least-squares fit of a column of ones: the weight that is rounded to 0, and the largest residual.
_ZERO_WEIGHT_TOLERANCE = 1e-9
_RESIDUAL_TOLERANCE = 1e-8
# Columns are collinear if their cosine matrix has an eigenvalue below this multiple of its largest. The error
# names those whose entry in such an eigenvector is above the second value.
_EIGENVALUE_TOLERANCE = 1e-12
_MIN_COLLINEAR_LOADING = 1e-4
# The absolute difference within which the fitted rows' matrix is reproduced.
_REPRODUCTION_TOLERANCE = 1e-6


def build_design(
    formula: ParsedFormula, rows: Rows, covariates: dict[str, Covariate], totals: Totals | None
) -> tuple[Design, dict[str, Any]]:
    """Return the design, and notes on covariates set to their means and on levels bounded on one side."""
    columns, unknown_counts = evaluate_terms(formula, rows, covariates)
    partitions = _list_partitions(formula, covariates, columns, rows.is_fitted)
    notes = {"covariates_at_means": unknown_counts, **find_one_sided_levels(partitions, rows, totals)}
    return _standardize_columns(columns.names, columns.values, rows.is_fitted), notes


def build_prediction_matrix(problem: Problem, table: pd.DataFrame) -> tuple[np.ndarray, dict[str, int]]:
    """Return the design matrix of the new rows in `table`, and how often each covariate is set to its mean.

    Knots and levels depend on the fitted rows, which are evaluated again so that a fit stores no such state.
    """
    formula, fitted_count = parse_formula(problem.formula), int(problem.is_fitted.sum())
    if problem.notes.get("loaded") and (transforms := find_disallowed_factors(formula, list(problem.table))):
        raise DataError(
            "A fit from a file runs only arithmetic and the known transforms, and not "
            f"{format_values(transforms)}. To predict, give that term a column of its own and fit again.",
            code="unsafe_formula",
        )
    column_names = list(dict.fromkeys([*formula.list_variables(problem.table.__contains__), *problem.strata]))
    combined = pd.concat(
        [problem.table.loc[problem.is_fitted, column_names], table[column_names]], ignore_index=True
    )
    stratum = combine_codes(Rows.from_table(combined).get_level_codes(problem.strata), len(combined))
    # Only the original rows have a count, and so are fitted.
    low = np.where(np.arange(len(combined)) < fitted_count, 1.0, np.nan)
    rows = Rows.from_table(combined, low=low, strata=problem.strata, stratum=stratum)
    covariates = read_covariates(formula, rows)
    for name, covariate in covariates.items():
        if covariate.is_unseen.any():
            raise DataError(
                f"No fitted row has {name} = {format_values(combined[name][covariate.is_unseen])}, so its "
                f"effect is unknown. Use the fit's levels, or fit iid({name}), which can predict new ones.",
                code="unseen_level",
            )
    columns, unknown_counts = evaluate_terms(formula, rows, covariates)
    width = len(columns.names)
    matrix = columns.values.T @ problem.design.to_user_units[:width, :width]
    sample = slice(None, fitted_count, fitted_count // SAMPLE_ROW_COUNT + 1)
    original_sample = problem.design.matrix[np.flatnonzero(problem.is_fitted)[sample], :width]
    if not np.allclose(matrix[sample], original_sample, atol=_REPRODUCTION_TOLERANCE):
        raise DataError(
            f"The new rows change how {format_values(column_names)} are read. Write them as the fitted rows "
            "do.",
            code="incompatible_new_rows",
        )
    return matrix[fitted_count:], unknown_counts


def _is_binary(values: np.ndarray) -> np.ndarray:
    """Return whether `values` are all 0 or 1 along the last axis."""
    return ((values == 0) | (values == 1)).all(axis=-1)


def _standardize_columns(names: list[str], columns: np.ndarray, is_fitted: np.ndarray) -> Design:
    """Centre and scale `columns`, of shape (coefficients, rows), in place, and return them as a `Design`.

    The means and standard deviations are those of the fitted rows. Binary columns are not scaled.
    """
    fitted_columns = columns if is_fitted.all() else columns[:, is_fitted]
    mean, sd = fitted_columns.mean(axis=1), fitted_columns.std(axis=1)
    is_constant = sd <= _CONSTANT_TOLERANCE * np.abs(mean)
    scale = np.where(_is_binary(fitted_columns), 1.0, np.where(is_constant, np.abs(mean), sd))
    has_intercept = names[:1] == ["Intercept"]
    is_unidentifiable = is_constant & ((mean == 0) | has_intercept)
    is_unidentifiable[:1] &= not has_intercept
    if is_unidentifiable.any() or not names:
        raise DataError(
            f"The term {format_values(np.array(names)[is_unidentifiable])} is the same in every fitted row, "
            "so its effect cannot be estimated. Drop it from the formula, or merge the levels that have no "
            "rows.",
            code="constant_term",
        )
    constant = np.eye(len(names))[0] if has_intercept else _solve_for_ones(fitted_columns / scale[:, None])
    # The columns that add up to 1 are not centred. Without such columns, none is.
    shift = np.where((constant == 0) & constant.any(), mean, 0.0)
    columns -= shift[:, None]
    columns /= scale[:, None]
    _validate_full_rank(names, columns if is_fitted.all() else columns[:, is_fitted])
    to_user = (np.eye(len(names)) - np.outer(constant, shift / scale)) / scale[:, None]
    return Design(names, np.ascontiguousarray(columns.T), to_user, constant)


def _solve_for_ones(columns: np.ndarray) -> np.ndarray:
    """Return the weights for which `weights @ columns` is 1 in every row, or zeros if there are none."""
    weights = np.linalg.lstsq(columns.T, np.ones(columns.shape[1]))[0]
    weights[np.abs(weights) < _ZERO_WEIGHT_TOLERANCE] = 0
    return weights if np.abs(weights @ columns - 1).max() < _RESIDUAL_TOLERANCE else np.zeros(len(columns))


def _validate_full_rank(names: list[str], columns: np.ndarray) -> None:
    """Raise `DataError`, with the `names` involved, if `columns` are linearly dependent."""
    gram = columns @ columns.T
    norms = np.sqrt(np.diag(gram))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    null_space = np.abs(eigenvectors[:, eigenvalues < _EIGENVALUE_TOLERANCE * eigenvalues[-1]])
    if null_space.size:
        collinear_names = np.array(names)[null_space.max(axis=1) > _MIN_COLLINEAR_LOADING]
        raise DataError(
            f"The terms {format_values(collinear_names, 8)} are collinear in the fitted rows: one is a "
            "linear combination of the others, so their effects cannot be separated. Drop one from the "
            "formula.",
            code="collinear_terms",
        )


def _list_partitions(
    formula: ParsedFormula, covariates: dict[str, Covariate], columns: TermColumns, is_fitted: np.ndarray
) -> list[Partition]:
    """Return a partition of the fitted rows for each categorical term and each other binary column."""
    partitions: list[Partition] = []
    for term, indices in zip(formula.terms, columns.indices_by_term, strict=True):
        variables = []
        for name in (factor.untransformed_column for factor in term):
            if name in covariates:
                values, levels = covariates[name].values[is_fitted], covariates[name].levels
                if levels is not None or _is_binary(values):
                    variables.append(CategoricalVariable(name, values.astype(np.intp), levels or [0, 1]))
        if len(variables) < len(term):
            for j in indices:
                if _is_binary(values := columns.values[j, is_fitted]):
                    partitions.append([CategoricalVariable(columns.names[j], values.astype(np.intp), [0, 1])])
        elif variables:
            partitions.append(variables)
    return partitions
