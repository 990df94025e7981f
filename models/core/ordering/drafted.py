"""Lets a draft show its supplier's limits at the cost of one row.

An account is fitted to its limits when all of its rows are scored together. A row that is scored
alone keeps to what the last fit made of it, and leaves its account to be fitted again later.
All this follows the scoring schedule, and no final order reads it.
"""

import numpy as np

from shelfcast.models.core.arrays import Array, sum_by
from shelfcast.models.core.ordering.cheapest import SLACK, Lines
from shelfcast.models.core.ordering.groups import Groups
from shelfcast.models.core.ordering.limits import Limits, Verdict
from shelfcast.models.core.state.columns import Column, Columns

_FITS, _RAISED, _CUT, _WAITS, _BROKEN = (verdict.value for verdict in Verdict)
# Not yet fitted for this delivery, or below its minimum with nothing to change: empty, or held.
_OPEN = 255


class LastDrafts(Columns):
    """Each row's last draft."""

    delivery_day = Column("delivery_day", np.int32, fill=-1)
    cases = Column("cases", np.int32, fill=-1)
    hold = Column("hold", bool)
    # How many of the cases the supplier's limits added, and the verdict of the last fit on the
    # row, or else on the other lines of its order.
    supplier_cases = Column("supplier_cases", np.int32)
    verdict = Column("supplier_verdict", np.uint8, fill=_OPEN)
    # It was scored alone since, and a fit might now come out otherwise.
    unsettled = Column("unsettled", bool)


class _Accounts(Columns):
    """These are not stored. After a restart an account has no room until its next fit."""

    # How far its order may yet fall in cases and in value, and rise in cases, within the limits.
    room = Column("room", np.float64, 3)
    fitted_rows = Column("fitted_rows", np.int32, fill=-1)
    # It has had its one early fit since the last settling.
    hurried = Column("hurried", bool)


