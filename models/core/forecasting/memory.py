"""What outlasts the ledger's eight weeks. It needs no model, so any replay of history fills it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import HORIZON_DAYS, weekday
from shelfcast.models.core.demand.world import Today, World
from shelfcast.models.core.forecasting.lags import by_day
from shelfcast.models.core.kernels import HALVES, Ints, Of, OutTable, kernel
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.named_days import NO_HOLIDAY
from shelfcast.models.core.state.part import Part

# Kinds of day. The seven before these are plain Mondays to Sundays.
PROMOTED, FIRST, AFTER, HOLIDAY, EVE = range(7, 12)
KINDS = 12
AFTER_DAYS = 3
# A kind's sums fade only on its own days, so a rare kind is remembered for years.
_DECAY = np.array([0.96] * 7 + [0.975, 0.85, 0.93, 0.9, 0.9], np.float32)
# A day is learnt this long after it began, by when late sales have arrived.
LAG = 2
_SLOTS = 400
# Stores add to a day one after another, and their time zones can be over a day apart.
_OPEN_DAYS = 3
_WEEK_AROUND = np.arange(-3, 4)
# A day's effect is a log, stored in steps of this size.
_STEP = np.float32(1 / 64)
_PRIOR_PURCHASES = 4
_LEAST_DAYS = 7
_BUSIEST_WEEKDAY = 4
_ROWS_AT_ONCE = 16_384


class _Kinds(Columns):
    # By kind of day: units sold, the baseline of those days, and their number.
    sold = Column("sold", np.float32, KINDS)
    usual = Column("usual", np.float32, KINDS)
    days = Column("days", np.float16, KINDS)


class _Year(Columns):
    # Each day's sales against the usual. A day's slot is the day modulo _SLOTS.
    effect = Column("effect", np.int8, _SLOTS)
    # So far, for each open day: units sold and expected, and the size of a purchase.
    sums = Column("sums", np.float32, 3 * _OPEN_DAYS)

    def by_open_day(self) -> Array:
        return self.sums.reshape(len(self), _OPEN_DAYS, 3)

    def add(self, day: int, owners: Array, amounts: Array, members: Array) -> None:
        owners, which = np.unique(owners, return_inverse=True)
        sums = self.by_open_day()[:, day % _OPEN_DAYS]
        sums[owners] += sum_by(which, amounts, len(owners))
        sold, expected, purchases = sums[owners].T
        prior = _PRIOR_PURCHASES * purchases / members[owners] + 1e-6
        steps = np.log((sold + prior) / (expected + prior)) / _STEP
        self.effect[owners, day % _SLOTS] = np.rint(steps).clip(-127, 127)


class _Slots(Columns):
    day = Column("day", np.int32, fill=-1)


@dataclass(frozen=True)
class Lived:
    """One closed day of some rows. `usual` is the baseline for the part that could be seen."""

    rows: Array
    sold: Array
    exposure: Array
    usual: Array
    purchase: Array
    # [rows, 1 + AFTER_DAYS]: that day, then each day before.
    promoted: Array
    holiday: Array
    eve: Array


@dataclass(frozen=True)
class Recall:
    """Rows last."""

    # [KINDS, rows], for the store-item and for the item in all of the shard's stores.
    sold: Array
    usual: Array
    days: Array
    item_sold: Array
    item_usual: Array
    # [HORIZON_DAYS, rows], in logs: each coming day's match last year, and for the first seven
    # the week around it. 0 where unknown.
    item_day: Array
    item_week: Array
    store_day: Array
    store_week: Array
    to_holiday: Array  # as `a_year_before` gives it

    @classmethod
    def empty(cls, rows: int) -> "Recall":
        kinds, days, week = (np.zeros((n, rows), np.float32) for n in (KINDS, HORIZON_DAYS, 7))
        return cls(kinds, kinds, kinds, kinds, kinds, days, week, days, week, days + NO_HOLIDAY)

    def lift(self, kind: int, otherwise: Array | float, prior: Array) -> Array:
        """Sales over the baseline on days of a kind. The store-item's own are weighed against the
        item's everywhere, and those against `otherwise`, as if that had held for `prior` units."""
        of_item = (self.item_sold[kind] + prior * otherwise) / (self.item_usual[kind] + prior)
        own: Array = (self.sold[kind] + prior * of_item) / (self.usual[kind] + prior)
        return own


