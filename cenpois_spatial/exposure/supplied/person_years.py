"""Person-years for the rows of a table, from a second table of populations."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.exposure.at_risk import PopulationAtRisk
from cenpois_spatial.exposure.census.person_years import MAX_YEAR_DISTANCE
from cenpois_spatial.exposure.census.ratios import (
    POPULATION_TOLERANCE,
    compute_latest_census_ratio,
    compute_ratio_spread,
    format_ratio_range,
)
from cenpois_spatial.exposure.filled import FilledExposure
from cenpois_spatial.exposure.row_periods import RowPeriods
from cenpois_spatial.exposure.supplied.groups import FINER_LABEL_SUFFIX, drop_overlapping_rows, relabel_groups
from cenpois_spatial.exposure.supplied.table import PopulationTable
from cenpois_spatial.exposure.units import ExposureColumn, ExposureUnit, infer_unit
from cenpois_spatial.geography.fips import COUNTY_PARTS
from cenpois_spatial.periods.coverage import AmbiguousTimeError, Coverage, infer_coverage
from cenpois_spatial.readers.matching import compute_join_keys, merge_county_parts
from cenpois_spatial.schema.roles import ColumnRole, has_role

# The column that holds each population row's index among the table's periods.
_PERIOD_INDEX = "period_index_"
# The relative difference within which two sources for the same people need no rescaling.
_SCALE_TOLERANCE = 0.02
# Added to MAX_YEAR_DISTANCE where midpoints of periods are compared, since years differ in length.
_YEAR_DISTANCE_SLACK = 0.1
# A selection of more groups than this may be nearly all residents.
_MAX_MINORITY_GROUPS = 3


def fill_from_table(
    at_risk: PopulationAtRisk,
    reported: np.ndarray,
    populations: PopulationTable,
    split_columns: Collection[str] = (),
    is_period_stated: bool = False,
) -> tuple[FilledExposure, ExposureUnit]:
    """Fill the gaps in a table's person-years from `populations`.

    Parameters
    ----------
    at_risk
        The rows of counts.
    reported : ndarray of shape (rows,)
        Their own person-years, NaN where they have none.
    populations
        The second table.
    split_columns
        The columns by which the counts are split, or were before rows were selected.
    is_period_stated
        Whether the user has stated the period of the counts.

    Returns
    -------
    tuple of FilledExposure and ExposureUnit
        The unit is that of the result. It is `PEOPLE` only if the counts have no dates.
    """
    cells, name, coverage = at_risk.table, populations.name, at_risk.coverage
    has_reported = not np.isnan(reported).all()
    table, keys, table_coverage = _align_table(at_risk, populations, split_columns)
    weights = _compute_period_weights(coverage, table_coverage, populations, has_reported)
    row_weights = weights[np.zeros(len(cells), np.intp) if coverage is None else coverage.period_index]
    midpoints = table_coverage.midpoints if table_coverage and populations.may_count_people else None
    supplied = _sum_populations(table, cells, keys, row_weights, midpoints)
    if at_risk.area == "fips" and table["source_fips"].isin(COUNTY_PARTS).any():
        # A county that the table lists in parts has their sum.
        county_sums = _sum_populations(merge_county_parts(table), cells, keys, row_weights, midpoints)
        supplied = np.where(np.isnan(supplied), county_sums, supplied)
    if np.isnan(supplied).all():
        raise _make_no_match_error(
            at_risk, table, [*keys, *(table_coverage.columns if table_coverage else [])], name
        )

    remark = ""
    if table_coverage and coverage and _has_missing_periods(table, at_risk.area, table_coverage, coverage):
        remark = " Where it lacks a year, the nearest stood in."
    unit = populations.unit or ExposureUnit.PEOPLE
    if unit is ExposureUnit.PEOPLE and coverage is not None:
        unit = ExposureUnit.PERSON_YEARS
    if not has_reported:
        _validate_subgroup_populations(at_risk, table, supplied / row_weights.sum(axis=1), name)
        if (
            populations.unit is None
            and coverage
            and (table_coverage is None or _has_all_periods(table_coverage, coverage))
        ):
            # Each row has one value of the table, which may allow for the length of its period already.
            column = ExposureColumn(
                name=populations.column_name,
                values=supplied / coverage.row_lengths,
                get_area_codes=at_risk.get_area_codes,
            )
            # A separate table of head counts is one year's, whatever period the counts cover.
            is_one_year = is_period_stated or has_role(column.name, ColumnRole.HEAD_COUNT, ColumnRole.SIZE)
            periods = RowPeriods.from_coverage(coverage)
            table_unit = infer_unit(column, periods, is_one_year, lambda: bool(at_risk.find_subgroups()))
            if table_unit is not ExposureUnit.PEOPLE:
                supplied, unit = column.values, table_unit
                remark = (
                    " By their size they were person-years already."
                    if unit is ExposureUnit.PERSON_YEARS
                    else ""
                )

    is_filled = np.isnan(reported) & ~np.isnan(supplied)
    values = np.where(is_filled, supplied * _compute_scale(reported, supplied, name), reported)
    subject = f"The populations of {is_filled.sum():,} rows" if has_reported else "Populations"
    note = f"{subject} came from {re.sub('^The ', 'the ', name)}.{remark}"
    return FilledExposure(values, note if is_filled.any() else ""), unit


def _align_table(
    at_risk: PopulationAtRisk, populations: PopulationTable, split_columns: Collection[str]
) -> tuple[pd.DataFrame, list[str], Coverage | None]:
    """Return the population rows that can be summed, the columns to join on, and the rows' periods."""
    area, name = at_risk.area, populations.name
    if area not in populations.table:
        raise DataError(
            f"{name} needs the column {area!r}. It has {format_values(populations.table.columns, 12)}.",
            code="missing_column",
        )
    table, shared_columns = relabel_groups(at_risk, populations, split_columns)
    # Rows of other areas, such as a row of units below the header, could make the times unreadable.
    table_areas, count_areas = compute_join_keys(
        merge_county_parts(table), merge_county_parts(at_risk.table), [area]
    )
    if (is_relevant := np.isin(table_areas, count_areas)).any():
        table = table[is_relevant]
    try:
        coverage = infer_coverage(table)
    except AmbiguousTimeError:
        coverage = None
    keys = [area, *shared_columns]
    if coverage is None or at_risk.coverage is None:
        # Without dates on both sides, times are joined by their labels, like any other column.
        keys += [
            key
            for key in split_columns
            if key in table and key not in keys and not has_role(key, ColumnRole.CAUSE)
        ]
        if coverage is not None and set(coverage.columns) <= set(keys):
            coverage = None
    table = table.assign(**{_PERIOD_INDEX: 0 if coverage is None else coverage.period_index})
    return drop_overlapping_rows(table, [*keys, _PERIOD_INDEX], name), keys, coverage


