"""The distribution of independent counts, conditional on bounds on nested sums of them.

This is the sum-product algorithm on a forest of binary trees, whose leaves are the counts. The upward pass
convolves pairs of distributions, and the downward pass returns the marginals. Each count y is first
exponentially tilted by exp(tilt·y), so that the bounds of the sums lie in the bulk of their distributions.
Then nothing underflows, and long tails can be truncated, which keeps the cost near n·log n.

The kernels measure every count and sum from its smallest value, and share these arrays:

starts : shape (tree nodes + 1,)
    The offset of each tree node's distribution in a flat array. The leaves come first.
merges : shape (tree nodes − leaves, 3)
    The two children of each inner node, and the index of the sum that it completes, or -1.
sums : shape (sums, 5)
    The columns `_FIRST` to `_PARENT` of each sum. Inner sums come first.
supports : shape (tree nodes, 2)
    The half-open range of values outside which each node's distribution is zero or truncated.
"""

import math
from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.model.sums import NestedSums

# The columns of `sums`: the half-open range of its leaves, its bounds, and the enclosing sum or -1.
_FIRST, _LAST, _LOW, _HIGH, _PARENT = range(5)
# A tail is truncated below this fraction of the peak, but a support keeps at least `_MIN_SUPPORT_SIZE`
# values.
_TAIL_THRESHOLD, _MIN_SUPPORT_SIZE = 1e-14, 64
# The largest magnitude of a tilt, which stands for an absent bound.
_MAX_TILT = 200.0
# The search for a tilt stops after this many steps, or when its bracket is this narrow,
_MAX_TILT_STEPS, _MIN_TILT_BRACKET = 60, 1e-6
# or when the squared error of the tilted mean is within the tilted variance plus this tolerance.
_TILT_TOLERANCE = 0.1
# The floor of the tilted variance, which divides a Newton step.
_MIN_TILTED_VARIANCE = 1e-9


class CountPosterior(NamedTuple):
    """The distribution of the counts, conditional on the bounds."""

    probabilities: np.ndarray
    """The probability of each entry. Shape (entries,)."""
    sum_cumulants: np.ndarray
    """The second and third cumulant of each sum. Shape (2, sums)."""
    log_normalizer: float
    """The log of the total weight of the combinations of counts that satisfy the bounds."""


