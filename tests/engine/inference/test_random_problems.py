"""Fuzz tests: every seeded random problem gives a finite fit or an expected `DataError`.

CENPOIS_PROBLEMS=2000 is the full run, and CENPOIS_FIRST_SEED selects other seeds.
"""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cenpois_spatial as cp
from cenpois_spatial.terms.effects import compute_term_effects
from tests.support.dense_model import build_lattice, censor_counts, join_components

# Seeds whose posteriors have ridges, plateaus, separated levels, very large counts or heavy tails under a
# total.
DIFFICULT_PROBLEM_SEEDS = [31, 46, 114, 116, 209, 216, 220, 500, 643, 1588, 2293]
# A seed whose random model has a dispersion far from the initial value of the mode search.
DIFFICULT_MODEL_SEEDS = [405]
FIRST_SEED = int(os.environ.get("CENPOIS_FIRST_SEED", 14))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("CENPOIS_PROBLEMS", 17)))
# The generated tables are well formed. So the only valid errors are for missing information, a documented
# limit, or a count that is inconsistent with its exposure.
EXPECTED_ERROR_CODES = {
    "no_positive_count",
    "no_upper_bound",
    "no_fitted_rows",
    "constant_term",
    "constant_covariate",
    "collinear_terms",
    "too_few_levels",
    "implausible_range",
    "implausible_total",
}
STRUCTURES_BY_COLUMN = {
    "area": ["iid", "icar", "bym2", "leroux"],
    "year": ["iid", "rw1", "rw2", "ar1", "cyclic"],
    "group": ["iid", "contrast", "corr"],
    "region": ["iid"],
    "z": ["rw1", "rw2"],
}

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning", "error::RuntimeWarning")


def generate_component(rng):
    """Return the adjacency matrix of a path, a grid, a sparse random graph, a star or a complete graph."""
    size = int(rng.choice([1, 2, 3, 6, 15, 40, 90]))
    topology = ("path", "grid", "sparse", "star", "complete")[rng.integers(5)]
    if topology == "path":
        return build_lattice(1, size)
    if topology == "grid":
        return build_lattice(round(size**0.5), round(size**0.5))
    has_edge = rng.random((size, size)) < {"sparse": 3 / size, "star": 0, "complete": 1}[topology]
    has_edge[0] |= topology == "star"
    return (np.triu(has_edge, 1) + np.triu(has_edge, 1).T).astype(float)


def generate_graph(rng):
    """Return the adjacency matrix of up to four random components, perhaps with isolated areas."""
    components = [generate_component(rng) for _ in range(rng.choice([1, 1, 2, 4]))]
    return join_components(*components, int(rng.choice([0, 0, 3])))


