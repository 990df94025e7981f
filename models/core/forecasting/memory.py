"""What outlasts the ledger's eight weeks. It needs no model, so any replay of history fills it."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.clock import weekday
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.state.columns import Column, Columns, Per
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
_WEEK_AROUND = np.arange(-3, 4)
# A day's effect is a log, stored in steps of this size.
_STEP = np.float32(1 / 64)
_PRIOR_PURCHASES = 4
_LEAST_DAYS = 7
_ROWS_AT_ONCE = 16_384


class _Kinds(Columns):
    # By kind of day: units sold, the baseline of those days, and their number.
    sold = Column("sold", np.float32, KINDS)
    usual = Column("usual", np.float32, KINDS)
    days = Column("days", np.float16, KINDS)


class _Year(Columns):
    # Each day's sales against the usual. A day's slot is the day modulo _SLOTS.
    effect = Column("effect", np.int8, _SLOTS)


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
    # [rows, KINDS], for the store-item and for the item in all of the shard's stores.
    sold: Array
    usual: Array
    days: Array
    item_sold: Array
    item_usual: Array
    # [rows, HORIZON_DAYS], in logs: each coming day's match last year, and the week around it.
    # 0 where unknown.
    item_day: Array
    item_week: Array
    store_day: Array
    store_week: Array
    to_holiday: Array  # as `a_year_before` gives it


class Memory(Part):
    def __init__(self, world: World) -> None:
        self._world = world
        self.of_row = _Kinds("day_kinds", Per.STORE_ITEM)
        self.of_item = _Kinds("item_day_kinds", Per.ITEM)
        self.item_year = _Year("item_year", Per.ITEM)
        self.store_year = _Year("store_year", Per.STORE)
        self.slots = _Slots("year_slots", size=_SLOTS)

    def recall(self, rows: Array) -> Recall:
        world = self._world
        stores, items = world.rows.store[rows], world.rows.item[rows]
        present, place = np.unique(stores, return_inverse=True)
        last_year, to_holiday = np.moveaxis(world.calendar.last_year()[present], 2, 0)
        of_store = self._effects(self.store_year, present, last_year)
        # Stores mostly share a calendar, and so each item's year is read once.
        calendars, calendar = np.unique(last_year, axis=0, return_inverse=True)
        count = np.int64(max(len(calendars), 1))
        cases, case = np.unique(items * count + calendar[place], return_inverse=True)
        of_item = self._effects(self.item_year, cases // count, calendars[cases % count])
        found = [self.of_row[name].take(rows, axis=0) for name in ("sold", "usual", "days")]
        found += [self.of_item[name].take(items, axis=0) for name in ("sold", "usual")]
        found += [values[case] for values in of_item]
        return Recall(*found + [values[place] for values in (*of_store, to_holiday)])

    def _effects(self, year: _Year, owners: Array, days: Array) -> tuple[Array, Array]:
        around = days[..., None] + _WEEK_AROUND
        slots = around % _SLOTS
        steps = year.effect[owners[:, None, None], slots] * (self.slots.day[slots] == around)
        return steps[..., 3] * _STEP, steps.sum(axis=2, dtype=np.float32) * (_STEP / 7)

    def learn(self) -> None:
        """Call after any store's midnight. All stores learn a day together, whatever their zone."""
        world = self._world
        day = int(world.stores.today.max()) - LAG
        if self.slots.day[day % _SLOTS] >= day:
            return
        lags = world.stores.today - day
        rows = world.rows.of_stores(np.flatnonzero((lags >= 1) & (lags <= LAG)))
        rows = rows[world.baseline.days_known(rows) >= _LEAST_DAYS]
        parts = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1) if len(rows) else []
        self._learn(
            day, [self._lived(part, lags) for part in parts], world.rows.store, world.rows.item
        )

    def _lived(self, rows: Array, lags: Array) -> Lived:
        world, stores = self._world, self._world.rows.store[rows]
        verdict, places = world.judge(rows)
        sold, exposure = world.history(rows, verdict, places, world.today(rows, verdict, places))
        each, lag = np.arange(len(rows)), lags[stores]
        holiday = world.calendar.past("holiday")
        off = holiday | world.calendar.past("closed")
        # A calendar may call every weekend a holiday.
        holiday, off = (days[:, : LAG + 1] & ~days[:, 7 : LAG + 8] for days in (holiday, off))
        factor = world.traffic.weekday_factors(7)[stores, -lag]
        recent = lag[:, None] + np.arange(1 + AFTER_DAYS)
        return Lived(
            rows,
            sold[each, lag],
            exposure[each, lag],
            world.baseline.usual_level(rows) * factor * exposure[each, lag],
            np.minimum(np.nan_to_num(world.baseline.line_size(rows), nan=1), 1),
            np.take_along_axis(world.prices.were_promoted(rows), recent, axis=1),
            holiday[stores, lag],
            off[stores, lag - 1] & ~off[stores, lag],
        )

    def _learn(self, day: int, parts: list[Lived], stores: Array, items: Array) -> None:
        by_kind = np.zeros((3, len(self.of_item), KINDS))
        by_item, by_store = np.zeros((len(self.item_year), 3)), np.zeros((len(self.store_year), 3))
        for lived in parts:
            rows, kinds = lived.rows, _kinds(day, lived)
            lift = (self.of_row.sold[rows, PROMOTED] + lived.usual + 1e-3) / (
                self.of_row.usual[rows, PROMOTED] + lived.usual + 1e-3
            )
            # A promotion is no part of the season.
            expected = lived.usual * np.where(lived.promoted[:, 0], lift, 1)
            sums = np.column_stack([lived.sold, expected, lived.purchase * (expected > 0)])
            by_item += sum_by(items[rows], sums, len(by_item))
            by_store += sum_by(stores[rows], sums, len(by_store))
            fade = 1 - (1 - _DECAY) * kinds * lived.exposure[:, None]
            amounts = {"sold": lived.sold, "usual": lived.usual, "days": lived.exposure}
            for totals, (name, amount) in zip(by_kind, amounts.items(), strict=True):
                added = kinds * amount[:, None]
                self.of_row[name][rows] = self.of_row[name][rows] * fade + added
                totals += sum_by(items[rows], added, len(totals))
        # An item's day counts by the share of its stores that had a day of that kind.
        by_kind[2] /= np.maximum(np.bincount(items, minlength=len(self.of_item)), 1)[:, None]
        fade = 1 - (1 - _DECAY) * by_kind[2]
        for name, totals in zip(("sold", "usual", "days"), by_kind, strict=True):
            self.of_item[name][:] = self.of_item[name] * fade + totals
        self.slots.day[day % _SLOTS] = day
        for year, sums, owners in (
            (self.item_year, by_item, items),
            (self.store_year, by_store, stores),
        ):
            sold, expected, purchases = sums.T
            members = np.maximum(np.bincount(owners, minlength=len(year)), 1)
            prior = _PRIOR_PURCHASES * purchases / members + 1e-6
            steps = np.log((sold + prior) / (expected + prior)) / _STEP
            year.effect[:, day % _SLOTS] = np.rint(steps).clip(-127, 127)


def _kinds(day: int, lived: Lived) -> Array:
    """[rows, KINDS]. A day can be of several."""
    promoted = lived.promoted[:, 0]
    kinds = np.zeros((len(promoted), KINDS), np.float32)
    kinds[:, weekday(np.array(day))] = ~(promoted | lived.holiday | lived.eve)
    kinds[:, PROMOTED] = promoted
    kinds[:, FIRST] = promoted & ~lived.promoted[:, 1]
    kinds[:, AFTER] = ~promoted & lived.promoted.any(axis=1)
    kinds[:, HOLIDAY], kinds[:, EVE] = lived.holiday, lived.eve
    return kinds
