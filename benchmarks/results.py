"""Time of the draws, criteria, map, report and age-adjusted rates of national fits."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from measurement import (
    MeasurementTable,
    bind_county_fit,
    get_file_megabytes,
    get_peak_gigabytes,
    measure_seconds,
    time_call,
)

import cenpois_spatial as cp

MAX_REPORT_MEGABYTES = 5


def save_map(fit, path):
    fit.plot().figure.savefig(path)


def measure_county_results(measurements, map_path, report_path):
    """Measure the results of a fit with one row for each county."""
    fit = bind_county_fit(cp.simulate_counties())()
    for name, call, target in [
        ("1,000 joint draws", partial(fit.sample, 1000), 0.5),
        ("criteria", lambda: fit.criteria, 0.3),
        ("saved map", partial(save_map, fit, map_path), 2),
        ("report", partial(fit.report, report_path), 2),
    ]:
        measurements.add_row(f"Nation: {name}", measure_seconds(call), target=target)
    megabytes = get_file_megabytes(report_path)
    measurements.add_row("Nation: size of the report", megabytes, "MB", MAX_REPORT_MEGABYTES)


def measure_stratified_results(measurements, report_path):
    """Measure a fit by age and sex, and its results."""
    table = cp.simulate_counties(ages=True)
    label = f"{len(table):,} rows"
    seconds, fit = time_call(bind_county_fit(table, formula="deaths ~ age + sex"))
    measurements.add_row(f"{label}: fit", seconds, target=10)
    seconds = measure_seconds(partial(fit.rates, "fips", age="age"))
    measurements.add_row(f"{label}: adjusted county rates", seconds, target=3)
    measurements.add_row(f"{label}: report", measure_seconds(partial(fit.report, report_path)))
    measurements.add_row(f"{label}: peak memory", get_peak_gigabytes(), "GB", target=1.5)


def measure_yearly_report(measurements, report_path):
    """Measure the report of a fit over six years."""
    fit = bind_county_fit(cp.simulate_counties(years=range(2015, 2021)), time="year")()
    measurements.add_row("Nation by six years: report", measure_seconds(partial(fit.report, report_path)))
    megabytes = get_file_megabytes(report_path)
    measurements.add_row("Nation by six years: size of the report", megabytes, "MB", MAX_REPORT_MEGABYTES)


def main():
    matplotlib.use("agg")
    measurements = MeasurementTable()
    with TemporaryDirectory() as directory:
        map_path, report_path = Path(directory, "map.png"), Path(directory, "report.html")
        # A small fit loads the libraries and the compiled kernels, which happens once per process.
        warm_up_fit = bind_county_fit(cp.simulate_counties("RI"), "RI")()
        warm_up_fit.sample(10)
        warm_up_fit.report(report_path)
        save_map(warm_up_fit, map_path)
        measure_county_results(measurements, map_path, report_path)
        measure_stratified_results(measurements, report_path)
        measure_yearly_report(measurements, report_path)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
