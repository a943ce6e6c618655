"""The sparse Gaussian approximation against dense algebra, for the same hyperparameters and sites."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import ndtr

import cenpois_spatial as cp
from cenpois_spatial.engine.model.graph import Graph
from cenpois_spatial.engine.model.priors import Priors, TermPriors
from cenpois_spatial.engine.model.structures import STRUCTURES, Domain
from tests.support.dense_model import DenseModel, build_lattice, censor_counts, join_components
from tests.support.dense_structures import build_icar_covariance, build_laplacian, tabulate_phi_prior

# The first component is large enough to get an explicit constraint, and the last is not.
ADJACENCY = join_components(build_lattice(5, 7), 1, build_lattice(1, 3))
TEMPORAL_MODELS = [
    (temporal, interaction)
    for temporal in ("rw1", "rw2", "iid")
    for interaction in (None, "I", "II", "III", "IV")
    if temporal != "iid" or interaction not in ("II", "IV")
]
COEFFICIENT_PRIOR_VARIANCE = 100


def assert_moments_match_dense(model, stratum_count, **options):
    """Fit simulated data, and assert that the rows' moments at the last node equal the dense solution."""
    rng, table = np.random.default_rng(1), model.build_table(stratum_count)
    table = table.assign(exposure=rng.lognormal(3, 0.4, len(table)).round(), x=rng.normal(size=len(table)))
    table = censor_counts(table, model.simulate_counts(table, np.log(table["exposure"] / 3), rng)[0], 1, 4)
    table.loc[::7, ["y", "y_low", "y_high"]] = np.nan
    fit, terms = model.fit_table(table, "y ~ x", **options), model.build_terms(table, table["y_low"].notna())
    posterior, node = fit._posterior, fit._posterior.nodes[-1]
    hyper_values = {
        hyper.name: hyper.transform(scores)
        for hyper, scores in posterior.model.compute_hyper_marginals(node.theta[None])
    }
    prior_covariance = COEFFICIENT_PRIOR_VARIANCE * posterior.model.design @ posterior.model.design.T
    prior_covariance += sum(term.compute_row_covariance(hyper_values) for term in terms.values())
    identity = np.eye(len(prior_covariance))
    covariance = np.linalg.solve(identity + prior_covariance * node.sites.precision, prior_covariance)
    np.testing.assert_allclose(node.moments.variance, covariance.diagonal(), rtol=1e-5)
    np.testing.assert_allclose(node.moments.mean, covariance @ node.sites.shift, atol=1e-5)
    assert set(fit.hyper.index) == set(model.collect_prior_ppfs(terms))
    assert ("year" in fit.fixed.index) == (model.times is not None and model.temporal == "rw2")


@pytest.mark.parametrize("spatial", ["bym2", "besag", "leroux", "iid"])
@pytest.mark.parametrize(("temporal", "interaction"), TEMPORAL_MODELS)
def test_space_time_model_matches_dense_moments(spatial, temporal, interaction):
    family = "negbin" if spatial == "besag" else "poisson"
    model = DenseModel(ADJACENCY, spatial, [2001, 2002, 2005, 2007], temporal, interaction, family)
    assert_moments_match_dense(model, 1)


@pytest.mark.parametrize("spatial", ["bym2", "besag", "leroux", "iid"])
def test_stratified_spatial_model_matches_dense_moments(spatial):
    assert_moments_match_dense(DenseModel(ADJACENCY, spatial), 3, strata=[])


@pytest.mark.parametrize("temporal", ["rw1", "rw2"])
def test_long_time_series_matches_dense_moments(temporal):
    times = np.cumsum(np.random.default_rng(0).integers(1, 4, 40))
    assert_moments_match_dense(DenseModel(build_lattice(2, 2), "besag", times, temporal, "IV"), 1)


@pytest.mark.parametrize("times", [None, [2001, 2002, 2005]])
def test_binomial_model_matches_dense_moments(times):
    assert_moments_match_dense(DenseModel(ADJACENCY, "bym2", times, interaction="IV", family="binomial"), 1)


def test_icar_precision_is_pseudo_inverse_of_scaled_covariance():
    areas = pd.DataFrame(index=range(len(ADJACENCY)))
    precision = cp.icar_precision(areas, graph=sparse.csr_array(ADJACENCY))
    expected = build_icar_covariance(ADJACENCY, with_intercepts=False)
    np.testing.assert_allclose(np.linalg.pinv(precision.toarray(), rtol=1e-10), expected, atol=1e-9)


@pytest.mark.parametrize(
    "adjacency", [ADJACENCY, build_lattice(20, 25), build_lattice(1, 2), build_lattice(1, 200), 1 - np.eye(6)]
)
def test_phi_prior_and_leroux_determinant_match_eigendecomposition(adjacency):
    graph, scores = Graph(sparse.csr_array(adjacency)), np.linspace(-7, 7, 5601)
    domain = Domain(range(graph.size), graph.size, "area", graph=graph)
    bym2, leroux = (STRUCTURES[name](domain, TermPriors(Priors(), "")) for name in ("bym2", "leroux"))
    masses = np.exp(bym2.hypers[0].compute_log_prior(scores)) * (scores[1] - scores[0])
    phi, expected_cdf = tabulate_phi_prior(adjacency)
    cdf = np.interp(phi, ndtr(scores), np.cumsum(masses) - masses / 2)
    np.testing.assert_allclose(cdf, expected_cdf, atol=2e-3)

    rho, eigenvalues = np.array([0.01, 0.3, 0.9, 0.999]), np.linalg.eigvalsh(build_laplacian(adjacency))
    expected_log_dets = np.log(np.outer(rho, eigenvalues - 1) + 1).sum(1)
    np.testing.assert_allclose(leroux.compute_log_dets([graph.size], rho)[0], expected_log_dets, atol=0.01)
