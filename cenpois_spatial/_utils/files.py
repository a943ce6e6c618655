"""The content of a file that is given as a path or a file object, and may be compressed."""

import gzip
import io
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any
from unicodedata import normalize

lazy from bs4 import UnicodeDammit

from cenpois_spatial.errors import DataError, Option, format_values

type File = str | PathLike[str] | IO[Any]

# The limit on a file's size after decompression.
MAX_BYTES = 500_000_000
ZIP_SIGNATURE = b"PK\x03\x04"
GZIP_SIGNATURE = b"\x1f\x8b"
# The maximum number of sheet, layer, column or member names in an error message.
MAX_LISTED_NAMES = 12
_CHUNK_BYTES = 2**24
# The maximum number of nested archives. A .csv.gz within a .zip has two.
_MAX_ARCHIVE_DEPTH = 3
# The encodings of text that has no byte-order mark, in order of precedence.
_DEFAULT_ENCODINGS = ["utf-8", "windows-1252"]
# Archive members that identify an Excel or OpenDocument workbook.
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
# Substrings of the names of archive members that are documentation.
_DOCUMENTATION_SUBSTRINGS = (
    *("readme", "licen", "metadata", "dictionary", "codebook", "notes"),
    *(".pdf", ".htm", ".doc"),
)


@dataclass(frozen=True)
class FileContent:
    """The decompressed content of a file."""

    name: str
    """The file's name, for error messages."""
    data: bytes | str
    """The content: `str` only if the file object was in text mode."""
    member: str | None = None
    """The name of the selected member, if the file is an archive of several tables."""

    def has_signature(self, *signatures: bytes) -> bool:
        """Return True if the content is binary and starts with one of `signatures`."""
        return isinstance(self.data, bytes) and self.data.startswith(signatures)

    def decode_text(self, encoding: str | None = None) -> str:
        """Return the content as NFC text without a byte-order mark.

        The default `encoding` is that of the byte-order mark, UTF-8 or Windows-1252.
        """
        text = self.data if isinstance(self.data, str) else _decode_bytes(self.data, encoding)
        if text is None or "\0" in text:
            raise DataError(
                f"{self.name} is neither a workbook nor text in "
                f"{encoding or 'UTF-8, UTF-16 or Windows-1252'}. Specify its encoding with ",
                [Option("encoding"), "."],
                code="wrong_encoding",
            )
        return normalize("NFC", text.lstrip("\ufeff"))


def _decode_bytes(data: bytes, encoding: str | None) -> str | None:
    """Return the text of `data`, or None if it is not valid in `encoding` or in the default encodings."""
    if not data:
        return ""
    decoded = UnicodeDammit(data, [encoding] if encoding else [], user_encodings=_DEFAULT_ENCODINGS)
    # Any other encoding is a statistical guess, for which a table has too little text.
    allowed = [encoding.lower()] if encoding else [*_DEFAULT_ENCODINGS, decoded.detector.sniffed_encoding]
    is_valid = decoded.original_encoding in allowed and not decoded.contains_replacement_characters
    return decoded.unicode_markup if is_valid else None


def get_file_name(file: object, default_name: str = "The file") -> str:
    """Return the base name of a path or file object, or `default_name` if it has none."""
    path = getattr(file, "name", None) if hasattr(file, "read") else file
    return Path(path).name if isinstance(path, str | PathLike) and str(path) else default_name


def unpack_file(
    file: File | FileContent, member: str | None = None, default_name: str = "The file"
) -> FileContent:
    """Return the content of `file`, extracted from any gzip or zip archive.

    `member` selects among the tables of a zip archive. Workbooks and zipped shapefiles are not extracted.
    """
    if isinstance(file, FileContent):
        return file
    name, selected_member = get_file_name(file, default_name), None
    try:
        data = _read_file(file, name)
        for _ in range(_MAX_ARCHIVE_DEPTH):
            if isinstance(data, bytes) and data.startswith(GZIP_SIGNATURE):
                with gzip.open(io.BytesIO(data)) as stream:
                    data = _read_stream(stream, name)
            elif isinstance(data, bytes) and (members := _list_table_members(data)):
                selected_member = _select_member(members, member, name) if len(members) > 1 else None
                with zipfile.ZipFile(io.BytesIO(data)).open(selected_member or members[0]) as stream:
                    data = _read_stream(stream, name)
            else:
                break
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(
            f"{name} is a corrupt or encrypted archive or workbook: {error}.", code="unreadable_file"
        ) from error
    except UnicodeError as error:
        raise DataError(
            f'{name} was opened in text mode with the wrong encoding. Open it with mode "rb".',
            code="wrong_encoding",
        ) from error
    return FileContent(name, data, selected_member)


