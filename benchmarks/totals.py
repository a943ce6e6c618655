"""Error with and without published totals, on simulated maps and, given its path, on michigan.py's table.

Each error is a root mean square. The reference risks are those of the same model for the complete counts.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from measurement import bind_county_fit, compute_true_totals

import cenpois_spatial as cp

STATES = ["IA", "KS", "MO", "NE", "ND", "SD"]
IMPUTATION_COUNT = 100
# The grouping columns of each set of totals. None means no totals.
COARSE_GROUPINGS = {"None": None, "Grand": [], "By state": ["state_fips"]}
MICHIGAN_GROUPINGS = {
    "None": None,
    "By year": ["year"],
    "By county": ["fips"],
    "By county and year": ["fips", "year"],
}


def compute_squared_errors(data, states, formula, groupings, **options):
    """Return the mean squared errors with each grouping's totals, with shape (groupings, 3).

    The columns are the errors of the log risks and of the hidden counts, and the relative error of their sum.
    """
    complete_table = data.assign(deaths=data["true_deaths"], deaths_low=np.nan, deaths_high=np.nan)
    reference_risks = bind_county_fit(complete_table, states, formula, **options)().areas["rr"]
    is_hidden = data["deaths"].isna()
    true_counts = data["true_deaths"][is_hidden]
    rows = []
    for by in groupings.values():
        totals = None if by is None else compute_true_totals(data, by)
        fit = bind_county_fit(data, states, formula, totals=totals, **options)()
        imputed_counts = fit.impute(IMPUTATION_COUNT, seed=0).mean(axis=1)[is_hidden]
        errors = (
            np.log(fit.areas["rr"] / reference_risks),
            imputed_counts - true_counts,
            imputed_counts.sum() / true_counts.sum() - 1,
        )
        rows.append([np.mean(error**2) for error in errors])
    return np.array(rows)


def print_errors(name, tables, states, formula, groupings, **options):
    """Print a Markdown row for each grouping, with its root mean square errors over `tables`."""
    squared_errors = [
        compute_squared_errors(table, states, formula, groupings, **options) for table in tables
    ]
    hidden_fraction = np.mean([table["deaths"].isna().mean() for table in tables])
    for grouping, errors in zip(groupings, np.sqrt(np.mean(squared_errors, axis=0)), strict=True):
        risk_error, count_error, sum_error = errors
        error_cells = f"{risk_error:.3f} | {count_error:.2f} | {sum_error:.1%}"
        print(f"| {name}, {hidden_fraction:.0%} hidden | {grouping} | {error_cells} |", flush=True)


def read_michigan_table(path):
    """Return the table at `path` with its counts of 1 to 9 hidden, and all counts in `true_deaths`."""
    table = pd.read_csv(path, dtype={"fips": str}).rename(columns={"deaths": "true_deaths"})
    deaths = table["true_deaths"].mask(table["true_deaths"].between(1, 9))
    return table.assign(deaths=deaths, deaths_low=deaths.fillna(1), deaths_high=deaths.fillna(9))


def main(arguments):
    warnings.simplefilter("ignore", cp.DataWarning)
    print("| Table | Totals | Log risk | Hidden count | Sum of hidden counts |\n|---|---|---|---|---|")
    tables = [cp.simulate_counties(STATES, seed=seed) for seed in range(10)]
    print_errors("Simulated counties", tables, STATES, "deaths ~ poverty", COARSE_GROUPINGS)
    tables = [cp.simulate_counties(STATES, seed=seed, ages=True) for seed in range(3)]
    groupings = COARSE_GROUPINGS | {"By county": ["fips"]}
    print_errors(
        "Simulated counties by age and sex", tables, STATES, "deaths ~ poverty + age + sex", groupings
    )
    if arguments:
        tables = [read_michigan_table(arguments[0])]
        print_errors("Michigan", tables, "MI", "deaths ~ age", MICHIGAN_GROUPINGS, time="year")


if __name__ == "__main__":
    main(sys.argv[1:])
