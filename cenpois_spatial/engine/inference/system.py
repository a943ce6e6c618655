"""The Gaussian approximation of the latent vector's posterior, for given block weights and sites.

Its precision is Q + A′·diag(p)·A + Σ a·a′, with p the effective precisions of the rows' sites and a the
links' loadings. One sparse symmetric matrix holds it together with the constraints. The unknowns of that
matrix are the latent vector, a Lagrange multiplier for each constraint, and a multiplier for each bordered
link.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.field import LatentField
from cenpois_spatial.engine.inference.links import LatentLinks, Links
from cenpois_spatial.engine.linalg.bordered import BorderedFactor, GaussianSampler, SparsityPattern
from cenpois_spatial.engine.linalg.gram import Gram, find_gram_entries

# The prior sd of an outlier's row effect. A twentyfold rise or fall of the rate is 2 sd.
OUTLIER_SD = 1.5
# The floor of a computed variance, which rounding could make zero or negative.
MIN_VARIANCE = 1e-14

# From this many times, ordering the unknowns by time may give a sparser factor than ordering them by area.
_MIN_LONG_SERIES = 40
# From this many times per area, ordering by area is not tried.
_MAX_TIMES_PER_AREA = 4
# The number of times from one separator of a long series to the next.
_SEGMENT_LENGTH = 5

# The cost model of a sweep on one core.
_SECONDS_PER_SWEEP = 2e-4
_SECONDS_PER_ROW = 5e-7
_SECONDS_PER_FACTOR_ENTRY = 1.5e-8
_SECONDS_PER_OPERATION = 7e-11

type EntryCoordinates = tuple[np.ndarray, np.ndarray]


class Sites(NamedTuple):
    """The parameters of the Gaussian factors that replace the likelihood.

    A row contributes exp(shift·η − precision·η²/2), and a link exp(−(Σ link_loading·η − link_center)²/2).
    """

    precision: np.ndarray
    """Shape (rows,)."""
    shift: np.ndarray
    """Shape (rows,)."""
    link_loading: np.ndarray = np.empty(0)
    """One value for each row of each link, in the order of `Links.row_indices`."""
    link_center: np.ndarray = np.empty(0)
    """Shape (links,)."""

    def to_vector(self) -> np.ndarray:
        """Return all parameters concatenated in one vector."""
        return np.concatenate(self)

    def unpack_vector(self, vector: np.ndarray) -> Sites:
        """Return sites of the same shapes as these, with the parameters in `vector`."""
        rows, first_center = len(self.shift), len(vector) - len(self.link_center)
        return Sites(
            vector[:rows], vector[rows : 2 * rows], vector[2 * rows : first_center], vector[first_center:]
        )


class Moments(NamedTuple):
    """The marginal moments under the Gaussian approximation."""

    mean: np.ndarray
    """The mean of each row's η. Shape (rows,)."""
    variance: np.ndarray
    """The variance of each row's η. Shape (rows,)."""
    link_variance: np.ndarray
    """The variance of each link's Σ link_loading·η. Shape (links,)."""


class Means(NamedTuple):
    """The posterior means under the Gaussian approximation, or a change in them."""

    latent: np.ndarray
    """The mean of the latent vector. Shape (latent,)."""
    eta: np.ndarray
    """The mean of each row's η. Shape (rows,)."""
    score: np.ndarray
    """The slope of each row's log site at `eta`. Times the row's noise variance, it is the noise's mean."""

    def add_step(self, step: Means) -> Means:
        """Return the sum of these means and `step`."""
        return Means(self.latent + step.latent, self.eta + step.eta, self.score + step.score)


def _list_ordering_partitions(field: LatentField) -> list[np.ndarray]:
    """Return candidate partitions of the latent vector for the fill-reducing ordering, as element labels.

    The usual partition is by area. A long series is also cut into segments by separator times. The separators
    are eliminated from both ends to the middle, where a random walk is grounded, which leaves two independent
    halves for two threads. Label -1 marks an element in no group, and lower labels fix an elimination order.
    """
    model, area = field.model, field.get_element_levels("area")
    if model.time is None or model.time.max() < _MIN_LONG_SERIES:
        graphs = [
            factor.domain.graph for term in model.terms for factor in term.factors if factor.support == "map"
        ]
        if not graphs or graphs[0] is None or model.sums is not None:
            return [area]
        # Without totals, only the graph couples areas, so its ordering applies.
        return [np.where(area < 0, -1, graphs[0].position[area] - graphs[0].size - 1)]
    time, middle_time = field.get_element_levels("time"), (model.time.max() + 1) // 2
    segment, segment_offset = np.divmod(time - middle_time, _SEGMENT_LENGTH)
    separator_labels = -2 - np.abs(segment) - (segment < 0) * middle_time
    segment_labels = (segment - segment.min()) * (area.max() + 2) + area + 1
    by_time = np.where(time < 0, -1, np.where(segment_offset > 0, segment_labels, separator_labels))
    return [area, by_time] if model.time.max() < _MAX_TIMES_PER_AREA * area.max() else [by_time]


