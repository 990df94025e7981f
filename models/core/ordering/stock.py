"""Book stock: the latest count plus the movements after it, in any order of arrival.

Quantities are integer thousandths.
"""

import numpy as np

from shelfcast.models.core.arrays import Array, find_sorted, last_per_group, sum_by
from shelfcast.models.core.clock import NEVER
from shelfcast.models.core.kernels import Int32s, Ints, OutFlags, OutInts, kernel
from shelfcast.models.core.ordering.passing import Passing
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

_LARGEST = np.iinfo(np.int32).max


class _Journal(Columns):
    """Recent movements, so that a count that arrives late can be brought up to date."""

    row = Column("row", np.int32)
    at = Column("at", np.int64)
    quantity = Column("quantity", np.int32)

    def restored(self) -> None:
        self._settled, self._settled_through = self.size, int(self.at.max(initial=NEVER))

    def after(self, rows: Array, instants: Array) -> tuple[Array, Array]:
        """The movements of sorted `rows` after each one's instant: its place, and the quantity."""
        earliest = instants.min()
        start = self._settled if earliest >= self._settled_through else 0
        recent = start + np.flatnonzero(self.at[start:] > earliest)
        recent = recent[np.isin(self.row[recent], rows, kind="table")]
        places, _ = find_sorted(rows, self.row[recent])
        later = self.at[recent] > instants[places]
        return places[later], self.quantity[recent[later]].astype(np.int64)


class Levels(Columns):
    counted = Column("counted", np.int32)
    counted_at = Column("counted_at", np.int64, fill=NEVER)
    count_expires = Column("count_expires", np.int32)  # the last day of sale, or 0
    # Where the count is the report of an empty shelf: when that ends.
    stockout_until = Column("stockout_until", np.int64, fill=NEVER)
    moved = Column("moved", np.int64)
    turnover = Column("turnover", np.int64)  # moved in either direction
    last_moved_at = Column("last_moved_at", np.int64, fill=NEVER)
    # What the book holds and the shelf does not, as of the count that stood at midnight: stock
    # that expired by our reckoning and is not yet seen in a waste event, and all other losses.
    spoiled = Column("spoiled", np.int64)
    lost = Column("lost", np.int64)
    # Of `spoiled`, what expired since the last day with a reported sale, and so may have sold.
    maybe_sold = Column("maybe_sold", np.int32, fill=_LARGEST)


class _Recounts(Passing):
    """By row, the counts since midnight beside the one that stood then."""

    before = Column("before", np.int32)
    before_at = Column("before_at", np.int64)
    jump = Column("jump", np.int64)  # the book, less what it would be without these counts
    total = Column("total", np.int64)
    number = Column("number", np.int32)

    def of(self, rows: Array) -> Array:
        """Each row's entry, or -1 if it has had no count since midnight."""
        entries = self.find(rows)
        return np.where(self.number[entries] > 0, entries, -1) if self.size else entries


@kernel
def _move(
    rows: Ints, at: Ints, quantity: Ints, counted_at: Ints,
    last_moved_at: OutInts, moved: OutInts, turnover: OutInts, counted: OutInts,
) -> int:  # fmt: skip
    """Lists the movements that a count already holds in `counted`, and returns their number."""
    count = 0
    for line in range(len(rows)):
        row = rows[line]
        last_moved_at[row] = max(last_moved_at[row], at[line])
        if at[line] > counted_at[row]:
            moved[row] += quantity[line]
            turnover[row] += abs(quantity[line])
        else:
            counted[count], count = line, count + 1
    return count


@kernel
def _find_used_up(
    rows: Ints, counted: Int32s, counted_at: Ints, moved: Ints, spoiled: Ints, lost: Ints,
    found: OutFlags,
) -> None:  # fmt: skip
    for n in range(len(rows)):
        row = rows[n]
        written_off = max(spoiled[row] + lost[row], 0)
        found[n] = counted_at[row] != NEVER and counted[row] + moved[row] <= written_off


