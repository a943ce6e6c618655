"""Time and peak memory of default fits as maps, strata and series grow.

Each case runs in its own process: given a case name, the script prints that case's seconds and gigabytes.
"""

import sys
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from measurement import (
    MeasurementTable,
    bind_county_fit,
    get_peak_gigabytes,
    measure_seconds,
    simulate_area_counts,
    time_python_process,
)

import cenpois_spatial as cp

WEEKS_PER_YEAR = 52


def bind_voronoi_fit(area_count):
    """Return a function that fits Voronoi cells, about half of them hidden, including their adjacency."""
    rng, side_length = np.random.default_rng(0), np.sqrt(area_count)
    x, y = rng.random((2, area_count)) * side_length
    cells = shapely.voronoi_polygons(shapely.multipoints(np.column_stack([x, y])), ordered=True).geoms
    polygons = gpd.GeoDataFrame(geometry=shapely.clip_by_rect(list(cells), 0, 0, side_length, side_length))
    areas = simulate_area_counts(polygons, x, y, rng)
    options = {"population": "population", "censoring": (1, 9), "progress": False}
    return partial(cp.fit_spatial, areas, "deaths ~ poverty", **options)


def bind_yearly_fit(year_count):
    """Return a function that fits the nation over `year_count` years."""
    return bind_county_fit(cp.simulate_counties(years=range(2001, 2001 + year_count)), time="year")


def bind_stratified_fit():
    """Return a function that fits the nation by age and sex."""
    return bind_county_fit(cp.simulate_counties(ages=True), formula="deaths ~ age + sex")


def bind_joint_cause_fit():
    """Return a function that jointly fits three causes whose spatial fields are correlated."""
    rng, counties = np.random.default_rng(0), cp.simulate_counties()[["fips", "population"]]
    independent_fields = np.log([cp.simulate_counties(seed=seed)["true_rr"] for seed in range(3)])
    loadings = np.array([[1, 0, 0], [0.6, 0.5, 0], [-0.2, 0, 0.6]])
    risks = np.exp(loadings @ independent_fields)
    table = pd.concat(
        counties.assign(cause=cause, deaths=rng.poisson(counties["population"] * rate * risk))
        for cause, rate, risk in zip("abc", (2e-4, 1e-4, 4e-4), risks, strict=True)
    )
    formula = "deaths ~ cause + corr(cause):icar(fips) + corr(cause):iid(fips)"
    return bind_county_fit(table, formula=formula, spatial=None, censoring=(1, 9))


def bind_weekly_fit(week_count):
    """Return a function that fits Ohio by week, with a seasonal cycle and a random walk for each county."""
    rng, counties = np.random.default_rng(0), cp.simulate_counties("OH")[["fips", "population", "true_rr"]]
    table = counties.merge(pd.DataFrame({"step": range(week_count)}), how="cross")
    random_walks = rng.normal(0, 0.15 / week_count**0.5, (len(counties), week_count)).cumsum(1).ravel()
    seasonal_effect = 0.15 * np.sin(table["step"] * 2 * np.pi / WEEKS_PER_YEAR)
    risk = table.pop("true_rr") * np.exp(random_walks + seasonal_effect)
    table["deaths"] = rng.poisson(table["population"] * 2e-4 * risk)
    return bind_county_fit(table, "OH", "deaths ~ 1", time="step", censoring=(1, 9))


def bind_trend_draws():
    """Fit the nation over twenty years, and return a function that computes its trend from 1,000 draws."""
    fit = bind_yearly_fit(20)()
    return lambda: fit.trend


# For each case: the factory of the function to measure, and its targets in seconds and in gigabytes.
CASES = {
    "1,000 areas": (partial(bind_voronoi_fit, 1000), None, None),
    "10,000 areas": (partial(bind_voronoi_fit, 10_000), None, None),
    "85,000 areas": (partial(bind_voronoi_fit, 85_000), 40, 2),
    "Nation × 22 strata": (bind_stratified_fit, 3, None),
    "Nation, three causes jointly": (bind_joint_cause_fit, 10, None),
    "Nation × 6 years": (partial(bind_yearly_fit, 6), None, None),
    "Nation × 20 years": (partial(bind_yearly_fit, 20), 12, 4),
    "Nation × 20 years, 1,000 draws": (bind_trend_draws, 4, 4),
    "Ohio × 520 weeks": (partial(bind_weekly_fit, 520), 5, None),
    "Ohio × 1,040 weeks": (partial(bind_weekly_fit, 1040), 10, None),
}


def run_case(name):
    """Run the case `name` in this process, and print its seconds and the peak memory in gigabytes."""
    bind_voronoi_fit(100)().sample(2)  # Load the libraries and the compiled kernels.
    bind_function, _, _ = CASES[name]
    print(measure_seconds(bind_function()), get_peak_gigabytes())


def main(arguments):
    if len(arguments) == 1:
        run_case(arguments[0])
        return 0
    measurements = MeasurementTable()
    for name, (_, max_seconds, max_gigabytes) in CASES.items():
        _, stdout = time_python_process(__file__, name)
        seconds, gigabytes = map(float, stdout.split())
        measurements.add_row(f"{name}: time", seconds, "s", max_seconds)
        measurements.add_row(f"{name}: memory", gigabytes, "GB", max_gigabytes)
    return measurements.exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
