"""The methods of a fit that give life expectancy and years of life lost."""

import pandas as pd

from cenpois_spatial.results.assumptions import flag_unmodelled_groups
from cenpois_spatial.results.cache import cache_table
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.group_keys import By
from cenpois_spatial.results.life_expectancy import (
    build_life_expectancy_table,
    build_years_lost_table,
    has_all_cause_life_table,
)
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT, Seed


class LifeTablesMixin(FitBase):
    """Summaries of age-specific death rates."""

    @property
    def has_life_table(self) -> bool:
        """The flag for counts that appear to be all-cause deaths, by age groups that form a life table.

        Returns
        -------
        bool
            True if the age groups have no gaps and end in an open group, and the region's rates give a mean
            age at death between 45 and 95 years.
        """
        return has_all_cause_life_table(self._problem, self._sampler.mean_rates)

    @cache_table
    def life_expectancy(
        self, by: By = None, age: str | None = None, *, seed: Seed = 0, draws: int = DEFAULT_DRAW_COUNT
    ) -> pd.DataFrame:
        """Return each group's life expectancy at the youngest age present, by Chiang's abridged life table.

        The counts must be deaths from all causes, and the rates must be per year.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".
        age : str, optional
            The age column. It defaults to the stratum that holds ages.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, in years. It has an index level for
            each item of `by`.

        Raises
        ------
        DataError
            If the fit has no population or no ages, if the age groups have gaps or no open last group, or if
            `by` divides the ages.
        """
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_life_expectancy_table(self._problem, row_draws, keys, age)
        return flag_unmodelled_groups(table, self._solution, keys)

    @cache_table
    def years_lost(
        self,
        by: By = None,
        age: str | None = None,
        before: float = 75,
        *,
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return each group's years of life lost before the age `before`, per population under that age.

        A death loses the years from the midpoint of its age group to `before`. The rate is not age-adjusted.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".
        age : str, optional
            The age column. It defaults to the stratum that holds ages.
        before : float, default 75
            The cut-off age, in years. An age group that it cuts is spread evenly over its years.
        seed : int, Generator or None, default 0
            The random seed. None gives different draws on each call.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            The posterior `mean`, `sd`, `lower`, `median` and `upper`, in years of life in ``study.unit``; and
            `ages`, only if some group lacks some ages under `before`. It has an index level for each item
            of `by`.

        Raises
        ------
        DataError
            If the fit has no population or no ages, or `before` falls inside the open last age group.
        """
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_years_lost_table(self._problem, row_draws, keys, age, before)
        return flag_unmodelled_groups(table, self._solution, keys)
