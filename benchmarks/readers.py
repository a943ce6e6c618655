"""Time to read the largest WONDER export, and of the command from process start to its last file."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import MeasurementTable, measure_seconds, run_cenpois

import cenpois_spatial as cp

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.support.wonder_exports import simulate_county_counts, write_export

# The most rows that CDC WONDER exports.
MAX_EXPORT_ROWS = 75_000


def measure_reading(measurements, directory):
    """Measure `read_wonder` on a full export, and on one that omits its zero and suppressed rows."""
    counts = simulate_county_counts(None, years=range(1999, 2023))
    full_path = write_export(directory / "years.txt", counts[:MAX_EXPORT_ROWS], query=[])
    sparse_path = write_export(
        directory / "sparse.txt", counts, query=[], show_zeros=False, show_suppressed=False
    )
    seconds = measure_seconds(partial(cp.read_wonder, full_path), 4)
    measurements.add_row(f"Read an export of {MAX_EXPORT_ROWS:,} rows", seconds, target=0.5)
    seconds = measure_seconds(partial(cp.read_wonder, sparse_path, population=False), 4)
    measurements.add_row(f"Read one and restore it to {len(counts):,} rows", seconds, target=0.5)


def measure_commands(measurements, directory):
    """Measure `cenpois fit` on a national export, and `cenpois --help`."""
    path = write_export(directory / "nation.txt", simulate_county_counts(None), query=[], totals=[()])
    seconds = measure_seconds(partial(run_cenpois, "fit", path, "--out", directory / "results", "--force"), 3)
    measurements.add_row("National `cenpois fit`, all files", seconds, target=12)
    measurements.add_row("`cenpois --help`", measure_seconds(partial(run_cenpois, "--help"), 5), target=0.3)


def main():
    measurements = MeasurementTable()
    with TemporaryDirectory() as directory:
        measure_reading(measurements, Path(directory))
        measure_commands(measurements, Path(directory))
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main())
