"""Complete fits against an independent MCMC sampler.

CENPOIS_ROUNDS sets the number of iterations. With 4000 and -s, the printed errors have less Monte Carlo
noise.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.support.dense_mcmc import summarize_by_mcmc
from tests.support.dense_model import DenseModel, build_lattice, censor_counts, join_components

ITERATION_COUNT = int(os.environ.get("CENPOIS_ROUNDS", 260))
slow = pytest.mark.skipif("CENPOIS_ROUNDS" not in os.environ, reason="takes a minute: set CENPOIS_ROUNDS=600")

ADJACENCY = join_components(build_lattice(4, 5), build_lattice(1, 3), 1)
SMALL_ADJACENCY = join_components(build_lattice(3, 3), build_lattice(1, 2), 1)
TRUE_HYPERS = {
    "sigma": 0.5,
    "phi": 0.6,
    "rho": 0.7,
    "alpha": 0.15,
    "sigma_time": 0.3,
    "sigma_interaction": 0.3,
    "cor": 0.4,
}
YEARS = [2010, 2011, 2013, 2014]
SPACE_TIME_MODEL = DenseModel(SMALL_ADJACENCY, "bym2", YEARS, interaction="IV")
CORRELATED_TERMS = ["corr(group):icar(area)", "corr(group):iid(area)"]
GROUP_DEPARTURES = [
    "iid(area):iid(group):iid(year)",
    "iid(area):contrast(group)",
    "contrast(group):rw1(year)",
]


def simulate_table(model, strata=1, median_exposure=5.0):
    """Return a table from `model` in which the counts of 0 to 4 are censored, and the true counts."""
    rng, table = np.random.default_rng(3), model.build_table(strata)
    table["exposure"] = median_exposure * rng.lognormal(0, 0.7, len(table))
    table["x"], table["z"] = rng.normal(size=len(table)), np.sin(table["area"])
    table["region"] = (table["area"] // 4).map("region {}".format)
    log_mean = np.log(table["exposure"]) + 0.3 * table["x"]
    if model.family == "binomial":
        table["exposure"] = np.ceil(3 * table["exposure"] + 4)
    counts = model.simulate_counts(table, log_mean, rng, TRUE_HYPERS)[0]
    return censor_counts(table, counts, 0, 4), counts


def assert_fit_matches_mcmc(label, model, table, fit, iteration_count=ITERATION_COUNT, **options):
    """Assert that the summaries of `fit` equal those of MCMC to within a tolerance in posterior sd."""
    x = table["x"].to_numpy()
    design = np.column_stack([np.ones(len(x)), (x - x.mean()) / x.std()])
    rows, fixed, hyper = summarize_by_mcmc(model, table, design, iteration_count, **options)
    report = {}
    for quantity, actual, expected, tolerance in [
        ("rows", fit.predictor, rows, 0.04),
        ("slope", fit.fixed[1:] * x.std(), fixed[1:], 0.04),
        ("hyper", fit.hyper, hyper.loc[fit.hyper.index], 0.12),
    ]:
        errors = {
            column: (actual[column].to_numpy() - expected[column].to_numpy()) / expected["sd"].to_numpy()
            for column in ("mean", "sd", "lower", "upper")
        }
        mcse = (expected["mcse"] / expected["sd"]).to_numpy()
        rms_errors = {column: np.sqrt(np.mean(error**2)).round(3).item() for column, error in errors.items()}
        report[quantity] = rms_errors | {"mcse": mcse.max().round(3).item()}
        assert mcse.max() < 0.05
        assert (np.abs(errors["mean"]) < tolerance + 4 * mcse).all(), report
        if quantity == "rows":
            assert max(rms_errors["lower"], rms_errors["upper"]) < 2 * tolerance + 3 * mcse.max(), report
    print(label, report)


@pytest.mark.parametrize(
    ("spatial", "family", "strata"),
    [
        ("bym2", "poisson", 1),
        ("leroux", "poisson", 1),
        ("besag", "negbin", 2),
        ("iid", "poisson", 2),
        ("bym2", "binomial", 1),
    ],
)
def test_spatial_model_matches_mcmc(spatial, family, strata):
    model = DenseModel(ADJACENCY, spatial, family=family)
    table, _ = simulate_table(model, strata)
    assert_fit_matches_mcmc(f"{spatial} {family}", model, table, model.fit_table(table, "y ~ x", strata=[]))


def test_space_time_model_matches_mcmc():
    model = DenseModel(build_lattice(3, 4), "besag", YEARS, interaction="IV")
    table, _ = simulate_table(model)
    assert_fit_matches_mcmc("type IV", model, table, model.fit_table(table, "y ~ x"))


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (DenseModel(ADJACENCY, "bym2", terms=["z:icar(area)", "iid(region)"]), "a"),
        (DenseModel(SMALL_ADJACENCY, None, terms=CORRELATED_TERMS), "ab"),
        pytest.param(
            DenseModel(SMALL_ADJACENCY, "leroux", YEARS, None, terms=["icar(area):ar1(year)"]),
            "a",
            marks=slow,
        ),
        pytest.param(
            replace(SPACE_TIME_MODEL, terms=["iid(group)"], departures=GROUP_DEPARTURES), "ab", marks=slow
        ),
        pytest.param(DenseModel(SMALL_ADJACENCY, None, terms=CORRELATED_TERMS), "abc", marks=slow),
        pytest.param(
            replace(
                SPACE_TIME_MODEL,
                terms=["corr(group):bym2(area)", "iid(region):ar1(year)", "z:rw1(year)"],
                family="negbin",
            ),
            "ab",
            marks=slow,
        ),
        pytest.param(
            DenseModel(
                SMALL_ADJACENCY,
                "bym2",
                family="negbin",
                terms=[*CORRELATED_TERMS, "iid(region)", "z:icar(area)"],
            ),
            "abcd",
            marks=slow,
        ),
    ],
)
def test_model_with_many_hyperparameters_matches_mcmc(model, groups):
    table, _ = simulate_table(model, list(groups))
    fit = model.fit_table(table, "y ~ x")
    label = f"{' + '.join(fit.terms)}, {len(fit.hyper)} hyperparameters"
    assert_fit_matches_mcmc(label, model, table, fit, iteration_count=max(ITERATION_COUNT, 500))


def test_model_with_custom_priors_matches_mcmc():
    model, priors = (
        DenseModel(ADJACENCY, "leroux"),
        {"sigma": (0.3, 0.05), "rho": stats.beta(4, 2), "fixed": 0.2},
    )
    table, _ = simulate_table(model)
    model.prior_ppfs = {"sigma": stats.expon(scale=0.3 / np.log(20)).ppf, "rho": stats.beta(4, 2).ppf}
    fit = model.fit_table(table, "y ~ x", priors=priors)
    assert_fit_matches_mcmc("priors", model, table, fit, coefficient_sd=0.2)


@pytest.mark.parametrize(
    ("family", "max_censored_total"), [("poisson", -1), ("negbin", -1), ("poisson", 4), ("binomial", -1)]
)
def test_model_with_totals_matches_mcmc(family, max_censored_total):
    model = DenseModel(build_lattice(4, 5), "besag", family=family)
    table, counts = simulate_table(model, 3, median_exposure=2.0)
    area_sums = np.bincount(table["area"], counts)
    totals = censor_counts(table[["area"]].drop_duplicates(), area_sums, 0, max_censored_total)
    constraints = [
        (np.flatnonzero(table["area"] == area), lambda y, low=low, high=high: low <= y.sum() <= high)
        for area, low, high in totals[["area", "y_low", "y_high"]].to_numpy()
    ]
    fit = model.fit_table(table, "y ~ x", totals=totals, strata=[])
    assert_fit_matches_mcmc(
        f"totals {family} {max_censored_total}", model, table, fit, constraints=constraints
    )
