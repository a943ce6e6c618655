"""The check for cumulative counts in a column whose name, such as `cases`, does not say so."""

import numpy as np

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, Option

# A step is the change of a count between consecutive times. It is small if within one standard error.
# The check needs this number of small steps, and this fraction of the nonzero steps to be small.
_MIN_SMALL_STEPS = 40
_MIN_SMALL_FRACTION = 0.2
# Under any trend that leaves that fraction small, over 15% of the small steps of Poisson counts are
# negative. A cumulative count decreases only when it is corrected.
_MAX_CORRECTION_FRACTION = 0.07
# Expected counts along a trend rise smoothly. In observed counts, over this fraction of the steps differ
# from the previous step by more than 1.
_MIN_IRREGULAR_FRACTION = 0.2


def validate_not_cumulative(rows: Rows, response: str) -> None:
    """Raise `DataError` if counts decrease between consecutive times far less often than by chance."""
    exact_rows = np.flatnonzero(rows.is_fitted & (rows.low == rows.high))
    if len(exact_rows) < _MIN_SMALL_STEPS:
        return
    series = combine_codes([rows.area, rows.stratum], len(rows))
    order = exact_rows[np.lexsort((rows.time[exact_rows], series[exact_rows]))]
    counts = rows.low[order]
    is_consecutive = (np.diff(series[order]) == 0) & (np.diff(rows.time[order]) == 1)
    steps, step_variance = np.diff(counts)[is_consecutive], (counts[1:] + counts[:-1])[is_consecutive]
    small_steps = steps[(steps != 0) & (steps**2 <= step_variance)]
    if len(small_steps) < max(_MIN_SMALL_STEPS, _MIN_SMALL_FRACTION * np.count_nonzero(steps)):
        return
    seldom_decreases = (small_steps < 0).mean() < _MAX_CORRECTION_FRACTION
    if seldom_decreases and (abs(np.diff(steps)) > 1).mean() > _MIN_IRREGULAR_FRACTION:
        raise DataError(
            f"{response!r} almost never decreases from one {rows.get_original_name(rows.time_column)!r} to "
            "the next, so it seems to be cumulative, and each case would count many times. Take each area's "
            "differences, or keep the last time",
            ByInterface("", [" with ", Option("where"), " and state what it covers with ", Option("period")]),
            ".",
            code="cumulative_counts",
        )
