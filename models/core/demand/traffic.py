"""Each store's trade as a whole: what is usual, and which days' reports can be trusted."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, HISTORY_DAYS, HORIZON_DAYS, MINUTE, weekday
from shelfcast.models.core.demand import guards
from shelfcast.models.core.demand.hours import (
    TYPICAL_SHAPE,
    WEEKDAY_DECAY,
    shrunk_shape,
)
from shelfcast.models.core.demand.ledger import Lines
from shelfcast.models.core.kernels import (
    Flags,
    FlagTable,
    Int32s,
    Ints,
    IntTable,
    Of,
    OutFlagTable,
    OutInt32Table,
    OutInts,
    OutIntTable,
    kernel,
)
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
from shelfcast.models.core.state.loops import masked_median
from shelfcast.models.core.state.part import ClosingStores, Part
from shelfcast.models.core.state.stores import Stores

# Judgements, not fitted values. What any day's hours are worth against one weekday's:
_WEEKDAY_PRIOR_LINES = 100
# A week says something about a weekday if the store traded on this many of its days.
_TRADING_WEEK_DAYS = 3
# A weekday is shut by habit after this many silent weeks, if they are this share of the weeks.
_SHUT_WEEKS, _SHUT_SHARE = 2, 0.75
# A weekday's factor is pulled towards 1 by this many weeks, and stays within these limits.
_FACTOR_PRIOR_WEEKS, _FACTOR_LIMITS = 0.5, (0.2, 5)


class _Trade(Columns):
    # Lag order. A day's `usual_` values are fixed as it opens.
    lines = Column("lines", np.int32, HISTORY_DAYS)
    thousandths = Column("thousandths", np.int64, HISTORY_DAYS)
    last_minute = Column("last_minute", np.int16, HISTORY_DAYS)
    whole_day = Column("whole_day", bool, HISTORY_DAYS)
    usual_lines = Column("usual_lines", np.float32, HISTORY_DAYS)
    usual_units = Column("usual_units", np.float32, HISTORY_DAYS)

    lines_by_hour = Column("lines_by_hour", np.int32, 24)
    hours_by_weekday = Column("hours_by_weekday", np.float32, 7 * 24)
    shape_by_weekday = Column("shape_by_weekday", np.float32, 7 * 24, np.tile(TYPICAL_SHAPE, 7))
    # Today's shape.
    shape = Column("shape", np.float32, 24, TYPICAL_SHAPE)
    weekday_factor = Column("weekday_factor", np.float32, 7, 1)
    shut_weekdays = Column("shut_weekdays", bool, 7)
    # The median lines and units of the last trusted days, however long ago.
    typical_lines = Column("typical_lines", np.float32)
    typical_units = Column("typical_units", np.float32)
    alerted_status = Column("alerted_status", np.uint8)


@dataclass(frozen=True)
class Verdict:
    """Per store. `exposure` is the share of each day that was reported; today's is 0 or 1."""

    exposure: Array
    status: Array
    hour: Array
    observed_hour: Array
    lines_today: Array
    usual_lines_by_now: Array


