"""The base class of the tables of patterns."""

from enum import StrEnum
from typing import Self


class PatternEnum(StrEnum):
    """A string enumeration whose members are declared as `NAME = auto(), pattern`."""

    pattern: str
    """The regular expression that recognises the member."""

    def __new__(cls, value: str, pattern: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.pattern = value, pattern
        return member
