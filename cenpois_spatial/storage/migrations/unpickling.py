"""Restricted unpickling, which does not import or call arbitrary globals.

Arrays, tables and geometries are rebuilt. Every other object becomes a `Placeholder` with its attributes.
"""

import pickle
import re
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

# A pattern for the allowed globals of each top-level package. Submodule names differ between versions.
_ALLOWED_GLOBALS = {
    "builtins": r"slice|bytes|bytearray|complex|set|frozenset",
    "__builtin__": r"slice|bytes|bytearray|complex|set|frozenset",
    "_codecs": r"encode",
    "datetime": r"date|datetime|timedelta|timezone",
    "decimal": r"Decimal",
    "numpy": r"dtype|ndarray|_reconstruct|scalar|_frombuffer",
    "pandas": r"[A-Za-z0-9]*(Dtype|Index|Array)|Categorical|DataFrame|Series|(Single)?BlockManager"
    r"|_new_\w*Index|_unpickle_(block|timestamp)|__nat_unpickle|__pyx_unpickle_NDArrayBacked"
    r"|NA|Period|Interval|Day|Week|(Month|Quarter|Year)(Begin|End)",
    "pyarrow": r"_restore_array|py_buffer|type_for_alias|chunked_array",
    "pytz": r"_p|_UTC",
    "zoneinfo": r"ZoneInfo",
    "geopandas": r"GeometryArray|GeoDataFrame",
    "pyproj": r"CRS",
    "shapely": r"from_wkb",
}
# Importing a module executes it, and these submodules of the allowed packages can be programs.
_BLOCKED_MODULES = re.compile(r"__main__|test|\.(io|util|f2py|distutils)\.")


class Placeholder:
    """A substitute for a class or function that is not allowed. An instance has the pickled attributes."""

    qualified_name = ""
    """The module and name of the global that it replaces."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def __call__(self, *arguments: Any) -> Placeholder:
        return Placeholder()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{self.qualified_name} has no attribute {name}")


def _get_restricted_attribute(owner: Any, name: str) -> Any:
    """Replace `getattr` in a pickle. The only method that it resolves is the constructor of time zones."""
    return (lambda key, is_cached: ZoneInfo(key)) if owner is ZoneInfo else Placeholder


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        pattern = _ALLOWED_GLOBALS.get(module.partition(".")[0])
        if pattern and re.fullmatch(pattern, name) and not _BLOCKED_MODULES.search(module):
            return super().find_class(module, name)
        if name == "getattr":
            return _get_restricted_attribute
        return type(name, (Placeholder,), {"qualified_name": f"{module}.{name}"})


def read_pickle(path: Path) -> Any:
    """Return the object pickled at `path`, with a `Placeholder` for each type that is not allowed."""
    with path.open("rb") as file:
        return _RestrictedUnpickler(file).load()
