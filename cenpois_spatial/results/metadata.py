"""The metadata that a result table carries in `DataFrame.attrs`."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Literal, Self

import pandas as pd

type MeasureName = Literal[
    "rate",
    "adjusted_rate",
    "ratio",
    "difference",
    "rank",
    "change",
    "annual_change",
    "life_expectancy",
    "years_lost",
    "excess",
    "attributable",
    "effect",
]


@dataclass(frozen=True, kw_only=True)
class TableMetadata:
    """The description of a result table, from which plots and files take their scales and legends.

    Each field is stored in `attrs` under its own name. pandas copies `attrs` through selection and
    arithmetic, so the metadata is still there when a user passes a table or a column to `Fit.plot`.
    """

    measure: MeasureName | None = None
    """The quantity that the table summarises. None for `Fit.areas` and for a user's own table."""
    label: str = ""
    """The quantity and its unit, as text for a legend."""
    notes: tuple[str, ...] = ()
    """The caveats that must be shown with the table."""
    ages: str | None = None
    """The ages that the quantity covers, as text. None if it covers all ages."""
    standard: str | None = None
    """The title of the standard population, for age-adjusted rates."""
    compared: Hashable = None
    """The name of the index level whose groups are compared, for ratios and differences."""
    reference: Hashable = None
    """The reference group of that comparison. None if it is all groups pooled."""
    start: Hashable = None
    """The first time of a change."""
    end: Hashable = None
    """The last time of a change."""
    ordered: bool | None = None
    """Whether the index is an ordered axis, so that the table is drawn as a curve. Only for effects."""
    unit: str | None = None
    """The unit of the `rate` columns. Only for `Fit.areas`."""

    @classmethod
    def from_table(cls, table: pd.DataFrame | pd.Series) -> Self:
        """Return the metadata in `table.attrs`. A field whose key is absent has its default."""
        values = {field.name: table.attrs[field.name] for field in fields(cls) if field.name in table.attrs}
        values["notes"] = tuple(values.get("notes") or ())
        return cls(**values)

    def attach[Table: (pd.DataFrame, pd.Series)](self, table: Table) -> Table:
        """Replace `table.attrs` with the fields that apply to the table, and return `table`."""
        attrs = {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) is not field.default
        }
        # These keys are present even at their defaults, which have a meaning of their own.
        if self.measure is not None:
            attrs |= {"notes": list(self.notes), "ages": self.ages}
        if self.compared is not None:
            attrs["reference"] = self.reference
        table.attrs = attrs
        return table
