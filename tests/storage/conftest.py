import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp


@pytest.fixture(scope="package")
def small_fit():
    table = pd.DataFrame({"x": np.arange(8.0), "y": [3, 12, 7, 15, 22, 19, 31, 40]})
    return cp.fit_regression(table, "y ~ np.sqrt(x)", censoring=(1, 9), departures=None)


@pytest.fixture(scope="package")
def small_fit_path(small_fit, tmp_path_factory):
    return small_fit.save(tmp_path_factory.mktemp("saved") / "small.cenpois")
