"""Checks for counts, hidden ranges and totals that are implausible at the rates of the rest of the table."""

from functools import cached_property

import numpy as np
from scipy.special import pdtr, pdtrc

from cenpois_spatial._utils.columns import combine_codes
from cenpois_spatial.dataset.problem import Totals
from cenpois_spatial.dataset.rows import Rows
from cenpois_spatial.errors import ByInterface, DataError, Option, format_values
from cenpois_spatial.schema.markers import MAX_COUNT

# Numbers that publishers write in place of a hidden or missing count, in ascending order.
_SENTINELS = np.array([88, 99, 777, 888, 998, 999, 7777, 8888, 9998, 9999, 88888, 99999, 999999, 9999999])
# A sentinel below this occurs by chance, as in an outbreak, so it is reported only if several rows have it.
_MIN_RARE_SENTINEL = 100
# A count's ratio to its expected count is taken at this many standard errors below the count.
_STANDARD_ERRORS = 3
# A sentinel is reported if its ratio is above this multiple of every other row's, and above this minimum.
_SENTINEL_RATIO_MULTIPLE = 3
_MIN_SENTINEL_RATIO = 5
# The Poisson tail probability below which a range or a total is implausible.
_MIN_PROBABILITY = 1e-6
# The factors by which a rate can be below the lowest published rate, and above the highest, as in an
# outbreak.
_LOW_RATE_FACTOR = 2
_HIGH_RATE_FACTOR = 10
# Exact counts show the spread of the rates only if this many rows have at least this expected count.
_MIN_INFORMATIVE_ROWS = 3
_MIN_INFORMATIVE_COUNT = 10
# Log rates are within 4 + 30 / n standard deviations of their mean, where n rows estimate the deviation.
_SPREAD_SDS = 4
_SMALL_SAMPLE_SDS = 30


