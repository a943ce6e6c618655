"""The contribution of links, the rank-one factors of published totals, to the posterior precision.

A link with loadings a on the latent vector adds a·a′ to the precision. A small link is added to the sparse
matrix, like one more row. A large one would make the matrix dense, so it is bordered: it gets an auxiliary
unknown, a multiplier, with a in its row and -1 on the diagonal. The Schur complement then adds the same a·a′.
"""

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.bordered import SparsityPattern
from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.linalg.gram import Gram, find_gram_entries
from cenpois_spatial.engine.linalg.ragged import concatenate_ranges
from cenpois_spatial.engine.model.model import Model

# A link that spans more areas than this is bordered.
_MAX_UNBORDERED_AREAS = 10
# The border is dense, so only this many links are bordered: those that span the most areas.
_MAX_BORDERED_LINKS = 300


class Links:
    """The rows that each link couples.

    Attributes
    ----------
    link_indices, row_indices : ndarray of shape (link loadings,)
        The link and the row of each entry of `Sites.link_loading`, sorted by link.
    is_bordered : ndarray of shape (links,)
        Whether the link has a multiplier in the border.
    """

    def __init__(self, model: Model, link_indices: np.ndarray, row_indices: np.ndarray) -> None:
        self.link_indices, self.row_indices, self._row_count = link_indices, row_indices, model.row_count
        self.is_bordered = np.zeros(link_indices[-1] + 1, bool)
        if model.terms:
            area = np.arange(model.row_count) if model.area is None else model.area
            link_area_pairs = np.unique(link_indices * model.row_count + area[row_indices])
            area_counts = np.bincount(link_area_pairs // model.row_count)
            bordered_count = min(_MAX_BORDERED_LINKS, (area_counts > _MAX_UNBORDERED_AREAS).sum())
            self.is_bordered[np.argsort(-area_counts, kind="stable")[:bordered_count]] = True

    def compute_row_shifts(self, link_loading: np.ndarray, link_center: np.ndarray) -> np.ndarray:
        """Return the links' contribution to each row's shift, Σ loading × center, with shape (rows,)."""
        return np.bincount(self.row_indices, link_loading * link_center[self.link_indices], self._row_count)


class LatentLinks:
    """The map from the links' loadings on the rows to their entries in the posterior precision.

    Pass `list_entries()` to a `SparsityPattern`, and that pattern to `bind_pattern`, before any other call.
    """

    def __init__(self, links: Links, row_loading: sparse.csr_array, first_multiplier: int) -> None:
        """Expand each link's rows into latent elements. Number the multipliers from `first_multiplier`."""
        self._is_bordered, latent_size = links.is_bordered, row_loading.shape[1]
        entry_counts = np.diff(row_loading.indptr)[links.row_indices]
        entries = concatenate_ranges(row_loading.indptr[links.row_indices], entry_counts)
        # Each product of a link's loading and an entry of `row_loading` adds to one (link, element) pair.
        self._source_indices = np.repeat(np.arange(len(entry_counts)), entry_counts)
        self._row_loadings = row_loading.data[entries]
        pair_keys, self._pair_indices = np.unique(
            links.link_indices[self._source_indices] * latent_size + row_loading.indices[entries],
            return_inverse=True,
        )
        link, element = np.divmod(pair_keys, latent_size)
        self._is_sparse_pair = ~links.is_bordered[link]
        sparse_pairs = CooMatrix(link, element, np.ones(len(link))).select_entries(self._is_sparse_pair)
        self._sparse_pattern = sparse_pairs.to_csr(len(links.is_bordered), latent_size)
        multipliers = first_multiplier + np.cumsum(links.is_bordered) - 1
        self._multipliers = multipliers[links.is_bordered]
        self._border_entries = multipliers[link[~self._is_sparse_pair]], element[~self._is_sparse_pair]

    def list_entries(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the (rows, columns) of the precision's entries that the links need."""
        return [find_gram_entries(self._sparse_pattern), self._border_entries]

    def bind_pattern(self, pattern: SparsityPattern) -> None:
        """Look up the storage indices of the links' entries in `pattern`."""
        self._gram = Gram(self._sparse_pattern, pattern)
        self._border_indices = pattern.find_entry_indices(*self._border_entries)
        self._diagonal_indices = pattern.find_entry_indices(self._multipliers, self._multipliers)

    def _compute_latent_loading(self, link_loading: np.ndarray) -> np.ndarray:
        """Return the loading of each (link, element) pair."""
        products = link_loading[self._source_indices] * self._row_loadings
        return np.bincount(self._pair_indices, products, len(self._is_sparse_pair))

    def add_to_precision(self, values: np.ndarray, link_loading: np.ndarray) -> None:
        """Add the links to `values`, the stored entries of the precision, in place."""
        latent_loading = self._compute_latent_loading(link_loading)
        self._gram.add_to(values, np.ones(len(self._is_bordered)), latent_loading[self._is_sparse_pair])
        values[self._border_indices] = latent_loading[~self._is_sparse_pair]
        values[self._diagonal_indices] = -1.0

    def compute_variances(self, selected_inverse: np.ndarray, link_loading: np.ndarray) -> np.ndarray:
        """Return the posterior variance of each link's Σ loading·η, with shape (links,)."""
        sparse_loading = self._compute_latent_loading(link_loading)[self._is_sparse_pair]
        variances = self._gram.compute_diagonal(selected_inverse, sparse_loading)
        variances[self._is_bordered] = 1 + selected_inverse[self._diagonal_indices]
        return variances
