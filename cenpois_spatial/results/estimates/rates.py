"""The methods of a fit that give the rates of groups, and compare them."""

from collections.abc import Hashable

import pandas as pd

from cenpois_spatial.demography.standards import Standard
from cenpois_spatial.results.assumptions import flag_unmodelled_groups
from cenpois_spatial.results.cache import cache_table
from cenpois_spatial.results.comparisons import Contrast, build_comparison_table, build_rank_table
from cenpois_spatial.results.descriptive import build_coverage_table, build_data_table
from cenpois_spatial.results.estimates.base import FitBase
from cenpois_spatial.results.group_keys import By, resolve_group_keys
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.rates import build_rate_measure, build_rate_table, require_population
from cenpois_spatial.results.sampler import DEFAULT_DRAW_COUNT, Seed


class RatesMixin(FitBase):
    """Crude and age-adjusted rates of any groups of rows."""

    @cache_table
    def rates(
        self,
        by: By = None,
        age: str | None = None,
        standard: Standard = "us2000",
        seed: Seed = 0,
        *,
        threshold: float | None = None,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return the crude or age-adjusted rate of each group.

        A crude rate is the group's fitted count over its population. An adjusted rate is the mean of its
        age-specific rates, weighted by the standard population over the ages present. A rate that pools
        several outcomes is the sum of their rates.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups. A string names a column of the data or the map. A mapping groups the values of one
            column, as in ``{"fips": {"27001": "North"}}``. A Series holds group labels, and is indexed
            like the data, like the map, or by the values of a column. By default the whole region is one
            group, labelled "all".
        age : str, optional
            The age column to standardise over. By default the rates are crude.
        standard : {"us2000", "who", "esp2013"}, mapping or Series, default "us2000"
            The standard population, or a weight for each age group. It requires `age`.
        seed : int, Generator or None, default 0
            The random seed. All tables with the same integer `seed` and `draws` use the same draws. None
            gives different draws on each call.
        threshold : float, optional
            A rate, in ``study.unit``, for which to add the column `p_exceed`.
        draws : int, default 1000
            The number of joint posterior draws.

        Returns
        -------
        DataFrame
            One row per group, with an index level for each item of `by`. The columns are:

            - `mean`, `sd`, `lower`, `median` and `upper`: the posterior of the rate in ``study.unit``,
              with its 95% interval;
            - `reliable`: whether the interval is narrower than `mean`, and the model lets the rate differ
              between these groups;
            - `p_exceed`: the probability that the rate is above `threshold`, only if that is given;
            - `ages`: the ages that an adjusted rate covers, only if some group lacks some ages.

        Raises
        ------
        DataError
            If the fit has no population, or an argument is invalid.
        """
        require_population(self._problem)
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_rate_table(build_rate_measure(self._problem, row_draws, keys, age, standard), threshold)
        return flag_unmodelled_groups(table, self._solution, keys)

    @cache_table
    def table(
        self,
        by: By = None,
        *,
        age: str | None = None,
        standard: Standard = "us2000",
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return a descriptive table for a paper: each group's data beside its fitted rate.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".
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
            One row per group with data, with an index level for each item of `by`. These columns precede
            those of `rates`:

            - `areas`: the number of areas with data, only if the fit has areas;
            - `exposure`: the total exposure of the fitted rows;
            - `published`: the sum of the published counts, or NA if that is as small as the counts that
              the publisher hides;
            - `share_hidden`: the fraction of the fitted rows whose count is hidden.
        """
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        rate_table = build_rate_table(build_rate_measure(self._problem, row_draws, keys, age, standard))
        table = build_data_table(self._problem, keys).join(rate_table)
        TableMetadata.from_table(rate_table).attach(table)
        return flag_unmodelled_groups(table, self._solution, keys)

    def coverage(self, by: By = None) -> pd.DataFrame:
        """Count each group's exact, hidden and missing rows.

        Parameters
        ----------
        by : str, Series, mapping or a list of these, optional
            The groups, as in `rates`. By default the whole region is one group, labelled "all".

        Returns
        -------
        DataFrame
            The integer columns `n_exact`, `n_hidden` and `n_missing`, with an index level for each item of
            `by`. A missing row is predicted but not fitted.
        """
        return build_coverage_table(self._problem, resolve_group_keys(self._problem, by))

    @cache_table
    def compare_rates(
        self,
        by: By,
        reference: Hashable = None,
        *,
        measure: Contrast = "ratio",
        age: str | None = None,
        standard: Standard = "us2000",
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return the ratio or difference between each group's rate and a reference rate.

        For a fit with `expected`, the groups' ratios of fitted to expected counts are compared.

        Parameters
        ----------
        by : str, Series, mapping or a list of these
            The groups, as in `rates`. The last item is compared within each combination of the others.
        reference : label, optional
            The value of the last item of `by` that is the reference group. By default the reference is
            all of that item's groups pooled.
        measure : {"ratio", "difference"}, default "ratio"
            Whether to divide by the reference rate or to subtract it.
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
            One row per group, with an index level for each item of `by`. The columns are:

            - `mean`, `sd`, `lower`, `median` and `upper`: the posterior of the ratio, or of the difference
              in ``study.unit``. They are NaN where the reference group has no rows;
            - `p_higher`: the probability that the group's rate is above the reference rate;
            - `reliable`: whether the interval is narrower than the ratio or, for a difference, than the
              larger rate, and the model lets the rate differ between these groups;
            - `ages`, as in `rates`.

        Raises
        ------
        DataError
            If `by` is empty, or `reference` is not a value of its last item.
        """
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_comparison_table(self._problem, row_draws, keys, reference, measure, age, standard)
        return flag_unmodelled_groups(table, self._solution, keys)

    @cache_table
    def ranks(
        self,
        by: By,
        *,
        age: str | None = None,
        standard: Standard = "us2000",
        seed: Seed = 0,
        draws: int = DEFAULT_DRAW_COUNT,
    ) -> pd.DataFrame:
        """Return the posterior of each group's rank, from 1 for the highest rate.

        Parameters
        ----------
        by : str, Series, mapping or a list of these
            The groups, as in `rates`. The last item is ranked within each combination of the others.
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
            The rank's `mean` and `sd`, and its integer `lower`, `median` and `upper`, with the interval
            rounded outwards; and `ages`, as in `rates`. It has an index level for each item of `by`.

        Raises
        ------
        DataError
            If `by` is empty.
        """
        keys, row_draws = self._resolve_keys_and_draw(by, draws, seed)
        table = build_rank_table(self._problem, row_draws, keys, age, standard)
        return flag_unmodelled_groups(table, self._solution, keys)
