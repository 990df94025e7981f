"""Rows of a file as cells, each row with its number, so that a fault can name its place."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import polars as pl
import pyarrow as pa

from shelfcast.schemas.errors import ShelfcastError

MAX_TITLE_ROWS = 50
# What a spreadsheet or a report writes beside a sum.
TOTALS = (
    r"(grand |sub-? ?|sous-|zwischen|gesamt|end|eind)?"
    r"(totals?|totale|totaal|totaux|sum|summe|somme|suma|gesamt|ergebnis)( g[eé]n[eé]ral)?"
)
TOTAL_WORD = rf"(?i)^(\*+|{TOTALS} ?:?)$"

# A piece of a file: its columns, named by their places, and its rows' numbers.
Pieces = Iterator[tuple[pl.DataFrame, pl.Series]]


class AmbiguousError(ShelfcastError):
    """These rows could be read in two ways. Others of the file may tell which."""


@dataclass
class Habits:
    """How one file spells things. Once a piece of it settles one, that holds for the others."""

    decimal: str | None = None
    date_order: str | None = None
    # Where commas part the cells, 1.234 is no thousand.
    point_is_decimal: bool = True
    composed_ids: bool = False
    ids_as_floats: dict[str, bool] = field(default_factory=dict)
    dates_alone: bool | None = None


@dataclass(frozen=True)
class Sheet:
    """`rows` counts as a spreadsheet does: titles, the header and empty rows included."""

    path: Path
    cells: pl.DataFrame
    rows: pl.Series
    headings: dict[str, str]

    def refuse(
        self, column: str, bad: pl.Series, why: str, error: type[ShelfcastError] = ShelfcastError
    ) -> None:
        """Raise if any row is `bad`, naming the first."""
        if bad.any():
            self._fail(column, bad.arg_true(), why, error)

    def _fail(
        self, column: str, places: pl.Series, why: str, error: type[ShelfcastError]
    ) -> NoReturn:
        value = self.cells[column].slice(places[0], 1)
        if value.dtype.is_temporal():
            # Arrow can print a date too far off for polars and Python.
            value = pl.Series(value.to_arrow().cast(pa.string()))
        text = value.to_list()[0]
        shown = "an empty cell" if text is None else repr(str(text)[:60])
        count = f" ({len(places):,} rows in all)" if len(places) > 1 else ""
        raise error(
            f"{self.path}, row {self.rows[places[0]]}, column {self.headings[column]!r}{count}: "
            f"{shown} {why}."
        )
