"""A text file or workbook as a grid of text, split into title, header, body and notes."""

import csv
import io
import re
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, dropwhile, groupby, islice, takewhile
from unicodedata import normalize

import numpy as np
import pandas as pd
lazy from python_calamine import CalamineError, CalamineWorkbook

from cenpois_spatial._utils.files import MAX_LISTED_NAMES, ZIP_SIGNATURE, File, FileContent, unpack_file
from cenpois_spatial.errors import DataError, Option, format_values
from cenpois_spatial.readers.header import (
    NUMERIC_CELL,
    SAMPLE_ROW_COUNT,
    Header,
    Row,
    find_header,
    list_nonempty_cells,
)

_MAX_CELLS = 100_000_000
# The signatures of .xlsx and .ods files, and of .xls files.
_WORKBOOK_SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")
# The field separators, in order of precedence.
_SEPARATORS = "\t;|,"
# The line that starts the footer of a WONDER export.
_FOOTER_RULE = "---"
# A worksheet that is over this many times smaller than the largest contains notes, not a table.
_MAX_WORKSHEET_SIZE_RATIO = 5
# A note starts with a footnote mark, a rule or a word such as "Source", or has a colon or over six words.
_NOTE_START = re.compile(r"[*#†‡§]|-{3}|.*:(\s|$)|(\S+\s+){6}|(notes?|sources?|footnotes?)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """A table of text, with the lines above and below it."""

    name: str
    """The file's name, for error messages."""
    body: pd.DataFrame
    """The stripped text of the cells; "" for an empty cell."""
    notes: list[str]
    """The lines below the table."""
    separator: str | None
    """The field separator; None for a workbook."""
    title: list[str]
    """The lines above the table."""
    stored_numbers: frozenset[str]
    """The texts of a workbook's non-integer numeric cells, in which a point is always the decimal mark."""


def read_sheet(file: File | FileContent, encoding: str | None = None, sheet: str | None = None) -> Sheet:
    """Return the table in `file`, or in its worksheet or archive member `sheet`.

    The format is inferred from the content, because WONDER gives its text files the extension `.xls`.
    """
    content = unpack_file(file, sheet)
    file_name, separator, stored_numbers = content.name, None, frozenset[str]()
    if content.has_signature(*_WORKBOOK_SIGNATURES):
        rows, stored_numbers = _read_workbook_rows(content, None if content.member else sheet)
    else:
        rows, separator = _parse_text_rows(content.decode_text(encoding), file_name)
    # Testing the last cell first avoids the join for most rows.
    rows = [row for row in rows if row and (row[-1].strip() or "".join(row).strip())]
    header = find_header(rows, file_name)
    title = [", ".join(list_nonempty_cells(row)) for row in rows[: header.start]]
    if [name.lower() for name in header.names[:2]] == ["", "notes"]:
        rows, header = _drop_row_numbers(rows, header)
    body_end = _find_body_end(rows, header)
    body = _build_body(header.names, rows[header.start : header.end], rows[header.end : body_end], file_name)
    return Sheet(file_name, body, list(map(_join_note, rows[body_end:])), separator, title, stored_numbers)


def _parse_text_rows(text: str, file_name: str) -> tuple[list[Row], str]:
    """Return the rows of delimited `text`, and its separator."""
    stream = io.StringIO(text, newline=None)
    sample = [line for line in islice(stream, SAMPLE_ROW_COUNT) if line.strip()]
    stream.seek(0)
    try:
        separator = _infer_separator(sample)
        rows = list(map(tuple, csv.reader(stream, delimiter=separator, skipinitialspace=True)))
    except csv.Error as error:
        raise DataError(
            f"{file_name} is not a table, or has an unclosed quotation mark.", code="unclosed_quote"
        ) from error
    if rows and any(cell.count("\n") > 1 and separator in cell for cell in rows[-1]):
        raise DataError(
            f"{file_name} has an unclosed quotation mark in the row {format_values(rows[-1], 2)}.",
            code="unclosed_quote",
        )
    return rows, separator


def _infer_separator(lines: list[str]) -> str:
    """Return the separator that splits the longest run of `lines` into equally many fields.

    It is the tab if most lines have one. A WONDER footer is ignored.
    """
    # The rule may be quoted. In the first two lines it is not a footer's.
    footer_start = next((i for i, line in enumerate(lines) if i > 1 and _FOOTER_RULE in line[:5]), None)
    lines = lines[:footer_start]
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"

    def measure_longest_run(separator: str) -> int:
        widths = map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return max((len(list(run)) for width, run in groupby(widths) if width > 1), default=0)

    return max(_SEPARATORS, key=measure_longest_run)


def _read_workbook_rows(content: FileContent, sheet: str | None) -> tuple[list[Row], frozenset[str]]:
    """Return the rows of the worksheet `sheet`, or of the only table, and their `Sheet.stored_numbers`."""
    assert isinstance(content.data, bytes)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        if sheet is not None and sheet not in workbook.sheet_names:
            raise DataError(
                f"{content.name} has no sheet {sheet!r}. Its sheets are "
                f"{format_values(workbook.sheet_names, MAX_LISTED_NAMES)}.",
                code="missing_sheet",
            )
        sheet_names = workbook.sheet_names if sheet is None else [sheet]
        grids = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in sheet_names
        }
    except CalamineError as error:
        raise DataError(
            f"{content.name} contains no table, or is a corrupt or encrypted workbook: {error}.",
            code="unreadable_file",
        ) from error
    # The first column is not counted, because a worksheet of notes may be long but has one column.
    sizes = {name: len(grid) * (len(grid[0]) - 1) if grid else 0 for name, grid in grids.items()}
    tables = [name for name, size in sizes.items() if _MAX_WORKSHEET_SIZE_RATIO * size >= max(sizes.values())]
    if len(tables) > 1:
        raise DataError(
            f"{content.name} has several sheets: {format_values(tables, MAX_LISTED_NAMES)}. Select one with ",
            [Option("sheet"), "."],
            code="ambiguous_sheet",
        )
    grid = grids[tables[0]]
    fractions = {
        cell for cell in chain.from_iterable(grid) if isinstance(cell, float) and not cell.is_integer()
    }
    return [tuple(map(_format_cell, row)) for row in grid], frozenset(map(str, fractions))


