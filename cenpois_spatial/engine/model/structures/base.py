"""The base classes of structures. A new structure defines `name`, `description_template` and `precision`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import sparse

from cenpois_spatial.engine.linalg.coo_matrix import CooMatrix
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.priors import Hyperparameter, TermPriors

# Every subclass of `Structure` that defines `name`, by that name.
STRUCTURES: dict[str, type[Structure]] = {}
# Up to this many levels, a reduced basis always imposes a sum to zero, in place of an explicit constraint.
MAX_REDUCED_BASIS_LEVELS = 32

type Values = np.ndarray | float
"""A quantity at each of several values of the hyperparameters, or a constant."""


class Domain(NamedTuple):
    """The levels of one column, on which a structure is defined."""

    labels: Sequence[Any]
    fitted_count: int
    """The number of levels with data, which come first and are sorted. The others do not affect the fit."""
    role: Literal["area", "time"] | None = None
    positions: np.ndarray = np.empty(0)
    """The coordinate of each level, for an ordered column."""
    period: float = np.inf
    """The length of one cycle, in the units of `positions`."""
    graph: Graph | None = None

    @property
    def size(self) -> int:
        return len(self.labels)


class Part(NamedTuple):
    """An independent Gaussian summand of a structure, with the effects `basis @ z`.

    On the subspace `constraints @ z = 0`, the precision of z is a weighted sum of `blocks`. Adding levels to
    the domain only appends elements to z.
    """

    basis: sparse.csr_array
    blocks: Sequence[CooMatrix]
    level: np.ndarray
    """The index of the level that each element of z is associated with."""
    constraints: CooMatrix = CooMatrix.build_identity(0)
    grounded: np.ndarray = np.empty(0, int)
    """One element for each constraint, such that the precision of the other elements is positive definite."""

    @classmethod
    def from_blocks(cls, size: int, *blocks: CooMatrix) -> Part:
        """Return a part with the identity basis, which has one element for each of `size` levels."""
        indptr = np.arange(size + 1, dtype=np.int32)
        levels = indptr[:-1]
        return cls(sparse.csr_array((np.ones(size), levels, indptr), shape=(size, size)), blocks, levels)

    @property
    def size(self) -> int:
        return len(self.level)

    @property
    def rank(self) -> int:
        return self.size - len(self.grounded)


class Structure:
    """A Gaussian distribution of effects on the levels of a domain, with variances of about 1.

    It is a sum of parts. Methods that take `*values` or `*thetas` take one array for each of `hypers`, and
    work elementwise.
    """

    name: ClassVar[str]
    """The name of the structure in a formula."""
    description_template: ClassVar[str]
    """A phrase for lay readers on how the effects vary, with {} for the column."""
    support: ClassVar[Literal["levels", "line", "circle", "steps", "map"]] = "levels"
    """The type of domain: unordered, a real line, a circle, equally spaced steps, or a graph of areas."""
    min_levels: ClassVar[int] = 1
    has_free_slope: ClassVar[bool] = False
    """Whether it leaves the linear trend to other terms. It is then interpolated between its levels."""
    has_noise: ClassVar[bool] = False
    """Whether each level's effect has an unstructured component."""
    has_scale: ClassVar[bool] = False
    """Whether its hyperparameters replace the term's σ."""
    hypers: Sequence[Hyperparameter] = ()
    constraint_count = 0
    """The number of explicit constraints that it prefers to a reduced basis."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            STRUCTURES[cls.name] = cls

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        self.domain = domain

    def build_precision(self) -> sparse.sparray | np.ndarray:
        """Return the precision of the effects, for a structure with one part and no hyperparameters."""
        raise NotImplementedError

    def build_parts(self, is_constrained: bool) -> list[Part]:
        """Return the parts. They may have explicit constraints only if `is_constrained`."""
        return [Part.from_blocks(self.domain.size, CooMatrix.from_matrix(self.build_precision()))]

    def compute_weights(self, *values: np.ndarray) -> Sequence[Sequence[Values]]:
        """Return the weights of each part's blocks. They may be negative."""
        return [[1.0]]

    def compute_log_dets(self, ranks: Sequence[int], *values: np.ndarray) -> Sequence[Values]:
        """Return the log determinant of each part's precision up to a constant, given the parts' `ranks`."""
        weights = self.compute_weights(*values)
        return [rank * np.log(weight) for rank, (weight,) in zip(ranks, weights, strict=True)]

    def compute_variances(self, *values: np.ndarray) -> Sequence[Values]:
        """Return variance components in which the covariance is nearly linear.

        There is one more than there are hyperparameters. With `has_scale` there are equally many, and those
        that `find_covariance_indices` lists are covariances.
        """
        return [1 / weight for (weight,) in self.compute_weights(*values)]

    def find_covariance_indices(self) -> list[tuple[int, int, int]]:
        """Return the indices in `compute_variances` of each covariance and of its two variances."""
        return []

    def compute_hyper_marginals(self, *thetas: np.ndarray) -> list[tuple[Hyperparameter, np.ndarray]]:
        """Return each reported hyperparameter with its θ."""
        return list(zip(self.hypers, thetas, strict=True))


