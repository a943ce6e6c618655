"""The simulation study against its targets. With options, the tables and figures of docs/comparison.md."""

import argparse
import sys
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from measurement import MeasurementTable, measure_seconds, simulate_area_counts, time_call

import cenpois_spatial as cp

CASE_STUDY_FORMULA = "resp ~ temp + lag1 + lag2 + lag3 + poly(day, 3)"
FIGURE_DPI = 130
# The targets of the simulation study: its time, and the censored model's relative error and coverage.
MAX_SERIAL_SECONDS, MAX_PARALLEL_SECONDS = 360, 180
MAX_RELATIVE_ERROR = 0.006
MIN_COVERAGE, MAX_COVERAGE = 0.93, 0.97


def print_markdown_table(title: str, table: pd.DataFrame, cell_format: str = "{}") -> None:
    """Print `table` as Markdown, with `title` as the header of its index."""
    headers = [f"{key[0]} ({key[1]:.1%})" if isinstance(key, tuple) else str(key) for key in table.columns]
    rows = [[title, *headers], ["---"] * (len(headers) + 1)]
    rows += [[str(label), *map(cell_format.format, values)] for label, values in table.iterrows()]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n")


def run_simulation_study(workers: int, figure_directory: Path | None) -> int:
    """Run the default simulation study. Return the exit status, which is 1 if a target was missed."""
    cp.simulation_study(replicates=1)  # Compile the kernels outside the timed call.
    elapsed_seconds, study = time_call(partial(cp.simulation_study, workers=workers))
    if figure_directory:
        print_markdown_table("Relative error", study.summary(), "{:.2%}")
        print_markdown_table("Coverage", study.summary("coverage"), "{:.1%}")
        study.plot().savefig(figure_directory / "comparison-simulation.png", dpi=FIGURE_DPI)
    censored_rows = study.table[study.table["method"] == "censored"]
    largest_error, coverage = censored_rows["relative_error"].max(), censored_rows["coverage"]
    failure_count = study.table["failed"].max()
    max_seconds = MAX_SERIAL_SECONDS if workers == 1 else MAX_PARALLEL_SECONDS
    checks = {
        f"Whole study, workers={workers}": (
            f"{elapsed_seconds:.0f} s",
            f"under {max_seconds} s",
            elapsed_seconds < max_seconds,
        ),
        "Censored model, largest relative error": (
            f"{largest_error:.2%}",
            f"under {MAX_RELATIVE_ERROR:.1%}",
            largest_error < MAX_RELATIVE_ERROR,
        ),
        "Censored model, coverage": (
            f"{coverage.min():.1%} to {coverage.max():.1%}",
            f"{MIN_COVERAGE:.0%} to {MAX_COVERAGE:.0%}",
            coverage.between(MIN_COVERAGE, MAX_COVERAGE).all(),
        ),
        "Most replicates that a method failed": (failure_count, "0", failure_count == 0),
    }
    table = pd.DataFrame(checks, ["Measured", "Target", "Met"]).T
    print_markdown_table("Simulation study", table)
    return int(not table["Met"].all())


def run_case_study(path: Path, workers: int) -> None:
    """Print each method's errors on the daily respiratory deaths and temperatures in the CSV file `path`."""
    days = pd.read_csv(path)
    lags = {f"lag{lag}": days["temp"].shift(lag) for lag in (1, 2, 3)}
    days = days.assign(day=range(len(days)), **lags).dropna()
    comparison = cp.compare_methods(days, CASE_STUDY_FORMULA, thresholds=range(5, 13), workers=workers)
    print_markdown_table("Error in standard errors", comparison.summary(), "{:.2f}")
    print_markdown_table("Relative error", comparison.summary("relative_error"), "{:.0%}")


def run_spatial_study(workers: int, figure_directory: Path | None) -> None:
    """Print the tables of the spatial study, and save its figures if `figure_directory` is given."""
    study = cp.spatial_study(replicates=50, workers=workers)
    cell_formats = {
        "hidden": "{:.1%}",
        "rmse": "{:.3f}",
        "coverage": "{:.0%}",
        "rate_error": "{:+.1%}",
        "failed": "{:.0f}",
    }
    for column, cell_format in cell_formats.items():
        print_markdown_table(column, study.summary(column), cell_format)
    if figure_directory:
        study.plot().savefig(figure_directory / "comparison-spatial.png", dpi=FIGURE_DPI)
        study.plot_maps(0.7).savefig(figure_directory / "comparison-maps.png", dpi=FIGURE_DPI)


def bind_lattice_comparison(side_length: int):
    """Return a function that compares every method on a square lattice with about half its counts hidden."""
    x, y = np.divmod(np.arange(side_length**2), side_length)
    lattice = gpd.GeoDataFrame(geometry=shapely.box(x, y, x + 1, y + 1))
    areas = simulate_area_counts(lattice, x, y, np.random.default_rng(0))
    options = {"gdf": areas, "population": "population", "censoring": (1, 9), "progress": False}
    return partial(cp.compare_methods, areas, "deaths ~ poverty", **options)


def measure_scaling() -> int:
    """Time `compare_methods` on two lattices, one ten times the size of the other. Return the exit status."""
    measurements = MeasurementTable()
    small_seconds, large_seconds = (measure_seconds(bind_lattice_comparison(side), 2) for side in (55, 174))
    measurements.add_row("compare_methods, 3,025 areas", small_seconds)
    measurements.add_row("compare_methods, 30,276 areas", large_seconds)
    measurements.add_row("Growth for ten times the areas", large_seconds / small_seconds, "times", target=12)
    return measurements.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--figures", type=Path, metavar="DIR", help="save the plots, and print every table")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--chicago", type=Path, metavar="CSV", help="run the case study instead")
    modes.add_argument("--spatial", action="store_true", help="run the spatial study instead")
    modes.add_argument("--growth", action="store_true", help="time compare_methods on two maps instead")
    args = parser.parse_args()
    if args.figures:
        args.figures.mkdir(parents=True, exist_ok=True)
    if args.chicago:
        run_case_study(args.chicago, args.workers)
        return 0
    if args.spatial:
        run_spatial_study(args.workers, args.figures)
        return 0
    return measure_scaling() if args.growth else run_simulation_study(args.workers, args.figures)


if __name__ == "__main__":
    sys.exit(main())
