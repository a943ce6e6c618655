"""Multiple imputation of the censored counts."""

from collections.abc import Iterable

import numpy as np

from cenpois_spatial.engine.inference.draws import DrawBatch
from cenpois_spatial.engine.inference.posterior import Posterior
from cenpois_spatial.engine.inference.sites.sums import SumSiteUpdater


def impute_counts(
    posterior: Posterior, batches: Iterable[DrawBatch], draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a count for each row and each draw of η in `batches`, with shape (rows, `draw_count`).

    The counts lie in their intervals and satisfy the totals. A row without data is NaN.
    """
    model, updater = posterior.model, posterior.site_updater
    counts = np.repeat(np.where(model.fitted, model.low, np.nan)[:, None], draw_count, axis=1)
    rows = np.flatnonzero(model.fitted & updater.is_independent & (model.low < model.high))
    low, high, exposure = (array[rows, None] for array in (model.low, model.high, model.exposure))
    for batch in batches:
        counts[np.ix_(rows, batch.draw_indices)] = model.likelihood.sample_truncated(
            low, high, batch.eta[rows], exposure, batch.likelihood_values, rng
        )
        if isinstance(updater, SumSiteUpdater):
            member_rows, tree = updater.sums.rows, updater.tree
            entry_table = updater.get_entry_likelihood(batch.likelihood_values).table
            log_means = batch.eta[member_rows] + model.log_exposure[member_rows, None]
            for draw_index, log_mean in zip(batch.draw_indices, log_means.T, strict=True):
                log_probs = model.likelihood.compute_log_probs(log_mean[tree.entry_members], entry_table)
                counts[member_rows, draw_index] = tree.draw_counts(log_probs, rng)
    return counts
