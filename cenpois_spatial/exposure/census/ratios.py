"""A table's populations as a ratio to the Census Bureau's bundled totals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cenpois_spatial.exposure.at_risk import PopulationAtRisk
from cenpois_spatial.exposure.census.estimates import load_bundled_totals

POPULATION_TOLERANCE = 0.10
"""The relative difference beyond which two sources count different people."""
_MIN_AREA_COUNT = 3
_SPREAD_QUANTILES = (0.1, 0.9)
_STATE_CODE_LENGTH = 2


class CensusRatio(NamedTuple):
    """The ratio of some areas' populations to the Bureau's totals, in the bundled year that fits best."""

    ratio: float
    """The median over the areas."""
    spread: float
    """As in `compute_ratio_spread`."""
    year: int

    def is_near(self, expected_ratio: float) -> bool:
        """Return whether most areas have about `expected_ratio`."""
        is_consistent = self.spread <= POPULATION_TOLERANCE
        return is_consistent and abs(self.ratio / expected_ratio - 1) < POPULATION_TOLERANCE


def compute_census_ratio(area_codes: np.ndarray, populations: np.ndarray) -> CensusRatio | None:
    """Compare the populations of one period with the Bureau's totals.

    Parameters
    ----------
    area_codes : ndarray of shape (rows,)
        County or state FIPS codes, with their leading zeros.
    populations : ndarray of shape (rows,)
        An area's distinct values are summed: ages have a population each, whereas causes repeat one.

    Returns
    -------
    CensusRatio or None
        None if too few of the areas are US counties or states.
    """
    rows = pd.DataFrame({"area": area_codes, "population": populations})[populations > 0]
    sums = rows.drop_duplicates().groupby("area")["population"].sum()
    totals = load_bundled_totals()
    if len(sums) and len(str(sums.index[0])) == _STATE_CODE_LENGTH:
        totals = totals.groupby(totals.index.str[:_STATE_CODE_LENGTH]).sum()
    indices = totals.index.get_indexer(sums.index)
    ratios = sums.to_numpy()[indices >= 0, None] / totals.to_numpy()[indices[indices >= 0]]
    ratios = ratios[np.isfinite(ratios).all(axis=1)]
    if len(ratios) < _MIN_AREA_COUNT:
        return None
    medians, spreads = compute_ratio_spread(ratios)
    best = int(spreads.argmin())
    return CensusRatio(float(medians[best]), float(spreads[best]), int(totals.columns[best]))


def compute_latest_census_ratio(at_risk: PopulationAtRisk, populations: np.ndarray) -> CensusRatio | None:
    """Compare the rows' `populations` in the last period that has any with the Bureau's totals."""
    rows = populations > 0
    if (area_codes := at_risk.get_area_codes()) is None or not rows.any():
        return None
    if at_risk.coverage is not None:
        rows &= at_risk.coverage.period_index == at_risk.coverage.period_index[rows][-1]
    return compute_census_ratio(area_codes[rows], populations[rows])


def compute_ratio_spread(ratios: np.ndarray) -> tuple[Any, Any]:
    """Return the median of each column of positive `ratios`, and its spread.

    The spread is the larger relative distance from the median to the 10% and the 90% quantile.
    """
    lower, median, upper = np.quantile(ratios, [_SPREAD_QUANTILES[0], 0.5, _SPREAD_QUANTILES[1]], axis=0)
    return median, np.maximum(upper / median, median / lower) - 1


def format_ratio_range(ratios: np.ndarray) -> str:
    """Format the range of `ratios` that `compute_ratio_spread` measures, such as "0.48 to 0.52"."""
    return " to ".join(f"{quantile:.2f}" for quantile in np.quantile(ratios, _SPREAD_QUANTILES))
