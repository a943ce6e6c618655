"""A forest plot that the report renders as an HTML table."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cenpois_spatial.outputs.labels import format_index_key
from cenpois_spatial.outputs.report.formatting import MIN_MAGNITUDE, format_estimate


class ForestRow(NamedTuple):
    """The text and the bar of one estimate."""

    label: str
    estimate: str
    interval: str
    positions: list[float]
    """The positions of the lower limit, the estimate and the upper limit, in percent of the axis."""


@dataclass(frozen=True)
class ForestTable:
    """A table of estimates, each with a bar for its interval."""

    label_heading: str
    estimate_heading: str
    rows: list[ForestRow]
    reference_position: float | None
    """The position of the ratio 1, in percent of the axis. None if the estimates are not ratios."""

    @classmethod
    def from_summary(
        cls, summary: pd.DataFrame, label_heading: str, estimate_heading: str, is_ratio: bool = False
    ) -> Self:
        """Return the table of the means in `summary`, or with `is_ratio` of the medians on a log axis."""
        estimate_column = "median" if is_ratio else "mean"
        summary = summary.dropna(subset=estimate_column)
        values = summary[["lower", estimate_column, "upper"]].to_numpy(dtype=float)
        if is_ratio:
            values = np.log(np.clip(values, MIN_MAGNITUDE, 1 / MIN_MAGNITUDE))
        low, high = values.min(initial=0), values.max(initial=MIN_MAGNITUDE)
        positions = (100 * (values - low) / (high - low)).round(1).tolist()
        rows = [
            ForestRow(format_index_key(key), *format_estimate(row, estimate_column), row_positions)
            for (key, row), row_positions in zip(summary.iterrows(), positions, strict=True)
        ]
        reference_position = round(-100 * low / (high - low), 1) if is_ratio else None
        return cls(label_heading, estimate_heading, rows, reference_position)
