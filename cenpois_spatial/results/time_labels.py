"""Conversion between times and their printed labels."""

import pandas as pd

from cenpois_spatial.errors import DataError, format_values

# The maximum number of times that an error message lists.
_MAX_LISTED_TIMES = 30


def format_time_labels(times: pd.Index) -> list[str]:
    """Return the printed label of each of `times`. The float 2015.0 becomes "2015"."""
    if pd.api.types.is_float_dtype(times):
        return [f"{time:.10g}" for time in times]
    return list(times.astype(str))


def find_time(times: pd.Index, time: object) -> int:
    """Return the index in `times` of `time`, which is a stored value or its printed label."""
    labels = format_time_labels(times)
    for index, (stored_time, label) in enumerate(zip(times, labels, strict=True)):
        if str(time) in (label, str(stored_time)) or stored_time == time:
            return index
    raise DataError(
        f"There are no results for time {time!r}. Choose from {format_values(labels, _MAX_LISTED_TIMES)}.",
        code="unknown_time",
    )
