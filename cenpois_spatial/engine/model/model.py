"""The complete model as arrays, which is the input of inference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cenpois_spatial.engine.model.likelihoods import Likelihood
from cenpois_spatial.engine.model.priors import Hyperparameter
from cenpois_spatial.engine.model.sums import NestedSums
from cenpois_spatial.engine.model.terms import Term

# The range of θ within which the variances are positive and finite.
_MIN_THETA, _MAX_THETA = -10, 37


@dataclass(frozen=True)
class Model:
    """A latent Gaussian model of counts, with the linear predictor η = `design` @ β + the terms' effects.

    θ holds the hyperparameters on their probit scales. An argument `theta` has shape
    (point_count, hyper_count), and an argument `columns` has one item for each of `hypers`.
    """

    likelihood: Likelihood
    low: np.ndarray
    high: np.ndarray
    """The inclusive bounds of each count. A row that is only predicted has [0, inf]."""
    exposure: np.ndarray
    design: np.ndarray
    prior_mean: np.ndarray
    prior_sd: float
    """The parameters of the independent normal priors of β."""
    fitted: np.ndarray
    """A mask of the rows that have data."""
    terms: Sequence[Term] = ()
    area: np.ndarray | None = None
    time: np.ndarray | None = None
    """Each row's area and time index, from 0. They guide only the elimination order and the corrections."""
    allows_outliers: bool = False
    sums: NestedSums | None = None
    """The constraints from published totals."""
    published_bounds: tuple[np.ndarray, np.ndarray] | None = None
    """`low` and `high` before the totals narrowed them."""

    @property
    def row_count(self) -> int:
        return len(self.low)

    @property
    def log_exposure(self) -> np.ndarray:
        return np.log(self.exposure)

    @cached_property
    def hypers(self) -> list[Hyperparameter]:
        """The hyperparameters of each term, followed by those of the likelihood."""
        return [*(*term.hypers for term in self.terms), *self.likelihood.hypers]

    def transform_theta(self, theta: np.ndarray) -> list[np.ndarray]:
        """Return the values of each hyperparameter on its natural scale."""
        return [hyper.transform(column) for hyper, column in zip(self.hypers, theta.T, strict=True)]

    def split_by_term[Column](self, columns: Sequence[Column]) -> Iterator[tuple[Term, Sequence[Column]]]:
        """Yield each term with the slice of `columns` that belongs to its hyperparameters."""
        start = 0
        for term in self.terms:
            yield term, columns[start : start + len(term.hypers)]
            start += len(term.hypers)

    def select_likelihood_columns(self, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the items of `columns` that belong to the likelihood's hyperparameters."""
        return list(columns[len(columns) - len(self.likelihood.hypers) :])

    def compute_log_prior(self, theta: np.ndarray) -> np.ndarray:
        """Return the log prior density of each row of `theta`."""
        log_prior = np.zeros(len(theta))
        for hyper, column in zip(self.hypers, theta.T, strict=True):
            log_prior += hyper.compute_log_prior(column)
        return log_prior

    def compute_variances(self, theta: np.ndarray) -> np.ndarray:
        """Return the terms' variance components and the likelihood's values, in the shape of `theta`."""
        values = self.transform_theta(theta.clip(_MIN_THETA, _MAX_THETA))
        variances = [
            *term.compute_variances(*term_values) for term, term_values in self.split_by_term(values)
        ]
        return np.array(variances + self.select_likelihood_columns(values)).T

    def find_covariance_indices(self) -> np.ndarray:
        """Return the columns of `compute_variances` that hold each covariance and its two variances.

        The shape is (3, covariance_count).
        """
        triples = [
            np.add(triple, indices[0])
            for term, indices in self.split_by_term(range(len(self.hypers)))
            for triple in term.find_covariance_indices()
        ]
        return np.array(triples, int).reshape(-1, 3).T

    def compute_hyper_marginals(self, theta: np.ndarray) -> list[tuple[Hyperparameter, np.ndarray]]:
        """Return each reported hyperparameter with its θ. Partial correlations become marginal ones."""
        columns = list(theta.T)
        marginals = [*term.compute_hyper_marginals(*thetas) for term, thetas in self.split_by_term(columns)]
        return [
            *marginals,
            *zip(self.likelihood.hypers, self.select_likelihood_columns(columns), strict=True),
        ]