def list_shapefiles(content: FileContent) -> list[str]:
    """Return the names of the .shp members of a zip archive, or an empty list for other content."""
    members = _list_members(content.data) if isinstance(content.data, bytes) else []
    return [member for member in members if member.lower().endswith(".shp")]


def flatten_archive(name: str, data: bytes) -> bytes:
    """Return the zip archive `data` with all members at its root, unless their base names collide.

    GDAL searches only the root, but a shapefile is often zipped with its directory.
    """
    members = _list_members(data)
    members_by_base_name = {PurePosixPath(member).name: member for member in members}
    if len(members_by_base_name) < len(members) or list(members_by_base_name) == members:
        return data
    archive, buffer = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    _validate_file_size(sum(entry.file_size for entry in archive.infolist()), name)
    with zipfile.ZipFile(buffer, "w") as flat_archive:
        for base_name, member in members_by_base_name.items():
            flat_archive.writestr(base_name, archive.read(member))
    return buffer.getvalue()


def _validate_file_size(byte_count: int, name: str) -> None:
    if byte_count > MAX_BYTES:
        raise DataError(
            f"{name} exceeds the limit of {MAX_BYTES // 10**6} MB. Split it, or remove rows or columns.",
            code="size_limit",
        )


def _read_file(file: File, name: str) -> bytes | str:
    """Return the raw content of a path or file object. A seekable file object keeps its offset."""
    if isinstance(file, str | PathLike):
        with Path(file).expanduser().open("rb") as stream:
            return _read_stream(stream, name)
    if not hasattr(file, "read"):
        raise DataError(
            f"A file must be a path or an open file, not {type(file).__name__}.", code="invalid_argument"
        )
    # Restoring the offset allows a second read, as for an export's cells and then its totals.
    offset = None
    with suppress(AttributeError, OSError):
        offset = file.tell() if file.seekable() else None
    data = _read_stream(file, name)
    if offset is not None:
        file.seek(offset)
    return data


def _read_stream(stream: Any, name: str) -> Any:
    """Return the remaining bytes or text of `stream`. Raise a `DataError` once they exceed `MAX_BYTES`."""
    chunks, byte_count = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        byte_count += len(chunk)
        _validate_file_size(byte_count, name)
    return chunk.join(chunks)  # The last chunk is b"" or "", by the stream's mode.


def _list_members(data: bytes) -> list[str]:
    """Return the names of a zip archive's files, without hidden files and macOS metadata."""
    if not data.startswith(ZIP_SIGNATURE):
        return []
    return [
        member
        for member in zipfile.ZipFile(io.BytesIO(data)).namelist()
        if not (member.endswith("/") or member.startswith("__MACOSX"))
        and not PurePosixPath(member).name.startswith(".")
    ]


def _list_table_members(data: bytes) -> list[str]:
    """Return the members of a zip archive that may be tables; none for a workbook or a shapefile."""
    members = _list_members(data)
    if _WORKBOOK_MEMBERS & set(members) or any(member.lower().endswith(".shp") for member in members):
        return []
    tables = [
        member
        for member in members
        if not any(substring in member.lower() for substring in _DOCUMENTATION_SUBSTRINGS)
    ]
    return tables or members


def _select_member(members: list[str], requested: str | None, name: str) -> str:
    """Return the one member whose path or base name is `requested`."""
    matches = [member for member in members if requested in (member, PurePosixPath(member).name)]
    if len(matches) != 1:
        raise DataError(
            f"{name} contains several files: {format_values(members, MAX_LISTED_NAMES)}. "
            "Extract it, or select the table with ",
            [Option("sheet", members[0]), "."],
            code="ambiguous_sheet",
        )
    return matches[0]
