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
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part


class _Made(Columns):
    day = Column("day", np.int32, fill=-1)


class Projector(Part):
    def __init__(
        self, world: World, orders: Replenishment, scoring: Scoring, outbox: Outbox
    ) -> None:
        self._world, self._orders, self._scoring, self._outbox = world, orders, scoring, outbox
        self.made = _Made("projected", Per.STORE)
        self._is_current = False

    def heed(self, tick: Tick) -> None:
        """Only a live service's today is worth it: nobody sees the days of a backlog or replay."""
        self._is_current = (
            not tick.simulated and tick.wall is not None and tick.wall - tick.at < DAY
        )

    def catch_up(self) -> None:
        """Project about a chunk's worth of the stores whose day has turned, so that drafts and
        finals do not wait for the whole shard."""
        world = self._world
        if self._is_current and len(stores := np.flatnonzero(self.made.day != world.stores.today)):
            sizes = np.bincount(world.rows.store, minlength=len(world.stores))[stores]
            self.project(stores[np.cumsum(sizes) - sizes < CHUNK_ROWS])

    def project(self, stores: Array) -> None:
        world, orders = self._world, self._orders
        if not (self._outbox.enabled and self._scoring.forecaster):
            return
        for rows in orders.groups.chunks(world.rows.of_stores(stores), CHUNK_ROWS):
            self._outbox.add(
                "projections", project(world, orders, rows, self._scoring.forecast(rows))
            )
        self.made.day[stores] = world.stores.today[stores]
