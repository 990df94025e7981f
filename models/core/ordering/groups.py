"""Which store-items are ordered together, and what their suppliers' limits leave for them."""

from collections.abc import Iterator

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges, sum_by
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.ordering.following import Following, distinct
from shelfcast.models.core.ordering.inventory import StockAndOrders
from shelfcast.models.core.ordering.limits import Limits
from shelfcast.models.core.ordering.ranges import Ranges
from shelfcast.models.core.ordering.terms import or_default
from shelfcast.models.core.ordering.timetable import Timetable
from shelfcast.models.core.state.names import Keyed
from shelfcast.models.core.state.suppliers import LIMITS


class Groups:
    """An account is a store's dealings with one supplier that has limits, and a group is one of
    its deliveries. Nothing is stored, so an account's number differs after a restart."""

    def __init__(self, world: World, inventory: StockAndOrders, timetable: Timetable) -> None:
        self._world, self._inventory, self._timetable = world, inventory, timetable
        self._accounts, self._by_row = Keyed("accounts"), Following(world)
        self._sizes = self._starts = np.empty(0, np.intp)
        self._members: Array | None = None

    def accounts(self, rows: Array) -> Array:
        """Each row's account, or -1."""
        self._refresh()
        return self._by_row.numbers.take(rows)

    @property
    def sizes(self) -> Array:
        """How many rows each account has."""
        self._refresh()
        return self._sizes

    def _refresh(self) -> None:
        if not len(rows := self._by_row.take_outdated()):
            return
        world, known = self._world, self._accounts
        if not world.catalog.suppliers.terms.size:
            return
        stores = world.rows.store[rows]
        suppliers = world.catalog.supplier_of(stores, world.rows.item[rows])
        accounts = known.add(stores.astype(np.int64) << 32 | suppliers + 1)
        stated = world.catalog.suppliers.fields(known.key >> 32, (known.key & 0xFFFFFFFF) - 1)
        low, value, high = (stated[name] for name in LIMITS)
        self._limits = np.nan_to_num(low), np.nan_to_num(value), np.nan_to_num(high, nan=1e15)
        limited = ((low > 1) | (value > 0) | (high >= 0))[accounts] & world.is_ordered(rows)
        accounts, numbers = np.where(limited, accounts, -1), self._by_row.numbers
        if len(known) > len(self._sizes) or (numbers[rows] != accounts).any():
            numbers[rows], self._members = accounts, None
            counts = np.bincount(numbers + 1, minlength=len(known) + 1)
            self._sizes, self._starts = counts[1:], np.cumsum(counts[1:]) - counts[1:]

    def members(self, accounts: Array) -> tuple[Array, Array]:
        """The accounts' rows, and each one's place among the accounts."""
        sizes = self.sizes[accounts]
        if not len(accounts):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        if self._members is None:
            rows = np.flatnonzero(self._by_row.numbers >= 0)
            keys = self._by_row.numbers[rows].astype(np.int64) << 32 | rows
            self._members = (np.sort(keys) & 0xFFFFFFFF).astype(np.int32)
        places, owners = expand_ranges(self._starts[accounts], sizes)
        return self._members[places].astype(np.intp), owners

    def are_whole(self, accounts: Array) -> Array:
        """Given the accounts of distinct rows, whether all of each one's rows are among them."""
        whole: Array = np.bincount(accounts)[accounts] == self.sizes[accounts]
        return whole

    def chunks(self, rows: Array, size: int) -> Iterator[Array]:
        """The rows in runs of about `size`, none of which cuts through an account."""
        keys = np.full(len(rows), -1)
        if len(rows) > size:
            keys = np.append(self._keys(), -1)[self.accounts(rows)]
            order = np.argsort(keys, kind="stable")
            rows, keys = rows[order], keys[order]
        start = 0
        while start < len(rows):
            end = min(start + size, len(rows))
            if keys[end - 1] >= 0:
                end = int(np.searchsorted(keys, keys[end - 1], "right"))
            yield np.sort(rows[start:end])
            start = end

    def _keys(self) -> Array:
        """Unlike the accounts' numbers, these are a function of the log."""
        self._refresh()
        return self._accounts.key

    def limits_ahead(self, rows: Array, days: int) -> tuple[Array, list[Limits]]:
        """For rows in whole accounts: each one's group or -1, and the limits on each coming day."""
        groups = self.accounts(rows).astype(np.intp)
        if not len(limited := np.flatnonzero(groups >= 0)):
            return groups, []
        accounts, groups[limited] = distinct(groups[limited])
        lines, ahead, cases, value = self._on_order(rows[limited])
        cells = np.minimum(ahead, days) * len(accounts) + groups[limited[lines]]
        cases, value = (
            sum_by(cells, each, (days + 1) * len(accounts)).reshape(days + 1, -1)
            for each in (cases, value)
        )
        low, least, high = (each[accounts] for each in self._limits)
        return groups, [Limits(low, least, high, cases[n].round(3), value[n]) for n in range(days)]

    def limits(self, rows: Array, accounts: Array, ahead: Array) -> tuple[Array, Limits]:
        """Each row's group, given its account and its days until delivery, and the groups' limits.

        Where more of a delivery's items are ordered later than now, the minimum is left to them.
        """
        days, (present, which) = int(ahead.max()) + 1, distinct(accounts)
        keys, group = distinct(which * days + ahead)
        accounts, ahead, size = present[keys // days], keys % days, len(keys)
        counts, members, owners, later = np.bincount(group), rows, group, np.zeros(size)
        if (counts < self.sizes[accounts]).any():
            members, owners = self.members(accounts)
            others = ~np.isin(members * size + owners, rows * size + group)
            coming = self._still_to_order(members[others], ahead[owners[others]])
            later = sum_by(owners[others], coming, size)
        (low, value, high), binds = (each[accounts] for each in self._limits), later <= counts
        placed = self._placed(members, owners, ahead)
        return group, Limits(low * binds, value * binds, high, *placed)

    def _placed(self, rows: Array, groups: Array, ahead: Array) -> tuple[Array, Array]:
        """Per group, the cases that are on order for its delivery, and their value."""
        world, book, size = self._world, self._inventory.orders, len(ahead)
        # Few rows have such an order. The rest of yesterday's delivery counts for today's.
        entries, owners = book.of_rows(rows)
        booked = np.maximum(book.day_of(entries) - world.today_of(rows[owners]), 0)
        if not len(places := np.unique(owners[booked == ahead[groups[owners]]])):
            return np.zeros(size), np.zeros(size)
        lines, days, cases, value = self._on_order(rows[places])
        group = groups[places[lines]]
        due = days == ahead[group]
        return np.round(sum_by(group, cases * due, size), 3), sum_by(group, value * due, size)

    def _on_order(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Each credible open order's place in `rows`, days until delivery, cases and value."""
        position = self._inventory.position(rows)
        lines, days, units = (
            each[~position.odd] for each in (position.owners, position.days, position.units)
        )
        size, cost = (self._world.catalog_field(n, rows[lines]) for n in ("case_size", "unit_cost"))
        return lines, days, units / or_default("case_size", size), units * np.nan_to_num(cost)

    def _still_to_order(self, rows: Array, ahead: Array) -> Array:
        world = self._world
        fields = world.catalog.fields(world.rows.store[rows], world.rows.item[rows])
        stopped = Ranges(world, rows, fields).on(ahead).stopped
        coming: Array = self._timetable.has_draft(rows, world.today_of(rows) + ahead) & ~stopped
        return coming
