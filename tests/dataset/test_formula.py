import pytest

from cenpois_spatial.dataset.formula import parse_formula
from tests.support.assertions import raises_code


@pytest.mark.parametrize(
    ("formula", "quoted"),
    [
        ("y", "needs one count column"),
        ("y ~ x +", "cannot be read"),
        ("y ~ median income", "backticks"),
        ("np.log(y) ~ x", "count column alone"),
        ("y ~ 0", "no terms"),
        ("y ~ y", "both sides"),
        ("y ~ x + offset(log(x))", "as the population"),
        ("y ~ f(year, model='rw1')", "rw1"),
        ("y ~ (1 | age)", "Write iid(age)."),
        ("y ~ (0 + x | age)", "Write x:iid(age)."),
    ],
)
def test_invalid_formula_raises(formula, quoted):
    with raises_code("invalid_formula", quoted):
        parse_formula(formula)


def test_formula_that_is_not_text_raises():
    with raises_code("invalid_argument", "NoneType"):
        parse_formula(None)