class Traffic(Part):
    def __init__(self, stores: Stores, calendar: StoreCalendar) -> None:
        self._stores, self._calendar = stores, calendar
        self.trade = _Trade("traffic", Per.STORE)

    def record(self, lines: Lines, stores: Array, lags: Array, miskeyed: Array) -> None:
        """A receipt's lines stand together. The other arguments are per line."""
        trade, last_sale = self.trade, self._stores.clocks.last_sale
        receipts = (lines.receipt, lines.at, lines.local, lines.whole_day, lines.usage)
        days = (trade.lines, trade.thousandths, trade.last_minute, trade.whole_day)
        sold = (stores, lags, lines.thousandths, miskeyed)
        _count(*receipts, *sold, guards.DAY_END, *days, trade.lines_by_hour, last_sale)

    @property
    def shape_today(self) -> Array:
        """[stores, 24]: the share of a day's lines that each hour usually brings."""
        return self.trade.shape

    def sent_totals(self, stores: Array, days: int = 1) -> Array:
        """Whether any of the last `days` days, today included, came without times of day."""
        return np.asarray(self.trade.whole_day[stores, :days].any(axis=1))

    def weekday_factors(self, days: int) -> Array:
        """[stores, days] from today: each day's usual share of its week, 1 on average."""
        weekdays = weekday(self._stores.today[:, None] + np.arange(days))
        factors: Array = self.trade.weekday_factor[np.arange(len(weekdays))[:, None], weekdays]
        return factors

    def note_status(self, stores: Array, status: Array) -> Array:
        """Returns whether each one differs from the status noted before."""
        changed: Array = status != self.trade.alerted_status[stores]
        self.trade.alerted_status[stores] = status
        return changed

    def open_days(self, stores: Array, days: int = HORIZON_DAYS) -> Array:
        """[stores, days] from today: not closed by the calendar, nor by weekly habit."""
        trade, is_open = self.trade, np.empty((len(stores), days), bool)
        closed, weekdays = self._calendar.ahead("closed")[:, :days], weekday(self._stores.today)
        _find_open(stores, weekdays, closed, trade.shut_weekdays, trade.thousandths, is_open)
        return is_open

    def judge(self, stores: Array) -> Verdict:
        trade, clock = self.trade, self._stores
        hour = clock.hour_of(stores, clock.as_of[stores])
        observed = clock.hour_of(stores, clock.observed_through(stores))
        exposure = np.empty((len(stores), HISTORY_DAYS), np.float32)
        by_now, findings = np.empty(len(stores), np.float32), np.empty(len(stores), np.int64)
        guards.judge_stores(
            stores,
            *(trade.lines, trade.thousandths, trade.last_minute, trade.whole_day),
            *(trade.usual_lines, trade.usual_units, trade.shape, trade.shape_by_weekday),
            *(trade.typical_lines, trade.typical_units),
            weekday(clock.today[stores]),
            self._calendar.past("closed")[stores],
            self.open_days(stores, 1)[:, 0],
            clock.sales_through(stores) > 0,
            *(hour, observed, exposure, by_now, findings),
        )
        status = guards.FINDINGS[findings]
        return Verdict(exposure, status, hour, observed, trade.lines[stores, 0], by_now)

    def age_stores(self, day: ClosingStores) -> None:
        """Learn from the day that ends, then fix what is usual for the next."""
        trade, stores = self.trade, day.stores
        tomorrow = self._stores.today[stores] + 1
        everyone = np.arange(len(stores))
        by_weekday = trade.hours_by_weekday[stores].reshape(-1, 7, 24)
        whole = np.flatnonzero(day.reported_by_hour)
        ended = (whole, weekday(tomorrow[whole] - 1))
        by_weekday[ended] = WEEKDAY_DECAY * by_weekday[ended] + trade.lines_by_hour[stores[whole]]
        trade.hours_by_weekday[stores] = by_weekday.reshape(-1, 7 * 24)
        trade.lines_by_hour[stores] = 0
        any_day = shrunk_shape(by_weekday.sum(axis=1), TYPICAL_SHAPE, 1)
        shapes = shrunk_shape(by_weekday, any_day[:, None], _WEEKDAY_PRIOR_LINES)
        trade.shape_by_weekday[stores] = shapes.reshape(-1, 7 * 24)
        trade.shape[stores] = shapes[everyone, weekday(tomorrow)]

        lines, thousandths = trade.lines[stores], trade.thousandths[stores]
        usual_day = trade.typical_lines[stores, None], trade.typical_units[stores, None]
        nothing = guards.sold_nothing(lines, thousandths, *usual_day)
        nothing[:, 0] &= trade.last_minute[stores, 0] == guards.DAY_END
        lines, units = lines * ~nothing, thousandths / 1000
        trusted = day.exposure == 1
        enough = trusted.sum(axis=1) >= _TRADING_WEEK_DAYS
        for typical, values in ((trade.typical_lines, lines), (trade.typical_units, units)):
            typical[stores[enough]] = masked_median(values[enough], trusted[enough])

        # [store, weeks ago, days until that weekday comes again]
        lines, units, trusted = (
            days[:, :56].reshape(-1, 8, 7)[:, :, ::-1] for days in (lines, units, trusted)
        )
        by_name = (everyone[:, None], np.argsort(weekday(tomorrow[:, None] + np.arange(7)), axis=1))
        shut = _shut_by_habit(lines[:, :4] > 0)
        trade.shut_weekdays[stores] = shut[by_name]
        trade.weekday_factor[stores] = _weekday_factor(units, trusted)[by_name]

        for name in ("lines", "thousandths", "last_minute", "whole_day"):
            shift_days(trade[name], stores)
        for name, values in (("usual_lines", lines), ("usual_units", units)):
            shift_days(trade[name], stores, _usual(values[:, :4], lines[:, :4] > 0) * ~shut[:, 0])


