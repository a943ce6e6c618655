"""Age-specific rates of groups, as weighted means of the rows' rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from cenpois_spatial._utils.columns import combine_codes, flag_within_group_differences, pick_row_per_group
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.results.group_keys import GroupKey, build_column_key
from cenpois_spatial.results.groups import Groups, group_rows
from cenpois_spatial.results.measures import Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.sampler import RowDraws
from cenpois_spatial.results.study import Study, factorize_outcomes
from cenpois_spatial.results.weights import FALLBACK_WEIGHT_FACTOR, compute_row_weights
from cenpois_spatial.schema.labels import is_unknown_label

# An age has a population if its total exposure exceeds this, which no sum of fallback weights reaches.
_MIN_AGE_EXPOSURE = FALLBACK_WEIGHT_FACTOR**0.5


def build_age_key(problem: Problem, column: str) -> GroupKey:
    """Return the key for the age column `column`, without the ages that are unknown or have no population."""
    if problem.exposure_kind != "population":
        raise DataError("Rates by age require a fit with ", Option("population"), ".", code="no_population")
    key = build_column_key(problem, column, "age=")
    exposure_by_age = np.bincount(key.codes + 1, np.nan_to_num(problem.exposure), len(key.labels) + 1)[1:]
    is_unknown = np.array([is_unknown_label(label) for label in key.labels], dtype=bool)
    is_included = (exposure_by_age > _MIN_AGE_EXPOSURE) & ~is_unknown
    if not is_included.any():
        raise DataError(f"The age column {column!r} contains no known age.", code="no_known_age")
    new_codes = np.append(np.where(is_included, np.cumsum(is_included) - 1, -1), -1)
    return key._replace(codes=new_codes[key.codes], labels=key.labels[is_included])


@dataclass(frozen=True)
class AgeRateWeights:
    """The linear map from the rows' rates to each group's rate at each age. Crude rates have a single age."""

    index: pd.Index
    """The group labels."""
    matrix: sparse.csr_array
    """The weights of the rows, shape (groups × ages, rows)."""
    population: np.ndarray
    """The exposure, shape (groups, ages). It is 0 where a group has no row for an age."""
    is_covered: np.ndarray
    """Whether a group's definition includes an age, shape (groups, ages).

    It is False only where a key partitions the ages, such as a key with the labels "child" and "adult".
    """
    age_pattern_matrix: sparse.csr_array | None = None
    """The weights of the pooled rate by age, shape (ages, rows). None if no group lacks a covered age."""


def build_age_rate_weights(
    problem: Problem, keys: Sequence[GroupKey], age_key: GroupKey | None = None
) -> AgeRateWeights:
    """Return the weights of the rates by `keys` and `age_key`, in the fit's unit.

    The rates of several outcomes are summed, since outcomes share one population.
    """
    row_weights = compute_row_weights(problem)
    row_count = len(row_weights)
    groups = group_rows(keys, np.ones(row_count, dtype=bool) if age_key is None else age_key.codes >= 0)
    rows, group_count = groups.rows, len(groups.index)
    age_codes = np.zeros_like(rows) if age_key is None else age_key.codes[rows]
    age_count = 1 if age_key is None else int(age_key.codes.max()) + 1
    group_age_codes = groups.codes * age_count + age_codes
    outcome_codes = (
        factorize_outcomes(problem)[0][rows] if problem.exposure_kind == "population" else np.zeros_like(rows)
    )
    denominator_codes = combine_codes([group_age_codes, outcome_codes], len(rows))
    denominators = np.bincount(denominator_codes, row_weights[rows])[denominator_codes]
    shares = Study(problem).per * row_weights[rows] / denominators
    matrix = sparse.csr_array((shares, (group_age_codes, rows)), (group_count * age_count, row_count))
    population = np.zeros((group_count, age_count))
    np.maximum.at(population.ravel(), group_age_codes, denominators)
    if age_key is None:
        return AgeRateWeights(groups.index, matrix, population, population > 0)

    is_covered = _find_covered_ages(keys, groups, age_codes, age_count)
    is_incomplete = (is_covered & (population == 0)).any(axis=1)
    if not is_incomplete.any():
        return AgeRateWeights(groups.index, matrix, population, is_covered)
    warn(
        f"{is_incomplete.sum():,} groups have no row for some ages in {age_key.name!r} "
        f"({format_values(groups.index[is_incomplete])}). Their rates at those ages follow the age pattern "
        "of the other groups.",
        code="missing_age_rows",
    )
    # The age pattern is the mean of the groups' rates, weighted by population, over the complete groups.
    group_weights = population.sum(axis=1) * np.where(is_incomplete, FALLBACK_WEIGHT_FACTOR, 1)
    pattern_shares = shares * group_weights[groups.codes] / (group_weights @ (population > 0))[age_codes]
    pattern_matrix = sparse.csr_array((pattern_shares, (age_codes, rows)), (age_count, row_count))
    return AgeRateWeights(groups.index, matrix, population, is_covered, pattern_matrix)


def _find_covered_ages(
    keys: Sequence[GroupKey], groups: Groups, age_codes: np.ndarray, age_count: int
) -> np.ndarray:
    """Return `AgeRateWeights.is_covered`, given the age code of each of `groups.rows`."""
    key_codes = [key.codes[groups.rows] for key in keys]
    # The keys that are functions of age define bands of ages, and each group lies in one band.
    band_codes = combine_codes(
        [codes for codes in key_codes if not flag_within_group_differences(codes, age_codes).any()],
        len(age_codes),
    )
    is_in_band = np.zeros((band_codes.max() + 1, age_count), dtype=bool)
    is_in_band[band_codes, age_codes] = True
    return is_in_band[band_codes[pick_row_per_group(groups.codes, len(groups.index))]]


@dataclass(frozen=True)
class AgeRates:
    """Draws of each group's age-specific rates, computed for one block of groups at a time."""

    weights: AgeRateWeights
    row_draws: RowDraws

    @cached_property
    def _age_pattern(self) -> np.ndarray:
        """The pooled rate at each age, shape (ages, draws)."""
        return self.row_draws.compute_weighted_sums(self.weights.age_pattern_matrix)

    def compute_block(self, groups: np.ndarray) -> np.ndarray:
        """Return the rates of the groups at the indices `groups`, shape (len(groups), ages, draws).

        Where a group has no row for a covered age, its rate is the pooled rate at that age times the group's
        indirectly standardised ratio over its other ages.
        """
        population = self.weights.population[groups]
        age_count = population.shape[1]
        group_age_codes = (groups[:, None] * age_count + np.arange(age_count)).ravel()
        rates = self.row_draws.compute_weighted_sums(self.weights.matrix[group_age_codes])
        rates = rates.reshape(len(groups), age_count, -1)
        missing_groups, missing_ages = np.nonzero(self.weights.is_covered[groups] & (population == 0))
        if len(missing_groups):
            ratios = _sum_over_ages(population, rates) / (population @ self._age_pattern)
            rates[missing_groups, missing_ages] = ratios[missing_groups] * self._age_pattern[missing_ages]
        return rates

    def compute_mean(self) -> np.ndarray:
        """Return the rates of all groups at the rows' posterior means, shape (groups, ages, 1)."""
        mean_rates = AgeRates(self.weights, RowDraws.from_mean(self.row_draws.mean))
        return mean_rates.compute_block(np.arange(len(self.weights.index)))

    def build_measure(
        self, age_weights: np.ndarray, age_descriptions: np.ndarray | None, metadata: TableMetadata
    ) -> Measure:
        """Return the measure that sums each group's rates with `age_weights`, shape (groups, ages)."""
        return Measure(
            self.weights.index,
            lambda groups: _sum_over_ages(age_weights[groups], self.compute_block(groups)),
            values_per_group=age_weights.shape[1] * self.row_draws.draw_count,
            exact_mean=_sum_over_ages(age_weights, self.compute_mean())[:, 0],
            age_descriptions=age_descriptions,
            metadata=metadata,
        )


def _sum_over_ages(age_weights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Return the sums over ages of `age_weights` (groups, ages) times `rates` (groups, ages, draws)."""
    return np.einsum("ga,gad->gd", age_weights, rates)
