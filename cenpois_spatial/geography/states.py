"""The states and territories, by FIPS code, postal code, name or newspaper abbreviation."""

from collections.abc import Iterable
from functools import cache

from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.geography.name_keys import make_name_key

type States = str | int | Iterable[str | int]

# Each entry has a FIPS code, a postal code, and the name followed by its other spellings.
_STATE_TABLE = """\
01 AL Alabama/Ala; 02 AK Alaska; 04 AZ Arizona/Ariz; 05 AR Arkansas/Ark; 06 CA California/Calif
08 CO Colorado/Colo; 09 CT Connecticut/Conn; 10 DE Delaware/Del
11 DC District of Columbia/Washington DC/Dist of Columbia; 12 FL Florida/Fla; 13 GA Georgia; 15 HI Hawaii
16 ID Idaho; 17 IL Illinois/Ill; 18 IN Indiana/Ind; 19 IA Iowa; 20 KS Kansas/Kan/Kans; 21 KY Kentucky
22 LA Louisiana; 23 ME Maine; 24 MD Maryland; 25 MA Massachusetts/Mass; 26 MI Michigan/Mich
27 MN Minnesota/Minn; 28 MS Mississippi/Miss; 29 MO Missouri; 30 MT Montana/Mont; 31 NE Nebraska/Neb/Nebr
32 NV Nevada/Nev; 33 NH New Hampshire; 34 NJ New Jersey; 35 NM New Mexico/N Mex; 36 NY New York
37 NC North Carolina; 38 ND North Dakota/N Dak; 39 OH Ohio; 40 OK Oklahoma/Okla; 41 OR Oregon/Ore/Oreg
42 PA Pennsylvania/Penn; 44 RI Rhode Island; 45 SC South Carolina; 46 SD South Dakota/S Dak
47 TN Tennessee/Tenn; 48 TX Texas/Tex; 49 UT Utah; 50 VT Vermont; 51 VA Virginia; 53 WA Washington/Wash
54 WV West Virginia/W Va; 55 WI Wisconsin/Wis/Wisc; 56 WY Wyoming/Wyo; 60 AS American Samoa; 66 GU Guam
69 MP Northern Mariana Islands; 72 PR Puerto Rico; 78 VI US Virgin Islands/Virgin Islands"""
_ENTRIES = [entry.split(" ", 2) for line in _STATE_TABLE.splitlines() for entry in line.split("; ")]
# Wyoming's code. The codes of the territories are higher.
_LAST_STATE_CODE = "56"

STATE_NAMES = {code: names.split("/")[0] for code, _, names in _ENTRIES}
POSTAL_CODES = {code: postal_code for code, postal_code, _ in _ENTRIES}
STATES_AND_DC = tuple(code for code in STATE_NAMES if code <= _LAST_STATE_CODE)
PUERTO_RICO = "72"
# The states of the bundled map.
MAPPED_STATES = (*STATES_AND_DC, PUERTO_RICO)


def parse_state_code(value: object) -> str | None:
    """Return the two-digit FIPS code of a state or territory in any spelling, or None."""
    return _index_state_codes().get(make_name_key(str(value).strip().removesuffix(".0")).zfill(2))


def parse_state_codes(states: States) -> list[str]:
    """Return the FIPS codes of one or several `states`. Raise a `DataError` unless all are on the map."""
    requested = [states] if isinstance(states, str) or not isinstance(states, Iterable) else list(states)
    codes = [parse_state_code(state) or "" for state in requested]
    unknown = [state for state, code in zip(requested, codes, strict=True) if code not in MAPPED_STATES]
    if unknown or not requested:
        raise DataError(
            Option("states"),
            f" names {format_values(map(repr, unknown)) or 'nothing'}, but the bundled map has the "
            "50 states, DC and Puerto Rico. Pass names, postal codes or FIPS codes, as in ",
            [Option("states", ["Ohio", "PA", 54]), "."],
            code="unknown_state",
        )
    return codes


@cache
def _index_state_codes() -> dict[str, str]:
    """Return the FIPS code for the name key of every spelling of a state."""
    codes_by_key: dict[str, str] = {}
    for code, postal_code, names in _ENTRIES:
        name = STATE_NAMES[code]
        spellings = [code, postal_code, *names.split("/"), f"{name} State", f"State of {name}"]
        codes_by_key |= dict.fromkeys(map(make_name_key, spellings), code)
    return codes_by_key
