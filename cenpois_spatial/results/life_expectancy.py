"""Life expectancy and years of life lost, by group."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography import life_tables
from cenpois_spatial.demography.ages import AgeSpan, parse_age_spans
from cenpois_spatial.demography.standards import format_age_spans
from cenpois_spatial.errors import DataError, Option, format_values, warn
from cenpois_spatial.results.age_rates import AgeRates, build_age_key, build_age_rate_weights
from cenpois_spatial.results.group_keys import GroupKey
from cenpois_spatial.results.measures import Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.rates import require_population
from cenpois_spatial.results.sampler import RowDraws
from cenpois_spatial.results.study import Study

# The range of mean ages at death that is consistent with all-cause mortality. It includes any population of
# the last century, while the rates of a single cause give far higher ages.
_MIN_ALL_CAUSE_LIFESPAN, _MAX_ALL_CAUSE_LIFESPAN = 45, 95
# The lower bound on a death rate, since the life table divides by the last one.
_MIN_DEATH_RATE = 1e-30


def resolve_age_spans(problem: Problem, age: str | None) -> tuple[GroupKey, list[AgeSpan]]:
    """Return a key whose codes index the distinct age spans, and those spans in ascending order.

    `age` names the age column, and defaults to the stratum that holds ages.
    """
    require_population(problem)
    if (age := age or Study(problem).age_column) is None:
        raise DataError(
            "This table requires rates by age. Name the age column, as in ",
            Option("age", "age"),
            ".",
            code="no_age_column",
        )
    age_key = build_age_key(problem, age)
    label_spans = parse_age_spans(list(age_key.labels), f"The age column {age!r}")
    spans = sorted(set(label_spans))
    span_by_label = np.array([*map(spans.index, label_spans), -1])
    return age_key._replace(codes=span_by_label[age_key.codes]), spans


def build_life_expectancy_table(
    problem: Problem, draws: RowDraws, keys: Sequence[GroupKey], age: str | None
) -> pd.DataFrame:
    """Return the table of `Fit.life_expectancy`, from a life table for each group and draw."""
    age_key, spans = resolve_age_spans(problem, age)
    life_tables.validate_life_table(spans, age_key.name)
    rate_weights = build_age_rate_weights(problem, keys, age_key)
    if (lacks_ages := ~rate_weights.is_covered.all(axis=1)).any():
        raise DataError(
            "A life table requires all ages, but by= divides the ages among the groups "
            f"{format_values(rate_weights.index[lacks_ages])}.",
            code="ages_split_by_groups",
        )
    age_rates, per = AgeRates(rate_weights, draws), Study(problem).per

    def compute_block(groups: np.ndarray) -> np.ndarray:
        death_rates = np.maximum(age_rates.compute_block(groups) / per, _MIN_DEATH_RATE)
        return life_tables.compute_life_expectancy(spans, death_rates.swapaxes(0, 1))

    start_age = spans[0].start
    label = f"Life expectancy at {f'age {start_age:g}' if start_age else 'birth'}, in years"
    metadata = TableMetadata(measure="life_expectancy", label=label)
    measure = Measure(rate_weights.index, compute_block, len(spans) * draws.draw_count, metadata=metadata)
    table = measure.build_summary()
    if (table["median"] + start_age).median() > life_tables.OPEN_ENDED_AGE:
        warn(
            f"These rates imply a mean age at death above {life_tables.OPEN_ENDED_AGE:g} years. A life table "
            "requires annual death rates from all causes.",
            code="implausible_life_expectancy",
        )
    return table


def has_all_cause_life_table(problem: Problem, mean_rates: np.ndarray) -> bool:
    """Return whether the ages form a life table, and the rows' `mean_rates` give a plausible lifespan.

    The data do not state whether the counts are deaths from all causes, so the lifespan is the test.
    """
    try:
        age_key, spans = resolve_age_spans(problem, None)
        life_tables.validate_life_table(spans, age_key.name)
    except DataError:
        return False
    age_rates = AgeRates(build_age_rate_weights(problem, [], age_key), RowDraws.from_mean(mean_rates))
    death_rates = age_rates.compute_mean()[0, :, 0] / problem.per
    lifespan = spans[0].start + life_tables.compute_life_expectancy(spans, death_rates)
    return bool(_MIN_ALL_CAUSE_LIFESPAN < lifespan < _MAX_ALL_CAUSE_LIFESPAN)


def build_years_lost_table(
    problem: Problem, draws: RowDraws, keys: Sequence[GroupKey], age: str | None, before: float
) -> pd.DataFrame:
    """Return the table of `Fit.years_lost`: years of life lost per population under the age `before`."""
    if not isinstance(before, Real) or not 0 < before < life_tables.OPEN_ENDED_AGE:
        raise DataError(
            f"before= must be an age in years, such as 75, not {before!r}.", code="invalid_argument"
        )
    age_key, spans = resolve_age_spans(problem, age)
    included_shares, years_per_death = life_tables.compute_years_lost_by_age(spans, before, age_key.name)
    span_count = int(np.count_nonzero(included_shares))
    age_key = age_key._replace(codes=np.where(age_key.codes < span_count, age_key.codes, -1))
    rate_weights = build_age_rate_weights(problem, keys, age_key)
    population = rate_weights.population * included_shares[:span_count]
    age_weights = years_per_death[:span_count] * population / population.sum(axis=1, keepdims=True)
    age_descriptions = _describe_ages_before(spans[:span_count], rate_weights.is_covered, before)
    label = f"Years of life lost before {before:g}, {Study(problem).unit}"
    metadata = TableMetadata(measure="years_lost", label=label)
    return (
        AgeRates(rate_weights, draws).build_measure(age_weights, age_descriptions, metadata).build_summary()
    )


def _describe_ages_before(spans: list[AgeSpan], is_covered: np.ndarray, before: float) -> np.ndarray | None:
    """Return each group's ages under `before` as text, or None if every group has all of them.

    `is_covered` has shape (groups, len(spans)).
    """
    truncated_spans = [AgeSpan(start, min(stop, before)) for start, stop in spans]
    masks, mask_codes = np.unique(is_covered, axis=0, return_inverse=True)
    descriptions = np.array(
        [format_age_spans([truncated_spans[i] for i in np.flatnonzero(mask)]) for mask in masks], dtype=object
    )
    if (descriptions == format_age_spans([AgeSpan(0, before)])).all():
        return None
    return descriptions[mask_codes.ravel()]
