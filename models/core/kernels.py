"""Compiled loops, for work that numpy would do in many passes over the same rows.

numba compiles a kernel when it is first called, and keeps the result on disk until the kernel's
own file changes. So a kernel takes what other files define as arguments, `clock.py` excepted.
numba itself is imported at that first call too, which spares the commands that score nothing.
"""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, wraps
from typing import Annotated, Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from shelfcast.models.core.arrays import Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Function = TypeVar("_Function", bound=Callable[..., Any])
# Sums may be reordered, but NaN and infinity keep their meaning. Division by 0 does not raise.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
_MAKES_ARRAYS = frozenset({"empty", "zeros", "full"})
_NUMBERS = {int: np.int64, float: np.float32, bool: np.bool_}
_COMPILERS: list[Callable[[], object]] = []
_NEW_STEPS: list[Callable[..., Any]] = []


@dataclass(frozen=True)
class Of:
    """An array argument. One that is not `written` is converted to this type if it has another."""

    dtype: DTypeLike
    ndim: int = 1
    written: bool = False


Floats = Annotated[Array, Of(np.float32)]
FloatTable = Annotated[Array, Of(np.float32, 2)]
FloatCube = Annotated[Array, Of(np.float32, 3)]
Doubles = Annotated[Array, Of(np.float64)]
Ints = Annotated[Array, Of(np.int64)]
IntTable = Annotated[Array, Of(np.int64, 2)]
Flags = Annotated[Array, Of(np.bool_)]
FlagTable = Annotated[Array, Of(np.bool_, 2)]
Int32s = Annotated[Array, Of(np.int32)]
Int32Table = Annotated[Array, Of(np.int32, 2)]
Bytes = Annotated[Array, Of(np.uint8)]
ByteTable = Annotated[Array, Of(np.uint8, 2)]
Hashes = Annotated[Array, Of(np.uint64)]
# Half-precision numbers viewed as integers, which index HALVES. numba has no type for them.
HalfTable = Annotated[Array, Of(np.uint16, 2)]
OutFloats = Annotated[Array, Of(np.float32, written=True)]
OutTable = Annotated[Array, Of(np.float32, 2, written=True)]
OutCube = Annotated[Array, Of(np.float32, 3, written=True)]
OutDoubles = Annotated[Array, Of(np.float64, written=True)]
OutDoubleTable = Annotated[Array, Of(np.float64, 2, written=True)]
OutInts = Annotated[Array, Of(np.int64, written=True)]
OutIntTable = Annotated[Array, Of(np.int64, 2, written=True)]
OutFlags = Annotated[Array, Of(np.bool_, written=True)]
OutFlagTable = Annotated[Array, Of(np.bool_, 2, written=True)]
OutInt32s = Annotated[Array, Of(np.int32, written=True)]
OutInt32Table = Annotated[Array, Of(np.int32, 2, written=True)]
OutHashes = Annotated[Array, Of(np.uint64, written=True)]
HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def kernel(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Each argument is positional, and annotated as `int`, `float`, `bool` or with `Of`.

    A kernel is compiled for those types alone, so no input can stall a service with a second
    compilation. It checks no index.
    """
    hints = [each.annotation for each in inspect.signature(function).parameters.values()]
    arrays: list[Of | None] = [None if hint in _NUMBERS else hint.__metadata__[0] for hint in hints]
    read = [(place, np.dtype(of.dtype)) for place, of in enumerate(arrays) if of and not of.written]

    @cache
    def compiled() -> Any:
        numba = _numba()
        while _NEW_STEPS:
            numba.extending.register_jitable(**_options(_NEW_STEPS[-1]))(_NEW_STEPS.pop())
        signature = tuple(
            numba.types.Array(numba.from_dtype(of.dtype), of.ndim, "C", readonly=not of.written)
            if of
            else numba.from_dtype(_NUMBERS[hint])
            for hint, of in zip(hints, arrays, strict=True)
        )
        dispatcher = numba.njit(nogil=True, **_options(function))(function)
        # With no folder that it may write to, each process compiles for itself.
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    @wraps(function)
    def call(*values: Any) -> Any:
        arguments = list(values)
        for place, dtype in read:
            arguments[place] = np.ascontiguousarray(arguments[place], dtype)
        return compiled()(*arguments)

    _COMPILERS.append(compiled)
    return cast(Callable[_P, _R], call)


def step(function: _Function) -> _Function:
    """A function that the kernels of the same file may call."""
    _NEW_STEPS.append(function)
    return function


def compile_kernels(on_each: Callable[[], None] = lambda: None) -> None:
    """Those of every imported module, now rather than at their first call."""
    for compiled in _COMPILERS:
        compiled()
        on_each()


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    """Counting references to arrays is slow, and needed only where one is made."""
    return _OPTIONS | {"_nrt": not _MAKES_ARRAYS.isdisjoint(function.__code__.co_names)}


@cache
def _numba() -> Any:
    import numba.extending
    from numba.core import event

    class Announcer(event.Listener):
        on_start = on_end = staticmethod(lambda _: _announce())

    # It does not fire for a kernel that comes from the disk.
    event.register("numba:compile", Announcer())  # type: ignore[no-untyped-call]
    return numba


@cache
def _announce() -> None:
    logging.getLogger(__name__).warning(
        "Compiling Shelfcast's numeric code. This can take a minute. After an install or an "
        "upgrade, each command compiles the parts that it is the first to need."
    )