class CrudeRates:
    """The fitted rows, compared with the pooled rate of the rows that have the same `group_codes`."""

    def __init__(self, rows: Rows, response: str, group_codes: list[np.ndarray]) -> None:
        self.rows, self.response, self.group_codes = rows, response, group_codes
        self.fitted_indices = np.flatnonzero(rows.is_fitted)
        self.low, self.high = rows.low[self.fitted_indices], rows.high[self.fitted_indices]
        self.is_hidden = self.low < self.high
        # A range that starts near the exact counts hides their upper tail, which is plausible at any rate.
        self.is_high_range = self.low > 2 * self.low[~self.is_hidden].max(initial=0) + _MIN_INFORMATIVE_COUNT
        self.is_sentinel = ~self.is_hidden & (self.low >= _SENTINELS[0])
        large_counts = self.low[self.is_sentinel]
        nearest_sentinels = _SENTINELS.take(_SENTINELS.searchsorted(large_counts), mode="clip")
        self.is_sentinel[self.is_sentinel] = nearest_sentinels == large_counts

    @cached_property
    def expected_counts(self) -> np.ndarray:
        """Each row's exposure times its group's rate. Hidden counts enter that rate at their lower bounds."""
        exposure = self.rows.exposure[self.fitted_indices]
        group = combine_codes(
            [codes[self.fitted_indices] for codes in self.group_codes if codes.any()], len(exposure)
        )
        is_reliable = ~self.is_sentinel & ~self.is_high_range
        group_count, group_exposure = (
            np.bincount(group, values * is_reliable) for values in (self.low, exposure)
        )
        return exposure * (group_count / np.where(group_exposure > 0, group_exposure, np.inf))[group]

    @cached_property
    def plausible_means(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The lowest and highest plausible mean of each row, or None if too few counts are exact."""
        is_exact, expected = ~self.is_hidden & ~self.is_sentinel, self.expected_counts
        is_informative = is_exact & (expected >= _MIN_INFORMATIVE_COUNT)
        if is_informative.sum() < _MIN_INFORMATIVE_ROWS or expected[is_exact].sum() < expected.sum() / 2:
            return None
        log_ratios = np.log((self.low[is_informative] + 1 / 2) / expected[is_informative])
        poisson_variance = np.mean(1 / expected[is_informative])
        excess_sd = np.sqrt(max(log_ratios.var() - poisson_variance, 0))
        half_width = excess_sd * (_SPREAD_SDS + _SMALL_SAMPLE_SDS / len(log_ratios))
        min_log_ratio = min(log_ratios.min(), log_ratios.mean() - half_width)
        max_log_ratio = max(log_ratios.max(), log_ratios.mean() + half_width)
        return (
            expected * np.exp(min_log_ratio) / _LOW_RATE_FACTOR,
            np.maximum(expected, 1) * np.exp(max_log_ratio) * _HIGH_RATE_FACTOR,
        )

    def validate_exact_counts(self) -> None:
        """Raise `DataError` if a count such as 999 is an extreme outlier relative to its expected count."""
        if not self.is_sentinel.any():
            return
        counts, expected = self.low, self.expected_counts
        ratio = (counts - _STANDARD_ERRORS * np.sqrt(counts)) / np.where(expected > 0, expected, np.inf)
        max_ratio = max(
            _SENTINEL_RATIO_MULTIPLE * ratio[~self.is_sentinel].max(initial=0), _MIN_SENTINEL_RATIO
        )
        is_coded = self.is_sentinel & (ratio > max_ratio)
        for value in set(counts[is_coded & (counts < _MIN_RARE_SENTINEL)]):
            if (is_coded & (counts == value)).sum() == 1:
                is_coded &= counts != value
        if is_coded.any():
            sentinel = int(counts[is_coded][0])
            row_labels = self.rows.get_row_labels(self.fitted_indices[is_coded])
            raise DataError(
                f"{self.response!r} is {sentinel} for {format_values(row_labels)}, far above the rates of "
                "the other rows, so it looks like a code. Give its meaning with ",
                [Option("markers", {sentinel: (1, 9)}), " for a small count, or "],
                [Option("markers", {sentinel: "missing"}), ". If it is a count, pass "],
                [Option("markers", {sentinel: (sentinel, sentinel + 1)}), "."],
                code="coded_count",
            )

    def validate_hidden_ranges(self) -> None:
        """Raise `DataError` if the range of a hidden count is improbable at every plausible mean."""
        if not self.is_hidden.any():
            return
        low, high = self.low, self.high
        # These necessary conditions are cheaper than the tail probabilities.
        is_too_low = self.is_hidden & (
            self.expected_counts > _LOW_RATE_FACTOR * (high - np.log(_MIN_PROBABILITY))
        )
        is_too_high = self.is_high_range.copy()
        if not (is_too_low.any() or is_too_high.any()) or self.plausible_means is None:
            return
        min_mean, max_mean = self.plausible_means
        is_too_low[is_too_low] = pdtr(high[is_too_low], min_mean[is_too_low]) < _MIN_PROBABILITY
        is_too_high[is_too_high] = pdtrc(low[is_too_high] - 1, max_mean[is_too_high]) < _MIN_PROBABILITY
        for is_implausible, comparison in ((is_too_low, "larger"), (is_too_high, "smaller")):
            if is_implausible.any():
                row_labels = self.rows.describe_rows(self.fitted_indices[is_implausible])
                raise DataError(
                    f"{self.response!r} is hidden for {format_values(row_labels)}, but at the rates of the "
                    f"rest of the table it would be many times {comparison} than its range allows. It may "
                    "have been withheld for another reason, or its range or population is wrong. ",
                    ByInterface(
                        "Write Missing in those cells, or drop their rows",
                        ["Drop those rows with ", Option("without")],
                    ),
                    ". If the rate there truly differs that much, add the column that explains it to the "
                    "formula.",
                    code="implausible_range",
                )

    def validate_totals(self, totals: Totals) -> None:
        """Raise `DataError` if a total is within its hidden cells' ranges, but improbable at their means."""
        if self.plausible_means is None:
            return
        members = totals.members[:, self.fitted_indices]
        min_mean, max_mean = self.plausible_means
        # Cells are hidden for being small, so their sum can be further below the other rows' rates.
        min_sum = members @ np.clip(min_mean / _HIGH_RATE_FACTOR, self.low, self.high)
        max_sum = members @ np.clip(max_mean, self.low, self.high)
        is_too_low = pdtr(np.minimum(totals.high, MAX_COUNT), min_sum) < _MIN_PROBABILITY
        is_too_high = pdtrc(np.maximum(totals.low - 1, 0), max_sum + 1) < _MIN_PROBABILITY
        if (is_implausible := is_too_low | is_too_high).any():
            raise DataError(
                f"The total for {format_values(np.array(totals.labels)[is_implausible])} leaves its hidden "
                f"cells far {'fewer' if is_too_low[is_implausible][0] else 'more'} cases than the rates of "
                "the rest of the table allow. Check that it is not a code, such as 999, and that both tables "
                "cover the same areas, years and causes.",
                code="implausible_total",
            )
