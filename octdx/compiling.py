"""Compiles loops with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """Make a decorator that compiles a function, which then runs without the GIL. It is cached where that can be."""

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(function, cache=True, nogil=True, **options)
        except RuntimeError:  # no folder is writable, as in a read-only container
            return numba.njit(function, nogil=True, **options)

    return decorate
