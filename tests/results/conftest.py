"""Fixtures that the tests of criteria and of residuals share."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def regression_table():
    """A covariate `x`, with Poisson counts `y` and `overdispersed` counts that have the same mean."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    mean = np.exp(2 + 0.6 * x)
    return pd.DataFrame(
        {"x": x, "y": rng.poisson(mean), "overdispersed": rng.poisson(mean * rng.gamma(2, 0.5, len(x)))}
    )
