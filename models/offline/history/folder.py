"""Reading and writing a history folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from shelfcast.models.offline.history.id_cells import Spellings
from shelfcast.models.offline.history.layout import LAYOUT_FILE, Layout, read_layout
from shelfcast.models.offline.history.sheet import Sheet
from shelfcast.models.offline.history.source_file import SUFFIXES
from shelfcast.models.offline.history.spill import Spill, detached
from shelfcast.models.offline.history.table import joined, read_pieces
from shelfcast.models.offline.mapping.fields import lists_as_text
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import STORE_ITEM, TABLES, History, merge_days, summarise_days

PART_ROWS = 2_000_000
# The tables that grow with store-items and days. Each row is about one store-item.
LARGE_TABLES = ("sales", "lines", "stockouts", "inventory", "forecasts")
BY_STORE_ITEM = pl.struct(STORE_ITEM).hash() % 256
# Gives each row of a piece the number that it waits under on disk.
_Numbering = Callable[[pl.DataFrame], pl.Expr]


@dataclass(frozen=True)
class Parts:
    """A history in parts that each hold some store-items whole, and all the small tables.

    `outline` has the small tables and the `store_days` of it all. A small history is its own
    outline and only part.
    """

    outline: History
    spill: Spill | None = None
    sheets: dict[str, Sheet] | None = None

    @staticmethod
    def of(history: "History | Parts") -> "Parts":
        return history if isinstance(history, Parts) else Parts(history)

    def __iter__(self) -> Iterator[History]:
        if not (self.spill and self.sheets):
            yield self.outline
            return
        for buckets in self.spill.groups(PART_ROWS):
            pieces = {name: self.spill.read(name, buckets) for name in LARGE_TABLES}
            yield with_pieces(self.outline, pieces, self.sheets)


def with_pieces(
    outline: History, pieces: dict[str, list[pl.DataFrame]], sheets: dict[str, Sheet]
) -> History:
    """The pieces hold some store-items whole. They are taken out of `pieces`, to free them."""
    tables: dict[str, Any] = {}
    for name in LARGE_TABLES:
        if own := pieces.pop(name, None):
            both = [getattr(outline, name), joined(own, TABLES[name], sheets[name])]
            tables[name] = pl.concat(both, how="diagonal", rechunk=True)
    return replace(outline, **tables)


def read_history(
    path: Path | str, columns: Path | None = None, allow_weekly: bool = False
) -> History:
    """The folder's tables, typed and checked. `columns` replaces the folder's `columns.toml`."""
    return read_parts(Path(path), columns=columns, allow_weekly=allow_weekly).outline


@contextmanager
def open_history(path: Path) -> Iterator[Parts]:
    """As `read_history`, but past two parts' rows the large tables wait in a temporary file."""
    with Spill() as spill:
        yield read_parts(path, spill)


def read_parts(
    folder: Path,
    spill: Spill | None = None,
    numbering: _Numbering = lambda _piece: BY_STORE_ITEM,
    columns: Path | None = None,
    allow_weekly: bool = False,
    composed: bool = False,
) -> Parts:
    if not folder.is_dir():
        raise ShelfcastError(
            f"{folder} is not a folder. History is a folder with a table of sales or lines."
        )
    layout, empty = read_layout(folder, columns), History()
    held: dict[str, list[pl.DataFrame]] = {}
    sheets, stores, days = {}, empty.stores, empty.store_days
    spellings = Spellings()
    for name, table in TABLES.items():
        file = _find_file(folder, name, layout)
        own = replace(layout.of(name), composed_ids=composed)
        for piece, sheet in read_pieces(file, table, own, stores) if file else ():
            if not composed and spellings.clash(piece):
                held.clear()
                if spill:
                    spill.clear()
                return read_parts(folder, spill, numbering, columns, allow_weekly, composed=True)
            held.setdefault(name, []).append(piece)
            sheets[name] = replace(sheet, cells=pl.DataFrame(), rows=sheet.rows.clear())
            large = sum(len(each) for key in LARGE_TABLES for each in held.get(key, ()))
            if spill and (spill.rows or large > 2 * PART_ROWS):
                days = merge_days([days, *_move_to_disk(held, spill, numbering)])
        if name == "stores" and file:
            stores = joined(held[name], table, sheets[name])
    tables = {name: joined(pieces, TABLES[name], sheets[name]) for name, pieces in held.items()}
    spilled = bool(spill and spill.rows)
    history = History(**tables, weekly=False, whole=days if spilled else None)
    if history.store_days.is_empty():
        raise ShelfcastError(
            f"{folder} holds no sales. It needs sales.csv or lines.csv (or .xlsx, .parquet) with "
            f"at least one row; a file of another name is set in {LAYOUT_FILE}."
        )
    if _is_weekly(folder, history.store_days.filter(pl.col("rows") > 0)):
        if not allow_weekly:
            raise ShelfcastError(
                f"{folder} holds weekly sales, which only `shelfcast plan` reads. "
                "Export one row per day, or receipt lines."
            )
        history = replace(history, weekly=True)
    return Parts(history, spill, sheets) if spilled else Parts(history)


