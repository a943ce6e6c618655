"""Terms against an exact Gaussian posterior. With counts in the millions, the log counts are Gaussian."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cenpois_spatial.dataset.new_rows import match_fitted_rows, read_new_rows
from cenpois_spatial.engine.inference.draws import draw_batches
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.terms.effects import compute_area_effects, compute_term_effects
from tests.support.dense_model import DenseModel, build_lattice, join_components, list_reported_names

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning")
SMALL_GRAPH = join_components(build_lattice(1, 2), build_lattice(2, 3), 1)
# Above 32 levels, a factor uses constraints instead of a basis.
LARGE_GRAPH = join_components(1, build_lattice(5, 7), build_lattice(1, 3))
TWO_COMPONENT_GRAPH = join_components(build_lattice(3, 11), build_lattice(3, 11))
YEARS, LONG_SERIES = [2001, 2002, 2003, 2006, 2007], [1970, *range(1973, 2008)]
OTHER_LEVELS = {"dose": [0.5, 1, 2.5, 3, 7], "month": [1, 2, 4, 7, 8, 12]}
SIGMA, FIXED_SD = 1e-3, 3e-3
# The true values of the hyperparameters whose names start with each key. Each σ is a multiple of `SIGMA`.
TRUE_VALUES = {"phi": 0.7, "rho": 0.6, "cor": -0.4}


def make_case(*terms, adjacency=SMALL_GRAPH, times=YEARS, spatial=None, temporal=None, **options):
    """Return a pytest parameter for the `DenseModel` with these terms, with an id that describes it."""
    has_time = temporal or any("year" in term for term in terms)
    model = DenseModel(adjacency, spatial, times if has_time else None, temporal, terms=terms, **options)
    return pytest.param(
        model, id=f"{' + '.join(model.get_term_suffixes())} on {len(adjacency)} by {len(times)}"
    )


CASES = [
    make_case("iid(region)", "contrast(group)", "rw1(dose)", spatial="bym2"),
    make_case("rw2(dose)", "cyclic(month)", "icar(area)"),
    make_case("ar1(year)", "leroux(area)", "corr(group)"),
    make_case("x:icar(area)", "flag:bym2(area)", "group:leroux(area)", adjacency=LARGE_GRAPH),
    make_case("x:rw1(year)", "flag:iid(region)", "x:flag:iid(group)"),
    make_case("x:iid(area)", "iid(area):iid(group)", "iid(area):contrast(group)"),
    make_case("corr(group):icar(area)", "corr(group):iid(area)", adjacency=TWO_COMPONENT_GRAPH),
    make_case("corr(group):bym2(area):ar1(year)"),
    make_case("icar(area):cyclic(month)", "contrast(group):rw2(dose)"),
    make_case("iid(region):rw1(dose):rw1(year)", "leroux(area):rw2(year)"),
    make_case("x:rw2(year):iid(group)", "rw1(year):contrast(group):icar(area)"),
    make_case("icar(area):ar1(year)", "bym2(area):rw1(year)", adjacency=LARGE_GRAPH),
    make_case("rw2(year):icar(area)", "rw1(year)", times=LONG_SERIES),
    make_case("rw1(year):iid(area)", "rw2(year)", "ar1(year):iid(region)", times=LONG_SERIES),
    make_case("icar(area):rw1(year)", adjacency=build_lattice(3, 11), times=LONG_SERIES[1:-2]),
    make_case("icar(area):rw1(year)", adjacency=build_lattice(3, 11), times=LONG_SERIES[:-2]),
    make_case("contrast(area):rw1(year)", adjacency=LARGE_GRAPH),
    make_case(spatial="bym2", temporal="rw2", interaction="IV", adjacency=LARGE_GRAPH),
    make_case(spatial="leroux", temporal="iid", interaction="I"),
    make_case("iid(region):rw1(year)", spatial="iid", family="binomial"),
    make_case(
        "iid(group)",
        spatial="bym2",
        temporal="rw1",
        interaction="IV",
        departures=[
            "iid(area):iid(group):iid(year)",
            "iid(area):contrast(group)",
            "contrast(group):rw1(year)",
        ],
    ),
]


class GaussianPosterior(NamedTuple):
    """The exact posterior of a `GaussianProblem` for given hyperparameters."""

    mean: np.ndarray
    covariance: np.ndarray
    """The moments of η in all rows, the new ones included."""
    log_evidence: float
    data_precision: np.ndarray
    """The inverse of the marginal covariance of the fitted rows' observed η."""
    residuals: np.ndarray
    """Their observed η minus the prior mean."""


