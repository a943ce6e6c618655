"""The table of column roles: what the name of a column says about its contents.

Patterns are matched against `normalize_column_name(name)`, such as `number_tested` for "NumberTested". In a
pattern a space is an optional word separator, so "person years" matches `person_years` and `personyears`.
A name can have several roles. Inference from the values of a column belongs to the package for its subject.
"""

import re
from collections.abc import Iterable
from enum import auto
from functools import lru_cache

from cenpois_spatial.schema.names import normalize_column_name, to_snake_case
from cenpois_spatial.schema.pattern_enum import PatternEnum


def _match_substring(*alternatives: str) -> str:
    """Return a pattern for any of `alternatives` anywhere in a name, even inside a word."""
    return f"(?:{'|'.join(alternatives)})".replace(" ", "_?")


def _match_words(*alternatives: str) -> str:
    """Return a pattern for any of `alternatives` as whole words. Digits may follow, as in `cases2019`."""
    return rf"(?<![^_]){_match_substring(*alternatives)}(?![^\W\d_])"


def _match_name(*alternatives: str) -> str:
    """Return a pattern for any of `alternatives` as the entire name."""
    return f"^{_match_substring(*alternatives)}$"


# Fragments that several roles share.
_RATE = "rates?|average|avg|mean|percent|percentage|pct|ratio|proportion|prevalence"
_DERIVED_MEASURE = rf"{_RATE}|percent\w*|adjusted|adj|share|median"
_COUNTY = r"count(y|ies)|cnty|cty|parish|borough|^co (fips|code|name)? \d*$"
_COUNTY_CODE = f"{_COUNTY}|fips|geo id|st co|location id"
_CODE_SUFFIX = r" \d* (fips|fp|ansi)? (code|cd|id|num|number)? \d*"
_STATE_NAME = r"state|^st (name|abbr|abbrev|usps)? \d*$|usps|postal|locat|jurisd|area|geo|^name \d*$"
_NON_COUNTY_PLACE = "town|city|municipality|zip|zcta|tract|seat|school|hospital|facility|district"
_COUNTY_CLASS = "urbanization|border|metro"
_TIME_UNIT_PREFIX = "((mmwr|epi|iso|calendar|fiscal|report|reporting|death|birth|onset|year|yr) )?"
_TIME_UNIT_SUFFIX = "( (no|num|number|code|id|index|name|of (year|death|birth|onset|diagnosis|report)))?"


