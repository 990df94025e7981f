"""Fits orders to their suppliers' minimums and maximums at the least expected cost. Pure."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.ordering.cheapest import SLACK, Cost, Lines, Search

# Where an order cannot wait, a person decides if filling it up would lose this share of what is
# added.
_BEARABLE_LOSS = 0.5
_MOST_SWAPS = 12


class Verdict(IntEnum):
    """Drafts store these numbers, so they never change."""

    FITS = 0
    RAISED = 1
    CUT = 2
    WAITS = 3
    BROKEN = 4


@dataclass(frozen=True)
class Limits:
    """One value a group. `placed` is what was ordered for the same delivery before."""

    min_cases: Array
    min_value: Array
    max_cases: Array
    placed_cases: Array
    placed_value: Array


def fit(lines: Lines, limits: Limits, cost: Cost) -> tuple[Array, Array]:
    """Each line's cases and its verdict."""
    cases, verdicts = lines.cases.copy(), np.full(len(lines.cases), Verdict.FITS)
    binds = _Fitting(Search(lines, cost), limits).binds()
    if len(places := np.flatnonzero(binds[lines.group])):
        bound = Lines(**{name: values[places] for name, values in vars(lines).items()})
        search = Search(bound, lambda counts, own: cost(counts, places[own]))
        cases[places], verdicts[places] = _Fitting(search, limits).result()
    return cases, verdicts


class _Fitting:
    def __init__(self, search: Search, limits: Limits) -> None:
        lines = self._lines = search.lines
        self._limits, self._cost, self._move = limits, search.cost, search.move
        self._value, self._ones = np.fmax(lines.case_value, 0), np.ones(len(lines.cases))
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
        short: Array = np.maximum(*self._lacking(cases)) > SLACK
        return short

    def _excess(self, cases: Array) -> Array:
        """A held override may be mis-keyed, so it pushes no other line out."""
        total = self._total(cases * ~self._doubted) + self._limits.placed_cases
        excess: Array = total - self._limits.max_cases
        return excess

    def binds(self) -> Array:
        """Whether each group's proposals break a limit."""
        cases, limits = self._lines.cases, self._limits
        over = self._total(cases) + limits.placed_cases - limits.max_cases > SLACK
        binds: Array = over | self._is_short(cases * self._counted)
        return binds

    def result(self) -> tuple[Array, Array]:
        lines, counted, group = self._lines, self._counted, self._lines.group
        cases = self._move(lines.cases, lines.adjustable, -1, self._ones, self._excess(lines.cases))
        waits, short = np.zeros(len(self._sure), bool), self._is_short(cases * counted)
        if short.any():
            cases, waits = self._fill_or_wait(cases, short)
        broken = self._is_short(cases * counted) | (self._excess(cases) > SLACK)

        # Somebody must see a broken order, also where none of its lines has a case yet.
        shown = cases > 0
        spare = np.flatnonzero(lines.adjustable & (self._total(shown) == 0)[group])
        shown[spare[np.unique(group[spare], return_index=True)[1]]] = True
        over = self._excess(cases) + self._total(cases * self._doubted) > SLACK
        verdicts = {
            Verdict.BROKEN: shown & (broken[group] | over[group] & self._doubted),
            Verdict.WAITS: waits[group] & (lines.cases > 0),
            Verdict.RAISED: cases > lines.cases,
            Verdict.CUT: cases < lines.cases,
        }
        return cases, np.select(list(verdicts.values()), list(verdicts), Verdict.FITS)

    def _rise(self, cases: Array, other: Array, asked: Array) -> Array:
        """What `other` costs each asked line more than `cases`."""
        rise, lines = np.zeros(len(cases)), np.flatnonzero(asked & (other != cases))
        if len(lines):
            costs = self._cost(np.append(other[lines], cases[lines]), np.append(lines, lines))
            rise[lines] = costs[: len(lines)] - costs[len(lines) :]
        return rise

    def _trade_up(self, cases: Array, free: Array, short: Array) -> Array:
        """An order that is full and still below its minimum value swaps cheap cases for dear."""
        limits, group = self._limits, self._lines.group
        room = np.maximum(limits.max_cases - limits.placed_cases, SLACK)
        dear = self._value >= ((limits.min_value - limits.placed_value) / room)[group]
        for _ in range(_MOST_SWAPS):
            lacking = self._lacking(cases * self._counted)[1] * short
            more = self._move(cases, free & dear, 1, self._value, lacking)
            if (more == cases).all():
                break
            cases = self._move(more, free & ~dear, -1, self._ones, self._excess(more) * short)
        return cases

    def _fill_or_wait(self, cases: Array, short: Array) -> tuple[Array, Array]:
        lines, counted, group = self._lines, self._counted, self._lines.group
        free = lines.adjustable & counted
        # Without a line's cost, nobody can say that the order is below a minimum value.
        unknown = self._total(cases * np.isnan(lines.case_value)) > 0
        value = self._lacking(cases * counted)[1]
        short = short & ~(unknown & (value > SLACK))
        filled = self._move(cases, free, 1, self._value, value * short)
        filled = self._move(filled, free, 1, self._ones, self._lacking(filled * counted)[0] * short)
        others = lines.adjustable & (~counted | (self._total(filled * ~counted) == 0)[group])
        filled = self._move(filled, others, -1, self._ones, self._excess(filled) * short)
        filled = self._trade_up(filled, free, short)
        fits = ~self._is_short(filled * counted) & (self._excess(filled) <= SLACK)

        asked = short[group] & free
        to_fill, to_wait = (self._rise(cases, other, asked) for other in (filled, cases * 0))
        filling, waiting = self._total(to_fill), self._total(to_wait)
        # A full order also serves the next deliveries, so its cost is spread over them.
        lasts = self._total(np.minimum(filled, lines.per_life) * free)
        cycles = lasts / np.maximum(self._total(lines.per_cycle * free), SLACK)
        # But what cannot wait is needed again when it expires, however long the rest lasts.
        urgency = np.maximum(to_wait, 0)
        keeps = self._total(urgency * lines.per_life / np.maximum(lines.per_cycle, SLACK))
        cycles = np.maximum(np.minimum(cycles, keeps / np.maximum(self._total(urgency), SLACK)), 1)
        bound = np.where(lines.adjustable, lines.required, cases)
        may_wait = self._total(bound) + self._limits.placed_cases == 0
        added = self._total((filled - cases) * np.nan_to_num(lines.case_value, nan=1e9))
        pays = (filling / cycles <= waiting) | ~may_wait & (filling <= _BEARABLE_LOSS * added)
        fills = short & fits & pays
        # An order that is large enough with its held lines goes to a person with them.
        waits = short & ~fills & may_wait & self._is_short(cases)
        return np.where(fills[group], filled, cases) * ~waits[group], waits
