"""Input files for the tests of the pipeline, and accessors for the cells that reach the model."""

from pathlib import Path

import pytest

from tests.support.wonder_exports import write_export

DELAWARE_COUNTS = {"10001": 20, "10003": 61, "10005": 25}

ignore_data_warnings = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")


def write_lines(text):
    """Write `text` to a CSV file with "|" as its line separator, and return the path."""
    file = Path("table.csv")
    file.write_text(text.replace("|", "\n"), encoding="utf-8")
    return file


def write_csv(table, name="table.csv"):
    table.to_csv(name, index=False)
    return Path(name)


def write_wonder_file(table, name="export.txt", **options):
    return write_export(Path(name), table, **options)


def suppress_small_counts(counts, marker="Suppressed"):
    """Return `counts` with `marker` in place of 1 to 9 deaths."""
    return counts.assign(deaths=counts["deaths"].astype(object).mask(counts["deaths"].between(1, 9), marker))


def get_fitted_counts(problem, *keys):
    """Return the lower bound of each fitted count, by the columns `keys` (default: `fips`)."""
    rows = problem.table[problem.is_fitted].assign(count=problem.low[problem.is_fitted])
    return rows.set_index(list(keys) or "fips")["count"].to_dict()


def assert_fits_all_cells(problem, counts):
    """Assert that `problem` fits exactly the cells of `counts`, with their populations and valid bounds."""
    keys = [name for name in ("fips", "year") if name in counts]
    rows = problem.table[keys].assign(low=problem.low, high=problem.high, exposure=problem.exposure)
    rows = rows[problem.is_fitted].merge(counts, on=keys, how="outer", validate="1:1")
    assert rows["deaths"].between(rows["low"], rows["high"]).all()
    assert (rows["exposure"] == rows["population"]).all()
