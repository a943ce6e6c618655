"""In-memory files for the tests of the readers."""

import io
import zipfile

import openpyxl

import cenpois_spatial as cp


def build_zip(members):
    """Return the bytes of a zip archive with the content in `members`, by name."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def build_workbook(*rows):
    """Return a binary file object with an Excel workbook of `rows`."""
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    return io.BytesIO(buffer.getvalue())


def read_columns(text):
    """Return the result of `read_table` for `text`, as a list for each column."""
    return cp.read_table(io.StringIO(text)).to_dict("list")
