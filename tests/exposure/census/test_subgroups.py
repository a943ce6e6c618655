"""The Census Bureau's finest groups that demographic labels map to."""

import pytest

from cenpois_spatial.exposure.census.subgroups import GROUP_SHAPE, CensusMismatchError, build_membership
from tests.support.assertions import raises_code


@pytest.mark.parametrize(
    ("labels", "expected_indices"),
    [
        (["White", "Black"], [{(0, 0), (0, 1)}, {(1, 0), (1, 1)}]),
        (["White", "Hispanic"], [{(0, 1)}, {(race, 0) for race in range(6)}]),
        (
            ["Non-Hispanic Black", "Asian/Pacific Islander, NH", "Unknown"],
            [{(1, 1)}, {(3, 1), (4, 1)}, set()],
        ),
    ],
)
def test_race_labels_map_to_race_and_origin_indices(labels, expected_indices):
    masks = build_membership("race", labels).reshape(-1, *GROUP_SHAPE)[:, 0, 0]
    assert [set(zip(*mask.nonzero(), strict=True)) for mask in masks] == expected_indices


@pytest.mark.parametrize(
    ("kind", "label"), [("race", "Other"), ("race", "Non-White"), ("age", "18-44"), ("age", "85-89")]
)
def test_label_that_is_no_union_of_census_groups_is_refused(kind, label):
    with raises_code("census_mismatch", label, error_type=CensusMismatchError):
        build_membership(kind, [label])
