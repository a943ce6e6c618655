"""Conversion of county names, in any common spelling, to FIPS codes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache
from typing import Literal

from cenpois_spatial.errors import format_values
from cenpois_spatial.geography.counties import get_county_names
from cenpois_spatial.geography.fips import (
    NO_STATE_CODE,
    PLANNING_REGIONS,
    STATE_TOTAL_SUFFIX,
    UNKNOWN_COUNTY_SUFFIX,
)
from cenpois_spatial.geography.name_keys import (
    MAX_NAME_LENGTH,
    Designation,
    make_name_key,
    normalize_name,
    split_designation,
)
from cenpois_spatial.geography.states import MAPPED_STATES, POSTAL_CODES, STATE_NAMES, parse_state_code

# A name as it is written, and the code of its row's state or "".
type Label = tuple[str, str]
# What a label denotes: one county, a sum of other rows, a part of a county whose total is also listed,
# residents of unknown county, or nothing that could be identified.
type LabelRole = Literal["county", "sum", "part", "unknown", "unmatched"]

_ALTERNATIVE_NAMES = {
    "02170": ["Mat-Su"],
    "11001": ["Washington", "DC"],
    "22095": ["St. John"],
    "36005": ["The Bronx"],
    "36047": ["Brooklyn", "Kings (Brooklyn)"],
    "36061": ["Manhattan", "New York (Manhattan)"],
    "36085": ["Staten Island", "Richmond (Staten Island)"],
}
FORMER_NAMES = {
    "02201": "Prince of Wales-Outer Ketchikan",
    "02232": "Skagway-Hoonah-Angoon",
    "02270": "Wade Hampton",
    "02280": "Wrangell-Petersburg",
    "12025": "Dade",
    "30113": "Yellowstone National Park",
    "46113": "Shannon",
    "51515": "Bedford city",
    "51560": "Clifton Forge",
    "51780": "South Boston",
}
# Cities whose health departments are listed among the counties, by state, with their counties' codes.
_SEPARATELY_LISTED_CITIES = {
    "06": {"berkeley": "06001", "longbeach": "06037", "pasadena": "06037"},
    "17": {"chicago": "17031"},
    "26": {"detroit": "26163"},
}
# The names that a county and an independent city of one state share, with that state's code.
SHARED_NAMES = {"baltimore": "24", "st. louis": "29"} | dict.fromkeys(
    ["fairfax", "franklin", "richmond", "roanoke"], "51"
)
# San Francisco, Broomfield, Denver, Washington and Philadelphia are both cities and counties.
_CONSOLIDATED_CITIES = {"06075", "08014", "08031", "11001", "42101"}
_ALASKA, _DISTRICT_OF_COLUMBIA = "02", "11001"
# In these states, the last three digits of an independent city's code are 510 or more.
_INDEPENDENT_CITY_STATES = ("24", "29", "32", "51")
_MIN_INDEPENDENT_CITY_CODE = "510"
# The suffix of a county's full name in the states where it is not " County".
_COUNTY_SUFFIXES = {"02": "", "11": "", "22": " Parish", "72": " Municipio"}
# The maximum number of words in a state's name, as in "District of Columbia".
_MAX_STATE_NAME_WORDS = 3
# A state is inferred if it has this fraction of the names, and either this many or over half its counties.
_MIN_STATE_MATCH_FRACTION = 0.9
_MIN_STATE_MATCH_COUNT = 5
# A similar name is suggested for this many errors, if difflib's similarity ratio is at least this high.
_MAX_SUGGESTIONS = 8
_MIN_SUGGESTION_SIMILARITY = 0.8
# The maximum number of counties that the error for an ambiguous name lists.
_MAX_LISTED_CANDIDATES = 6

_OPTIONAL_NOUN = r"(?: (?:county|counties|parish|parishes|residence|residents?|of residence))?"
_UNKNOWN_COUNTY = re.compile(
    r"(?:county )?(?:unknown|unk|missing|unassigned|unallocated|unspecified|undetermined|unidentified|pending"
    r"|not (?:stated|reported|specified|available|known)|(?:all )?others?|out of state|non ?residents?"
    rf"|(?:balance|rest|remainder) of (?:the )?state)(?: (?:unknown|missing|other))?{_OPTIONAL_NOUN}"
)
# The empty alternative matches what remains of "Total" once `_TOTAL_WORD` is removed.
_ALL_COUNTIES = re.compile(
    rf"(?:all|county|statewide|state wide|state|overall|united states|u s|usa?|nation|national|"
    rf"us seer.*){_OPTIONAL_NOUN}|"
)
_TOTAL_WORD = re.compile(r"\b(?:(?:grand |sub ?)?totals?|averages?)\b(?: for)?")


@dataclass(frozen=True)
class _ParsedLabel:
    """The possible meanings of one label."""

    role: LabelRole
    codes: tuple[str, ...] = ()
    """The counties that the label may name, or that it is a part or the sum of."""
    state: str = ""
    """The code of the state that the label or its row specifies, or ""."""
    has_designation: bool = False
    """True if the label has a word such as "County" or "city"."""
    homonymous_state: str = ""
    """The code of a state that the label may name instead, as "Iowa" may."""

    @property
    def is_unambiguous_county(self) -> bool:
        """True if the label can only name one county."""
        return self.role == "county" and len(self.codes) == 1 and not self.homonymous_state


@dataclass
class NameMatches:
    """The result of matching labels to counties."""

    codes: dict[Label, str] = field(default_factory=dict)
    """The FIPS codes. A sum or a part has its state's code and 000, and an unknown county has 999."""
    roles: dict[Label, LabelRole] = field(default_factory=dict)
    errors: dict[Label, str] = field(default_factory=dict)
    """An explanatory sentence for each label that has no code."""
    states: dict[Label, str] = field(default_factory=dict)
    """The code of each label's state, or "" if it is unknown."""
    inferred_state: str = ""
    """The code of the state that was inferred from the names alone, if any."""
    likely_states: list[str] = field(default_factory=list)
    """The states that have the most names, if the names need a state and none could be inferred."""


