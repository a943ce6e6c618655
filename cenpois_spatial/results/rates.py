"""Crude and directly standardised rates of groups."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.demography.standards import (
    Standard,
    compute_age_weights,
    describe_covered_ages,
    get_standard_title,
)
from cenpois_spatial.errors import DataError, Option
from cenpois_spatial.results.age_rates import AgeRates, build_age_key, build_age_rate_weights
from cenpois_spatial.results.group_keys import GroupKey
from cenpois_spatial.results.measures import SUMMARY_COLUMNS, Measure
from cenpois_spatial.results.metadata import TableMetadata
from cenpois_spatial.results.sampler import RowDraws
from cenpois_spatial.results.study import Study

# A rate is reliable if its 95% interval is narrower than this multiple of its mean. Without a model, that
# takes a count of about 16.
MAX_RELIABLE_WIDTH = 1.0


def validate_adjustment(age: str | None, standard: Standard) -> None:
    """Raise `DataError` if `standard` is set without `age`, since the rates would silently be crude."""
    if age is None and not (isinstance(standard, str) and standard == "us2000"):
        raise DataError(
            Option("standard"),
            " applies to age adjustment, so it also requires the age column: ",
            Option("age", "age"),
            ".",
            code="conflicting_arguments",
        )


def require_population(problem: Problem) -> None:
    """Raise `DataError` unless the exposure of `problem` is a population."""
    if problem.exposure_kind != "population":
        raise DataError(
            "Rates require a fit with ",
            Option("population"),
            ". Without one, fit.areas has the relative risks, and fit.compare_rates compares groups.",
            code="no_population",
        )


def build_rate_measure(
    problem: Problem, draws: RowDraws, keys: Sequence[GroupKey], age: str | None, standard: Standard
) -> Measure:
    """Return the rates of the groups by `keys`: crude, or standardised over `age` to `standard`."""
    validate_adjustment(age, standard)
    label = Study(problem).format_rate_label(adjusted=age is not None)
    if age is None:
        rate_weights = build_age_rate_weights(problem, keys)
        return AgeRates(rate_weights, draws).build_measure(
            rate_weights.is_covered.astype(float), None, TableMetadata(measure="rate", label=label)
        )

    age_key = build_age_key(problem, age)
    age_labels = list(age_key.labels)
    band_by_label, standard_population = compute_age_weights(age_labels, standard, age)
    band_key = age_key._replace(codes=np.append(band_by_label, -1)[age_key.codes])
    rate_weights = build_age_rate_weights(problem, keys, band_key)
    age_weights = rate_weights.is_covered * standard_population
    if not age_weights.any(axis=1).all():
        raise DataError(
            f"Some groups contain only ages in {age!r} whose weight in standard= is zero.",
            code="zero_standard_weight",
        )
    age_weights /= age_weights.sum(axis=1, keepdims=True)
    return AgeRates(rate_weights, draws).build_measure(
        age_weights,
        _describe_group_ages(age_labels, age_weights[:, band_by_label] > 0, standard),
        TableMetadata(measure="adjusted_rate", label=label, standard=get_standard_title(standard)),
    )


def _describe_group_ages(age_labels: list[Any], is_used: np.ndarray, standard: Standard) -> np.ndarray | None:
    """Return each group's ages as text, or None if every group has all ages.

    `is_used` has shape (groups, len(age_labels)).
    """
    packed_masks, mask_codes = np.unique(np.packbits(is_used, axis=1), axis=0, return_inverse=True)
    descriptions = [
        describe_covered_ages(age_labels, np.unpackbits(bits)[: len(age_labels)] > 0, standard)
        for bits in packed_masks
    ]
    if not any(descriptions):
        return None
    return np.array([text or "all ages" for text in descriptions], dtype=object)[mask_codes.ravel()]


def is_reliable(summary: pd.DataFrame, magnitude: pd.Series | np.ndarray) -> pd.Series:
    """Return whether each interval in `summary` is narrower than `MAX_RELIABLE_WIDTH` times `magnitude`."""
    return summary["upper"] - summary["lower"] < MAX_RELIABLE_WIDTH * magnitude


def build_rate_table(rates: Measure, threshold: float | None = None) -> pd.DataFrame:
    """Return the summary table of `rates` with `reliable`, and with `p_exceed` if `threshold` is given."""
    if threshold is not None and (not isinstance(threshold, Real) or np.isnan(threshold)):
        raise DataError(f"threshold= must be a number, not {threshold!r}.", code="invalid_argument")
    table = rates.build_summary() if threshold is None else rates.build_summary(p_exceed=threshold)
    table.insert(len(SUMMARY_COLUMNS), "reliable", is_reliable(table, table["mean"]))
    return table