class Drafted:
    def __init__(self, groups: Groups, last: LastDrafts) -> None:
        self._groups, self._last, self._table = groups, last, _Accounts("accounts")
        self._urgent: list[Array] = []

    @property
    def _accounts(self) -> _Accounts:
        self._table.grow(len(self._groups.sizes))
        return self._table

    def widen(self, waiting: Array, most: int | None, are_stale: bool) -> tuple[Array, int]:
        """About `most` rows to score, and how many of the first waiting rows are among them.

        An account is taken whole where that spares scoring its rows twice. Stale rows are in no
        hurry, so less need be waiting. With no `most`, every account is.
        """
        accounts, sizes = self._groups.accounts(waiting), np.append(self._groups.sizes, 1)
        rows, own, whole = waiting[:most], accounts[:most], np.ones(len(sizes), bool)
        if most is not None:
            bound = np.zeros(len(sizes), bool)
            bound[own[self._last.verdict[rows] != _FITS]] = True
            counts = np.roll(np.bincount(accounts + 1, minlength=len(sizes)), -1)
            whole = counts >= sizes * (1 - bound / 2 - are_stale / 2)
        whole[-1] = False
        if not len(places := np.flatnonzero(whole[own])):
            return rows, len(rows)
        taken, firsts = np.unique(own[places], return_index=True)
        work = 1 - whole[own]
        work[places[firsts]] = sizes[taken]
        count = len(rows) if most is None else max(int((work.cumsum() <= most).sum()), 1)
        members, _ = self._groups.members(taken[places[firsts] < count])
        return np.append(rows[:count][~whole[own[:count]]], members), count

    def proposed(self, rows: Array) -> Array:
        """The last proposals, which steady the next; -1 where there is none. An order that limits
        have changed is fitted afresh, as its final will be."""
        last, accounts = self._last, self._groups.accounts(rows)
        cases, verdicts = last.cases[rows], last.verdict[rows]
        afresh = (accounts >= 0) & (verdicts != _FITS) & (verdicts != _OPEN)
        afresh[accounts >= 0] &= self._groups.are_whole(accounts[accounts >= 0])
        return np.where(afresh | (cases < 0), -1, cases - last.supplier_cases[rows])

    def note_changes(self, rows: Array, supplier_cases: Array) -> None:
        self._last.supplier_cases[rows] = supplier_cases

    def note_fit(
        self, rows: Array, lines: Lines, limits: Limits, cases: Array, verdicts: Array
    ) -> None:
        """These rows are whole accounts."""
        group, size, sure = lines.group, len(limits.min_cases), cases * ~lines.held
        value = sum_by(group, sure * np.fmax(lines.case_value, 0), size) + limits.placed_value
        count = sum_by(group, sure, size) + limits.placed_cases
        room = np.column_stack(
            [
                np.where(limits.min_cases > 1, count - limits.min_cases, np.inf),
                np.where(limits.min_value > 0, value - limits.min_value, np.inf),
                limits.max_cases - limits.placed_cases - sum_by(group, cases, size),
            ]
        )
        overall = np.where((room < -SLACK).any(axis=1), _OPEN, _FITS)
        for verdict in (_RAISED, _CUT, _WAITS):
            overall[group[verdicts == verdict]] = verdict
        self._last.verdict[rows] = np.where(verdicts == _FITS, overall[group], verdicts)
        self._last.unsettled[rows] = False

        table, accounts = self._accounts, np.empty(size, np.intp)
        accounts[group] = self._groups.accounts(rows)
        table.room[accounts], table.fitted_rows[accounts] = np.inf, self._groups.sizes[accounts]
        np.minimum.at(table.room, accounts, room)

    def carry_over(self, rows: Array, days: Array, lines: Lines) -> tuple[Array, Array]:
        """Cases and verdicts for rows without the rest of their accounts, which are `lines.group`.

        A sale raises a proposal. In an order that was raised, that first uses up the added cases.
        """
        last, proposal = self._last, lines.cases
        before = last.cases[rows]
        known = (before >= 0) & (last.delivery_day[rows] == days)
        fitted, gain = last.verdict[rows], proposal - before + last.supplier_cases[rows]
        last.verdict[rows[~known]] = fitted[~known] = _OPEN

        kept = (
            (fitted == _RAISED) & (gain >= -1) & (proposal < before) & (before <= lines.max_cases)
        )
        kept |= (fitted == _CUT) & (proposal > before) & (before >= lines.required)
        kept |= (fitted == _BROKEN) & (gain == 0)
        waits = (fitted == _WAITS) & (lines.required == 0) & lines.adjustable
        cases = np.where(kept & lines.adjustable, before, proposal) * ~waits
        verdicts = np.where(cases > proposal, _RAISED, (cases < proposal) * _CUT)
        verdicts[waits & (proposal > 0)], verdicts[fitted == _BROKEN] = _WAITS, _BROKEN

        last.unsettled[rows[fitted != _FITS]] = True
        moved = ~known | (cases != before) | (cases > 0) & (lines.held != last.hold[rows])
        if moved.any():
            self._watch_limits(rows, lines, cases, np.flatnonzero(moved))
        return cases, verdicts

    def _watch_limits(self, rows: Array, lines: Lines, cases: Array, moved: Array) -> None:
        """An order that has left its limits, or that a person has changed, is fitted early."""
        last, table, rows, accounts = self._last, self._accounts, rows[moved], lines.group[moved]
        cases, before, by_rule = cases[moved], last.cases[rows], lines.adjustable[moved]
        fall = np.maximum(before * ~last.hold[rows] - cases * ~lines.held[moved], 0)
        value = fall * np.fmax(lines.case_value[moved], 0)
        used = np.column_stack([fall, value, np.maximum(cases - before, 0)])
        np.subtract.at(table.room, accounts, used)
        left = ((table.room[accounts] < -SLACK) & (used > 0)).any(axis=1)
        left |= last.verdict[rows] == _OPEN
        last.unsettled[rows[left]] = True
        by_hand = ~by_rule & (cases != before) & (before >= 0) & (last.verdict[rows] != _FITS)
        if (urgent := left & ~(table.hurried[accounts] & by_rule) | by_hand).any():
            table.hurried[accounts[urgent]] = True
            self._urgent.append(accounts[urgent])

    def take_urgent(self) -> Array:
        """The rows of the accounts that should not wait to be settled."""
        accounts, self._urgent = np.concatenate([np.empty(0, np.intp), *self._urgent]), []
        return self._groups.members(np.unique(accounts))[0]

    def take_unsettled(self) -> Array:
        """The rows of the accounts whose drafts may no longer be their best fit."""
        table, rows = self._accounts, np.flatnonzero(self._last.unsettled)
        due = (table.fitted_rows >= 0) & (table.fitted_rows != self._groups.sizes)
        accounts = self._groups.accounts(rows)
        due[accounts[accounts >= 0]] = True
        self._last.unsettled[rows], table.hurried[:] = False, False
        return self._groups.members(np.flatnonzero(due))[0]
