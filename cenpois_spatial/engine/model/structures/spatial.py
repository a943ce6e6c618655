"""Structures on the areas of a map."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.priors import TermPriors
from cenpois_spatial.engine.model.structures.base import (
    MAX_REDUCED_BASIS_LEVELS,
    Domain,
    Part,
    Structure,
    Values,
    project_precision,
)

# On a planar map, a typical high-frequency eigenvalue of the Laplacian is this multiple of the mean degree.
_HIGH_FREQUENCY_FACTOR = 1.2


class GraphStructure(Structure):
    """The base class of the structures whose levels are the nodes of `graph`."""

    support = "map"

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        assert domain.graph is not None
        self.graph = domain.graph


class Icar(GraphStructure):
    """The intrinsic conditional autoregression.

    Each connected component is scaled and sums to zero. Each one but the largest then adds a standard normal
    intercept.
    """

    name = "icar"
    description_template = "by {}, like its neighbours"

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        self._is_large_component = self.graph.component_sizes > MAX_REDUCED_BASIS_LEVELS
        self.constraint_count = int(self._is_large_component.sum())

    def build_parts(self, is_constrained: bool) -> list[Part]:
        """Return one part with three groups of elements.

        They are the nodes of the components that have an explicit constraint, the edges of a spanning tree
        of each other component, and the intercepts.
        """
        graph, laplacian = self.graph, self.graph.scaled_laplacian
        has_constraint = self._is_large_component & is_constrained
        is_constrained_node = has_constraint[graph.component]
        nodes = np.flatnonzero(is_constrained_node)
        node_elements, ones = np.arange(len(nodes)), np.ones(len(nodes))
        basis, levels = CooMatrix(nodes, node_elements, ones), nodes
        if (graph.component_sizes[~has_constraint] > 1).any():
            tree_basis, edge_levels = self._build_tree_basis(laplacian, ~is_constrained_node)
            basis = CooMatrix.concatenate_entries([basis, tree_basis.shift_indices(0, len(nodes))])
            levels = np.concatenate([nodes, edge_levels])
            precision = project_precision(laplacian, basis.to_csr(graph.size, len(levels)))
        else:
            element_of_node = np.cumsum(is_constrained_node) - 1
            row, column, value = laplacian.select_entries(is_constrained_node[laplacian.row])
            precision = CooMatrix(element_of_node[row], element_of_node[column], value)
        offset, intercept_count = len(levels), len(graph.component_sizes) - 1
        basis = CooMatrix.concatenate_entries([basis, self._build_intercept_basis().shift_indices(0, offset)])
        precision = CooMatrix.concatenate_entries(
            [precision, CooMatrix.build_identity(intercept_count).shift_indices(offset, offset)]
        )
        constraint_of_component = np.cumsum(has_constraint) - 1
        part = Part(
            basis=basis.to_csr(graph.size, offset + intercept_count),
            blocks=[precision],
            level=np.concatenate([levels, np.delete(graph.roots, graph.main_component)]),
            constraints=CooMatrix(constraint_of_component[graph.component[nodes]], node_elements, ones),
            grounded=np.searchsorted(nodes, graph.roots[has_constraint]),
        )
        return [part]

    def _build_tree_basis(self, laplacian: CooMatrix, node_mask: np.ndarray) -> tuple[CooMatrix, np.ndarray]:
        """Return a basis that sums to zero on each component in `node_mask`, and a node for each column.

        Each column is +1 and −1 at the two ends of an edge of a spanning tree.
        """
        edges = laplacian.select_entries(node_mask[laplacian.row] & (laplacian.row > laplacian.column))
        tree = minimum_spanning_tree(abs(edges.to_csr(self.graph.size, self.graph.size)))
        heads, tails, _ = CooMatrix.from_matrix(tree)
        columns, ones = np.arange(len(heads)), np.ones(len(heads))
        return CooMatrix.concatenate_entries(
            [CooMatrix(heads, columns, ones), CooMatrix(tails, columns, -ones)]
        ), heads

    def _build_intercept_basis(self) -> CooMatrix:
        """Return an indicator column for each component but the main one."""
        component, main_component = self.graph.component, self.graph.main_component
        nodes = np.flatnonzero(component != main_component)
        return CooMatrix(nodes, component[nodes] - (component[nodes] > main_component), np.ones(len(nodes)))


class Bym2(Icar):
    """The mixture √φ·icar + √(1 − φ)·iid (Riebler and others, 2016)."""

    name = "bym2"
    description_template = "by {}, partly like its neighbours"
    has_noise = True

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        self.hypers = [priors.make_mixing_proportion(lambda: self.graph.icar_spectrum)]

    def build_parts(self, is_constrained: bool) -> list[Part]:
        """Return the ICAR part and the independent part."""
        independent_part = Part.from_blocks(self.graph.size, CooMatrix.build_identity(self.graph.size))
        return [*super().build_parts(is_constrained), independent_part]

    def compute_weights(self, *values: np.ndarray) -> Sequence[Sequence[Values]]:
        (phi,) = values
        return [[1 / phi], [1 / (1 - phi)]]


class Leroux(GraphStructure):
    """Leroux's model, with precision ρR + (1 − ρ)I for the graph's Laplacian R."""

    name = "leroux"
    description_template = "by {}, partly like its neighbours"
    has_noise = True

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        self.hypers = [priors.make_proportion()]
        self._high_eigenvalue = _HIGH_FREQUENCY_FACTOR * self.graph.degree[self.graph.degree > 0].mean()

    def build_parts(self, is_constrained: bool) -> list[Part]:
        return [
            Part.from_blocks(self.graph.size, self.graph.laplacian, CooMatrix.build_identity(self.graph.size))
        ]

    def compute_weights(self, *values: np.ndarray) -> Sequence[Sequence[Values]]:
        (rho,) = values
        return [[rho, 1 - rho]]

    def compute_log_dets(self, ranks: Sequence[int], *values: np.ndarray) -> Sequence[Values]:
        (rho,), spectrum = values, self.graph.laplacian_spectrum
        range_log_det = np.log1p(np.multiply.outer(rho, spectrum.eigenvalues - 1)) @ spectrum.multiplicity
        # The Laplacian has one zero eigenvalue for each component.
        return [range_log_det + len(self.graph.component_sizes) * np.log1p(-rho)]

    def compute_variances(self, *values: np.ndarray) -> Sequence[Values]:
        """Return the variances of a constant eigenvector and of a typical high-frequency one."""
        (rho,) = values
        return [1 / (1 - rho), 1 / (rho * self._high_eigenvalue + 1 - rho)]
