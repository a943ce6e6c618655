"""Descriptive tables of the data: counts of rows, exposures, published cases and the labels of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, pick_row_per_group
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.results.group_keys import GroupKey, build_column_key
from cenpois_spatial.results.groups import Groups, group_rows
from cenpois_spatial.results.study import Study, factorize_outcomes, list_formula_columns, list_key_columns


def build_coverage_masks(problem: Problem) -> dict[str, np.ndarray]:
    """Return the masks of the exact, hidden and missing rows, keyed by the columns that count them."""
    return {"n_exact": problem.is_exact, "n_hidden": problem.is_hidden, "n_missing": ~problem.is_fitted}


def build_coverage_table(problem: Problem, keys: Sequence[GroupKey]) -> pd.DataFrame:
    """Return the numbers of exact, hidden and missing rows in each group by `keys`."""
    groups = group_rows(keys, np.ones(len(problem.is_fitted), dtype=bool))
    masks = build_coverage_masks(problem)
    row_counts = {name: groups.sum_by_group(mask).astype(int) for name, mask in masks.items()}
    return pd.DataFrame(row_counts, groups.index)


def format_row_labels(problem: Problem, rows: np.ndarray) -> list[str]:
    """Return a label for each of `rows`, such as "fips = 39001, year = 2015", or "row 7" without areas."""
    if not len(rows):
        return []
    table = _build_identifier_table(problem, rows)
    if problem.areas is None:
        return [f"row {label}" for label in table.index]
    return [", ".join(f"{name} = {value}" for name, value in row.items()) for row in table.to_dict("records")]


def _build_identifier_table(problem: Problem, rows: np.ndarray) -> pd.DataFrame:
    """Return the key columns of `rows` on the data's index, after the covariates if there are no areas."""
    columns = list_key_columns(problem)
    if not problem.areas:
        columns = list(dict.fromkeys([*list_formula_columns(problem), *columns]))
    keys = [build_column_key(problem, name) for name in columns]
    values = {key.name: key.labels.take(key.codes[rows]) for key in keys}
    return pd.DataFrame(values, problem.input_index[problem.input_row[rows]])


def build_row_table(problem: Problem, rows: np.ndarray, mean_rates: np.ndarray) -> pd.DataFrame:
    """Return the identifiers, published `count` and fitted `rate` of `rows`, on the data's index."""
    table = _build_identifier_table(problem, rows)
    if problem.areas is not None and problem.area is not None:
        for name in ("state", "name"):
            if name in problem.areas.frame and name not in table:
                table.insert(1, name, problem.areas.frame[name].to_numpy()[problem.area[rows]])
    counts = pd.array(np.where(problem.is_exact, problem.low, np.nan)[rows], "Int64")
    return table.assign(count=counts, rate=Study(problem).per * mean_rates[rows])


def find_max_suppressed_count(*problems: Problem) -> float:
    """Return the largest small count that the publisher suppresses, such as 9, or 0 if it suppresses none.

    This is the most frequent finite upper bound of the hidden intervals that start at 0 or 1. The maximum
    would be too large, because merged areas have wider intervals.
    """
    upper_bounds = np.concatenate(
        [
            problem.high[problem.is_hidden & (problem.low <= 1) & np.isfinite(problem.high)]
            for problem in problems
        ]
    )
    if not len(upper_bounds):
        return 0.0
    distinct_bounds, frequencies = np.unique(upper_bounds, return_counts=True)
    return float(distinct_bounds[frequencies.argmax()])


def build_data_table(problem: Problem, keys: Sequence[GroupKey]) -> pd.DataFrame:
    """Return the descriptive columns of `Fit.table` for the fitted rows, in groups by `keys`."""
    groups = group_rows(keys, problem.is_fitted)
    table = pd.DataFrame(index=groups.index)
    if problem.area is not None:
        group_area_codes = combine_codes([groups.codes, problem.area[groups.rows]], len(groups.rows))
        representative_rows = pick_row_per_group(group_area_codes, group_area_codes.max() + 1)
        table["areas"] = np.bincount(groups.codes[representative_rows])
    table["exposure"] = _sum_exposure(problem, groups)
    published_counts = groups.sum_by_group(np.where(problem.is_exact, problem.low, 0))
    hidden_row_counts = groups.sum_by_group(problem.is_hidden)
    # A sum of 0 is masked too if the group has hidden rows, since it would be read as no cases.
    may_have_cases = (published_counts > 0) | (hidden_row_counts > 0)
    is_masked = (published_counts <= find_max_suppressed_count(problem)) & may_have_cases
    table["published"] = pd.Series(published_counts, table.index).mask(is_masked).astype("Int64")
    table["share_hidden"] = hidden_row_counts / groups.sum_by_group(problem.is_fitted)
    return table


def _sum_exposure(problem: Problem, groups: Groups) -> np.ndarray:
    """Return each group's exposure. A population with rows for several outcomes is counted once."""
    if problem.outcome_column is None or problem.exposure_kind != "population":
        return groups.sum_by_group(problem.exposure)
    rows = groups.rows
    outcome_codes, outcomes = factorize_outcomes(problem)
    stratum_codes = [pd.factorize(problem.table[name])[0] for name in Study(problem).strata]
    key_codes = [codes[rows] for codes in (*stratum_codes, problem.area, problem.time) if codes is not None]
    population_codes = combine_codes([groups.codes, *key_codes], len(rows))
    population_count = population_codes.max() + 1
    exposure_by_outcome = np.bincount(
        population_codes * len(outcomes) + outcome_codes[rows],
        problem.exposure[rows],
        population_count * len(outcomes),
    ).reshape(population_count, -1)
    group_by_population = groups.codes[pick_row_per_group(population_codes, population_count)]
    return np.bincount(group_by_population, exposure_by_outcome.max(axis=1))
