"""The grammar of a single time label.

A parameter `label` is any value of a column, and `text` the result of `canonicalize_label`. Spellings whose
meaning depends on the rest of the column, such as "2010-11", are resolved in `disambiguation`.
"""

import calendar
import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache

import pandas as pd

from cenpois_spatial._utils.columns import normalize_text
from cenpois_spatial.periods.period import MONTH_NAMES, Period, make_day_period, make_month_period
from cenpois_spatial.periods.weeks import MAX_WEEK, WeekCalendar, YearWeek

_MAX_LABEL_LENGTH = 100
# Two-digit years lie in the century that starts with this year.
_PIVOT_YEAR = 1950
# "2010-14" is a span of years only if it ends within this many years of its start, and likewise "2010-2014".
_MAX_SHORT_SPAN, _MAX_SPAN = 10, 100

# The years that have periods, and the wider range in which numbered weeks and quarters are recognised.
YEAR_PATTERN = r"(?:19|20)\d\d"
WIDE_YEAR_PATTERN = r"(?:1[89]|2[01])\d\d"
MONTH_PATTERN = "|".join([*MONTH_NAMES, "sept", *(name[:3] for name in MONTH_NAMES)])

_YEAR = rf"(?P<year>{YEAR_PATTERN})"
_MONTH = rf"(?P<month>{MONTH_PATTERN})"
_WEEK = r"(?:w|wk|week) ?(?P<week>\d\d?)"
_DAY_FORMATS = (
    rf"{_YEAR}[-/ ](?P<month>\d\d?)[-/ ](?P<day>\d\d?)",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
    rf"(?P<month>\d\d?)[-/ ](?P<day>\d\d?)[-/ ]{_YEAR}",
    rf"{_MONTH} (?P<day>\d\d?) {_YEAR}",
    rf"(?P<day>\d\d?)[ -]{_MONTH}[ -]{_YEAR}",
)
_WEEK_FORMATS = (
    rf"(?P<year>{WIDE_YEAR_PATTERN})[ _/-]*{_WEEK}",
    rf"{_WEEK}[ _/-]+(?P<year>{WIDE_YEAR_PATTERN})",
)
# Years, halves, quarters and months.
_MONTH_RANGE_FORMATS = (
    rf"(?:(?:c|[sf]?f)y ?)?{_YEAR}",
    rf"{_YEAR}[ -]?h(?P<half>[12])",
    rf"h(?P<half>[12])[ -]?{_YEAR}",
    rf"{_YEAR}[ -]?(?:q|quarter ?)(?P<quarter>[1-4])",
    rf"(?:q|quarter ?)(?P<quarter>[1-4])[ -]?{_YEAR}",
    rf"{_MONTH}[ /-]?{_YEAR}",
    rf"{_YEAR}[ /-]?{_MONTH}",
    rf"{_YEAR}(?:[-/]| ?m)(?P<month>\d\d?)",
    rf"{_YEAR}(?P<month>\d\d)",
    rf"(?P<month>\d\d?)[-/]{_YEAR}",
)
_RANGE_SEPARATOR = r" ?(?:-|/|_|\bto\b|\bthrough\b|\bthru\b) ?"
_MIDNIGHT = r"[ t](0?0:00(:00(\.0+)?)?(z|\+00:?00)?|12:00(:00)? ?am)$"
_QUARTER_ORDINALS = ("1st|first|i", "2nd|second|ii", "3rd|third|iii", "4th|fourth|iv")


def normalize_time_label(label: object) -> str:
    """Return `label` in lower case, without a trailing ".0" or a remark such as "(provisional)"."""
    text = normalize_text(label.start_time.date() if isinstance(label, pd.Period) else label)
    return re.sub(r" ?\(.*\)$|(?<=\d)\.0$", "", text)


def canonicalize_label(label: object) -> str:
    """Return `label` as the grammar expects it: lower case, without remarks, footnotes or punctuation."""
    if isinstance(label, pd.Period):
        return f"{label.start_time:%Y-%m-%d} to {label.end_time:%Y-%m-%d}"
    text = normalize_text(label)
    if len(text) > _MAX_LABEL_LENGTH:
        return ""
    if text.isdecimal():
        return text
    text = re.sub(_MIDNIGHT, "", text)
    # The remark in "2023 (Jan-Jun)" is part of the period.
    text = re.sub(rf"^(\d{{4}}) ?\((.*\b(?:{MONTH_PATTERN}|q[1-4])\b\D*)\)$", r"\2 \1", text)
    if fiscal_year := re.fullmatch(r"(?:c|[sf]?f)y ?'?(\d\d)", text):
        return str(expand_year(fiscal_year[1]))
    text = re.sub(r"\([^()]*\)|[*†‡]|\.0$|\bytd\b", "", re.sub(r"[‐-―−]", "-", text)).strip()
    is_decimal_number = re.fullmatch(r"\d+\.\d+", text)
    return text if is_decimal_number else " ".join(re.sub(r"[.,]", " ", text).split())


def expand_year(digits: str) -> int:
    """Return the year that two or four `digits` stand for."""
    return _PIVOT_YEAR + (int(digits) - _PIVOT_YEAR) % 100 if len(digits) == 2 else int(digits)


def is_supported_year(year: object) -> bool:
    """Return whether labels in `year` have periods."""
    return re.fullmatch(YEAR_PATTERN, str(year)) is not None


