"""Titles and labels that describe a fit: its response, its region and its period."""

from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.states import STATE_NAMES, parse_state_code
from cenpois_spatial.results.estimates import Estimates
from cenpois_spatial.results.study import Study
from cenpois_spatial.results.summary import format_list
from cenpois_spatial.results.time_labels import format_time_labels

_US_STATE_COUNT = 50
_MAX_LISTED_STATES = 3
# A map is named after its states only if it has this fraction of their counties.
_MIN_COUNTY_FRACTION = 0.95
# Connecticut has two sets of county codes, so a complete map has only about half of them.
_CONNECTICUT_FIPS = "09"
_GENERIC_RESPONSE_NAMES = ("count", "obs", "observed")


@dataclass(frozen=True)
class GeographyLabels:
    """The name of a map's region, and the singular and plural nouns for its areas."""

    region: str = ""
    """Empty unless the map is known to cover all of a named region."""
    area: str = "area"
    areas: str = "areas"


def infer_geography_labels(study: Study) -> GeographyLabels:
    """Return the labels for a map of US states or counties, or generic labels for any other map."""
    if (areas := study.map) is None:
        return GeographyLabels()
    ids, county_names = study.area_ids.astype(str), get_county_names()
    if study.id_column == "state_fips":
        return GeographyLabels("the United States" if len(ids) >= _US_STATE_COUNT else "", "state", "states")
    if "state" not in areas or not ids.isin(county_names).all():
        return GeographyLabels()
    # Other countries have five-digit codes too, but their prefixes do not match the `state` column.
    state_codes = set(ids.str[:2])
    if set(map(parse_state_code, areas["state"].unique())) != state_codes:
        return GeographyLabels()
    county_count = sum(code[:2] in state_codes for code in county_names)
    is_complete = len(ids) >= _MIN_COUNTY_FRACTION * county_count or state_codes == {_CONNECTICUT_FIPS}
    return GeographyLabels(_format_region(state_codes) if is_complete else "", "county", "counties")


def _format_region(state_codes: set[str]) -> str:
    """Return the name of the region that consists of the states with the FIPS codes `state_codes`."""
    if len(state_codes) >= _US_STATE_COUNT:
        return "the United States"
    if len(state_codes) > _MAX_LISTED_STATES:
        return f"the {len(state_codes)} states"
    return format_list([STATE_NAMES[code] for code in sorted(state_codes)])


def format_heading(column_name: object) -> str:
    """Return `column_name` with spaces for underscores and its first letter in upper case."""
    text = str(column_name).replace("_", " ")
    return text[:1].upper() + text[1:]


def format_index_key(key: Hashable) -> str:
    """Return the label of an index entry, with the levels of a tuple separated by commas."""
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def format_response(study: Study) -> str:
    """Return the response column as a heading, or "Counts" if its name is generic."""
    name = str(study.response)
    return "Counts" if len(name) == 1 or name.lower() in _GENERIC_RESPONSE_NAMES else format_heading(name)


def get_observed_times(study: Study) -> pd.Index:
    """Return the times that have data. The index is empty for a fit without time."""
    return pd.Index([]) if study.times is None else study.times[study.observed_times]


def format_period(study: Study) -> str:
    """Return the span of the times that have data, such as "2015 to 2019"."""
    labels = format_time_labels(get_observed_times(study))
    return " to ".join(dict.fromkeys(labels[:1] + labels[-1:]))


def format_convergence_suffix(fit: Estimates) -> str:
    """Return the warning that ends each legend of an unconverged fit, or "" if the fit converged.

    It is in the legend because a map may be shared without its report.
    """
    return "" if fit.diagnostics["converged"] else ". The fit did not converge."


def get_recorded_title(fit: Estimates) -> str | None:
    """Return the title in the fit's notes, which is the user's or that of the publisher's query."""
    return fit.diagnostics.get("about", {}).get("title")


def build_default_title(fit: Estimates) -> str:
    """Return the recorded title, or else one built from the response, group, region and period."""
    study, about = fit.study, fit.diagnostics.get("about", {})
    geography = infer_geography_labels(study)
    parts = [
        format_response(study) + ("" if study.map is None else f" by {geography.area}"),
        *map(str, about.get("group", {}).values()),
        about.get("who"),
        about.get("where") or geography.region.removeprefix("the "),
        about.get("when") or format_period(study),
    ]
    return get_recorded_title(fit) or ", ".join(dict.fromkeys(filter(None, parts)))
