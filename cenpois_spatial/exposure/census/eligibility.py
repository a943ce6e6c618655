"""Whether a table without populations counts the residents that the Census Bureau does, and which of them."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import is_numeric, split_numbers_and_text
from cenpois_spatial.exposure.at_risk import FIPS_COLUMNS, PopulationAtRisk
from cenpois_spatial.exposure.census.ratios import compute_ratio_spread
from cenpois_spatial.exposure.census.subgroups import CensusMismatchError
from cenpois_spatial.exposure.row_periods import PeriodContext, describe_counts
from cenpois_spatial.schema.labels import LabelPattern, find_phrase
from cenpois_spatial.schema.roles import ColumnRole, has_role

_SEX_MENTIONS = {"Female": LabelPattern.FEMALE_MENTION, "Male": LabelPattern.MALE_MENTION}
_AGE_MENTION = re.compile(
    r"(?:\bage[sd]? ?)(<\s?\d\d?|\d\d? ?(?:\+|plus)|\d\d?(?: ?- ?| to | )\d\d?)(?!\d)"
    r"|\b(under ?\d\d?|over ?\d\d?|\d\d ?(?:\+|plus|and (?:over|older))|\d\d?(?:-| to )\d\d)(?!\d)"
)
# The factors by which a table's own rates may differ from its counts over the Bureau's populations.
_MAX_CRUDE_RATE_FACTOR, _MAX_ADJUSTED_RATE_FACTOR = 1.2, 1.7
# Rates are compared in rows with at least this count, if there are at least this many such rows.
_MIN_COMPARED_COUNT, _MIN_COMPARED_ROWS = 20, 5
# A rate column is of these counts if dividing by it cuts the spread of their rates to this fraction.
_MAX_RESIDUAL_SPREAD = 0.8


def add_title_filters(at_risk: PopulationAtRisk, context: PeriodContext) -> PopulationAtRisk:
    """Return `at_risk`, limited to the sex and the ages that the title or the count's name states.

    Raises
    ------
    CensusMismatchError
        If the table is about any other part of the population, such as births or veterans.
    """
    table, kinds = at_risk.table, set(at_risk.strata.values())
    if at_risk.area not in FIPS_COLUMNS:
        raise CensusMismatchError("its areas are not US counties or states")
    for name in table.columns.drop(list(context.ignored_columns), errors="ignore"):
        if has_role(name, ColumnRole.NON_CENSUS_STRATUM) and not is_numeric(table[name]):
            raise CensusMismatchError(f"its figures are not split by {name}")
    description = describe_counts(table.drop(columns=list(at_risk.strata)), context)
    phrase = find_phrase(description, LabelPattern.SUBPOPULATION_MENTION)
    if phrase is None and not kinds & {"race", "hispanic_origin"}:
        phrase = find_phrase(description, LabelPattern.RACE_MENTION)
    if phrase is not None:
        raise CensusMismatchError(f"by the word {phrase!r} it does not count all residents")
    sexes = [sex for sex, pattern in _SEX_MENTIONS.items() if find_phrase(description, pattern)]
    ages = [re.sub(r"(?<=\d) (?=\d)", "-", "".join(groups)) for groups in _AGE_MENTION.findall(description)]
    filters = {"sex": sexes if len(sexes) == 1 else [], "age": list(dict.fromkeys(ages))}
    return replace(
        at_risk, filters={kind: labels for kind, labels in filters.items() if labels and kind not in kinds}
    )


def validate_against_rates(
    table: pd.DataFrame,
    count_column: str,
    original_names: Mapping[str, str],
    person_years: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Raise `CensusMismatchError` if a rate column of `table` implies other denominators than `person_years`.

    Rates are compared up to a power of ten, both per year and per period of the given `lengths`.
    """
    counts = split_numbers_and_text(table[count_column].array)[0]
    for column in table:
        name = original_names.get(column, column)
        if not has_role(name, ColumnRole.INCIDENCE_RATE) or has_role(name, ColumnRole.RATE_ANNOTATION):
            continue
        published_rates = split_numbers_and_text(table[column].array)[0]
        rows = (counts >= _MIN_COMPARED_COUNT) & (published_rates > 0) & (person_years > 0)
        if rows.sum() < _MIN_COMPARED_ROWS:
            continue
        crude_rates = counts[rows] / person_years[rows]
        ratio, spread = compute_ratio_spread(published_rates[rows] / crude_rates)
        if spread > _MAX_RESIDUAL_SPREAD * compute_ratio_spread(crude_rates)[1]:
            continue
        exponents = np.log10([ratio, ratio / np.median(lengths[rows])])
        max_factor = _MAX_ADJUSTED_RATE_FACTOR if "adj" in name.lower() else _MAX_CRUDE_RATE_FACTOR
        if 10 ** abs(exponents - exponents.round()).min() > max_factor:
            raise CensusMismatchError(f"its column {name!r} has rates over other people or years")