def _make_no_match_error(
    at_risk: PopulationAtRisk, table: pd.DataFrame, keys: list[str], name: str
) -> DataError:
    table_example, count_example = (
        format_values(rows.filter(keys).iloc[:1].to_numpy().flat) for rows in (table, at_risk.table)
    )
    period = f" in {at_risk.coverage}" if at_risk.coverage else ""
    return DataError(
        f"No row of {name} matches the counts on {format_values(keys)}. It has {table_example}, for one, and "
        f"the counts have {count_example}{period}.",
        code="no_matching_rows",
    )


def _has_missing_periods(
    table: pd.DataFrame, area: str, table_coverage: Coverage, coverage: Coverage
) -> bool:
    """Return whether `table` lacks a year of the counts, or lacks one of its own periods in some area."""
    period_counts = table[table["population"].notna()].groupby(area)[_PERIOD_INDEX].nunique()
    has_all_years = coverage.year_fractions.columns.isin(table_coverage.year_fractions.columns).all()
    return bool(period_counts.min() < len(table_coverage.periods) or not has_all_years)


def _has_all_periods(table_coverage: Coverage, coverage: Coverage) -> bool:
    """Return whether each period of the counts is also a period of the table."""
    return set(map(tuple, coverage.periods)) <= set(map(tuple, table_coverage.periods))


def _compute_period_weights(
    coverage: Coverage | None,
    table_coverage: Coverage | None,
    populations: PopulationTable,
    has_reported: bool,
) -> sparse.csr_array:
    """Return the factor of each population, with shape (periods of the counts, periods of the table)."""
    if coverage is None:
        period_count = 1 if table_coverage is None else len(table_coverage.periods)
        if table_coverage is not None and period_count > 1 and not has_reported:
            first_year, last_year = table_coverage.year_fractions.columns[[0, -1]]
            raise DataError(
                f"{populations.name} has populations for {table_coverage}, and the counts do not say which "
                "of those dates they cover. State their time, as in ",
                [Option("period", f"{first_year}-{last_year}"), "."],
                code="unknown_period",
            )
        return sparse.csr_array(np.ones((1, period_count)))
    fractions = coverage.year_fractions.to_numpy()
    lengths = fractions.sum(axis=1) if populations.may_count_people else np.ones(len(fractions))
    if table_coverage is None:
        return sparse.csr_array(lengths[:, None])
    shape = len(coverage.periods), len(table_coverage.periods)
    if _has_all_periods(table_coverage, coverage):
        index_by_period = {tuple(period): i for i, period in enumerate(table_coverage.periods)}
        columns = [index_by_period[tuple(period)] for period in coverage.periods]
        return sparse.csr_array((lengths, (np.arange(shape[0]), columns)), shape=shape)
    # Each year takes the mean of the table's periods that overlap it, or else that of the nearest year.
    table_fractions = table_coverage.year_fractions
    distances = abs(coverage.year_fractions.columns.to_numpy()[:, None] - table_fractions.columns.to_numpy())
    overlaps = table_fractions.to_numpy().T[distances.argmin(axis=1)]
    if populations.may_count_people:
        weights = fractions @ (overlaps / overlaps.sum(axis=1, keepdims=True))
    else:  # Events are spread evenly over their own period.
        weights = fractions @ (overlaps / table_fractions.to_numpy().sum(axis=1))
    if not has_reported and shape != (1, 1):
        weights[fractions @ (distances.min(axis=1) > MAX_YEAR_DISTANCE) > 0] = 0
    return sparse.csr_array(weights)


