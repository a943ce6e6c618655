"""Joint draws from the posterior, transformed to have the skew of the reported marginals."""

from collections.abc import Iterator
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cenpois_spatial.engine.inference.hyper.sample import resample_systematically
from cenpois_spatial.engine.inference.marginals import quantiles
from cenpois_spatial.engine.inference.marginals.directions import SkewedDirections
from cenpois_spatial.engine.inference.marginals.sampling import RowSampler
from cenpois_spatial.engine.inference.node import Node
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.inference.prediction import NewRows, Predictor
from cenpois_spatial.engine.inference.system import GaussianApproximation
from cenpois_spatial.engine.linalg.bordered import GaussianSampler
from cenpois_spatial.engine.linalg.threads import map_parallel

# A batch holds about this many values in its largest array, within the limits on its number of draws.
_VALUES_PER_BATCH, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 8_000_000, 24, 128
# The estimated cost of one draw of one row.
_SECONDS_PER_VALUE = 1e-8
# The number of draws of θ in one assignment problem, whose cost is cubic in it.
_ASSIGNMENT_SIZE = 200


class DrawBatch(NamedTuple):
    """A subset of the draws that share one node. Each array of values has one column for each draw."""

    draw_indices: np.ndarray
    """The positions of these draws among all draws. The batches are in order of node, not in random order."""
    hyper: np.ndarray
    """The hyperparameters. Shape (hyperparameters, draws)."""
    fixed: np.ndarray
    """The coefficients. Shape (coefficients, draws)."""
    eta: np.ndarray
    """The linear predictor, with its prior mean. Shape (rows, draws)."""
    likelihood_values: list[float]
    """The values of the likelihood's hyperparameters at the batch's node."""
    new_eta: np.ndarray | None
    """The linear predictor of the new rows, if any were requested. Shape (new rows, draws)."""


class _NodeSampler(NamedTuple):
    """A node with its factorization, and the sampler of its latent vector's deviations from their mean."""

    node: Node
    gaussian: GaussianApproximation
    draw_deviations: GaussianSampler


class _BatchTask(NamedTuple):
    """The input of one batch. Each has its own seed, so that no draw depends on the threads."""

    sampler: _NodeSampler
    draw_indices: np.ndarray
    seed: int


