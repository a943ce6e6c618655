"""Time to supply missing populations: the offline command on exports, and a join to 690,000 rows."""

import os
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measurement import TEN_YEAR_AGE_GROUPS, MeasurementTable, measure_seconds, run_cenpois

import cenpois_spatial as cp
from cenpois_spatial.pipeline.options import FileOptions
from cenpois_spatial.pipeline.plan import make_plan

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.simulated_census import write_nation
from tests.support.wonder_exports import write_export

# The options of `write_export` that omit the rows with zero or suppressed counts.
OMIT_SMALL_COUNTS = {"show_zeros": False, "show_suppressed": False}
# The published exports, which are measured if this directory exists beside the checkout.
PUBLISHED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared/data/wonder"


def measure_commands(measurements, directory, populations, rng):
    """Measure `cenpois fit` on exports without their small counts, whose populations it must supply."""
    table = populations.assign(deaths=rng.poisson(14e-5 * populations["population"]))
    simulated_path = write_export(directory / "nation.txt", table, query=["Year: 2015"], **OMIT_SMALL_COUNTS)
    export_paths = {"A simulated export": simulated_path}
    if PUBLISHED_DIRECTORY.is_dir():
        export_paths["Suicide, 2015"] = PUBLISHED_DIRECTORY / "us_suicide_2015.txt"
        export_paths["Overdose, 2018 to 2024"] = PUBLISHED_DIRECTORY / "us_overdose_2018_2024.csv"
    for label, path in export_paths.items():
        seconds = measure_seconds(partial(run_cenpois, "fit", path, "--out", directory / "out", "--force"), 3)
        measurements.add_row(f"{label}, small rows left out: the command", seconds, target=4)


def measure_joins(measurements, directory, fips, rng):
    """Write simulated Census Bureau files to `directory`, and measure joins by county, year and age."""
    write_nation(directory, fips)
    years = range(2000, 2020)
    index = pd.MultiIndex.from_product([fips, years, TEN_YEAR_AGE_GROUPS], names=["fips", "year", "age"])
    cells = index.to_frame(index=False).assign(deaths=rng.poisson(5, len(index)))
    export_path, csv_path = directory / "ages.txt", directory / "ages.csv"
    query = [f"Year: {'; '.join(map(str, years))}"]
    write_export(export_path, cells.assign(population="Not Applicable"), query=query, **OMIT_SMALL_COUNTS)
    cells.to_csv(csv_path, index=False)
    population_table = cells.drop(columns="deaths").assign(population=1000)
    csv_options = FileOptions.from_arguments(csv_path)
    calls = {
        "Read, restore and join the Census Bureau's 102 files": partial(cp.read_wonder, export_path),
        "Read, restore and join a table of populations": partial(
            cp.read_wonder, export_path, population_table
        ),
        "A CSV file with the Bureau's files, up to the fit": partial(make_plan, csv_options),
    }
    for label, call in calls.items():
        measurements.add_row(f"{label}, {len(cells):,} rows", measure_seconds(call, 2), target=10)


def main():
    measurements, rng = MeasurementTable(), np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        # The directory has no Census Bureau files until `measure_joins`, so the commands use bundled totals.
        os.environ["CENPOIS_CENSUS"] = directory
        populations = cp.us_population(2015).drop(columns="year")
        measure_commands(measurements, Path(directory), populations, rng)
        measure_joins(measurements, Path(directory), populations["fips"], rng)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
