"""Time to validate and prepare a table, which is the first step of every fit."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from measurement import TEN_YEAR_AGE_GROUPS, MeasurementTable, measure_milliseconds, measure_seconds

import cenpois_spatial as cp
from cenpois_spatial.dataset.prepare import prepare_spatial
from cenpois_spatial.dataset.spec import DataSpec


def bind_preparation(states, years):
    """Return a function that prepares a simulated table by age, with "Suppressed" for counts below 10."""
    counties, rng = cp.us_counties(states), np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [counties["fips"], years, TEN_YEAR_AGE_GROUPS], names=["fips", "year", "age"]
    )
    mean_populations = np.repeat(rng.lognormal(8, 1.3, len(counties)), len(index) // len(counties))
    populations = np.ceil(mean_populations * rng.uniform(0.5, 1.5, len(index)))
    deaths = rng.poisson(0.003 * populations)
    table = index.to_frame(index=False).assign(
        population=populations, deaths=np.where(deaths < 10, "Suppressed", deaths.astype(str))
    )
    time = "year" if len(years) > 1 else None
    spec = DataSpec(formula="deaths ~ age", area="fips", population="population", censoring=(0, 9), time=time)
    return partial(prepare_spatial, counties, table, spec)


def main():
    measurements = MeasurementTable()
    milliseconds = measure_milliseconds(bind_preparation("PA", [2020]), 50)
    measurements.add_row("Prepare Pennsylvania by 11 ages", milliseconds, "ms")
    seconds = measure_seconds(bind_preparation(None, range(2000, 2020)), 3)
    measurements.add_row("Prepare the nation by 11 ages and 20 years (690,000 rows)", seconds, target=1)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
