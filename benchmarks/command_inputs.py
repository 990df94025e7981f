"""The files that benchmarks/commands.py gives to the commands, from a simulated chain."""

from dataclasses import replace
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

import polars as pl

from benchmarks.mapping import receipts
from shelfcast.models.core.kernels import compile_kernels
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.history.folder import write_history
from shelfcast.models.offline.simulation.chain import ChainSpec, simulate_chain
from shelfcast.schemas.history import LOCAL_TIME, STORE_ITEM, History
from shelfcast.streams.embedded.replay import replay
from tests.support.bundles import scaled_starter

SHADOW_DAYS = 14


def write_chain(folder: Path, stores: int, items: int, first: date, days: int) -> int:
    """Returns the number of sale lines."""
    history = simulate_chain(ChainSpec(stores, items, days, start=first)).history()
    write_history(history, folder / "parquet")
    write_history(history, folder / "csv", "csv")
    _write_events(_with_stock(history), folder / "events.jsonl")
    shadow_from = first + timedelta(days - SHADOW_DAYS)
    _write_events(_with_stock(history, shadow_from), folder / "shadow.jsonl", shadow_from)
    daily = history.daily_units()
    daily.write_parquet(folder / "daily.parquet")
    _, till = receipts(stores * items * 10, 8)
    (folder / "till.jsonl").write_bytes(b"\n".join(till))
    scaled_starter(1.001).write(folder / "similar-model")
    return history.lines.height


def write_small(folder: Path, items: int, first: date) -> None:
    """One store's year, as receipt lines and as daily totals, and a file of 400 events."""
    store = simulate_chain(ChainSpec(1, items, 365, start=first))
    write_history(store.history(), folder / "year")
    write_history(store.history(lines=False), folder / "year-daily")
    few = simulate_chain(ChainSpec(1, 10, 14, start=first)).history()
    lines = (line for events in history_events(few) for line in events.json_lines()["json"])
    (folder / "400.jsonl").write_bytes(b"\n".join(islice(lines, 400)))
    # Only `first-demo` is to pay for compiling.
    replay(folder / "400.jsonl", folder / "warm-up")
    compile_kernels()


def _write_events(history: History, path: Path, start: date | None = None) -> None:
    with path.open("wb") as file:
        for events in history_events(history, start):
            file.writelines(line + b"\n" for line in events.json_lines()["json"])


def _with_stock(history: History, start: date | None = None) -> History:
    """A weekly count, and an old system that orders each day's sales on the day before."""
    days = history.daily_units().filter(pl.col("date") >= (start or history.first_day))

    def rows(kind: str, hour: int, among: pl.DataFrame = days) -> pl.DataFrame:
        return among.select(
            *STORE_ITEM,
            ts=pl.col("date").cast(LOCAL_TIME) + timedelta(hours=hour),
            kind=pl.lit(kind),
            quantity=pl.col("units").clip(0),
            delivery_date=pl.when(kind != "count").then("date"),
        )

    mondays = days.filter(pl.col("date").dt.weekday() == 1)
    stock = [rows("count", 5, mondays), rows("order", -10), rows("delivery", 6)]
    return replace(history, inventory=pl.concat(stock))
