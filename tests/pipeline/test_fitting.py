"""`fit_file`: its input types, its options, and what its result records."""

import io
import os
from pathlib import Path

import pandas as pd
import pytest

import cenpois_spatial as cp
from tests.pipeline.tables import ignore_data_warnings, write_csv, write_wonder_file
from tests.support.assertions import raises_code
from tests.support.wonder_exports import simulate_county_counts

pytestmark = ignore_data_warnings


def get_area_table(fit):
    return pd.DataFrame(fit.areas.drop(columns="geometry"))


def test_path_stream_and_dataframe_give_the_same_fit():
    counts = simulate_county_counts()
    file = write_wonder_file(counts)
    expected = get_area_table(cp.fit_file(str(file)))
    with file.open("rb") as binary_stream:
        for source in binary_stream, io.StringIO(file.read_text()), cp.read_wonder(file):
            pd.testing.assert_frame_equal(get_area_table(cp.fit_file(source)), expected)
    table = counts.set_index("fips")[["deaths"]]
    fit = cp.fit_file(
        table, censoring=[1, 9], population_file=counts.drop(columns="deaths"), map=cp.us_counties("WY")
    )
    pd.testing.assert_frame_equal(get_area_table(fit), expected)
    assert list(table) == ["deaths"]


def test_summary_methods_and_report_state_the_decisions():
    counts = simulate_county_counts("OH")
    file = write_wonder_file(counts, query=["States: Ohio (39)"], show_zeros=False, show_suppressed=False)
    fit = cp.fit_file(file, population_file=counts.drop(columns="deaths"), title="Falls in Ohio")
    decision = f"{(counts['deaths'] < 10).sum()} rows that WONDER left out"
    assert Path("out/report.html") in fit.write("out")
    report = Path("out/report.html").read_text()
    assert all(decision in " ".join(text.split()) for text in (fit.summary(), fit.methods(), report))
    assert "<title>Falls in Ohio" in report
    with raises_code("output_exists", "force=True"):
        fit.write("out")


def test_force_does_not_overwrite_the_input_file():
    fit = cp.fit_file(write_csv(simulate_county_counts(), "areas.csv"))
    with raises_code("output_replaces_input", "areas.csv"):
        fit.write(".", force=True)


def test_rows_are_selected_by_dicts_or_by_command_line_syntax():
    table = simulate_county_counts(years=[2018, 2019, 2020])
    expected = get_area_table(cp.fit_file(table.query("year == 2019")))
    for selection in [
        {"where": {"Year": 2019}},
        {"without": {"year": [2018, 2020]}},
        {"where": "year!=2018;2020"},
    ]:
        pd.testing.assert_frame_equal(get_area_table(cp.fit_file(table, **selection)), expected)


def test_by_returns_a_mapping_of_fits_and_writes_an_atlas(monkeypatch):
    monkeypatch.setattr(
        "cenpois_spatial.outputs.files.writer.write_report", lambda fit, path, *_: path.touch()
    )
    counts = simulate_county_counts("RI")
    deaths_by_cause = {'Falls, "low"\nand high': counts["deaths"], "Fires": counts["deaths"] * 2}
    table = pd.concat(counts.assign(cause=cause, deaths=deaths) for cause, deaths in deaths_by_cause.items())
    fits = cp.fit_file(table, by="cause", workers=1, title="Deaths", out="atlas")
    assert list(fits) == list(deaths_by_cause)
    assert fits["Fires"].diagnostics["about"]["title"] == "Deaths: Fires"
    assert {"fires", "groups.csv"} < set(os.listdir("atlas"))
    written_areas = pd.read_csv("atlas/areas.csv", dtype={"fips": str})
    pd.testing.assert_frame_equal(written_areas, get_area_table(fits), check_dtype=False)


@pytest.mark.parametrize(
    ("options", "code", "argument"),
    [
        ({"censoring": 9}, "invalid_argument", "censoring=(1, 9)"),
        ({"where": "2019"}, "invalid_argument", "where={"),
        ({"workers": 2}, "conflicting_arguments", "by="),
        ({"save": True}, "conflicting_arguments", "out="),
        ({"forecast": 2, "out": "out"}, "no_time", "forecast="),
        ({"standard": "who"}, "no_age_column", "age="),
        ({"map": 3}, "invalid_argument", "map="),
    ],
)
def test_invalid_option_is_named_in_python_syntax(options, code, argument):
    with raises_code(code, argument):
        cp.fit_file(simulate_county_counts("RI"), **options)


def test_misspelt_option_raises_type_error_with_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'population'"):
        cp.fit_file(simulate_county_counts("RI"), populaton="people")


def test_description_reflects_the_selected_rows():
    counts = simulate_county_counts(["DE", "RI"], years=[2019, 2020], ages=True).query("age == '85+ years'")
    file = write_wonder_file(counts.drop(columns="age"), query=["States: Delaware (10); Rhode Island (44)"])
    fit = cp.fit_file(file, states="RI", where={"Year": 2020, "Sex": "Female"})
    description = fit.diagnostics["about"]
    assert (description["where"], description["when"], description["who"]) == (
        "Rhode Island",
        "2020",
        "Female",
    )
    assert description["title"].endswith("Rhode Island, 2020, Female")
