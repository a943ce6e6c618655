"""The columns that a formula names, read as numbers or as levels."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import is_numeric, to_float_array
from cenpois_spatial.dataset.checks.covariates import (
    DROP_COVARIATE_REMEDY,
    validate_no_sentinels,
    validate_text_levels,
)
from cenpois_spatial.dataset.formula import ParsedFormula
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.periods.parsed_times import convert_to_years
lazy from cenpois_spatial.engine.model.structures.independent import Correlated, Independent


@dataclass(frozen=True)
class Covariate:
    """A column of the formula, with one element of each array for each row."""

    values: Any
    """Numbers or, for a categorical covariate, indices in `levels`."""
    levels: list[Any] | None
    """The levels of the fitted rows. None unless the covariate is categorical."""
    is_empty: np.ndarray
    is_unseen: np.ndarray
    """Whether the row has a level that no fitted row has."""

    @property
    def is_unknown(self) -> np.ndarray:
        """Whether the covariate's effect in each row is unknown: it is empty or unseen."""
        return self.is_empty | self.is_unseen


def read_covariates(formula: ParsedFormula, rows: Rows) -> dict[str, Covariate]:
    """Read and validate the columns of the fixed effects, and return them by name."""
    covariates = {}
    for name in formula.list_variables(rows.has_column):
        categorical_uses = [
            factor.categorical_column == name for factor in formula.factors if name in factor.names
        ]
        covariates[name] = _read_covariate(
            rows, name, categorical_uses, keep_dates=f"{name}.dt." in formula.text
        )
    return covariates


def validate_latent_columns(formula: ParsedFormula, rows: Rows, validated_columns: Collection[str]) -> None:
    """Apply the checks of `read_covariates` to the latent terms' columns. These may have unseen levels."""
    factors = [factor for term in formula.latent for factor in term.factors]
    for name in formula.latent_columns:
        if name not in validated_columns and name != rows.time_column and not rows.is_area_column(name):
            structures = [factor.structure for factor in factors if factor.column == name]
            categorical_uses = [structure in (Independent.name, Correlated.name) for structure in structures]
            _read_covariate(rows, name, categorical_uses, keep_dates=False)


def _read_covariate(rows: Rows, name: str, categorical_uses: list[bool], keep_dates: bool) -> Covariate:
    """Read the column `name`, and raise `DataError` if it is empty in a fitted row.

    `categorical_uses` is whether each factor with this column treats it as categorical. Dates are converted
    to years unless `keep_dates`.
    """
    values, is_fitted = rows.get_column(name), rows.is_fitted
    is_declared_categorical = all(categorical_uses)
    if not is_declared_categorical:
        values = _convert_objects(values)
        values = values if keep_dates else _convert_dates(values)
    if keep_dates and not is_declared_categorical:
        covariate = Covariate(values, None, np.asarray(pd.isna(values)), np.zeros(len(rows), dtype=bool))
    elif is_numeric(values) and not is_declared_categorical:
        covariate = _read_numbers(rows, name, values, is_also_categorical=any(categorical_uses))
    else:
        covariate = _read_levels(rows, name, values, is_declared_categorical)
    if (is_missing := covariate.is_empty & is_fitted).any():
        raise DataError(
            f"The covariate {name!r} is empty or infinite in {is_missing.sum():,} rows that have counts "
            f"({format_values(rows.get_row_labels(is_missing))}). ",
            DROP_COVARIATE_REMEDY,
            code="missing_covariate",
        )
    return covariate


def _convert_objects(values: Any) -> Any:
    """Return an object array of numbers or dates with a numeric or date dtype, and other arrays unchanged."""
    if values.dtype.name != "object":
        return values
    inferred_type = pd.api.types.infer_dtype(np.asarray(values))
    if inferred_type in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return np.where(pd.isna(values), np.nan, np.asarray(values)).astype(float)
    return pd.to_datetime(np.asarray(values)).array if inferred_type in ("date", "datetime") else values


def _convert_dates(values: Any) -> Any:
    """Return dates or periods as fractional years, and other arrays unchanged."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.to_timestamp()
    return convert_to_years(pd.DatetimeIndex(values)) if values.dtype.kind == "M" else values


def _read_numbers(rows: Rows, name: str, values: Any, is_also_categorical: bool) -> Covariate:
    """Return the numeric or boolean `values` of the column `name` as a covariate."""
    numbers = to_float_array(values)
    is_empty, is_unseen = ~np.isfinite(numbers), np.zeros(len(rows), dtype=bool)
    if is_also_categorical:
        is_unseen = ~np.isin(numbers, numbers[rows.is_fitted]) & ~is_empty
    if values.dtype.kind == "b":
        return Covariate(numbers > 0, None, is_empty, is_unseen)
    validate_no_sentinels(rows, name, numbers)
    return Covariate(numbers, None, is_empty, is_unseen)


def _read_levels(rows: Rows, name: str, values: Any, is_declared_categorical: bool) -> Covariate:
    """Return the column `name`, which holds `values`, as a covariate with the fitted rows' levels."""
    codes, all_levels = rows.factorize_column(name)
    is_fitted_level = np.bincount(codes[rows.is_fitted] + 1, minlength=len(all_levels) + 1)[1:] > 0
    fitted_codes = np.append(np.where(is_fitted_level, np.cumsum(is_fitted_level) - 1, -1), -1)[codes]
    levels = [level for level, is_fitted in zip(all_levels, is_fitted_level, strict=True) if is_fitted]
    if values.dtype.kind == "O" and not isinstance(values, pd.Categorical):
        validate_text_levels(rows, name, levels, is_declared_categorical)
    if rows.donors is not None and all(isinstance(level, float) and level.is_integer() for level in levels):
        table = rows.data if name in rows.data.columns or rows.gdf is None else rows.gdf
        if table[name].dtype.kind in "iu":  # NaN in the added rows has converted the integers to floats.
            levels = [int(level) for level in levels]
    return Covariate(fitted_codes, levels, codes < 0, (fitted_codes < 0) & (codes >= 0))
