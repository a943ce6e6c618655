"""The terms that a formula and its options give, and the errors for invalid ones."""

import re
from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import cenpois_spatial as cp
from cenpois_spatial.engine.model.structures import STRUCTURES, Structure
from tests.support.assertions import raises_code

pytestmark = pytest.mark.filterwarnings("ignore::cenpois_spatial.DataWarning", "error::RuntimeWarning")
SPACE_TIME_TERMS = ["bym2(area)", "rw1(year)", "icar(area):rw1(year)"]
MAX_HYPERPARAMETERS = 25


def list_term_names(model):
    return [term.name for term in model.terms]


@pytest.mark.parametrize(
    ("columns", "formula_rhs", "options", "expected_terms"),
    [
        ("", "x", {}, ["bym2(area)"]),
        ("", "x", {"spatial": "besag"}, ["icar(area)", "iid(area)"]),
        ("", "x", {"spatial": "besag", "family": "negbin"}, ["icar(area)"]),
        ("", "leroux( area ) + iid(state)", {}, ["leroux(area)", "iid(state)"]),
        ("year", "1", {}, [*SPACE_TIME_TERMS, "iid(area):iid(year)"]),
        ("year", "1", {"interaction": "I"}, [*SPACE_TIME_TERMS[:2], "iid(area):iid(year)"]),
        (
            "year",
            "rw1(year):icar(area)",
            {"departures": None},
            [*SPACE_TIME_TERMS[:2], "rw1(year):icar(area)"],
        ),
        ("sex", "sex", {}, ["bym2(area)", "iid(area):contrast(sex)"]),
        ("sex", "sex", {"family": "negbin"}, ["bym2(area)"]),
        ("age", "age", {}, ["bym2(area)", "iid(area):iid(age)", "iid(area):rw1(age)"]),
        ("age", "age + icar(area):rw1(age)", {}, ["bym2(area)", "icar(area):rw1(age)", "iid(area):iid(age)"]),
        ("cause", "cause", {}, ["bym2(area)", "bym2(area):contrast(cause)"]),
        (
            "year sex",
            "sex",
            {"family": "negbin"},
            [*SPACE_TIME_TERMS, "iid(area):contrast(sex)", "contrast(sex):rw1(year)"],
        ),
        (
            "year sex",
            "sex + ar1(year)",
            {"family": "negbin", "temporal": None, "spatial": None},
            ["ar1(year)", "iid(area):contrast(sex)", "contrast(sex):rw1(year)"],
        ),
        (
            "year",
            "1",
            {"temporal": "rw2", "interaction": "II", "departures": None},
            ["bym2(area)", "rw2(year)", "iid(area):rw2(year)", "year:iid(area)"],
        ),
    ],
)
def test_formula_and_options_give_expected_terms(build_model, columns, formula_rhs, options, expected_terms):
    assert list_term_names(build_model(columns, formula_rhs, **options)) == expected_terms


@pytest.mark.parametrize(("formula_rhs", "is_added"), [("age + sex", True), ("age * sex", False)])
def test_stratum_interaction_is_added_unless_the_formula_has_it(build_model, formula_rhs, is_added):
    assert ("contrast(age):contrast(sex)" in list_term_names(build_model("age sex", formula_rhs))) == is_added


def test_departures_stop_at_the_hyperparameter_limit(build_model):
    formula_rhs = "age + sex + corr(age):icar(area) + corr(state):rw1(year) + corr(sex):iid(state)"
    model = build_model("year age sex", formula_rhs)
    assert len(model.hypers) == MAX_HYPERPARAMETERS
    assert list_term_names(model)[6:] == ["iid(area):iid(age):iid(sex):iid(year)", "contrast(age):rw1(year)"]