class Stock(Part):
    def __init__(self) -> None:
        self.levels = Levels("stock", Per.STORE_ITEM)
        self.journal, self.recounts = _Journal("stock_journal"), _Recounts("recounts")

    def _standing_count_at(self, rows: Array) -> Array:
        """The time of the count that stood at midnight."""
        at: Array = self.levels.counted_at[rows]
        entries = self.recounts.of(rows)
        at[entries >= 0] = self.recounts.before_at[entries[entries >= 0]]
        return at

    def move(self, rows: Array, at: Array, quantity: Array) -> None:
        levels = self.levels
        quantity = np.minimum(np.maximum(quantity, -_LARGEST), _LARGEST)
        self.journal.append(row=rows, at=at, quantity=quantity)
        totals = (levels.last_moved_at, levels.moved, levels.turnover)
        counted = np.empty(len(rows), np.int64)
        counted = counted[: _move(rows, at, quantity, levels.counted_at, *totals, counted)]
        if len(counted):
            counted = counted[at[counted] > self._standing_count_at(rows[counted])]
            np.subtract.at(self.recounts.jump, self.recounts.find(rows[counted]), quantity[counted])

    def account_for_spoiled(self, rows: Array, at: Array, quantity: Array) -> None:
        """What was reckoned to have expired turns out to be thrown away, or never to have come."""
        spoiled = self.levels.spoiled
        quantity = np.maximum(quantity, 0) * (at > self._standing_count_at(rows))
        np.subtract.at(spoiled, rows, quantity)
        spoiled[rows] = np.maximum(spoiled[rows], 0)

    def account_for_late_sales(self, rows: Array, at: Array, quantity: Array) -> None:
        """What was reckoned to have expired lately turns out to have sold."""
        levels, (distinct, which) = self.levels, np.unique(rows, return_inverse=True)
        quantity = np.maximum(quantity, 0) * (at > self._standing_count_at(rows))
        sold = np.minimum(sum_by(which, quantity, len(distinct)), levels.maybe_sold[distinct])
        levels.maybe_sold[distinct] -= sold.astype(np.int32)
        levels.spoiled[distinct] = np.maximum(levels.spoiled[distinct] - sold, 0)

    def write_off(self, rows: Array, before: Array, tonight: Array, reported: Array) -> None:
        """At midnight: what had expired `before`, and what does `tonight`. `reported` says that
        a sale has come since the last midnight."""
        levels = self.levels
        unsure = np.minimum(levels.maybe_sold[rows], before) * ~reported + tonight
        levels.spoiled[rows] = np.rint(before + tonight)
        levels.maybe_sold[rows] = np.rint(np.minimum(unsure, _LARGEST))

    def account_for_surplus(self, rows: Array, at: Array, quantity: Array) -> None:
        """What sold beyond the book turns out to have been delivered, or to be void."""
        lost = self.levels.lost
        wanted = (lost[rows] < 0) & (quantity > 0) & (at > self._standing_count_at(rows))
        rows = rows[wanted]
        np.add.at(lost, rows, quantity[wanted])
        lost[rows] = np.minimum(lost[rows], 0)

    def count(self, rows: Array, at: Array, quantity: Array, expires: Array, until: Array) -> None:
        """Of two counts at one instant the larger holds. `until` is NEVER but for a stockout."""
        levels, held = self.levels, np.unique(rows)
        quantity = np.clip(quantity, -_LARGEST, _LARGEST)
        self._note_recounts(rows, at, quantity)
        columns = (levels.counted_at, levels.counted, levels.count_expires, levels.stockout_until)
        stated = (at, quantity, expires, until)
        rivals = [
            np.concatenate([new, old[held]]) for new, old in zip(stated, columns, strict=True)
        ]
        winners = last_per_group(np.concatenate([rows, held]), *rivals)
        is_new = winners < len(rows)
        rows = held[is_new]
        before = self.book(rows)
        for column, values in zip(columns, rivals, strict=True):
            column[rows] = values[winners[is_new]]
        levels.moved[rows] = levels.turnover[rows] = 0

        late = rows[levels.last_moved_at[rows] > levels.counted_at[rows]]
        if len(late):
            places, moved = self.journal.after(late, levels.counted_at[late])
            levels.moved[late] = sum_by(places, moved, len(late))
            levels.turnover[late] = sum_by(places, np.abs(moved), len(late))
        self.recounts.jump[self.recounts.find(rows)] += self.book(rows) - before

    def _note_recounts(self, rows: Array, at: Array, quantity: Array) -> None:
        recounts, standing = self.recounts, self._standing_count_at(rows)
        rows, quantity, standing = (values[at >= standing] for values in (rows, quantity, standing))
        entries = recounts.add(rows.astype(np.int64))
        first = recounts.number[entries] == 0
        recounts.before[entries[first]] = self.levels.counted[rows[first]]
        recounts.before_at[entries] = standing
        np.add.at(recounts.total, entries, quantity)
        np.add.at(recounts.number, entries, 1)

    def book(self, rows: Array) -> Array:
        """May be negative. It means nothing for a row that was never counted."""
        book: Array = self.levels.counted[rows] + self.levels.moved[rows]
        return book

    def is_used_up(self, rows: Array) -> Array:
        """Whether it was counted, and the book holds no more than what is written off."""
        levels, found = self.levels, np.empty(len(rows), bool)
        book = (levels.counted, levels.counted_at, levels.moved)
        _find_used_up(rows, *book, levels.spoiled, levels.lost, found)
        return found

    def known(self, rows: Array, book: Array, now: Array) -> Array:
        """A stockout that has ended with no stock recorded leaves the level unknown."""
        until = self.levels.stockout_until[rows]
        ended = (until != NEVER) & (book <= 0) & ((book < 0) | (now >= until))
        known: Array = (self.levels.counted_at[rows] != NEVER) & ~ended
        return known

    def forget_before(self, instant: int) -> None:
        self.journal.keep(self.journal.at >= instant)
        self.recounts.remove_blanks()
