"""Hamiltonian Monte Carlo for a `DenseModel`, vectorized over chains. Censored counts are summed out."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import digamma, gammaln, logit, ndtr

from tests.support.dense_model import (
    add_derived_hypers,
    count_normals,
    list_reported_names,
    multiply_kronecker,
)

CHAIN_COUNT = 64
LEAPFROG_STEPS = 12
# During warm-up the step size is tuned to the target acceptance rate.
WARMUP_ITERATIONS, TARGET_ACCEPTANCE_RATE = 80, 0.8
# At these iterations the mass matrix is estimated from a window of the latest states.
MASS_MATRIX_ITERATIONS, MASS_MATRIX_WINDOW = (20, 40, 60), 15
# The forward-difference step in the normal score of a hyperparameter.
SCORE_STEP = 1e-4
# The priors' quantile functions are slow, so they are interpolated on this grid of normal scores.
SCORE_GRID = np.linspace(-6, 6, 4801)


class EnumeratedLikelihood:
    """The likelihood, as a product over units of a sum over each unit's feasible configurations of counts.

    A unit is a single row, or one of `constraints`: a pair of some rows and a predicate on their counts. An
    entry is one value of one row's count. With `trials` the counts are binomial.
    """

    def __init__(self, low, high, constraints=(), trials=None):
        self.trials = trials
        supports = [range(int(low[row]), int(high[row]) + 1) for row in range(len(low))]
        constrained_rows = {row for rows, _ in constraints for row in rows}
        free_units = [([row], lambda _: True) for row in range(len(low)) if row not in constrained_rows]
        entries = [(row, count) for row, support in enumerate(supports) for count in support]
        entry_indices = {entry: index for index, entry in enumerate(entries)}
        self.entry_rows, self.entry_counts = np.array(entries).T
        configurations = [
            (unit, [entry_indices[entry] for entry in zip(rows, counts, strict=True)])
            for unit, (rows, is_feasible) in enumerate([*constraints, *free_units])
            for counts in product(*(supports[row] for row in rows))
            if is_feasible(np.array(counts))
        ]
        self.configuration_units = np.array([unit for unit, _ in configurations])
        self.unit_starts = np.flatnonzero(np.diff(self.configuration_units, prepend=-1))
        pairs = np.array(
            [(index, entry) for index, (_, members) in enumerate(configurations) for entry in members]
        )
        self.incidence = sparse.csr_array(
            (np.ones(len(pairs)), tuple(pairs.T)), (len(configurations), len(entries))
        )
        self.row_sums = sparse.csr_array((np.ones(len(entries)), (self.entry_rows, np.arange(len(entries)))))

    def __call__(self, log_mean, alpha=None):
        """Return the log likelihood, and its gradients in `log_mean` (chains × rows) and `alpha`."""
        rows, y, mean = self.entry_rows, self.entry_counts[:, None], np.exp(log_mean.T)
        log_probs = y * log_mean.T[rows] - gammaln(y + 1)
        if self.trials is not None:
            trials = self.trials[:, None]
            log_probs -= y * np.log(trials[rows]) + gammaln(trials[rows] - y + 1)
            log_probs -= (trials * np.log1p(mean / trials))[rows]
            mean = mean / (1 + mean / trials)
        elif alpha is None:
            log_probs -= mean[rows]
        else:
            size, (values, value_indices) = 1 / alpha.T, np.unique(self.entry_counts, return_inverse=True)
            log_dispersion = np.log1p(mean / size)[rows]
            log_rising = gammaln(values[:, None] + size) - gammaln(size) - values[:, None] * np.log(size)
            log_probs += log_rising[value_indices] - (y + size) * log_dispersion
        log_weights = self.incidence @ log_probs
        peaks = np.maximum.reduceat(log_weights, self.unit_starts)
        weights = np.exp(log_weights - peaks[self.configuration_units])
        totals = np.add.reduceat(weights, self.unit_starts)
        probabilities = self.incidence.T @ (weights / totals[self.configuration_units])
        log_likelihood, residuals = (
            (peaks + np.log(totals)).sum(0),
            self.row_sums @ (probabilities * y) - mean,
        )
        if alpha is None:
            return log_likelihood, residuals.T, 0.0
        digamma_terms = (digamma(values[:, None] + size) - digamma(size))[value_indices]
        size_gradient = (probabilities * (digamma_terms - log_dispersion)).sum(0) - (
            residuals / (size + mean)
        ).sum(0)
        return log_likelihood, (residuals * size / (size + mean)).T, -(size_gradient * size**2).T


class NonCenteredPosterior:
    """The posterior density of a state: the hyperparameters' normal scores, β, and the terms' normals."""

    def __init__(self, model, table, design, constraints, coefficient_sd):
        exposure, is_binomial = table["exposure"].to_numpy(float), model.family == "binomial"
        trials = exposure if is_binomial else None
        self.likelihood = EnumeratedLikelihood(table["y_low"], table["y_high"], constraints, trials)
        self.log_exposure, self.design, self.coefficient_sd = np.log(exposure), design, coefficient_sd
        rate = (0.5 + (table["y_low"] + table["y_high"]).sum() / 2) / exposure.sum()
        self.prior_mean = np.zeros(design.shape[1])
        self.prior_mean[0] = logit(rate) if is_binomial else np.log(rate)
        self.terms = model.build_terms(table)
        self.loadings = [term.build_loading() for term in self.terms.values()]
        self.prior_tables = {
            name: ppf(ndtr(SCORE_GRID)) for name, ppf in model.collect_prior_ppfs(self.terms).items()
        }
        medians = add_derived_hypers(self.terms, self.transform_scores(np.zeros((1, len(self.prior_tables)))))
        self.hyper_names = list_reported_names(medians)
        normal_counts = [count_normals(term.compute_roots(medians)) for term in self.terms.values()]
        *self.split_indices, self.dimension = np.cumsum(
            [len(self.prior_tables), design.shape[1], *normal_counts]
        )

    def transform_scores(self, scores):
        """Return the value of each independent hyperparameter at its column of normal `scores`."""
        tables = self.prior_tables.items()
        return {name: np.interp(scores[:, k], SCORE_GRID, values) for k, (name, values) in enumerate(tables)}

    def __call__(self, state):
        """Return the log density, its gradient, and the outputs (η, β, hyperparameters) of each chain."""
        scores, beta, *normals = np.split(state, self.split_indices, axis=1)
        hypers = add_derived_hypers(self.terms, self.transform_scores(scores))
        perturbed = self.transform_scores(scores + SCORE_STEP)
        roots = [term.compute_roots(hypers) for term in self.terms.values()]
        effects = list(map(multiply_kronecker, roots, normals, strict=True))
        term_sum = sum((loading @ effect.T).T for loading, effect in zip(self.loadings, effects, strict=True))
        eta = (beta + self.prior_mean) @ self.design.T + term_sum
        alpha = hypers["alpha"][:, None] if "alpha" in hypers else None
        log_density, eta_gradient, alpha_gradient = self.likelihood(
            np.clip(self.log_exposure + eta, -40, 40), alpha
        )
        log_density -= 0.5 * ((state**2).sum(1) + (beta**2).sum(1) * (self.coefficient_sd**-2 - 1))

        score_gradients, normal_gradients = dict(zip(self.prior_tables, -scores.T, strict=True)), []
        if alpha is not None:
            score_gradients["alpha"] += (
                1 / SCORE_STEP * alpha_gradient[:, 0] * (perturbed["alpha"] - hypers["alpha"])
            )
        for k, (formula, term) in enumerate(self.terms.items()):
            effect_gradient = (self.loadings[k].T @ eta_gradient.T).T
            transposed_roots = [root.transpose(0, 2, 1) for root in roots[k]]
            normal_gradients.append(multiply_kronecker(transposed_roots, effect_gradient) - normals[k])
            for name in term.prior_ppfs:
                perturbed_hypers = add_derived_hypers({formula: term}, hypers | {name: perturbed[name]})
                change = multiply_kronecker(term.compute_roots(perturbed_hypers), normals[k]) - effects[k]
                score_gradients[name] += 1 / SCORE_STEP * (change * effect_gradient).sum(1)
        beta_gradient = eta_gradient @ self.design - beta / self.coefficient_sd**2
        gradient = np.column_stack([*score_gradients.values(), beta_gradient, *normal_gradients])
        outputs = np.column_stack([eta, beta + self.prior_mean, *(hypers[name] for name in self.hyper_names)])
        return log_density, gradient, outputs


def run_hmc(posterior, iteration_count, rng):
    """Return the outputs of `posterior` after warm-up, with shape (iterations, chains, outputs)."""
    state = 0.1 * rng.standard_normal((CHAIN_COUNT, posterior.dimension))
    log_density, gradient, outputs = posterior(state)
    step_size, covariance_root, warmup_states, draws = 0.1, 0.2 * np.eye(posterior.dimension), [], []
    for iteration in range(iteration_count):
        momentum = rng.standard_normal(state.shape)
        energy, trial, trial_gradient = 0.5 * (momentum**2).sum(1) - log_density, state.copy(), gradient
        step_sizes = step_size * rng.uniform(0.3, 1.5, (CHAIN_COUNT, 1))
        with np.errstate(all="ignore"):
            for _ in range(LEAPFROG_STEPS):
                momentum += 0.5 * step_sizes * (trial_gradient @ covariance_root)
                trial += step_sizes * (momentum @ covariance_root.T)
                trial_log_density, trial_gradient, trial_outputs = posterior(
                    np.nan_to_num(trial).clip(-1e3, 1e3)
                )
                momentum += 0.5 * step_sizes * (trial_gradient @ covariance_root)
            energy_decrease = energy - 0.5 * (momentum**2).sum(1) + trial_log_density
            is_accepted = energy_decrease > -rng.exponential(size=CHAIN_COUNT)
        state[is_accepted], log_density[is_accepted] = trial[is_accepted], trial_log_density[is_accepted]
        gradient[is_accepted], outputs[is_accepted] = trial_gradient[is_accepted], trial_outputs[is_accepted]
        if iteration >= WARMUP_ITERATIONS:
            draws.append(outputs.copy())
            continue
        step_size *= np.exp(is_accepted.mean() - TARGET_ACCEPTANCE_RATE)
        warmup_states.append(state.copy())
        if iteration in MASS_MATRIX_ITERATIONS:
            covariance = np.cov(np.vstack(warmup_states[-MASS_MATRIX_WINDOW:]).T)
            covariance_root = np.linalg.cholesky(covariance + 0.01 * np.diag(covariance.diagonal()))
    return np.array(draws)


def summarize_by_mcmc(model, table, design, iteration_count, *, constraints=(), coefficient_sd=10.0):
    """Return summary tables of η, of the coefficients and of the hyperparameters.

    `design` has a column of ones, and then standardized columns. `mcse` is the Monte Carlo error of `mean`.
    """
    posterior = NonCenteredPosterior(model, table, design, constraints, coefficient_sd)
    draws = run_hmc(posterior, iteration_count, np.random.default_rng(0))
    summary = pd.DataFrame(
        {
            "mean": draws.mean((0, 1)),
            "sd": draws.std((0, 1)),
            "lower": np.quantile(draws, 0.025, axis=(0, 1)),
            "upper": np.quantile(draws, 0.975, axis=(0, 1)),
            "mcse": draws.mean(0).std(0) / np.sqrt(CHAIN_COUNT),
        }
    )
    first_fixed, first_hyper = len(table), len(table) + design.shape[1]
    hyper_summary = summary[first_hyper:].set_axis(posterior.hyper_names)
    return summary[:first_fixed], summary[first_fixed:first_hyper], hyper_summary
