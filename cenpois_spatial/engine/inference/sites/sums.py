"""Site updates for censored counts whose sums are bounded by published totals.

The rows in sums are called members. With their cavities taken as independent, convolution gives the exact
joint distribution of their counts under the bounds, and hence each member's tilted moments. A total also
induces curvature between its members: v·v′/Σv for an exact total, with v the variances of the counts. One
link for each sum represents it.

Arrays are indexed by member (a position in `sums.rows`), by entry (one possible value of one member's count),
by link (a sum), or by loading (one member of one link).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.links import Links
from cenpois_spatial.engine.inference.sites.convolution import SumTree
from cenpois_spatial.engine.inference.sites.rows import LogNormalizer, MomentMatch, RowSiteUpdater
from cenpois_spatial.engine.inference.sites.tilting import (
    RowLikelihood,
    TiltedMoments,
    compute_tilted_moments,
)
from cenpois_spatial.engine.inference.system import Moments, Sites
from cenpois_spatial.engine.linalg.ragged import concatenate_ranges
from cenpois_spatial.engine.model.model import Model

# The floor of a member's cavity precision: half the precision of a coefficient's default prior.
_MIN_CAVITY_PRECISION = 5e-3
# The number of fixed-point iterations for the members' variances without their links.
_CAVITY_ITERATIONS = 3
# The floor of the off-diagonal part of a link's curvature, as a fraction of all of it. It bounds the loadings
# of a link in which one member dominates.
_MIN_OFF_DIAGONAL_FRACTION = 0.3
# The ceiling of a variance of η in an exponent, to prevent overflow.
_MAX_EXPONENT_VARIANCE = 20.0
# Guards against division by zero and the logarithm of zero.
_EPSILON, _MIN_VARIANCE_RATIO, _MIN_OFF_DIAGONAL, _MIN_PROBABILITY = 1e-9, 1e-12, 1e-200, 1e-300


class _MemberMoments(NamedTuple):
    """The tilted moments under the bounds: of each member, and in the last two fields of each sum."""

    mean_shift: np.ndarray
    """The tilted mean of η minus the marginal mean."""
    variance: np.ndarray
    """The tilted variance of η."""
    skew: np.ndarray
    """The tilted skew of η."""
    precision: np.ndarray
    """The tilted precision of η minus that of the cavity."""
    missing_information: np.ndarray
    """The expected precision if the count were known, minus `precision`."""
    count_variance: np.ndarray
    """The variance of the count."""
    variance_ratio: np.ndarray
    """The variance of each sum over the sum of its children's variances. It is near 0 for an exact total."""
    cross_third_cumulant: np.ndarray
    """The part of each sum's third cumulant that comes from the dependence between its children."""