class Memory(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.of_row = _Kinds("day_kinds", Per.STORE_ITEM)
        self.of_item = _Kinds("item_day_kinds", Per.ITEM)
        self.item_year = _Year("item_year", Per.ITEM)
        self.store_year = _Year("store_year", Per.STORE)
        self.slots = _Slots("year_slots", size=_SLOTS)
        self.open_days = _Slots("year_open_days", size=_OPEN_DAYS)
        self.restored()

    def restored(self) -> None:
        self._counts = (np.zeros(0, np.intp),) * 2

    def recall(self, rows: Array) -> Recall:
        world = self._world
        stores, items = world.rows.store[rows], world.rows.item[rows]
        is_present = np.bincount(stores) > 0
        present, place = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[stores]
        last_year, to_holiday = np.moveaxis(world.calendar.last_year()[present], 2, 0)
        around = last_year[..., None] + _WEEK_AROUND
        slots = np.where(self.slots.day[around % _SLOTS] == around, around % _SLOTS, -1)
        of_store = _effects(self.store_year, present, slots, np.arange(len(present)))
        sold, usual, days = (self.of_row[n].take(rows, axis=0) for n in ("sold", "usual", "days"))
        found = [by_day(sold), usual.T, by_day(HALVES.take(days.view(np.uint16)))]
        found += [self.of_item[name].take(items, axis=0).T for name in ("sold", "usual")]
        found += _effects(self.item_year, items, slots, place)
        found += [values.take(place, axis=1) for values in (*of_store, by_day(to_holiday))]
        return Recall(*found)

    def learn(self, rows: Array) -> None:
        """Call just after the midnight of the rows' stores."""
        world = self._world
        rows = rows[world.baseline.days_known(rows) >= _LEAST_DAYS]
        days = world.today_of(rows) - LAG
        for day in np.unique(days).tolist():
            due = rows[days == day]
            for start in range(0, len(due), _ROWS_AT_ONCE):
                self._learn(day, self._lived(due[start : start + _ROWS_AT_ONCE]))

    def _lived(self, rows: Array) -> Lived:
        world, stores = self._world, self._world.rows.store[rows]
        verdict, places = world.judge(rows)
        nothing_yet = Today(*np.zeros((3, len(rows)), np.float32))
        sold, exposure = (v[:, LAG] for v in world.history(rows, verdict, places, nothing_yet))
        holiday = world.calendar.past("holiday")
        off = holiday | world.calendar.past("closed")
        # A calendar may call every weekend a holiday.
        holiday, off = (days[:, : LAG + 1] & ~days[:, 7 : LAG + 8] for days in (holiday, off))
        factor = world.traffic.weekday_factors(7)[stores, -LAG]
        return Lived(
            rows,
            sold,
            exposure,
            world.baseline.usual_level(rows) * factor * exposure,
            np.fmin(world.baseline.line_size(rows), 1),
            world.prices.were_promoted(rows)[:, LAG : LAG + 1 + AFTER_DAYS],
            holiday[stores, LAG],
            (off[:, LAG - 1] & ~off[:, LAG])[stores],
        )

    def _learn(self, day: int, lived: Lived) -> None:
        rows, own, shared = lived.rows, self.of_row, self.of_item
        stores, items = self._world.rows.store[rows], self._world.rows.item[rows]
        lift = (own.sold[rows, PROMOTED] + lived.usual + 1e-3) / (
            own.usual[rows, PROMOTED] + lived.usual + 1e-3
        )
        # A promotion is no part of the season.
        expected = lived.usual * np.where(lived.promoted[:, 0], lift, 1)
        of_stores, of_items = self._members()
        if self._claim(day):
            sums = np.column_stack([lived.sold, expected, lived.purchase * (expected > 0)])
            self.store_year.add(day, stores, sums, of_stores)
            self.item_year.add(day, items, sums, of_items)

        row, kind = np.nonzero(_kinds(day, lived))
        rows, items, exposure = rows[row], items[row], lived.exposure[row]
        sold, usual = lived.sold[row], lived.usual[row]
        # One bulk day must not make a weekday look busy for months.
        before = own.sold[rows, kind] / np.maximum(own.days[rows, kind], 1)
        most = _BUSIEST_WEEKDAY * (np.maximum(usual, before) + 3 * lived.purchase[row])
        sold = np.where(kind < PROMOTED, np.minimum(sold, most), sold)
        amounts = {"sold": sold, "usual": usual, "days": exposure}
        fading = (1 - _DECAY[kind]) * exposure
        cells, cell = np.unique(items * np.int64(KINDS) + kind, return_inverse=True)
        # An item's day counts by the share of its stores that had a day of that kind.
        share = 1 / of_items[items]
        kept = np.exp(np.bincount(cell, np.log1p(-fading) * share))
        for name, amount in amounts.items():
            own[name][rows, kind] = own[name][rows, kind] * (1 - fading) + amount
            added = np.bincount(cell, amount * share if name == "days" else amount)
            shared[name].reshape(-1)[cells] = shared[name].reshape(-1)[cells] * kept + added

    def _members(self) -> tuple[Array, Array]:
        """How many rows each store has, and each item."""
        rows = self._world.rows
        if self._counts[0].sum() != len(rows):
            self._counts = np.bincount(rows.store), np.bincount(rows.item)
        return self._counts

    def _claim(self, day: int) -> bool:
        """Make room for a day. False if its sums have already given way to a later day's."""
        if self.open_days.day[day % _OPEN_DAYS] < day:
            self.open_days.day[day % _OPEN_DAYS] = self.slots.day[day % _SLOTS] = day
            for year in (self.store_year, self.item_year):
                year.effect[:, day % _SLOTS] = year.by_open_day()[:, day % _OPEN_DAYS] = 0
        return bool(self.open_days.day[day % _OPEN_DAYS] == day)


def _effects(year: _Year, owners: Array, slots: Array, places: Array) -> tuple[Array, Array]:
    of_day, of_week = (np.zeros((days, len(owners)), np.float32) for days in (HORIZON_DAYS, 7))
    _read_year(year.effect, owners, slots, places, of_day, of_week)
    return of_day, of_week


@kernel
def _read_year(
    effect: Annotated[Array, Of(np.int8, 2)],
    owners: Ints,
    slots: Annotated[Array, Of(np.int16, 3)],
    places: Ints,
    of_day: OutTable,
    of_week: OutTable,
) -> None:
    """`slots` is [place, day, the week around its match], and -1 where that is not remembered."""
    for day in range(len(of_day)):
        for row in range(len(owners)):
            slot = slots[places[row], day, 3]
            if slot >= 0:
                of_day[day, row] = np.float32(effect[owners[row], slot]) * _STEP
    for day in range(len(of_week)):
        for row in range(len(owners)):
            steps = 0
            for near in range(7):
                slot = slots[places[row], day, near]
                steps += effect[owners[row], max(slot, 0)] * (slot >= 0)
            of_week[day, row] = np.float32(steps) * (_STEP / np.float32(7))


def _kinds(day: int, lived: Lived) -> Array:
    """[rows, KINDS]. A day can be of several."""
    promoted = lived.promoted[:, 0]
    kinds = np.zeros((len(promoted), KINDS), bool)
    kinds[:, weekday(np.array(day))] = ~(promoted | lived.holiday | lived.eve)
    kinds[:, PROMOTED] = promoted
    kinds[:, FIRST] = promoted & ~lived.promoted[:, 1]
    kinds[:, AFTER] = ~promoted & lived.promoted.any(axis=1)
    kinds[:, HOLIDAY], kinds[:, EVE] = lived.holiday, lived.eve
    return kinds
