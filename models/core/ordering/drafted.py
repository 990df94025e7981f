"""Lets a draft show its supplier's limits without scoring all of the supplier's items each time.

It follows the scoring schedule, so it is not stored, and no final order reads it.
"""

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.cheapest import Lines
from shelfcast.models.core.ordering.groups import Groups
from shelfcast.models.core.ordering.limits import Verdict
from shelfcast.models.core.state.columns import Column, Columns


class _Last(Columns):
    """Each row's last proposal, and what the limits made of it."""

    day = Column("day", np.uint16)  # 0 before the first
    cases = Column("cases", np.int32)
    held = Column("held", bool)
    value = Column("value", np.float32)
    change = Column("change", np.int32)
    verdict = Column("verdict", np.uint8)


class Drafted:
    def __init__(self, world: World, groups: Groups) -> None:
        self._world, self._groups = world, groups
        self._statements = -1
        self._unsettled: list[Array] = []

    @property
    def last(self) -> _Last:
        world = self._world
        if self._statements != world.catalog.statements.schedules[0]:
            self._statements, self._last = int(world.catalog.statements.schedules[0]), _Last("last")
        self._last.grow(len(world.rows))
        return self._last

    def note(self, rows: Array, days: Array, lines: Lines) -> Array:
        """Remember new proposals, grouped by account. Returns those whose account is all there.

        The others keep what the limits last made of them. Their account is unsettled if a limit
        may bind and a proposal has changed.
        """
        last, groups = self.last, self._groups
        moved = np.zeros(len(rows), bool)
        for name, values in {"day": days, "cases": lines.cases, "held": lines.held}.items():
            moved |= last[name][rows] != values
            last[name][rows] = values
        last.value[rows] = lines.cases * np.nan_to_num(lines.case_value)

        accounts, which = np.unique(lines.group, return_inverse=True)
        members, owners = groups.members(accounts)

        def total(values: Array) -> Array:
            return sum_by(owners, values, len(accounts))

        whole = np.bincount(which) == np.bincount(owners)
        limits, sure = groups.stated_limits(accounts), ~last.held[members]
        day = np.zeros(len(accounts), int)
        day[which] = days
        binds = total((last.verdict[members] != Verdict.FITS) | (last.day[members] != day[owners]))
        binds += total(last.cases[members] * sure) < limits.min_cases
        binds += total(last.value[members] * sure) < limits.min_value
        binds += total(last.cases[members]) > limits.max_cases
        self._unsettled.append(accounts[~whole & (binds > 0) & (np.bincount(which, moved) > 0)])
        complete: Array = whole[which]
        return complete

    def take_unsettled(self) -> Array:
        """The rows to score again, account by account."""
        accounts = np.unique(np.concatenate([np.empty(0, np.intp), *self._unsettled]))
        self._unsettled = []
        return self._groups.members(accounts)[0] if len(accounts) else accounts