def match_counties(row_counts: Mapping[Label, int], state_codes: Collection[str] = ()) -> NameMatches:
    """Match each label in `row_counts`, which maps it to its number of rows, to a county.

    A label without a state is searched in `state_codes`. If that is empty, the state is inferred.
    """
    matches = NameMatches()
    scope = tuple(state_codes) or MAPPED_STATES
    parsed_labels = {label: _parse_label(*label, scope) for label in row_counts}
    if not state_codes:
        matches.likely_states, is_certain = _infer_states(parsed_labels.values())
        if is_certain:
            (state,) = matches.likely_states
            return replace(match_counties(row_counts, [state]), inferred_state=state)
    parsed_labels = _resolve_county_totals(_resolve_by_elimination(parsed_labels, row_counts))
    default_state = scope[0] if state_codes else ""
    for label, parsed in parsed_labels.items():
        state = parsed.state or (parsed.codes[0][:2] if parsed.codes else default_state)
        matches.states[label], matches.roles[label] = state, parsed.role
        if parsed.role in ("sum", "part", "unknown"):
            suffix = UNKNOWN_COUNTY_SUFFIX if parsed.role == "unknown" else STATE_TOTAL_SUFFIX
            matches.codes[label] = (state or NO_STATE_CODE) + suffix
        elif parsed.is_unambiguous_county:
            matches.codes[label] = parsed.codes[0]
        else:
            matches.roles[label] = "unmatched"
            suggest_name = len(matches.errors) < _MAX_SUGGESTIONS
            matches.errors[label] = _format_match_error(label[0], parsed, scope, suggest_name)
    return matches


def infer_label_role(name: str) -> LabelRole:
    """Return the role that the label `name` has if it may be in any state."""
    return _parse_label(name, "", MAPPED_STATES).role


