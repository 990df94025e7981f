"""Makes a process of our own start and end quickly. It changes the whole process, so the Python API
does without it.

Our libraries import others that they never use on our behalf, which takes over a second.
"""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from types import ModuleType
from typing import Any

_UNUSED = (
    # numba imports it to see whether it is there.
    "scipy.linalg.cython_blas",
    # river imports these for other losses and drift tests than ours.
    "river.drift.datasets",
    "scipy.special",
    "scipy.stats",
    # And this for its mini-batches.
    "river.utils.dataframe",
)
_OBJECTS_AT_START = 600_000


class _Deferred(ModuleType):
    """Stands in for a module until something reads from it."""

    # `inspect` asks every module for this.
    __file__ = None

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


class _NoPandas(MetaPathFinder):
    def find_spec(self, fullname: str, *_: object) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def prepare_process(makes_arrow_arrays: bool) -> None:
    """Call it before the libraries are imported."""
    # By default the collector walks their million objects many times as they load.
    gc.set_threshold(50_000)
    for name in _UNUSED:
        sys.modules.setdefault(name, _Deferred(name))
    if makes_arrow_arrays:
        _hide_pandas_from_pyarrow()


def put_off_collecting() -> None:
    """Until the libraries have loaded, as they leave next to no garbage. The one long pause that
    follows would not do for a service."""
    usual = gc.get_threshold()

    def resume(*_: object) -> None:
        gc.set_threshold(*usual)
        gc.callbacks.remove(resume)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(resume)


def _hide_pandas_from_pyarrow() -> None:
    """For its first array pyarrow looks for pandas, only to ask whether a list is a Series."""
    import pyarrow

    # polars imports it for every Arrow array, and uses it only for a dictionary.
    pyarrow.compute = sys.modules.setdefault("pyarrow.compute", _Deferred("pyarrow.compute"))
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def quick_exit() -> Iterator[None]:
    """If the block calls `sys.exit` with a number, the process runs the exit handlers that were
    added in it, and then ends without taking Python apart.

    That would walk every object. And a Kafka client's own thread, asking for a new token after
    Python has gone, would kill a command that had succeeded with signal 11.
    """
    status: object = None

    @atexit.register
    def leave() -> None:
        if isinstance(status, int):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    try:
        yield
    except SystemExit as request:
        status = request.code
        raise
