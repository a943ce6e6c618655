"""Time of fits from one state to the nation, warm and in a new process, and of R-INLA if it is installed."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measurement import (
    MeasurementTable,
    bind_county_fit,
    compute_true_totals,
    measure_milliseconds,
    measure_seconds,
    time_python_process,
)
from scipy import sparse

import cenpois_spatial as cp

BENCHMARK_DIRECTORY = Path(__file__).parent
# The program of a new process. It fits the nation, prints its peak memory, and saves a map to argv[1].
FIRST_MAP_SCRIPT = """
import matplotlib; matplotlib.use("agg")
import sys, measurement, cenpois_spatial as cp
fit = measurement.bind_county_fit(cp.simulate_counties())()
print(measurement.get_peak_gigabytes())
fit.plot().figure.savefig(sys.argv[1])
"""
STATES_BY_LABEL = {"Ohio, 88 counties": "OH", "Texas, 254 counties": "TX", "Nation, 3,142 counties": None}
SEED = 7


def is_inla_installed():
    if not shutil.which("Rscript"):
        return False
    return subprocess.run(["Rscript", "-e", "library(INLA)"], capture_output=True).returncode == 0


def measure_inla_seconds(data, states):
    """Return the time that R-INLA takes to fit `data` on the map of `states`."""
    counties = cp.us_counties(states)
    # R's indices start at 1.
    edges = np.column_stack(sparse.triu(cp.icar_precision(counties), 1).nonzero()) + 1
    with TemporaryDirectory() as directory:
        counties[["fips"]].merge(data).to_csv(Path(directory, "rows.csv"), index=False)
        pd.DataFrame(edges, columns=["i", "j"]).to_csv(Path(directory, "edges.csv"), index=False)
        stdout = subprocess.check_output(["Rscript", BENCHMARK_DIRECTORY / "inla.R", directory], text=True)
    return float(stdout.split()[-1])


def bind_regression_fit(row_count, departures):
    """Return a function that fits a simulated regression with three covariates."""
    rng = np.random.default_rng(0)
    x = rng.normal([0.05, 0.1, 0.2], [0.2, 0.1, 0.05], (row_count, 3))
    table = pd.DataFrame(x, columns=list("abc")).assign(y=rng.poisson(np.exp(1 + x @ [2, 3, 4])))
    options = {"censoring": (0, 9), "departures": departures, "progress": False}
    return partial(cp.fit_regression, table, "y ~ a + b + c", **options)


def measure_new_processes(measurements):
    """Measure the import, and the first map with an empty and then a filled cache of compiled kernels."""
    with TemporaryDirectory() as directory:
        arguments = ("-c", FIRST_MAP_SCRIPT, Path(directory, "map.png"))
        options = {"cwd": BENCHMARK_DIRECTORY, "env": os.environ | {"NUMBA_CACHE_DIR": directory}}
        cold_seconds, _ = time_python_process(*arguments, **options)
        warm_seconds, stdout = time_python_process(*arguments, **options)
    import_seconds, _ = time_python_process("-c", "import cenpois_spatial")
    measurements.add_row("New process: import", import_seconds, target=1)
    measurements.add_row("New process: import, national fit and saved map", warm_seconds, target=8)
    measurements.add_row("Compiling, once per installation", cold_seconds - warm_seconds, target=30)
    measurements.add_row("Peak memory of a process that fits the nation", 1000 * float(stdout), "MB", 500)


def measure_default_fits(measurements, has_inla):
    """Measure the default model on each map, and return its time for the nation."""
    seconds_by_states = {}
    for label, states in STATES_BY_LABEL.items():
        data = cp.simulate_counties(states, seed=SEED)
        seconds = seconds_by_states[states] = measure_seconds(bind_county_fit(data, states), 4)
        measurements.add_row(label, seconds)
        if has_inla:
            ratio = seconds / measure_inla_seconds(data, states)
            measurements.add_row(f"{label}: over R-INLA's time", ratio, "×", target=0.1)
    return seconds_by_states[None]


def measure_model_variants(measurements, default_seconds):
    """Measure other models of the nation, relative to the default model's `default_seconds`."""
    data = cp.simulate_counties(seed=SEED)
    variants = {
        "negative binomial": {"family": "negbin"},
        "Leroux": {"spatial": "leroux"},
        "state totals": {"totals": compute_true_totals(data, ["state_fips"])},
        "a grand total": {"totals": compute_true_totals(data, [])},
    }
    for label, options in variants.items():
        ratio = measure_seconds(bind_county_fit(data, **options), 4) / default_seconds
        measurements.add_row(f"Nation with {label}, over the default's time", ratio, "×", target=3)


def measure_regressions(measurements):
    """Measure regressions of a thousand and a million rows, without and with departures."""
    milliseconds = measure_milliseconds(bind_regression_fit(1000, None), 30)
    measurements.add_row("Regression as written, 1,000 rows", milliseconds, "ms", target=10)
    seconds = measure_seconds(bind_regression_fit(10**6, None), 2)
    measurements.add_row("Regression as written, 1,000,000 rows", seconds, target=5)
    milliseconds = measure_milliseconds(bind_regression_fit(1000, "auto"), 30)
    measurements.add_row("Regression with departures, 1,000 rows", milliseconds, "ms")
    seconds = measure_seconds(bind_regression_fit(10**6, "auto"))
    measurements.add_row("Regression with departures, 1,000,000 rows", seconds)


def main():
    measurements, has_inla = MeasurementTable(), is_inla_installed()
    # This runs first, because a child process inherits the peak memory of its parent.
    measure_new_processes(measurements)
    national_seconds = measure_default_fits(measurements, has_inla)
    measure_model_variants(measurements, national_seconds)
    measure_regressions(measurements)
    if not has_inla:
        print("\nR-INLA is not installed, so it was not timed.")
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
