"""Round trips of a fit through a file, the file's schema, and validation of its contents."""

import copy
import dataclasses
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import cenpois_spatial as cp
from cenpois_spatial.dataset.design.transforms import find_disallowed_factors
from cenpois_spatial.dataset.formula import parse_formula
from cenpois_spatial.engine.model.likelihoods import Poisson
from cenpois_spatial.storage.archive import read_archive, write_archive
from cenpois_spatial.storage.problem_record import deserialize_problem, serialize_problem
from cenpois_spatial.storage.solutions import write_solution
from cenpois_spatial.terms.axes import ordered, position_encoder
from tests.storage.archives import read_members, replace_in_json
from tests.storage.changed_defaults import change_model_defaults
from tests.support.assertions import raises_code

STORED_DIRECTORY = Path(__file__).parent / "stored"
MANUAL_PAGE = Path(__file__).parents[2] / "docs" / "saving.md"


@pytest.fixture(scope="module")
def complete_fit():
    """A fit whose file has every record of the format."""
    return cp.load(STORED_DIRECTORY / "version-2" / "every-record.cenpois")


def test_loaded_fit_gives_identical_results(fit_utah, yearly_table, tmp_path):
    totals = (
        yearly_table.groupby("year", as_index=False)["true_deaths"].sum().set_axis(["year", "deaths"], axis=1)
    )
    table = yearly_table.assign(urban=yearly_table["population"] > 1e5).rename(lambda row: f"row {row}")
    original = fit_utah(
        table,
        "deaths ~ bs(poverty, df=3)",
        time="year",
        totals=totals,
        priors={"sigma": stats.halfnorm(0, 0.5)},
    ).with_notes(decisions={"Columns": "As given."})
    loaded = cp.load(original.save(tmp_path / "subdirectory" / "fit.cenpois", keep="urban"))
    later_rows = table[table["year"] == 2019].assign(year=2020)
    for compute_table in [
        lambda fit: fit.areas,
        lambda fit: fit.predictor,
        lambda fit: fit.table(["state", "urban"], draws=50),
        lambda fit: fit.forecast(1, draws=50),
        lambda fit: fit.excess(later_rows, draws=50),
        lambda fit: fit.effects["poverty"],
        lambda fit: fit.impute(2, seed=0),
    ]:
        pd.testing.assert_frame_equal(compute_table(loaded), compute_table(original), check_exact=True)
    assert (loaded.diagnostics, loaded.criteria) == (original.diagnostics, original.criteria)
    assert (repr(loaded), loaded.methods()) == (repr(original), original.methods())


def test_loaded_fit_keeps_its_knots_and_time_positions_when_defaults_change(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "dose": rng.uniform(0, 5, 60),
            "quarter": np.resize([f"{year}Q{k}" for year in (2019, 2020) for k in range(1, 5)], 60),
            "age": np.resize(["5-14", "15-44", "45+"], 60),
            "y": rng.poisson(40, 60),
        }
    )
    original = cp.fit_regression(table, "y ~ rw2(dose) + rw2(quarter) + rw1(age)", departures=None)
    new_rows = table.head(2).assign(dose=[1.0, 6.0], quarter=["2019Q2", "2021Q3"])
    expected = original.predict(new_rows, draws=50)
    path = original.save(tmp_path / "fit.cenpois")

    build_time_axis = position_encoder.build_time_axis

    class ShiftedTimeAxis:
        """The result of a parser whose origin is 100 years earlier."""

        def __init__(self, labels, column):
            self._axis = build_time_axis(labels, column)

        def locate_labels(self, labels):
            return self._axis.locate_labels(labels) + 100

    change_model_defaults(monkeypatch)
    monkeypatch.setattr(ordered, "_MAX_KNOTS", 5)
    monkeypatch.setattr(position_encoder, "build_time_axis", ShiftedTimeAxis)
    loaded = cp.load(path)
    pd.testing.assert_frame_equal(loaded.predictor, original.predictor, check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(new_rows, draws=50), expected)


