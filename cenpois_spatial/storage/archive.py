"""The container: a zip archive of `fit.json` and the NumPy arrays that it refers to by index."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cenpois_spatial._version import __version__
from cenpois_spatial.errors import DataError
from cenpois_spatial.storage.values import decode_value, encode_value

type Record = dict[str, Any]
"""A mapping with the keys that the format specifies. The top-level record is the document."""

FORMAT_NAME = "cenpois-spatial fit"
FORMAT_VERSION = 2
# Limits on the uncompressed sizes. They exceed those of the largest table that can be fitted.
_MAX_ARCHIVE_BYTES = 8_000_000_000
_MAX_JSON_BYTES = 500_000_000
_JSON_MEMBER = "fit.json"


def write_archive(path: Path, document: Record) -> None:
    """Write `document` atomically: an existing file at `path` is kept until the new one is complete."""
    if path.is_dir():
        raise DataError(
            f"{path} is a directory. Give a file name, such as {path / 'fit.cenpois'}.",
            code="invalid_argument",
        )
    contents, arrays = encode_value(document)
    header = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "arrays": len(arrays),
        "contents": contents,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_JSON_MEMBER, json.dumps(header, allow_nan=False))
            for index, array in enumerate(arrays):
                with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_archive(path: Path) -> tuple[int, Record]:
    """Return the format version and the decoded document. The zip checksums detect corruption."""
    with zipfile.ZipFile(path) as archive:
        if _JSON_MEMBER not in archive.namelist():
            raise make_not_a_fit_error(path)
        total_bytes = sum(member.file_size for member in archive.infolist())
        if total_bytes > _MAX_ARCHIVE_BYTES or archive.getinfo(_JSON_MEMBER).file_size > _MAX_JSON_BYTES:
            raise DataError(
                f"{path} would decompress to {total_bytes / 1e9:,.1f} GB, which exceeds the size of any fit.",
                code="size_limit",
            )
        header = json.loads(archive.read(_JSON_MEMBER))
        if header["format"] != FORMAT_NAME:
            raise make_not_a_fit_error(path)
        if header["version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} was saved by cenpois-spatial {header['written_by']}, in a newer format than "
                f"{__version__} reads. Upgrade the package.",
                code="newer_format",
            )
        arrays = [_read_array(archive, index) for index in range(header["arrays"])]
    return header["version"], decode_value(header["contents"], arrays)


def make_not_a_fit_error(path: Path) -> DataError:
    """Return the error for a file of some other format."""
    return DataError(f"{path} is not a saved fit. Write one with fit.save().", code="not_a_saved_fit")


def _read_array(archive: zipfile.ZipFile, index: int) -> np.ndarray:
    with archive.open(f"{index}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        # The checksum is verified only when a read reaches the end of the member.
        if member.read(1):
            raise ValueError(f"Array {index} is longer than its header states.")
    return array
