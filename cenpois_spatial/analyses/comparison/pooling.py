"""Rubin's rules for combining the analyses of multiply imputed tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from cenpois_spatial.analyses.comparison.mle import ESTIMATE_COLUMNS, UPPER_PROBABILITY
from cenpois_spatial.errors import DataError, format_values

# A floor on the total variance, so that a term with no variance does not give 0 / 0.
_MIN_VARIANCE = 1e-300
# A finite substitute for infinite degrees of freedom, at which the t distribution is normal.
_MAX_DEGREES_OF_FREEDOM = 1e12


def pool(
    estimates: Iterable[object] | pd.DataFrame,
    se: Iterable[ArrayLike] | pd.DataFrame | None = None,
    *,
    df: float = np.inf,
) -> pd.DataFrame:
    """Combine the analyses of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : iterable or DataFrame
        One analysis for each imputation: fits of this package or of statsmodels. Or, with `se`, their
        estimates: one number, array or Series each, or a DataFrame with a row each.
    se : iterable or DataFrame, optional
        The standard errors of `estimates`, in the same form. Named terms are matched by name.
    df : float, default inf
        The degrees of freedom of one complete analysis, for Barnard and Rubin's small-sample rule.

    Returns
    -------
    DataFrame
        For each term the `estimate`, its `se`, a 95% t interval from `lower` to `upper`, its `df`, and
        `missing_information`, the fraction of the information that was lost with the hidden counts.

    Raises
    ------
    DataError
        If there are fewer than two imputations, if their terms differ, or if a value is not finite.
    """
    if se is None:
        coefficients = [_get_coefficients(fit) for fit in estimates]
        estimates, se = [pair[0] for pair in coefficients], [pair[1] for pair in coefficients]
    estimate_table, se_table = _build_imputation_table(estimates), _build_imputation_table(se)
    terms = estimate_table.columns
    if estimate_table.shape != se_table.shape or set(terms) != set(se_table.columns):
        raise DataError("estimates and se must have the same imputations and terms.", code="invalid_argument")
    if len(estimate_table) < 2:
        raise DataError(
            f"pool requires at least 2 imputations, not {len(estimate_table)}.", code="invalid_argument"
        )
    values, standard_errors = estimate_table.to_numpy(), se_table[terms].to_numpy()
    is_valid = np.isfinite(values + standard_errors) & (standard_errors >= 0)
    if not is_valid.all():
        raise DataError(
            "An imputation has no finite estimate, or no standard error of 0 or more, for "
            f"{format_values(terms[~is_valid.all(axis=0)])}. Run the same analysis on each imputation.",
            code="invalid_argument",
        )
    if not df > 0:
        raise DataError(f"df= must be above 0, not {df!r}.", code="invalid_argument")
    pooled = apply_rubin_rules(values, standard_errors, df)
    return pd.DataFrame(pooled, terms, [*ESTIMATE_COLUMNS, "df", "missing_information"])


def apply_rubin_rules(
    estimates: np.ndarray, standard_errors: np.ndarray, complete_df: float = np.inf
) -> np.ndarray:
    """Return the columns of `pool`, with shape (terms, 6), for two arrays of shape (imputations, terms).

    For m imputations the total variance is T = W + (1 + 1/m) B, where W is the mean squared standard
    error and B is the variance of the estimates. The degrees of freedom are Barnard and Rubin's.
    """
    imputation_count, mean = len(estimates), estimates.mean(axis=0)
    between_variance = (1 + 1 / imputation_count) * estimates.var(axis=0, ddof=1)
    total_variance = np.mean(standard_errors**2, axis=0) + between_variance
    between_fraction = between_variance / np.maximum(total_variance, _MIN_VARIANCE)
    observed_df = np.inf
    if np.isfinite(complete_df):
        observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - between_fraction)
    with np.errstate(divide="ignore"):
        df = 1 / (between_fraction**2 / (imputation_count - 1) + 1 / observed_df)
    se = np.sqrt(total_variance)
    half_width = stdtrit(np.minimum(df, _MAX_DEGREES_OF_FREEDOM), UPPER_PROBABILITY) * se
    missing_information = between_fraction + (1 - between_fraction) * 2 / (df + 3)
    return np.column_stack([mean, se, mean - half_width, mean + half_width, df, missing_information])


def _get_coefficients(fit: Any) -> tuple[ArrayLike, ArrayLike]:
    """Return the estimates and the standard errors of a fit of statsmodels or of this package."""
    if hasattr(fit, "bse"):
        return fit.params, fit.bse
    if hasattr(fit, "fixed"):
        return fit.fixed.iloc[:, 0], fit.fixed.iloc[:, 1]
    raise DataError(
        "pool takes fitted models, or estimates with their standard errors: pool(estimates, se).",
        code="invalid_argument",
    )


def _build_imputation_table(values: Iterable[object] | pd.DataFrame) -> pd.DataFrame:
    """Return `values` as a table of floats with a row for each imputation and a column for each term."""
    return pd.DataFrame(values if isinstance(values, pd.DataFrame) else list(values), dtype=float)