class ColumnRole(PatternEnum):
    """A meaning that a column name can have, with the `pattern` that recognises it."""

    # fmt: off
    # Standard columns. The value of each of these roles is the name that readers give to the column.

    FIPS = auto(), _match_name(
        r"(county|cnty|co|st co|st cnty|state county)? (fips|geo id) \d* (county)? (code|txt)? \d*",
        r"(county (code|id)|st cnty) \d*",
    )
    STATE_FIPS = auto(), _match_name("state (fips|fp)( code)?", "fips state( code)?", "state code")
    YEAR = auto(), _match_name("year( of (birth|death|diagnosis))?|yr|period|yearly july 1st estimates")
    AGE = auto(), _match_name(
        r"((single|five|ten) year |infant )?ages?( (groups?|grp|band|cat|category|range))?"
        r"( of mother)?(_\d+| year)?"
    )
    SEX = auto(), _match_name("sex|gender")
    RACE = auto(), _match_name(r"(mothers )?(single |bridged |single multi )?race(_\d+| ethnicity)?")
    POPULATION = auto(), _match_name(
        r"(total |resident )?(population|pop)( (estimate|est|total))?( \d{4})?", "person years"
    )
    EXPECTED = auto(), _match_name("expected( (counts?|deaths|cases))?")

    # The unit of an exposure. `years_at_risk` and `children_tested` each have two of these roles, of which
    # the earlier applies.

    PERSON_TIME = auto(), _match_words(
        r"[a-z]*person (years?|yrs?|time|months?|weeks?|days?)",
        "pys?|pyrs?|pyears|exposure|(time|years|months|weeks|days) at risk",
    )
    EVENT_DENOMINATOR = auto(), _match_words(
        "(n|num|tot|total|live|still)?(births?|deliver(y|ies)|pregnancies|deaths?|cases?|visits?|admissions?"
        "|discharges?|test(s|ed|ing)?|screen(s|ed|ings?)?|exam(s|ined|inations?)?|sample[sd]?|trials?)"
    )
    HEAD_COUNT = auto(), _match_words(
        "(n|tot|total|sub|res|est)?pop(ulation|n)?s?(est|estimates?|tot|total|size)?",
        "(n|num|tot|total)?(residents|inhabitants|persons|people|children|adults|women|men|students|members)",
        "enrolled|enrollees|enrollment|beneficiaries|at risk",
    )
    PERSON_YEARS = auto(), _match_words(  # The PERSON_TIME names that state the unit as years.
        "[a-z]*person (years?|yrs?)|pys?|pyrs?|pyears|years at risk"
    )
    SIZE = auto(), _match_name(r"((n|size|total|estimate) )+\d*")  # Could count people or events.
    SCALED = auto(), _match_substring(  # "Population (thousands)"
        "thousands?|millions?", "(^|_)(in_|x)?1? 000s(_|$)", "(^|_)(in_|x )1 000(_|$)"
    )

    # Counts and their denominators.

    EVENT_COUNT = auto(), _match_words(
        "deaths?|cases?|events|observed|admissions|visits|hospitali[sz]ations|positives?|confirmed|elevated",
        "eblls?|numerator|overdoses|incidents|diagnoses|infections|fatalities|suicides|homicides|crashes",
        "injuries|preterm|lbw|low birth weight|teen births",
    )
    GENERIC_COUNT = auto(), _match_words("counts?|number|num|n|freq|frequency")
    BIRTHS = auto(), _match_words("births|deliveries|pregnancies")
    BIRTH_OUTCOME = auto(), _match_words(  # Events whose denominator is births.
        "infant|neonatal|postneonatal|perinatal|fetal|maternal|preterm|lbw|low birth weight"
    )
    DEATHS = auto(), _match_substring("death|died|dead|fatal|mortal")
    RECURRENT_EVENT = auto(), _match_substring(  # One person can have many.
        "visit|prescri|claim|days|dose|test|call|encounter|admission|consult|trip|pill|contact"
    )
    SPECIFIC_DENOMINATOR = auto(), _match_words(  # A denominator other than the resident population.
        "tested|tests?|screened|screenings?|denominator|denom|at risk|sample size|trials",
        "enrolled|enrollees|enrollment|beneficiaries|members|eligible",
    )
    RESIDENT_POPULATION = auto(), _match_words("population|pop|residents")
    OVERALL_COUNT = auto(), _match_words("total|all")
    SUBGROUP_COUNT = auto(), _match_words(
        "(fe)?males?|(wo)?men|white|black|asian|hispanic|ages?|aged|under|over"
    )
    NON_COUNT = auto(), _match_words(  # Metadata and uncertainty, even beside a word such as "deaths".
        "per|expected|date|cause of|place of|rank|trend|code|flag|fips",
        "ci|lcl|ucl|interval|error|se|moe|lower|upper",
    )

    # Measures: numbers that describe a row and do not identify it.

    RATE = auto(), _match_words(_RATE)
    DERIVED_MEASURE = auto(), _match_words(_DERIVED_MEASURE)
    YEARLY_AVERAGE = auto(), _match_substring(
        r"(average|avg|mean)_(\w*_)?(annual|yearly|(per|a)_year)(_|$)",
        "(^|_)(annual|yearly)_(average|avg|mean)",
    )
    NON_EVENT_MEASURE = auto(), _match_words("rates?|percent|change|population|ages?|income")
    COUNT_OR_RATE = auto(), _match_words("all|total|deaths|cases|counts?|rates?")
    INCIDENCE_RATE = auto(), _match_words("rate|incidence")
    RATE_ANNOTATION = auto(), _match_substring("trend|lower|upper|error")
    NON_KEY = auto(), _match_words(  # The columns of a table of totals that do not select its cells.
        "population|pop|expected|exposure|rates?|percent|pct|^(notes?|source fips)$"
    )
    CLASS_CODE = auto(), _match_words(  # Numbers that stand for categories.
        "code|class|category|cat|type|region|division|rucc|ruca|uic|id|urbanization"
    )

    # Strata. These are wider than the standard columns: `mother_age_recode` is an AGE_STRATUM.

    AGE_STRATUM = auto(), _match_words("age(s|d|g|gp|gr|grp|groups?|cat|category|band|class|range)?")
    NON_AGE = auto(), _match_words(  # Measures, and other quantities that come in bands.
        _DERIVED_MEASURE,
        r"gestation\w*|income|poverty|bmi|weight|distance|size|score|hours?|temp\w*|counts?|cases|deaths",
    )
    SEX_STRATUM = auto(), _match_words("(sex|gender)(code|group|cat)?")
    RACE_STRATUM = auto(), _match_words(r"race(s|eth\w*|code|group|cat)?")
    HISPANIC_ORIGIN_STRATUM = auto(), _match_words("hisp|hispanic(origin)?|ethnicity|ethnic|^origin$")
    NON_CENSUS_STRATUM = auto(), _match_substring(  # Subpopulations that the Census county files lack.
        "education|marital|veteran|occupation|industry|insurance|payer|income (group|level)|nativity",
        r"birthplace|pregnan|vaccin\w* status|infant",
    )
    CAUSE = auto(), _match_substring(
        "cause|icd|cancer (site|type)|injury (intent|mechanism)|drug alcohol",
        "^(intent|disease|diagnosis|outcome)$",
    )

    # Time. A *_UNIT name is just that unit. A *_CANDIDATE holds times only if its values agree. A *_HINT
    # resolves the ambiguous labels of a column that is known to hold times.

    YEAR_UNIT = auto(), _match_name(f"{_TIME_UNIT_PREFIX}(year|yr|yy|fy){_TIME_UNIT_SUFFIX}")
    QUARTER_UNIT = auto(), _match_name(f"{_TIME_UNIT_PREFIX}(quarter|qtr){_TIME_UNIT_SUFFIX}")
    MONTH_UNIT = auto(), _match_name(f"{_TIME_UNIT_PREFIX}(month|mon|mo|mth){_TIME_UNIT_SUFFIX}")
    WEEK_UNIT = auto(), _match_name(f"{_TIME_UNIT_PREFIX}(week|wk){_TIME_UNIT_SUFFIX}")
    YEAR_CANDIDATE = auto(), _match_words("years?|yr|period|season|time (frame|period)?")
    QUARTER_CANDIDATE = auto(), _match_words("quarter|qtr")
    MONTH_CANDIDATE = auto(), _match_words("(year)?months?")
    WEEK_CANDIDATE = auto(), _match_words("(epi|mmwr)?weeks?")
    DATE_CANDIDATE = auto(), _match_name(
        "(date|day)( of (death|onset|diagnosis))?", "(death|onset|diagnosis|event|report) date"
    )
    TIME_STRATUM = auto(), _match_words(  # Separates rows in time, with or without a calendar.
        "years?|yr|date|day|time|period|wave|round|phase|era|quarter|month|week"
    )
    CYCLIC_TIME = auto(), _match_substring("day of (the )?week|week_day|(time|hour) of day")
    NON_TIME = auto(), _match_words(  # "Years of life lost", "Five-Year Age Groups", "Year Code"
        r"ages?|old|gestation\w*|person|per|lost|life|rate|trend|code|care|urbanization"
    )
    FILE_DATE = auto(), _match_substring(  # The date of the file, not of the events.
        "as of|updat|extract|creat|publish|releas|refresh|revis|vintage|version"
    )
    BIRTH_DATE = auto(), _match_words(  # Describes a cohort, not the period of its events.
        "dob|born|birth date|date of birth"
    )
    YEAR_HINT = auto(), _match_substring("year")
    QUARTER_HINT = auto(), _match_substring("quarter|qtr")
    MONTH_HINT = auto(), _match_substring("month")
    WEEK_HINT = auto(), _match_substring("week")
    DATE_HINT = auto(), _match_substring("date")
    PERIOD_HINT = auto(), _match_substring("months|period|time")
    END_HINT = auto(), _match_substring("(?<!cal)end")
    MMWR_HINT = auto(), _match_substring("mmwr")
    ISO_HINT = auto(), _match_words("iso(year|week|wk)*")
    PERIOD_START = auto(), _match_name(
        "(start|begin|from|first) (date|year|day)", "(date|year|period) (start|from)"
    )
    PERIOD_END = auto(), _match_name("(end|to|last) (date|year|day)", "(date|year|period) (end|to)")

    # Areas. Shapefiles run words together (STCOFIPS), so most of these match substrings.

    AREA_LABEL = auto(), _match_name(
        r"(area |place )?name( lsad| en)? \d*",
        "(county|cnty|town|district|municipality|city)( (name|nam|nm))?",
    )
    STATE_LABEL = auto(), _match_name("state( (name|nam|abbr))?", r"st usps\d*")
    STATE_CODE = auto(), _match_name(f"(fips|ansi)? (state|st){_CODE_SUFFIX}")
    STATE_NAME_CANDIDATE = auto(), _match_substring(_STATE_NAME)
    STATE_CANDIDATE = auto(), _match_substring("^st|fips|ansi", _STATE_NAME)
    COUNTY_CANDIDATE = auto(), _match_substring(_COUNTY)
    COUNTY_CODE_CANDIDATE = auto(), _match_substring(_COUNTY_CODE)
    COUNTY_PART_CODE = auto(), _match_name(  # The last three digits of a FIPS code.
        f"(fips|ansi)? (county|cnty|cty|co|parish)?{_CODE_SUFFIX}"
    )
    NON_COUNTY_PLACE = auto(), _match_substring(_NON_COUNTY_PLACE)
    PLACE = auto(), _match_name(
        f"(health|census)?( ({_COUNTY_CODE}|{_NON_COUNTY_PLACE}|region|area|zone|place|location|geography"
        f"|jurisdiction|community|neighbou?rhood|name))+{_CODE_SUFFIX}"
    )
    SUBSTATE_PLACE = auto(), _match_substring(
        "fips|geo id|county|tract|block|zip|zcta|town|city|place|municipal|district"
    )
    AREA_ATTRIBUTE = auto(), _match_substring(  # Determined by the county.
        _COUNTY_CLASS, "region|division|^(msa|msa code|(state |source )?fips)$"
    )
    COUNTY_CLASS = auto(), _match_substring(_COUNTY_CLASS, "msa")

    # The layout of a spreadsheet.

    ROW_KEY = auto(), _match_name(  # The usual first cell of a header row.
        "(county|state|fips|geography|geo id|id|area|name|town|zone|region|year)( (name|code|fips|id))?"
    )
    ROW_GROUP = auto(), _match_name(  # Often written only on the first row of each group.
        "(county|parish|state|fips|year|geography|jurisdiction)( (name|fips))?"
    )

    # The columns and query parameters of CDC WONDER exports.

    WONDER_COUNTY = auto(), _match_name("(residence |occurrence )?county( of residence)?")
    WONDER_STATE = auto(), _match_name("(residence |occurrence )?states?( of residence| and puerto rico)?")
    WONDER_PLACE = auto(), _match_substring("state|count(y|ies)|region|division")
    WONDER_TIME = auto(), _match_name(
        r"(mmwr )?(years?|months?|weeks?|year month|year week)( of_\w+| reported)?"
    )
    WONDER_RATE_OPTION = auto(), _match_substring(  # Configures rates, and does not filter rows.
        "rate|standard|adjust|population"
    )
    WONDER_MEASURE = auto(), _match_substring(
        "rate|percent|average|interval|error|deviation|population|of total|^notes$|^column_"
    )
    # fmt: on


