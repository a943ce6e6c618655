"""Simulated deaths in the US counties, for examples and tests that need the true counts and risks."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely

from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.counties import us_counties

_HIDDEN_RANGE = (1, 9)
# The death rate from one cause at all ages, about that of drug overdose.
_SINGLE_CAUSE_RATE = 20e-5
# The change in the log rate for each percentage point of poverty above the reference.
_POVERTY_EFFECT = 0.025
_REFERENCE_POVERTY = 15
_MEDIAN_POVERTY = 14
_MEDIAN_POPULATION = 26_000
_POPULATION_RANGE = (100, 1e7)
# The length of a degree of longitude, relative to one of latitude, in the middle of the United States.
_LONGITUDE_SCALE = 0.78
# The number of random Fourier features in a smooth field.
_WAVE_COUNT = 60
# Each age group's share of the population, and its deaths from all causes per 100,000.
_AGE_GROUPS = {
    "< 1 year": (0.012, 560),
    "1-4 years": (0.048, 24),
    "5-14 years": (0.125, 13),
    "15-24 years": (0.130, 70),
    "25-34 years": (0.140, 130),
    "35-44 years": (0.127, 200),
    "45-54 years": (0.125, 390),
    "55-64 years": (0.129, 880),
    "65-74 years": (0.096, 1_760),
    "75-84 years": (0.048, 4_300),
    "85+ years": (0.020, 13_200),
}
# The index of the age group whose share is the same in every county: 25-34 years.
_REFERENCE_AGE_INDEX = 4
# Each sex's share of the population, and its risk relative to the average.
_SEXES = {"Female": (0.505, 0.83), "Male": (0.495, 1.17)}
# The amplitude, in log risk, of one sine wave over the years that all counties share.
_CYCLE_AMPLITUDE = 0.05


def simulate_counties(
    states: str | int | Iterable[str | int] | None = None,
    *,
    years: Iterable[int] | None = None,
    ages: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate a table of deaths in US counties, with the counts of 1 to 9 hidden.

    Risk is smooth across the map and rises by 2.5% with each point of `poverty`. Populations and poverty are
    simulated too.

    Parameters
    ----------
    states : str, int or iterable of these, optional
        The states to include, as in `us_counties`. The default is all.
    years : iterable of int, optional
        The years, such as ``range(2015, 2021)``. With them, each county has its own trend.
    ages : bool, default False
        Whether to simulate deaths from all causes by ten-year age group and sex, instead of deaths from one
        cause at all ages.
    seed : int, default 0
        The seed of the random number generator.

    Returns
    -------
    pandas.DataFrame
        The columns are `fips`; `year`, `age` and `sex` if requested; `poverty` (percent); `population`;
        `deaths` (NaN where hidden); `deaths_low` and `deaths_high`; `true_deaths`; and `true_rr`, the
        relative risk of the row's county in its year.

    Raises
    ------
    DataError
        If a state is unknown, or `years` is empty or not numeric.
    """
    rng = np.random.default_rng(seed)
    counties = _simulate_county_parameters(rng)
    table = counties[counties["fips"].isin(us_counties(states)["fips"])]
    if years is not None:
        table = _expand_years(table, years)
    table = _expand_ages_and_sexes(table) if ages else table.assign(rate=_SINGLE_CAUSE_RATE)
    table["population"] = np.ceil(table["population"]).astype(np.int64)
    mean = table["population"] * table["rate"] * np.exp(table["log_risk"])
    deaths = pd.Series(rng.poisson(mean), table.index)
    is_hidden = deaths.between(*_HIDDEN_RANGE)
    key_columns = [name for name in ("fips", "year", "age", "sex") if name in table]
    result = table[[*key_columns, "poverty", "population"]].assign(
        deaths=deaths.mask(is_hidden).astype(float),
        deaths_low=np.where(is_hidden, _HIDDEN_RANGE[0], np.nan),
        deaths_high=np.where(is_hidden, _HIDDEN_RANGE[1], np.nan),
        true_deaths=deaths,
        true_rr=_compute_relative_risk(table.assign(mean=mean)),
    )
    return result.reset_index(drop=True)