def _format_cell(cell: object) -> str:
    """Return the text of a workbook's cell, without the ".0" of an integer or the midnight of a date."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else normalize("NFC", str(cell))


def _drop_row_numbers(rows: list[Row], header: Header) -> tuple[list[Row], Header]:
    """Return the rows and header of a WONDER export that R or pandas saved, without the first column.

    That column numbers every row, including the footer's. R also writes empty cells as NA.
    """
    rows = [tuple("" if cell == "NA" else cell for cell in row[1:]) for row in rows[header.end - 1 :]]
    return [row for row in rows if list_nonempty_cells(row)], Header(0, 1, header.names[1:])


def _join_note(row: Row) -> str:
    """Return a line of notes that was split at its commas, joined again.

    Cells after an empty cell are ignored, because they belong to a column that was filled down.
    """
    cells = dropwhile(lambda cell: not cell, map(str.strip, row))
    return ", ".join(takewhile(bool, cells))


def _find_body_end(rows: list[Row], header: Header) -> int:
    """Return the index of the first row of the WONDER footer or of the trailing notes, or `len(rows)`."""
    for index in range(header.end + 1, len(rows)):
        if rows[index][0] and rows[index][0].lstrip().lower().startswith((_FOOTER_RULE, "dataset:")):
            return index
    column_count = sum(map(bool, header.names))
    end = len(rows)
    while end > header.end and _is_note(rows[end - 1], column_count):
        end -= 1
    return end


def _is_note(row: Row, column_count: int) -> bool:
    """Return True if `row` is one cell of text, or starts like a note and is not a full row with numbers."""
    cells = list_nonempty_cells(row)
    if len(cells) == 1 and column_count > 2 and not NUMERIC_CELL.fullmatch(cells[0]):
        return True
    is_data = len(cells) == column_count and any(map(NUMERIC_CELL.fullmatch, cells))
    return bool(_NOTE_START.match(cells[0])) and not is_data


def _build_body(names: list[str], header_rows: list[Row], rows: list[Row], file_name: str) -> pd.DataFrame:
    """Return `rows` as a table of text with the column `names`, without repetitions of `header_rows`."""
    grid = _drop_repeated_headers(_build_grid(rows, len(names), file_name), header_rows)
    if len(grid) == 0:
        raise DataError(f"{file_name} has a header but no rows.", code="empty_table")
    return pd.DataFrame(_name_columns(*_stack_panels(names, grid)), dtype=object)


def _build_grid(rows: list[Row], width: int, file_name: str) -> np.ndarray:
    """Return the stripped cells as an array of shape (row_count, `width`). Pad short `rows` in place."""
    if width * len(rows) > _MAX_CELLS:
        raise DataError(
            f"{file_name} exceeds the limit of {_MAX_CELLS:,} cells. Remove the columns that are not needed.",
            code="size_limit",
        )
    for index, row in enumerate(rows):
        if len(row) != width:
            if list_nonempty_cells(row[width:]):
                raise DataError(
                    f"In {file_name}, the row that starts with {list_nonempty_cells(row)[0]!r} has more "
                    "fields than the header. Put quotation marks around values that contain the separator.",
                    code="too_many_fields",
                )
            rows[index] = _resize_row(row, width)
    cells = np.fromiter(map(str.strip, chain.from_iterable(rows)), object, width * len(rows))
    return cells.reshape(len(rows), width)


def _resize_row(row: Row, width: int) -> Row:
    return row[:width] + ("",) * (width - len(row))


def _drop_repeated_headers(grid: np.ndarray, header_rows: list[Row]) -> np.ndarray:
    """Return `grid` without copies of `header_rows`, which paginated reports and concatenated files have."""
    width = grid.shape[1]
    for header_row in header_rows:
        cells = [cell.strip() for cell in _resize_row(header_row, width)]
        repeated_rows = np.flatnonzero(grid[:, 0] == cells[0])
        for column in range(1, width):
            repeated_rows = repeated_rows[grid[repeated_rows, column] == cells[column]]
        if len(repeated_rows):
            grid = np.delete(grid, repeated_rows, axis=0)
    return grid


def _stack_panels(names: list[str], grid: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return `names` and `grid` with side-by-side panels stacked vertically, if the table has any.

    Panels repeat the same column names for different areas.
    """
    named_indices = [index for index, name in enumerate(names) if name]
    nonempty_names = [names[index] for index in named_indices]
    panel_count = nonempty_names.count(nonempty_names[0])
    panel_names = nonempty_names[: len(nonempty_names) // panel_count]
    if panel_count == 1 or len(panel_names) == 1 or nonempty_names != panel_names * panel_count:
        return names, grid
    panels = np.split(grid[:, named_indices], panel_count, axis=1)
    if (set(panels[0][:, 0]) & set(panels[1][:, 0])) - {""}:
        return names, grid  # The areas repeat, so the columns hold different measures.
    stacked = np.vstack(panels)
    return panel_names, stacked[(stacked != "").any(axis=1)]


def _name_columns(names: list[str], grid: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of `grid` by unique names, without exact duplicates and unnamed empty columns.

    Columns that share a name are all numbered, so that none is mistaken for the only one of that name.
    """
    columns_by_name: dict[str, list[np.ndarray]] = {}
    numbered_columns = []
    for index, (header_name, cells) in enumerate(zip(names, grid.T, strict=True)):
        name = header_name or f"column_{index + 1}"
        homonyms = columns_by_name.setdefault(name, [])
        if (header_name or cells.any()) and not (homonyms and np.array_equal(homonyms[0], cells)):
            homonyms.append(cells)
            numbered_columns.append((name, len(homonyms), cells))
    columns: dict[str, np.ndarray] = {}
    for name, number, cells in numbered_columns:
        unique_name = f"{name} ({number})" if len(columns_by_name[name]) > 1 else name
        while unique_name in columns:
            unique_name += "_"
        columns[unique_name] = cells
    return columns
