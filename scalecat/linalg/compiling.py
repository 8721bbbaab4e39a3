"""How the package's loops are compiled.

A user's first run waits for the compiler. Inside a loop, assigning one array to a slice of another takes seconds to
compile, and so do NumPy functions such as `diff` and `searchsorted`. Copy element by element, and call those outside.
"""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Numba's `njit` without the GIL. The code is kept on disk if there is a folder that may be written."""
    options = {"no_cfunc_wrapper": True, **options}  # no loop is called through a C pointer

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # a read-only install and no writable home: each process compiles for itself
            return njit(nogil=True, **options)(function)

    return decorate