def _simulate_county_parameters(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the parameters of every county, so that they do not depend on the states requested.

    Changing the order of the draws changes the table that a seed gives.
    """
    counties = us_counties()
    bounds = shapely.bounds(counties.geometry.to_numpy())
    centres = (bounds[:, :2] + bounds[:, 2:]) / 2 * [_LONGITUDE_SCALE, 1.0]

    def draw_field(sd: float, length_scale: float) -> np.ndarray:
        """Return a smooth random field with standard deviation `sd` and a `length_scale` in degrees."""
        frequencies = rng.normal(0, 1 / length_scale, (2, _WAVE_COUNT))
        angles = centres @ frequencies + rng.uniform(0, 2 * np.pi, _WAVE_COUNT)
        return sd * (np.sqrt(2 / _WAVE_COUNT) * np.cos(angles).sum(axis=1))

    def draw_noise(sd: float) -> np.ndarray:
        return sd * rng.standard_normal(len(counties))

    log_size = draw_field(sd=0.7, length_scale=2.0) + draw_noise(sd=1.2)
    poverty = np.round(
        _MEDIAN_POVERTY * np.exp(draw_field(sd=0.25, length_scale=3.0) + draw_noise(sd=0.22)), 1
    )
    area_effect = (
        draw_field(sd=0.25, length_scale=4.0) + draw_field(sd=0.2, length_scale=1.2) + draw_noise(sd=0.06)
    )
    return pd.DataFrame(
        {
            "fips": counties["fips"],
            "poverty": poverty,
            "population": np.clip(_MEDIAN_POPULATION * np.exp(log_size), *_POPULATION_RANGE),
            "log_risk": area_effect + _POVERTY_EFFECT * (poverty - _REFERENCE_POVERTY),
            # Both changes are on the log scale, over the entire span of years. Large counties grow faster.
            "population_change": 0.01 * log_size + draw_noise(sd=0.02),
            "risk_change": 0.35 + draw_field(sd=0.3, length_scale=2.0),
            # Small counties are older, so that crude and age-adjusted rates differ.
            "age_slope": draw_noise(sd=0.12) - 0.08 * log_size,
        }
    )


def _expand_years(counties: pd.DataFrame, years: Iterable[int]) -> pd.DataFrame:
    """Return a row for each of `counties` in each of `years`, with trends in population and risk."""
    distinct_years = np.unique(list(years)) if isinstance(years, Iterable) else np.array([])
    if not distinct_years.size or distinct_years.dtype.kind not in "iuf":
        raise DataError(
            f"years={years!r} is not a sequence of years. Give one such as range(2015, 2021).",
            code="invalid_argument",
        )
    table = counties.merge(pd.DataFrame({"year": distinct_years}), how="cross")
    scaled_time = (table["year"] - distinct_years.mean()) / (np.ptp(distinct_years) or 1)
    table["population"] *= np.exp(table["population_change"] * scaled_time)
    table["log_risk"] += table["risk_change"] * scaled_time + _CYCLE_AMPLITUDE * np.sin(
        2 * np.pi * scaled_time
    )
    return table


def _expand_ages_and_sexes(table: pd.DataFrame) -> pd.DataFrame:
    """Split each row of `table` by age group and sex, with each stratum's population and death `rate`."""
    strata = pd.DataFrame(
        [
            (
                age,
                sex,
                age_share * sex_share,
                age_rate * 1e-5 * sex_ratio,
                age_index / _REFERENCE_AGE_INDEX - 1,
            )
            for age_index, (age, (age_share, age_rate)) in enumerate(_AGE_GROUPS.items())
            for sex, (sex_share, sex_ratio) in _SEXES.items()
        ],
        columns=["age", "sex", "share", "rate", "scaled_age"],
    )
    table = table.merge(strata, how="cross")
    table["population"] *= table["share"] * np.exp(table["age_slope"] * table["scaled_age"])
    return table


def _compute_relative_risk(table: pd.DataFrame) -> pd.Series:
    """Return each county's mean count in a year, over that expected at the table's rates by age and sex."""
    by_stratum = table.groupby("rate")
    expected = (
        table["population"] * by_stratum["mean"].transform("sum") / by_stratum["population"].transform("sum")
    )
    by_county = table.assign(expected=expected).groupby([name for name in ("fips", "year") if name in table])
    return by_county["mean"].transform("sum") / by_county["expected"].transform("sum")
