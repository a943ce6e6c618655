"""The order of the steps that validate the arguments of a fit and convert them to a `Problem`."""

from dataclasses import replace

import pandas as pd

from cenpois_spatial._utils.columns import is_numeric
from cenpois_spatial.dataset.absent_rows.dropped_counts import warn_absent_states
from cenpois_spatial.dataset.absent_rows.model_rows import add_prediction_rows, apply_absent_policy
from cenpois_spatial.dataset.absent_rows.policy import parse_absent_policy
from cenpois_spatial.dataset.areas import build_area_notes, build_areas
from cenpois_spatial.dataset.assembly import build_problem, select_model_rows
from cenpois_spatial.dataset.checks.sizes import clip_to_trials
from cenpois_spatial.dataset.design.covariates import read_covariates
from cenpois_spatial.dataset.input_rows import ModelColumns, read_regression_rows, read_spatial_rows
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.dataset.spec import DataSpec
from cenpois_spatial.dataset.strata import assign_outcome, assign_strata, list_formula_columns
from cenpois_spatial.dataset.total_cell_index import TotalCellIndex
from cenpois_spatial.geography.ids import is_replaced_by_regions


def prepare_spatial(
    gdf: pd.DataFrame,
    data: pd.DataFrame | None,
    spec: DataSpec,
    *,
    is_binomial: bool = False,
    needs_graph: bool = True,
) -> Problem:
    """Return the `Problem` for the arguments of `fit_spatial`.

    If `trials`, `spec.population` is the number of trials of a binomial count. Unless `needs_graph`, a map
    without geometry is allowed, and has no neighbours.
    """
    columns = ModelColumns.from_spec(spec, requires_exposure=True, is_binomial=is_binomial)
    formula, exposure_column = columns.formula, columns.exposure_column
    absent_policy = parse_absent_policy(spec.absent)
    inputs = read_spatial_rows(gdf, data, spec, columns)

    value_columns = {*columns.count_columns, *spec.censoring_spec.bound_columns, exposure_column}
    rows = assign_strata(inputs.rows.select_rows(inputs.rows.area >= 0), formula, spec.strata, value_columns)
    assert rows.ids is not None

    # A table with columns of bounds is from `read_wonder`, which has already checked it against its footer.
    has_bounds = f"{formula.response}_low" in rows.data.columns
    may_lack_states = absent_policy is None and not has_bounds and warn_absent_states(rows)
    is_counted_elsewhere = is_replaced_by_regions(rows.ids.labels, inputs.off_map_reasons)
    rows = apply_absent_policy(rows, absent_policy, exposure_column, is_counted_elsewhere)
    if is_binomial and rows.donors is not None:
        rows = clip_to_trials(rows, formula.response, exposure_column)

    model_rows = select_model_rows(inputs, rows, rows.strata)
    all_rows = add_prediction_rows(model_rows.rows, inputs.time_count, exposure_column)
    if all_rows is not model_rows.rows:
        model_rows = replace(model_rows, rows=all_rows, covariates=read_covariates(formula, all_rows))

    areas = build_areas(inputs, needs_graph)
    cell_index = None
    if spec.totals is not None:
        cell_index = TotalCellIndex.from_map(inputs, rows, all_rows, absent_policy)
    problem = build_problem(inputs, model_rows, cell_index)
    notes = (
        problem.notes | ({"may_lack_small_rows": True} if may_lack_states else {}) | build_area_notes(inputs)
    )
    return replace(problem, areas=areas, area=all_rows.area, notes=notes)


def prepare_regression(data: pd.DataFrame, spec: DataSpec, *, is_binomial: bool = False) -> Problem:
    """Return the `Problem` for the arguments of `fit_regression`. `trials` is as in `prepare_spatial`."""
    columns = ModelColumns.from_spec(spec, requires_exposure=False, is_binomial=is_binomial)
    inputs = read_regression_rows(data, spec, columns)
    rows = inputs.rows if columns.exposure_column is None else assign_outcome(inputs.rows, columns.formula)
    formula_columns = list_formula_columns(columns.formula, rows)
    model_rows = select_model_rows(
        inputs, rows, [name for name in formula_columns if not is_numeric(rows.get_data_array(name))]
    )
    cell_index = None if spec.totals is None else TotalCellIndex.from_table(rows, model_rows.rows)
    return build_problem(inputs, model_rows, cell_index)
