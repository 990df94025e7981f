"""Which events a shard takes, and which store-items they are about."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, LATE_SALE_DAYS, LATE_STOCK_DAYS
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.letters import refuse
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.state.catalog import MAX_ITEMS
from shelfcast.models.core.state.names import Names
from shelfcast.models.core.state.rows import MAX_ROWS
from shelfcast.models.core.state.stores import MAX_STORES

_LATE_DAYS = {"sale": LATE_SALE_DAYS, "inventory": LATE_STOCK_DAYS}
MAX_SPANS_PER_ROW = 200
MAX_CALENDAR_DAYS_PER_STORE = 2_000
_SPARE_ENTRIES = 1_000_000


@dataclass(frozen=True)
class Admitted:
    """Events of one type. Stores and rows are -1 where an event is chain-wide."""

    # One per event.
    frame: pl.DataFrame
    stores: Array
    at: Array
    local: Array
    # One per mention of an item: a receipt has one for each line.
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)
    events: Array = field(default_factory=lambda: np.empty(0, np.intp))
    items: Array = field(default_factory=lambda: np.empty(0, np.int32))
    factors: Array = field(default_factory=lambda: np.empty(0))
    rows: Array = field(default_factory=lambda: np.empty(0, np.int32))

    def where(self, kept: Array) -> "Admitted":
        if kept.all():
            return self
        mentioned = kept[self.events]
        return Admitted(
            self.frame.filter(kept),
            self.stores[kept],
            self.at[kept],
            self.local[kept],
            self.lines.filter(mentioned) if self.lines.width else self.lines,
            (np.cumsum(kept) - 1)[self.events[mentioned]],
            *(values[mentioned] for values in (self.items, self.factors, self.rows)),
        )


class Admission:
    """New ids are numbered in the log's order, so numbers do not depend on where a batch ends."""

    def __init__(self, world: World, outbox: Outbox) -> None:
        self._world, self._outbox = world, outbox

    def number_stores(self, events: Events) -> dict[str, Array]:
        mentions = {kind: (f["seq"].to_numpy(), f["store_id"]) for kind, f in events.tables.items()}
        return _number(self._world.stores.ids, mentions)

    def admit(self, events: Events, stores: dict[str, Array]) -> dict[str, Admitted]:
        """Drops repeats, refuses what is late or over a limit, and adds rows for the rest."""
        world = self._world
        batches = {k: self._timely(k, frame, stores[k]) for k, frame in events.tables.items()}
        batches = self._with_rows({kind: b for kind, b in batches.items() if b.frame.height})
        for batch in batches.values():
            days = np.maximum(batch.local, world.progress.last_tick[0] + DAY) // DAY
            world.seen.add(batch.frame["key"].to_numpy(), days)
        return {kind: batch for kind, batch in batches.items() if batch.frame.height}

    def _refuse(self, kind: str, batch: Admitted, faulty: Array, reason: str) -> Admitted:
        if not faulty.any():
            return batch
        # A repeat of what was taken is no fault.
        new = self._world.seen.is_new(batch.frame["key"].to_numpy())
        self._outbox.add("dead_letters", refuse(kind, batch.frame.filter(faulty & new), reason))
        return batch.where(~faulty)

    def _timely(self, kind: str, frame: pl.DataFrame, stores: Array) -> Admitted:
        world, stated = self._world, frame["occurred_at"].to_numpy()
        at = world.stores.resolve(stores, stated, frame["occurred_at_local"].to_numpy())
        batch = Admitted(frame, stores, stated if kind == "store" else at, at)
        unnumbered = (stores < 0) & frame["store_id"].is_not_null().to_numpy()
        reason = f"store_id: A shard holds at most {MAX_STORES:,} stores"
        batch = self._refuse(kind, batch, unnumbered, reason)
        if kind in _LATE_DAYS and batch.frame.height:
            batch = replace(batch, local=world.stores.to_local(batch.stores, batch.at))
            times = batch.local if world.progress.sealed_locally[0] else batch.at
            sealed = times < world.progress.sealed_until[0]
            if kind == "inventory":
                sealed &= batch.frame["kind"].is_in(["delivery", "waste"]).to_numpy()
            reason = "occurred_at: Before the end of the history that bootstrap loaded"
            batch = self._refuse(kind, batch, sealed, reason)
            late = world.stores.today[batch.stores] - batch.local // DAY > _LATE_DAYS[kind]
            reason = f"occurred_at: More than {_LATE_DAYS[kind]} days behind its store's clock"
            batch = self._refuse(kind, batch, late, reason)
        if kind == "inventory":
            # A count from far ahead would outrank every true one until its date came.
            clocks = world.stores.clocks
            ahead = batch.at - clocks.as_of[batch.stores] > (LATE_STOCK_DAYS + 1) * DAY
            reason = f"occurred_at: More than {LATE_STOCK_DAYS} days ahead of its store's clock"
            batch = self._refuse(kind, batch, ahead, reason)
        if self._is_full(kind):
            reason = f"type: The shard holds as many {kind} statements as it can"
            batch = self._refuse(kind, batch, np.ones(batch.frame.height, bool), reason)
        return batch.where(world.seen.is_new(batch.frame["key"].to_numpy()))

    def _is_full(self, kind: str) -> bool:
        world = self._world
        if kind in ("price", "display"):
            schedule = world.prices if kind == "price" else world.displays
            return len(schedule) > _SPARE_ENTRIES + MAX_SPANS_PER_ROW * len(world.rows)
        limit = _SPARE_ENTRIES + MAX_CALENDAR_DAYS_PER_STORE * len(world.stores)
        return kind in ("calendar", "weather") and len(world.calendar.days) > limit

    def _with_rows(self, batches: dict[str, Admitted]) -> dict[str, Admitted]:
        world, mentions = self._world, {}
        for kind, batch in batches.items():
            frame, events = batch.frame, np.arange(batch.frame.height)
            if kind == "sale":
                receipts = frame["lines"]
                events = np.repeat(events, receipts.list.len().to_numpy())
                frame = receipts.explode(empty_as_null=False).struct.unnest()
            if "item_id" in frame.columns:
                batches[kind] = replace(batch, lines=frame, events=events)
                mentions[kind] = (batch.frame["seq"].to_numpy()[events], frame["item_id"])
        others = {
            name: (mentions["item"][0], batches["item"].frame[name])
            for name in (("like_item_id", "sells_as") if "item" in batches else ())
        }
        numbers = _number(world.catalog.ids, mentions | others)

        reason = f"item_id: A shard holds at most {MAX_ITEMS:,} items and {MAX_ROWS:,} store-items"
        for kind in mentions:
            batch = batches[kind]
            stores, items, factors = (
                batch.stores[batch.events],
                numbers[kind],
                np.ones(len(numbers[kind])),
            )
            if kind in ("sale", "inventory"):
                moves = np.flatnonzero(items >= 0)
                if kind == "inventory":
                    # A barcode's count or order is not its parent's.
                    moves = moves[
                        batch.frame["kind"].is_in(["delivery", "waste"]).to_numpy()[moves]
                    ]
                items[moves], factors[moves] = world.catalog.sold_as(stores[moves], items[moves])
            rows = world.rows.find_pairs(stores, items)
            batches[kind] = replace(batch, items=items, factors=factors, rows=rows)
        self._add_rows({kind: (seq, batches[kind]) for kind, (seq, _) in mentions.items()})
        for kind in mentions:
            batch = batches[kind]
            lacking = (batch.items < 0) | (batch.rows < 0) & (batch.stores[batch.events] >= 0)
            lacking &= batch.lines["item_id"].is_not_null().to_numpy()
            faulty = np.bincount(batch.events[lacking], minlength=batch.frame.height) > 0
            batches[kind] = self._refuse(kind, batch, faulty, reason)
        return batches

    def _add_rows(self, batches: dict[str, tuple[Array, Admitted]]) -> None:
        wanted = []
        for seq, batch in batches.values():
            stores = batch.stores[batch.events]
            new = np.flatnonzero((batch.rows < 0) & (stores >= 0) & (batch.items >= 0))
            if len(new):
                wanted.append((batch, new, np.stack([seq[new], stores[new], batch.items[new]])))
        if wanted:
            seq, stores, items = np.concatenate([pairs for _, _, pairs in wanted], axis=1)
            order = np.argsort(seq, kind="stable")
            self._world.rows.add_pairs(stores[order], items[order])
            for batch, new, pairs in wanted:
                batch.rows[new] = self._world.rows.find_pairs(pairs[1], pairs[2])


def _number(names: Names, mentions: dict[str, tuple[Array, pl.Series]]) -> dict[str, Array]:
    numbers = {kind: names.find(texts) for kind, (_, texts) in mentions.items()}
    new = {
        kind
        for kind, (_, texts) in mentions.items()
        if (numbers[kind] < 0).sum() > texts.null_count()
    }
    if not new:
        return numbers
    unknown = [
        (seq[numbers[k] < 0], texts.filter(numbers[k] < 0)) for k, (seq, texts) in mentions.items()
    ]
    order = np.argsort(np.concatenate([seq for seq, _ in unknown]), kind="stable")
    names.add(pl.concat([texts.rename("id") for _, texts in unknown]).gather(order))
    return numbers | {kind: names.find(mentions[kind][1]) for kind in new}
