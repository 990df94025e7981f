"""Each store's trade as a whole: what is usual, and which days' reports can be trusted."""

from dataclasses import dataclass

import numpy as np

from shelfcast.models.core.arrays import Array, masked_median
from shelfcast.models.core.clock import HISTORY_DAYS, HORIZON_DAYS, MINUTE, weekday
from shelfcast.models.core.demand import guards
from shelfcast.models.core.demand.hours import (
    TYPICAL_SHAPE,
    WEEKDAY_DECAY,
    share_before,
    shrunk_shape,
)
from shelfcast.models.core.state.calendar import StoreCalendar
from shelfcast.models.core.state.codes import FeedStatus
from shelfcast.models.core.state.columns import Column, Columns, Per, shift_days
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
_DAY_END = 24 * 60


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
        self.restored()

    def restored(self) -> None:
        # The last verdict, and what it was asked for. Any change to `trade` drops it.
        self._judged: tuple[object, Verdict] | None = None

    def record(
        self,
        stores: Array,
        lags: Array,
        time_of_day: Array,
        whole_day: Array,
        lines: Array,
        thousandths: Array,
    ) -> None:
        """One entry per receipt."""
        trade, day, self._judged = self.trade, (stores, lags), None
        minute = np.where(whole_day, _DAY_END, time_of_day // MINUTE).astype(np.int16)
        np.add.at(trade.lines, day, lines.astype(np.int32))
        np.add.at(trade.thousandths, day, thousandths)
        np.maximum.at(trade.last_minute, day, minute)
        # A total of nothing only lists an item, and may stand beside timed receipts.
        totals = whole_day & (thousandths != 0)
        trade.whole_day[stores[totals], lags[totals]] = True
        timed = (lags == 0) & ~whole_day
        hours = (stores[timed], minute[timed] // 60)
        np.add.at(trade.lines_by_hour, hours, lines[timed].astype(np.int32))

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
        return np.take_along_axis(self.trade.weekday_factor, weekdays, axis=1)

    def note_status(self, stores: Array, status: Array) -> Array:
        """Returns whether each one differs from the status noted before."""
        changed: Array = status != self.trade.alerted_status[stores]
        self.trade.alerted_status[stores] = status
        return changed

    def open_days(self, stores: Array, days: int = HORIZON_DAYS) -> Array:
        """[stores, days] from today: not closed by the calendar, nor by weekly habit."""
        weekdays = weekday(self._stores.today[stores, None] + np.arange(days))
        shut = np.take_along_axis(self.trade.shut_weekdays[stores], weekdays, axis=1)
        is_open: Array = ~(shut | self._calendar.ahead("closed")[stores, :days])
        is_open[:, 0] |= shut[:, 0] & (self.trade.thousandths[stores, 0] != 0)
        return is_open

    def judge(self, stores: Array) -> Verdict:
        """Do not change the result: the next caller may be given the same."""
        clocks = self._stores.clocks
        inputs = (stores, clocks.as_of, clocks.last_sale, clocks.today, clocks.zone)
        asked = [self._calendar.revision, *(values.tobytes() for values in inputs)]
        if not self._judged or self._judged[0] != asked:
            self._judged = (asked, self._judge(stores))
        return self._judged[1]

    def _judge(self, stores: Array) -> Verdict:
        trade, clock = self.trade, self._stores
        lines, units = trade.lines[stores], trade.thousandths[stores] / 1000
        closed, whole_day = (
            self._calendar.past("closed")[stores] | self._sold_nothing(stores),
            trade.whole_day[stores],
        )
        usual_lines, usual_units = (
            trade[u][stores] * ~closed for u in ("usual_lines", "usual_units")
        )
        hour = clock.hour_of(stores, clock.as_of[stores])
        observed = clock.hour_of(stores, clock.observed_through(stores)) * (lines[:, 0] > 0)
        observed = np.where(whole_day[:, 0], np.float32(24), observed)

        shape = trade.shape[stores]
        last_hours = (trade.last_minute[stores] + 30) / np.float32(60)
        last_hours[:, 0] = observed
        weekdays = weekday(clock.today[stores, None] - np.arange(HISTORY_DAYS))
        seen = self._share_before(stores, weekdays, last_hours) * (lines > 0)
        due = np.ones_like(seen)
        # A store that sends day totals owes nothing until its day is over.
        due[:, 0] = share_before(shape, hour) * ~whole_day[:, 1:4].any(axis=1)

        exposure = np.where(guards.is_cut_short(lines, usual_lines, seen), seen, 1)
        exposure[:, 0] = seen[:, 0]
        low = guards.is_low_traffic(lines, usual_lines * exposure) & ~whole_day
        lumped = guards.is_lumped(units, usual_units, usual_units * exposure)
        exposure[:, 0] = 1
        exposure *= (lines > 0) & ~(closed | low | lumped | np.roll(lumped, 1, axis=1))

        last_report = np.where(lines.any(axis=1), (lines > 0).argmax(axis=1), HISTORY_DAYS)
        missed = np.maximum(due - seen, 0) * (np.arange(HISTORY_DAYS) <= last_report[:, None])
        silent = guards.is_silent(
            (missed * usual_lines).sum(axis=1), (missed * (usual_lines > 0)).sum(axis=1)
        )
        # With no usual day to go by, a whole open day without a sale is silence too.
        missed_days = (missed * ~closed)[:, 1:] >= 1
        patience = np.where(usual_lines[:, :8].any(axis=1), 7, 1)
        silent |= (missed_days.sum(axis=1) >= patience) & (clock.sales_through(stores) > 0)
        status = np.select(
            [silent, ~self.open_days(stores, 1)[:, 0], lumped[:, 0], low[:, 0]],
            [FeedStatus.SILENT, FeedStatus.CLOSED, FeedStatus.LUMPED, FeedStatus.LOW_TRAFFIC],
        )
        by_now = usual_lines[:, 0] * due[:, 0]
        return Verdict(exposure.astype(np.float32), status, hour, observed, lines[:, 0], by_now)

    def _sold_nothing(self, stores: Array) -> Array:
        """[stores, days]: whole days that were reported, with no sale where there always is one."""
        trade = self.trade
        nothing = (trade.lines[stores] > 0) & (trade.thousandths[stores] == 0)
        nothing[:, 0] &= trade.last_minute[stores, 0] == _DAY_END
        busy = guards.never_sells_nothing(trade.typical_lines[stores], trade.typical_units[stores])
        shut: Array = nothing & busy[:, None]
        return shut

    def _share_before(self, stores: Array, weekdays: Array, hours: Array) -> Array:
        shapes = self.trade.shape_by_weekday[stores].reshape(-1)
        whole = np.minimum(hours.astype(np.intp), 23)
        cells = (np.arange(len(stores))[:, None] * 7 + weekdays) * 24 + whole
        ends = shapes.reshape(-1, 24).cumsum(axis=1).reshape(-1)
        share: Array = ends[cells] - shapes[cells] * np.maximum(whole + 1 - hours, 0)
        return share

    def age_stores(self, day: ClosingStores) -> None:
        """Learn from the day that ends, then fix what is usual for the next."""
        trade, stores, self._judged = self.trade, day.stores, None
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

        lines, units = (
            trade.lines[stores] * ~self._sold_nothing(stores),
            trade.thousandths[stores] / 1000,
        )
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