def _move_to_disk(
    held: dict[str, list[pl.DataFrame]], spill: Spill, numbering: _Numbering
) -> Iterator[pl.DataFrame]:
    """Yields the store-days of what it moves, and leaves each table's columns behind."""
    empty = History()
    for name in held.keys() & LARGE_TABLES:
        for piece in held[name]:
            spill.add(name, piece, numbering(piece))
            tables = {"sales": empty.sales, "lines": empty.lines, name: piece}
            yield detached(summarise_days(tables["sales"], tables["lines"]))
        held[name] = [pl.concat([piece.clear() for piece in held[name]], how="diagonal")]


def write_history(
    history: History, path: Path | str, file_format: Literal["parquet", "csv"] = "parquet"
) -> None:
    """One file per table that has rows, without the columns that are empty throughout."""
    folder = Path(path)
    folder.mkdir(parents=True, exist_ok=True)
    for name in TABLES:
        frame: pl.DataFrame = getattr(history, name)
        if frame.is_empty():
            continue
        if "ts_utc" in frame.columns and not frame["ts_utc"].has_nulls():
            frame = frame.with_columns(ts="ts_utc")
        frame = frame.drop("ts_utc", strict=False)
        frame = pl.DataFrame([each for each in frame if each.null_count() < len(each)])
        if file_format == "csv":
            frame = frame.with_columns(pl.col(pl.List(pl.String)).list.join(","))
            nested = [lists_as_text(each) for each in frame if each.dtype == pl.List]
            frame.with_columns(nested).write_csv(folder / f"{name}.csv")
        else:
            frame.write_parquet(folder / f"{name}.parquet")


def _find_file(folder: Path, table: str, layout: Layout) -> Path | None:
    if own_name := layout.of(table).options.file:
        if not (folder / own_name).is_file():
            raise ShelfcastError(f"{folder} has no {own_name!r}, which {LAYOUT_FILE} names.")
        return folder / own_name
    named = sorted(file for file in folder.iterdir() if file.name.lower().split(".")[0] == table)
    files = [
        file for file in named if file.stem.lower() == table and file.suffix.lower() in SUFFIXES
    ]
    if len(files) > 1:
        raise ShelfcastError(
            f"{folder} has both {files[0].name} and {files[1].name}. Keep one file per table."
        )
    if named and not (files and files[0].is_file()):
        raise ShelfcastError(
            f"{named[0]} cannot be read. Save it as one file: {table}.csv, .xlsx or .parquet."
        )
    return files[0] if files else None


def _is_weekly(folder: Path, store_days: pl.DataFrame) -> bool:
    """By the steps between each store's dates; stores may start their weeks on different days."""
    days = store_days.sort("date")
    steps = days.select(pl.col("date").diff().over("store_id").dt.total_days())["date"].drop_nulls()
    if len(steps) < 2:
        return False
    if steps.is_between(28, 31).sum() >= 0.9 * len(steps):
        raise ShelfcastError(f"{folder} holds monthly sales. Export one row per day.")
    return (steps % 7 == 0).sum() >= 0.9 * len(steps)