@pytest.mark.parametrize(
    ("columns", "formula_rhs", "code", "quoted_text"),
    [
        ("", "besag(area)", "unknown_structure", "icar()"),
        ("", "spline(x)", "unknown_structure", ", ".join(STRUCTURES)),
        ("", "icar(state)", "spatial_term_on_other_column", "'area'"),
        ("", "rw1(state)", "unordered_column", "'state'"),
        ("", "rw1(area)", "unordered_column", "icar(area)"),
        ("", "ar1(x)", "uneven_spacing", "rw1(x)"),
        ("", "iid(area):icar(area)", "invalid_term_product", "iid(area):icar(area)"),
        ("", "corr(area)", "size_limit", "120 hyperparameters"),
        ("sex", "sex + rw2(x):corr(sex):corr(state)", "invalid_term_product", "one corr()"),
        ("sex", "sex + sex:iid(state) + iid(state):iid(sex)", "duplicate_term", "sex:iid(state)"),
        ("year sex", "sex + iid(sex):iid(state):rw1(year):icar(area)", "invalid_term_product", "at most 3"),
        ("age", "age + corr(age):icar(area) + corr(age):iid(area) + corr(age)", "size_limit", "limit is 25"),
    ],
)
def test_invalid_term_raises_error_with_its_cause(build_model, columns, formula_rhs, code, quoted_text):
    with raises_code(code, quoted_text):
        build_model(columns, formula_rhs)


@pytest.mark.parametrize(
    ("formula_rhs", "quoted_pattern"),
    [
        ("(1|state)", r"Write iid\(state\)"),
        ("(1 + x|state)", r"iid\(state\) \+ x:iid\(state\)"),
        ("s(x)", r"rw2\(x\)"),
        ("f(x, model='rw2')", r"as rw2\(x\)"),
        ("rw2(np.log(x))", "takes one column"),
        ("iid(nowhere)", "nowhere"),
        ("iid(y)", "both sides"),
    ],
)
def test_invalid_term_syntax_raises_error_with_its_cause(build_model, formula_rhs, quoted_pattern):
    with pytest.raises(cp.DataError, match=quoted_pattern):
        build_model("", formula_rhs)


def test_spatial_term_in_a_regression_is_rejected(simulate_table):
    with raises_code("spatial_term_without_map", "icar(area)", "iid(area)"):
        cp.fit_regression(simulate_table(), "y ~ icar(area)", population="population")


def test_priors_are_keyed_by_the_reported_hyperparameter_names(fit_table, simulate_table):
    table, formula = simulate_table("cause"), "y ~ cause + corr(cause):icar(area) + x:bym2(area) + iid(state)"
    lower_bounds = {
        "sigma[corr(cause):icar(area)][stroke]": 0.3,
        "cor[corr(cause):icar(area)][asthma,stroke]": -0.6,
        "phi[x:bym2(area)]": 0.2,
        "sigma[iid(state)]": 0.7,
    }
    priors = {name: stats.uniform(bound, 0.01) for name, bound in lower_bounds.items()}
    means = fit_table(table, formula, priors=priors).hyper.loc[list(priors), "mean"]
    np.testing.assert_allclose(means, np.add(list(lower_bounds.values()), 0.005), atol=0.002)
    with pytest.raises(cp.DataError, match=r"sigma\[state\].*sigma\[iid\(state\)\]"):
        fit_table(table, formula, priors={"sigma[state]": (1, 0.1)})


def test_structure_subclass_is_usable_in_a_formula(fit_table, simulate_table, monkeypatch):
    monkeypatch.setitem(STRUCTURES, "narrow", None)  # Unregisters the class after the test.

    class Narrow(Structure):
        name, description_template = "narrow", "a little by {}"

        def build_precision(self):
            return 4 * np.eye(self.domain.size)

    table, term = simulate_table("year"), "narrow(state):rw1(year)"
    custom_fit = fit_table(table, f"y ~ {term}", priors={f"sigma[{term}]": (2, 0.01)})
    equivalent_fit = fit_table(table, "y ~ iid(state):rw1(year)")
    pd.testing.assert_frame_equal(custom_fit.predictor, equivalent_fit.predictor, atol=2e-3)
    pd.testing.assert_frame_equal(custom_fit.forecast(2), equivalent_fit.forecast(2), rtol=0.05)
    assert term in custom_fit.effects


VALID_STRUCTURES = {
    "area": ["iid", "contrast", "icar", "bym2", "leroux"],
    "year": ["iid", "contrast", "rw1", "rw2", "ar1"],
    "age": ["iid", "contrast", "rw1", "rw2", "ar1", "cyclic"],
    "x": ["rw1", "rw2", "cyclic"],
    "state": ["iid", "contrast", "corr"],
}
# The hyperparameters of each structure other than its term's σ. On 3 states, corr has 6 in place of σ.
EXTRA_HYPERPARAMETER_COUNTS = {"bym2": 1, "leroux": 1, "ar1": 1, "corr": 5}