class SumSiteUpdater(RowSiteUpdater):
    """The site updates of a model with totals. Rows outside the sums are updated as in the base class."""

    links: Links

    def __init__(self, model: Model, *, concave: bool = False) -> None:
        """Build the sum tree and the links.

        The log likelihood of a total need not be concave, so a member's site precision may be negative. It is
        kept non-negative with `concave`, and for the members of a bordered link.
        """
        super().__init__(model)
        assert model.sums is not None
        sums = self.sums = model.sums
        self.tree = SumTree(sums, model.low, model.high)
        self.is_independent[sums.rows] = False
        sum_sizes = sums.stop - sums.start
        self._loading_links = np.repeat(np.arange(len(sum_sizes)), sum_sizes)
        self._loading_members = concatenate_ranges(sums.start, sum_sizes)
        self.links = Links(model, self._loading_links, sums.rows[self._loading_members])
        self._innermost_sums = self._loading_links[np.unique(self._loading_members, return_index=True)[1]]
        has_bordered_link = self._sum_by_member(self.links.is_bordered[self._loading_links]) > 0
        self._min_precision = np.where(concave | has_bordered_link, 0.0, -np.inf)

    def _sum_by_member(self, loading_values: np.ndarray) -> np.ndarray:
        return np.bincount(self._loading_members, loading_values, self.tree.member_count)

    def _sum_by_link(self, loading_values: np.ndarray) -> np.ndarray:
        return np.bincount(self._loading_links, loading_values)

    def _sum_over_children(self, member_values: np.ndarray, sum_values: np.ndarray) -> np.ndarray:
        """Return, for each sum, the total of the values of the members and sums that it directly contains."""
        sum_count = len(sum_values)
        return (
            np.bincount(self._innermost_sums, member_values, sum_count)
            + np.bincount(self.sums.parent + 1, sum_values, sum_count + 1)[1:]
        )

    def _divide_link_sums(self, numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
        """Return Σ `numerators` / Σ `denominators` over the members of each link."""
        members = self._loading_members
        return self._sum_by_link(numerators[members]) / (self._sum_by_link(denominators[members]) + _EPSILON)

    @cached_property
    def _entry_rows(self) -> np.ndarray:
        """The model row of each entry."""
        return self.sums.rows[self.tree.entry_members]

    @cached_property
    def _ancestor_matrix(self) -> sparse.csr_array:
        """The indicator matrix, of shape (sums, sums), of each sum and all sums that contain it."""
        children = np.flatnonzero(self.sums.parent >= 0)
        ancestors = generation = sparse.eye_array(len(self.sums.parent), format="csr")
        parents = sparse.csr_array(
            (np.ones(len(children)), (children, self.sums.parent[children])), ancestors.shape
        )
        while (generation := generation @ parents).nnz:
            ancestors = ancestors + generation
        return ancestors

    def get_entry_likelihood(self, likelihood_values: Sequence[float]) -> RowLikelihood:
        """Return the likelihood of each entry, as if its count were published with that value."""
        counts = self.tree.entry_values.astype(float)
        return self._get_cached_likelihood(
            "entries",
            likelihood_values,
            lambda: self.build_likelihood(counts, counts, likelihood_values, self._entry_rows),
        )

    @override
    def compute_laplace_sites(self, likelihood_values: Sequence[float], eta: np.ndarray) -> Sites:
        """Return the Laplace sites of the rows' own intervals, with all links set to zero."""
        sites = super().compute_laplace_sites(likelihood_values, eta)
        return sites._replace(
            link_loading=np.zeros(len(self._loading_links)), link_center=np.zeros(len(self.sums.low))
        )

    @override
    def compute_site_slopes(self, sites: Sites, moments: Moments) -> np.ndarray:
        """Return the derivative of the log `sites`, links included, in each row's η at `moments.mean`."""
        slope, rows = super().compute_site_slopes(sites, moments), self.sums.rows
        link_means = self._sum_by_link(sites.link_loading * moments.mean[rows][self._loading_members])
        link_residuals = sites.link_center - link_means
        slope[rows] += self._sum_by_member(sites.link_loading * link_residuals[self._loading_links])
        return slope

    @override
    def match_moments(
        self, likelihood_values: Sequence[float], moments: Moments, sites: Sites
    ) -> MomentMatch:
        """Return the row sites and links that give each marginal its tilted mean and variance."""
        match = super().match_moments(likelihood_values, moments, sites)
        rows, members, old_loading = self.sums.rows, self.tree.entry_members, sites.link_loading
        mean, variance = moments.mean[rows], moments.variance[rows]
        slope = self.compute_site_slopes(sites, moments)[rows]

        # The tilted moments given each value of each count, and then mixed over the values under the bounds.
        cavity_precision, unlinked_variance = self._compute_cavities(variance, sites)
        member_precision = 1 / variance - cavity_precision
        entry_moments = compute_tilted_moments(
            self.get_entry_likelihood(likelihood_values),
            mean[members],
            variance[members],
            slope[members],
            member_precision[members],
        )
        probabilities, sum_cumulants, log_normalizer = self.tree.compute_posterior(
            entry_moments.log_normalizer
        )
        unlinked_link_variance = self._sum_by_link(old_loading**2 * unlinked_variance[self._loading_members])
        log_normalizer += 0.5 * (
            np.log(variance / unlinked_variance).sum() + np.log1p(unlinked_link_variance).sum()
        )
        tilted = self._mix_entries(entry_moments, probabilities, slope, cavity_precision, sum_cumulants)

        # The links take the curvature between the members, and the row sites take the remainder.
        loading = self._compute_link_loading(
            tilted, self._compute_link_shrinkage(old_loading, unlinked_variance)
        )
        link_precision = self._compute_link_precision(loading, unlinked_variance)
        precision = np.maximum(tilted.precision - link_precision, self._min_precision)
        tilted_mean = mean + tilted.mean_shift

        # The cavities are in fact correlated, which adds to each link's variance. Correct to first order for
        # that excess: the normalizer by the relative change in the link's precision, and the members' slopes.
        excess_variance = moments.link_variance - unlinked_link_variance / (1 + unlinked_link_variance)
        loading_ratio = self._sum_by_link(loading) / (np.abs(self._sum_by_link(old_loading)) + _EPSILON)
        log_normalizer -= 0.5 * excess_variance @ np.minimum(loading_ratio**2 - 1, 1.0)
        slope += self._compute_slope_correction(tilted, old_loading, excess_variance)

        match.sites.precision[rows], match.tilted.skew[rows] = precision, tilted.skew
        match.sites.shift[rows] = slope + cavity_precision * tilted.mean_shift + precision * tilted_mean
        link_center = self._sum_by_link(loading * tilted_mean[self._loading_members])
        return MomentMatch(
            sites=match.sites._replace(link_loading=loading, link_center=link_center),
            log_normalizer=match.log_normalizer + log_normalizer,
            tilted=match.tilted,
            member_precision=member_precision,
            entry_log_weights=np.log(np.maximum(probabilities, _MIN_PROBABILITY))
            - entry_moments.log_normalizer,
        )

    def _compute_link_shrinkage(self, loading: np.ndarray, unlinked_variance: np.ndarray) -> np.ndarray:
        """Return 1 / (1 + Σ aⱼ²·vⱼ) for each loading aᵢ, summed over the link's other members j.

        It is the fraction of aᵢ² that remains as precision of ηᵢ after the others are integrated out.
        """
        contributions = loading * loading * unlinked_variance[self._loading_members]
        return 1 / (1 + np.maximum(self._sum_by_link(contributions)[self._loading_links] - contributions, 0))

    def _compute_link_precision(self, loading: np.ndarray, unlinked_variance: np.ndarray) -> np.ndarray:
        """Return the marginal precision that links with this `loading` add to each member's η."""
        return self._sum_by_member(loading**2 * self._compute_link_shrinkage(loading, unlinked_variance))

    def _compute_cavities(self, variance: np.ndarray, sites: Sites) -> tuple[np.ndarray, np.ndarray]:
        """Return the precisions of the independent cavities that `sites` turn into the marginal `variance`.

        Also return the variance of each member's cavity times its row site, without the links.
        """
        unlinked_variance, site_precision = variance, sites.precision[self.sums.rows]
        for _ in range(_CAVITY_ITERATIONS):
            link_precision = self._compute_link_precision(sites.link_loading, unlinked_variance)
            unlinked_variance = variance * (1 + unlinked_variance * link_precision)
        cavity_precision = np.maximum(1 / unlinked_variance - site_precision, _MIN_CAVITY_PRECISION)
        return cavity_precision, 1 / np.maximum(cavity_precision + site_precision, _MIN_CAVITY_PRECISION)

    def _mix_entries(
        self,
        entry_moments: TiltedMoments,
        probabilities: np.ndarray,
        slope: np.ndarray,
        cavity_precision: np.ndarray,
        sum_cumulants: np.ndarray,
    ) -> _MemberMoments:
        """Return the moments of each member's mixture of `entry_moments`, weighted by `probabilities`.

        `slope` and `cavity_precision` have shape (members,). `sum_cumulants` has shape (2, sums).
        """
        members, values = self.tree.entry_members, self.tree.entry_values

        def compute_expectation(entry_values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(probabilities * entry_values, self.tree.entry_starts[:-1])

        variances = 1 / np.maximum(entry_moments.precision + cavity_precision[members], _EPSILON)
        deviations = (entry_moments.slope - slope[members]) * variances
        mean_shift = compute_expectation(deviations)
        deviations -= mean_shift[members]
        variance = compute_expectation(variances + deviations * deviations)
        third_moment = compute_expectation(
            entry_moments.skew * variances * np.sqrt(variances)
            + deviations * (3 * variances + deviations * deviations)
        )
        precision = 1 / variance - cavity_precision

        centered = values - compute_expectation(values)[members]
        count_variance = compute_expectation(centered * centered)
        sum_variance, sum_third = sum_cumulants
        children_variance = np.maximum(
            self._sum_over_children(count_variance, sum_variance), _MIN_VARIANCE_RATIO
        )
        children_third = self._sum_over_children(
            compute_expectation(centered * centered * centered), sum_third
        )
        variance_ratio = np.clip(sum_variance / children_variance, _MIN_VARIANCE_RATIO, 1.0)
        return _MemberMoments(
            mean_shift=mean_shift,
            variance=variance,
            skew=third_moment / variance**1.5,
            precision=precision,
            missing_information=np.maximum(compute_expectation(entry_moments.precision) - precision, 0),
            count_variance=count_variance,
            variance_ratio=variance_ratio,
            cross_third_cumulant=sum_third - variance_ratio * children_third,
        )

    def _compute_link_loading(self, tilted: _MemberMoments, link_shrinkage: np.ndarray) -> np.ndarray:
        """Return the links' loadings, proportional within each link to the members' missing information.

        For a common shift of the members' η, a link restores the fraction 1 − `variance_ratio` of that
        information. Inner sums restore their fractions first.
        """
        members, links, missing = self._loading_members, self._loading_links, tilted.missing_information
        log_ratio_products = self._ancestor_matrix @ np.log(tilted.variance_ratio)
        log_inner_ratios = log_ratio_products[self._innermost_sums][members] - log_ratio_products[links]
        remaining = missing[members] * np.exp(log_inner_ratios)
        link_total = self._sum_by_link(remaining)
        off_diagonal = link_total**2 - self._sum_by_link(link_shrinkage * remaining**2)
        off_diagonal = (
            np.maximum(off_diagonal, _MIN_OFF_DIAGONAL_FRACTION * link_total**2) + _MIN_OFF_DIAGONAL
        )
        # A link is linear in η, so the nonlinear part of exp(η) acts as noise and reduces its precision.
        nonlinearity = np.expm1(np.minimum(tilted.variance, _MAX_EXPONENT_VARIANCE)) - tilted.variance
        noise_variance = np.clip(missing**2 * nonlinearity, 0, tilted.count_variance)
        inflation = 1 + self._divide_link_sums(noise_variance, missing)
        return remaining * np.sqrt((1 - tilted.variance_ratio) / inflation * link_total / off_diagonal)[links]

    def _compute_slope_correction(
        self, tilted: _MemberMoments, loading: np.ndarray, excess_variance: np.ndarray
    ) -> np.ndarray:
        """Return the change in each member's slope that the covariance between the cavities causes.

        It is half the mean covariance of a pair times the third derivative of the log likelihood between
        members. That derivative matters for a total that is known only as a range.
        """
        link_total = np.abs(self._sum_by_link(loading))
        off_diagonal = link_total**2 - self._sum_by_link(loading**2) + _EPSILON
        covariance = np.clip(excess_variance / off_diagonal, 0.0, 1.0)
        score_per_count = np.minimum(
            self._divide_link_sums(tilted.missing_information, tilted.count_variance), 1.0
        )
        slope = np.clip(
            0.5 * covariance * score_per_count**3 * tilted.cross_third_cumulant, -link_total, link_total
        )
        return self._sum_by_member(np.abs(loading) * (slope / (link_total + _EPSILON))[self._loading_links])

    @override
    def get_marginal_site_precision(self, sites: Sites, match: MomentMatch) -> np.ndarray:
        """Return each row's marginal precision minus that of its cavity, including a member's links."""
        precision = sites.precision.copy()
        precision[self.sums.rows] = match.member_precision
        return precision

    @override
    def make_log_normalizer(
        self, likelihood_values: Sequence[float], match: MomentMatch, rows: np.ndarray
    ) -> LogNormalizer:
        """Return a function from the arrays of `compute_tilted_moments` to the log normalizer of `rows`.

        A member weights each value of its count by the probability that the others then satisfy the bounds.
        """
        compute_independent_part = super().make_log_normalizer(likelihood_values, match, rows)
        positions = np.full(self.model.row_count, -1)
        positions[rows] = np.arange(len(rows))
        entries = np.flatnonzero(positions[self._entry_rows] >= 0)
        if not len(entries):
            return compute_independent_part
        likelihood = self.get_entry_likelihood(likelihood_values).select_rows(entries)
        entry_positions, log_weights = positions[self._entry_rows[entries]], match.entry_log_weights[entries]
        member_starts = np.flatnonzero(np.diff(entry_positions, prepend=-1))

        def compute_log_normalizer(*arrays: np.ndarray) -> float:
            tilted = compute_tilted_moments(likelihood, *(array[entry_positions] for array in arrays))
            member_part = np.logaddexp.reduceat(tilted.log_normalizer + log_weights, member_starts).sum()
            return compute_independent_part(*arrays) + member_part

        return compute_log_normalizer