def parse_day(label: object) -> date | None:
    """Return the date that `label` names, or None. In "01/02/2020" the month is first."""
    return match_day(canonicalize_label(label))


def parse_month(label: object) -> int | None:
    """Return the month number of a label such as "January", "Jan." or 1, or None."""
    text = canonicalize_label(label)
    if text.isdecimal():
        return int(text) if 1 <= int(text) <= 12 else None
    numbers = (i for i, name in enumerate(MONTH_NAMES, 1) if len(text) > 2 and name.startswith(text))
    return next(numbers, None)


def parse_quarter(label: object) -> int | None:
    """Return the quarter number of a label such as "Q1", "1st quarter", "I", "Jan-Mar" or 1, or None."""
    text = re.sub(r"^(quarter|qtr|q) ?| ?(quarter|qtr|q)$", "", canonicalize_label(label))
    months = list(map(parse_month, re.split(_RANGE_SEPARATOR, text))) if text[:1].isalpha() else []
    for quarter, ordinal in enumerate(_QUARTER_ORDINALS, 1):
        if re.fullmatch(rf"0?{quarter}|{ordinal}", text) or months == [3 * quarter - 2, 3 * quarter]:
            return quarter
    return None


def parse_week(label: object) -> int | None:
    """Return the week number of a label such as "Week 5", "W05" or 5, or None."""
    match = re.fullmatch(r"(?:w|wk|week)? ?(\d\d?)(?:\.0)?", str(label).strip().lower())
    return int(match[1]) if match and 1 <= int(match[1]) <= MAX_WEEK else None


def parse_year_span(label: object) -> tuple[int, int] | None:
    """Return the first and last year of a label such as 2010, "2010-2014" or "2010-14", or None."""
    match = re.fullmatch(
        r"(?:[fc]y ?)?(\d{4})(?: ?(?:[-–—/_]|to) ?(\d{4}|\d\d))?", normalize_time_label(label)
    )
    if not match:
        return None
    first_year, last_digits = int(match[1]), match[2] or match[1]
    last_year = complete_last_year(first_year, last_digits)
    max_span = _MAX_SHORT_SPAN if len(last_digits) == 2 else _MAX_SPAN
    return (first_year, last_year) if 0 <= last_year - first_year <= max_span else None


def complete_last_year(first_year: int, digits: str) -> int:
    """Return the last year of a span from its two or four `digits`: 2000 for "1999-00"."""
    return first_year + (int(digits) - first_year) % 100 if len(digits) == 2 else int(digits)


def _match_fields(text: str, formats: Sequence[str]) -> dict[str, str]:
    """Return the named groups of the first of `formats` that matches `text`, or {}."""
    matches = (re.fullmatch(pattern, text) for pattern in formats)
    return next((match.groupdict() for match in matches if match), {})


@lru_cache(maxsize=4096)
def match_day(text: str) -> date | None:
    """Return the date that `text` names, or None."""
    fields = _match_fields(text, _DAY_FORMATS)
    if not fields or (month := parse_month(fields["month"])) is None:
        return None
    year, day = int(fields["year"]), int(fields["day"])
    return date(year, month, day) if 1 <= day <= calendar.monthrange(year, month)[1] else None


def match_week(text: str) -> YearWeek | None:
    """Return the year and week of a `text` such as "2020-w05", or None."""
    fields = _match_fields(text, _WEEK_FORMATS)
    if not fields or int(fields["week"]) > MAX_WEEK:
        return None
    return YearWeek(int(fields["year"]), int(fields["week"]))


def make_numbered_week_period(year_week: YearWeek, week_calendar: WeekCalendar) -> Period | None:
    """Return the days of `year_week`, or None for week 0 and for an unsupported year."""
    is_supported = year_week.week >= 1 and is_supported_year(year_week.year)
    return week_calendar.make_week_period(*year_week) if is_supported else None


def _match_single_period(text: str) -> Period | None:
    """Return the one day, MMWR week, month, quarter, half or year that `text` names, or None."""
    if day := match_day(text):
        return make_day_period(day)
    if year_week := match_week(text):
        return make_numbered_week_period(year_week, WeekCalendar.MMWR)
    if not (fields := _match_fields(text, _MONTH_RANGE_FORMATS)):
        return None
    year = int(fields["year"])
    if "half" in fields:
        return make_month_period(year, 6 * int(fields["half"]) - 5, 6)
    if "quarter" in fields:
        return make_month_period(year, 3 * int(fields["quarter"]) - 2, 3)
    if "month" in fields:
        month = parse_month(fields["month"])
        return make_month_period(year, month, 1) if month else None
    return make_month_period(year, 1, 12)


@lru_cache(maxsize=4096)
def match_period(text: str) -> Period | None:
    """Return the period that `text` names, alone or as an inclusive range of two periods, or None."""
    if week := re.search(r"\bweek\b.*\b(end(?:ing|ed)|of|starting|beginning) (.*)", text):
        day = match_day(week[2])
        return make_day_period(day, 7, is_last_day=week[1].startswith("end")) if day else None
    if period := _match_single_period(text):
        return period
    for separator in re.finditer(_RANGE_SEPARATOR, text):
        first_text, last = text[: separator.start()], _match_single_period(text[separator.end() :])
        if last is None:
            continue
        # "March to August 2022" states the year only once.
        first = _match_single_period(first_text) or _match_single_period(f"{first_text} {last.start.year}")
        if first and first.start <= last.start:
            return Period(first.start, last.stop)
    return None