@st.composite
def generate_valid_terms(draw):
    """Generate a product as (structure, column) pairs, in which a multiplier has the structure None."""
    columns = draw(st.lists(st.sampled_from(list(VALID_STRUCTURES)), min_size=1, max_size=3, unique=True))
    factors = [(draw(st.sampled_from(VALID_STRUCTURES[column])), column) for column in columns]
    multipliers = draw(st.sampled_from([[], [], ["population"], ["x"], ["year"]]))
    return tuple(draw(st.permutations(factors + [(None, c) for c in multipliers if c not in columns])))


def format_term(factors):
    return ":".join(f"{structure}({column})" if structure else column for structure, column in factors)


def list_expected_terms(formula_terms):
    """Return the terms of a model with the default shorthand, as sets of factors, by the manual's rules."""
    terms = set(map(frozenset, formula_terms))
    if not any(term in terms for term in [{(s, "area")} for s in ("icar", "bym2", "leroux")]):
        terms.add(frozenset([("bym2", "area")]))
    terms |= {frozenset([("rw1", "year")]), frozenset([("icar", "area"), ("rw1", "year")])}
    # Each rw2 in a product also enters as a multiplier, provided that some structure remains.
    for term in list(terms):
        walks = [factor for factor in term if factor[0] == "rw2"]
        for replaced in chain.from_iterable(combinations(walks, size + 1) for size in range(len(walks))):
            slope_term = term - set(replaced) | {(None, column) for _, column in replaced}
            if any(structure for structure, _ in slope_term):
                terms.add(slope_term)
    return terms


@settings(max_examples=150)
@given(st.lists(generate_valid_terms(), min_size=1, max_size=3, unique_by=frozenset))
def test_valid_formula_gives_expected_terms(build_model, formula_terms):
    expected_terms = list_expected_terms(formula_terms)
    expected_count = sum(1 + sum(EXTRA_HYPERPARAMETER_COUNTS.get(s, 0) for s, _ in t) for t in expected_terms)
    assume(expected_count <= MAX_HYPERPARAMETERS)
    formula_rhs = " + ".join(["age", *map(format_term, formula_terms)])
    model = build_model("year age", formula_rhs, departures=None)

    term_names = list_term_names(model)
    assert set(map(format_term, formula_terms)) <= set(term_names)
    assert sorted(sorted(name.split(":")) for name in term_names) == sorted(
        sorted(format_term(term).split(":")) for term in expected_terms
    )
    for term in model.terms:
        assert [factor.name for factor in term.factors] == re.findall(r"(\w+)\(", term.name)
        assert (term.loading.multiplier is not None) == any("(" not in part for part in term.name.split(":"))
    assert len({hyper.name for hyper in model.hypers}) == len(model.hypers) == expected_count
    # Departures are only appended.
    assert list_term_names(build_model("year age", formula_rhs))[: len(term_names)] == term_names


COLUMNS = st.sampled_from(["area", "year", "age", "x", "state", "population"])
UNUSUAL_ARGUMENTS = st.sampled_from(
    ["", "y", "`x`", "Q('x')", "x, 2", "-x", "1", "iid(x)", "`no such`", "np"]
)
FUNCTIONS = st.sampled_from([*STRUCTURES, "C", "I", "np.log", ""])
ARBITRARY_FACTORS = st.one_of(
    st.sampled_from(["icar(area)", "rw2(year)", "rw1(age)", "iid(state)", "rw2(x)", "corr(state)"]),
    st.builds("{}({})".format, st.sampled_from(list(STRUCTURES)), COLUMNS),
    st.builds("{}({})".format, FUNCTIONS, COLUMNS | UNUSUAL_ARGUMENTS),
    COLUMNS,
)
OPERATORS = st.sampled_from([*"::::++++*-/", " : ", "|", ""])


@settings(max_examples=150)
@given(ARBITRARY_FACTORS, st.lists(st.tuples(OPERATORS, ARBITRARY_FACTORS), max_size=3))
def test_malformed_formula_raises_only_data_error(build_model, first_factor, operations):
    try:
        model = build_model("year age", "age + " + first_factor + "".join(map("".join, operations)))
    except cp.DataError:
        return
    names = [hyper.name for hyper in model.hypers]
    assert len(set(names)) == len(names) <= MAX_HYPERPARAMETERS
    assert not any(" " in name for name in list_term_names(model))