class LatentSystem:
    """The sparsity pattern and symbolic analysis of the posterior precision. It is thread-safe.

    Attributes
    ----------
    size : int
        The number of unknowns, multipliers included.
    first_link_multiplier : int
        The index of the first bordered link's multiplier.
    row_gram : Gram
        The products with the loading matrix A: A′·diag(p)·A and diag(A·Σ·A′).
    fixed_entry_indices : ndarray of shape (coefficients, coefficients)
        The storage indices of the entries between the elements of `field.fixed_slice`.
    """

    def __init__(
        self, field: LatentField, links: Links | None, extra_entries: Sequence[EntryCoordinates] = ()
    ) -> None:
        """Analyze the pattern. The selected inverse will also contain `extra_entries`."""
        self.field, self.model, self.links = field, field.model, links
        self.size = self.first_link_multiplier = field.size + len(field.grounded_indices)
        self.latent_links = None
        if links is not None:
            self.size += int(links.is_bordered.sum())
            self.latent_links = LatentLinks(links, field.loading, self.first_link_multiplier)
        is_lower = field.prior_entries.row >= field.prior_entries.column
        prior, constraints = (
            field.prior_entries.select_entries(is_lower),
            field.constraints.shift_indices(field.size, 0),
        )
        fixed_rows, fixed_columns = np.indices(field.fixed_transform.shape)
        fixed_entries = field.element_count + fixed_rows.ravel(), field.element_count + fixed_columns.ravel()
        self.pattern = self._build_pattern(
            [prior[:2], constraints[:2], fixed_entries, find_gram_entries(field.loading), *extra_entries]
        )
        self.row_gram, self.transposed_loading = Gram(field.loading, self.pattern), field.loading.T
        if self.latent_links is not None:
            self.latent_links.bind_pattern(self.pattern)
        fixed_entry_indices = self.pattern.find_entry_indices(*fixed_entries)
        self.fixed_entry_indices = fixed_entry_indices.reshape(field.fixed_transform.shape)
        self._constraint_indices = self.pattern.find_entry_indices(*constraints[:2])
        self._constraint_values = constraints.value

        prior_indices = self.pattern.find_entry_indices(*prior[:2])
        block_starts = np.searchsorted(field.entry_blocks[is_lower], np.arange(field.block_count + 2))
        shape = (self.pattern.stored_count, field.block_count + 1)
        self._block_columns = sparse.csc_array((prior.value, prior_indices, block_starts), shape)
        # Only the lower triangle is stored, so an off-diagonal entry counts twice in a trace.
        trace_values = prior.value * (2 - (prior.row == prior.column))
        self._trace_rows = sparse.csr_array((trace_values, prior_indices, block_starts), shape[::-1])

    def _build_pattern(self, entries: list[EntryCoordinates]) -> SparsityPattern:
        """Return the pattern of `entries` and the links. Grounded elements and multipliers are its border."""
        field = self.field
        if self.latent_links is not None:
            entries = [*entries, *self.latent_links.list_entries()]
        rows, columns = (np.concatenate(axis, dtype=np.int32) for axis in zip(*entries, strict=True))
        border = np.append(field.grounded_indices, np.arange(field.size, self.size))
        multiplier_labels = np.full(self.size - field.size, -1)
        partitions = [np.append(labels, multiplier_labels) for labels in _list_ordering_partitions(field)]
        return SparsityPattern(self.size, rows, columns, border, partitions)

    def extend_pattern(self, matrix: sparse.csr_array) -> LatentSystem:
        """Return a system whose selected inverse gives the variances of `matrix`·x: this one if it does."""
        entries = find_gram_entries(matrix)
        if self.pattern.contains_entries(*entries):
            return self
        return LatentSystem(self.field, self.links, [entries])

    @property
    def sweep_seconds(self) -> float:
        """The estimated duration of one sweep on one core."""
        return (
            _SECONDS_PER_SWEEP
            + _SECONDS_PER_ROW * self.model.row_count
            + _SECONDS_PER_FACTOR_ENTRY * self.pattern.factor_entry_count
            + _SECONDS_PER_OPERATION * self.pattern.operation_count
        )

    def factorize_precision(
        self, block_weights: np.ndarray, row_precision: np.ndarray | None, link_loading: np.ndarray
    ) -> BorderedFactor:
        """Return the factor of Q + A′·diag(`row_precision`)·A + Σ a·a′. None omits the middle term."""
        values = self._block_columns @ np.append(block_weights, 1.0)
        values[self._constraint_indices] = self._constraint_values
        if row_precision is not None:
            self.row_gram.add_to(values, row_precision)
        if self.latent_links is not None:
            self.latent_links.add_to_precision(values, link_loading)
        return self.pattern.factorize(values)

    def compute_block_traces(self, selected_inverse: np.ndarray) -> np.ndarray:
        """Return tr(Bₖ·Σ) for each block k, with Σ the posterior covariance. Shape (block_count + 1,)."""
        return self._trace_rows @ selected_inverse


