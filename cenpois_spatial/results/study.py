"""The dimensions and units of a fit's results: its response, areas, times and outcomes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize_sorted, has_column
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.new_rows import list_hidden_ranges
from cenpois_spatial.dataset.problem import Areas, Problem
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.exposure.units import ExposureUnit
from cenpois_spatial.periods.axis import Times
from cenpois_spatial.schema.roles import ColumnRole, has_role
from cenpois_spatial.terms.axes import get_area_column, get_area_labels

# A calendar year, possibly followed by a remark such as "(provisional)".
_YEAR_LABEL = re.compile(r"(1[89]|20)\d\d(\.0)?( |$)")


def get_areas(problem: Problem) -> Areas:
    """Return `problem.areas`, or raise `DataError` if the fit has no areas."""
    if problem.areas is None:
        raise DataError("This fit has no areas. Use fit_spatial for results by area.", code="no_areas")
    return problem.areas


def get_area_ids(problem: Problem) -> pd.Index:
    """Return a copy of the area ids in map order, or raise `DataError` if the fit has no areas."""
    get_areas(problem)
    return get_area_labels(problem).copy()


def get_times(problem: Problem) -> Times:
    """Return `problem.times`, or raise `DataError` if the fit has no time column."""
    if problem.times is None:
        raise DataError(
            "This fit has no time column. Fit with ",
            Option("time"),
            ", or use fit.rates(by=...) to group by any column.",
            code="no_time",
        )
    return problem.times


def factorize_outcomes(problem: Problem) -> tuple[np.ndarray, pd.Index]:
    """Return each row's outcome code, and the labels. Without an outcome column the only label is "all"."""
    if problem.outcome_column is None:
        return np.zeros(len(problem.is_fitted), dtype=np.intp), pd.Index(["all"])
    codes, labels = factorize_sorted(problem.table[problem.outcome_column].array)
    return codes, pd.Index(labels, name=problem.outcome_column, tupleize_cols=False)


def list_key_columns(problem: Problem) -> list[Any]:
    """Return the columns that identify a row: the area, the strata and the time, in that order."""
    area_columns = [get_area_column(problem)] if problem.areas else []
    time_columns = [problem.times.column] if problem.times else []
    return [*area_columns, *problem.strata, *time_columns]


def list_formula_columns(problem: Problem) -> list[str]:
    """Return the distinct columns that the formula's fixed and latent terms use."""
    formula = parse_formula(problem.formula)
    variables = formula.list_variables(lambda name: has_column(problem.table, name))
    return list(dict.fromkeys([*variables, *formula.latent_columns]))


def find_observed_times(problem: Problem) -> np.ndarray:
    """Return a mask over the times that is True where a time has a fitted row."""
    assert problem.time is not None
    return np.bincount(problem.time, problem.is_fitted) > 0


