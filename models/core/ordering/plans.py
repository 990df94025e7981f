"""Each store-item's plan: its week of orders and its supplier's exceptions, from the catalog.

Nothing here is stored. Plans are few, so they are read one by one, and rows point at them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.following import Following, distinct
from shelfcast.models.core.ordering.schedule import DAY_MINUTES, fill_cutoffs
from shelfcast.models.core.ordering.terms import or_default
from shelfcast.models.core.state.calendar import AHEAD_DAYS
from shelfcast.models.core.state.codes import WeekdayBit
from shelfcast.models.core.state.columns import Column, Columns
from shelfcast.models.core.state.names import Keyed

_WEEKDAYS = [day.name.lower() for day in WeekdayBit]
# A week is a schedule's number, or else, below zero, these three catalog fields in one number.
_PLAIN = {"order_days": 128, "lead_time_days": 64, "order_cutoff": DAY_MINUTES}
_EPOCH = date(1970, 1, 1)


class _Weeks(Columns):
    """Per plan."""

    # By the delivery's weekday. `lead` is -1 where none comes, and `cutoff` is in minutes.
    lead = Column("lead", np.int32, 7, fill=-1)
    cutoff = Column("cutoff", np.int32, 7)
    # Whether a closed day moves a delivery. It does so under a `schedule`.
    moves = Column("moves", bool)
    first_exception = Column("first_exception", np.int64)
    end_exception = Column("end_exception", np.int64)


class _Exceptions(Columns):
    # The date that loses its delivery, the one that gains one, and that one's order date and
    # cutoff. A date of -1 is none.
    values = Column("values", np.int32, 4)


@dataclass(frozen=True)
class Lanes:
    """The coming deliveries of some rows. `of_row` is each row's lane; the rest is per lane."""

    of_row: Array
    stores: Array
    longest_lead: Array
    # Tables of cutoffs: by the weekly plan alone, and with exceptions and the calendar.
    weekly: Array
    cutoffs: Array


