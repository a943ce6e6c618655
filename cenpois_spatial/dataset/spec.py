"""The arguments of a fit that describe its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

type Bound = float | str
"""An end of a range of counts: a number, or the name of a column of numbers."""


@dataclass(frozen=True)
class CensoringSpec:
    """How a count column denotes hidden counts. The fields are the `fit_spatial` arguments of those names."""

    censoring: tuple[Bound, Bound] | None = None
    blank: str | tuple[float, float] | None = None
    markers: Mapping[Any, Any] | None = None

    @property
    def bound_columns(self) -> list[str]:
        """The columns that `censoring` names."""
        bounds = self.censoring if isinstance(self.censoring, tuple | list) else ()
        return [bound for bound in bounds if isinstance(bound, str)]

    def fill_defaults(self, defaults: CensoringSpec) -> CensoringSpec:
        """Return a copy whose None fields have the values of `defaults`."""
        return CensoringSpec(
            defaults.censoring if self.censoring is None else self.censoring,
            defaults.blank if self.blank is None else self.blank,
            defaults.markers if self.markers is None else self.markers,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class DataSpec:
    """The `fit_spatial` arguments that determine a `Problem`."""

    formula: str
    area: str | None = None
    population: str | None = None
    expected: str | None = None
    exposure_unit: str = "auto"
    censoring: tuple[Bound, Bound] | None = None
    blank: str | tuple[float, float] | None = None
    markers: Mapping[Any, Any] | None = None
    absent: str | tuple[float, float] | None = None
    strata: Sequence[str] | None = None
    graph: Any = None
    time: str | None = None
    totals: pd.DataFrame | Sequence[pd.DataFrame] | None = None
    per: float = 100_000
    original_names: Mapping[str, str] = field(default_factory=dict)
    """The file's own name for each column that `fit_file` has renamed."""

    @property
    def censoring_spec(self) -> CensoringSpec:
        """The arguments `censoring`, `blank` and `markers`."""
        return CensoringSpec(self.censoring, self.blank, self.markers)
