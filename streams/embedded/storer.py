"""Stores a replay's outputs on a thread of its own, while the shard works on."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from shelfcast.streams.warehouse.client import Warehouse

INSERT_ROWS = 100_000
# So that a slow disk holds the replay back, rather than filling the memory.
_MOST_QUEUED = 3


class Storer:
    """It first brings the schema up to date. Nothing else may use `warehouse` before a `flush`.

    A failure is raised by a later call, and by `flush` at the latest.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._waiting: dict[str, list[pl.DataFrame]] = {}
        self._thread = ThreadPoolExecutor(1)
        self._queued: deque[Future[object]] = deque([self._thread.submit(warehouse.migrate)])

    def store(self, table: str, frame: pl.DataFrame) -> None:
        frames = self._waiting.setdefault(table, [])
        frames.append(frame)
        if sum(map(len, frames)) > INSERT_ROWS:
            self._insert(table)

    def flush(self) -> None:
        """Returns once all rows are stored."""
        for table in list(self._waiting):
            self._insert(table)
        self._wait(most_left=0)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _insert(self, table: str) -> None:
        self._wait(_MOST_QUEUED - 1)
        rows = pl.concat(self._waiting.pop(table), rechunk=True)
        self._queued.append(self._thread.submit(self._warehouse.insert, table, rows))

    def _wait(self, most_left: int) -> None:
        while self._queued and (len(self._queued) > most_left or self._queued[0].done()):
            self._queued.popleft().result()