class SumTree:
    """The convolution trees of nested sums. A member is a count, and an entry is one of its values.

    Attributes
    ----------
    entry_starts : ndarray of shape (members + 1,)
        The index of each member's first entry.
    entry_members, entry_values : ndarray of shape (entries,)
        The member of each entry, and the value of the count.
    """

    def __init__(self, sums: NestedSums, low: np.ndarray, high: np.ndarray) -> None:
        """Build the trees for `sums`. `low` and `high` bound the count of each row of the model."""
        low, high = low[sums.rows].astype(np.int64), high[sums.rows].astype(np.int64)
        cumulative_low = np.append(0, np.cumsum(low))
        bounds = np.array([sums.low, sums.high]) - (cumulative_low[sums.stop] - cumulative_low[sums.start])
        self._sums = np.column_stack([sums.start, sums.stop, *bounds, sums.parent])
        self.member_count = len(low)

        # A sum's direct members follow those of its inner sums.
        first_direct_members, has_parent = sums.start.copy(), sums.parent >= 0
        np.maximum.at(first_direct_members, sums.parent[has_parent], sums.stop[has_parent])
        max_values, merges = (high - low).tolist(), []
        # The tree nodes of each sum's inner sums. The extra last list collects the roots.
        inner_nodes: list[list[int]] = [[] for _ in range(len(sums.low) + 1)]
        for sum_index, (_, last, _, sum_high, parent) in enumerate(self._sums.tolist()):
            queue, head = [*range(first_direct_members[sum_index], last), *inner_nodes[sum_index]], 0
            while head + 1 < len(queue):
                left, right = queue[head : head + 2]
                head += 2
                queue.append(len(max_values))
                max_values.append(min(max_values[left] + max_values[right], sum_high))
                merges.append((left, right, sum_index if head + 1 == len(queue) else -1))
            inner_nodes[parent].append(queue[-1])
        self._merges = np.array(merges)
        self._starts = np.append(0, np.cumsum(np.array(max_values) + 1))

        self.entry_starts = self._starts[: self.member_count + 1]
        members = self.entry_members = np.repeat(np.arange(self.member_count), np.diff(self.entry_starts))
        self.entry_values = low[members] + np.arange(self.entry_starts[-1]) - self.entry_starts[members]

    def _run_upward_pass(self, log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Return the upward messages, their supports, the sums' tilt changes, and the log normalizer."""
        tilts, tilt_changes = _choose_tilts(self.entry_starts, self._sums, log_weights)
        upward, supports, log_normalizer = _convolve_upward(
            self._starts, self._merges, self._sums, log_weights, tilts, tilt_changes
        )
        return upward, supports, tilt_changes, log_normalizer

    def compute_posterior(self, log_weights: np.ndarray) -> CountPosterior:
        """Return the distribution of the counts under the bounds, given the `log_weights` of the entries."""
        upward, supports, tilt_changes, log_normalizer = self._run_upward_pass(log_weights)
        probabilities, cumulants = _propagate_downward(
            self._starts, self._merges, self._sums, upward, supports, tilt_changes
        )
        return CountPosterior(probabilities, cumulants, log_normalizer)

    def draw_counts(self, log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one joint draw of the counts that satisfies every bound, with shape (members,)."""
        upward, supports, _, log_normalizer = self._run_upward_pass(log_weights)
        if not np.isfinite(log_normalizer):
            raise FloatingPointError(f"the log probability of the totals is {log_normalizer}")
        uniforms = rng.random((2, len(self._merges)))
        offsets = _sample_downward(self._starts, self._merges, self._sums, upward, supports, uniforms)
        return self.entry_values[self.entry_starts[:-1]] + offsets


@kernel
def _choose_tilts(
    starts: np.ndarray, sums: np.ndarray, log_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the tilt of each leaf, and for each sum the tilt of its parent minus its own.

    A sum takes the tilt nearest its parent's, or 0, under which its mean lies within its bounds.
    """
    leaf_ranges, sum_ranges = np.empty((len(starts) - 1, 2)), np.empty((len(sums), 2))
    leaf_ranges[:, 0], leaf_ranges[:, 1] = -_MAX_TILT, _MAX_TILT
    for k in range(len(sums)):
        first, last, low, high = sums[k, _FIRST], sums[k, _LAST], sums[k, _LOW], sums[k, _HIGH]
        sum_ranges[k, 0] = (
            _solve_tilt(starts, log_weights, leaf_ranges, first, last, low) if low > 0 else -_MAX_TILT
        )
        sum_ranges[k, 1] = (
            sum_ranges[k, 0]
            if low == high
            else _solve_tilt(starts, log_weights, leaf_ranges, first, last, high)
        )
        for leaf in range(first, last):
            min_tilt, max_tilt = leaf_ranges[leaf, 0], leaf_ranges[leaf, 1]
            for side in range(2):
                leaf_ranges[leaf, side] = min(max(sum_ranges[k, side], min_tilt), max_tilt)
    sum_tilts, tilt_changes = np.empty(len(sums)), np.empty(len(sums))
    for k in range(len(sums) - 1, -1, -1):
        parent_tilt = sum_tilts[sums[k, _PARENT]] if sums[k, _PARENT] >= 0 else 0.0
        sum_tilts[k] = min(max(parent_tilt, sum_ranges[k, 0]), sum_ranges[k, 1])
        tilt_changes[k] = parent_tilt - sum_tilts[k]
    # Each leaf takes the tilt of its innermost sum.
    tilts, is_assigned = np.empty(len(leaf_ranges)), np.zeros(len(leaf_ranges), np.bool_)
    for k in range(len(sums)):
        for leaf in range(sums[k, _FIRST], sums[k, _LAST]):
            if not is_assigned[leaf]:
                tilts[leaf], is_assigned[leaf] = sum_tilts[k], True
    return tilts, tilt_changes


@kernel
def _solve_tilt(
    starts: np.ndarray, log_weights: np.ndarray, leaf_ranges: np.ndarray, first: int, last: int, target: int
) -> float:
    """Return a tilt under which the means of the leaves from `first` up to `last` sum to about `target`.

    This is Newton's method, safeguarded by bisection. Each leaf's tilt is clipped to its row of
    `leaf_ranges`.
    """
    tilt, lower, upper = 0.0, -_MAX_TILT, _MAX_TILT
    for _ in range(_MAX_TILT_STEPS):
        error, variance = -float(target), _MIN_TILTED_VARIANCE
        for leaf in range(first, last):
            leaf_tilt = min(max(tilt, leaf_ranges[leaf, 0]), leaf_ranges[leaf, 1])
            leaf_log_weights = log_weights[starts[leaf] : starts[leaf + 1]]
            peak, mass, m1, m2 = -np.inf, 0.0, 0.0, 0.0
            for value in range(len(leaf_log_weights)):
                peak = max(peak, leaf_log_weights[value] + leaf_tilt * value)
            for value in range(len(leaf_log_weights)):
                weight = math.exp(leaf_log_weights[value] + leaf_tilt * value - peak)
                mass, m1, m2 = mass + weight, m1 + weight * value, m2 + weight * value * value
            error += m1 / mass
            variance += (m2 / mass - (m1 / mass) ** 2) * (leaf_tilt == tilt)
        if not error * error > _TILT_TOLERANCE + variance or upper - lower < _MIN_TILT_BRACKET:
            break
        lower, upper = (lower, tilt) if error > 0 else (tilt, upper)
        tilt -= max(min(error / variance, 1 + abs(tilt)), -1 - abs(tilt))
        if not lower < tilt < upper:
            tilt = (lower + upper) / 2
    return tilt


@kernel
def _convolve_upward(
    starts: np.ndarray,
    merges: np.ndarray,
    sums: np.ndarray,
    log_weights: np.ndarray,
    tilts: np.ndarray,
    tilt_changes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the upward messages, their supports, and the log normalizer: -inf if no value is feasible.

    A node's message is its tilted distribution given the bounds in its subtree, scaled to a peak of 1.
    """
    leaf_count, upward, log_normalizer = len(tilts), np.zeros(starts[-1]), 0.0
    supports = np.empty((len(starts) - 1, 2), np.int64)
    for node in range(len(supports)):
        message = upward[starts[node] : starts[node + 1]]
        first, end = 0, len(message)
        if node < leaf_count:
            peak = -np.inf
            for value in range(end):
                message[value] = log_weights[starts[node] + value] + tilts[node] * value
                peak = max(peak, message[value])
            for value in range(end):
                message[value] = math.exp(message[value] - peak)
            log_normalizer += peak
        else:
            merge = node - leaf_count
            left, right, k = merges[merge, 0], merges[merge, 1], merges[merge, 2]
            first = max(supports[left, 0] + supports[right, 0], sums[k, _LOW] if k >= 0 else 0)
            end = min(supports[left, 1] + supports[right, 1] - 1, end)
            if first >= end:
                return upward, supports, -np.inf
            for value in range(supports[left, 0], supports[left, 1]):
                low, high = max(supports[right, 0], first - value), min(supports[right, 1], end - value)
                source, target = upward[starts[right] + low :], message[value + low :]
                weight = upward[starts[left] + value]
                for j in range(high - low):
                    target[j] += weight * source[j]
            if k >= 0:
                # Change to the parent's tilt, relative to the end of the support that keeps exponents ≤ 0.
                reference = end - 1 if tilt_changes[k] > 0 else first
                for value in range(first, end):
                    message[value] *= math.exp(tilt_changes[k] * (value - reference))
                log_normalizer += tilt_changes[k] * reference
            peak = 0.0
            for value in range(first, end):
                peak = max(peak, message[value])
            for value in range(first, end):
                message[value] /= peak
            log_normalizer += math.log(peak)
            if k >= 0 and sums[k, _PARENT] < 0:
                log_normalizer += math.log(message[first:end].sum())
        while end - first > _MIN_SUPPORT_SIZE and message[end - 1] < _TAIL_THRESHOLD:
            end -= 1
        while end - first > _MIN_SUPPORT_SIZE and message[first] < _TAIL_THRESHOLD:
            first += 1
        supports[node, 0], supports[node, 1] = first, end
    return upward, supports, log_normalizer


@kernel
def _propagate_downward(
    starts: np.ndarray,
    merges: np.ndarray,
    sums: np.ndarray,
    upward: np.ndarray,
    supports: np.ndarray,
    tilt_changes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the first two fields of `CountPosterior`. The probabilities are NaN if the upward pass failed.

    A node's marginal is proportional to the product of its upward and downward messages.
    """
    leaf_count, downward, cumulants = (
        len(supports) - len(merges),
        np.zeros(len(upward)),
        np.zeros((2, len(sums))),
    )
    if not np.isfinite(upward.sum()) or upward[starts[-2] :].sum() == 0:
        return np.full(starts[leaf_count], np.nan), cumulants
    for node in range(len(supports) - 1, -1, -1):
        message, upward_message = downward[starts[node] : starts[node + 1]], upward[starts[node] :]
        first, end = supports[node, 0], supports[node, 1]
        k = merges[node - leaf_count, 2] if node >= leaf_count else -1
        if k >= 0 and sums[k, _PARENT] < 0:
            message[first:end] = 1.0
        mass = m1 = 0.0
        for value in range(first, end):
            mass += message[value] * upward_message[value]
            m1 += message[value] * upward_message[value] * value
        for value in range(first, end):
            message[value] *= (upward_message[value] if node < leaf_count else 1.0) / mass
        if node < leaf_count:
            continue
        if k >= 0:
            for value in range(first, end):
                deviation = value - m1 / mass
                cumulants[0, k] += message[value] * upward_message[value] * deviation * deviation
                cumulants[1, k] += message[value] * upward_message[value] * deviation * deviation * deviation
                message[value] *= math.exp(
                    tilt_changes[k] * (value - (end - 1 if tilt_changes[k] > 0 else first))
                )
        for side in range(2):
            child, sibling = merges[node - leaf_count, side], merges[node - leaf_count, 1 - side]
            for value in range(supports[child, 0], supports[child, 1]):
                low, high = max(supports[sibling, 0], first - value), min(supports[sibling, 1], end - value)
                from_sibling, from_parent, total = (
                    upward[starts[sibling] + low :],
                    message[value + low :],
                    0.0,
                )
                for j in range(high - low):
                    total += from_sibling[j] * from_parent[j]
                downward[starts[child] + value] = total
    return downward[: starts[leaf_count]].copy(), cumulants


@kernel
def _sample_downward(
    starts: np.ndarray,
    merges: np.ndarray,
    sums: np.ndarray,
    upward: np.ndarray,
    supports: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """Return a draw of each leaf: draw each root, and then split each node's value between its children.

    `uniforms` has shape (2, merges).
    """
    leaf_count, values = len(supports) - len(merges), np.zeros(len(supports), np.int64)
    for merge in range(len(merges) - 1, -1, -1):
        node, left, right, k = leaf_count + merge, merges[merge, 0], merges[merge, 1], merges[merge, 2]
        if k >= 0 and sums[k, _PARENT] < 0:
            weights = upward[starts[node] + supports[node, 0] : starts[node] + supports[node, 1]]
            values[node] = supports[node, 0] + _sample_index(weights, uniforms[0, merge])
        first = max(supports[left, 0], values[node] - supports[right, 1] + 1)
        weights = np.empty(min(supports[left, 1], values[node] - supports[right, 0] + 1) - first)
        for j in range(len(weights)):
            weights[j] = upward[starts[left] + first + j] * upward[starts[right] + values[node] - first - j]
        values[left] = first + _sample_index(weights, uniforms[1, merge])
        values[right] = values[node] - values[left]
    return values[:leaf_count]


@kernel
def _sample_index(weights: np.ndarray, uniform: float) -> int:
    """Return an index with probability proportional to `weights`, by inverting their cumulative sum."""
    remaining = uniform * weights.sum()
    for index in range(len(weights) - 1):
        remaining -= weights[index]
        if remaining < 0:
            return index
    return len(weights) - 1
