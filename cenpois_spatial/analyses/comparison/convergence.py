"""Convergence diagnostics of Markov chains (Vehtari et al., 2021)."""

import numpy as np
import pandas as pd
from scipy.special import ndtri


def compute_diagnostics(draws: np.ndarray) -> tuple[float, float]:
    """Return the rank-normalised split R-hat and the bulk effective sample size.

    `draws` has shape (chains, draws). If any half-chain is constant, the result is (inf, 0).
    """
    half_length = draws.shape[1] // 2
    split_chains = np.concatenate([draws[:, :half_length], draws[:, -half_length:]])
    if (np.ptp(split_chains, axis=1) == 0).any():
        return np.inf, 0.0
    bulk_scores = _compute_normal_scores(split_chains)
    folded_scores = _compute_normal_scores(np.abs(split_chains - np.median(split_chains)))
    r_hat = max(_compute_r_hat(bulk_scores), _compute_r_hat(folded_scores))
    return r_hat, _compute_effective_sample_size(bulk_scores)


def _compute_normal_scores(chains: np.ndarray) -> np.ndarray:
    """Return Blom's normal scores Φ⁻¹((rank − 3/8) / (size + 1/4)), with ranks over all `chains`."""
    ranks = pd.Series(chains.ravel()).rank().to_numpy().reshape(chains.shape)
    return ndtri((ranks - 3 / 8) / (chains.size + 1 / 4))


def _compute_variances(chains: np.ndarray) -> tuple[float, float]:
    """Return the within-chain variance, and the pooled variance, which adds the between-chain variance."""
    within_variance = chains.var(axis=1, ddof=1).mean()
    pooled_variance = chains.var(axis=1).mean() + chains.mean(axis=1).var(ddof=1)
    return within_variance, pooled_variance


def _compute_r_hat(chains: np.ndarray) -> float:
    within_variance, pooled_variance = _compute_variances(chains)
    return float(np.sqrt(pooled_variance / within_variance))


def _compute_effective_sample_size(chains: np.ndarray) -> float:
    """Return the number of draws in `chains` divided by their integrated autocorrelation time."""
    length = chains.shape[1]
    within_variance, pooled_variance = _compute_variances(chains)
    power_spectrum = np.abs(np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)) ** 2
    autocovariance = np.fft.irfft(power_spectrum.mean(axis=0))[: length - length % 2] / length
    autocorrelation = np.append(1, 1 - (within_variance - autocovariance[1:]) / pooled_variance)
    # Geyer's initial monotone sequence: the true sums of adjacent lags are positive and decreasing, so
    # the sequence is truncated at the first sum that is not positive.
    pair_sums = autocorrelation.reshape(-1, 2).sum(axis=1)
    pair_count = np.append(pair_sums[: (length - 3) // 2] <= 0, True).argmax()
    # The even lag of the first truncated pair reduces the variance of the estimate for antithetic chains.
    even_lag_term = max(autocorrelation[2 * pair_count], 0)
    autocorrelation_time = 2 * np.minimum.accumulate(pair_sums[:pair_count]).sum() - 1 + even_lag_term
    return float(chains.size / max(autocorrelation_time, 1 / np.log10(chains.size)))
