"""Cells for which WONDER has no data, although they are marked as suppressed or have no row."""

import re

import numpy as np
import pandas as pd

from cenpois_spatial._utils.columns import factorize
from cenpois_spatial.geography.states import POSTAL_CODES, STATE_NAMES
from cenpois_spatial.readers.wonder.footer import Footer

# The first year with data for each newer county, from the caveats of the mortality databases.
_DEFAULT_FIRST_YEARS = {
    **dict.fromkeys(["02068", "08014"], 2003),
    **dict.fromkeys(["02105", "02195", "02198", "02230", "02275"], 2014),
}
# The states in which the cancer statistics of 1999-2017 withhold each group.
_DEFAULT_WITHHOLDING_STATES = {
    "american indian": {"10", "17", "20", "21", "34", "36"},
    "asian": {"10", "17", "20", "21"},
    "hispanic": {"10", "21"},
    "race by ethnicity": {"10", "20", "21", "25", "42"},
}
# A metropolitan area withholds American Indians and Asians if their population is below this.
_MIN_METROPOLITAN_GROUP_POPULATION = 50_000


def get_first_years(footer: Footer) -> dict[str, int]:
    """Return the first year of each county whose counts start later than the database's.

    The caveats in `footer` take precedence over the defaults.
    """
    stated_years = re.findall(
        r"\(FIPS code (\d{5})\),? (?:data )?are (?:only )?available (?:only )?for (\d{4}) and later",
        footer.caveats,
    )
    return _DEFAULT_FIRST_YEARS | {code: int(year) for code, year in stated_years}


def is_before_first_year(cells: pd.DataFrame, footer: Footer) -> np.ndarray:
    """Return a mask of the `cells` whose period ends before their county's first year."""
    if "fips" not in cells:
        return np.zeros(len(cells), dtype=bool)
    if "year" in cells and cells["year"].dtype.kind in "iu":
        last_year = cells["year"]
    elif "month" in cells and isinstance(cells["month"].dtype, pd.PeriodDtype):
        last_year = cells["month"].dt.year
    else:
        last_year = max(footer.get_years(), default=np.inf)
    return (cells["fips"].map(get_first_years(footer)).astype(float) > last_year).to_numpy()


def is_withheld_group(cells: pd.DataFrame, footer: Footer) -> np.ndarray:
    """Return a mask of the cancer incidence `cells` whose race or ethnicity is withheld at any count."""
    is_withheld = np.zeros(len(cells), dtype=bool)
    if not footer.is_cancer_dataset or "mortality" in footer.dataset.lower():
        return is_withheld
    group_masks = {
        "american indian": _is_in_group(cells, footer, "race", "american indian"),
        "asian": _is_in_group(cells, footer, "race", "asian"),
        "hispanic": _is_in_group(cells, footer, "ethnicity", "hispanic"),
        "race by ethnicity": _is_in_group(cells, footer, "race") & _is_in_group(cells, footer, "ethnicity"),
    }
    for group, states in _get_withholding_states(footer).items():
        is_withheld |= group_masks[group] & _is_in_states(cells, states)
    if "msa" in cells:
        is_small = (cells["population"] < _MIN_METROPOLITAN_GROUP_POPULATION).to_numpy()
        is_withheld |= (group_masks["american indian"] | group_masks["asian"]) & is_small
    return is_withheld


def _get_withholding_states(footer: Footer) -> dict[str, set[str]]:
    """Return the codes of the states that withhold each group: from the caveats, or else the defaults."""
    statements = re.findall(
        r"\d\) ([^)]*?) are sup+ressed at the state [\w ]*?level for ([^.;]*)", footer.caveats
    )
    # Longer names come first, so that West Virginia does not match Virginia.
    codes_by_name = {name: code for code, name in sorted(STATE_NAMES.items(), key=lambda item: -len(item[1]))}
    states_by_group = {
        group: {codes_by_name[name] for name in re.findall("|".join(codes_by_name), state_text)}
        for group_text, state_text in statements
        for group in _DEFAULT_WITHHOLDING_STATES
        if group in group_text.lower()
    }
    return states_by_group or _DEFAULT_WITHHOLDING_STATES


def _is_in_group(cells: pd.DataFrame, footer: Footer, name: str, prefix: str = "") -> np.ndarray:
    """Return a mask of the `cells` that cover one level of `name`, whose label starts with `prefix`.

    The level is in the column `name`, or else in the query's filter of that name.
    """
    if name in cells:
        codes, labels = factorize(cells[name].array)
        return np.array([*(str(label).lower().startswith(prefix) for label in labels), False])[codes]
    levels = footer.get_filters().get(name)
    return np.full(len(cells), levels is not None and ";" not in levels and levels.lower().startswith(prefix))


def _is_in_states(cells: pd.DataFrame, state_codes: set[str]) -> np.ndarray:
    """Return a mask of the `cells` whose state, or a part of whose metropolitan area, is in `state_codes`."""
    if "state_fips" in cells:
        return cells["state_fips"].isin(state_codes).to_numpy()
    if "msa" in cells and state_codes:  # Such as "Philadelphia-Camden-Wilmington, PA-NJ-DE-MD".
        postal_codes = "|".join(POSTAL_CODES[code] for code in state_codes)
        return cells["msa"].str.contains(rf", .*\b(?:{postal_codes})\b", na=False).to_numpy(bool)
    return np.zeros(len(cells), dtype=bool)
