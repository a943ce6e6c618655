"""Normalisation of column names."""

import re
from functools import lru_cache

# The boundaries in "NumberTested" and "FIPSCode". The plural in "EBLLs" is not one.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def to_snake_case(name: object) -> str:
    """Return `name` as an identifier for formulas: "2013 Urbanization" becomes `urbanization_2013`."""
    return _convert_to_snake_case(str(name))


@lru_cache(maxsize=1024)
def _convert_to_snake_case(name: str) -> str:
    identifier = "_".join(re.findall(r"[^\W_]+", name.lower().replace("'", "")))
    return re.sub(r"^(\d+)_(.+)", r"\2_\1", identifier)


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Return the form of `name` that role patterns match: snake case, with camel case split into words."""
    return to_snake_case(_CAMEL_CASE_BOUNDARY.sub(" ", name))
