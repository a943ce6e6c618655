"""The options of maps, reports and result files. This module loads no heavy library."""

from dataclasses import dataclass
from typing import Any

lazy from cenpois_spatial.demography.standards import Standard

type Limits = tuple[float, float] | None
"""The low and high ends of a colour scale, or None to derive them from the values."""


@dataclass(frozen=True, kw_only=True)
class MapOptions:
    """The options of a static map. None selects the default."""

    time: Any = None
    """The time to draw, or a list of times. For a map of change, the pair (start, end)."""
    cause: Any = None
    """The cause to draw, in a fit of several."""
    title: str | None = None
    label: str | None = None
    """The label of the colour bar."""
    limits: Limits = None


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options of the HTML report. None selects the default."""

    title: str | None = None
    age: str | None = None
    """The column of age groups by which rates are adjusted."""
    standard: Standard | None = None
    """The standard population of the age adjustment."""
    forecast: int = 0
    """The number of time steps to forecast."""


@dataclass(frozen=True, kw_only=True)
class WriteOptions(ReportOptions):
    """The options of a directory of result files, which includes the report."""

    save: bool = False
    """Whether to include the saved fit."""