def is_aggregate_name(name: object) -> bool:
    """Return True if `name` denotes all the areas of a table, as "Total" and "Statewide" do."""
    return bool(_ALL_COUNTIES.fullmatch(_TOTAL_WORD.sub("", normalize_name(name)).strip()))


def format_county_name(code: str) -> str:
    """Return the name of the county `code` with its designation and state, as in "Baltimore County, MD"."""
    name, state = get_county_names().get(code) or FORMER_NAMES[code], code[:2]
    if code in PLANNING_REGIONS:
        suffix = " Planning Region"
    elif is_independent_city(code):
        suffix = "" if name.lower().endswith(" city") else " city"
    else:
        suffix = _COUNTY_SUFFIXES.get(state, " County")
    return f"{name}{suffix}, {POSTAL_CODES[state]}"


def is_independent_city(code: str) -> bool:
    """Return True if the FIPS `code` is that of a city that belongs to no county."""
    return code[:2] in _INDEPENDENT_CITY_STATES and code[2:] >= _MIN_INDEPENDENT_CITY_CODE


def _list_name_keys(code: str, name: str) -> list[str]:
    """Return the keys of every name of the county `code`, without designations."""
    names = [name.removesuffix(" city"), *_ALTERNATIVE_NAMES.get(code, ())]
    if code in PLANNING_REGIONS:
        names.append(f"{name} Region")
    if code.startswith(_ALASKA):
        names.append(f"{name} CA")  # Census Area
    return list(map(make_name_key, names))


@cache
def _index_county_codes(state: str) -> dict[tuple[str, Designation], tuple[str, ...]]:
    """Return the codes of the counties of `state` by the result of `split_designation` for their names."""
    index: dict[tuple[str, Designation], tuple[str, ...]] = {}
    overrides: dict[tuple[str, Designation], tuple[str, ...]] = {}
    for code, name in get_county_names().items():
        if not code.startswith(state):
            continue
        for key in _list_name_keys(code, name):
            index[key, ""] = (*index.get((key, ""), ()), code)
            if is_independent_city(code) or code in _CONSOLIDATED_CITIES or state == _ALASKA:
                overrides[key, "city"] = (code,)
            # Some tables append "County" to every name, so it matches a city unless a county has the name.
            index.setdefault((key, "county"), (code,))
    for code, name in FORMER_NAMES.items():
        if code.startswith(state):
            key, designation = split_designation(normalize_name(name))
            designations: list[Designation] = [designation] if designation else ["", "county", "city"]
            overrides |= {(key, designation): (code,) for designation in designations}
    return index | overrides


def _parse_label(name: str, state: str, scope: tuple[str, ...]) -> _ParsedLabel:
    """Return the meanings of `name` in `state`, or in the states of `scope` if `state` is "".

    The text is tried as a name, and as a name with a state. A comma gives the latter precedence.
    """
    normalized_name = normalize_name(name) if len(name) <= MAX_NAME_LENGTH else ""
    if not normalized_name:
        return _ParsedLabel("unmatched", state=state)
    if normalized_name == "district of columbia":  # Tables list it under Washington and Maryland too.
        return _ParsedLabel("county", (_DISTRICT_OF_COLUMBIA,), _DISTRICT_OF_COLUMBIA[:2], True)
    base_name = " ".join(_TOTAL_WORD.sub("", normalized_name).split())
    candidates = list(_split_state(base_name, state))
    candidates.insert(len(candidates) if "," in name else 0, (base_name, state))
    for candidate_name, candidate_state in candidates:
        if parsed := _look_up_name(candidate_name, candidate_state, scope):
            if base_name == normalized_name or parsed.role not in ("county", "part"):
                return parsed
            # The name of a place has "Total" beside it.
            if parsed.homonymous_state:
                return _ParsedLabel("sum", state=parsed.homonymous_state)
            return replace(parsed, role="sum")
    return _ParsedLabel("unmatched", state=next((code for _, code in candidates if code), ""))


