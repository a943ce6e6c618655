"""Metropolis-Hastings sampling of the censored Poisson regression."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import validate_size
from cenpois_spatial._utils.progress import show_progress
from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.analyses.comparison.arguments import prepare_fixed_effects_problem
from cenpois_spatial.analyses.comparison.convergence import compute_diagnostics
from cenpois_spatial.analyses.comparison.mle import LOWER_PROBABILITY, UPPER_PROBABILITY
from cenpois_spatial.analyses.comparison.regression import CensoredRegression
from cenpois_spatial.analyses.comparison.result_tables import format_number
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.engine.model.priors import Priors
from cenpois_spatial.errors import ConvergenceError
from cenpois_spatial.results.measures import build_summary_table

# The convergence criteria, which every coefficient must meet.
_MAX_R_HAT = 1.05
_MIN_EFFECTIVE_SAMPLE_SIZE = 100
# The minimum length of a chain, for its diagnostics, and the number of initial states that it discards.
_MIN_DRAWS = 50
_BURN_IN = 100
# The limit of chains × draws × coefficients, which is 400 MB of floats.
_MAX_DRAW_VALUES = 50_000_000

# The proposal's degrees of freedom are this plus the number of coefficients.
_BASE_DEGREES_OF_FREEDOM = 4
# A round of tuning draws the base number of candidates, and more for each coefficient.
_MAX_TUNING_ROUNDS = 6
_BASE_TUNING_DRAWS = 500
_TUNING_DRAWS_PER_COEFFICIENT = 20
# Tuning stops when the effective sample size of the weighted candidates exceeds this fraction of them.
_TARGET_EFFECTIVE_FRACTION = 0.6


@dataclass(frozen=True, repr=False)
class Chains:
    """The result of `fit_mcmc`.

    Attributes
    ----------
    fixed : DataFrame
        The posterior summary of each coefficient, with its `r_hat` and effective sample size `ess`.
    draws : DataFrame of shape (chains × draws, coefficients)
        The draws after burn-in, indexed by chain and draw.
    acceptance : float
        The fraction of the candidates that were accepted.
    """

    fixed: pd.DataFrame
    draws: pd.DataFrame
    acceptance: float

    def __repr__(self) -> str:
        return (
            f"Censored Poisson regression: {len(self.draws):,} Metropolis-Hastings draws, "
            f"{self.acceptance:.0%} accepted\n\n{self.fixed.to_string(float_format=format_number)}"
        )


def fit_mcmc(
    data: pd.DataFrame,
    formula: str,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int | np.random.Generator | None = 0,
    progress: bool | str = "auto",
    **options: Any,
) -> Chains:
    """Sample the posterior that `fit_regression` approximates, by Metropolis-Hastings.

    The algorithm is the independence sampler of Yu (2018, Appendix A). Its proposal is a multivariate t
    distribution at the posterior mode, which is tuned before the chains start.

    Parameters
    ----------
    data : DataFrame
        One row per count.
    formula : str
        The fixed effects, such as ``"deaths ~ age + poverty"``. Latent terms are not supported.
    priors : dict, optional
        The prior standard deviation of the coefficients, such as ``{"fixed": 1.0}``.
    draws : int, default 1000
        The number of draws to keep from each chain, at least 50.
    chains : int, default 4
        The number of chains.
    seed : int, Generator or None, default 0
        The source of random numbers. None gives a different result at each call.
    progress : bool or "auto"
        Whether to show a progress bar, as in `fit_spatial`.
    **options
        `population`, `expected`, `exposure_unit`, `censoring`, `blank` and `markers`, as in
        `fit_regression`.

    Returns
    -------
    Chains
        The posterior summary (`fixed`), the `draws` and the `acceptance` rate.

    Raises
    ------
    DataError
        For invalid or ambiguous input.
    ConvergenceError
        If any R-hat is above 1.05 or any effective sample size is below 100.
    """
    draw_count = validate_integer("draws", draws, _MIN_DRAWS)
    chain_count = validate_integer("chains", chains, 1)
    prior_overrides = Priors(priors)
    prior_sd = prior_overrides.get_coefficient_sd()
    prior_overrides.validate_all_used(["fixed"])
    problem = prepare_fixed_effects_problem(data, formula, **options)
    value_count = draw_count * chain_count * len(problem.design.names)
    validate_size(value_count, _MAX_DRAW_VALUES, "values drawn", "Reduce draws= or chains=.")
    with show_progress(progress, "Sampling", "draws") as advance_progress:
        rng = np.random.default_rng(seed)
        return sample_posterior(problem, prior_sd, rng, draw_count, chain_count, advance_progress)


def sample_posterior(
    problem: Problem,
    prior_sd: float,
    rng: np.random.Generator,
    draw_count: int = 1000,
    chain_count: int = 4,
    on_draw: Callable[[], object] = lambda: None,
) -> Chains:
    """Run the chains for the coefficients of `problem`, calling `on_draw` for each candidate."""
    proposal = _Proposal(CensoredRegression(problem, prior_sd), rng, on_draw)
    proposal.tune_moments()
    draws = np.empty((chain_count, draw_count, len(problem.design.names)))
    accepted_count = 0
    for chain in draws:
        candidates, log_weights = proposal.draw_candidates(_BURN_IN + draw_count)
        states = _select_states(log_weights, rng)
        chain[:] = candidates[states[_BURN_IN:]] @ problem.design.to_user_units.T
        accepted_count += len(np.unique(states[_BURN_IN - 1 :])) - 1
    return _summarise_chains(draws, problem.design.names, accepted_count / (chain_count * draw_count))


def _summarise_chains(draws: np.ndarray, names: list[str], acceptance: float) -> Chains:
    """Summarise `draws`, of shape (chains, draws, coefficients), or raise `ConvergenceError`."""
    r_hat, ess = np.array([compute_diagnostics(term_draws) for term_draws in np.moveaxis(draws, 2, 0)]).T
    if not (r_hat.max() <= _MAX_R_HAT and ess.min() >= _MIN_EFFECTIVE_SAMPLE_SIZE):
        raise ConvergenceError(
            f"The chains did not mix: the largest R-hat is {r_hat.max():.2f}, {names[ess.argmin()]} has "
            f"{ess.min():.0f} effective draws, and {acceptance:.0%} of the candidates were accepted. "
            "Increase draws= in fit_mcmc, or use fit_regression.",
            code="chains_not_mixed",
        )
    chain_count, draw_count, coefficient_count = draws.shape
    pooled_draws = draws.reshape(-1, coefficient_count)
    quantiles = np.quantile(pooled_draws, [LOWER_PROBABILITY, 0.5, UPPER_PROBABILITY], axis=0)
    summary = np.column_stack([pooled_draws.mean(axis=0), pooled_draws.std(axis=0, ddof=1), *quantiles])
    index = pd.MultiIndex.from_product([range(chain_count), range(draw_count)], names=["chain", "draw"])
    return Chains(
        fixed=build_summary_table(summary, names).assign(r_hat=r_hat, ess=ess),
        draws=pd.DataFrame(pooled_draws, index, names),
        acceptance=acceptance,
    )


def _select_states(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the index of the candidate that is the chain's state at each step.

    A weight w is the target density over the proposal density. Candidate i replaces the current state
    with probability min(1, w[i] / w[current]).
    """
    states = np.empty(len(log_weights), int)
    current_index = 0
    # An exponential variate is -log(u) for a uniform u.
    for index, perturbed_log_weight in enumerate(log_weights + rng.exponential(size=len(log_weights))):
        if perturbed_log_weight >= log_weights[current_index]:
            current_index = index
        states[index] = current_index
    return states


