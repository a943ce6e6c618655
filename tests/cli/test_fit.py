"""Tests of `cenpois fit` without `--by`."""

import errno
import os
import signal
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest

import cenpois_spatial as cp
from cenpois_spatial.outputs.files import writer
from tests.support.wonder_exports import simulate_county_counts, write_export

OUTPUT_FILES = {"areas.csv", "areas.gpkg", "coefficients.csv", "map.png", "report.html"}


@pytest.fixture
def export_path():
    return write_export(Path("export.txt"), simulate_county_counts(), totals=[()])


def test_export_with_default_options_gives_the_results_of_fit_spatial(cenpois, export_path):
    result = cenpois("fit export.txt --out results")
    assert result.status == 0 and "cenpois: " not in result.err
    assert set(os.listdir("results")) == OUTPUT_FILES
    cells = cp.read_wonder(export_path)
    assert f"{cells['deaths'].isna().sum()} hidden in 1 to 9" in result.out.split("converged")[0]
    options = {"area": "fips", "population": "population", "totals": cp.read_wonder_totals(export_path)}
    fit = cp.fit_spatial(cp.us_counties("WY"), "deaths ~ 1", data=cells, **options)
    areas = pd.read_csv("results/areas.csv", dtype={"fips": str})
    pd.testing.assert_frame_equal(areas, pd.DataFrame(fit.areas.drop(columns="geometry")), check_dtype=False)
    np.testing.assert_allclose(geopandas.read_file("results/areas.gpkg")["rr"], areas["rr"])
    np.testing.assert_allclose(pd.read_csv("results/coefficients.csv")["mean"], fit.fixed["mean"])


def test_years_and_ages_give_a_space_time_model_and_adjusted_rates(cenpois):
    counts = simulate_county_counts("DE", years=[2019, 2020, 2021], ages=True).query("age.str.match('[678]')")
    write_export(Path("export.txt"), counts)
    Path("standard.csv").write_text("age,weight\n65-74,1\n75-84,0\n85+,0\n")
    result = cenpois("fit export.txt --standard standard.csv --out results")
    assert result.status == 0 and "deaths ~ age + sex" in result.out and "type IV interaction" in result.out
    rates = pd.read_csv("results/rates.csv", dtype={"fips": str}).set_index(["fips", "year"])
    youngest_group = (
        counts.query("age == '65-74 years'").groupby(["fips", "year"])[["deaths", "population"]].sum()
    )
    assert rates.index.equals(youngest_group.index)
    ratio = rates["mean"] @ youngest_group["population"] / 1e5 / youngest_group["deaths"].sum()
    assert ratio == pytest.approx(1, abs=3 / youngest_group["deaths"].sum() ** 0.5)

    # The simulation gives men 1.17 / 0.83 times the rate of women.
    disparities = pd.read_csv("results/disparities.csv")
    assert len(disparities) == 3 and {*disparities["level"], *disparities["reference_level"]} == {
        "Female",
        "Male",
    }
    male_to_female_ratio = disparities["median"] ** np.where(disparities["level"] == "Male", 1, -1)
    np.testing.assert_allclose(male_to_female_ratio, 1.17 / 0.83, rtol=0.1)
    annual_change = cp.fit_file("export.txt").annual_change(
        "fips", "age", standard={"65-74": 1, "75-84": 0, "85+": 0}
    )
    np.testing.assert_allclose(pd.read_csv("results/annual_change.csv")["median"], annual_change["median"])
    assert pd.read_csv("results/life_expectancy.csv")["mean"].between(10, 28).all()


def test_csv_escapes_formulas_and_omits_hidden_counts(cenpois):
    names = ["=1+1", "@Kent", "-A $x$", "+B", 'Plain, "quoted"']
    towns = cp.us_counties("RI")[["geometry"]].assign(fid=names)
    towns.to_file("towns.geojson")
    table = pd.DataFrame({"Town": names, "Cases": [7, 30, 41, 25, 60], "People": 9000, "secret": 7})
    table.to_csv("towns.csv", index=False)
    command_line = (
        "fit towns.csv --map towns.geojson --area town --map-area fid --population people --censoring 1 9"
    )
    assert cenpois(f"{command_line} --out results").status == 0
    areas = pd.read_csv("results/areas.csv")
    assert areas["fid"].tolist() == ["'=1+1", "'@Kent", "'-A $x$", "'+B", 'Plain, "quoted"']
    assert areas["n_hidden"].tolist() == [1, 0, 0, 0, 0]
    assert not (areas == 7).any(axis=None)
    assert geopandas.read_file("results/areas.gpkg")["fid"].tolist() == names


@pytest.fixture
def existing_results(export_path):
    """An output directory with two result files and one unrelated file."""
    os.mkdir("results")
    for name in ("areas.csv", "rates.csv", "notes.txt"):
        Path("results", name).write_text("original content")


