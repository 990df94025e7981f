"""On which days an item is in a store's range: its status, listing dates and availability."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, last_per_group
from shelfcast.models.core.clock import DAY, HOUR, NEVER
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.reasons import Reason
from shelfcast.models.core.state.codes import ItemStatus

# What holds at this time of a day holds for that day's delivery.
_MORNING = 6 * HOUR
# An item that has not sold since it was listed is kept on the shelf for this long.
FIRST_FILL_DAYS = 7


@dataclass(frozen=True)
class Standing:
    """For one delivery of each row."""

    stops: dict[Reason, Array]
    # Days on sale from the delivery until the item leaves the range; infinite where it stays.
    days_left: Array
    first_fill: Array
    must_stock: Array

    @property
    def stopped(self) -> Array:
        stopped: Array = np.logical_or.reduce(list(self.stops.values()))
        return stopped


@dataclass(frozen=True)
class _Statuses:
    """What one scope, the chain or the store, says. `plain` is per row and the rest per change."""

    plain: Array
    owners: Array
    from_day: Array
    status: Array
    order: tuple[Array, Array]

    def on(self, days: Array) -> Array:
        if not len(begun := np.flatnonzero(self.from_day <= days[self.owners])):
            return self.plain
        latest = begun[last_per_group(self.owners[begun], *(key[begun] for key in self.order))]
        status = self.plain.copy()
        status[self.owners[latest]] = self.status[latest]
        return status


def available_at(world: World, stores: Array, unavailable_until: Array) -> Array:
    """The catalog's field as instants; NEVER where it is silent."""
    instants = np.full(len(stores), NEVER)
    if len(stated := np.flatnonzero(~np.isnan(unavailable_until))):
        times, is_local = np.divmod(unavailable_until[stated].astype(np.int64), 2)
        instants[stated] = world.stores.resolve(stores[stated], times, is_local == 1)
    return instants


def is_listed(days: Array, first: Array, last: Array) -> Array:
    """A first day after the last is a return to the range. NaN sets no limit."""
    early, late = days < first, days > last
    return np.where(first > last, ~(early & late), ~(early | late))


class Ranges:
    def __init__(self, world: World, rows: Array, fields: Mapping[str, Array]) -> None:
        self._world, self._fields = world, fields
        stores, items = world.rows.store[rows], world.rows.item[rows]
        self._today = world.stores.today[stores]
        self._available = self._first_days(
            stores, available_at(world, stores, fields["unavailable_until"])
        )
        self._unsold = world.ledger.last_sale(rows) < fields["listed_from"] * DAY
        self._scopes = []
        if world.catalog.status_changes.size:
            chain = np.full_like(stores, -1)
            self._scopes = [self._statuses(scope, stores, items) for scope in (chain, stores)]

    def _first_days(self, stores: Array, instants: Array) -> Array:
        """The first delivery day for which what starts at each instant holds; 0 if it has begun."""
        days, clock = np.zeros(len(stores), np.int64), self._world.stores
        if len(coming := np.flatnonzero(instants > clock.as_of[stores])):
            days[coming] = -((_MORNING - clock.to_local(stores[coming], instants[coming])) // DAY)
        return days

    def _statuses(self, scope: Array, stores: Array, items: Array) -> _Statuses:
        catalog = self._world.catalog
        plain, plain_at = catalog.plain_status(scope, items)
        changes, owners = catalog.status_changes.of(scope, items)
        starts = self._world.stores.resolve(stores[owners], changes.starts, changes.is_local)
        # An undated status overrules the changes before it, and leaves those that are to come.
        since = np.maximum(starts, changes.stated_at)
        live = since >= plain_at[owners]
        from_day = self._first_days(stores[owners], starts)[live]
        order = (since[live], starts[live])
        return _Statuses(plain, owners[live], from_day, changes.status[live], order)

    def on(self, ahead: Array) -> Standing:
        """For deliveries that many days from today."""
        days, fields = self._today + ahead, self._fields
        first, last, status = fields["listed_from"], fields["listed_to"], fields["status"]
        days_left = np.where(last >= days, last + 1 - days, np.inf)
        if self._scopes:
            chain, own = (scope.on(days) for scope in self._scopes)
            status = np.where(np.isnan(own), chain, own)
            for scope, heeded in zip(self._scopes, (np.isnan(own), days > 0), strict=True):
                until = scope.from_day - days[scope.owners]
                ends = (scope.status == ItemStatus.DELISTED) & (until > 0) & heeded[scope.owners]
                np.minimum.at(days_left, scope.owners[ends], until[ends])
        stops = {
            Reason.BLOCKED: status == ItemStatus.BLOCKED,
            Reason.DELISTED: status == ItemStatus.DELISTED,
            Reason.NOT_LISTED: ~is_listed(days, first, last),
            Reason.UNAVAILABLE: days < self._available,
        }
        first_fill = self._unsold & (days >= first) & (days < first + FIRST_FILL_DAYS)
        return Standing(stops, days_left, first_fill, fields["must_stock"] == 1)
