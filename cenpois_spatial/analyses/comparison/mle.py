"""Maximum likelihood estimation of the censored Poisson regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cenpois_spatial.analyses.comparison.arguments import prepare_fixed_effects_problem
from cenpois_spatial.analyses.comparison.regression import CensoredRegression
from cenpois_spatial.analyses.comparison.result_tables import format_number
from cenpois_spatial.dataset.problem import Problem

ESTIMATE_COLUMNS = ["estimate", "se", "lower", "upper"]
LOWER_PROBABILITY, UPPER_PROBABILITY = 0.025, 0.975
"""The cumulative probabilities at the bounds of a 95% interval."""
Z_95 = ndtri(UPPER_PROBABILITY)
"""The half-width of a normal 95% interval, in standard deviations."""


@dataclass(frozen=True, repr=False)
class MaximumLikelihood:
    """The result of `fit_mle`.

    Attributes
    ----------
    fixed : DataFrame
        Each coefficient's `estimate` and `se`, and a 95% Wald interval from `lower` to `upper`.
    covariance : DataFrame of shape (coefficients, coefficients)
        The inverse of the observed information.
    log_likelihood : float
        The log likelihood at the estimate.
    iterations : int
        The number of Newton-Raphson steps.
    """

    fixed: pd.DataFrame
    covariance: pd.DataFrame
    log_likelihood: float
    iterations: int

    def __repr__(self) -> str:
        return (
            f"Censored Poisson regression: log likelihood {self.log_likelihood:.2f} "
            f"after {self.iterations} Newton-Raphson steps\n\n"
            f"{self.fixed.to_string(float_format=format_number)}"
        )


def fit_mle(data: pd.DataFrame, formula: str, **options: Any) -> MaximumLikelihood:
    """Maximise the censored Poisson likelihood by Newton-Raphson.

    Parameters
    ----------
    data : DataFrame
        One row per count.
    formula : str
        The fixed effects, such as ``"deaths ~ age + poverty"``. Latent terms are not supported.
    **options
        `population`, `expected`, `exposure_unit`, `censoring`, `blank` and `markers`, as in
        `fit_regression`.

    Returns
    -------
    MaximumLikelihood
        The coefficients (`fixed`), their `covariance`, the `log_likelihood` and the `iterations`.

    Raises
    ------
    DataError
        For invalid input, or if no maximum exists, as when every count of a level could be zero. The
        message names the terms.
    ConvergenceError
        If Newton-Raphson does not converge.
    """
    return maximise_likelihood(prepare_fixed_effects_problem(data, formula, **options))


def maximise_likelihood(problem: Problem) -> MaximumLikelihood:
    """Return the maximum likelihood estimate of the coefficients of `problem`, in the user's units."""
    mode = CensoredRegression(problem).find_mode()
    to_user_units, names = problem.design.to_user_units, pd.Index(problem.design.names)
    estimate = to_user_units @ mode.coefficients
    covariance = to_user_units @ mode.covariance @ to_user_units.T
    se = np.sqrt(covariance.diagonal())
    columns = [estimate, se, estimate - Z_95 * se, estimate + Z_95 * se]
    return MaximumLikelihood(
        fixed=pd.DataFrame(np.column_stack(columns), names, ESTIMATE_COLUMNS),
        covariance=pd.DataFrame(covariance, names, names),
        log_likelihood=mode.log_density,
        iterations=mode.iterations,
    )
