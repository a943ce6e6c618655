"""Descriptions of an export's events, areas, period and population, for the report's readers."""

import math
import re
import textwrap
from collections.abc import Sequence

from cenpois_spatial.demography.ages import parse_age_spans
from cenpois_spatial.errors import DataError
from cenpois_spatial.geography.fips import COUNTY_CODE_WIDTH
from cenpois_spatial.geography.states import STATE_NAMES
from cenpois_spatial.periods.period import DAY, Period, format_periods
from cenpois_spatial.readers.wonder.cells import Export
from cenpois_spatial.readers.wonder.footer import Footer
from cenpois_spatial.schema.labels import is_unknown_label
from cenpois_spatial.schema.roles import ColumnRole, has_role

# The maximum lengths, in characters, of the events and of the population in a title.
_MAX_TITLE_EVENTS_LENGTH = 90
_MAX_TITLE_POPULATION_LENGTH = 30
# A longer list of ICD codes is introduced as "selected causes".
_MAX_BARE_CODE_LIST_LENGTH = 30
# The parts of a cause's name that a title omits.
_CAUSE_QUALIFIER = re.compile(r" \(ICD [^()]*\)| \[[^][]*\]| and exposure to|, not elsewhere classified")
# A cause that is selected by its code, as in "T40.1 (Heroin)".
_CODED_CAUSE = re.compile(r"(?P<code>\*?[A-Z]?\d[\w.*-]*) \((?P<name>.*)\)")
# The codes that follow the name of a cause from a list, as in "Assault (homicide) (*U01-*U02,X85-Y09)".
_TRAILING_CODES = re.compile(r" \([*A-Z]+\d[^()]*\)$")
_EVENT_NAMES = {"deaths": "Deaths", "births": "Births", "fetal_deaths": "Fetal deaths"}
# The common names of causes that take many ICD-10 codes, by a pattern for their ranges of codes.
_CAUSE_NAMES = {
    r"X40-X44, X60-X64, X85, Y10-Y14": "drug overdose",
    r"X40-X44, Y10-Y14": "drug overdose, unintentional or of undetermined intent",
    r"X40-X44": "unintentional drug overdose",
    r"T40.0-T40.4, T40.6": "opioids",
    r"(\*?U01.4, )?W32-W34, X72-X74, X93-X95, Y22-Y24, Y35.0": "firearms",
    r"X72-X74": "suicide by firearm",
    r"(\*?U01.4, )?X93-X95": "homicide by firearm",
    r"C50.0-C50.6, C50.8-C50.9": "breast cancer",
}


def describe_export(export: Export, states: Sequence[str] | None = None) -> dict[str, str]:
    """Return the texts `title`, `what`, `where`, `when`, `who`, `source` and `hidden` for `export`.

    A key is absent if the footer does not determine it. `states` are the codes of the states that were
    kept, if not all were.
    """
    footer = export.footer
    description = {"hidden": _describe_suppression(export)}
    if not footer.dataset:
        return description | {"source": "CDC WONDER"}
    description |= {
        "what": _describe_events(export),
        "where": _describe_areas(export, states),
        "when": format_periods(footer.get_periods()),
        "who": _describe_population(footer),
        "source": _describe_source(footer),
    }
    title = footer.query.get("Title") or _build_title(description, footer)
    return {key: text for key, text in {"title": title, **description}.items() if text}


def _build_title(description: dict[str, str], footer: Footer) -> str:
    """Return a title with the events, any short description of the population, the areas and the period."""
    events = _CAUSE_QUALIFIER.sub("", description["what"])
    parts = [textwrap.shorten(events, _MAX_TITLE_EVENTS_LENGTH, placeholder="…")]
    if footer.get_demographic_filters() and len(description["who"]) <= _MAX_TITLE_POPULATION_LENGTH:
        parts.append(description["who"])
    return ", ".join(filter(None, [*parts, description["where"], description["when"]]))


def _describe_suppression(export: Export) -> str:
    """Return a sentence that gives the suppressed range and the types of rows that were omitted."""
    low, high = export.suppressed_range
    sentence = f"CDC WONDER hides counts of {low} to {high}"
    omissions = {"zero": export.footer.omits_zeros, "suppressed": export.footer.omits_suppressed}
    if row_types := [row_type for row_type, is_omitted in omissions.items() if is_omitted]:
        sentence += f", and left the {' and '.join(row_types)} rows out of the export"
    return f"{sentence}."


def _describe_source(footer: Footer) -> str:
    source = f"CDC WONDER, {footer.dataset}"
    if footer.query_date:
        source += f", queried on {format_periods([Period(footer.query_date, footer.query_date + DAY)])}"
    return source