class SumToZero(Structure):
    """Effects that are orthogonal, over the fitted levels, to the polynomials of degree below `order`."""

    order: ClassVar[int] = 1
    min_levels = 2

    def __init__(self, domain: Domain, priors: TermPriors) -> None:
        super().__init__(domain, priors)
        # Close positions make a basis of second differences as ill-conditioned as many positions do.
        positions = domain.positions[: domain.fitted_count]
        step_count = (
            np.ptp(positions) / np.diff(positions).min() if self.order > 1 else domain.fitted_count - 1
        )
        self.constraint_count = self.order if round(step_count) >= MAX_REDUCED_BASIS_LEVELS else 0

    def build_parts(self, is_constrained: bool) -> list[Part]:
        size, fitted_count, order = self.domain.size, self.domain.fitted_count, self.order
        precision = CooMatrix.from_matrix(self.build_precision())
        positions = self.domain.positions[:fitted_count] if order > 1 else np.arange(fitted_count)
        if is_constrained:
            constraints = (
                build_polynomial_basis(positions, order).T if order > 1 else np.ones((1, fitted_count))
            )
            grounded = np.array([0, fitted_count - 1] if order > 1 else [fitted_count // 2])
            part = Part.from_blocks(size, precision)
            return [part._replace(constraints=CooMatrix.from_matrix(constraints), grounded=grounded)]
        # The difference matrix annihilates those polynomials, so its rows span their orthogonal complement.
        fitted_basis = build_difference_matrix(positions, order).transpose()
        unfitted_basis = CooMatrix.build_identity(size - fitted_count).shift_indices(
            fitted_count, fitted_count - order
        )
        basis = CooMatrix.concatenate_entries([fitted_basis, unfitted_basis]).to_csr(size, size - order)
        return [Part(basis, [project_precision(precision, basis)], np.arange(order, size))]


def project_precision(precision: CooMatrix, basis: sparse.csr_array) -> CooMatrix:
    """Return basis'·precision·basis, the precision of z if the effects `basis @ z` have `precision`."""
    size = basis.shape[0]
    return CooMatrix.from_matrix(basis.T.tocsr() @ (precision.to_csr(size, size) @ basis))


def build_polynomial_basis(positions: np.ndarray, order: int) -> np.ndarray:
    """Return orthonormal columns that span the polynomials in `positions` of degree below `order`."""
    return np.linalg.qr(np.vander(positions - positions.mean(), order))[0]


def build_difference_matrix(positions: np.ndarray, order: int) -> CooMatrix:
    """Return the matrix of changes in value (`order` 1) or in slope (`order` 2) at sorted `positions`."""
    if order == 1:
        ones = np.ones(len(positions) - 1)
        diagonals = [-ones, ones]
    else:
        inverse_gaps = 1 / np.diff(positions)
        diagonals = [inverse_gaps[:-1], -inverse_gaps[:-1] - inverse_gaps[1:], inverse_gaps[1:]]
    return CooMatrix.concatenate_entries(
        CooMatrix.from_diagonal(diagonal).shift_indices(0, offset)
        for offset, diagonal in enumerate(diagonals)
    )
