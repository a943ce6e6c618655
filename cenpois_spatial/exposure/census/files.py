"""The Census Bureau's files, from a local directory or from a download that is cached."""

import hashlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
lazy from urllib.request import url2pathname

lazy import pooch

from cenpois_spatial.errors import DataError, format_values

BUREAU_URL = "https://www2.census.gov/programs-surveys/popest/datasets/"
SOURCE_VARIABLE = "CENPOIS_CENSUS"
TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16
# Every file of estimates starts with this column name, possibly after a byte-order mark or a quote.
_FIRST_COLUMN, _HEADER_BYTES = b"SUMLEV", 20
_STATE_FILE = re.compile(r"(?P<stem>.*)(?P<state>\d\d)\.csv")
_MAX_LISTED_STATES = 60


class CensusFilesMissingError(DataError):
    """Files of the Census Bureau are needed, and are neither on this machine nor downloadable."""


def fetch_census_files(paths: Sequence[str]) -> list[Path]:
    """Return local copies of `paths`, which are relative to the Bureau's `popest/datasets/`."""
    source = os.environ.get(SOURCE_VARIABLE, "").strip() or BUREAU_URL
    if source.lower().startswith(("http://", "https://")):
        return _download_to_cache(paths, source.rstrip("/") + "/")
    if source.lower().startswith("file:"):
        source = url2pathname(urlsplit(source).path)
    directory = Path(source).expanduser()
    if missing := [path for path in paths if not (directory / path).is_file()]:
        reason = f"{SOURCE_VARIABLE} names a directory that lacks them"
        raise _make_missing_files_error(reason, missing, BUREAU_URL, directory)
    return [directory / path for path in paths]


def _download_to_cache(paths: Sequence[str], base_url: str) -> list[Path]:
    """Return the cached copies of `paths`, after downloading those that are missing."""
    # Each server has its own cache, so that a mirror's files are never taken for the Bureau's.
    suffix = "" if base_url == BUREAU_URL else f"-{hashlib.sha256(base_url.encode()).hexdigest()[:12]}"
    directory = Path(pooch.os_cache("cenpois-spatial")) / f"census{suffix}"
    # The Bureau publishes no checksums, so each file's layout is validated instead.
    cache = pooch.create(path=directory, base_url=base_url, registry=dict.fromkeys(paths))
    missing = [path for path in paths if not (directory / path).is_file()]
    if missing:
        print(f"Fetching {len(missing)} of the Census Bureau's files, once only.", file=sys.stderr)
    for index, path in enumerate(missing):
        try:
            cache.fetch(path, downloader=_download_file)
        except OSError as error:  # The base class of the errors of requests.
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"status {status}" if status else error.strerror or type(error).__name__
            reason = f"the download failed ({cause})"
            raise _make_missing_files_error(reason, missing[index:], base_url, directory) from error
    return [directory / path for path in paths]


def _download_file(url: str, target: str, cache: pooch.Pooch) -> None:
    """Download one file. Raise OSError, so that pooch discards it, if a proxy answered with a web page."""
    pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=_CHUNK_BYTES)(url, target, cache)
    with open(target, "rb") as file:
        if _FIRST_COLUMN not in file.read(_HEADER_BYTES):
            raise OSError(0, "the response was not a table of populations")


def _make_missing_files_error(
    reason: str, paths: Sequence[str], base_url: str, directory: Path
) -> CensusFilesMissingError:
    """Return an error that lists `paths`, with one pattern for those that differ only in the state's code."""
    states_by_pattern: dict[str, list[str]] = {}
    for path in paths:
        match = _STATE_FILE.fullmatch(path)
        states_by_pattern.setdefault(f"{match['stem']}NN.csv" if match else path, []).append(
            match["state"] if match else ""
        )
    listing = "; ".join(
        f"{pattern} for NN = {format_values(states, _MAX_LISTED_STATES)}"
        if len(states) > 1
        else pattern.replace("NN", states[0])
        for pattern, states in states_by_pattern.items()
    )
    return CensusFilesMissingError(
        f"The populations are in files of the Census Bureau, and {reason}: {listing}. Download them from "
        f"{base_url} and put them, with those paths, under {directory}.",
        code="census_files_missing",
    )
