"""The model in dense algebra, written from its definition. Only `DenseModel.fit_table` calls the package."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

import cenpois_spatial as cp
from tests.support.dense_structures import SIGMA_PRIOR_PPF, build_structure

# The ceiling of a simulated log mean, which keeps it within the range of NumPy's Poisson sampler.
MAX_LOG_MEAN = 25


def build_lattice(row_count, column_count):
    """Return the adjacency matrix of a rectangular grid of areas."""

    def build_path(size):
        return sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(size, size))

    return sparse.kronsum(build_path(column_count), build_path(row_count)).toarray()


def join_components(*components):
    """Return the disjoint union of adjacency matrices. An integer stands for that many isolated areas."""
    blocks = [np.zeros((block, block)) if isinstance(block, int) else block for block in components]
    return block_diag(*blocks)


def censor_counts(table, counts, low, high):
    """Return `table` with the columns y, y_low and y_high. The `counts` from `low` to `high` are censored."""
    is_censored = (low <= counts) & (counts <= high)
    return table.assign(
        y=np.where(is_censored, np.nan, counts),
        y_low=np.where(is_censored, low, counts),
        y_high=np.where(is_censored, high, counts),
    )


def multiply_kronecker(matrices, vectors):
    """Return, for each chain, the Kronecker product of its `matrices` times its row of `vectors`."""
    for matrix in matrices:
        vectors = (matrix @ vectors.reshape(len(vectors), matrix.shape[2], -1)).transpose(0, 2, 1)
    return vectors.reshape(len(vectors), -1)


def add_derived_hypers(terms, hypers):
    """Return `hypers` with the hyperparameters that `terms` derive from them, such as correlations."""
    for term in terms.values():
        for factor in term.factors:
            hypers = hypers | factor.derive_hypers(hypers)
    return hypers


def list_reported_names(hypers):
    """Return the names in `hypers` that a fit reports. The auxiliary ones start with an underscore."""
    return [name for name in hypers if not name.startswith("_")]


class DenseTerm:
    """A term, such as `x:icar(area):rw1(year)`, on the rows of a table.

    Attributes
    ----------
    multiplier : ndarray
        The product of the term's standardized numeric columns in each row.
    unit_scale : float
        The factor that converts an effect per sd of those columns to one per unit.
    effect_indices : ndarray
        The index of each row's effect.
    """

    def __init__(self, formula, suffix, table, is_fitted, adjacency):
        """Parse `formula`. `suffix` ends the names of the term's hyperparameters."""
        self.multiplier, self.unit_scale, self.factors, self.levels = np.ones(len(table)), 1, [], {}
        level_indices = []
        for factor in formula.split(":"):
            structure_name, column = re.fullmatch(r"(?:(\w+)\()?(\w+)\)?", factor).groups()
            values = table[column].to_numpy()
            if structure_name is None and values.dtype.kind in "if":
                is_binary = set(values[is_fitted]) == {0, 1}
                center, sd = (0, 1) if is_binary else (values[is_fitted].mean(), values[is_fitted].std())
                self.multiplier, self.unit_scale = (
                    self.multiplier * (values - center) / sd,
                    self.unit_scale / sd,
                )
                continue
            levels = self.levels[column] = (
                np.arange(len(adjacency)) if column == "area" else np.unique(values)
            )
            has_data = np.isin(levels, values[is_fitted])
            self.factors.append(build_structure(structure_name or "iid", levels, has_data, suffix, adjacency))
            level_indices.append(np.searchsorted(levels, values))
        self.shape = [len(levels) for levels in self.levels.values()]
        self.effect_indices = np.ravel_multi_index(level_indices, self.shape)
        self.sigma_name = None if "corr(" in formula else f"sigma{suffix}"
        self.prior_ppfs = {self.sigma_name: SIGMA_PRIOR_PPF} if self.sigma_name else {}
        for factor in self.factors:
            self.prior_ppfs |= factor.prior_ppfs

    def compute_roots(self, hypers):
        """Return the square root of each factor's covariance, for each chain. The first includes σ."""
        first, *others = (factor.compute_root(hypers) for factor in self.factors)
        return [first * hypers[self.sigma_name][:, None, None] if self.sigma_name else first, *others]

    def build_loading(self):
        """Return the loading matrix, with shape (rows, effects)."""
        row_count = len(self.effect_indices)
        entries = self.multiplier, (np.arange(row_count), self.effect_indices)
        return sparse.csr_array(entries, (row_count, np.prod(self.shape)))

    def compute_covariance(self, hyper_values):
        """Return the prior covariance of the effects, for one value of each hyperparameter."""
        covariance = np.ones((1, 1))
        for root in self.compute_roots({name: np.atleast_1d(value) for name, value in hyper_values.items()}):
            covariance = np.kron(covariance, root[0] @ root[0].T)
        return covariance

    def compute_row_covariance(self, hyper_values):
        """Return the prior covariance of the term's contributions to the rows' η."""
        loading = self.build_loading()
        return loading @ (loading @ self.compute_covariance(hyper_values)).T


