"""Reading and writing a history folder."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from shelfcast.models.offline.history.layout import LAYOUT_FILE, Layout, read_layout
from shelfcast.models.offline.history.sheet import SUFFIXES
from shelfcast.models.offline.history.table import read_table
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import TABLES, History


def read_history(
    path: Path | str, columns: Path | None = None, allow_weekly: bool = False
) -> History:
    """The folder's tables, typed and checked. `columns` replaces the folder's `columns.toml`."""
    folder = Path(path)
    if not folder.is_dir():
        raise ShelfcastError(
            f"{folder} is not a folder. History is a folder with sales or lines as CSV or Parquet."
        )
    layout = read_layout(folder, columns)
    frames = {"stores": History().stores}
    for name, table in TABLES.items():
        if file := _find_file(folder, name, layout):
            frames[name], _ = read_table(file, name, table, layout, frames["stores"])
    history = History(**frames, weekly=False)
    if history.sales.is_empty() and history.lines.is_empty():
        raise ShelfcastError(
            f"{folder} holds no sales. It needs sales.csv or lines.csv (or .parquet) with at least "
            f"one row; a file of another name is set in {LAYOUT_FILE}."
        )
    history = replace(history, weekly=_is_weekly(folder, history.sales))
    if history.weekly and not allow_weekly:
        raise ShelfcastError(
            f"{folder} holds weekly sales, which only `shelfcast plan` reads. "
            "Export one row per day, or receipt lines."
        )
    return history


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
            flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join(","))
            flat.write_csv(folder / f"{name}.csv")
        else:
            frame.write_parquet(folder / f"{name}.parquet")


def _find_file(folder: Path, table: str, layout: Layout) -> Path | None:
    if own_name := layout.file(table):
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
            f"{named[0]} cannot be read. Save it as one file, {table}.csv or {table}.parquet."
        )
    return files[0] if files else None


def _is_weekly(folder: Path, sales: pl.DataFrame) -> bool:
    """By the steps between each store's dates; stores may start their weeks on different days."""
    days = sales.select("store_id", "date").unique().sort("date")
    steps = days.select(pl.col("date").diff().over("store_id").dt.total_days())["date"].drop_nulls()
    if len(steps) < 2:
        return False
    if steps.is_between(28, 31).sum() >= 0.9 * len(steps):
        raise ShelfcastError(f"{folder} holds monthly sales. Export one row per day.")
    return (steps % 7 == 0).sum() >= 0.9 * len(steps)
