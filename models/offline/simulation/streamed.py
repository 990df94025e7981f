"""Shelfcast as a policy: the service's own shard, fed the events that the stores would send."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record, Tick
from shelfcast.models.core.shard.playback import Playback
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.history.events import history_events
from shelfcast.models.offline.simulation.loop import Closing, Policy
from shelfcast.models.offline.simulation.market import WARM_UP_DAYS, Market, SoldLines
from shelfcast.models.offline.simulation.shelves import SimulatedShelves
from shelfcast.schemas.columnar import INSTANT
from shelfcast.schemas.history import STORE_ITEM, History


def _priced_lines(history: History) -> pl.DataFrame:
    """The lines that plans are made from: those with a price, and the first and last."""
    ends = (pl.col("ts") == pl.col("ts").min()) | (pl.col("ts") == pl.col("ts").max())
    return history.lines.filter(ends | pl.col("amount").is_not_null())


class Streamed(Policy):
    """Places the shard's final orders, held or not. `on_outputs` gets all that it publishes."""

    def __init__(
        self,
        market: Market,
        shard: Shard,
        on_outputs: Callable[[dict[str, pl.DataFrame]], None] = lambda outputs: None,
    ) -> None:
        history = market.history
        self.decision_times = tuple(np.union1d(0, market.freeze).tolist())
        self._market, self._shard, self._ids = market, shard, history.items.select(STORE_ITEM)
        self._playback, self._on_outputs = Playback(shard), on_outputs
        batches = history_events(replace(history, lines=_priced_lines(history)))
        tables = Events.concat(batches).tables
        catalog: dict[str, pl.DataFrame] = {
            kind: tables.pop(kind) for kind in ("store", "supplier", "item") if kind in tables
        }
        self._playback.apply(Record(Events(catalog), Tick(market.midnight(0))))
        self._plans = Events({kind: frame for kind, frame in tables.items() if kind != "sale"})
        self._plans_sent = -(2**62)
        self._finals = self._held = 0

    @property
    def held(self) -> float:
        """The share of the final orders so far."""
        return self._held / max(self._finals, 1)

    def _tick(self, at: int, ordering: bool = False) -> None:
        """Sends the prices, forecasts and other plans that are known by `at`, then ticks."""
        if at - self._plans_sent >= DAY or "forecast" in self._plans.tables:
            known = pl.col("occurred_at").is_between(self._plans_sent, at, closed="right")
            plans = {kind: frame.filter(known) for kind, frame in self._plans.tables.items()}
            self._playback.apply(Record(Events.of(plans)))
            self._plans_sent = at
        self._playback.pacer.mode = "replay" if ordering else "history"
        self._playback.advance(at)

    def decide(self, day: int, moment: int, shelves: SimulatedShelves) -> None:
        at = self._market.midnight(day) + moment
        self._tick(at, ordering=True)
        self._on_outputs(outputs := self._playback.drain())
        if (finals := outputs.get("recommendations")) is not None:
            self._finals += finals.height
            self._held += int(finals["hold"].sum())
            self._place(self._with_rows(finals), at, shelves)

    def _with_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.join(self._ids.with_row_index("row"), on=STORE_ITEM, maintain_order="left")

    def _place(self, finals: pl.DataFrame, at: int, shelves: SimulatedShelves) -> None:
        days = finals["delivery_date"].to_physical().to_numpy() - self._market.first_day
        shelves.order(finals["row"].to_numpy(), days, finals["units"].to_numpy())
        self._confirm(finals.filter("hold", pl.col("units") > 0), at)

    def _confirm(self, orders: pl.DataFrame, at: int) -> None:
        """Says that these `units` were ordered for each `row` and `delivery_date`."""
        if orders.height:
            events = self._stock(
                "order", orders["row"].to_numpy(), at, orders["units"].to_numpy() * 1000
            )
            date = orders["delivery_date"]
            self._report(
                events.with_columns(date, event_id=events["event_id"] + date.cast(pl.String))
            )

    def see_sales(self, day: int, sold: SoldLines) -> None:
        if day < WARM_UP_DAYS:
            self._tick(self._market.midnight(day))
            self._on_outputs(self._playback.drain())
        receipts = self._frame(sold.row, sold.at, sold.thousandths).with_columns(
            event_id=pl.format("{}-{}", pl.col("occurred_at").to_physical(), pl.row_index()),
            lines=pl.concat_list(pl.struct("item_id", "quantity")),
        )
        self._playback.apply(Record(Events.from_frames({"sale": receipts})))

    def see_deliveries(self, day: int, rows: Array, thousandths: Array) -> None:
        self._report(self._stock("delivery", rows, self._market.midnight(day), thousandths))

    def see_closing(self, day: int, closing: Closing) -> None:
        rows, last_moment = np.flatnonzero(closing.wasted), self._market.midnight(day + 1) - 1
        if day == WARM_UP_DAYS - 1:
            self._tick(last_moment)  # past the day's cutoffs, before ordering begins
        self._report(
            self._stock("waste", rows, last_moment, closing.wasted[rows]),
            self._stock("count", closing.counted_rows, last_moment, closing.counts),
        )

    def _frame(self, rows: Array, at: Array, thousandths: Array) -> pl.DataFrame:
        times = pl.Series(at).cast(INSTANT)
        return self._ids[rows].with_columns(occurred_at=times, quantity=thousandths / 1000)

    def _stock(self, kind: str, rows: Array, at: int, thousandths: Array) -> pl.DataFrame:
        return self._frame(rows, np.full(len(rows), at), thousandths).with_columns(
            kind=pl.lit(kind), event_id=f"{kind}-{at}-" + pl.Series(rows).cast(pl.String)
        )

    def _report(self, *frames: pl.DataFrame) -> None:
        self._playback.apply(Record(Events.from_frames({"inventory": pl.concat(frames)})))