class _Proposal:
    """A multivariate t proposal. An independence sampler needs tails heavier than the posterior's."""

    def __init__(
        self, target: CensoredRegression, rng: np.random.Generator, on_draw: Callable[[], object]
    ) -> None:
        self.target, self.rng, self.on_draw = target, rng, on_draw
        mode = target.find_mode()
        self.location, self.scale_matrix = mode.coefficients, mode.covariance
        self.dimension = len(self.location)
        self.degrees_of_freedom = _BASE_DEGREES_OF_FREEDOM + self.dimension

    def draw_candidates(self, candidate_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return candidates of shape (candidate_count, coefficients), and their log importance weights."""
        df = self.degrees_of_freedom
        variates = self.rng.standard_normal((candidate_count, self.dimension))
        variates *= np.sqrt(df / self.rng.chisquare(df, (candidate_count, 1)))
        candidates = self.location + variates @ np.linalg.cholesky(self.scale_matrix).T
        log_weights = (df + self.dimension) / 2 * np.log1p((variates**2).sum(axis=1) / df)
        for index, candidate in enumerate(candidates):
            log_weights[index] += self.target.compute_log_density(candidate)
            self.on_draw()
        return candidates, log_weights

    def tune_moments(self) -> None:
        """Move the location and scale toward importance-sampling estimates of the posterior moments.

        If every count of a level is hidden, those moments are far from the normal approximation at the mode.
        """
        candidate_count = _BASE_TUNING_DRAWS + _TUNING_DRAWS_PER_COEFFICIENT * self.dimension
        for _ in range(_MAX_TUNING_ROUNDS):
            candidates, log_weights = self.draw_candidates(candidate_count)
            weights = np.exp(log_weights - log_weights.max())
            weights /= weights.sum()
            effective_size = 1 / (weights @ weights)
            if effective_size > _TARGET_EFFECTIVE_FRACTION * candidate_count:
                return
            mean = weights @ candidates
            deviations = candidates - mean
            covariance = (deviations.T * weights) @ deviations
            step_size = effective_size / (effective_size + 2 * self.dimension)
            self.location = self.location + step_size * (mean - self.location)
            self.scale_matrix = self.scale_matrix + step_size * (covariance - self.scale_matrix)