def _split_state(normalized_name: str, state: str) -> Iterator[tuple[str, str]]:
    """Yield each (name, state code) that results from removing a state from either end of the text.

    Unless `state` is "", only that state is removed.
    """
    words = normalized_name.split()
    word_counts = range(min(len(words) - 1, _MAX_STATE_NAME_WORDS), 0, -1)
    suffix_splits = [(words[:-count], words[-count:]) for count in word_counts]
    prefix_splits = [(words[count:], words[:count]) for count in word_counts]
    for name_words, state_words in suffix_splits + prefix_splits:
        code = None if state_words[0].isdigit() else parse_state_code(" ".join(state_words))
        if code and state in ("", code):
            yield " ".join(name_words), code


def _look_up_name(normalized_name: str, state: str, scope: tuple[str, ...]) -> _ParsedLabel | None:
    """Return the meanings of a name that does not include its state, or None if it has none."""
    if _UNKNOWN_COUNTY.fullmatch(normalized_name):
        return _ParsedLabel("unknown", state=state)
    if _ALL_COUNTIES.fullmatch(normalized_name):
        return _ParsedLabel("sum", state=state)
    states = (state,) if state else scope
    full_key = normalized_name.replace(" ", "")
    key, designation = split_designation(normalized_name)
    state_code = None if full_key.isdigit() else parse_state_code(normalized_name)
    named_state = state_code if state_code and state_code in states else ""
    # The full key comes first: James City is a county, and Carson City includes "City" in its name.
    for entry in ((full_key, ""), (key, designation)):
        if codes := tuple(*_index_county_codes(code).get(entry, ()) for code in states):
            homonymous_state = "" if codes == (_DISTRICT_OF_COLUMBIA,) else named_state
            return _ParsedLabel("county", codes, state, bool(entry[1]), homonymous_state)
    if named_state:
        return _ParsedLabel("sum", state=named_state)
    city_lists = [_SEPARATELY_LISTED_CITIES.get(code, {}) for code in states]
    enclosing_counties = tuple(cities[key] for cities in city_lists if key in cities)
    if enclosing_counties and designation != "county":
        return _ParsedLabel("part", enclosing_counties, state)
    return _ParsedLabel("unknown", state=state) if state and state not in MAPPED_STATES else None


def _infer_states(parsed_labels: Collection[_ParsedLabel]) -> tuple[list[str], bool]:
    """Return the states that match the most labels without a state, and whether one state is certain."""
    stateless = [
        parsed for parsed in parsed_labels if parsed.role in ("county", "unmatched") and not parsed.state
    ]
    match_counts = Counter(*{code[:2] for code in parsed.codes} for parsed in stateless)
    if not match_counts:
        return [], False
    max_count = max(match_counts.values())
    best_states = sorted(state for state, count in match_counts.items() if count == max_count)
    county_count = sum(code.startswith(best_states[0]) for code in get_county_names())
    is_certain = (
        len(best_states) == 1
        and max_count >= _MIN_STATE_MATCH_FRACTION * len(stateless)
        and (max_count >= _MIN_STATE_MATCH_COUNT or 2 * max_count > county_count)
    )
    return best_states, is_certain


