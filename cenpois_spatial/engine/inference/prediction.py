"""Draws of η for rows that are not in the model.

The effects of later times and new levels are drawn from their prior, conditional on the fitted effects.
"""

from collections.abc import Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.inference.field import LatentField, PartLayout
from cenpois_spatial.engine.inference.system import GaussianApproximation
from cenpois_spatial.engine.linalg.bordered import BorderedFactor, GaussianSampler, SparsityPattern
from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.terms import KroneckerPart, Loading, Term


class NewRows(NamedTuple):
    """The rows to predict."""

    design: np.ndarray
    """The design matrix. Shape (new rows, coefficients)."""
    terms: Sequence[Term]
    """The model's terms, extended by any new levels, with the loadings of the new rows."""
    template_rows: np.ndarray
    """The fitted row of which each new row is a variant, and whose row noise it keeps, or -1."""


class _ConditionalPrior:
    """The prior of the new elements of one part, conditional on its fitted elements.

    With the precision partitioned into new (n) and fitted (f) elements, it is N(−Qₙₙ⁻¹·Qₙf·x_f, Qₙₙ⁻¹), under
    the constraints whose grounded element is new.

    Attributes
    ----------
    conditioning_elements : ndarray
        The indices, in the extended part, of the fitted elements on which the new ones depend.
    """

    def __init__(self, part: KroneckerPart, is_new: np.ndarray) -> None:
        new_indices, new_count = np.cumsum(is_new) - 1, int(is_new.sum())
        constraints, grounded_indices = part.build_constraints()
        is_new_constraint = is_new[grounded_indices]
        self._multiplier_count = int(is_new_constraint.sum())
        row, column, value = constraints.select_entries(is_new_constraint[constraints.row])
        multipliers = new_count + np.cumsum(is_new_constraint)[row] - 1
        self._constraints = CooMatrix(multipliers, new_indices[column], value)

        self._new_blocks, self._cross_blocks = [], []
        for block in part.build_blocks():
            block = block.select_entries(is_new[block.row])
            row, column, value = block.select_entries(is_new[block.column])
            self._new_blocks.append(CooMatrix(new_indices[row], new_indices[column], value).select_lower())
            row, column, value = block.select_entries(~is_new[block.column])
            self._cross_blocks.append(CooMatrix(new_indices[row], column, value).to_csr(new_count, part.size))
        self.conditioning_elements = np.unique(
            np.concatenate([block.indices for block in self._cross_blocks])
        )

        size = new_count + self._multiplier_count
        entries = CooMatrix.concatenate_entries([*self._new_blocks, self._constraints])
        border = np.append(new_indices[grounded_indices[is_new_constraint]], np.arange(new_count, size))
        self._pattern = SparsityPattern(size, entries.row, entries.column, border)
        self._entry_indices = self._pattern.find_entry_indices(entries.row, entries.column)
        self._lock = Lock()
        self._cache: tuple[bytes, BorderedFactor, GaussianSampler] | None = None

    def _get_factor(self, block_weights: np.ndarray) -> tuple[BorderedFactor, GaussianSampler]:
        """Return the factor of Qₙₙ and its sampler. Those of the latest `block_weights` are cached."""
        with self._lock:
            if self._cache is None or self._cache[0] != block_weights.tobytes():
                weighted_blocks = zip(block_weights, self._new_blocks, strict=False)
                values = [
                    *(weight * block.value for weight, block in weighted_blocks),
                    self._constraints.value,
                ]
                stored = np.bincount(self._entry_indices, np.concatenate(values), self._pattern.stored_count)
                factor = self._pattern.factorize(stored)
                sampler = factor.make_gaussian_sampler(np.zeros(self._multiplier_count))
                self._cache = block_weights.tobytes(), factor, sampler
            return self._cache[1:]

    def draw_elements(
        self, block_weights: np.ndarray, fitted_values: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a draw of the new elements for each column of `fitted_values`.

        `block_weights` starts at the part's first block. `fitted_values` holds the `conditioning_elements`.
        """
        factor, draw_deviations = self._get_factor(block_weights)
        cross_product = sum(
            weight * (block[:, self.conditioning_elements] @ fitted_values)
            for weight, block in zip(block_weights, self._cross_blocks, strict=False)
        )
        return draw_deviations(fitted_values.shape[1], rng) - factor.solve(np.asarray(cross_product))


class _ExtendedPart:
    """One part of a term with its new levels, and its contribution to the η of the new rows.

    For a row with a template, the contribution is the difference from the template's.

    Attributes
    ----------
    has_contribution : bool
        Whether any loading is not zero.
    required_elements : ndarray
        The indices, in the fitted part, of the elements that `draw_contribution` needs.
    is_marginalized : ndarray
        Whether each of those is absent from the latent vector.
    """

    def __init__(
        self,
        layout: PartLayout,
        fitted_loading: Loading,
        part: KroneckerPart,
        new_loading: Loading,
        template_rows: np.ndarray,
    ) -> None:
        self.layout = layout
        # The fitted levels of each factor come first in the extended part.
        extended_indices = np.ravel_multi_index(
            np.ix_(*map(np.arange, layout.part.shape)), part.shape
        ).ravel()
        fitted_indices = np.full(part.size, -1)
        fitted_indices[extended_indices] = np.arange(len(extended_indices))
        is_new = fitted_indices < 0

        variants = np.flatnonzero(template_rows >= 0)
        row, column, value = layout.part.build_loading_matrix(
            fitted_loading.select_rows(template_rows[variants])
        )
        negated_templates = CooMatrix(variants[row], extended_indices[column], -value)
        entries = CooMatrix.concatenate_entries([part.build_loading_matrix(new_loading), negated_templates])
        loading = entries.to_csr(len(template_rows), part.size)
        loading.eliminate_zeros()
        self.has_contribution = loading.nnz > 0

        self._new_prior = _ConditionalPrior(part, is_new) if is_new[loading.indices].any() else None
        conditioning = np.empty(0, int) if self._new_prior is None else self._new_prior.conditioning_elements
        required = np.union1d(loading.indices[~is_new[loading.indices]], conditioning)
        self._conditioning_indices = np.searchsorted(required, conditioning)
        self._required_loading, self._new_loading = loading[:, required], loading[:, np.flatnonzero(is_new)]
        self.required_elements = fitted_indices[required]
        self.is_marginalized = layout.latent_indices[self.required_elements] < 0

    def draw_contribution(
        self, block_weights: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the contribution to η, shape (new rows, draws), given `values` of `required_elements`."""
        contribution = self._required_loading @ values
        if self._new_prior is not None:
            contribution += self._new_loading @ self._new_prior.draw_elements(
                block_weights[self.layout.first_block :], values[self._conditioning_indices], rng
            )
        return contribution


class Predictor:
    """The sampler of the η of new rows, conditional on draws of the fitted model.

    Attributes
    ----------
    noise_rows : ndarray
        The sorted indices of the fitted rows whose row noise `draw_eta` needs.
    """

    def __init__(self, field: LatentField, new_rows: NewRows) -> None:
        model, template_rows = field.model, new_rows.template_rows
        self._variants = np.flatnonzero(template_rows >= 0)
        self._variant_templates = template_rows[self._variants]
        self._has_same_rows = np.array_equal(template_rows, np.arange(model.row_count))
        self._design = new_rows.design.copy()
        self._design[self._variants] -= model.design[self._variant_templates]
        parts = [
            _ExtendedPart(layout, fitted_term.loading, part, new_term.loading, template_rows)
            for fitted_term, new_term, layouts in zip(model.terms, new_rows.terms, field.layouts, strict=True)
            for layout, part in zip(layouts, new_term.parts, strict=True)
        ]
        self._parts = [part for part in parts if part.has_contribution]

        # For the required elements that are marginalized: blocks, variances at weight 1, and row loadings.
        blocks, variances = [np.empty(0, int)], [np.empty(0)]
        loadings = [sparse.csr_array((model.row_count, 0))]
        for part in self._parts:
            if part.is_marginalized.any():
                layout, elements = part.layout, part.required_elements[part.is_marginalized]
                blocks.append(np.full(len(elements), layout.first_block))
                variances.append(1 / layout.prior_diagonal[elements])
                loadings.append(
                    layout.marginalized_loading.to_csr(model.row_count, layout.part.size)[:, elements]
                )
        self._marginalized_blocks, self._marginalized_variances = (
            np.concatenate(blocks),
            np.concatenate(variances),
        )
        loading = sparse.hstack(loadings, format="csr")
        self.noise_rows = np.flatnonzero(np.diff(loading.indptr))
        self._noise_loading = loading[self.noise_rows]

    def _draw_marginalized_elements(
        self, gaussian: GaussianApproximation, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return draws of the required marginalized elements, conditional on the `noise` of `noise_rows`.

        This is conditioning by kriging (Matheron's rule): a prior draw is corrected to sum to the noise.
        """
        loading, draw_count = self._noise_loading, noise.shape[1]
        variances = self._marginalized_variances / gaussian.block_weights[self._marginalized_blocks]
        noise_variance = gaussian.noise_variance[self.noise_rows]
        remainder_sd = np.sqrt(np.maximum(noise_variance - (loading * loading) @ variances, 0))
        prior_draws = np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), draw_count))
        remainder_draws = remainder_sd[:, None] * rng.standard_normal((len(remainder_sd), draw_count))
        scaled_residuals = (noise - loading @ prior_draws - remainder_draws) / noise_variance[:, None]
        return prior_draws + variances[:, None] * (loading.T @ scaled_residuals)

    def draw_eta(
        self,
        gaussian: GaussianApproximation,
        latent: np.ndarray,
        fixed: np.ndarray,
        eta: np.ndarray,
        noise: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return draws of the new rows' η, with shape (new rows, draws).

        The arrays hold one draw from `gaussian` in each column: of the latent vector, the coefficients, the
        fitted rows' η, and the row noise of `noise_rows`.
        """
        new_eta = self._design @ fixed
        if self._has_same_rows:
            new_eta += eta
        else:
            new_eta[self._variants] += eta[self._variant_templates]
        marginalized_values, start = self._draw_marginalized_elements(gaussian, noise, rng), 0
        for part in self._parts:
            stop = start + int(part.is_marginalized.sum())
            values = latent[part.layout.latent_indices[part.required_elements]]
            values[part.is_marginalized] = marginalized_values[start:stop]
            new_eta += part.draw_contribution(gaussian.block_weights, values, rng)
            start = stop
        return new_eta
