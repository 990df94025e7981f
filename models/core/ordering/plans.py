"""Each store-item's plan: its week of orders and its supplier's exceptions, from the catalog.

Nothing here is stored. Plans are few, so they are read one by one, and rows point at them.
"""

from datetime import date
from typing import Any

import numpy as np

from shelfcast.models.core.arrays import Array, matches
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.schedule import DAY_MINUTES, Exceptions, Weeks
from shelfcast.models.core.ordering.terms import or_default
from shelfcast.models.core.state.codes import WeekdayBit
from shelfcast.models.core.state.columns import Column, Columns

_WEEKDAYS = [day.name.lower() for day in WeekdayBit]
# A week is a schedule's number, or else, below zero, these three catalog fields in one number.
_PLAIN = {"order_days": 128, "lead_time_days": 64, "order_cutoff": DAY_MINUTES}
_EPOCH = date(1970, 1, 1)


class _Weeks(Columns):
    lead = Column("lead", np.int32, 7, fill=-1)
    cutoff = Column("cutoff", np.int32, 7)
    moves = Column("moves", bool)


class _Exceptions(Columns):
    plan = Column("plan", np.int32)
    # The fields of `Exceptions` after the lane.
    values = Column("values", np.int64, 5)


class Plans:
    def __init__(self, world: World) -> None:
        self._world = world
        self._numbers: dict[tuple[int, int], int] = {}
        self._weeks, self._exceptions = _Weeks("weeks"), _Exceptions("exceptions")
        self._statements = -1

    def of_rows(self) -> Array:
        self._refresh()
        return self._by_row

    def times_of_day(self) -> tuple[Array, Array]:
        """Every distinct store and cutoff, in minutes, at which some order may be due."""
        self._refresh()
        return np.divmod(self._times, DAY_MINUTES)

    def weeks(self, plans: Array) -> Weeks:
        return Weeks(self._weeks.lead[plans], self._weeks.cutoff[plans])

    def moves(self, plans: Array) -> Array:
        """Whether a closed day moves a delivery. It does so under a `schedule`."""
        moves: Array = self._weeks.moves[plans]
        return moves

    def exceptions(self, plans: Array) -> Exceptions:
        lanes, entries = matches(plans, self._exceptions.plan)
        *days_and_cutoff, cancelled = self._exceptions.values[entries].T
        return Exceptions(lanes, *days_and_cutoff, cancelled == 1)  # type: ignore[call-arg]

    def _refresh(self) -> None:
        world = self._world
        if self._statements != world.catalog.statements.schedules[0]:
            self._statements = int(world.catalog.statements.schedules[0])
            self._by_row, self._times = np.empty(0, np.int32), np.empty(0, np.int64)
        if len(self._by_row) == len(world.rows):
            return
        new = np.arange(len(self._by_row), len(world.rows))
        added = self._look_up(new)
        self._by_row = np.append(self._by_row, added)
        lanes = np.unique(world.rows.store[new].astype(np.int64) << 32 | added)
        starts, plans = (lanes >> 32) * DAY_MINUTES, lanes & 0xFFFFFFFF
        weeks, stated = self.weeks(plans), self.exceptions(plans)
        weekly = (starts[:, None] + weeks.cutoff)[weeks.lead >= 0]
        special = (starts[stated.lane] + stated.cutoff)[stated.cutoff >= 0]
        self._times = np.unique(np.concatenate([self._times, weekly, special]))

    def _look_up(self, rows: Array) -> Array:
        world, suppliers = self._world, self._world.catalog.suppliers
        stores = world.rows.store[rows]
        theirs = suppliers.fields(stores, world.catalog.supplier_of(stores, world.rows.item[rows]))
        plain = [or_default(name, world.catalog_field(name, rows)).astype(int) for name in _PLAIN]
        week = -1 - np.ravel_multi_index(plain, tuple(_PLAIN.values()))
        for schedule in (theirs["schedule"], world.catalog_field("schedule", rows)):
            stated = np.unique(schedule[schedule >= 0]).astype(int).tolist()
            usable = [number for number in stated if suppliers.entries_of(number)]
            week = np.where(np.isin(schedule, usable), schedule, week).astype(np.int64)
        exceptions = np.nan_to_num(theirs["exceptions"], nan=-1).astype(np.int64)
        keys, which = np.unique(week << 32 | exceptions + 1, return_inverse=True)
        numbers = [self._number(key >> 32, (key & 0xFFFFFFFF) - 1) for key in keys.tolist()]
        return np.array(numbers, np.int32)[which]

    def _number(self, week: int, exceptions: int) -> int:
        if (week, exceptions) in self._numbers:
            return self._numbers[week, exceptions]
        plan = self._numbers[week, exceptions] = len(self._weeks)
        self._weeks.append(moves=[week >= 0])
        # Of two orders for one delivery day the later holds, so it comes last.
        for day, lead, cutoff in sorted(self._order_days(week), key=lambda o: (-o[1], o[2])):
            cell = (plan, (day + lead) % 7)
            self._weeks.lead[cell], self._weeks.cutoff[cell] = lead, cutoff
        if stated := self._world.catalog.suppliers.entries_of(exceptions):
            self._exceptions.append(values=[_exception(each) for each in stated], plan=plan)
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


def _minutes(clock: str | None) -> int:
    return int(clock.split(":")[0]) * 60 + int(clock.split(":")[1]) if clock else -1


def _exception(stated: dict[str, Any]) -> list[int]:
    dates = (stated["delivery_date"], stated["moved_to"] or stated["delivery_date"])
    days = [
        (date.fromisoformat(text) - _EPOCH).days if text else -1
        for text in (*dates, stated["order_date"])
    ]
    return [*days, _minutes(stated["cutoff"]), bool(stated["cancelled"])]
