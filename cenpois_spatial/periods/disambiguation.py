"""Resolution of the time labels whose meaning depends on the column's name and its other labels.

Each function takes the normalised labels of one column and rewrites the ambiguous ones in a spelling that
`grammar` reads in only one way.
"""

import re
from itertools import pairwise

from cenpois_spatial.periods.grammar import (
    MONTH_PATTERN,
    WIDE_YEAR_PATTERN,
    complete_last_year,
    expand_year,
    parse_year_span,
)
from cenpois_spatial.periods.weeks import MAX_WEEK
from cenpois_spatial.schema.roles import ColumnRole, has_role, infer_time_unit

_HINT_ROLES = frozendict(
    week=ColumnRole.WEEK_HINT,
    month=ColumnRole.MONTH_HINT,
    quarter=ColumnRole.QUARTER_HINT,
    year=ColumnRole.YEAR_HINT,
)
# A label such as "2010-03" is a month if, as a span, it would end more than this many years after its start.
_MAX_PLAUSIBLE_SPAN = 10


def infer_unit_hint(column_name: object) -> str | None:
    """Return the finest of "week", "month", "quarter" and "year" that `column_name` mentions, or None."""
    mentioned_units = (unit for unit, role in _HINT_ROLES.items() if has_role(column_name, role))
    return infer_time_unit(column_name) or next(mentioned_units, None)


def expand_short_years(texts: list[str], unit_hint: str | None) -> list[str]:
    """Expand the two-digit years that spreadsheets write, as in "5-Jan-19", "Jan-19" and "19-Jan"."""
    if unit_hint == "month":
        texts = [re.sub(rf"^(\d\d)-({MONTH_PATTERN})$", r"\2-\1", text) for text in texts]
    pattern = rf"^((?:\d\d?-)?(?:{MONTH_PATTERN})-)(\d\d)$"
    return [re.sub(pattern, lambda match: f"{match[1]}{expand_year(match[2])}", text) for text in texts]


def resolve_year_number_pairs(texts: list[str], unit_hint: str | None) -> list[str]:
    """Rewrite each year with a number, such as "202011" or "2010-11", as a week, quarter, month or span."""
    texts = _expand_decimals(texts, unit_hint)
    if unit_hint == "week" or _are_unmarked_weeks(texts):
        return [re.sub(r"^(\d{4})[-/_ ]*(\d\d?)$", r"\1 w\2", text) for text in texts]
    if unit_hint == "quarter" or all(re.fullmatch(rf"{WIDE_YEAR_PATTERN}[1-4]", text) for text in texts):
        texts = [re.sub(r"^(\d{4})[-/ .]?0?([1-4])$", r"\1q\2", text) for text in texts]
    if unit_hint == "month" or _are_months(texts, unit_hint):
        return texts

    def format_span(match: re.Match[str]) -> str:
        return f"{match[1]}-{complete_last_year(int(match[1]), match[2])}"

    return [re.sub(r"^(\d{4}) ?[-/_] ?(\d\d)$", format_span, text) for text in texts]


def _expand_decimals(texts: list[str], unit_hint: str | None) -> list[str]:
    """Rewrite months or weeks such as 2020.11 as "2020-11". As a float, 2020.10 has become 2020.1."""
    if unit_hint not in ("month", "week"):
        return texts
    if not all(re.fullmatch(rf"{WIDE_YEAR_PATTERN}\.\d\d?", text) for text in texts):
        return texts
    numbers = [int(text[5:].ljust(2, "0")) for text in texts]
    if min(numbers) < 1 or max(numbers) > (12 if unit_hint == "month" else MAX_WEEK):
        return texts
    return [f"{text[:4]}-{number:02}" for text, number in zip(texts, numbers, strict=True)]


def _are_unmarked_weeks(texts: list[str]) -> bool:
    """Return whether `texts` are years with week numbers: some exceed 12, and they are not spans of years."""
    pairs = []
    for text in texts:
        if not (match := re.fullmatch(rf"({WIDE_YEAR_PATTERN})(?:[-/_ ]+|(?=\d\d$))(\d\d?)", text)):
            return False
        pairs.append((int(match[1]), match[2]))
    if not 12 < max(int(digits) for _, digits in pairs) <= MAX_WEEK:
        return False
    if any(text.isdecimal() for text in texts) or len(dict(pairs)) < len(pairs):
        return True
    # "2012-13" is a season and "2010-14" five years. Longer spans are plausible only if they are disjoint.
    spans = sorted((year, complete_last_year(year, digits)) for year, digits in pairs)
    are_disjoint = all(last_year < next_year for (_, last_year), (next_year, _) in pairwise(spans))
    return not (are_disjoint or all(map(parse_year_span, texts)))


def _are_months(texts: list[str], unit_hint: str | None) -> bool:
    """Return whether labels such as "2010-11" are months: as spans they would be long or unequal."""
    matches = [match for text in texts if (match := re.fullmatch(r"(\d{4})[-/](\d\d)", text))]
    if not matches or not all(1 <= int(match[2]) <= 12 for match in matches):
        return False
    spans = {complete_last_year(int(match[1]), match[2]) - int(match[1]) for match in matches}
    return max(spans) > _MAX_PLAUSIBLE_SPAN or (len(spans) > 1 and unit_hint != "year")
