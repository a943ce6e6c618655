"""The cells that published totals add up."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize_sorted, flag_within_group_differences, pick_row_per_group
from cenpois_spatial.dataset.absent_rows.model_rows import find_absent_strata
from cenpois_spatial.dataset.absent_rows.policy import AbsentPolicy
from cenpois_spatial.dataset.input_rows import InputRows
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.geography.fips import RECODED_COUNTIES, SPLIT_COUNTIES, STATE_CODE_WIDTH
from cenpois_spatial.geography.ids import format_fips_code, is_replaced_by_regions


@dataclass(frozen=True, kw_only=True)
class TotalCellIndex:
    """Every cell that a total can include, whether or not it is fitted. Arrays have one element per cell."""

    cells: Rows
    """The input rows, followed by the cells that have no row."""
    area_ids: np.ndarray | None
    """None without a map."""
    problem_row: np.ndarray
    """The index in the `Problem` of a fitted cell, or -1."""
    problem_row_count: int
    low: np.ndarray
    high: np.ndarray
    """The bounds of the cell's contribution to a total: 0 to inf if its count is missing."""
    is_presumed_empty: np.ndarray
    """Whether the cell is a stratum without a row, in an area that has others, and is taken to be 0."""
    is_forecast: np.ndarray
    """Whether the cell is later than every count, so that no total covers it."""

    @classmethod
    def from_table(cls, input_rows: Rows, problem_rows: Rows) -> Self:
        """Index the `input_rows` of a model without a map. `problem_rows` are those of its `Problem`."""
        return cls._from_cells(input_rows, None, problem_rows, np.zeros(len(input_rows), dtype=bool))

    @classmethod
    def from_map(
        cls, inputs: InputRows, map_rows: Rows, problem_rows: Rows, absent_policy: AbsentPolicy
    ) -> Self:
        """Index the input rows, on or off the map, and the absent cells.

        `map_rows` are the rows on the map, including those that cannot be predicted and so are not among
        `problem_rows`.
        """
        assert problem_rows.ids is not None
        input_count, time_count = len(inputs.rows), inputs.time_count
        is_input = map_rows.input_row >= 0
        input_stratum = np.zeros(input_count, dtype=np.intp)
        input_stratum[map_rows.input_row[is_input]] = map_rows.stratum[is_input]
        cells = replace(inputs.rows, stratum=input_stratum, strata=problem_rows.strata)
        # An area whose input rows cannot be predicted has added rows too, which must not count a second time.
        input_area_times = (map_rows.area * time_count + map_rows.time)[is_input]
        has_input = np.isin(problem_rows.area * time_count + problem_rows.time, input_area_times)
        added = problem_rows.select_rows((problem_rows.input_row < 0) & ~has_input)
        cells = cells.append_rows(
            added.area, added.time, added.stratum, low=added.low, high=added.high, exposure=added.exposure
        )
        first_absent_stratum = len(cells)
        if problem_rows.strata:
            cells = cells.append_rows(*find_absent_strata(map_rows, time_count))
        area_ids = np.concatenate([inputs.row_labels, problem_rows.ids.labels[cells.area[input_count:]]])
        is_presumed_empty = (np.arange(len(cells)) >= first_absent_stratum) & (absent_policy != "missing")
        return cls._from_cells(cells, area_ids, problem_rows, is_presumed_empty)

    @classmethod
    def _from_cells(
        cls, cells: Rows, area_ids: np.ndarray | None, problem_rows: Rows, is_presumed_empty: np.ndarray
    ) -> Self:
        """Match `cells` to `problem_rows`, and compute the bounds of their contributions."""
        fitted_indices = np.flatnonzero(problem_rows.is_fitted)
        input_indices = problem_rows.input_row[fitted_indices]
        problem_row = np.full(len(cells), -1)
        problem_row[input_indices[input_indices >= 0]] = fitted_indices[input_indices >= 0]
        problem_row[(cells.input_row < 0) & cells.is_fitted] = fitted_indices[input_indices < 0]

        is_missing = np.isnan(cells.low)
        is_forecast = cells.time > cells.time[~is_missing].max()
        is_unpopulated = (cells.exposure == 0) & ~(cells.low > 0)
        is_zero = is_presumed_empty | is_forecast | is_unpopulated | _is_retired_county(cells, area_ids)
        if area_ids is not None:
            off_map_ids = area_ids[(cells.area < 0) & ~is_missing]
            is_zero[is_missing] |= is_replaced_by_regions(area_ids[is_missing], off_map_ids)
        return cls(
            cells=cells,
            area_ids=area_ids,
            problem_row=problem_row,
            problem_row_count=len(problem_rows),
            low=np.where(is_missing | is_zero, 0.0, cells.low),
            high=np.where(is_zero, 0.0, np.where(is_missing, np.inf, cells.high)),
            is_presumed_empty=is_presumed_empty,
            is_forecast=is_forecast,
        )

    def factorize_column(self, name: Any) -> tuple[np.ndarray, list[Any]]:
        """Return each cell's level code in the grouping column `name`, and the sorted levels.

        If the state determines the column, a county that has no value takes its state's.
        """
        cells = self.cells
        if self.area_ids is None or cells.ids is None:
            return cells.factorize_column(name)
        if name == cells.id_column:
            return factorize_sorted(np.where(cells.area >= 0, cells.ids.labels[cells.area], self.area_ids))
        codes, levels = cells.factorize_column(name)
        has_value = codes >= 0
        if not has_value.all() and has_value.any() and cells.ids.has_county_codes():
            county, county_ids = pd.factorize(self.area_ids)
            state = np.array(
                [int(format_fips_code(county_id)[:STATE_CODE_WIDTH]) for county_id in county_ids]
            )[county]
            if not flag_within_group_differences(codes[has_value], state[has_value]).any():
                donor = pick_row_per_group(state[has_value], state.max() + 1)[state]
                codes = np.where(has_value | (donor < 0), codes, codes[has_value][donor])
        return codes, levels


def _is_retired_county(cells: Rows, area_ids: np.ndarray | None) -> np.ndarray:
    """Return whether each cell is a former county, which publishers list without a count or a population."""
    indices = np.flatnonzero(np.isnan(cells.low) & np.isnan(cells.exposure) & (cells.input_row >= 0))
    code_columns = [
        cells.data[name].to_numpy()[cells.input_row[indices]]
        for name in ("fips", "source_fips")
        if name in cells.data
    ]
    if area_ids is not None:
        code_columns.append(area_ids[indices])
    is_retired = np.zeros(len(cells), dtype=bool)
    is_retired[indices] = cells.area[indices] < 0
    for codes in code_columns:
        is_retired[indices] |= np.array(
            [code in RECODED_COUNTIES or code in SPLIT_COUNTIES for code in map(format_fips_code, codes)],
            dtype=bool,
        )
    return is_retired
