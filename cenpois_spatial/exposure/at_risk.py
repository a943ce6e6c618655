"""The population at risk in each row of a table: its area, its period and its demographic group."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize, is_numeric
from cenpois_spatial.demography.strata import infer_stratum_kind
from cenpois_spatial.periods.coverage import Coverage
from cenpois_spatial.schema.labels import is_total_label

FIPS_COLUMNS = ("fips", "state_fips")
"""The standard names of the columns of county and state codes."""


@dataclass(frozen=True)
class PopulationAtRisk:
    """The description of a table's rows that is needed to look up their populations."""

    table: pd.DataFrame
    area: str
    """The column of area ids, under its standard name."""
    coverage: Coverage | None
    strata: dict[str, str]
    """The kind (age, sex, race or hispanic_origin) of each demographic column."""
    filters: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """By kind, the groups that a query or a title limits the whole table to."""

    def find_subgroups(self) -> dict[str, Sequence[object]]:
        """Return, by kind, the groups of a table that does not count all residents."""
        return {**find_single_groups(self.table[list(self.strata)]), **self.filters}

    def get_area_codes(self) -> np.ndarray | None:
        """Return each row's FIPS code, or None if the areas are not US counties or states."""
        return self.table[self.area].to_numpy() if self.area in FIPS_COLUMNS else None


def find_strata(table: pd.DataFrame, columns: Iterable[str]) -> dict[str, str]:
    """Return the demographic columns among `columns`, each with its kind."""
    strata = {}
    for name in columns:
        # A numeric column without a demographic name holds counts or a covariate: skip its many values.
        if is_numeric(table[name]) and infer_stratum_kind(name) is None:
            continue
        if kind := infer_stratum_kind(name, factorize(table[name].array)[1]):
            strata[name] = kind
    return strata


def find_single_groups(table: pd.DataFrame) -> dict[str, Sequence[object]]:
    """Return, by kind, the label of each demographic column that holds one group, such as "Female"."""
    groups: dict[str, Sequence[object]] = {}
    for name in table.columns:
        if kind := infer_stratum_kind(name):
            labels = table[name].dropna().unique().tolist()
            if len(labels) == 1 and not is_total_label(labels[0], is_demographic=True):
                groups[kind] = labels
    return groups
