"""Normalization of place names, so that all spellings of a name have one key."""

import re
from typing import Literal
from unicodedata import normalize

type Designation = Literal["county", "city", ""]

# These rules are data so that the report's search box can apply them too.
ABBREVIATIONS = {"saint": "st", "sainte": "st", "ste": "st", "ft": "fort", "mt": "mount", "&": "and"}
COUNTY_WORDS = (
    "city and county",
    "city and borough",
    "county",
    "cnty",
    "cty",
    "co",
    "parish",
    "borough",
    "census area",
    "municipality",
    "municipio",
    "planning region",
)
# Longer than any US county's name with its state and a footnote mark. Longer text is never matched.
MAX_NAME_LENGTH = 120

_FOOTNOTE_MARK = re.compile(r"[(\[][\d, ]+[)\]]|\[[a-z]\]|[⁰¹²³⁴-⁹ᵃᵇᶜᵈ]")
_WORD = re.compile(r"[^\W_]+|&")
_ACCENT_OR_APOSTROPHE = re.compile(r"[\u0300-\u036f'’`]")
_COUNTY_WORD = "|".join(COUNTY_WORDS)
_DESIGNATION_PATTERNS: dict[Designation, re.Pattern[str]] = {
    "county": re.compile(rf"(?:{_COUNTY_WORD}) of (.+)|(.+?) (?:{_COUNTY_WORD})"),
    "city": re.compile(r"city of (.+)|(.+?) (?:independent )?city"),
}


def normalize_name(name: object) -> str:
    """Return `name` in lower case, without accents, punctuation or footnote marks.

    Words in `ABBREVIATIONS` are replaced, so "Saint" and "St." are equal.
    """
    text = _FOOTNOTE_MARK.sub(" ", str(name).casefold())
    words = _WORD.findall(_ACCENT_OR_APOSTROPHE.sub("", normalize("NFKD", text)).casefold())
    return " ".join(ABBREVIATIONS.get(word, word) for word in words)


def make_name_key(name: object) -> str:
    """Return the normalized `name` without spaces, which is equal for "De Kalb" and "DEKALB"."""
    return normalize_name(name).replace(" ", "")


def split_designation(normalized_name: str) -> tuple[str, Designation]:
    """Return the key of a name without its designation, and the designation.

    The designation is "county" for any of `COUNTY_WORDS`, "city", or "" if the name has neither.
    """
    for designation, pattern in _DESIGNATION_PATTERNS.items():
        if match := pattern.fullmatch(normalized_name):
            return (match[1] or match[2]).replace(" ", ""), designation
    return normalized_name.replace(" ", ""), ""
