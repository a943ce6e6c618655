"""Error of each method's age-adjusted county rates, with Michigan's heart-attack counts of 1 to 9 hidden.

The table has fips, age, year, deaths and population: the data set miheart of the R package RSTr.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from measurement import bind_county_fit

from cenpois_spatial.demography.standards import compute_age_weights

HIDDEN_RANGE = (1, 9)
SUBSTITUTE_COUNT = 5
IMPUTATION_COUNT = 100
RATE_UNIT = 100_000


def fit_deaths(table, deaths, **options):
    """Fit the space-time model to `table`, with `deaths` as its counts."""
    return bind_county_fit(table.assign(deaths=deaths), "MI", "deaths ~ age", time="year", **options)()


def compute_direct_rates(table, deaths, by):
    """Return the directly age-adjusted rates of `deaths` by the columns `by`. A missing count adds 0."""
    ages = sorted(table["age"].unique())
    group_indices, standard_populations = compute_age_weights(ages, "us2000", "age")
    weights = pd.Series(standard_populations[group_indices] / standard_populations.sum(), ages)
    sums = table.assign(deaths=deaths).groupby([*by, "age"])[["deaths", "population"]].sum()
    return RATE_UNIT * (sums["deaths"] / sums["population"]).mul(weights, level="age").groupby(by).sum()


def compute_rmse(rates, reference_rates):
    return float(np.sqrt(((rates - reference_rates) ** 2).mean()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the table, as CSV")
    table = pd.read_csv(parser.parse_args().path, dtype={"fips": str})
    complete_counts = table["deaths"]
    is_hidden = complete_counts.between(*HIDDEN_RANGE)
    exact_counts = complete_counts.mask(is_hidden)
    substituted_counts = complete_counts.mask(is_hidden, SUBSTITUTE_COUNT)
    censored_fit = fit_deaths(table, complete_counts.astype(str).mask(is_hidden, "1-9"))
    fits = [
        censored_fit,
        fit_deaths(table, exact_counts, blank="missing"),
        fit_deaths(table, substituted_counts),
    ]
    complete_fit = fit_deaths(table, complete_counts)
    imputed_counts = censored_fit.impute(IMPUTATION_COUNT, seed=0).mean(axis=1)

    print(f"{is_hidden.sum():,} of {len(table):,} cells hidden. Root mean square error, per {RATE_UNIT:,}:\n")
    print("| Rates by | Complete data's rates | Their mean | Censored | Cells dropped | Filled with 5 |")
    print("|---|---|---|---|---|---|")
    has_missed_target = False
    for grouping, by in {"County": ["fips"], "County and year": ["fips", "year"]}.items():
        model_reference, *model_rates = (fit.rates(by, age="age")["mean"] for fit in [complete_fit, *fits])
        direct_reference, imputed_rates, *baseline_rates = (
            compute_direct_rates(table, counts, by)
            for counts in (complete_counts, imputed_counts, exact_counts, substituted_counts)
        )
        for label, reference_rates, estimates in [
            ("Modelled", model_reference, model_rates),
            ("Direct, against `impute`", direct_reference, [imputed_rates, *baseline_rates]),
            ("Direct, against `rates`", direct_reference, [model_rates[0], *baseline_rates]),
        ]:
            errors = [compute_rmse(rates, reference_rates) for rates in estimates]
            error_cells = " | ".join(f"{error:.0f}" for error in errors)
            print(f"| {grouping} | {label} | {reference_rates.mean():.0f} | {error_cells} |")
            # The target is that the censored model has the least error.
            has_missed_target |= errors[0] >= min(errors[1:])
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main())
