"""Fit small simulated models, save them, and record their results. README.md gives the commands.

This script runs with any release, so it uses only the public interface, except to shrink the files.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import cenpois_spatial as cp

# The size of the stored sample of hyperparameters. The default would take 200 to 700 KB per file.
DEFAULT_SAMPLE_SIZE, SAMPLE_SIZE = 8192, 64
DRAW_COUNT = 50
# The most rows of one table that are recorded.
MAX_RECORDED_ROWS = 8
AGES = ["5-24", "25-64", "65+"]
SPATIAL_OPTIONS = {"area": "fips", "population": "population", "censoring": (1, 9), "progress": False}


def simulate_table(rate, **levels):
    """Return every combination of `levels`, with a population, a covariate and Poisson deaths."""
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    rng = np.random.default_rng(0)
    # Causes share their population.
    population_groups = table.groupby([name for name in levels if name != "cause"]).ngroup()
    table["population"] = rng.integers(5000, 20_000, len(table))[population_groups]
    table["poverty"] = rng.uniform(5, 25, len(table)).round(1)[population_groups]
    log_risk = 0.03 * table["poverty"] + rng.normal(0, 0.1, len(table))
    for name, labels in levels.items():
        log_risk += rng.normal(0, 0.2, len(labels))[pd.factorize(table[name])[0]]
    return table.assign(deaths=rng.poisson(rate * table["population"] * np.exp(log_risk)))


def simulate_state(state, rate, **levels):
    """Return the counties of `state`, and a simulated table by county and `levels`."""
    counties = cp.us_counties(state)
    return counties, simulate_table(rate, fips=counties["fips"], **levels)


def fit_strata():
    """Fit ages, sexes and years, with totals by year and totals by age that cross them."""
    counties, table = simulate_state("DE", 6e-4, year=[2016, 2017, 2018], age=AGES, sex=["Female", "Male"])
    totals = [table.groupby(column, as_index=False)["deaths"].sum() for column in ("year", "age")]
    formula = "deaths ~ age + sex"
    return cp.fit_spatial(counties, formula, data=table, time="year", totals=totals, **SPATIAL_OPTIONS), table


def fit_causes():
    """Fit three causes with correlated spatial fields, and the negative binomial likelihood."""
    counties, table = simulate_state("CT", 1e-3, cause=["asthma", "diabetes", "stroke"])
    formula = "deaths ~ cause + corr(cause):icar(fips)"
    return cp.fit_spatial(counties, formula, data=table, family="negbin", **SPATIAL_OPTIONS), table


def fit_monthly_regression():
    """Fit months by sex without a map. The head counts are converted to person-years."""
    months = pd.period_range("2019-01", periods=16, freq="M").strftime("%Y-%m")
    table = simulate_table(1e-3, month=months, sex=["Female", "Male"])
    table["population"] = np.where(table["sex"] == "Female", 15_000, 14_000)
    options = {"time": "month", "population": "population", "censoring": (1, 9), "progress": False}
    return cp.fit_regression(table, "deaths ~ sex + cyclic(month)", **options), table


def fit_binomial():
    """Fit proportions on a map of islands, with a prior that is a SciPy distribution."""
    counties, table = simulate_state("HI", 1e-3, sex=["Female", "Male"])
    options = {"family": "binomial", "per": 100, "priors": {"sigma": stats.halfnorm(scale=0.4)}}
    return cp.fit_spatial(counties, "deaths ~ sex + poverty", data=table, **options, **SPATIAL_OPTIONS), table


def fit_outlier():
    """Fit a table in which one count is 30 times too high."""
    counties, table = simulate_state("CT", 5e-3, year=range(2014, 2019))
    table.loc[12, "deaths"] *= 30
    fit = cp.fit_spatial(counties, "deaths ~ poverty", data=table, time="year", **SPATIAL_OPTIONS)
    assert len(fit.outliers) == 1
    return fit, table


def fit_area_without_data():
    """Fit a map on which two counties have no rows."""
    counties, table = simulate_state("CT", 1e-3)
    table = table.iloc[1:-1]
    options = {"spatial": "besag", "absent": "missing"}
    return cp.fit_spatial(counties, "deaths ~ 1", data=table, **options, **SPATIAL_OPTIONS), table


def fit_slopes():
    """Fit second-order walks in time and in a covariate, which add fixed slopes and a slope term."""
    counties, table = simulate_state("RI", 1e-3, year=[2012, 2013, 2015, 2016, 2017])
    formula = "deaths ~ rw2(poverty) + ar1(year)"
    return cp.fit_spatial(
        counties, formula, data=table, time="year", temporal="rw2", **SPATIAL_OPTIONS
    ), table


def fit_every_record():
    """Fit a model that fills every record of the format."""
    counties, table = simulate_state("DE", 7e-4, year=[2015, 2016, 2017, 2018], age=AGES)
    totals = [table.groupby(column, as_index=False)["deaths"].sum() for column in ("year", "age")]
    options = {"time": "year", "temporal": "rw2", "totals": totals, "priors": {"sigma": (0.5, 0.05)}}
    return cp.fit_spatial(counties, "deaths ~ age", data=table, **options, **SPATIAL_OPTIONS), table


MODELS = {
    "strata": fit_strata,
    "causes": fit_causes,
    "monthly-regression": fit_monthly_regression,
    "binomial": fit_binomial,
    "outlier": fit_outlier,
    "area-without-data": fit_area_without_data,
    "slopes": fit_slopes,
    "every-record": fit_every_record,
}


def collect_results(fit, new_rows):
    """Return the names, the deterministic tables and the seeded tables of `fit`, as JSON values."""
    tables = {"fixed": fit.fixed, "hyper": fit.hyper, "predictor": fit.predictor}
    tables |= {term: fit.effects[term][["mean", "sd"]] for term in fit.terms}
    if "areas" in fit.diagnostics:
        tables["areas"] = fit.areas[["rr", "rate", "residual_rr", "p_exceed"]]
    seeded_tables = {
        "rates": fit.rates(seed=0, draws=DRAW_COUNT)[["mean", "sd"]],
        "sample": fit.sample(2, seed=0).fixed,
        "impute": fit.impute(2, seed=0),
        "predict": fit.predict(new_rows, seed=0, draws=DRAW_COUNT)[["mean", "sd"]],
    }
    if fit.diagnostics["temporal"]:
        seeded_tables["forecast"] = fit.forecast(2, seed=0, draws=DRAW_COUNT)[["mean", "sd"]]
    return {
        "names": {"terms": fit.terms, "fixed": list(fit.fixed.index), "hyper": list(fit.hyper.index)},
        "tables": {name: select_values(table) for name, table in tables.items()},
        "seeded_tables": {name: select_values(table) for name, table in seeded_tables.items()},
    }


def select_values(table):
    """Return the values in up to `MAX_RECORDED_ROWS` evenly spaced rows, to 8 significant digits."""
    values = np.asarray(table, float)
    rows = np.unique(np.linspace(0, len(values) - 1, MAX_RECORDED_ROWS).astype(int))
    return [float(f"{value:.8g}") for value in values[rows].ravel()]


def write_fixtures(output_directory, model_names):
    """Write `NAME.cenpois` and `NAME.json` for each model. Existing files are never replaced."""
    output_directory.mkdir(exist_ok=True)
    for name in model_names:
        fit, table = MODELS[name]()
        new_rows = table.drop(columns="deaths").iloc[[0, -1]].assign(poverty=[3.0, 14.0])
        expected = collect_results(fit, new_rows) | {"new_rows": new_rows.to_dict("list")}
        with (output_directory / f"{name}.json").open("x") as file:
            file.write(json.dumps(expected) + "\n")
        fit.save(output_directory / f"{name}.cenpois")


def reduce_sample_size():
    """Limit the stored sample of hyperparameters to `SAMPLE_SIZE` points, by replacing the engine's limit."""
    cp.fit_regression(pd.DataFrame({"deaths": [10, 20]}), "deaths ~ 1")  # Import the engine.
    (module,) = [module for name, module in sys.modules.items() if name.endswith(".inference.fitting")]
    (limit_name,) = [name for name, value in vars(module).items() if value == DEFAULT_SAMPLE_SIZE]
    setattr(module, limit_name, SAMPLE_SIZE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("models", nargs="+", choices=MODELS)
    arguments = parser.parse_args()
    reduce_sample_size()
    write_fixtures(arguments.output_directory, arguments.models)
