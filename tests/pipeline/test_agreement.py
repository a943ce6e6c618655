"""`fit_file` and `fit_spatial` give the same table the same exposure, or the same refusal."""

import warnings
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import cenpois_spatial as cp
from tests.support.plans import prepare_file
from tests.support.problems import prepare_spatial

RATE = 0.01
COUNTIES = cp.us_population(2019, states="RI")[["fips", "population"]]
TOWNS = gpd.GeoDataFrame({"town": list("abcde")}, geometry=[shapely.box(x, 0, x + 1, 1) for x in range(5)])
DAYS_IN_MONTHS = np.array([31, 28, 31])
# The time columns, and the length in years of each of their periods.
TIME_LAYOUTS = [
    ({"month": ["2019-01", "2019-02", "2019-03"]}, DAYS_IN_MONTHS / 365),
    ({"period": ["Jan 2019", "Feb 2019", "Mar 2019"]}, DAYS_IN_MONTHS / 365),
    ({"date": pd.date_range("2019", periods=3, freq="MS")}, DAYS_IN_MONTHS / 365),
    ({"year": 2019, "month": [1, 2, 3]}, DAYS_IN_MONTHS / 365),
    ({"month": ["January", "February", "March"]}, np.full(3, 1 / 12)),
    ({"quarter": ["2019Q1", "2019Q2"]}, np.array([90, 91]) / 365),
    ({"week": ["2019-W05", "2019-W06", "2019-W07"]}, np.full(3, 7 / 365)),
    ({"year": [2017, 2018, 2019]}, np.ones(3)),
    ({"period": ["2010-2014", "2015-2019"]}, np.array([5, 5])),
    ({"period": ["2010-2014", "2015-2017", "2018-2019"]}, np.array([5, 3, 2])),
]
NAMES_BY_UNIT = {
    "people": ["population", "Population", "residents", "n"],
    "person_years": ["person_years", "Years at risk", "population", "denominator"],
}


@dataclass
class Case:
    table: pd.DataFrame
    is_us: bool
    time: str
    name: str
    unit: str
    exposure_unit: str
    formula: str


@st.composite
def generate_cases(draw):
    columns, lengths = draw(st.sampled_from(TIME_LAYOUTS))
    is_us, by_sex, is_fractional = draw(st.booleans()), draw(st.booleans()), draw(st.booleans())
    unit = draw(st.sampled_from(list(NAMES_BY_UNIT)))
    name = draw(st.sampled_from(NAMES_BY_UNIT[unit]))
    table = COUNTIES if is_us else COUNTIES.drop(columns="fips").assign(town=TOWNS.town)
    table = table.merge(pd.DataFrame(columns).assign(length=lengths), how="cross")
    if by_sex:
        table = table.merge(pd.DataFrame({"sex": ["F", "M"], "share": [0.52, 0.48]}), how="cross")
        table["population"] = table.population * table.pop("share")
    head_counts = table.pop("population")
    person_years = head_counts * table.pop("length")
    values = head_counts if unit == "people" else person_years
    table[name] = values + 0.3 if is_fractional else values.round()
    table["deaths"] = np.random.default_rng(0).poisson(RATE * person_years)
    exposure_unit = draw(st.sampled_from(["auto", "auto", unit]))
    return Case(
        table, is_us, list(columns)[-1], name, unit, exposure_unit, f"deaths ~ {'sex' if by_sex else 1}"
    )


def prepare_from_file(case):
    areas = {} if case.is_us else {"map": TOWNS, "area": "town"}
    return prepare_file(case.table, population=case.name, exposure_unit=case.exposure_unit, **areas)


def prepare_from_tables(case):
    gdf, area = (cp.us_counties("RI"), "fips") if case.is_us else (TOWNS, "town")
    options = {"area": area, "population": case.name, "time": case.time, "exposure_unit": case.exposure_unit}
    return prepare_spatial(gdf, case.formula, data=case.table, **options)


def run_interface(prepare, case):
    """Return the exposure, or the code of the refusal, and the codes of the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            outcome = prepare(case).exposure
        except cp.DataError as error:
            outcome = error.code
    return outcome, {item.message.code for item in caught if item.category is cp.DataWarning}


def test_fit_file_and_fit_spatial_agree_on_exposure():
    is_accepted = []

    @settings(max_examples=150)
    @given(generate_cases())
    def check_case(case):
        (exposure, warning_codes), (other_exposure, other_codes) = (
            run_interface(prepare, case) for prepare in (prepare_from_file, prepare_from_tables)
        )
        assert warning_codes == other_codes
        is_accepted.append(not isinstance(exposure, str))
        if not is_accepted[-1]:
            assert exposure == other_exposure == "ambiguous_exposure_unit" and case.exposure_unit == "auto"
            return
        np.testing.assert_allclose(exposure, other_exposure, rtol=1e-12)
        # Outside the US, nothing can show that a column named as a head count holds person-years.
        is_misnamed = case.unit == "person_years" and case.name == "population" and not case.is_us
        if case.exposure_unit != "auto" or not (is_misnamed or warning_codes):
            assert case.table.deaths.sum() / exposure.sum() == pytest.approx(RATE, rel=0.15)

    check_case()
    assert np.mean(is_accepted) > 0.7


@pytest.mark.parametrize(
    ("name", "options", "rate"),
    [
        ("population_latest.csv", {"population": "population_latest", "time": "month"}, 898),
        ("uneven_spans.csv", {"population": "population", "time": "period"}, 20),
    ],
)
def test_fitted_rates_agree(shared_directory, name, options, rate):
    table = cp.read_table(shared_directory / "faults" / name)
    fits = [
        cp.fit_file(table, **options),
        cp.fit_spatial(cp.us_counties("RI"), "deaths ~ 1", data=table, area="fips", **options),
    ]
    pd.testing.assert_frame_equal(fits[0].predictor, fits[1].predictor, atol=1e-6)
    assert fits[1].rates()["mean"].item() == pytest.approx(rate, rel=0.05)
