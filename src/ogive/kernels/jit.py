"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity are never assumed away, because the
# first pass over X is also the check that it is finite.
_REORDERED = {"reassoc", "contract", "nsz"}
# Numba compiles a function again for each literal integer that it is called with. This hides one.
variable = cast(Callable[[int], int], np.int64)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports its whole compiler, in 0.15 s, where loading needs only its runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # Numba found no writable folder for its cache
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered."""
    return _compile(function, fastmath=_REORDERED)


def ordered_kernel(function: Function) -> Function:
    """A kernel whose arithmetic happens in the order written."""
    return _compile(function, fastmath={"contract"})


def part(function: Function) -> Function:
    """A loop that only kernels call. It needs no Python wrapper, and so compiles sooner."""
    options = {"fastmath": _REORDERED, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def formula(function: Function) -> Function:
    """A scalar formula, evaluated as written and inlined so that the calling loop vectorises."""
    options = {"fastmath": {"contract"}, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))
