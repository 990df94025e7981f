"""What every page starts from: the database, the reader's choice, and the stores' clocks."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeVar

import polars as pl

from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.explanation import clock_label, local_time
from shelfcast.streams.web.paging import Row
from shelfcast.streams.web.selection import Selection
from shelfcast.streams.web.source import Source

T = TypeVar("T")

# `{store}` is empty for the whole chain.
IN_STORE = "({store:String} = '' OR store_id = {store:String})"
# A live service reports on every store each five minutes.
STALE_AFTER = timedelta(minutes=15)
# From this many store-items, sums over the chain are kept.
LARGE_CHAIN = 20_000

_FEEDS = "SELECT * FROM store_health ORDER BY store_id"
# Answered from metadata. The id changes when a folder is written anew.
_TABLES = """
SELECT name, uuid, total_rows, total_bytes FROM system.tables
WHERE database = currentDatabase() AND name IN {names:Array(String)}
"""
_DRAFTS = "stored_latest_recommendations"
_SUMMED = [_DRAFTS, "stored_closed_days", "stored_alerts"]


class Nothing(Exception):
    """A page has nothing to show. The arguments are a title and a sentence."""


class Elsewhere(Exception):
    """The argument is the address of the page that answers."""


@dataclass(frozen=True)
class Scope:
    """One store or the chain, on the data's own today. Its queries may name both."""

    warehouse: Warehouse
    store: str
    today: date

    def rows(self, sql: str, **more: Any) -> list[Row]:
        return self.warehouse.rows(sql, {"store": self.store, "today": self.today} | more)

    def frame(self, sql: str, **more: Any) -> pl.DataFrame:
        return self.warehouse.frame(sql, {"store": self.store, "today": self.today} | more)


class View:
    def __init__(self, source: Source, warehouse: Warehouse, selection: Selection) -> None:
        if warehouse.pending_migrations():
            advice = (
                "`shelfcast run` or `shelfcast replay` creates them, or brings them up to date."
            )
            raise Nothing("No tables yet", advice)
        self._source, self.warehouse, self.selection = source, warehouse, selection
        self.stores = {row["store_id"]: row for row in warehouse.rows(_FEEDS)}
        self.feeds = [row for name, row in self.stores.items() if selection.store in ("", name)]
        if not self.feeds:
            where = f" for store {selection.store}" if selection.store else ""
            raise Nothing(f"No recommendations{where}", "They appear here once sales have arrived.")
        newest = max(self.feeds, key=lambda row: row["as_of"])
        self.as_of: datetime = newest["as_of"]
        self.zone: str = newest["time_zone"]
        self.scope = Scope(warehouse, selection.store, local_time(self.as_of, self.zone).date())
        self._tables = {row["name"]: row for row in self.scope.rows(_TABLES, names=_SUMMED)}
        self._is_large = self._tables[_DRAFTS]["total_rows"] >= LARGE_CHAIN
        if self._is_large:
            source.linger()
        self.is_replay = source.replay_folder is not None
        self.wall = datetime.now(UTC)
        # What cutoffs are compared with.
        self.now = self.as_of if self.is_replay else max(self.wall, self.as_of)
        self.is_old = self.is_stale(newest)
        # Whether any sum was a kept one, and how far it may be behind.
        self.is_kept, self.behind = False, timedelta()

    def summed(self, compute: Callable[[Scope], T], table: str = _DRAFTS) -> T:
        """`compute` over the scope. For a large chain it is kept until `table` changes."""
        if self.scope.store or not self._is_large:
            return compute(self.scope)
        source, today = self._source, self.scope.today

        def apart() -> T:
            with source.open() as warehouse:
                return compute(Scope(warehouse, "", today))

        value: T
        value, behind = source.kept.get(compute, (today, self._tables[table]), apart)
        self.is_kept, self.behind = True, max(self.behind, timedelta(seconds=behind))
        return value

    def scope_of(self, store: str) -> Scope:
        """Its today may differ from the chain's."""
        feed = self.stores.get(store, {"as_of": self.as_of, "time_zone": self.zone})
        return Scope(self.warehouse, store, local_time(feed["as_of"], feed["time_zone"]).date())

    def is_stale(self, feed: Row) -> bool:
        return bool(self.wall - feed["as_of"] > STALE_AFTER)

    def clock(self, instant: datetime | None, store: str | None = None) -> str:
        return clock_label(instant, self.stores.get(store, {}).get("time_zone", self.zone))


def duration_label(span: timedelta) -> str:
    minutes = int(abs(span) / timedelta(minutes=1))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} hours" if minutes < 48 * 60 else f"{minutes // 1440:,} days"