def _resolve_by_elimination(
    parsed_labels: dict[Label, _ParsedLabel], row_counts: Mapping[Label, int]
) -> dict[Label, _ParsedLabel]:
    """Return `parsed_labels` without the meanings that an unambiguous label already has.

    Beside "Baltimore city", "Baltimore" is the county. Beside "Iowa County", "Iowa" is the state.
    """
    counties = {label: parsed for label, parsed in parsed_labels.items() if parsed.role == "county"}
    unambiguous = {label: parsed for label, parsed in counties.items() if parsed.is_unambiguous_county}
    assigned_codes = {parsed.codes[0] for parsed in unambiguous.values()}
    # If every county's name includes its designation or its state, an unqualified name is a state's.
    are_names_qualified = bool(unambiguous) and all(
        parsed.has_designation or (parsed.state and not row_state)
        for (_, row_state), parsed in unambiguous.items()
    )
    max_county_rows = max((row_counts[label] for label in unambiguous), default=None)
    resolved = dict(parsed_labels)
    for label, parsed in counties.items():
        remaining_codes = tuple(code for code in parsed.codes if code not in assigned_codes)
        possible_states = ({code[:2] for code in parsed.codes} | {parsed.homonymous_state}) - {""}
        if parsed.homonymous_state and (are_names_qualified or not remaining_codes):
            resolved[label] = _ParsedLabel("sum", state=parsed.homonymous_state)
        elif label in unambiguous or len(possible_states) > 1:
            continue
        elif not parsed.homonymous_state:
            if len(remaining_codes) == 1:
                resolved[label] = replace(parsed, codes=remaining_codes)
        elif max_county_rows is None or row_counts[label] <= max_county_rows:
            # A label with more rows than any county has the rows of both the county and the state.
            resolved[label] = replace(parsed, homonymous_state="")
    return resolved


def _resolve_county_totals(parsed_labels: dict[Label, _ParsedLabel]) -> dict[Label, _ParsedLabel]:
    """Return `parsed_labels` with a county's total as that county, if the county is listed in parts.

    If Berkeley is listed, "Alameda" is the remainder of its county and "Alameda Total" is the county. A city
    without its county's total becomes unmatched.
    """
    county_codes, sum_codes, part_codes = (
        {parsed.codes for parsed in parsed_labels.values() if parsed.role == role}
        for role in ("county", "sum", "part")
    )
    totalled_codes = {
        codes for codes in sum_codes if codes and (codes in part_codes or codes not in county_codes)
    }

    def resolve_role(parsed: _ParsedLabel) -> _ParsedLabel:
        if parsed.codes in totalled_codes:
            return replace(parsed, role="county" if parsed.role == "sum" else "part")
        return replace(parsed, role="unmatched") if parsed.role == "part" else parsed

    return {label: resolve_role(parsed) for label, parsed in parsed_labels.items()}


def _format_match_error(name: str, parsed: _ParsedLabel, scope: tuple[str, ...], suggest_name: bool) -> str:
    """Return a sentence that explains why `name` has no code, with a similar name if `suggest_name`."""
    quoted_name = repr(format_values([name]))
    candidates = [f"{format_county_name(code)} ({code})" for code in parsed.codes]
    if parsed.role == "county":
        if parsed.homonymous_state:
            candidates.append(f"the whole of {STATE_NAMES[parsed.homonymous_state]}")
        if (omitted_count := len(candidates) - _MAX_LISTED_CANDIDATES) > 0:
            candidates[_MAX_LISTED_CANDIDATES:] = [f"{omitted_count} others"]
        return f"{quoted_name} could be {' or '.join(candidates)}."
    if candidates:
        return (
            f"{quoted_name} is a city in {candidates[0]}: if that county's rows exclude it, add it to them."
        )
    states = (parsed.state,) if parsed.state else scope
    message = f"{quoted_name} is not a county"
    if len(states) == 1:
        message += f" of {STATE_NAMES[states[0]]}"
    if suggest_name and (similar_code := _find_similar_county(name, states)):
        message += f"; the nearest name is {format_county_name(similar_code)}"
    return f"{message}."


def _find_similar_county(name: str, states: tuple[str, ...]) -> str | None:
    """Return the code of the county in `states` whose name is nearest to `name` but not equal, or None."""
    if len(name) > MAX_NAME_LENGTH:
        return None
    codes_by_key = {
        key: codes[0]
        for state in states
        for (key, designation), codes in _index_county_codes(state).items()
        if not designation
    }
    key = split_designation(normalize_name(name.partition(",")[0]))[0]
    similar_keys = get_close_matches(key, codes_by_key, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    return codes_by_key[similar_keys[0]] if similar_keys and similar_keys[0] != key else None
