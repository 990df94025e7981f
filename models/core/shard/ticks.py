"""Moves the stores' clocks to a tick, stopping at every midnight and order freeze on the way."""

from collections.abc import Callable

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY, FOREVER, HISTORY_DAYS, HOUR, NEVER
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.ordering.gaps import costly_waits, uncovered_days
from shelfcast.models.core.shard.day_close import close_day, open_day
from shelfcast.models.core.shard.describing import describe
from shelfcast.models.core.shard.hour_close import close_hour
from shelfcast.models.core.shard.intake import Intake
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.scoring import CHUNK_ROWS
from shelfcast.models.core.shard.shadow import rehearse
from shelfcast.models.core.shard.shard_wide import AfterSlices, AtOnce
from shelfcast.models.core.shard.slices import (
    DAY_WORK,
    FREEZE_WORK,
    HEAVY_WORK,
    HOUR_WORK,
    LONGEST_WAIT,
    all_if_light,
    next_slice,
)
from shelfcast.models.core.shard.state import State

# Deeper inside a gap than this, days close without forecasts or orders.
_LONG_GAP = 7 * DAY
_GAP_MESSAGE = (
    "The store's clock moved by over a week at once. "
    "Cutoffs before that week passed with no final order."
)
_FULL_MESSAGE = "The shard is full, so some items that are listed for the chain are not ordered."


