"""The report's model checks, worded for lay readers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pandas as pd
from scipy.special import bdtr, bdtrc

from cenpois_spatial.errors import DataError, DataWarning, format_values, render_message
from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.names import FORMER_NAMES
from cenpois_spatial.geography.states import POSTAL_CODES
from cenpois_spatial.outputs.report.context import ReportContext
from cenpois_spatial.results.rates import MAX_RELIABLE_WIDTH
from cenpois_spatial.results.summary import format_excluded_rows

MAX_LISTED_ITEMS = 200
"""The most areas or outliers that the report lists by name."""
_MAX_AREAS_IN_FINDING = 5  # More are listed in the check's detail.

# A serious finding must be both significant and large, since on a large map any lack of fit is significant.
_SERIOUS_P_VALUE = 0.005  # One-sided.
_SIGNIFICANT_P_VALUE = 0.05
_MIN_PRINTED_P_VALUE = 0.001
_SERIOUS_MORANS_I = 0.05
# The fraction of residuals outside the 95% limits: nominal, and acceptable (a coverage of 93 to 97%).
_RESIDUAL_LIMIT, _NOMINAL_TAIL_FRACTION = 1.96, 0.05
_MIN_TAIL_FRACTION, _MAX_TAIL_FRACTION = 0.03, 0.07
_MIN_RESIDUAL_COUNT = 30
_LARGE_CELL_QUANTILE = 0.75
# The fractions of areas without data, and of imprecise estimates, above which the finding is serious.
_SERIOUS_NO_DATA_FRACTION, _SERIOUS_IMPRECISE_FRACTION = 0.1, 0.5


class Check(NamedTuple):
    """The result of one check."""

    finding: str
    detail: str = ""
    is_serious: bool = False
    """Whether the finding is also shown at the top of the report."""


def run_checks(context: ReportContext, residuals: pd.DataFrame) -> list[Check]:
    """Return the results of all checks, given `fit.residual_table()` as `residuals`."""
    checks = [_check_dispersion(residuals), *_check_diagnostics(context)]
    if context.study.map is not None:
        checks += _check_spatial_autocorrelation(context)
        checks += _check_unmapped_areas(context)
        checks += _check_areas_without_data(context)
        checks += _check_precision(context)
    return checks


def convert_warnings(warnings: list[DataWarning]) -> list[Check]:
    """Return a check for each warning, keeping the first of any that differ only in numbers or examples."""
    messages = [render_message(warning.args[0]) for warning in reversed(warnings)]
    messages_by_template = {re.sub(r"[\d,]+|\(.*\)", "", message): message for message in messages}
    return [Check(message) for message in reversed(messages_by_template.values())]


def _is_overdispersed(is_outside: pd.Series) -> bool:
    """Return True if too many residuals are outside their limits, and a binomial test confirms it."""
    return (
        is_outside.mean() > _MAX_TAIL_FRACTION
        and bdtrc(is_outside.sum() - 1, len(is_outside), _NOMINAL_TAIL_FRACTION) < _SERIOUS_P_VALUE
    )


def _is_underdispersed(is_outside: pd.Series) -> bool:
    """Return True if too few residuals are outside their limits, and a binomial test confirms it."""
    return (
        is_outside.mean() < _MIN_TAIL_FRACTION
        and bdtr(is_outside.sum(), len(is_outside), _NOMINAL_TAIL_FRACTION) < _SERIOUS_P_VALUE
    )


def _check_dispersion(residuals: pd.DataFrame) -> Check:
    """Compare the fraction of leave-one-out residuals outside their 95% limits with the nominal 5%."""
    is_outside = residuals["residual"].abs() > _RESIDUAL_LIMIT
    # Small cells fit almost any model, and would mask a lack of fit in the large ones.
    is_large_outside = is_outside[residuals["size"] >= residuals["size"].quantile(_LARGE_CELL_QUANTILE)]
    detail = (
        "Each count was predicted from all the others, so about 5% should fall outside their 95% prediction "
        f"range. In all {is_outside.mean():.1%} did, and {is_large_outside.mean():.1%} of the largest "
        "quarter."
    )
    if _is_overdispersed(is_outside) or _is_overdispersed(is_large_outside):
        return Check(
            "The counts vary more than the model expects, so its intervals are probably too narrow.",
            f"{detail} A model with more covariates or terms may fit better.",
            is_serious=True,
        )
    if _is_underdispersed(is_outside):
        return Check("The counts vary less than the model expects, so its intervals may be too wide.", detail)
    if len(is_outside) < _MIN_RESIDUAL_COUNT:
        return Check("There are too few counts to judge the fit well.", detail)
    return Check("The counts vary as the model expects.", detail)


def _check_spatial_autocorrelation(context: ReportContext) -> Iterator[Check]:
    """Yield the result of Moran's test of the residuals."""
    with suppress(DataError):  # The test is undefined on a map without neighbours.
        moran = context.fit.morans_i()
        p_text = f"= {moran.p_value:.3f}"
        if moran.p_value < _MIN_PRINTED_P_VALUE:
            p_text = f"< {_MIN_PRINTED_P_VALUE}"
        detail = f"Moran's I of the residuals is {moran.statistic:.3f} (one-sided p {p_text})."
        if moran.p_value >= _SIGNIFICANT_P_VALUE:
            yield Check("The model leaves no sign of spatial pattern unexplained.", detail)
        else:
            is_serious = moran.p_value < _SERIOUS_P_VALUE and moran.statistic > _SERIOUS_MORANS_I
            yield Check("Neighbours' errors are alike, so the model misses some pattern.", detail, is_serious)


