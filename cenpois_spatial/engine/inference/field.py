"""The layout of the latent vector: the elements of the terms, then the coefficients minus their prior means.

An independent element that only one row loads on is marginalized: it is left out of the vector. Given the
vector it is noise of that row, and `system.GaussianApproximation` integrates it out of the row's site.
"""

from typing import NamedTuple

import numpy as np

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.model import Model
from cenpois_spatial.engine.model.terms import KroneckerPart, Term

# A design column is made sparse if at least this fraction of its entries equal its minimum.
_MIN_ZERO_FRACTION = 0.5


class PartLayout(NamedTuple):
    """The position of one part of a term in the latent vector and in the list of prior blocks."""

    part: KroneckerPart
    first_block: int
    """The index of the part's first block."""
    latent_indices: np.ndarray
    """The index of each element in the latent vector, or -1 if it is marginalized. Shape (part.size,)."""
    marginalized_loading: CooMatrix
    """The loadings of the rows on the marginalized elements. Shape (rows, part.size)."""
    prior_diagonal: np.ndarray
    """The diagonal of the part's only block, or an empty array if no element is marginalized."""


class LatentField:
    """The loading matrix, prior blocks and constraints of a model, indexed by the latent vector.

    Attributes
    ----------
    layouts : list of list of PartLayout
        The layout of each part of each term.
    size, element_count, block_count : int
        The length of the latent vector, and the numbers of the terms' elements and blocks. The prior of the
        coefficients is one further block, the last, whose weight is always 1.
    fixed_slice : slice
        The last elements of the latent vector, which determine the coefficients.
    fixed_transform : ndarray of shape (coefficients, coefficients)
        The matrix that maps those elements to the coefficients minus their prior means.
    loading : csr_array of shape (rows, latent)
        The loading matrix A.
    prior_entries, entry_blocks : CooMatrix, ndarray
        The entries of all blocks, and the block of each entry.
    constraints : CooMatrix of shape (constraints, latent)
        The matrix C of the constraints C·x = 0.
    grounded_indices : ndarray of shape (constraints,)
        One element for each constraint. These are eliminated last, so that the rest of an intrinsic prior is
        positive definite.
    has_single_blocks : bool
        Whether every part has exactly one block.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.element_count, self.block_count = model, 0, 0
        self._is_in_sum = np.zeros(model.row_count, bool)
        if model.sums is not None:
            self._is_in_sum[model.sums.rows] = True
        self._loadings: list[CooMatrix] = []
        self._blocks: list[CooMatrix] = []
        self._constraints: list[CooMatrix] = []
        self.grounded_indices = np.empty(0, int)
        self.layouts = [[self._add_part(term, part) for part in term.parts] for term in model.terms]
        self.has_single_blocks = self.block_count == sum(map(len, self.layouts))

        design, self.fixed_transform = _sparsify_design(model.design)
        self.size = self.element_count + len(self.fixed_transform)
        self.fixed_slice = slice(self.element_count, self.size)
        self._loadings.append(design.shift_indices(0, self.element_count))
        fixed_block = CooMatrix.from_matrix(self.fixed_transform.T @ self.fixed_transform / model.prior_sd**2)
        self._blocks.append(fixed_block.shift_indices(self.element_count, self.element_count))

        self.loading = CooMatrix.concatenate_entries(self._loadings).to_csr(model.row_count, self.size)
        self.constraints = CooMatrix.concatenate_entries(self._constraints)
        self.prior_entries = CooMatrix.concatenate_entries(self._blocks)
        entry_counts = [len(block.row) for block in self._blocks]
        self.entry_blocks = np.repeat(np.arange(self.block_count + 1), entry_counts)
        self._stack_blocks()
        self._collect_marginalized_blocks()
        del self._loadings, self._blocks, self._constraints

    def _add_part(self, term: Term, part: KroneckerPart) -> PartLayout:
        """Append the elements, blocks and constraints of `part` to the field, and return their layout."""
        loading, blocks = part.build_loading_matrix(term.loading), part.build_blocks()
        constraints, grounded_indices = part.build_constraints()
        is_kept = np.ones(part.size, bool)
        if part.is_diagonal:
            # A row in a sum counts twice, because its link also loads on the element.
            is_kept = np.bincount(loading.column, 1 + self._is_in_sum[loading.row], part.size) > 1
        first_element, first_block = self.element_count, self.block_count
        latent_indices = np.where(is_kept, first_element + np.cumsum(is_kept) - 1, -1)
        marginalized_loading = CooMatrix.build_identity(0)
        prior_diagonal: np.ndarray = np.empty(0)
        if not is_kept.all():
            prior_diagonal = np.bincount(blocks[0].row, blocks[0].value, part.size)
            marginalized_loading = loading.select_entries(~is_kept[loading.column])
            loading = loading.select_entries(is_kept[loading.column])
            blocks = [blocks[0].select_entries(is_kept[blocks[0].row])]
        self._loadings.append(loading._replace(column=latent_indices[loading.column]))
        self._blocks += [
            CooMatrix(latent_indices[row], latent_indices[column], value) for row, column, value in blocks
        ]
        self._constraints.append(constraints.shift_indices(len(self.grounded_indices), first_element))
        self.grounded_indices = np.append(self.grounded_indices, first_element + grounded_indices)
        self.element_count += int(is_kept.sum())
        self.block_count += len(blocks)
        return PartLayout(part, first_block, latent_indices, marginalized_loading, prior_diagonal)

    def _stack_blocks(self) -> None:
        """Stack the non-zero rows of all blocks vertically, so that one product applies every block."""
        first_rows = np.array([block.row.min(initial=self.size) for block in self._blocks])
        heights = np.maximum([block.row.max(initial=0) + 1 for block in self._blocks] - first_rows, 0)
        row_offsets = np.cumsum(heights) - heights - first_rows
        stacked_rows = self.prior_entries.row + row_offsets[self.entry_blocks]
        self._stacked = self.prior_entries._replace(row=stacked_rows).to_csr(heights.sum(), self.size)
        self._stacked_blocks = np.repeat(np.arange(len(heights)), heights)
        self._stacked_elements = np.arange(heights.sum()) - row_offsets[self._stacked_blocks]

    def _collect_marginalized_blocks(self) -> None:
        """Record the blocks that have marginalized elements, and the row noise that each contributes."""
        layouts = [layout for parts in self.layouts for layout in parts if len(layout.prior_diagonal)]
        row_count = self.model.row_count
        variances = []
        for layout in layouts:
            row, element, value = layout.marginalized_loading
            variances.append(np.bincount(row, value**2 / layout.prior_diagonal[element], row_count))
        self.marginalized_blocks = np.array([layout.first_block for layout in layouts], int)
        """The indices of the blocks that have marginalized elements."""
        self.marginalized_counts = np.array([(layout.latent_indices < 0).sum() for layout in layouts])
        """The number of marginalized elements in each of those blocks."""
        self.marginalized_variances = np.array(variances).reshape(len(layouts), row_count)
        """The variance that each of those blocks adds to each row at weight 1. Shape (blocks, rows)."""

    def compute_block_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return `left`′·Bₖ·`right` for each block k, with shape (block_count + 1,)."""
        products = left[self._stacked_elements] * (self._stacked @ right)
        return np.bincount(self._stacked_blocks, products, self.block_count + 1)

    def multiply_blocks(self, weights: np.ndarray, latent: np.ndarray) -> np.ndarray:
        """Return (Σₖ `weights`[j, k]·Bₖ)·`latent` as column j. The coefficients' block is left out."""
        by_block = np.zeros((self.size, self.block_count + 1))
        by_block[self._stacked_elements, self._stacked_blocks] = self._stacked @ latent
        return by_block[:, :-1] @ weights.T

    def get_element_blocks(self) -> np.ndarray:
        """Return the block of each element of the latent vector. This requires `has_single_blocks`."""
        blocks = np.full(self.size, self.block_count)
        blocks[self._stacked_elements] = self._stacked_blocks
        return blocks

    def get_element_levels(self, role: str) -> np.ndarray:
        """Return each element's level of `role`, "area" or "time", or -1 if its term lacks that factor."""
        levels = np.full(self.size, -1)
        for term, layouts in zip(self.model.terms, self.layouts, strict=True):
            if role not in term.roles:
                continue
            for layout in layouts:
                is_kept = layout.latent_indices >= 0
                part_levels = layout.part.get_element_levels(term.roles.index(role))
                levels[layout.latent_indices[is_kept]] = part_levels[is_kept]
        return levels

    def find_shared_elements(self, *roles: str) -> np.ndarray:
        """Return a mask of the elements whose term is equal in all rows with the same levels of `roles`."""
        is_shared = np.zeros(self.size, bool)
        for term, layouts in zip(self.model.terms, self.layouts, strict=True):
            if term.is_constant_within(*roles):
                for layout in layouts:
                    is_shared[layout.latent_indices[layout.latent_indices >= 0]] = True
        return is_shared

    def extract_coefficients(self, latent: np.ndarray) -> np.ndarray:
        """Return the coefficients minus their prior means, from a latent vector or from columns of them."""
        return self.fixed_transform @ latent[self.fixed_slice]


def _sparsify_design(design: np.ndarray) -> tuple[CooMatrix, np.ndarray]:
    """Return a sparse matrix S and a square matrix T with S = `design`·T.

    Centering replaces the zeros of a dummy column by a constant. If the first column is an intercept, it can
    absorb that constant, which restores the zeros.
    """
    transform = np.eye(design.shape[1])
    if design.shape[1] > 1 and (design[:, 0] == 1).all():
        offsets = design.min(0)
        offsets *= (design == offsets).mean(0) >= _MIN_ZERO_FRACTION
        offsets[0] = 0.0
        design, transform[0] = design - offsets, transform[0] - offsets
    return CooMatrix.from_matrix(design), transform
