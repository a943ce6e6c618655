import pytest
from scipy import stats

from cenpois_spatial.engine.model.priors import Priors, TermPriors
from tests.support.assertions import raises_code


def build_hyperparameters(overrides):
    """Build a coefficient prior, σ and a partial correlation with `overrides`, and validate their names."""
    priors = Priors(overrides)
    term_priors = TermPriors(priors, "")
    priors.get_coefficient_sd()
    hypers = [term_priors.make_scale(), term_priors.make_partial_correlation("b,c", 3, conditioning_count=1)]
    priors.validate_all_used([hyper.name for hyper in hypers])
    return hypers


def test_scale_has_the_requested_tail_probability():
    sigma, _ = build_hyperparameters({"sigma": (0.5, 0.05)})
    assert sigma.transform(stats.norm.isf(0.05)) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("overrides", "code", "quoted_values"),
    [
        ([("sigma", 1)], "invalid_argument", ["priors="]),
        ({"tau": (1, 0.01)}, "unknown_prior", ["tau", "sigma"]),
        ({"fixed": -3}, "invalid_prior", ["fixed", "-3"]),
        ({"sigma": (1, 2)}, "invalid_prior", ["sigma", "(1, 2)"]),
        ({"sigma": stats.norm()}, "invalid_prior", ["sigma", "scipy.stats"]),
        ({"cor": 0.5}, "invalid_prior", ["LKJ", "0.5"]),
        ({"cor[b,c]": stats.uniform()}, "invalid_prior", ["cor[b,c]", "LKJ"]),
    ],
)
def test_invalid_override_raises_data_error(overrides, code, quoted_values):
    with raises_code(code, *quoted_values):
        build_hyperparameters(overrides)