def _sum_populations(
    table: pd.DataFrame,
    cells: pd.DataFrame,
    keys: list[str],
    weights: sparse.csr_array,
    midpoints: np.ndarray | None,
) -> np.ndarray:
    """Return each cell's weighted sum of its populations over the table's periods, or NaN.

    `weights` has shape (cells, periods). Given the periods' `midpoints`, a population that is missing in one
    period is taken from the nearest.
    """
    table_keys, cell_keys = compute_join_keys(table, cells, keys)
    period_count = weights.shape[1]
    sums = (
        table["population"]
        .groupby(table_keys * period_count + table[_PERIOD_INDEX].to_numpy())
        .sum(min_count=1)
    )
    entry_cells = np.repeat(np.arange(len(cells)), np.diff(weights.indptr))
    entry_keys, entry_periods = cell_keys[entry_cells], weights.indices
    populations = np.append(sums, np.nan)[sums.index.get_indexer(entry_keys * period_count + entry_periods)]
    if midpoints is not None and len(gaps := np.flatnonzero(np.isnan(populations))):
        known_keys, known_periods = np.divmod(sums.dropna().index.to_numpy(), period_count)
        known = pd.DataFrame(
            {"key": known_keys, "time": midpoints[known_periods], "value": sums.dropna().to_numpy()}
        )
        gaps = gaps[np.argsort(midpoints[entry_periods[gaps]])]
        populations[gaps] = pd.merge_asof(
            pd.DataFrame({"key": entry_keys[gaps], "time": midpoints[entry_periods[gaps]]}),
            known.sort_values("time"),
            on="time",
            by="key",
            direction="nearest",
            tolerance=MAX_YEAR_DISTANCE + _YEAR_DISTANCE_SLACK,
        )["value"]
    totals = np.bincount(entry_cells, weights.data * populations, minlength=len(cells))
    return np.where(np.diff(weights.indptr) > 0, totals, np.nan)


def _validate_subgroup_populations(
    at_risk: PopulationAtRisk, table: pd.DataFrame, head_counts: np.ndarray, name: str
) -> None:
    """Raise if the counts are of a subgroup, and `table`, which is not split by it, has all residents."""
    for kind, groups in at_risk.find_subgroups().items():
        # Most residents are White, and most are not Hispanic, so these groups are close to the total.
        may_be_majority = (
            re.search(r"white|no[nt]", str(groups).lower()) or len(groups) > _MAX_MINORITY_GROUPS
        )
        if kind + FINER_LABEL_SUFFIX in table or may_be_majority:
            continue
        if (census := compute_latest_census_ratio(at_risk, head_counts)) and census.is_near(1):
            raise DataError(
                f"The counts are of {format_values(groups)} only, but {name} has every resident. Supply the "
                f"populations of that {kind.replace('_', ' ')}.",
                code="total_population_for_subgroup",
            )


def _compute_scale(reported: np.ndarray, supplied: np.ndarray, name: str) -> float:
    """Return the factor that makes `supplied` agree with `reported` in the rows that have both."""
    has_both = (reported > 0) & (supplied > 0)
    if not has_both.any() or not np.isnan(reported).any():
        return 1.0
    ratios = reported[has_both] / supplied[has_both]
    scale, spread = compute_ratio_spread(ratios)
    if spread > POPULATION_TOLERANCE:
        raise DataError(
            f"{name} counts other people than the data: where both have a population, the data's is "
            f"{format_ratio_range(ratios)} times the table's. Supply the same ages, sexes and years.",
            code="populations_disagree",
        )
    if abs(scale - 1) <= _SCALE_TOLERANCE:
        return 1.0
    warn(
        f"The data's own populations are {scale:.3g} times those of {name}, as when they span other years. "
        "The table's were scaled to match.",
        code="populations_rescaled",
    )
    return scale
