"""The Numba options and on-disk caching that all kernels share."""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Full fastmath would assume finite values, but intervals have infinite bounds and NaN signals failure.
JIT_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}


def _compute_source_checksum() -> int:
    """Return a checksum of the engine's source files that define a kernel or an intrinsic."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return zlib.crc32(b"".join(text for text in sources if b"\n@kernel" in text or b"intrinsic(" in text))


_SOURCE_CHECKSUM = _compute_source_checksum()


def _is_package_function(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith("cenpois_spatial.")


def compile_cached(make_decorator: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Return `make_decorator(cache=...)(function)`, cached on disk if `function` is in this package.

    If no cache directory is writable, the function is compiled without a cache.
    """
    if not _is_package_function(function):
        return make_decorator(cache=False)(function)
    # Numba invalidates its cache when a kernel's own file changes, but not when a callee's does.
    function.__qualname__ += f"_{_SOURCE_CHECKSUM:x}"
    try:
        return make_decorator(cache=True)(function)
    except RuntimeError:
        return make_decorator(cache=False)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate `function` as a cached Numba kernel that releases the GIL."""
    return compile_cached(partial(numba.njit, nogil=True, **JIT_OPTIONS), function)


class _CompilationListener(event.Listener):
    """A listener that prints one notice when compilation starts. Loading from the cache sends no event."""

    has_printed_notice = False

    def on_start(self, compile_event: Any) -> None:
        if not self.has_printed_notice and _is_package_function(compile_event.data["dispatcher"].py_func):
            self.has_printed_notice = True
            print("cenpois_spatial: compiling its numerical kernels, once per installation.", file=sys.stderr)

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
