"""A cache of each fit's tables, keyed by method and arguments. The report and the files repeat many calls."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, cast

import pandas as pd

from cenpois_spatial.errors import DataWarning, capture_warnings, warn

# A fit's cache is cleared when it holds this many tables.
_MAX_CACHED_TABLES = 64
# A table with more rows than this is not cached.
_MAX_CACHED_ROWS = 200_000


class _CacheEntry(NamedTuple):
    """A table and the warnings that its computation issued."""

    table: pd.DataFrame
    warnings: list[DataWarning]


class _TableCache(dict[str, _CacheEntry]):
    """The cached tables of one fit. It is pickled as an empty cache."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _TableCache, ()


def _is_literal(value: Any) -> bool:
    """Return whether `value` consists of built-in scalars and containers, so that its repr identifies it."""
    if type(value) in (list, tuple, dict):
        return all(map(_is_literal, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)


def cache_table[Method: Callable[..., pd.DataFrame]](method: Method) -> Method:
    """Decorate a method of a fit so that it computes its table once for each set of arguments.

    Every call returns a copy of the table and issues its warnings. A call with ``seed=None``, or with an
    argument that is not a literal, bypasses the cache.
    """
    method_signature = signature(method)

    @wraps(method)
    def call_with_cache(self: Any, *args: Any, **kwargs: Any) -> pd.DataFrame:
        bound = method_signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        argument_values = list(bound.arguments.values())[1:]
        if bound.arguments.get("seed", 0) is None or not _is_literal(argument_values):
            return method(self, *args, **kwargs)
        cache = vars(self).setdefault("_table_cache", _TableCache())
        key = f"{method.__name__}{argument_values!r}"
        if (entry := cache.get(key)) is None:
            with capture_warnings() as captured_warnings:
                entry = _CacheEntry(method(self, *args, **kwargs), captured_warnings)
            if len(cache) >= _MAX_CACHED_TABLES:
                cache.clear()
            if len(entry.table) <= _MAX_CACHED_ROWS:
                cache[key] = entry
        for warning in entry.warnings:
            warn(warning, code=warning.code)
        return entry.table.copy()

    return cast(Method, call_with_cache)
