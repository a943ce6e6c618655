import numpy as np
import pytest

from cenpois_spatial.dataset.absent_rows.policy import parse_absent_policy
from tests.support.assertions import raises_code
from tests.support.county_tables import build_counts, prepare_counties


@pytest.mark.parametrize(
    ("absent", "expected"),
    [(None, None), (" Missing", "missing"), ("zero", (0, 0)), ([1, 9], (1, 9)), ((5, -1), (5, np.inf))],
)
def test_parsing_is_idempotent(absent, expected):
    assert parse_absent_policy(absent) == expected == parse_absent_policy(parse_absent_policy(absent))


@pytest.mark.parametrize("absent", ["censored", (9, 1), 0.5])
def test_invalid_value_raises(absent):
    with raises_code("invalid_argument", "absent="):
        prepare_counties(build_counts(), absent=absent)
