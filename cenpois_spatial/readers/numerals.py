"""Parsing of numbers with thousands separators, decimal commas and percent signs."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from cenpois_spatial.errors import DataError, Option

# The thousands separators that are never decimal marks: spaces and apostrophes.
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'’"
_MISSING_TEXTS = {"", "na", "n/a", "#n/a", "nan", "null"}
# The most digits that a float holds exactly. Longer integers are codes.
_MAX_FLOAT_DIGITS = 15
# The most characters that always fit an int64.
_MAX_INTEGER_LENGTH = 18


def _compile_numeral(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number with the decimal mark `decimal` and the separator `thousands`."""
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_GROUP_SEPARATORS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?\s?%?")


# By decimal mark: the pattern of a number, and its translation to Python's syntax.
_NUMERALS = {".": _compile_numeral(".", ","), ",": _compile_numeral(",", ".")}
_TO_PYTHON_SYNTAX = {
    ".": str.maketrans("−", "-", f",%{_GROUP_SEPARATORS}"),
    ",": str.maketrans("−,", "-.", f".%{_GROUP_SEPARATORS}"),
}
_FULLWIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．", "0123456789.")
_ANY_NUMERAL = re.compile("|".join(numeral.pattern for numeral in _NUMERALS.values()))
# A number such as 1.234, whose mark may separate decimals or thousands.
_AMBIGUOUS_NUMERAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_INTEGER = re.compile(rf"[1-9]\d{{0,2}}(?:[.,{_GROUP_SEPARATORS}]\d{{3}})+")
_NUMERIC_CODE = re.compile(rf"0\d+|\d{{{_MAX_FLOAT_DIGITS + 1},}}")


def convert_numeric_columns(
    table: pd.DataFrame, decimal: str | None, separator: str | None, stored_numbers: Collection[str] = ()
) -> pd.DataFrame:
    """Return a `table` of text with its numeric columns converted to numbers.

    Columns of codes with leading zeros, and of counts among markers, stay text. If `decimal` is None, the
    decimal mark is inferred from the column, then from the other columns, then from the file's field
    `separator` (None for a workbook). `stored_numbers` are the texts of a workbook's numeric cells, which
    are no evidence of how its text cells are written.
    """
    if decimal not in (None, *_NUMERALS):
        raise DataError(Option("decimal"), f" must be '.' or ',', not {decimal!r}.", code="invalid_argument")
    factorized = {name: _factorize_text(table[name]) for name in table.columns}
    text_cells = {
        name: [text for text in uniques if text not in stored_numbers]
        for name, (_, uniques) in factorized.items()
    }
    column_marks = {name: _infer_decimal_marks(texts) for name, texts in text_cells.items()}
    file_marks = set().union(*column_marks.values())
    columns = {}
    for name, (codes, uniques) in factorized.items():
        marks = {decimal} if decimal else column_marks[name] or file_marks
        is_inferred_from_file = not decimal and len(column_marks[name]) != 1
        if is_inferred_from_file and (example := _find_ambiguous_number(text_cells[name], marks, separator)):
            raise DataError(
                f"In column {name!r}, points and commas could mark decimals or thousands, as in {example}. "
                "Specify the decimal mark with ",
                [Option("decimal", "."), " or ", Option("decimal", ","), "."],
                code="ambiguous_decimal_mark",
            )
        mark = next(iter(marks)) if len(marks) == 1 else "."
        columns[name] = _convert_values(uniques, mark, stored_numbers)[codes]
    return pd.DataFrame(columns)


def _find_ambiguous_number(texts: list[str], marks: set[str], separator: str | None) -> str | None:
    """Return one of `texts` whose value the decimal `marks` and the `separator` leave open, or None."""
    punctuated = [text for text in texts if ("." in text or "," in text) and _ANY_NUMERAL.fullmatch(text)]
    if len(marks) == 2 and len(_infer_decimal_marks(punctuated)) == 2:
        return punctuated[0]
    ambiguous = [text for text in punctuated if _AMBIGUOUS_NUMERAL.fullmatch(text)]
    if not ambiguous:
        return None
    example_with_point = next((text for text in ambiguous if "." in text), None)
    large_integer_count = sum(len(text) > 3 and text.isdigit() for text in texts)
    if example_with_point and marks != {","} and 2 * large_integer_count > len(texts):
        return example_with_point  # Such as 147.079 among integers of four or more digits.
    if len(marks) == 1:
        return None
    # Semicolon-separated files and the text cells of workbooks occur with either decimal mark.
    if marks or separator == ";":
        return ambiguous[0]
    return example_with_point if separator is None else None


def _factorize_text(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index among the unique texts of `column`, and those texts with ASCII digits."""
    codes, uniques = pd.factorize(column.to_numpy())
    texts = [text if text.isascii() else text.translate(_FULLWIDTH_TO_ASCII) for text in uniques]
    return codes, np.array(texts, dtype=object)


def _infer_decimal_marks(texts: list[str]) -> set[str]:
    """Return each decimal mark that one of `texts` needs to be a number; none if most are not numbers."""
    marks: set[str] = set()
    non_numeric_count = 0
    for text in texts:
        if not text.isdigit():
            valid_marks = [mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(text)]
            if not valid_marks:
                non_numeric_count += 1
            elif len(valid_marks) == 1:
                marks.add(valid_marks[0])
    return marks if 2 * non_numeric_count <= len(texts) else set()


def _convert_values(texts: np.ndarray, decimal: str, stored_numbers: Collection[str]) -> np.ndarray:
    """Return `texts` as integers or floats. If some are words or codes, return text in Python's syntax."""
    numeral, translation = _NUMERALS[decimal], _TO_PYTHON_SYNTAX[decimal]

    def normalize_number(text: str) -> str | None:
        if text in stored_numbers:
            return text
        return text.translate(translation) if numeral.fullmatch(text) else None

    numbers = list(map(normalize_number, texts))
    has_words = any(
        number is None and text.lower() not in _MISSING_TEXTS
        for text, number in zip(texts, numbers, strict=True)
    )
    if has_words or any(map(_NUMERIC_CODE.fullmatch, texts)):
        values = [
            number if number and not text.endswith("%") else text or np.nan
            for text, number in zip(texts, numbers, strict=True)
        ]
        return np.array(values, dtype=object)
    if all(
        number and number.lstrip("-").isdigit() and len(number) <= _MAX_INTEGER_LENGTH for number in numbers
    ):
        return np.array(numbers, dtype=np.int64)
    return np.array([number or "nan" for number in numbers], dtype=float)


def parse_counts(cells: Iterable[object]) -> np.ndarray:
    """Return the non-negative integers in `cells` as floats, with NaN for any other cell.

    A point or a comma before three digits is always a thousands separator.
    """
    codes, uniques = pd.factorize(np.asarray(cells, dtype=object), use_na_sentinel=False)
    return np.array([_parse_count(str(value)) for value in uniques], dtype=float)[codes]


def _parse_count(text: str) -> float:
    """Return the integer in `text`, which may be grouped, in exponent form or end in ".0", or else NaN."""
    if text.isdecimal() and len(text) <= _MAX_FLOAT_DIGITS:
        return float(text)
    if _GROUPED_INTEGER.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?\d\d?", text):
        return float(text) if float(text).is_integer() else np.nan
    match = re.fullmatch(r"(\d.*?)[.,]0{1,2}", text)
    return _parse_count(match[1]) if match else np.nan
