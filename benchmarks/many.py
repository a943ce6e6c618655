"""Speed-up of forty national fits on two workers over one core: the best of three, excluding start-up."""

import sys
from functools import partial

import pandas as pd
from measurement import time_call

import cenpois_spatial as cp
from cenpois_spatial.engine.linalg.threads import limit_workers

FIT_COUNT = 40
# The number of fits in the call that starts the workers.
WARM_UP_FIT_COUNT = 6
REPEAT_COUNT = 3
MIN_SPEED_UP = 1.7


def measure_batch_seconds(deaths, workers, fit_count):
    """Return the wall time of `fit_many` for the first `fit_count` causes of `deaths`."""
    data = deaths[deaths["cause"] < fit_count]
    options = {"by": "cause", "area": "fips", "population": "population", "progress": False}
    seconds, fits = time_call(
        partial(cp.fit_many, cp.us_counties(), "deaths ~ poverty", data=data, workers=workers, **options)
    )
    assert len(fits) == fit_count
    return seconds


def main():
    deaths = pd.concat(cp.simulate_counties(seed=cause).assign(cause=cause) for cause in range(FIT_COUNT))
    with limit_workers(1):
        measure_batch_seconds(deaths, workers=1, fit_count=1)  # Load the libraries and the compiled kernels.
        serial_seconds = min(measure_batch_seconds(deaths, 1, FIT_COUNT) for _ in range(REPEAT_COUNT))
    warm_up_seconds = measure_batch_seconds(deaths, 2, WARM_UP_FIT_COUNT)
    parallel_seconds = min(measure_batch_seconds(deaths, 2, FIT_COUNT) for _ in range(REPEAT_COUNT))
    start_up_seconds = warm_up_seconds - parallel_seconds * WARM_UP_FIT_COUNT / FIT_COUNT
    speed_up = serial_seconds / parallel_seconds

    print("| Figure | Measured | Target |\n|---|---|---|")
    print(f"| {FIT_COUNT} national fits, one core | {serial_seconds:.1f} s | |")
    print(f"| The same, two workers | {parallel_seconds:.1f} s | |")
    print(f"| Starting the workers | {start_up_seconds:.1f} s | |")
    print(f"| Speed-up | {speed_up:.2f} | at least {MIN_SPEED_UP} |")
    return int(speed_up < MIN_SPEED_UP)


if __name__ == "__main__":
    sys.exit(main())
