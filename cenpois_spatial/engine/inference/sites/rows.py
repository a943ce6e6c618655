"""Site updates for independent rows: the Laplace approximation to start, and then moment matching.

`likelihood_values` are the values of the likelihood's hyperparameters, such as the dispersion.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cenpois_spatial.engine.inference.links import Links
from cenpois_spatial.engine.inference.sites.tilting import (
    RowLikelihood,
    TiltedMoments,
    compute_tilted_moments,
)
from cenpois_spatial.engine.inference.system import Moments, Sites
from cenpois_spatial.engine.model.model import Model

# The floor of an extrapolated site precision, as a multiple of a positive or a negative matched precision.
_POSITIVE_PRECISION_FLOOR, _NEGATIVE_PRECISION_FLOOR = 0.2, 2

type LogNormalizer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], float]


class MomentMatch(NamedTuple):
    """The result of matching the tilted moments of all rows."""

    sites: Sites
    """The updated sites."""
    log_normalizer: float
    """log E[likelihood / old sites] under the current Gaussian, with the sites scaled to 1 at its mean."""
    tilted: TiltedMoments
    """The tilted moments of each row."""
    member_precision: np.ndarray = np.empty(0)
    """For each row in a sum, the precision that its site and its links together give its η."""
    entry_log_weights: np.ndarray = np.empty(0)
    """For each entry of the `SumTree`, its log posterior probability minus its own log normalizer."""


class RowSiteUpdater:
    """The site updates of a model whose counts are independent given η.

    Attributes
    ----------
    prior_mean_eta : ndarray of shape (rows,)
        The prior mean of the linear predictor, from which η is measured.
    offset : ndarray of shape (rows,)
        The log mean of each count at η = 0.
    is_independent : ndarray of shape (rows,)
        Whether the row's likelihood is a separate factor, which is so unless the row is in a sum.
    """

    links: Links | None = None

    def __init__(self, model: Model) -> None:
        self.model = model
        self.prior_mean_eta = model.design @ model.prior_mean
        self.offset = model.log_exposure + self.prior_mean_eta
        self.is_independent = np.ones(model.row_count, bool)
        self._likelihood_cache: dict[str, tuple[tuple[float, ...], RowLikelihood]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the cache, whose code addresses are valid in this process only."""
        return self.__dict__ | {"_likelihood_cache": {}}

    def _get_cached_likelihood(
        self, key: str, likelihood_values: Sequence[float], build: Callable[[], RowLikelihood]
    ) -> RowLikelihood:
        """Return the likelihood cached under `key`. Call `build` if `likelihood_values` have changed."""
        cached = self._likelihood_cache.get(key)
        if cached is None or cached[0] != tuple(likelihood_values):
            cached = self._likelihood_cache[key] = tuple(likelihood_values), build()
        return cached[1]

    def get_row_likelihood(self, likelihood_values: Sequence[float]) -> RowLikelihood:
        """Return the likelihood of all rows. It is flat for a row that is not independent."""
        model, is_independent = self.model, self.is_independent
        return self._get_cached_likelihood(
            "rows",
            likelihood_values,
            lambda: self.build_likelihood(
                model.low * is_independent, np.where(is_independent, model.high, np.inf), likelihood_values
            ),
        )

    def build_likelihood(
        self,
        low: np.ndarray,
        high: np.ndarray,
        likelihood_values: Sequence[float],
        rows: np.ndarray | slice = slice(None),
    ) -> RowLikelihood:
        """Return the likelihood that the counts of `rows` lie between `low` and `high`."""
        family, arguments = self.model.likelihood, (low, high, self.model.exposure[rows], likelihood_values)
        table = np.ascontiguousarray(family.build_row_table(*arguments), float)
        bounds = np.ascontiguousarray(family.compute_quadrature_bounds(*arguments), float)
        return RowLikelihood(family.log_prob_address, table, bounds, self.offset[rows])

    def compute_initial_eta(self) -> np.ndarray:
        """Return an estimate of η from each row's count alone, shrunk toward the prior mean."""
        model, prior_mean = self.model, self.prior_mean_eta
        return (
            model.likelihood.compute_initial_eta(model.low, model.high, model.exposure, prior_mean)
            - prior_mean
        )

    def compute_laplace_sites(self, likelihood_values: Sequence[float], eta: np.ndarray) -> Sites:
        """Return the sites that equal the second-order Taylor expansion of the log likelihood at `eta`."""
        model = self.model
        table = model.likelihood.build_row_table(model.low, model.high, model.exposure, likelihood_values)
        score, curvature = model.likelihood.compute_derivatives(self.offset + eta, table)
        return Sites(curvature, score + curvature * eta)

    def match_moments(
        self, likelihood_values: Sequence[float], moments: Moments, sites: Sites
    ) -> MomentMatch:
        """Return the sites that give each marginal its tilted mean and variance, with precisions ≥ 0."""
        likelihood, slope = (
            self.get_row_likelihood(likelihood_values),
            self.compute_site_slopes(sites, moments),
        )
        tilted = compute_tilted_moments(likelihood, moments.mean, moments.variance, slope, sites.precision)
        precision = np.maximum(tilted.precision, 0.0)
        matched_sites = Sites(precision, tilted.slope + precision * moments.mean)
        return MomentMatch(matched_sites, float(tilted.log_normalizer.sum()), tilted)

    def compute_site_slopes(self, sites: Sites, moments: Moments) -> np.ndarray:
        """Return the derivative of the log `sites` in each row's η, at `moments.mean`."""
        return sites.shift - sites.precision * moments.mean

    def clamp_precisions(self, sites: Sites, matched_sites: Sites, moments: Moments) -> Sites:
        """Return the extrapolated `sites` with no precision far below that of `matched_sites`.

        The slopes at `moments.mean` do not change.
        """
        matched = matched_sites.precision
        floor = np.minimum(_POSITIVE_PRECISION_FLOOR * matched, _NEGATIVE_PRECISION_FLOOR * matched)
        increase = np.maximum(floor - sites.precision, 0.0)
        return sites._replace(
            precision=sites.precision + increase, shift=sites.shift + increase * moments.mean
        )

    def get_marginal_site_precision(self, sites: Sites, match: MomentMatch) -> np.ndarray:
        """Return each row's marginal precision minus that of its cavity."""
        return sites.precision

    def make_log_normalizer(
        self, likelihood_values: Sequence[float], match: MomentMatch, rows: np.ndarray
    ) -> LogNormalizer:
        """Return a function from the arrays of `compute_tilted_moments` to the log normalizer of `rows`."""
        likelihood = self.get_row_likelihood(likelihood_values).select_rows(rows)
        return lambda *arrays: compute_tilted_moments(likelihood, *arrays).log_normalizer.sum()