class TickHandler:
    def __init__(self, state: State, intake: Intake, outbox: Outbox) -> None:
        self._world, self._orders, self._scoring = state.world, state.orders, state.scoring
        self._state, self._drafts, self._intake, self._outbox = state, state.drafts, intake, outbox
        self._slices, self._at_once = state.slices, AtOnce(state)
        self._after_slices = AfterSlices(state, self._at_once)

    def advance(self, tick: Tick, in_slices: bool) -> None:
        """A store that has sold never goes back, so an old or repeated tick changes nothing.

        With `in_slices`, stores with much to do may stay behind until `carry_on` reaches them.
        """
        tick, unfinished = self._state.finals.heed(tick), self._slices.tick
        self._state.projector.heed(tick)
        self._world.progress.last_tick[0] = tick.at
        # Further back, a feed starts again for another store, which must stay there.
        if unfinished and in_slices and 0 < unfinished.at - tick.at <= DAY:
            return
        if unfinished and not (in_slices and self._slices.can_wait_for(tick)):
            self._move(unfinished, None)
        self._note_gaps(tick)
        self._move(tick, all_if_light if in_slices else None)

    def carry_on(self) -> None:
        """Bring some more stores to the tick that they have yet to reach."""
        if unfinished := self._slices.tick:
            self._move(unfinished, next_slice)

    def _note_gaps(self, tick: Tick) -> None:
        clocks = self._world.stores.clocks
        if np.count_nonzero(unsold := clocks.last_sale == NEVER):
            # One that has not sold takes any time, but on a live feed no short step back.
            gap, is_live = tick.at - clocks.as_of, tick.wall is not None and not tick.simulated
            adrift = (np.abs(gap) > _LONG_GAP) | (gap < 0) & (not is_live)
            self._jump(np.flatnonzero(adrift & unsold), tick.at)
        if tick.wall is not None and not tick.shadow:
            far_behind = (clocks.as_of < tick.at - _LONG_GAP).nonzero()[0]
            self._outbox.alert_stores("missed_cutoffs", far_behind, tick.at, _GAP_MESSAGE)

    def _move(self, tick: Tick, choose: Callable[[Array], Array] | None) -> None:
        """`choose` picks stores by their work. Without it, all move."""
        clocks = self._world.stores.clocks
        self._follow_range(tick.at)
        self._issue_owed(tick)
        stores, is_last = (clocks.as_of < tick.at).nonzero()[0], True
        if choose and len(stores) and self._may_wait(stores, tick):
            chosen = choose(self._work(stores, tick))
            stores, is_last = stores[chosen], bool(chosen.all())
        if not is_last:
            self._slices.put_off(tick)
        self._bring(stores, tick, self._after_slices if self._slices.tick else self._at_once)
        if is_last and self._slices.tick:
            self._after_slices.finish()
        if self._freezes(tick):
            self._orders.timetable.watch()

    def _may_wait(self, stores: Array, tick: Tick) -> bool:
        """Not over more than a day, since stores learn from each other day by day. Nor when a
        freeze is heard of late, since its cutoff is near."""
        if tick.at - self._world.stores.as_of[stores].min() > DAY:
            return False
        now = max(tick.at, tick.wall or NEVER)
        return now - int(self._next_freeze(stores, tick).min()) <= LONGEST_WAIT

    def _work(self, stores: Array, tick: Tick) -> Array:
        world = self._world
        hour_ends = world.stores.clocks.hours_through[stores] < tick.at // HOUR * HOUR
        freezes = self._next_freeze(stores, tick) <= tick.at
        day_ends = world.stores.next_midnight(stores) <= tick.at
        work: Array = HOUR_WORK * hour_ends + FREEZE_WORK * freezes + DAY_WORK * day_ends
        if work.any():
            work *= np.bincount(world.rows.store, minlength=len(world.stores))[stores]
        scored = (freezes | hour_ends & self._renews(tick)) & ~day_ends
        # More work would change nothing for the stores that are out of this slice already.
        if (scored := scored & next_slice(work)).any():
            rows = world.rows.of_stores(stores[scored])
            outdated = world.rows.store[rows[self._scoring.are_outdated(rows)]]
            work += HEAVY_WORK * np.bincount(outdated, minlength=len(world.stores))[stores]
        return work

    def _bring(self, stores: Array, tick: Tick, wide: AtOnce | AfterSlices) -> None:
        world, clocks = self._world, self._world.stores.clocks
        first_version, first_day, moving = self._outbox.version, clocks.today.copy(), stores
        hour = tick.at // HOUR * HOUR
        while len(stores := moving[clocks.as_of[moving] < tick.at]):
            midnight, freeze = world.stores.next_midnight(stores), self._next_freeze(stores, tick)
            earliest = int(clocks.as_of[stores].min())
            next_stop = int(np.minimum(midnight, freeze).min())
            stop = min(hour if earliest < hour else tick.at, max(next_stop, earliest))
            clocks.as_of[stores] = np.maximum(clocks.as_of[stores], stop)
            days_closed = int((clocks.today - first_day).max())
            self._outbox.version = first_version + min(days_closed, HISTORY_DAYS + 2)
            hour_ended = clocks.hours_through[stores] < stop // HOUR * HOUR
            self._close_hour(stores[hour_ended | (midnight <= stop)], wide)
            if self._renews(tick) and len(due := stores[hour_ended & (stop < midnight)]):
                self._scoring.renew(world.rows.of_stores(due))
            if tick.at < next_stop:
                # Nothing ends in what is left of the hour.
                clocks.as_of[stores] = tick.at
                return
            if stop < next_stop:
                continue
            self._turn_day(stores[midnight <= stop], tick.at - stop <= _LONG_GAP, wide)
            self._freeze(stores[freeze <= stop], stop, tick)
            # Once a store's history has run out, closing more empty days changes nothing.
            drained = (clocks.today - first_day > HISTORY_DAYS) & (tick.at - clocks.as_of > DAY)
            self._jump(np.flatnonzero(drained), tick.at)

    def _follow_range(self, at: int) -> None:
        listings = self._orders.listings
        if not listings.add_rows():
            stores = np.arange(len(self._world.stores))
            self._outbox.alert_stores("listing_refused", stores, at, _FULL_MESSAGE)
        self._state.grow()
        if len(opened := listings.open_books()):
            self._drafts.touch(opened)

    def _issue_owed(self, tick: Tick) -> None:
        """A change of schedule may have moved a cutoff into the past. That order goes out late."""
        world, timetable = self._world, self._orders.timetable
        as_of = world.stores.as_of
        if not self._freezes(tick):
            timetable.unwatch()
            return
        if (skipping := as_of < self._freezes_from(tick)).any():
            timetable.unwatch(world.rows.of_stores(np.flatnonzero(skipping)))
        if timetable.has_changed and len(
            stores := np.flatnonzero(as_of > self._freezes_from(tick))
        ):
            timetable.follow_changes()
            self._freeze(stores, int(as_of.max()), tick)

    def _jump(self, stores: Array, at: int) -> None:
        if len(stores):
            self._outbox.total_sales()
            self._orders.timetable.unwatch(self._world.rows.of_stores(stores))
            self._intake.set_clocks(stores, at)
            self._intake.book_due_sales()

    def _freezes(self, tick: Tick) -> bool:
        return tick.wall is not None and bool(self._scoring.forecaster)

    def _renews(self, tick: Tick) -> bool:
        """Only on a live feed is a row scored often enough to repay keeping its heavy step."""
        return self._freezes(tick) and not tick.simulated

    def _freezes_from(self, tick: Tick) -> Array:
        """Per store."""
        world = self._world
        issued = np.minimum(world.stores.clocks.finals_through, world.progress.finals_through[0])
        since: Array = np.maximum(issued, tick.at - _LONG_GAP)
        return since

    def _next_freeze(self, stores: Array, tick: Tick) -> Array:
        if not self._freezes(tick):
            return np.full(len(stores), FOREVER)
        after = np.maximum(self._world.stores.as_of, self._freezes_from(tick))[stores]
        return self._orders.next_freeze(stores, after)

    def _close_hour(self, stores: Array, wide: AtOnce | AfterSlices) -> None:
        if not len(stores):
            return
        world, clocks = self._world, self._world.stores.clocks
        since = clocks.hours_through[stores]
        rows = world.rows.of_stores(stores)
        wide.hour_ends()
        new_status = close_hour(world, stores, rows, self._orders.empty_shelves(rows), self._outbox)
        wide.hour_ended(clocks.today[stores], int(clocks.as_of[stores].max()))
        if self._scoring.forecaster:
            self._drafts.mark_moved(world, rows)
            if np.count_nonzero(new_status):
                self._drafts.mark_stale(world.rows.of_stores(stores[new_status]))
            self._drafts.touch(world.prices.changing(stores, since))

    def _turn_day(self, stores: Array, with_model: bool, wide: AtOnce | AfterSlices) -> None:
        if not len(stores):
            return
        world, rows = self._world, self._world.rows.of_stores(stores)
        waste, overdue = self._orders.close_day(rows)
        self._outbox.add("alerts", overdue)
        close_day(self._state, stores, waste, self._outbox)
        open_day(world, stores)
        wide.day_ended()
        self._scoring.open_day(rows, with_model)
        self._intake.book_due_sales()
        self._drafts.mark_stale(rows)

    def _freeze(self, stores: Array, at: int, tick: Tick) -> None:
        if not len(stores):
            return
        timetable = self._orders.timetable
        due = timetable.freezing(self._world.rows.of_stores(stores))
        rows = self._world.ordered(due)
        # Two deliveries may share a cutoff, as before a holiday. The second counts on the first.
        while len(rows):
            self._finalize(rows, at if tick.simulated else tick.wall, tick)
            rows = timetable.freezing(rows)
        timetable.unwatch(due)

    def _finalize(self, due: Array, wall: int | None, tick: Tick) -> None:
        world, orders, outbox = self._world, self._orders, self._outbox
        for rows in orders.groups.chunks(due, CHUNK_ROWS):
            forecast = self._scoring.forecast(rows)
            if tick.shadow:
                finals = rehearse(world, orders, rows, forecast, wall)
                outbox.add("shadow_orders", finals)
            else:
                finals = orders.finalize(rows, forecast, wall)
                described = describe(world, rows, forecast, finals, self._scoring.model_name)
                self._state.finals.issue(rows, described, tick)
            if outbox.enabled:
                outbox.add("alerts", uncovered_days(world, rows, finals))
                outbox.add("alerts", costly_waits(world, rows, finals))
            self._drafts.mark_stale(rows)
