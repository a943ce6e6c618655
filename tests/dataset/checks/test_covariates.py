import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.dataset.checks.covariates import select_default_covariates
from tests.support.assertions import raises_code
from tests.support.county_tables import build_counts, build_map, prepare_counties

POVERTY = [12.9, 11.3, 9.8, 15.9, 21.7]
INCOME = [41_000, 52_500, 38_200, 95_000, 61_300]


@pytest.mark.parametrize("term", ["x", "rw2(x)", "x:icar(fips)", "np.sqrt(abs(x))"])
@pytest.mark.parametrize(
    ("sentinel", "other_values"),
    [
        (-999, POVERTY),
        (-9, POVERTY),
        (-1, POVERTY),
        (9999, POVERTY),
        (999.9, POVERTY),
        (-999, INCOME),
        (-666666666, INCOME),
    ],
)
def test_sentinel_for_a_missing_value_raises(term, sentinel, other_values):
    with raises_code("coded_covariate", f"'x' is {sentinel} for 01001"):
        prepare_counties(build_counts(), f"deaths ~ {term}", build_map(x=[sentinel, *other_values]))


@pytest.mark.parametrize(
    "values",
    [
        [-1, 0, 1, 2, 3, 1],
        [-9, -4, 2, 8, 15, 22],
        [99, 91.5, 88, 97, 72, 80],
        [999, 310, 720, 15, 450, 90],
        [-1, 1] * 3,
    ],
)
def test_sentinel_value_near_the_other_values_is_accepted(values):
    assert prepare_counties(build_counts(), "deaths ~ x", build_map(x=values)).design.names == [
        "Intercept",
        "x",
    ]


@pytest.mark.parametrize("text", ["(X)", "N/A", "-", "250,000+"])
@pytest.mark.parametrize("numbers", [POVERTY, INCOME])
def test_text_among_numbers_raises_with_its_area(text, numbers):
    with raises_code("numbers_as_text", f"{text!r}, for 01001"):
        prepare_counties(build_counts().assign(x=[text, *numbers]), "deaths ~ x")


def build_covariate_table(**columns):
    a, b, c = np.random.default_rng(0).normal(size=(3, 60))
    return pd.DataFrame({"county": "name", "a": a, "b": b, "c": c}).assign(**columns)


def test_few_uncorrelated_covariates_are_selected_by_default():
    table = build_covariate_table(rural=np.arange(60) % 2, d=["(X)", *np.sin(np.arange(59))])
    assert select_default_covariates(table) == ["a", "b", "c", "rural", "d"]


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (build_covariate_table(index=lambda t: (t.a + t.b + t.c).rank(pct=True)), "linear combination"),
        (build_covariate_table(urban=np.arange(60) % 9 + 1), "'urban' could hold codes"),
        (build_covariate_table(**{f"x{i}": np.sin(i * np.arange(60)) for i in range(1, 5)}), "there are 7"),
        (build_covariate_table()[["county"]], "none of its columns"),
    ],
)
def test_ambiguous_covariates_require_a_formula(table, reason):
    with raises_code("ambiguous_covariates", reason, "formula="):
        select_default_covariates(table)
