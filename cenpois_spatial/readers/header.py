"""Detection of a sheet's header rows, and their combination into one name per column."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

from cenpois_spatial.errors import DataError
from cenpois_spatial.schema.roles import ColumnRole, has_role

# Unlike lists, tuples of strings are not tracked by the garbage collector.
type Row = tuple[str, ...]

# The number of leading rows from which the header and the separator are inferred.
SAMPLE_ROW_COUNT = 300
NUMERIC_CELL = re.compile(r"[-+]?[\d.,]+")
_MAX_HEADER_ROWS = 4
# The number of rows, from a possible header row on, whose cells show which columns are numeric.
_LOOKAHEAD_ROW_COUNT = 50
# A longer cell is a sentence, not the name of a group of columns.
_MAX_GROUP_NAME_LENGTH = 60
_YEAR_CELL = re.compile(r"(19|20)\d\d")
# Text that takes the place of a number in a data row.
_PLACEHOLDER_CELL = re.compile(
    r"[\W\d_]+|n/?[adrs]|s|sd|supp?r?\.?|x+|nan|null|none"
    r"|.*(supp?ress?ed|withh|missing|not |no data|unreliable|than|fewer).*",
    re.IGNORECASE,
)
# Lower header cells that are only a unit, such as "(n)" and "Total", and so need the cell above.
_UNIT_PREFIXES = ("(", "%", "#")
_UNIT_NAMES = ("n", "no.", "number", "count", "total")


@dataclass(frozen=True)
class Header:
    """The header of a sheet, which occupies `rows[start:end]`."""

    start: int
    end: int
    names: list[str]
    """One name per column; "" for a column without one."""


def list_nonempty_cells(row: Row) -> list[str]:
    """Return the stripped cells of `row` that are not empty."""
    return [text for cell in row if (text := cell.strip())]


def find_header(rows: list[Row], file_name: str) -> Header:
    """Return the header: the first full row of `rows`, combined with any adjacent header rows."""
    sample = [tuple(" ".join(cell.split()) for cell in row) for row in rows[:SAMPLE_ROW_COUNT]]
    start = _find_first_full_row(sample, file_name)
    if start >= 2 and _is_header_continuation(sample, start - 1) and _is_group_row(sample[start - 2]):
        start -= 1  # Neither header row is full, so the first full row is data.
    if _has_data_values(sample[start]):
        raise DataError(
            f"{file_name} has no header: its first full row contains numbers. Give every column a name.",
            code="missing_header",
        )
    end = start + 1
    while end - start < _MAX_HEADER_ROWS and _is_header_continuation(sample, end):
        end += 1
    names = sample[end - 1]
    for index in reversed(range(max(end - _MAX_HEADER_ROWS, 0), end - 1)):
        if index < start and not (_is_group_row(sample[index]) and any(_flag_ambiguous_names(names))):
            break
        start, names = min(start, index), _merge_header_rows(sample[index], names)
    if end < len(sample) and not any(map(str.isalnum, "".join(sample[end]))):
        end += 1  # A horizontal rule, or dashes in place of units.
    return Header(start, end, list(names))


def _find_first_full_row(rows: list[Row], file_name: str) -> int:
    """Return the index of the first row that has at least the modal number of non-empty cells."""
    widths = [len(list_nonempty_cells(row)) for row in rows]
    width_counts = Counter(width for width in widths if width > 1)
    if not width_counts:
        raise DataError(
            f"{file_name} contains no table of two or more columns separated by commas, semicolons or tabs.",
            code="no_table",
        )
    modal_width = width_counts.most_common(1)[0][0]
    for index, (row, width) in enumerate(zip(rows, widths, strict=True)):
        has_unnamed_index = width == modal_width - 1 > 1 and not row[0]
        if (width >= modal_width or has_unnamed_index) and not row[0].startswith("# "):
            return index
    return len(rows) - 1


def _has_data_values(row: Row) -> bool:
    """Return True if `row` starts with a number, or contains a number that is not a year."""
    numbers = [cell for cell in list_nonempty_cells(row) if NUMERIC_CELL.fullmatch(cell)]
    return bool(NUMERIC_CELL.fullmatch(row[0])) or not all(map(_YEAR_CELL.fullmatch, numbers))


def _is_group_row(row: Row) -> bool:
    """Return True if `row` may name groups of columns, unlike a title, which has only its first cell."""
    if any(len(cell) > _MAX_GROUP_NAME_LENGTH or cell.endswith(":") for cell in row):
        return False
    return any(row[1:]) and (not row[0] or len(row) > 2) and not _has_data_values(row)


def _is_header_continuation(rows: list[Row], index: int) -> bool:
    """Return True if `rows[index]` continues the header: it has names, not data, in the numeric columns."""
    if index >= len(rows):
        return False
    row = rows[index]
    later_rows = [
        later_row for later_row in rows[index + 1 : index + _LOOKAHEAD_ROW_COUNT] if later_row != row
    ]
    names = set()
    for cell, *cells_below in zip_longest(row, *later_rows, fillvalue=""):
        numbers_below = [text for text in cells_below if NUMERIC_CELL.fullmatch(text)]
        if cell and numbers_below:
            if cell in cells_below or not _is_column_name(cell, numbers_below):
                return False
            names.add(cell)
    if not names:
        return False
    first_cell, cell_above = row[0], rows[index - 1][0]
    return (
        first_cell in ("", cell_above)
        or has_role(first_cell, ColumnRole.ROW_KEY)
        or (not cell_above and len(names) > 1)
    )


def _is_column_name(cell: str, numbers_below: list[str]) -> bool:
    """Return True if `cell` is a name for `numbers_below`, not a number or a marker of a suppressed count."""
    is_year_name = bool(_YEAR_CELL.fullmatch(cell)) and not all(map(_YEAR_CELL.fullmatch, numbers_below))
    return is_year_name or cell in ("%", "#") or not _PLACEHOLDER_CELL.fullmatch(cell)


def _flag_ambiguous_names(row: Row) -> list[bool]:
    """Return, up to the last non-empty cell of `row`, whether each is duplicated, empty or a year."""
    name_counts = Counter(row)
    width = max((index + 1 for index, cell in enumerate(row) if cell), default=0)
    return [name_counts[cell] > 1 or not cell or bool(_YEAR_CELL.fullmatch(cell)) for cell in row[:width]]


def _merge_header_rows(upper_row: Row, lower_row: Row) -> Row:
    """Return the names of `lower_row`, prefixed by their group's in `upper_row` if they are ambiguous.

    A merged cell has its text in its leftmost column, so a group extends to the next non-empty cell.
    """
    names, group_name = [], ""
    for upper_cell, lower_cell, is_ambiguous in zip_longest(
        upper_row, lower_row, _flag_ambiguous_names(lower_row), fillvalue=""
    ):
        group_name = upper_cell or group_name
        if lower_cell in ("", upper_cell):
            names.append(upper_cell)
        elif is_ambiguous or lower_cell.startswith(_UNIT_PREFIXES) or lower_cell.lower() in _UNIT_NAMES:
            names.append(f"{group_name} {lower_cell}".strip())
        else:
            names.append(lower_cell)
    return tuple(names)
