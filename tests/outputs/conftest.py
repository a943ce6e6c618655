"""Small fits that the tests of plots and reports share."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import cenpois_spatial as cp


@pytest.fixture(scope="session")
def grid_areas():
    """A three-by-three grid of unit squares, numbered by row from the lower left."""
    squares = [shapely.box(x, y, x + 1, y + 1) for y in range(3) for x in range(3)]
    return gpd.GeoDataFrame({"id": range(9), "name": [f"Area {i}" for i in range(9)]}, geometry=squares)


@pytest.fixture(scope="session")
def fit_counties():
    """A function that fits `data` on the bundled county map of `states`."""

    def fit_model(states, data, formula="deaths ~ 1", **options):
        options = {"area": "fips", "population": "population"} | options
        return cp.fit_spatial(cp.us_counties(states), formula, data=data, **options)

    return fit_model


@pytest.fixture(scope="session")
def incomplete_table():
    """Utah's counties, where Beaver has no count, and Box Elder has a count but no population."""
    table = cp.simulate_counties("UT")
    table.loc[0, ["deaths", "deaths_low", "deaths_high"]] = np.nan
    table.loc[1, ["deaths", "deaths_low", "deaths_high", "population"]] = [25, np.nan, np.nan, np.nan]
    return table


@pytest.fixture(scope="session")
def covariate_fit(fit_counties, incomplete_table):
    with pytest.warns(cp.DataWarning):
        return fit_counties("UT", incomplete_table, "deaths ~ poverty")


@pytest.fixture(scope="session")
def temporal_fit(fit_counties, yearly_table):
    return fit_counties("UT", yearly_table, time="year")


@pytest.fixture(scope="session")
def stratified_fit(fit_counties, stratified_table):
    return fit_counties("UT", stratified_table, "deaths ~ age + sex")


@pytest.fixture(scope="session")
def markup():
    """Text with the syntax of a spreadsheet formula, HTML, mathtext and a Jinja template."""
    return r"""=</script><script>document.title = "ran"</script><!-- <b>O'B</b> $\no{$ {{ 7 }} &amp;"""


@pytest.fixture(scope="session")
def markup_fit(grid_areas, markup):
    """A fit in which every name and label contains `markup`."""
    times = pd.Categorical([f"{markup} 1", f"{markup} 2"], ordered=True)
    index = pd.MultiIndex.from_product([range(9), times, [markup, "_b"]], names=["id", "time", "category"])
    table = index.to_frame(index=False).assign(population=5000, secret=7654321)
    table["cases"] = np.random.default_rng(0).poisson(30 + 4 * table["id"])
    areas = grid_areas.assign(name=grid_areas["name"].replace({"Area 4": markup}), state=markup)
    options = {"area": "id", "population": "population", "time": "time", "interaction": None}
    fit = cp.fit_spatial(areas, "cases ~ category", data=table, **options)
    about = dict.fromkeys(["title", "what", "where", "when", "who", "source"], markup)
    return fit.with_notes(about=about, decisions={"Populations": markup}, areas_left_out={markup: 1})


@pytest.fixture(scope="session")
def multi_cause_fit(fit_counties, yearly_table):
    """A fit of two causes whose rates differ tenfold, with an outlier in the largest county."""
    table = yearly_table[["fips", "year", "poverty", "population"]]
    table = table.merge(pd.DataFrame({"cause": ["flu", "stroke"], "base_rate": [3e-4, 3e-3]}), how="cross")
    poverty_effect = 0.01 * (table["poverty"] - 14) ** 2
    expected_counts = table["population"] * table.pop("base_rate") * np.exp(poverty_effect)
    table["deaths"] = np.random.default_rng(0).poisson(expected_counts)
    table.loc[table["population"].idxmax(), "deaths"] *= 8
    formula = "deaths ~ cause + rw2(poverty) + cause:iid(fips)"
    return fit_counties("UT", table, formula, time="year", interaction=None)


@pytest.fixture(scope="session")
def binomial_fit(fit_counties, incomplete_table):
    """A fit of percentages, with a spatially varying coefficient, a spline and a random intercept."""
    table = incomplete_table[["fips", "poverty"]].merge(pd.DataFrame({"clinic": list("abcd")}), how="cross")
    rng = np.random.default_rng(0)
    table = table.assign(tested=400, lead=rng.normal(size=len(table)))
    table["positive"] = rng.binomial(400, 0.1 * np.exp(0.2 * table["lead"] + 0.2 * (table["clinic"] == "c")))
    formula = "positive ~ bs(poverty, df=4) + lead + lead:icar(fips) + iid(clinic)"
    return fit_counties(
        "UT", table, formula, population="tested", family="binomial", per=100, departures=None
    )
