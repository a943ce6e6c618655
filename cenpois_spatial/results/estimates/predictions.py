"""The methods of a fit that predict new rows. None of them refits the model."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from cenpois_spatial.dataset.spec import Bound, CensoringSpec
from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.results.attribution import build_attributable_table
from cenpois_spatial.results.cache import cache_table
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.excess import build_excess_table
from cenpois_spatial.results.group_keys import By, resolve_group_keys
from cenpois_spatial.results.predictions import forecast_rates, predict_rates
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT, Seed


class PredictionsMixin(FitBase):
    """Predictions, forecasts, excess counts and attributable cases."""

    def predict(self, new: pd.DataFrame, *, seed: Seed = 0, draws: int = DEFAULT_DRAW_COUNT) -> pd.DataFrame:
        """Return the predicted rate in each row of a new table.

        Parameters
        ----------
        new : DataFrame
            The rows to predict, with the model's columns. A column may be omitted if the area and the time
            determine it. New times, and new levels of random effects, are allowed.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, on the index of `new`. The unit is
            ``study.unit`` or, without a population, the count per unit of exposure.

        Raises
        ------
        DataError
            If `new` lacks a required column, or has an unknown area or a new level of a fixed effect.
        """
        return predict_rates(self._solution, self._sampler, new, draws, seed)

    @cache_table
    def forecast(
        self,
        steps: int,
        by: By = None,
        *,
        age: str | None = None,
        standard: Standard = "us2000",
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return the rates at the `steps` times after the last time with data.

        Populations and covariates keep their last values, except that calendar columns advance with the time.
        The interval is for the rate, so it excludes the sampling variation of a count.

        Parameters
        ----------
        steps : int
            The number of future times.
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. The default is by area and by any outcome. ``by=[]`` gives the whole
            region.
        age : str, optional
            The age column to standardise over. By default the rates are crude.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, default "us2000"
            The standard population, or a weight for each age group. It requires `age`.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The columns of `rates`. It has an index level for each item of `by`, and then one for the time.

        Raises
        ------
        DataError
            If the fit has no time column, or `steps` is not a positive integer.
        """
        return forecast_rates(self._solution, self._sampler, steps, by, age, standard, draws, seed)

    def excess(
        self,
        later: pd.DataFrame,
        by: By = None,
        *,
        censoring: tuple[Bound, Bound] | None = None,
        blank: str | tuple[float, float] | None = None,
        markers: Mapping[Any, Any] | None = None,
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return each group's count in a later table minus the count that the fit predicts for it.

        The interval allows for the forecast rates, for sampling variation in the counts, and for hidden
        counts in `later`.

        Parameters
        ----------
        later : DataFrame
            The later rows, with the columns of the fitted table, including its counts and exposure. Keep the
            rows with hidden counts: omitting them overstates the excess.
        by : str, Series, mapping or a list of these, optional
            The groups of the rows of `later`, as in `rates`. By default all rows are one group.
        censoring : (low, high), optional
            The inclusive range of the hidden counts, as numbers or column names. It defaults to the fit's.
        blank : {"missing", "zero", "censored"} or (low, high), optional
            The meaning of an empty count. It defaults to the fit's.
        markers : mapping, optional
            The meaning of each text in the count column. It defaults to the fit's.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            One row per group, with an index level for each item of `by`. The columns are:

            - `mean`, `sd`, `lower`, `median` and `upper`: the posterior of the excess count;
            - `p_higher`: the probability that it is above 0;
            - `observed` and `expected`: the means of the later count and of the predicted count;
            - `percent`: 100 (`observed` / `expected` − 1).

            The last three are NaN where the group's count may be as small as those that the publisher hides.

        Raises
        ------
        DataError
            If `later` lacks a required column, or its exposure appears to have another unit than the fit's.
        """
        censoring_spec = CensoringSpec(censoring, blank, markers)
        return build_excess_table(self._solution, self._sampler, later, by, censoring_spec, draws, seed)

    def attributable(
        self,
        change: Mapping[str, Hashable | Callable[[pd.Series], ArrayLike]],
        by: By = None,
        *,
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return each group's fitted count minus its count with some covariates changed.

        Every term that uses a covariate changes with it. The result is an association, and is a causal effect
        only if there is no confounding.

        Parameters
        ----------
        change : mapping
            For each covariate to change, one new value or a function of its column, as in
            ``{"poverty": lambda percent: percent.clip(upper=10)}``.
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            One row per group, with an index level for each item of `by`. The columns are:

            - `mean`, `sd`, `lower`, `median` and `upper`: the posterior of the attributable count;
            - `fraction`, `fraction_lower` and `fraction_upper`: its share of the fitted count. They are NaN
              where the fitted count is as small as those that the publisher hides.

        Raises
        ------
        DataError
            If `change` names a column that is not a covariate of the formula, or gives an invalid value.
        """
        keys = resolve_group_keys(self._problem, by)
        return build_attributable_table(self._solution, self._sampler, change, keys, draws, seed)
