"""The covariance structures in dense algebra, written from their definitions without the package's code.

`is_fitted` marks the levels that have data. `hypers` maps each hyperparameter's name to one value per chain.
"""

from itertools import combinations

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

# The quantile function of the default prior of a standard deviation: exponential, with P(σ > 1) = 0.01.
SIGMA_PRIOR_PPF = stats.expon(scale=1 / np.log(100)).ppf
# Singular values of a Laplacian below this fraction of the largest belong to its null space.
NULL_SPACE_TOLERANCE = 1e-11
MONTHS_PER_YEAR = 12


def build_laplacian(adjacency):
    return np.diag(adjacency.sum(1)) - adjacency


def scale_covariance(covariance, is_fitted=slice(None)):
    """Return `covariance` divided by the geometric mean of the fitted levels' variances."""
    return covariance / np.exp(np.log(covariance.diagonal()[is_fitted]).mean())


def build_icar_covariance(adjacency, with_intercepts=True):
    """Return the scaled ICAR covariance, in which an isolated area has variance 1.

    `with_intercepts` gives an independent N(0, 1) intercept to every component but the first of the largest.
    """
    covariance, components = np.zeros(adjacency.shape), connected_components(adjacency)[1]
    sizes = np.bincount(components)
    for component, size in enumerate(sizes):
        block = np.ix_(components == component, components == component)
        if size > 1:
            unscaled = np.linalg.pinv(build_laplacian(adjacency[block]), rtol=NULL_SPACE_TOLERANCE)
            covariance[block] = scale_covariance(unscaled)
        covariance[block] += component != sizes.argmax() if with_intercepts else size == 1
    return covariance


def detrend_covariance(covariance, positions, is_fitted, order):
    """Return the scaled covariance of a process minus its polynomial regression on the fitted levels.

    The polynomial has degree `order` − 1.
    """
    powers, projection = np.vander(positions - positions.mean(), order), np.eye(len(positions))
    projection[:, is_fitted] -= powers @ np.linalg.pinv(powers[is_fitted])
    return scale_covariance(projection @ covariance @ projection.T, is_fitted)


def build_walk_covariance(positions, is_fitted, order):
    """Return the covariance of a random walk of `order` 1 or 2 on unevenly spaced `positions`."""
    differences, variances = np.diff(np.eye(len(positions)), axis=0), np.diff(positions)
    if order == 2:
        differences = np.diff(differences / variances[:, None], axis=0)
        variances = (variances[1:] + variances[:-1]) / 2
    integrator = np.linalg.pinv(differences)
    return detrend_covariance(integrator * variances @ integrator.T, positions, is_fitted, order)


def build_cyclic_covariance(positions, is_fitted, period):
    """Return the covariance of a first-order random walk on a circle of circumference `period`."""
    differences = np.roll(np.eye(len(positions)), 1, axis=1) - np.eye(len(positions))
    spacings = np.diff(positions, append=positions[0] + period)
    covariance = np.linalg.pinv(differences.T / spacings @ differences, rtol=NULL_SPACE_TOLERANCE)
    return detrend_covariance(covariance, positions, is_fitted, 1)


def build_contrast_covariance(is_fitted):
    """Return the covariance of unit-variance effects that sum to zero. Unfitted levels are independent."""
    covariance, count = np.eye(len(is_fitted)), is_fitted.sum()
    covariance[np.ix_(is_fitted, is_fitted)] = (np.eye(count) - 1 / count) / (1 - 1 / count)
    return covariance


