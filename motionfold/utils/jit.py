"""Numba compilation with a disk cache that is optional."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """A cache that skips an entry which it cannot write, as on a full disk or an exceeded quota."""

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        try:
            super().save_overload(signature, compile_result)
        except OSError:
            # Numba writes the index first, which may now refer to code of an earlier source.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def jit_compile(**options: Any) -> Callable[[Any], Any]:
    """Return a decorator like `numba.njit(cache=True, **options)` that needs no writable cache.

    If no cache directory is writable, each process compiles the function on its first call.
    """

    def create_dispatcher(function: Any) -> Any:
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # Numba found no writable directory.
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return create_dispatcher
