"""Compilation of all Numba kernels in one step, so that no later call pauses to compile."""

import warnings
from collections.abc import Callable
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial.engine.linalg.jit import kernel
from cenpois_spatial.engine.linalg.quantization import multiply_scaled
from cenpois_spatial.engine.model.likelihoods import FAMILIES

# The lock is reentrant, since the fits that compile the kernels call `compile_kernels` again.
_lock = RLock()


@kernel
def _probe_cache() -> None:
    """Do nothing. A cache miss on this kernel indicates a new installation."""


def compile_kernels(fit_spatial: Callable[..., Any]) -> None:
    """Compile and cache all kernels on a new installation, by calling `fit_spatial` on a small table.

    Without a writable cache this does nothing, and each kernel compiles on first use.
    """
    with _lock:
        if _probe_cache.signatures:
            return
        _probe_cache()
        if _probe_cache.stats.cache_misses and _probe_cache.stats.cache_path is not None:
            _run_all_kernels(fit_spatial)


def _run_all_kernels(fit_spatial: Callable[..., Any]) -> None:
    """Fit each family to censored counts with totals, and compute the results that have their own kernels."""
    for dtype in (np.float32, np.uint16):
        multiply_scaled(sparse.eye_array(1, format="csr"), np.ones(1), np.ones((1, 1), dtype))
    areas = pd.DataFrame({"area": range(4)})
    table = areas.merge(pd.DataFrame({"time": range(3)}), how="cross")
    # The counts are a permutation of 0 to 11.
    table = table.assign(count=np.arange(12) * 7 % 12, population=1000.0)
    with warnings.catch_warnings(action="ignore"):
        for family in FAMILIES:
            fit = fit_spatial(
                areas,
                "count ~ 1",
                data=table,
                area="area",
                time="time",
                population="population",
                graph=pd.DataFrame({"from": range(3), "to": range(1, 4)}),
                censoring=(1, 5),
                family=family,
                totals=table.groupby("area", as_index=False)["count"].sum(),
                interaction=None,
                departures=None,
                progress=False,
            )
            _ = fit.impute(1, seed=0), fit.areas, fit.criteria
