import numpy as np
import pandas as pd
import pytest

from cenpois_spatial.demography.standards import compute_age_weights
from tests.support.assertions import raises_code

TEN_YEAR_GROUPS = [
    "< 1 year",
    "1-4 years",
    *(f"{age}-{age + 9} years" for age in range(5, 85, 10)),
    "85+ years",
]


def compute_normalized_weights(labels, standard):
    group_indices, populations = compute_age_weights(labels, standard, "age")
    return populations[group_indices] / populations.sum()


def test_us2000_weights_match_nchs():
    weights_per_million = [13818, 55317, 145565, 138646, 135573, 162613, 134834, 87247, 66037, 44842, 15508]
    # NCHS rounds populations to thousands, and a rounding error of 500 is 1.8 per million.
    np.testing.assert_allclose(
        1e6 * compute_normalized_weights(TEN_YEAR_GROUPS, "us2000"), weights_per_million, atol=1.8 + 0.5
    )
    assert compute_age_weights(["0+"], "US 2000", "age")[1] == [274_633_642]


def test_us2000_populations_match_seer():
    five_year_groups = ["<1", "1-4", *(f"{age}-{age + 4}" for age in range(5, 90, 5)), "90+"]
    assert compute_age_weights(five_year_groups, "us2000", "age")[1].tolist() == [
        *(3794901, 15191619, 19919840, 20056779, 19819518, 18257225, 17722067, 19511370, 22179956, 22479229),
        *(19805793, 17224359, 13307234, 10654272, 9409940, 8725574, 7414559, 4900234, 2678567, 1580606),
    ]
    single_year_populations = compute_age_weights(["27-27", "39-39", "53-53", "100+"], "us2000", "age")[1]
    assert single_year_populations.tolist() == [3434987, 4782575, 3754218, 71615]


@pytest.mark.parametrize(
    ("standard", "labels", "populations"),
    [
        ("WHO", ["0-14", "15-64", "65+"], [26150, 65650, 8235]),
        ("European 2013", ["<1", "1-14", "15-64", "65-120"], [1000, 15000, 64500, 19500]),
        ({"0-4": 1, "5-14": 2, "15+": 4}, ["under 15", "15 and over"], [3, 4]),
        (pd.Series({1: 5, 2: 7, 3: 9}), ["2", "1"], [7, 5]),
        (pd.DataFrame({"age": ["young", "old"], "people": [3, 1]}), ["Young", "Old"], [3, 1]),
    ],
)
def test_weights_are_proportional_to_standard_populations(standard, labels, populations):
    np.testing.assert_allclose(
        compute_normalized_weights(labels, standard), np.divide(populations, sum(populations))
    )


@pytest.mark.parametrize(
    ("labels", "standard", "code", "quoted_value"),
    [
        (["young", "25-34"], "us2000", "invalid_age_label", "young,"),
        (["All ages", "25-34"], "us2000", "invalid_age_label", "All ages"),
        (["1-11 months", "1-4"], "us2000", "invalid_age_label", "1-11 months"),
        (["34-25", "35+"], "us2000", "invalid_age_label", "34-25"),
        (["15-24", "15-19"], "us2000", "overlapping_ages", "15-19 and 15-24"),
        (list(range(1, 19)), "us2000", "ambiguous_age_numbers", "1, 2, 3"),
        ([40, 50, 60], "us2000", "ambiguous_age_numbers", "40, 50, 60"),
        (["0-9", "10+"], {"0-4": 1, "5-14": 1, "15+": 1}, "ages_not_in_standard", "0-9, 10+"),
        (["95-99", "100+"], "esp2013", "ages_not_in_standard", "100+"),
        (["0-9"], "segi", "invalid_argument", "us2000, who, esp2013"),
        (["0-9"], {"0-9": -1}, "invalid_argument", "0 or more"),
    ],
)
def test_invalid_labels_or_standard_raise_data_error(labels, standard, code, quoted_value):
    with raises_code(code, quoted_value):
        compute_age_weights(labels, standard, "age")
