"""What each store-item has and has coming, from inventory events, sales and our own orders."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY, FOREVER, HOUR, LATE_STOCK_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.ages import UNDATED, Count, Lots, in_date_after
from shelfcast.models.core.ordering.orderbook import OrderBook
from shelfcast.models.core.ordering.stock import Stock
from shelfcast.models.core.ordering.terms import or_default, shelf_lives
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# A store that has reported no delivery for this long has no delivery feed. Its orders are taken
# to arrive at this time of day.
DELIVERY_FEED_DAYS = 21
ASSUMED_ARRIVAL = 6 * HOUR
_ROWS_AT_ONCE = 16_384


def row_alerts(world: World, kind: str, rows: Array, at: Array, message: pl.Series) -> pl.DataFrame:
    return alerts(kind, pl.DataFrame(world.ids(rows) | {"at": at, "message": message}))


class _Feeds(Columns):
    last_delivery_day = Column("last_delivery_day", np.int32, fill=-DELIVERY_FEED_DAYS)


class _Waste(Columns):
    today = Column("today", np.int64)
    tomorrow = Column("tomorrow", np.int64)  # stamped after a midnight that no tick has reached yet


@dataclass(frozen=True)
class Position:
    """In units. `book` and `arrived` include today's orders where they are taken to have come."""

    book: Array
    known: Array
    arrived: Array
    # The open orders: each one's place among the rows, its days from today and its units.
    owners: Array
    days: Array
    units: Array


