"""Reference computations in pandas on a fit's joint draws, against which its tables are checked."""

import numpy as np
import pandas as pd

AGE_LABELS = ["< 1 year", "1-4 years", *(f"{age}-{age + 9} years" for age in range(5, 85, 10)), "85+ years"]
# The 2000 US standard million.
US2000_WEIGHTS = pd.Series(
    [13818, 55317, 145565, 138646, 135573, 162613, 134834, 87247, 66037, 44842, 15508], AGE_LABELS
)
SUMMARY_COLUMNS = ["mean", "sd", "lower", "median", "upper"]
COUNT_COLUMNS = ["deaths", "deaths_low", "deaths_high"]


def compute_rate_draws(fit, table, by, age_weights=None):
    """Return the rates per 100,000 by the columns `by`, shape (groups, draws), adjusted to `age_weights`."""
    counts = np.exp(fit.sample(1000, seed=0).predictor).T.mul(table["population"], axis=0)
    keys = [table[column] for column in by + ([] if age_weights is None else ["age"])]
    rates = 1e5 * counts.groupby(keys).sum().div(table["population"].groupby(keys).sum(), axis=0)
    if age_weights is None:
        return rates
    return rates.mul(age_weights / age_weights.sum(), axis=0, level="age").groupby(by).sum()


def assert_summary_matches_draws(summary, draws):
    """Assert that `summary` has the quantiles of `draws`, and their mean up to Monte Carlo error."""
    summary = summary.loc[draws.index]
    np.testing.assert_allclose(
        summary[["lower", "median", "upper"]],
        draws.quantile([0.025, 0.5, 0.975], axis=1).T,
        rtol=1e-4,
        atol=1e-3,
    )
    assert ((summary["mean"] - draws.mean(axis=1)).abs() <= 0.15 * summary["sd"] + 1e-9).all()
