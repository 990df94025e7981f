"""Stores: their ids, zones and clocks."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, DEFAULT_ZONE, FOREVER, HOUR, MINUTE, NEVER, utc_offsets
from shelfcast.models.core.hashing import stable_hashes
from shelfcast.models.core.kernels import Ints, OutFloats, kernel
from shelfcast.models.core.memo import Memo
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.names import Facts, Names
from shelfcast.models.core.state.part import Part

MAX_STORES = 20_000
MAX_WAITING_STORES = 1_000_000
# A till that sold a moment ago is still reporting.
_QUIET_SPELL = 30 * MINUTE
_FIELDS = ("time_zone", "country")


class _Settings(Facts):
    values = Column("values", np.float64, fill=np.nan, fields=_FIELDS)
    stated_at = Column("stated_at", np.int64, fields=_FIELDS)


class Clocks(Columns):
    as_of = Column("as_of", np.int64, fill=NEVER)
    today = Column("today", np.int32)
    last_sale = Column("last_sale", np.int64, fill=NEVER)
    # The end of the last hour that was closed.
    hours_through = Column("hours_through", np.int64, fill=NEVER)
    # A state that a bootstrap has replaced issued none of the store's final orders after this.
    finals_through = Column("finals_through", np.int64, fill=FOREVER)
    zone = Column("zone", np.int32)
    country = Column("country", np.int32, fill=-1)


@kernel
def _hours_since(start: Ints, stores: Ints, instants: Ints, hours: OutFloats) -> None:
    for n in range(len(hours)):
        hours[n] = min(max(instants[n] - start[stores[n]], 0), DAY) / HOUR


class Stores(Part):
    def __init__(self) -> None:
        self.ids = Names("store_ids", MAX_STORES)
        self.zones = Names("time_zones", 2_000, DEFAULT_ZONE)
        self.countries = Names("countries", 2_000)
        self.settings = _Settings("store_settings")
        # By the hash of their ids: stores that were declared when there was no room, and get it
        # once another event names them.
        self.waiting = _Settings("waiting_stores")
        self.clocks = Clocks("clocks", Per.STORE)
        self._days: Memo[tuple[Array, Array, bool]] = Memo()

    def __len__(self) -> int:
        return len(self.clocks)

    @property
    def today(self) -> Array:
        return self.clocks.today

    @property
    def as_of(self) -> Array:
        return self.clocks.as_of

    def ids_of(self, stores: Array) -> pl.Series:
        return self.ids.text_of(stores)

    def zone_names(self) -> pl.Series:
        return self.zones.text_of(self.clocks.zone)

    def country_numbers(self) -> tuple[Array, list[str]]:
        """Each store's place in the list of countries, or -1, and that list."""
        return self.clocks.country, self.countries.texts

    def update(self, stores: Array, at: Array, events: pl.DataFrame) -> None:
        self._settle(stores, at, self._stated(events))

    def is_declared(self, stores: Array) -> Array:
        declared: Array = self.settings.find(stores) >= 0
        return declared

    def let_wait(self, at: Array, events: pl.DataFrame) -> bool:
        """False, and nothing is kept, if too many wait already."""
        if len(self.waiting) >= MAX_WAITING_STORES:
            return False
        keys = stable_hashes(events["store_id"]).view(np.int64)
        self.waiting.merge(keys, at, self._stated(events))
        return True

    def is_waiting(self, ids: pl.Series) -> Array:
        waiting: Array = self.waiting.find(stable_hashes(ids).view(np.int64)) >= 0
        return waiting

    def stores_added(self) -> None:
        entries = self.waiting.find(self.ids.hashes.view(np.int64))
        stores = np.flatnonzero((entries >= 0) & ~self.is_declared(np.arange(len(entries))))
        stated = self.waiting.take(entries[stores])
        self._settle(stores, stated["stated_at"].max(axis=1), stated["values"])

    def _stated(self, events: pl.DataFrame) -> Array:
        zones = self.zones.add(events["time_zone"])
        countries = self.countries.add(events["country"].str.to_uppercase())
        values = np.column_stack([zones, countries])
        return np.where(values < 0, np.nan, values)

    def _settle(self, stores: Array, at: Array, values: Array) -> None:
        self.settings.merge(stores, at, values)
        zone, country = self.settings.get(stores).T
        self.clocks.zone[stores] = np.nan_to_num(zone)
        self.clocks.country[stores] = np.nan_to_num(country, nan=-1)

    def to_local(self, stores: Array, instants: Array) -> Array:
        local: Array = instants + utc_offsets(self.zones.texts, self.clocks.zone[stores], instants)
        return local

    def to_utc(self, stores: Array, local: Array) -> Array:
        """The instants at which the stores' wall clocks show `local`."""
        zones = self.clocks.zone[stores]
        instants: Array = local - utc_offsets(self.zones.texts, zones, local, on_wall_clock=True)
        return instants

    def resolve(self, stores: Array, times: Array, is_local: Array) -> Array:
        """Event times as instants. With no store (-1), a local time is read as UTC."""
        convert = is_local & (stores >= 0)
        if not convert.any():
            return times
        instants = times.copy()
        instants[convert] = self.to_utc(stores[convert], times[convert])
        return instants

    def _today(self) -> tuple[Array, Array, bool]:
        """When each store's today begins and ends, and whether that is 24 hours for all."""
        today, zones = self.clocks.today, self.clocks.zone
        memo = self._days.given(today.tobytes(), zones.tobytes())
        if not memo:
            stores, local = np.arange(len(today)), today.astype(np.int64) * DAY
            start, end = self.to_utc(stores, local), self.to_utc(stores, local + DAY)
            memo[None] = start, end, bool((end - start == DAY).all())
        return memo[None]

    def midnight(self, stores: Array) -> Array:
        """The instant at which today began."""
        return self._today()[0].take(stores)

    def next_midnight(self, stores: Array) -> Array:
        return self._today()[1].take(stores)

    def hour_of(self, stores: Array, instants: Array) -> Array:
        """Hours on the wall clock since today began, from 0 to 24."""
        start, end, is_plain_day = self._today()
        if not is_plain_day:
            instants = self.to_local(stores, instants.clip(start[stores] - DAY, end[stores] + DAY))
            start = self.clocks.today.astype(np.int64) * DAY
        hours = np.empty(len(stores), np.float32)
        _hours_since(start, stores, instants, hours)
        return hours

    def sales_through(self, stores: Array) -> Array:
        """How far the tills have reported; NEVER before the first sale."""
        through: Array = np.minimum(self.clocks.last_sale[stores], self.clocks.as_of[stores])
        return through

    def observed_through(self, stores: Array) -> Array:
        """Up to when an item's lack of sales means that nobody bought it."""
        clocks = self.clocks
        through: Array = np.minimum(clocks.last_sale[stores] + _QUIET_SPELL, clocks.as_of[stores])
        return through
