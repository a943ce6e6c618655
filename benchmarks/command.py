"""Time and peak memory of `cenpois fit` on large tables, from process start to the last output file.

With arguments, the script runs them as a `cenpois` command line and prints its own peak memory.
"""

import re
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import MeasurementTable, get_peak_gigabytes, time_python_process

import cenpois_spatial as cp
from cenpois_spatial import cli


def simulate_age_sex_table(year_count):
    """Return the nation's counts by age and sex, for the `year_count` years up to 2020."""
    return cp.simulate_counties(years=range(2021 - year_count, 2021), ages=True)


def simulate_age_table(year_count):
    """Return the rows of `simulate_age_sex_table` for one sex."""
    return simulate_age_sex_table(year_count).query("sex == 'Female'").drop(columns="sex")


# For each case: the function that simulates its table, and its targets in seconds and in gigabytes.
CASES = {
    "The nation": (cp.simulate_counties, 4, None),
    "Nation × 22 strata × 5 years": (partial(simulate_age_sex_table, 5), 30, 3),
    "Nation × 11 ages × 20 years": (partial(simulate_age_table, 20), 120, 6),
}


def write_published_table(table, path):
    """Write `table` to a CSV file as an agency would publish it, with "Suppressed" for each hidden count."""
    deaths = table["true_deaths"].astype(str).mask(table["deaths"].isna(), "Suppressed")
    columns = [name for name in ("fips", "year", "age", "sex", "population") if name in table]
    table[columns].assign(deaths=deaths).to_csv(path, index=False)


def main(arguments):
    if arguments:
        exit_status = cli.main(arguments)
        print(get_peak_gigabytes())
        return exit_status
    measurements = MeasurementTable()
    for name, (simulate_table, max_seconds, max_gigabytes) in CASES.items():
        table = simulate_table()
        with TemporaryDirectory() as directory:
            input_path, output_directory = Path(directory, "deaths.csv"), Path(directory, "out")
            write_published_table(table, input_path)
            total_seconds, stdout = time_python_process(
                __file__, "fit", input_path, "--censoring", 1, 9, "--out", output_directory
            )
        label = f"{name}, {len(table):,} rows"
        fit_seconds = float(re.search(r"converged in ([\d.]+)", stdout)[1])
        measurements.add_row(f"{label}: the whole command", total_seconds, target=max_seconds)
        measurements.add_row(f"{label}: of which the fit", fit_seconds)
        measurements.add_row(f"{label}: memory", float(stdout.split()[-1]), "GB", max_gigabytes)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