class StockAndOrders(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.stock, self.orders = Stock(), OrderBook("order_book")
        self.lots, self.waste = Lots("lots", Per.STORE_ITEM), _Waste("waste", Per.STORE_ITEM)
        self.feeds = _Feeds("delivery_feeds", Per.STORE)

    def _today(self, rows: Array) -> Array:
        return self._world.today_of(rows).astype(np.int64)

    def _day_of(self, rows: Array, at: Array) -> Array:
        return self._world.stores.to_local(self._world.rows.store[rows], at) // DAY

    def record_sales(self, rows: Array, at: Array, thousandths: Array) -> None:
        self.stock.move(rows, at, -thousandths)
        if len(doubted := np.flatnonzero(self.stock.levels.spoiled[rows])):
            late = doubted[self._day_of(rows[doubted], at[doubted]) < self._today(rows[doubted])]
            self.stock.account_for_spoiled(rows[late], at[late], thousandths[late])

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
        due = np.where(due > 0, due, day)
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
            self.stock.move(rows[thrown], at[thrown], -quantity[thrown])
            self.stock.account_for_spoiled(rows[thrown], at[thrown], quantity[thrown])
            for total, on_day in (
                (self.waste.today, day <= today),
                (self.waste.tomorrow, day > today),
            ):
                np.add.at(total, rows[thrown & on_day], quantity[thrown & on_day])

        if (came := of("delivery")).any():
            dated = np.where(expires > 0, expires, UNDATED)
            self._receive(rows[came], at[came], quantity[came], dated[came])
            # A negative delivery is a return to the supplier, and no truck.
            came = came & (quantity >= 0)
            np.maximum.at(self.feeds.last_delivery_day, stores[came], day[came].astype(np.int32))
            came &= remembered
            self.orders.close(rows[came], due[came])

        if (placed := of("order") & remembered).any():
            self.orders.state_order(rows[placed], due[placed], at[placed], quantity[placed])

        if (late := (came | placed) & (due < today)).any():
            entries = self.orders.entries(rows[late], due[late])
            self._book_assumed(entries[self.orders.assumed_at[entries] != NEVER])
        if not placed.any():
            return None
        sizes = or_default("case_size", world.catalog_field("case_size", rows[placed]))
        stated = {"delivery_date": due, "occurred_at": at, "units": quantity / 1000}
        columns = {name: values[placed] for name, values in stated.items()}
        return pl.DataFrame(world.ids(rows[placed]) | columns | {"case_size": sizes})

    def record_overrides(self, events: pl.DataFrame, rows: Array) -> None:
        due = events["delivery_date"].to_physical().to_numpy().astype(np.int64)
        stated = (rows, due, events["at"].to_numpy(), events["cases"].to_numpy())
        coming = due >= self._today(rows)
        self.orders.state_override(*(values[coming] for values in stated))

    def place_finals(self, rows: Array, days: Array, thousandths: Array, hold: Array) -> None:
        placed = (rows, days, self._world.as_of(rows), thousandths)
        self.orders.place_final(*(values[thousandths > 0] for values in placed))

    def _receive(self, rows: Array, at: Array, thousandths: Array, expires: Array) -> None:
        self.stock.move(rows, at, thousandths)
        real = thousandths > 0
        days = self._day_of(rows[real], at[real])
        self.lots.receive(rows[real], days, thousandths[real], expires[real])

    def _assumed_arrivals(self, entries: Array) -> Array:
        """When each order is taken to arrive; FOREVER where a delivery event must say so."""
        stores, days = (
            self._world.rows.store[self.orders.row_of(entries)],
            self.orders.day_of(entries),
        )
        morning = self._world.stores.to_utc(stores, days * DAY + ASSUMED_ARRIVAL)
        has_feed = days - self.feeds.last_delivery_day[stores] < DELIVERY_FEED_DAYS
        return np.where(has_feed, FOREVER, np.maximum(morning, self.orders.final_at[entries] + 1))

    def _book_assumed(self, entries: Array) -> None:
        """Brings the stock in line with past orders that are taken to have arrived. A late
        delivery or order event corrects what was booked, at the instant that it was booked."""
        orders, at = self.orders, self.orders.assumed_at[entries]
        at = np.where(at == NEVER, self._assumed_arrivals(entries), at)
        entries, at = entries[at < FOREVER], at[at < FOREVER]
        change = orders.outstanding(entries) - orders.assumed[entries]
        orders.assumed[entries] += change
        orders.assumed_at[entries] = at
        entries, at, change = (values[change != 0] for values in (entries, at, change))
        rows = orders.row_of(entries)
        self.stock.move(rows, at, change)
        self.stock.account_for_spoiled(rows, at, -change)
        self.lots.receive(rows, orders.day_of(entries), change, np.full(len(rows), UNDATED))

    def position(self, rows: Array) -> Position:
        now = self._world.as_of(rows)
        entries, owners = self.orders.of_rows(rows)
        quantity = self.orders.outstanding(entries)
        days = self.orders.day_of(entries) - self._today(rows[owners])
        is_open, arrived = (quantity > 0) & (days >= 0), np.zeros(len(rows))
        if len(due := np.flatnonzero(is_open & (days == 0))):
            arrival, places = self._assumed_arrivals(entries[due]), owners[due]
            is_open[due] = arrival > now[places]
            uncounted = ~is_open[due] & (arrival > self.stock.levels.counted_at[rows[places]])
            arrived = sum_by(places, quantity[due] * uncounted, len(rows))
        book = self.stock.book(rows) + arrived
        known = self.stock.known(rows, book, now)
        return Position(
            book / 1000,
            known,
            arrived / 1000,
            owners[is_open],
            days[is_open],
            quantity[is_open] / 1000,
        )

    def empty_shelves(self) -> Array:
        """Where the book is at zero, or below it by no more than its doubt. Far below it, the
        book is wrong and says nothing about the shelf."""
        levels = self.stock.levels
        empty: Array = (levels.counted_at != NEVER) & (levels.counted + levels.moved <= 0)
        if len(rows := np.flatnonzero(empty)):
            position = self.position(rows)
            near_zero = (position.book <= 0) & (position.book >= -self.stock.doubt(rows))
            empty[rows] = position.known & near_zero
        return empty

    def in_date(
        self, rows: Array, on_hand: Array, arrived: Array, life: Array, first: int, days: int
    ) -> Array:
        """[day, row]: what of `on_hand` can be sold after each day from today + `first`."""
        fresh = np.minimum(arrived, on_hand)
        in_date = (fresh * (np.arange(first, first + days)[:, None] < life - 1)).astype(np.float32)
        if len(held := np.flatnonzero(on_hand > fresh)):
            rows, levels = rows[held], self.stock.levels
            counted_on = self._day_of(rows, levels.counted_at[rows])
            count = Count(levels.counted[rows] / 1000, counted_on, levels.count_expires[rows])
            in_date[:, held] += in_date_after(
                self.lots, rows, (on_hand - fresh)[held], count, life[held],
                self._today(rows) + first, days,
            )  # fmt: skip
        return in_date

    def close_day(self, rows: Array) -> tuple[Array, pl.DataFrame]:
        """Settles today's orders and writes off what expired. Returns the waste reported today,
        and alerts for the orders that lapse."""
        world, levels = self._world, self.stock.levels
        entries, owners = self.orders.of_rows(rows)
        age = self._today(rows[owners]) - self.orders.day_of(entries)
        self._book_assumed(entries[(age >= 0) & (age <= LATE_STOCK_DAYS)])
        quantity = self.orders.outstanding(entries)
        by_event = self.orders.assumed_at[entries] == NEVER
        lapsed = by_event & (age == 0) & (quantity > 0)
        overdue = self._overdue(rows[owners[lapsed]], quantity[lapsed])
        settled = entries[age >= np.where(by_event, 0, LATE_STOCK_DAYS)]
        self.orders.keep(~np.isin(np.arange(len(self.orders)), settled, kind="table"))

        counted = rows[levels.counted_at[rows] != NEVER]
        for part in np.array_split(counted, len(counted) // _ROWS_AT_ONCE + 1):
            self._write_off_expired(part)

        if len(rows):
            now = world.as_of(rows[:1])[0]
            self.stock.trim_journal(int(now) - (LATE_STOCK_DAYS + 1) * DAY)
        waste = self.waste.today[rows] / 1000
        self.waste.today[rows], self.waste.tomorrow[rows] = self.waste.tomorrow[rows], 0
        return waste, overdue

    def _write_off_expired(self, rows: Array) -> None:
        world, levels = self._world, self.stock.levels
        book = np.maximum(self.stock.book(rows), 0)
        usable = np.maximum(book - levels.spoiled[rows], 0)
        life, nothing = shelf_lives(world, rows), np.zeros(len(rows))
        lasting = self.in_date(rows, usable / 1000, nothing, life, 0, 1)[0]
        levels.spoiled[rows] = book - np.minimum(np.rint(lasting * 1000.0), usable)

    def _overdue(self, rows: Array, thousandths: Array) -> pl.DataFrame:
        units = pl.Series(thousandths / 1000).cast(pl.String).str.strip_suffix(".0")
        message = "An order of " + units
        message += " units did not arrive on its day, and is no longer counted on."
        now = self._world.as_of(rows)
        return row_alerts(self._world, "overdue_order", rows, now, message)
