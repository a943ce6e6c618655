"""Coverage of the intervals of life expectancy, annual change and excess, against a simulated truth.

Each replicate simulates Iowa's counties, with about half of the cells hidden.
"""

import argparse
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from measurement import bind_county_fit

import cenpois_spatial as cp
from cenpois_spatial.demography.ages import AgeSpan
from cenpois_spatial.demography.life_tables import compute_life_expectancy

STATE = "IA"
HIDDEN_RANGE = (1, 9)
# For each age group: its span, its fraction of the population, and its baseline death rate.
AGE_GROUPS = {
    "0-24": (AgeSpan(0, 25), 0.33, 6e-4),
    "25-44": (AgeSpan(25, 45), 0.25, 16e-4),
    "45-64": (AgeSpan(45, 65), 0.26, 6e-3),
    "65-74": (AgeSpan(65, 75), 0.09, 0.018),
    "75-84": (AgeSpan(75, 85), 0.05, 0.045),
    "85+": (AgeSpan(85, np.inf), 0.02, 0.14),
}
YEARS = np.arange(2010, 2019)
# The years from this one on have excess deaths, and are not fitted.
FIRST_EXCESS_YEAR = 2017
# The fraction of a simulated field's variance that is spatially structured.
STRUCTURED_FRACTION = 0.7
# The target range of the coverage, which is widened by two standard errors.
MIN_COVERAGE, MAX_COVERAGE = 0.93, 0.97


@cache
def compute_icar_factor():
    """Return a factor L, of shape (counties, counties − 1), such that L Lᵀ is the ICAR covariance."""
    eigenvalues, eigenvectors = np.linalg.eigh(cp.icar_precision(cp.us_counties(STATE)).toarray())
    return eigenvectors[:, 1:] / np.sqrt(eigenvalues[1:])


def draw_bym2_field(rng, sd):
    """Draw a BYM2 field on the counties, with the standard deviation `sd`."""
    factor = compute_icar_factor()
    structured, unstructured = factor @ rng.normal(size=factor.shape[1]), rng.normal(size=len(factor))
    return sd * (STRUCTURED_FRACTION**0.5 * structured + (1 - STRUCTURED_FRACTION) ** 0.5 * unstructured)


def draw_random_walk(rng, sd, shape):
    """Draw random walks along the last axis of `shape`, whose steps have the standard deviation `sd`."""
    return np.cumsum(rng.normal(0, sd, shape), axis=-1)


def simulate_table(rng, index, populations, rates):
    """Return a row for each entry of `index`, with its population and Poisson deaths."""
    deaths = rng.poisson(populations * rates)
    return index.to_frame(index=False).assign(population=populations.ravel(), deaths=deaths.ravel())


def score_intervals(name, intervals, truth, table):
    """Return the fraction of `intervals` that contain `truth`, and the fraction of `table` that is hidden."""
    coverage = ((intervals["lower"] <= truth) & (truth <= intervals["upper"])).mean()
    return {"name": name, "coverage": coverage, "hidden": table["deaths"].between(*HIDDEN_RANGE).mean()}


def score_life_expectancy(rng, fips):
    """Simulate deaths by age in the counties `fips`, and yield the score of their life expectancy."""
    spans, population_fractions, baseline_rates = zip(*AGE_GROUPS.values(), strict=True)
    populations = np.ceil(np.outer(rng.lognormal(8.6, 0.9, len(fips)), population_fractions))
    log_risks = draw_bym2_field(rng, 0.15)[:, None] + rng.normal(0, 0.08, populations.shape)
    rates = np.array(baseline_rates) * np.exp(log_risks)
    index = pd.MultiIndex.from_product([fips, AGE_GROUPS], names=["fips", "age"])
    table = simulate_table(rng, index, populations, rates)
    fit = bind_county_fit(table, STATE, "deaths ~ age", censoring=HIDDEN_RANGE)()
    truth = compute_life_expectancy(spans, rates.T)
    yield score_intervals("Life expectancy, by county", fit.life_expectancy("fips").loc[fips], truth, table)


def score_change_and_excess(rng, fips):
    """Simulate deaths by year in the counties `fips`, and yield the scores of annual change and excess."""
    populations = np.ceil(rng.lognormal(10.6, 0.9, len(fips)))[:, None] * np.ones(len(YEARS))
    interaction = compute_icar_factor() @ draw_random_walk(rng, 0.06, (len(fips) - 1, len(YEARS)))
    log_risks = draw_bym2_field(rng, 0.3)[:, None] + draw_random_walk(rng, 0.05, len(YEARS)) + interaction
    rates = 2e-4 * np.exp(log_risks)
    index = pd.MultiIndex.from_product([fips, YEARS], names=["fips", "year"])
    table = simulate_table(rng, index, populations, rates)
    is_baseline = YEARS < FIRST_EXCESS_YEAR
    baseline_rows = table[table["year"] < FIRST_EXCESS_YEAR]
    fit = bind_county_fit(baseline_rows, STATE, "deaths ~ 1", time="year", censoring=HIDDEN_RANGE)()
    true_change = 100 * np.expm1(np.polyfit(YEARS[is_baseline], np.log(rates[:, is_baseline]).T, 1)[0])
    intervals = fit.annual_change("fips").loc[fips]
    yield score_intervals("Annual change, by county", intervals, true_change, baseline_rows)

    excess_ratios = 0.25 * np.exp(draw_bym2_field(rng, 0.5))
    true_excess = rng.poisson(excess_ratios[:, None] * (populations * rates)[:, ~is_baseline])
    new_rows = table[table["year"] >= FIRST_EXCESS_YEAR]
    new_rows = new_rows.assign(deaths=new_rows["deaths"] + true_excess.ravel())
    intervals = fit.excess(new_rows, "fips").loc[fips]
    yield score_intervals("Excess, by county", intervals, true_excess.sum(axis=1), new_rows)
    intervals = fit.excess(new_rows, "year")
    yield score_intervals("Excess, for the state by year", intervals, true_excess.sum(axis=0), new_rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    replicate_count = parser.parse_args().replicates
    warnings.simplefilter("ignore", cp.DataWarning)
    fips = cp.us_counties(STATE)["fips"].to_numpy()
    scores = pd.DataFrame(
        [
            *generate_scores(np.random.default_rng(seed), fips)
            for seed in range(replicate_count)
            for generate_scores in (score_life_expectancy, score_change_and_excess)
        ]
    )
    print("| Interval | Cells hidden | Holds the truth | Its standard error |\n|---|---|---|---|")
    has_missed_target = False
    for name, rows in scores.groupby("name", sort=False):
        coverage, se = rows["coverage"].mean(), rows["coverage"].sem()
        print(f"| {name} | {rows['hidden'].mean():.0%} | {coverage:.1%} | {se:.1%} |")
        has_missed_target |= not MIN_COVERAGE - 2 * se <= coverage <= MAX_COVERAGE + 2 * se
    return int(has_missed_target)


if __name__ == "__main__":
    sys.exit(main())
