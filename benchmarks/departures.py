"""The coverage that the default departures gain, and the error that they add, where the truth is known.

Iowa's counties are simulated for eight years from the proportional model, without strata and by four ages,
with the counts of 1 to 9 censored. Outbreaks then multiply the rates of single county-years by five to eight.
"""

import argparse
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd

import cenpois_spatial as cp

YEARS = np.arange(2011, 2019)
# The fraction of the population in each age group, and the group's relative risk.
AGES = {"0-24": (0.33, 0.2), "25-44": (0.25, 0.8), "45-64": (0.26, 1.3), "65+": (0.16, 2.5)}
# The baseline death rate per person, without and with age groups.
RATE, RATE_BY_AGE = 3e-4, 1.2e-3
CENSORED_RANGE = (1, 9)
FIT_OPTIONS = {"area": "fips", "population": "population", "time": "year", "censoring": CENSORED_RANGE}
# The acceptable range of each metric.
TARGET_RANGES = {
    "coverage of outbreak cells": (0.80, 1),
    "coverage of other cells": (0.93, 1),
    "error added by the search for outliers": (-1, 0.02),
    "error added by all departures": (-1, 0.10),
}
SCENARIOS = {
    "No strata, 8 outbreaks": {"by_age": False},
    "No strata, 40 outbreaks": {"by_age": False, "outbreak_count": 40},
    "Four ages, 8 outbreaks": {"by_age": True},
    "Four ages, 8 outbreaks among the oldest": {"by_age": True, "outbreak_ages": ["65+"]},
}


def simulate_rates(counties, by_age, rng):
    """Return a table with each cell's true `rate`, from a spatial field, a trend and their interaction."""
    area_count, year_count = len(counties), len(YEARS)
    eigenvalues, eigenvectors = np.linalg.eigh(cp.icar_precision(counties).toarray())
    icar_root = eigenvectors[:, 1:] / np.sqrt(eigenvalues[1:])
    field = 0.25 * icar_root @ rng.normal(size=area_count - 1) + 0.15 * rng.normal(size=area_count)
    trend_steps = 0.05 * rng.normal(size=year_count)
    steps = trend_steps + 0.04 * icar_root @ rng.normal(size=(area_count - 1, year_count))
    cells = pd.MultiIndex.from_product([counties["fips"], YEARS], names=["fips", "year"])
    table = cells.to_frame(index=False)
    table["population"] = np.repeat(rng.lognormal(10.4, 1.0, area_count), year_count)
    table["rate"] = (RATE_BY_AGE if by_age else RATE) * np.exp(field[:, None] + steps.cumsum(1)).ravel()
    if by_age:
        table = table.merge(pd.DataFrame({"age": list(AGES)}), how="cross")
        table[["population", "rate"]] *= np.array([AGES[age] for age in table["age"]])
    return table.assign(population=np.ceil(table["population"]))


def add_outbreaks(table, outbreak_count, rng, ages=tuple(AGES)):
    """Return `table` with the rates of `ages` raised in random county-years, marked in `outbreak`."""
    county_years = table.groupby(["fips", "year"]).ngroup().to_numpy()
    multipliers = np.ones(county_years.max() + 1)
    multipliers[rng.choice(len(multipliers), outbreak_count, replace=False)] = rng.uniform(
        5, 8, outbreak_count
    )
    row_multipliers = np.where(
        table["age"].isin(ages) if "age" in table else True, multipliers[county_years], 1
    )
    return table.assign(rate=table["rate"] * row_multipliers, outbreak=row_multipliers > 1)


def simulate_deaths(table, rng):
    """Return `table` with Poisson counts in the column `deaths`."""
    return table.assign(deaths=rng.poisson(table["population"] * table["rate"]))


def estimate_log_rates(counties, table, **options):
    """Return the posterior summary of each cell's log rate, from a fit that does not see the true rates."""
    formula = "deaths ~ age" if "age" in table else "deaths ~ 1"
    observed = table.drop(columns=["rate", "outbreak"], errors="ignore")
    return cp.fit_spatial(
        counties, formula, data=observed, progress=False, **FIT_OPTIONS, **options
    ).predictor


def compute_coverage(counties, table):
    """Return whether each interval covers the truth: in published outbreak cells, and outside outbreaks."""
    estimates = estimate_log_rates(counties, table)
    is_covered = np.log(table["rate"]).between(estimates["lower"], estimates["upper"])
    is_published = table["deaths"] > CENSORED_RANGE[1]
    return is_covered[table["outbreak"] & is_published], is_covered[~table["outbreak"]]


def compute_mean_squared_errors(counties, table):
    """Return the log rates' mean squared error: by default, without outliers, and without departures."""
    estimates = [estimate_log_rates(counties, table)]
    with mock.patch("cenpois_spatial.engine.inference.hyper.mode._update_outliers", return_value=False):
        estimates.append(estimate_log_rates(counties, table))
    estimates.append(estimate_log_rates(counties, table, departures=None))
    return [((estimate["mean"] - np.log(table["rate"])) ** 2).mean() for estimate in estimates]


def compute_metrics(counties, by_age, replicate_count, outbreak_count=8, outbreak_ages=tuple(AGES)):
    """Return the value of each metric in `TARGET_RANGES`, pooled over the replicates."""
    coverages, squared_errors = [], []
    for seed in range(replicate_count):
        rng = np.random.default_rng(seed)
        table = simulate_rates(counties, by_age, rng)
        outbreak_table = add_outbreaks(table, outbreak_count, rng, outbreak_ages)
        coverages.append(compute_coverage(counties, simulate_deaths(outbreak_table, rng)))
        squared_errors.append(compute_mean_squared_errors(counties, simulate_deaths(table, rng)))
    default_error, *reference_errors = np.sqrt(np.mean(squared_errors, axis=0))
    coverage_rates = [pd.concat(cells).mean() for cells in zip(*coverages, strict=True)]
    added_errors = default_error / np.array(reference_errors) - 1
    return dict(zip(TARGET_RANGES, [*coverage_rates, *added_errors], strict=True))


def list_missed_targets(metrics):
    """Return the names of the `metrics` that lie outside their target ranges."""
    return [name for name, (low, high) in TARGET_RANGES.items() if not low <= metrics[name] <= high]


def main():
    """Print the metrics of each scenario as a Markdown table. Return 1 if any misses its target, else 0."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=20)
    replicate_count, counties, missed_targets = parser.parse_args().replicates, cp.us_counties("IA"), []
    warnings.simplefilter("ignore", cp.DataWarning)
    print(f"| Table | {' | '.join(name.capitalize() for name in TARGET_RANGES)} |")
    print("|---" * (len(TARGET_RANGES) + 1) + "|")
    for name, options in SCENARIOS.items():
        metrics = compute_metrics(counties, replicate_count=replicate_count, **options)
        print(f"| {name} | {' | '.join(f'{value:.1%}' for value in metrics.values())} |", flush=True)
        missed_targets += list_missed_targets(metrics)
    return 1 if missed_targets else 0


if __name__ == "__main__":
    sys.exit(main())