@kernel
def _find_open(
    stores: Ints,
    weekdays: Int32s,
    closed: FlagTable,
    shut: FlagTable,
    thousandths: IntTable,
    is_open: OutFlagTable,
) -> None:
    """A store that has sold today is open despite its habit."""
    for n in range(len(stores)):
        store = stores[n]
        for day in range(is_open.shape[1]):
            by_habit = shut[store, (weekdays[store] + day) % 7]
            has_sold = day == 0 and thousandths[store, 0] != 0
            is_open[n, day] = has_sold if by_habit else not closed[store, day]


@kernel
def _count(
    receipt: Ints,
    at: Ints,
    local: Ints,
    is_total: Flags,
    is_usage: Flags,
    stores: Int32s,
    lags: Ints,
    sold: Ints,
    miskeyed: Flags,
    day_end: int,
    lines: OutInt32Table,
    thousandths: OutIntTable,
    last_minute: Annotated[Array, Of(np.int16, 2, written=True)],
    whole_day: OutFlagTable,
    lines_by_hour: OutInt32Table,
    last_sale: OutInts,
) -> None:
    end = 0
    while end < len(receipt):
        first, total = end, 0
        while end < len(receipt) and receipt[end] == receipt[first]:
            total, end = total + sold[end] * ~miskeyed[end], end + 1
        if is_usage[first]:
            continue
        store, lag = stores[first], lags[first]
        minute = day_end if is_total[first] else local[first] % DAY // MINUTE
        lines[store, lag] += end - first
        thousandths[store, lag] += total
        last_minute[store, lag] = max(last_minute[store, lag], minute)
        # A total of nothing only lists an item, and may stand beside timed receipts.
        whole_day[store, lag] |= is_total[first] and total != 0
        if lag == 0 and not is_total[first]:
            lines_by_hour[store, minute // 60] += end - first
        last_sale[store] = max(last_sale[store], at[first])


def _shut_by_habit(reported: Array) -> Array:
    """Weekdays with no report last week and in most earlier weeks that otherwise had reports."""
    trading_week = reported.sum(axis=2, keepdims=True) >= _TRADING_WEEK_DAYS
    misses, chances = (trading_week & ~reported).sum(axis=1), trading_week.sum(axis=1)
    shut: Array = (misses >= _SHUT_WEEKS) & (misses >= _SHUT_SHARE * chances) & ~reported[:, 0]
    return shut


def _usual(values: Array, reported: Array) -> Array:
    """The median of tomorrow's weekday, or the quietest day until that weekday has been seen."""
    same_day = masked_median(values[:, :, 0], reported[:, :, 0])
    any_day = values.min(axis=(1, 2), where=reported, initial=values.max())
    return np.where(reported[:, :, 0].any(axis=1), same_day, any_day * (reported.sum((1, 2)) >= 3))


def _weekday_factor(units: Array, trusted: Array) -> Array:
    """Each weekday's median share of its week, shrunk towards 1 while there are few weeks."""
    days = trusted.sum(axis=2, keepdims=True)
    mean = (units * trusted).sum(axis=2, keepdims=True) / np.maximum(days, 1)
    usable = (trusted & (days >= 4) & (mean > 0)).swapaxes(1, 2)
    shares = masked_median((units / np.maximum(mean, 1e-3)).swapaxes(1, 2), usable)
    weeks = usable.sum(axis=2)
    shrunk = (shares * weeks + _FACTOR_PRIOR_WEEKS) / (weeks + _FACTOR_PRIOR_WEEKS)
    factor: Array = np.clip(shrunk, *_FACTOR_LIMITS)
    return factor
