"""The frozen label rules. The expected values are the results of release 0.2.0."""

import pytest

from cenpois_spatial.storage.migrations import labels_0_2


@pytest.mark.parametrize(
    "labels",
    [
        ["< 1 year", "1-4 years", "5-14 years", "85 and over", "Not Stated"],
        ["under 1 day", "7-27 days", "6 months to 4 years", "[5, 10)", "Oct-14", "100"],
    ],
)
def test_ages_are_sorted_from_youngest_to_oldest(labels):
    assert labels_0_2.has_sortable_ages(labels)
    assert labels_0_2.sort_age_labels(sorted(labels)) == labels


def test_ages_with_another_label_cannot_be_sorted():
    assert not labels_0_2.has_sortable_ages(["0-17", "18-64", "seniors"])


@pytest.mark.parametrize(
    ("column", "labels", "is_age", "is_demographic"),
    [
        ("AgeGroup", ["young", "old"], True, True),
        ("band", ["0-17", "18-64", "65+"], True, True),
        ("income", ["0-17", "18-64", "65+"], False, False),
        ("group", ["Female", "Male", "Total"], False, True),
        ("group", ["Black", "White", "Other"], False, True),
        ("hisp_code", ["a", "b"], False, True),
        ("cause", ["asthma", "stroke"], False, False),
    ],
)
def test_column_is_classified_by_name_or_labels(column, labels, is_age, is_demographic):
    assert labels_0_2.is_age_column(column, labels) == is_age
    assert labels_0_2.is_demographic_column(column, labels) == is_demographic
