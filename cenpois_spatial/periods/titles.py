"""Extraction of the period that a title or a column name states."""

import re
from collections.abc import Sequence

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.periods.grammar import MONTH_PATTERN, YEAR_PATTERN, parse_day, parse_month, parse_quarter
from cenpois_spatial.periods.parser import parse_periods
from cenpois_spatial.periods.period import MONTH_NAMES, Period, make_day_period, make_month_period

_MAX_LINE_LENGTH = 1000
_NUMBER_WORDS = (
    *("one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_MONTHS_PER_UNIT = frozendict(month=1, quarter=3, year=12)

# A year, a month with its year, or a date.
_DATE = rf"(?:(?:{MONTH_PATTERN})\.? (?:\d\d?,? )?)?{YEAR_PATTERN}"
_PERIOD = (
    rf"(?<![\d/.-])(?:(?:{MONTH_PATTERN})\.?(?: ?- ?| to | through ))?{_DATE}"
    rf"(?:(?: ?[-–_] ?| to | through )(?:{_DATE}|\d\d))?(?![\d/-])"
)
# A publication date and the year of a standard population are not the period of the counts.
_UNRELATED_DATE = (
    rf"\b(as of|updated|created|printed|released|accessed|downloaded|published|revised)\b.*"
    rf"|{_DATE} \S* ?standard"
)
_YEAR_PART = (
    r"(?<![a-z])(?P<part>[qh][1-4]|quarter [1-4]"
    r"|(?:1st|2nd|3rd|4th|first|second|third|fourth) (?:quarter|half)"
    rf"|first \w+ months|through (?:{MONTH_PATTERN}))(?![a-z\d])"
)


def find_title_periods(lines: Sequence[str]) -> list[Period]:
    """Return a list of the one period that `lines` state, or [] if they state none or several."""
    periods = set()
    for line in lines:
        text = _expand_year_parts(re.sub(_UNRELATED_DATE, "", normalize_text(line)[:_MAX_LINE_LENGTH]))
        periods |= {_parse_mention(match[0], text[: match.start()]) for match in re.finditer(_PERIOD, text)}
    return list(filter(None, periods)) if len(periods) == 1 else []


def _parse_mention(mention: str, preceding_text: str) -> Period | None:
    """Return the period that a date in a title stands for, or None if it is only a day or one bound.

    `preceding_text` can make it the end of a longer period, as "12 months ending" does.
    """
    day = parse_day(mention)
    period = make_day_period(day) if day else parse_periods([mention], "years")[0]
    ending = re.search(r"(\w+)?[ -]?(week|month|quarter|year)s?[ -]end(ing|ed)( in| on)? $", preceding_text)
    if period and ending:
        unit_count, unit = _parse_small_number(ending[1] or "") or 1, ending[2]
        if unit == "week":
            return make_day_period(day, 7 * unit_count, is_last_day=True) if day else None
        if period.stop.day != 1:
            return None
        month_count = unit_count * _MONTHS_PER_UNIT[unit]
        return make_month_period(period.stop.year, period.stop.month - month_count, month_count)
    is_bound = re.search(r"\b(through|thru|until|up to|since|before|after) $", preceding_text)
    return None if day or is_bound else period


def _parse_small_number(word: str) -> int | None:
    """Return the value of one or two digits, or of a word from "one" to "twelve"."""
    if word in _NUMBER_WORDS:
        return _NUMBER_WORDS.index(word) + 1
    return int(word) if re.fullmatch("[0-9]{1,2}", word) else None


def _expand_year_parts(text: str) -> str:
    """Rewrite phrases such as "Q1 2019" and "first six months of 2019" as ranges of months."""
    year = rf"(?P<year>{YEAR_PATTERN})"
    text = re.sub(rf"(?!through){_YEAR_PART}(?: of|,)?[ _-]{year}", _format_month_range, text)
    return re.sub(rf"{year}[ ,_(-]*{_YEAR_PART}(?![ .,]*\d)", _format_month_range, text)


def _format_month_range(match: re.Match[str]) -> str:
    """Return the groups `part` and `year` of `match` as a range of months, or "" if they are invalid."""
    words = match["part"].split()
    if words[0] == "through":
        first_month, last_month = 1, parse_month(words[1]) or 0
    elif words[-1] == "months":
        first_month, last_month = 1, _parse_small_number(words[1]) or 0
    else:
        month_count = 6 if words[-1].startswith("h") else 3
        # Halves have the same ordinals as quarters.
        last_month = month_count * (parse_quarter(re.sub("^h| half", "", match["part"])) or 0)
        first_month = last_month - month_count + 1
    if not 1 <= last_month <= 12:
        return ""
    return f"{MONTH_NAMES[first_month - 1]} to {MONTH_NAMES[last_month - 1]} {match['year']}"
