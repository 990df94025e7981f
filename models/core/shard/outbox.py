"""Outputs that wait to be taken. They are not saved: take them before every checkpoint."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.codes import FeedStatus, by_name
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import OUTPUT_TABLES

# A version is the log offset times this, plus how many days the record's tick had closed by then.
STEPS_PER_OFFSET = 64
LAST_STEP = STEPS_PER_OFFSET - 1
_Finish = Callable[[Mapping[str, Array]], Mapping[str, Array | pl.Series]]


def conform(table: str, frame: pl.DataFrame, version: int | Array) -> pl.DataFrame:
    columns = {column.name: column for column in frame.get_columns()}
    columns["version"] = pl.Series("version", np.full(frame.height, version))
    return pl.DataFrame(
        [
            columns[name] if columns[name].dtype == dtype else columns[name].cast(dtype)
            for name, dtype in columns_of(OUTPUT_TABLES[table]).items()
        ]
    )


class Outbox:
    def __init__(self, world: World, enabled: bool) -> None:
        self._world, self.enabled = world, enabled
        self.version = 0
        self._frames: dict[str, list[pl.DataFrame]] = {}
        self._arrays: dict[tuple[str, _Finish], list[dict[str, Array]]] = {}
        self._sold: list[Array] = []
        self._health_is_due = False

    def add(self, table: str, frame: pl.DataFrame | None) -> None:
        if frame is not None and frame.height and (self.enabled or table == "dead_letters"):
            self._frames.setdefault(table, []).append(conform(table, frame, self.version))

    def add_rows(
        self, table: str, rows: Array, columns: dict[str, Array], finish: _Finish = dict
    ) -> None:
        """Arrays about store-items, which nothing may change later. A small frame costs as much as
        a large one, so they wait for `take`, where `finish` makes the table's columns of them."""
        if len(rows) and self.enabled:
            own = {"row": rows, "version": np.full(len(rows), self.version)}
            self._arrays.setdefault((table, finish), []).append(columns | own)

    def alert(self, kind: str, rows: Array, at: Array, message: str | pl.Series) -> None:
        if len(rows) and self.enabled:
            subjects = pl.DataFrame(self._world.ids(rows) | {"at": at, "message": message})
            self.add("alerts", alerts(kind, subjects))

    def alert_stores(self, kind: str, stores: Array, at: Array | int, message: str) -> None:
        if len(stores) and self.enabled:
            subjects = {"store_id": self._world.stores.ids_of(stores), "at": at}
            self.add("alerts", alerts(kind, pl.DataFrame(subjects | {"message": message})))

    def sold_on(self, rows: Array, days: Array) -> None:
        if self.enabled:
            self._sold.append(rows.astype(np.int64) << 32 | days)
            self._health_is_due = True

    def health_changed(self) -> None:
        self._health_is_due = self.enabled

    def total_sales(self) -> None:
        """Turn the days that changed into totals. Call it before a day can leave the ledger."""
        if not self._sold:
            return
        keys, self._sold = np.sort(np.concatenate(self._sold)), []
        keys = keys[np.diff(keys, prepend=-1) != 0]
        world, rows, days = self._world, keys >> 32, keys & 0xFFFFFFFF
        today = world.today_of(rows)
        units = world.ledger.net_on(rows, days, today) / 1000
        self.add_rows("daily_sales", rows, {"day": days, "units": units})

    def take(self) -> dict[str, pl.DataFrame]:
        self.total_sales()
        if self._health_is_due:
            self._health_is_due = False
            self.add("store_health", self._health())
        frames, self._frames = self._frames, {}
        while self._arrays:
            (table, finish), pieces = self._arrays.popitem()
            columns = {name: np.concatenate([each[name] for each in pieces]) for name in pieces[0]}
            ids, versions = self._world.ids(columns.pop("row")), columns.pop("version")
            frame = conform(table, pl.DataFrame({**ids, **finish(columns)}), versions)
            frames.setdefault(table, []).append(frame)
        return {table: pl.concat(parts) for table, parts in frames.items()}

    def _health(self) -> pl.DataFrame:
        stores, everyone = self._world.stores, np.arange(len(self._world.stores))
        verdict = self._world.traffic.judge(everyone)
        return pl.DataFrame(
            {
                "store_id": stores.ids.series,
                "time_zone": stores.zone_names(),
                "as_of": stores.as_of.copy(),
                "sales_through": instants_or_null(stores.sales_through(everyone)),
                "lines_today": verdict.lines_today,
                "usual_lines_by_now": verdict.usual_lines_by_now,
                "status": pl.Series(list(by_name(FeedStatus))).gather(verdict.status),
            }
        )


def instants_or_null(instants: Array) -> pl.Series:
    return pl.Series(instants).scatter(np.flatnonzero(instants < 0), None)


def rounded(values: Array, decimals: int = 3) -> pl.Series:
    """Without single precision's noise digits, and with null for NaN."""
    return pl.Series(np.round(values.astype(np.float64), decimals), nan_to_null=True)
