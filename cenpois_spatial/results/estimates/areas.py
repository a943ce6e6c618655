"""The methods of a fit that give the relative risks of its areas."""

from functools import cached_property

import pandas as pd

from cenpois_spatial.results.estimates.base import FitBase


class AreasMixin(FitBase):
    """Relative risks by area. They come from the marginals, and so have no Monte Carlo error."""

    @property
    def areas(self) -> pd.DataFrame:
        """The map, with each area's relative risk and rate.

        A relative risk is the fitted count over the expected count. With `population`, the expected count
        applies the region's fitted rate in each stratum, pooled over time, to the area's population.

        Returns
        -------
        GeoDataFrame or DataFrame
            One row per area, outcome and time, in the order of ``study.cell_index``. Without outcomes or
            times it has the map's index. Beside the map's id, geometry and any `name` and `state`, and any
            outcome and time, its columns are:

            - `rr`: the relative risk;
            - `p_exceed`: the probability that it is above 1;
            - `residual_rr`: the exponential of the area's latent effects, which covariates do not explain;
            - `rate`: the crude rate in ``study.unit``, only with `population`;
            - `period_rr` and `period_p_exceed`: the risk relative to the region at the same time, and the
              probability that it is above 1, only with `time`;
            - `n_exact`, `n_hidden` and `n_missing`: the numbers of rows of each type;
            - `n_unexposed`: the number of missing rows that may have cases but have no exposure.

            Each risk and rate is a posterior mean, with a 95% interval in columns that end in `_lower` and
            `_upper`.

        Raises
        ------
        DataError
            If the fit has no areas, or its id, outcome or time column has the name of a result column.
        """
        return self._area_table.copy()

    @cached_property
    def _area_table(self) -> pd.DataFrame:
        return self._risks.build_area_table()

    @property
    def raw_risks(self) -> pd.Series:
        """The unsmoothed relative risks: each area's published count over its expected count.

        Returns
        -------
        Series
            `rr`, indexed by ``study.cell_index``. It is NaN where any count is hidden or none is published.

        Raises
        ------
        DataError
            If the fit has no areas.
        """
        return self._risks.compute_raw_risks()

    def exceedance(self, threshold: float = 1.0) -> pd.Series:
        """Return the posterior probability that each area's relative risk exceeds `threshold`.

        Parameters
        ----------
        threshold : float, default 1.0
            A relative risk above 0.

        Returns
        -------
        Series
            `p_exceed`, indexed by ``study.cell_index``: by area, and by any outcome and time.

        Raises
        ------
        DataError
            If the fit has no areas, or `threshold` is not a positive number.
        """
        return self._risks.compute_exceedance(threshold)