def _check_diagnostics(context: ReportContext) -> Iterator[Check]:
    """Yield a check for each problem that the fit's diagnostics or the age adjustment recorded."""
    diagnostics = context.diagnostics
    if not diagnostics["converged"]:
        yield Check("The fit did not converge, so none of these figures should be quoted.", is_serious=True)
    for key, bound in (("hidden_levels", "upper"), ("unbounded_levels", "lower")):
        if levels := diagnostics.get(key):
            yield Check(
                f"For {format_values(levels, limit=10)}, the data give only the {bound} limit of the rate.",
                "The rest of the estimate comes from the model's assumptions.",
                is_serious=True,
            )
    if diagnostics.get("may_lack_small_rows"):
        yield Check(
            "The table may lack its rows with small counts, which would make the rates too high.",
            is_serious=True,
        )
    if context.adjustment.error is not None:
        yield Check(f"Rates are not age-adjusted. {context.adjustment.error}", is_serious=True)
    if imputed_covariates := diagnostics.get("covariates_at_means"):
        yield Check(f"Where {format_values(imputed_covariates)} was unknown, its average stands in.")
    if reasons := format_excluded_rows(diagnostics):
        yield Check("Some rows of the table could not be used.", f"These were {reasons}.")


def _format_area_count(context: ReportContext, count: int) -> str:
    return f"{count:,} {context.geography.area if count == 1 else context.geography.areas}"


def _format_unmapped_area(context: ReportContext, area_id: str) -> str:
    """Return `area_id` with the table's name for it, or else with that of the US county with that code."""
    name = context.diagnostics.get("area_names", {}).get(area_id)
    if not name and context.geography.area == "county":
        county_name = FORMER_NAMES.get(area_id) or get_county_names().get(area_id)
        name = county_name and f"{county_name}, {POSTAL_CODES[area_id[:2]]}"
    return f"{name} ({area_id})" if name else area_id


def _check_unmapped_areas(context: ReportContext) -> Iterator[Check]:
    """Yield a check that lists the areas that are in the data but not on the map, if there are any."""
    names = [_format_unmapped_area(context, area_id) for area_id in context.diagnostics["areas_left_out"]]
    if not names:
        return
    area_count = _format_area_count(context, len(names))
    finding = f"The map lacks {area_count} of the table, left out of every figure here"
    if len(names) <= _MAX_AREAS_IN_FINDING:
        yield Check(f"{finding}: {'; '.join(names)}.", is_serious=True)
    else:
        yield Check(f"{finding}.", f"{format_values(names, MAX_LISTED_ITEMS)}.", is_serious=True)


def _check_areas_without_data(context: ReportContext) -> Iterator[Check]:
    """Yield checks that list the areas with no exposure, and those with no counts, at any time."""
    areas, names = context.fit.areas, context.area_names
    has_exact, has_censored, has_unexposed = (
        areas[column].to_numpy().reshape(len(names), -1).any(axis=1)
        for column in ("n_exact", "n_hidden", "n_unexposed")
    )
    has_no_data = ~(has_exact | has_censored)
    masks = {
        "counts but no population": has_no_data & has_unexposed,
        "no counts": has_no_data & ~has_unexposed,
    }
    for problem, is_affected in masks.items():
        if is_affected.any():
            area_count = _format_area_count(context, is_affected.sum())
            yield Check(
                f"The table has {problem} for {area_count}, estimated from the rest and hatched.",
                f"{format_values(names[is_affected], MAX_LISTED_ITEMS)}.",
                is_serious=is_affected.mean() > _SERIOUS_NO_DATA_FRACTION,
            )


def _check_precision(context: ReportContext) -> Iterator[Check]:
    """Yield a check if any relative risk has an interval too wide for it to be reliable."""
    areas = context.fit.areas
    is_imprecise = (areas["rr_upper"] - areas["rr_lower"] >= MAX_RELIABLE_WIDTH * areas["rr"]).to_numpy()
    if is_imprecise.any():
        is_serious = is_imprecise.mean() > _SERIOUS_IMPRECISE_FRACTION
        yield Check(
            f"{'Most' if is_serious else 'Some'} estimates for single {context.geography.areas} are "
            "imprecise, so quote them only with their intervals.",
            f"The interval is wider than the estimate for {is_imprecise.sum():,} of {len(is_imprecise):,} "
            "relative risks.",
            is_serious,
        )