class Study:
    """A read-only description of a fit's data: its columns, map, times and unit.

    `Fit.study` returns it. A property that does not apply, such as `times` without a time column, is None.
    """

    def __init__(self, problem: Problem, family: str = "poisson") -> None:
        self._problem = problem
        self._family = family

    @property
    def response(self) -> str:
        """The name of the count column.

        Returns
        -------
        str
            The left side of the formula.
        """
        return self._problem.response

    @property
    def exposure_kind(self) -> str | None:
        """The argument that named the exposure column.

        Returns
        -------
        {"population", "expected"} or None
            None for a regression without exposure.
        """
        return self._problem.exposure_kind

    @property
    def family(self) -> str:
        """The name of the likelihood.

        Returns
        -------
        str
            "poisson", "negbin", "binomial", or the `name` of a `Likelihood` subclass.
        """
        return self._family

    @property
    def per(self) -> float:
        """The multiplier of every rate.

        Returns
        -------
        float
            The fit's `per` argument, or 1 without a population.
        """
        return self._problem.per if self.exposure_kind == "population" else 1

    @property
    def unit(self) -> str:
        """The unit of every rate, as text.

        Returns
        -------
        str
            For example "per 100,000 per year", or "%" for binomial counts with ``per=100``. Empty without
            a population.
        """
        if self.exposure_kind != "population":
            return ""
        if self._problem.is_binomial and self.per == 100:
            return "%"
        return f"per {self.per:,.10g}{' per year' if self._is_person_years else ''}"

    @property
    def _is_person_years(self) -> bool:
        """True if the exposure is known to be person-years. A population column alone implies no period."""
        problem, notes = self._problem, self._problem.notes
        is_converted = "period" in notes or "Period" in notes.get("decisions", {})
        if is_converted or notes.get("exposure_unit") == ExposureUnit.PERSON_YEARS:
            return True
        if problem.is_binomial:
            return False
        is_yearly = problem.times is not None and all(
            _YEAR_LABEL.match(str(label)) for label in problem.times.labels
        )
        is_head_count = has_role(problem.exposure_column, ColumnRole.HEAD_COUNT)
        return has_role(problem.exposure_column, ColumnRole.PERSON_YEARS) or (is_yearly and is_head_count)

    def format_rate_label(self, adjusted: bool = False) -> str:
        """Return the name and unit of the fit's rates, for a legend or an axis.

        Parameters
        ----------
        adjusted : bool, default False
            Whether the rates are age-adjusted.

        Returns
        -------
        str
            For example "Age-adjusted rate per 100,000". Without a population it is "Count over expected
            count" or "Mean count".
        """
        if self.unit == "%":
            return "Age-adjusted percentage" if adjusted else "Percentage"
        if self.exposure_kind == "population":
            return f"{'Age-adjusted rate' if adjusted else 'Rate'} {self.unit}"
        return "Count over expected count" if self.exposure_kind else "Mean count"

    @property
    def ratio_label(self) -> str:
        """The name of an exponentiated coefficient.

        Returns
        -------
        str
            "Odds ratio" for binomial counts, and otherwise "Rate ratio".
        """
        return "Odds ratio" if self._problem.is_binomial else "Rate ratio"

    @property
    def hidden_ranges(self) -> list[tuple[float, float]]:
        """The distinct censoring intervals of the hidden counts.

        Returns
        -------
        list of (float, float)
            Inclusive ``(low, high)`` pairs. Empty if there are more than three.
        """
        return list_hidden_ranges(self._problem)

    @property
    def covariates(self) -> list[str]:
        """The covariate columns.

        Returns
        -------
        list of str
            The formula's columns other than the area, the time and the strata.
        """
        key_columns = list_key_columns(self._problem)
        return [name for name in list_formula_columns(self._problem) if name not in key_columns]

    @property
    def strata(self) -> list[str]:
        """The columns that partition the population.

        Returns
        -------
        list of str
            The fit's strata, without `outcome`.
        """
        return [name for name in self._problem.strata if name != self.outcome]

    @property
    def age_column(self) -> str | None:
        """The stratum by which rates can be age-adjusted.

        Returns
        -------
        str or None
            None if no stratum holds ages, or the fit has no population.
        """
        return self._problem.age_column if self.exposure_kind == "population" else None

    @property
    def map(self) -> pd.DataFrame | None:
        """A copy of the map.

        Returns
        -------
        GeoDataFrame, DataFrame or None
            One row per area, on the index of `gdf`: the id, the geometry and any `name` and `state`.
        """
        return self._problem.areas.frame.copy() if self._problem.areas else None

    @property
    def id_column(self) -> str | None:
        """The name of the area id column.

        Returns
        -------
        str or None
            None if the map's index is the id, or the fit has no areas.
        """
        return self._problem.areas.id_column if self._problem.areas else None

    @property
    def area_ids(self) -> pd.Index:
        """The area ids.

        Returns
        -------
        Index
            One id per area, in map order.

        Raises
        ------
        DataError
            If the fit has no areas.
        """
        return get_area_ids(self._problem)

    @property
    def time_column(self) -> str | None:
        """The name of the time column.

        Returns
        -------
        str or None
            The fit's `time` argument.
        """
        return self._problem.times.column if self._problem.times else None

    @property
    def times(self) -> pd.Index | None:
        """The distinct times.

        Returns
        -------
        Index or None
            The time labels in chronological order, including times that are only predicted.
        """
        return self._problem.times.labels.copy() if self._problem.times else None

    @property
    def time_positions(self) -> np.ndarray | None:
        """The numeric coordinates of `times`.

        Returns
        -------
        ndarray of float or None
            One coordinate per time, in years for dates and periods.
        """
        return self._problem.times.positions.copy() if self._problem.times else None

    @property
    def observed_times(self) -> np.ndarray | None:
        """The mask of the times that have data.

        Returns
        -------
        ndarray of bool or None
            One flag per element of `times`. False where a time is only forecast or interpolated.
        """
        return find_observed_times(self._problem) if self._problem.times else None

    @property
    def outcome(self) -> str | None:
        """The name of the outcome column.

        Returns
        -------
        str or None
            The stratum whose levels share one population, such as the cause of death.
        """
        return self._problem.outcome_column

    @property
    def outcomes(self) -> pd.Index | None:
        """The distinct outcomes.

        Returns
        -------
        Index or None
            The sorted levels of the column `outcome`.
        """
        return None if self.outcome is None else factorize_outcomes(self._problem)[1]

    @property
    def cell_columns(self) -> list[Any]:
        """The level names of `cell_index`.

        Returns
        -------
        list
            The value of `by` whose groups are the rows of `Fit.areas`.
        """
        return list(self.cell_index.names)

    @property
    def cell_index(self) -> pd.Index:
        """The labels of the rows of `Fit.areas`.

        Returns
        -------
        Index or MultiIndex
            The product of `area_ids`, any `outcomes` and any `times`, in that order.

        Raises
        ------
        DataError
            If the fit has no areas.
        """
        levels = [level for level in (self.area_ids, self.outcomes, self.times) if level is not None]
        return pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