def build_new_rows(table, formulas, model):
    """Return copies of the last time's rows at new times and levels of the columns that `formulas` use."""
    last_year = table["year"].max()
    new_levels = [("year", last_year + step) for step in (1, 2, 3)]
    # A second-order walk cannot be extended between its fitted levels.
    if model.times is YEARS:
        new_levels += [("year", 2000)] if "rw2(year)" in formulas else [("year", 2004), ("year", 2000)]
    new_levels += [("dose", 9.0), ("dose", 0.0), ("month", 5), ("month", 10)]
    if "rw2(dose)" not in formulas:
        new_levels.append(("dose", 4.0))
    if "corr" not in formulas:
        new_levels += [("group", "new"), ("region", "new")]
    last_rows = table[table["year"] == last_year]
    copies = [last_rows.assign(**{column: level}) for column, level in new_levels if column in formulas]
    return pd.concat([last_rows[:0].assign(region=None), *copies]).drop_duplicates()


def choose_true_hypers(model, terms):
    """Return the true value of each hyperparameter of `model`. No two σ are equal."""
    names = list_reported_names(model.collect_prior_ppfs(terms))
    names += [name for term in terms.values() for factor in term.factors for name in factor.correlation_names]
    return {
        name: SIGMA * (1 + index / 5) if name.startswith("sigma") else TRUE_VALUES[name[:3]]
        for index, name in enumerate(names)
    }


class GaussianProblem:
    """A simulated table with very large counts.

    Attributes
    ----------
    table : DataFrame
        The `row_count` rows that are passed to the fit. Every eleventh has no count.
    all_rows : DataFrame
        Those rows, followed by new rows to predict.
    is_fitted : ndarray
        Whether each of `all_rows` has a count.
    """

    def __init__(self, model):
        rng, formulas = np.random.default_rng(2), "".join(model.get_term_suffixes())
        # With too few rows these columns would be detected as strata. With too many the dense algebra is
        # slow.
        groups = ["a", "b"] if "corr" in formulas or model.departures else ["a", "b", "c"]
        other_levels = {name: levels for name, levels in OTHER_LEVELS.items() if name in formulas}
        table = model.build_table(groups if "group" in formulas else ["a"], **other_levels)
        rows = pd.concat([table, build_new_rows(table, formulas, model)], ignore_index=True)
        rows["x"], rows["flag"] = rng.normal(3, 2, len(model.adjacency))[rows["area"]], rows["area"] % 2
        rows["region"] = rows["region"].fillna((rows["area"] % 3).map("region {}".format))
        rows["exposure"] = rng.uniform(2e6, 8e6, len(rows)).round()
        self.model, self.all_rows, self.row_count = model, rows, len(table)
        self.is_fitted = (np.arange(len(rows)) < self.row_count) & (np.arange(len(rows)) % 11 != 3)
        self.terms = model.build_terms(rows, self.is_fitted)
        self.true_hypers = choose_true_hypers(model, self.terms)
        self.table = rows[: self.row_count].copy()
        counts = model.simulate_counts(self.table, np.log(self.table["exposure"] / 4), rng, self.true_hypers)[
            0
        ]
        self.table["y"] = np.where(self.is_fitted[: self.row_count], counts, np.nan)

    def fit_with_priors(self, priors):
        return self.model.fit_table(self.table, "y ~ x", priors=priors | {"fixed": FIXED_SD}, blank="missing")

    def compute_posterior(self, hyper_values):
        """Return the `GaussianPosterior` for these values of the hyperparameters."""
        is_fitted, trials = self.is_fitted, self.all_rows["exposure"][self.is_fitted].to_numpy()
        counts = self.table["y"].dropna().to_numpy()
        rate = (0.5 + counts.sum()) / trials.sum()
        if self.model.family == "binomial":
            prior_mean, observed = np.log(rate / (1 - rate)), np.log(counts / (trials - counts))
            noise_variance = 1 / counts + 1 / (trials - counts)
        else:
            prior_mean, observed, noise_variance = np.log(rate), np.log(counts / trials), 1 / counts
        walk_columns = [column for column in ("year", "dose") if f"rw2({column})" in "".join(self.terms)]
        design = self.all_rows[["x", *walk_columns]]
        design = ((design - design[is_fitted].mean()) / design[is_fitted].std(ddof=0)).to_numpy()
        prior_covariance = FIXED_SD**2 * (1 + design @ design.T)
        prior_covariance += sum(term.compute_row_covariance(hyper_values) for term in self.terms.values())
        data_covariance = prior_covariance[np.ix_(is_fitted, is_fitted)] + np.diag(noise_variance)
        precision, residuals = np.linalg.inv(data_covariance), observed - prior_mean
        log_det = np.linalg.slogdet(2 * np.pi * data_covariance)[1]
        log_evidence = np.log(noise_variance).sum() - 0.5 * (residuals @ precision @ residuals + log_det)
        gain = prior_covariance[:, is_fitted] @ precision
        covariance = prior_covariance - gain @ prior_covariance[is_fitted]
        return GaussianPosterior(
            prior_mean + gain @ residuals, covariance, log_evidence, precision, residuals
        )

    def condition_on_data(self, posterior, prior_covariance, row_covariance):
        """Return the posterior mean and covariance of zero-mean effects, given their covariance with η."""
        gain = row_covariance[:, self.is_fitted] @ posterior.data_precision
        return gain @ posterior.residuals, prior_covariance - gain @ row_covariance[:, self.is_fitted].T