def test_total_that_was_unused_stays_unused(complete_fit, tmp_path):
    path = complete_fit.save(tmp_path / "fit.cenpois")
    document = read_archive(path)[1]
    totals, unused_totals = document["data"]["totals"], document["model"]["unused_totals"]
    # Make one unused total nest in the others, so that a new fit would use it.
    members, index = totals["members"].toarray(), unused_totals[0]
    members[index] = np.arange(members.shape[1]) == totals["members"][[index]].indices[0]
    totals["members"] = sparse.csr_array(members)
    totals["low"][index] = totals["high"][index] = 1
    write_archive(path, document)
    pd.testing.assert_frame_equal(cp.load(path).predictor, complete_fit.predictor, check_exact=True)


def read_documented_schema():
    """Return the keys that the manual lists for each record, by the record's path, such as `model.terms`."""
    sections = re.findall(r"^#### `([\w.]+)`\n(.*?)(?=^#)", MANUAL_PAGE.read_text(), re.DOTALL | re.MULTILINE)
    first_cells = {path: re.findall(r"^\| (.*?) \|", text, re.MULTILINE) for path, text in sections}
    return {path: set(re.findall(r"`(\w+)`", " ".join(cells))) for path, cells in first_cells.items()}


def collect_keys(record, path, keys_by_path):
    """Add the keys of `record` and of its nested records to `keys_by_path`."""
    assert keys_by_path.setdefault(path, set(record)) == set(record), path
    for key, value in record.items():
        if key in {"notes", "markers", "priors", "positions", "diagnostics"}:  # Their keys are data.
            continue
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                collect_keys(item, f"{path}.{key}", keys_by_path)


def test_written_keys_equal_the_documented_schema(complete_fit, tmp_path):
    path = complete_fit.save(tmp_path / "fit.cenpois")
    keys_by_path = {"fit.json": set(json.loads(read_members(path)["fit.json"]))}
    for name, record in read_archive(path)[1].items():
        collect_keys(record, name, keys_by_path)
    assert keys_by_path == read_documented_schema()


def test_every_field_of_a_problem_is_stored(complete_fit):
    read_fields = set()

    def track_reads(instance):
        """Return a proxy for the dataclass `instance` that adds the fields read from it to `read_fields`."""

        class Proxy:
            def __getattr__(self, name):
                read_fields.add((type(instance), name))
                value = getattr(instance, name)
                return track_reads(value) if dataclasses.is_dataclass(value) else value

        return Proxy()

    problem = complete_fit._solution.problem
    restored = deserialize_problem(serialize_problem(track_reads(problem)))
    parts = [problem, *filter(dataclasses.is_dataclass, vars(problem).values())]
    assert {(type(part), field.name) for part in parts for field in dataclasses.fields(part)} <= read_fields
    assert repr(restored) == repr(problem)


def test_file_is_independent_of_hidden_counts_and_unused_columns(fit_utah, county_table, tmp_path):
    files = []
    for hidden_count in (2, 8):
        deaths = county_table["deaths"].fillna(hidden_count)
        table = county_table[["fips", "poverty", "population"]].assign(deaths=deaths, crude=deaths / 7)
        members = read_members(fit_utah(table, censoring=(1, 9)).save(tmp_path / "fit.cenpois"))
        # The fit's duration differs between the files.
        document = read_archive(tmp_path / "fit.cenpois")[1]
        json_text = members.pop("fit.json").decode().replace(repr(document["data"]["notes"]["seconds"]), "0")
        files.append((members, json_text))
    assert files[0] == files[1]
    array_members, json_text = files[0]
    assert "crude" not in json_text
    assert all(not np.load(io.BytesIO(data)).dtype.hasobject for data in array_members.values())


