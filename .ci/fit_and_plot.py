"""Fit in two threads, and save a table, a map and a report under the name in the first argument."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cenpois_spatial as cp

name = sys.argv[1]
assert cp.__file__.startswith(sys.prefix), f"{cp.__file__} is not an installed copy"
counties, deaths = cp.us_counties("Ohio"), cp.simulate_counties("Ohio")


def fit_ohio(_):
    return cp.fit_spatial(
        counties, "deaths ~ poverty", data=deaths, area="fips", population="population", progress=False
    )


with ThreadPoolExecutor(2) as threads:
    fit, second_fit = threads.map(fit_ohio, range(2))
np.testing.assert_allclose(fit.areas.rr, second_fit.areas.rr, rtol=1e-6)
assert "SuperLU" in fit.summary(), "scikit-sparse is not a dependency"
assert np.corrcoef(fit.areas.rr, deaths.true_rr)[0, 1] > 0.5
fit.areas.rr.to_csv(f"{name}.csv", float_format="%.3f")
fit.areas.to_file(f"{name}.gpkg")
fit.plot().figure.savefig(f"{name}.png")
fit.report(f"{name}.html")
print(f"{name}: fitted, mapped and reported")