_STANDARD_ROLES = (
    ColumnRole.FIPS,
    ColumnRole.STATE_FIPS,
    ColumnRole.YEAR,
    ColumnRole.AGE,
    ColumnRole.SEX,
    ColumnRole.RACE,
    ColumnRole.POPULATION,
    ColumnRole.EXPECTED,
)
_TIME_UNIT_ROLES = frozendict(
    year=ColumnRole.YEAR_UNIT,
    quarter=ColumnRole.QUARTER_UNIT,
    month=ColumnRole.MONTH_UNIT,
    week=ColumnRole.WEEK_UNIT,
)


def has_role(name: object, *roles: ColumnRole) -> bool:
    """Return whether the column name `name` has any of `roles`."""
    return _find_role(str(name), roles) is not None


@lru_cache(maxsize=8192)
def _find_role(name: str, roles: tuple[ColumnRole, ...]) -> ColumnRole | None:
    normalized_name = normalize_column_name(name)
    return next((role for role in roles if re.search(role.pattern, normalized_name)), None)


def infer_column_role(name: object) -> str | None:
    """Return the standard name for the column `name`, such as "sex" for "Gender", or None if it has none.

    The result equals a `ColumnRole`, but is a plain string so that it can name a column.
    """
    role = _find_role(str(name), _STANDARD_ROLES)
    return role.value if role else None


def infer_time_unit(name: object) -> str | None:
    """Return "year", "quarter", "month" or "week" if `name` is a name for that unit, and otherwise None."""
    return next((unit for unit, role in _TIME_UNIT_ROLES.items() if has_role(name, role)), None)


def is_yearly_average(name: object) -> bool:
    """Return whether `name` describes a count that is averaged over years, as "Average Annual Count" does."""
    is_other_measure = has_role(name, ColumnRole.NON_EVENT_MEASURE) or "%" in str(name)
    return has_role(name, ColumnRole.YEARLY_AVERAGE) and not is_other_measure


def map_standard_names(names: Iterable[str]) -> dict[str, str]:
    """Return the standard name of each column in `names` that can take it without ambiguity.

    Of several columns with one role, only the one that already spells the standard name takes it.
    """
    names_by_role: dict[str, list[str]] = {}
    for name in names:
        if role := infer_column_role(name):
            names_by_role.setdefault(role, []).append(name)
    standard_names = {}
    for role, candidates in names_by_role.items():
        preferred = [name for name in candidates if to_snake_case(name) == role] or candidates
        if len(preferred) == 1:
            standard_names[preferred[0]] = role
    return standard_names
