"""Validation of the arguments that the comparison functions share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cenpois_spatial._utils.validation import validate_integer
from cenpois_spatial.api import prepare_problem
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.dataset.prepare import prepare_regression
from cenpois_spatial.dataset.problem import Problem
from cenpois_spatial.dataset.spec import Bound, DataSpec
from cenpois_spatial.errors import ByInterface, DataError, Option
from cenpois_spatial.terms import ModelSpec, assemble_model
from cenpois_spatial.terms.fit_spec import FitSpec

# The arguments of `fit_spatial` that `fit_regression` does not have.
_MAP_ONLY_OPTIONS = ("area", "absent", "strata", "graph", "spatial", "interaction")
# The exclusive upper bound of a generated seed, which must fit in an int64.
_SEED_LIMIT = 2**63


def prepare_model_problem(
    gdf: pd.DataFrame | None, formula: str, data: pd.DataFrame | None, **options: Any
) -> tuple[Problem, ModelSpec]:
    """Return the problem and the model for the arguments of `fit_spatial`.

    Without `gdf`, the arguments are those of `fit_regression`. The problem's design includes the fixed
    slopes that the latent terms add, so that every method estimates the same coefficients.
    """
    if gdf is None:
        for name in _MAP_ONLY_OPTIONS:
            if options.pop(name, None) is not None:
                raise DataError(
                    [Option(name), " requires a map.", ByInterface(" Pass the map as gdf=.")],
                    code="conflicting_arguments",
                )
    problem, model_spec = prepare_problem(gdf, data, FitSpec(formula=formula, **options))
    extended_problem, _, _ = assemble_model(problem, replace(model_spec, priors=None))
    return extended_problem, model_spec


def prepare_fixed_effects_problem(
    data: pd.DataFrame,
    formula: str,
    *,
    population: str | None = None,
    expected: str | None = None,
    exposure_unit: str = "auto",
    censoring: tuple[Bound, Bound] | None = None,
    blank: str | tuple[float, float] | None = None,
    markers: Mapping[str, Any] | None = None,
) -> Problem:
    """Return the problem for a method that fits fixed effects only. `formula` must have no latent term."""
    if latent_terms := parse_formula(formula).latent:
        raise DataError(
            f"This method fits fixed effects only, but the formula has the latent term "
            f"{latent_terms[0].name}. Use fit_regression.",
            code="unsupported_latent_term",
        )
    spec = DataSpec(
        formula=formula,
        population=population,
        expected=expected,
        exposure_unit=exposure_unit,
        censoring=censoring,
        blank=blank,
        markers=markers,
    )
    return prepare_regression(data, spec)


def parse_value_list(name: str, values: Any) -> list[Any]:
    """Return the distinct `values` of the argument `name` as a non-empty list. A scalar is one item."""
    distinct_values = list(dict.fromkeys(values)) if pd.api.types.is_list_like(values) else [values]
    if not distinct_values:
        raise DataError(Option(name), " is empty. Pass at least one value.", code="invalid_argument")
    return distinct_values


def parse_thresholds(thresholds: Any) -> list[int]:
    """Return the distinct `thresholds` as positive integers."""
    return [validate_integer("thresholds", value, 1) for value in parse_value_list("thresholds", thresholds)]


def resolve_seed(seed: int | None) -> int:
    """Return the root seed from which each task derives its generator: `seed`, or a random one if None."""
    return draw_seed(np.random.default_rng()) if seed is None else validate_integer("seed", seed, 0)


def draw_seed(rng: np.random.Generator) -> int:
    """Draw an integer seed from `rng`."""
    return int(rng.integers(_SEED_LIMIT))
