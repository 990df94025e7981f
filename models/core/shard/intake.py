"""Applies events to the state. Between two ticks, the result does not depend on batching."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, HOUR, NEVER
from shelfcast.models.core.log.events import Events
from shelfcast.models.core.log.record import Record
from shelfcast.models.core.shard.admission import Admission
from shelfcast.models.core.shard.admitted import Admitted
from shelfcast.models.core.shard.labels import label_cuts
from shelfcast.models.core.shard.lookahead import Lookahead
from shelfcast.models.core.shard.numbering import number_stores
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.sales_intake import SalesIntake
from shelfcast.models.core.shard.state import State
from shelfcast.models.core.state.barcode_totals import COUNT
from shelfcast.models.core.state.named_days import knows_country

# Items name suppliers too, and their numbers must follow the log's order.
_RUNS = {"store": 1, "decision": 3, "supplier": 4}


class Intake:
    def __init__(self, state: State, outbox: Outbox) -> None:
        self._state, self._outbox = state, outbox
        self._world, self._orders, self._drafts = state.world, state.orders, state.drafts
        self._admission, self._sales = Admission(state.world, outbox), SalesIntake(state, outbox)
        self._lookahead = Lookahead(state.world, self._admission)

    def apply(self, events: Events, coming: Sequence[Record]) -> None:
        if lines := self._lookahead.take(events, coming):
            self._sales.take_sold(lines)
            return
        handlers = {
            "store": self._stores,
            "supplier": self._suppliers,
            "item": self._items,
            "calendar": self._days,
            "weather": self._days,
            "uplift": self._uplifts,
            "forecast": self._forecasts,
            "price": self._prices,
            "display": self._displays,
            "inventory": self._inventory,
            "override": self._overrides,
            "decision": self._decisions,
            "sale": self._sales.sales,
        }
        world = self._world
        pieces = events.split_at(cuts) if len(cuts := label_cuts(events)) else [events]
        for run in chain.from_iterable(map(_commuting_runs, pieces)):
            known = len(world.stores)
            stores = number_stores(world, run)
            if len(world.stores.ids) > known:
                self._state.grow()
                new = np.arange(known, len(world.stores))
                self.set_clocks(new, int(world.progress.last_tick[0]))
            batches = self._admission.admit(run, stores)
            self._state.grow()
            for kind, handle in handlers.items():
                if kind in batches:
                    handle(batches[kind])

    def set_clocks(self, stores: Array, at: int | Array) -> None:
        """Set clocks without closing the days between: for stores with no history to keep."""
        if not len(stores):
            return
        world, clocks = self._world, self._world.stores.clocks
        clocks.as_of[stores] = at
        clocks.hours_through[stores] = clocks.as_of[stores] // HOUR * HOUR
        clocks.today[stores] = world.stores.to_local(stores, clocks.as_of[stores]) // DAY
        world.calendar.changed()
        rows = world.rows.of_stores(stores)
        world.ledger.list_afresh(rows)
        self._replan(rows)

    def _replan(self, rows: Array, urgent: bool = False) -> None:
        """Something that the base forecast reads has changed for these rows."""
        self._state.scoring.outdate(rows)
        (self._drafts.touch if urgent else self._drafts.mark_stale)(rows)

    def _stores(self, batch: Admitted) -> None:
        world, clocks = self._world, self._world.stores.clocks
        world.stores.update(batch.stores, batch.at, batch.frame)
        named = batch.frame["country"].drop_nulls().unique()
        unknown = batch.frame["country"].is_in([n for n in named if n and not knows_country(n)])
        odd = np.flatnonzero(unknown.fill_null(False))
        message = "Its country or region has no known holidays. Use a code such as FR or DE-BY."
        self._outbox.alert_stores("unknown_country", batch.stores[odd], batch.at[odd], message)
        unsold = batch.stores[clocks.last_sale[batch.stores] == NEVER]
        self.set_clocks(unsold, clocks.as_of[unsold])
        world.calendar.changed()
        world.catalog.revision += 1
        self._replan(world.rows.of_stores(batch.stores))
        self._outbox.health_changed()

    def _suppliers(self, batch: Admitted) -> None:
        world, rows = self._world, self._world.rows
        suppliers = world.catalog.update_suppliers(batch.stores, batch.at, batch.frame)
        self._outbox.add(
            "suppliers", batch.frame.with_columns(updated_at=batch.at).drop_nulls("name")
        )
        supplied = np.isin(world.catalog.supplier_of(rows.store, rows.item), suppliers)
        self._drafts.touch(np.flatnonzero(supplied))

    def _items(self, batch: Admitted) -> None:
        catalog = self._world.catalog
        catalog.update(batch.stores, batch.items, batch.at, batch.frame)
        self._world.recipes.update(batch.stores, batch.items, batch.at, batch.frame["ingredients"])
        self._outbox.add("items", catalog.labels_of(batch.stores, batch.items))
        self._replan(batch.rows[batch.rows >= 0], urgent=True)
        self._replan(self._world.rows.of_items(batch.items[batch.rows < 0]), urgent=True)

    def _days(self, batch: Admitted) -> None:
        world = self._world
        world.calendar.update(batch.stores, batch.at, batch.frame)
        stores = np.arange(len(world.stores)) if (batch.stores < 0).any() else batch.stores
        self._replan(world.rows.of_stores(stores))

    def _uplifts(self, batch: Admitted) -> None:
        world, frame = self._world, batch.frame
        self._replan(world.uplifts.update(batch.stores, batch.items, batch.at, frame), urgent=True)
        labels = world.catalog.labels
        unknown = frame.with_columns(at=batch.at).filter(
            pl.col("item_id").is_null() & pl.col("category").is_not_null(),
            labels.find(frame["category"]) < 0,
        )
        message = pl.format("An uplift names the category {}, which no item has.", "category")
        self._outbox.add(
            "alerts", alerts("unknown_category", unknown.with_columns(message=message))
        )
        named = np.flatnonzero((batch.items >= 0) & (frame["factor"].to_numpy() != 1))
        idle = named[~world.are_ordered(batch.stores[named], batch.items[named])]
        message = pl.lit("An uplift has no effect on a pack or recipe. Name the ordered item.")
        ignored = frame[idle].with_columns(at=batch.at[idle], message=message)
        self._outbox.add("alerts", alerts("ignored_uplift", ignored))

    def _forecasts(self, batch: Admitted) -> None:
        self._state.scoring.ensemble.outside.record(batch.rows, batch.at, batch.frame)
        self._replan(batch.rows)

    def _prices(self, batch: Admitted) -> None:
        world = self._world
        reached, odd = world.prices.update(batch.rows, batch.items, batch.at, batch.frame)
        self._replan(reached, urgent=True)
        message = "A new price is over 40 times above or below the usual one; forecasts ignore it."
        self._outbox.alert(
            "implausible_price", odd, world.stores.midnight(world.rows.store[odd]), message
        )

    def _displays(self, batch: Admitted) -> None:
        reached = self._world.displays.update(batch.rows, batch.items, batch.at, batch.frame)
        self._replan(reached, urgent=True)

    def _inventory(self, batch: Admitted, is_whole: bool = False) -> None:
        batch = batch.one_per_mention()
        used = (batch.frame["kind"] == "usage").to_numpy()
        self._sales.usage(batch.where(used))
        if not used.all():
            batch = batch.where(~used)
            self._stock(batch, *self._over_barcodes(batch, is_whole))

    def _over_barcodes(self, batch: Admitted, is_whole: bool) -> tuple[Array, Array]:
        """Instants and units, with counts and orders added up over an item's barcodes."""
        at, units, kinds = batch.at.copy(), batch.units, batch.frame["kind"]
        stated = np.flatnonzero(kinds.is_in(["count", "order"]))
        if len(stated):
            due = batch.frame["delivery_date"].to_physical().fill_null(COUNT).to_numpy()
            days = np.where((kinds == "order").to_numpy(), due, COUNT)
            at[stated], units[stated] = self._world.barcodes.add_up(
                batch.rows[stated],
                days[stated],
                batch.barcodes[stated],
                at[stated],
                units[stated],
                is_whole,
            )
        return at, units

    def _stock(self, batch: Admitted, at: Array, quantity: Array) -> None:
        world, rows = self._world, batch.rows
        frame = batch.frame.with_columns(at=at, quantity=quantity)
        self._outbox.add("order_events", self._orders.record_inventory(frame, rows))
        stocked = frame["kind"].is_in(["count", "delivery"]).to_numpy() & (quantity > 0)
        world.shelves.record_stock_seen(rows[stocked], at[stocked])
        world.ledger.on_sale_from(rows[stocked], batch.local[stocked] // DAY + 1)
        out = (frame["kind"] == "stockout").to_numpy()
        if out.any():
            ends = frame.filter(out)
            local = (ends["until_local"] & ends["until"].is_not_null()).fill_null(False).to_numpy()
            until = world.stores.resolve(
                batch.stores[out], ends["until"].fill_null(FOREVER).to_numpy(), local
            )
            world.shelves.record_stockouts(rows[out], at[out], until)
        self._replan(rows[(stocked | out) & (batch.local // DAY < world.today_of(rows))])
        self._drafts.touch(rows)

    def _overrides(self, batch: Admitted) -> None:
        ignored = self._orders.record_overrides(batch.frame.with_columns(at=batch.at), batch.rows)
        self._outbox.add("alerts", ignored)
        self._outbox.add("overrides", batch.frame.with_columns(occurred_at=batch.at))
        self._drafts.touch(batch.rows)

    def _decisions(self, batch: Admitted) -> None:
        settled = self._state.settling.settle(batch.frame, batch.rows, batch.at)
        self._outbox.add("decisions", settled.records)
        if settled.overrides.height:
            self._overrides(self._derived(settled.overrides))
        if settled.orders.height:
            self._inventory(self._derived(settled.orders), is_whole=True)

    def _derived(self, frame: pl.DataFrame) -> Admitted:
        world, rows, at = self._world, frame["row"].to_numpy(), frame["occurred_at"].to_numpy()
        stores = world.rows.store[rows]
        local = world.stores.to_local(stores, at)
        return Admitted.of_rows(frame, stores, at, local, rows, world.rows.item[rows])

    def book_due_sales(self) -> None:
        self._sales.book_due()


def _commuting_runs(events: Events) -> Iterator[Events]:
    """Cut around time zones and barcode aliases, which change how later events are read, and
    around decisions, which are judged by all that came before them."""
    if not events.tables.keys() & {"item", *_RUNS}:
        yield events
        return
    classes = []
    for kind, frame in events.tables.items():
        aliasing = pl.any_horizontal(pl.col("sells_as", "factor", "ingredients").is_not_null()) * 2
        group = aliasing if kind == "item" else pl.lit(_RUNS.get(kind, 0))
        classes.append(frame.select("seq", group=group.cast(pl.Int8)))
    seq, groups = pl.concat(classes).sort("seq").to_numpy().T
    yield from events.split_at(seq[1:][np.diff(groups) != 0])
