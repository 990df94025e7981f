"""The work at the end of an hour or a day that reads the whole shard, and when it is done."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.evidence import DayOffers
from shelfcast.models.core.memo import Memo
from shelfcast.models.core.shard.state import State


class AtOnce:
    """For a tick that all stores reach together."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._offers: Memo[DayOffers] = Memo()

    def hour_ends(self) -> None:
        """Some stores are about to report their evidence."""

    def hour_ended(self, days: Array, through: int) -> None:
        """Sum each item's evidence on those days."""
        world, evidence = self._state.world, self._state.world.evidence
        inputs = (len(world.rows), world.prices.revision, world.stores.today.tobytes())
        offers = self._offers.given(*inputs)
        for day in sorted(set(days.tolist())):
            if day not in offers:
                offers[day] = world.offers_on(*evidence.rows_on(day))
            evidence.total_items(day, through, offers[day])
        if len(evidence.untotalled):
            evidence.untotalled.load({})

    def day_ended(self) -> None:
        world = self._state.world
        today = int(world.stores.today.min())
        for part in self._state.parts:
            part.forget_old(today)
        world.baseline.fix_priors(len(world.stores))


class AfterSlices:
    """For a tick that is carried out in slices. It only notes what `finish` is to do."""

    def __init__(self, state: State, at_once: AtOnce) -> None:
        self._state, self._at_once = state, at_once

    def hour_ends(self) -> None:
        self._state.world.evidence.total_later()

    def hour_ended(self, days: Array, through: int) -> None:
        self._state.slices.unfinished.hour_ended[0] = True

    def day_ended(self) -> None:
        self._state.slices.unfinished.day_ended[0] = True

    def finish(self) -> None:
        world, clocks = self._state.world, self._state.world.stores.clocks
        hour_ended, day_ended = self._state.slices.finish()
        if hour_ended:
            days = np.append(clocks.today - day_ended, clocks.today)
            self._at_once.hour_ended(days, int(clocks.hours_through.max()))
            self._state.drafts.mark_moved(world, np.arange(len(world.rows)))
        if day_ended:
            self._at_once.day_ended()
