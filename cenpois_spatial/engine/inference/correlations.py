"""Second-order corrections to EP for the correlation among the rows of one area.

EP corrects each row separately. The leading term that it omits is the product of two rows' skews and the cube
of their correlation (Opper, Paquet and Winther, 2013), which matters only among the strata and times of one
area. The correlation of two rows is approximated by ρᵢ·ρⱼ, with ρᵢ the correlation of row i with the effects
that its whole group shares. A group is an area, or an area at one time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.sites.tilting import TiltedMoments
from cenpois_spatial.engine.inference.system import MIN_VARIANCE, GaussianApproximation, LatentSystem, Means

# The largest correction of any row's mean, in its sd. The expansion is not valid for larger ones.
_MAX_MEAN_CORRECTION = 0.15


def sum_by_group(
    groups: np.ndarray, weights: np.ndarray, values: np.ndarray, group_count: int | None = None
) -> np.ndarray:
    """Return the weighted sum of the rows of `values` in each group, with shape (groups, columns)."""
    shape = (int(groups.max()) + 1 if group_count is None else group_count, len(groups))
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), shape) @ values


def combine_area_and_time(area: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return an integer for each row that identifies its pair of `area` and `time`."""
    return area * (time.max() + 1) + time


class GroupCorrelation(NamedTuple):
    """The correlation among the rows under one grouping. Every array has shape (rows,)."""

    groups: np.ndarray
    """The group of each row."""
    subgroups: np.ndarray
    """The group of each row in the next finer grouping. Pairs of rows in one subgroup are excluded."""
    correlation: np.ndarray
    """The correlation ρᵢ of each row with the effects that its group shares."""

    def compute_log_density_correction(self, skew: np.ndarray) -> float:
        """Return Σ skewᵢ·skewⱼ·(ρᵢ·ρⱼ)³ / 6 over the unordered pairs, which corrects log p(y | θ)."""
        terms = skew * self.correlation**3
        group_sums, subgroup_sums = np.bincount(self.groups, terms), np.bincount(self.subgroups, terms)
        return float(group_sums @ group_sums - subgroup_sums @ subgroup_sums) / 12

    def compute_slope_correction(self, skew: np.ndarray, kurtosis: np.ndarray) -> np.ndarray:
        """Return kurtosisᵢ·Σⱼ skewⱼ·(ρᵢ·ρⱼ)³ / 6, which corrects the slope of site i per sd of its η."""
        return kurtosis * self.propagate_shapes(skew[:, None])[:, 0] / 6

    def propagate_shapes(self, shapes: np.ndarray) -> np.ndarray:
        """Return Σⱼ (ρᵢ·ρⱼ)³·`shapes`[j] for each row i: the skew that the other rows induce in it.

        A row of `shapes` is a skew, or the deviations of a row's quantiles from a Gaussian's in sd.
        """
        cubes = self.correlation**3
        group_sums = sum_by_group(self.groups, cubes, shapes)[self.groups]
        subgroup_sums = sum_by_group(self.subgroups, cubes, shapes)[self.subgroups]
        return cubes[:, None] * (group_sums - subgroup_sums)


def compute_mean_correction(
    correlations: Sequence[GroupCorrelation],
    tilted: TiltedMoments,
    gaussian: GaussianApproximation,
    variance: np.ndarray,
) -> Means | None:
    """Return the correction to the means, scaled to at most `_MAX_MEAN_CORRECTION`, or None if there is none.

    `variance` is the marginal variance of each row's η.
    """
    if not correlations:
        return None
    sd = np.sqrt(variance)
    slopes = sum(grouping.compute_slope_correction(tilted.skew, tilted.kurtosis) for grouping in correlations)
    correction = gaussian.solve_means(slopes / sd)
    scale = 1 / max(np.abs(correction.eta / sd).max() / _MAX_MEAN_CORRECTION, 1.0)
    return Means(*(scale * component for component in correction))


class RowGroupings:
    """The groupings of a model's rows that share effects: by area and time, and then by area."""

    def __init__(self, system: LatentSystem) -> None:
        field, model = system.field, system.model
        # The groups, the subgroups, and a mask of the loading matrix's entries on the shared elements.
        self._groupings: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        if model.area is None:
            return
        candidates: list[tuple[tuple[str, ...], np.ndarray]] = [(("area",), model.area)]
        if model.time is not None:
            candidates.insert(0, (("area", "time"), combine_area_and_time(model.area, model.time)))
        subgroups = np.arange(model.row_count)
        for roles, groups in candidates:
            is_shared = field.find_shared_elements(*roles)
            if is_shared.any() and count_groups(groups) < count_groups(subgroups):
                shared_entries = system.row_gram.select_entries(is_shared[field.loading.indices])
                self._groupings.append((groups, subgroups, shared_entries))
                subgroups = groups

    def compute_correlations(
        self, gaussian: GaussianApproximation, variance: np.ndarray
    ) -> list[GroupCorrelation]:
        """Return the correlations under each grouping, finest first. With one row per area there are none."""
        correlations = []
        for groups, subgroups, shared_entries in self._groupings:
            covariance, shared_variance = gaussian.system.row_gram.compute_covariances(
                gaussian.selected_inverse, shared_entries
            )
            sd_product = np.sqrt(variance * np.maximum(shared_variance, MIN_VARIANCE))
            correlation = gaussian.shrinkage * covariance / sd_product
            correlations.append(GroupCorrelation(groups, subgroups, correlation.clip(0.0, 1.0)))
        return correlations


def count_groups(groups: np.ndarray) -> int:
    """Return the number of distinct values among the non-negative integers `groups`."""
    return int(np.count_nonzero(np.bincount(groups)))
