"""The methods of a fit that check the model against the data."""

from functools import cached_property

import numpy as np
import pandas as pd

from cenpois_spatial.engine.inference.scores import Scores, compute_predictive_bounds, score_rows
from cenpois_spatial.results.criteria import Criteria, compute_criteria
from cenpois_spatial.results.descriptive import build_row_table
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.marginals import compute_fixed_effect_counts
from cenpois_spatial.results.residuals import Moran, compute_residual_morans_i, draw_quantile_residuals
from cenpois_spatial.results.sampler import Seed


class ChecksMixin(FitBase):
    """Model selection criteria, outliers and residuals."""

    @property
    def criteria(self) -> Criteria:
        """The model selection criteria. A hidden count is scored by the probability of its interval.

        Returns
        -------
        Criteria
            A dict with these keys, whose attribute `scores` says which rows were scored:

            - `log_evidence`: the log marginal likelihood. Higher is better;
            - `elpd_loo` and `elpd_loo_se`: the sum of each count's log probability given all the others, and
              its standard error. Higher is better;
            - `waic` and `dic`: information criteria on the deviance scale. Lower is better;
            - `effective_parameters`: the penalty term of WAIC.
        """
        return compute_criteria(self._problem, self._scores, self._posterior.log_evidence)

    @cached_property
    def _scores(self) -> Scores:
        return score_rows(self._posterior)

    @property
    def outliers(self) -> pd.DataFrame:
        """The rows that the rest of the model predicts so poorly that each has a separate effect.

        Returns
        -------
        DataFrame
            One row per outlier, on the index of the data: its area, strata and time; its published `count`,
            which is NA if hidden; and its posterior mean `rate` in ``study.unit``.
        """
        return build_row_table(self._problem, self._posterior.outliers, self._sampler.mean_rates)

    def residuals(self, seed: Seed = 0) -> pd.Series:
        """Return each row's leave-one-out randomised quantile residual.

        It is Φ⁻¹(u), for u uniform between P(Y < low) and P(Y ≤ high) given all other rows. Under a correct
        model it is standard normal, for hidden counts too.

        Parameters
        ----------
        seed : int, Generator or None, default 0
            The seed of the residuals' randomisation.

        Returns
        -------
        Series
            `residual`, on the index of the data. It is NaN for a row that was not fitted.
        """
        residuals = self._problem.align_to_input(self._draw_residuals(seed))
        return pd.Series(residuals, self._problem.input_index.copy(), name="residual")

    def residual_table(self, seed: Seed = 0) -> pd.DataFrame:
        """Return each fitted row's residual beside its predicted count, for diagnostic plots.

        Parameters
        ----------
        seed : int, Generator or None, default 0
            The seed of the residuals' randomisation.

        Returns
        -------
        DataFrame
            One row per fitted row, on a range index: `residual`, as in `residuals`; `size`, the mean count
            under the fixed effects alone; and `hidden`, whether the count is hidden.
        """
        columns = {
            "residual": self._draw_residuals(seed),
            "size": compute_fixed_effect_counts(self._problem, self._sampler),
            "hidden": self._problem.is_hidden,
        }
        return pd.DataFrame(columns)[self._problem.is_fitted].reset_index(drop=True)

    def morans_i(self, seed: Seed = 0) -> Moran:
        """Test the residuals for spatial autocorrelation that the model has missed, with Moran's I.

        Each area is compared with its neighbours at the same time and for the same outcome. A spatial model
        tends to give a negative value, since it predicts each area from its neighbours.

        Parameters
        ----------
        seed : int, Generator or None, default 0
            The seed of the residuals' randomisation.

        Returns
        -------
        Moran
            A named tuple of `statistic`, its `expected` value under permutation, `z`, and a one-sided
            `p_value` that is small if neighbours' residuals are positively correlated.

        Raises
        ------
        DataError
            If there are fewer than four areas with residuals, or no pair or every pair are neighbours.
        """
        return compute_residual_morans_i(self._problem, self._risks.cell_codes, self._draw_residuals(seed))

    def _draw_residuals(self, seed: Seed) -> np.ndarray:
        """Return the residual of each of the problem's rows, which may differ from the input's rows."""
        return draw_quantile_residuals(*self._predictive_bounds, self._problem.is_fitted, seed)

    @cached_property
    def _predictive_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's P(Y < low) and P(Y ≤ high), given all other rows."""
        return compute_predictive_bounds(self._posterior)