def generate_table(rng, adjacency):
    """Return a censored table by area, year and group, and its true counts. They follow no set model."""
    area_count = len(adjacency)
    years = np.cumsum(rng.integers(1, 4, rng.choice([1, 1, 1, 2, 3, 8] if area_count < 60 else [1, 1, 3])))
    levels = [range(area_count), years, list("abcd")[: rng.choice([1, 1, 2, 4])]]
    table = pd.MultiIndex.from_product(levels, names=["area", "year", "group"]).to_frame(index=False)
    white_noise, area = rng.normal(size=area_count), table["area"].to_numpy()
    smooth_field = np.linalg.solve(np.diag(adjacency.sum(1) + 0.3) - adjacency, white_noise)
    effects = rng.choice([0, 0.1, 0.5, 1.5]) * (smooth_field if rng.random() < 0.6 else white_noise)[area]
    effects += rng.choice([0, 0, 0.1, 0.7]) * rng.normal(size=len(table))
    trend = rng.choice([0, 0.05, 0.3]) * (table["year"] - years.mean())
    effects += trend + rng.normal(size=4)[pd.factorize(table["group"])[0]]
    x = rng.normal(size=area_count)[area]
    scale = 10.0 ** rng.choice([-1, 0, 0.5, 1, 1, 2, 3, 6])
    population = rng.lognormal(0, rng.choice([0, 1, 2]), area_count)[area]
    counts = rng.poisson(np.minimum(scale * population * np.exp(effects + 0.4 * x), 1e9))
    table = table.assign(
        x=x * 10.0 ** rng.integers(-4, 5) + 5, exposure=population * 10.0 ** rng.integers(-3, 7)
    )
    limit = int(np.quantile(counts, rng.choice([0.1, 0.5, 0.9, 0.98])))
    censored_ranges = [
        (0, -1),
        (1, 9),
        (0, 9),
        (1, 4),
        (0, limit),
        (limit // 2, limit),
        (max(limit, 1), np.inf),
    ]
    return censor_counts(table, counts, *censored_ranges[rng.integers(len(censored_ranges))]), counts


def generate_totals(rng, table, counts):
    """Return one or two tables of the totals of `counts` by a random column. Small totals may be censored."""
    tables = []
    for by in rng.permutation(["area", "year", "group", "all"])[: rng.integers(1, 3)]:
        sums = table.assign(count=counts, all=0).groupby(by, as_index=False)["count"].sum()
        totals = censor_counts(sums[[by]], sums["count"], 1, rng.choice([0, 9]))
        tables.append(totals.drop(columns="all", errors="ignore"))
    return tables


def generate_problem(seed):
    """Return the keyword arguments of `fit_spatial` for random data and a random shorthand model."""
    rng = np.random.default_rng(seed)
    adjacency = generate_graph(rng)
    table, counts = generate_table(rng, adjacency)
    arguments = {
        "gdf": pd.DataFrame({"area": range(len(adjacency))}),
        "data": table,
        "area": "area",
        "population": "exposure",
        "graph": sparse.csr_array(adjacency),
        "spatial": rng.choice(["bym2", "bym2", "besag", "leroux", "iid"]),
        "family": rng.choice(["poisson", "poisson", "negbin"]),
    }
    if (year_count := table["year"].nunique()) > 1:
        temporal = rng.choice(["rw1", "rw2", "iid"] if year_count > 2 else ["rw1", "iid"])
        interactions = [None, "I", "III", "auto"] + ([] if temporal == "iid" else ["II", "IV"])
        interaction = interactions[rng.integers(len(interactions))]
        arguments |= {"time": "year", "temporal": temporal, "interaction": interaction}
    if rng.random() < 0.3 and (table["y_high"] - table["y_low"]).max() < 300:
        arguments["totals"] = generate_totals(rng, table, counts)
    table.loc[rng.random(len(table)) < rng.choice([0, 0, 0.2]), ["y", "y_low", "y_high"]] = np.nan
    formula = "y ~ 1"
    if len(adjacency) > 3 and rng.random() < 0.6:
        formula += " + x"
    if table["group"].nunique() > 1:
        formula += " + group"
    return arguments | {"formula": formula}


def generate_term(rng, table):
    """Return a product of up to three structures on non-constant columns, perhaps with a multiplier."""
    eligible_columns = [name for name in STRUCTURES_BY_COLUMN if table[name].nunique() > 1] or ["area"]
    columns = rng.permutation(eligible_columns)[: rng.choice([1, 1, 2, 2, 3])]
    if "area" in columns:
        columns = [name for name in columns if name not in ("region", "z")]
    factors = [f"{rng.choice(STRUCTURES_BY_COLUMN[name])}({name})" for name in columns]
    multiplier = rng.choice(["z", "flag"])
    if rng.random() < 0.2 and "z" not in columns:
        factors.insert(0, multiplier)
    return ":".join(factors)


def randomize_model(seed, arguments):
    """Return `arguments` with random further terms, family and departures, for the same counts."""
    rng, table, area_count = np.random.default_rng([seed, 1]), arguments["data"], len(arguments["gdf"])
    table = table.assign(
        region=rng.choice(list("NESW"), area_count)[table["area"]],
        z=rng.lognormal(size=area_count)[table["area"]],
        flag=rng.integers(2, size=area_count)[table["area"]],
    )
    terms = {generate_term(rng, table) for _ in range(rng.choice([0, 1, 1, 2, 3]))}
    distinct_terms = {frozenset(term.split(":")): term for term in sorted(terms)}.values()
    arguments = arguments | {
        "formula": " + ".join([arguments["formula"], *distinct_terms]),
        "departures": rng.choice(["auto", "auto", "None"]),
    }
    if rng.random() < 0.15:
        arguments["spatial"] = None
    if rng.random() < 0.25:
        max_counts = np.where(np.isfinite(table["y_high"]), table["y_high"], table["y_low"])
        trials = np.ceil(np.fmax(max_counts, 1) * rng.uniform(1, rng.choice([1.01, 2, 1000]), len(table)))
        table, arguments["family"] = table.assign(exposure=trials), "binomial"
        if np.isinf(table["y_high"]).any():
            arguments.pop("totals", None)
    return arguments | {"data": table}


def assert_valid_fit_or_expected_error(seed, arguments):
    """Assert that `fit_spatial` gives finite and consistent results, or raises an expected `DataError`."""
    table = arguments["data"]
    try:
        fit = cp.fit_spatial(**arguments, progress=False)
    except cp.DataError as error:
        has_too_many_hyperparameters = error.code == "size_limit" and "hyperparameters" in str(error)
        assert error.code in EXPECTED_ERROR_CODES or has_too_many_hyperparameters, (error.code, str(error))
        return
    assert fit.diagnostics["converged"]
    has_data = table["y_low"].notna().to_numpy()
    for summary in (fit.fixed, fit.hyper, fit.predictor[has_data]):
        assert np.isfinite(summary.to_numpy()).all()
        assert ((summary["lower"] <= summary["median"]) & (summary["median"] <= summary["upper"])).all()
    is_exact = (table["y_low"] == table["y_high"]).to_numpy()
    lower_rates = fit._posterior.model.likelihood.inverse_link(
        fit.predictor["lower"][is_exact].clip(-700, 700)
    )
    assert (
        np.log(lower_rates * table["exposure"][is_exact]) < np.log(table["y_low"][is_exact] + 1) + 12
    ).all()
    assert np.isfinite(fit.areas.select_dtypes("number").to_numpy(float)).all()
    assert np.isfinite([fit.criteria[name] for name in ("log_evidence", "elpd_loo", "waic", "dic")]).all()
    counts = fit.impute(2, seed=seed).to_numpy(float)[has_data]
    assert (table[["y_low"]][has_data].to_numpy() <= counts).all()
    assert (counts <= table[["y_high"]][has_data].to_numpy()).all()
    latent = fit._solution.latent
    for term_index in range(len(latent.terms)):
        assert np.isfinite(compute_term_effects(latent, fit._posterior, term_index)[1]).all()


@pytest.mark.parametrize("seed", [*SEEDS, *DIFFICULT_MODEL_SEEDS])
def test_random_model_converges_or_raises_data_error(seed):
    assert_valid_fit_or_expected_error(seed, randomize_model(seed, generate_problem(seed)))


@pytest.mark.parametrize("departures", [None, "auto"])
@pytest.mark.parametrize("seed", DIFFICULT_PROBLEM_SEEDS)
def test_difficult_problem_converges_or_raises_data_error(seed, departures):
    assert_valid_fit_or_expected_error(seed, generate_problem(seed) | {"departures": departures})
