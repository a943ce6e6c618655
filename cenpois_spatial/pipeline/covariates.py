"""Joining a second table of covariates to the counts and to the map."""

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.checks.covariates import select_default_covariates
from cenpois_spatial.errors import DataError, format_values, warn
from cenpois_spatial.exposure.at_risk import find_strata
from cenpois_spatial.geography.area_codes import add_area_codes
from cenpois_spatial.geography.fips import get_county_population_keys
from cenpois_spatial.periods.columns import find_time_columns
from cenpois_spatial.pipeline.input_table import CountTable
from cenpois_spatial.pipeline.joins import open_second_table
from cenpois_spatial.pipeline.maps import AreaMap
from cenpois_spatial.pipeline.options import FileOptions, Input
from cenpois_spatial.readers.matching import compute_join_keys, merge_county_parts

# Connecticut's counties, each with the planning regions that hold most of its people.
_CONNECTICUT_OVERLAPS = [
    ("09001", "09190"),  # Fairfield: Western Connecticut
    ("09001", "09120"),  # and Greater Bridgeport
    ("09003", "09110"),  # Hartford: Capitol
    ("09005", "09160"),  # Litchfield: Northwest Hills
    ("09007", "09130"),  # Middlesex: Lower Connecticut River Valley
    ("09009", "09170"),  # New Haven: South Central
    ("09009", "09140"),  # and Naugatuck Valley
    ("09011", "09180"),  # New London: Southeastern
    ("09013", "09110"),  # Tolland: Capitol
    ("09015", "09150"),  # Windham: Northeastern
]


def join_covariates(
    file: Input, counts: CountTable, area_map: AreaMap | None, options: FileOptions
) -> tuple[CountTable, AreaMap | None, list[str]]:
    """Join the covariates in `file` to the counts, and to the map for the areas without rows.

    The list names the covariates of the default formula. It is empty if the user gives a formula.
    """
    covariates, keys = _read_covariates(file, counts, options)
    if counts.area == "fips" and len(overlaps := _derive_connecticut_rows(covariates, keys, counts.table)):
        sentence = (
            "Connecticut's counties and planning regions took the covariates of those that most overlap them."
        )
        warn(sentence, code="approximate_covariates")
        counts, covariates = (
            counts.with_decision("Covariates", sentence),
            pd.concat([covariates, overlaps], ignore_index=True),
        )
    table, is_averaged = _join_on_keys(counts.table, covariates, keys)
    if is_averaged.any():
        warn(
            f"The covariates divide {format_values(get_county_population_keys(table)[is_averaged])} "
            "otherwise than the counts do, so those rows take the mean over their county's parts.",
            code="approximate_covariates",
        )
    if area_map is not None and len(keys) == 1:
        areas = pd.DataFrame({counts.area: area_map.ids})
        areas, _ = _join_on_keys(add_area_codes(areas) if counts.area == "fips" else areas, covariates, keys)
        new_columns = areas.columns.difference(
            [*area_map.shapes.columns, counts.area, "source_fips", "state_fips"]
        )
        area_map = area_map._replace(shapes=area_map.shapes.join(areas[new_columns]))
    candidates = covariates.drop(columns=[*keys, "source_fips", counts.exposure], errors="ignore")
    default_terms = [] if options.formula else select_default_covariates(candidates, counts.count)
    return counts.with_table(table), area_map, default_terms


def _read_covariates(file: Input, counts: CountTable, options: FileOptions) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns of `file` that the counts lack, and the key columns that identify its rows."""
    second, area = open_second_table(file, counts, options, "covariates"), counts.area
    if area not in second.table:
        raise DataError(
            f"{second.name} needs a column {counts.get_original_name(area)!r} of ids. "
            f"{second.format_columns()}",
            code="missing_column",
        )
    table = second.table.dropna(subset=area)
    shared = table[[name for name in table.columns if name in counts.table and name != area]]
    # The covariates of a single year apply to all years.
    time_keys = [name for name in find_time_columns(shared).values() if shared[name].nunique() > 1]
    keys = [area, *time_keys, *find_strata(shared, shared.columns)]
    if (is_duplicate := pd.Index(_number_rows(table, keys)).duplicated()).any():
        raise DataError(
            f"{second.name} has several rows for {format_values(table[area][is_duplicate])}. Covariates need "
            "one row for each area, or for each area and year if the counts are by year.",
            code="duplicate_covariate_rows",
        )
    if not (new_columns := [name for name in table.columns if name not in counts.table]):
        raise DataError(
            f"{second.name} has no column that {counts.name} lacks, so it adds no covariate.",
            code="no_covariates",
        )
    return table[[*keys, *new_columns, *(["source_fips"] if area == "fips" else [])]], keys


def _number_rows(table: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return compute_join_keys(table, table[:0], keys)[0]


def _derive_connecticut_rows(covariates: pd.DataFrame, keys: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """Return covariates for the counties of `table` from Connecticut's planning regions, or the reverse."""
    overlaps = [*_CONNECTICUT_OVERLAPS, *(pair[::-1] for pair in _CONNECTICUT_OVERLAPS)]
    pairs = pd.DataFrame(overlaps, columns=["fips", "target_fips"])
    missing_codes = set(table["fips"].unique()) - set(covariates["fips"].unique())
    rows = covariates.merge(pairs[pairs["target_fips"].isin(missing_codes)], on="fips")
    if rows.empty:
        return rows
    rows = rows.assign(fips=rows["target_fips"], source_fips=rows["target_fips"]).drop(columns="target_fips")
    return _average_groups(rows, _number_rows(rows, keys))


def _average_groups(values: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """Return each group's mean of the float columns, and its first value of the others."""
    return values.groupby(groups).agg(
        {name: "mean" if values[name].dtype.kind == "f" else "first" for name in values}
    )


def _join_on_keys(
    table: pd.DataFrame, covariates: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `table` with the covariates, and which rows took the mean over the parts of their county."""
    values = covariates.drop(columns=[*keys, "source_fips"], errors="ignore")
    covariate_keys, row_keys = compute_join_keys(covariates, table, keys)
    joined = values.set_axis(covariate_keys).reindex(row_keys).set_axis(table.index)
    is_averaged = np.zeros(len(table), dtype=bool)
    if keys[0] == "fips" and not (is_matched := np.isin(row_keys, covariate_keys)).all():
        covariate_counties, row_counties = compute_join_keys(
            merge_county_parts(covariates), merge_county_parts(table), keys
        )
        if (is_averaged := ~is_matched & np.isin(row_counties, covariate_counties)).any():
            means = _average_groups(values, covariate_counties).reindex(row_counties).set_axis(table.index)
            joined = joined.fillna(means[is_averaged])
    if joined.isna().all(axis=None):
        raise DataError(
            f"No row of the covariates matches the counts on {format_values(keys)}: their ids look like "
            f"{format_values(covariates[keys[0]], 2)}, and those of the counts like "
            f"{format_values(table[keys[0]], 2)}.",
            code="no_matching_rows",
        )
    return table.join(joined), is_averaged
