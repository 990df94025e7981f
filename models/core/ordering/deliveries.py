"""Which orders have arrived, which are still to come, and how far those can be relied on."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import DAY, FOREVER, HOUR, LATE_STOCK_DAYS, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.orderbook import OrderBook
from shelfcast.models.core.ordering.rates import Rates
from shelfcast.models.core.ordering.slips import Slips
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# A store that has reported no delivery for this long has no delivery feed. Its orders are taken
# to arrive at this time of day.
DELIVERY_FEED_DAYS = 21
ASSUMED_ARRIVAL = 6 * HOUR
# An order is overdue so many hours after the latest usual arrival, which moves earlier slowly.
OVERDUE_HOURS, _HOURS_FORGOTTEN = 3, 0.25
# An item whose orders have failed so often in a row is out at the supplier.
FAILING_ORDERS = 2


class _Feeds(Columns):
    last_delivery_day = Column("last_delivery_day", np.int32, fill=-DELIVERY_FEED_DAYS)
    latest_hour = Column("latest_hour", np.float16, fill=np.nan)


class _Record(Columns):
    latest_hour = Column("latest_hour", np.float16, fill=np.nan)
    failures = Column("failures", np.uint8)  # in a row


@dataclass(frozen=True)
class Coming:
    """In units, for some rows."""

    # Taken to have arrived and not yet in the book. Negative where a real truck has replaced it.
    arrived: Array
    # Ordered or held for a day up to tomorrow and not in the book, so a count might find it.
    unbooked: Array
    awaited: Array  # an order is open, or has just lapsed
    ordered: Array  # or held, for any day that is remembered
    disputed: Array
    unconfirmed: Array
    odd_arrival: Array  # an order that looks mis-keyed is taken to have come since the count
    # Of today's goods: what was booked after the count, and what is still open.
    booked_later: Array
    due_today: Array
    # The open orders: each one's place among the rows, its days from today, its units, the
    # share of it that is counted on since it is overdue, and whether it looks mis-keyed.
    owners: Array
    days: Array
    units: Array
    relied: Array
    odd: Array


class Deliveries(Part):
    def __init__(self, world: World, orders: OrderBook, rates: Rates, slips: Slips) -> None:
        self._world, self._orders, self._rates, self._slips = world, orders, rates, slips
        self.feeds = _Feeds("delivery_feeds", Per.STORE)
        self.record = _Record("delivery_record", Per.STORE_ITEM)

    def assumed_arrivals(self, entries: Array) -> Array:
        """When each order is taken to arrive; FOREVER where a delivery event must say so."""
        orders = self._orders
        stores, days = self._world.rows.store[orders.row_of(entries)], orders.day_of(entries)
        morning = self._world.stores.to_utc(stores, days * DAY + ASSUMED_ARRIVAL)
        has_feed = days - self.feeds.last_delivery_day[stores] < DELIVERY_FEED_DAYS
        return np.where(has_feed, FOREVER, np.maximum(morning, orders.final_at[entries] + 1))

    def _strays(self, entries: Array) -> tuple[Array, Array, Array]:
        """Undated deliveries that are another day's order: their entries, that order's, and
        whether their own day's order is still to come. The nearest quantity decides."""
        orders = self._orders
        trucks = entries[orders.undated[entries] & orders.delivered[entries]]
        if not len(trucks):
            return trucks, trucks, np.zeros(0, bool)
        before, after = orders.beside(trucks, -1), orders.beside(trucks, 1)
        late, early = (orders.outstanding(other) * (other >= 0) for other in (before, after))
        stated_at = np.where(orders.stated[after] > 0, orders.stated_at[after], FOREVER)
        final_at = np.where(orders.final[after] > 0, orders.final_at[after], FOREVER)
        early *= np.minimum(stated_at, final_at) < orders.received_at[trucks]
        placed, received = orders.placed(trucks), orders.received[trucks]
        own = placed + orders.unconfirmed(trucks)
        readings = [own, own + late, np.where(late > 0, late, own), own + early]
        # A held order may never have been placed.
        readings.append(np.where(early > 0, placed + early, own))
        best = np.abs(np.array(readings) - received).argmin(axis=0)
        stray = best > 0
        return trucks[stray], np.where(best >= 3, after, before)[stray], best[stray] == 2

    def coming(self, rows: Array, counted_at: Array) -> Coming:
        world, orders, size = self._world, self._orders, len(rows)
        entries, owners = orders.of_rows(rows)
        days = orders.day_of(entries) - world.today_of(rows)[owners]
        quantity, arrived = orders.outstanding(entries), np.zeros(len(entries), np.int64)
        trucks, others, instead = self._strays(entries[days == 0])
        if len(trucks):
            awaited, came = np.isin(entries, trucks[instead]), np.isin(entries, others)
            quantity[awaited], quantity[came] = orders.placed(entries[awaited]), 0
            uncounted = orders.assumed_at[entries] > counted_at[owners]
            arrived -= orders.assumed[entries] * (came & uncounted)
        held = orders.unconfirmed(entries)
        waiting = held * ~orders.delivered[entries]
        unbooked = (quantity + waiting) * ((days <= 1) & (orders.assumed_at[entries] == NEVER))

        # The rest of a part delivery is awaited for one more day.
        resting = (days == -1) & (orders.received[entries] > 0)
        is_open, relied = (quantity > 0) & ((days >= 0) | resting), np.ones(len(entries))
        if len(due := np.flatnonzero(is_open & (days == 0))):
            arrival, places = self.assumed_arrivals(entries[due]), owners[due]
            is_open[due] = arrival > world.as_of(rows[places])
            uncounted = ~is_open[due] & (arrival > counted_at[places])
            arrived[due] = (quantity[due] - orders.assumed[entries[due]]) * uncounted
            relied[due] = np.where(orders.received[entries[due]] > 0, 1, self._relied(rows[places]))
        # An order that is reported after its day is booked only at midnight.
        unseen = (quantity > 0) & (days < 0) & (orders.assumed_at[entries] == NEVER)
        if len(past := np.flatnonzero(unseen)):
            arrival = self.assumed_arrivals(entries[past])
            arrived[past] = (
                quantity[past] * (arrival < FOREVER) * (arrival > counted_at[owners[past]])
            )
        undelivered = (days >= 0) & ~orders.delivered[entries]
        odd, last_count = self._slips.orders(entries), counted_at[owners]
        booked = (orders.assumed[entries] > 0) & (orders.assumed_at[entries] > last_count)
        later = (days == 0) & (orders.received_at[entries] > last_count)
        return Coming(
            arrived=sum_by(owners, arrived, size) / 1000,
            unbooked=sum_by(owners, unbooked, size) / 1000,
            awaited=sum_by(owners, quantity * (orders.assumed_at[entries] == NEVER), size) > 0,
            ordered=sum_by(owners, orders.placed(entries) + held, size) / 1000,
            disputed=sum_by(owners, orders.disputed[entries] & undelivered, size) > 0,
            unconfirmed=sum_by(owners, waiting * undelivered, size) > 0,
            odd_arrival=sum_by(owners, odd & (booked | (arrived > 0)), size) > 0,
            booked_later=sum_by(owners, orders.received[entries] * later, size) / 1000,
            due_today=sum_by(owners, quantity * (is_open & (days <= 0)), size) / 1000,
            owners=owners[is_open],
            days=np.maximum(days[is_open], 0),
            units=quantity[is_open] / 1000,
            relied=relied[is_open],
            odd=odd[is_open],
        )

    def _relied(self, rows: Array) -> Array:
        """Of today's order. If other goods have come and it is overdue, its truck may be late or
        may have come without it. After a failure, it is taken to have failed again."""
        clock, stores = self._world.stores, self._world.rows.store[rows]
        usual, failures = self.record.latest_hour[rows], self.record.failures[rows]
        usual = np.where(np.isnan(usual), self.feeds.latest_hour[stores], usual)
        overdue = clock.hour_of(stores, clock.as_of[stores]) > usual + OVERDUE_HOURS
        overdue &= self.feeds.last_delivery_day[stores] >= clock.today[stores]
        return np.where(failures + overdue.astype(int) >= FAILING_ORDERS, 0, 1 - overdue / 2)

    def match_strays(self, rows: Array) -> None:
        """At midnight, enter each undated delivery under the order that it was."""
        orders = self._orders
        entries, owners = orders.of_rows(rows)
        today = entries[orders.day_of(entries) == self._world.today_of(rows)[owners]]
        trucks, others, instead = self._strays(today)
        moved = orders.received[trucks] - orders.placed(trucks) * ~instead
        orders.received[others] += moved
        orders.received[trucks] -= moved
        orders.delivered[others], orders.delivered[trucks] = True, ~instead

    def close_day(self, rows: Array) -> tuple[Array, Array]:
        """Learns from the orders that are settled and forgets them. Returns the rows whose order
        lapses, and its thousandths."""
        orders, record = self._orders, self.record
        entries, owners = orders.of_rows(rows)
        rows, days = rows[owners], orders.day_of(entries)
        stores, age = self._world.rows.store[rows], self._world.today_of(rows) - days
        placed, received = orders.placed(entries), orders.received[entries]
        by_event, missing = orders.assumed_at[entries] == NEVER, orders.outstanding(entries)

        came = (age == 0) & (orders.received_at[entries] != NEVER)
        hours = self._world.stores.hour_of(stores[came], orders.received_at[entries[came]])
        _note_latest(record.latest_hour, rows[came], hours)
        _note_latest(self.feeds.latest_hour, stores[came], hours)
        record.failures[rows[(age >= 0) & (received > 0)]] = 0
        failed = rows[by_event & (age == 0) & (placed > 0) & (received == 0)]
        record.failures[failed] = np.minimum(record.failures[failed], 100) + 1

        # A missing order is kept for a late truck, and until the feed has reached a later day.
        awaited = (missing > 0) & ((age < 1) | (self.feeds.last_delivery_day[stores] <= days))
        settled = age >= np.where(by_event & ~awaited, 0, LATE_STOCK_DAYS)
        telling = settled & by_event & ~awaited & (placed > 0)
        telling &= record.failures[rows] <= FAILING_ORDERS
        self._rates.observe_orders(rows[telling], received[telling] / placed[telling])
        orders.blank(entries[settled])
        lapsed = by_event & (missing > 0) & (age == (received > 0))
        return rows[lapsed], missing[lapsed]


def _note_latest(latest: Array, places: Array, hours: Array) -> None:
    latest[places] -= _HOURS_FORGOTTEN
    np.fmax.at(latest, places, hours.astype(latest.dtype))
