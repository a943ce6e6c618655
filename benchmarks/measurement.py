"""Utilities of the benchmarks: timers, subprocesses, simulated inputs and a table of measurements."""

import resource
import subprocess
import sys
import time
from functools import partial

import numpy as np

import cenpois_spatial as cp

TEN_YEAR_AGE_GROUPS = [
    "< 1 year",
    "1-4 years",
    *(f"{age}-{age + 9} years" for age in range(5, 85, 10)),
    "85+ years",
]
BYTES_PER_MEGABYTE, BYTES_PER_GIGABYTE = 1e6, 1e9


class MeasurementTable:
    """A Markdown table of measurements and their targets, which is printed row by row."""

    def __init__(self):
        self.has_missed_target = False
        print("| Figure | Measured | Target |\n|---|---|---|")

    def add_row(self, name, value, unit="s", target=None):
        """Print one measurement. It misses its `target` unless `value` is below it."""
        self.has_missed_target |= target is not None and value >= target
        target_text = "" if target is None else f"under {target} {unit}"
        print(f"| {name} | {value:.3g} {unit} | {target_text} |", flush=True)

    @property
    def exit_status(self):
        """The script's exit status: 1 if a target was missed, and otherwise 0."""
        return int(self.has_missed_target)


def time_call(function):
    """Call `function`, and return its wall time in seconds and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_seconds(function, repeat_count=1):
    """Return the minimum wall time of `repeat_count` calls of `function`."""
    return min(time_call(function)[0] for _ in range(repeat_count))


def measure_milliseconds(function, repeat_count=1):
    """Return the result of `measure_seconds` in milliseconds."""
    return 1000 * measure_seconds(function, repeat_count)


def get_peak_gigabytes():
    """Return the peak resident memory of this process so far."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / BYTES_PER_GIGABYTE


def get_file_megabytes(path):
    """Return the size of the file at `path`."""
    return path.stat().st_size / BYTES_PER_MEGABYTE


def time_python_process(*arguments, **options):
    """Run Python with `arguments`, and return its wall time and its stdout. `options` go to `subprocess`."""
    command = [sys.executable, *map(str, arguments)]
    return time_call(partial(subprocess.check_output, command, text=True, **options))


def run_cenpois(*arguments):
    """Run the `cenpois` command in a new process, and discard its output."""
    command = [sys.executable, "-m", "cenpois_spatial", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def bind_county_fit(data, states=None, formula="deaths ~ poverty", **options):
    """Return a function without arguments that fits `data` on the bundled map of `states`."""
    options |= {"area": "fips", "population": "population", "progress": False}
    return partial(cp.fit_spatial, cp.us_counties(states), formula, data=data, **options)


def compute_true_totals(data, by):
    """Return the sums of a simulated table's true counts by the columns `by`, or one grand total if empty."""
    table = data.assign(deaths=data["true_deaths"], state_fips=data["fips"].str[:2], constant_key=0)
    return table.groupby(["constant_key", *by], as_index=False)["deaths"].sum().drop(columns="constant_key")


def simulate_area_counts(areas, x, y, rng):
    """Return `areas` with `population`, `poverty` and `deaths`, about half of which are from 1 to 9.

    The log risk is a smooth function of the coordinates `x` and `y`, plus noise and an effect of poverty.
    """
    population, poverty = rng.lognormal(8.3, 0.4, len(areas)), rng.normal(size=len(areas))
    log_risk = 0.4 * np.sin(x / 9) * np.cos(y / 14) + rng.normal(0, 0.15, len(areas)) + 0.2 * poverty
    deaths = rng.poisson(population / 450 * np.exp(log_risk))
    return areas.assign(population=population, poverty=poverty, deaths=deaths)