class GaussianApproximation:
    """The prior times the sites, normalized and factorized. The row noise is integrated out analytically.

    Attributes
    ----------
    noise_variance : ndarray of shape (rows,)
        The prior variance of the row noise ε: marginalized elements, and the effect of a row in `outliers`.
    shrinkage : ndarray of shape (rows,)
        The derivative of E[η | x] in A·x, which is 1 / (1 + site precision × `noise_variance`).
    effective_precision : ndarray of shape (rows,)
        The precision that each site gives A·x, which is site precision × `shrinkage`.
    factor : BorderedFactor
        The factorization of the posterior precision.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the posterior precision is not positive definite.
    """

    def __init__(
        self, system: LatentSystem, block_weights: np.ndarray, outliers: np.ndarray, sites: Sites
    ) -> None:
        field = system.field
        self.system, self.block_weights, self.sites = system, block_weights, sites
        self.noise_variance = (1 / block_weights[field.marginalized_blocks]) @ field.marginalized_variances
        self.noise_variance[outliers] += OUTLIER_SD**2
        self.shrinkage = 1 / (1 + sites.precision * self.noise_variance)
        self.effective_precision = sites.precision * self.shrinkage
        self.factor = system.factorize_precision(block_weights, self.effective_precision, sites.link_loading)
        # If the precision is positive definite, the matrix has one negative eigenvalue for each multiplier.
        if sites.precision.min() < 0 and self.factor.negative_eigenvalue_count != system.size - field.size:
            raise np.linalg.LinAlgError("the posterior precision is not positive definite")

    @property
    def log_det(self) -> float:
        """The log determinant of the posterior precision of all elements, marginalized ones included."""
        field = self.system.field
        marginalized = field.marginalized_counts @ np.log(self.block_weights[field.marginalized_blocks])
        return self.factor.log_det + marginalized - np.log(self.shrinkage).sum()

    @cached_property
    def selected_inverse(self) -> np.ndarray:
        """The posterior covariance Σ at the stored entries of the system's pattern."""
        return self.factor.compute_selected_inverse()

    @cached_property
    def latent_row_variance(self) -> np.ndarray:
        """The posterior variance of A·x, each row's η without its noise. Shape (rows,)."""
        return self.system.row_gram.compute_diagonal(self.selected_inverse)

    def solve_means(self, shift: np.ndarray) -> Means:
        """Return the means for sites with this `shift`. They are linear in it, so a change gives a change."""
        system = self.system
        latent = self.factor.solve(system.transposed_loading @ (self.shrinkage * shift))
        latent_eta = system.field.loading @ latent
        score = self.shrinkage * shift - self.effective_precision * latent_eta
        return Means(latent, latent_eta + self.noise_variance * score, score)

    def compute_means(self) -> Means:
        """Return the posterior means."""
        sites, links = self.sites, self.system.links
        if links is None:
            return self.solve_means(sites.shift)
        return self.solve_means(sites.shift + links.compute_row_shifts(sites.link_loading, sites.link_center))

    def compute_moments(self, means: Means) -> Moments:
        """Return the marginal moments of the rows and links, given the result of `compute_means`."""
        variance = self.shrinkage * (self.shrinkage * self.latent_row_variance + self.noise_variance)
        link_variance = np.empty(0)
        if (links := self.system.latent_links) is not None:
            link_variance = links.compute_variances(self.selected_inverse, self.sites.link_loading)
        return Moments(means.eta, np.maximum(variance, MIN_VARIANCE), link_variance)

    def compute_latent_fixed_covariance(self) -> np.ndarray:
        """Return the covariance of the latent vector with the coefficients. Shape (latent, coefficients)."""
        field = self.system.field
        right_hand_side = np.zeros((field.size, len(field.fixed_transform)))
        right_hand_side[field.fixed_slice] = field.fixed_transform.T
        return self.factor.solve(right_hand_side)

    def compute_fixed_covariance(self) -> np.ndarray:
        """Return the covariance matrix of the coefficients."""
        transform = self.system.field.fixed_transform
        return transform @ self.selected_inverse[self.system.fixed_entry_indices] @ transform.T

    def make_sampler(self) -> GaussianSampler:
        """Return a function of (count, rng) that draws deviations of the latent vector from its mean."""
        system = self.system
        # A constraint is an exact observation, and a link is an observation with noise of sd 1.
        is_link = np.arange(system.field.size, system.size) >= system.first_link_multiplier
        return self.factor.make_gaussian_sampler(is_link.astype(float))
