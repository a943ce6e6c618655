"""Validation of an output directory, and all-or-nothing replacement of its files."""

import hashlib
import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil

from cenpois_spatial.errors import ByInterface, DataError, Option, format_values
from cenpois_spatial.outputs.files.signals import handle_signals

_TEMPORARY_NAME = re.compile(r"\.cenpois-(?:(?P<host_id>[0-9a-f]{8})-(?P<pid>\d{1,10})-)?[0-9a-f]{32}")
# No write takes this long, so an older temporary directory is stale.
_MAX_WRITE_SECONDS = 24 * 3600
_CHANGE_DIRECTORY_REMEDY = ("name another directory", ByInterface(command=" with --out"), ".")


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def validate_output_directory(
    directory: Path, file_names: Collection[str], force: bool, input_digests: Collection[str] = ()
) -> None:
    """Raise `DataError` unless the files `file_names` may be written to `directory`.

    Existing files are replaced only with `force`, and never if their digest is in `input_digests`.
    """
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        raise DataError(
            f"{ancestor} is not a directory: ", _CHANGE_DIRECTORY_REMEDY, code="output_not_writable"
        )
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise DataError(
            f"The directory {ancestor} is not writable: ",
            _CHANGE_DIRECTORY_REMEDY,
            code="output_not_writable",
        )
    existing_paths = [directory / name for name in file_names if (directory / name).exists()]
    for path in existing_paths:
        if path.is_dir():
            raise DataError(
                f"The results would replace {path}, which is a directory: ",
                _CHANGE_DIRECTORY_REMEDY,
                code="output_replaces_directory",
            )
        if input_digests and path.is_file() and compute_file_digest(path) in input_digests:
            raise DataError(
                f"The results would replace {path}, which is one of the inputs: ",
                _CHANGE_DIRECTORY_REMEDY,
                code="output_replaces_input",
            )
    if existing_paths and not force:
        raise DataError(
            f"{directory} already contains {format_values(path.name for path in existing_paths)}. Add ",
            Option("force", True),
            " to replace them, or ",
            _CHANGE_DIRECTORY_REMEDY,
            code="output_exists",
        )


@contextmanager
def stage_directory(directory: Path, replaced_files: Collection[str] = ()) -> Iterator[Path]:
    """Yield a staging directory, and move its files to `directory` if the block raises no exception.

    The move also deletes any files of `directory` that `replaced_files` names. Signals cannot interrupt it.
    """
    directory = directory.resolve()
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    for parent in {ancestor, directory.parent}:
        _remove_stale_directories(parent)
    temporary_directory = ancestor / f".cenpois-{_compute_host_id()}-{os.getpid()}-{uuid.uuid4().hex}"
    staging_directory = temporary_directory / "new"
    try:
        staging_directory.mkdir(parents=True)
        yield staging_directory
        with handle_signals(lambda *_: None):
            if directory.exists():
                _replace_files(directory, staging_directory, replaced_files)
            else:
                directory.parent.mkdir(parents=True, exist_ok=True)
                staging_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _replace_files(directory: Path, staging_directory: Path, replaced_files: Collection[str]) -> None:
    """Move the staged files into `directory`, and delete the old ones and `replaced_files`.

    If a move fails, as when Excel has locked a file, roll back and keep the new files in a subdirectory.
    """
    new_names = sorted(file.name for file in staging_directory.iterdir())
    old_names = [
        name for name in dict.fromkeys([*replaced_files, *new_names]) if os.path.lexists(directory / name)
    ]
    # The backup is outside the temporary directory, which is deleted even if the rollback fails.
    backup_directory = _find_unused_path(directory, "earlier-results")
    backup_directory.mkdir()
    moves = [(directory / name, backup_directory / name) for name in old_names]
    moves += [(staging_directory / name, directory / name) for name in new_names]
    try:
        with ExitStack() as rollback:
            rollback.callback(backup_directory.rmdir)
            for source, target in moves:
                source.rename(target)
                rollback.callback(target.rename, source)
            rollback.pop_all()
    except OSError as error:
        fallback_directory = staging_directory.rename(_find_unused_path(directory, "new-results"))
        raise DataError(
            f"{directory / source.name} cannot be replaced ({error.strerror}). Is it open in another "
            f"program? No earlier result was deleted, and the new ones are in {fallback_directory}.",
            code="output_locked",
        ) from error
    shutil.rmtree(backup_directory, ignore_errors=True)


def _find_unused_path(directory: Path, name: str) -> Path:
    """Return the first of `name`, `name`-2, `name`-3 and so on that does not exist in `directory`."""
    candidates = (directory / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


def _remove_stale_directories(parent: Path) -> None:
    """Remove the temporary directories of killed processes: by PID on this host, and else by age."""
    for path in parent.glob(".cenpois-*"):
        if match := _TEMPORARY_NAME.fullmatch(path.name):
            with suppress(OSError):
                is_local = match["host_id"] == _compute_host_id()
                is_orphaned = is_local and not psutil.pid_exists(int(match["pid"]))
                if is_orphaned or time.time() - path.stat().st_mtime > _MAX_WRITE_SECONDS:
                    shutil.rmtree(path)


def _compute_host_id() -> str:
    """Return the CRC-32 of the host name, as eight hexadecimal digits."""
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
