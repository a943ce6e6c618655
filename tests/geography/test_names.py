"""Matching of county names to FIPS codes."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.names import SHARED_NAMES, format_county_name, match_counties
from cenpois_spatial.geography.states import POSTAL_CODES, STATE_NAMES


def match_names(*names, state_codes=()):
    """Return the FIPS code of each of `names`, or None if it is unmatched."""
    matches = match_counties({(name, ""): 1 for name in names}, state_codes)
    return [matches.codes.get((name, "")) for name in names]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Cabell, WV", "54011"),
        ("CABELL CO., W.Va.", "54011"),
        ("Cabell West Virginia", "54011"),
        ("WV - Cabell", "54011"),
        (".Autauga County, Alabama", "01001"),
        ("Ohio, WV", "54069"),
        ("Adams, CO", "08001"),
        ("Dona Ana (NM)", "35013"),
        ("Saint Marys County, MD", "24037"),
        ("Sainte Genevieve, Missouri", "29186"),
        ("De Kalb County(7), GA", "13089"),
        ("Lewis & Clark*, MT", "30049"),
        ("LaSalle Parish, LA", "22059"),
        ("Baltimore County, MD", "24005"),
        ("Baltimore (city), MD", "24510"),
        ("City of St Louis, MO", "29510"),
        ("Saint Louis, MN", "27137"),
        ("James City, VA", "51095"),
        ("Alexandria City, VA", "51510"),
        ("Bedford, VA", "51019"),
        ("Bedford city, VA", "51515"),
        ("Carson City (city), NV", "32510"),
        ("City and Borough of Juneau, AK", "02110"),
        ("Bethel (CA), AK", "02050"),
        ("Washington, D.C.", "11001"),
        ("District of Columbia, DC", "11001"),
        ("Brooklyn, NY", "36047"),
        ("Shannon County, SD", "46113"),
        ("Capitol Planning Region, CT", "09110"),
        ("Mayaguez Municipio, Puerto Rico", "72097"),
        ("Unknown County, OH", "39999"),
        ("Ohio Total", "39000"),
        ("New York City, NY", None),
        ("Kansas City, MO", None),
        ("Lincoln City, OR", None),
        ("Cook (excluding Chicago), IL", None),
        ("Cabell, OH", None),
        ("Washington", None),
    ],
)
def test_name_variant_matches_expected_code(name, code):
    assert match_names(name) == [code]


def test_every_formatted_name_matches_its_county():
    assert match_names(*map(format_county_name, get_county_names())) == list(get_county_names())


def test_shared_names_equal_bundled_names_with_city_suffix():
    city_names = {
        name.removesuffix(" city").lower() for name in get_county_names().values() if name.endswith(" city")
    }
    assert city_names == set(SHARED_NAMES)


@settings(max_examples=300)
@given(
    code=st.sampled_from(list(get_county_names())),
    convert_case=st.sampled_from([str, str.upper, str.lower]),
    edits=st.sets(st.sampled_from([("St. ", "Saint "), ("'", "’"), (".", ""), ("-", " "), (" ", "\u00a0 ")])),
    mark=st.sampled_from(["", "*", " †", "(6,7)", "²", " [a]"]),
    state_labels=st.sampled_from([POSTAL_CODES, STATE_NAMES]),
    ascii_only=st.booleans(),
)
def test_matching_ignores_case_punctuation_accents_and_footnote_marks(
    code, convert_case, edits, mark, state_labels, ascii_only
):
    name = format_county_name(code).rpartition(", ")[0]
    if ascii_only:
        name = unicodedata.normalize("NFD", name).encode("ascii", "ignore").decode()
    for old, new in sorted(edits, reverse=True):
        name = name.replace(old, new)
    assert match_names(convert_case(f"{name}{mark}, {state_labels[code[:2]]}")) == [code]


WORDS = ["county", "city", "of", "total", "St.", "Iowa", "VA", "co", ",", "(", "1", "Richmond", "Berkeley"]


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=5).map(" ".join), max_size=6),
    st.sampled_from([(), ("51",), ("06", "19")]),
)
def test_every_label_gets_either_code_or_error(names, state_codes):
    matches = match_counties({(name, ""): 1 for name in names}, state_codes)
    assert sorted([*matches.codes, *matches.errors]) == sorted({(name, "") for name in names})


def test_name_over_length_limit_is_unmatched():
    assert match_names("Cabell" + " " * 200_000 + "WV") == [None]


def test_ambiguous_name_is_resolved_by_elimination():
    assert match_names("Baltimore", "Baltimore City", state_codes=["24"]) == ["24005", "24510"]
    assert match_names("St. Louis County", "St. Louis", state_codes=["29"]) == ["29189", "29510"]
    assert match_names("Iowa", "Iowa County", state_codes=["19"]) == ["19000", "19095"]
    assert match_names("Iowa", "Polk", state_codes=["19"]) == ["19095", "19153"]
    assert match_names("Indiana", "Lake, IN", "Erie, PA") == ["18000", "18089", "42049"]
    assert match_names("Kansas", "Reno", state_codes=["20"]) == ["20000", "20155"]


def test_name_with_rows_of_both_state_and_county_is_an_error():
    matches = match_counties({("Utah", ""): 2, ("Cache", ""): 1}, ["49"])
    assert "Utah County, UT (49049) or the whole of Utah" in matches.errors["Utah", ""]
