"""Derivatives in θ of EP's log marginal likelihood.

At a fixed point of EP they equal those of the Gaussian model with the sites held constant (Seeger, 2005).
The likelihood's hyperparameters do not enter that model: `ExpectationPropagation.build_node` adds their part.
"""

import numpy as np

from cenpois_spatial.engine.inference.node import Information, LatentPrior
from cenpois_spatial.engine.inference.system import GaussianApproximation, Means


def compute_gradient(
    prior: LatentPrior, gaussian: GaussianApproximation, means: Means, step: Means
) -> np.ndarray:
    """Return the gradient of log p(θ, y) in θ, with shape (hyperparameters,).

    It is ∇(log p(θ) + log det Q / 2) − Σₖ ∇wₖ·E[x′·Bₖ·x] / 2. The expectations are taken at `means` + `step`,
    to first order in `step`, the change that the next update of the sites would cause.
    """
    system, field = gaussian.system, gaussian.system.field
    mean_products = field.compute_block_products(means.latent + 2 * step.latent, means.latent)
    expected_products = (mean_products + system.compute_block_traces(gaussian.selected_inverse))[:-1]
    if len(field.marginalized_blocks):
        weights, precision = prior.block_weights[field.marginalized_blocks], gaussian.effective_precision
        score_variance = precision * (1 - precision * gaussian.latent_row_variance)
        squared_score = means.score * (means.score + 2 * step.score)
        excess = field.marginalized_variances @ (squared_score - score_variance)
        expected_products[field.marginalized_blocks] += (
            field.marginalized_counts + excess / weights
        ) / weights
    return prior.log_density_gradient - 0.5 * prior.block_weight_jacobian @ expected_products


def compute_information(prior: LatentPrior, gaussian: GaussianApproximation, means: Means) -> Information:
    """Return the average and the complete-data information about θ.

    With the working vectors uⱼ = (∂Q/∂θⱼ)·E[x] as the columns of U, the complete-data information is
    U′·Q⁻¹·U / 2, and the average information is U′·(Q⁻¹ − Σ)·U / 2. That takes one solve for each
    hyperparameter and no traces. Negative eigenvalues are replaced by their absolute values.
    """
    system, field = gaussian.system, gaussian.system.field
    working_vectors = field.multiply_blocks(prior.block_weight_jacobian, means.latent)
    if field.has_single_blocks:
        # Q⁻¹·∂Q/∂θ is then diagonal, with entries ∂ log wₖ / ∂θ.
        log_weight_jacobian = (prior.block_weight_jacobian / prior.block_weights).T
        log_weight_jacobian = np.vstack([log_weight_jacobian, np.zeros(len(prior.theta))])
        prior_solutions = log_weight_jacobian[field.get_element_blocks()] * means.latent[:, None]
    else:
        prior_factor = system.factorize_precision(prior.block_weights, None, 0 * gaussian.sites.link_loading)
        prior_solutions = prior_factor.solve(working_vectors)
        del prior_factor
    complete = average = working_vectors.T @ prior_solutions
    if len(field.marginalized_blocks):
        weights = prior.block_weights[field.marginalized_blocks]
        log_weight_jacobian = prior.block_weight_jacobian[:, field.marginalized_blocks] / weights
        noise_means = field.marginalized_variances * means.score / weights[:, None]
        complete = complete + (log_weight_jacobian * (noise_means @ means.score)) @ log_weight_jacobian.T
        weighted_noise = noise_means * gaussian.effective_precision
        average = average + log_weight_jacobian @ (weighted_noise @ noise_means.T) @ log_weight_jacobian.T
        working_vectors -= (system.transposed_loading @ weighted_noise.T) @ log_weight_jacobian.T
    missing_information = working_vectors.T @ gaussian.factor.solve(working_vectors)
    eigenvalues, eigenvectors = np.linalg.eigh(average - missing_information)
    return Information((eigenvectors * np.abs(eigenvalues)) @ eigenvectors.T / 2, complete / 2)