@pytest.fixture(scope="module", params=CASES)
def problem(request):
    return GaussianProblem(request.param)


@pytest.fixture(scope="module")
def fit(problem):
    """A fit whose priors fix each hyperparameter at its true value."""
    priors = {name: stats.uniform(value, 1e-5 * abs(value)) for name, value in problem.true_hypers.items()}
    return problem.fit_with_priors(priors)


@pytest.fixture(scope="module")
def expected(problem):
    """The exact posterior at the true hyperparameters."""
    return problem.compute_posterior(problem.true_hypers)


def assert_marginals_match(summary, mean, covariance):
    """Assert that the first two columns of `summary` are the means and sds of N(`mean`, `covariance`)."""
    sd = np.sqrt(covariance.diagonal().clip(0))
    np.testing.assert_allclose(summary[:, 1], sd, rtol=0.005, atol=1e-7)
    assert (np.abs(summary[:, 0] - mean) < 0.01 * sd + 1e-7).all()


def test_row_marginals_and_evidence_match_exact_posterior(problem, fit, expected):
    rows = slice(problem.row_count)
    assert_marginals_match(fit.predictor.to_numpy(), expected.mean[rows], expected.covariance[rows, rows])
    assert fit.criteria["log_evidence"] == pytest.approx(expected.log_evidence, abs=0.05)
    assert set(fit.hyper.index) == set(problem.true_hypers)


def test_term_effects_match_exact_posterior(problem, fit, expected):
    solution = fit._solution
    assert {plan.name for plan in solution.latent.plans} == set(problem.terms)
    for term_index, plan in enumerate(solution.latent.plans):
        term = problem.terms[plan.name]
        index, marginals = compute_term_effects(solution.latent, solution.posterior, term_index)
        if index.name == "row":
            index = pd.MultiIndex.from_frame(solution.problem.table[list(term.levels)])
        levels = pd.MultiIndex.from_product(term.levels.values())
        indices = levels.get_indexer(index if index.nlevels > 1 else pd.MultiIndex.from_arrays([index]))
        assert (indices >= 0).all()
        assert set(term.effect_indices[problem.is_fitted]) <= set(indices)
        prior = term.compute_covariance(problem.true_hypers)[indices]
        mean, covariance = problem.condition_on_data(
            expected, prior[:, indices], (term.build_loading() @ prior.T).T
        )
        summary = quantiles.compute_summary(marginals)
        assert_marginals_match(summary, mean * term.unit_scale, covariance * term.unit_scale**2)


