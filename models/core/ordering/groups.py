"""Which store-items are ordered together, and what their suppliers' limits leave for them."""

from collections.abc import Iterator

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges, sum_by
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.limits import Limits
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.terms import or_default
from shelfcast.models.core.ordering.timetable import Timetable
from shelfcast.models.core.state.suppliers import LIMITS


class Groups:
    """An account is a store's dealings with one supplier that has limits. Nothing is stored."""

    def __init__(self, world: World, inventory: StockAndOrders, timetable: Timetable) -> None:
        self._world, self._inventory, self._timetable = world, inventory, timetable
        self._cached_for = (-1, -1)

    def accounts(self, rows: Array) -> Array:
        """Each row's account, or -1."""
        world = self._world
        if not world.catalog.suppliers.terms.size:
            return np.full(len(rows), -1)
        state = (int(world.catalog.statements.schedules[0]), len(world.rows))
        if state != self._cached_for:
            self._cached_for = state
            self._find_accounts()
        accounts: Array = np.where(world.is_ordered(rows), self._of_row[rows], -1)
        return accounts

    def _find_accounts(self) -> None:
        rows, catalog = self._world.rows, self._world.catalog
        keys = rows.store.astype(np.int64) << 32 | catalog.supplier_of(rows.store, rows.item) + 1
        keys, which = np.unique(keys, return_inverse=True)
        stated = catalog.suppliers.fields(keys >> 32, (keys & 0xFFFFFFFF) - 1)
        low, value, high = (stated[name] for name in LIMITS)
        self._limits = np.nan_to_num(low), np.nan_to_num(value), np.nan_to_num(high, nan=1e15)
        limited = (low > 1) | (value > 0) | (high >= 0)
        self._of_row = np.where(limited[which], which, -1).astype(np.int32)
        self._members = np.argsort(which, kind="stable").astype(np.int32)
        self._sizes = np.bincount(which)

    def members(self, accounts: Array) -> tuple[Array, Array]:
        """The accounts' rows, and each one's place among the accounts."""
        starts = np.cumsum(self._sizes) - self._sizes
        places, owners = expand_ranges(starts[accounts], self._sizes[accounts])
        rows = self._members[places].astype(np.intp)
        ordered = self._world.is_ordered(rows)
        return rows[ordered], owners[ordered]

    def chunks(self, rows: Array, size: int) -> Iterator[Array]:
        """The rows in runs of about `size`, none of which cuts through an account."""
        accounts = self.accounts(rows)
        order = np.argsort(accounts, kind="stable")
        rows, accounts, start = rows[order], accounts[order], 0
        while start < len(rows):
            end = min(start + size, len(rows))
            if accounts[end - 1] >= 0:
                end = int(np.searchsorted(accounts, accounts[end - 1], "right"))
            yield np.sort(rows[start:end])
            start = end

    def stated_limits(self, accounts: Array) -> Limits:
        """As if nothing had been placed."""
        low, value, high = (each[accounts] for each in self._limits)
        return Limits(low, value, high, np.zeros(len(accounts)), np.zeros(len(accounts)))

    def limits(self, rows: Array, accounts: Array, ahead: Array) -> tuple[Array, Limits]:
        """Each row's group, given its account and its days until delivery, and the groups' limits.

        Where more of a delivery's items are ordered later than now, the minimum is left to them.
        """
        keys, group = np.unique(accounts.astype(np.int64) << 8 | ahead, return_inverse=True)
        stated, ahead, size = self.stated_limits(keys >> 8), keys & 0xFF, len(keys)
        members, owners = self.members(keys >> 8)
        now = np.isin(members * size + owners, rows * size + group)
        later = np.zeros(size)
        if not now.all():
            coming = self._still_to_order(members[~now], ahead[owners[~now]])
            later = sum_by(owners[~now], coming, size)
        binds = later <= np.bincount(group)

        position = self._inventory.position(members)
        placed = position.days == ahead[owners[position.owners]]
        lines, units = position.owners[placed], position.units[placed]
        case_size, cost = (
            self._world.catalog_field(name, members[lines]) for name in ("case_size", "unit_cost")
        )
        return group, Limits(
            stated.min_cases * binds,
            stated.min_value * binds,
            stated.max_cases,
            np.round(sum_by(owners[lines], units / or_default("case_size", case_size), size), 3),
            sum_by(owners[lines], units * np.nan_to_num(cost), size),
        )

    def _still_to_order(self, rows: Array, ahead: Array) -> Array:
        world = self._world
        fields = world.catalog.fields(world.rows.store[rows], world.rows.item[rows])
        stopped = np.any(list(Ranges(world, rows, fields).on(ahead).stops.values()), axis=0)
        coming: Array = self._timetable.has_draft(rows, world.today_of(rows) + ahead) & ~stopped
        return coming
