import pytest

from cenpois_spatial.demography.strata import find_stacked_kinds, find_total_labels, infer_stratum_kind


@pytest.mark.parametrize(
    ("column_name", "labels", "expected_kind"),
    [
        ("Ten-Year Age Groups", [], "age"),
        ("AGEG", [1, 2], "age"),
        ("x", ["Under 18", "18 to 64", "65 and over", "Unknown"], "age"),
        ("x", ["F", "M", "Total"], "sex"),
        ("RaceEthnicity", [], "race"),
        ("x", ["White", "Black", "Other"], "race"),
        ("x", ["Hispanic or Latino", "Not Hispanic or Latino", "Not Stated"], "hispanic_origin"),
        ("median_age", [30, 41], None),
        ("age_adjusted_rate", [], None),
        ("sex_ratio", [], None),
        ("stage", ["I", "II"], None),
        ("income", ["0-24", "25-49", "50+"], None),
        ("x", ["1-9", "10-50", "12", "7", "0"], None),
        ("x", ["2010-14", "2015-19"], None),
    ],
)
def test_stratum_kind_is_inferred_from_name_or_labels(column_name, labels, expected_kind):
    assert infer_stratum_kind(column_name, labels) == expected_kind


@pytest.mark.parametrize(
    ("column_name", "labels", "expected_totals"),
    [
        ("age", ["0-64", "65+", "65-74", "75+", "0+"], ["65+", "0+"]),
        ("age", ["0-10", "10-20", "20-30"], []),
        ("sex", ["Male", "Female", "Male and female"], ["Male and female"]),
        (
            "race",
            ["White", "All other races", "All Races (includes Hispanic)"],
            ["All Races (includes Hispanic)"],
        ),
        ("cause", ["Stroke", "All causes"], ["All causes"]),
        ("age", ["All ages"], []),
    ],
)
def test_labels_that_sum_other_levels_are_totals(column_name, labels, expected_totals):
    assert find_total_labels(column_name, labels) == expected_totals


def test_labels_of_several_kinds_are_grouped_by_kind():
    labels = ["Total", "Female", "Male", "0-64", "65+"]
    assert find_stacked_kinds(labels) == {"sex": ["Female", "Male"], "age": ["0-64", "65+"]}
    assert find_stacked_kinds(labels[:3]) == {}
