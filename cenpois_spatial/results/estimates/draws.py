"""The methods of a fit that return posterior draws."""

import pandas as pd
lazy import xarray

from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT, Seed
from cenpois_spatial.results.samples import (
    Draws,
    build_imputation_table,
    draw_arviz_sample,
    draw_joint_sample,
)


class DrawsMixin(FitBase):
    """Joint posterior draws and imputed counts."""

    def sample(self, n: int = DEFAULT_DRAW_COUNT, seed: Seed = None) -> Draws:
        """Draw from the joint posterior of the coefficients, hyperparameters, predictor and relative risks.

        Parameters
        ----------
        n : int, default 1000
            The number of draws.
        seed : int or Generator, optional
            The random seed. By default each call gives different draws.

        Returns
        -------
        Draws
            The tables `fixed`, `hyper`, `predictor` and `rr`, each with one row per draw.

        Raises
        ------
        DataError
            If `n` is not a positive integer, or rows × `n` exceeds 500 million.
        """
        return draw_joint_sample(self._risks, n, seed)

    def impute(self, m: int = 20, seed: Seed = None) -> pd.DataFrame:
        """Return `m` copies of the count column, with the hidden counts drawn from their posterior.

        Published counts are unchanged. Each hidden count lies in its interval, and the totals that the fit
        used are met. Publishers' terms, including CDC WONDER's, forbid publishing counts for hidden cells.

        Parameters
        ----------
        m : int, default 20
            The number of imputations. Each comes from one joint posterior draw.
        seed : int or Generator, optional
            The random seed. By default each call gives different imputations.

        Returns
        -------
        DataFrame
            Columns such as `deaths_1` to `deaths_20`, on the index of the data. A missing count, or a hidden
            count that was not fitted, is NaN. Without any NaN, the columns are integers.

        Raises
        ------
        DataError
            If `m` is not a positive integer, or rows × `m` exceeds 500 million.
        """
        return build_imputation_table(self._problem, self._sampler, m, seed)

    # The annotation is quoted so that `inspect.signature` works without xarray, which only ArviZ installs.
    def to_arviz(self, n: int = DEFAULT_DRAW_COUNT, seed: Seed = 0) -> "xarray.DataTree":  # noqa: UP037
        """Return joint posterior draws for ArviZ, as a single chain.

        The draws are independent, so MCMC convergence diagnostics do not apply to them.

        Parameters
        ----------
        n : int, default 1000
            The number of draws.
        seed : int, Generator or None, default 0
            The random seed.

        Returns
        -------
        xarray.DataTree
            A `posterior` group with each hyperparameter, `fixed` by `term`, `predictor` by `row`, and `rr` by
            `area` and any `outcome` and `time`.

        Raises
        ------
        ImportError
            If ArviZ is not installed.
        """
        return draw_arviz_sample(self._risks, n, seed)
