"""Fits orders to their suppliers' minimums and maximums at the least expected cost.

A line is one store-item's order, and a group is what one supplier delivers to one store on one
day. Pure and vectorised.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges, sum_by

# The expected cost in money of some cases of some lines.
Cost = Callable[[Array, Array], Array]
# Where an order cannot wait, a person decides if filling it up would lose this share of what is
# added.
_BEARABLE_LOSS = 0.5
_SLACK = 1e-6
_LAST_RESORT = 1e12


class Verdict(IntEnum):
    FITS = 0
    RAISED = 1
    CUT = 2
    WAITS = 3
    BROKEN = 4


@dataclass(frozen=True)
class Lines:
    group: Array
    cases: Array  # as proposed
    adjustable: Array  # not stopped, and not set by a person
    held: Array
    required: Array  # the cases that the range asks for
    min_cases: Array
    max_cases: Array
    case_value: Array  # NaN where the cost is unknown
    # In cases: what sells until the next delivery, and within the shelf life.
    per_cycle: Array
    per_life: Array


@dataclass(frozen=True)
class Limits:
    """One value a group. `placed` is what was ordered for the same delivery before."""

    min_cases: Array
    min_value: Array
    max_cases: Array
    placed_cases: Array
    placed_value: Array


def fit(lines: Lines, limits: Limits, cost: Cost, steps: int = 64) -> tuple[Array, Array]:
    """Each line's cases and its verdict. Cases are weighed one by one up to `steps` a line, on
    average, and in bundles beyond that."""
    return _Fitting(lines, limits, cost, steps).result()


class _Fitting:
    def __init__(self, lines: Lines, limits: Limits, cost: Cost, steps: int) -> None:
        self._lines, self._limits, self._cost, self._steps = lines, limits, cost, steps
        self._value, self._ones = np.nan_to_num(lines.case_value), np.ones(len(lines.cases))
        # A held line may never be placed, so the others must reach a minimum without it.
        self._sure = self._total(lines.cases * ~lines.held) + limits.placed_cases > 0
        self._counted = lines.held != self._sure[lines.group]
        self._doubted = lines.held & ~lines.adjustable

    def _total(self, values: Array) -> Array:
        return sum_by(self._lines.group, values, len(self._limits.min_cases))

    def _lacking(self, cases: Array) -> tuple[Array, Array]:
        """How far each group is below its minimum in cases, and in value. Nothing is no order."""
        limits = self._limits
        count = self._total(cases) + limits.placed_cases
        value = self._total(cases * self._value) + limits.placed_value
        return (limits.min_cases - count) * (count > 0), (limits.min_value - value) * (count > 0)

    def _is_short(self, cases: Array) -> Array:
        short: Array = np.maximum(*self._lacking(cases)) > _SLACK
        return short

    def _excess(self, cases: Array) -> Array:
        """A held override may be mis-keyed, so it pushes no other line out."""
        total = self._total(cases * ~self._doubted) + self._limits.placed_cases
        excess: Array = total - self._limits.max_cases
        return excess

    def result(self) -> tuple[Array, Array]:
        lines, counted, group = self._lines, self._counted, self._lines.group
        cases = self._move(lines.cases, lines.adjustable, -1, self._ones, self._excess(lines.cases))
        waits, short = np.zeros(len(self._sure), bool), self._is_short(cases * counted)
        if short.any():
            cases, waits = self._fill_or_wait(cases, short)
        broken = self._is_short(cases * counted) | (self._excess(cases) > _SLACK)

        # Somebody must see a broken order, also where none of its lines has a case yet.
        shown = cases > 0
        spare = np.flatnonzero(lines.adjustable & (self._total(shown) == 0)[group])
        shown[spare[np.unique(group[spare], return_index=True)[1]]] = True
        over = self._excess(cases) + self._total(cases * self._doubted) > _SLACK
        verdicts = {
            Verdict.BROKEN: shown & (broken[group] | over[group] & self._doubted),
            Verdict.WAITS: waits[group] & (lines.cases > 0),
            Verdict.RAISED: cases > lines.cases,
            Verdict.CUT: cases < lines.cases,
        }
        return cases, np.select(list(verdicts.values()), list(verdicts), Verdict.FITS)

    def _fill_or_wait(self, cases: Array, short: Array) -> tuple[Array, Array]:
        lines, counted, group = self._lines, self._counted, self._lines.group
        free = lines.adjustable & counted
        # Without a line's cost, nobody can say that the order is below a minimum value.
        unknown = self._total(cases * np.isnan(lines.case_value)) > 0
        short = short & ~(unknown & (self._lacking(cases * counted)[1] > _SLACK))
        filled = self._move(cases, free, 1, self._value, self._lacking(cases * counted)[1] * short)
        filled = self._move(filled, free, 1, self._ones, self._lacking(filled * counted)[0] * short)
        others = lines.adjustable & (~counted | (self._total(filled * ~counted) == 0)[group])
        filled = self._move(filled, others, -1, self._ones, self._excess(filled) * short)
        fits = ~self._is_short(filled * counted) & (self._excess(filled) <= _SLACK)

        asked = np.flatnonzero(short[group] & free)
        costs = np.zeros((3, len(cases)))
        costs[:, asked] = [self._cost(each[asked], asked) for each in (cases, filled, cases * 0)]
        filling, waiting = (self._total(each - costs[0]) for each in costs[1:])
        # A full order also serves the next deliveries, so its cost is spread over them.
        lasts = self._total(np.minimum(filled, lines.per_life) * free)
        cycles = lasts / np.maximum(self._total(lines.per_cycle * free), _SLACK)
        # But what cannot wait is needed again when it expires, however long the rest lasts.
        urgency = np.maximum(costs[2] - costs[0], 0)
        keeps = self._total(urgency * lines.per_life / np.maximum(lines.per_cycle, _SLACK))
        cycles = np.maximum(np.minimum(cycles, keeps / np.maximum(self._total(urgency), _SLACK)), 1)
        bound = np.where(lines.adjustable, lines.required, cases)
        may_wait = self._total(bound) + self._limits.placed_cases == 0
        added = self._total((filled - cases) * np.nan_to_num(lines.case_value, nan=1e9))
        pays = (filling / cycles <= waiting) | ~may_wait & (filling <= _BEARABLE_LOSS * added)
        fills = short & fits & pays
        # An order that is large enough with its held lines goes to a person with them.
        waits = short & ~fills & may_wait & self._is_short(cases)
        return np.where(fills[group], filled, cases) * ~waits[group], waits

    def _move(self, cases: Array, free: Array, sign: int, weight: Array, wanted: Array) -> Array:
        """Add or take away the cheapest cases until their weight in each group is `wanted`.

        Costs are convex, so a line's cases are taken in turn. Only each line's next few are
        priced, and more for a line that has used up those.
        """
        lines = self._lines
        room = np.where(sign > 0, lines.max_cases - cases, cases)
        usable = (room > 0) & (lines.max_cases >= lines.min_cases if sign > 0 else True)
        chosen = np.flatnonzero(free & usable & (weight > 0) & (wanted > _SLACK)[lines.group])
        if not len(chosen):
            return cases
        group, start, weight = lines.group[chosen], cases[chosen], weight[chosen]
        share = (wanted / np.maximum(sum_by(group, weight, len(wanted)), _SLACK))[group]
        stride = np.ceil(share / self._steps)
        most = np.ceil(np.minimum(room[chosen], wanted[group] / weight) / stride).astype(np.int64)
        depth = np.minimum(np.ceil(share / stride).astype(np.int64) + 1, most)

        def allowed(count: Array, owners: Array) -> Array:
            low, high = lines.min_cases[chosen[owners]], lines.max_cases[chosen[owners]]
            if sign < 0:
                return np.where(count >= np.maximum(low, 1), count, 0)
            return np.where(count > 0, np.clip(count, low, high), 0)

        # From nothing, the first step is to the item's own minimum.
        base = np.where(start == 0, np.maximum(lines.min_cases[chosen] - 1, 0), start)
        at_start, found = self._cost(start, chosen), []
        while depth.any():
            step, owners = expand_ranges(np.ones_like(depth), depth)
            first = step == 1
            after = allowed(base[owners] + sign * step * stride[owners], owners)
            before = np.where(first, start[owners], np.roll(after, 1))
            gain = np.abs(after - before) * weight[owners]
            cost = self._cost(after, chosen[owners])
            rise = cost - np.where(first, at_start[owners], np.roll(cost, 1))
            rise += _LAST_RESORT * (after < np.minimum(lines.required[chosen[owners]], before))
            order = _cheapest_first(rise / np.maximum(gain, _SLACK), owners, group[owners])
            left = wanted[group[owners[order]]] - _sums_before(gain[order], group[owners[order]])
            taken, left = order[left > _SLACK], left[left > _SLACK]
            used = np.bincount(owners[taken], minlength=len(depth))
            used_up = (used == depth) & (depth < most) & (depth > 0)
            again = np.bincount(group, used_up)[group] > 0
            # Steps that lost to the ones priced so far will lose to more of them as well.
            depth = np.where(used_up, np.minimum(4 * depth, most), used) * again
            most = np.where(used_up, most, depth)
            done = ~again[owners[taken]]
            found.append([v[taken][done] for v in (owners, before, after)] + [left[done]])

        # The last bundle is cut to what is still wanted.
        owners, before, after, left = map(np.concatenate, zip(*found, strict=True))
        size = np.minimum(np.abs(after - before), np.ceil(left / weight[owners] - _SLACK))
        moved = cases.copy()
        ends = allowed(before + sign * size, owners).astype(moved.dtype)
        (np.maximum if sign > 0 else np.minimum).at(moved, chosen[owners], ends)
        return moved


def _cheapest_first(price: Array, owners: Array, groups: Array) -> Array:
    """The steps in order of group, then price. None comes before an earlier one of its line."""
    # Single-precision bits, turned so that they sort as whole numbers, leave room for a group.
    bits = price.astype(np.float32).view(np.int32).astype(np.int64)
    rank = np.where(bits < 0, -1 - bits, bits + 2**31)
    rank = np.maximum.accumulate(owners << 32 | rank) & 0xFFFFFFFF
    return np.argsort(groups.astype(np.int64) << 32 | rank, kind="stable")


def _sums_before(values: Array, groups: Array) -> Array:
    """For sorted groups, the sum of the group's values before each."""
    before = np.cumsum(values) - values
    within: Array = before - before[np.searchsorted(groups, groups)]
    return within