def _describe_events(export: Export) -> str:
    """Return the counted events with their causes, as in "Deaths from drug overdose, involving heroin"."""
    footer = export.footer
    events = _EVENT_NAMES.get(
        export.count_column or "", "Cancer cases" if footer.is_cancer_dataset else "Cases"
    )
    if events == "Deaths" and "infant" in footer.dataset.lower():
        events = "Infant deaths"
    filters = footer.get_filters()
    cause_names = [name for name in filters if has_role(name, ColumnRole.CAUSE) or "site" in name]
    prepositions: dict[str, str] = {}
    # The underlying cause precedes the multiple causes of death (MCD).
    for name in sorted(cause_names, key=lambda name: name.startswith("mcd")):
        prepositions.setdefault(
            _describe_causes(filters[name]), "involving" if name.startswith("mcd") else "from"
        )
    if not prepositions:
        is_by_cause = any(has_role(name, ColumnRole.CAUSE) for name in export.group_columns)
        return "Deaths from all causes" if events == "Deaths" and not is_by_cause else events
    if events == "Cancer cases":
        return f"Cancer cases ({'; '.join(prepositions).lower()})"
    phrases = [f"{preposition} {causes}" for causes, preposition in prepositions.items()]
    return f"{events} {', '.join(phrases)}".strip()


def _describe_causes(value: str) -> str:
    """Return the causes in a filter's `value`: by name if they are one or two, and otherwise by ICD code."""
    items = [item.strip(" #") for item in re.split(r";\s*(?![^()]*\))", value)]
    matches = list(map(_CODED_CAUSE.fullmatch, items))
    names = [
        match["name"] if match else _TRAILING_CODES.sub("", item)
        for item, match in zip(items, matches, strict=True)
    ]
    names = [_lowercase_initial(name) for name in names if name]
    if not all(matches):
        return "; ".join(names) if len(names) > 2 else " and ".join(names)
    codes = ", ".join(_format_code_ranges([match["code"] for match in matches if match]))
    common_name = next((name for pattern, name in _CAUSE_NAMES.items() if re.fullmatch(pattern, codes)), None)
    if common_name or len(names) <= 2:
        return f"{common_name or ' and '.join(names)} (ICD {codes})"
    return (
        f"ICD codes {codes}" if len(codes) <= _MAX_BARE_CODE_LIST_LENGTH else f"selected causes (ICD {codes})"
    )


def _lowercase_initial(name: str) -> str:
    """Return `name` with a lower-case initial, unless it is an acronym (COVID-19) or eponym (Alzheimer's)."""
    return re.sub(r"^[A-Z](?=[a-z]+\b(?!'))", lambda match: match[0].lower(), name)


def _format_code_ranges(codes: list[str]) -> list[str]:
    """Return `codes` with each consecutive run as a range: X40, X41 and X42 become X40-X42."""
    runs: list[list[str]] = []
    for code in codes:
        if runs and _is_next_code(code, runs[-1][-1]):
            runs[-1].append(code)
        else:
            runs.append([code])
    return [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]


def _is_next_code(code: str, previous_code: str) -> bool:
    return "-" not in code and code == previous_code[:-1] + chr(ord(previous_code[-1]) + 1)


def _describe_areas(export: Export, states: Sequence[str] | None) -> str:
    """Return the region that the export covers, as in "Ohio and Wyoming" or "parts of 3 states"."""
    if "msa" in export.group_columns:
        return f"{export.cells['msa'].nunique():,} metropolitan areas"
    codes = states or export.footer.get_area_codes(export.is_by_occurrence)
    if not codes:
        return "United States"
    state_names = [STATE_NAMES.get(state, state) for state in dict.fromkeys(code[:2] for code in codes)]
    region = " and ".join(state_names) if len(state_names) <= 2 else f"{len(state_names)} states"
    return f"parts of {region}" if any(len(code) == COUNTY_CODE_WIDTH for code in codes) else region


def _describe_population(footer: Footer) -> str:
    """Return the demographic filters, as in "female; ages 25 to 44", or "all residents"."""
    phrases = []
    for stratum_kind, labels in footer.get_demographic_filters().items():
        if stratum_kind == "age":
            phrases.append(_describe_ages(labels))
        else:
            phrases.append(" or ".join(map(str.lower, labels) if stratum_kind == "sex" else labels))
    return "; ".join(phrases) or "all residents"


def _describe_ages(labels: list[str]) -> str:
    """Return the age `labels` with adjacent groups merged, as in "ages 25 to 44, 85 and over"."""
    try:
        spans = sorted(parse_age_spans([label for label in labels if not is_unknown_label(label)], "Ages"))
    except DataError, IndexError:
        return f"ages {', '.join(labels)}"
    all_starts, all_stops = {span.start for span in spans}, {span.stop for span in spans}
    starts = [span.start for span in spans if span.start not in all_stops]
    stops = [span.stop for span in spans if span.stop not in all_starts]
    return "ages " + ", ".join(map(_format_age_range, starts, stops, strict=True))


def _format_age_range(start: float, stop: float) -> str:
    """Return the ages from `start` up to, but excluding, `stop`."""
    if stop == math.inf:
        return f"{start:.0f} and over"
    text = f"{start:.0f} to {stop - 1:.0f}"
    return "under 1" if text == "0 to 0" else text