def test_group_means_and_area_effects_match_exact_posterior(problem, fit, expected):
    solution, rows = fit._solution, slice(problem.row_count)
    groups = solution.problem.area_time
    assert len(solution.problem.area) == problem.row_count
    weights = np.random.default_rng(0).uniform(1, 3, problem.row_count)
    averaging = np.eye(groups.max() + 1)[groups].T * weights
    averaging /= averaging.sum(1, keepdims=True)
    summary = quantiles.compute_summary(solution.posterior.compute_group_mean_quantiles(groups, weights))
    covariance = averaging @ expected.covariance[rows, rows] @ averaging.T
    assert_marginals_match(summary, averaging @ expected.mean[rows], covariance)

    area_terms = [
        term
        for formula, term in problem.terms.items()
        if ":" not in formula and list(term.levels) == ["area"]
    ]
    if area_terms and solution.problem.outcome_column is None:
        prior = sum(term.compute_covariance(problem.true_hypers) for term in area_terms)
        summary = quantiles.compute_summary(
            compute_area_effects(solution.problem, solution.latent, solution.posterior)
        )
        row_covariance = prior[:, problem.all_rows["area"]]
        assert_marginals_match(summary, *problem.condition_on_data(expected, prior, row_covariance))


def test_joint_draws_of_fitted_and_new_rows_match_exact_posterior(problem, fit, expected):
    solution, draw_count = fit._solution, 3000
    # Some fitted rows are requested as new rows too, and must be perfectly correlated with the originals.
    repeated_rows = np.flatnonzero(problem.is_fitted)[::5]
    requested_rows = np.append(np.arange(problem.row_count, len(problem.all_rows)), repeated_rows)
    new_data = read_new_rows(solution.problem, problem.all_rows.iloc[requested_rows], "new")
    template_rows = match_fitted_rows(solution.problem, new_data)
    new_rows = solution.latent.build_new_rows(solution.problem.design, new_data, template_rows)
    batches = draw_batches(solution.posterior, draw_count, np.random.default_rng(0), new_rows)
    draws = np.hstack([np.vstack([batch.eta, batch.new_eta]) for batch in batches])
    rows = np.append(np.arange(problem.row_count), requested_rows)
    mean, covariance = expected.mean[rows], expected.covariance[np.ix_(rows, rows)]
    sd = np.sqrt(covariance.diagonal())
    assert np.abs((draws.mean(1) - mean) / sd).max() < 4.8 / np.sqrt(draw_count)
    correlation = covariance / np.outer(sd, sd)
    z_scores = (np.cov(draws) / np.outer(sd, sd) - correlation) / np.sqrt((1 + correlation**2) / draw_count)
    assert np.abs(z_scores).max() < 5.8


def assert_node_densities_match(problem):
    """Assert that the log density of θ and its gradient at two nodes equal those of the exact posterior."""
    priors = {name: (5 * SIGMA, 0.01) for name in problem.true_hypers if name.startswith("sigma")}
    posterior = problem.fit_with_priors(priors)._posterior
    model, constant = posterior.model, posterior.log_evidence - posterior.sample.log_normalizer

    def compute_log_density(theta):
        marginals = model.compute_hyper_marginals(theta[None])
        hyper_values = {hyper.name: hyper.transform(scores) for hyper, scores in marginals}
        return (
            problem.compute_posterior(hyper_values).log_evidence + model.compute_log_prior(theta[None]).item()
        )

    for node in (posterior.nodes[0], posterior.nodes[-1]):
        step = 1e-3 * np.random.default_rng(0).choice([-1, 1], len(node.theta))
        backward, forward = compute_log_density(node.theta - step), compute_log_density(node.theta + step)
        assert node.log_density + constant == pytest.approx((backward + forward) / 2, abs=0.06)
        assert 1e3 * node.gradient @ step == pytest.approx(1e3 * (forward - backward) / 2, abs=0.05, rel=0.01)


def test_node_density_and_gradient_match_exact_posterior(problem):
    assert_node_densities_match(problem)


def test_node_density_matches_exact_posterior_with_three_correlated_levels():
    model = DenseModel(SMALL_GRAPH, None, YEARS, None, terms=["corr(region):ar1(year)"])
    assert_node_densities_match(GaussianProblem(model))