def tabulate_phi_prior(adjacency):
    """Return a fine grid of φ, and the cumulative probabilities of its penalized complexity prior."""
    eigenvalues = np.linalg.eigvalsh(build_icar_covariance(adjacency))
    phi = np.linspace(0, 1, 2001)
    excess = np.outer(phi, eigenvalues[eigenvalues > 1e-9] - 1)
    distance = np.sqrt((excess - np.log1p(excess)).sum(1))
    cumulative = -np.expm1(-np.log(2) * distance / distance[len(phi) // 2])
    return phi, cumulative / cumulative[-1]


def compute_square_root(covariance):
    """Return a matrix R of full column rank with R·R′ = `covariance`."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return (eigenvectors * np.sqrt(np.abs(eigenvalues)))[:, eigenvalues > 1e-12 * eigenvalues.max()]


class DenseStructure:
    """A structure with a constant covariance, and the base class of those with hyperparameters."""

    correlation_names = ()

    def __init__(self, covariance):
        self.basis, self.prior_ppfs = compute_square_root(covariance), {}

    def derive_hypers(self, hypers):
        """Return the hyperparameters that are functions of the independent variables in `hypers`."""
        return {}

    def compute_root(self, hypers):
        """Return a square root of the covariance, with shape (chains, levels, independent normals)."""
        return self.basis[None]


class DenseBym2(DenseStructure):
    def __init__(self, adjacency, name):
        icar_root = compute_square_root(build_icar_covariance(adjacency))
        phi, cumulative = tabulate_phi_prior(adjacency)
        self.name, self.prior_ppfs = name, {name: lambda p: np.interp(p, cumulative, phi)}
        self.basis = np.hstack([icar_root, np.eye(len(adjacency))])
        self.is_structured = np.arange(self.basis.shape[1]) < icar_root.shape[1]

    def compute_root(self, hypers):
        phi = hypers[self.name][:, None, None]
        return self.basis * np.sqrt(np.where(self.is_structured, phi, 1 - phi))


class DenseLeroux(DenseStructure):
    def __init__(self, adjacency, name):
        self.name, self.prior_ppfs = name, {name: lambda p: p}
        self.eigenvalues, self.basis = np.linalg.eigh(build_laplacian(adjacency))

    def compute_root(self, hypers):
        rho = hypers[self.name][:, None, None]
        return self.basis / np.sqrt(rho * np.abs(self.eigenvalues) + 1 - rho)


class DenseAutoregression(DenseStructure):
    def __init__(self, steps, name):
        self.name, self.prior_ppfs = name, {name: lambda p: (2 * p - 1) * (1 - 1e-9)}
        self.lags = np.abs(np.subtract.outer(steps, steps))

    def compute_root(self, hypers):
        return np.linalg.cholesky(hypers[self.name][:, None, None] ** self.lags)


class DenseCorrelated(DenseStructure):
    """An unstructured covariance with an LKJ(2) prior on its correlations.

    That prior is the correlation of a Wishart matrix with levels + 3 degrees of freedom, whose Bartlett
    decomposition has independent entries.
    """

    def __init__(self, levels, suffix):
        self.sigma_names = [f"sigma{suffix}[{level}]" for level in levels]
        pairs = combinations(range(len(levels)), 2)
        self.pair_names = {(i, j): f"cor{suffix}[{levels[i]},{levels[j]}]" for i, j in pairs}
        self.correlation_names = list(self.pair_names.values())
        self.bartlett_names = {
            (j, i): f"_{j},{i}{suffix}" for j in range(1, len(levels)) for i in range(j + 1)
        }
        self.prior_ppfs = dict.fromkeys(self.sigma_names, SIGMA_PRIOR_PPF) | {
            name: (stats.chi(len(levels) + 3 - j) if i == j else stats.norm).ppf
            for (j, i), name in self.bartlett_names.items()
        }

    def _build_identities(self, hypers):
        return np.tile(np.eye(len(self.sigma_names)), (len(hypers[self.sigma_names[0]]), 1, 1))

    def derive_hypers(self, hypers):
        factor = self._build_identities(hypers)
        for (j, i), name in self.bartlett_names.items():
            factor[:, j, i] = hypers[name]
        factor /= np.linalg.norm(factor, axis=2, keepdims=True)
        return {name: (factor[:, i] * factor[:, j]).sum(1) for (i, j), name in self.pair_names.items()}

    def compute_root(self, hypers):
        correlations = self._build_identities(hypers)
        for (i, j), name in self.pair_names.items():
            correlations[:, i, j] = correlations[:, j, i] = hypers[name]
        sigmas = np.column_stack([hypers[name] for name in self.sigma_names])
        return sigmas[:, :, None] * np.linalg.cholesky(correlations)


def build_structure(name, levels, is_fitted, suffix, adjacency):
    """Return the structure `name` on the sorted `levels`. `suffix` ends the names of its hyperparameters."""
    match name:
        case "iid":
            return DenseStructure(np.eye(len(levels)))
        case "contrast":
            return DenseStructure(build_contrast_covariance(is_fitted))
        case "rw1" | "rw2":
            return DenseStructure(build_walk_covariance(levels.astype(float), is_fitted, order=int(name[-1])))
        case "cyclic":
            return DenseStructure(build_cyclic_covariance(levels.astype(float), is_fitted, MONTHS_PER_YEAR))
        case "ar1":
            return DenseAutoregression(np.rint(levels / np.diff(levels).min()).astype(int), f"rho{suffix}")
        case "icar":
            return DenseStructure(build_icar_covariance(adjacency))
        case "bym2":
            return DenseBym2(adjacency, f"phi{suffix}")
        case "leroux":
            return DenseLeroux(adjacency, f"rho{suffix}")
        case "corr":
            return DenseCorrelated(levels, suffix)
    raise ValueError(f"unknown structure {name!r}")
