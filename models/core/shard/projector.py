"""When the projection is made. Like scoring, it only reads what the log has built."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.core.demand.world import World
from shelfcast.models.core.log.record import Tick
from shelfcast.models.core.ordering.projection import project
from shelfcast.models.core.ordering.replenishment import Replenishment
from shelfcast.models.core.shard.outbox import Outbox
from shelfcast.models.core.shard.scoring import CHUNK_ROWS, Scoring


class Projector:
    """Nothing is stored. A store whose turn is lost in a restart keeps yesterday's projection."""

    def __init__(
        self, world: World, orders: Replenishment, scoring: Scoring, outbox: Outbox
    ) -> None:
        self._world, self._orders, self._scoring, self._outbox = world, orders, scoring, outbox
        self._due: Array = np.empty(0, np.intp)

    def day_turned(self, stores: Array, tick: Tick) -> None:
        """Only a live service's today is worth it: nobody sees the days of a backlog or replay."""
        if not tick.simulated and tick.wall is not None and tick.wall - tick.at < DAY:
            self._due = np.union1d(self._due, stores)

    def catch_up(self) -> None:
        """Project about a chunk's worth of the stores that are due, so that drafts and finals do
        not wait for the whole shard."""
        if len(due := self._due):
            sizes = np.bincount(self._world.rows.store, minlength=len(self._world.stores))[due]
            self.project(due[np.cumsum(sizes) - sizes < CHUNK_ROWS])

    def project(self, stores: Array) -> None:
        world, orders = self._world, self._orders
        self._due = np.setdiff1d(self._due, stores)
        if not (self._outbox.enabled and self._scoring.forecaster):
            return
        for rows in orders.groups.chunks(world.rows.of_stores(stores), CHUNK_ROWS):
            forecast = self._scoring.forecast(rows)
            self._outbox.add("projections", project(world, orders, rows, forecast))
