"""The methods of a fit that describe change over time."""

from collections.abc import Hashable

import pandas as pd

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.results.assumptions import flag_unmodelled_groups
from cenpois_spatial.results.cache import cache_table
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.group_keys import By, resolve_group_keys
from cenpois_spatial.results.rates import build_rate_measure
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT, Seed
from cenpois_spatial.results.trends import (
    build_annual_change_table,
    build_change_table,
    build_time_key,
    resolve_time_range,
)


class TrendsMixin(FitBase):
    """Rates by time, and their changes."""

    @property
    def trend(self) -> pd.DataFrame:
        """The region's crude rate at each time.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, indexed by time. The unit is
            ``study.unit`` or, without a population, the count per unit of exposure.

        Raises
        ------
        DataError
            If the fit has no time column.
        """
        return self.trend_of()

    @cache_table
    def trend_of(self, by: By = None, age: str | None = None, standard: Standard = "us2000") -> pd.DataFrame:
        """Return each group's crude or age-adjusted rate at each time, from 1,000 draws with seed 0.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the result is for the whole region.
        age : str, optional
            The age column to standardise over. By default the rates are crude.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, default "us2000"
            The standard population, or a weight for each age group. It requires `age`.

        Returns
        -------
        DataFrame
            The columns of `trend`, and `ages` as in `rates`. It has an index level for each item of `by`,
            and a last level for the time.

        Raises
        ------
        DataError
            If the fit has no time column.
        """
        keys = [*resolve_group_keys(self._problem, by), build_time_key(self._problem)]
        rates = build_rate_measure(self._problem, self._sampler.draw_rates(), keys, age, standard)
        return flag_unmodelled_groups(rates.build_summary(), self._solution, keys)

    @cache_table
    def change(
        self, start: Hashable = None, end: Hashable = None, *, seed: Seed = 0, draws: int = DEFAULT_DRAW_COUNT
    ) -> pd.DataFrame:
        """Return each area's relative risk at `end` divided by its relative risk at `start`.

        Parameters
        ----------
        start, end : time label, optional
            The two times, as stored or as printed. They default to the first and last times with data.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The ratio's posterior `mean`, `sd`, `lower`, `median` and `upper`, and `p_rose`, the probability
            that it is above 1. It is indexed by area, and by any outcome.

        Raises
        ------
        DataError
            If the fit has no areas or no time column, or if a time is unknown or the two are equal.
        """
        time_range = resolve_time_range(self._problem, start, end)
        table = build_change_table(self._risks, self._sampler.draw_rates(draws, seed), time_range)
        keys = resolve_group_keys(self._problem, self.study.cell_columns)
        return flag_unmodelled_groups(table, self._solution, keys)

    @cache_table
    def annual_change(
        self,
        by: By = None,
        age: str | None = None,
        start: Hashable = None,
        end: Hashable = None,
        *,
        standard: Standard = "us2000",
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return the annual percent change in each group's rate.

        In each draw it is 100 (exp(b) − 1), where b is the least-squares slope of the log rate on the year,
        over the times with data from `start` to `end`. For other numeric times, it is per unit of time.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".
        age : str, optional
            The age column to standardise over. By default the rates are crude.
        start, end : time label, optional
            The ends of the range, as stored or as printed. By default, the first and last times with data.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, default "us2000"
            The standard population, or a weight for each age group. It requires `age`.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper` in percent per year; `p_rose`, the
            probability that the change is positive; and `ages`, as in `rates`. It has an index level for
            each item of `by`.

        Raises
        ------
        DataError
            If the fit has no time column, its times are neither dates nor numbers, or `by` includes the time.
        """
        time_range = resolve_time_range(self._problem, start, end)
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_annual_change_table(self._problem, row_draws, keys, age, standard, time_range)
        return flag_unmodelled_groups(table, self._solution, [*keys, build_time_key(self._problem)])
