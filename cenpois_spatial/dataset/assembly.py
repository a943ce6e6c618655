"""The last steps of preparation, common to all fits: select the rows, check them and build the `Problem`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.checks.plausibility import CrudeRates
from cenpois_spatial.dataset.checks.running_totals import validate_not_cumulative
from cenpois_spatial.dataset.checks.sizes import validate_events_per_person, validate_population_scale
from cenpois_spatial.dataset.design.covariates import Covariate, read_covariates, validate_latent_columns
from cenpois_spatial.dataset.design.matrix import build_design
from cenpois_spatial.dataset.exposure import validate_exposure
from cenpois_spatial.dataset.grouping_columns import find_grouping_columns
from cenpois_spatial.dataset.input_rows import InputRows
from cenpois_spatial.dataset.person_years import resolve_row_exposure
from cenpois_spatial.dataset.problem import Problem, Totals
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.dataset.strata import find_age_column, list_formula_columns
from cenpois_spatial.dataset.total_cell_index import TotalCellIndex
from cenpois_spatial.dataset.totals import read_totals
from cenpois_spatial.errors import DataError
from cenpois_spatial.exposure.units import ExposureUnit
from cenpois_spatial.periods.parsed_times import TimeScale

# Only a series with such time steps is checked for cumulative counts.
_SUBANNUAL_SCALES = (TimeScale.MONTHS, TimeScale.DAYS, TimeScale.SERIAL)


@dataclass(frozen=True)
class ModelRows:
    """The rows that are fitted or predicted, with their covariates."""

    rows: Rows
    covariates: dict[str, Covariate]
    unfitted_counts: dict[str, int]
    """The number of rows that do not enter the likelihood, by reason."""


def select_model_rows(inputs: InputRows, rows: Rows, grouping_columns: list[str]) -> ModelRows:
    """Return `rows` without those that cannot be predicted, after checking that some can be fitted.

    A row cannot be predicted if one of its strata is empty, or if no fitted row has its level of a covariate.
    `grouping_columns` is as in `validate_exposure`.
    """
    formula = inputs.columns.formula
    unfitted_counts = {
        "empty": len(inputs.data) - len(inputs.rows),
        "area not on the map": int((inputs.rows.area < 0).sum()),
        **validate_exposure(rows, inputs.columns.exposure_column, grouping_columns, inputs.spec.markers),
        "missing count": int(np.isnan(rows.low).sum()),
    }
    _require_fitted_rows(rows, formula.response)
    covariates = read_covariates(formula, rows)
    validate_latent_columns(formula, rows, covariates)
    is_predictable = np.ones(len(rows), dtype=bool)
    for codes in rows.get_level_codes(rows.strata):
        is_predictable &= codes >= 0
    for covariate in covariates.values():
        is_predictable &= ~covariate.is_unseen
    if not is_predictable.all():
        rows = rows.select_rows(is_predictable)
        covariates = read_covariates(formula, rows)
    return ModelRows(rows, covariates, {reason: count for reason, count in unfitted_counts.items() if count})


def build_problem(inputs: InputRows, model_rows: ModelRows, cell_index: TotalCellIndex | None) -> Problem:
    """Check the plausibility of `model_rows`, and return their `Problem`, without a map.

    `cell_index` is None if there are no published totals.
    """
    spec, columns, times, rows = inputs.spec, inputs.columns, inputs.times, model_rows.rows
    formula, censoring = columns.formula, spec.censoring_spec
    if times and rows.ids is not None and times.axis.parsed_times.scale in _SUBANNUAL_SCALES:
        validate_not_cumulative(rows, formula.response)
    row_exposure = resolve_row_exposure(rows, spec, formula.response, columns.is_binomial)
    crude_rates = None
    if columns.exposure_column is not None:
        crude_rates = _validate_rates(inputs, model_rows, row_exposure.is_person_years)

    totals = None
    notes: dict[str, Any] = {"areas_left_out": {}, "areas_without_rows": []}
    if cell_index is not None:
        totals, notes["totals"] = read_totals(
            spec.totals, cell_index, formula.response, columns.exposure_column, censoring
        )
    if crude_rates is not None and totals is not None:
        crude_rates.validate_totals(totals)
    _require_positive_count(rows, totals, formula.response)
    design, design_notes = build_design(formula, rows, model_rows.covariates, totals)

    notes["rows_left_out"] = model_rows.unfitted_counts
    notes["rows_not_predicted"] = len(inputs.data) - int((rows.input_row >= 0).sum())
    notes |= _get_export_notes(inputs.data)
    if row_exposure.is_person_years:
        notes["exposure_unit"] = ExposureUnit.PERSON_YEARS.value
    if row_exposure.period_unit is not None:
        notes["period"] = row_exposure.period_unit
    return Problem(
        formula=formula.text,
        response=formula.response,
        input_index=inputs.data.index.copy(),
        exact_counts=inputs.exact_counts,
        input_row=np.where(rows.input_row >= 0, inputs.nonempty_indices[rows.input_row], -1),
        low=rows.low,
        high=rows.high,
        exposure=rows.exposure * row_exposure.factors,
        exposure_kind=columns.exposure_kind,
        is_fitted=rows.is_fitted,
        design=design,
        table=_build_row_table(inputs, rows),
        strata=rows.strata,
        stratum=combine_codes([rows.stratum], len(rows)) if rows.strata else rows.stratum,
        notes=design_notes | notes,
        times=times,
        time=None if times is None else rows.time,
        totals=totals,
        age_column=find_age_column(
            rows, list(dict.fromkeys([*rows.strata, *list_formula_columns(formula, rows)]))
        ),
        outcome_column=rows.outcome_column,
        is_binomial=columns.is_binomial,
        exposure_column=columns.exposure_column,
        period_columns=row_exposure.period_columns,
        censoring=censoring,
    )


def _require_fitted_rows(rows: Rows, response: str) -> None:
    """Raise `DataError` unless some fitted row has a count with an upper bound."""
    is_fitted = rows.is_fitted
    if not is_fitted.any():
        raise DataError(
            f"No row has both a count in {response!r} and a positive exposure, so there is nothing to fit.",
            code="no_fitted_rows",
        )
    if not np.isfinite(rows.high[is_fitted]).any():
        raise DataError(
            f"No count in {response!r} has an upper bound, so the rate cannot be estimated. Check the range "
            "of the hidden counts.",
            code="no_upper_bound",
        )


def _require_positive_count(rows: Rows, totals: Totals | None, response: str) -> None:
    """Raise `DataError` unless some fitted count or total has a positive lower bound."""
    if not ((rows.low[rows.is_fitted] > 0).any() or (totals is not None and (totals.low > 0).any())):
        raise DataError(
            f"Every count in {response!r} is zero or could be, so the rate cannot be estimated: the data "
            "bound it from above only. Pool more years or larger areas, or check the range of the hidden "
            "counts.",
            code="no_positive_count",
        )


def _validate_rates(inputs: InputRows, model_rows: ModelRows, is_person_years: bool) -> CrudeRates:
    """Check the counts against their exposure and against each other. Return the crude rates."""
    rows, columns = model_rows.rows, inputs.columns
    response, key_columns = columns.formula.response, (*rows.strata, rows.time_column)
    covariate_codes = [
        covariate.values
        for name, covariate in model_rows.covariates.items()
        if covariate.levels is not None and name not in key_columns
    ]
    other_codes = rows.get_level_codes(
        [name for name in find_grouping_columns(rows) if name not in key_columns]
    )
    crude_rates = CrudeRates(rows, response, [rows.stratum, rows.time, *covariate_codes, *other_codes])
    crude_rates.validate_exact_counts()
    if columns.exposure_kind == "population" and not columns.is_binomial:
        population_name = rows.get_original_name(columns.exposure_column)
        validate_events_per_person(rows, response, population_name, is_person_years)
        validate_population_scale(rows, population_name)
    crude_rates.validate_hidden_ranges()
    return crude_rates


def _get_export_notes(data: pd.DataFrame) -> dict[str, Any]:
    """Return the description that `read_wonder` attached to `data`, unless its number of rows has changed."""
    metadata = data.attrs.get("wonder", {})
    return {"about": metadata["description"]} if metadata.get("rows") == len(data) else {}


def _build_row_table(inputs: InputRows, rows: Rows) -> pd.DataFrame:
    """Return `Problem.table`, in which added rows have their time, exposure and area id."""
    times, columns = inputs.times, inputs.columns
    overrides = {} if times is None else {times.column: times.labels.array.take(rows.time)}
    if rows.donors is not None and columns.exposure_column is not None:
        overrides[columns.exposure_column] = rows.exposure
    if rows.ids is not None and rows.id_column is None and "area" in columns.formula.latent_columns:
        overrides["area"] = rows.ids.labels[rows.area]
    return rows.build_table(set(columns.count_columns), overrides)
