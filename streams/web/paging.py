"""One page of a long list."""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl

Row = dict[str, Any]
PAGE_ROWS = 25


@dataclass(frozen=True)
class Paged:
    rows: list[Row]
    number: int
    last: int
    total: int

    @classmethod
    def of(cls, frame: pl.DataFrame, number: int, size: int = PAGE_ROWS) -> Self:
        """Pages count from 1. A list can shrink under its reader, so any number gives one."""
        last = max(-(-frame.height // size), 1)
        number = min(max(number, 1), last)
        return cls(frame.slice((number - 1) * size, size).to_dicts(), number, last, frame.height)
