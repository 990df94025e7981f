"""Finds the cases of a supplier's order that cost least to add or to take away."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, expand_ranges, sum_by
from shelfcast.models.core.kernels import (
    Doubles,
    Ints,
    OutDoubles,
    OutFloats,
    OutInts,
    kernel,
    step,
)

# The expected cost in money of some cases of some lines.
Cost = Callable[[Array, Array], Array]
SLACK = 1e-6
_LAST_RESORT = 1e12
# Cases are weighed one by one up to so many a line, on average, and in bundles beyond that.
_MOST_STEPS = 64


@dataclass(frozen=True)
class Lines:
    """A line is one store-item's order, and a group is what one supplier delivers to one store on
    one day."""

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
class Search:
    lines: Lines
    cost: Cost

    def move(self, cases: Array, free: Array, sign: int, weight: Array, wanted: Array) -> Array:
        """Add or take away the cheapest cases until their weight in each group is `wanted`.

        Costs are convex, so a line's cases are taken in turn. Only each line's next few are
        priced, and more for a line that has used up those.
        """
        if not (open_groups := wanted > SLACK).any():
            return cases
        lines = self.lines
        room = lines.max_cases - cases if sign > 0 else cases
        usable = (room > 0) & (lines.max_cases >= lines.min_cases if sign > 0 else True)
        chosen = np.flatnonzero(free & usable & (weight > 0) & open_groups[lines.group])
        chosen = chosen[np.argsort(lines.group[chosen], kind="stable")]
        group, start, weight = lines.group[chosen], cases[chosen], weight[chosen]
        low, high, required = (
            v[chosen] for v in (lines.min_cases, lines.max_cases, lines.required)
        )
        share = (wanted / np.maximum(sum_by(group, weight, len(wanted)), SLACK))[group]
        stride = np.ceil(share / _MOST_STEPS)
        most = np.ceil(np.minimum(room[chosen], wanted[group] / weight) / stride).astype(np.int64)
        depth = np.minimum(np.ceil(share / stride).astype(np.int64) + 1, most)

        def allowed(count: Array, owners: Array) -> Array:
            if sign < 0:
                return count * (count >= np.maximum(low[owners], 1))
            return np.minimum(np.maximum(count, low[owners]), high[owners])

        # From nothing, the first step is to the item's own minimum.
        base, moved = np.where(start == 0, np.maximum(low - 1, 0), start), cases.copy()
        while len(live := np.flatnonzero(depth)):
            sizes = depth[live] + 1
            steps, owners = expand_ranges(np.zeros_like(live), sizes)
            owners, firsts = live[owners], np.append(0, np.cumsum(sizes))
            counts = allowed(base[owners] + sign * steps * stride[owners], owners)
            counts[firsts[:-1]] = start[live]
            at, left = firsts[:-1].copy(), np.zeros(len(live))
            of_lines = (group[live], weight[live], required[live], firsts)
            scratch = np.empty(len(live), np.int64), np.empty(len(live), np.float32)
            _take(*of_lines, counts, self.cost(counts, chosen[owners]), wanted, at, left, *scratch)

            # The last bundle is cut to what is still wanted.
            used, before = at - firsts[:-1], counts[at - 1]
            size = np.minimum(np.abs(counts[at] - before), np.ceil(left / weight[live] - SLACK))
            moved[chosen[live]] = np.where(used, allowed(before + sign * size, live), start[live])
            used_up = (used == depth[live]) & (used < most[live])
            again = np.bincount(group[live], used_up)[group[live]] > 0
            # Steps that lost to the ones priced so far will lose to more of them as well.
            depth[live] = np.where(used_up, np.minimum(4 * used, most[live]), used) * again
            most[live] = np.where(used_up, most[live], depth[live])
        return moved


@step
def _next_price(
    counts: Array, costs: Array, at: int, end: int, weight: float, required: float
) -> float:
    if at + 1 == end:
        return np.inf
    rise: float = costs[at + 1] - costs[at]
    if counts[at + 1] < counts[at] and counts[at + 1] < required:
        rise += _LAST_RESORT
    gain: float = abs(counts[at + 1] - counts[at]) * weight
    return rise / gain if gain > SLACK else rise / SLACK


@step
def _sink(heap: Array, price: Array, size: int, place: int) -> None:
    """Restores a binary heap of lines below `place`. Of two at one price the earlier goes first."""
    while True:
        best = place
        for child in range(2 * place + 1, 2 * place + 3):
            if child < size:
                own, other = price[heap[child]], price[heap[best]]
                if own < other or (own == other and heap[child] < heap[best]):
                    best = child
        if best == place:
            return
        heap[place], heap[best] = heap[best], heap[place]
        place = best


@kernel
def _take(
    group: Ints,
    weight: Doubles,
    required: Doubles,
    firsts: Ints,
    counts: Doubles,
    costs: Doubles,
    wanted: Doubles,
    at: OutInts,
    left: OutDoubles,
    heap: OutInts,
    price: OutFloats,
) -> None:
    """Lines are in order of group, and their steps run from `firsts` in `counts` and `costs`.
    Moves each line's `at` on over the steps that it takes. `left` is what its group still wanted
    before the last of them."""
    first = 0
    while first < len(group):
        size = 0
        while first + size < len(group) and group[first + size] == group[first]:
            line = first + size
            heap[size] = line
            price[line] = _next_price(
                counts, costs, at[line], firsts[line + 1], weight[line], required[line]
            )
            size += 1
        for place in range(size // 2, -1, -1):
            _sink(heap, price, size, place)
        lacking = wanted[group[first]]
        while lacking > SLACK and price[heap[0]] < np.inf:
            line = heap[0]
            at[line] += 1
            left[line] = lacking
            lacking -= abs(counts[at[line]] - counts[at[line] - 1]) * weight[line]
            price[line] = _next_price(
                counts, costs, at[line], firsts[line + 1], weight[line], required[line]
            )
            _sink(heap, price, size, np.int64(0))  # type: ignore[arg-type]
        first += size
