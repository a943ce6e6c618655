"""The files of an atlas: a directory for each group, an index of the groups, and their stacked tables."""

import csv
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cenpois_spatial.outputs.files.directories import stage_directory, validate_output_directory
from cenpois_spatial.outputs.files.file_names import (
    INDEX_FILE,
    MANIFEST_FILE,
    REPLACED_FILES,
    RESULT_FILES,
    TABLE_FILES,
)
from cenpois_spatial.outputs.files.formats import escape_formula, write_csv
from cenpois_spatial.outputs.labels import format_index_key
from cenpois_spatial.outputs.options import WriteOptions
from cenpois_spatial.results.estimates import Estimates
lazy from cenpois_spatial.outputs.files.writer import write_files

_SYMBOL_WORDS = str.maketrans({"<": " under ", ">": " over ", "+": " plus "})
_MAX_SLUG_LENGTH = 60
_HASH_SUFFIX_LENGTH = 8
_WINDOWS_RESERVED_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


class Atlas:
    """The output directories of all groups, which are validated before any is written.

    Parameters
    ----------
    directory : Path
        The parent of the groups' directories.
    by : sequence of str
        The columns that define the groups.
    keys : sequence
        Each group's value of `by`, as a tuple if there are several columns.
    force : bool
        Whether to replace existing results.
    input_digests : collection of str
        The digests of the input files, which are never replaced.
    run_digest : str, optional
        The digest of the inputs and options. A later run with the same one skips the complete groups.
    """

    def __init__(
        self,
        directory: Path,
        by: Sequence[str],
        keys: Sequence[Hashable],
        force: bool,
        input_digests: Collection[str] = (),
        run_digest: str | None = None,
    ) -> None:
        self.directory, self._by, self._run_digest = directory, by, run_digest
        self.group_directories = {
            key: directory / name for key, name in zip(keys, _build_directory_names(keys), strict=True)
        }
        self.pending_keys = [
            key for key in keys if force or not self._is_complete(self.group_directories[key])
        ]
        for path in [directory, *(self.group_directories[key] for key in self.pending_keys)]:
            is_same_run = self._read_manifest(path) is not None
            validate_output_directory(path, [*RESULT_FILES, INDEX_FILE], force or is_same_run, input_digests)

    def write_group(self, key: Hashable, fit: Estimates, options: WriteOptions) -> None:
        """Write the result files of `fit` to the directory of the group `key`."""
        with stage_directory(self.group_directories[key], REPLACED_FILES) as staging_directory:
            write_files(fit, staging_directory, options)
            self._write_manifest(staging_directory)

    def write_index(self, errors: Mapping[Hashable, str]) -> None:
        """Write the index of groups and the stacked tables. `errors` has each failed group's message."""
        written = {key: path for key, path in self.group_directories.items() if key not in errors}
        rows = [
            get_group_values(self._by, key)
            | {"folder": written[key].name if key in written else "", "error": errors.get(key, "")}
            for key in self.group_directories
        ]
        with stage_directory(self.directory, REPLACED_FILES) as staging_directory:
            write_csv(pd.DataFrame(rows), staging_directory / INDEX_FILE)
            for name in TABLE_FILES:
                if sources := {key: path / name for key, path in written.items() if (path / name).is_file()}:
                    self._concatenate_tables(sources, staging_directory / name)
            self._write_manifest(staging_directory)

    def _concatenate_tables(self, sources: Mapping[Hashable, Path], target: Path) -> None:
        """Write the rows of each group's CSV file in `sources` to `target`, with the columns of `by`.

        Rows are streamed, because the tables together may not fit in memory.
        """
        headers = [pd.read_csv(path, nrows=0).columns for path in sources.values()]
        table_columns = dict.fromkeys(name for header in headers for name in header)
        group_columns = [name for name in map(escape_formula, self._by) if name not in table_columns]
        with target.open("w", encoding="utf-8", newline="") as target_file:
            writer = csv.DictWriter(
                target_file,
                [*group_columns, *table_columns],
                quoting=csv.QUOTE_NONNUMERIC,
                lineterminator="\n",
            )
            writer.writeheader()
            for key, path in sources.items():
                group_values = {
                    escape_formula(name): escape_formula(value)
                    for name, value in get_group_values(self._by, key).items()
                }
                with path.open(encoding="utf-8", newline="") as source_file:
                    for row in csv.DictReader(source_file, quoting=csv.QUOTE_NONNUMERIC):
                        row_values = {name: _restore_integer(value) for name, value in row.items()}
                        writer.writerow(group_values | row_values)

    def _write_manifest(self, directory: Path) -> None:
        """Record the run's digest, if it has one, and the names of the files in `directory`."""
        if self._run_digest:
            file_names = sorted(file.name for file in directory.iterdir())
            (directory / MANIFEST_FILE).write_text("\n".join([self._run_digest, *file_names]))

    def _read_manifest(self, directory: Path) -> list[str] | None:
        """Return the file names in the manifest of `directory`, or None unless it has this run's digest."""
        if not (directory / MANIFEST_FILE).is_file():
            return None
        digest, *file_names = (directory / MANIFEST_FILE).read_text().split("\n")
        return file_names if digest == self._run_digest else None

    def _is_complete(self, directory: Path) -> bool:
        """Return True if `directory` has a manifest with this run's digest, and every file that it lists."""
        file_names = self._read_manifest(directory) or []
        return bool(file_names) and all((directory / name).is_file() for name in file_names)


def _restore_integer(value: Any) -> Any:
    """Return an integral float as an int, since the CSV reader parses every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def get_group_values(by: Sequence[str], key: Hashable) -> dict[str, Any]:
    """Return the value of each column of `by` for the group `key`."""
    return dict(zip(by, key if isinstance(key, tuple) else (key,), strict=True))


def _slugify_label(label: str) -> str:
    """Return `label` as lower-case ASCII words joined by hyphens."""
    ascii_text = unicodedata.normalize("NFKD", label.translate(_SYMBOL_WORDS)).encode("ascii", "ignore")
    return "-".join(re.findall(r"[a-z\d]+", ascii_text.decode().lower()))[:_MAX_SLUG_LENGTH]


def _build_directory_names(keys: Sequence[Hashable]) -> list[str]:
    """Return a name for each key that is valid on any file system, and unique even if case is ignored."""
    slugs = [_slugify_label(format_index_key(key)) for key in keys]
    slug_counts = Counter(slugs)
    names = []
    for slug, key in zip(slugs, keys, strict=True):
        if slug and slug_counts[slug] == 1 and not _WINDOWS_RESERVED_NAME.fullmatch(slug):
            names.append(slug)
        else:
            suffix = hashlib.sha256(repr(key).encode()).hexdigest()[:_HASH_SUFFIX_LENGTH]
            names.append(f"{slug or 'group'}-{suffix}")
    return names