class Plans:
    def __init__(self, world: World) -> None:
        self._world = world
        self._numbers: dict[tuple[int, int], int] = {}
        self._weeks, self._exceptions = _Weeks("weeks"), _Exceptions("exceptions")
        self._lanes, self._by_row = Keyed("lanes"), Following(world)
        self._times = np.empty(0, np.int64)

    def lanes(self, rows: Array) -> Lanes:
        self._refresh()
        world, weeks = self._world, self._weeks
        lanes, of_row = distinct(self._by_row.numbers.take(rows))
        stores, plans = np.divmod(self._lanes.key[lanes], 1 << 32)
        present, which = distinct(stores)
        shut = ~world.traffic.open_days(present, AHEAD_DAYS)
        shut |= world.calendar.ahead("no_delivery")[present]
        weekly, cutoffs = np.empty((2, len(lanes), AHEAD_DAYS), np.int32)
        of_lanes = (world.stores.today[stores], shut[which], plans)
        exceptions = (weeks.first_exception, weeks.end_exception, self._exceptions.values)
        fill_cutoffs(*of_lanes, weeks.lead, weeks.cutoff, weeks.moves, *exceptions, weekly, cutoffs)
        return Lanes(of_row, stores, weeks.lead[plans].max(axis=1), weekly, cutoffs)

    def times_of_day(self) -> Array:
        """Every store and cutoff at which some order may be due, as store * DAY_MINUTES + minutes.
        It is the same array for as long as they stay the same."""
        self._refresh()
        return self._times

    def _refresh(self) -> None:
        if not len(rows := self._by_row.take_outdated()):
            return
        stores, numbers = self._world.rows.store[rows].astype(np.int64), self._by_row.numbers
        lanes = self._lanes.add(stores << 32 | self._look_up(rows))
        if (numbers[rows] == lanes).all():
            return
        numbers[rows], weeks = lanes, self._weeks
        stores, plans = np.divmod(self._lanes.key[np.flatnonzero(np.bincount(numbers))], 1 << 32)
        weekly = (stores[:, None] * DAY_MINUTES + weeks.cutoff[plans])[weeks.lead[plans] >= 0]
        first = weeks.first_exception[plans]
        entries, owners = expand_ranges(first, weeks.end_exception[plans] - first)
        _, arrives, _, cutoff = self._exceptions.values[entries].T
        self._times = np.union1d(weekly, (stores[owners] * DAY_MINUTES + cutoff)[arrives >= 0])

    def _look_up(self, rows: Array) -> Array:
        world, suppliers = self._world, self._world.catalog.suppliers
        stores, items = world.rows.store[rows], world.rows.item[rows]
        own = world.catalog.fields(stores, items)
        theirs = suppliers.fields(stores, world.catalog.supplier_of(stores, items))
        plain = [or_default(name, own[name]).astype(int) for name in _PLAIN]
        week = -1 - np.ravel_multi_index(plain, tuple(_PLAIN.values()))
        for schedule in (theirs["schedule"], own["schedule"]):
            stated = np.unique(schedule[schedule >= 0]).astype(int).tolist()
            usable = [number for number in stated if suppliers.entries_of(number)]
            week = np.where(np.isin(schedule, usable), schedule, week).astype(np.int64)
        keys = week << 32 | np.fmax(theirs["exceptions"], -1).astype(np.int64) + 1
        found = np.unique(keys)
        numbers = [self._number(key >> 32, (key & 0xFFFFFFFF) - 1) for key in found.tolist()]
        return np.array(numbers, np.int32)[np.searchsorted(found, keys)]

    def _number(self, week: int, exceptions: int) -> int:
        if (week, exceptions) in self._numbers:
            return self._numbers[week, exceptions]
        plan = self._numbers[week, exceptions] = len(self._weeks)
        weeks, table = self._weeks, self._exceptions
        weeks.append(moves=[week >= 0], first_exception=len(table))
        # Of two orders for one delivery day the later holds, so it comes last.
        for day, lead, cutoff in sorted(self._order_days(week), key=lambda o: (-o[1], o[2])):
            cell = (plan, (day + lead) % 7)
            weeks.lead[cell], weeks.cutoff[cell] = lead, cutoff
        stated = self._world.catalog.suppliers.entries_of(exceptions)
        if changes := list(_changes(stated, weeks.lead[plan], weeks.cutoff[plan])):
            table.append(values=changes)
        weeks.end_exception[plan] = len(table)
        return plan

    def _order_days(self, week: int) -> list[tuple[int, int, int]]:
        """Each one's weekday, lead time and cutoff."""
        if week < 0:
            days, lead, cutoff = map(int, np.unravel_index(-1 - week, tuple(_PLAIN.values())))
            return [(day, lead, cutoff) for day in range(7) if days >> day & 1]
        return [
            (_WEEKDAYS.index(each["order_day"]), each["lead_time_days"], _minutes(each["cutoff"]))
            for each in self._world.catalog.suppliers.entries_of(week)
        ]


def _minutes(clock: str) -> int:
    return int(clock.split(":")[0]) * 60 + int(clock.split(":")[1])


def _day(text: str) -> int:
    return (date.fromisoformat(text) - _EPOCH).days


def _changes(stated: list[dict[str, Any]], leads: Array, cutoffs: Array) -> Iterator[list[int]]:
    """What a supplier's exceptions do to one week, as rows of `_Exceptions`. A delivery that moves
    later keeps its cutoff, and one that moves earlier its lead time."""
    for each in stated:
        day, arrives = _day(each["delivery_date"]), _day(each["moved_to"] or each["delivery_date"])
        weekday = date.fromisoformat(each["delivery_date"]).weekday()
        # Lists that an earlier release stored have no `extra`.
        if leads[weekday] >= 0 or each.get("extra"):
            usual = min(day, arrives) - int(leads[weekday])
            ordered = _day(each["order_date"]) if each["order_date"] else usual
            cutoff = _minutes(each["cutoff"]) if each["cutoff"] else int(cutoffs[weekday])
            yield [day, -1 if each["cancelled"] else arrives, ordered, cutoff]