def test_existing_results_are_replaced_only_with_force(cenpois, export_path, existing_results):
    result = cenpois("fit export.txt --out results")
    assert result.status == 1 and "--force" in result.err
    assert Path("results/areas.csv").read_text() == "original content"
    assert cenpois("fit export.txt --out results --force").status == 0
    assert set(os.listdir("results")) == OUTPUT_FILES | {"notes.txt"}
    assert "one of the inputs" in cenpois("fit results/areas.csv --out results --force").err
    result = cenpois("fit export.txt --out export.txt/results")
    assert result.status == 1 and f"error: {export_path.resolve()} " in result.err and "--out" in result.err


def raise_disk_full(*args):
    raise OSError(errno.ENOSPC, "No space left on device")


def read_directory_tree():
    """Return the content of each file below the working directory, and None for each directory."""
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("inject_failure", "status", "message", "output_directory"),
    [
        (raise_disk_full, 1, "error: No space left on device.", "results"),
        (lambda *args: signal.raise_signal(signal.SIGINT), 130, "interrupted", "new/results"),
        (lambda *args: signal.raise_signal(signal.SIGTERM), 143, "interrupted", "results"),
    ],
)
def test_aborted_run_changes_no_file(
    cenpois, existing_results, monkeypatch, inject_failure, status, message, output_directory
):
    original_tree = read_directory_tree()
    monkeypatch.setattr(writer, "write_figure", inject_failure)
    result = cenpois(f"fit export.txt --out {output_directory} --force")
    assert result.status == status and message in result.err and result.err.count("\n") == 1
    assert read_directory_tree() == original_tree


def test_causes_are_fitted_jointly_forecast_and_saved(cenpois):
    counts = simulate_county_counts("RI", years=[2019, 2020, 2021])
    table = pd.concat(
        [counts.assign(Cause="falls"), counts.assign(Cause="fires", deaths=counts["deaths"] * 3)]
    )
    table.to_csv("causes.csv", index=False)
    model_flags = (
        "--formula 'deaths ~ Cause + corr(Cause):icar(fips)' --spatial none --departures none --per 1000"
    )
    result = cenpois(f"fit causes.csv {model_flags} --forecast 2 --save --title 'Two causes' --out results")
    assert result.status == 0, result.err
    fit = cp.load("results/fit.cenpois")
    assert fit.diagnostics["about"]["title"] == "Two causes" and fit.diagnostics["departures"] is None
    areas, forecast, effects = (
        pd.read_csv(f"results/{name}.csv") for name in ("areas", "forecast", "effects")
    )
    assert len(areas) == len(table) and set(forecast["year"]) == {2022, 2023}
    crude_rate = 1000 * counts["deaths"].sum() / counts["population"].sum()
    np.testing.assert_allclose(areas.groupby("Cause")["rate"].mean(), [crude_rate, 3 * crude_rate], rtol=0.35)
    np.testing.assert_allclose(forecast["mean"], fit.forecast(2, ["fips", "Cause"])["mean"])
    assert list(effects.columns[:4]) == ["term", "Cause", "fips", "mean"]
    np.testing.assert_allclose(effects["mean"], fit.effects["corr(Cause):icar(fips)"]["mean"])
    assert pd.read_csv("results/hyperparameters.csv")["name"].str.startswith("cor[").sum() == 1


def test_binomial_counts_give_percentages_and_odds_ratios(cenpois):
    table = cp.us_counties("RI")[["fips"]].assign(tested=1000, positive=[790, 800, 810, 805, 795])
    table.to_csv("tests.csv", index=False)
    assert cenpois("fit tests.csv --population tested --family binomial --per 100 --out results").status == 0
    np.testing.assert_allclose(pd.read_csv("results/areas.csv")["rate"], 80, atol=1)
    assert pd.read_csv("results/coefficients.csv")["odds_ratio"][0] == pytest.approx(4, rel=0.03)


def test_unconverged_fit_is_flagged_in_the_tables_and_the_exit_status(cenpois, export_path, monkeypatch):
    fit = cp.fit_file(export_path).with_notes(converged=False)
    monkeypatch.setattr("cenpois_spatial.pipeline.job.Job.fit", lambda job: fit)
    result = cenpois("fit export.txt --out results")
    assert result.status == 1 and "did not converge" in result.err
    for name in ("areas.csv", "coefficients.csv"):
        assert not pd.read_csv(f"results/{name}")["converged"].any()


def test_exposure_unit_flag_resolves_an_ambiguous_column(cenpois, refusal):
    months = pd.DataFrame({"month": pd.period_range("2021-01", periods=12, freq="M").astype(str)})
    table = cp.us_counties("DE")[["fips"]].merge(months, how="cross").assign(n=12_000, cases=30)
    table.to_csv("monthly.csv", index=False)
    arguments = "monthly.csv --population n --per 1000"
    assert "--exposure-unit" in refusal(arguments)
    assert "--exposure-unit persons" in refusal(f"{arguments} --exposure-unit persons")
    for unit, expected_rate in {"people": 30, "person_years": 2.5}.items():
        result = cenpois(f"fit {arguments} --exposure-unit {unit} --out {unit}")
        assert result.status == 0, result.err
        rates = pd.read_csv(f"{unit}/areas.csv")["rate"]
        assert rates.mean() == pytest.approx(expected_rate, rel=0.02)
