"""Time of the publication tables for the nation by age and sex, and the size and load time of a saved fit.

Pass Minnesota's export by county, year and age to measure its saved fit. `--large` adds 690,000 rows.
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import (
    MeasurementTable,
    bind_county_fit,
    get_file_megabytes,
    get_peak_gigabytes,
    measure_seconds,
)

import cenpois_spatial as cp

FORMULA = "deaths ~ age + sex + poverty"
TWENTY_YEARS = range(2001, 2021)


def measure_stratified_tables(measurements):
    """Measure each table of a national fit by age and sex."""
    table = cp.simulate_counties(ages=True)
    fit = bind_county_fit(table, formula=FORMULA)()
    calls = {
        "table": partial(fit.table, "state", age="age"),
        "compare_rates": partial(fit.compare_rates, ["fips", "sex"], "Female", age="age"),
        "life_expectancy": partial(fit.life_expectancy, ["fips", "sex"]),
        "years_lost": partial(fit.years_lost, "fips"),
        "attributable": partial(fit.attributable, {"poverty": 10}, "fips"),
        "predict, every row": partial(fit.predict, table),
        "excess, every row": partial(fit.excess, table, "fips"),
    }
    # Each call has its own seed, so that it cannot reuse cached draws.
    for seed, (name, call) in enumerate(calls.items()):
        seconds = measure_seconds(partial(call, seed=seed))
        measurements.add_row(f"Nation by age and sex: {name}", seconds, target=3)
    fit.rates()  # Cache the draws of the default seed.
    seconds = measure_seconds(partial(calls["life_expectancy"], seed=0))
    measurements.add_row("Nation by age and sex: life_expectancy, from cached draws", seconds)


def measure_trend_tables(measurements):
    """Measure the tables of a national fit over twenty years."""
    fit = bind_county_fit(cp.simulate_counties(years=TWENTY_YEARS), time="year")()
    for name, call, target in [
        ("the first table, with its 1,000 draws", fit.rates, 4),
        ("annual_change", partial(fit.annual_change, "fips"), 3),
        ("forecast of two years", partial(fit.forecast, 2), None),
    ]:
        measurements.add_row(f"Nation by 20 years: {name}", measure_seconds(call), target=target)


def measure_saved_fit(measurements, export_path):
    """Measure the file size and the load time of the fit of the export at `export_path`."""
    with TemporaryDirectory() as directory:
        path = cp.fit_file(export_path).save(Path(directory, "fit.cenpois"))
        measurements.add_row("Minnesota by age and year: saved", get_file_megabytes(path), "MB", target=5)
        seconds = measure_seconds(partial(cp.load, path))
        measurements.add_row("Minnesota by age and year: load", seconds, target=1)


def measure_large_fit(measurements):
    """Measure the memory and the rate tables of a national fit by age over twenty years."""
    table = cp.simulate_counties(years=TWENTY_YEARS, ages=True).query("sex == 'Female'")
    fit = bind_county_fit(table.drop(columns="sex"), formula="deaths ~ age", time="year")()
    measurements.add_row("690,000 rows: peak memory of the fit", get_peak_gigabytes(), "GB")
    measurements.add_row("690,000 rows: the first table", measure_seconds(fit.rates))
    seconds = measure_seconds(partial(fit.rates, ["fips", "year"], age="age"))
    measurements.add_row("690,000 rows: adjusted rates", seconds)
    measurements.add_row("690,000 rows: peak memory", get_peak_gigabytes(), "GB", target=6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minnesota", nargs="?")
    parser.add_argument("--large", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", cp.DataWarning)
    measurements = MeasurementTable()
    # A small fit loads the libraries and the compiled kernels, which happens once per process.
    warm_up_table = cp.simulate_counties("RI", ages=True)
    bind_county_fit(warm_up_table, "RI", FORMULA)().excess(warm_up_table)
    measure_stratified_tables(measurements)
    measure_trend_tables(measurements)
    if args.minnesota:
        measure_saved_fit(measurements, args.minnesota)
    if args.large:
        measure_large_fit(measurements)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