def test_code_in_a_stored_formula_is_not_evaluated(small_fit_path, tmp_path):
    marker_directory = tmp_path / "marker"
    formula = f"y ~ I(x + (__import__('os').mkdir('{marker_directory.as_posix()}') or 0))"
    fit = cp.load(replace_in_json(small_fit_path, tmp_path / "fit", "y ~ np.sqrt(x)", formula))
    with pytest.raises(cp.DataError, match="known transforms"):
        fit.predict(pd.DataFrame({"x": [1.0]}))
    assert not marker_directory.exists()


@pytest.mark.parametrize(
    ("term", "is_allowed"),
    [
        ("np.log1p(x) + I(x**2) + {x / 10} + C(g, Treatment('a')) + C(g, contr.sum) + I(x > x.mean())", True),
        ("bs(`a b`, df=4) + cr(x, df=3, constraints='center') + C(x.dt.month) + Q('a b')", True),
        ("np.load(g)", False),
        ("I(x.to_csv('f'))", False),
        ("I(eval('1'))", False),
        ("I(x.__class__)", False),
        ("I((lambda: 1)())", False),
        ("C(g, contrasts=open)", False),
    ],
)
def test_stored_formula_may_call_only_known_transforms(term, is_allowed):
    assert (
        not find_disallowed_factors(parse_formula(f"y ~ {term}"), ["x", "g", "a b", "eval"])
    ) == is_allowed


def test_inconsistent_problem_is_rejected(complete_fit, tmp_path):
    solution = complete_fit._solution
    problem = solution.problem
    directed_areas = copy.replace(
        problem.areas, adjacency=sparse.csr_array(sparse.triu(problem.areas.adjacency))
    )
    for invalid_problem in [
        copy.replace(problem, areas=directed_areas),
        copy.replace(problem, area=problem.area + 1),
        copy.replace(problem, low=problem.low[1:]),
    ]:
        write_solution(tmp_path / "fit", copy.replace(solution, problem=invalid_problem))
        with raises_code("damaged_file", tmp_path / "fit"):
            cp.load(tmp_path / "fit")


@pytest.mark.parametrize(
    ("keys", "value", "code"),
    [
        (["model", "terms", 0, "hyperparameters"], ["phi", "sigma"], "damaged_file"),
        (["model", "terms"], [], "damaged_file"),
        (["model", "coefficient_prior_mean"], np.zeros(1), "damaged_file"),
        (["model", "unused_totals"], [99], "damaged_file"),
        (["posterior", "outlier_rows"], np.array([-1]), "damaged_file"),
        (["model", "terms", 0, "factors", 0, "structure"], "undefined", "unknown_structure"),
        (["model", "icar_constraint"], "other", "newer_format"),
    ],
)
def test_inconsistent_model_is_rejected(complete_fit, tmp_path, keys, value, code):
    path = complete_fit.save(tmp_path / "fit.cenpois")
    record = document = read_archive(path)[1]
    for key in keys[:-1]:
        record = record[key]
    record[keys[-1]] = value
    write_archive(path, document)
    with raises_code(code):
        cp.load(path)


class CustomLikelihood(Poisson):
    name = "custom"


def test_custom_likelihood_must_be_passed_to_load(tmp_path):
    fit = cp.fit_regression(pd.DataFrame({"y": [10, 20]}), "y ~ 1", family=CustomLikelihood, departures=None)
    path = fit.save(tmp_path / "fit")
    with raises_code("missing_family", "'custom'", "family="):
        cp.load(path)
    pd.testing.assert_frame_equal(cp.load(path, family=CustomLikelihood).fixed, fit.fixed)


def test_custom_likelihood_in_version_1_must_be_passed_to_load(tmp_path):
    stored_path = STORED_DIRECTORY / "version-1" / "outlier.cenpois"
    path = replace_in_json(stored_path, tmp_path / "fit", '"poisson"', '["custom"]')
    with raises_code("missing_family", "'custom'"):
        cp.load(path)
    pd.testing.assert_frame_equal(cp.load(path, family=CustomLikelihood).fixed, cp.load(stored_path).fixed)
