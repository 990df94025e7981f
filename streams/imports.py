"""Spares a command the libraries that its own libraries import, but never use on its behalf.

Together they take over a second. It changes the whole process, so it is not for the Python API.
"""

import importlib
import sys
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
)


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


def defer_unused() -> None:
    for name in _UNUSED:
        sys.modules.setdefault(name, _Deferred(name))


def hide_pandas_from_pyarrow() -> None:
    """For its first array pyarrow looks for pandas, only to ask whether a list is a Series."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pyarrow.array([])
    finally:
        sys.meta_path.remove(finder)
