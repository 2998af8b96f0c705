"""Compiling a kernel with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit`. The kernel releases the GIL, and is cached on disk wherever that can be written."""

    def compile(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # A read-only install with no home has no place for the cache.
            return numba.njit(nogil=True, **options)(function)

    return compile
