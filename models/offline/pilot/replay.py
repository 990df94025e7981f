"""Plays a pilot's days again with one order swapped for Shelfcast's.

The shelf as it really was is rebuilt from orders, sales and the stock at each cutoff. Where the two
orders differ, two copies of it go on: one gets Shelfcast's order and one the old system's. Both
then order as Shelfcast would, until they are alike again. So each difference is charged with its
own consequences, and the differences add up to that of letting Shelfcast order throughout.

Arrays are [row] or [row, day]. A shelf is a column: one for each row and draw of what is unknown.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.offline.simulation.lots import Lots
from shelfcast.schemas.shadow import OTHER_STOCKS

DRAWS = 24
# Standard deviations of what may be wrong for all store-items at once.
_LOST_SALES_ERROR, _FRESHEST_ERROR = 0.25, 0.1
_FOLLOWED_DAYS = 14  # after the days that an order covers
_SHORT_TRUCK = 1 / 3  # of an order
_AS_IT_WAS = OTHER_STOCKS.index((1, 0))
_TINY = 1e-3
_ALIKE = 0.01  # of a case


@dataclass(frozen=True)
class Record:
    """What is known of some store-items. The fields from `compared` on are by day of ordering."""

    life: Array
    freshest: Array
    placed: Array  # by day of delivery, and running on past the last day
    sold: Array
    lost: Array
    margin: Array
    unit_cost: Array
    compared: Array
    ours: Array
    theirs: Array
    needs: Array  # [row, day, other stock]
    stock_step: Array
    sold_by_cutoff: Array
    case_size: Array
    first: Array  # days until the delivery
    second: Array  # and until the next
    stock: Array  # that morning
    doubt: Array
    expected: Array  # [row, day, days ahead], from the cutoff


@dataclass
class _Shelves:
    lots: Lots
    extra: Array  # [days ahead, shelf]: what is on order beyond the old system's orders
    real: Array  # the real shelf that each was copied from

    def of(self, chosen: Array) -> "_Shelves":
        return _Shelves(self.lots.of(chosen), self.extra[:, chosen], self.real[chosen])

    def plus(self, other: "_Shelves") -> "_Shelves":
        parts = zip(self._arrays(), other._arrays(), strict=True)
        life, units, extra, real = (np.concatenate(pair, axis=-1) for pair in parts)
        return _Shelves(Lots(life, units), extra, real)

    def _arrays(self) -> tuple[Array, ...]:
        return self.lots.life, self.lots.units, self.extra, self.real


class Replay:
    def __init__(self, record: Record, rng: np.random.Generator) -> None:
        self._record, self._rng = record, rng
        self._row = np.repeat(np.arange(len(record.life)), DRAWS)
        # Seeded apart, so that they are the same for all rows, in however many parts those come.
        errors = np.random.default_rng(0).normal(size=(2, DRAWS // 2))
        errors = np.tile(np.hstack([errors, -errors]) / np.std(errors), len(record.life))
        self._lost_scale = np.maximum(1 + _LOST_SALES_ERROR * errors[0], 0)
        freshest = record.freshest[self._row] + _FRESHEST_ERROR * errors[1]
        self._freshest = freshest.clip(0, 1).astype(np.float32)
        self._stock_error = rng.normal(size=len(self._row))

    def costs(self) -> Array:
        """[waste or lost margin, row, draw, day of ordering]: Shelfcast's less the old system's."""
        record, row = self._record, self._row
        days, span = record.sold.shape[1], record.expected.shape[2]
        lots, shelves = Lots.empty(record.life[row]), np.arange(len(row))
        real = _Shelves(lots, np.zeros((span, len(row)), np.float32), shelves)
        ours, theirs, since = real.of(shelves[:0]), real.of(shelves[:0]), shelves[:0]
        costs = np.zeros((2, len(row), days), np.float32)
        for day in range(days):
            same_day = (record.compared[:, day] & (record.first[:, day] == 0))[row]
            came = self._share_that_came(lots, day) * ~same_day
            for each in (real, ours, theirs):
                self._receive(each, day, came)
            stated = record.stock[row, day] + record.doubt[row, day] * self._stock_error
            stated = np.where(record.compared[row, day], np.maximum(stated, 0), lots.total)
            _correct(real, stated, ours, theirs)

            shortfalls = np.array([self._shortfall(real, day, *other) for other in OTHER_STOCKS])
            for each in (ours, theirs):
                self._order(each, day, self._more_needed(each, day, shortfalls))
            copies = np.flatnonzero((record.compared & (record.ours != record.theirs))[row, day])
            swapped = real.of(copies)
            self._order(swapped, day, np.zeros(len(copies)))
            ours, theirs = ours.plus(swapped), theirs.plus(real.of(copies))
            since = np.append(since, np.full(len(copies), day))
            for each in (real, ours, theirs):
                self._receive(each, day, same_day)

            demand, stocked = self._demand(day, lots.total)
            _correct(real, stocked, ours, theirs)
            _, with_ours, with_theirs = (self._trade(s, day, demand) for s in (real, ours, theirs))
            costs[:, ours.real, since] += with_ours - with_theirs

            apart = np.abs(ours.lots.units - theirs.lots.units).sum(axis=0)
            apart += np.abs(ours.extra - theirs.extra).sum(axis=0)
            order = row[ours.real], since
            recent = day - since < record.second[order] + _FOLLOWED_DAYS
            going = np.flatnonzero(recent & (apart > _ALIKE * record.case_size[order]))
            ours, theirs, since = ours.of(going), theirs.of(going), since[going]
        return costs.reshape(2, -1, DRAWS, days)

    def _share_that_came(self, real: Lots, day: int) -> Array:
        """Where much of the day's delivery is not in the stock, the truck came short. It would
        have for another quantity too."""
        record, row = self._record, self._row
        placed, doubt = record.placed[row, day], record.doubt[row, day]
        missing = real.total + placed - record.stock[row, day] - doubt * self._stock_error
        short = record.compared[row, day] & (placed > 0) & (missing > _SHORT_TRUCK * placed + doubt)
        return np.where(short, np.maximum(1 - missing / np.maximum(placed, 1e-9), 0), 1)

    def _receive(self, shelves: _Shelves, day: int, share: Array) -> None:
        ordered = self._record.placed[self._row[shelves.real], day] + shelves.extra[0]
        shelves.lots.receive(np.maximum(ordered, 0) * share[shelves.real])

    def _shortfall(self, shelves: _Shelves, day: int, kept: float = 1, added: float = 0) -> Array:
        """What the days that today's order covers would lack without it, at the expected demand.
        `kept` and `added` change the stock at the cutoff, as in OTHER_STOCKS."""
        record, short = self._record, np.zeros(len(shelves.real))
        due = np.flatnonzero(record.compared[self._row[shelves.real], day])
        shelves = shelves.of(due)
        lots, row, freshest = shelves.lots, self._row[shelves.real], self._freshest[shelves.real]
        lots.sell(record.sold_by_cutoff[row, day], freshest)
        lots.units *= kept
        lots.receive(added * record.stock_step[row, day])
        first = record.first[row, day]
        end = np.minimum(record.second[row, day], first + record.life[row])
        for ahead in range(end.max(initial=0)):
            if ahead:
                ordered = record.placed[row, day + ahead] + shelves.extra[ahead]
                lots.receive(ordered * kept * (ahead < first))
            lacking = lots.sell(record.expected[row, day, ahead], freshest)
            short[due] += lacking * (first <= ahead) * (ahead < end)
            short[due] -= lots.total * (ahead == end - 1)
            lots.end_day()
        return short

    def _more_needed(self, shelves: _Shelves, day: int, shortfalls: Array) -> Array:
        """Than for the real shelf. The rule was asked about OTHER_STOCKS, which have these
        `shortfalls`. Between them its answer is interpolated; beyond them it is unit for unit."""
        known, short = shortfalls[:, shelves.real], self._shortfall(shelves, day)
        needs = self._record.needs[self._row[shelves.real], day].T
        more = np.maximum(short - known[0], 0) + np.minimum(short - known[-1], 0)
        for place, (high, low) in enumerate(pairwise(known)):
            if place < _AS_IT_WAS:
                reached = (short - low) / np.maximum(high - low, _TINY)
                more += reached.clip(0, 1) * (needs[place] - needs[place + 1])
            else:
                reached = (high - short) / np.maximum(high - low, _TINY)
                more -= reached.clip(0, 1) * (needs[place] - needs[place + 1])
        return np.asarray(more)

    def _order(self, shelves: _Shelves, day: int, more_needed: Array) -> None:
        """Shelfcast's order of that day, changed by what these shelves need beyond the real one."""
        record = self._record
        due = np.flatnonzero(record.compared[self._row[shelves.real], day])
        row = self._row[shelves.real[due]]
        ours, size = record.ours[row, day], record.case_size[row, day]
        lowest = np.where(ours > 0, ours - 0.49 * size, -np.inf)
        need = (
            record.needs[row, day, _AS_IT_WAS].clip(lowest, ours + 0.49 * size) + more_needed[due]
        )
        units = np.maximum(np.rint(need / size), 0) * size
        first, second = record.first[row, day], record.second[row, day]
        for ahead in range(second.max(initial=0)):
            instead = units * (ahead == first) - record.placed[row, day + ahead]
            covered = (first <= ahead) & (ahead < second)
            shelves.extra[ahead, due[covered]] = instead[covered]

    def _demand(self, day: int, stock: Array) -> tuple[Array, Array]:
        """The day's demand, and the stock that the real shelf must have had to sell what it did."""
        sold, lost = self._record.sold[self._row, day], self._record.lost[self._row, day]
        # A quiet evening counts as a few lost units, even beside plenty of stock.
        ran_out = (lost > 0) & (stock - sold <= self._record.doubt[self._row, day] + 2 * lost)
        unseen = ran_out * lost * self._lost_scale * self._rng.gamma(3, 1 / 3, len(lost))
        return sold + unseen, np.where(ran_out, sold, np.maximum(stock, sold))

    def _trade(self, shelves: _Shelves, day: int, demand: Array) -> Array:
        """Ends the day. Returns the cost of waste and the lost margin."""
        record, row = self._record, self._row[shelves.real]
        lost = shelves.lots.sell(demand[shelves.real], self._freshest[shelves.real])
        wasted = shelves.lots.end_day()
        shelves.extra[:-1], shelves.extra[-1] = shelves.extra[1:], 0
        return np.array([wasted * record.unit_cost[row, day], lost * record.margin[row, day]])


def _correct(real: _Shelves, stock: Array, *copies: _Shelves) -> None:
    """What the real shelf gained or lost unexplained, its copies do too. An emptier one has less
    to be wrong about."""
    before = real.lots.total
    for each in (real, *copies):
        share = np.minimum((each.lots.total + 1e-6) / (before[each.real] + 1e-6), 1)
        each.lots.set_total(np.maximum(each.lots.total + (stock - before)[each.real] * share, 0))
