"""Calibration: if hyperparameters and effects are drawn from their priors, 95% intervals have 95% coverage.

CENPOIS_REPLICATES=300 with -s prints the figures of the manual.
"""

import os

import numpy as np
import pytest

from tests.support.dense_model import DenseModel, build_lattice, censor_counts, join_components

REPLICATE_COUNT = int(os.environ.get("CENPOIS_REPLICATES", 0))
YEARS = [2015, 2016, 2018, 2019]
slow = pytest.mark.skipif(not REPLICATE_COUNT, reason="takes minutes: set CENPOIS_REPLICATES=300")


def assert_calibrated(label, model, censored_fraction, default_replicates=0, totals_by=None, **levels):
    """Assert the coverage of η and the hyperparameters on simulated tables with these column `levels`."""
    rng, row_coverages, hyper_coverages = np.random.default_rng(11), [], []
    for _ in range(REPLICATE_COUNT or default_replicates):
        table = model.build_table(**levels)
        table = table.assign(z=np.sin(table["area"]), region=table["area"] // 20, all=0)
        table["exposure"], table["x"] = rng.lognormal(2, 0.8, len(table)), rng.normal(size=len(table))
        fixed = -0.3 + 0.25 * table["x"].to_numpy()
        if model.family == "binomial":
            table["exposure"] = np.ceil(3 * table["exposure"])
        counts, effects, true_hypers = model.simulate_counts(table, np.log(table["exposure"]) + fixed, rng)
        max_censored = np.quantile(counts, censored_fraction, method="lower") if censored_fraction else -1
        table = censor_counts(table, counts, 0, max_censored)
        totals = totals_by and table.assign(y=counts).groupby(totals_by, as_index=False)["y"].sum()
        fit = model.fit_table(table, "y ~ x", strata=None if model.departures else [], totals=totals)
        eta = fixed + effects
        row_coverages.append(((fit.predictor["lower"] <= eta) & (eta <= fit.predictor["upper"])).mean())
        hyper_coverages += [
            row.lower <= true_hypers[row.Index] <= row.upper for row in fit.hyper.itertuples()
        ]
    row_coverage, hyper_coverage = np.mean(row_coverages), np.mean(hyper_coverages)
    print(f"{label}, {censored_fraction:.0%} censored: rows {row_coverage:.1%}, hypers {hyper_coverage:.1%}")
    assert 0.93 <= row_coverage <= 0.97
    assert hyper_coverage > 0.95 - 3 * np.sqrt(0.05 * 0.95 / len(hyper_coverages))


@pytest.mark.parametrize(
    "censored_fraction", [pytest.param(0, marks=slow), pytest.param(0.5, marks=slow), 0.9]
)
def test_bym2_is_calibrated_at_each_censored_fraction(censored_fraction):
    model = DenseModel(join_components(build_lattice(9, 10), build_lattice(2, 2), 2))
    assert_calibrated("bym2", model, censored_fraction, default_replicates=150)


@slow
@pytest.mark.parametrize(
    ("spatial", "family"),
    [
        ("besag", "poisson"),
        ("leroux", "poisson"),
        ("iid", "poisson"),
        ("bym2", "negbin"),
        ("bym2", "binomial"),
    ],
)
def test_spatial_models_and_families_are_calibrated(spatial, family):
    assert_calibrated(f"{spatial} {family}", DenseModel(build_lattice(9, 10), spatial, family=family), 0.5)


@slow
@pytest.mark.parametrize(
    ("temporal", "interaction"), [("iid", "I"), ("rw1", "II"), ("rw1", "III"), ("rw1", "IV"), ("rw2", "IV")]
)
def test_interactions_are_calibrated(temporal, interaction):
    model = DenseModel(build_lattice(6, 7), "bym2", YEARS, temporal, interaction)
    assert_calibrated(f"{temporal} {interaction}", model, 0.5)


def test_default_space_time_model_is_calibrated():
    model = DenseModel(build_lattice(5, 6), "bym2", YEARS, "rw1", "IV", departures=["iid(area):iid(year)"])
    assert_calibrated("default by year", model, 0.5, default_replicates=40)


@slow
def test_default_stratified_model_is_calibrated():
    departures = ["iid(area):iid(group):iid(year)", "iid(area):contrast(group)", "contrast(group):rw1(year)"]
    model = DenseModel(
        build_lattice(5, 6), "bym2", YEARS, "rw1", "IV", terms=["iid(group)"], departures=departures
    )
    assert_calibrated("default by year and stratum", model, 0.5, strata=list("abc"))


@slow
@pytest.mark.parametrize(
    ("terms", "levels"),
    [
        (["z:icar(area)", "iid(region)", "rw2(z)"], {}),
        (["corr(group):icar(area)", "corr(group):iid(area)"], {"strata": ["a", "b"]}),
        (["icar(area):ar1(year)", "leroux(area)"], {}),
        (["icar(area)", "cyclic(month)", "iid(region):cyclic(month)"], {"month": [1, 3, 6, 7, 10]}),
    ],
)
def test_formula_terms_are_calibrated(terms, levels):
    model = DenseModel(build_lattice(6, 8), None, YEARS if "year" in terms[0] else None, None, terms=terms)
    assert_calibrated(" + ".join(terms), model, 0.5, **levels)


@pytest.mark.parametrize("by", ["region", pytest.param("area", marks=slow), pytest.param("all", marks=slow)])
def test_model_with_totals_is_calibrated(by):
    model = DenseModel(build_lattice(8, 10), "besag")
    assert_calibrated(f"totals by {by}", model, 0.7, default_replicates=150, totals_by=by, strata=2)