def count_normals(roots):
    """Return the number of independent normal variables on which a term with these `roots` depends."""
    return np.prod([root.shape[2] for root in roots])


@dataclass
class DenseModel:
    """A model specification that can be both simulated and passed to `fit_spatial`."""

    adjacency: np.ndarray
    spatial: str | None = "bym2"
    times: Sequence[int] | np.ndarray | None = None
    temporal: str | None = "rw1"
    interaction: str | None = None
    family: str = "poisson"
    terms: Sequence[str] = ()
    """The terms that are written in the formula."""
    departures: Sequence[str] = ()
    """The terms that the fit is expected to add itself."""
    prior_ppfs: Mapping[str, Callable] = field(default_factory=dict)
    """The quantile functions that replace those of the default priors."""

    def get_term_suffixes(self):
        """Return a dict from the formula of each term to the suffix of its hyperparameters' names."""
        suffixes = {f"{self.spatial.replace('besag', 'icar')}(area)": ""} if self.spatial else {}
        if self.times is not None and self.temporal:
            suffixes[f"{self.temporal}(year)"] = "_time"
            if self.interaction:
                space = "icar" if self.interaction in ("III", "IV") else "iid"
                time = self.temporal if self.interaction in ("II", "IV") else "iid"
                suffixes[f"{space}(area):{time}(year)"] = "_interaction"
        formulas = [*self.terms, *self.departures]
        # A product with a second-order walk implies a term for its linear slopes.
        for formula in [*suffixes, *formulas]:
            if (walk := re.search(r"rw2\((\w+)\)", formula)) and formula.count("(") > 1:
                factors = [factor for factor in formula.split(":") if factor != walk[0]]
                formulas.append(":".join(sorted([*factors, walk[1]], key=lambda factor: "(" in factor)))
        return suffixes | {formula: f"[{formula}]" for formula in formulas}

    def build_terms(self, table, is_fitted=None):
        """Return a dict from the formula of each term to its `DenseTerm` on `table`."""
        is_fitted = np.ones(len(table), bool) if is_fitted is None else np.asarray(is_fitted)
        return {
            formula: DenseTerm(formula, suffix, table, is_fitted, self.adjacency)
            for formula, suffix in self.get_term_suffixes().items()
        }

    def collect_prior_ppfs(self, terms):
        """Return the quantile function of each independent hyperparameter, auxiliary ones included."""
        ppfs = {name: ppf for term in terms.values() for name, ppf in term.prior_ppfs.items()}
        if self.family == "negbin":
            ppfs["alpha"] = lambda p: SIGMA_PRIOR_PPF(p) ** 2
        return ppfs | self.prior_ppfs

    def build_table(self, strata=1, **other_levels):
        """Return a table with one row for each area, time, stratum and level of any other columns."""
        levels = {"area": range(len(self.adjacency)), "year": [0] if self.times is None else self.times}
        levels |= {"group": range(strata) if isinstance(strata, int) else strata, **other_levels}
        return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)

    def simulate_counts(self, table, log_mean, rng, hyper_values=None):
        """Return the counts, the terms' contribution to η, and the values of the hyperparameters.

        Those absent from `hyper_values` are drawn from their priors. A key such as "sigma" also sets every
        "sigma[...]".
        """
        terms, overrides = self.build_terms(table), hyper_values or {}
        prior_draws = {name: ppf(rng.random(1)) for name, ppf in self.collect_prior_ppfs(terms).items()}
        hypers = {
            name: np.atleast_1d(overrides.get(name, overrides.get(name.split("[")[0], value)))
            for name, value in add_derived_hypers(terms, prior_draws).items()
        }
        effects = np.zeros(len(table))
        for term in terms.values():
            roots = term.compute_roots(hypers)
            normals = rng.standard_normal((1, count_normals(roots)))
            effects += term.multiplier * multiply_kronecker(roots, normals)[0, term.effect_indices]
        true_values = {name: hypers[name].item() for name in list_reported_names(hypers)}
        mean = np.exp(np.minimum(np.asarray(log_mean) + effects, MAX_LOG_MEAN))
        if self.family == "binomial":
            trials = table["exposure"].to_numpy()
            return rng.binomial(trials.astype(int), expit(np.log(mean / trials))), effects, true_values
        if self.family == "negbin":
            mean = mean * rng.gamma(1 / true_values["alpha"], true_values["alpha"], len(mean))
        return rng.poisson(mean), effects, true_values

    def fit_table(self, table, formula, **options):
        """Return the package's fit of this model to `table`, with `terms` appended to `formula`."""
        if self.times is not None:
            options |= {"time": "year", "temporal": self.temporal, "interaction": self.interaction}
        options["population" if self.family == "binomial" else "expected"] = "exposure"
        options.setdefault("departures", "auto" if self.departures else None)
        return cp.fit_spatial(
            pd.DataFrame({"area": range(len(self.adjacency))}),
            " + ".join([formula, *self.terms]),
            data=table,
            area="area",
            graph=sparse.csr_array(self.adjacency),
            spatial=self.spatial,
            family=self.family,
            progress=False,
            **options,
        )
