"""Forecasting and ordering: `core` serves, and `offline` works on files.

The three functions here are the public Python API. docs/python.md describes them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shelfcast.models.offline.api import backtest, forecast
    from shelfcast.models.offline.history.folder import read_history

__all__ = ["backtest", "forecast", "read_history"]


def __getattr__(name: str) -> Any:
    """On first use, so that the service and `--help` do not load the offline code."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.offline.api"), name)
