"""What each store-item has and has coming, from inventory events, sales and our own orders."""

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, HISTORY_DAYS, LATE_STOCK_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import UNDATED, Lots
from shelfcast.models.core.ordering.deliveries import Deliveries
from shelfcast.models.core.ordering.estimate import Estimate, Position
from shelfcast.models.core.ordering.orderbook import OrderBook
from shelfcast.models.core.ordering.rates import Rates
from shelfcast.models.core.ordering.slips import Slips
from shelfcast.models.core.ordering.stock import Stock
from shelfcast.models.core.ordering.stock_close import StockClose, is_excused
from shelfcast.models.core.ordering.terms import or_default
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# An item is new to a store that traded for so many days before its first delivery without it.
_DAYS_WITHOUT = 7
_ROWS_AT_ONCE = 16_384


def row_alerts(world: World, kind: str, rows: Array, at: Array, message: pl.Series) -> pl.DataFrame:
    return alerts(kind, pl.DataFrame(world.ids(rows) | {"at": at, "message": message}))


class _Waste(Columns):
    today = Column("today", np.int64)
    tomorrow = Column("tomorrow", np.int64)  # stamped after a midnight that no tick has reached yet


class StockAndOrders(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.stock, self.orders = Stock(), OrderBook("order_book")
        self.lots, self.waste = Lots("lots", Per.STORE_ITEM), _Waste("waste", Per.STORE_ITEM)
        self.rates = Rates(world)
        slips = Slips(world, self.stock, self.lots, self.orders)
        self.deliveries = Deliveries(world, self.orders, self.rates, slips)
        self.estimate = Estimate(world, self.stock, self.lots, slips)
        self._closing = StockClose(world, self.stock, self.lots, self.estimate, self.rates)
        self._day_of = self.estimate.day_of

    def _today(self, rows: Array) -> Array:
        return self._world.today_of(rows).astype(np.int64)

    def record_sales(self, rows: Array, at: Array, thousandths: Array) -> None:
        self.stock.move(rows, at, -thousandths)
        np.add.at(self.estimate.beliefs.sold, rows, thousandths)
        if len(voided := (thousandths < 0).nonzero()[0]):
            self.stock.account_for_surplus(rows[voided], at[voided], -thousandths[voided])
        if len(doubted := self.stock.levels.spoiled[rows].nonzero()[0]):
            late = doubted[self._day_of(rows[doubted], at[doubted]) < self._today(rows[doubted])]
            if len(late):
                self.stock.account_for_late_sales(rows[late], at[late], thousandths[late])

    def record(self, events: pl.DataFrame, rows: Array) -> pl.DataFrame | None:
        """Returns the rows of `order_events`."""
        world, at = self._world, events["at"].to_numpy()
        stores, day, today = world.rows.store[rows], self._day_of(rows, at), self._today(rows)
        quantity = np.rint(events["quantity"].to_numpy() * 1000).astype(np.int64)
        due, expires = (
            events[name].to_physical().fill_null(0).to_numpy().astype(np.int64)
            for name in ("delivery_date", "expires_on")
        )

        expires = np.clip(expires, 0, UNDATED - 1)
        undated, due = due <= 0, np.where(due > 0, due, day)
        remembered = due >= today - LATE_STOCK_DAYS

        def of(kind: str) -> Array:
            return (events["kind"] == kind).to_numpy()

        if (out := of("stockout")).any() | (counted := of("count")).any():
            local = (events["until_local"] & events["until"].is_not_null()).fill_null(False)
            until = events["until"].fill_null(FOREVER).to_numpy()
            until = np.where(out, world.stores.resolve(stores, until, local.to_numpy()), NEVER)
            stated = (rows, at, quantity * counted, expires, until)
            self.stock.count(*(values[out | counted] for values in stated))

        if (thrown := of("waste")).any():
            self._throw_away(rows[thrown], at[thrown], quantity[thrown])

        if (moved := of("delivery") | of("transfer")).any():
            # Nobody takes in goods that have expired, so such a date is a slip.
            dated = np.where(expires >= day, expires, UNDATED)
            self._receive(rows[moved], at[moved], quantity[moved], dated[moved])
        # A negative delivery is a return to the supplier, and no truck.
        if (came := of("delivery") & (quantity >= 0)).any():
            feeds = self.deliveries.feeds
            np.maximum.at(feeds.last_delivery_day, stores[came], day[came].astype(np.int32))
            came &= remembered
            partial = events["partial"].fill_null(False).to_numpy()
            self.orders.receive(*(v[came] for v in (rows, due, at, quantity, partial, undated)))

        if (placed := of("order") & remembered).any():
            self.orders.state_order(rows[placed], due[placed], at[placed], quantity[placed])

        if (late := (came | placed) & (due < today)).any():
            entries = self.orders.entries(rows[late], due[late])
            self._book_assumed(entries[self.orders.assumed_at[entries] != NEVER])
        if not placed.any():
            return None
        sizes = or_default("case_size", world.catalog_field("case_size", rows[placed]))
        fields = {"delivery_date": due, "occurred_at": at, "units": quantity / 1000}
        columns = {name: values[placed] for name, values in fields.items()}
        return pl.DataFrame(world.ids(rows[placed]) | columns | {"case_size": sizes})

    def record_overrides(self, events: pl.DataFrame, rows: Array) -> None:
        due = events["delivery_date"].to_physical().to_numpy().astype(np.int64)
        stated = (rows, due, events["at"].to_numpy(), events["cases"].to_numpy())
        coming = due >= self._today(rows)
        self.orders.state_override(*(values[coming] for values in stated))

    def place_finals(self, rows: Array, days: Array, thousandths: Array, hold: Array) -> None:
        placed = (rows, days, self._world.as_of(rows), thousandths, hold)
        self.orders.place_final(*(values[thousandths > 0] for values in placed))

    def _throw_away(self, rows: Array, at: Array, thousandths: Array) -> None:
        self.stock.move(rows, at, -thousandths)
        local = self._world.stores.to_local(self._world.rows.store[rows], at)
        days = local // DAY - self._today(rows)
        for total, on_day in ((self.waste.today, days <= 0), (self.waste.tomorrow, days > 0)):
            np.add.at(total, rows[on_day], thousandths[on_day])
        # What is thrown away before noon had expired; what goes later may expire tonight.
        late = (days == 0) & (local % DAY >= DAY // 2) & (thousandths > 0)
        np.add.at(self.estimate.beliefs.late_waste, rows[late], thousandths[late])
        self.stock.account_for_spoiled(rows[~late], at[~late], thousandths[~late])

    def _receive(self, rows: Array, at: Array, thousandths: Array, expires: Array) -> None:
        self.stock.move(rows, at, thousandths)
        real = thousandths > 0
        rows, at, thousandths, expires = (v[real] for v in (rows, at, thousandths, expires))
        days = self._day_of(rows, at)
        self.lots.receive(rows, days, thousandths, expires)
        self._world.shelves.record_stock_seen(rows, at)
        late = days < self._today(rows)
        self.stock.account_for_surplus(rows[late], at[late], thousandths[late])

    def _book_assumed(self, entries: Array) -> None:
        """Brings the stock in line with past orders that are taken to have arrived. A late
        delivery or order event corrects what was booked, at the instant that it was booked."""
        orders, at = self.orders, self.orders.assumed_at[entries]
        at = np.where(at == NEVER, self.deliveries.assumed_arrivals(entries), at)
        entries, at = entries[at < FOREVER], at[at < FOREVER]
        change = orders.outstanding(entries) - orders.assumed[entries]
        orders.assumed[entries] += change
        orders.assumed_at[entries] = at
        entries, at, change = (values[change != 0] for values in (entries, at, change))
        rows = orders.row_of(entries)
        self.stock.move(rows, at, change)
        self.stock.account_for_spoiled(rows, at, -change)
        self._world.shelves.record_stock_seen(rows[change > 0], at[change > 0])
        self.lots.receive(rows, orders.day_of(entries), change, np.full(len(rows), UNDATED))

    def position(self, rows: Array) -> Position:
        coming = self.deliveries.coming(rows, self.stock.levels.counted_at[rows])
        book = self.stock.book(rows) / 1000 + coming.arrived
        known = self.stock.known(rows, book, self._world.as_of(rows))
        if len(unknown := np.flatnonzero(~known)):
            known[unknown] = self._first_delivery(rows[unknown], coming.arrived[unknown]) > 0
        return Position(**vars(coming), book=book, known=known)

    def _first_delivery(self, rows: Array, arrived: Array | int) -> Array:
        """Its day, for an uncounted item that is new to its store; otherwise 0."""
        world, today = self._world, self._today(rows)
        day = self.lots.first_after(rows, np.zeros(len(rows), int))
        day = np.where(arrived > 0, np.minimum(day, today), day)
        is_new = (day != UNDATED) & (day >= today - LATE_STOCK_DAYS)
        is_new &= self.stock.levels.counted_at[rows] == NEVER
        if len(new := np.flatnonzero(is_new)):
            earlier = np.arange(HISTORY_DAYS) > (today - day)[new, None]
            traded = world.traffic.trade.lines[world.rows.store[rows[new]]] > 0
            is_new[new] = (traded & earlier).sum(axis=1) >= _DAYS_WITHOUT
            is_new[new] &= ~((world.ledger.demand(rows[new]) > 0) & earlier).any(axis=1)
        return np.where(is_new, day, 0)

    def empty_shelves(self, rows: Array) -> Array:
        """Where the stock is at zero, or below it by no more than its doubt. Far below it, the
        records are wrong and say nothing about the shelf."""
        empty = self.stock.is_used_up(rows)
        if len(places := empty.nonzero()[0]):
            rows = rows[places]
            position = self.position(rows)
            reckoning = self.estimate.reckon(rows, position, self.rates.of(rows))
            near_zero = (reckoning.on_sale <= 0) & (reckoning.on_sale >= -reckoning.deviation)
            empty[places] = (
                position.known & near_zero & is_excused(self._world, rows, position.awaited)
            )
        return empty

    def close_day(self, rows: Array) -> tuple[Array, pl.DataFrame]:
        """Settles today's orders and stock. Returns the waste reported today, and alerts for the
        orders that lapse."""
        world, levels, beliefs = self._world, self.stock.levels, self.estimate.beliefs
        if has_orders := len(self.orders) > 0:
            self.deliveries.match_strays(rows)
        entries, owners = self.orders.of_rows(rows)
        age = self._today(rows[owners]) - self.orders.day_of(entries)
        if len(due := entries[(age >= 0) & (age <= LATE_STOCK_DAYS)]):
            self._book_assumed(due)

        if len(uncounted := rows[levels.counted_at[rows] == NEVER]):
            day = self._first_delivery(uncounted, 0)
            new, day = uncounted[day > 0], day[day > 0]
            levels.counted_at[new] = world.stores.to_utc(world.rows.store[new], day * DAY) - 1

        recorded = levels.counted_at[rows] != NEVER
        recorded[~recorded] = self.lots.day[rows[~recorded]].any(axis=1)
        recorded[owners[self.orders.placed(entries) > 0]] = True
        waste, places = self.waste.today[rows] / 1000, np.flatnonzero(recorded)
        for start in range(0, len(places), _ROWS_AT_ONCE):
            part = places[start : start + _ROWS_AT_ONCE]
            self._closing.close(rows[part], self.position(rows[part]), waste[part])
        # Whatever the others had, a first delivery will add to no less than nothing.
        levels.lost[rows[~recorded]] = levels.moved[rows[~recorded]]
        lapsed, thousandths = self.deliveries.close_day(rows) if has_orders else (rows[:0],) * 2
        self.rates.fix(rows)

        recounts = self.stock.recounts.find(rows)
        self.stock.recounts.blank(recounts[recounts >= 0])
        beliefs.sold[rows] = beliefs.late_waste[rows] = 0
        self.waste.today[rows], self.waste.tomorrow[rows] = self.waste.tomorrow[rows], 0
        return waste, self._overdue(lapsed, thousandths) if len(lapsed) else pl.DataFrame()

    def forget_old(self, today: int) -> None:
        self.stock.forget_before(int(self._world.stores.as_of.max()) - (LATE_STOCK_DAYS + 1) * DAY)
        self.orders.remove_blanks()

    def _overdue(self, rows: Array, thousandths: Array) -> pl.DataFrame:
        units = pl.Series(thousandths / 1000).cast(pl.String).str.strip_suffix(".0")
        message = "An order of " + units
        message += " units did not arrive on its day, and is no longer counted on."
        now = self._world.as_of(rows)
        return row_alerts(self._world, "overdue_order", rows, now, message)
