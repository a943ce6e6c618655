import formulaic
import numpy as np
import pandas as pd
import pytest

from tests.support.assertions import raises_code, warns_code
from tests.support.problems import prepare_regression

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.poisson(20, 60),
        "x": rng.uniform(1, 9, 60),
        "median income": rng.normal(6e4, 1e4, 60),
        "urban": rng.random(60) < 0.5,
        "age": rng.choice(["0-39", "40.59", "70+"], 60),
        "size": pd.Categorical(rng.choice(["small", "large"], 60), ["small", "large"]),
        "year": rng.integers(2015, 2019, 60),
    }
)


def build_design(right_side, table=TABLE):
    return prepare_regression(table, f"y ~ {right_side}").design


@pytest.mark.parametrize(
    "right_side",
    [
        "1",
        "x + age + size + urban + `median income`",
        "age * x",
        "age:size",
        "0 + age + x",
        "0 + x",
        "C(year) + np.log(x) + I(x**2)",
        "C(age, contr.treatment('70+'))",
        "bs(x, df=4) + poly(year, 2)",
        "cr(x, df=4, constraints='center')",
        "C(x > 5) + C(urban)",
    ],
)
def test_unstandardized_design_equals_the_formulaic_model_matrix(right_side):
    design, expected = build_design(right_side), formulaic.model_matrix(right_side, TABLE)
    assert design.names == list(expected.columns)
    np.testing.assert_allclose(expected.to_numpy(float) @ design.to_user_units, design.matrix, atol=1e-9)
    if right_side != "0 + x":
        np.testing.assert_allclose(design.matrix @ design.intercept_weights, 1)


def test_columns_are_centred_and_only_non_binary_ones_are_scaled():
    matrix = build_design("x + urban").matrix
    np.testing.assert_allclose(matrix.mean(axis=0), [1, 0, 0], atol=1e-12)
    np.testing.assert_allclose([matrix[:, 1].std(), np.ptp(matrix[:, 2])], 1)


@pytest.mark.parametrize("dtype", ["object", "Int64", "Float64", "int16"])
def test_design_does_not_depend_on_the_numeric_dtype(dtype):
    np.testing.assert_allclose(
        build_design("year", TABLE.astype({"year": dtype})).matrix, build_design("year").matrix
    )


def test_dates_are_converted_to_years():
    with_dates = TABLE.assign(year=pd.to_datetime(TABLE.year.astype(str)))
    np.testing.assert_allclose(
        build_design("year", with_dates).to_user_units, build_design("year").to_user_units
    )


def test_rows_without_counts_do_not_change_the_fitted_rows():
    unfitted_rows = TABLE[:3].assign(y=np.nan, x=[50, np.nan, 3], age=["70+", "70+", "unheard of"])
    with warns_code("beyond_spline_range", "'x'"):
        problem = prepare_regression(
            pd.concat([TABLE, unfitted_rows]), "y ~ bs(x, df=4) + age", blank="missing"
        )
    np.testing.assert_allclose(problem.design.matrix[:60], build_design("bs(x, df=4) + age").matrix)
    assert problem.notes["covariates_at_means"] == {"x": 1} and problem.notes["rows_not_predicted"] == 1
    np.testing.assert_allclose(problem.design.matrix[61, 1:5], 0, atol=1e-12)


def test_level_whose_counts_could_all_be_zero_warns():
    table = TABLE.assign(y=TABLE.y.mask(TABLE.age == "0-39", 0) * 2)
    with warns_code("one_sided_level", "age = 0-39"):
        problem = prepare_regression(table, "y ~ age", censoring=(0, 9))
    assert problem.notes["hidden_levels"] == ["age = 0-39"]


def test_repeated_integer_text_and_declared_categoricals_are_levels():
    assert len(build_design("code", TABLE.assign(code=(TABLE.index % 12).astype(str))).names) == 12
    assert len(build_design("C(x)", TABLE.assign(x=(TABLE.index % 12 / 8).astype(str))).names) == 12


@pytest.mark.parametrize(
    ("formula", "columns", "code", "quoted"),
    [
        ("Y ~ x", {}, "missing_column", "Did you mean 'y'"),
        ("y ~ Age", {}, "missing_column", "Did you mean 'age'"),
        ("y ~ np.mine(x)", {}, "invalid_formula", "cannot be evaluated"),
        ("y ~ np.log(x - x.min())", {}, "undefined_term", "np.log("),
        ("y ~ x", {"x": TABLE.x.mask(TABLE.index == 7)}, "missing_covariate", "(7)"),
        ("y ~ age", {"age": TABLE.age.mask(TABLE.index == 7, " ")}, "missing_covariate", "'age'"),
        ("y ~ x", {"x": 3.0}, "constant_term", "term x"),
        ("y ~ x + z", {"z": 2 * TABLE.x + 1}, "collinear_terms", "terms x, z are"),
        ("y ~ x", {"x": TABLE.x.round(2).astype(str)}, "numbers_as_text", "'x'"),
        ("y ~ x", {"x": TABLE.x.map("{:.1f}%".format)}, "numbers_as_text", "'x'"),
        ("y ~ x", {"x": TABLE.x.astype(object).mask(TABLE.index == 7, "n/a")}, "numbers_as_text", "('n/a'"),
        ("y ~ age", {"age": TABLE.age.mask(TABLE.index == 7, "70+ ")}, "inconsistent_levels", "'70+ '"),
        ("y ~ x", {"y": 0}, "no_positive_count", "'y'"),
        ("y ~ x", {"y": "5+"}, "no_upper_bound", "'y'"),
        ("y ~ x", {"y": "Missing"}, "no_fitted_rows", "'y'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_formula_that_the_table_cannot_support_raises(formula, columns, code, quoted):
    with raises_code(code, quoted):
        prepare_regression(TABLE.assign(**columns), formula)