def draw_batches(
    posterior: Posterior, draw_count: int, rng: np.random.Generator, new_rows: NewRows | None = None
) -> Iterator[DrawBatch]:
    """Yield `draw_count` joint posterior draws, in batches of bounded memory.

    The draws of the fitted rows are the same with and without `new_rows`, and on any number of threads.
    """
    model, system, directions = posterior.model, posterior.get_system(), posterior.directions
    field = system.field
    predictor = None if new_rows is None else Predictor(field, new_rows)
    noise_rows = np.empty(0, int) if predictor is None else predictor.noise_rows
    # Systematic resampling gives each node its expected number of draws, to within one.
    node_indices = rng.permutation(resample_systematically(posterior.weights, draw_count, rng.random()))
    hyper_draws = _draw_hyperparameters(posterior, node_indices, rng)
    row_sampler = _build_row_sampler(posterior, field.loading)
    max_batch_size = _VALUES_PER_BATCH // max(model.row_count, system.size)
    max_batch_size = min(max(max_batch_size, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)

    def build_node_sampler(node_index: int) -> _NodeSampler:
        gaussian = posterior.build_gaussian(system, posterior.nodes[node_index])
        return _NodeSampler(posterior.nodes[node_index], gaussian, gaussian.make_sampler())

    def draw_batch(task: _BatchTask) -> DrawBatch:
        (node, gaussian, draw_deviations), draw_indices, seed = task
        batch_rng = np.random.Generator(np.random.SFC64(seed))
        latent = draw_deviations(len(draw_indices), batch_rng)
        if directions is not None:
            shifts = _compute_direction_shifts(directions, node, field.extract_coefficients(latent))
            latent += directions.latent_covariance @ shifts
        eta, gaussian_eta = row_sampler.draw_eta(
            latent, node.updated_means.eta, gaussian, batch_rng, noise_rows
        )
        latent += node.updated_means.latent[:, None]
        fixed = field.extract_coefficients(latent) + model.prior_mean[:, None]
        new_eta = None
        if predictor is not None:
            noise = gaussian_eta - field.loading[noise_rows] @ latent if len(noise_rows) else gaussian_eta
            new_eta = predictor.draw_eta(gaussian, latent, fixed, eta, noise, batch_rng)
        return DrawBatch(
            draw_indices, hyper_draws[:, draw_indices], fixed, eta, node.likelihood_values, new_eta
        )

    # There are two threads, so two factors and two batches are in memory at a time.
    factorization_seconds = system.sweep_seconds / 3
    for node_pair in batched(np.unique(node_indices).tolist(), 2, strict=False):
        samplers = map_parallel(build_node_sampler, node_pair, factorization_seconds)
        tasks = [
            _BatchTask(sampler, draw_indices, int(rng.integers(1 << 63)))
            for node_index, sampler in zip(node_pair, samplers, strict=True)
            for draw_indices in _split_draws(np.flatnonzero(node_indices == node_index), max_batch_size)
        ]
        for task_pair in batched(tasks, 2, strict=False):
            batch_seconds = _SECONDS_PER_VALUE * model.row_count * len(task_pair[0].draw_indices)
            yield from map_parallel(draw_batch, task_pair, batch_seconds)
        del samplers, tasks, task_pair
    system.pattern.release_workspace()


def _build_row_sampler(posterior: Posterior, loading: sparse.csr_array) -> RowSampler:
    """Return the sampler that maps the marginals of the raw draws of η to `posterior.row_quantiles`."""
    source, directions = posterior.gaussian_row_quantiles, posterior.directions
    if directions is not None:
        # The draws of the latent vector already have the skew of the directions.
        source = np.sort(directions.correct_marginals(source, directions.row_covariance, None), axis=1)
    return RowSampler(loading, source, posterior.row_quantiles)


def _split_draws(draw_indices: np.ndarray, max_batch_size: int) -> list[np.ndarray]:
    """Split `draw_indices` into batches: an even number, for two threads, unless there are too few draws."""
    batch_count = -(-len(draw_indices) // max_batch_size)
    if batch_count % 2 and len(draw_indices) > _MIN_BATCH_SIZE:
        batch_count += 1
    return np.array_split(draw_indices, batch_count)


def _compute_direction_shifts(
    directions: SkewedDirections, node: Node, fixed_deviations: np.ndarray
) -> np.ndarray:
    """Return the shifts that give Gaussian draws the true marginal of each direction.

    `fixed_deviations` has shape (coefficients, draws), and the result has shape (directions, draws).
    """
    matrix = directions.matrix
    sd = np.sqrt(np.einsum("ij,ij->i", matrix @ node.fixed_covariance, matrix))[:, None]
    scores = matrix @ fixed_deviations / sd
    mapped_scores = scores.copy()
    quantiles.map_values(
        mapped_scores, np.tile(quantiles.NORMAL_SCORES, (len(scores), 1)), directions.quantiles
    )
    return (mapped_scores - scores) * sd


def _draw_hyperparameters(
    posterior: Posterior, node_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return draws of the hyperparameters from `posterior.sample`, with shape (hyperparameters, draws).

    They are ordered by optimal assignment, so that each lies near the node of its draw of the latent vector.
    """
    sample, model = posterior.sample, posterior.model
    if not model.hypers:
        return np.empty((0, len(node_indices)))
    theta = sample.theta[rng.choice(len(sample.weights), len(node_indices), p=sample.weights)]
    whitening = sample.compute_whitening()
    whitened_nodes = whitening(np.array([node.theta for node in posterior.nodes]))
    for start in range(0, len(theta), _ASSIGNMENT_SIZE):
        chunk = slice(start, start + _ASSIGNMENT_SIZE)
        cost = cdist(whitened_nodes[node_indices[chunk]], whitening(theta[chunk]), "sqeuclidean")
        theta[chunk] = theta[chunk][linear_sum_assignment(cost)[1]]
    return np.array([hyper.transform(scores) for hyper, scores in model.compute_hyper_marginals(theta)])
