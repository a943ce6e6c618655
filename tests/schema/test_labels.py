import pytest

from cenpois_spatial.schema.labels import LabelPattern, find_phrase, is_total_label, is_unknown_label


@pytest.mark.parametrize(
    ("label", "is_demographic", "expected"),
    [
        ("Grand Total*", False, True),
        ("All Races (includes Hispanic)", False, True),
        ("Both", True, True),
        ("Both", False, False),
        ("All other races", True, False),
    ],
)
def test_total_label_depends_on_column_kind(label, is_demographic, expected):
    assert is_total_label(label, is_demographic) == expected


@pytest.mark.parametrize(
    ("label", "expected"), [("Not Stated", True), ("Unknown race", True), ("U", True), ("Under 5", False)]
)
def test_unknown_labels_are_recognized(label, expected):
    assert is_unknown_label(label) == expected


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("Deaths among Women", LabelPattern.FEMALE_MENTION, "women"),
        ("Deaths among Women", LabelPattern.MALE_MENTION, None),
        ("Cases in White County", LabelPattern.RACE_MENTION, None),
        ("deaths_12_month", LabelPattern.TWELVE_MONTHS, "12_month"),
        ("Children 12 months of age", LabelPattern.TWELVE_MONTHS, None),
    ],
)
def test_phrases_match_whole_words(text, pattern, expected):
    assert find_phrase(text, pattern) == expected
