"""The rows of a population table that can be summed into the demographic groups of the counts."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import combine_codes, factorize, normalize_text, pick_row_per_group
from cenpois_spatial.demography.ages import find_age_overlaps
from cenpois_spatial.demography.strata import find_stacked_kinds, find_total_labels
from cenpois_spatial.errors import DataError, format_values
from cenpois_spatial.exposure.at_risk import PopulationAtRisk, find_strata
from cenpois_spatial.exposure.supplied.table import PopulationTable
from cenpois_spatial.readers.matching import match_group_labels
from cenpois_spatial.schema.labels import is_unknown_label
from cenpois_spatial.schema.roles import ColumnRole, has_role

FINER_LABEL_SUFFIX = " part"
"""The suffix of a column that keeps the table's own labels, as in "age part"."""
# The relative tolerance within which a row equals the sum of the other rows.
_SUM_TOLERANCE = 1e-3
# The fraction of the divided areas that must have a row for their sum, for such rows to be believed.
_MIN_FRACTION_WITH_TOTAL = 0.8


def relabel_groups(
    at_risk: PopulationAtRisk, populations: PopulationTable, split_columns: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the populations of the counts' groups under the counts' labels, and the columns of those labels.

    `split_columns` are the columns by which the counts are split, or were before rows were selected.
    """
    table, name, shared_columns = populations.table, populations.name, []
    table_strata = find_strata(table, table.columns.drop([at_risk.area, "population"]))
    column_by_kind = {kind: column for column, kind in reversed(table_strata.items())}
    for column, kind in at_risk.strata.items():
        table_column = column if column in table else column_by_kind.get(kind)
        groups = [label for label in factorize(at_risk.table[column].array)[1] if not is_unknown_label(label)]
        if table_column is not None:
            table = _select_groups(table, table_column, groups, kind, name, column)
            shared_columns.append(column)
        elif len(groups) > 1 or (column in split_columns and kind in at_risk.find_subgroups()):
            raise DataError(
                f"The counts are split by {column}, so {name} must be too.", code="population_groups_mismatch"
            )
    for kind, labels in at_risk.filters.items():
        if kind in column_by_kind and kind not in at_risk.strata.values():
            groups = [label for label in labels if not is_unknown_label(label)]
            table = _select_groups(table, column_by_kind[kind], groups, kind, name, "group_")
    return table, shared_columns


def _select_groups(
    table: pd.DataFrame, column: str, groups: list[object], kind: str, name: str, group_column: str
) -> pd.DataFrame:
    """Return the rows whose label in `column` is in one of `groups`, with that group in `group_column`."""
    codes, labels = factorize(table[column].array)
    group_by_label = match_group_labels(labels, groups, kind)
    if missing := [group for group in groups if group not in group_by_label.values()]:
        raise DataError(
            f"The counts have {format_values(missing)}, which the {column} groups of {name} "
            f"({format_values(labels, 8)}) do not add up to. Supply populations in the same groups or finer "
            "ones.",
            code="population_groups_mismatch",
        )
    is_selected = np.array([*(label in group_by_label for label in labels), False])[codes]
    row_groups = np.array([group_by_label.get(label) for label in labels], dtype=object)[codes[is_selected]]
    return (
        table[is_selected]
        .rename(columns={column: kind + FINER_LABEL_SUFFIX})
        .assign(**{group_column: row_groups})
    )


def drop_overlapping_rows(table: pd.DataFrame, keys: list[str], name: str) -> pd.DataFrame:
    """Return the rows that count each person once within `keys`, of which the first is the area.

    Subtotals are dropped, and so are the copies of a population that is listed for each cause.
    """
    keys = [*keys, "source_fips"] if keys[0] == "fips" else keys
    cell = _number_cells(table, keys)
    if cell.max(initial=-1) + 1 == len(table):
        return table
    example_rows = pick_row_per_group(cell, cell.max() + 1)[cell]
    other_codes = {
        column: factorize(table[column].array)[0] for column in table if column not in (*keys, "population")
    }
    varying = [column for column, codes in other_codes.items() if (codes != codes[example_rows]).any()]
    strata = find_strata(table, varying)
    group_columns = [column for column in varying if column in strata or column.endswith(FINER_LABEL_SUFFIX)]
    place_columns = [
        column
        for column in varying
        if column not in group_columns and has_role(column, ColumnRole.SUBSTATE_PLACE)
    ]
    row_keys = [*keys, *group_columns, *place_columns]
    if any(has_role(column, ColumnRole.CAUSE) for column in varying):
        table = table.drop_duplicates([*row_keys, "population"])
    _validate_unique_rows(table, row_keys, [column for column in varying if column not in row_keys], name)
    if place_columns:
        table = _drop_parts_beside_total(table, [*keys, *group_columns])
    for column, kind in strata.items():
        if not column.endswith(FINER_LABEL_SUFFIX):
            table = _drop_overlapping_levels(table, column, kind, name)
    return table


def _number_cells(table: pd.DataFrame, keys: list[str]) -> np.ndarray:
    return combine_codes([factorize(table[key].array)[0] for key in keys], len(table))


def _validate_unique_rows(table: pd.DataFrame, keys: list[str], other_columns: list[str], name: str) -> None:
    """Raise if rows share `keys`. They may differ in `other_columns`, whose meaning is unknown."""
    if not (is_duplicate := table.duplicated(keys, keep=False)).any():
        return
    area = table[is_duplicate].iloc[0][keys[0]]
    if not other_columns:
        raise DataError(
            f"{name} lists {area} more than once, in rows that no column distinguishes. Keep one.",
            code="duplicate_population_rows",
        )
    raise DataError(
        f"{name} has several rows for {area}, which differ in {format_values(other_columns)}. It is not "
        "clear whether they count the same people. Keep one row for each area, year and group.",
        code="duplicate_population_rows",
    )


def _drop_parts_beside_total(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Keep only the row for the whole area where one equals the sum of the rows for its towns."""
    cell = _number_cells(table, keys)
    population = table["population"].fillna(0).to_numpy()
    is_total = (population > 0) & np.isclose(
        2 * population, np.bincount(cell, population)[cell], rtol=_SUM_TOLERANCE
    )
    has_total, has_parts = np.bincount(cell, is_total) > 0, np.bincount(cell) > 2
    if not has_parts.any() or has_total[has_parts].mean() < _MIN_FRACTION_WITH_TOTAL:
        return table
    is_first_total = is_total & ~pd.Series(np.where(is_total, cell, -1)).duplicated().to_numpy()
    return table[is_first_total | ~has_total[cell]]


def _drop_overlapping_levels(table: pd.DataFrame, column: str, kind: str, name: str) -> pd.DataFrame:
    """Keep the level of `column` for all residents if there is one, and else the levels that are no sums."""
    total_labels = find_total_labels(column, factorize(table[column].array)[1])
    if (grand_total := _find_grand_total_label(table, column, total_labels)) is not None:
        return table[table[column] == grand_total]
    table = table[~table[column].isin(total_labels)]
    if overlapping := _find_overlapping_labels(factorize(table[column].array)[1], kind):
        raise DataError(
            f"In {name} the groups {overlapping[0]} and {overlapping[1]} overlap, so their people would "
            "count twice. Keep one set of groups.",
            code="overlapping_groups",
        )
    return table


def _find_grand_total_label(table: pd.DataFrame, column: str, total_labels: list[object]) -> object:
    """Return any label for all residents: a word, or a code such as 99 that equals the others' sum."""
    sums = table.groupby(column, sort=False)["population"].sum()
    largest = sums.idxmax()
    if largest in total_labels and not re.search(r"[1-9]", str(largest)):
        return largest
    is_code = str(largest).removesuffix(".0").isdecimal()
    is_sum = len(sums) > 2 and abs(2 * sums.max() / sums.sum() - 1) < _SUM_TOLERANCE
    return largest if is_code and is_sum else None


def _find_overlapping_labels(labels: list[object], kind: str) -> list[object]:
    """Return two or more labels that have people in common, or an empty list."""
    if labels_by_kind := find_stacked_kinds(labels):
        return [kind_labels[0] for kind_labels in labels_by_kind.values()]
    if kind == "age":
        return [labels[i] for i in next(iter(find_age_overlaps(labels)), ())]
    # Hispanic people "of any race" are among the races too, unless those labels exclude them.
    hispanic = [label for label in labels if re.search(r"hispanic.*(any|all) races?", normalize_text(label))]
    excludes_hispanic = any(re.search(r"\b(no[nt]|nh)", normalize_text(label)) for label in labels)
    if hispanic and len(labels) > 1 and not excludes_hispanic:
        return [hispanic[0], next(label for label in labels if label != hispanic[0])]
    return []
